"""Sums over columns that each take a few values, by look-up.

Each value of each column, and its gap if it has any, is a *slot*. Neighbouring columns are packed into one code for
each row, so a pass looks up a row's sum over a whole *bundle* of columns at once.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...numerics.compiling import typed_kernel
from ...numerics.flat import indices
from ...numerics.signatures import Matrix, Vector

# Patterns of a bundle. More would leave the fastest cache, and must be repaid by this many rows each.
_MOST_PATTERNS, _ROWS_FOR_A_PATTERN = 256, 8


class Bundles(NamedTuple):
    """Rows as codes. These are the first fields of the flat rows that `add_looked_up` and `tallies` read."""

    codes: Array  # (n_bundles * n_rows,), in which a bundle's first column changes fastest
    n_slots: Array  # (n_columns,)
    ends: Array  # (n_bundles,), the number of columns up to the end of each
    n_patterns: Array  # (n_bundles,)

    @classmethod
    def of(cls, slots: Array, n_slots: Array) -> "Bundles":
        """From each cell's place among its column's slots, (n_columns, n_rows)."""
        most = min(slots.shape[1] // _ROWS_FOR_A_PATTERN, _MOST_PATTERNS)
        codes: list[Array] = []
        ends: list[int] = []
        n_patterns: list[int] = []
        for j, n in enumerate(n_slots.tolist()):
            if codes and n_patterns[-1] * n <= most:
                codes[-1] += slots[j] * np.uint32(n_patterns[-1])
                ends[-1], n_patterns[-1] = j + 1, n_patterns[-1] * n
            else:
                codes.append(slots[j].astype(np.uint32))
                ends.append(j + 1)
                n_patterns.append(n)
        return cls(
            np.concatenate(codes), *(np.array(each, np.uint32) for each in (n_slots, ends, n_patterns))
        )

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.codes) // len(self.ends)

    @property
    def least_tile(self) -> int:
        """The fewest rows that repay working out the patterns, which each call does again."""
        return _ROWS_FOR_A_PATTERN * int(self.n_patterns.max())


N_FIELDS = len(Bundles._fields)


@typed_kernel
def add_looked_up(rows: Vector, of_slot: Matrix, first: int, out: Matrix) -> None:
    """Add to `out` (K, m) each row's sum of the numbers `of_slot` (K, n_slots) over its cells."""
    codes, n_slots, ends, n_patterns = indices(rows, 0), indices(rows, 1), indices(rows, 2), indices(rows, 3)
    n_rows, of_pattern = codes.size // ends.size, np.empty(n_patterns.max())
    for k in range(len(out)):
        column, slot, target = 0, 0, out[k]
        for bundle in range(ends.size):
            size, of_pattern[0] = 1, 0.0
            while column < ends[bundle]:
                for value in range(n_slots[column] - 1, -1, -1):
                    added, longer = of_slot[k, slot + value], of_pattern[value * size :]
                    for pattern in range(size):
                        longer[pattern] = of_pattern[pattern] + added
                size, slot, column = size * n_slots[column], slot + n_slots[column], column + 1
            own = codes[bundle * n_rows + first :]
            for i in range(target.size):
                target[i] += of_pattern[own[i]]


@typed_kernel
def tallies(rows: Vector, first: int, memberships: Matrix) -> Matrix:
    """The sum (K, n_slots) of the `memberships` (K, m) of the rows that have each slot."""
    codes, n_slots, ends, n_patterns = indices(rows, 0), indices(rows, 1), indices(rows, 2), indices(rows, 3)
    n_rows, of_pattern = codes.size // ends.size, np.empty(n_patterns.max())
    sums = np.zeros((len(memberships), np.int64(n_slots.sum())))
    for k in range(len(memberships)):
        column, slot, shares = n_slots.size, sums.shape[1], memberships[k]
        for bundle in range(ends.size - 1, -1, -1):
            size, own = np.int64(n_patterns[bundle]), codes[bundle * n_rows + first :]
            for pattern in range(size):
                of_pattern[pattern] = 0.0
            for i in range(shares.size):
                of_pattern[own[i]] += shares[i]
            while column > (ends[bundle - 1] if bundle else 0):  # sum out its last column, and then the next
                column -= 1
                size, slot = size // n_slots[column], slot - n_slots[column]
                for value in range(n_slots[column]):
                    longer, total = of_pattern[value * size :], 0.0
                    for pattern in range(size):
                        total += longer[pattern]
                    for pattern in range(size if value else 0):
                        of_pattern[pattern] += longer[pattern]
                    sums[k, slot + value] = total
    return sums
