"""Coordinates for numbers that sum to zero, and Dirichlet variables on them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor

from ...arrays import Array

_TOTAL_SD = (
    0.1  # of the log of the unnormalised parts' sum. Any value is exact, and a wide one bends the ridge.
)
_LEAST_PART = 1e-200  # a sparse prior reaches parts that would underflow to zero


def zero_sum(free: Tensor) -> Tensor:
    """Vectors (..., n) that sum to zero, from coordinates (..., n - 1) with the same lengths.

    The basis is that of a Householder reflection, which costs O(n). PyMC's own coordinates for a simplex make
    the last part minus the sum of the rest, which ties them all together.
    """
    full = _with_last(free)
    return full - full.mean(axis=-1, keepdims=True)


def _with_last(free: Tensor) -> Tensor:
    root = pt.sqrt(free.shape[-1] + np.float64(1))
    return pt.concatenate([free, -free.sum(axis=-1, keepdims=True) / (root + 1)], axis=-1)


def zero_sum_values(free: Array) -> Array:
    """`zero_sum`, for arrays."""
    last = -free.sum(axis=-1, keepdims=True) / (np.sqrt(free.shape[-1] + 1) + 1)
    full = np.concatenate([free, last], axis=-1)
    return full - full.mean(axis=-1, keepdims=True)


def zero_sum_coordinates[T: (Array, Tensor)](values: T) -> T:
    """The inverse of `zero_sum`, after centring the `values` (..., n)."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred[..., :-1] - centred[..., -1, None] / (values.shape[-1] ** np.float64(0.5) + 1)


class Reflected(Transform):
    """Isometric log-ratios, in the coordinates of `zero_sum`."""

    name = "ilr"
    ndim_supp = 1

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """From the simplex to the coordinates."""
        return zero_sum_coordinates(pt.log(value))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """From the coordinates to the simplex."""
        return pt.special.softmax(_with_last(value), axis=-1)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """The log Jacobian of `backward`."""
        return pt.log(self.backward(value)).sum(axis=-1) + pt.log(value.shape[-1] + np.float64(1)) / 2


class Compressed(Transform):
    """The inverse sinh of each part's log, for a Dirichlet variable with a concentration below 1.

    The log of an empty part ranges over hundreds, and then meets the data within a unit or two: no one step size
    suits both. Here both are of order one. There is a coordinate for each part, so that an empty one moves no
    other; the spare degree of freedom is the parts' total, which has a lognormal density of its own.
    """

    name = "asinhlog"  # PyMC cuts a variable's name at the last underscore
    ndim_supp = 1

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """From the simplex to the coordinates, at a total of 1."""
        return pt.arcsinh(pt.log(value + _LEAST_PART))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """From the coordinates to the simplex."""
        return pt.special.softmax((pt.exp(value) - pt.exp(-value)) / 2, axis=-1) + _LEAST_PART

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """The log Jacobian of `backward`, with the density of the total."""
        logs, derivatives = (pt.exp(value) - pt.exp(-value)) / 2, (pt.exp(value) + pt.exp(-value)) / 2
        exact, floored = pt.special.log_softmax(logs, axis=-1), pt.log(self.backward(value))
        log_total = (logs - exact).mean(axis=-1)
        of_total = -((log_total / _TOTAL_SD) ** 2) / 2 - np.log(_TOTAL_SD * np.sqrt(2 * np.pi))
        # The Dirichlet density sees the floored parts, and this gives back what it misses.
        missed = inputs[-1] * (exact - floored)
        return (floored + missed + pt.log(derivatives)).sum(axis=-1) + of_total


def simplex(name: str, concentration: Tensor, dims: tuple[str, ...], sparse: bool = False) -> Tensor:
    """A Dirichlet variable in the current model. `concentration` is a vector along the last of the `dims`."""
    return pm.Dirichlet(
        name, concentration, dims=dims, default_transform=Compressed() if sparse else Reflected()
    )
