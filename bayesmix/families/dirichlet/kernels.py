"""The kernels of Dirichlet components. The log density is linear in the log parts, which are the rows (n_parts, n)."""

import math

import numpy as np

from ...arrays import Array
from ...maximising import Held, Outcome, call_maximise
from ...numerics.compiling import implements, kernel
from ...numerics.flat import matrix, next_matrix
from ...numerics.lanes import WIDE, load_wide, store
from ...numerics.special import psi
from ...numerics.vectors import TILE, add_up, project
from ..absence import N_GAP_SUMS, absent_and_measured, lost_a_column
from ..interface import call_accumulate, call_gradient, call_log_density
from .newton import NO_SPREAD, restart_if_far, solve_alpha


@kernel
def log_part_sums(statistics: Array, n_components: int, n_parts: int) -> Array:
    """View the weighted sums of the log parts (K, n_parts) among the statistics."""
    return next_matrix(statistics[N_GAP_SUMS * n_components * n_parts :], n_components, n_parts)[0]


@implements(call_log_density)
def log_density(rows: Array, params: Array, first: int, out: Array) -> tuple[bool, Array]:
    """Add the log densities of complete rows. Nothing needs saving."""
    log_parts, (n_components, m) = matrix(rows, 0), out.shape
    alpha = next_matrix(params, n_components, len(log_parts))[0]
    powers, constants = np.empty(alpha.shape), np.empty(n_components)
    for k in range(n_components):
        constants[k] = math.lgamma(add_up(alpha[k]))
        for j in range(len(log_parts)):
            powers[k, j] = alpha[k, j] - 1.0
            constants[k] -= math.lgamma(alpha[k, j])
    for i in range(0, m, WIDE):
        for k in range(n_components):
            total = load_wide(out, (k, i), m - i) + constants[k]
            if i + WIDE <= m:  # which spares the masks
                for j in range(len(log_parts)):
                    total += powers[k, j] * load_wide(log_parts, (j, first + i), WIDE)
            else:
                for j in range(len(log_parts)):
                    total += powers[k, j] * load_wide(log_parts, (j, first + i), m - i)
            store(out, (k, i), m - i, total)
    return True, constants[:0]


@implements(call_accumulate)
def accumulate(
    rows: Array, params: Array, first: int, memberships: Array, saved: Array, need: int, statistics: Array
) -> None:
    """Add the weighted sums of the log parts."""
    log_parts = matrix(rows, 0)
    sums = log_part_sums(statistics, len(memberships), len(log_parts))
    for start in range(0, memberships.shape[1], TILE):
        for k in range(len(memberships)):
            project(memberships[k, start : start + TILE], log_parts, first + start, sums[k])


@implements(call_maximise)
def maximise(
    options: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Solve for each alpha. A borrower keeps its precision, and an absent part its own alpha."""
    n_components, n_parts = sizes.size, params.size // sizes.size
    unmeasured = next_matrix(statistics, n_components, n_parts)[0]
    sums = log_part_sums(statistics, n_components, n_parts)
    if lost_a_column(absent_and_measured(sizes, unmeasured)[0], held.absent):
        return Outcome.LOST_COLUMN.value
    mean_log, outcome = np.empty(n_parts), Outcome.SOLVED.value
    for k in range(n_components):
        alpha, absent = params[k * n_parts : (k + 1) * n_parts], held.absent[k]
        whole, is_free = 0.0, held.loans[k] == 0
        for j in range(n_parts):
            mean_log[j] = sums[k, j] / sizes[k]
            whole, is_free = whole + math.exp(mean_log[j]), is_free and not absent[j]
        if not (held.loans[k] or -math.log(whole) > NO_SPREAD):
            return Outcome.TOO_FEW_ROWS.value
        if is_free:
            restart_if_far(mean_log, whole, alpha)
        if not solve_alpha(mean_log, held.loans[k] > 0, absent, alpha):
            outcome = Outcome.IDENTICAL_ROWS.value
    return outcome


@implements(call_gradient)
def gradient(rows: Array, params: Array, statistics: Array, sizes: Array, out: Array) -> None:
    """Add the gradient in alpha."""
    n_parts = params.size // sizes.size
    sums = log_part_sums(statistics, sizes.size, n_parts)
    for k in range(sizes.size):
        alpha = params[k * n_parts : (k + 1) * n_parts]
        of_total = psi(add_up(alpha), 0)
        for j in range(n_parts):
            out[k * n_parts + j] += sums[k, j] + sizes[k] * (of_total - psi(alpha[j], 0))
