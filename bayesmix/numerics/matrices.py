"""Products and inverses of stacks of small matrices."""

import math

import numpy as np

from ..arrays import Array
from .compiling import kernel, typed_kernel
from .signatures import Matrix, Stack
from .vectors import add_up, dot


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
        inverse, log_determinants[n] = result[n], 0.0
        for a in range(len(inverse)):
            for c in range(len(inverse)):
                inverse[a, c] = matrices[n, a, c]
        for a in range(len(inverse)):
            pivot, inverse[a, a] = inverse[a, a], 1.0
            log_determinants[n] += math.log(pivot)
            for c in range(len(inverse)):
                inverse[a, c] /= pivot
            for b in range(len(inverse)):
                if b != a:
                    multiple, inverse[b, a] = inverse[b, a], 0.0
                    for c in range(len(inverse)):
                        inverse[b, c] -= multiple * inverse[a, c]


@kernel
def inverse_cholesky(matrices: Array, whiten: Array, log_determinant: Array) -> Array:
    """Write the inverse Cholesky factors of `matrices` (K, d, d), and their log determinants (K,).

    Returns, for each, the least share of a column's variance that the earlier columns leave unexplained.
    It is 0 if the matrix is not positive definite.
    """
    n_components, d, _ = matrices.shape
    factor, least = np.zeros((d, d)), np.ones(n_components)
    for k in range(n_components):
        log_determinant[k] = 0.0
        for j in range(d):
            for a in range(j):
                factor[j, a] = (matrices[k, j, a] - dot(factor[j, :a], factor[a, :a])) / factor[a, a]
            left = matrices[k, j, j] - dot(factor[j, :j], factor[j, :j])
            if not 0.0 < left < np.inf:
                least[k] = 0.0
                break
            factor[j, j], least[k] = math.sqrt(left), min(least[k], left / matrices[k, j, j])
            log_determinant[k] += math.log(left)
        invert_lower(factor, whiten[k])
    return least


@kernel
def invert_lower(factor: Array, inverse: Array) -> None:
    """Write the inverse of a lower triangular matrix."""
    for j in range(len(factor)):
        row = inverse[j]
        for a in range(row.size):
            row[a] = 0.0
        row[j] = 1.0
        for b in range(j):
            earlier, multiple = inverse[b], factor[j, b]
            for a in range(b + 1):
                row[a] -= multiple * earlier[a]
        for a in range(j + 1):
            row[a] /= factor[j, j]


@kernel
def product(left: Array, right: Array) -> Array:
    """Of two small matrices."""
    result = np.empty((len(left), right.shape[1]))
    write_product(left, right, result)
    return result


@kernel
def write_product(left: Array, right: Array, result: Array) -> None:
    """The same, into `result`."""
    for a in range(len(left)):
        row = result[a]
        for b in range(row.size):
            row[b] = 0.0
        for c in range(len(right)):
            multiple, other = left[a, c], right[c]
            for b in range(row.size):
                row[b] += multiple * other[b]


@kernel
def transposed(matrix: Array) -> Array:
    """A transposed copy, in the one layout for which kernels are compiled."""
    result = np.empty((matrix.shape[1], len(matrix)))
    for a in range(len(matrix)):
        for b in range(matrix.shape[1]):
            result[b, a] = matrix[a, b]
    return result


@typed_kernel
def eigen(matrices: Stack) -> tuple[Matrix, Stack]:
    """Rising eigenvalues (K, d) of symmetric matrices, and their eigenvectors as columns. NaN if one is not finite."""
    n_components, d, _ = matrices.shape
    spectra, axes = np.full((n_components, d), np.nan), np.full(matrices.shape, np.nan)
    for k in range(n_components if np.isfinite(add_up(matrices.ravel())) else 0):
        values, vectors = np.linalg.eigh(matrices[k])
        for a in range(d):
            spectra[k, a] = values[a]
            for b in range(d):
                axes[k, a, b] = vectors[a, b]
    return spectra, axes
