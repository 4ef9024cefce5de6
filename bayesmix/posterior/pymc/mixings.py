"""The PyMC half of each mixing."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...arrays import Params
from ...data.observations import Observations
from ...mixing.base import ruled_out
from ...mixing.logit import Logit, PerUnit
from ...mixing.logit_kernels import EFFECT_SD
from ...model.mixture import Mixture
from .algebra import product
from .halves.base import Half, Tensor, Tensors, of_each_row
from .simplex import simplex


@dataclass
class ConstantHalf:
    """Weights with a symmetric Dirichlet prior."""

    model: Mixture
    table: Observations
    pairs: ClassVar[tuple[str, ...]] = ()  # the free variables that hold contrasts for each component

    @property
    def sparse(self) -> bool:
        """Whether the prior empties spare components."""
        return self.model.sparse

    @property
    def contrasts(self) -> tuple[str, ...]:
        """The free variables whose last axis holds contrasts between components."""
        return ("effects",) if self.sparse else ("weights", "effects")

    def lengths(self) -> dict[str, int]:
        """The lengths of the dimensions that only its priors use."""
        return {}

    def constants(self) -> Params:
        """The numbers in its priors."""
        return {"weight_concentration": np.full(self.model.n_components, self.model.weight_concentration)}

    def priors(self, constants: Tensors) -> Tensors:
        """Create its priors in the current model, and return its parameters."""
        return {"weights": simplex("weights", constants["weight_concentration"], ("component",), self.sparse)}

    def start(self, estimate: Params) -> Params:
        """The values of its free variables."""
        return {"weights": estimate["weights"]}

    def arrays(self, table: Observations) -> Params:
        """What it needs of the rows."""
        n_components = self.model.n_components
        by_row = (
            np.empty((n_components, 0)) if table.labels is None else ruled_out(table.labels, n_components)
        )
        return {"row_weights": table.counted, "by_row": np.maximum(by_row, -1e100)}

    def log_weights(self, arrays: Tensors, params: Tensors) -> tuple[Tensor, Tensor]:
        """What all rows share (K,), and what each adds (K, n_rows), which has no columns if it is nothing."""
        return pt.log(params["weights"]), arrays["by_row"]

    def log_likelihood(self, half: Half, arrays: Tensors, params: Tensors) -> Tensor:
        """Terms (n_rows,) that add up to the log-likelihood, with the components of this `half`."""
        return of_each_row(half, arrays, *self.log_weights(arrays, params), params)

    def held_out(self, half: Half, arrays: Tensors, params: Tensors) -> Tensor:
        """Each row's log-likelihood (n_rows,) given all the other rows."""
        return self.log_likelihood(half, arrays, params)


class LogitHalf(ConstantHalf):
    """Effects of a typical change in each term, which are normal and sum to zero over the components."""

    @property
    def scaling(self) -> PerUnit:
        """What takes the coefficients to the effects."""
        return Logit(self.table.recipe.covariates).scaling

    def constants(self) -> Params:
        """The matrix that takes each component's effects to its coefficients."""
        return {"to_coefficients": self.scaling.from_free(np.eye(len(self.scaling.units)))}

    def priors(self, constants: Tensors) -> Tensors:
        """The coefficients are in the covariates' own units."""
        effects = pm.ZeroSumNormal("effects", EFFECT_SD, dims=("term", "component"))
        return {"coefficients": product(effects.T, constants["to_coefficients"])}

    def start(self, estimate: Params) -> Params:
        """The values of its free variables."""
        effects = self.scaling.to_free(estimate["coefficients"])
        return {"effects": (effects - effects.mean(axis=0)).T}

    def arrays(self, table: Observations) -> Params:
        """It needs the terms as well."""
        assert table.design is not None
        labels = np.full(len(table), -1) if table.labels is None else table.labels
        return super().arrays(table._with(labels=labels)) | {
            "design": (table.design + self.scaling.centres).T
        }

    def log_weights(self, arrays: Tensors, params: Tensors) -> tuple[Tensor, Tensor]:
        """The rows share nothing."""
        by_row = pt.special.log_softmax(product(params["coefficients"], arrays["design"]), axis=0)
        return pt.zeros(by_row.shape[:1], "float64"), by_row + arrays["by_row"]
