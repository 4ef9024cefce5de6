"""Declared parameters. Packing, tying, counting, listing and summarising all follow from a declaration."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, Params
from .links import NEARLY_GAUSSIAN, Link, LinkFunctions, Segment, to_point, to_values


@dataclass(frozen=True)
class Constraint:
    """The values that a parameter may take. This one is any real number that has no unit."""

    shown_up_to = np.inf  # where a plot's axis ends
    link = Link.LINEAR
    sums_to_one = False  # along the last axis

    def origin_and_unit(self, name: str, reference: Params) -> tuple[Array | float, Array | float]:
        """Those of a linear link, from the family's `reference` for the parameter of this `name`."""
        return 0.0, 1.0

    def segment(self, shape: tuple[int, ...], name: str, reference: Params) -> Segment:
        """How a value of this shape is linked to a scale that has no unit and no bound."""
        origin, unit = (np.full(shape, x).ravel() for x in self.origin_and_unit(name, reference))
        return Segment(math.prod(shape), self.link, origin, unit, shape[-1] if self.sums_to_one else 0)

    def to_free(self, value: Array, name: str, reference: Params) -> Array:
        """Take `value` through the link."""
        links = LinkFunctions.of([self.segment(value.shape, name, reference)])
        return to_point(links, value.astype(float).ravel()).reshape(value.shape)

    def from_free(self, free: Array, name: str, reference: Params) -> Array:
        """The inverse of `to_free`."""
        links = LinkFunctions.of([self.segment(free.shape, name, reference)])
        return to_values(links, free.astype(float).ravel(), np.full(free.size, np.nan)).reshape(free.shape)

    def count(self, shape: tuple[int, ...]) -> int:
        """How many numbers are free in a value of this shape, component axis first."""
        return math.prod(shape)

    def entries(self, shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """The positions of the distinct numbers in one component's value."""
        return iter(np.ndindex(*shape))

    def adds_up(self, value: Array) -> bool:
        """Whether a value that a user gave has any sums that it must have."""
        return True


class Positive(Constraint):
    """Numbers above zero."""

    link = Link.LOG


class Simplex(Positive):
    """Positive numbers that sum to one along the last axis."""

    sums_to_one = True

    def count(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape[:-1]) * (shape[-1] - 1)


@dataclass(frozen=True)
class Simplexes(Positive):
    """Positive numbers along the last axis, in runs of these `sizes` that each sum to one."""

    sizes: tuple[int, ...]

    def segment(self, shape: tuple[int, ...], name: str, reference: Params) -> Segment:
        return Segment(math.prod(shape), self.link, simplex_size=self.sizes)

    def count(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape[:-1]) * (shape[-1] - len(self.sizes))

    def adds_up(self, value: Array) -> bool:
        starts = np.cumsum(self.sizes) - self.sizes
        return bool(np.allclose(np.add.reduceat(value, starts, axis=-1), 1, atol=1e-5))


class Probability(Constraint):
    """Numbers between zero and one."""

    link = Link.LOG_ODDS

    @staticmethod
    def inside(value: Array) -> Array:
        """The nearest value whose log odds are finite."""
        return np.clip(value, 1e-300, 1 - 1e-13)


@dataclass(frozen=True)
class Location(Constraint):
    """Real numbers in the data's units, whose spread is given by the parameter called `matrix`."""

    matrix: str

    def origin_and_unit(self, name: str, reference: Params) -> tuple[Array, Array]:
        return reference[name], np.sqrt(variances(reference[self.matrix]))


class Symmetric(Constraint):
    """Symmetric matrices in the square of the data's units."""

    def origin_and_unit(self, name: str, reference: Params) -> tuple[float, Array]:
        sd = np.sqrt(variances(reference[name])[0])
        return 0.0, sd[:, None] * sd

    def count(self, shape: tuple[int, ...]) -> int:
        return shape[0] * shape[1] * (shape[1] + 1) // 2

    def entries(self, shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        return (at for at in np.ndindex(*shape) if at[0] <= at[1])


class Degrees(Constraint):
    """Degrees of freedom, up to infinity. The likelihood is smooth in their inverse."""

    shown_up_to = NEARLY_GAUSSIAN
    link = Link.INVERSE


def variances(matrix: Array) -> Array:
    """The diagonals (K, d) of matrices (K, d, d), or diagonal matrices (K, d) as they are."""
    return matrix if matrix.ndim == 2 else matrix.diagonal(axis1=1, axis2=2)


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family or a mixing. Its value is an array with the component axis first.

    Attributes
    ----------
    dims : tuple of str
        Its dimensions after ``component``.
    constraint : Constraint
    shared : bool
        All components have the same value.
    fixed : float, optional
        A value that is given rather than estimated.
    derived : bool
        It follows from the other parameters and the rows.
    centre : {"mean", "median"}
        What stands for its posterior in a table.
    """

    dims: tuple[str, ...] = ()
    constraint: Constraint = Positive()  # noqa: RUF009
    shared: bool = False
    fixed: float | None = None
    derived: bool = False
    centre: str = "mean"

    @property
    def estimated(self) -> bool:
        """Whether it has any freedom of its own."""
        return self.fixed is None and not self.derived

    def count(self, shape: tuple[int, ...]) -> int:
        """How many numbers are free in a value of this shape."""
        if not self.estimated:
            return 0
        return self.constraint.count((1, *shape[1:]) if self.shared else shape)

    def segment(self, shape: tuple[int, ...], name: str, reference: Params) -> Segment:
        """Its constraint's segment for a value of this shape, or a fixed one if it is not estimated."""
        if not self.estimated:
            return Segment(math.prod(shape), Link.FIXED)
        return self.constraint.segment(shape, name, reference)

    def tied(self, value: Array, weights: Array, name: str, reference: Params) -> Array:
        """`value`, made the same for all components if it is fixed or shared."""
        if self.fixed is not None:
            return np.full(value.shape, float(self.fixed))
        if not self.shared or (value == value[0]).all():
            return value
        mean = np.average(self.constraint.to_free(value, name, reference), axis=0, weights=weights)
        return self.constraint.from_free(np.repeat([mean], len(value), axis=0), name, reference)


type Scalar = tuple[str, tuple[str, ...], Any]  # the parameter, its labels, and the index of one number
type Declared = Mapping[str, Parameter]
type Shapes = dict[str, tuple[int, ...]]  # of one component's share of each array


def size_of(shapes: Shapes) -> int:
    """How many numbers one component has in arrays of these shapes."""
    return sum(map(math.prod, shapes.values()))


def to_vector(arrays: Params, names: Iterable[str]) -> Array:
    """Copy the arrays of these `names` end to end into one vector."""
    return np.concatenate([(), *(arrays[name] for name in names)], axis=None, dtype=float)


def from_vector(vector: Array, shapes: Shapes, n_components: int) -> Params:
    """View the start of a vector as arrays (n_components, ...) of these `shapes`, in turn."""
    arrays, start = {}, 0
    for name, shape in shapes.items():
        stop = start + n_components * math.prod(shape)
        arrays[name], start = vector[start:stop].reshape(n_components, *shape), stop
    return arrays


def packed(declared: Declared, params: Params, reference: Params) -> Array:
    """The estimated parameters as one vector that is free of units."""
    pieces = [
        parameter.constraint.to_free(params[name], name, reference).ravel()
        for name, parameter in declared.items()
        if parameter.estimated
    ]
    return np.concatenate(pieces)


def n_free(declared: Declared, params: Params) -> int:
    """How many numbers are free in these parameters."""
    return sum(parameter.count(params[name].shape) for name, parameter in declared.items())


def centres(declared: Declared, draws: Params) -> Params:
    """The posterior mean or median of each parameter, from draws (n_draws, n_components, ...)."""
    return {
        name: np.median(draws[name], axis=0) if parameter.centre == "median" else draws[name].mean(axis=0)
        for name, parameter in declared.items()
    }


def scalars(declared: Declared, coords: Mapping[str, list[str]]) -> Iterator[Scalar]:
    """Each distinct number that describes a component: its parameter, its labels and its position."""
    for name, parameter in declared.items():
        for at in parameter.constraint.entries(tuple(len(coords[dim]) for dim in parameter.dims)):
            yield name, tuple(coords[dim][i] for dim, i in zip(parameter.dims, at)), at


def renumbered(params: Params, order: Array | list[int], axis: int = 0) -> Params:
    """The components along this `axis`, in another `order`. Those that transitions lead to follow them."""
    moved = {name: value.take(order, axis) for name, value in params.items()}
    return moved | {name: moved[name].take(order, axis + 1) for name in moved.keys() & {"transitions"}}


def take(params: Params, chosen: Array | slice | int | list[int]) -> Params:
    """The same positions along the first axis of every array: some components, or some draws."""
    return {name: value[chosen] for name, value in params.items()}
