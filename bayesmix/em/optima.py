"""When two estimates are at the same optimum."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, spread_evenly
from ..data.observations import Observations
from ..effort import PROBED_ROWS
from ..model.estimate import Estimate

# Objectives closer than this are equally high. It is far above a climb's error, and far below what data can show.
SAME_OBJECTIVE = 1e-3
# Squared differences of two fits' log densities, summed over the rows, are on the scale of a likelihood ratio
# statistic. Much less would cut a flat ridge into many optima, and much more would join fits that differ in a row.
_SAME_DENSITIES = 0.5


@dataclass(frozen=True)
class Optimum:
    """An estimate that a search reached, and the positions of the columns whose rounding it allowed for."""

    estimate: Estimate
    rounded: tuple[int, ...] = ()


def row_densities(table: Observations, pointwise: Array) -> Array:
    """What `same_optimum` compares, from each row's log-likelihood. It does not depend on the labelling."""
    if table.weights is not None:
        pointwise = pointwise * np.sqrt(table.weights)
    if len(pointwise) <= PROBED_ROWS:
        return pointwise
    # Each probe adds up a run of rows with random signs. That keeps the sum of squares, and leaves no row out.
    signs = np.random.default_rng(0).choice([-1, 1], len(pointwise))
    return np.add.reduceat(pointwise * signs, spread_evenly(len(pointwise), PROBED_ROWS))


def same_optimum(first: Array, second: Array, hard: bool = False) -> bool:
    """Whether two `row_densities` are those of one optimum. Equally high optima may well be two.

    A `hard` method has no ridges: moving one row makes another fixed point.
    """
    return bool(((first - second) ** 2).sum() < (SAME_OBJECTIVE**2 if hard else _SAME_DENSITIES))
