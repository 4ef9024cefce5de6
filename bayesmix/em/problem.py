"""A model bound to its data: what every start of one fit shares."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Array, Params, recording_steps
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.rounding import Rounding
from ..errors import Collapse
from ..families.base import Family
from ..families.interface import Need
from ..maximising import Held, Outcome, failure
from ..mixing.choosing import mixing_for
from ..model.blocks import Averaged, Block, Blocks, InMemory, Sums
from ..model.estimate import Estimate
from ..model.mixture import Mixture
from ..model.term_list import TermList
from ..numerics.compiling import PerProcess
from ..parameters import n_free
from .methods import METHODS, Method, block_sums
from .packing import Packing
from .step import log_prior, maximise


class Problem:
    """A model with its rows. Starts are made from `table`. If that is only a sample, `blocks` holds all the rows.

    The `reference` is the family's guess for the whole table, which sets the scale of its bounds and priors.
    """

    def __init__(
        self,
        model: Mixture,
        table: Observations,
        blocks: Blocks | None = None,
        reference: Params | None = None,
        rounding: Rounding | None = None,
    ) -> None:
        family = model.family
        self.model, self.family, self.mixing, self.table = model, family, mixing_for(table), table
        self.is_sample = blocks is not None and not np.isclose(blocks.n_rows, table.counted.sum())
        self.blocks = blocks or InMemory(family, table)
        self.reference = reference or family.reference(table, self.blocks.n_rows)
        self.rounding = rounding or Rounding.of(table)
        self.averaged_columns: tuple[int, ...] = ()
        self._averaged: dict[tuple[int, ...], Problem] = {}
        self._packings, self._guesses, self._counts = PerProcess(), PerProcess(), PerProcess()
        if blocks is None and self.blocks.only:
            self.block = self.blocks.only
        self.terms = self.blocks.only.terms if self.blocks.only else TermList.of(family, table.columns)

    def averaged(self, columns: Collection[int]) -> "Problem":
        """The same problem, with each log density averaged over the rounding of these columns."""
        rounded = tuple(j for j in self.rounding.grids if j in columns)
        if not rounded:
            return self
        if rounded not in self._averaged:
            other, rounding = self.with_model(self.model), self.rounding.only(rounded)
            other.blocks, other.block = Averaged(self.blocks, rounding), self.block.averaged(rounding)
            other.averaged_columns, self._averaged[rounded] = rounded, other
            vars(other).pop("distinct", None)
        return self._averaged[rounded]

    def with_rows(self, table: Observations) -> "Problem":
        """The same model, scales and rounding, on other rows that stand for the same table."""
        return Problem(self.model, table, None, self.reference, self.rounding).averaged(self.averaged_columns)

    def with_model(self, model: Mixture) -> "Problem":
        """The same rows and family with another number of components, sharing all that is worked out."""
        other = copy(self)
        other.model, other._averaged = model, {}
        # Or each copy would work them out for itself.
        other.block, other.filled, other.copy_of = self.block, self.filled, self.copy_of
        return other

    @cached_property
    def block(self) -> Block:
        """All of `table` as one block."""
        return Block(self.family, self.table, terms=self.terms)

    @cached_property
    def filled(self) -> Block:
        """The same with rough numbers in the gaps, which gives sharper starts than the pooled guess would."""
        if not self.table.incomplete.any():
            return self.block
        return Block(self.family, self.table._with(values=self.table._filled, limits=None), terms=self.terms)

    @cached_property
    def embedding(self) -> Array:
        """Euclidean coordinates of the table's rows."""
        return np.ascontiguousarray(self.family.embed(self.filled.table.values), float)

    @cached_property
    def copy_of(self) -> Array:
        """For each row, the position of the first that is identical to it."""
        return self.table._once("first copies", partial(_first_copies, self.table.values))

    @property
    def rounding_errors(self) -> Array:
        """The standard deviation of each rounding error, (n_rows, n_rounded_columns)."""
        return self.table._once(self.rounding, partial(self.rounding.errors, self.table.values))

    @cached_property
    def distinct(self) -> "Problem":
        """The same rows, weighted so that repeating a row cannot pass for evidence of a component.

        The copies of a row count once in all, or as often as coarse recording would make rows coincide.
        """
        rows = self.table._once("distinct", self._distinct_rows)
        return self if rows is self.table and not self.is_sample else self.with_rows(rows)

    def _distinct_rows(self) -> Observations:
        values, counted = self.filled.table.values, self.table.counted
        # The share of the rows that one cell of the recording grid holds is about the product of these.
        cell = np.minimum(recording_steps(values) / np.maximum(values.std(axis=0), 1e-300), 1)
        if kind_of(self.family).has_parts:
            cell = cell[1:]  # the other parts and the total settle one
        by_rounding = max(counted.sum() * cell.prod(), 1)
        copies = np.bincount(self.copy_of, counted)[self.copy_of]
        weights = counted * by_rounding / np.maximum(copies, by_rounding)
        return self.table if (weights == counted).all() else self.table._with(weights=weights)

    def guess(self, n_components: int) -> Estimate:
        """Equal components, each with the family's guess for the whole table."""
        if n_components not in self._guesses:
            repeated = {
                name: self.reference[name].repeat(n_components, axis=0) for name in self.family.parameters
            }
            guess = Estimate(self.mixing.from_weights(np.full(n_components, 1 / n_components)), repeated)
            packing = self.packing(guess)
            self._guesses[n_components] = packing.estimate(packing.values(guess), None)
        return self._guesses[n_components]

    def at_best_time_scale(self, estimate: Estimate) -> Estimate:
        """The estimate with a Markov chain's best persistence, if its rows are very unevenly spaced in time."""
        others = self.mixing.at_other_time_scales(estimate.mixing)
        if not others:
            return estimate
        log_density = self.block.log_density(estimate)
        best = max(
            [estimate.mixing, *others],
            key=lambda params: self.mixing.e_step(log_density.copy(), self.table, params)[1].sum(),
        )
        return estimate if best is estimate.mixing else replace(estimate, mixing=best)

    def held_by(self, estimate: Estimate) -> Held:
        """The estimate's constraints."""
        return estimate.held or self.packing(estimate).nothing_held

    def held_for_kernels(self, estimate: Estimate) -> Held:
        """The same, on the columns of all the terms in turn."""
        return estimate.held.on_columns(self.terms.columns) if estimate.held else self.held_by(estimate)

    def with_copies(self, estimate: Estimate) -> Estimate:
        """The estimate, with each component's count of its commonest row."""
        if kind_of(self.family).is_discrete or not self.has_copies:  # nothing spikes on a discrete row
            return estimate
        shares = self.block.e_step(estimate)[0] * self.table.counted
        copies = np.array([np.bincount(self.copy_of, row).max() for row in shares])
        return estimate.holding(self.held_by(estimate)._replace(copies=np.fmax(copies, 1)))

    @cached_property
    def has_copies(self) -> bool:
        """Whether any row counts for more than one, by its weight or by being repeated."""
        return bool(np.bincount(self.copy_of, self.table.counted).max() > 1)

    def conformed(self, estimate: Estimate) -> Estimate:
        """The nearest estimate that keeps the family's ties and constraints."""
        return replace(
            estimate, components=self.family.conformed(estimate.components, estimate.weights, self.reference)
        )

    def n_parameters(self, estimate: Estimate) -> float:
        """What the information criteria charge for."""
        family, n_components = self.family, len(estimate.weights)
        if n_components in self._counts:
            return self._counts[n_components]
        of_mixing = n_free(self.mixing.parameters, estimate.mixing)
        if any(
            type(term.family).effective_parameters is not Family.effective_parameters for term in self.terms
        ):
            return of_mixing + family.effective_parameters(
                self.sums(estimate).family, estimate.components, self.reference
            )
        count = of_mixing + family.n_parameters(estimate.components)
        if self.terms.are_compiled:  # whose count goes by the shapes alone
            self._counts[n_components] = count
        return count

    def packing(self, estimate: Estimate) -> Packing:
        """How estimates like this one are packed into the vector that a step works on."""
        key = len(estimate.weights), estimate.held is not None and bool(estimate.held.absent.any())
        if key not in self._packings:
            self._packings[key] = Packing(self.terms, self.mixing, self.reference, *key)
        return self._packings[key]

    def log_prior(self, estimate: Estimate, weighted: bool = True) -> float:
        """What EM adds to the log-likelihood of an estimate. The mixing's part counts only if `weighted`."""
        packing = self.packing(estimate)
        return log_prior(packing.solvers, packing.values(estimate), weighted) if packing.has_priors else 0.0

    def add_up(
        self, mixing_params: Array, term_params: Array, method: Method, need: Need, seed: int, iteration: int
    ) -> Sums:
        """Add up a pass over each block, at these two vectors of parameters."""
        return self.blocks.reduce(
            partial(block_sums, method, need, mixing_params, term_params, seed, iteration), Sums.plus
        )

    def sums(
        self, estimate: Estimate, method: Method = METHODS["em"], seed: int = 0, iteration: int = 0
    ) -> Sums:
        """Take the E-step of an estimate, outside any climb. The objective includes any priors. Raises Collapse."""
        packing = self.packing(estimate)
        values = packing.values(estimate)
        sums = self.add_up(*packing.parameters_in(values), method, Need.ALL, seed, iteration)
        objective = sums.objective + log_prior(packing.solvers, values, method.weighted)
        if not np.isfinite(objective):
            raise Collapse("the likelihood is not finite")
        return sums._replace(objective=objective)

    def m_step(self, sums: Sums, estimate: Estimate, bold: bool = False) -> Estimate:
        """Take the M-step under the estimate's constraints. If `bold`, it may be longer, and lower the objective.

        Raises Unbounded if a component must borrow more, and Collapse if nothing would help.
        """
        packing = self.packing(estimate)
        values, held = packing.values(estimate), self.held_for_kernels(estimate)
        outcome = maximise(packing.solvers, sums.statistics, sums.sizes, held, bold, values)
        if outcome != Outcome.SOLVED:
            raise failure(outcome)
        return packing.estimate(values, estimate.held)


def _first_copies(values: Array) -> Array:
    bits = np.add(values, 0.0, order="C").view(np.uint64)
    bits ^= bits >> 32  # or whole numbers, whose low bits are all zero, would fill only the top of the hash
    bits *= np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64) | 1
    hashes = (bits ^ (bits >> 29)).sum(axis=1)
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return first[group]
