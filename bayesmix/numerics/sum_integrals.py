"""The integral over the unmeasured parts of a closed row, whose sum is its remainder, give or take a scatter.

Everything is in units of the measured parts' total, and `remainder` (2,) holds the remainder and the scatter.
The first variable is the log of that sum. Its points follow the product of what the component and the remainder
say of it, so either may be the narrower. The shapes below only place the points: they are weighed exactly.
"""

import math

import numpy as np

from ..arrays import Array
from .compiling import kernel
from .normal import log_ndtr, ndtri_exp

BETA, STUDENT = 0.0, 1.0
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# The normal score at which the points are matched to the integrand. Less misses its tails, and more its peak.
_REACH = 3.0
_GOLDEN = (math.sqrt(5) - 1) / 2
_MOST_FREEDOM = 50.0  # the points have heavier tails than a Gaussian, since its log-ratios bend
_NO_BOUND = 30.0  # a normal score with no mass beyond it; infinity would give NaN

# A component's shape for the log sum: (BETA, alpha, the measured parts' alpha, 0) or (STUDENT, centre, scale, nu).
type Shape = tuple[float, float, float, float]


@kernel
def softplus(x: float) -> float:
    """log(1 + exp(x))."""
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@kernel
def _misfit(log_sum: float, remainder: Array) -> float:
    return 0.5 * ((math.exp(min(log_sum, 300.0)) - remainder[0]) / remainder[1]) ** 2


@kernel
def _log_density(log_sum: float, shape: Shape, remainder: Array) -> float:
    kind, a, b, nu = shape
    if kind == BETA:
        return a * log_sum - (a + b) * softplus(log_sum) - _misfit(log_sum, remainder)
    return -0.5 * (nu + 1.0) * math.log1p(((log_sum - a) / b) ** 2 / nu) - _misfit(log_sum, remainder)


@kernel
def _peak(shape: Shape, remainder: Array) -> float:
    """The likeliest log sum, which lies between the component's and the remainder's."""
    expected = math.log(shape[1] / shape[2]) if shape[0] == BETA else shape[1]
    told = math.log(max(remainder[0], 1e-3 * remainder[1]))
    step, best, top = (expected - told) / 8, told, -np.inf
    for place in range(9):  # there may be a peak near each
        log_density = _log_density(told + place * step, shape, remainder)
        if log_density > top:
            best, top = told + place * step, log_density
    far, near = best + step, best - step
    for _ in range(64):  # golden sections, down to the scatter of a table that is closed exactly
        trial = best + (1.0 - _GOLDEN) * ((far if abs(far - best) > abs(near - best) else near) - best)
        log_density = _log_density(trial, shape, remainder)
        if log_density > top:
            best, trial, top = trial, best, log_density
        if (trial - best) * (far - best) > 0:
            far = trial
        else:
            near = trial
    return best


@kernel
def _width(peak: float, side: float, shape: Shape, remainder: Array) -> float:
    """How far to one `side` of its peak the integrand falls as a normal density does at `_REACH`."""
    level, low, high = _log_density(peak, shape, remainder) - 0.5 * _REACH**2, 1e-13, 1e4
    for _ in range(30):
        middle = math.sqrt(low * high)
        if _log_density(peak + side * middle, shape, remainder) > level:
            low = middle
        else:
            high = middle
    return high


@kernel
def log_sums(shape: Shape, remainder: Array, scores: Array, log_weights: Array) -> Array:
    """The log sum at each of the normal `scores`.

    Adds to their `log_weights` the change of variable, and the density of the measured total given that sum.
    """
    peak = _peak(shape, remainder)
    below, above = _width(peak, -1.0, shape, remainder), _width(peak, 1.0, shape, remainder)
    # A sinh gives the tails, and a cosh the skew. With any less bend the points would turn back.
    bend = math.hypot(1.0, math.log(below / above)) / _REACH
    odd = (above + below) / (2 * math.sinh(bend * _REACH))
    even = (above - below) / (2 * (math.cosh(bend * _REACH) - 1.0))
    result, constant = np.empty(scores.size), math.log(bend / remainder[1])
    for i in range(scores.size):
        up = math.exp(bend * scores[i])
        sinh, cosh = 0.5 * (up - 1.0 / up), 0.5 * (up + 1.0 / up)
        result[i] = peak + odd * sinh + even * (cosh - 1.0)
        log_weights[i] += constant + math.log(odd * cosh + even * sinh) + 0.5 * scores[i] ** 2
        log_weights[i] += softplus(result[i]) - _misfit(result[i], remainder)
    return result


@kernel
def _linearised(at: Array, centre: Array, whiten: Array) -> tuple[Array, Array]:
    """The mean and the Cholesky factor of the breaks of a stick, taken as linear in the log parts near `at`.

    The first is the log sum. Then each part, from the last, has its log-ratio to the sum of those before it.
    """
    g = at.size
    jacobian, mean, log_sum = np.zeros((g, g)), np.empty(g), at[0]
    for a in range(1, g):
        mean[g - a], jacobian[g - a, a] = at[a] - log_sum, 1.0
        for b in range(a):
            jacobian[g - a, b] = -math.exp(at[b] - log_sum)
        log_sum += softplus(at[a] - log_sum)
    mean[0] = log_sum
    for b in range(g):
        jacobian[0, b] = math.exp(at[b] - log_sum)
    factor = np.zeros((g, g))
    for a in range(g):  # Gram-Schmidt on the rows of jacobian whiten'
        for b in range(g):
            mean[a] += jacobian[a, b] * (centre[b] - at[b])
        for b in range(g - 1, -1, -1):
            jacobian[a, b] *= whiten[b, b]
            for c in range(b):
                jacobian[a, b] += jacobian[a, c] * whiten[b, c]
        for b in range(a + 1):
            for c in range(g):
                factor[a, b] += jacobian[a, c] * jacobian[b, c]
            factor[a, b] = factor[a, b] if b < a else math.sqrt(factor[a, a])
            for c in range(g):
                jacobian[a, c] = (
                    jacobian[a, c] - factor[a, b] * jacobian[b, c] if b < a else jacobian[a, c] / factor[a, a]
                )
    return mean, factor


@kernel
def _broken(
    left: Array,
    mean: Array,
    factor: Array,
    limits: Array,
    rate: float,
    nu: float,
    rule: Array,
    weights: Array,
) -> Array:
    """Log parts (g, n) under their `limits`, whose log sums are `left` (n,), by Genz's method."""
    g, n = mean.size, left.size
    parts, scores, work = np.empty((g, n)), np.empty((g, n)), np.empty((5, n))
    squared, scale, middle, bound, drawn = work[0], work[1], work[2], work[3], work[4]
    for i in range(n):
        scores[0, i] = (left[i] - mean[0]) / factor[0, 0]
        squared[i] = scores[0, i] ** 2
    for axis in range(1, g):
        a, stretch = g - axis, math.sqrt(1.5 / min(nu + axis, _MOST_FREEDOM))  # a sinh is near a t's quantile
        for i in range(n):
            scale[i] = math.sqrt((rate + squared[i]) / (nu + axis))
            middle[i], bound[i] = mean[axis], _NO_BOUND
            for b in range(axis):
                middle[i] += factor[axis, b] * scores[b, i]
            if limits[a] < left[i]:
                room = -math.log(math.expm1(min(left[i] - limits[a], 700.0))) - middle[i]
                bound[i] = math.asinh(stretch * room / (scale[i] * factor[axis, axis])) / stretch
        log_ndtr(bound, drawn)
        for i in range(n):
            weights[i] += drawn[i]
            drawn[i] += rule[1 + axis % (len(rule) - 1), i]
        ndtri_exp(drawn)
        for i in range(n):
            up = math.exp(stretch * drawn[i])
            scores[axis, i] = scale[i] * 0.5 * (up - 1.0 / up) / stretch
            squared[i] += scores[axis, i] ** 2
            weights[i] += math.log(scale[i] * factor[axis, axis] * 0.5 * (up + 1.0 / up))
            weights[i] += 0.5 * drawn[i] ** 2 + _LOG_ROOT_TWO_PI
            ratio = middle[i] + factor[axis, axis] * scores[axis, i]
            left[i] -= softplus(ratio)
            parts[a, i] = left[i] + ratio
    for i in range(n):
        parts[0, i] = left[i]
    return parts


@kernel
def log_ratio_points(
    centre: Array, whiten: Array, limits: Array, rate: float, nu: float, remainder: Array, rule: Array
) -> tuple[Array, Array, Array]:
    """Points (g, n) for the unmeasured log parts, the same when whitened, and their log weights (n,).

    The weights lack only the parts' own density. That is near a t with this `centre` and `nu`, and the matrix
    whiten' whiten `rate` / `nu`. The first part is missing, and so has no limit. `rule` is a slice of `RULES`.
    """
    g, n = centre.size, rule.shape[1]
    at, medians = np.minimum(centre, limits), np.full((2, 1), -math.log(2.0))
    mean, factor = _linearised(at, centre, whiten)
    for _ in range(3 if g > 1 else 0):
        peak = _peak((STUDENT, mean[0], factor[0, 0] * math.sqrt(rate / nu), nu), remainder)
        likeliest = _broken(np.full(1, peak), mean, factor, limits, rate, nu, medians, np.zeros(1))
        for a in range(g):
            at[a] += 0.5 * (likeliest[a, 0] - at[a])  # a whole step can overshoot
        mean, factor = _linearised(at, centre, whiten)
    scores, log_weights = rule[1].copy(), rule[0].copy()
    ndtri_exp(scores)
    sums = log_sums(
        (STUDENT, mean[0], factor[0, 0] * math.sqrt(rate / nu), nu), remainder, scores, log_weights
    )
    parts, white = _broken(sums, mean, factor, limits, rate, nu, rule, log_weights), np.empty((g, n))
    for a in range(g - 1, -1, -1):
        for i in range(n):
            offset = parts[a, i] - centre[a]
            for b in range(a + 1, g):
                offset -= whiten[b, a] * white[b, i]
            white[a, i] = offset / whiten[a, a]
    return parts, white, log_weights
