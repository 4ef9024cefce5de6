"""Between numbers and levels, as the kind of data asks; and what a categorical column must satisfy."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Array, frozen
from ..errors import DataError, listing
from .cells import SPREADSHEET_ERROR
from .censoring import read_cells
from .codes import FEW_VALUES, FILL, coded_cells, refuse_codes
from .known import refuse_lookalikes
from .levels import Levels
from .observations import Observations
from .strays import WAY_ROUND, survey
from .tally import copies

MOST_LEVELS = 200  # of one column, each of which costs a parameter in every cluster
_MANY_NUMBERS = 20  # different ones, beyond which a column is likelier a measurement than a rating or a code


def in_levels(table: Observations, levels: Mapping[str, Levels]) -> Observations:
    """The table with the codes of these `levels` in their columns, and numbers in all the others."""
    own = table.recipe.levels
    if own == levels:
        return table
    values = table.values.copy()
    for j, name in enumerate(table.columns):
        if own.get(name) == levels.get(name):
            continue
        cells = own[name].decoded(values[:, j]) if name in own else values[:, j]
        column = pd.Series(cells, table.index, name=name, copy=False)
        values[:, j] = (
            levels[name].codes(column) if name in levels else read_cells(column.to_frame()).values[:, 0]
        )
    return table._with(values=frozen(values), recipe=replace(table.recipe, levels=dict(levels)), kind=None)


def as_categories(table: Observations) -> Observations:
    """The table with codes in every column. The levels of a column of numbers are those that occur in it."""
    own = table.recipe.levels
    if len(own) == len(table.columns):
        return table
    levels, firsts, recoded = dict(own), np.zeros(len(table.columns)), {}
    for j, (name, column) in enumerate(zip(table.columns, table.values.T)):
        if name in own:
            continue
        distinct = np.unique(column)
        distinct = distinct[~np.isnan(distinct)]
        levels[name] = Levels.among(distinct)
        if distinct.size and (distinct - distinct[0] == np.arange(distinct.size)).all():
            firsts[j] = distinct[0]  # as with most ratings, which are far quicker to shift than to look up
        else:
            recoded[j] = np.where(np.isnan(column), np.nan, distinct.searchsorted(column))
    values = table.values - firsts if recoded or firsts.any() else table.values
    levels = {name: levels[name] for name in table.columns}
    for j, codes in recoded.items():
        values[:, j] = codes
    return table._with(values=frozen(values), recipe=replace(table.recipe, levels=levels), kind=None)


def check_levels(table: Observations) -> list[str]:
    """Refuse columns that are no categories, and levels that are mistakes. Returns the doubts that remain."""
    counts, gaps, doubts = copies(table), table.incomplete, []
    n_answers = counts.sum() - counts[gaps] @ np.isnan(table.values[gaps])
    for j, name in enumerate(table.columns):
        levels = table.recipe.levels[name]
        n_levels = len(levels.values)
        if n_levels > min(max(n_answers[j] / 2, FEW_VALUES), MOST_LEVELS):
            raise _too_many_levels(name, levels, n_answers[j])
        refuse_lookalikes(levels.names, f"Column {name!r}")
        if levels.are_numbers:
            _refuse_codes(table, j, levels)
        else:
            _refuse_slips(name, levels)
        if levels.are_numbers and n_levels > _MANY_NUMBERS and not table.chosen:
            doubts.append(
                f"Column {name!r} was fitted as {n_levels} categories, but looks like a measurement. Give it "
                f"another kind or, to confirm it, {WAY_ROUND}."
            )
    if all(len(levels.values) == 1 for levels in table.recipe.levels.values()):
        raise DataError(
            f"Every row has the same level of {listing(table.columns)}, which tells nothing. Leave it out.",
            exclude=list(table.columns),
        )
    return doubts


def _too_many_levels(name: str, levels: Levels, n_answers: float) -> DataError:
    words = [word for word in levels.names if np.isnan(pd.to_numeric(word, errors="coerce"))]
    strays = f" Among its numbers it has {listing(words)}." if 0 < 2 * len(words) < len(levels.names) else ""
    return DataError(
        f"Column {name!r} has {len(levels.names):,} different values in {n_answers:,.0f} rows, such as "
        f"{listing(levels.names[:3])}. Categories must recur, and number at most {MOST_LEVELS}.{strays} Leave out an "
        "ID or free text (--exclude), fit a measurement as continuous, or join the rare levels.",
        exclude=[name],
    )


def _refuse_slips(name: str, levels: Levels) -> None:
    """Refuse a spreadsheet's errors, and a level that is another with a stop after it."""
    if errors := [word for word in levels.names if re.fullmatch(SPREADSHEET_ERROR, word)]:
        raise DataError(
            f"Column {name!r} has {listing(errors)}, a spreadsheet's error. Correct it, or take it as missing.",
            missing=errors,
        )
    for word in levels.names:
        if word.endswith((".", ",", ";")) and word[:-1] in levels.names:
            raise DataError(
                f"Column {name!r} has both {word[:-1]!r} and {word!r}. Write them alike if they are one, or rename "
                "one if they are not."
            )


def _refuse_codes(table: Observations, j: int, levels: Levels) -> None:
    """Ask about a number such as 99 among ratings. In a column that the user named, only if it is negative."""
    numbers = np.array([*levels.values, np.nan], float)
    if not ((numbers <= -9) | (numbers >= 99)).any():
        return
    column: Array = numbers[np.nan_to_num(survey(table.values)[:, [j]], nan=-1).astype(int)]
    coded = coded_cells(column, column) & ((column < 0) | (column >= FILL) | (not table.chosen))
    refuse_codes(column, coded, table.columns[j : j + 1])
