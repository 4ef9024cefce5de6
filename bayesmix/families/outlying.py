"""How far out a new row lies in one component, allowing for the error of that component's estimates.

Each family reduces a row to a squared distance. With known parameters it would be chi-squared. An estimated
spread divides it by another chi-squared, which makes it a multiple of an F, as in Hotelling's T squared.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..arrays import Array
from ..maximising import Loan
from .base import Support

_EXACT = 1e9  # degrees of freedom at which an F is a chi-squared


class Widening(NamedTuple):
    """A squared distance over its degrees of freedom is `scale` times an F with this `freedom` below."""

    scale: float = 1.0
    freedom: float = _EXACT

    def times(self, other: "Widening") -> "Widening":
        """Two independent errors together. The variances of their logs add."""
        return Widening(self.scale * other.scale, 1 / (1 / self.freedom + 1 / other.freedom))

    def tail(self, squared: Array, dim: float) -> Array:
        """The probability of a larger squared distance in `dim` dimensions."""
        return fdtrc(dim, self.freedom, np.maximum(squared, 0) / (dim * self.scale))


def patterns(values: Array) -> Iterator[tuple[Array, Array]]:
    """Each set of measured columns (n_columns,) that occurs, and which rows (n_rows,) have it."""
    measured = ~np.isnan(values)
    if measured.all():
        yield measured[0], np.ones(len(values), bool)
        return
    distinct, group = np.unique(measured, axis=0, return_inverse=True)
    for number, columns in enumerate(distinct):
        yield columns, group == number


def _matrix_error(n_numbers: float, dim: float, freedom: float) -> Widening:
    """The error of so many numbers of a matrix, estimated without bias on `freedom` rows.

    It is exact for a full matrix and for a sphere. Any other is taken as independent blocks with as many
    numbers in all, whose sum is matched in mean and, to first order, in variance.
    """
    if n_numbers <= 0:
        return Widening()
    block = min(2 * n_numbers / dim - 1, dim)
    of_block, n_blocks = max(freedom - block + 1, 1), (dim + 2) / (block + 2)
    of_sum = max(2 + (of_block - 2) * n_blocks, 1)
    return Widening(freedom * n_blocks / of_sum, of_sum)


def estimation_error(
    n_own: float, n_shared: float, dim: float, own_volume: bool, k: int, support: Support
) -> Widening:
    """The error of a mean, and of a spread with `n_own` numbers of its own and `n_shared` shared ones."""
    size, total = max(support.sizes[k], 1), support.sizes.sum()
    own_freedom, shared_freedom = max(size - 1, 1), max(total - len(support.sizes), 1)
    if support.loans[k] == Loan.ALL:
        n_own, n_shared, own_volume = 0, n_own + n_shared, False
    elif support.loans[k] == Loan.SHAPE:
        n_own, n_shared, own_volume = 1, n_own + n_shared - 1, True
    # Maximum likelihood divides by the rows, and not by what is left of them once the means are fitted.
    bias = size / own_freedom if own_volume else total / shared_freedom
    of_mean = Widening(bias * (1 + 1 / size))
    return of_mean.times(_matrix_error(n_own, dim, own_freedom)).times(
        _matrix_error(n_shared, dim, shared_freedom)
    )
