"""The kernels that a mixing supplies. Their signatures are the same for all, and they know no family.

A mixing's `params` are one vector, which begins with the logs of the K weights.
"""

from enum import IntEnum

from ..numerics.signatures import Function, Matrix, Vector, interface


class Allocation(IntEnum):
    """How an E-step shares the rows out."""

    SOFT = 0  # by their memberships
    HARD = 1  # each to its likeliest component
    HARD_UNWEIGHTED = 2  # each to the component with the highest density, whatever the weights


@interface
def call_e_step(
    kernel: Function,
    rows: Vector,
    params: Vector,
    first: int,
    allocation: int,
    weights: Vector,
    log_density: Matrix,
    pointwise: Vector,
    scores: Vector,
    statistics: Vector,
) -> None:
    """Overwrite the `log_density` (K, m) of the m rows from number `first` on with their memberships.

    Adds each row's term of the log-likelihood to `pointwise`, and under a hard `allocation` writes its term of the
    objective to `scores`. Adds the mixing's own sums, with each row counted by its weight, to `statistics`.
    """
    kernel(rows, params, first, allocation, weights, log_density, pointwise, scores, statistics)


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
