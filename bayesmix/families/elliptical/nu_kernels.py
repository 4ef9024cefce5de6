"""The M-step of a t's degrees of freedom. `sums` (K, 3) are the statistics ``t_sums``."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...links import NEARLY_GAUSSIAN, SMALLEST_NU, nu_from_inverse
from ...maximising import Loan
from ...numerics.compiling import implements, inlined, kernel
from ...numerics.signatures import Function, Integers, Matrix, Vector, interface
from ...numerics.special import psi, trigamma
from ...numerics.vectors import add_up
from ...tails.density import t_information

_ALL = int(Loan.ALL)


class Tails(NamedTuple):
    """How nu is estimated, if at all, and the `floor` under it."""

    dim: int
    estimated: bool
    shared: bool
    one_volume: bool
    own_volume: bool
    floor: float


@interface
def call_step_nu(
    kernel: Function, tails: Tails, sizes: Vector, sums: Matrix, loans: Integers, leaps: bool, nu: Vector
) -> tuple[Vector, Vector]:
    """Call `step_nu`, which a Gaussian then need not compile."""
    return kernel(tails, sizes, sums, loans, leaps, nu)


@kernel
def tails_in(numbers: Array) -> Tails:
    """Read `Tails` that were stored as a vector."""
    return Tails(int(numbers[0]), numbers[1] > 0, numbers[2] > 0, numbers[3] > 0, numbers[4] > 0, numbers[5])


@implements(call_step_nu)
def step_nu(
    tails: Tails, sizes: Array, sums: Array, loans: Array, leaps: bool, nu: Array
) -> tuple[Array, Array]:
    """Move `nu` (K,) in place: by EM's step or, if it `leaps`, by a bolder one.

    Returns what the matrices' step then needs: the divisors (K,) of the scatter, and the factors (K,) on the result.
    """
    if not leaps:
        _em_step(tails, sizes, sums, loans, nu)
        return sizes, np.ones(nu.size)
    divisors = _leap_divisors(tails, nu, sizes, sums)
    return divisors, _scoring_step(tails, sizes, sums, nu)


@kernel
def least_nu(size: float, dim: int) -> float:
    """Under this nu, a density of `size` rows can shrink onto one of them without limit (Kent and Tyler, 1991)."""
    return nu_from_inverse(max(size - 1, 0.0) / dim)


@kernel
def nu_bound(tails: Tails, size: float, copies: float) -> float:
    """The nu under which a component could shrink by itself onto its commonest row, of which it has `copies`."""
    return least_nu(size if tails.one_volume else size / copies, tails.dim)


@inlined
def _em_step(tails: Tails, sizes: Array, sums: Array, loans: Array, nu: Array) -> None:
    """Move `nu` by EM's step. A falling nu sharpens the peak as a falling scale does, so a borrower's is held."""
    all_tails = 0.0
    for k in range(nu.size):
        all_tails += sums[k, 2]
    for k in range(nu.size):
        if not tails.estimated or nu[k] == np.inf or (loans[k] == _ALL and not tails.shared):
            continue
        # Solve log(h) - psi(h) = target for h = nu / 2, by Newton steps in 1 / h, where it is nearly linear.
        half = min(nu[k], NEARLY_GAUSSIAN) / 2
        mean_tail = all_tails / add_up(sizes) if tails.shared else sums[k, 2] / sizes[k]
        target = mean_tail + math.log(half) - psi(half + tails.dim / 2, 0)
        for _ in range(4):
            half = 1 / (
                1 / half - (math.log(half) - psi(half, 0) - target) / (half**2 * trigamma(half) - half)
            )
        nu[k] = max(min(max(2 * half, SMALLEST_NU), NEARLY_GAUSSIAN), tails.floor)


@inlined
def _leap_divisors(tails: Tails, nu: Array, sizes: Array, sums: Array) -> Array:
    """What to divide the scatter by (K,), in place of the sizes, for a longer step to the same optimum.

    It is the sum of the weights u (Kent, Tyler and Vardi, 1994). Scales that are not each free share one factor.
    """
    divisors, weighted, counted = np.empty(nu.size), 0.0, 0.0
    for k in range(nu.size):
        weighted += min(nu[k], 1e100) * sums[k, 0]
        counted += min(nu[k], 1e100) * sizes[k]
    for k in range(nu.size):
        divisors[k] = sums[k, 0] if tails.own_volume else sizes[k] * weighted / counted
    return divisors


@inlined
def _scoring_step(tails: Tails, sizes: Array, sums: Array, nu: Array) -> Array:
    """Move `nu` by a scoring step in its inverse. Returns the factors (K,) by which the scales follow it.

    EM crawls in nu, and never reaches the Gaussian.
    """
    stretch, d = np.ones(nu.size), tails.dim
    if not tails.estimated:
        return stretch
    score, information, coupling = np.empty(nu.size), np.empty(nu.size), np.empty(nu.size)
    for k in range(nu.size):
        v = min(nu[k], NEARLY_GAUSSIAN)
        per_row, coupling[k] = v**4 * t_information(v, d), 2 * v / (v + d)
        if not (
            tails.own_volume or tails.shared or nu.size == 1
        ):  # no component's scale can follow its own nu
            per_row, coupling[k] = per_row + coupling[k] ** 2 * d * v / (2 * (v + d + 2)), 0.0
        score[k] = 0.5 * v**2 * (sums[k, 2] - sizes[k] * (psi((v + d) / 2, 0) - psi(v / 2, 0)))
        score[k] -= coupling[k] * 0.5 * (sums[k, 1] - d * sizes[k])
        information[k] = sizes[k] * per_row
    for k in range(nu.size):
        inverse = 1 / min(nu[k], NEARLY_GAUSSIAN)
        step = add_up(score) / add_up(information) if tails.shared else score[k] / information[k]
        step = min(max(step, -0.5 * inverse - 0.05), inverse + 0.05)
        moved = max(nu_from_inverse(inverse + step), tails.floor)
        stretch[k], nu[k] = math.exp(-coupling[k] * (1 / moved - 1 / nu[k])), moved
    return stretch
