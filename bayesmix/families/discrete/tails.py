"""The chance of a less probable row, among rows of independent discrete columns.

A cell's surprise is minus its log probability. The surprises are rounded to a fine grid, on which the distribution of
their sum is a convolution. So the test is exact for the rounded sum, however few or rare the values are.
"""

import numpy as np

from ...arrays import Array
from ...numerics.compiling import kernel

_BINS_FOR_A_COLUMN, _FEWEST_BINS, _MOST_BINS = 32, 512, 8192
_REACH_IN_SDS, _REACH = 10, 30.0  # of the grid beyond the mean surprise: far past any level that is tested


def tail_probability(log_cells: Array, log_values: list[Array], masses: list[Array]) -> Array:
    """The chance (n_rows,) of a row that is at most as probable as each, in the columns that it has.

    `log_cells` (n_rows, n_columns) are the cells' log probabilities, and NaN in gaps. For each column, `log_values`
    are those of the values that it can take, and `masses` the probabilities that they stand for.
    """
    surprises = [logs.max() - logs for logs in log_values]
    means = np.array([mass @ own for mass, own in zip(masses, surprises)])
    variance = sum(mass @ (own - mean) ** 2 for mass, own, mean in zip(masses, surprises, means))
    reach = min(sum(map(np.max, surprises)), means.sum() + _REACH_IN_SDS * np.sqrt(variance) + _REACH)
    n_bins = int(np.clip(_BINS_FOR_A_COLUMN * len(masses), _FEWEST_BINS, _MOST_BINS))

    def binned(values: Array) -> Array:
        return np.nan_to_num(values * n_bins / max(reach, 1e-9)).clip(0, n_bins).round().astype(np.int64)

    of_rows = binned(np.array(list(map(np.max, log_values))) - log_cells).sum(axis=1).clip(max=n_bins)
    by_bin = np.array([np.bincount(binned(own), mass, n_bins + 1) for own, mass in zip(surprises, masses)])
    measured = np.ascontiguousarray(~np.isnan(log_cells))
    order = np.lexsort(np.packbits(measured, axis=1).T)
    # A row is at least as likely as itself, which counts beyond the end of the grid.
    return np.maximum(_tails(by_bin, measured, of_rows, order), np.exp(np.nansum(log_cells, axis=1))).clip(
        max=1
    )


@kernel
def _tails(by_bin: Array, measured: Array, of_rows: Array, order: Array) -> Array:
    """Each row's tail. The `order` brings together those that have the same columns, and so one distribution."""
    tails, survival, previous = np.empty(order.size), np.empty(0), -1
    for i in order:
        is_new = previous < 0
        for j in range(measured.shape[1]):
            is_new = is_new or measured[i, j] != measured[previous, j]
        if is_new:
            survival = _survival(by_bin, measured[i])
        tails[i], previous = survival[of_rows[i]], i
    return tails


@kernel
def _survival(by_bin: Array, columns: Array) -> Array:
    """The chance that the sum over these `columns` is at least each bin."""
    n = by_bin.shape[1]
    survival, following = np.zeros(n), np.empty(n)
    survival[0] = 1.0
    for j in range(columns.size):
        if not columns[j]:
            continue
        for at in range(n):
            following[at] = 0.0
        for shift in range(n):
            mass, shifted = by_bin[j, shift], following[shift:]
            for at in range(shift if mass else 0):
                following[at] += mass
            for at in range(shifted.size if mass else 0):
                shifted[at] += mass * survival[at]
        survival, following = following, survival
    return survival
