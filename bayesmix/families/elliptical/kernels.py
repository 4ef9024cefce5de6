"""The density of Gaussian and t components at complete rows, their moments, and the gradient that follows from those.

A Gaussian is a t whose nu is inf. A stack of matrices is (K, d, d), or (K, d, 1) if they are diagonal.
"""

import math

import numpy as np

from ...arrays import Array
from ...links import NEARLY_GAUSSIAN
from ...numerics.compiling import implements, inlined, typed_kernel
from ...numerics.elementary import log1p
from ...numerics.flat import matrix, next_matrix, vector
from ...numerics.lanes import LANES, WIDE, load, load_wide, store, sum_of, zeros, zeros_wide
from ...numerics.matrices import add_row_products, inverse_cholesky, product, transposed
from ...numerics.signatures import Stack, Vector
from ...numerics.special import psi
from ...numerics.vectors import add_up, are_equal, dot, fill, overwrite, scratch_rows
from ...tails.density import t_constant
from ..interface import Need, call_accumulate, call_gradient, call_log_density
from .layout import layout_in, parameters_in, statistics_in
from .rounding import add_error_distances, add_error_moments

# Rows whose moments are taken at a time. More would leave the fastest cache, and fewer would not repay adding up the
# lanes. It is no power of two, or all the columns would compete for the same lines of that cache.
_MOMENT_ROWS = 200


@implements(call_log_density)
def log_density(rows: Array, params: Array, first: int, out: Array) -> tuple[bool, Array]:
    """Add the log densities of complete rows.

    Saves their squared Mahalanobis distances q (K, m) and then, for a t, each log(1 + q / nu).
    """
    points, log_jacobian, (n_components, m) = matrix(rows, 0), vector(rows, 1)[first:], out.shape
    layout = layout_in(vector(rows, 2))
    means, matrices, nu = parameters_in(params, layout)
    (whiten, log_determinants), saved = whitened(matrices), np.empty((1 + layout.heavy) * n_components * m)
    if not np.isfinite(add_up(log_determinants)):
        return False, saved
    (squared, logs), d = next_matrix(saved, n_components, m), len(points)
    fill(squared.ravel(), 0.0)
    add_squared_distances(points, first, means, whiten, squared)
    add_error_distances(matrix(rows, 3), matrix(rows, 4), first, whiten, squared)
    for k in range(n_components):
        q, target, constant = squared[k], out[k], t_constant(nu[k], d) - 0.5 * log_determinants[k]
        power, inverse, own_logs = -0.5 * (nu[k] + d), 1.0 / nu[k], logs[k * m :]
        if inverse == 0.0 or not layout.heavy:
            for i in range(m):
                target[i] += constant + log_jacobian[i] - 0.5 * q[i]
        else:
            for i in range(m):
                own_logs[i] = log1p(q[i] * inverse)
            for i in range(m):
                target[i] += constant + log_jacobian[i] + power * own_logs[i]
    return True, saved


@implements(call_accumulate)
def accumulate(
    rows: Array, params: Array, first: int, memberships: Array, saved: Array, need: int, statistics: Array
) -> None:
    """Add moments about the current means, which stay accurate however far the data are offset.

    If the components share a matrix, only loans need each one's second moments. So otherwise the first gets them all.
    """
    points, layout, n_components = matrix(rows, 0), layout_in(vector(rows, 2)), len(memberships)
    means, _, nu = parameters_in(params, layout)
    _, t_sums, first_moments, second_moments = statistics_in(statistics, n_components, layout)
    weights = memberships
    if layout.heavy:
        weights = _t_weights(saved, memberships, nu, layout.dim, t_sums)
    if layout.shared and layout.width > 1 and n_components > 1 and need != Need.ALL:
        _add_pooled_moments(points, first, means, weights, first_moments, second_moments[0])
    else:
        _add_moments(points, first, means, weights, first_moments, second_moments)
    add_error_moments(matrix(rows, 3), matrix(rows, 4), first, weights, second_moments)


@implements(call_gradient)
def gradient(rows: Array, params: Array, statistics: Array, sizes: Array, out: Array) -> None:
    """Add the gradient: P first in a mean, and (P second P - size P) / 2 in a matrix, for the precision P.

    The gradient in a matrix that all share goes to the first component's copy.
    """
    layout = layout_in(vector(rows, 2))
    _, matrices, nu = parameters_in(params, layout)
    in_means, in_matrices, in_nu = parameters_in(out, layout)
    _, t_sums, first, second = statistics_in(statistics, sizes.size, layout)
    d, whiten = layout.dim, whitened(matrices)[0]
    precision = whiten[0]
    for k in range(1, sizes.size if layout.shared else 0):
        for a in range(d):
            for b in range(layout.width):
                second[0, a, b] += second[k, a, b]
    for k in range(sizes.size):
        has_matrix, size = k == 0 or not layout.shared, add_up(sizes) if layout.shared else sizes[k]
        if nu[k] < np.inf:
            in_nu[k] += 0.5 * (sizes[k] * (psi((nu[k] + d) / 2, 0) - psi(nu[k] / 2, 0)) - t_sums[k, 2])
        if layout.width == 1:
            for j in range(d):
                inverse = whiten[k, j, 0] ** 2
                in_means[k, j] += inverse * first[k, j]
                if has_matrix:
                    in_matrices[k, j, 0] += 0.5 * inverse * (inverse * second[k, j, 0] - size)
            continue
        if has_matrix:
            for a in range(d):
                for b in range(a):
                    second[k, b, a] = second[k, a, b]
            precision = product(transposed(whiten[k]), whiten[k])
            half = product(precision, second[k])
            for a in range(d):
                for b in range(a + 1):
                    derivative = 0.5 * (dot(half[a], precision[b]) - size * precision[a, b])
                    in_matrices[k, a, b] += derivative
                    in_matrices[k, b, a] += derivative if b < a else 0.0
        for a in range(d):
            in_means[k, a] += dot(precision[a], first[k])


@inlined
def add_squared_distances(rows: Array, lo: int, mean: Array, whiten: Array, out: Array) -> None:
    """Add squared Mahalanobis distances to `out` (K, m), given the inverse Cholesky factors `whiten`.

    If those are all the same, each row is whitened once.
    """
    n_components, d, width = whiten.shape
    shared, between = width > 1, np.zeros((n_components, d))
    for k in range(1, n_components):
        shared = shared and are_equal(whiten[k].ravel(), whiten[0].ravel())
    for k in range(1, n_components if shared else 0):
        for a in range(d):
            for b in range(a + 1):
                between[k, a] += whiten[0, a, b] * (mean[k, b] - mean[0, b])
    white = scratch_rows(d, WIDE)
    for start in range(0, out.shape[1], WIDE):
        count = out.shape[1] - start
        for k in range(n_components):
            if k == 0 or not shared:
                for j in range(d):
                    centred = load_wide(rows, (j, lo + start), count) - mean[k, j]
                    store(white, (j, 0), WIDE, whiten[k, j, 0] * centred if width == 1 else centred)
                for j in range(d - 1 if width > 1 else -1, -1, -1):  # in place, so from the last
                    total = zeros_wide()
                    for b in range(j + 1):
                        total += whiten[k, j, b] * load_wide(white, (b, 0), WIDE)
                    store(white, (j, 0), WIDE, total)
            squared = load_wide(out, (k, start), count)
            for j in range(d):
                apart = load_wide(white, (j, 0), WIDE) - between[k, j]
                squared += apart * apart
            store(out, (k, start), count, squared)


@inlined
def _add_moments(rows: Array, lo: int, mean: Array, weight: Array, first: Array, second: Array) -> None:
    """Add moments about `mean`, under each `weight` (K, m), to `first` (K, d) and the lower triangles of `second`."""
    n_components, d, width = second.shape
    centred, weighted = scratch_rows(d, _MOMENT_ROWS), scratch_rows(d, _MOMENT_ROWS)
    for start in range(0, weight.shape[1], _MOMENT_ROWS):
        m = min(_MOMENT_ROWS, weight.shape[1] - start)
        for k in range(n_components):
            for j in range(d):
                centre, total, square = mean[k, j], zeros(), zeros()
                for i in range(0, m, LANES):
                    offset = load(rows, (j, lo + start + i), m - i) - centre
                    scaled = offset * load(weight, (k, start + i), m - i)
                    total += scaled
                    if width == 1:
                        square += scaled * offset
                    else:
                        store(centred, (j, i), LANES, offset)
                        store(weighted, (j, i), LANES, scaled)
                first[k, j] += sum_of(total)
                if width == 1:
                    second[k, j, 0] += sum_of(square)
            if width > 1:
                add_row_products(weighted, centred, m, second[k])


@inlined
def _add_pooled_moments(
    rows: Array, lo: int, mean: Array, weight: Array, first: Array, pooled: Array
) -> None:
    """Add each component's `first` moments, and the sum of all their second moments to `pooled` (d, d).

    A row's part in that sum is its square about its weighted mean of the means, plus a part for each pair of means.
    """
    (n_components, n), d = weight.shape, len(rows)
    centred, weighted = scratch_rows(d, _MOMENT_ROWS), scratch_rows(d, _MOMENT_ROWS)
    weights, shares = scratch_rows(n_components, _MOMENT_ROWS), scratch_rows(n_components, _MOMENT_ROWS)
    totals, overlaps = scratch_rows(1, _MOMENT_ROWS), np.zeros((n_components, n_components))
    for start in range(0, n, _MOMENT_ROWS):
        m = min(_MOMENT_ROWS, n - start)
        for i in range(0, m, LANES):
            total = zeros()
            for k in range(n_components):
                total += load(weight, (k, start + i), m - i)
            inverse = 1.0 / (total + 1e-300)
            store(totals, (0, i), LANES, total)
            for k in range(n_components):
                own = load(weight, (k, start + i), m - i)
                store(weights, (k, i), LANES, own)
                store(shares, (k, i), LANES, own * inverse)
        for j in range(d):
            for i in range(0, m, LANES):
                value, offset = load(rows, (j, lo + start + i), m - i), zeros()
                for k in range(n_components):
                    offset += load(shares, (k, i), LANES) * (value - mean[k, j])
                store(centred, (j, i), LANES, offset)
                store(weighted, (j, i), LANES, offset * load(totals, (0, i), LANES))
            for k in range(n_components):
                centre, total = mean[k, j], zeros()
                for i in range(0, m, LANES):
                    total += load(weights, (k, i), LANES) * (load(rows, (j, lo + start + i), m - i) - centre)
                first[k, j] += sum_of(total)
        add_row_products(weighted, centred, m, pooled)
        add_row_products(weights, shares, m, overlaps)
    for k in range(n_components):
        for other in range(k):
            for a in range(d):
                apart = overlaps[k, other] * (mean[k, a] - mean[other, a])
                for b in range(0, a + 1, LANES):
                    difference = load(mean, (k, b), d - b) - load(mean, (other, b), d - b)
                    store(pooled, (a, b), a + 1 - b, load(pooled, (a, b), a + 1 - b) + apart * difference)


@inlined
def _t_weights(saved: Array, memberships: Array, nu: Array, d: int, sums: Array) -> Array:
    """The memberships (K, m) times u = (nu + d) / (nu + q), for the squared distances q that were `saved`.

    Adds the membership-weighted sums of u, u q and u - 1 + log(1 + q / nu) to `sums` (K, 3). For
    nu = inf the last is taken at NEARLY_GAUSSIAN, which tells whether a finite nu would do better.
    """
    m = memberships.shape[1]
    (squared, logs), tail = next_matrix(saved, len(memberships), m), np.empty(m)
    weights = np.empty(squared.shape)
    for k in range(len(squared)):
        q, r, weight, gaussian = squared[k], memberships[k], weights[k], nu[k] == np.inf
        v, own_logs = NEARLY_GAUSSIAN if gaussian else nu[k], logs[k * m :]
        for i in range(m if gaussian else 0):  # which its density did not need
            own_logs[i] = log1p(q[i] * (1.0 / v))
        for i in range(m):
            share = 1.0 / (v + q[i])
            tail[i] = (d - q[i]) * share + own_logs[i]
            weight[i] = r[i] if gaussian else r[i] * (v + d) * share
        sums[k, 0] += add_up(weight)
        sums[k, 1] += dot(weight, q)
        sums[k, 2] += dot(r, tail)
    return weights


@typed_kernel
def whitened(matrices: Stack) -> tuple[Stack, Vector]:
    """Inverse Cholesky factors and log determinants of matrices (K, d, d), or (K, d, 1). A bad one's is NaN."""
    n_components, d, width = matrices.shape
    whiten, log_determinant = np.empty(matrices.shape), np.zeros(n_components)
    for k in range(n_components):
        if width == 1:
            for j in range(d):
                whiten[k, j, 0] = 1.0 / math.sqrt(matrices[k, j, 0])
                log_determinant[k] += math.log(matrices[k, j, 0])
        elif k and are_equal(matrices[k].ravel(), matrices[0].ravel()):
            log_determinant[k] = log_determinant[0]
            overwrite(whiten[k].ravel(), whiten[0].ravel())
        elif inverse_cholesky(matrices[k : k + 1], whiten[k : k + 1], log_determinant[k : k + 1])[0] == 0.0:
            log_determinant[k] = np.nan
    return whiten, log_determinant
