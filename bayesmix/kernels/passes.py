"""The compiled inner loops of the E-step, shared by EM and by the gradients that NUTS takes.

Rows run along the last axis of every array, so that each inner loop is a plain vector loop. A
function that takes `lo` works on ``rows[:, lo : lo + m]``, where m is the width of its other arrays.
"""

import math

import numpy as np

from ..arrays import Array
from ..parameters import NEARLY_GAUSSIAN
from .compiling import kernel, summing_kernel
from .elementary import exp, log1p

TILE = 512  # rows that stay in the fastest cache


@kernel
def normalise(joint: Array, offset: Array, pointwise: Array) -> None:
    """Turn `joint` (K, m) + `offset` (K,) into memberships in place; add the log sums to `pointwise`."""
    n_components, m = joint.shape
    top, total = np.full(m, -np.inf), np.zeros(m)
    for k in range(n_components):
        row, shift = joint[k], offset[k]
        for i in range(m):
            row[i] += shift
            top[i] = row[i] if row[i] > top[i] else top[i]
    for k in range(n_components):
        row = joint[k]
        for i in range(m):
            row[i] = exp(row[i] - top[i])
            total[i] += row[i]
    for i in range(m):
        pointwise[i] += top[i] + log1p(total[i] - 1.0)
        total[i] = 1.0 / total[i]
    for k in range(n_components):
        row = joint[k]
        for i in range(m):
            row[i] *= total[i]


@summing_kernel
def dot(a: Array, b: Array) -> float:
    """The inner product of two vectors."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@summing_kernel
def add_up(a: Array) -> float:
    """The sum of a vector."""
    total = 0.0
    for i in range(a.size):
        total += a[i]
    return total


@kernel
def _combine(slopes: Array, rows: Array, lo: int, out: Array) -> None:
    """``out = slopes @ rows[: len(slopes)]``, four terms at a time to spare loads and stores."""
    m, j = out.size, 0
    for i in range(m):
        out[i] = 0.0
    while j + 4 <= slopes.size:
        a, b, c, d = rows[j, lo:], rows[j + 1, lo:], rows[j + 2, lo:], rows[j + 3, lo:]
        sa, sb, sc, sd = slopes[j], slopes[j + 1], slopes[j + 2], slopes[j + 3]
        for i in range(m):
            out[i] += sa * a[i] + sb * b[i] + sc * c[i] + sd * d[i]
        j += 4
    for last in range(j, slopes.size):
        a, sa = rows[last, lo:], slopes[last]
        for i in range(m):
            out[i] += sa * a[i]


@summing_kernel
def _project(weight: Array, rows: Array, lo: int, sums: Array) -> None:
    """``sums += rows[: len(sums)] @ weight``, likewise."""
    j = 0
    while j + 4 <= sums.size:
        a, b, c, d = rows[j, lo:], rows[j + 1, lo:], rows[j + 2, lo:], rows[j + 3, lo:]
        sa = sb = sc = sd = 0.0
        for i in range(weight.size):
            sa += weight[i] * a[i]
            sb += weight[i] * b[i]
            sc += weight[i] * c[i]
            sd += weight[i] * d[i]
        sums[j] += sa
        sums[j + 1] += sb
        sums[j + 2] += sc
        sums[j + 3] += sd
        j += 4
    for last in range(j, sums.size):
        sums[last] += dot(weight, rows[last, lo:])


@kernel
def linear(rows: Array, lo: int, slopes: Array, out: Array) -> None:
    """Write `slopes` (K, f) times `rows` (f, n) to `out` (K, m)."""
    for k in range(len(out)):
        _combine(slopes[k], rows, lo, out[k])


@kernel
def weighted_sums(rows: Array, lo: int, weight: Array, sums: Array) -> None:
    """Add the sums of `rows` (f, n) under each `weight` (K, m) to `sums` (K, f)."""
    for k in range(len(weight)):
        _project(weight[k], rows, lo, sums[k])


@kernel
def _centre(rows: Array, lo: int, m: int, mean: Array, out: Array) -> None:
    for j in range(mean.size):
        source, target, centre = rows[j, lo:], out[j], mean[j]
        for i in range(m):
            target[i] = source[i] - centre


@kernel
def distances(rows: Array, lo: int, mean: Array, whiten: Array, out: Array) -> None:
    """Write squared Mahalanobis distances to `out` (K, m).

    `whiten` holds inverse Cholesky factors (K, d, d), or (K, d, 1) for diagonal matrices.
    """
    n_components, d, width = whiten.shape
    centred, scratch = np.empty((d, TILE)), np.empty(TILE)
    for start in range(0, out.shape[1], TILE):
        m = min(TILE, out.shape[1] - start)
        for k in range(n_components):
            _centre(rows, lo + start, m, mean[k], centred)
            target = out[k, start:]
            for i in range(m):
                target[i] = 0.0
            for j in range(d):
                _combine(whiten[k, j, : min(j + 1, width)], centred[j if width == 1 else 0 :], 0, scratch[:m])
                for i in range(m):
                    target[i] += scratch[i] * scratch[i]


@kernel
def moments(rows: Array, lo: int, mean: Array, weight: Array, first: Array, second: Array) -> None:
    """Add weighted moments about `mean` to `first` (K, d) and the lower triangles of `second`.

    `second` is (K, d, d), or (K, d, 1) for diagonals alone.
    """
    n_components, d, width = second.shape
    centred, scratch = np.empty((d, TILE)), np.empty(TILE)
    for start in range(0, weight.shape[1], TILE):
        m = min(TILE, weight.shape[1] - start)
        for k in range(n_components):
            _centre(rows, lo + start, m, mean[k], centred)
            w = weight[k, start : start + m]
            _project(w, centred, 0, first[k])
            for j in range(d):
                column = centred[j]
                for i in range(m):
                    scratch[i] = w[i] * column[i]
                _project(scratch[:m], centred[j if width == 1 else 0 :], 0, second[k, j, : min(j + 1, width)])


@kernel
def t_exponent(squared: Array, nu: Array, d: int, out: Array) -> None:
    """Write the part of the t log density that depends on the row to `out` (K, m); nu may be inf."""
    for k in range(len(out)):
        q, target, power, inverse = squared[k], out[k], -0.5 * (nu[k] + d), 1.0 / nu[k]
        if inverse == 0.0:
            for i in range(q.size):
                target[i] = -0.5 * q[i]
        else:
            for i in range(q.size):
                target[i] = power * log1p(q[i] * inverse)


@kernel
def t_weights(squared: Array, memberships: Array, nu: Array, d: int, sums: Array) -> None:
    """Overwrite `squared` distances q with memberships times u = (nu + d) / (nu + q).

    Adds the membership-weighted sums of u, u q and u - 1 + log(1 + q / nu) to `sums` (K, 3). For
    nu = inf the last is taken at NEARLY_GAUSSIAN, which tells whether a finite nu would do better.
    """
    m = squared.shape[1]
    tail, weight = np.empty(m), np.empty(m)
    for k in range(len(squared)):
        q, r, gaussian = squared[k], memberships[k], nu[k] == np.inf
        v = NEARLY_GAUSSIAN if gaussian else nu[k]
        for i in range(m):
            share = 1.0 / (v + q[i])
            tail[i] = (d - q[i]) * share + log1p(q[i] * (1.0 / v))
            weight[i] = r[i] if gaussian else r[i] * (v + d) * share
        sums[k, 0] += add_up(weight)
        sums[k, 1] += dot(weight, q)
        sums[k, 2] += dot(r, tail)
        for i in range(m):
            q[i] = weight[i]


@kernel
def whitening(matrices: Array, whiten: Array, log_determinant: Array) -> Array:
    """Write the inverse Cholesky factors of `matrices` (K, d, d), and their log determinants (K,).

    Returns, for each, the least share of a column's variance that the earlier columns leave unexplained.
    It is 0 if the matrix is not positive definite.
    """
    n_components, d, _ = matrices.shape
    factor, least = np.zeros((d, d)), np.ones(n_components)
    for k in range(n_components):
        log_determinant[k] = 0.0
        for j in range(d):
            for a in range(j):
                factor[j, a] = (matrices[k, j, a] - dot(factor[j, :a], factor[a, :a])) / factor[a, a]
            left = matrices[k, j, j] - dot(factor[j, :j], factor[j, :j])
            if not 0.0 < left < np.inf:
                least[k] = 0.0
                break
            factor[j, j], least[k] = math.sqrt(left), min(least[k], left / matrices[k, j, j])
            log_determinant[k] += math.log(left)
        invert_lower(factor, whiten[k])
    return least


@kernel
def invert_lower(factor: Array, inverse: Array) -> None:
    """Write the inverse of a lower triangular matrix."""
    for j in range(len(factor)):
        row = inverse[j]
        for a in range(row.size):
            row[a] = 0.0
        row[j] = 1.0
        for b in range(j):
            earlier, slope = inverse[b], factor[j, b]
            for a in range(b + 1):
                row[a] -= slope * earlier[a]
        for a in range(j + 1):
            row[a] /= factor[j, j]


@kernel
def product(left: Array, right: Array) -> Array:
    """Of two small matrices."""
    result = np.empty((len(left), right.shape[1]))
    write_product(left, right, result)
    return result


@kernel
def write_product(left: Array, right: Array, result: Array) -> None:
    """The same, into `result`."""
    for a in range(len(left)):
        row = result[a]
        for b in range(row.size):
            row[b] = 0.0
        for c in range(len(right)):
            slope, other = left[a, c], right[c]
            for b in range(row.size):
                row[b] += slope * other[b]
