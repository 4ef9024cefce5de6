"""Dirichlet variables on coordinates that suit NUTS."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform


class Reflected(Transform):
    """Isometric log-ratios, in the basis that a Householder reflection gives in O(parts).

    PyMC's own coordinates make the last part minus the sum of the rest, which ties them all together.
    """

    name = "ilr"
    ndim_supp = 1

    def __init__(self, n_parts: int) -> None:
        self.root = float(np.sqrt(n_parts))

    def forward(self, value: Any, *inputs: Any) -> Any:
        """From the simplex to the coordinates."""
        centred = pt.log(value) - pt.log(value).mean(axis=-1, keepdims=True)
        return centred[..., :-1] - centred[..., -1:] / (self.root + 1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        """From the coordinates to the simplex."""
        last = -value.sum(axis=-1, keepdims=True) / (self.root + 1)
        return pt.special.softmax(pt.concatenate([value, last], axis=-1), axis=-1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """The log Jacobian of `backward`."""
        return pt.log(self.backward(value)).sum(axis=-1) + np.log(self.root)


def simplex(name: str, concentration: Any, shape: tuple[int, ...], dims: Any) -> Any:
    """A symmetric Dirichlet variable in the current model."""
    return pm.Dirichlet(
        name, concentration * np.ones(shape), dims=dims, default_transform=Reflected(shape[-1])
    )
