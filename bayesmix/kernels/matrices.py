"""Products and inverses of stacks of small matrices."""

import math

from ..arrays import Array
from .compiling import kernel
from .passes import write_product


@kernel
def multiply(left: Array, right: Array, result: Array) -> None:
    """Fill `result` (n, a, c) with the products of `left` (n, a, b) and `right` (n, b, c)."""
    for n in range(len(left)):
        write_product(left[n], right[n], result[n])


@kernel
def invert(matrices: Array, result: Array, log_determinants: Array) -> None:
    """Fill `result` (n, d, d) with the inverses of `matrices` whose symmetric parts are positive definite."""
    # Gauss and Jordan's elimination in place. Such matrices need no pivoting.
    for n in range(len(result)):
        own, log_determinants[n] = result[n], 0.0
        for a in range(len(own)):
            for c in range(len(own)):
                own[a, c] = matrices[n, a, c]
        for a in range(len(own)):
            pivot, own[a, a] = own[a, a], 1.0
            log_determinants[n] += math.log(pivot)
            for c in range(len(own)):
                own[a, c] /= pivot
            for b in range(len(own)):
                if b != a:
                    slope, own[b, a] = own[b, a], 0.0
                    for c in range(len(own)):
                        own[b, c] -= slope * own[a, c]
