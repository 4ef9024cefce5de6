"""The default priors that the point methods and the posterior share."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from ..arrays import Array

PRIOR_NU = 3  # degrees of freedom of the default priors, whose tails give way to a few rows
# A component's log standard deviation is such a t: relative to the table's in the posterior, and to the other
# components' in the point methods. It is expected to be half as wide.
LOG_SD_CENTRE, LOG_SD_SCALE = np.log(0.5), 1.5


def _log_t(squared: Array | float, dim: int = 1) -> Array:
    """The log density of a standard t with PRIOR_NU degrees of freedom, at these squared distances."""
    exponent = (PRIOR_NU + dim) / 2
    constant = gammaln(exponent) - gammaln(PRIOR_NU / 2) - dim / 2 * np.log(PRIOR_NU * np.pi)
    return constant - exponent * np.log1p(squared / PRIOR_NU)


def log_ratio_prior(log_ratio: Array | float) -> Array:
    """The prior log density of the log of a component's standard deviation over the others'."""
    return _log_t(((log_ratio - LOG_SD_CENTRE) / LOG_SD_SCALE) ** 2) - np.log(LOG_SD_SCALE)


def location_optimism(means: Array, sizes: Array, within: Array, k: int) -> float:
    """Minus the log prior of component k's mean: a t with the centre and covariance of all the rows.

    The matrix `within` the components is (d, d), or (d,) if it is diagonal.
    """
    offsets = means - sizes @ means / sizes.sum()
    if within.ndim == 1:
        sd = np.sqrt(within)
        offsets = offsets / sd
    else:
        factor = np.linalg.cholesky(within)
        sd, offsets = factor.diagonal(), solve_triangular(factor, offsets.T, lower=True, check_finite=False).T
    # Through the singular values, since the distances may exceed the widths by many orders.
    _, between, axes = np.linalg.svd(offsets * np.sqrt(sizes / sizes.sum())[:, None], full_matrices=False)
    spreads = np.hypot(between, 1)
    squared = ((axes @ offsets[k] / spreads) ** 2).sum()
    return float(np.log(spreads).sum() + np.log(sd).sum() - _log_t(squared, len(sd)))
