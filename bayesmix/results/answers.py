"""The answers that mark a cluster out in the categorical columns, and the words for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..display import count, joined_with_and

_QUOTED, _NAMED = 3, 15  # columns of a sentence: with their figures, and in all
_NEARLY_AS_TELLING = 0.9  # of the widest gap in probability, for which fewer levels are preferred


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
    gaps = inside - outside
    last = int((gaps >= _NEARLY_AS_TELLING * gaps.max()).argmax())
    spread = np.sqrt(max((inside * (1 - inside) + outside * (1 - outside))[last] / 2, 1e-12))
    chosen = tuple(levels[at] for at in np.sort(order[: last + 1]))
    return Answer(column, chosen, inside[last], outside[last], gaps[last] / spread)


def describe_answers(answers: Sequence[Answer]) -> list[str]:
    """Phrases that follow "It is": the strongest `answers` with their figures, and the rest by their levels."""
    in_order, answers = answers, sorted(answers, key=lambda each: -each.contrast)
    quoted = [
        f"{each.column} ({each.here:.0%} answer {_either(each.levels)}, against {each.there:.0%}"
        f"{' in the others' if each is answers[0] else ''})"
        for each in answers[:_QUOTED]
    ]
    phrases = [f"marked by {joined_with_and(quoted)}"] if quoted else []
    columns: dict[tuple[str, ...], list[str]] = {}
    for each in sorted(answers[_QUOTED:_NAMED], key=in_order.index):
        columns.setdefault(each.levels, []).append(each.column)
    leanings = [f"{_either(levels)} on {joined_with_and(names)}" for levels, names in columns.items()]
    phrases += [f"also likelier to answer {first}" for first in leanings[:1]] + leanings[1:]
    if len(answers) > _NAMED:
        phrases.append(f"unlike the rest in {count(len(answers) - _NAMED, 'more column')}")
    return phrases


def _either(levels: Sequence[str]) -> str:
    return " or ".join(levels) if len(levels) < 3 else f"{', '.join(levels[:-1])} or {levels[-1]}"
