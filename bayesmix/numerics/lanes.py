"""Several floats that the processor adds or multiplies at once.

LLVM vectorises a loop only if it is long, and leaves the rest to scalar code. The loops of a small table or a small
matrix are all short. So their kernels `load` a run of floats, work on it with the usual operators, and `store` it.

A run begins at an `index` of a contiguous array, which is a number or a tuple, and goes along its last axis. Only
its first `count` floats are read or written, and the others load as zero. Nothing checks the array's bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8  # one register of the widest processors; the others take two or four
# Four sums that do not wait for one another, which keeps the processor busy in a loop over rows.
WIDE = 4 * LANES

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FUSED = ["contract"]  # a product and a sum may round once


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"lanes{width}")
        self.width = width


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.width))


def _repeated(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, width), None)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, width), None))


def _place(context: Any, builder: ir.IRBuilder, signature: Any, values: tuple, width: int) -> list[ir.Value]:
    """The address, the alignment and the mask that LLVM's masked loads and stores take."""
    array, index, count = values[:3]
    at = cgutils.unpack_tuple(builder, index) if isinstance(signature.args[1], types.BaseTuple) else [index]
    fields = context.make_array(signature.args[0])(context, builder, array)
    address = cgutils.get_item_pointer(context, builder, signature.args[0], fields, at)
    positions = ir.Constant(ir.VectorType(_INT64, width), list(range(width)))
    return [address, _INT32(8), builder.icmp_signed("<", positions, _repeated(builder, count, width))]


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, arguments: list, flags: tuple = ()) -> ir.Value:
    declared = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, declared, name)
    return builder.call(function, arguments, fastmath=flags)


def _index_of(array: types.Array) -> types.Type:
    if array.layout != "C" or array.dtype != types.float64:
        raise TypeError("Lanes need a contiguous array of floats.")
    return types.int64 if array.ndim == 1 else types.UniTuple(types.int64, array.ndim)


def _loader(width: int) -> Callable:
    def load(_: object, array: types.Array, index: object, count: object) -> tuple:
        def lowered(context: Any, builder: ir.IRBuilder, signature: Any, values: tuple) -> ir.Value:
            zeros = ir.Constant(ir.VectorType(ir.DoubleType(), width), None)
            place = _place(context, builder, signature, values, width)
            return _call(builder, f"llvm.masked.load.v{width}f64.p0", zeros.type, [*place, zeros])

        return _Lanes(width)(array, _index_of(array), types.int64), lowered

    return intrinsic(load)


def _zeros(width: int) -> Callable:
    def zeros(_: object) -> tuple:
        return _Lanes(width)(), lambda *_: ir.Constant(ir.VectorType(ir.DoubleType(), width), None)

    return intrinsic(zeros)


load, load_wide = _loader(LANES), _loader(WIDE)
zeros, zeros_wide = _zeros(LANES), _zeros(WIDE)


@intrinsic
def store(_: object, array: types.Array, index: object, count: object, lanes: _Lanes) -> tuple:
    """Write the first `count` of the `lanes` to the array, from the `index` on."""

    def lowered(context: Any, builder: ir.IRBuilder, signature: Any, values: tuple) -> ir.Value:
        place = _place(context, builder, signature, values, lanes.width)
        # A masked store takes some processors ten times as long, so a full run does without.
        with builder.if_else(builder.icmp_signed(">=", values[2], _INT64(lanes.width))) as (full, partial):
            with full:
                builder.store(values[3], builder.bitcast(place[0], values[3].type.as_pointer()), align=8)
            with partial:
                _call(builder, f"llvm.masked.store.v{lanes.width}f64.p0", ir.VoidType(), [values[3], *place])
        return context.get_dummy_value()

    return types.void(array, _index_of(array), types.int64, lanes), lowered


@intrinsic
def sum_of(_: object, lanes: _Lanes) -> tuple:
    """Add up the lanes."""

    def lowered(_c: object, builder: ir.IRBuilder, _s: object, values: tuple) -> ir.Value:
        name, start = f"llvm.vector.reduce.fadd.v{lanes.width}f64", ir.DoubleType()(-0.0)
        return _call(builder, name, start.type, [start, values[0]], ("reassoc",))

    return types.float64(lanes), lowered


def _define(operation: Callable, instruction: str) -> None:
    """Let an operator take two sets of lanes, or one and a float."""

    def result(left: types.Type, right: types.Type) -> types.Type | None:
        kinds = [each for each in {left, right} if each != types.float64]
        return kinds[0] if len(kinds) == 1 and isinstance(kinds[0], _Lanes) else None

    def lowered(_: object, builder: ir.IRBuilder, signature: Any, values: tuple) -> ir.Value:
        both = [
            _repeated(builder, value, signature.return_type.width) if kind == types.float64 else value
            for kind, value in zip(signature.args, values)
        ]
        return getattr(builder, instruction)(*both, flags=_FUSED)

    type_callable(operation)(lambda _: lambda left, right: result(left, right))  # it must have no annotations
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.float64), (types.float64, _Lanes)):
        lower_builtin(operation, *kinds)(lowered)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
