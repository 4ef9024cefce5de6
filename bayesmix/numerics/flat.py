"""Several arrays and numbers in one flat vector, so that kernels with different inputs can share a signature.

`flatten` writes the vector in Python. A kernel reads field number i with `number`, `vector`, `matrix` or
`indices`, which copy nothing. The vector begins with each field's start and its two lengths.
"""

import numpy as np

from ..arrays import Array
from .compiling import kernel
from .vectors import CACHE_LINE


def flatten(*fields: object) -> Array:
    """Put numbers, vectors and matrices end to end. A vector of uint32 keeps its type, and the rest become floats."""
    header: list[int] = []
    pieces, start = [], 3 * len(fields)
    for array in map(np.asarray, fields):
        header += (start, *array.shape, 1, 1)[:3]
        if array.dtype == np.uint32:  # two to a float
            array = np.concatenate([array, np.zeros(array.size % 2, np.uint32)]).view(float)
        pieces.append(array)
        start += array.size
    # The first field, which holds the rows, begins on a cache line.
    memory = np.empty(start + CACHE_LINE)
    skipped = -(memory.ctypes.data // memory.itemsize + len(header)) % CACHE_LINE
    return np.concatenate(
        [header, *pieces], axis=None, out=memory[skipped : skipped + start], casting="unsafe"
    )


@kernel
def number(flat: Array, field: int) -> float:
    """Read a field that is one number."""
    return flat[int(flat[3 * field])]


@kernel
def vector(flat: Array, field: int) -> Array:
    """Read a field that is a vector of floats."""
    start = int(flat[3 * field])
    return flat[start : start + int(flat[3 * field + 1])]


@kernel
def matrix(flat: Array, field: int) -> Array:
    """Read a field that is a matrix of floats."""
    return next_matrix(flat[int(flat[3 * field]) :], int(flat[3 * field + 1]), int(flat[3 * field + 2]))[0]


@kernel
def indices(flat: Array, field: int) -> Array:
    """Read a field that is a vector of uint32."""
    return flat[int(flat[3 * field]) :].view(np.uint32)[: int(flat[3 * field + 1])]


@kernel
def next_matrix(values: Array, n_rows: int, n_columns: int) -> tuple[Array, Array]:
    """View the start of a vector as a matrix. Returns that, and the rest of the vector."""
    return values[: n_rows * n_columns].reshape((n_rows, n_columns)), values[n_rows * n_columns :]


@kernel
def next_stack(values: Array, n_matrices: int, n_rows: int, n_columns: int) -> tuple[Array, Array]:
    """View the start of a vector as a stack of matrices. Returns that, and the rest of the vector."""
    size = n_matrices * n_rows * n_columns
    return values[:size].reshape((n_matrices, n_rows, n_columns)), values[size:]
