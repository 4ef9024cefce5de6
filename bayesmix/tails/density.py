"""Facts about the t density that stay accurate as it approaches the Gaussian."""

import math

import numpy as np

from ..arrays import Array
from ..numerics.compiling import kernel
from ..numerics.special import trigamma


@kernel
def t_constant(nu: float, dim: int) -> float:
    """The log density of a standard t at its centre; nu may be inf."""
    h, x = dim / 2, min(nu / 2, 1e40)
    if x < 20:
        return math.lgamma(x + h) - math.lgamma(x) - h * math.log(2 * math.pi * x)
    # For large nu the log-gammas cancel, so take the difference of their Stirling series term by term.
    series = (x + h - 0.5) * math.log1p(h / x) - h + (_stirling_rest(x + h) - _stirling_rest(x))
    return series - h * math.log(2 * math.pi)


@kernel
def _stirling_rest(x: float) -> float:
    """The terms of Stirling's series for log-gamma that are powers of 1 / x."""
    y = 1 / (x * x)
    return (1 / 12 - y * (1 / 360 - y * (1 / 1260 - y * (1 / 1680 - y / 1188)))) / x


@kernel
def t_information(nu: float, d: int) -> float:
    """Fisher information for nu in one row, with the scale matrix unknown.

    It is I(nu, nu) - I(nu, s) ** 2 / I(s, s) for a log scale s.
    """
    if nu < 300:
        return (trigamma(nu / 2) - trigamma((nu + d) / 2)) / 4 - d * (nu + d + 2) / (2 * nu * (nu + d) ** 2)
    # The first three orders in 1 / nu cancel, so use the trigamma series with them removed.
    x, y = 1 / nu, 1 / (nu + d)
    return d * (x * y) ** 2 * (d / 2 + 1 + d * d * x * y / 3) - 4 / 15 * (x**5 - y**5)


def log_constant(nu: Array, dim: int) -> Array:
    """`t_constant` for an array of any shape."""
    return np.vectorize(t_constant, [float])(np.asarray(nu, float), dim)


def nu_information(nu: Array, dim: int) -> Array:
    """`t_information` for an array of any shape."""
    return np.vectorize(t_information, [float])(np.asarray(nu, float), dim)
