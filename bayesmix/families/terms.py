"""A term is a family on some of a table's columns. A component's log density is the sum of its terms'.

The step of EM sees a term only through the functions of `interface`. A `CompiledTerm` hands over its family's
kernels. A `PythonTerm` wraps the NumPy methods of any other family in functions of the same signatures.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations
from ..errors import Collapse, Unbounded
from ..links import Segment
from ..maximising import Held, Outcome, Solver
from ..parameters import Shapes, from_vector, size_of, to_vector
from .base import Family, Gaps, Member, Prepared
from .compiled import CompiledFamily, runs_compiled
from .gaps import RawGaps, gaps_of
from .interface import Evaluator
from .lenders import ByProtocols
from .state import named_state, state_matrix

_NOTHING = np.empty(0)

type Statistics = Any  # a compiled term's vector, or a Python term's `NamedSums`


class NamedSums(dict):
    """Statistics by name, which add and subtract as vectors do. One that is left out counts as zero."""

    def __add__(self, other: Params) -> "NamedSums":
        return NamedSums(self | {name: self.get(name, 0) + value for name, value in other.items()})

    def __sub__(self, other: Params) -> "NamedSums":
        return self + {name: -value for name, value in other.items()}


class Term(ABC):
    """A `member` of a mixture's family, whose `columns` stand at these positions in the table."""

    def __init__(self, member: Member, columns: Sequence[int]) -> None:
        family, names = member.family, member.columns
        self.family, self.columns = family, list(columns)
        self.own, self.prefixed, self.part = member.own, member.prefixed, member.part
        self.compiled = family if isinstance(family, CompiledFamily) else None
        self.lender = self.compiled or ByProtocols(family)
        self.parameters = self.compiled.kernel_parameters if self.compiled else family.parameters
        self.state_shapes: Shapes = self.compiled.state_shapes(len(names)) if self.compiled else {}
        coords = family.coords(names)
        self.shapes: Shapes = {
            name: tuple(len(coords[dim]) for dim in parameter.dims)
            for name, parameter in self.parameters.items()
        }
        self.reads_gaps_apart = True
        self.width = size_of(self.shapes)  # the numbers in one component's parameters

    def _in_kernel_coordinates(self, params: Params) -> Params:
        return self.compiled.to_kernel(self.own(params)) if self.compiled else self.own(params)

    def flat(self, components: Params) -> Array:
        """The term's parameters, from among the mixture's `components`, as one vector."""
        return to_vector(self._in_kernel_coordinates(components), self.parameters)

    def state(self, components: Params, n_components: int) -> Array:
        """What its M-step hands on, as one vector."""
        return state_matrix(self.own(components), self.state_shapes, n_components).ravel()

    def named(self, values: Array, state: Array = _NOTHING) -> Params:
        """Its entries among the mixture's components, from the vectors of `flat` and `state`."""
        n_components = values.size // self.width
        params = from_vector(values, self.shapes, n_components)
        if self.compiled:
            params = self.compiled.from_kernel(params)
        if state.size:
            params |= named_state(state.reshape(n_components, -1), self.state_shapes)
        return self.prefixed(params)

    def segments(self, reference: Params, n_components: int) -> list[Segment]:
        """How each stretch of `flat` is linked to the scale on which EM's steps are extrapolated."""
        units = self._in_kernel_coordinates(reference)
        return [
            parameter.segment((n_components, *self.shapes[name]), name, units)
            for name, parameter in self.parameters.items()
        ]

    def averages_copies(self, with_gaps: bool) -> bool:
        """Whether its `evaluators` can stand for a rounded row's moved copies in closed form."""
        return False

    def evaluators(
        self, table: Observations, with_gaps: bool = False, n_copies: int = 1
    ) -> list[tuple[Evaluator, Array | None]]:
        """Those of the complete rows and of any with gaps, each with a mask of its rows or None for all.

        `with_gaps` asks for both, even if this table has no gaps. Each run of `n_copies` rows is averaged into one.
        """
        table = self.part(table)
        values, incomplete = table.values, table.incomplete
        if not (with_gaps or incomplete.any()) or not self.reads_gaps_apart:
            return [(self._of_complete(values, n_copies), None)]
        gaps = gaps_of(self.family, table, incomplete)
        return [
            (self._of_complete(values[~incomplete], n_copies), ~incomplete[::n_copies]),
            (self._of_gaps(gaps, n_copies), incomplete[::n_copies]),
        ]

    @abstractmethod
    def _of_complete(self, values: Array, n_copies: int) -> Evaluator: ...

    @abstractmethod
    def _of_gaps(self, gaps: Gaps, n_copies: int) -> Evaluator: ...

    @abstractmethod
    def solver(self, reference: Params, n_components: int, with_absent: bool) -> Solver:
        """The M-step and the prior, given the mixture's `reference`. Only one `with_absent` can hold columns."""

    @abstractmethod
    def no_statistics(self, n_components: int) -> Statistics:
        """The statistics of no rows, for `accumulate` to add to."""

    @abstractmethod
    def named_statistics(self, statistics: Statistics, sizes: Array) -> Params:
        """The statistics under the family's names, with the components' ``"size"``."""


class CompiledTerm(Term):
    """A term whose functions are its family's kernels."""

    family: CompiledFamily

    def __init__(self, member: Member, columns: Sequence[int]) -> None:
        super().__init__(member, columns)
        self.statistic_shapes = self.family.statistic_shapes(len(columns))
        self.n_statistics = size_of(self.statistic_shapes)
        self.reads_gaps_apart = not self.family.prepares_gaps

    def averages_copies(self, with_gaps: bool) -> bool:
        return self.family.averages_copies(with_gaps)

    def _of_complete(self, values: Array, n_copies: int) -> Evaluator:
        if n_copies > 1:
            return self.family.averaged_evaluator(values, n_copies)
        return self.family.evaluator(self.family.prepare(values))

    def _of_gaps(self, gaps: Gaps, n_copies: int) -> Evaluator:
        assert isinstance(gaps, RawGaps)
        return gaps.averaged_evaluator(n_copies) if n_copies > 1 else gaps.evaluator()

    def solver(self, reference: Params, n_components: int, with_absent: bool) -> Solver:
        family = self.family
        options = family.kernel_options(self.own(reference), n_components, len(self.columns), with_absent)
        return Solver(family.maximise_kernel, family.log_prior_kernel, options)

    def no_statistics(self, n_components: int) -> Array:
        return np.zeros(n_components * self.n_statistics)

    def named_statistics(self, statistics: Array, sizes: Array) -> Params:
        return from_vector(statistics, self.statistic_shapes, len(sizes)) | {"size": sizes}


class PythonTerm(Term):
    """A term whose functions call its family's NumPy methods. It takes all of a block's rows at once."""

    def _of_complete(self, values: Array, n_copies: int) -> Evaluator:
        return self._evaluator(partial(_evaluate, self.family, self.family.prepare(values)), len(values))

    def _of_gaps(self, gaps: Gaps, n_copies: int) -> Evaluator:
        return self._evaluator(gaps.evaluate, len(gaps.values))

    def _evaluator(self, evaluate: Callable, n_rows: int) -> Evaluator:
        return Evaluator(partial(self._log_density, evaluate), _accumulate, _NOTHING, n_rows)

    def _log_density(self, evaluate: Callable, _: Array, values: Array, first: int, out: Array) -> tuple:
        try:
            log_density, statistics = evaluate(self.own(self.named(values)))
        except Collapse:
            return False, None
        out += log_density
        return True, statistics

    def solver(self, reference: Params, n_components: int, with_absent: bool) -> Solver:
        reference = self.own(reference)
        return Solver(partial(self._maximise, reference), partial(self._log_prior, reference), _NOTHING)

    def _log_prior(self, reference: Params, _: Array, values: Array) -> float:
        return self.family.log_prior(self.own(self.named(values)), reference)

    def _maximise(
        self,
        reference: Params,
        _: Array,
        sums: NamedSums,
        sizes: Array,
        held: Held,
        bold: bool,
        values: Array,
        state: Array,
    ) -> int:
        statistics, params = self.named_statistics(sums, sizes), self.own(self.named(values, state))
        try:
            found = self.lender.maximise_under(statistics, params, held, reference, bold)
            if (
                self.compiled
                and type(self.family).maximise is not CompiledFamily.maximise
                and not held.borrows
            ):
                found = self.family.maximise(statistics, params)  # a subclass's own, now known to be bounded
        except Collapse as collapse:
            return Outcome.TOO_FEW_ROWS if isinstance(collapse, Unbounded) else Outcome.FAILED
        values[:] = self.flat(self.prefixed(params | found))
        state[:] = state_matrix(found, self.state_shapes, len(sizes)).ravel()
        return Outcome.SOLVED

    def no_statistics(self, n_components: int) -> NamedSums:
        return NamedSums()

    def named_statistics(self, statistics: NamedSums, sizes: Array) -> Params:
        return statistics | {"size": sizes}


def _evaluate(family: Family, rows: Prepared, params: Params) -> tuple[Array, Callable[[Array], Params]]:
    """Evaluate complete rows as `Gaps.evaluate` does incomplete ones."""
    return family.log_density(rows, params), lambda memberships: family.statistics(rows, memberships, params)


def _accumulate(
    _: Array, values: Array, first: int, memberships: Array, statistics: Callable, need: int, sums: NamedSums
) -> None:
    sums.update(sums + statistics(memberships))


def terms_of(family: Family, columns: tuple[str, ...]) -> list[Term]:
    """The terms of a family on a table that has these `columns`: a product's, or else just itself."""
    terms: list[Term] = []
    for member in family._members(columns):
        at = list(map(columns.index, member.columns)) if member.name else range(len(columns))
        terms.append((CompiledTerm if runs_compiled(member.family) else PythonTerm)(member, at))
    return terms
