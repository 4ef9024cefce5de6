"""All the terms of a family on one table, with their arrays end to end."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations
from ..families.base import Family
from ..families.protocols import Held
from ..families.state import state_matrix
from ..families.terms import CompiledTerm, Statistics, Term, bound_term
from ..parameters import Segment, size_of
from .evaluation import PreparedRows, Reader


class Prepared(NamedTuple):
    """A table's rows for the terms, and what their evaluators ask of a pass."""

    rows: PreparedRows
    saves: bool  # whether the statistics need anything that the log densities save
    least_tile: int  # in rows of the table


def spans(lengths: list[int]) -> list[tuple[int, int]]:
    """Where each of some things of these `lengths` starts and stops, when they are put end to end."""
    return list(pairwise(accumulate(lengths, initial=0)))


class TermList:
    """Some `terms` on a table that has `n_columns`."""

    def __init__(self, terms: list[Term], n_columns: int) -> None:
        self.terms, self.n_columns = terms, n_columns
        self.params_spans = spans([term.width for term in self.terms])  # for one component
        self.state_spans = spans([size_of(term.state_shapes) for term in self.terms])
        compiled = [term for term in self.terms if isinstance(term, CompiledTerm)]
        self.are_compiled = len(compiled) == len(self.terms)
        self.most_statistics = max((term.n_statistics for term in compiled), default=0)

    @classmethod
    def of(cls, family: Family, columns: tuple[str, ...]) -> "TermList":
        """The terms of a family on a table with these columns: just itself, unless it defines ``terms``."""
        terms = (
            family.terms(columns)
            if hasattr(family, "terms")
            else [bound_term(family, range(len(columns)), columns)]
        )
        return cls(terms, len(columns))

    def flat(self, components: Params) -> Array:
        """The parameters of all the terms as one vector."""
        return np.concatenate([term.flat(term.own(components)) for term in self.terms])

    def state(self, components: Params, n_components: int) -> Array:
        """What their M-steps hand on, as one vector."""
        states = [state_matrix(term.own(components), term.state_shapes, n_components) for term in self.terms]
        return np.concatenate(states, axis=None)

    def named(self, values: Array, state: Array, n_components: int) -> Params:
        """The components' parameters by name, from the vectors of `flat` and `state`."""
        components: Params = {}
        for term, of_params, of_state in zip(self.terms, self.params_spans, self.state_spans):
            own_values = values[n_components * of_params[0] : n_components * of_params[1]]
            own_state = state[n_components * of_state[0] : n_components * of_state[1]]
            components |= term.prefixed(term.named(own_values, own_state))
        return components

    def segments(self, reference: Params, n_components: int) -> list[Segment]:
        """How each stretch of `flat` is linked to the scale on which EM's steps are extrapolated."""
        segments = []
        for term in self.terms:
            units = term.in_kernel_coordinates(term.own(reference))
            for name, parameter in term.parameters.items():
                segments.append(parameter.segment((n_components, *term.shapes[name]), name, units))
        return segments

    def prepared(self, table: Observations, n_copies: int = 1, with_gaps: bool = False) -> Prepared:
        """Prepare a table in which each row stands `n_copies` times. `with_gaps` is as for `Term.evaluators`."""
        readers, evaluators, ranks, start = [], [], [np.empty(0, np.int64)], 0
        for number, (term, params_span) in enumerate(zip(self.terms, self.params_spans)):
            for evaluator, chosen in term.evaluators(table, with_gaps):
                rows_span, ranks_start = (start, start + evaluator.rows.size), -1
                if chosen is not None:
                    ranks_start = sum(map(len, ranks))
                    ranks.append(np.cumulative_sum(chosen, dtype=np.int64, include_initial=True))
                kernels = evaluator.log_density, evaluator.accumulate
                readers.append(Reader(*kernels, number, *rows_span, *params_span, ranks_start))
                evaluators.append(evaluator)
                start = rows_span[1]
        data = (
            evaluators[0].rows if len(evaluators) == 1 else np.concatenate([each.rows for each in evaluators])
        )
        least_tile = max(each.least_tile for each in evaluators) if self.are_compiled else len(table)
        rows = PreparedRows(readers, data, np.concatenate(ranks), n_copies)
        return Prepared(rows, any(each.saves for each in evaluators), math.ceil(least_tile / n_copies))

    def no_statistics(self, n_components: int) -> Statistics:
        """Zeros for each term's statistics: the rows of a matrix if all are compiled, and otherwise a list."""
        if self.are_compiled:
            return np.zeros((len(self.terms), n_components * self.most_statistics))
        return [term.no_statistics(n_components) for term in self.terms]

    def named_statistics(self, statistics: Statistics, sizes: Array) -> Params:
        """The statistics of all the terms by name, with the components' ``"size"``."""
        named = {"size": sizes}
        for term, own in zip(self.terms, statistics):
            named |= term.prefixed(term.named_statistics(own, sizes))
        return named

    def unmeasured(self, statistics: Statistics, sizes: Array) -> Array:
        """How many of each component's rows lack each column, (K, n_columns)."""
        counts = np.zeros((len(sizes), self.n_columns))
        for term, own in zip(self.terms, statistics):
            counts[:, term.columns] = term.named_statistics(own, sizes).get("unmeasured", 0)
        return counts

    def rows_needed(self) -> int:
        """The fewest rows that give a component a shape of its own; 0 if it has none."""
        return max(term.lender.rows_needed(len(term.columns)) for term in self.terms)

    def lend(
        self, statistics: Statistics, sizes: Array, components: Params, held: Held, reference: Params
    ) -> tuple[Params, Array]:
        """Take an M-step in which the borrowers get what the others have now. Returns the loans that were made too."""
        found: Params = {}
        loans = np.zeros_like(held.loans)
        for term, own in zip(self.terms, statistics):
            params, made = term.lender.lend(
                term.named_statistics(own, sizes), term.own(components), term.held(held), term.own(reference)
            )
            found, loans = found | term.prefixed(params), np.maximum(loans, made)
        return found, loans
