"""Rows prepared for one family, and the sums over them."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations
from ..data.rounding import Rounding
from ..families.absence import absent_and_measured
from ..families.base import Family, Gaps, Prepared
from ..mixing.base import ruled_out
from ..mixing.choosing import mixing_for
from ..mixing.kernels import Allocation
from .estimate import Estimate
from .mixture import gaps_of

BLOCK_ROWS = 4096  # few enough for the processor's cache


class Sums(NamedTuple):
    """What one pass gives, which adds across blocks. The statistics of both halves include each ``"size"``."""

    family: Params
    mixing: Params
    objective: float = 0.0
    log_likelihood: float = 0.0

    def plus(self, other: "Sums") -> "Sums":
        """Those of two blocks together."""
        return Sums(
            added(self.family, other.family),
            added(self.mixing, other.mixing),
            self.objective + other.objective,
            self.log_likelihood + other.log_likelihood,
        )

    @property
    def sizes(self) -> Array:
        """Each component's expected number of rows, (K,)."""
        return self.family["size"]

    @property
    def absent(self) -> Array:
        """The columns (K, n_columns) that none of a component's rows measures; (K, 1) if no row has a gap."""
        if "unmeasured" not in self.family:
            return np.zeros((len(self.sizes), 1), bool)
        return absent_and_measured(self.sizes, self.family["unmeasured"])[0]

    @property
    def measured(self) -> Array:
        """The rows (K,) on which each shape rests: those that measure its least measured column, if any does."""
        if "unmeasured" not in self.family:
            return self.sizes
        return absent_and_measured(self.sizes, self.family["unmeasured"])[1]


type Statistics = Callable[[Array, Params], Sums]  # from memberships, and the mixing's own statistics


class Block:
    """Some observations, with all that never changes about them worked out."""

    def __init__(self, family: Family, table: Observations, position: tuple[int, int] = (0, 0)) -> None:
        self.family, self.table, self.mixing = family, table, mixing_for(table)
        self.position = position  # seeds the stochastic methods
        self.incomplete = table.incomplete
        self.gaps: Gaps | None = None
        if self.incomplete.any():  # the complete rows go by themselves, at their usual speed
            self.gaps = gaps_of(family, table, self.incomplete)
        self.rows = family.prepare(table.values[~self.incomplete] if self.gaps else table.values)
        self._averaged: dict[tuple[int, ...], Block] = {}

    def averaged(self, rounding: Rounding) -> "Block":
        """The same rows, with their log densities averaged over the intervals of this rounding."""
        columns = tuple(rounding.grids)
        if columns not in self._averaged:
            self._averaged[columns] = AveragedBlock(self, rounding)
        return self._averaged[columns]

    def evaluate(self, estimate: Estimate) -> tuple[Array, Statistics]:
        """Log densities (K, n_rows), and the function that gives the statistics under any memberships."""
        log_density = self.family.log_density(self.rows, estimate.components)
        if self.gaps is None:
            return log_density, partial(self._statistics, estimate, None)
        whole = np.empty((len(log_density), len(self.table)))
        whole[:, ~self.incomplete] = log_density
        whole[:, self.incomplete], of_gaps = self.gaps.evaluate(estimate.components)
        return whole, partial(self._statistics, estimate, of_gaps)

    def log_density(self, estimate: Estimate) -> Array:
        """Each component's log density at each row, (K, n_rows)."""
        return self.evaluate(estimate)[0]

    def statistics(self, memberships: Array, estimate: Estimate) -> Sums:
        """The sums of the family and of the mixing under these memberships."""
        of_mixing = self.mixing.statistics(self.table, memberships, estimate.mixing)
        return self._statistics_at(estimate)(memberships, of_mixing)

    def _statistics_at(self, estimate: Estimate) -> Statistics:
        return partial(
            self._statistics, estimate, self.gaps.evaluate(estimate.components)[1] if self.gaps else None
        )

    def _statistics(
        self,
        estimate: Estimate,
        of_gaps: Callable[[Array], Params] | None,
        memberships: Array,
        of_mixing: Params,
    ) -> Sums:
        if self.table.weights is not None:
            memberships = memberships * self.table.weights
        if of_gaps is None:
            of_family = self.family.statistics(self.rows, memberships, estimate.components)
        else:
            of_complete = self.family.statistics(
                self.rows, memberships[:, ~self.incomplete], estimate.components
            )
            of_family = added(of_complete, of_gaps(memberships[:, self.incomplete]))
        return Sums(of_family | {"size": of_mixing["size"]}, of_mixing)

    def e_step(self, estimate: Estimate) -> tuple[Array, Array]:
        """Memberships (K, n_rows) and each row's log-likelihood (n_rows,)."""
        return self.mixing.e_step(self.log_density(estimate), self.table, estimate.mixing)

    def assignment_cost(self, estimate: Estimate) -> float:
        """Minus the log of each row's largest membership, added up."""
        return -float(self.total(np.log(self.e_step(estimate)[0].max(axis=0))))

    def for_kernels(self, n_components: int, rule: int) -> tuple[Prepared, Gaps | None, Allocation]:
        """The complete rows, those with gaps, and how a compiled step allocates them all, in that order."""
        weights, by_row = self.table.counted, np.empty((0, 0))
        if self.gaps is not None:
            weights = weights[self._order]
        if self.table.labels is not None:
            by_row = ruled_out(self.table.labels[self._order], n_components)
        return self.rows, self.gaps, Allocation.of(by_row, np.array(weights, float), rule)

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.incomplete, kind="stable")

    def total(self, by_row: Array) -> Array:
        """The sum along the last axis, with each row as often as it counts."""
        return by_row.sum(axis=-1) if self.table.weights is None else by_row @ self.table.weights


class AveragedBlock(Block):
    """A block whose log densities and statistics are the means over each row's moved copies."""

    def __init__(self, exact: Block, rounding: Rounding) -> None:
        super().__init__(exact.family, exact.table, exact.position)
        self.exact, self.n_moves = exact, len(rounding.signs)
        self.copies = Block(exact.family, rounding.moved(exact.table))

    def evaluate(self, estimate: Estimate) -> tuple[Array, Statistics]:
        """As for any block."""
        log_density, statistics = self.copies.evaluate(estimate)
        by_row = log_density.reshape(len(log_density), -1, self.n_moves).mean(axis=2)
        return by_row, partial(self._shared_out, statistics)

    def _statistics_at(self, estimate: Estimate) -> Statistics:
        return partial(self._shared_out, self.copies._statistics_at(estimate))

    def for_kernels(self, n_components: int, rule: int) -> tuple[Prepared, Gaps | None, Allocation]:
        """Those of the copies, which share their row's weight and its term of `by_row`."""
        by_row, weights = self.exact.for_kernels(n_components, rule)[2][:2]
        by_row = by_row if by_row.size else np.zeros((n_components, len(weights)))
        return (
            self.copies.rows,
            self.copies.gaps,
            Allocation.of(by_row, weights.repeat(self.n_moves) / self.n_moves, rule),
        )

    def _shared_out(self, of_copies: Statistics, memberships: Array, of_mixing: Params) -> Sums:
        return of_copies(memberships.repeat(self.n_moves, axis=1) / self.n_moves, of_mixing)


def blocks_of(family: Family, table: Observations, offset: int = 0) -> Iterator[Block]:
    """The table in blocks. `offset` is the position of its first row among all the rows."""
    for number, rows in enumerate(mixing_for(table).pieces(table, BLOCK_ROWS)):
        yield Block(family, table.take(rows), (offset, number))


def added(first: Params, second: Params) -> Params:
    """The statistics of two sets of rows together."""
    return first | second | {name: value + second[name] for name, value in first.items() if name in second}


class Blocks(Protocol):
    """A table seen only through what its blocks give."""

    n_rows: float  # that it counts for

    def reduce[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """What `function` gives for each block, combined in order."""


class InMemory:
    """Blocks prepared once and kept."""

    def __init__(self, family: Family, table: Observations) -> None:
        self.n_rows = float(table.counted.sum())
        self.blocks = list(blocks_of(family, table))

    def reduce[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """What `function` gives for each block, combined in order."""
        return reduce(combine, map(function, self.blocks))


class Averaged:
    """Other blocks, each averaged over the intervals of a rounding."""

    def __init__(self, exact: Blocks, rounding: Rounding) -> None:
        self.exact, self.rounding, self.n_rows = exact, rounding, exact.n_rows

    def reduce[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """What `function` gives for each block, combined in order."""
        return self.exact.reduce(partial(_on_averaged, function, self.rounding), combine)


def _on_averaged[T](function: Callable[[Block], T], rounding: Rounding, block: Block) -> T:
    return function(block.averaged(rounding))
