"""The kernels that a mixing supplies. Their signatures are the same for all, and they know no family.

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
    """Share out the rows of a `tile` by this `Allocation`, and add the mixing's own statistics to `sums`."""
    kernel(rows, params, allocation, tile, sums)


@interface
def call_maximise(
    kernel: Function, options: Vector, statistics: Vector, sizes: Vector, bold: bool, params: Vector
) -> None:
    """Overwrite `params` with the M-step's. A `bold` step is longer, and may lower the objective."""
    kernel(options, statistics, sizes, bold, params)


@interface
def call_log_prior(kernel: Function, params: Vector, n_components: int) -> float:
    """Return what the point methods add to the log-likelihood."""
    return kernel(params, n_components)
