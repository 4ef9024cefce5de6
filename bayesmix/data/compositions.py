"""Closure and log-ratios."""

from functools import cache

import numpy as np
from scipy.linalg import helmert

from ..arrays import Array

ilr_basis = cache(helmert)
_TINY = np.finfo(float).tiny


def closed(values: Array) -> Array:
    """The rows of `values` (..., n_parts) scaled to sum to one."""
    return values / values.sum(axis=-1, keepdims=True)


def log_closed(values: Array) -> Array:
    """Logs of the rows of `values` (..., n_parts) scaled to sum to one. Tiny parts are never clipped."""
    return np.log(values) - np.log(values.sum(axis=-1, keepdims=True))


def from_logs(logs: Array) -> Array:
    """Compositions from their unnormalised logs. A part too small for a float becomes the smallest one."""
    parts = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.maximum(parts / parts.sum(axis=-1, keepdims=True), _TINY)


def ilr(values: Array) -> Array:
    """Isometric log-ratio coordinates (..., n_parts - 1) in the Helmert basis."""
    return np.log(values) @ ilr_basis(values.shape[-1]).T


def clr(values: Array) -> Array:
    """Centred log-ratios (..., n_parts)."""
    logs = np.log(values)
    return logs - logs.mean(axis=-1, keepdims=True)
