"""Chains of NUTS, which warm up together and can be lengthened at any time."""

import math
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from tqdm import tqdm

from ...arrays import Array, Params
from ...display import progress
from ...draws.centres import Centre, same_mode
from ...errors import FitError
from ...interrupts import stop_if_abandoned, threads
from ..modes.peaks import MOST_DIMENSIONS, diagonal_root, quadratic
from ..replay import Replay
from ..replay.machine import replay
from .metrics import coloured, learnt_root
from .trajectory import GRADIENT, MOMENTUM, MOST_DEPTH, POSITION, Density, Statistics, evaluate, transition

# Shares of the warm-up, after each of which the metric is learnt. The rest of it settles the step size.
_WINDOWS = (0.08, 0.12, 0.22, 0.43)
_SHORTEST_WINDOW = 8  # draws; fewer teach nothing
_GAIN = 2.0  # of the log step size, for a unit of acceptance. More is noisy, and less is slow to recover.
_STATS = Statistics.__annotations__
# How many times as widely as their mode the chains start. R-hat needs over 1, and far more leaves the mode behind.
_DISPERSION = 2.0


@dataclass(frozen=True)
class Draws:
    """NUTS's flat coordinates (n_chains, n_draws, n_dim), and its statistics (n_chains, n_draws)."""

    points: Array
    stats: Params

    def beside(self, others: "Draws") -> "Draws":
        """These chains and some more of the same length."""
        stats = {name: np.vstack([value, others.stats[name]]) for name, value in self.stats.items()}
        return Draws(np.vstack([self.points, others.points]), stats)

    def then(self, more: "Draws") -> "Draws":
        """These chains followed by their continuation."""
        stats = {name: np.hstack([value, more.stats[name]]) for name, value in self.stats.items()}
        return Draws(np.hstack([self.points, more.points]), stats)

    def only(self, chains: Array) -> "Draws":
        """The chains at these positions."""
        return Draws(self.points[chains], {name: value[chains] for name, value in self.stats.items()})


@dataclass
class Chain:
    """Where a chain is, and how it moves."""

    point: Array
    root: Array
    step: float
    rng: np.random.Generator
    n_drawn: int = 0

    def draw(self, density: Replay, n_draws: int, target_accept: float | None) -> tuple[Array, Array, Array]:
        """Points, gradients and statistics, a row for each draw.

        A `target_accept` tunes the step size. Without one nothing is being learnt, and no gradient is kept.
        """
        origin, n_dim, workspace = self.point, len(self.point), density.workspace()
        point, (value, gradient) = workspace.point, workspace.outputs
        tape = density.program.instructions, density.program.details, workspace.memory
        views, root = (point, value.reshape(1), gradient), np.ascontiguousarray(self.root)
        loaded = Density(evaluate.address, replay.address, *tape, *views, np.ascontiguousarray(origin), root)
        states = np.zeros((2**MOST_DEPTH + 1, 4, n_dim))
        state, positions, stats = states[0], np.empty((n_draws, n_dim)), np.empty((n_draws, len(_STATS)))
        gradients = np.empty((n_draws if target_accept else 0, n_dim))
        evaluate(loaded, state)
        density.raise_any_error()
        if not np.isfinite(state).all():
            raise FitError(
                "NUTS could not run: the posterior has no density at its start. Try fewer components."
            )
        for t in range(n_draws):
            stop_if_abandoned()
            self.rng.standard_normal(out=state[MOMENTUM])
            drawn = Statistics._make(
                transition(loaded, float(self.step), self.rng.random((MOST_DEPTH, 3)), states)
            )
            density.raise_any_error()
            positions[t], stats[t] = state[POSITION], drawn
            self.n_drawn += 1
            if target_accept:
                gradients[t] = state[GRADIENT]
                excess = drawn.unhalved_acceptance_rate - target_accept
                self.step *= math.exp(_GAIN * excess / math.sqrt(t + 1))
        points = coloured(positions, self.root)
        points += origin
        self.point = points[-1].copy()
        return points, gradients, stats


@dataclass(frozen=True)
class Nuts:
    """How each chain is warmed up, and how many run at once."""

    density: Replay
    tune: int
    target_accept: float
    workers: int

    def started(self, starts: Array, rng: np.random.Generator) -> list[Chain]:
        """A chain at each of the `starts` (n_chains, n_dim), whose metric is the curvature there."""
        n_dim, roots = starts.shape[1], {}
        for start in np.unique(starts, axis=0):
            with np.errstate(all="ignore"):
                root = (
                    quadratic(self._many, start)[0].root.T
                    if n_dim <= MOST_DIMENSIONS
                    else diagonal_root(self._many, start, rng)
                )
            roots[start.tobytes()] = np.ascontiguousarray(root)
        seeds = rng.integers(2**63, size=len(starts))
        return [
            Chain(start.copy(), roots[start.tobytes()], n_dim**-0.25, np.random.default_rng(seed))
            for start, seed in zip(starts, seeds)
        ]

    def disperse(self, chains: Sequence[Chain]) -> None:
        """Move each chain off its peak, to a draw from a Gaussian that is wider than the one that fits there.

        Where the density falls faster than that Gaussian's, the move is shortened until it falls no further.
        """
        for chain in chains:
            normals = _DISPERSION * chain.rng.standard_normal(len(chain.point))
            lowest = self.density(chain.point)[0] - normals @ normals / 2
            for share in np.geomspace(1, 1e-4, 42):
                point = chain.point + share * coloured(normals, chain.root)
                with np.errstate(all="ignore"):
                    log_density, gradient = self.density(point)
                if log_density >= lowest and np.isfinite(gradient).all():
                    chain.point = point
                    break

    def warm_up(self, chains: Sequence[Chain], label: str) -> Array:
        """Tune the chains, and return their points (n_chains, n, n_dim) in the later half of the warm-up."""
        lengths = [int(share * self.tune) for share in _WINDOWS if share * self.tune >= _SHORTEST_WINDOW]
        lengths.append(self.tune - sum(lengths))
        visited = []
        with progress(label, len(chains) * self.tune) as bar:
            for window, length in enumerate(lengths, 1):
                points, whitened, stats = self._run(chains, length, self.target_accept, bar)
                visited.append(points)
                steps = stats[:, length // 2 :, list(_STATS).index("step_size")]
                for together in _neighbours(points):
                    members, root = [chains[c] for c in together], chains[together[0]].root
                    if window < len(lengths):
                        gradients = [_gradients(whitened[c], chains[c].root) for c in together]
                        root = learnt_root(root, _centred(points[together]), _centred(np.array(gradients)))
                        for chain in members:
                            chain.root = root
                    for chain in members:
                        alike = [c for c in together if chains[c].root is chain.root]
                        chain.step = float(np.exp(np.log(steps[alike]).mean()))
        return np.hstack(visited)[:, self.tune // 2 :]

    def draw(self, chains: Sequence[Chain], n_draws: int, label: str) -> Draws:
        """The chains' next draws."""
        with progress(label, len(chains) * n_draws) as bar:
            points, _, stats = self._run(chains, n_draws, None, bar)
        return Draws(
            points, {name: stats[:, :, j].astype(kind) for j, (name, kind) in enumerate(_STATS.items())}
        )

    def _many(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.density.at_each(points)
        return values, gradients

    def _run(
        self, chains: Sequence[Chain], n_draws: int, target_accept: float | None, bar: tqdm
    ) -> list[Array]:
        """`Chain.draw` for all, stacked. An exception in one, or Ctrl-C, stops the others."""
        counted = sum(chain.n_drawn for chain in chains)
        with threads(self.workers) as submit:
            running = futures = [submit(chain.draw, self.density, n_draws, target_accept) for chain in chains]
            while running:
                finished, unfinished = wait(running, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                running, so_far = list(unfinished), sum(chain.n_drawn for chain in chains)
                bar.update(so_far - counted)
                counted = so_far
        return [np.array(part) for part in zip(*(future.result() for future in futures))]


def _neighbours(points: Array) -> list[Array]:
    """The groups of chains that are in one mode under one labelling, and so can share what they learn."""
    with np.errstate(all="ignore"):
        centres = [Centre.of(chain) for chain in points]
        n_groups, group_of = connected_components(
            np.array([[same_mode(a, b) for b in centres] for a in centres])
        )
    return [np.flatnonzero(group_of == group) for group in range(n_groups)]


def _gradients(whitened: Array, root: Array) -> Array:
    """The `whitened` gradients (n, n_dim), in the density's coordinates."""
    return np.linalg.solve(root, whitened.T).T if len(root) > 1 else whitened / root


def _centred(chains: Array) -> Array:
    return np.concatenate(chains - chains.mean(axis=1, keepdims=True))
