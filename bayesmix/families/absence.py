"""The columns that a component's rows do not measure.

The statistics of a family that takes gaps begin with the `gap_shapes`, which count them.
"""

import numpy as np

from ..arrays import Array
from ..numerics.compiling import kernel, typed_kernel
from ..numerics.flat import next_matrix
from ..numerics.signatures import FlagMatrix, Matrix, Vector
from ..numerics.vectors import weighted_sums
from ..parameters import Shapes

N_GAP_SUMS = 3


def gap_shapes(n_columns: int) -> Shapes:
    """For each column: the rows that lack it, those in which it is censored, and the sum of its rough values."""
    return dict.fromkeys(("unmeasured", "censored", "rough"), (n_columns,))


@kernel
def add_gap_sums(marks: Array, first: int, memberships: Array, statistics: Array) -> None:
    """Add the sums of `gap_shapes` to the start of `statistics`, from each row's `marks` (3 n_columns, n_rows)."""
    n_columns = len(marks) // N_GAP_SUMS
    for start in range(0, len(marks), n_columns):
        sums, statistics = next_matrix(statistics, len(memberships), n_columns)
        weighted_sums(marks[start:], first, memberships, sums)


@typed_kernel
def absent_and_measured(sizes: Vector, unmeasured: Matrix) -> tuple[FlagMatrix, Vector]:
    """The columns (K, n_columns) that none of a component's rows measures; and the rows (K,) on which its shape rests.

    Those are the rows that measure the least measured of its other columns.
    """
    absent, measured = np.empty(unmeasured.shape, np.bool_), np.empty(sizes.size)
    for k in range(sizes.size):
        measured[k] = sizes[k]
        for j in range(unmeasured.shape[1]):
            absent[k, j] = sizes[k] - unmeasured[k, j] < min(0.5, sizes[k] / 2)
            if not absent[k, j]:
                measured[k] = min(measured[k], sizes[k] - unmeasured[k, j])
    return absent, measured


@kernel
def lost_a_column(absent: Array, held_absent: Array) -> bool:
    """Whether a column is `absent` (K, n_columns) from a component that does not yet borrow it."""
    lost = False
    for k in range(len(absent)):
        for j in range(absent.shape[1]):
            lost |= absent[k, j] and not held_absent[k, j]
    return lost
