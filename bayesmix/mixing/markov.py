"""Labels that form a Markov chain along each sequence, which makes the mixture a hidden Markov model."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from ..arrays import Array, Params, spread_evenly
from ..data.observations import Observations
from ..data.order import Links
from ..effort import PROBED_ROWS, STRETCHES
from ..errors import DataError
from ..links import Link, Segment
from ..maximising import Solver
from ..numerics.flat import flatten
from ..parameters import Parameter, Probability, Simplex
from . import markov_kernels as kernels
from .base import Mixing, given_labels, log_weights_of
from .interface import Allocation

_FIRST_PERSISTENCE = 0.5  # of a start. Nearer 0 or 1, EM is slow to leave it
_MOST_HALF_LIFE = 100  # of a start's labels, over the longest time scale. EM goes on from there by itself
_SETTLED = 1e-10  # a change in the labels' distribution from one row to the next


def _logs(probabilities: Array) -> Array:
    """After making each row sum to one again, as it must when a component has been taken away."""
    return np.log(np.maximum(probabilities / probabilities.sum(axis=-1, keepdims=True), 1e-100))


def _joined(log_initial: Array, log_matrix: Array, log_persistence: Array) -> Array:
    flat = log_matrix.reshape(*log_initial.shape[:-1], -1)
    return np.concatenate([log_initial, flat, log_persistence], axis=-1)


@dataclass(frozen=True)
class Markov(Mixing):
    """Inference along the sequences. A subclass says how its parameters make a chain, as the kernels take it."""

    least_step: float = 1.0  # over the typical step
    time_scales: tuple[float, ...] = (1.0,)  # as in `Order`
    independent = False
    e_step_kernel = kernels.e_step
    persistence_link: ClassVar[Link]

    @abstractmethod
    def chain(self, params: Params) -> Array:
        """The vector (..., K + K * K + 1) of these parameters, or of each draw."""

    @abstractmethod
    def params_of(self, chain: Array, shares: Array) -> Params:
        """The inverse of `chain`, given the components' `shares` (K,) of the rows."""

    def flat(self, params: Params) -> Array:
        return np.concatenate([log_weights_of(params), self.chain(params)], axis=-1)

    def named(self, values: Array, n_components: int) -> Params:
        return self.params_of(values[n_components:], np.exp(values[:n_components]))

    def segments(self, n_components: int) -> list[Segment]:
        distributions = Segment(n_components * (n_components + 2), Link.LINEAR, simplex_size=n_components)
        return [distributions, Segment(1, self.persistence_link)]

    def kernel_rows(self, table: Observations) -> Array:
        links = self.links(table)
        return flatten(links.rows.astype(np.uint32), links.distances)

    def solver(self, n_components: int) -> Solver:
        return Solver(kernels.maximise, kernels.log_prior, np.array([n_components, self.least_step], float))

    def n_statistics(self, n_components: int) -> int:
        return n_components * (n_components + 1) + 2

    def links(self, table: Observations) -> Links:
        """The rows in sequence, with their distances in typical steps."""
        return table._links

    def matrix(self, params: Params, distance: Array | float = 1.0) -> Array:
        """The transition matrix (..., K, K) over so many typical steps."""
        chain, n_components = self.chain(params), params["weights"].shape[-1]
        moves = np.exp(chain[..., n_components:-1]).reshape(*chain.shape[:-1], n_components, n_components)
        kept = (np.exp(chain[..., -1]) ** distance)[..., None, None]
        return kept * np.eye(n_components) + (1 - kept) * moves

    def leaving(self, params: Params, distances: Array) -> Array:
        """The chance (..., K) that the next row has another label, averaged over steps of these `distances` (n,)."""
        kept = (np.exp(self.chain(params)[..., -1:]) ** distances).mean(axis=-1, keepdims=True)
        return (1 - kept) * (1 - self.matrix(params, np.inf).diagonal(axis1=-2, axis2=-1))

    def _smooth(
        self, log_density: Array, table: Observations, params: Params, statistics: Array, weights: Array
    ) -> None:
        """Write the `statistics` of one estimate, and each row's `weights` given the others, where they have room."""
        joint, rows = given_labels(log_density.copy(), table), self.kernel_rows(table)
        kernels.smooth(rows, self.chain(params), joint, np.zeros(len(table)), statistics, weights)

    def log_weights_given_others(self, log_density: Array, table: Observations, params: Params) -> Array:
        weights = np.empty(log_density.shape)
        self._smooth(log_density, table, params, np.empty(0), weights)
        return np.log(weights / weights.sum(axis=0) + 1e-300)

    def held_out(self, log_density: Array, table: Observations, params: Params) -> Array:
        return self._run(kernels.held_out_e_step, log_density, table, params, Allocation.SOFT)[1]

    def filtered(self, log_density: Array, table: Observations, params: Params) -> Array:
        """Memberships (K, n_rows) given each row and those before it."""
        links, likelihoods = self.links(table), _likelihoods(log_density, table)
        return kernels.forward(likelihoods, self.chain(params), *links, np.empty((0, 0)))[0][
            np.argsort(links.rows)
        ].T

    def stays(self, log_density: Array, table: Observations, params: Params) -> Array:
        """The probability (K, n_rows) that a row and the one before it both have each label; 0 for a first row."""
        (rows, distances), likelihoods = self.links(table), _likelihoods(log_density, table)
        predicted = np.empty(likelihoods.shape)
        filtered = kernels.forward(likelihoods, self.chain(params), rows, distances, predicted)[0]
        kept = np.exp(self.chain(params)[-1]) ** distances[1:, None]
        unmoved = kept + (1 - kept) * self.matrix(params, np.inf).diagonal()
        from_same = np.zeros(filtered.shape)
        from_same[rows[1:]] = filtered[:-1] * unmoved / predicted.T[rows[1:]] * (distances[1:, None] > 0)
        return self.e_step(log_density.copy(), table, params)[0] * from_same.T

    def best_path(self, log_density: Array, table: Observations, chain: Array) -> Array:
        """The likeliest labels (n_rows,) of all the rows together, under a `chain`."""
        return kernels.best_path(given_labels(log_density, table), chain, *self.links(table))[0]

    def drawn_labels(
        self, log_density: Array, table: Observations, params: Params, rng: np.random.Generator
    ) -> Array:
        by_draw = _likelihoods(log_density, table).reshape(-1, *log_density.shape[-2:])
        labels = [
            kernels.draw_paths(likelihoods, chain, *self.links(table), 1, rng)[0].argmax(axis=0)
            for likelihoods, chain in zip(by_draw, np.atleast_2d(self.chain(params)))
        ]
        return np.reshape(labels, (*log_density.shape[:-2], -1))

    def drawn_shares(
        self, log_density: Array, table: Observations, params: Params, n_draws: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        likelihoods, links = _likelihoods(log_density, table), self.links(table)
        counts, gradient = kernels.draw_paths(likelihoods, self.chain(params), *links, n_draws, rng)
        return counts / n_draws, np.append(gradient, links.distances.sum())

    def statistics(self, table: Observations, memberships: Array, params: Params) -> Array:
        # For a path these are exact. Other memberships only make starts.
        statistics = np.zeros(self.n_statistics(len(memberships)))
        self._smooth(np.log(memberships + 1e-300), table, params, statistics, np.empty((0, 0)))
        return statistics

    def pieces(self, table: Observations, most: int) -> list[slice]:
        if table.sequences is None:
            return [slice(len(table))]
        codes = pd.factorize(table.sequences)[0]
        last_rows = np.zeros(codes.max() + 1, int)
        np.maximum.at(last_rows, codes, np.arange(len(codes)))
        # A piece may end wherever every sequence that has begun has ended.
        ends = np.flatnonzero(np.maximum.accumulate(last_rows[codes]) == np.arange(len(codes))) + 1
        ends = ends[np.diff(ends // most, append=-1) != 0].tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends)]

    def subsample(
        self, table: Observations, most: int, rng: np.random.Generator | None = None
    ) -> Observations:
        if len(table) <= most:
            return table
        stretches = np.array_split(table._links.rows, min(STRETCHES * len(table) // most, len(table)))
        chosen = spread_evenly(len(stretches), STRETCHES)
        if rng:
            chosen = rng.choice(len(stretches), len(chosen), replace=False)
        return table.take(np.sort(np.concatenate([stretches[number] for number in chosen])))


def _likelihoods(log_density: Array, table: Observations) -> Array:
    """Each row's densities over their sum, given any known label."""
    return softmax(given_labels(log_density, table), axis=-2)


class Persistent(Markov):
    """Over d typical steps a row keeps the last label with chance persistence ** d, or else draws by the weights."""

    parameters = {  # noqa: RUF012
        "weights": Parameter(constraint=Simplex()),
        "persistence": Parameter(constraint=Probability(), shared=True),
    }
    persistence_link = Link.LOG_ODDS_OF_LOG

    def from_weights(self, weights: Array) -> Params:
        return {"weights": weights, "persistence": np.full(len(weights), _FIRST_PERSISTENCE)}

    def at_other_time_scales(self, params: Params) -> list[Params]:
        # A label that is lost within hours has a likelihood with no gradient towards one that lasts for months.
        if len(self.time_scales) == 1:
            return []
        half_lives = 2 ** np.arange(np.log2(self.least_step), np.log2(_MOST_HALF_LIFE * self.time_scales[-1]))
        shape = params["persistence"].shape
        return [
            params | {"persistence": np.full(shape, kept)}
            for kept in Probability.inside(0.5 ** (1 / half_lives))
        ]

    def given(self, weights: Array, values: Mapping[str, ArrayLike]) -> Params:
        persistence = np.array(values.get("persistence", _FIRST_PERSISTENCE), float).ravel()
        if not (persistence.size and (persistence == persistence[0]).all() and 0 <= persistence[0] <= 1):
            raise DataError("'persistence' must be one number from 0 to 1, which all the components share.")
        return {"weights": weights, "persistence": np.full(len(weights), Probability.inside(persistence[0]))}

    def chain(self, params: Params) -> Array:
        log_weights = _logs(params["weights"])
        log_persistence = np.log(Probability.inside(params["persistence"][..., :1]))
        return _joined(log_weights, np.tile(log_weights, log_weights.shape[-1]), log_persistence)

    def params_of(self, chain: Array, shares: Array) -> Params:
        return {
            "weights": np.exp(chain[: len(shares)]),
            "persistence": np.full(len(shares), np.exp(chain[-1])),
        }


class Full(Markov):
    """Any matrix of ``transitions`` from one row to the next, whatever their distance.

    Each sequence begins by the ``initial`` probabilities. The ``weights`` are the components' shares of the rows.
    """

    parameters = {  # noqa: RUF012
        "weights": Parameter(constraint=Simplex(), derived=True),
        "initial": Parameter(constraint=Simplex()),
        "transitions": Parameter(("next",), Simplex()),
    }
    persistence_link = Link.FIXED

    def coords(self, components: list) -> dict[str, list[str]]:
        return {"next": [f"to {key}" for key in components]}

    def links(self, table: Observations) -> Links:
        return Links(table._links.rows, np.sign(table._links.distances))

    def from_weights(self, weights: Array) -> Params:
        transitions = _FIRST_PERSISTENCE * np.eye(len(weights)) + (1 - _FIRST_PERSISTENCE) * weights
        return {"weights": weights, "initial": weights, "transitions": transitions}

    def given(self, weights: Array, values: Mapping[str, ArrayLike]) -> Params:
        params = self.from_weights(weights)
        for name in params.keys() & values.keys() - {"weights"}:
            value, shape = np.array(values[name], float), params[name].shape
            if value.shape != shape or not (value.min() >= 0 and abs(value.sum(axis=-1) - 1).max() < 1e-5):
                raise DataError(
                    f"{name!r} must have shape {shape}, with rows of probabilities that sum to one."
                )
            params[name] = np.exp(_logs(value))
        return params

    def chain(self, params: Params) -> Array:
        never_kept = np.full((*params["initial"].shape[:-1], 1), -np.inf)
        return _joined(_logs(params["initial"]), _logs(params["transitions"]), never_kept)

    def params_of(self, chain: Array, shares: Array) -> Params:
        values = np.exp(chain[:-1]).reshape(-1, len(shares))
        return {"weights": shares, "initial": values[0], "transitions": values[1:]}

    def completed(self, table: Observations, draws: Params) -> Params:
        lengths = np.diff(np.flatnonzero(table._links.distances == 0), append=len(table))
        chances, total, rows_left = draws["initial"], np.zeros(draws["initial"].shape), len(table)
        for step in range(min(lengths.max(), PROBED_ROWS)):
            n_rows, before = int((lengths > step).sum()), chances
            total, rows_left = total + n_rows * chances, rows_left - n_rows
            chances = np.einsum("dj,djk->dk", chances, draws["transitions"])
            if abs(chances - before).max() < _SETTLED:
                break
        return draws | {"weights": (total + rows_left * chances) / len(table)}
