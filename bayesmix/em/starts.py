"""Ways to start the loop. Each gives weights and parameters, or raises Collapse."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import Collapse, DataError, one_of
from ..mixture import checked_params
from .loop import Run, Settings, Start, run
from .methods import normalised, one_hot
from .problem import Problem

type Starter = Callable[[Problem, np.random.Generator], Start]


def _from_labels(problem: Problem, labels: Array) -> Start:
    return problem.from_memberships(one_hot(labels, problem.model.n_components))


def _squared_distances(points: Array, centre: Array) -> Array:
    offsets = points - centre
    return np.einsum("ij,ij->i", offsets, offsets)


def _seeded_labels(points: Array, n_groups: int, least: float, rng: np.random.Generator) -> Array:
    """Group rows around k-means++ seeds. Seeds that land on outliers and gather too few are drawn again."""
    for attempt in range(10):
        labels, nearest = (
            np.zeros(len(points), int),
            _squared_distances(points, points[rng.integers(len(points))]),
        )
        for group in range(1, n_groups):
            pull = (nearest ** (1 if attempt < 5 else 0.25)).cumsum()
            distance = _squared_distances(points, points[pull.searchsorted(rng.random() * pull[-1])])
            labels[distance < nearest] = group
            nearest = np.minimum(nearest, distance)
        if np.bincount(labels, minlength=n_groups).min() >= least:
            break
    return labels


def kmeans_plus_plus(problem: Problem, rng: np.random.Generator) -> Start:
    """Each row goes to the nearest of K well-spread rows."""
    return _from_labels(
        problem, _seeded_labels(problem.embedding, problem.model.n_components, problem.min_size, rng)
    )


def random_partition(problem: Problem, rng: np.random.Generator) -> Start:
    """Rows are dealt at random into K groups of equal size."""
    return _from_labels(problem, rng.permutation(len(problem.table)) % problem.model.n_components)


def random_parameters(problem: Problem, rng: np.random.Generator) -> Start:
    """Weights are random, and each component is fitted to its own handful of random rows."""
    n_rows, n_components = len(problem.table), problem.model.n_components
    memberships = np.full((n_components, n_rows), 0.5 / n_rows)  # keeps repeated rows from making a spike
    for row in memberships:
        row[rng.choice(n_rows, min(int(problem.min_size) + 2, n_rows), replace=False)] = 1
    return rng.dirichlet(np.full(n_components, 4.0)), problem.from_memberships(memberships)[1]


def short_runs(problem: Problem, rng: np.random.Generator) -> Start:
    """The best of ten EM runs of five iterations each."""
    starters = [kmeans_plus_plus, random_parameters] * 5
    ends = [attempt(problem, Settings(max_iter=5), starter, rng) for starter in starters]
    if all(end.collapsed for end in ends):
        raise Collapse("every short run collapsed")
    best = max((end for end in ends if not end.collapsed), key=lambda end: end.objective)
    return best.weights, best.params


def split_merge(parent: Run, problem: Problem, rng: np.random.Generator) -> Start:
    """Dissolve one of `parent`'s components into the others, and found it again somewhere else."""
    points, moved = problem.embedding, rng.integers(problem.model.n_components)
    log_density = problem.family.log_density(problem.rows, parent.params)
    log_density[moved] = -np.inf
    memberships, pointwise = normalised(log_density, parent.weights)
    labels = memberships.argmax(axis=0)
    host = np.flatnonzero(labels == labels[rng.integers(len(labels))])
    size = int(np.exp(rng.uniform(*np.log(sorted([1.5 * problem.min_size, len(host) / 2]))))) + 1
    move = rng.random()
    if move < 0.3:  # half of another component
        chosen = host[_seeded_labels(points[host], 2, problem.min_size, rng) == 1]
    elif move < 0.5:  # one end of another component, along one coordinate
        chosen = host[np.argsort(rng.choice([-1, 1]) * points[host, rng.integers(points.shape[1])])[:size]]
    elif move < 0.9:  # the neighbourhood of one row
        chosen = np.argsort(_squared_distances(points, points[rng.choice(host)]))[:size]
    else:  # the rows that fit worst
        chosen = np.argsort(pointwise)[:size]
    memberships[:, chosen] = 0
    memberships[moved, chosen] = 1
    return problem.from_memberships(memberships)


def reshuffle(parent: Run, problem: Problem, rng: np.random.Generator) -> Start:
    """Let `parent`'s rows choose again, a few times, among components that were fitted without them.

    With many columns a row pulls its own component so far that plain EM never lets it leave.
    """
    memberships, kept = problem.memberships(parent.weights, parent.params), rng.uniform(0.5, 0.9)
    for _ in range(6):
        held = rng.random(memberships.shape[1]) < kept
        start = problem.from_memberships(memberships * np.where(held, 1, 1e-3))
        memberships[:, ~held] = problem.memberships(*start)[:, ~held]
    return problem.from_memberships(memberships)


DERIVED = {"split_merge": split_merge, "reshuffle": reshuffle}  # starts made from an earlier run's end
STARTERS: dict[str, Starter] = {
    "kmeans++": kmeans_plus_plus,
    "random_parameters": random_parameters,
    "random_partition": random_partition,
    "short_runs": short_runs,
}
_MIXED = ("kmeans++", "random_parameters", "kmeans++", "random_partition")


def is_random(init: Any) -> bool:
    """Whether `init` makes a new start each time, rather than giving one."""
    return init is None or isinstance(init, str) or callable(init)


def starter_for(init: Any, number: int) -> tuple[str, Starter]:
    """The name and the maker of start `number` under a user's `init`."""
    if init is None:
        init = _MIXED[number % len(_MIXED)]
    if isinstance(init, str):
        one_of("init", init, STARTERS)
        return init, STARTERS[init]
    return "given", lambda problem, rng: _given(problem, init(rng) if callable(init) else init)


def _given(problem: Problem, init: Any) -> Start:
    model, table = problem.model, problem.table
    if hasattr(init, "params") and hasattr(init, "weights"):
        init = {"weights": init.weights, **init.params}
    if isinstance(init, Mapping):
        weights, params = checked_params(model, init, len(table.columns))
        if (fixed := getattr(model.family, "nu", None)) is not None:
            params["nu"][:] = fixed
        return weights, params
    if np.shape(init) != (len(table),):
        raise DataError(
            f"init must be a kind of start, parameters, or one label for each of {len(table)} rows."
        )
    labels, names = pd.factorize(np.asarray(init), sort=True)
    if len(names) != model.n_components or labels.min() < 0:
        raise DataError(
            f"init must label every row with one of {model.n_components} labels; it has {len(names)}."
        )
    return _from_labels(problem, labels)


def attempt(problem: Problem, settings: Settings, starter: Starter, rng: np.random.Generator) -> Run:
    """Make a start and run from it."""
    try:
        with np.errstate(all="ignore"):
            start = starter(problem, rng)
    except Collapse as collapse:
        return Run(f"collapsed at the start: {collapse}")
    return run(problem, settings, start, int(rng.integers(2**32)))
