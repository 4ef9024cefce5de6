"""Estimating each column's Box-Cox power, and any origin or ceiling, given the clusters."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array, spread_evenly
from ..data.observations import Observations
from ..effort import PROBED_ROWS
from ..em.problem import Problem
from ..em.support import STRONG
from ..families.base import Member
from ..families.elliptical.family import Elliptical
from ..families.elliptical.powers import Powers, checked_powers
from ..families.elliptical.student_t import StudentT
from ..model.estimate import Estimate
from ..numerics.compiling import typed_kernel
from ..numerics.elementary import expm1
from ..numerics.signatures import Matrix, Vector
from .families import structured

_GRID = np.arange(-20, 41) / 20  # other powers are seldom meant
_ROUND = np.isin(_GRID, (-1, -0.5, 0, 0.25, 0.5, 2))
_COARSE = np.arange(-4, 5) / 4  # the powers at which origins are compared, with a spline between them
_BETWEEN = CubicSpline(_COARSE, np.eye(len(_COARSE)))(_GRID[_GRID <= 1])  # that spline, as a matrix
_N_ORIGINS = 14
_AS_GOOD = 1.92  # in log-likelihood: a power inside the 95% interval fits as well as the best
_SWEEPS = 2  # over the columns, each given the others


class Transform(NamedTuple):
    """A family's options for skew. By default it changes no column."""

    powers: Powers | None = None
    origins: Powers | None = None
    ceilings: Powers | None = None


class Clusters(NamedTuple):
    """Each row's `shares` (K, n_rows), and its `weights` in the sums of squares, which heavy tails make smaller.

    If `pooled`, the clusters have one matrix.
    """

    shares: Array
    weights: Array
    pooled: bool


class _Choice(NamedTuple):
    """One column's power, with at most one of an origin and a ceiling."""

    power: float | None = None
    origin: float | None = None
    ceiling: float | None = None

    def distances(self, column: Array) -> Array:
        return column - (self.origin or 0) if self.ceiling is None else self.ceiling - column


def _known_cells(table: Observations) -> list[Array | None]:
    """Each column's different values and limits, in order. With only two, a column has no skew to remove."""
    cells = table.values if table.limits is None else np.fmin(table.values, table.limits)
    distinct = table._once("cells", lambda: [np.unique(column[~np.isnan(column)]) for column in cells.T])
    return [values if len(values) > 2 else None for values in distinct]


def first_transforms(table: Observations) -> list[Transform]:
    """None; the log of every positive column, which suits most tables of sizes; and the best for one group."""
    logs = checked_powers([None if cells is None or cells[0] <= 0 else 0 for cells in _known_cells(table)])
    everyone = np.ones((1, len(table)))
    for_one_group = fitted_transform(table, Clusters(everyone, everyone, pooled=True), Transform())
    return list(dict.fromkeys([Transform(), Transform(logs), for_one_group]))


def transforms_for(
    problem: Problem, part: Observations, estimate: Estimate, own: Transform
) -> list[Transform]:
    """The best for the continuous `part` under an estimate's clusters, from its `own`.

    A t's far rows may be skew or outliers, so it has two.
    """
    member, shares = (
        structured(problem.family) or Member("", problem.family, ()),
        problem.block.e_step(estimate)[0],
    )
    family, params, weights = member.family, member.own(estimate.components), [shares]
    pooled = isinstance(family, Elliptical) and family.structure.shared
    if isinstance(family, StudentT) and np.isfinite(params["nu"]).any():
        squared = family.squared_distances(family.prepare(part._filled), params)
        inverse_nu = 1 / params["nu"][:, None]
        weights.append(shares * (1 + len(part.columns) * inverse_nu) / (1 + squared * inverse_nu))
    return [fitted_transform(part, Clusters(shares, each, pooled), own) for each in weights]


def fitted_transform(table: Observations, clusters: Clusters, start: Transform) -> Transform:
    """The transform under which Gaussians fit these clusters best, where each number pays its charge in BIC.

    The columns are improved in turn, from the `start`.
    """
    rows, n_rows = spread_evenly(len(table), PROBED_ROWS), table.counted.sum()
    values, counted = table._filled[rows], table.counted[rows] * n_rows / table.counted[rows].sum()
    occupied = clusters.weights[:, rows] @ counted > 0
    shares, weights = (each[occupied][:, rows] * counted for each in clusters[:2])
    clusters, charge = Clusters(shares, weights, clusters.pooled), np.log(n_rows) / 2
    choices = [_Choice(*each) for each in zip(*(given or [None] * values.shape[1] for given in start))]
    offers: dict[int, list[tuple[_Choice, float]]] = {}
    for j, cells in enumerate(_known_cells(table)):
        if cells is None:
            continue
        values[:, j] = values[:, j] if cells[0] > 0 else values[:, j].clip(cells[0])
        offers[j] = [(_Choice(), charge)] if cells[0] > 0 else []
        # Zero is a positive column's natural origin, so another needs strong evidence. Non-detects reach down to it.
        if not offers[j] or table.limits is None or np.isnan(table.limits[:, j]).all():
            offers[j].append(
                (_best_origin(values[:, j], cells, clusters), 2 * charge + STRONG * (cells[0] > 0))
            )
    points = np.column_stack(
        [_transformed(column, choice, counted) for column, choice in zip(values.T, choices)]
    )
    for sweep in range(start.powers is not None, _SWEEPS + 1):
        before = list(choices)
        for j, offered in offers.items():
            others = np.delete(points, j, axis=1) if sweep else points[:, :0]
            choices[j] = _best_power(values[:, j], offered, others, clusters)
            points[:, j] = _transformed(values[:, j], choices[j], counted)
        if sweep and choices == before:
            break
    return Transform(*(None if set(each) == {None} else each for each in zip(*choices)))


def _trials(distances: Array, powers: Array, counted: Array) -> Array:
    """Each of the `powers` of each row of `distances` (m, n_rows), as (m n_powers, n_rows), with a Jacobian of 1."""
    logs = np.log(distances)
    return _box_cox(logs, logs @ counted / counted.sum(), powers)


@typed_kernel
def _box_cox(logs: Matrix, mean_logs: Vector, powers: Vector) -> Matrix:
    trials = np.empty((len(logs) * powers.size, logs.shape[1]))
    for at in range(len(trials)):
        own, mean_log, trial = logs[at // powers.size], mean_logs[at // powers.size], trials[at]
        power = powers[at % powers.size] or 1e-100  # which gives the log
        scale = math.exp(mean_log) / power
        for i in range(own.size):
            trial[i] = scale * expm1(min(power * (own[i] - mean_log), 700.0))
    return trials


def _transformed(column: Array, choice: _Choice, counted: Array) -> Array:
    if choice.power is None:
        return column
    return _trials(choice.distances(column)[None], np.array([choice.power], float), counted)[0]


def _best_power(
    column: Array, offered: list[tuple[_Choice, float]], others: Array, clusters: Clusters
) -> _Choice:
    """The best of leaving the column alone, and of a power from each `offered` origin at its charge."""
    counted = clusters.shares.sum(axis=0)
    trials = _trials(np.array([choice.distances(column) for choice, _ in offered]), _GRID, counted)
    log_likelihoods = _log_likelihoods(np.vstack([column, trials]), others, clusters)
    best, highest = _Choice(), log_likelihoods[0]
    for (choice, charge), by_power in zip(offered, log_likelihoods[1:].reshape(len(offered), -1)):
        close = _ROUND & (by_power > by_power.max() - _AS_GOOD)
        at = np.where(close if close.any() else True, by_power, -np.inf).argmax()
        if by_power[at] - charge > highest:
            best, highest = choice._replace(power=float(_GRID[at])), by_power[at] - charge
    return best


def _best_origin(column: Array, cells: Array, clusters: Clusters) -> _Choice:
    """The likeliest origin under the column's `cells` or, if the clusters lean to the left, ceiling over them."""
    means = clusters.weights @ column / clusters.weights.sum(axis=1)
    leans_left = (clusters.weights * ((column - means[:, None]) / np.ptp(cells)) ** 3).sum() < 0
    sign = -1 if leans_left else 1
    column, cells, counted = sign * column, sign * cells[::sign], clusters.shares.sum(axis=0)
    # The likelihood is unbounded as the origin nears the least value, and the more so for each row that shares it.
    # So the gap is at least half the range that as many of the next rows take up.
    next_rows = np.sort(column)[min(2 * np.count_nonzero(column <= cells[0]), len(column) - 1)]
    nearest = (max(cells[2], next_rows) - cells[0]) / 4
    furthest = max(3 * (column @ counted / counted.sum() - cells[0]), 2 * nearest)
    gaps = np.geomspace(nearest, furthest, _N_ORIGINS)
    origins = [round(float(cells[0] - gap), 1 - int(np.floor(np.log10(gap)))) for gap in gaps]
    origins = [origin for origin in origins if origin < min(cells[0], column.min())] or [
        column.min() - furthest
    ]
    trials = _trials(column - np.array(origins)[:, None], _COARSE, counted)
    coarse = _log_likelihoods(trials, np.empty((len(column), 0)), clusters).reshape(len(origins), -1)
    best = origins[(coarse @ _BETWEEN.T).max(axis=1).argmax()]
    return _Choice(ceiling=-best) if leans_left else _Choice(origin=best)


def _log_likelihoods(trials: Array, others: Array, clusters: Clusters) -> Array:
    """Of each of the `trials` (n_trials, n_rows), regressed on the `others` where there are rows enough.

    It overwrites the trials, since copies of them would be most of the work.
    """
    weights, sizes, n_others = clusters.weights, clusters.shares.sum(axis=1), others.shape[1]
    totals = weights.sum(axis=1, keepdims=True)
    some = np.sort(trials[:, :: max(trials.shape[1] // 9, 1)])
    trials -= some[:, [some.shape[1] // 2]]
    regressed = (sizes.sum(keepdims=True) if clusters.pooled else sizes) > 3 * n_others
    explained = _explained(trials, others, clusters, regressed) if n_others and regressed.any() else 0
    squares = -((weights @ trials.T) ** 2) / totals
    squares += weights @ np.square(trials, out=trials).T
    if clusters.pooled:
        squares, sizes = squares.sum(axis=0, keepdims=True), sizes.sum(keepdims=True)
    squares[regressed] -= explained
    squares = np.maximum(squares, 0)
    # One row at the pooled variance keeps a cluster of identical values from deciding.
    variances = (squares + squares.sum(axis=0) / sizes.sum()) / (sizes[:, None] + 1)
    return -sizes @ np.log(variances + 1e-300) / 2


def _explained(trials: Array, others: Array, clusters: Clusters, regressed: Array) -> Array:
    """The part of each trial's sum of squares that the `others` explain: in each `regressed` cluster, or pooled."""
    weights, others = clusters.weights, others - others.mean(axis=0)
    others /= np.maximum(np.sqrt((others**2).mean(axis=0)), 1e-300)
    means = weights @ others / weights.sum(axis=1, keepdims=True)
    if clusters.pooled:
        weighted = (others.T * weights.sum(axis=0) - means.T @ weights)[None]
    else:
        weighted = (others - means[regressed, None]).mT * weights[regressed, None]
    own, cross = weighted @ others + 1e-10 * np.eye(others.shape[1]), weighted @ trials.T
    return (cross * np.linalg.solve(own, cross)).sum(axis=1)
