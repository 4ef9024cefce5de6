"""The PyMC half of the Gaussian, the t and their log-ratio forms."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...arrays import Array, Params
from ...data.compositions import ilr_basis
from ...errors import DataError
from ...families.elliptical import Elliptical
from ...families.log_ratio import LogRatio
from ...families.student_t import StudentT
from ...tails.density import log_constant
from ...tails.nu_priors import LossBased
from ..nu import SCORES, log_quantiles, nu_at_score
from ..op import MixtureLogLikelihood
from .base import NO_GRID, Half, Tensors


class EllipticalHalf(Half):
    """Normal means, log-normal standard deviations and LKJ correlations, in units of the data's spread."""

    of = Elliptical

    @property
    def dim(self) -> int:
        return self.family.dim(len(self.table.columns))

    @property
    def correlated(self) -> bool:
        return self.family.matrix != "diagonal" and self.dim > 1

    @property
    def tails(self) -> str:
        """How nu enters the model."""
        if not isinstance(self.family, StudentT) or self.family.nu:
            return "fixed"
        if isinstance(self.family.nu_prior, LossBased):
            return "summed"
        return "shared" if self.family.shared_nu or self.model.n_components == 1 else "each"

    def structure(self) -> Hashable:
        return self.family.matrix, self.tails

    def _units(self) -> Array:
        defaults = (
            self.family.to_space(self.reference["mean"])[0],
            np.sqrt(self.family.variances(self.reference)[0]),
        )
        units = np.array(defaults)
        for row, name in zip(units, ("centre", "spread")):
            if (given := getattr(self.family, name)) is not None:
                if np.shape(given) not in ((), row.shape):
                    raise DataError(f"{name} must be one number, or one for each of {self.dim} coordinates.")
                row[:] = given
        return units

    def constants(self) -> Params:
        family = self.family
        result = {
            "units": self._units(),
            "shape_prior": np.array([family.mean_sd, family.sd_log_sd, family.lkj_eta]),
        }
        if self.tails == "fixed":
            nu = np.full(self.model.n_components, getattr(family, "nu", np.inf), dtype=float)
            result["fixed_nu"] = np.array([nu, log_constant(nu, self.dim)])
        elif self.tails != "summed":
            result["nu_quantiles"] = log_quantiles(family.nu_prior, self.dim)
        return result

    def priors(self, constants: Tensors) -> Tensors:
        k, d, family = self.model.n_components, self.dim, self.family
        units, prior = constants["units"], constants["shape_prior"]
        n_matrices = 1 if family.matrix == "tied" else k
        location = units[0] + units[1] * pm.Normal("standard_mean", 0, prior[0], shape=(k, d))
        sd = units[1] * pm.LogNormal("standard_sd", np.log(0.5), prior[1], shape=(n_matrices, d))
        factor, log_diagonal = sd[:, :, None], pt.log(sd)
        if self.correlated:
            correlation, log_rest = _lkj_factor(prior[2], n_matrices, d)
            factor, log_diagonal = factor * correlation, log_diagonal + log_rest
        factor = factor * np.ones((k, 1, 1))
        nu, constant = self._nu(constants)
        mean = location
        if isinstance(family, LogRatio):
            mean = pt.special.softmax(location @ ilr_basis(d + 1), axis=1)
        matrix = factor[:, :, 0] ** 2 if family.matrix == "diagonal" else factor @ factor.mT
        offset = constant - log_diagonal.sum(axis=1)
        theta = pt.concatenate([offset[:, None], nu[:, None], location, factor.reshape((k, -1))], axis=1)
        return {"mean": mean, family.matrix_name: matrix, "nu": nu, "theta": theta}

    def _nu(self, constants: Tensors) -> tuple[Any, Any]:
        """Each component's nu, and the log constant of its density."""
        k, d = self.model.n_components, self.dim
        if self.tails == "summed":
            return pt.zeros(k), pt.zeros(k)
        if self.tails == "fixed":
            return constants["fixed_nu"][0], constants["fixed_nu"][1]
        score = pm.Normal("nu_score", shape=k if self.tails == "each" else 1)
        nu = nu_at_score(score, constants["nu_quantiles"]) * np.ones(k)
        return nu, pt.gammaln((nu + d) / 2) - pt.gammaln(nu / 2) - d / 2 * pt.log(np.pi * nu)

    def summed_out(self) -> tuple[str, Array, Array] | None:
        if self.tails != "summed":
            return None
        return "nu", self.family.nu_prior.support, self.family.nu_prior.masses(self.dim)

    def arrays(self, values: Array) -> Params:
        rows, grid = self.family.prepare(values), NO_GRID
        if discrete := self.summed_out():
            _, nu, masses = discrete
            grid = np.array([nu, np.log(masses) + len(values) * log_constant(nu, self.dim)])
        return {"coordinates": rows.coordinates, "nu_grid": grid, "row_constant": rows.log_jacobian}

    def log_likelihood(self, arrays: Tensors, weights: Any, params: Tensors) -> Any:
        theta = params["theta"][:, 0].inc(pt.log(weights))
        return MixtureLogLikelihood("elliptical")(theta, *arrays.values())[0]

    def start(self, params: Params) -> Params:
        family, (centre, spread) = self.family, self._units()
        n_matrices = 1 if family.matrix == "tied" else len(params["mean"])
        sd = np.sqrt(family.variances(params))[:n_matrices]
        result = {
            "standard_mean": (family.to_space(params["mean"]) - centre) / spread,
            "standard_sd": sd / spread,
        }
        if self.correlated:
            factor = np.linalg.cholesky(params[family.matrix_name][:n_matrices]) / sd[:, :, None]
            row, column = np.tril_indices(self.dim, -1)
            left = (factor**2)[:, :, ::-1].cumsum(axis=2)[:, :, ::-1]
            result["partial_correlation"] = (1 + factor[:, row, column] / np.sqrt(left[:, row, column])) / 2
        if self.tails in ("each", "shared"):
            score = np.interp(np.log(params["nu"]), log_quantiles(family.nu_prior, self.dim), SCORES)
            result["nu_score"] = np.clip(score, -4, 2)[: None if self.tails == "each" else 1]
        return result


def _lkj_factor(eta: Any, n_matrices: int, d: int) -> tuple[Any, Any]:
    """Cholesky factors (n_matrices, d, d) of LKJ(eta) correlations, and the logs of their diagonals.

    Under LKJ the partial correlations of a C-vine are independent Betas. Unlike LKJCholeskyCov they
    batch over components, which keeps the graph small.
    """
    row, column = np.tril_indices(d, -1)
    shape = eta + (d - 2 - column) / 2
    unit = pm.Beta("partial_correlation", shape, shape, shape=(n_matrices, len(row)))
    place = np.zeros((d, d), int)
    place[row, column] = np.arange(len(row))
    partial = (2 * unit - 1)[:, place.ravel()].reshape((n_matrices, d, d)) * np.tri(d, k=-1)
    shrink = 0.5 * pt.log1p(-(partial**2))
    return (partial + np.eye(d)) * pt.exp(shrink.cumsum(axis=2) - shrink), shrink.sum(axis=2)
