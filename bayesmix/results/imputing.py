"""A table with its gaps filled in."""

import numpy as np
import pandas as pd
import scipy  # its statistics are slow to import, and load on first use

from ..arrays import Array
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.remainders import CLEAR, adding_up, missing_cells
from ..data.totals import missing_sums
from ..families.base import Family, Gaps, Member
from ..families.gaps import gaps_of
from ..model.blocks import Block
from ..model.estimate import Estimate


def filled(
    family: Family, table: Observations, estimates: list[Estimate], rng: np.random.Generator | None
) -> Array:
    """The values (n_rows, n_columns), with their gaps at the mean over the `estimates`, or drawn with `rng`."""
    values = table.values.copy()
    if not table.incomplete.any():
        return values
    block, members = Block(family, table), family._members(table.columns)
    gaps: list[tuple[Member, Gaps, list[Array]]] = [
        (member, gaps_of(member.family, part, part.incomplete), [])
        for member in members
        if (part := member.part(table)).incomplete.any()
    ]
    for estimate in estimates:
        if rng is None:
            memberships = block.e_step(estimate)[0]
        else:
            labels = block.mixing.drawn_labels(block.log_density(estimate), table, estimate.mixing, rng)
        for member, own, found in gaps:
            params, rows = member.own(estimate.components), member.part(table).incomplete
            found.append(
                own.expected(params, memberships[:, rows])
                if rng is None
                else own.drawn(params, labels[rows], rng)
            )
    for member, _, found in gaps:
        values[:, table._positions(member.columns)] = _with_centres(member.part(table), np.array(found))
    return values


def _with_centres(table: Observations, found: Array) -> Array:
    """The values of a table of one kind, with its gaps at the centre of those `found` (n, n_incomplete, n_columns)."""
    kind, values, incomplete = kind_of(table), table.values.copy(), table.incomplete
    if kind.has_levels:
        centre = scipy.stats.mode(found).mode if len(found) > 1 else found[0]
    elif kind.is_closed and len(found) > 1:
        centre = np.exp(np.log(found).mean(axis=0))
    else:
        centre = found.mean(axis=0).round() if kind.is_discrete else found.mean(axis=0)
    values[incomplete] = np.where(np.isnan(values[incomplete]), centre, values[incomplete])
    return _to_totals(values, table) if kind.is_closed else values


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
    ours, result, names = table._framed(values, data.index), data.copy(), list(map(str, data.columns))
    for j, name in enumerate(table.columns):
        given, column = data.iloc[:, names.index(name)], ours.iloc[:, j]
        if name in table.recipe.levels:
            column = _with_levels_in_gaps(given, column, np.isnan(table.values[:, j]))
        result.isetitem(names.index(name), column.array)
    return result


def _with_levels_in_gaps(given: pd.Series, filled: pd.Series, gaps: Array) -> pd.Series:
    """The user's column in its own type, as far as that can hold the levels that fill its gaps."""
    joined = given.astype(object).mask(gaps, filled.astype(object).to_numpy())
    if isinstance(given.dtype, pd.CategoricalDtype):
        can_hold = joined.isin(given.cat.categories).all()
        return joined.astype(given.dtype) if can_hold else filled
    return joined.infer_objects()
