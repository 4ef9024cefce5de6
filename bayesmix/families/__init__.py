"""The family protocol and the built-in families. Importing a family registers its name."""

from .counts.family import DirichletMultinomial
from .dirichlet.family import Dirichlet
from .discrete.categorical import Categorical
from .discrete.events import NegativeBinomial, Poisson
from .elliptical.gaussian import Gaussian
from .elliptical.log_ratio import LogisticNormal, LogisticT
from .elliptical.student_t import StudentT
from .product import Product

__all__ = [
    "Categorical",
    "Dirichlet",
    "DirichletMultinomial",
    "Gaussian",
    "LogisticNormal",
    "LogisticT",
    "NegativeBinomial",
    "Poisson",
    "Product",
    "StudentT",
]
