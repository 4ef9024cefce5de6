"""Whether the density dips between two components. All modes of a pair lie on its ridgeline."""

from functools import singledispatch
from itertools import combinations

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit, logsumexp

from ..arrays import Array, Params
from ..families.base import Family
from ..families.dirichlet.family import Dirichlet
from ..families.elliptical.family import Elliptical, Points
from ..results.base import Fit

_N_POINTS = 400  # along a ridgeline
_REACH = 10.0  # in log odds, past which a ridgeline has all but reached its end
_ROUNDING = 1e-8  # in a log density


def pairs_without_dip(fit: Fit) -> list[tuple[int, int]]:
    """The pairs of occupied components whose own mixture has one mode. Two known classes are never a pair."""
    family, n_classes = fit.model.family, len(fit.table.recipe.classes)
    return [
        (a, b)
        for a, b in combinations(np.flatnonzero(~fit._empty).tolist(), 2)
        if b >= n_classes
        and is_unimodal(
            family, fit.weights[[a, b]], {name: fit.params[name][[a, b]] for name in family.parameters}
        )
    ]


def is_unimodal(family: Family, weights: Array, pair: Params) -> bool | None:
    """Whether two components with these `weights` (2,) have no dip between them. None if there is no test."""
    log_densities = _along_ridgeline(family, pair)
    if log_densities is None:
        return None
    height = logsumexp(log_densities + np.log(weights)[:, None], axis=0)
    rim = np.minimum(np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1])
    return bool((rim - height).max() < _ROUNDING)


@singledispatch
def _along_ridgeline(family: Family, pair: Params) -> Array | None:
    """Both log densities (2, n_points) in the family's own coordinates, from one's mode to the other's."""
    return None


@_along_ridgeline.register
def _elliptical(family: Elliptical, pair: Params) -> Array:
    (start, end), (first, second) = family.to_space(pair["mean"]), pair[family.matrix_name]
    # On axes that make both matrices diagonal, each coordinate is a precision-weighted mean of the two ends.
    if first.ndim == 1:
        travelled = _shares(first / second) * (end - start)
    else:
        ratios, axes = eigh(first, second)
        travelled = (_shares(ratios) * ((end - start) @ axes)) @ (second @ axes).T
    points = np.ascontiguousarray((start + travelled).T)
    return family.log_density(Points(points, np.zeros(len(travelled))), pair)


@_along_ridgeline.register
def _dirichlet(family: Dirichlet, pair: Params) -> Array:
    # In log-ratios the density is proportional to prod(x ** alpha), so the ridgeline is the means of
    # interpolated alphas. On the simplex itself, an alpha under 1 would put a pole at the edge.
    precisions = pair["alpha"].sum(axis=1)
    start, end = pair["alpha"] / precisions[:, None]
    share = _shares(precisions[1:] / precisions[0])
    parts = (1 - share) * start + share * end
    return family.log_density(family.prepare(parts), pair) + np.log(parts).sum(axis=1)


def _shares(ratios: Array) -> Array:
    """How far along (n_points, n_axes) each axis is, given the second component's precisions over the first's."""
    logs = np.log(ratios)
    log_odds = np.linspace(-logs.max() - _REACH, -logs.min() + _REACH, _N_POINTS)
    return expit(np.r_[-np.inf, log_odds, np.inf][:, None] + logs)
