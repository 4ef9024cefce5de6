"""Fixed signatures, by which kernels call one another at their addresses.

A signature is written as ordinary annotations: numbers, tuples, named tuples, and the aliases here.
"""

from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic, overload

from ..arrays import Array

# Arrays must be contiguous.
Vector = Annotated[Array, types.float64[::1]]
Matrix = Annotated[Array, types.float64[:, ::1]]
Stack = Annotated[Array, types.float64[:, :, ::1]]
Integers = Annotated[Array, types.int64[::1]]
Flags = Annotated[Array, types.boolean[::1]]
FlagMatrix = Annotated[Array, types.boolean[:, ::1]]
# In compiled code, a kernel's address. In Python, any function of the same signature.
Function = Annotated[Any, types.int64]

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.void}


def record_dtype(fields: Any) -> np.dtype:
    """The type of a record that has a named tuple's `fields`, which are all whole numbers or functions."""
    return np.dtype([(name, np.int64) for name in fields._fields])


def records_of(dtype: np.dtype) -> types.Type:
    """Numba's type for a vector of records. Unlike a tuple's, it is the same for any length."""
    return types.Array(from_dtype(dtype), 1, "C")


def as_records(entries: list, dtype: np.dtype) -> Array:
    """Turn named tuples into records for compiled code, with each kernel's address in its place."""
    return np.array([tuple(getattr(x, "address", x) for x in entry) for entry in entries], dtype)


def signature_of(function: Callable) -> Any:
    """Numba's signature for a function, from its annotations."""
    *arguments, result = map(_numba_type, function.__annotations__.values())
    return result(*arguments)


def _numba_type(annotation: Any) -> types.Type:
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if get_origin(annotation) is tuple:
        return types.Tuple([_numba_type(each) for each in get_args(annotation)])
    if hasattr(annotation, "_fields"):
        return types.BaseTuple.from_types(
            list(map(_numba_type, annotation.__annotations__.values())), annotation
        )
    return _NUMBERS[annotation]


def _disowned(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    """The value, with each array in it as a bare view. Numba counts no references to those, or to their slices."""
    if isinstance(kind, types.Array):
        fields = context.make_array(kind)(context, builder, value)
        fields.meminfo = fields.meminfo.type(None)
        return fields._getvalue()
    for place, inner in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        part = _disowned(context, builder, inner, builder.extract_value(value, place))
        value = builder.insert_value(value, part, place)
    return value


@intrinsic
def _borrow(_: object, kind: types.Type) -> tuple:
    return kind(kind), lambda context, builder, _, values: _disowned(context, builder, kind, values[0])


def borrowed[T](argument: T) -> T:
    """A kernel's own argument, whose arrays are then sliced at no cost. No view of them may be returned.

    An array that the kernel made itself is freed after its last use by name, so it needs `kept_until_here` too.
    Each slice of an ordinary array takes two atomic instructions, which were a fifth of a step on a small table.
    """
    return argument


overload(borrowed)(lambda argument: lambda argument: _borrow(argument))
vars(borrowed).update(compiled_as=_borrow)  # which enters its callers' fingerprints


def kept_until_here(owned: object) -> None:
    """Use some arrays for the last time, after all use of their `borrowed` views."""


overload(kept_until_here)(lambda owned: lambda owned: None)


def interface[F: Callable](call: F) -> F:
    """Declare a signature for kernels, by a function that calls its first argument with the others.

    Compiled code passes that function a kernel's address. Python passes it any function, so the source of a caller
    also runs with parts that are not compiled. `compiling.implements` gives a kernel this signature.
    """
    declared = signature_of(call)
    callee = declared.return_type(*declared.args[1:])

    @intrinsic
    def at_address(_: object, address: types.Type, arguments: types.Type) -> tuple:
        def lowered(context: Any, builder: ir.IRBuilder, _: object, values: tuple) -> ir.Value:
            given = values[1]
            if isinstance(
                callee.return_type, types.Number | types.NoneType
            ):  # so no view can outlive the call
                given = _disowned(context, builder, types.Tuple(callee.args), given)
            inputs = [builder.extract_value(given, place) for place in range(len(callee.args))]
            function = ir.FunctionType(context.get_value_type(callee.return_type), [x.type for x in inputs])
            return builder.call(builder.inttoptr(values[0], function.as_pointer()), inputs)

        return callee.return_type(types.int64, types.Tuple(callee.args)), lowered

    overload(call)(lambda address, *arguments: lambda address, *arguments: at_address(address, arguments))
    vars(call).update(signature=callee, compiled_as=at_address)  # these enter its callers' fingerprints
    return call
