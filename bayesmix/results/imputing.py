"""A table with its gaps filled in."""

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.remainders import CLEAR, adding_up, missing_cells
from ..data.totals import missing_sums
from ..families.base import Family
from ..model.blocks import Block
from ..model.estimate import Estimate


def filled(
    family: Family, table: Observations, estimates: list[Estimate], rng: np.random.Generator | None
) -> Array:
    """The values (n_rows, n_columns), with their gaps at the mean over the `estimates`, or drawn with `rng`."""
    values, block, incomplete = table.values.copy(), Block(family, table), table.incomplete
    if block.gaps is None:
        return values
    found = []
    for estimate in estimates:
        if rng is None:
            memberships = block.e_step(estimate)[0][:, incomplete]
            found.append(block.gaps.expected(estimate.components, memberships))
        else:
            labels = block.mixing.drawn_labels(block.log_density(estimate), table, estimate.mixing, rng)
            found.append(block.gaps.drawn(estimate.components, labels[incomplete], rng))
    parts = kind_of(family).is_closed
    centre = np.exp(np.log(found).mean(axis=0)) if parts and len(found) > 1 else np.mean(found, axis=0)
    values[incomplete] = np.where(np.isnan(values[incomplete]), centre, values[incomplete])
    return _to_totals(values, table) if parts else values


def _to_totals(values: Array, table: Observations) -> Array:
    """The rows, with their missing parts sharing what the others leave, wherever that is surely not zero.

    Any other row is within the scatter of its total already. One with nothing measured gets the usual sum.
    """
    missing, blank = missing_cells(table.values, table.limits), np.isnan(table.values).all(axis=1)
    left = table._unit * (table.recipe.total or table.recipe.usual_sum) - (values * ~missing).sum(axis=1)
    known = ~np.isnan(missing_sums(table, CLEAR)) | blank
    return adding_up(values, missing, np.where(known & (left > 0), left, np.nan))


def as_given(values: Array, table: Observations, data: object) -> pd.DataFrame:
    """The user's table with these `values` in its fitted columns, and any other column as it was."""
    if not (isinstance(data, pd.DataFrame) and set(table.columns) <= set(map(str, data.columns))):
        return table._framed(values, table.index)
    values = table._in_own_units(values)
    result, names = data.copy(), list(map(str, data.columns))
    for j, name in enumerate(table.columns):
        result.isetitem(names.index(name), values[:, j])
    return result
