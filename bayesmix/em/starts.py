"""Ways to start the loop. Each gives an estimate, or raises Collapse."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Array, Params
from ..data.kinds import kind_of
from ..data.row_names import in_order_of
from ..effort import TREE_ROWS
from ..errors import Collapse, DataError, one_of
from ..families.protocols import HasMoveScores, Loosens
from ..mixing.interface import Allocation
from ..model.estimate import Estimate
from ..model.mixture import OF_CHAINS, checked_params
from ..partitions.relabelling import match_components
from .methods import Settings, one_hot
from .problem import Problem
from .runs import Run, run
from .seeding import WardTree, draw_row, locally_scaled, seeded_groups, squared_distances
from .support import stepped


@runtime_checkable
class Fitted(Protocol):
    """An earlier fit, as a start."""

    @property
    def weights(self) -> Array:
        """Its weights."""

    @property
    def params(self) -> Params:
        """Its other parameters."""


type Starter = Callable[[Problem, np.random.Generator], Estimate]
type Given = ArrayLike | Mapping[str, ArrayLike] | Fitted
type Init = str | Given | Callable[[np.random.Generator], Given] | None


def from_memberships(problem: Problem, memberships: Array, near: Estimate | None = None) -> Estimate:
    """The estimate that the M-step gives for `memberships` (K, n_rows), from `near` or from the family's guess."""
    if problem.table.labels is not None:
        memberships = _with_labels(memberships, problem.table.labels, renumber=near is None)
    estimate = problem.guess(len(memberships))
    kinds = [kind_of(term.family) for term in problem.terms]
    slow = any(
        kind.is_discrete and not kind.has_levels for kind in kinds
    )  # their M-step is itself an iteration
    if near is not None:
        estimate = Estimate(estimate.mixing, near.components)
    for _ in range(4 if slow and near is None else 1):
        estimate = stepped(problem, estimate, problem.filled.statistics(memberships, estimate), bold=slow)
    if isinstance(problem.family, Loosens):
        estimate = replace(
            estimate, components=problem.family.loosened(estimate.components, problem.reference)
        )
    return problem.at_best_time_scale(estimate.mixed_by(problem.mixing.from_weights(estimate.weights)))


def _with_labels(memberships: Array, labels: Array, renumber: bool) -> Array:
    """Memberships in which each labelled row has its class and, if asked, each class the group most like it."""
    known = labels >= 0
    classes = one_hot(labels[known], len(memberships))
    if renumber:
        memberships = memberships[np.argsort(match_components(memberships[:, known].T, classes.T))]
    memberships = memberships.copy()
    memberships[:, known] = classes
    spare = slice(labels.max() + 1, None)
    memberships[spare, ~known] += 1e-9  # a new class may have been seeded on labelled rows alone
    return memberships


def _from_labels(problem: Problem, labels: Array) -> Estimate:
    return from_memberships(problem, one_hot(labels, problem.model.n_components))


def _handful(problem: Problem) -> int:
    """Enough rows to begin a component with."""
    return max(min(len(problem.table.columns) + 1, len(problem.table) // (2 * problem.model.n_components)), 1)


def kmeans_plus_plus(problem: Problem, rng: np.random.Generator) -> Estimate:
    """Each row goes to the nearest of K well-spread rows."""
    least = _handful(problem) if rng.random() < 0.75 else 1  # a seed on an outlier may be a rare group
    groups = seeded_groups(problem.embedding, problem.table.counted, problem.model.n_components, least, rng)
    return _from_labels(problem, groups)


def hierarchical(problem: Problem, rng: np.random.Generator, rescale: bool = True) -> Estimate:
    """The best cut of a Ward tree of the rows, or of a sample of them. A row outside the sample is in no group."""
    n_components, labels = problem.model.n_components, np.full(len(problem.table), -1)
    if n_components == 1:
        return from_memberships(problem, np.ones((1, len(labels))))
    rows = tree_rows(problem, n_components, rng)
    points = problem.embedding[rows]
    if rescale and not kind_of(problem.family).is_sparse:  # most of their columns are nearly all zero
        points = locally_scaled(points, n_components)
    labels[rows] = WardTree(points).groups(n_components)
    return _from_labels(problem, labels)


def tree_size(problem: Problem, n_components: int) -> int:
    """How many rows a tree for so many components is made of."""
    return min(max(TREE_ROWS, 25 * n_components), int(np.count_nonzero(problem.table.counted)))


def tree_rows(problem: Problem, n_components: int, rng: np.random.Generator) -> Array:
    """The positions of the rows that a tree for so many components is made of."""
    rows, size = np.flatnonzero(problem.table.counted), tree_size(problem, n_components)
    return rng.choice(rows, size, replace=False) if len(rows) > size else rows


def from_known_labels(problem: Problem, rng: np.random.Generator) -> Estimate:
    """Each named class is fitted to its labelled rows, and any other component to some unlabelled ones."""
    labels, n_classes = problem.table.labels, len(problem.table.recipe.classes)
    assert labels is not None
    labels, unknown, n_new = labels.copy(), labels < 0, problem.model.n_components - n_classes
    if n_new and unknown.any():
        counted = problem.table.counted[unknown]
        labels[unknown] = n_classes + seeded_groups(problem.embedding[unknown], counted, n_new, 1, rng)
    return _from_labels(problem, labels)


def random_partition(problem: Problem, rng: np.random.Generator) -> Estimate:
    """Rows are dealt at random into K groups of equal size."""
    return _from_labels(problem, rng.permutation(len(problem.table)) % problem.model.n_components)


def random_parameters(problem: Problem, rng: np.random.Generator) -> Estimate:
    """Weights are random, and each component is fitted to its own handful of random rows."""
    counted, n_components = problem.table.counted, problem.model.n_components
    memberships = np.full((n_components, len(counted)), 0.5 / counted.sum())  # keeps copies from a spike
    size = min(_handful(problem) + 2, int(np.count_nonzero(counted)))
    for row in memberships:
        chosen = rng.choice(len(counted), size, replace=False, p=counted / counted.sum())
        row[chosen] = 1 / counted[chosen]
    weights = rng.dirichlet(np.full(n_components, 4.0))
    return replace(from_memberships(problem, memberships), mixing=problem.mixing.from_weights(weights))


def short_runs(problem: Problem, rng: np.random.Generator) -> Estimate:
    """The best of ten EM runs of five iterations each."""
    starters = [kmeans_plus_plus, random_parameters] * 5
    ends = [attempt(problem, Settings(max_iter=5), starter, rng) for starter in starters]
    if all(end.collapsed for end in ends):
        raise Collapse("every short run collapsed")
    return max((end for end in ends if not end.collapsed), key=lambda end: end.objective).estimate


def _dissolved(problem: Problem, parent: Run, moved: int | None) -> tuple[int, Array, Array]:
    """A component, and the memberships and log-likelihoods without it. By default it is the least missed."""
    block, estimate = problem.block, parent.estimate
    log_density = block.log_density(estimate)
    if moved is None:
        joint = log_density + np.log(estimate.weights)[:, None]
        second, first = np.partition(joint, -2, axis=0)[-2:]
        losses = np.minimum(first - second, 1e100) * problem.table.counted
        moved = int(np.bincount(joint.argmax(axis=0), losses, len(joint)).argmin())
    log_density[moved] = np.minimum(log_density[moved], -1e200)
    return moved, *block.mixing.e_step(log_density, block.table, estimate.mixing)


def _refounded(problem: Problem, memberships: Array, moved: int, chosen: Array) -> Estimate:
    memberships[:, chosen] = 0
    memberships[moved, chosen] = 1
    return from_memberships(problem, memberships)


def split_merge(parent: Run, problem: Problem, rng: np.random.Generator) -> Estimate:
    """Dissolve one of `parent`'s components into the others, and found it again somewhere else."""
    points, counted, handful = problem.embedding, problem.table.counted, _handful(problem)
    at_random = int(rng.integers(problem.model.n_components))
    moved, memberships, pointwise = _dissolved(problem, parent, at_random if rng.random() < 0.7 else None)
    labels = memberships.argmax(axis=0)
    host = np.flatnonzero(labels == labels[draw_row(counted, rng)])
    size = int(np.exp(rng.uniform(*np.log(sorted([1.5 * handful, len(host) / 2]))))) + 1
    move = rng.random()
    if move < 0.3:  # half of another component
        chosen = host[seeded_groups(points[host], counted[host], 2, handful, rng) == 1]
    elif move < 0.5:  # one end of another component, along one coordinate
        chosen = host[np.argsort(rng.choice([-1, 1]) * points[host, rng.integers(points.shape[1])])[:size]]
    elif move < 0.9:  # the neighbourhood of one row
        chosen = np.argsort(squared_distances(points, points[rng.choice(host)]))[:size]
    else:  # the rows that fit worst
        chosen = np.argsort(pointwise)[:size]
    return _refounded(problem, memberships, moved, chosen)


def worst_fitted(parent: Run, problem: Problem, rng: np.random.Generator) -> Estimate:
    """Move the least missed of `parent`'s components to a row that fits badly, and its neighbours."""
    moved, memberships, _ = _dissolved(problem, parent, None)
    return _refounded(problem, memberships, moved, worst_neighbourhood(problem, parent.estimate, rng))


def worst_neighbourhood(problem: Problem, estimate: Estimate, rng: np.random.Generator) -> Array:
    """A mask (n_rows,) of one of the rows that fit worst, and its nearest few."""
    memberships, pointwise = problem.block.e_step(estimate)
    labels, points, counted = memberships.argmax(axis=0), problem.embedding, problem.table.counted
    usual = np.bincount(labels, pointwise)[labels] / np.bincount(labels)[labels]  # a wide cluster is all low
    seed = np.argsort(np.where(counted > 0, pointwise - usual, np.inf))[
        min(rng.geometric(0.7), len(labels)) - 1
    ]
    few = np.zeros(len(labels), bool)
    few[np.argsort(squared_distances(points, points[seed]))[:5]] = True
    return few


def reshuffle(parent: Run, problem: Problem, rng: np.random.Generator) -> Estimate:
    """Let `parent`'s rows choose again, a few times, among components that were fitted without them.

    With many columns a row pulls its own component so far that plain EM never lets it leave.
    """
    memberships, kept = problem.block.e_step(parent.estimate)[0], rng.uniform(0.5, 0.9)
    for _ in range(6):
        held = rng.random(memberships.shape[1]) < kept
        start = from_memberships(problem, memberships * np.where(held, 1, 1e-3))
        memberships[:, ~held] = problem.block.e_step(start)[0][:, ~held]
    return from_memberships(problem, memberships)


def annealed(start: Estimate, problem: Problem, rng: np.random.Generator) -> Estimate:
    """Move rows by scores that allow for their own pull, ever less at random, if there are such scores."""
    family, block = problem.family, problem.block
    if not isinstance(family, HasMoveScores):
        return start
    memberships, estimate = block.e_step(start)[0], start
    for temperature in [*np.linspace(rng.uniform(1, 4), 0.3, 60), *np.zeros(6)]:
        scores = family.move_scores(block.rows, memberships, estimate.components)
        if scores is None:
            return start
        scores += temperature * rng.gumbel(size=scores.shape)
        moved = block.mixing.e_step(scores, block.table, estimate.mixing, Allocation.HARD)[0]
        moving = rng.random(len(problem.table)) < 0.5  # if all moved at once, they would undo one another
        memberships[:, moving] = moved[:, moving]
        estimate = from_memberships(problem, memberships + 1e-9, estimate)
    return estimate


MOVES = {"split_merge": split_merge, "reshuffle": reshuffle, "worst_fitted": worst_fitted}
DERIVED = (*MOVES, "neighbour")  # the starts that were made from a run's end: of this model, or of another
STARTERS: dict[str, Starter] = {
    "kmeans++": kmeans_plus_plus,
    "hierarchical": hierarchical,
    "random_parameters": random_parameters,
    "random_partition": random_partition,
    "short_runs": short_runs,
}
_MIXED = ("kmeans++", "random_parameters", "kmeans++", "random_partition")


def is_random(init: Init) -> bool:
    """Whether `init` makes a new start each time, rather than giving one."""
    return init is None or isinstance(init, str) or callable(init)


def starter_for(init: Init, number: int) -> tuple[str, Starter]:
    """The name and the maker of start `number` under a user's `init`. By default, the kinds in turn."""
    if init is None:
        init = _MIXED[number % len(_MIXED)]
    if isinstance(init, str):
        one_of("init", init, STARTERS)
        return init, STARTERS[init]
    return "given", partial(_given, init)


def _given(init: Init, problem: Problem, rng: np.random.Generator) -> Estimate:
    model, table = problem.model, problem.table
    given = init(rng) if callable(init) else init
    if isinstance(given, Fitted):
        given = {"weights": given.weights, **given.params}
    if isinstance(given, Mapping):
        weights, params = checked_params(model, given, table.columns, OF_CHAINS)
        return problem.conformed(Estimate(problem.mixing.given(weights, given), params))
    if isinstance(given, pd.Series) and table.named:
        given = in_order_of(table.index, given, "init")
    given = np.asarray(given)
    if given.shape != (len(table),):
        raise DataError(
            f"init must be a kind of start, parameters, or one label for each of {len(table)} rows."
        )
    labels, names = pd.factorize(given, sort=True)
    if len(names) != model.n_components or labels.min() < 0:
        raise DataError(
            f"init must label every row with one of {model.n_components} labels; it has {len(names)}."
        )
    return _from_labels(problem, labels)


def attempt(
    problem: Problem, settings: Settings, starter: Starter, rng: np.random.Generator, to_beat: float = -np.inf
) -> Run:
    """Make a start and run from it."""
    try:
        with np.errstate(all="ignore"):
            start = starter(problem, rng)
    except Collapse as collapse:
        return Run(f"collapsed at the start: {collapse}")
    return run(problem, settings, start, int(rng.integers(2**32)), to_beat)
