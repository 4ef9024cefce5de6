"""The kernels by which a compiled family reads rows. They know no mixing. `maximising` has those of its M-step.

The `rows` are the family's own, written by `flatten`. The vectors `params` and `statistics` hold each declared
array (K, ...) in turn. The matrices are (K, m), and stand for the m rows from number `first` on.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from ..arrays import Array
from ..numerics.signatures import Function, Matrix, Vector, interface


class Need(IntEnum):
    """What statistics are wanted for. A kernel may leave out those that this purpose does not read."""

    ALL = 0
    M_STEP = 1
    GRADIENT = 2


@interface
def call_log_density(
    kernel: Function, rows: Vector, params: Vector, first: int, out: Matrix
) -> tuple[bool, Vector]:
    """Add the log densities to `out`.

    Returns whether the parameters give a density, and whatever was worked out on the way that `accumulate` needs.
    """
    return kernel(rows, params, first, out)


@interface
def call_accumulate(
    kernel: Function,
    rows: Vector,
    params: Vector,
    first: int,
    memberships: Matrix,
    saved: Vector,
    need: int,
    statistics: Vector,
) -> None:
    """Add the rows' sums under the `memberships` to `statistics`, given what `log_density` has `saved`."""
    kernel(rows, params, first, memberships, saved, need, statistics)


@interface
def call_gradient(
    kernel: Function, rows: Vector, params: Vector, statistics: Vector, sizes: Vector, out: Vector
) -> None:
    """Add the log-likelihood's gradient in `params` to `out`. It follows from the E-step's statistics."""
    kernel(rows, params, statistics, sizes, out)


class Evaluator(NamedTuple):
    """Some rows, flattened, with the two kernels that read them. Complete rows and rows with gaps each have one."""

    log_density: Callable
    accumulate: Callable
    rows: Array
    n_rows: int
    saves: bool = True  # whether `accumulate` needs what `log_density` saved
    least_tile: int = 0  # the fewest rows that repay the work which each call does for the parameters alone
