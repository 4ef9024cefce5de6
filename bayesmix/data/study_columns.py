"""A study's other columns among parts or taxa: flags, coordinates, ages and visits. Each gets a question."""

import re

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import DataError
from .codes import FEW_VALUES
from .kinds import Kind, how_to_declare
from .names import ELEMENT, REMAINDER, TAXON, VARIANT, forms_of, is_of_the_study, is_verdict
from .observations import Observations
from .strays import WAY_ROUND, survey

# The chance of asking about a rare taxon that was never seen twice. More asks of sound tables; less misses flags.
_CHANCE = 0.01
_BINARY = "is only 0 or 1"
_FLAG_NAME = (
    r"(?i)(is|has)[ _.].*|.*[ _.](flag|status|yn)|flag|status|case|control|treat(ed|ment)|(fe)?male|obese|smok\w+"
    r"|diseased?|healthy|antibiotics?"
)


def refuse_study_columns(table: Observations, kind: Kind) -> None:
    """Refuse columns that describe the rows, where they would be fitted as parts of a whole."""
    if table.chosen or not kind.has_parts:
        return
    values = survey(table.values)
    if _is_binary(values).all() and _is_binary(table.values).all() and np.nansum(values):
        raise DataError(
            "Every value is 0 or 1, as in a table of symptoms or answers. As parts of a whole they would be compared "
            "only by their shares of each row's total, which loses how many a row has. If they are yes and no, fit "
            f"them as categories (--kind categorical). If they are tallies, {WAY_ROUND}."
        )
    reasons = study_columns(table, kind)
    if not reasons:
        return
    shown = ", ".join(f"{name!r} {reason}" for name, reason in list(reasons.items())[:20])
    them = "it" if len(reasons) == 1 else "them"
    message = (
        f"{shown}, so {'it' if len(reasons) == 1 else 'they'} may not belong among the parts. Leave {them} out "
        f"(--exclude) or, to keep {them}, {WAY_ROUND}."
    )
    if flags := [name for name, reason in reasons.items() if reason == _BINARY]:
        message += f" To fit a yes or no beside the parts, {how_to_declare(flags)}."
    failed = [
        f"{name}=0"
        for name in reasons
        if is_verdict(name) and (values[:, table.columns.index(name)] == 0).any()
    ]
    if not failed:
        raise DataError(message, exclude=list(reasons))
    raise DataError(
        f"{message} If 0 marks a failed reading, leave out those rows too (--exclude-rows {failed[0]!r}).",
        exclude=list(reasons),
        exclude_rows=failed,
    )


def study_columns(table: Observations, kind: Kind) -> dict[str, str]:
    """The columns that seem to describe the rows, each with the reason for thinking so."""
    names, values = table.columns, survey(table.values)
    members = np.array([bool(re.fullmatch(VARIANT, name)) for name in names])
    found: dict[str, str] = {}
    # A pipeline's own names are of many forms, and so are no witness against one another.
    if table.format_kind is None:
        found |= _odd_ones(names, members, "a taxon")
    if kind.is_discrete:  # as a scanner counts them
        found |= _odd_ones(
            names, np.array([bool(re.fullmatch(ELEMENT, name)) for name in names]), "an element"
        )
    found |= {
        name: "has the name of a study's other column"
        for name in np.array(names)[~members].tolist()
        if is_of_the_study(name)
    }
    forms = forms_of(pd.Series(names))
    members |= (2 * forms.map(forms.value_counts()) > len(names)).to_numpy() & table.named
    found |= {names[j]: _BINARY for j in _flags(table, values, kind) if not members[j]}
    return {name: found[name] for name in names if name in found}


def _odd_ones(names: tuple[str, ...], matches: Array, noun: str) -> dict[str, str]:
    """If most names are `matches` (n_columns,), the others, less any that could be a taxon's or a remainder's."""
    if matches.sum() <= max(2, len(names) / 2):
        return {}
    may_be_a_part = re.compile(rf"(?:.*[\W_])?{REMAINDER}|{TAXON}|\d+|[0-9a-f]{{32}}.*|Bacteria|Archaea")
    others = (name for name, match in zip(names, matches) if not match and not may_be_a_part.fullmatch(name))
    return dict.fromkeys(others, f"is not named as {noun}, as most columns are")


def _is_binary(values: Array) -> Array:
    """Mask (n_columns,) of those that hold nothing but 0, 1 and gaps."""
    return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)


def _flags(table: Observations, values: Array, kind: Kind) -> list[int]:
    """The columns of both 0 and 1 that no rare taxon explains."""
    n_ones = (values == 1).sum(axis=0)
    binary = np.flatnonzero(_is_binary(values) & (n_ones > 0) & (values == 0).any(axis=0))
    if not kind.is_discrete:
        return binary.tolist()
    # A taxon that is seen in so many rows is seen twice in some, at least as often as a Poisson count is.
    rate = -np.log1p(-n_ones[binary] / len(values))
    never_twice = (rate / np.expm1(rate)) ** n_ones[binary]
    largest = np.fmax.reduce(values, axis=0)
    # Where the columns have no names, they come from a program and not from a study's spreadsheet.
    none_is_rare = table.named and not ((largest > 1) & (largest <= FEW_VALUES)).any()
    return [
        int(j)
        for j, chance in zip(binary, never_twice)
        if chance * len(binary) < _CHANCE
        or (none_is_rare and n_ones[j] > 2)
        or re.fullmatch(_FLAG_NAME, table.columns[j])
    ]
