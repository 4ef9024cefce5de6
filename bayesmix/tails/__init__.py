"""KL between t densities, and priors on the degrees of freedom."""

from . import nu_priors

__all__ = ["nu_priors"]
