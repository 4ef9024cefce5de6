"""Rough groups of rows in Euclidean coordinates, from which starts are made."""

import numpy as np

from ..arrays import Array
from ..numerics import dendrograms
from ..numerics.compiling import summing_kernel

_FEWEST_FOR_A_SPREAD = 4


@summing_kernel
def squared_distances(points: Array, centre: Array) -> Array:
    """From each of `points` (n_rows, n_coordinates) to `centre`."""
    squares = np.empty(len(points))
    for i in range(len(points)):
        total = 0.0
        for j in range(centre.size):
            total += (points[i, j] - centre[j]) ** 2
        squares[i] = total
    return squares


def draw_row(weights: Array, rng: np.random.Generator) -> int:
    """A position, with probability in proportion to `weights`."""
    ends = weights.cumsum()
    return min(int(ends.searchsorted(rng.random() * ends[-1], "right")), len(ends) - 1)


def seeded_groups(
    points: Array, weights: Array, n_groups: int, least: float, rng: np.random.Generator
) -> Array:
    """Group rows around k-means++ seeds. Seeds that gather under `least` rows are drawn again."""
    for attempt in range(10):
        labels = np.zeros(len(points), int)
        nearest = squared_distances(points, points[draw_row(weights, rng)])
        for group in range(1, n_groups):
            pull = nearest if attempt < 5 else nearest**0.25
            distance = squared_distances(points, points[draw_row(weights * pull, rng)])
            labels[distance < nearest] = group
            nearest = np.minimum(nearest, distance)
        if np.bincount(labels, weights, n_groups).min() >= least:
            break
    return labels


def locally_scaled(points: Array, n_groups: int) -> Array:
    """Each coordinate in units of the usual gap among near values, which far groups do not inflate."""
    window = min(max(len(points) // (4 * n_groups), 3), len(points) - 1)
    ordered = np.sort(points, axis=0)
    gap = np.median(ordered[window:] - ordered[:-window], axis=0)
    return points / np.where(gap > 0, gap, np.maximum(points.std(axis=0), 1e-300))


class WardTree:
    """Ward's tree of some `points` (n_rows, n_coordinates), which can be cut into any number of groups."""

    def __init__(self, points: Array) -> None:
        from scipy.cluster.hierarchy import ward

        merges, dim = ward(points), points.shape[1]
        self.children = merges[:, :2].astype(np.int64)
        sizes = np.concatenate([np.ones(len(points)), merges[:, 3]])
        variance = dendrograms.sums_of_squares(self.children, merges[:, 2].copy()) / np.maximum(sizes - 1, 1)
        parent = np.full(len(sizes), len(sizes) - 1)
        parent[self.children] = np.arange(len(points), len(sizes))[:, None]
        has_spread = (sizes >= _FEWEST_FOR_A_SPREAD) & (variance > 0)
        variance = np.where(
            has_spread, variance, np.where(has_spread[parent], variance[parent], max(variance[-1], 1e-300))
        )
        self.costs = sizes * (dim / 2 * np.log(variance) - np.log(sizes))

    def groups(self, n_groups: int) -> Array:
        """Each row's group (n_rows,) in the cut where round Gaussians, each with its own spread, fit best.

        Cutting at one height would split a wide group before it parted two tight ones.
        """
        return dendrograms.best_cut(self.children, self.costs, n_groups)
