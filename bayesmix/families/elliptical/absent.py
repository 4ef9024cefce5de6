"""The columns that none of a component's rows measures, whose parameters would run off to a boundary.

Each such column is made independent of the others, with a centre and a variance that it is given. For parts, a
`basis` (d, n_columns) takes their logs to the family's coordinates, and each log is taken against the mean of those
that the component has. For other columns the basis is empty. Under a `shared` matrix only the centre is set.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array, Params
from ...numerics.compiling import implements, kernel
from ...numerics.matrices import product
from ...numerics.signatures import FlagMatrix, Function, Matrix, Stack, Vector, interface
from ...numerics.vectors import dot, overwrite
from .borrowing import as_stack

# Standard deviations by which a wholly censored column lies under its limit. That leaves 98% of it there, and the
# limit still tells the component from one that is far lower.
_UNDER_LIMIT = 2


class Moments(NamedTuple):
    """The components' means (K, d), the scatter about them (K, d, d) or its diagonal, and their sizes (K,)."""

    means: Array
    scatter: Array
    sizes: Array


def with_lent_columns(
    moments: Moments, statistics: Params, absent: Array, basis: Array, shared: bool
) -> Moments:
    """The moments that make each `absent` column (K, n_columns) as wide as it is in the other components.

    It lies where the pooled rows do or, if it is censored, well under its limit.
    """
    means, scatter, sizes = moments.means.copy(), as_stack(moments.scatter), moments.sizes
    lenders_scatter = scatter.copy()
    for k in np.flatnonzero(absent.any(axis=1) & ~absent.all(axis=1)).tolist():
        lost = absent[k].copy()
        squares = np.array(
            [_variances(_in_columns(lost, basis, means[k], each)[1]) for each in lenders_scatter]
        )
        of_others = (squares * ~absent).sum(axis=0) / np.maximum(sizes @ ~absent, 1e-300)
        spreads = np.where(of_others > 0, of_others, squares.sum(axis=0) / sizes.sum())
        rough = statistics["rough"][k] / max(statistics["unmeasured"][k].max(), 1e-300)
        if basis.size:
            rough = rough - rough[~lost].mean()
        centres = rough - _UNDER_LIMIT * np.sqrt(spreads) * statistics["censored"][k] / sizes[k]
        _put_columns(lost, basis, centres, spreads * sizes[k], means[k], scatter[k])
    return Moments(means, moments.scatter if shared else scatter.reshape(moments.scatter.shape), sizes)


def _variances(matrix: Array) -> Array:
    return matrix[:, 0] if matrix.shape[1] == 1 else matrix.diagonal()


@interface
def call_hold_absent(
    kernel: Function,
    absent: FlagMatrix,
    basis: Matrix,
    shared: bool,
    sizes: Vector,
    means: Matrix,
    matrices: Stack,
    new_means: Matrix,
    scatter: Stack,
) -> None:
    """Call `hold_absent`, which a model without absent columns then need not compile."""
    kernel(absent, basis, shared, sizes, means, matrices, new_means, scatter)


@implements(call_hold_absent)
def hold_absent(
    absent: Array,
    basis: Array,
    shared: bool,
    sizes: Array,
    means: Array,
    matrices: Array,
    new_means: Array,
    scatter: Array,
) -> None:
    """Change the `new_means` and the `scatter`, so that absent columns keep their present means and variances."""
    n_columns = absent.shape[1]
    for k in range(sizes.size):
        lost, n_lost = absent[k], 0
        (centres, matrix), squares = _in_columns(lost, basis, means[k], matrices[k]), np.empty(n_columns)
        for j in range(n_columns):
            squares[j], n_lost = sizes[k] * matrix[j, j % matrix.shape[1]], n_lost + lost[j]
        if 0 < n_lost < n_columns:
            changed = np.zeros(scatter[k].shape) if shared else scatter[k]
            _put_columns(lost, basis, centres, squares, new_means[k], changed)


@kernel
def _in_columns(lost: Array, basis: Array, mean: Array, matrix: Array) -> tuple[Array, Array]:
    """Express a mean and a matrix in the table's columns. Only parts need it: other arrays are returned uncopied."""
    if not basis.size:
        return mean, matrix
    to_columns = np.empty((lost.size, mean.size))
    for a in range(mean.size):
        total, n_present = 0.0, 0
        for j in range(lost.size):
            total, n_present = total + basis[a, j] * (not lost[j]), n_present + (not lost[j])
        for j in range(lost.size):
            to_columns[j, a] = basis[a, j] - total / max(n_present, 1)
    return _transformed(to_columns, mean, matrix)


@kernel
def _transformed(transform: Array, mean: Array, matrix: Array) -> tuple[Array, Array]:
    """The mean and the whole matrix of `transform` times a vector. The given `matrix` may be a diagonal (d, 1)."""
    n, d = transform.shape
    whole, new_mean, new_matrix = np.zeros((d, d)), np.empty(n), np.empty((n, n))
    for a in range(d):
        for b in range(matrix.shape[1]):
            whole[a, b if matrix.shape[1] == d else a] = matrix[a, b]
    left = product(transform, whole)
    for a in range(n):
        new_mean[a] = dot(transform[a], mean)
        for b in range(n):
            new_matrix[a, b] = dot(left[a], transform[b])
    return new_mean, new_matrix


@kernel
def _put_columns(
    lost: Array, basis: Array, centres: Array, squares: Array, mean: Array, scatter: Array
) -> None:
    """Give the `lost` columns these `centres` and sums of `squares`, in one component's `mean` and `scatter`."""
    of_columns, matrix = _in_columns(lost, basis, mean, scatter)
    for j in range(lost.size):
        if lost[j]:
            for other in range(lost.size if matrix.shape[1] > 1 else 0):
                matrix[j, other] = matrix[other, j] = 0.0
            of_columns[j], matrix[j, j % matrix.shape[1]] = centres[j], squares[j]
    if basis.size:
        in_space, matrix = _transformed(basis, of_columns, matrix)
        overwrite(mean, in_space)
        for a in range(len(scatter)):
            for b in range(scatter.shape[1]):
                scatter[a, b] = matrix[a, b if scatter.shape[1] > 1 else a]
