"""The kernel of a mixing's E-step, which knows no family. `maximising` has those of its M-step.

A mixing's `params` are one vector, which begins with the logs of the K weights.
"""

from enum import IntEnum
from typing import NamedTuple

from ..numerics.signatures import Function, Matrix, Vector, interface


class Allocation(IntEnum):
    """How an E-step shares the rows out."""

    SOFT = 0  # by their memberships
    HARD = 1  # each to its likeliest component
    HARD_UNWEIGHTED = 2  # each to the component with the highest density, whatever the weights


class Tile(NamedTuple):
    """The m rows from number `first` on, as a pass hands them to an E-step."""

    first: int
    weights: Vector  # how often each row counts
    joint: Matrix  # (K, m): the log densities, which the E-step overwrites with the memberships
    pointwise: Vector  # zeros, to which it adds each row's term of the log-likelihood
    scores: Vector  # under a hard allocation, it writes each row's term of the objective here


@interface
def call_e_step(
    kernel: Function, rows: Vector, params: Vector, allocation: int, tile: Tile, sums: Vector
) -> None:
    """Share out a `tile` by this `Allocation`, and add the mixing's statistics to `sums` unless that is empty."""
    kernel(rows, params, allocation, tile, sums)
