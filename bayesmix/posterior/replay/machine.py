"""One compiled loop that replays any tape: a list of instructions over runs of one array of memory."""

import math
from enum import IntEnum, auto
from typing import Annotated

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from ...arrays import Array
from ...numerics.compiling import implements, kernel, typed_kernel
from ...numerics.elementary import exp
from ...numerics.matrices import multiply
from ...numerics.rotations import pull_back, rotate
from ...numerics.signatures import Function, Integers, Matrix, Vector, interface
from ...numerics.special import psi
from ...numerics.vectors import add_up, overwrite

Instructions = Annotated[Array, types.int64[:, ::1]]


class Opcode(IntEnum):
    """What an instruction does. It is a row (code, out, size, a, b, c), and fills `size` slots from `out` on.

    A run is a stretch of consecutive slots, and the operands are the runs that start at a and b. Where more is
    needed, `c` is a length, or the position of some numbers in the tape's `details`.
    """

    ADD, SUBTRACT, MULTIPLY, DIVIDE = auto(), auto(), auto(), auto()
    GATHER = auto()  # the slots whose addresses are the details
    ADD_AT = auto()  # a, with b's run added at the positions that follow its length in the details
    LOOK_UP = auto()  # the entries of a, which is c long, at the positions b, as NumPy counts them
    CHOOSE = auto()  # a where the run at c is not zero, and b elsewhere
    SUM, LARGEST, RUNNING_SUM = auto(), auto(), auto()  # along rows of a, which are c long
    PRODUCT = auto()  # of stacks of matrices, whose lengths are the details
    ROTATE = auto()  # such a stack a, by the angles b
    PULL_BACK = auto()  # to the angles b, from the turned stack and its gradient, which are both in a
    CALL = auto()  # a C function of b arrays: the details are its address, their runs, and their shapes
    POWER, MINIMUM, MAXIMUM, EQUAL, LESS, AT_MOST = auto(), auto(), auto(), auto(), auto(), auto()
    EXP, LOG, LOG1P, SQRT, SINH, COSH = auto(), auto(), auto(), auto(), auto(), auto()
    SIGMOID, SOFTPLUS, LOG_GAMMA, DIGAMMA = auto(), auto(), auto(), auto()
    EXPM1, ABSOLUTE, SIGN, TRUNCATE = auto(), auto(), auto(), auto()


@interface
def call_replay(kernel: Function, instructions: Instructions, details: Integers, memory: Vector) -> None:
    """Call `replay`."""
    kernel(instructions, details, memory)


@implements(call_replay)
def replay(instructions: Array, details: Array, memory: Array) -> None:
    """Follow the `instructions` (n, 6) in order. Nothing is checked: the tape that wrote them knew every size."""
    for s in range(len(instructions)):
        code, start, size = instructions[s, 0], instructions[s, 1], instructions[s, 2]
        out = memory[start : start + size]
        a, b, c = memory[instructions[s, 3] :], memory[instructions[s, 4] :], instructions[s, 5]
        if code == Opcode.ADD:
            for i in range(size):
                out[i] = a[i] + b[i]
        elif code == Opcode.SUBTRACT:
            for i in range(size):
                out[i] = a[i] - b[i]
        elif code == Opcode.MULTIPLY:
            for i in range(size):
                out[i] = a[i] * b[i]
        elif code == Opcode.DIVIDE:
            for i in range(size):
                out[i] = a[i] / b[i]
        elif code == Opcode.EXP:
            for i in range(size):
                out[i] = exp(a[i])
            for i in range(size):
                if abs(a[i]) > 700.0:  # beyond the polynomial's range
                    out[i] = math.exp(a[i])
        elif code == Opcode.GATHER:
            for i in range(size):
                out[i] = memory[np.uint64(details[np.uint64(c + i)])]
        elif code == Opcode.ADD_AT:
            for i in range(size):
                out[i] = a[i]
            for i in range(details[c]):
                out[details[c + 1 + i]] += b[i]
        elif code == Opcode.LOOK_UP:
            for i in range(size):
                out[i] = a[:c][int(b[i])] if -c <= b[i] < c else np.nan
        elif code == Opcode.CHOOSE:
            for i in range(size):
                out[i] = a[i] if memory[c + i] else b[i]
        elif code == Opcode.SUM:
            for i in range(size):
                out[i] = add_up(a[i * c : (i + 1) * c])
        elif code == Opcode.LARGEST:
            for i in range(size):
                out[i] = -np.inf
                for j in range(c):
                    out[i] = _larger(out[i], a[i * c + j])
        elif code == Opcode.RUNNING_SUM:
            for i in range(size):
                out[i] = a[i] + out[i - 1] if i % c else a[i]
        elif code == Opcode.PRODUCT:
            n, rows, inner, columns = details[c], details[c + 1], details[c + 2], details[c + 3]
            left, right = _stack(a, n, rows, inner), _stack(b, n, inner, columns)
            multiply(left, right, _stack(out, n, rows, columns))
        elif code == Opcode.ROTATE:
            n, dim = details[c], details[c + 1]
            rotate(_stack(a, n, dim, dim), _angles(b, n, dim), _stack(out, n, dim, dim))
        elif code == Opcode.PULL_BACK:
            n, dim = details[c], details[c + 1]
            both = _stack(a, 2 * n, dim, dim)
            pull_back(both[:n], _angles(b, n, dim), both[n:], _angles(out, n, dim))
        elif code == Opcode.CALL:
            n_arrays = instructions[s, 4]
            pointers = np.empty(n_arrays, np.int64)
            for i in range(n_arrays):
                pointers[i] = np.int64(memory.ctypes.data) + memory.itemsize * details[c + 1 + i]
            for i in range(size):
                out[i] = 0.0
            _call(details[c], details[c + 1 + n_arrays :], pointers)
        else:
            for i in range(size):
                out[i] = _of_numbers(code, a[i], b[i])


@typed_kernel
def replay_each(
    address: Function,
    instructions: Instructions,
    details: Integers,
    memory: Vector,
    first: int,
    slots: Integers,
    points: Matrix,
    outputs: Matrix,
) -> None:
    """Replay from each of the `points`, which are put in the run at `first`, and keep these `slots` as `outputs`."""
    for t in range(len(points)):
        overwrite(memory[first : first + points.shape[1]], points[t])
        call_replay(address, instructions, details, memory)
        for j in range(slots.size):
            outputs[t, j] = memory[slots[j]]


@kernel
def _of_numbers(code: int, x: float, y: float) -> float:
    if code == Opcode.LOG:
        return math.log(x)
    if code == Opcode.LOG1P:
        return math.log1p(x)
    if code == Opcode.EXPM1:
        return math.expm1(x)
    if code == Opcode.SQRT:
        return math.sqrt(x)
    if code == Opcode.POWER:
        return x**y
    if code == Opcode.MINIMUM:
        return -_larger(-x, -y)
    if code == Opcode.MAXIMUM:
        return _larger(x, y)
    if code == Opcode.EQUAL:
        return 1.0 if x == y else 0.0
    if code == Opcode.LESS:
        return 1.0 if x < y else 0.0
    if code == Opcode.AT_MOST:
        return 1.0 if x <= y else 0.0
    if code == Opcode.SINH:
        return math.sinh(x)
    if code == Opcode.COSH:
        return math.cosh(x)
    if code == Opcode.SIGMOID:
        return 1 / (1 + math.exp(-x))
    if code == Opcode.SOFTPLUS:
        return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
    if code == Opcode.LOG_GAMMA:
        return math.lgamma(x)
    if code == Opcode.DIGAMMA:
        return psi(x, 0)
    if code == Opcode.ABSOLUTE:
        return abs(x)
    if code == Opcode.SIGN:
        return np.sign(x)
    return np.trunc(x)


@kernel
def _larger(x: float, y: float) -> float:
    return y if y > x or math.isnan(y) else x  # NaN if either is


@kernel
def _stack(run: Array, n: int, rows: int, columns: int) -> Array:
    return run[: n * rows * columns].reshape((n, rows, columns))


@kernel
def _angles(run: Array, n: int, dim: int) -> Array:
    return _stack(run, 1, n, dim * (dim - 1) // 2)[0]


@intrinsic
def _call(_: object, address: types.Type, shapes: types.Type, pointers: types.Type) -> tuple:
    # It takes arrays, not their addresses, since Numba frees an array after its last use by name.
    def called(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: tuple) -> None:
        arrays = zip(signature.args[1:], args[1:])
        starts = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        function = ir.FunctionType(ir.VoidType(), [start.type for start in starts])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), starts)

    return types.void(address, shapes, pointers), called
