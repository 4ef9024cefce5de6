"""Fisher scoring of factor matrices B (L L' + diag(noise_k)) B', for a `basis` B (d, width) with orthonormal rows.

The `loadings` L are (width, rank), the `noise` is (K, width), and the `scatter` (K, width, width) is B' S B.
"""

import math

import numpy as np

from ...arrays import Array
from ...numerics.compiling import kernel
from ...numerics.matrices import eigen, inverse_cholesky, product, transposed, write_product
from ...numerics.vectors import add_up, dot

# Of a column's variance. With less, a Heywood case turns singular; with more, a precise column is blurred.
_LEAST_NOISE = 1e-4
# Added to the information. With less, the loadings' free rotation leaves it singular; more slows the steps.
_DAMPING = 1e-6
# A noise changes at most tenfold in a step. Longer steps overshoot, and shorter ones creep towards the floor.
_MOST_SHRINKAGE, _MOST_GROWTH = 0.9, 9.0
_FIRST_STEPS = 8  # from a rough start
_HALVINGS, _MOST_AIMS = 12, 30  # limits on the work of one step; the next takes up what is left
_NO_GAIN = 1e-10  # in log-likelihood: a smaller gain is lost in rounding, so no step is tried


@kernel
def matrices(basis: Array, loadings: Array, noise: Array) -> Array:
    """The matrices, (K, d, d)."""
    (d, width), shared = basis.shape, product(basis, loadings)
    result, scaled = np.empty((len(noise), d, d)), np.empty(width)
    for k in range(len(noise)):
        for a in range(d):
            for j in range(width):
                scaled[j] = basis[a, j] * noise[k, j]
            for b in range(a + 1):
                result[k, a, b] = result[k, b, a] = dot(shared[a], shared[b]) + dot(scaled, basis[b])
    return result


@kernel
def _loss(
    scatter: Array, sizes: Array, basis: Array, loadings: Array, noise: Array, precisions: Array
) -> float:
    """Minus twice the log-likelihood, less a constant. Writes B' inverse(matrix) B to `precisions`."""
    covariances = matrices(basis, loadings, noise)
    whiten, log_determinants = np.empty(covariances.shape), np.empty(len(covariances))
    definite, loss = inverse_cholesky(covariances, whiten, log_determinants), 0.0
    for k in range(len(covariances)):
        if definite[k] == 0.0:
            return np.inf
        root = transposed(product(whiten[k], basis))
        loss += sizes[k] * log_determinants[k]
        for a in range(len(root)):
            for b in range(a + 1):
                precisions[k, a, b] = precisions[k, b, a] = dot(root[a], root[b])
        loss += dot(precisions[k].ravel(), scatter[k].ravel())
    return loss


@kernel
def _score(
    scatter: Array, sizes: Array, loadings: Array, noise: Array, precisions: Array
) -> tuple[Array, Array]:
    """The gradient and the lower triangle of Fisher's information: in the log noise, and then in each factor."""
    (width, rank), cut = loadings.shape, noise.size
    gradient = np.zeros(cut + loadings.size)
    information = np.zeros((cut + loadings.size, cut + loadings.size))
    factors = transposed(loadings)
    for k in range(len(noise)):
        precision, size, variances, at = precisions[k], sizes[k], noise[k], k * width
        weighted, along = product(precision, scatter[k]), product(factors, precision)
        for j in range(width):
            gradient[at + j] = variances[j] * (dot(weighted[j], precision[j]) - size * precision[j, j]) / 2
            for b in range(j + 1):
                information[at + j, at + b] = size / 2 * precision[j, b] ** 2 * variances[j] * variances[b]
        for r in range(rank):
            for j in range(width):
                gradient[cut + r * width + j] += dot(weighted[j], along[r]) - size * along[r, j]
                row = information[cut + r * width + j]
                for b in range(width):
                    row[at + b] = size * precision[j, b] * along[r, b] * variances[b]
            for s in range(r + 1):
                between = dot(along[r], factors[s])
                for j in range(width):
                    row = information[cut + r * width + j, cut + s * width :]
                    for b in range(width):
                        row[b] += size * (precision[j, b] * between + along[s, j] * along[r, b])
    return gradient, information


@kernel
def _cholesky(information: Array, held: Array, cut: int, width: int) -> Array:
    """The lower factor of the damped information of all that is not `held`. The first `cut` rows are in blocks."""
    factor = np.zeros(information.shape)
    for a in range(len(factor)):
        row, first = factor[a], a // width * width if a < cut else 0
        row[a] = 1.0
        if held[a]:
            continue
        for b in range(first, a):
            shared = b // width * width if b < cut else 0
            if not held[b]:
                row[b] = (information[a, b] - dot(row[shared:b], factor[b, shared:b])) / factor[b, b]
        row[a] = math.sqrt((1.0 + _DAMPING) * information[a, a] + 1e-300 - dot(row[first:a], row[first:a]))
    return factor


@kernel
def _solve(factor: Array, vector: Array) -> None:
    """Multiply the `vector`, in place, by the inverse of the matrix that has this lower `factor`."""
    for a in range(vector.size):
        vector[a] = (vector[a] - dot(factor[a, :a], vector[:a])) / factor[a, a]
    for a in range(vector.size - 1, -1, -1):
        row, solved = factor[a], vector[a] / factor[a, a]
        vector[a] = solved
        for b in range(a):
            vector[b] -= row[b] * solved


@kernel
def _hold(aim: Array, response: Array, at: int) -> None:
    """Bring `aim[at]` to zero, by a push on that coordinate to which all make this `response`."""
    push = aim[at] / response[at]
    for other in range(aim.size):
        aim[other] -= push * response[other]
    aim[at] = 0.0


@kernel
def _bounded_step(information: Array, gradient: Array, lowest: Array, width: int) -> Array:
    """Newton's step, with each noise's relative change from `lowest` to _MOST_GROWTH.

    It goes as far as the first bound, holds that noise, and aims again. Merely clipping a step would spoil it.
    Each is held by a Lagrange multiplier, so that the information is factored once.
    """
    n, cut = gradient.size, lowest.size
    change, aim, held = np.zeros(n), gradient.copy(), np.zeros(n, np.bool_)
    for at in range(cut):
        if lowest[at] > -_DAMPING and gradient[at] < 0.0:
            held[at], aim[at] = True, 0.0
    factor = _cholesky(information, held, cut, width)
    _solve(factor, aim)
    responses, blocked = np.zeros((_MOST_AIMS, n)), np.full(_MOST_AIMS, -1)
    for turn in range(_MOST_AIMS):
        length = 1.0
        for at in range(cut):
            room = (_MOST_GROWTH if aim[at] > 0.0 else lowest[at]) - change[at]
            if abs(room) < length * abs(aim[at]):
                length, blocked[turn] = abs(room / aim[at]), at
        for at in range(n):
            change[at] += length * aim[at]
            aim[at] *= 1.0 - length
        if blocked[turn] < 0:
            break
        responses[turn, blocked[turn]] = 1.0
        _solve(factor, responses[turn])
        for earlier in range(turn):
            _hold(responses[turn], responses[earlier], blocked[earlier])
        _hold(aim, responses[turn], blocked[turn])
    return change


@kernel
def step(scatter: Array, sizes: Array, basis: Array, loadings: Array, noise: Array) -> tuple[Array, Array]:
    """The loadings and the noise after one step, which is halved until it is no worse."""
    (width, rank), cut, precisions = loadings.shape, noise.size, np.zeros(scatter.shape)
    loss = _loss(scatter, sizes, basis, loadings, noise, precisions)
    gradient, information = _score(scatter, sizes, loadings, noise, precisions)
    lowest = np.empty(cut)
    for k in range(len(noise)):
        for j in range(width):
            floor = _LEAST_NOISE * scatter[k, j, j] / sizes[k]
            lowest[k * width + j] = min(max(floor / noise[k, j] - 1.0, -_MOST_SHRINKAGE), 0.0)
    change, length = _bounded_step(information, gradient, lowest, width), 1.0
    moved, scaled = np.empty(loadings.shape), np.empty(noise.shape)
    for _ in range(_HALVINGS if dot(change, gradient) > _NO_GAIN else 0):
        for j in range(width):
            for r in range(rank):
                moved[j, r] = loadings[j, r] + length * change[cut + r * width + j]
            for k in range(len(noise)):
                scaled[k, j] = noise[k, j] * (1.0 + length * change[k * width + j])
        if _loss(scatter, sizes, basis, moved, scaled, precisions) <= loss:
            return moved, scaled
        length /= 2
    return loadings, noise


@kernel
def _principal(matrix: Array, basis: Array, rank: int) -> tuple[Array, Array]:
    """With one noise the optimum is known: it is the mean of the lesser axes (Tipping and Bishop, 1999)."""
    (d, width), (spectra, axes) = basis.shape, eigen(matrix)
    n_lesser = max(d - rank, 1)
    noise = max(add_up(spectra[0, :n_lesser]) / n_lesser, 1e-12 * spectra[0, d - 1])
    loadings = np.empty((d, rank))
    for a in range(d):
        for r in range(rank):
            loadings[a, r] = axes[0, a, d - rank + r] * math.sqrt(max(spectra[0, d - rank + r] - noise, 0.0))
    return product(transposed(basis), loadings), np.full((1, width), noise)


@kernel
def _start(scatter: Array, sizes: Array, rank: int) -> tuple[Array, Array]:
    """Loadings along the leading axes of the pooled correlations, and the noise that they leave."""
    n_components, width, _ = scatter.shape
    pooled, sd, n_rows = np.zeros((1, width, width)), np.empty(width), add_up(sizes)
    for a in range(width):
        for b in range(a + 1):
            for k in range(n_components):
                pooled[0, a, b] += scatter[k, a, b] / n_rows
        sd[a] = math.sqrt(pooled[0, a, a])
        for b in range(a + 1):
            pooled[0, a, b] = pooled[0, b, a] = pooled[0, a, b] / (sd[a] * sd[b])
    spectra, axes = eigen(pooled)
    loadings, noise = np.empty((width, rank)), np.empty((n_components, width))
    for j in range(width):
        for r in range(rank):
            at = width - rank + r
            loadings[j, r] = sd[j] * axes[0, j, at] * math.sqrt(max(spectra[0, at] - 0.5, 0.05))
        for k in range(n_components):
            variance = scatter[k, j, j] / sizes[k]
            noise[k, j] = max(variance - dot(loadings[j], loadings[j]), 0.2 * variance)
    return loadings, noise


@kernel
def _in_columns(scatter: Array, basis: Array) -> Array:
    """B' S B."""
    d, width = basis.shape
    if width == d:
        return scatter
    result, across = np.empty((len(scatter), width, width)), transposed(basis)
    for k in range(len(scatter)):
        write_product(product(across, scatter[k]), basis, result[k])
    return result


@kernel
def fitted(
    basis: Array, rank: int, spherical: bool, scatter: Array, sizes: Array, state: Array
) -> tuple[Array, Array]:
    """Matrices for the `scatter` (K, d, d), and their state (K, n, 1): the loadings, and then the noise."""
    n_components, width = len(scatter), basis.shape[1]
    cut, noise = width * rank, np.empty((n_components, width))
    if spherical:
        loadings, noise = _principal(scatter / sizes[0], basis, rank)
    else:
        scatter = _in_columns(scatter, basis)
        if state.size:
            loadings = state[0, :cut].copy().reshape((width, rank))
            for k in range(n_components):
                for j in range(width):
                    noise[k, j] = state[k, cut + j]
        else:
            loadings, noise = _start(scatter, sizes, rank)
        for _ in range(1 if state.size else _FIRST_STEPS):
            loadings, noise = step(scatter, sizes, basis, loadings, noise)
    factors, flat = np.empty((n_components, cut + width, 1)), loadings.ravel()
    for k in range(n_components):
        for at in range(cut + width):
            factors[k, at, 0] = flat[at] if at < cut else noise[k, at - cut]
    return matrices(basis, loadings, noise), factors
