"""Rows with missing and censored cells, under the built-in families."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Params, mean_of_copies
from ..data.observations import Observations
from ..data.remainders import CLEAR
from ..numerics.flat import flatten
from .base import Family, Gaps
from .cell_states import CENSORED, MEASURED, MISSING
from .compiled import CompiledFamily
from .interface import Evaluator

CANDIDATES = 200  # from which one draw of a row's censored cells, or of its remainder, is resampled

type Candidates = tuple[Array, Array, Array]  # columns (g,), their log parts (g, n), and log weights (n,)


class RawGaps(Gaps):
    """A compiled family's gaps, in raw coordinates: the values or, for `parts`, their logs over the measured total."""

    def __init__(
        self, family: CompiledFamily, values: Array, limits: Array, filled: Array, parts: bool
    ) -> None:
        super().__init__(values, limits, filled)
        self.family, self.parts, self.closed = family, parts, np.zeros(len(values), bool)
        self.states = np.where(np.isnan(values), np.where(np.isnan(limits), MISSING, CENSORED), MEASURED)
        known = np.where(self.states == CENSORED, limits, np.where(self.states == MEASURED, values, filled))
        self.log_total, self.log_jacobian = np.zeros((len(values), 1)), np.zeros(len(values))
        if parts:  # with no part measured, limits say nothing of the ratios; and one part alone says nothing
            blank = (self.states != MEASURED).all(axis=1)
            self.states[blank], self.states[blank, 0] = MISSING, MEASURED
            self.log_total = np.log(np.where(self.states == MEASURED, known, 0).sum(axis=1, keepdims=True))
        self.raw, self.rough = (np.log(x) - self.log_total if parts else x for x in (known, filled))
        self.cells = np.ascontiguousarray(np.hstack([self.raw, self.states, np.zeros((len(values), 2))]))
        self.unmeasured = self.states != MEASURED

    def use_remainders(self, remainders: Array) -> None:
        if not self.parts:
            return
        self.closed = remainders[:, 1] > 0
        self.cells[:, -2:] = remainders = remainders / np.exp(self.log_total)
        # With a remainder, the density is of the measured parts' shares of the total, as for a complete row.
        self.log_jacobian += (self.states == MEASURED).sum(axis=1) * np.log1p(remainders[:, 0])
        missing = self.states == MISSING
        told = (missing.sum(axis=1) == 1) & (remainders[:, 0] > CLEAR * remainders[:, 1])
        self.unmeasured = (self.states != MEASURED) & ~(missing & told[:, None])

    @abstractmethod
    def evaluator(self) -> Evaluator:
        """Bind the family's kernels for rows with gaps to `flattened`."""

    def averaged_evaluator(self, n_copies: int) -> Evaluator:
        """The same in closed form, if each rounded row stands here as `n_copies` moved copies in turn."""
        raise NotImplementedError

    def flattened(self, *more: ArrayLike, n_copies: int = 1) -> Array:
        """The kernels' rows: the cells, their log Jacobians, the marks for `add_gap_sums`, and any `more`.

        The first three are averaged over each run of `n_copies`.
        """
        marks = np.hstack([self.unmeasured, self.states == CENSORED, self.rough]).T
        cells, *others = (mean_of_copies(each, n_copies) for each in (self.cells.T, self.log_jacobian, marks))
        return flatten(cells.T, *others, *more)

    def evaluate(self, params: Params) -> tuple[Array, Callable[[Array], Params]]:
        return self.family.evaluate(self.evaluator(), params)

    def in_own_units(self, raw: Array) -> Array:
        """The rows, with their gaps taken from raw rows (n_rows, n_columns) of any scale."""
        if self.parts:
            measured = self.states == MEASURED
            level = ((self.raw - raw) * measured).sum(axis=1, keepdims=True) / measured.sum(
                axis=1, keepdims=True
            )
            raw = np.exp(np.clip(raw + level + self.log_total, -700, 700))
        return np.where(np.isnan(self.values), np.fmin(raw, np.nextafter(self.limits, -np.inf)), self.values)

    def expected(self, params: Params, memberships: Array) -> Array:
        return self.in_own_units(np.einsum("ki,kij->ij", memberships, self.completed(params)))

    def completed(self, params: Params) -> Array:
        """The raw rows (K, n_rows, n_columns), with each component's conditional means in their gaps."""
        raise NotImplementedError

    def drawn(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        raw = self._drawn_freely(params, labels, rng)
        for i, (columns, parts, log_weights) in zip(
            np.flatnonzero(self.closed), self._candidates(params, labels, rng)
        ):
            raw[i, columns] = parts[:, resampled(log_weights, rng)]
        return self.in_own_units(raw)

    def _drawn_freely(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        """Raw rows (n_rows, n_columns) with draws in their gaps, whatever their remainders."""
        raise NotImplementedError

    def _candidates(self, params: Params, labels: Array, rng: np.random.Generator) -> Iterator[Candidates]:
        """Weighted draws of the gaps of each row that has a remainder."""
        raise NotImplementedError


def gaps_of(family: Family, table: Observations, rows: Array | slice) -> Gaps:
    """Prepare these incomplete `rows` of the table for a family of one term."""
    values = table.values[rows]
    limits = np.full(values.shape, np.nan) if table.limits is None else table.limits[rows]
    gaps = family.gaps(values, limits, table._filled[rows])
    gaps.use_remainders(table._remainders[rows])
    return gaps


def gap_order(states: Array) -> Array:
    """A row's censored columns, and then its missing ones."""
    return np.concatenate([np.flatnonzero(states == CENSORED), np.flatnonzero(states == MISSING)])


def random_rule(n_axes: int, rng: np.random.Generator) -> Array:
    """Equal log weights, and then the logs of uniform levels, (1 + n_axes, CANDIDATES)."""
    return np.vstack([np.zeros(CANDIDATES), -rng.exponential(size=(n_axes, CANDIDATES))])


def resampled(log_weights: Array, rng: np.random.Generator) -> Array:
    """A position along the first axis, drawn in proportion to the weights."""
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0)
