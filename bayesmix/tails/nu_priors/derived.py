"""Priors on nu that are derived from the t itself, by its information or its divergences, in each dimension."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy  # its submodules load on first use, which spares an EM fit a second
from scipy.special import ndtr, ndtri, ndtri_exp

from ...arrays import Array
from ...errors import DataError, one_of, whole_number
from ..density import nu_information
from ..divergence import kl_student_t, negative_entropy
from .base import ContinuousPrior, NuPrior


@dataclass(frozen=True)
class Jeffreys(ContinuousPrior):
    """The independence Jeffreys prior (Fonseca, Ferreira and Migon), on nu > 0. It has no mean.

    The density is proportional to the root determinant of the Fisher information for nu and the scale
    matrix. In d dimensions that is the root of nu / (nu + d + 2), times ((nu + d) / (nu + d + 2)) to the
    power d (d + 1) / 2 - 1, times the information for nu with the scale unknown.
    """

    @staticmethod
    def unnormalised(nu: Array, dim: int) -> Array:
        """The density up to a constant, scaled as it is usually printed for one dimension."""
        shapes = ((nu + dim) / (nu + dim + 2)) ** (dim * (dim + 1) / 2 - 1)
        return np.sqrt(4 * nu_information(nu, dim) * nu / (nu + dim + 2) * shapes)

    def pdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The density at `nu`."""
        inside = self.unnormalised(np.clip(nu, 1e-100, 1e60), dim) / _jeffreys(dim)[2]
        return np.where(np.asarray(nu) > 0, inside, 0.0)[()]

    def cdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The probability of at most `nu`."""
        log_nu, z, _ = _jeffreys(dim)
        return ndtr(_lookup(np.log(np.maximum(nu, 1e-300)), log_nu, z))[()]

    def at_score(self, z: Array, dim: int) -> Array:
        """The quantile at the standard normal score `z`."""
        log_nu, scores, _ = _jeffreys(dim)
        return np.exp(_lookup(z, scores, log_nu))


@cache
def _jeffreys(dim: int) -> tuple[Array, Array, float]:
    """A grid of log nu, its normal scores, and the normalising constant."""
    log_nu = np.linspace(-120, 80, 40_001)
    density = Jeffreys.unnormalised(np.exp(log_nu), dim) * np.exp(log_nu)
    below = scipy.integrate.cumulative_simpson(density, x=log_nu, initial=0)
    above = scipy.integrate.cumulative_simpson(density[::-1], x=log_nu, initial=0)[::-1]
    keep = np.minimum(below, above) > 1e-20 * below[-1]
    tail = ndtri(np.minimum(below, above)[keep] / below[-1])
    return log_nu[keep], np.where((below < above)[keep], tail, -tail), float(below[-1])


def _lookup(at: Array, x: Array, y: Array) -> Array:
    """Interpolate an increasing table, which runs to infinity beyond its ends."""
    inside = scipy.interpolate.CubicSpline(x, y)(np.clip(at, x[0], x[-1]))
    return np.where(at < x[0], -np.inf, np.where(at > x[-1], np.inf, inside))


@dataclass(frozen=True)
class PenalisedComplexity(ContinuousPrior):
    """An exponential prior on the distance from the Gaussian, on nu > 2. It has no mean.

    The distance is sqrt(2 KL(t || Gaussian)) at equal covariance (Simpson and others).

    Parameters
    ----------
    threshold, probability : float
        Set the rate so that nu is below `threshold` with this `probability`.
    """

    threshold: float = 10.0
    probability: float = 0.2

    def __post_init__(self) -> None:
        if not (2 < self.threshold < np.inf and 0 < self.probability < 1):
            raise DataError("PenalisedComplexity needs threshold > 2 and 0 < probability < 1.")

    @staticmethod
    def distance(nu: float | Array, dim: int = 1) -> Array:
        """The distance from the Gaussian at `nu`."""
        return np.exp(_log_distance(dim)(_log_excess(nu)))[()]

    def rate(self, dim: int = 1) -> float:
        """The rate of the exponential distribution of the distance."""
        return float(-np.log(self.probability) / self.distance(self.threshold, dim))

    def pdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The density at `nu`."""
        x = _log_excess(nu)
        slope = -self.distance(nu, dim) * _log_distance(dim)(x, 1) * np.exp(-x)
        return self.rate(dim) * self.cdf(nu, dim) * slope

    def cdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The probability of at most `nu`."""
        return np.where(np.asarray(nu) > 2, np.exp(-self.rate(dim) * self.distance(nu, dim)), 0.0)[()]

    def at_score(self, z: Array, dim: int) -> Array:
        """The quantile at the standard normal score `z`."""
        spline = _log_distance(dim)
        return 2 + np.exp(_lookup(z, ndtri_exp(-self.rate(dim) * np.exp(spline(spline.x))), spline.x))


def _log_excess(nu: float | Array) -> Array:
    return np.log(np.clip(np.asarray(nu, dtype=float) - 2, np.exp(-40), np.exp(60)))


@cache
def _log_distance(d: int) -> "scipy.interpolate.CubicSpline":
    """Log distance against log(nu - 2). It is nearly straight, and the spline also gives its slope."""
    x = np.linspace(-40, 60, 5001)
    excess = np.exp(x)
    closed = negative_entropy(2 + excess, d) + d / 2 * (np.log(2 * np.pi * np.e) + np.log1p(2 / excess))
    # That closed form cancels at large nu. Its derivative does not: it is integrated from nu = inf instead.
    fine = np.linspace(0, 100, 100_001)
    v = 2 + np.exp(fine)
    slope = d * (d + 2) / (v * (v - 2) * (v + d)) - (v + d) * nu_information(v, d)
    integral = scipy.integrate.cumulative_simpson((slope * np.exp(fine))[::-1], x=fine, initial=0)[::-1]
    kl = np.where(x < 1, closed, np.exp(np.interp(x, fine[:-1], np.log(integral[:-1]))))
    return scipy.interpolate.CubicSpline(x, np.log(2 * kl) / 2)


@dataclass(frozen=True)
class LossBased(NuPrior):
    """Villa and Rubio's prior on nu = 1, ..., nu_max.

    The mass of each value is proportional to exp(KL to its nearest neighbour) - 1: what would be lost
    if it were true and were removed. The neighbour is nu + 1, except for the last two values, which use
    nu - 1.

    Parameters
    ----------
    nu_max : int
        The number of values.
    last : {"t", "gaussian"}
        Whether the last model is a t with `nu_max` degrees of freedom or the Gaussian, nu = inf.
    """

    nu_max: int = 30
    last: str = "t"

    def __post_init__(self) -> None:
        whole_number("nu_max", self.nu_max, 3, 1000)
        one_of("last", self.last, ("t", "gaussian"))

    @property
    def support(self) -> Array:
        """The values of nu, (nu_max,)."""
        return np.append(np.arange(1.0, self.nu_max), self.nu_max if self.last == "t" else np.inf)

    def masses(self, dim: int = 1) -> Array:
        """The mass of each value in `support`, (nu_max,)."""
        nearest = np.append(self.support[1:-1], self.support[-3:-1])
        worth = np.expm1(kl_student_t(self.support, nearest, dim))
        return worth / worth.sum()

    def pmf(self, nu: float | Array, dim: int = 1) -> Array:
        """The mass at `nu`."""
        return (np.asarray(nu)[..., None] == self.support) @ self.masses(dim)

    def cdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The probability of at most `nu`."""
        return (np.asarray(nu)[..., None] >= self.support) @ self.masses(dim)

    def at_score(self, z: Array, dim: int) -> Array:
        """The quantile at the standard normal score `z`."""
        return np.asarray(self.support[np.searchsorted(self.masses(dim).cumsum()[:-1], ndtr(z))])
