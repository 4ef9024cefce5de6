"""Instructions for `machine`, written once for arrays of known shapes, and replayed for any values."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...parallel import Pool
from .machine import Opcode, replay, replay_each

# Points for a thread at one time. Fewer would not repay the call, and more would keep Ctrl-C waiting.
_TURN = 64


@dataclass(frozen=True, eq=False)
class Placeholder:
    """An array that has no values until the tape is replayed.

    It has the address of each entry instead, so NumPy can reshape, index and join it at no later cost.
    """

    addresses: Array

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape."""
        return self.addresses.shape


type Value = Placeholder | Array


class Tape:
    """A list of instructions, and the plan of their memory."""

    def __init__(self) -> None:
        self._instructions: list[tuple[int, ...]] = []
        self._details: list[Array] = [np.empty(0, np.int64)]
        self._constants: list[tuple[int, Array]] = []
        self.n_slots = self._n_details = 0

    def blank(self, shape: Sequence[int]) -> Placeholder:
        """A new run of slots."""
        first, self.n_slots = self.n_slots, self.n_slots + math.prod(shape)
        return Placeholder(np.arange(first, self.n_slots).reshape(shape))

    def addresses(self, value: Value) -> Array:
        """Those of its slots. An array of known values is given some."""
        if isinstance(value, Placeholder):
            return value.addresses
        self._constants.append((self.n_slots, np.ravel(value)))
        return self.blank(np.shape(value)).addresses

    def run(self, value: Value, shape: Sequence[int] | None = None) -> int:
        """The first of consecutive slots that hold the value, broadcast to `shape`."""
        if shape is not None:
            value = rearranged(value, lambda array: np.broadcast_to(array, shape))
        addresses = self.addresses(value).ravel()
        if (np.diff(addresses) != 1).any():
            addresses = self.emit(Opcode.GATHER, addresses.shape, c=self.details(addresses)).addresses
        return int(addresses[0]) if addresses.size else 0

    def details(self, numbers: Sequence[int] | Array) -> int:
        """Keep some whole numbers for an instruction, and return their position."""
        self._details.append(np.asarray(numbers, np.int64))
        self._n_details += len(numbers)
        return self._n_details - len(numbers)

    def emit(self, code: Opcode, shape: Sequence[int], a: int = 0, b: int = 0, c: int = 0) -> Placeholder:
        """Add an instruction, and return the new slots that it fills."""
        self._instructions.append((code, self.n_slots, math.prod(shape), a, b, c))
        return self.blank(shape)

    def elementwise(self, code: Opcode, *values: Value) -> Placeholder:
        """Add an instruction that works entry by entry, with broadcasting."""
        shape = np.broadcast_shapes(*(value.shape for value in values))
        return self.emit(code, shape, *(self.run(value, shape) for value in values))

    def call(
        self, address: int, inputs: Sequence[Value], shapes: Sequence[Sequence[int]]
    ) -> list[Placeholder]:
        """Add a call of the C function at this `address`, and return its outputs, which have these `shapes`."""
        runs = [self.run(value) for value in inputs]
        sizes = [math.prod(shape) for shape in shapes]
        runs += list(accumulate(sizes[:-1], initial=self.n_slots))  # the outputs take the next slots
        lengths = [length for value in inputs for length in value.shape]
        details = self.details([address, *runs, *lengths])
        return parted(self.emit(Opcode.CALL, [sum(sizes)], b=len(runs), c=details), shapes)

    def finished(self, inputs: Sequence[Placeholder], outputs: Sequence[Value]) -> "Program":
        """The program that goes from the `inputs`, which came from `blank`, to the `outputs`."""
        starts = [self.run(value) for value in (*inputs, *outputs)]
        runs = [(first, value.shape) for first, value in zip(starts, (*inputs, *outputs))]
        instructions = np.array(self._instructions, np.int64).reshape(-1, 6)
        details = np.concatenate(self._details)
        return Program(
            instructions, details, self.n_slots, self._constants, runs[: len(inputs)], runs[len(inputs) :]
        )


def rearranged(value: Value, how: Callable[[Array], Array]) -> Value:
    """The value after a function that only moves or repeats entries."""
    return Placeholder(np.asarray(how(value.addresses))) if isinstance(value, Placeholder) else how(value)


def parted(flat: Placeholder, shapes: Sequence[Sequence[int]]) -> list[Placeholder]:
    """A vector, cut into arrays of these shapes."""
    pieces = np.split(flat.addresses, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [Placeholder(piece.reshape(shape)) for piece, shape in zip(pieces, shapes)]


@dataclass(frozen=True)
class Program:
    """A finished tape. Each input and output is a first slot and a shape."""

    instructions: Array
    details: Array
    n_slots: int
    constants: list[tuple[int, Array]]
    inputs: list[tuple[int, tuple[int, ...]]]
    outputs: list[tuple[int, tuple[int, ...]]]

    def given(self, *later: Array) -> "Replay":
        """The outputs as a function of the first input, with the `later` ones fixed."""
        return Replay(self, later)


class Workspace(NamedTuple):
    """A program's memory, and the views of it that hold the first input and the outputs."""

    memory: Array
    point: Array
    outputs: list[Array]


class Replay:
    """A program as a function of its first input."""

    def __init__(self, program: Program, later: Sequence[Array]) -> None:
        self.program, self._later = program, later
        self._free: list[Workspace] = []  # callers in several threads each need a memory to themselves

    def __call__(self, first: Array) -> list[Array]:
        """The outputs."""
        with self._borrowed_workspace() as workspace:
            workspace.point[...] = first
            replay(self.program.instructions, self.program.details, workspace.memory)
            return [output.copy() for output in workspace.outputs]

    def at_each(self, firsts: Array) -> list[Array]:
        """Each output (n, ...) at the `firsts` (n, size)."""
        program, firsts = self.program, np.require(firsts, float, ["C", "W"])
        runs = [np.arange(start, start + math.prod(shape)) for start, shape in program.outputs]
        slots = np.concatenate(runs)
        flat, tape = (
            np.empty((len(firsts), len(slots))),
            (replay.address, program.instructions, program.details),
        )

        def fill(start: int) -> None:
            with self._borrowed_workspace() as workspace:
                turn = slice(start, start + _TURN)
                replay_each(*tape, workspace.memory, program.inputs[0][0], slots, firsts[turn], flat[turn])

        Pool(threads=True).map(fill, range(0, len(firsts), _TURN))
        pieces = np.split(flat, np.cumsum([len(run) for run in runs[:-1]], dtype=int), axis=1)
        return [piece.reshape(len(firsts), *shape) for piece, (_, shape) in zip(pieces, program.outputs)]

    @contextmanager
    def _borrowed_workspace(self) -> Iterator[Workspace]:
        try:
            workspace = self._free.pop()
        except IndexError:
            workspace = self.workspace()
        yield workspace
        self.raise_any_error()
        self._free.append(workspace)

    def workspace(self) -> Workspace:
        """A new memory, which holds the constants and the later inputs."""
        memory = np.empty(self.program.n_slots)
        for start, values in self.program.constants:
            memory[start : start + values.size] = values
        inputs, outputs = (
            [memory[start : start + math.prod(shape)].reshape(shape) for start, shape in runs]
            for runs in (self.program.inputs, self.program.outputs)
        )
        for slots, values in zip(inputs[1:], self._later, strict=True):
            slots[...] = values
        return Workspace(memory, inputs[0], outputs)

    def raise_any_error(self) -> None:
        """Raise what went wrong in Python during a replay. Most tapes never enter it."""
