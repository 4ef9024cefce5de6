"""A family whose density and M-step are kernels. Its NumPy methods call the kernels that EM and NUTS call."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays import Array, Params
from ..maximising import Held, Outcome, failure, no_prior
from ..numerics.compiling import Kernel
from ..parameters import Declared, Shapes, from_vector, size_of, to_vector
from .base import Family, Prepared
from .interface import Evaluator, Need
from .state import named_state, state_matrix


@dataclass(frozen=True, repr=False)
class CompiledFamily(Family):
    """A subclass gives the kernels of `interface`, and says how its rows, options and statistics are laid out."""

    maximise_kernel: ClassVar[Kernel]
    gradient_kernel: ClassVar[Kernel]
    log_prior_kernel: ClassVar[Kernel] = no_prior
    prepares_gaps: ClassVar[bool] = (
        False  # whether `prepare` takes missing cells, so that one reader serves all rows
    )

    @abstractmethod
    def evaluator(self, rows: Prepared) -> Evaluator:
        """Bind the kernels for complete rows to what `prepare` made."""

    def averages_copies(self, with_gaps: bool) -> bool:
        """Whether it has an `averaged_evaluator` and, `with_gaps`, whether its gaps do. Or else each copy is read."""
        return False

    def averaged_evaluator(self, values: Array, n_copies: int) -> Evaluator:
        """Bind the kernels to rounded rows in closed form, from `n_copies` moved copies of each in turn."""
        raise NotImplementedError

    @abstractmethod
    def statistic_shapes(self, n_columns: int) -> Shapes:
        """The shape of each statistic for one component, in the order in which the kernels hold them."""

    def kernel_options(
        self, reference: Params, n_components: int, n_columns: int, with_absent: bool
    ) -> Array:
        """Flatten what the M-step needs beside the statistics. An empty `reference` asks for no prior or bound."""
        return np.empty(0)

    @property
    def m_step_kernels(self) -> list[Kernel]:
        """The M-step, after any kernels that it calls at their addresses."""
        return [self.maximise_kernel]

    @property
    def kernel_parameters(self) -> Declared:
        """The declarations of the parameters as the kernels hold them."""
        return self.parameters

    def to_kernel(self, params: Params) -> Params:
        """Convert parameters to the coordinates that the kernels work in."""
        return params

    def from_kernel(self, params: Params) -> Params:
        """Convert parameters back from the kernels' coordinates."""
        return params

    def state_shapes(self, n_columns: int) -> Shapes:
        """The shape, for one component, of each array that one M-step hands to the next."""
        return {}

    def flat(self, params: Params) -> Array:
        """The parameters as the vector that the kernels take."""
        return to_vector(self.to_kernel(params), self.kernel_parameters)

    def log_density(self, rows: Prepared, params: Params) -> Array:
        return self.evaluate(self.evaluator(rows), params)[0]

    def statistics(self, rows: Prepared, memberships: Array, params: Params) -> Params:
        return self.evaluate(self.evaluator(rows), params)[1](memberships)

    def evaluate(self, evaluator: Evaluator, params: Params) -> tuple[Array, Callable[[Array], Params]]:
        """The log densities (K, n_rows) of an evaluator's rows, and the function from memberships to statistics."""
        values, (n_components, n_columns) = self.flat(params), self._shape(params)
        log_density = np.zeros((n_components, evaluator.n_rows))
        has_density, saved = evaluator.log_density(evaluator.rows, values, 0, log_density)
        if not has_density:
            raise failure(Outcome.SINGULAR)  # only a matrix can fail to give one

        def statistics(memberships: Array) -> Params:
            shapes, memberships = self.statistic_shapes(n_columns), np.array(memberships, float, order="C")
            sums = np.zeros(n_components * size_of(shapes))
            evaluator.accumulate(evaluator.rows, values, 0, memberships, saved, Need.ALL.value, sums)
            return from_vector(sums, shapes, n_components)

        return log_density, statistics

    def maximise(self, statistics: Params, params: Params) -> Params:
        return self.maximise_under(statistics, params, Held.nothing(*self._shape(params)), {})

    def maximise_under(
        self, statistics: Params, params: Params, held: Held, reference: Params, bold: bool = False
    ) -> Params:
        """Take the M-step with what is `held`, and any prior. Raises Collapse."""
        n_components, n_columns = self._shape(params)
        inner, state_shapes = self.to_kernel(params), self.state_shapes(n_columns)
        values = to_vector(inner, self.kernel_parameters)
        state = state_matrix(params, state_shapes, n_components)
        outcome = self.maximise_kernel(
            self.kernel_options(reference, n_components, n_columns, bool(held.absent.any())),
            to_vector(statistics, self.statistic_shapes(n_columns)),
            np.array(statistics["size"], float),
            held.on_columns(np.arange(n_columns)),
            bold,
            values,
            state.ravel(),
        )
        if outcome != Outcome.SOLVED:
            raise failure(outcome)
        shapes = {name: inner[name].shape[1:] for name in self.kernel_parameters}
        found = self.from_kernel(from_vector(values, shapes, n_components))
        return found | named_state(state, state_shapes)

    def log_prior(self, params: Params, reference: Params) -> float:
        return self.log_prior_kernel(
            self.kernel_options(reference, *self._shape(params), False), self.flat(params)
        )

    def rows_needed(self, n_columns: int) -> int:
        """The fewest rows that give a component a shape. By default it has none of its own, and cannot spike."""
        return 0

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        """By default a component has nothing to borrow, so this is the plain M-step."""
        return self.maximise_under(statistics, params, held, reference), np.zeros_like(held.loans)

    def _shape(self, params: Params) -> tuple[int, int]:
        """The numbers of components and of columns, which the first parameter has as its axes."""
        return params[next(iter(self.parameters))].shape[:2]


def runs_compiled(family: Family) -> bool:
    """Whether a family's kernels are its steps. A subclass that has rewritten a step in Python is not."""
    steps = "log_density", "statistics", "maximise", "log_prior"
    return all(getattr(type(family), name) is getattr(CompiledFamily, name) for name in steps)
