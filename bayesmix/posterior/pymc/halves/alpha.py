"""The PyMC halves of the Dirichlet and the Dirichlet-multinomial."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ....arrays import Params
from ....em.methods import Settings
from ....em.problem import Problem
from ....em.starts import attempt, hierarchical
from ....families.counts import shrinkage
from ....families.counts.family import DirichletMultinomial
from ....families.dirichlet.family import AlphaFamily, Dirichlet
from ..simplex import simplex, zero_sum, zero_sum_coordinates
from .base import KernelHalf, Tensor, Tensors, located

_MOST_LOG_PRECISION = 23.0  # without a ceiling, heavy tails and identical rows leave the posterior improper


class AlphaHalf[F: AlphaFamily](KernelHalf[F]):
    """alpha = precision times mean, which NUTS finds far easier than alpha itself."""

    @property
    def heavy(self) -> bool:
        return self.family.precision_median is None and self.family.precision_log_sd is None

    def structure(self) -> Hashable:
        return self.kernels, self.heavy, tuple(self.family.component_options())

    def constants(self) -> Params:
        return {
            "precision_prior": self.family.precision_prior(self.reference),
            "mean_concentration": self.family.concentrations(self.table),
        }

    def widened(self, width: float) -> Params:
        constants = self.constants()
        wider = {
            "precision_prior": (constants["precision_prior"].T * [1, width]).T,
            "mean_concentration": constants["mean_concentration"] / width,
        }
        return wider | {name: constants[name] * width for name in constants.keys() & {"tau"}}

    def mean(self, constants: Tensors) -> Tensor:
        return simplex("mean", constants["mean_concentration"], ("component", "part"))

    def precision(self, constants: Tensors) -> Tensor:
        prior = constants["precision_prior"]
        if not self.heavy:
            return pm.LogNormal("precision", prior[0], prior[1], dims="component")
        log_precision = located("log_precision", prior[0], prior[1], True, ("component",))
        return pt.exp(pt.minimum(log_precision, _MOST_LOG_PRECISION))

    def kernel_parameters(self, params: Tensors) -> list[Tensor]:
        return [params["alpha"]]

    def start(self, params: Params) -> Params:
        # A part that a component lacks has its optimum at zero, but its posterior near one row's worth.
        alpha = np.maximum(params["alpha"], 1e-3 / len(self.table))
        precision = alpha.sum(axis=1)
        return {
            "mean": alpha / precision[:, None],
            "precision": precision,
            "log_precision": np.log(precision),
        }


class DirichletHalf(AlphaHalf[Dirichlet]):
    """Each mean has a Dirichlet prior."""

    of = Dirichlet

    def priors(self, constants: Tensors) -> Tensors:
        mean = self.mean(constants)
        return {"alpha": self.precision(constants)[:, None] * mean}


class DirichletMultinomialHalf(AlphaHalf[DirichletMultinomial]):
    """By default the means are shrunk towards the pooled one, as in the point methods."""

    of = DirichletMultinomial

    @property
    def shrunk(self) -> bool:
        return self.family.shrinkage and self.family.mean_concentration is None and not self.family.typical

    def structure(self) -> Hashable:
        return super().structure(), self.shrunk

    @cached_property
    def tau(self) -> float:
        """From one start that needs no seed, so that the prior is the same wherever the model is built."""
        if self.model.n_components == 1:
            return 1.0
        problem = Problem(self.model, self.table, reference=self.reference)
        end = attempt(problem, Settings(), hierarchical, np.random.default_rng(0))
        return 1.0 if end.collapsed else shrinkage.strength(end.estimate.components["alpha"], self.reference)

    def lengths(self) -> dict[str, int]:
        return {"contrast": len(self.table.columns) - 1}

    def constants(self) -> Params:
        if not self.shrunk:
            return super().constants()
        return super().constants() | {
            "log_pooled": np.log(self.reference["alpha"][0]),
            "tau": np.array(self.tau),
        }

    def logits(self, constants: Tensors) -> Tensor:
        if not self.shrunk:
            return pt.log(self.mean(constants))
        deviation = pm.Normal("deviation", 0, constants["tau"], dims=("component", "contrast"))
        return constants["log_pooled"] + zero_sum(deviation)

    def priors(self, constants: Tensors) -> Tensors:
        logits, precision = self.logits(constants), self.precision(constants)[:, None]
        return {"alpha": precision * pt.special.softmax(logits, axis=1)}

    def start(self, params: Params) -> Params:
        deviation = zero_sum_coordinates(shrinkage.deviations(params["alpha"], self.reference))
        return super().start(params) | {"deviation": deviation}
