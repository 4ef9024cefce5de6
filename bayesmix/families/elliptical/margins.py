"""Gaussian and t components, one column at a time."""

import numpy as np

from ...arrays import Array, Params
from ...parameters import variances
from ..base import Margins
from .borrowing import as_matrices
from .family import Elliptical


def elliptical_margins(family: Elliptical, params: Params, stretch: Array) -> Margins:
    """`stretch` (K,) is half the width of the central 68% of a standard component."""
    mean = params["mean"]
    basis, matrices = family.basis(mean.shape[1]), params[family.matrix_name]
    if len(basis) == basis.shape[1]:
        sd = np.sqrt(variances(matrices)) * stretch[:, None]
        if family.transform:
            below, above = (family.from_space(family.to_space(mean) + side * sd) for side in (-1, 1))
            return Margins(mean, (above - below) / 2, family.to_space(mean), sd**2, np.ones(mean.shape))
        return Margins(mean, sd, mean, sd**2, np.ones(mean.shape))
    of_logs = basis.T @ as_matrices(matrices) @ basis * stretch[:, None, None] ** 2
    jacobian = np.eye(mean.shape[1]) - mean[:, None]  # of each log share in the log parts
    sd = mean * np.sqrt(((jacobian @ of_logs) * jacobian).sum(axis=2))
    return Margins(mean, sd, np.log(mean), of_logs, np.ones(mean.shape))
