"""A PyTensor graph as a tape. Tracing one takes milliseconds, where compiling it takes most of a minute.

Whatever depends only on known arrays is worked out at once. Each other operation has a rule here.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce, singledispatch

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import basic, subtensor
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.type import discrete_dtypes

from ...arrays import Array
from ..pymc import entries
from ..pymc.algebra import AngleGradients, Product, Rotated
from ..pymc.op import N_INPUTS, WEIGHTS, MixtureGradients, MixtureLogLikelihood
from .machine import Opcode
from .tape import Placeholder, Program, Tape, Value, rearranged

type _Values = Sequence[Value]

_DIRECT = {ps.Add: Opcode.ADD, ps.Sub: Opcode.SUBTRACT, ps.Mul: Opcode.MULTIPLY, ps.TrueDiv: Opcode.DIVIDE}
_DIRECT |= {ps.Pow: Opcode.POWER, ps.Minimum: Opcode.MINIMUM, ps.Maximum: Opcode.MAXIMUM}
_DIRECT |= {ps.EQ: Opcode.EQUAL, ps.LT: Opcode.LESS, ps.LE: Opcode.AT_MOST}
_DIRECT |= {ps.Exp: Opcode.EXP, ps.Log: Opcode.LOG, ps.Log1p: Opcode.LOG1P, ps.Sqrt: Opcode.SQRT}
_DIRECT |= {ps.Sinh: Opcode.SINH, ps.Cosh: Opcode.COSH, ps.Abs: Opcode.ABSOLUTE, ps.Sign: Opcode.SIGN}
_DIRECT |= {ps.Sigmoid: Opcode.SIGMOID, ps.Softplus: Opcode.SOFTPLUS}
_DIRECT |= {ps.GammaLn: Opcode.LOG_GAMMA, ps.Psi: Opcode.DIGAMMA, ps.Expm1: Opcode.EXPM1}
_ON_TRUTHS = {ps.AND: Opcode.MINIMUM, ps.Mul: Opcode.MINIMUM, ps.OR: Opcode.MAXIMUM}
_MIRRORED = {ps.GT: Opcode.LESS, ps.GE: Opcode.AT_MOST}
# These only pick among their inputs, or compare them, so they give the same in every type.
_PICKING = {ps.Second, ps.Switch, ps.Clip, ps.Minimum, ps.Maximum, ps.EQ, ps.LT, ps.LE, ps.IsInf, *_MIRRORED}


class NoRule(Exception):
    """The graph has an operation that a tape cannot hold."""


def record(
    shapes: dict[Variable, Sequence[int]], known: dict[Variable, Array], outputs: Sequence[Variable]
) -> Program:
    """A graph as a program, or NoRule.

    Parameters
    ----------
    shapes : dict from variable to shape
        The program's inputs, in order.
    known : dict from variable to array
        The graph's other inputs, which the program holds as constants.
    outputs : sequence of variables
    """
    tape = Tape()
    inputs = {variable: tape.blank(shape) for variable, shape in shapes.items()}
    return tape.finished(list(inputs.values()), _traced(tape, {**known, **inputs}, outputs))


def _traced(tape: Tape, inputs: dict[Variable, Value], outputs: Sequence[Variable]) -> _Values:
    """Write on the tape the instructions from these `inputs` to the `outputs`, and return those."""
    known = dict(inputs)

    def value(variable: Variable) -> Value:
        return np.asarray(variable.data) if isinstance(variable, Constant) else known[variable]

    for node in toposort(outputs, blockers=inputs):
        values = [value(variable) for variable in node.inputs]
        if isinstance(node.op, OpFromGraph):
            results = _traced(tape, dict(zip(node.op.fgraph.inputs, values)), node.op.fgraph.outputs)
        elif any(isinstance(argument, Placeholder) for argument in values):
            results = _rule(node.op, node, tape, values)
        else:
            results = _performed(node, values)
        known.update(zip(node.outputs, results, strict=True))
    return [value(variable) for variable in outputs]


def _performed(node: Apply, values: _Values) -> list[Array]:
    storage: list[list] = [[None] for _ in node.outputs]
    try:
        with np.errstate(all="ignore"):  # the branch of a switch that is not taken may well be NaN
            node.op.perform(node, values, storage)
    except NotImplementedError:  # it has only a compiled form
        raise NoRule(node) from None
    return [np.asarray(result) for (result,) in storage]


def _known(node: Apply, values: _Values) -> list[Array]:
    if any(isinstance(value, Placeholder) for value in values):
        raise NoRule(node)
    return [np.asarray(value) for value in values]


def _require_wide(node: Apply) -> None:
    """Refuse arithmetic that would round, wrap or saturate otherwise than in a tape's float64 slots."""
    dtype = node.outputs[0].dtype
    on_whole_numbers = all(variable.dtype in discrete_dtypes for variable in node.inputs)
    if not (dtype == "float64" or (dtype == "int64" and on_whole_numbers)):
        raise NoRule(node)


def _require_declared(node: Apply, place: int, given: Sequence[int], shape: Sequence[int]) -> None:
    """Refuse to stretch an input along an axis that is not declared to have length 1. Its gradient would be wrong."""
    declared = node.inputs[place].type.broadcastable
    if any(n != wanted and not may for n, wanted, may in zip(given[::-1], shape[::-1], declared[::-1])):
        raise NoRule(node)


@singledispatch
def _rule(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    raise NoRule(node)


@_rule.register(Shape | Shape_i)
def _measured(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    return _performed(node, [tape.addresses(values[0])])


@_rule.register(DimShuffle | Reshape | SpecifyShape | basic.Split | subtensor.Subtensor)
def _moved(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    others = [value if value.dtype != object else value[()] for value in _known(node, values[1:])]
    return [Placeholder(addresses) for addresses in _performed(node, [tape.addresses(values[0]), *others])]


@_rule.register(subtensor.AdvancedSubtensor)
def _indexed(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    table, positions = values[:2]
    is_mask = node.inputs[1].dtype == "bool"  # its result has no known shape
    if isinstance(positions, Placeholder) and len(table.shape) == 1 and not is_mask:
        runs = tape.run(table), tape.run(positions)
        return [tape.emit(Opcode.LOOK_UP, positions.shape, *runs, table.shape[0])]
    return _moved(op, node, tape, values)


@_rule.register(basic.Join)
def _joined(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    return [Placeholder(np.concatenate([tape.addresses(value) for value in values], op.axis))]


@_rule.register(basic.MakeVector)
def _listed(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    return [Placeholder(np.stack([tape.addresses(value) for value in values]))]


@_rule.register(basic.Alloc)
def _repeated(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    shape = [int(n) for n in _known(node, values[1:])]
    _require_declared(node, 0, values[0].shape, shape)
    return [Placeholder(np.broadcast_to(tape.addresses(values[0]), shape))]


@_rule.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _changed(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    _require_wide(node)
    whole, part = values[:2]
    index = tuple(subtensor.unflatten_index_variables(_known(node, values[2:]), op.idx_list))
    positions = np.arange(math.prod(whole.shape)).reshape(whole.shape)[index]
    _require_declared(node, 1, part.shape, positions.shape)
    if op.set_instead_of_inc:
        addresses = tape.addresses(whole).copy()
        addresses[index] = tape.addresses(part)
        return [Placeholder(addresses)]
    if getattr(op, "ignore_duplicates", False) and np.unique(positions).size < positions.size:
        raise NoRule(node)
    runs = tape.run(whole), tape.run(part, positions.shape)
    return [tape.emit(Opcode.ADD_AT, whole.shape, *runs, tape.details(np.append(positions.size, positions)))]


@_rule.register(Elemwise)
def _entry_by_entry(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    kind, dtype, first = type(op.scalar_op), node.outputs[0].dtype, values[0]
    full = np.broadcast_shapes(*(value.shape for value in values))
    for place, value in enumerate(values):
        _require_declared(node, place, value.shape, full)
    on_truths = dtype == "bool" and kind in _ON_TRUTHS
    if not (on_truths or kind in _PICKING or kind is ps.Cast):
        _require_wide(node)
    if kind is ps.Second:
        result = values[1]
    elif kind is ps.Cast and dtype == "float64":
        result = first
    elif kind is ps.Cast and dtype == "int64":
        result = tape.elementwise(Opcode.TRUNCATE, first)
    elif kind is ps.Neg:
        result = tape.elementwise(Opcode.MULTIPLY, first, np.array(-1))
    elif kind is ps.Sqr or (kind is ps.Pow and _all_equal(values[1], 2)):
        result = tape.elementwise(Opcode.MULTIPLY, first, first)
    elif kind is ps.IsInf:
        result = tape.elementwise(Opcode.EQUAL, tape.elementwise(Opcode.ABSOLUTE, first), np.array(np.inf))
    elif kind is ps.Switch:
        result = tape.elementwise(Opcode.CHOOSE, *values[1:], first)
    elif kind is ps.Clip:
        lower, upper = values[1:]  # if they cross, or one is NaN, a minimum of a maximum would differ
        capped = tape.elementwise(Opcode.CHOOSE, upper, first, tape.elementwise(Opcode.LESS, upper, first))
        result = tape.elementwise(Opcode.CHOOSE, lower, capped, tape.elementwise(Opcode.LESS, first, lower))
    elif kind in _MIRRORED:
        result = tape.elementwise(_MIRRORED[kind], *values[::-1])
    elif on_truths:
        result = reduce(partial(tape.elementwise, _ON_TRUTHS[kind]), values)
    elif kind in _DIRECT and op.scalar_op.nin == 1:
        result = tape.elementwise(_DIRECT[kind], first)
    elif kind in _DIRECT:
        needed = [value for value in values if kind is not ps.Mul or not _all_equal(value, 1)]
        result = reduce(partial(tape.elementwise, _DIRECT[kind]), needed)
    else:
        raise NoRule(node)
    return [rearranged(result, lambda array: np.broadcast_to(array, full))]


def _all_equal(value: Value, number: float) -> bool:
    return not isinstance(value, Placeholder) and bool((value == number).all())


@_rule.register(CAReduce)
def _reduced(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    code = {ps.Add: Opcode.SUM, ps.OR: Opcode.SUM, ps.Maximum: Opcode.LARGEST}.get(type(op.scalar_op))
    if code is None or (isinstance(op.scalar_op, ps.OR) and node.inputs[0].dtype != "bool"):
        raise NoRule(node)
    if isinstance(op.scalar_op, ps.Add):
        _require_wide(node)
    addresses = tape.addresses(values[0])
    axes = range(addresses.ndim) if op.axis is None else op.axis
    n_kept = addresses.ndim - len(axes)
    rows = Placeholder(np.moveaxis(addresses, axes, range(n_kept, addresses.ndim)))
    result = tape.emit(code, rows.shape[:n_kept], tape.run(rows), c=math.prod(rows.shape[n_kept:]))
    return [tape.elementwise(Opcode.LESS, np.array(0), result) if isinstance(op.scalar_op, ps.OR) else result]


@_rule.register(CumOp)
def _accumulated(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    if op.mode != "add":
        raise NoRule(node)
    _require_wide(node)
    swapped: Callable[[Array], Array] = partial(np.swapaxes, axis1=op.axis, axis2=-1)
    rows = rearranged(values[0], swapped)
    return [rearranged(tape.emit(Opcode.RUNNING_SUM, rows.shape, tape.run(rows), c=rows.shape[-1]), swapped)]


@_rule.register(Product)
def _multiplied(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    left, right = values
    lengths = tape.details([*left.shape, right.shape[2]])
    shape = *left.shape[:2], right.shape[2]
    return [tape.emit(Opcode.PRODUCT, shape, tape.run(left), tape.run(right), lengths)]


@_rule.register(Dot)
def _dotted(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    _require_wide(node)
    if any(len(value.shape) != 2 for value in values):
        raise NoRule(node)
    (stack,) = _multiplied(op, node, tape, [rearranged(value, lambda array: array[None]) for value in values])
    return [rearranged(stack, lambda array: array[0])]


@_rule.register(Rotated)
def _rotated(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    axes, angles = values
    return [tape.emit(Opcode.ROTATE, axes.shape, tape.run(axes), tape.run(angles), tape.details(axes.shape))]


@_rule.register(AngleGradients)
def _pulled_back(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    turned, angles, gradients = values
    both = Placeholder(np.stack([tape.addresses(turned), tape.addresses(gradients)]))
    return [
        tape.emit(
            Opcode.PULL_BACK, angles.shape, tape.run(both), tape.run(angles), tape.details(turned.shape)
        )
    ]


@_rule.register(MixtureLogLikelihood)
def _called(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    shapes = op.infer_shape(node, [value.shape for value in values])
    return tape.call(op.entry.address, [*values, entries.addresses_of(op.kernels)], shapes)


@_rule.register(MixtureGradients)
def _differentiated(op: Op, node: Apply, tape: Tape, values: _Values) -> _Values:
    weights, (wanted, *gradients) = values[WEIGHTS], values[N_INPUTS:]
    one, other = (each.addresses if isinstance(each, Placeholder) else each for each in (weights, wanted))
    if type(weights) is not type(wanted) or not np.array_equal(one, other):
        raise NoRule(node)
    return gradients  # they came with the forward pass
