"""The compiled kernels as a PyTensor operation."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from llvmlite import binding
from numba import types
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic as numba_basic
from pytensor.raise_op import Assert

from ..arrays import Array
from . import gradients

_EVEN = Assert(
    "The mixture's gradient is that of the plain sum over rows. To weight rows, start from models/."
)
_CALL_VERSION = 1  # raise it when `call` changes, or PyTensor will load the old one from its cache


class MixtureLogLikelihood(Op):
    """Each row's log-likelihood (n,) and the gradient (K, m) of their sum, from a kernel in `gradients`.

    The inputs are the kernel's `theta` and two data arrays, then a constant (n,) for each row.
    """

    __props__ = ("kernel",)

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel

    def make_node(self, *inputs: Any) -> Any:
        """Declare the outputs."""
        return Apply(self, [pt.as_tensor(x, dtype="float64") for x in inputs], [pt.dvector(), pt.dmatrix()])

    def infer_shape(self, *arguments: Any) -> Any:
        """They are shaped as the constants and as `theta`."""
        shapes = arguments[-1]
        return [shapes[3], shapes[0]]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Evaluate outside a compiled graph."""
        outputs[0][0], outputs[1][0] = _caller(self.kernel, from_python=True)(*inputs)

    def connection_pattern(self, node: Any) -> Any:
        """Only the log-likelihood is differentiated, and only in `theta`."""
        return [[True, False], *[[False, False]] * 3]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        """The gradient came with the forward pass."""
        by_row = cotangents[0]
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("The mixture has no second derivatives. Start from a file in models/.")
        gradient = _EVEN(by_row[0], pt.eq(by_row, by_row[0]).all()) * outputs[1]
        return [gradient, *(disconnected_type() for _ in inputs[1:])]


@cache
def _caller(kernel: str, from_python: bool = False) -> Callable[..., tuple[Array, Array]]:
    # A named symbol, unlike an address, is the same in every process, so the caller can be cached.
    symbol = f"bayesmix_{kernel}"
    binding.add_symbol(symbol, gradients.compiled(getattr(gradients, kernel)).address)
    function = types.ExternalFunction(symbol, gradients.SIGNATURE)

    def call(theta: Array, rows: Array, grid: Array, constant: Array) -> tuple[Array, Array]:
        theta, rows, grid = (
            np.ascontiguousarray(theta),
            np.ascontiguousarray(rows),
            np.ascontiguousarray(grid),
        )
        pointwise, gradient = constant.copy(), np.zeros(theta.shape)
        sizes = np.array([*theta.shape, pointwise.size, *rows.shape, grid.shape[1]])
        function(sizes.ctypes, theta.ctypes, rows.ctypes, grid.ctypes, pointwise.ctypes, gradient.ctypes)
        return pointwise, gradient

    return numba_basic.numba_njit(call, final_function=from_python)


@numba_basic.register_funcify_and_cache_key(MixtureLogLikelihood)
def _to_numba(op: MixtureLogLikelihood, **_: Any) -> Any:
    return _caller(op.kernel), f"bayesmix_{op.kernel}_{_CALL_VERSION}"
