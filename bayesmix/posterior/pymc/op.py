"""The pass of EM as a PyTensor operation, which gives a mixture's log-likelihood and its gradient."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic as numba_basic
from pytensor.tensor import TensorVariable

from ...arrays import Array
from ...numerics.compiling import Kernel
from . import entries

NO_GRID = np.empty((2, 0))
N_INPUTS, N_DIFFERENTIATED, WEIGHTS = 7, 3, 3  # the last is the position of an input
_STAMP = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]  # PyTensor caches the callers below
_tables: list[Array] = []  # kept alive, since compiled graphs hold only their addresses


class _PassOp(Op):
    """Its inputs begin with the first seven of `entries.Arguments`.

    `entry` is a function of that module, and `kernels` are those that `entries.addresses_of` takes.
    """

    __props__ = ("entry", "kernels")

    def __init__(self, entry: Kernel, kernels: tuple[Kernel, ...]) -> None:
        self.entry, self.kernels = entry, kernels

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list]) -> None:
        """Evaluate outside a compiled graph."""
        for output, value in zip(outputs, _callers(self.entry, self.kernels, True)[type(self)](*inputs)):
            output[0] = value


class MixtureLogLikelihood(_PassOp):
    """Each row's log-likelihood (n,), and the gradients in the first three inputs of their weighted sum."""

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Declare the outputs."""
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        return Apply(self, tensors, [pt.dvector(), *(x.type() for x in tensors[:N_DIFFERENTIATED])])

    def infer_shape(self, *arguments: list) -> list:
        """The outputs are shaped as the weights and as the first three inputs."""
        shapes = arguments[-1]
        return [shapes[WEIGHTS], *shapes[:N_DIFFERENTIATED]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Only the parameters and the offsets are differentiated."""
        return [[place < N_DIFFERENTIATED] * len(node.outputs) for place in range(N_INPUTS)]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        """The gradients usually came with the forward pass."""
        gradients = MixtureGradients(self.entry, self.kernels)(*inputs, cotangents[0], *outputs[1:])
        return [*gradients, *(disconnected_type() for _ in inputs[N_DIFFERENTIATED:])]


class MixtureGradients(_PassOp):
    """The gradients under other row weights. It also takes those, and the gradients of the forward pass."""

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Declare the outputs."""
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        return Apply(self, tensors, [x.type() for x in tensors[:N_DIFFERENTIATED]])

    def infer_shape(self, *arguments: list) -> list:
        """The outputs are shaped as the first three inputs."""
        return arguments[-1][:N_DIFFERENTIATED]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        """Refuse, since leaving the likelihood out would give a wrong Hessian."""
        raise NotImplementedError("The mixture has no second derivatives. Start from a file in models/.")


def _symbol(entry: Kernel, kernels: tuple[Kernel, ...]) -> str:
    """A name for these kernels. Unlike an address it is the same in every process, so its callers can be cached."""
    return f"bayesmix_{hashlib.sha256(repr((entry, kernels)).encode()).hexdigest()[:12]}"


@cache
def _callers(entry: Kernel, kernels: tuple[Kernel, ...], from_python: bool = False) -> dict[type, Callable]:
    symbol, table = _symbol(entry, kernels), entries.addresses_of(kernels)
    _tables.append(table)
    binding.add_symbol(symbol, entry.address)
    binding.add_symbol(f"{symbol}_table", table.ctypes.data)
    function = types.ExternalFunction(
        symbol, types.void(types.CPointer(types.int64), types.CPointer(types.uintp))
    )
    n_addresses = len(table)

    @intrinsic
    def table_address(_: object) -> tuple:
        def lowered(_c: object, builder: ir.IRBuilder, _s: object, _a: object) -> Any:
            variable = ir.GlobalVariable(builder.module, ir.DoubleType(), f"{symbol}_table")
            return builder.ptrtoint(variable, ir.IntType(64))

        return types.uintp(), lowered

    @numba_basic.numba_njit
    def once(
        mixing_params: Array,
        term_params: Array,
        offsets: Array,
        weights: Array,
        rows: Array,
        links: Array,
        grid: Array,
    ) -> tuple:
        # An address keeps no array alive. The caller holds the arguments, and `.ctypes` holds its array.
        pointwise, in_offsets = np.zeros(weights.size), np.zeros(offsets.shape)
        in_mixing, in_terms = np.zeros(mixing_params.size), np.zeros(term_params.size)
        shapes = mixing_params.shape + term_params.shape + offsets.shape + weights.shape
        of_fixed = rows.size, links.size, grid.shape[0], grid.shape[1], n_addresses
        variables = mixing_params.ctypes.data, term_params.ctypes.data, offsets.ctypes.data
        fixed = weights.ctypes.data, rows.ctypes.data, links.ctypes.data, grid.ctypes.data, table_address()
        outputs = pointwise.ctypes.data, in_mixing.ctypes.data, in_terms.ctypes.data, in_offsets.ctypes.data
        function(np.array(shapes + of_fixed).ctypes, np.array(variables + fixed + outputs).ctypes)
        return pointwise, in_mixing, in_terms, in_offsets

    @numba_basic.numba_njit
    def dense_once(inputs: tuple, weights: Array) -> tuple:
        dense = np.ascontiguousarray
        variables = dense(inputs[0]), dense(inputs[1]), dense(inputs[2])
        return once(*variables, dense(weights), dense(inputs[4]), dense(inputs[5]), dense(inputs[6]))

    def forward(*inputs: Array) -> tuple:
        return dense_once(inputs, inputs[WEIGHTS])

    def backward(*inputs: Array) -> tuple:
        weights, wanted, gradients = inputs[WEIGHTS], inputs[N_INPUTS], inputs[-3:]
        ratio = wanted[0] / weights[0] if weights.size and weights[0] else 1.0
        for i in range(weights.size):
            if wanted[i] != ratio * weights[i]:
                return dense_once(inputs, wanted)[1:]
        return scaled(gradients[0], ratio), scaled(gradients[1], ratio), scaled(gradients[2], ratio)

    @numba_basic.numba_njit
    def scaled(gradient: Array, ratio: float) -> Array:
        result = np.empty(gradient.shape)
        for at in np.ndindex(gradient.shape):
            result[at] = ratio * gradient[at]
        return result

    return {
        MixtureLogLikelihood: numba_basic.numba_njit(forward, final_function=from_python),
        MixtureGradients: numba_basic.numba_njit(backward, final_function=from_python),
    }


@numba_basic.register_funcify_and_cache_key(_PassOp)
def _to_numba(op: _PassOp, **_: object) -> tuple[Callable, str]:
    key = f"{_symbol(op.entry, op.kernels)}_{type(op).__name__}_{_STAMP}"
    return _callers(op.entry, op.kernels)[type(op)], key
