"""The compiled inner loops of the E-step, shared by EM and by the gradients that NUTS takes.

Rows run along the last axis of every array, so that each inner loop is a plain vector loop. A
function that takes `lo` works on ``rows[:, lo : lo + m]``, where m is the width of its other arrays.
"""

import numpy as np

from ..arrays import Array
from .compiling import kernel, summing_kernel
from .lanes import LANES, WIDE, load, load_wide, sum_of, zeros, zeros_wide

TILE = 512  # rows at a time: more would leave the fastest cache, and fewer would not repay each loop's setup
CACHE_LINE = LANES  # in floats


@kernel
def dot(a: Array, b: Array) -> float:
    """The inner product of two vectors."""
    whole, most, rest = a.size // WIDE * WIDE, zeros_wide(), zeros()
    for i in range(0, whole, WIDE):
        most += load_wide(a, i, WIDE) * load_wide(b, i, WIDE)
    for i in range(whole, a.size, LANES):
        rest += load(a, i, a.size - i) * load(b, i, a.size - i)
    return sum_of(most) + sum_of(rest) if whole else sum_of(rest)


@summing_kernel
def add_up(a: Array) -> float:
    """The sum of a vector."""
    total = 0.0
    for i in range(a.size):
        total += a[i]
    return total


@kernel
def scratch_rows(n_rows: int, n_columns: int) -> Array:
    """An empty matrix with room for so many columns, in which each row begins on a cache line.

    Loops that read it many times are up to a fifth slower if their wide loads straddle two lines.
    """
    width = (n_columns + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
    memory = np.empty(n_rows * width + CACHE_LINE)
    start = -(np.int64(memory.ctypes.data) // memory.itemsize) % CACHE_LINE
    return memory[start : start + n_rows * width].reshape((n_rows, width))


@kernel
def fill(out: Array, value: float) -> None:
    """Set every entry of a vector. Assigning to a slice would take far longer to compile."""
    for i in range(out.size):
        out[i] = value


@kernel
def overwrite(target: Array, source: Array) -> None:
    """Copy the start of the vector `source` over the whole of `target`."""
    for i in range(target.size):
        target[i] = source[i]


@kernel
def add_combination(coefficients: Array, rows: Array, lo: int, out: Array) -> None:
    """``out += coefficients @ rows[: len(coefficients)]``, four terms at a time to spare loads and stores."""
    m, j = out.size, 0
    while j + 4 <= coefficients.size:
        a, b, c, d = rows[j, lo:], rows[j + 1, lo:], rows[j + 2, lo:], rows[j + 3, lo:]
        sa, sb, sc, sd = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(m):
            out[i] += sa * a[i] + sb * b[i] + sc * c[i] + sd * d[i]
        j += 4
    if j + 2 <= coefficients.size:
        a, b, sa, sb = rows[j, lo:], rows[j + 1, lo:], coefficients[j], coefficients[j + 1]
        for i in range(m):
            out[i] = out[i] + sa * a[i] + sb * b[i]
        j += 2
    if j < coefficients.size:
        a, sa = rows[j, lo:], coefficients[j]
        for i in range(m):
            out[i] += sa * a[i]


@summing_kernel
def project(weight: Array, rows: Array, lo: int, sums: Array) -> None:
    """``sums += rows[: len(sums)] @ weight``, four sums at a time."""
    j = 0
    while j + 4 <= sums.size:
        a, b, c, d = rows[j, lo:], rows[j + 1, lo:], rows[j + 2, lo:], rows[j + 3, lo:]
        sa = sb = sc = sd = 0.0
        for i in range(weight.size):
            sa += weight[i] * a[i]
            sb += weight[i] * b[i]
            sc += weight[i] * c[i]
            sd += weight[i] * d[i]
        sums[j] += sa
        sums[j + 1] += sb
        sums[j + 2] += sc
        sums[j + 3] += sd
        j += 4
    for last in range(j, sums.size):
        sums[last] += dot(weight, rows[last, lo:])


@kernel
def weighted_sums(rows: Array, lo: int, weight: Array, sums: Array) -> None:
    """Add the sums of `rows` (f, n) under each `weight` (K, m) to `sums` (K, f)."""
    for k in range(len(weight)):
        project(weight[k], rows, lo, sums[k])


@kernel
def are_equal(first: Array, second: Array) -> bool:
    """Whether two vectors of one length hold the same numbers."""
    if first[0] != second[0]:
        return False
    n_differences = 0
    for at in range(first.size):
        n_differences += first[at] != second[at]
    return n_differences == 0
