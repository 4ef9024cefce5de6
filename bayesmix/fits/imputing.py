"""A table with its gaps filled in."""

import numpy as np
import pandas as pd

from ..arrays import Array, Params
from ..blocks import Block, family_part
from ..data.observations import Observations
from ..data.totals import remainders
from ..draws.batches import pick
from ..families.base import Family


def filled(
    family: Family, table: Observations, estimates: list[Params], rng: np.random.Generator | None
) -> Array:
    """The values (n_rows, n_columns), with their gaps at the mean over the `estimates`, or drawn with `rng`."""
    values, block = table.values.copy(), Block(family, table)
    if block.gaps is None:
        return values
    found = []
    for estimate in estimates:
        params, memberships = family_part(estimate), block.e_step(estimate)[0][:, block.incomplete]
        if rng is None:
            found.append(block.gaps.expected(params, memberships))
        else:
            found.append(block.gaps.drawn(params, pick(memberships[None], rng)[0], rng))
    parts = family.kind == "compositional"
    centre = np.exp(np.log(found).mean(axis=0)) if parts and len(found) > 1 else np.mean(found, axis=0)
    values[block.incomplete] = np.where(np.isnan(block.gaps.values), centre, block.gaps.values)
    if parts:  # in a closed table, the missing parts share what the others leave
        remainder, missing = remainders(table)
        rows = ~np.isnan(remainder)
        left = (table.recipe.total or 0) - (values * ~missing).sum(axis=1)[rows]
        values[rows] *= np.where(missing[rows], (left / (values * missing).sum(axis=1)[rows])[:, None], 1)
    return values


def as_given(values: Array, table: Observations, data: object) -> pd.DataFrame:
    """The user's table with these `values` in its fitted columns, and any other column as it was."""
    if not (isinstance(data, pd.DataFrame) and set(table.columns) <= set(map(str, data.columns))):
        return pd.DataFrame(values, table.index, list(table.columns))
    result, names = data.copy(), list(map(str, data.columns))
    for j, name in enumerate(table.columns):
        result.isetitem(names.index(name), values[:, j])
    return result
