"""Rows prepared for one family and their mixing, and the sums over them."""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations
from ..data.rounding import Rounding
from ..families.absence import absent_and_measured
from ..families.base import Family, Gaps, Prepared
from ..families.gaps import gaps_of
from ..families.interface import Need
from ..families.terms import Statistics
from ..interrupts import off_the_main_thread
from ..maximising import Outcome, failure
from ..mixing.base import ruled_out
from ..mixing.choosing import mixing_for
from ..mixing.interface import Allocation
from ..numerics.compiling import PerProcess
from ..numerics.signatures import as_records
from ..parallel import Pool
from .estimate import Estimate
from .evaluation import READER, accumulate, log_densities
from .passes import Pass, one_pass
from .term_list import TILE_ROWS, TermList

# Rows in a block. A compiled pass cuts its block into tiles, but NumPy's methods take the whole of it.
# The first is no power of two, or all the columns would compete for the same lines of the cache.
_COMPILED_BLOCK_ROWS, _PYTHON_BLOCK_ROWS = 60_000, 4096


class Sums(NamedTuple):
    """The `Totals` of a pass, with the `terms` that say what its statistics are."""

    objective: float
    log_likelihood: float
    sizes: Array
    statistics: Statistics  # each term's, and last the mixing's
    terms: TermList

    def plus(self, other: "Sums") -> "Sums":
        """The sums over the rows of both."""
        return self._combined(operator.add, other)

    def minus(self, other: "Sums") -> "Sums":
        """The sums over these rows without the `other`'s, which are among them."""
        return self._combined(operator.sub, other)

    def _combined(self, operation: Callable, other: "Sums") -> "Sums":
        objective, log_likelihood, sizes = map(operation, self[:3], other[:3])
        statistics = list(map(operation, self.statistics, other.statistics))
        return Sums(objective, log_likelihood, sizes, statistics, self.terms)

    @property
    def of_mixing(self) -> Array:
        """The mixing's statistics."""
        return self.statistics[-1]

    @property
    def family(self) -> Params:
        """The terms' statistics by name, with each component's ``"size"``."""
        named = {"size": self.sizes}
        for term, own in zip(self.terms, self.statistics):
            named |= term.prefixed(term.named_statistics(own, self.sizes))
        return named

    @property
    def absent(self) -> Array:
        """The columns (K, n_columns) that none of a component's rows measures."""
        return self._absent_and_measured()[0]

    @property
    def measured(self) -> Array:
        """The rows (K,) on which each shape rests: those that measure its least measured column, if any does."""
        return self._absent_and_measured()[1]

    def _absent_and_measured(self) -> tuple[Array, Array]:
        unmeasured = np.zeros((len(self.sizes), len(self.terms.columns)))
        for term, own in zip(self.terms, self.statistics):
            unmeasured[:, term.columns] = term.named_statistics(own, self.sizes).get("unmeasured", 0)
        return absent_and_measured(self.sizes, unmeasured)


class Block:
    """Some observations, with all that never changes about them worked out.

    With a `rounding`, each log density and statistic is the mean over the row's interval.
    """

    def __init__(
        self,
        family: Family,
        table: Observations,
        position: tuple[int, int] = (0, 0),
        rounding: Rounding | None = None,
        terms: TermList | None = None,
    ) -> None:
        self.family, self.table, self.mixing = family, table, mixing_for(table)
        self.position = position  # seeds the stochastic methods
        self.exact: Block | None = None  # for an averaged block, the same rows without the rounding
        self.terms = terms or TermList.of(family, table.columns)
        self.prepared = self.terms.prepared(table, rounding)
        self._averaged: dict[tuple[int, ...], Block] = {}
        self._passes = PerProcess()

    def averaged(self, rounding: Rounding) -> "Block":
        """The same rows, with their log densities averaged over the intervals of this rounding."""
        columns = tuple(rounding.grids)
        if columns not in self._averaged:
            other = Block(self.family, self.table, self.position, rounding, self.terms)
            other.exact, self._averaged[columns] = self, other
        return self._averaged[columns]

    @cached_property
    def rows(self) -> Prepared:
        """The complete rows, as the family's own methods take them."""
        return self.family.prepare(self.table.values[~self.table.incomplete])

    @cached_property
    def gaps(self) -> Gaps | None:
        """The incomplete rows, as the family has them, or None if there are none."""
        return (
            gaps_of(self.family, self.table, self.table.incomplete) if self.table.incomplete.any() else None
        )

    def task(self, n_components: int, allocation: Allocation, need: Need, compiled: bool) -> Pass:
        """Set up a pass over these rows, for the `compiled` form of `one_pass` or for its Python source."""
        key = n_components, allocation, need, compiled
        if key not in self._passes:
            table, mixing, rows, nothing = self.table, self.mixing, self.prepared, np.empty((n_components, 0))
            self._passes[key] = Pass(
                rows._replace(readers=as_records(rows.readers, READER)) if compiled else rows,
                self._weights,
                nothing if table.labels is None else ruled_out(table.labels, n_components),
                rows.tile_rows if compiled and mixing.independent else max(len(table), 1),
                mixing.e_step_kernel.address if compiled else mixing.e_step_kernel,
                self._mixing_rows,
                allocation.value,
                need.value,
                np.empty(0),
                nothing,
            )
        return self._passes[key]

    @cached_property
    def _weights(self) -> Array:
        return np.array(self.table.counted, float)

    @cached_property
    def _mixing_rows(self) -> Array:
        return self.mixing.kernel_rows(self.table)

    def statistics_shape(self, n_components: int) -> tuple[int, int]:
        """That of the matrix which holds the statistics of compiled terms, and last the mixing's."""
        widest = max(n_components * self.terms.most_statistics, self.mixing.n_statistics(n_components))
        return len(self.terms) + 1, widest

    def no_statistics(self, n_components: int) -> Statistics:
        """Zeros for the statistics of each term and of the mixing: a matrix if all are compiled, or else a list."""
        if self.terms.are_compiled:
            return np.zeros(self.statistics_shape(n_components))
        of_terms = [term.no_statistics(n_components) for term in self.terms]
        return [*of_terms, np.zeros(self.mixing.n_statistics(n_components))]

    def sums(
        self,
        mixing_params: Array,
        term_params: Array,
        allocation: Allocation,
        need: Need,
        e_step: Callable | None = None,
    ) -> Sums:
        """Take one pass at these two vectors of parameters. A Python `e_step` takes the place of the mixing's."""
        n_components = term_params.size // self.terms.width
        compiled = self.terms.are_compiled and e_step is None
        statistics = self.no_statistics(n_components)
        task = self.task(n_components, allocation, need, compiled)
        task = task._replace(e_step=e_step) if e_step else task
        run = partial(one_pass if compiled else one_pass.source, task, mixing_params, term_params, statistics)
        # Many rows with gaps can take seconds, which Ctrl-C should not wait for.
        is_slow = self.terms.are_compiled and task.rows.ranks.size > 2 * TILE_ROWS
        return Sums._make((*(off_the_main_thread(run) if is_slow else run()), self.terms))

    def evaluate(self, estimate: Estimate) -> tuple[Array, Callable[[Array], Sums]]:
        """Log densities (K, n_rows), and the function that gives the sums under any memberships. Raises Collapse."""
        values = self.terms.flat(estimate)
        shape = values.size // self.terms.width, len(self.table)
        has_density, log_density, saved = log_densities(self.prepared, values, 0, shape)
        if not has_density:
            raise failure(Outcome.SINGULAR)
        return log_density, partial(self._statistics, estimate, values, saved)

    def log_density(self, estimate: Estimate) -> Array:
        """Each component's log density at each row, (K, n_rows)."""
        return self.evaluate(estimate)[0]

    def statistics(self, memberships: Array, estimate: Estimate) -> Sums:
        """The sums of the terms and of the mixing under these memberships (K, n_rows). They have no objective."""
        if self.prepared.saves:
            return self.evaluate(estimate)[1](memberships)
        nothing_saved = [np.empty(0)] * len(self.prepared.readers)
        return self._statistics(estimate, self.terms.flat(estimate), nothing_saved, memberships)

    def _statistics(self, estimate: Estimate, values: Array, saved: list, memberships: Array) -> Sums:
        weighted = np.multiply(memberships, self._weights, order="C")
        statistics = self.no_statistics(len(memberships))
        accumulate(self.prepared, values, 0, weighted, saved, Need.ALL.value, statistics)
        of_mixing = self.mixing.statistics(self.table, memberships, estimate.mixing)
        statistics[-1][: of_mixing.size] = of_mixing
        return Sums(0.0, 0.0, weighted.sum(axis=1), statistics, self.terms)

    def e_step(self, estimate: Estimate, allocation: Allocation = Allocation.SOFT) -> tuple[Array, Array]:
        """Memberships (K, n_rows) and each row's log-likelihood (n_rows,)."""
        return self.mixing.e_step(self.log_density(estimate), self.table, estimate.mixing, allocation)

    def assignment_cost(self, estimate: Estimate) -> float:
        """Minus the log of each row's largest membership, added up."""
        return -float(self.total(np.log(self.e_step(estimate)[0].max(axis=0))))

    def total(self, by_row: Array) -> Array:
        """The sum along the last axis, with each row as often as it counts."""
        return by_row.sum(axis=-1) if self.table.weights is None else by_row @ self.table.weights


def blocks_of(family: Family, table: Observations, offset: int = 0) -> Iterator[Block]:
    """The table in blocks. `offset` is the position of its first row among all the rows."""
    terms = TermList.of(family, table.columns)
    pieces = mixing_for(table).pieces(
        table, _COMPILED_BLOCK_ROWS if terms.are_compiled else _PYTHON_BLOCK_ROWS
    )
    for number, rows in enumerate(pieces):
        yield Block(family, table if len(pieces) == 1 else table.take(rows), (offset, number), terms=terms)


class Blocks(Protocol):
    """A table seen only through what its blocks give."""

    n_rows: float  # that it counts for

    @property
    def only(self) -> Block | None:
        """The block that holds all the rows, if one does and is at hand."""

    def reduce[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """What `function` gives for each block, combined in order."""


class InMemory:
    """Blocks prepared once and kept."""

    def __init__(self, family: Family, table: Observations) -> None:
        self.n_rows = float(table.counted.sum())
        self.blocks = list(blocks_of(family, table))
        self.only = self.blocks[0] if len(self.blocks) == 1 else None

    def reduce[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """What `function` gives for each block, combined in order."""
        if self.only or not self.blocks[0].terms.are_compiled:
            return reduce(combine, map(function, self.blocks))
        return reduce(combine, Pool(threads=True).each(function, self.blocks))


class Averaged:
    """Other blocks, each averaged over the intervals of a rounding."""

    def __init__(self, exact: Blocks, rounding: Rounding) -> None:
        self.exact, self.rounding, self.n_rows = exact, rounding, exact.n_rows

    @property
    def only(self) -> Block | None:
        """The block that holds all the rows, if one does and is at hand."""
        return self.exact.only and self.exact.only.averaged(self.rounding)

    def reduce[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """What `function` gives for each block, combined in order."""
        return self.exact.reduce(partial(_on_averaged, function, self.rounding), combine)


def _on_averaged[T](function: Callable[[Block], T], rounding: Rounding, block: Block) -> T:
    return function(block.averaged(rounding))
