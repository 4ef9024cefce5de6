"""The Dirichlet's M-step, by Newton's method. Its Hessian is diagonal plus rank one, so a step is O(parts)."""

import math

import numpy as np

from ...arrays import Array
from ...numerics.compiling import kernel
from ...numerics.special import psi, trigamma
from ...numerics.vectors import add_up

NO_SPREAD = 1e-11  # the shortfall of identical rows, to within rounding


@kernel
def restart_if_far(mean_log: Array, whole: float, alpha: Array) -> None:
    """Newton's method needs a start of the right order, which a change of rows or a loan can upset.

    `whole` is the sum of the geometric means of the parts, whose logs are `mean_log`.
    """
    rough, precision = (alpha.size - 1) / (-2 * math.log(whole)), add_up(alpha)
    if rough > 30 * precision or precision > 30 * (rough + alpha.size):
        for j in range(alpha.size):
            alpha[j] = max(rough * math.exp(mean_log[j]) / whole, 1e-3)


@kernel
def solve_alpha(mean_log: Array, fixed_precision: bool, fixed_parts: Array, alpha: Array) -> bool:
    """Move one component's `alpha` to the maximum for these mean log parts, and say whether there is one.

    With a `fixed_precision` it keeps its sum, and the `fixed_parts` keep their values.
    """
    inverse, change = np.empty(alpha.size), np.empty(alpha.size)
    for _ in range(200):
        precision = add_up(alpha)
        of_total = psi(precision, 0)
        for j in range(alpha.size):
            inverse[j] = 0.0 if fixed_parts[j] else 1.0 / trigamma(alpha[j])
            change[j] = (mean_log[j] + of_total - psi(alpha[j], 0)) * inverse[j]
        coupling = (0.0 if fixed_precision else 1.0 / trigamma(precision)) - add_up(inverse)
        shared, largest, lowest = add_up(change) / coupling if coupling else 0.0, 0.0, 0.0
        for j in range(alpha.size):
            change[j] = (change[j] + shared * inverse[j]) / alpha[j]
            largest, lowest = max(largest, abs(change[j])), min(lowest, change[j])
        if not largest < np.inf or (largest > 0.5 and precision > 1e14):
            return False
        for j in range(alpha.size):
            alpha[j] *= 1.0 + change[j] / max(1.0, -1.25 * lowest)  # which keeps it positive
        if largest < 1e-3:  # convergence is quadratic, so this last step left about 1e-6
            return True
    return False
