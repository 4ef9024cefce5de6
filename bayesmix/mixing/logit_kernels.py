"""The kernels of weights that follow covariates.

The parameters are the log weights, and then the effects (K, n_terms) of a typical change in each term. The rows are
those terms (n_terms, n_rows). The statistics are the gradient in the effects, the lower triangle of their
information, and the sums of the terms' products. The only option is K.
"""

import numpy as np

from ..arrays import Array
from ..maximising import Held, Outcome, call_log_prior, call_maximise
from ..numerics.compiling import implements, kernel
from ..numerics.flat import matrix, next_matrix
from ..numerics.matrices import inverse_cholesky
from ..numerics.vectors import add_combination, dot, project
from .interface import Allocation, Tile, call_e_step
from .kernels import likeliest, normalise, write_log_shares, write_one_hot

EFFECT_SD = 2.5  # in log odds: weak, but it keeps the effects finite where a covariate parts the clusters
_LONGEST_STEP = 2.0  # in log odds, beyond which Newton's method overshoots


@kernel
def weights_at(rows: Array, params: Array, first: int, n_components: int, m: int) -> tuple[Array, Array]:
    """The weights (K, m) of the m rows from number `first` on, and their logs."""
    terms, log_weights, log_totals = matrix(rows, 0), np.zeros((n_components, m)), np.zeros(m)
    effects = next_matrix(params[n_components:], n_components, len(terms))[0]
    for k in range(n_components):
        add_combination(effects[k], terms, first, log_weights[k])
    weights = log_weights.copy()
    normalise(weights, np.zeros(n_components), log_totals)
    for k in range(n_components):
        for i in range(m):
            log_weights[k, i] -= log_totals[i]
    return weights, log_weights


@implements(call_e_step)
def e_step(rows: Array, params: Array, allocation: int, tile: Tile, statistics: Array) -> None:
    """Allocate rows that each have their own weights."""
    first, weights, log_density, pointwise, scores = tile
    n_components, m = log_density.shape
    labels = np.empty(0, np.int64)
    no_offset = np.zeros(len(log_density))
    shares, log_shares = weights_at(rows, params, first, n_components, m)
    if allocation == Allocation.HARD_UNWEIGHTED:
        labels = likeliest(log_density, no_offset, scores)
    for k in range(n_components):
        for i in range(m):
            log_density[k, i] += log_shares[k, i]
    if allocation == Allocation.HARD:
        labels = likeliest(log_density, no_offset, scores)
    normalise(log_density, no_offset, pointwise)
    if allocation != Allocation.SOFT:
        write_one_hot(labels, log_density)
    if statistics.size:
        accumulate(rows, first, weights, log_density, shares, statistics)


@kernel
def _statistics_in(statistics: Array, n_components: int, n_terms: int) -> tuple[Array, Array, Array]:
    gradient, rest = next_matrix(statistics, n_components, n_terms)
    information, rest = next_matrix(rest, gradient.size, gradient.size)
    return gradient, information, next_matrix(rest, n_terms, n_terms)[0]


@kernel
def accumulate(
    rows: Array, first: int, counted: Array, memberships: Array, shares: Array, statistics: Array
) -> None:
    """Add the statistics of rows that are `counted` so often, and have these `memberships` and `shares` (K, m)."""
    terms, (n_components, m) = matrix(rows, 0), memberships.shape
    n_terms, totals, scratch = len(terms), np.zeros(m), np.empty(m)
    gradient, information, products = _statistics_in(statistics, n_components, n_terms)
    for k in range(n_components):
        for i in range(m):
            totals[i] += counted[i] * memberships[k, i]
    for k in range(n_components):
        for i in range(m):
            scratch[i] = counted[i] * memberships[k, i] - totals[i] * shares[k, i]
        project(scratch, terms, first, gradient[k])
    for a in range(n_terms):
        term = terms[a, first:]
        for i in range(m):
            scratch[i] = totals[i] * term[i]
        project(scratch, terms, first, products[a])
        for k in range(n_components):
            for other in range(k + 1):
                same = 1.0 if other == k else 0.0
                for i in range(m):
                    scratch[i] = totals[i] * term[i] * shares[k, i] * (same - shares[other, i])
                project(
                    scratch,
                    terms,
                    first,
                    information[k * n_terms + a, other * n_terms : (other + 1) * n_terms],
                )


@kernel
def _centred_effects(params: Array, n_components: int) -> Array:
    """The effects, raveled, less each term's mean over the components."""
    effects = params[n_components:].copy()
    n_terms = effects.size // n_components
    for a in range(n_terms):
        mean = 0.0
        for k in range(n_components):
            mean += effects[k * n_terms + a] / n_components
        for k in range(n_components):
            effects[k * n_terms + a] -= mean
    return effects


@implements(call_maximise)
def maximise(
    options: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Take Newton's step if `bold`, and otherwise one under Böhning's bound, which cannot lower the objective."""
    effects = _centred_effects(params, sizes.size)
    n, n_terms = effects.size, effects.size // sizes.size
    _, information, products = _statistics_in(statistics, sizes.size, n_terms)
    curvature, gradient = np.zeros((1, n, n)), np.empty(n)
    for a in range(n):
        gradient[a] = statistics[a] - effects[a] / EFFECT_SD**2
        for b in range(a + 1):
            bound = products[a % n_terms, b % n_terms] / 2 if a // n_terms == b // n_terms else 0.0
            curvature[0, a, b] = curvature[0, b, a] = information[a, b] if bold else bound
        curvature[0, a, a] += 1 / EFFECT_SD**2
    whiten, step, longest = np.empty((1, n, n)), np.zeros(n), 1.0
    inverse_cholesky(curvature, whiten, np.empty(1))
    for a in range(n):
        along = dot(whiten[0, a], gradient)
        for b in range(a + 1):
            step[b] += along * whiten[0, a, b]
    for a in range(n):
        longest = max(longest, abs(step[a]) / _LONGEST_STEP)
    for a in range(n):
        params[sizes.size + a] = effects[a] + step[a] / longest
    write_log_shares(sizes, params)
    return Outcome.SOLVED.value


@implements(call_log_prior)
def log_prior(options: Array, params: Array) -> float:
    """Return the normal log prior of the effects."""
    effects = _centred_effects(params, int(options[0]))
    return -dot(effects, effects) / (2 * EFFECT_SD**2)
