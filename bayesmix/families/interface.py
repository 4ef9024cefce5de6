"""The kernels that a compiled family supplies. Their signatures are the same for all, and they know no mixing.

Every vector is flat, and holds K components:

- `rows` and `options` are the family's own, written by `flatten`.
- `params` and `statistics` hold each declared array (K, ...) in turn.
- `state` is what one M-step hands to the next: a `state_matrix`, raveled.

The matrices are (K, m), and stand for the m rows from number `first` on.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from ..arrays import Array
from ..numerics.compiling import implements
from ..numerics.signatures import Flags, Function, Integers, Matrix, Vector, interface


class Need(IntEnum):
    """What statistics are wanted for. A kernel may leave out those that this purpose does not read."""

    ALL = 0
    M_STEP = 1
    GRADIENT = 2


class Outcome(IntEnum):
    """How an M-step ended."""

    FAILED = 0
    SOLVED = 1
    EMPTY = 2
    TOO_FEW_ROWS = 3
    LOST_COLUMN = 4
    SINGULAR = 5
    IDENTICAL_ROWS = 6


class Constraints(NamedTuple):
    """What the components borrow during a climb, as kernels take it. `maximise` must leave that as it is.

    If a component would need to borrow more, `maximise` returns TOO_FEW_ROWS or LOST_COLUMN.
    """

    loans: Integers  # (K,), each component's `Loan`
    absent: Flags  # (K, n_columns), raveled: the columns that none of a component's rows measures
    copies: Vector  # (K,), how often each component has its commonest row, on which heavy tails could spike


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
def call_maximise(
    kernel: Function,
    options: Vector,
    statistics: Vector,
    sizes: Vector,
    held: Constraints,
    bold: bool,
    params: Vector,
    state: Vector,
) -> int:
    """Overwrite `params` and `state` with the M-step's, and return the `Outcome`.

    A `bold` step is longer, and may lower the objective.
    """
    return kernel(options, statistics, sizes, held, bold, params, state)


@interface
def call_gradient(
    kernel: Function, rows: Vector, params: Vector, statistics: Vector, sizes: Vector, out: Vector
) -> None:
    """Add the log-likelihood's gradient in `params` to `out`. It follows from the E-step's statistics."""
    kernel(rows, params, statistics, sizes, out)


@interface
def call_log_prior(kernel: Function, options: Vector, params: Vector) -> float:
    """Return what the point methods add to the log-likelihood. Most families have `no_prior`."""
    return kernel(options, params)


@implements(call_log_prior)
def no_prior(options: Array, params: Array) -> float:
    """Leave the log-likelihood as it is."""
    return 0.0


class Evaluator(NamedTuple):
    """Some rows, flattened, with the two kernels that read them. Complete rows and rows with gaps each have one."""

    log_density: Callable
    accumulate: Callable
    rows: Array
    n_rows: int
    saves: bool = True  # whether `accumulate` needs what `log_density` saved
    least_tile: int = 0  # the fewest rows that repay the work which each call does for the parameters alone
