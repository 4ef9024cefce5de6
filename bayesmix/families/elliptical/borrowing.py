"""The shape that a component with a matrix can borrow, and the evidence for having its own.

Scatter matrices are (K, d, d), or (K, d) if diagonal.
"""

import numpy as np
from scipy.special import gammaln

from ...arrays import Array
from ...maximising import Loan, Outcome, failure
from ...parameters import variances
from ..priors import log_ratio_prior
from .kernels import whitened
from .structure_kernels import mean_variances

LOG_RATIOS = np.linspace(-25, 25, 501)
_LOG_MASSES = log_ratio_prior(LOG_RATIOS) + np.log(LOG_RATIOS[1] - LOG_RATIOS[0])
_SQUARED_RATIOS = np.exp(2 * LOG_RATIOS)


def as_matrices(scatter: Array) -> Array:
    """Matrices (K, d, d), from themselves or from their diagonals."""
    return scatter if scatter.ndim == 3 else scatter[:, :, None] * np.eye(scatter.shape[1])


def as_stack(matrices: Array) -> Array:
    """A copy in the layout that kernels take: (K, d, d), or (K, d, 1) for diagonals."""
    return np.array(matrices if matrices.ndim == 3 else matrices[:, :, None], float, order="C")


def pooled_shape(scatter: Array, sizes: Array, lenders: Array, least: Array) -> Array:
    """The matrix that is typical of the `lenders` (K,), in shape and in size.

    Each counts by its rows and not by its width, or the widest would decide alone. The correlations are
    shrunk as if by one more row for each column, so the result is never singular.
    """
    squares = variances(scatter)
    spread = (squares > least * sizes[:, None]).any(axis=1)
    for chosen in (lenders & spread, spread):
        if chosen.any():
            break
    else:
        return least if scatter.ndim == 2 else np.diag(least)
    squares, sizes = squares[chosen], sizes[chosen]
    n_rows = sizes.sum()
    shape = np.maximum(squares.sum(axis=0) / n_rows, least)
    for _ in range(2):
        volumes = squares @ (1 / shape) / sizes
        scales = np.exp(sizes @ np.log(volumes) / n_rows) / volumes
        shape = np.maximum(scales @ squares / n_rows, least)
    if scatter.ndim == 2:
        return shape
    matrix = np.einsum("k,kab->ab", scales / (n_rows + len(least)), scatter[chosen])
    np.fill_diagonal(matrix, shape)
    return matrix


def lent(scatter: Array, sizes: Array, loans: Array, least: Array) -> tuple[Array, Array]:
    """The scatter of each component once it has borrowed, and the loans, raised where no size is its own."""
    shape = pooled_shape(scatter, sizes, loans == loans.min(), least)[None]
    volumes, sized = np.ones(len(sizes)), loans == Loan.SHAPE.value
    if sized.any():
        volumes[sized] = mean_variances(as_stack(scatter[sized]), sizes[sized], as_stack(shape))
        resolved = (volumes[:, None] * variances(shape) > 1.01 * least).any(axis=1)
        sizeless = sized & ~(resolved & (sizes > 1.5) & (len(least) > 1))
        if sizeless.any():
            return lent(scatter, sizes, np.where(sizeless, Loan.ALL.value, loans), least)
    matrices = (shape.T * volumes).T
    lacking = np.maximum(least - variances(matrices), 0)
    if lacking.any():
        matrices = matrices + (lacking if scatter.ndim == 2 else as_matrices(lacking))
    return np.where(loans > 0, matrices.T * sizes, scatter.T).T, loans


def with_typical_volume(matrices: Array, sizes: Array, borrows: Array) -> Array:
    """Matrices of one shape, in which those that borrow (K,) have the geometric mean of the others' volumes."""
    traces = variances(matrices).sum(axis=1)
    typical = np.exp(np.average(np.log(traces[~borrows]), weights=sizes[~borrows]))
    return (matrices.T * np.where(borrows, typical / traces, 1)).T


def shape_optimism(scatter: Array, size: float, matrix: Array, pooled: Array, own_axes: bool) -> float:
    """The log-likelihood of rows with this `scatter` under `matrix`, less their marginal likelihood.

    The mean is flat. The matrix is inverse Wishart about a multiple of the `pooled` one, with as few degrees
    of freedom as give it a mean; without `own_axes` the same holds for each variance along its axes.
    """
    d, freedom = len(matrix), max(size - 1, 0.0)
    variances, along_axes, pooled_along_axes = matrix, scatter, pooled
    if matrix.ndim == 2:
        variances, axes = np.linalg.eigh(matrix)
        # Rows in a plane can leave one at zero, or just under.
        variances = variances.clip(np.finfo(float).eps * variances.max())
        along_axes, pooled_along_axes = ((axes * (each @ axes)).sum(axis=0) for each in (scatter, pooled))
    log_determinant, distances = np.log(variances).sum(), (along_axes / variances).sum()
    if own_axes:
        whiten = np.linalg.inv(np.linalg.cholesky(pooled))
        ratios, log_pooled = np.linalg.eigvalsh(whiten @ scatter @ whiten.T), np.linalg.slogdet(pooled)[1]
        block = d
    else:
        ratios, log_pooled, block = along_axes / pooled_along_axes, np.log(pooled_along_axes).sum(), 1
    prior, halves = block + 2, np.arange(block) / 2
    given_ratio = _LOG_MASSES + prior * d * LOG_RATIOS
    given_ratio -= (
        (prior + freedom) / 2 * np.log(_SQUARED_RATIOS + np.maximum(ratios, 0)[:, None]).sum(axis=0)
    )
    top = given_ratio.max()
    marginal = top + np.log(np.exp(given_ratio - top).sum())
    marginal += d / block * (gammaln((prior + freedom) / 2 - halves) - gammaln(prior / 2 - halves)).sum()
    marginal -= freedom / 2 * (d * np.log(np.pi) + log_pooled) + d / 2 * np.log(freedom + 1)
    fitted = -(size * (d * np.log(2 * np.pi) + log_determinant) + distances) / 2
    return float(fitted - marginal)


def whitening(matrix: Array) -> tuple[Array, Array]:
    """Inverse Cholesky factors (K, d, d), or (K, d, 1) for diagonals (K, d), and log determinants (K,)."""
    whiten, log_determinant = whitened(as_stack(matrix))
    if not np.isfinite(log_determinant).all():
        raise failure(Outcome.SINGULAR)
    return whiten, log_determinant
