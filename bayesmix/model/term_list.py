"""All the terms of a family on one table, with their arrays end to end."""

import math
from itertools import accumulate, pairwise

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations
from ..data.rounding import Rounding
from ..families.base import Family
from ..families.terms import CompiledTerm, Statistics, Term, terms_of
from ..maximising import Held
from ..parameters import size_of
from .estimate import Estimate
from .evaluation import PreparedRows, Reader

# Rows that a pass takes at a time. More would leave the processor's cache, and fewer would not repay each call.
TILE_ROWS = 2048


def spans(lengths: list[int], start: int = 0) -> list[tuple[int, int]]:
    """Where each of some things of these `lengths` starts and stops, when they are put end to end from `start`."""
    return list(pairwise(accumulate(lengths, initial=start)))


class TermList(list[Term]):
    """The terms of one family. Each of the table's columns is in exactly one."""

    def __init__(self, terms: list[Term]) -> None:
        super().__init__(terms)
        self.columns = [column for term in terms for column in term.columns]
        self.width = sum(term.width for term in terms)  # the numbers in one component's parameters
        self.are_compiled = all(isinstance(term, CompiledTerm) for term in terms)
        self.most_statistics = max(
            (getattr(term, "n_statistics", 0) for term in terms), default=0
        )  # of a compiled component

    @classmethod
    def of(cls, family: Family, columns: tuple[str, ...]) -> "TermList":
        """The terms of a family on a table with these columns."""
        return cls(terms_of(family, columns))

    def flat(self, estimate: Estimate) -> Array:
        """The parameters of all the terms as one vector, which must not be changed."""
        if packed := estimate.packed_by(self):
            return packed.params
        return np.concatenate([term.flat(estimate.components) for term in self])

    def state(self, estimate: Estimate) -> Array:
        """The same for what their M-steps hand on."""
        if packed := estimate.packed_by(self):
            return packed.state
        return np.concatenate([term.state(estimate.components, len(estimate.weights)) for term in self])

    def named(self, params: Array, state: Array) -> Params:
        """The components by name, from the vectors of `flat` and `state`."""
        components: Params = {}
        n_components = params.size // self.width
        for term in self:
            n_params, n_state = n_components * term.width, n_components * size_of(term.state_shapes)
            components |= term.named(params[:n_params], state[:n_state])
            params, state = params[n_params:], state[n_state:]
        return components

    def prepared(
        self, table: Observations, rounding: Rounding | None = None, whole: Observations | None = None
    ) -> PreparedRows:
        """Prepare a table, to be averaged over any `rounding`. Some rows of a `whole` get the readers that it has.

        Unless every term has a closed form for that average, each row stands as several moved copies.
        """
        n_copies = n_averaged = 1
        has_gaps = [bool(term.part(whole or table).incomplete.any()) for term in self]
        if rounding is not None:
            table, n_copies = rounding.moved(table), len(rounding.signs)
            if all(term.averages_copies(lacks) for term, lacks in zip(self, has_gaps)):
                n_copies, n_averaged = 1, n_copies
        readers, evaluators, ranks, start = [], [], [np.empty(0, np.int64)], 0
        for number, (term, params_span) in enumerate(zip(self, spans([term.width for term in self]))):
            for evaluator, chosen in term.evaluators(table, has_gaps[number], n_averaged):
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
        tile = max(TILE_ROWS, *(each.least_tile for each in evaluators))
        saves = any(each.saves for each in evaluators)
        return PreparedRows(readers, data, np.concatenate(ranks), n_copies, math.ceil(tile / n_copies), saves)

    def rows_needed(self) -> int:
        """The fewest rows that give a component a shape of its own; 0 if it has none."""
        return max(term.lender.rows_needed(len(term.columns)) for term in self)

    def lend(
        self, statistics: Statistics, sizes: Array, components: Params, held: Held, reference: Params
    ) -> tuple[Params, Array]:
        """Take an M-step in which the borrowers get what the others have now. Returns the loans that were made too."""
        found: Params = {}
        loans = np.zeros_like(held.loans)
        for term, own in zip(self, statistics):
            params, made = term.lender.lend(
                term.named_statistics(own, sizes),
                term.own(components),
                held.on_columns(term.columns),
                term.own(reference),
            )
            found, loans = found | term.prefixed(params), np.maximum(loans, made)
        return found, loans
