"""NUTS's metric, which warm-up learns from draws and their gradients, as nutpie does.

A metric is held as a root (n_dim, n_dim), such that ``normals @ root`` is spread like the posterior. A root
(1, n_dim) stands for a diagonal one.
"""

import numpy as np

from ...arrays import Array
from ..modes.bridge import balanced_covariance

# The draws that the former metric counts for. It alone speaks for the directions that the new ones do not span.
_FORMER_DRAWS = 10


def coloured(positions: Array, root: Array) -> Array:
    """Whitened `positions` (..., n_dim), in the density's coordinates."""
    return positions @ root if len(root) > 1 else positions * root[0]


def learnt_root(root: Array, offsets: Array, gradients: Array) -> Array:
    """A better root, from centred draws and gradients (n, n_dim) in the density's coordinates."""
    if len(root) == 1:
        with np.errstate(all="ignore"):
            scales = np.sqrt(offsets.std(axis=0) / gradients.std(axis=0))
        return np.where(np.isfinite(scales) & (scales > 0), scales, root)
    former = _FORMER_DRAWS * np.eye(len(root))
    positions, gradients = np.linalg.solve(root.T, offsets.T), root @ gradients.T
    covariance = balanced_covariance(positions @ positions.T + former, gradients @ gradients.T + former)
    try:
        return np.linalg.cholesky(covariance).T @ root
    except np.linalg.LinAlgError:  # gradients so large that rounding swamps the rest
        return root
