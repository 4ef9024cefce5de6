"""Priors on nu that are ordinary distributions, and so the same in any dimension."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # its submodules load on first use, which spares an EM fit a second
from scipy.special import ndtr

from ...arrays import Array
from ...errors import DataError, positive
from ..distributions import SCORES, quantiles_of
from .base import ContinuousPrior, NuPrior


class _Standard(ContinuousPrior):
    @abstractmethod
    def _scipy(self) -> "scipy.stats.distributions.rv_frozen": ...

    def pdf(self, nu: float | Array, dim: int = 1) -> Array:
        return self._scipy().pdf(nu)

    def cdf(self, nu: float | Array, dim: int = 1) -> Array:
        return self._scipy().cdf(nu)

    def at_score(self, z: Array, dim: int) -> Array:
        return np.where(z < 0, self._scipy().ppf(ndtr(z)), self._scipy().isf(ndtr(-z)))


@dataclass(frozen=True)
class Gamma(_Standard):
    """Density proportional to nu ** (shape - 1) exp(-rate nu), on nu > 0 (Juarez and Steel).

    Parameters
    ----------
    shape, rate : float
        The defaults have mean 20.
    """

    shape: float = 2.0
    rate: float = 0.1

    def __post_init__(self) -> None:
        positive("shape", self.shape)
        positive("rate", self.rate)

    def _scipy(self) -> "scipy.stats.distributions.rv_frozen":
        return scipy.stats.gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True)
class Exponential(_Standard):
    """Density proportional to exp(-rate nu), on nu > 0.

    Parameters
    ----------
    rate : float
        One over the mean.
    """

    rate: float = 0.1

    def __post_init__(self) -> None:
        positive("rate", self.rate)

    def _scipy(self) -> "scipy.stats.distributions.rv_frozen":
        return scipy.stats.expon(scale=1 / self.rate)


@dataclass(frozen=True)
class Uniform(_Standard):
    """A flat density. It is not neutral: most of its mass is on nearly Gaussian tails.

    Parameters
    ----------
    lower, upper : float
        The ends of the support.
    """

    lower: float = 1.0
    upper: float = 100.0

    def __post_init__(self) -> None:
        if not 0 <= self.lower < self.upper < np.inf:
            raise DataError(f"Uniform needs 0 <= lower < upper < inf, not {self.lower} and {self.upper}.")

    def _scipy(self) -> "scipy.stats.distributions.rv_frozen":
        return scipy.stats.uniform(self.lower, self.upper - self.lower)


@dataclass(frozen=True, repr=False)
class Tabulated(ContinuousPrior):
    """What a PyMC or SciPy distribution becomes when it is given as a prior on nu, so that a fit can be saved.

    Parameters
    ----------
    name : str
    quantiles : sequence of shape (161,)
        At the standard normal scores -8, -7.9, ..., 8.
    """

    name: str
    quantiles: tuple[float, ...]

    def __post_init__(self) -> None:
        quantiles = np.array(self.quantiles, float)
        if quantiles.shape != SCORES.shape or not (quantiles[0] > 0 and (np.diff(quantiles) >= 0).all()):
            raise DataError(f"quantiles must be {len(SCORES)} positive numbers in rising order.")
        object.__setattr__(self, "quantiles", tuple(quantiles.tolist()))

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def _log_quantile(self) -> "scipy.interpolate.PchipInterpolator":
        return scipy.interpolate.PchipInterpolator(SCORES, np.log(self.quantiles))

    def _score(self, nu: float | Array) -> Array:
        fine = np.linspace(SCORES[0], SCORES[-1], 100 * len(SCORES))
        return np.interp(np.log(np.maximum(nu, 1e-300)), self._log_quantile(fine), fine, -np.inf, np.inf)

    def pdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The density at `nu`."""
        z = self._score(nu)
        slope = self._log_quantile(np.clip(z, SCORES[0], SCORES[-1]), 1) * nu
        return scipy.stats.norm.pdf(z) / np.maximum(slope, 1e-300)

    def cdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The probability of at most `nu`."""
        return ndtr(self._score(nu))

    def at_score(self, z: Array, dim: int) -> Array:
        """The quantile at the standard normal score `z`."""
        return np.exp(self._log_quantile(np.clip(z, SCORES[0], SCORES[-1])))


def as_prior(prior: object) -> NuPrior:
    """One of these priors as it is, or a continuous PyMC or SciPy distribution as a table of its quantiles."""
    if isinstance(prior, NuPrior):
        return prior
    name, quantiles = quantiles_of(prior)
    return Tabulated(name, tuple(quantiles))
