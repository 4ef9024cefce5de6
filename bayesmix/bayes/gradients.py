"""The log-likelihood and its gradient in one pass: the gradient is the E-step's statistics.

Each kernel takes `theta` (K, m), whose first column is the component's log weight plus its constants,
and two arrays of data. It adds each row's log-likelihood to `pointwise`, and writes the gradient of
their sum to `gradient`.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray, cfunc, types

from .. import kernels
from ..arrays import Array
from ..kernels import TILE, ordered

_POINTER = types.CPointer(types.float64)
SIGNATURE = types.void(types.CPointer(types.int64), _POINTER, _POINTER, _POINTER, _POINTER, _POINTER)


@ordered
def _allocate(joint: Array, theta: Array, pointwise: Array, gradient: Array) -> None:
    kernels.normalise(joint, theta[:, 0].copy(), pointwise)
    for k in range(len(theta)):
        gradient[k, 0] += kernels.add_up(joint[k])


def linear(sizes: Any, theta_: Any, rows_: Any, _: Any, pointwise_: Any, gradient_: Any) -> None:
    """Log densities linear in `rows` (m - 1, n), with slopes in the rest of `theta`: the Dirichlet."""
    n_components, m, n = sizes[0], sizes[1], sizes[2]
    theta, gradient = carray(theta_, (n_components, m)), carray(gradient_, (n_components, m))
    rows, pointwise = carray(rows_, (m - 1, n)), carray(pointwise_, n)
    slopes, sums = theta[:, 1:].copy(), np.zeros((n_components, m - 1))
    for lo in range(0, n, TILE):
        joint = np.empty((n_components, min(TILE, n - lo)))
        kernels.linear(rows, lo, slopes, joint)
        _allocate(joint, theta, pointwise[lo:], gradient)
        kernels.weighted_sums(rows, lo, joint, sums)
    for k in range(n_components):
        for j in range(m - 1):
            gradient[k, j + 1] = sums[k, j]


def tabulated(sizes: Any, theta_: Any, entries_: Any, _: Any, pointwise_: Any, gradient_: Any) -> None:
    """Log densities that are sums of columns of `theta`, listed as (row, column) in `entries`: counts."""
    n_components, m, n, n_entries = sizes[0], sizes[1], sizes[2], sizes[4]
    theta, gradient = carray(theta_, (n_components, m)), carray(gradient_, (n_components, m))
    entries, joint = carray(entries_, (2, n_entries)), np.zeros((n_components, n))
    for e in range(n_entries):
        for k in range(n_components):
            joint[k, int(entries[0, e])] += theta[k, int(entries[1, e])]
    _allocate(joint, theta, carray(pointwise_, n), gradient)
    for e in range(n_entries):
        for k in range(n_components):
            gradient[k, int(entries[1, e])] += joint[k, int(entries[0, e])]


@ordered
def _inverse_factors(theta: Array, d: int, width: int) -> Array:
    whiten = np.zeros((len(theta), d, width))
    for k in range(len(theta)):
        factor, inverse = theta[k, 2 + d :], whiten[k]
        for j in range(d):
            own = min(j, width - 1)
            inverse[j, own] = 1.0 / factor[j * width + own]
            for a in range(own):
                for b in range(a, j):
                    inverse[j, a] -= factor[j * width + b] * inverse[b, a] * inverse[j, own]
    return whiten


@ordered
def _moments_to_gradient(whiten: Array, first: Array, second: Array, out: Array) -> None:
    """The gradient in one component's mean and Cholesky factor: P first and P second W', for P = W' W."""
    d, width = whiten.shape
    if width == 1:
        for j in range(d):
            out[j], out[d + j] = whiten[j, 0] ** 2 * first[j], whiten[j, 0] ** 3 * second[j, 0]
        return
    right = np.zeros((d, d))
    for a in range(d):
        for b in range(d):
            for c in range(b + 1):
                right[a, b] += second[max(a, c), min(a, c)] * whiten[b, c]
    for j in range(d):
        for a in range(d):
            precision = 0.0
            for c in range(max(j, a), d):
                precision += whiten[c, j] * whiten[c, a]
            out[j] += precision * first[a]
            for b in range(j + 1):
                out[d + j * d + b] += precision * right[a, b]


@ordered
def _t_pass(theta: Array, nu: Array, rows: Array, pointwise: Array, gradient: Array) -> None:
    (n_components, m), (d, n) = theta.shape, rows.shape
    mean, whiten = theta[:, 2 : 2 + d].copy(), _inverse_factors(theta, d, (m - 2 - d) // d)
    first, second, sums = np.zeros((n_components, d)), np.zeros(whiten.shape), np.zeros((n_components, 3))
    for lo in range(0, n, TILE):
        shape = (n_components, min(TILE, n - lo))
        squared, joint = np.empty(shape), np.empty(shape)
        kernels.distances(rows, lo, mean, whiten, squared)
        kernels.t_exponent(squared, nu, d, joint)
        _allocate(joint, theta, pointwise[lo:], gradient)
        kernels.t_weights(squared, joint, nu, d, sums)
        kernels.moments(rows, lo, mean, squared, first, second)
    for k in range(n_components):
        gradient[k, 1] = 0.0 if nu[k] == np.inf else 0.5 * (gradient[k, 0] * d / nu[k] - sums[k, 2])
        _moments_to_gradient(whiten[k], first[k], second[k], gradient[k, 2:])


def elliptical(sizes: Any, theta_: Any, rows_: Any, grid_: Any, pointwise_: Any, gradient_: Any) -> None:
    """Gaussian and t densities of `rows` (d, n). After its first column, `theta` is nu, mean and factor.

    If `grid` (2, G) is not empty it holds values of a shared nu and their log weights, and nu is summed
    out. That likelihood is no product over rows, so it is all added to the first.
    """
    n_components, m, n, d, n_grid = sizes[0], sizes[1], sizes[2], sizes[3], sizes[5]
    theta, gradient = carray(theta_, (n_components, m)), carray(gradient_, (n_components, m))
    rows, pointwise, grid = carray(rows_, (d, n)), carray(pointwise_, n), carray(grid_, (2, n_grid))
    if n_grid == 0:
        _t_pass(theta, theta[:, 1].copy(), rows, pointwise, gradient)
        return
    total = -np.inf
    for g in range(n_grid):
        own_rows, own = np.zeros(n), np.zeros((n_components, m))
        _t_pass(theta, np.full(n_components, grid[0, g]), rows, own_rows, own)
        term = grid[1, g] + kernels.add_up(own_rows)
        total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
        for k in range(n_components):
            for j in range(m):
                gradient[k, j] += math.exp(term - total) * ((j != 1) * own[k, j] - gradient[k, j])
    pointwise[0] += total


@cache
def compiled(kernel: Callable[..., None]) -> Any:
    """A kernel as a C function. PyTensor then calls it, rather than optimising it again for every model."""
    return cfunc(SIGNATURE, cache=True, error_model="numpy")(kernel)
