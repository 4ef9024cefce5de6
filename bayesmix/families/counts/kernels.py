"""The density of Dirichlet-multinomial components, with its first two derivatives.

The statistics (K, n_parts + 1) are, for each part and then for the rows' totals, the ``score``, which is the sum of
psi(alpha + count) - psi(alpha), and the ``curvature``, which is minus the score's derivative. The log-likelihood's
derivative in a part's alpha is that part's score less the totals'.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...numerics.compiling import implements, kernel
from ...numerics.flat import indices, next_matrix, vector
from ...numerics.vectors import add_up
from ..interface import Need, call_accumulate, call_gradient, call_log_density
from .rising import curvatures, gathered, log_rising, log_rising_each

# Of a component's largest membership. Rows with less could not lift an alpha from its floor.
_NEGLIGIBLE = 1e-20


class CountPairs(NamedTuple):
    """A table by its distinct pairs of a column and a non-zero count, so that each is evaluated only once.

    The pairs are sorted by count, and the rows' totals are a last column. Positions are unsigned, which spares each
    look-up a test of the sign.
    """

    columns: Array  # (n_pairs,)
    counts: Array  # (n_pairs,)
    entries: Array  # (n_entries,) the pairs that each row has, row after row
    starts: Array  # (n_rows + 1,) each row's first entry
    constant: Array  # (n_rows,) log multinomial coefficients


@kernel
def _pairs_in(rows: Array) -> CountPairs:
    return CountPairs(indices(rows, 0), vector(rows, 1), indices(rows, 2), indices(rows, 3), vector(rows, 4))


@kernel
def _with_total(alpha: Array) -> Array:
    """One component's alpha, followed by its sum as the alpha of the totals."""
    result = np.empty(alpha.size + 1)
    for j in range(alpha.size):
        result[j] = alpha[j]
    result[-1] = add_up(alpha)
    return result


@implements(call_log_density)
def log_density(rows: Array, params: Array, first: int, out: Array) -> tuple[bool, Array]:
    """Add the log probabilities. Saves the derivatives (K, n_pairs) of the pairs' log rising factorials."""
    (columns, counts, entries, starts, constant), (n_components, m) = _pairs_in(rows), out.shape
    alpha = next_matrix(params, n_components, params.size // n_components)[0]
    values, saved, starts = np.empty(counts.size), np.empty(n_components * counts.size), starts[first:]
    for k in range(n_components):
        log_rising(_with_total(alpha[k]), columns, counts, values, saved[k * counts.size :])
        for i in range(m):
            if starts[i] < starts[i + 1]:
                last = np.uint32(starts[i + 1] - 1)  # the row's total
                total = constant[first + i] - values[entries[last]]
                for e in range(starts[i], last):
                    total += values[entries[e]]
                out[k, i] += total
    return True, saved


@kernel
def _by_column(table: CountPairs, first: int, memberships: Array, of_pair: Array, sums: Array) -> None:
    """Add each entry's value `of_pair`, times its row's membership, to the `sums` of its column."""
    columns, entries, starts, largest = table.columns, table.entries, table.starts[first:], 0.0
    for i in range(memberships.size):
        largest = max(largest, abs(memberships[i]))
    for i in range(memberships.size):
        membership = memberships[i]
        if not abs(membership) <= _NEGLIGIBLE * largest:
            for e in range(starts[i], starts[i + 1]):
                pair = entries[e]
                sums[columns[pair]] += membership * of_pair[pair]


@implements(call_accumulate)
def accumulate(
    rows: Array, params: Array, first: int, memberships: Array, saved: Array, need: int, statistics: Array
) -> None:
    """Add the scores and, unless only the gradient is needed, the curvatures."""
    table, n_components = _pairs_in(rows), len(memberships)
    alpha = next_matrix(params, n_components, params.size // n_components)[0]
    score, rest = next_matrix(statistics, n_components, alpha.shape[1] + 1)
    curvature = next_matrix(rest, n_components, alpha.shape[1] + 1)[0]
    for k in range(n_components):
        _by_column(table, first, memberships[k], saved[k * table.counts.size :], score[k])
        if need != Need.GRADIENT:
            of_pair = curvatures(_with_total(alpha[k]), table.columns, table.counts)
            _by_column(table, first, memberships[k], of_pair, curvature[k])


@implements(call_gradient)
def gradient(rows: Array, params: Array, statistics: Array, sizes: Array, out: Array) -> None:
    """Add the gradient in alpha."""
    n_parts = params.size // sizes.size
    score = next_matrix(statistics, sizes.size, n_parts + 1)[0]
    for k in range(sizes.size):
        for j in range(n_parts):
            out[k * n_parts + j] += score[k, j] - score[k, n_parts]


@kernel
def move_scores(table: CountPairs, memberships: Array, alpha: Array) -> Array:
    """Log densities (K, n_rows), without the coefficients, that allow for each row's pull on `alpha`.

    A row adds its share of a part's score, and alpha follows in proportion. The gain from having the row is close
    to its log density when 1 / e of it is counted: exactly so for a part that only it has.
    """
    columns, counts, entries, starts, _ = table
    result = np.zeros(memberships.shape)
    moved, change, derivatives = np.empty(counts.size), np.empty(counts.size), np.empty(counts.size)
    for k in range(len(alpha)):
        extended, exposure = _with_total(alpha[k]), 0.0
        log_rising(extended, columns, counts, moved, derivatives)
        for i in range(starts.size - 1):
            if starts[i] < starts[i + 1]:
                exposure += memberships[k, i] * derivatives[entries[starts[i + 1] - 1]]
        of_pair = gathered(extended, columns)
        for counted in range(2):
            for p in range(counts.size):
                change[p] = of_pair[p] * max((1 / math.e - counted) * derivatives[p] / exposure, -0.9)
                moved[p] = of_pair[p] + change[p]
            values = log_rising_each(moved, counts)
            for i in range(starts.size - 1):
                share = memberships[k, i] if counted else 1 - memberships[k, i]
                if share and starts[i] < starts[i + 1]:
                    last, score, precision = np.uint32(starts[i + 1] - 1), 0.0, extended[-1]
                    for e in range(starts[i], last):
                        score, precision = score + values[entries[e]], precision + change[entries[e]]
                    score -= math.lgamma(precision + counts[entries[last]]) - math.lgamma(precision)
                    result[k, i] += share * score
    return result
