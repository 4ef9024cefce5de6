"""The planes that a user can choose for the rows: two columns, principal components or discriminants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from ..arrays import Array
from ..data.compositions import closed
from ..data.kinds import kind_of
from ..data.mixed import column_kinds
from ..data.observations import Observations
from ..effort import DISCRIMINANT_DIRECTIONS
from ..errors import DataError, one_of
from .style import text

JITTERED = "The rows are moved a little, so that identical ones show."


class View(NamedTuple):
    """The rows in a plane (n_rows, 2), the names of its axes, and how to read it."""

    points: Array
    axis_names: list[str]
    caption: str
    projected: bool = True  # or else its axes are two of the columns
    levels: tuple[Sequence[str], Sequence[str]] = ((), ())  # along any axis that is a categorical column


def two_columns(table: Observations, columns: Sequence[str]) -> View:
    """Two of the fitted columns, in their own units. Counts are shown as shares."""
    if isinstance(columns, str) or len(columns) != 2:
        raise DataError(f"columns must be a list of two of the fitted columns, not {columns!r}.")
    for name in columns:
        one_of("A column", name, table.columns)
    at, kinds = table._positions(columns), column_kinds(table)
    values = table._by_parts(lambda part: closed(part._filled) if kind_of(part).has_depth else part._filled)[
        :, at
    ]
    names = [
        f"share of {text(name, 40)}" if kinds[j].has_depth else text(name, 40) for name, j in zip(columns, at)
    ]
    are_whole = np.array([kinds[j].is_independent for j in at])
    first, second = (
        table.recipe.levels[name].names if name in table.recipe.levels else () for name in columns
    )
    if not are_whole.any():
        return View(values, names, "", projected=False)
    return View(jittered(values, 0.3 * are_whole), names, JITTERED, False, (first, second))


def jittered(points: Array, reach: Array | float) -> Array:
    """The points, each moved at random by up to this `reach` (2,), or identical rows would hide one another."""
    return points + reach * np.random.default_rng(0).uniform(-1, 1, points.shape)


def _centred(points: Array, shown: Array, masses: Array) -> tuple[Array, Array, Array]:
    """The centred points, and their singular values and principal axes."""
    centred = points - np.average(points[shown], axis=0, weights=masses)
    _, singular, axes = np.linalg.svd(centred[shown] * np.sqrt(masses)[:, None], full_matrices=False)
    return centred, singular, axes


def principal(points: Array, shown: Array, masses: Array) -> View:
    """The first two principal components of `points` (n_rows, n_coordinates).

    They are those of the `shown` rows, each of which stands for so many `masses` (n_shown,).
    """
    centred, singular, axes = _centred(points, shown, masses)
    shares = singular**2 / (singular**2).sum()
    names = [f"principal axis {i + 1} ({shares[i]:.0%} of the variance)" for i in range(2)]
    caption = f"{points.shape[1]} dimensions are flattened to two, so separate clusters may overlap."
    return View(centred @ axes[:2].T, names, caption)


def discriminant(points: Array, shown: Array, masses: Array, labels: Array) -> View:
    """Fisher's directions, with the covariance within clusters shrunk as Ledoit and Wolf do."""
    from sklearn.covariance import ledoit_wolf  # takes a second to import

    shown, masses = shown[masses > 0], masses[masses > 0] / masses[masses > 0].mean()
    _, groups = np.unique(labels[shown], return_inverse=True)
    if groups.max() == 0:
        raise DataError("A discriminant view needs two clusters or more. Use projection='principal'.")
    centred, _, directions = _centred(points, shown, masses)
    scores = centred @ directions[:DISCRIMINANT_DIRECTIONS].T
    means = closed(masses * (groups == np.unique(groups)[:, None])) @ scores[shown]
    residuals = (scores[shown] - means[groups]) * np.sqrt(masses)[:, None]
    within = ledoit_wolf(residuals, assume_centered=True)[0]
    within += 1e-9 * scores.var() * np.eye(len(within))
    axes = eigh(np.cov(means[groups].T, aweights=masses, ddof=0), within)[1][:, ::-1]
    plane, names = scores @ axes[:, :2], ["discriminant 1", "discriminant 2"]
    if len(means) == 2:  # one direction parts two clusters, and the other shows most of what is left
        rest = scores - np.outer(plane[:, 0], plane[:, 0] @ scores) / (plane[:, 0] @ plane[:, 0])
        plane[:, 1], names[1] = principal(rest, shown, masses).points[:, 0], "principal axis of what is left"
    caption = (
        "This view was chosen to separate the clusters. It separates noise too, so it is no evidence of them."
    )
    return View(plane, names, caption)
