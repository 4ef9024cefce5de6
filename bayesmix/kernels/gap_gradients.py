"""The gradient passes over incomplete rows, which follow the complete ones."""

import math

import numpy as np

from ..arrays import Array
from . import dirichlet_gaps, elliptical_gaps
from .compiling import kernel
from .gradients import Rows, add_dirichlet_slopes, add_elliptical_slopes, allocate, whitened
from .passes import product
from .special import psi


@kernel
def dirichlet_gaps_pass(theta: Array, cells: Array, rows: Rows, slopes: Array) -> None:
    """As `dirichlet_pass`."""
    joint, log_parts = dirichlet_gaps.expect(cells, theta[:, 1:].copy())
    sizes, sums = np.zeros(len(theta)), np.zeros((len(theta), log_parts.shape[2]))
    allocate(joint, theta[:, 0].copy(), rows[1].size - len(cells), rows, sizes)
    for k in range(len(theta)):
        for i in range(len(cells)):
            for j in range(sums.shape[1]):
                sums[k, j] += joint[k, i] * log_parts[k, i, j]
    add_dirichlet_slopes(theta, sizes, sums, slopes)


@kernel
def _basis(d: int, width: int) -> Array:
    """From raw coordinates to the family's (d, width): the identity, or Helmert's contrasts."""
    basis = np.zeros((d, width))
    for a in range(d):
        if width == d:
            basis[a, a] = 1.0
            continue
        for j in range(a + 2):
            basis[a, j] = (1.0 if j <= a else -(a + 1.0)) / math.sqrt((a + 1.0) * (a + 2.0))
    return basis


@kernel
def elliptical_gaps_pass(theta: Array, cells: Array, d: int, rows: Rows, slopes: Array) -> None:
    """As `elliptical_pass`, in `d` coordinates."""
    n_components, width = len(theta), cells.shape[1] // 2
    whiten, log_determinants = whitened(theta, d)
    basis, nu, diagonal = _basis(d, width), theta[:, 1].copy(), whiten.shape[2] < d
    across, precisions = basis.T.copy(), np.empty((n_components, width, width))
    for k in range(n_components):
        root = product(np.diag(whiten[k, :, 0].copy()) if diagonal else whiten[k], basis)
        precision = product(root.T.copy(), root)
        for a in range(width):
            for b in range(width):
                precisions[k, a, b] = precision[a, b]
    means = product(theta[:, 2 : 2 + d].copy(), basis)
    found = elliptical_gaps.expect(cells, means, precisions, log_determinants, nu, d)
    joint, sizes, sums = found[0], np.zeros(n_components), np.zeros((n_components, 2))
    allocate(joint, theta[:, 0].copy(), rows[1].size - len(cells), rows, sizes)
    first, second = np.zeros((n_components, width)), np.zeros((n_components, width, width))
    elliptical_gaps.add_moments(cells, found, joint, first, second, sums)
    first = product(first, across)
    for k in range(n_components):
        slopes[k, 0] += sizes[k]
        if nu[k] < np.inf:
            slopes[k, 1] += 0.5 * (sizes[k] * (psi((nu[k] + d) / 2, 0) - psi(nu[k] / 2, 0)) - sums[k, 1])
        own = product(product(basis, second[k]), across)
        if diagonal:
            own = np.diag(own).copy().reshape((d, 1))
        add_elliptical_slopes(whiten[k], sizes[k], first[k], own, slopes[k, 2:])
