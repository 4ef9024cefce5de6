"""What a row counts for wherever rows are counted."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..effort import EXPANDED_CELLS
from .kinds import Kind, kind_of
from .observations import Observations

UNASSIGNED = "unassigned"


def copies(table: Observations) -> Array:
    """How many rows each stands for (n_rows,): its frequency. A row with a sampling weight is one row."""
    return table.counted if table.recipe.weighting == "frequencies" else np.ones(len(table))


def uninformative(table: Observations, kind: Kind) -> Array:
    """Mark the rows (n_rows,) in which too little was measured to tell a cluster, in data of this kind."""
    measured = np.full(len(table), len(table.columns))
    measured[table.incomplete] -= np.isnan(table.values[table.incomplete]).sum(axis=1)
    under = 0 if table.limits is None else (~np.isnan(table.limits)).sum(axis=1)
    if not kind.has_parts:
        return measured + under == 0
    # One part is in no ratio, unless there is a remainder to set it against.
    return ((measured == 0) | (measured + under == 1)) & (table._remainders[:, 1] == 0)


def unassigned(table: Observations) -> Array:
    """The rows (n_rows,) that neither their values nor a known label put in a cluster."""
    return uninformative(table, kind_of(table)) & (True if table.labels is None else table.labels < 0)


def members(table: Observations) -> Array:
    """What each row adds to the size of its cluster (n_rows,): its `copies`, unless it is `unassigned`."""
    return copies(table) * ~unassigned(table)


def assigned_weights(table: Observations) -> Array:
    """Return what each row (n_rows,) counts for in the clusters: its weight, or zero if it is unassigned."""
    return table.counted * ~unassigned(table)


def weighted_median(values: Array, weights: Array) -> float:
    """The median of `values` (n_rows,), each repeated by its weight. It is NaN if there are none."""
    if not weights.any():
        return np.nan
    low, high = (np.quantile(sign * values, 0.5, weights=weights, method="inverted_cdf") for sign in (1, -1))
    return float(low - high) / 2


def as_expanded(embed: Callable[[Array], Array], values: Array, frequencies: Array) -> Array:
    """What `embed` gives each row (n_rows, any) in the expanded table, by whose spread it may scale them.

    A row with no frequency gets zeros.
    """
    share = min(EXPANDED_CELLS / values.shape[1] / frequencies.sum(), 1)
    times = np.ceil(frequencies * share).astype(int)
    expanded = embed(values.repeat(times, axis=0))
    return expanded[times.cumsum() - 1] * (times > 0)[:, None]
