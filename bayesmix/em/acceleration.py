"""Where EM's steps are heading. The loop keeps a jump only if the objective does not fall.

`ends` and `moves` (n_steps, n_coordinates) hold the latest steps that were not jumps, oldest first. A jump is
written to the first coordinates of `target`. Its length, in steps, is returned; 0 means that there is no jump.
"""

import math

import numpy as np

from ..arrays import Array
from ..numerics.compiling import kernel
from ..numerics.vectors import dot

REMEMBERED = 6  # steps: one more than the slow directions that the secant can follow


@kernel
def squarem_jump(ends: Array, moves: Array, longest: float, target: Array) -> float:
    """Varadhan and Roland's (2008) jump along the last two steps, which must be consecutive."""
    move, bend = moves[-2], moves[-1] - moves[-2]
    length = min(math.sqrt(dot(move, move) / (dot(bend, bend) + 1e-300)), longest)
    for j in range(move.size):
        target[j] = ends[-2, j] + (2 * length - 1) * move[j] + length**2 * bend[j]
    return length if length > 1.2 else 0.0  # a shorter one is not worth its two passes


@kernel
def secant_jump(ends: Array, moves: Array, longest: float, target: Array) -> float:
    """Anderson's jump to where a linear fit of the steps vanishes. It follows several slow directions at once."""
    n_steps, width = moves.shape
    if n_steps < 4:
        return 0.0
    # Least squares by Gram and Schmidt, newest first. Each change of move takes its change of end along.
    basis, images, jump = np.zeros((n_steps, width)), np.zeros((n_steps, width)), np.zeros(width)
    for a in range(n_steps - 1, 0, -1):
        for j in range(width):
            basis[a, j], images[a, j] = moves[a, j] - moves[a - 1, j], ends[a, j] - ends[a - 1, j]
        whole = dot(basis[a], basis[a])
        for b in range(n_steps - 1, a, -1):
            overlap = dot(basis[a], basis[b])
            for j in range(width):
                basis[a, j] -= overlap * basis[b, j]
                images[a, j] -= overlap * images[b, j]
        left = dot(basis[a], basis[a])
        scale = 1 / math.sqrt(left) if left > 1e-16 * whole else 0.0
        share = scale * dot(basis[a], moves[-1])
        for j in range(width):
            basis[a, j] *= scale
            images[a, j] *= scale
            jump[j] -= share * images[a, j]
    wanted = math.sqrt(dot(jump, jump) / (dot(moves[-1], moves[-1]) + 1e-300))
    if not 0 < wanted < np.inf:
        return 0.0
    # Steps also vanish at a saddle, but EM moves away from one, so never jump against it.
    length = min(wanted, longest)
    signed = math.copysign(length / wanted, dot(jump, moves[-1]))
    for j in range(width):
        target[j] = ends[-1, j] + signed * jump[j]
    return length


@kernel
def longest_after(longest: float, length: float, kept: bool) -> float:
    """The longest jump of a kind grows while its jumps succeed, and shrinks when one fails."""
    if not kept:
        return max(length / 4, 2.0)
    return 4 * longest if length == longest else longest
