"""What the families of independent discrete columns share. A missing cell drops out of a row's product."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Params
from ..base import Gaps
from ..compiled import CompiledFamily
from ..interface import Evaluator

# Of its value in the whole table: the least that a start gives a probability or a mean. EM cannot leave zero, and takes
# long to leave what is near it.
LEAST_AT_A_START = 0.01


@dataclass(frozen=True, repr=False)
class Independent(CompiledFamily):
    """Components whose columns are independent and discrete. What `prepare` makes is their `Evaluator`."""

    prepares_gaps = True

    @abstractmethod
    def expected(self, params: Params, memberships: Array) -> Array:
        """A central value (n_rows, n_columns) for every cell, given the rows' `memberships` (K, n_rows)."""

    def evaluator(self, rows: Evaluator) -> Evaluator:
        return rows

    def averages_copies(self, with_gaps: bool) -> bool:
        return True

    def averaged_evaluator(self, values: Array, n_copies: int) -> Evaluator:
        return self.prepare(values[::n_copies])  # only other terms' columns are rounded

    def gaps(self, values: Array, limits: Array, filled: Array) -> Gaps:
        return _IndependentGaps(self, values, limits, filled)


class _IndependentGaps(Gaps):
    def __init__(self, family: Independent, values: Array, limits: Array, filled: Array) -> None:
        super().__init__(values, limits, filled)
        self.family = family

    def evaluate(self, params: Params) -> tuple[Array, Callable[[Array], Params]]:
        return self.family.evaluate(self.family.prepare(self.values), params)

    def expected(self, params: Params, memberships: Array) -> Array:
        return np.where(np.isnan(self.values), self.family.expected(params, memberships), self.values)

    def drawn(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        drawn = self.family.simulate(params, labels, rng, np.full(len(labels), np.nan))
        return np.where(np.isnan(self.values), drawn, self.values)
