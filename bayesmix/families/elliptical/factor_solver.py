"""Newton's step for factor matrices within bounds on the noise, from the information that `factor_kernels` gives.

The first `cut` coordinates are the noises, `width` to a component, and the rest are the loadings.
"""

import math

import numpy as np

from ...arrays import Array
from ...numerics.compiling import kernel
from ...numerics.lanes import LANES, WIDE, load, load_wide, store, sum_of, zeros

# Added to the information. With less, the loadings' free rotation leaves it singular; more slows the steps.
DAMPING = 1e-6
# A noise changes at most tenfold in a step. Longer steps overshoot, and shorter ones creep towards the floor.
MOST_SHRINKAGE, _MOST_GROWTH = 0.9, 9.0
_MOST_AIMS = 30  # a limit on the work of one step; the next takes up what is left


@kernel
def _diagonal_at(a: int, cut: int, width: int) -> int:
    """The column of the information's row `a` that holds its diagonal."""
    return a % width if a < cut else width + a - cut


@kernel
def _factorise(information: Array, cut: int, width: int) -> None:
    """Overwrite the information with the upper Cholesky factor of its damped form, whose diagonal is inverted.

    A coordinate whose information is infinite gets a row of zeros, so it is held still.
    """
    n_columns = information.shape[1]
    for a in range(len(information)):
        at = _diagonal_at(a, cut, width)
        first, pivot = a - at if a < cut else 0, (1.0 + DAMPING) * information[a, at] + 1e-300
        information[a, at] = pivot
        whole = n_columns - (n_columns - at // LANES * LANES) // WIDE * WIDE
        for b in range(at // LANES * LANES, whole, LANES):
            row = load(information, (a, b), LANES)
            for above in range(first, a):
                row -= information[above, at] * load(information, (above, b), LANES)
            store(information, (a, b), LANES, row)
        for b in range(whole, n_columns, WIDE):
            wide_row = load_wide(information, (a, b), WIDE)
            for above in range(first, a):
                wide_row -= information[above, at] * load_wide(information, (above, b), WIDE)
            store(information, (a, b), WIDE, wide_row)
        scale = 1.0 / math.sqrt(information[a, at])
        for b in range(at // LANES * LANES, n_columns, LANES):
            store(information, (a, b), LANES, scale * load(information, (a, b), LANES))
        information[a, at] = scale


@kernel
def _solve(factor: Array, cut: int, width: int, vector: Array) -> None:
    """Multiply the `vector`, in place, by the inverse of the information that `_factorise` left as this `factor`."""
    n_columns = width + vector.size - cut
    for a in range(vector.size):
        at = _diagonal_at(a, cut, width)
        solved = vector[a] = vector[a] * factor[a, at]
        for b in range(at + 1, width):
            vector[a - at + b] -= solved * factor[a, b]
        for b in range(max(at + 1, width), n_columns, LANES):
            place, count = cut + b - width, n_columns - b
            store(vector, place, count, load(vector, place, count) - solved * load(factor, (a, b), count))
    for a in range(vector.size - 1, -1, -1):
        at, known = _diagonal_at(a, cut, width), zeros()
        for b in range(at + 1, width, LANES):
            known += load(factor, (a, b), width - b) * load(vector, a - at + b, width - b)
        for b in range(max(at + 1, width), n_columns, LANES):
            known += load(factor, (a, b), n_columns - b) * load(vector, cut + b - width, n_columns - b)
        vector[a] = (vector[a] - sum_of(known)) * factor[a, at]


@kernel
def _hold(aim: Array, response: Array, at: int) -> None:
    """Bring `aim[at]` to zero, by a push on that coordinate to which all make this `response`."""
    push = aim[at] / response[at]
    for other in range(aim.size):
        aim[other] -= push * response[other]
    aim[at] = 0.0


@kernel
def bounded_step(information: Array, gradient: Array, lowest: Array, width: int) -> Array:
    """Newton's step, with each noise's relative change from `lowest` to _MOST_GROWTH.

    It goes as far as the first bound, holds that noise, and aims again. Merely clipping a step would spoil it.
    Each is held by a Lagrange multiplier, so that the information is factored once. That overwrites it.
    """
    n, cut = gradient.size, lowest.size
    change, aim = np.zeros(n), gradient.copy()
    for at in range(cut):
        if lowest[at] > -DAMPING and gradient[at] < 0.0:
            information[at, at % width] = np.inf
    _factorise(information, cut, width)
    _solve(information, cut, width, aim)
    responses, blocked = np.empty((_MOST_AIMS, n)), np.full(_MOST_AIMS, -1)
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
        for at in range(n):
            responses[turn, at] = at == blocked[turn]
        _solve(information, cut, width, responses[turn])
        for earlier in range(turn):
            _hold(responses[turn], responses[earlier], blocked[earlier])
        _hold(aim, responses[turn], blocked[turn])
    return change
