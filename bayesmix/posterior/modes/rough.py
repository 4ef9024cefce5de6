"""A rough mass for a mode that has too few draws for a bridge."""

import numpy as np

from ...arrays import Array
from ...draws.convergence import ess_of_mean
from .peaks import Density


def rough_log_mass(density: Density, points: Array) -> tuple[float, float]:
    """The log mass of the mode that these draws (n, n_dim) are from, and its Monte Carlo error.

    A log mass is the mean log density plus the entropy, which is taken as that of independent Gaussians. A
    coordinate's draws give its marginal scale, which is too wide, and its gradients give its conditional scale,
    which is too narrow. In their geometric mean, the errors from weak correlations cancel.
    """
    levels, gradients = density(points)
    with np.errstate(all="ignore"):
        entropy = np.log(2 * np.pi * np.e * points.std(axis=0) / gradients.std(axis=0)).sum() / 2
        return levels.mean() + entropy, levels.std() / np.sqrt(ess_of_mean(levels[None]))
