"""The PyMC half of each family. Importing a half registers it."""

from . import alpha, discrete, elliptical, product

__all__ = ["alpha", "discrete", "elliptical", "product"]
