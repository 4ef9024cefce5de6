"""Dirichlet rows with missing and censored parts.

A row is independent gamma variables over their sum. The measured parts' own sum S is gamma too, and a
censored part lies under S times its limit's ratio to the measured total. `cells` (n_rows, 2 D) holds the logs
of the values or limits over that total, and then each cell's state.
"""

import math

import numpy as np

from ..arrays import Array
from . import passes
from .compiling import kernel
from .elliptical_gaps import CENSORED, MEASURED, NEGLIGIBLE
from .rules import WIDE_SCALE
from .special import betainc, gammainc, gammaincinv, hyp1f1, psi

_UNDERFLOW = 1e-280


@kernel
def _step(alpha: float) -> float:
    """For a slope by differences: a small part of the change in alpha that matters."""
    return 1e-6 * min(alpha, math.sqrt(alpha))


@kernel
def log_gammainc(a: float, x: float) -> float:
    """The log of the regularised lower incomplete gamma function, also where that underflows."""
    value = gammainc(a, x, 0)
    if value > _UNDERFLOW:
        return math.log(value)
    return a * math.log(x) - x - math.lgamma(a + 1) + math.log(hyp1f1(1.0, a + 1, x, 0))


@kernel
def _under_limits(
    cells: Array, alpha: Array, shape: float, rough: bool, slopes: Array
) -> tuple[float, float]:
    """The log probability of the censored parts, and its slope in the measured parts' `shape`.

    Writes its slopes in their own alphas.
    """
    width, tilted = alpha.size, shape
    for _ in range(2):  # low limits are met at a large S, so the rule is moved there
        total, tilted = tilted, shape
        for j in range(width):
            if cells[width + j] == CENSORED:
                x = total * math.exp(cells[j])
                tilted += math.exp(
                    alpha[j] * math.log(x) - x - math.lgamma(alpha[j]) - log_gammainc(alpha[j], x)
                )
    top, mass, mean_log, own = -np.inf, 0.0, 0.0, np.zeros(width)
    for node in range(1 if rough else WIDE_SCALE.shape[1]):
        total = tilted if rough else max(gammaincinv(tilted, WIDE_SCALE[0, node], 0), 1e-250)
        log_weight = (0.0 if rough else math.log(WIDE_SCALE[1, node])) + (shape - tilted) * math.log(total)
        for j in range(width):
            if cells[width + j] == CENSORED:
                x, step = total * math.exp(cells[j]), _step(alpha[j])
                log_mass = log_gammainc(alpha[j], x)
                log_weight += log_mass
                own[j] = (log_gammainc(alpha[j] + step, x) - log_mass) / step
        new_top = max(top, log_weight)
        weight = math.exp(log_weight - new_top)
        top, mass = new_top, mass * math.exp(top - new_top) + weight
        mean_log += weight / mass * (math.log(total) - mean_log)
        for j in range(width):
            slopes[j] += weight / mass * (own[j] - slopes[j])
    return top + math.log(mass) + math.lgamma(tilted) - math.lgamma(shape), mean_log - psi(shape, 0)


@kernel
def _one(cells: Array, alpha: Array, known: Array, rough: bool, log_parts: Array) -> tuple[float, bool]:
    """One row's log likelihood under one component, and whether that is exact. Writes the expected log parts.

    `known` (2, D + 1) holds the log-gamma and digamma of each alpha, and of their sum.
    """
    width, shape, log_density, n_censored, last = alpha.size, 0.0, 0.0, 0, 0
    for j in range(width):
        log_parts[j] = 0.0
        if cells[width + j] == MEASURED:
            shape += alpha[j]
            log_density += (alpha[j] - 1.0) * cells[j] - known[0, j]
        elif cells[width + j] == CENSORED:
            n_censored, last = n_censored + 1, j
    log_mass, of_shape, exact = 0.0, 0.0, n_censored == 0
    if n_censored == 1:
        x, a = 1.0 / (1.0 + math.exp(-cells[last])), alpha[last]
        mass = betainc(a, shape, x, 0)
        exact = mass > _UNDERFLOW
        if exact:
            log_mass = math.log(mass)
            log_parts[last] = math.log(betainc(a + _step(a), shape, x, 0) / mass) / _step(a)
            of_shape = math.log(betainc(a, shape + _step(shape), x, 0) / mass) / _step(shape)
    if not exact:
        log_mass, of_shape = _under_limits(cells, alpha, shape, rough, log_parts)
    log_total = psi(shape, 0) + of_shape
    for j in range(width):
        log_parts[j] += (cells[j] + log_total if cells[width + j] == MEASURED else known[1, j]) - known[
            1, width
        ]
    return log_density + math.lgamma(shape) + log_mass, exact


@kernel
def expect(cells: Array, alpha: Array) -> tuple[Array, Array]:
    """Log likelihoods (K, n_rows), and the expected logs (K, n_rows, D) of the whole closed rows."""
    (n_components, width), n = alpha.shape, len(cells)
    known = np.empty((n_components, 2, width + 1))
    for k in range(n_components):
        for j in range(width + 1):
            value = alpha[k, j] if j < width else passes.add_up(alpha[k])
            known[k, 0, j], known[k, 1, j] = math.lgamma(value), psi(value, 0)
    log_density, log_parts = np.empty((n_components, n)), np.empty((n_components, n, width))
    exact = np.zeros(n_components, np.bool_)
    for i in range(n):
        best = -np.inf
        for rough in (True, False):
            for k in range(n_components):
                if rough or not (exact[k] or log_density[k, i] < best - NEGLIGIBLE):
                    log_density[k, i], exact[k] = _one(cells[i], alpha[k], known[k], rough, log_parts[k, i])
                    best = max(best, log_density[k, i])
    return log_density, log_parts
