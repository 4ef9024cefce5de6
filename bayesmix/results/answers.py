"""The answers that mark a cluster out in the categorical columns, and the words for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..display import count, joined_with_and

_QUOTED, _NAMED = 3, 15  # columns of a sentence: with their figures, and in all
_NEARLY_AS_TELLING = 0.9  # of the best contrast, for which fewer levels are preferred


class Answer(NamedTuple):
    """Some `levels` of a column, with their probability `here` and `there` in the other clusters."""

    column: str
    levels: tuple[str, ...]
    here: float
    there: float
    contrast: float


def telling_answer(column: str, levels: Sequence[str], here: Array, there: Array) -> Answer:
    """The levels that together set a cluster furthest apart, from their probabilities (n_levels,) in it and outside.

    On a scale, "3 or 4" often tells what neither does alone.
    """
    order = np.argsort(there - here, kind="stable")
    inside, outside = here[order].cumsum(), there[order].cumsum()
    variance = (inside * (1 - inside) + outside * (1 - outside)) / 2
    contrasts = ((inside - outside) / np.sqrt(np.maximum(variance, 1e-12)))[
        : max(np.count_nonzero(here > there), 1)
    ]
    last = int((contrasts >= _NEARLY_AS_TELLING * contrasts.max()).argmax())
    chosen = tuple(levels[at] for at in np.sort(order[: last + 1]))
    return Answer(column, chosen, inside[last], outside[last], contrasts[last])


def describe_answers(answers: Sequence[Answer]) -> list[str]:
    """Phrases that follow "It is": the first `answers` with their figures, and the rest by their levels."""
    quoted = [
        f"{each.column} ({each.here:.0%} answer {_either(each.levels)}, against {each.there:.0%}"
        f"{' in the others' if each is answers[0] else ''})"
        for each in answers[:_QUOTED]
    ]
    phrases = [f"marked by {joined_with_and(quoted)}"] if quoted else []
    columns: dict[tuple[str, ...], list[str]] = {}
    for each in answers[_QUOTED:_NAMED]:
        columns.setdefault(each.levels, []).append(each.column)
    if columns:
        leanings = [f"{_either(levels)} ({', '.join(names)})" for levels, names in columns.items()]
        phrases.append(f"also likelier to answer {joined_with_and(leanings)}")
    if len(answers) > _NAMED:
        phrases.append(f"unlike the rest in {count(len(answers) - _NAMED, 'more column')}")
    return phrases


def _either(levels: Sequence[str]) -> str:
    return " or ".join(levels) if len(levels) < 3 else f"{', '.join(levels[:-1])} or {levels[-1]}"
