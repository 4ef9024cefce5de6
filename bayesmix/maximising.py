"""The M-step and the prior, which every term and every mixing has under the same two signatures."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .errors import Collapse, Unbounded
from .numerics.compiling import implements
from .numerics.signatures import FlagMatrix, Function, Integers, Vector, interface


class Loan(IntEnum):
    """What a component borrows from the others."""

    NONE = 0
    SHAPE = 1  # the proportions and orientation of its spread; its size is its own
    ALL = 2  # its whole spread


class Held(NamedTuple):
    """What the components borrow during one climb. It stays at the values with which the climb began."""

    loans: Integers  # (K,), each component's `Loan`
    absent: FlagMatrix  # (K, n_columns), the columns that none of a component's rows measures
    copies: Vector  # (K,), how often each component has its commonest row, on which heavy tails could spike

    @classmethod
    def nothing(cls, n_components: int, n_columns: int) -> "Held":
        """Hold nothing at all."""
        return cls(
            np.zeros(n_components, int), np.zeros((n_components, n_columns), bool), np.ones(n_components)
        )

    @property
    def borrows(self) -> bool:
        """Whether any component has a shape or a column that is not its own."""
        return bool(self.loans.any() or self.absent.any())

    def take(self, chosen: Array | list[int]) -> "Held":
        """Keep only the `chosen` components."""
        return Held(self.loans[chosen], self.absent[chosen], self.copies[chosen])

    def on_columns(self, columns: Sequence[int] | Array) -> "Held":
        """Keep only these `columns`, in their order. The copy has the types that kernels take."""
        absent = np.array(self.absent.take(columns, axis=1), bool, order="C")
        return Held(np.array(self.loans, np.int64), absent, np.array(self.copies, float))


class Outcome(IntEnum):
    """How an M-step ended."""

    FAILED = 0
    SOLVED = 1
    EMPTY = 2
    TOO_FEW_ROWS = 3
    LOST_COLUMN = 4
    SINGULAR = 5
    IDENTICAL_ROWS = 6


_FAILURES = {
    Outcome.FAILED: (Collapse, "the M-step has no solution"),
    Outcome.EMPTY: (Collapse, "a component lost all its rows"),
    Outcome.TOO_FEW_ROWS: (Unbounded, "a component's rows are too few or too alike"),
    Outcome.LOST_COLUMN: (Unbounded, "a component has lost a column"),
    Outcome.SINGULAR: (Collapse, "a component's matrix is not positive definite"),
    Outcome.IDENTICAL_ROWS: (Collapse, "a component's rows are all the same"),
}


def failure(outcome: int) -> Collapse:
    """The error for an M-step that was not solved. It is Unbounded if a larger loan would help."""
    error, reason = _FAILURES[Outcome(outcome)]
    return error(reason)


@interface
def call_maximise(
    kernel: Function,
    options: Vector,
    statistics: Vector,
    sizes: Vector,
    held: Held,
    bold: bool,
    params: Vector,
    state: Vector,
) -> int:
    """Overwrite `params` with the M-step's, leaving what is `held` as it is, and return the `Outcome`.

    That is TOO_FEW_ROWS or LOST_COLUMN if a component would need to borrow more. A `bold` step is longer, and may
    lower the objective. The `state` is whatever else one M-step hands to the next.
    """
    return kernel(options, statistics, sizes, held, bold, params, state)


@interface
def call_log_prior(kernel: Function, options: Vector, params: Vector) -> float:
    """Return what the point methods add to the log-likelihood."""
    return kernel(options, params)


@implements(call_log_prior)
def no_prior(options: Array, params: Array) -> float:
    """Leave the log-likelihood as it is."""
    return 0.0


class Solver(NamedTuple):
    """An M-step and a prior, with the flattened options that both take."""

    maximise: Callable
    log_prior: Callable
    options: Array
