"""The prior that shrinks count components towards the pooled profile.

A component's centred log alpha is normal about the pooled one, with standard deviation tau in every part.
"""

import math

import numpy as np

from ...arrays import Array, Params
from ...maximising import call_log_prior
from ...numerics.compiling import implements, kernel, summing_kernel
from ...numerics.elementary import log1p
from ...numerics.flat import next_matrix, vector
from ...numerics.vectors import add_up, dot


def deviations(alpha: Array, reference: Params) -> Array:
    """Each component's centred log alpha less the pooled one, (n_components, n_parts)."""
    return deviations_from(np.array(alpha, float, order="C"), np.log(reference["alpha"][0]))


def strength(alpha: Array, reference: Params) -> float:
    """The tau that these components support."""
    return strength_of(deviations(alpha, reference), reference["information"])[0]


@implements(call_log_prior)
def log_prior(options: Array, params: Array) -> float:
    """The log prior at the tau that the components support. The `options` are empty without shrinkage."""
    log_pooled, information = vector(options, 0), vector(options, 1)
    if not log_pooled.size:
        return 0.0
    alpha = next_matrix(params, params.size // log_pooled.size, log_pooled.size)[0]
    return strength_of(deviations_from(alpha, log_pooled), information)[1]


@kernel
def deviations_from(alpha: Array, log_pooled: Array) -> Array:
    """Each component's log `alpha` (n_components, n_parts) less `log_pooled` (n_parts,), centred over the parts."""
    result = np.empty(alpha.shape)
    for k in range(len(alpha)):
        for j in range(log_pooled.size):
            result[k, j] = math.log(alpha[k, j]) - log_pooled[j]
        mean = add_up(result[k]) / log_pooled.size
        for j in range(log_pooled.size):
            result[k, j] -= mean
    return result


@kernel
def strength_of(deviations: Array, information: Array) -> tuple[float, float]:
    """The tau that the `deviations` (n_components, n_parts) support, and the log prior there.

    The prior's normalising constant is replaced by the volume that it leaves to the posterior, given the pooled
    rows' `information` (n_parts,). That is Laplace's approximation to the marginal likelihood of tau, which unlike
    the joint density does not peak at zero. Log tau is standard normal.
    """
    n_components, flat = len(deviations), deviations.ravel()
    squares, contrasts = dot(flat, flat), max(n_components - 1, 1)
    low, high = -30.0, 30.0
    for _ in range(40):  # bisection in log tau, whose derivative only falls
        log_tau = (low + high) / 2
        variance = math.exp(2 * log_tau)
        if squares / variance - contrasts * _kept(information, variance / n_components) > log_tau:
            low = log_tau
        else:
            high = log_tau
    if low == -30.0 or high == 30.0:
        return 1.0, -np.inf
    volumes = np.empty(information.size)
    for j in range(information.size):
        volumes[j] = log1p(variance / n_components * information[j])
    return math.exp(log_tau), -(squares / variance + contrasts * add_up(volumes) + log_tau**2) / 2


@summing_kernel
def _kept(information: Array, variance: float) -> float:
    """The number of parts' worth of deviations that a prior of this `variance` leaves free."""
    total = 0.0
    for j in range(information.size):
        ratio = variance * information[j]
        total += ratio / (1 + ratio)
    return total


def effective_parameters(information: Array, tau: float) -> float:
    """The trace of the smoother, from each log alpha's `information` (n_components, n_parts).

    Each part has its pooled value, which half a row's worth of prior holds, and the components' contrasts.
    """
    pooled = information.sum(axis=0)
    kept = information / (information + tau**-2)
    contrasts = (kept * (1 - information / np.maximum(pooled, 1e-300))).sum()
    return float((pooled / (pooled + 0.5)).sum() + contrasts)
