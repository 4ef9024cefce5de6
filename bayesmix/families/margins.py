"""The components of the built-in families, one column at a time."""

import numpy as np
from scipy.special import psi, softmax, zeta

from ..arrays import Array
from .base import Margins

HALF_READ = 0.5  # added to a count before its log is taken
DEEPEST = 1000  # reads at which counts are compared: a ratio of parts far under 0.1% marks no cluster


def _shares(alpha: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of each share of a Dirichlet."""
    precision = alpha.sum(axis=1, keepdims=True)
    mean = alpha / precision
    return mean, np.sqrt(mean * (1 - mean) / (precision + 1))


def dirichlet_margins(alpha: Array) -> Margins:
    """Each share is a beta, and each part a gamma."""
    return Margins(*_shares(alpha), psi(alpha), zeta(2, alpha), np.ones(alpha.shape))


def count_shares(alpha: Array, total: float) -> tuple[Array, Array]:
    """The mean and the standard deviation of each count's share of the total."""
    mean, sd = _shares(alpha)
    return mean, sd * np.sqrt(1 + alpha.sum(axis=1, keepdims=True) / total)


def count_margins(alpha: Array, total: float) -> Margins:
    """Each count is a beta-binomial, whose probabilities follow one from the next."""
    precision = alpha.sum(axis=1, keepdims=True)
    depth = int(min(total, DEEPEST))
    reads = np.arange(depth + 1)
    logs, before = np.log(reads + HALF_READ), reads[:-1]
    location, variance, presence = np.empty((3, *alpha.shape))
    for k, part in enumerate(alpha[:, :, None]):
        others = np.maximum(precision[k] - part, np.finfo(float).eps)
        steps = np.log((part + before) / (others + (depth - 1 - before)) * ((depth - before) / (before + 1)))
        masses = softmax(np.column_stack([np.zeros(len(part)), steps.cumsum(axis=1)]), axis=1)
        location[k] = masses @ logs
        variance[k] = np.maximum(masses @ logs**2 - location[k] ** 2, 0)
        presence[k] = masses @ (reads / (reads + HALF_READ))
    return Margins(*count_shares(alpha, total), location, variance, presence)
