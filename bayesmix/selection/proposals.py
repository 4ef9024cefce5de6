"""Partitions from which the search for a model starts: cuts of trees, splits and joins.

All are memberships (K, n_rows). None depends on a family, but through its Euclidean coordinates.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..data.kinds import kind_of
from ..effort import DISCRIMINANT_DIRECTIONS
from ..em.methods import one_hot
from ..em.problem import Problem
from ..em.seeding import WardTree, locally_scaled
from ..em.starts import tree_rows, tree_size, worst_neighbourhood
from ..model.estimate import Estimate

_USUAL_GROUPS = 3  # for which the first tree's coordinates are scaled


class Proposal(NamedTuple):
    """A partition that was made from a fit's, and the component of that fit from which each of its own comes."""

    memberships: Array
    parents: list[int]


def _tamed(points: Array, counted: Array) -> Array:
    """The points about their mean, with the furthest hundredth drawn in, or one outlier would set every axis."""
    centred = points - np.median(points, axis=0)
    radius = np.maximum(np.linalg.norm(centred, axis=1), 1e-300)
    centred *= np.minimum(np.quantile(radius, 0.99, method="lower") / radius, 1)[:, None]
    return centred - counted @ centred / counted.sum()


def _principal(points: Array, counted: Array) -> tuple[Array, Array]:
    """The rows' coordinates along their leading principal axes, and the standard deviations along those."""
    tamed = _tamed(points, counted)
    _, lengths, axes = np.linalg.svd(tamed * np.sqrt(counted / counted.sum())[:, None], full_matrices=False)
    kept = np.flatnonzero(lengths > 1e-6 * lengths[0])[:DISCRIMINANT_DIRECTIONS]
    return tamed @ axes[kept].T, lengths[kept]


class Proposer:
    """Makes partitions of a problem's rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.counted = problem, problem.table.counted
        self.points, self.sds = _principal(problem.embedding, self.counted)
        self._trees: list[WardTree] = []
        self._rows = np.empty(0, int)

    def cuts(self, n_components: int, rng: np.random.Generator) -> Iterator[Array]:
        """Those of three trees, whose coordinates are scaled locally, whitened by half, and wholly whitened."""
        if len(self._rows) < tree_size(self.problem, n_components):
            self._rows = tree_rows(self.problem, n_components, rng)
            local = self.problem.embedding[self._rows]
            if not kind_of(self.problem.family).is_sparse:
                local = locally_scaled(local, _USUAL_GROUPS)
            points = self.points[self._rows]
            self._trees = [WardTree(each) for each in (local, points / np.sqrt(self.sds), points / self.sds)]
        for tree in self._trees:
            labels = np.full(len(self.counted), -1)
            labels[self._rows] = tree.groups(n_components)
            yield one_hot(labels, n_components)

    def splits(
        self, problem: Problem, estimate: Estimate, memberships: Array, rng: np.random.Generator
    ) -> Iterator[Proposal]:
        """Each cluster cut across its main axis; and the neighbours of a row that fits badly, as a new cluster.

        The axis is taken in plain coordinates, and in those where the typical cluster is round.
        """
        weights, own = memberships * self.counted, list(range(len(memberships)))
        means = weights @ self.points / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        scatters = [
            ((self.points - mean).T * weight) @ (self.points - mean) for mean, weight in zip(means, weights)
        ]
        within = sum(scatters) + np.diag(self.sds**2)  # one more row keeps it from being singular
        whiten = np.linalg.inv(np.linalg.cholesky(within))
        for k, scatter in enumerate(scatters):
            axes = [np.linalg.eigh(scatter)[1][:, -1]]
            if len(own) > 1:
                axes.append(whiten.T @ np.linalg.eigh(whiten @ scatter @ whiten.T)[1][:, -1])
            for axis in axes:
                half = memberships[k] * ((self.points - means[k]) @ axis > 0)
                if 0.5 < half @ self.counted < weights[k].sum() - 0.5:
                    parted = np.vstack([memberships, half])
                    parted[k] -= half
                    yield Proposal(parted, [*own, k])
        few = worst_neighbourhood(problem, estimate, rng)
        yield Proposal(np.vstack([memberships * ~few, few]), [*own, int((memberships @ few).argmax())])


def joins(problem: Problem, estimate: Estimate, memberships: Array) -> Iterator[Proposal]:
    """Each cluster joined to the other that fits its rows best. A known class stays."""
    fit_by = (memberships * problem.table.counted) @ np.maximum(problem.block.log_density(estimate), -1e100).T
    np.fill_diagonal(fit_by, -np.inf)
    for leaving in range(len(problem.table.recipe.classes), len(memberships)):
        joined, kept = memberships.copy(), [k for k in range(len(memberships)) if k != leaving]
        joined[fit_by[leaving].argmax()] += joined[leaving]
        yield Proposal(joined[kept], kept)
