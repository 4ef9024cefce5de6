"""The total of a closed table, and what it tells of a row's missing parts."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .observations import Observations
from .strays import CONSTANT, has_constant_sum, survey

_FAR = 5  # times as far as the complete rows stray from the total
_FEWEST_ROWS = 3


def _at_half_their_limits(table: Observations) -> Array:
    return (
        table.values
        if table.limits is None
        else np.where(np.isnan(table.limits), table.values, table.limits / 2)
    )


def with_total(table: Observations) -> Observations:
    """The table, with the total that its rows share in its recipe, if they share one."""
    values = survey(_at_half_their_limits(table))
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < _FEWEST_ROWS or not has_constant_sum(values):
        return table
    totals = values.sum(axis=1)
    total = float(np.median(totals))
    offsets = (totals - total)[abs(totals - total) <= 2 * CONSTANT * total]  # a typo is no wobble
    wobble = max(float(np.sqrt(np.mean(offsets**2))), 1e-9 * total)
    return table._with(recipe=replace(table.recipe, total=total, wobble=wobble))


def remainders(table: Observations) -> tuple[Array, Array]:
    """What each row's missing parts must add up to (n_rows,), or NaN if that is unknown; and those parts."""
    values = _at_half_their_limits(table)
    missing = np.isnan(values)
    if table.recipe.total is None:
        return np.full(len(table), np.nan), missing
    shortfall = table.recipe.total - np.nansum(values, axis=1)
    doubt = table.recipe.wobble + (0 if table.limits is None else np.nansum(table.limits, axis=1) / 2)
    return np.where(missing.any(axis=1) & (shortfall > _FAR * doubt), shortfall, np.nan), missing


def with_remainders(table: Observations) -> tuple[Observations, Array]:
    """The table with the remainder in each row that lacks one part, and which cells those are."""
    remainder, missing = remainders(table)
    cells = missing & (~np.isnan(remainder) & (missing.sum(axis=1) == 1))[:, None]
    if not cells.any():
        return table, cells
    return table._with(values=np.where(cells, remainder[:, None], table.values)), cells
