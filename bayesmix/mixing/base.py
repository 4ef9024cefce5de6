"""The mixing: how rows come by their components."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Params, spread_evenly
from ..data.observations import Observations
from ..links import Link, Segment
from ..maximising import Held, Outcome, Solver, failure, no_prior
from ..numerics.compiling import Kernel
from ..parameters import Declared, Parameter, Simplex
from . import kernels
from .interface import Allocation

ROW_WEIGHTS = "row_weights"  # (n_components, n_rows), of the fitted rows only


class Mixing(ABC):
    """How rows come by their components: the E-step, its statistics, the M-step and the prior.

    It alone knows whether rows depend on each other, so it alone sums labels out, draws them, or cuts a table.
    Log densities and memberships are (n_components, n_rows). Every E-step, in EM or outside it, is its `e_step_kernel`.
    """

    parameters: Declared  # the first is "weights"
    independent = True  # whether each row draws its label by itself
    e_step_kernel: ClassVar[Kernel]

    @abstractmethod
    def flat(self, params: Params) -> Array:
        """Its parameters as the vector that the kernels take, or as one such row for each draw."""

    @abstractmethod
    def named(self, values: Array, n_components: int) -> Params:
        """Its parameters by name, from the vector of `flat`."""

    def segments(self, n_components: int) -> list[Segment]:
        """How each stretch of that vector is linked to the scale on which EM's steps are extrapolated."""
        return [Segment(n_components, Link.LINEAR, simplex_size=n_components)]

    def kernel_rows(self, table: Observations) -> Array:
        """Flatten what its E-step needs to know of the rows."""
        return np.empty(0)

    @abstractmethod
    def solver(self, n_components: int) -> Solver:
        """The kernels of its M-step and its prior."""

    def n_statistics(self, n_components: int) -> int:
        """The length of its vector of statistics. The components' sizes are kept apart from it."""
        return 0

    def coords(self, components: list) -> dict[str, list[str]]:
        """The labels along the dimensions of its parameters, given the components' names or numbers."""
        return {}

    @abstractmethod
    def from_weights(self, weights: Array) -> Params:
        """Its parameters when every row has these weights (n_components,)."""

    def at_other_time_scales(self, params: Params) -> list[Params]:
        """Parameters like these, with labels that last for each length of time that EM could not reach from them."""
        return []

    def given(self, weights: Array, values: Mapping[str, ArrayLike]) -> Params:
        """As `from_weights`, but with those of a user's `values` that suit it."""
        params = self.from_weights(weights)
        suited = [name for name, value in params.items() if np.shape(values.get(name, ())) == value.shape]
        return params | {name: np.array(values[name], float) for name in suited if name != "weights"}

    def e_step(
        self,
        log_density: Array,
        table: Observations,
        params: Params,
        allocation: Allocation = Allocation.SOFT,
    ) -> tuple[Array, Array]:
        """Memberships, and terms (n_rows,) that add up to the log-likelihood. It may overwrite `log_density`.

        Draws from a posterior have one more axis, before all the others.
        """
        return self._run(self.e_step_kernel, log_density, table, params, allocation)

    def _run(
        self, kernel: Kernel, log_density: Array, table: Observations, params: Params, allocation: Allocation
    ) -> tuple[Array, Array]:
        joint, shape = given_labels(log_density, table), log_density.shape
        by_draw = joint.reshape(-1, *shape[-2:])
        values = np.array(self.flat(params), order="C", ndmin=2)
        rows, pointwise = self.kernel_rows(table), np.zeros((len(by_draw), shape[-1]))
        kernels.e_step_of_each(kernel.address, rows, values, allocation.value, by_draw, pointwise)
        return joint, pointwise.reshape(*shape[:-2], shape[-1])

    @abstractmethod
    def log_weights_given_others(self, log_density: Array, table: Observations, params: Params) -> Array:
        """Each row's log weights when all the other rows are seen, shaped as `log_density`."""

    def held_out(self, log_density: Array, table: Observations, params: Params) -> Array:
        """Each row's log-likelihood (..., n_rows) given all the other rows. It may overwrite `log_density`."""
        return self.e_step(log_density, table, params)[1]

    @abstractmethod
    def drawn_labels(
        self, log_density: Array, table: Observations, params: Params, rng: np.random.Generator
    ) -> Array:
        """Labels (..., n_rows) from their distribution given the rows. Log densities of zero give their prior."""

    @abstractmethod
    def drawn_shares(
        self, log_density: Array, table: Observations, params: Params, n_draws: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Each row's share of each label in so many draws, (n_components, n_rows), and their mean `statistics`."""

    @abstractmethod
    def pieces(self, table: Observations, most: int) -> list[slice]:
        """Runs of about `most` rows whose likelihoods multiply."""

    @abstractmethod
    def subsample(
        self, table: Observations, most: int, rng: np.random.Generator | None = None
    ) -> Observations:
        """About `most` rows that have a likelihood by themselves: at random, or else evenly spread."""

    def completed(self, table: Observations, draws: Params) -> Params:
        """Draws (n_draws, n_components, ...), with those of its parameters that follow from the others."""
        return draws

    def statistics(self, table: Observations, memberships: Array, params: Params) -> Array:
        """Its sums under given memberships, with each row as often as it counts. They add across pieces."""
        return np.empty(0)

    def maximise(self, statistics: Array, sizes: Array, params: Params, bold: bool = False) -> Params:
        """Its parameters after a step that does not lower the objective or, if `bold`, a longer one that may."""
        (kernel, _, options), values = self.solver(len(sizes)), self.flat(params)
        outcome = kernel(options, statistics, sizes, Held.nothing(len(sizes), 0), bold, values, np.empty(0))
        if outcome != Outcome.SOLVED:
            raise failure(outcome)
        return self.named(values, len(sizes))


def log_weights_of(params: Params) -> Array:
    """The finite logs (n_components,) of the weights, with which a mixing's vector begins."""
    return np.log(np.maximum(params["weights"], 1e-300))


class IndependentRows(Mixing):
    """A mixing under which each row draws its label by itself."""

    @abstractmethod
    def log_weights(self, design: Array | None, params: Params) -> Array:
        """Log weights (..., n_components, n_rows), or (..., n_components, 1) if all rows have the same."""

    def log_weights_given_others(self, log_density: Array, table: Observations, params: Params) -> Array:
        return np.broadcast_to(self.log_weights(table.design, params), log_density.shape)

    def drawn_labels(
        self, log_density: Array, table: Observations, params: Params, rng: np.random.Generator
    ) -> Array:
        below = self.e_step(log_density, table, params)[0].cumsum(axis=-2)
        return (below[..., :-1, :] < rng.random(below[..., :1, :].shape)).sum(axis=-2)

    def drawn_shares(
        self, log_density: Array, table: Observations, params: Params, n_draws: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        memberships = self.e_step(log_density, table, params)[0]
        draws = n_draws * np.maximum(table.counted.round(), 1).astype(int)  # each copy of a row has a label
        shares = np.ascontiguousarray(rng.multinomial(draws, np.minimum(memberships.T, 1)).T) / draws
        return shares, self.statistics(table, shares, params)

    def pieces(self, table: Observations, most: int) -> list[slice]:
        return [slice(start, start + most) for start in range(0, len(table), most)]

    def subsample(
        self, table: Observations, most: int, rng: np.random.Generator | None = None
    ) -> Observations:
        if len(table) <= most:
            return table
        return table.take(
            rng.choice(len(table), most, replace=False) if rng else spread_evenly(len(table), most)
        )


def ruled_out(labels: Array, n_components: int) -> Array:
    """Minus infinity for each component and row (K, n_rows) that a known label rules out, and 0 elsewhere."""
    return np.where((labels < 0) | (labels == np.arange(n_components)[:, None]), 0, -np.inf)


def given_labels(log_density: Array, table: Observations) -> Array:
    """The log densities, contiguous, with minus infinity where a known label rules a component out."""
    if table.labels is not None:
        log_density = log_density + ruled_out(table.labels, log_density.shape[-2])
    return np.ascontiguousarray(log_density, dtype=float)


@dataclass(frozen=True)
class ConstantWeights(IndependentRows):
    """The same weights for every row, unless the draws of a user's own model bring `ROW_WEIGHTS`."""

    parameters = {"weights": Parameter(constraint=Simplex())}  # noqa: RUF012
    e_step_kernel = kernels.e_step

    def solver(self, n_components: int) -> Solver:
        return Solver(kernels.maximise, no_prior, np.empty(0))

    def flat(self, params: Params) -> Array:
        return log_weights_of(params)

    def named(self, values: Array, n_components: int) -> Params:
        return {"weights": np.exp(values)}

    def from_weights(self, weights: Array) -> Params:
        return {"weights": weights}

    def e_step(
        self,
        log_density: Array,
        table: Observations,
        params: Params,
        allocation: Allocation = Allocation.SOFT,
    ) -> tuple[Array, Array]:
        if ROW_WEIGHTS in params:  # they go in with the densities, and weights of 1 then add nothing
            log_density = log_density + self.log_weights(None, params)
            params = {"weights": np.ones(params["weights"].shape)}
        return super().e_step(log_density, table, params, allocation)

    def log_weights(self, design: Array | None, params: Params) -> Array:
        weights = params[ROW_WEIGHTS] if ROW_WEIGHTS in params else params["weights"][..., None]
        return np.log(np.maximum(weights, 1e-300))
