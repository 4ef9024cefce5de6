"""What a prior on nu must supply, and the registry of their names."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...arrays import Array, Seed
from ...errors import DataError, settle_seed, whole_number

PRIORS: dict[str, type["NuPrior"]] = {}


@dataclass(frozen=True)
class NuPrior(ABC):
    """A prior on nu. Methods take scalars or arrays, and return the same shape."""

    def __init_subclass__(cls) -> None:
        PRIORS[cls.__name__] = cls  # so that a saved fit can name its prior

    @abstractmethod
    def cdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The probability of at most `nu`."""

    @abstractmethod
    def at_score(self, z: Array, dim: int) -> Array:
        """The quantile at the standard normal score `z`, which resolves both tails."""

    def quantile(self, q: float | Array, dim: int = 1) -> Array:
        """The value of nu with probability `q` at or below it."""
        if not ((np.asarray(q) >= 0) & (np.asarray(q) <= 1)).all():
            raise DataError(f"q must be between 0 and 1, not {q!r}.")
        return self.at_score(np.asarray(ndtri(q)), whole_number("dim", dim))[()]

    def draw(self, size: int, dim: int = 1, random_seed: Seed = None) -> Array:
        """Independent draws, of shape (size,)."""
        return self.quantile(np.random.default_rng(settle_seed(random_seed)).random(size), dim)


class ContinuousPrior(NuPrior):
    """A prior with a density."""

    @abstractmethod
    def pdf(self, nu: float | Array, dim: int = 1) -> Array:
        """The density at `nu`."""
