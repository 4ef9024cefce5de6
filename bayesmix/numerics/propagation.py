"""The probability that a Gaussian lies under many limits, by expectation propagation (Cunningham et al., 2011).

Each limit is replaced by a Gaussian factor, which is chosen to give the mean and variance that the limit itself would
give beside the other factors. The variable is standard normal, and limit a is ``normals[a] @ y < limits[a]``.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .compiling import kernel
from .elementary import exp
from .normal import scaled_tail
from .signatures import borrowed, kept_until_here

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_PEAK = math.exp(-_LOG_ROOT_TWO_PI)  # of the normal density
# The move of a mean or a spread, in sds, that ends the sweeps. The log probability errs by about its square.
_SETTLED = 2e-3
# Later sweeps take half steps, since limits that conflict can otherwise take turns for ever.
_FULL_SWEEPS, _MOST_SWEEPS = 8, 200
_FAR = -25.0  # a score beyond which the normal's tail underflows, and its series is exact enough
_LEAST_VARIANCE = 1e-12  # relative to a limit's own; under it rounding error takes over
# A log probability beyond which the factors are too narrow for floating point, and a bound will do.
_HOPELESS = -1e4


class Factors(NamedTuple):
    """The approximation's `centre` and `covariance`, and for each limit its factor and what was last found of it."""

    centre: Array
    covariance: Array
    precisions: Array
    shifts: Array
    pulls: Array  # the covariance times its normal
    gradient: Array  # the derivative of the log probability in the limit
    skews: Array
    kurtoses: Array


@kernel
def _truncated(z: float) -> tuple[float, float]:
    """A standard normal under z has mean -hazard. Returns the hazard and the variance."""
    if z < _FAR:
        inverse = 1.0 / (z * z)
        return -z - (1.0 - inverse * (2.0 - 10.0 * inverse)) / z, max(inverse * (1.0 - 6.0 * inverse), 1e-5)
    if z < 0.0:
        hazard = _PEAK / scaled_tail(z)
    else:
        falling = exp(-0.5 * z * z)
        hazard = _PEAK * falling / (1.0 - scaled_tail(z) * falling)
    return hazard, 1.0 - hazard * (hazard + z)


@kernel
def _shape(z: float) -> tuple[float, float, float]:
    """The log probability under z, and the skewness and excess kurtosis there."""
    hazard, variance = _truncated(z)
    log_mass = -0.5 * z * z - _LOG_ROOT_TWO_PI - math.log(hazard) if z < 8.0 else 0.0
    if z < _FAR:
        return log_mass, -2.0, 6.0
    third = hazard * variance - (1.0 - variance) * (z + hazard)
    fourth = third * (z + 2.0 * hazard) + 2.0 * variance * (1.0 - variance)
    return log_mass, third / (variance * math.sqrt(variance)), fourth / (variance * variance)


@kernel
def _bound(normals: Array, limits: Array, gradient: Array) -> float:
    """Chernoff's upper bound on the log probability, which holds for any `gradient` that are not negative."""
    reach = squared = 0.0
    for b in range(limits.size):
        along = 0.0
        for a in range(limits.size):
            along += gradient[a] * normals[a, b]
        reach, squared = reach + gradient[b] * limits[b], squared + along * along
    return -0.5 * min(reach, 0.0) ** 2 / squared


@kernel
def _sweep(normals: Array, limits: Array, factors: Factors, pace: float) -> tuple[float, float]:
    """Update each factor. Returns the largest move, and the change in half the covariance's log determinant.

    At a `pace` of 0 it updates nothing, and returns the limits' part of the log probability instead. One that finds the
    probability hopeless returns a move of -1 and a bound on its log, or NaN if the limits are all but dependent.
    """
    centre, covariance, precisions, shifts, pulls, gradient, skews, kurtoses = factors
    m, moved, total, growth = limits.size, 0.0, 0.0, 1.0
    for a in range(m):
        middle = variance = own = 0.0
        for b in range(m):
            pull = 0.0
            for c in range(a, m):
                pull += covariance[b, c] * normals[a, c]
            pulls[a, b], own = pull, own + normals[a, b] ** 2
            middle, variance = middle + normals[a, b] * centre[b], variance + normals[a, b] * pull
        widening = 1.0 / (1.0 - precisions[a] * variance)  # without this limit's own factor
        if not (variance > _LEAST_VARIANCE * own and widening > 0.0):
            bound = _bound(normals, limits, gradient)
            return -1.0, bound if bound < -0.5 * _FAR**2 else np.nan
        cavity, sd = (middle - shifts[a] * variance) * widening, math.sqrt(variance * widening)
        z = (limits[a] - cavity) / sd
        if pace == 0.0:
            of_limit, skews[a], kurtoses[a] = _shape(z)
            total += of_limit + 0.5 * cavity * (cavity - middle) / (sd * sd)
            growth *= widening
        else:
            hazard, narrowing = _truncated(z)
            gradient[a] = hazard / sd
            if z < _FAR and _bound(normals, limits, gradient) < _HOPELESS:
                return -1.0, _bound(normals, limits, gradient)
            wanted, new_variance = cavity - sd * hazard, sd * sd * narrowing
            moved = max(moved, abs(wanted - middle) / sd, abs(new_variance - variance) / (2 * sd * sd))
            inverse, new_precision = 1.0 / variance, 1.0 / new_variance
            if pace < 1.0:
                new_precision, share = inverse + pace * (new_precision - inverse), pace * new_precision
                wanted, new_variance = middle + share / new_precision * (wanted - middle), 1.0 / new_precision
            precisions[a] += new_precision - inverse
            shifts[a] += wanted * new_precision - middle * inverse
            along, shrinking = (wanted - middle) * inverse, (variance - new_variance) * inverse * inverse
            for b in range(m):
                centre[b] += along * pulls[a, b]
                for c in range(m):
                    covariance[b, c] -= shrinking * pulls[a, b] * pulls[a, c]
            growth *= new_variance * inverse
        if not 1e-100 < growth < 1e100:
            total, growth = total + 0.5 * math.log(growth), 1.0
    return moved, total + 0.5 * math.log(growth)


@kernel
def _correction(normals: Array, factors: Factors) -> float:
    """The leading error of the log probability, from each pair of limits (Opper, Paquet and Winther, 2013)."""
    total, pulls, skews, kurtoses = 0.0, factors.pulls, factors.skews, factors.kurtoses
    for a in range(skews.size):
        for b in range(a):
            of_a = of_b = both = 0.0
            for c in range(skews.size):
                of_a, of_b = of_a + normals[a, c] * pulls[a, c], of_b + normals[b, c] * pulls[b, c]
                both += normals[a, c] * pulls[b, c]
            r = both / math.sqrt(of_a * of_b)
            total += r**3 * (skews[a] * skews[b] / 6 + r * kurtoses[a] * kurtoses[b] / 24)
    return math.log1p(max(total, -0.5))


@kernel
def propagated(
    whiten: Array, room: Array, first: int, scales: Array, rough: bool, mean: Array, square: Array
) -> float:
    """As `orthants.orthant`. A `rough` answer takes one sweep, unless that moves far."""
    m = room.size - first
    owned = np.zeros((3 * m + 7, m))
    work, scales = borrowed((owned, scales))
    normals, limits = work[:m], work[-1]
    centre, covariance = work[-2], work[m : 2 * m]
    factors = Factors(
        centre, covariance, work[-3], work[-4], work[2 * m : 3 * m], work[-5], work[-6], work[-7]
    )
    for a in range(m):
        covariance[a, a], mean[first + a] = 1.0, 0.0
        for b in range(m):
            normals[a, b], square[first + a, first + b] = whiten[first + b, first + a] if b >= a else 0.0, 0.0
    of_determinant, log_total = 0.0, -np.inf
    for node in range(scales.shape[1]):  # each begins from the last one's factors
        root, moved, change = math.sqrt(scales[0, node]), 0.0, 0.0
        for a in range(m):
            limits[a] = root * room[first + a]
        for sweep in range(_MOST_SWEEPS):
            moved, change = _sweep(normals, limits, factors, 1.0 if sweep < _FULL_SWEEPS else 0.5)
            of_determinant += change if moved >= 0.0 else 0.0
            if moved < (-_FAR if rough else _SETTLED):
                break
        else:
            moved, change = -1.0, np.nan
        if moved >= 0.0:
            change = of_determinant + _sweep(normals, limits, factors, 0.0)[1]
            change += 0.0 if rough else _correction(normals, factors)
        log_mass = scales[1, node] = scales[1, node] + change
        share = 1.0
        if node:
            log_total = max(log_total, log_mass) + math.log1p(math.exp(-abs(log_total - log_mass)))
            share = math.exp(log_mass - log_total)
        else:
            log_total = log_mass
        for a in range(m):
            mean[first + a] += share * (root * centre[a] - mean[first + a])
            for b in range(m):
                moment = covariance[a, b] + centre[a] * centre[b]
                square[first + a, first + b] += share * (moment - square[first + a, first + b])
    for node in range(scales.shape[1]):
        scales[1, node] = math.exp(scales[1, node] - log_total)
    kept_until_here(owned)
    return log_total
