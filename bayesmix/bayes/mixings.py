"""The PyMC half of each mixing."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from ..arrays import Params
from ..data.observations import Observations
from ..mixture import Mixture
from .halves.base import Tensor, Tensors
from .simplex import simplex


@dataclass
class ConstantHalf:
    """Weights with a symmetric Dirichlet prior."""

    model: Mixture
    table: Observations

    def lengths(self) -> dict[str, int]:
        """The lengths of the dimensions that only its priors use."""
        return {}

    def constants(self) -> Params:
        """The numbers in its priors."""
        return {"weight_concentration": np.full(self.model.n_components, self.model.weight_concentration)}

    def priors(self, constants: Tensors) -> Tensors:
        """Create its priors in the current model, and return its parameters."""
        return {"weights": simplex("weights", constants["weight_concentration"], ("component",))}

    def start(self, estimate: Params) -> Params:
        """The values of its free variables."""
        return {"weights": estimate["weights"]}

    def arrays(self, table: Observations) -> Params:
        """What it needs of the rows."""
        return {"row_weights": table.counted, "by_row": np.empty((self.model.n_components, 0))}

    def log_weights(self, arrays: Tensors, params: Tensors) -> tuple[Tensor, Tensor]:
        """What all rows share (K,), and what each adds (K, n_rows), which has no columns if it is nothing."""
        return pt.log(params["weights"]), arrays["by_row"]


def mixing_half(model: Mixture, table: Observations) -> ConstantHalf:
    """The half of the mixing that these observations call for."""
    return ConstantHalf(model, table)
