"""The family protocol and the built-in families. Importing a family registers its name."""

from . import dirichlet, dirichlet_multinomial, gaussian, log_ratio, student_t

__all__ = ["dirichlet", "dirichlet_multinomial", "gaussian", "log_ratio", "student_t"]
