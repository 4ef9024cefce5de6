"""The pass of EM as a PyTensor operation, which gives a mixture's log-likelihood and its gradient."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pytensor.tensor as pt
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, register_jitable
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic as numba_basic
from pytensor.tensor import TensorVariable

from ...arrays import Array
from ...numerics.compiling import Kernel, kernel
from ...numerics.fingerprints import fingerprint
from ...numerics.signatures import Function, interface, kept_until_here
from . import entries

NO_GRID = np.empty((2, 0))
N_INPUTS, N_DIFFERENTIATED, WEIGHTS = 7, 3, 3  # the last is the position of an input
_STAMP = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]  # PyTensor caches the callers below
_tables: dict[str, Array] = {}  # kept alive, since compiled graphs hold only their addresses

Address = Annotated[int, types.uintp]
# That of an entry; and that of the table of `entries.addresses_of`, with its length.
type Addresses = tuple[int, int, int]


@interface
def _call_entry(entry: Function, shapes: Address, pointers: Address) -> None:
    """Call a function of `entries` with the addresses of its two lists."""
    raise NotImplementedError("Only compiled code can call an entry.")


@kernel
def _once(addresses: Addresses, inputs: Sequence[Array], row_weights: Array) -> tuple:
    """The outputs of an entry under these weights."""
    dense = np.ascontiguousarray
    given = dense(inputs[0]), dense(inputs[1]), dense(inputs[2]), dense(row_weights)
    mixing_params, term_params, offsets, weights = given
    rows, links, grid = dense(inputs[4]), dense(inputs[5]), dense(inputs[6])
    pointwise, in_offsets = np.zeros(weights.size), np.zeros(offsets.shape)
    in_mixing, in_terms = np.zeros(mixing_params.size), np.zeros(term_params.size)
    of_variables = mixing_params.shape + term_params.shape + offsets.shape + weights.shape
    shapes = np.array((*of_variables, rows.size, links.size, *grid.shape, addresses[2]))
    variables = mixing_params.ctypes.data, term_params.ctypes.data, offsets.ctypes.data
    fixed = weights.ctypes.data, rows.ctypes.data, links.ctypes.data, grid.ctypes.data, np.uintp(addresses[1])
    outputs = pointwise.ctypes.data, in_mixing.ctypes.data, in_terms.ctypes.data, in_offsets.ctypes.data
    pointers = np.array(variables + fixed + outputs)
    _call_entry(addresses[0], shapes.ctypes.data, pointers.ctypes.data)
    kept_until_here((given, rows, links, grid, shapes, pointers))  # an address keeps no array alive
    return pointwise, in_mixing, in_terms, in_offsets


@register_jitable
def _forward(addresses: Addresses, inputs: Sequence[Array]) -> tuple:
    return _once(addresses, inputs[:N_INPUTS], inputs[WEIGHTS])


@register_jitable
def _backward(addresses: Addresses, inputs: Sequence[Array]) -> tuple:
    weights, wanted, gradients = inputs[WEIGHTS], inputs[N_INPUTS], inputs[-3:]
    ratio = wanted[0] / weights[0] if weights.size and weights[0] else 1.0
    for i in range(weights.size):
        if wanted[i] != ratio * weights[i]:
            return _once(addresses, inputs[:N_INPUTS], wanted)[1:]
    return _scaled(gradients[0], ratio), _scaled(gradients[1], ratio), _scaled(gradients[2], ratio)


@register_jitable
def _scaled(gradient: Array, ratio: float) -> Array:
    result = np.empty(gradient.shape)
    for at in np.ndindex(gradient.shape):
        result[at] = ratio * gradient[at]
    return result


class _PassOp(Op):
    """Its inputs begin with the first seven of `entries.Arguments`.

    `entry` is a function of that module, and `kernels` are those that `entries.addresses_of` takes.
    """

    __props__ = ("entry", "kernels")
    evaluate: Callable[[Addresses, Sequence[Array]], tuple]

    def __init__(self, entry: Kernel, kernels: tuple[Kernel, ...]) -> None:
        self.entry, self.kernels = entry, kernels

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list]) -> None:
        """Evaluate outside a compiled graph."""
        table = entries.addresses_of(self.kernels)
        addresses = self.entry.address, table.ctypes.data, len(table)
        for output, value in zip(outputs, self.evaluate(addresses, tuple(inputs))):
            output[0] = value


class MixtureLogLikelihood(_PassOp):
    """Each row's log-likelihood (n,), and the gradients in the first three inputs of their weighted sum."""

    evaluate = staticmethod(_forward)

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

    evaluate = staticmethod(_backward)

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


@numba_basic.register_funcify_and_cache_key(_PassOp)
def _to_numba(op: _PassOp, **_: object) -> tuple[Callable, str]:
    # Unlike an address a symbol is the same in every process, so its callers can be cached.
    symbol = f"bayesmix_{hashlib.sha256(repr((op.entry, op.kernels)).encode()).hexdigest()[:12]}"
    table = _tables.setdefault(symbol, entries.addresses_of(op.kernels))
    binding.add_symbol(symbol, op.entry.address)
    binding.add_symbol(f"{symbol}_table", table.ctypes.data)
    entry_address, table_address = _address_of(symbol), _address_of(f"{symbol}_table")
    evaluate, n_addresses = op.evaluate, len(table)

    @numba_basic.numba_njit
    def evaluated(*inputs: Array) -> tuple:
        return evaluate((entry_address(), table_address(), n_addresses), inputs)

    return evaluated, f"{symbol}_{type(op).__name__}_{_STAMP}_{fingerprint(_once)}"


def _address_of(symbol: str) -> Callable[[], int]:
    def lowered(_c: object, builder: ir.IRBuilder, _s: object, _a: object) -> Any:
        return builder.ptrtoint(ir.GlobalVariable(builder.module, ir.DoubleType(), symbol), ir.IntType(64))

    return intrinsic(lambda _: (types.int64(), lowered))
