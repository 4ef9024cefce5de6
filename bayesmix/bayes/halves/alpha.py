"""The PyMC halves of the Dirichlet and the Dirichlet-multinomial."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...arrays import Array, Params
from ...families.dirichlet import Dirichlet
from ...families.dirichlet_multinomial import DirichletMultinomial
from ..op import MixtureLogLikelihood
from ..simplex import simplex
from .base import NO_GRID, Half, Tensors


class AlphaHalf(Half):
    """alpha = precision times mean, which NUTS finds far easier than alpha itself."""

    def structure(self) -> Hashable:
        return None

    def constants(self) -> Params:
        median = self.family.precision_median or 3 * self.reference["alpha"].sum()
        return {
            "alpha_prior": np.array(
                [self.family.mean_concentration, np.log(median), self.family.precision_log_sd]
            )
        }

    def priors(self, constants: Tensors) -> Tensors:
        prior, shape = constants["alpha_prior"], (self.model.n_components, len(self.table.columns))
        mean = simplex("mean", prior[0], shape, dims=("component", "part"))
        precision = pm.LogNormal("precision", prior[1], prior[2], shape=shape[0], dims="component")
        return {"alpha": precision[:, None] * mean}

    def start(self, params: Params) -> Params:
        # A part that a component lacks has its optimum at zero, but its posterior near one row's worth.
        alpha = np.maximum(params["alpha"], 1e-3 / len(self.table))
        return {"mean": alpha / alpha.sum(axis=1, keepdims=True), "precision": alpha.sum(axis=1)}


class DirichletHalf(AlphaHalf):
    """The Dirichlet's log density is linear in the log parts."""

    of = Dirichlet

    def arrays(self, values: Array) -> Params:
        rows = self.family.prepare(values)
        return {"log_parts": rows, "row_constant": -rows.sum(axis=0)}

    def log_likelihood(self, arrays: Tensors, weights: Any, params: Tensors) -> Any:
        alpha = params["alpha"]
        offset = pt.log(weights) + pt.gammaln(alpha.sum(axis=1)) - pt.gammaln(alpha).sum(axis=1)
        theta = pt.concatenate([offset[:, None], alpha], axis=1)
        return MixtureLogLikelihood("linear")(theta, arrays["log_parts"], NO_GRID, arrays["row_constant"])[0]


class DirichletMultinomialHalf(AlphaHalf):
    """Each distinct (column, count) pair is evaluated once, and the kernel adds them up by row."""

    of = DirichletMultinomial

    def arrays(self, values: Array) -> Params:
        cells = self.family.prepare(values)
        row, cell = cells.incidence.tocoo().coords
        return {
            "cell_column": cells.column,
            "cell_reads": cells.reads,
            "entries": np.array([row, cell + 1], dtype=float),
            "row_constant": cells.constant,
        }

    def log_likelihood(self, arrays: Tensors, weights: Any, params: Tensors) -> Any:
        column = arrays["cell_column"]
        alpha = pt.concatenate([params["alpha"], params["alpha"].sum(axis=1, keepdims=True)], axis=1)
        rising = pt.gammaln(alpha[:, column] + arrays["cell_reads"]) - pt.gammaln(alpha)[:, column]
        signed = pt.where(column < len(self.table.columns), rising, -rising)
        theta = pt.concatenate([pt.log(weights)[:, None], signed], axis=1)
        return MixtureLogLikelihood("tabulated")(theta, arrays["entries"], NO_GRID, arrays["row_constant"])[0]
