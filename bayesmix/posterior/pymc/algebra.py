"""Products and inverses of small matrices, as plain loops. PyTensor's own take most of a minute to compile."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic as numba_basic
from pytensor.tensor import TensorVariable as Tensor

from ...arrays import Array
from ...numerics.fingerprints import fingerprint
from ...numerics.matrices import invert, multiply


class Product(Op):
    """Of matrices (n, a, b) and (n, b, c)."""

    __props__ = ()
    gufunc_signature = "(n,a,b),(n,b,c)->(n,a,c)"

    def make_node(self, left: Tensor, right: Tensor) -> Apply:
        shape = (*left.type.shape[:2], right.type.shape[2])
        return Apply(self, [left, right], [pt.tensor(dtype="float64", shape=shape)])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list]) -> None:
        outputs[0][0] = inputs[0] @ inputs[1]

    def infer_shape(self, *arguments: list) -> list:
        left, right = arguments[-1]
        return [(left[0], left[1], right[2])]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        (left, right), (wanted,) = inputs, cotangents
        return [self(wanted, right.mT), self(left.mT, wanted)]


class Inverse(Op):
    """Inverses (n, d, d) and log determinants (n,), of matrices whose symmetric parts are positive definite."""

    __props__ = ()
    gufunc_signature = "(n,d,d)->(n,d,d),(n)"

    def make_node(self, matrices: Tensor) -> Apply:
        return Apply(self, [matrices], [matrices.type(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list]) -> None:
        outputs[0][0], outputs[1][0] = np.linalg.inv(inputs[0]), np.linalg.slogdet(inputs[0])[1]

    def infer_shape(self, *arguments: list) -> list:
        (shape,) = arguments[-1]
        return [shape, shape[:1]]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        transposed, (of_inverse, of_log), gradient = outputs[0].mT, cotangents, 0
        if not isinstance(of_inverse.type, DisconnectedType):
            gradient -= product(product(transposed, of_inverse), transposed)
        if not isinstance(of_log.type, DisconnectedType):
            gradient += of_log[:, None, None] * transposed
        return [gradient]


inverse = Inverse()


def product(left: Tensor | Array, right: Tensor | Array) -> Tensor:
    """``left @ right``, for two matrices or two stacks of as many."""
    left, right = pt.as_tensor(left), pt.as_tensor(right)
    return Product()(left, right) if left.ndim == 3 else Product()(left[None], right[None])[0]


@numba_basic.numba_njit
def _multiplied(left: Array, right: Array) -> Array:
    result = np.empty((left.shape[0], left.shape[1], right.shape[2]))
    multiply(left, np.ascontiguousarray(right), result)
    return result


@numba_basic.numba_njit
def _inverted(matrices: Array) -> tuple[Array, Array]:
    result, log_determinants = np.empty(matrices.shape), np.empty(len(matrices))
    invert(matrices, result, log_determinants)
    return result, log_determinants


@numba_basic.register_funcify_and_cache_key(Product)
def _product_in_numba(op: Op, **_: object) -> tuple[Callable, str]:
    return _multiplied, f"bayesmix_product_{fingerprint(_multiplied)}"


@numba_basic.register_funcify_and_cache_key(Inverse)
def _inverse_in_numba(op: Op, **_: object) -> tuple[Callable, str]:
    return _inverted, f"bayesmix_inverse_{fingerprint(_inverted)}"
