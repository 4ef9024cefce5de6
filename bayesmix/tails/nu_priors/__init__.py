"""Priors on the degrees of freedom of a t.

Every prior has ``pdf`` (``pmf`` if discrete), ``cdf``, ``quantile`` and ``draw``. Each takes the data's
dimension as ``dim``, which a fit supplies by itself.
"""

from .base import PRIORS as PRIORS
from .base import NuPrior
from .derived import Jeffreys, LossBased, PenalisedComplexity
from .standard import Exponential, Gamma, Tabulated, Uniform
from .standard import as_prior as as_prior

__all__ = [
    "Exponential",
    "Gamma",
    "Jeffreys",
    "LossBased",
    "NuPrior",
    "PenalisedComplexity",
    "Tabulated",
    "Uniform",
]
