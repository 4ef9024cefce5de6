"""The M-step of Dirichlet-multinomial components: a safe one by a lower bound, and a bold one by Newton's method."""

import math

import numpy as np

from ...arrays import Array
from ...maximising import Held, Outcome, call_maximise
from ...numerics.compiling import implements, kernel
from ...numerics.elementary import exp
from ...numerics.flat import next_matrix, vector
from ...numerics.special import wrightomega
from ...numerics.vectors import add_up, dot
from .shrinkage import deviations_from, strength_of

LEAST_DECAY = 1e-6  # of a score with alpha, in logs, which keeps the curvature away from zero
_UNSEEN = 1e-300  # the score of a part that none of a component's rows has
# The likelihood can peak at either edge: a part absent from a component, or plain multinomial rows.
_SMALLEST_ALPHA, _LARGEST_PRECISION = 1e-12, 1e8
_NO_DEVIATION = 1e-24  # a sum of squares that rounding alone leaves


@implements(call_maximise)
def maximise(
    options: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Move each alpha, under a normal prior on its log's deviations from the pooled one if the `options` have that."""
    n_components, n_parts, log_pooled = sizes.size, params.size // sizes.size, vector(options, 0)
    alpha = next_matrix(params, n_components, n_parts)[0]
    score, rest = next_matrix(statistics, n_components, n_parts + 1)
    curvature = next_matrix(rest, n_components, n_parts + 1)[0]
    deviations, stiffness = np.zeros(alpha.shape), 0.0
    if log_pooled.size:
        deviations = deviations_from(alpha, log_pooled)
        # A start has no deviations to estimate tau from, and takes its prior median.
        is_start = dot(deviations.ravel(), deviations.ravel()) < _NO_DEVIATION
        stiffness = 1.0 if is_start else strength_of(deviations, vector(options, 1))[0] ** -2.0
    for k in range(n_components):
        if bold:
            _newton_step(score[k], curvature[k], deviations[k], stiffness, alpha[k])
        else:
            _fixed_point_step(score[k], deviations[k], stiffness, alpha[k])
    bounded(alpha)
    return Outcome.SOLVED.value


@kernel
def bounded(alpha: Array) -> Array:
    """Bring `alpha` (K, n_parts) within its bounds, in place, and return it."""
    for k in range(len(alpha)):
        shrink = min(1.0, _LARGEST_PRECISION / add_up(alpha[k]))
        for j in range(alpha.shape[1]):
            alpha[k, j] = max(alpha[k, j] * shrink, _SMALLEST_ALPHA)
    return alpha


@kernel
def _fixed_point_step(score: Array, deviations: Array, stiffness: float, alpha: Array) -> None:
    """Minka's step, which maximises the lower bound seen * log(alpha) - exposure * alpha for each part."""
    exposure = score[-1]
    for j in range(alpha.size):
        seen = alpha[j] * score[j]
        if stiffness:
            argument = math.log(alpha[j]) - deviations[j] + seen / stiffness + math.log(exposure / stiffness)
            seen = stiffness * wrightomega(argument, 0)
        alpha[j] = seen / exposure


@kernel
def _newton_step(score: Array, of_score: Array, deviations: Array, stiffness: float, alpha: Array) -> None:
    """Newton's step in log alpha, from the `score` and the curvature `of_score`. `stiffness` is the prior's precision.

    The Hessian is diagonal, bounded away from zero, less two terms of rank one: the parts are coupled by their sum,
    and by the mean from which the deviations are taken.
    """
    gradient, curvature, exposure = np.empty(alpha.size), np.empty(alpha.size), max(score[-1], _UNSEEN)
    for j in range(alpha.size):
        of_part = max(score[j], _UNSEEN)
        decay = min(max(alpha[j] * of_score[j] / of_part, LEAST_DECAY), 1.0)
        decay = decay if of_part > _UNSEEN else 1.0
        seen, exposed = alpha[j] * of_part, alpha[j] * exposure
        if stiffness:
            gradient[j] = seen - exposed - stiffness * deviations[j]
            curvature[j] = max(seen, exposed) * decay + stiffness
        else:  # in logs, which takes a part that is absent to the edge at once
            gradient[j] = exposed * max(math.log(of_part / exposure), -30.0)
            curvature[j] = exposed * decay
    by_sum, by_mean = math.sqrt(max(of_score[-1], 0.0)), math.sqrt(stiffness / alpha.size)
    together = _coupled(gradient, curvature, alpha, by_sum, by_mean)
    for j in range(alpha.size):
        step = gradient[j] / curvature[j] + together[j]
        alpha[j] *= exp(-30.0 if step < -30.0 else 5.0 if step > 5.0 else step)


@kernel
def _coupled(gradient: Array, curvature: Array, alpha: Array, by_sum: float, by_mean: float) -> Array:
    """What the couplings ``by_sum * alpha`` and `by_mean` add to the step, by Woodbury's identity; at most 1."""
    first, second = np.empty(alpha.size), np.empty(alpha.size)
    for j in range(alpha.size):
        first[j], second[j] = by_sum * alpha[j] / curvature[j], by_mean / curvature[j]
    a, b, c = 1 - by_sum * dot(first, alpha), -by_mean * add_up(first), 1 - by_mean * add_up(second)
    angle = math.atan2(2 * b, a - c) / 2  # of an eigenvector of [[a, b], [b, c]]
    pulls, result = (dot(first, gradient), dot(second, gradient)), np.zeros(alpha.size)
    for x, y in ((math.cos(angle), math.sin(angle)), (-math.sin(angle), math.cos(angle))):
        room = max(a * x * x + 2 * b * x * y + c * y * y, 1e-9)
        along = (x * pulls[0] + y * pulls[1]) / room
        for j in range(alpha.size):
            result[j] += along * (x * first[j] + y * second[j])
    longest = 1.0
    for j in range(alpha.size):
        longest = max(longest, abs(result[j]))
    for j in range(alpha.size):
        result[j] /= longest
    return result
