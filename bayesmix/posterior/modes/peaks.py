"""The posterior's peaks, and Laplace's estimate of the mass around each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

from ...arrays import Array, Params
from ...data.observations import Observations
from ...em.optima import Optimum, row_densities, same_optimum
from ...mixing.choosing import mixing_for
from ...model.blocks import Block
from ...model.estimate import Estimate
from ...model.exchangeability import assignments, exchangeable_sets
from ...model.mixture import Mixture
from ...parallel import Pool
from ...parameters import take
from ..target import Target

MOST_DIMENSIONS = 600  # beyond it a Hessian costs too much, and a few thousand draws cannot fit a proposal
NEGLIGIBLE_MASS = 7.0  # in logs, under the largest: a thousandth, which leaves room for Laplace's error
# Of the finite differences for a Hessian. Less is lost in rounding, and more blurs a narrow peak.
_STEP = 1e-6
_PROBES = 32  # such steps, which give a scale to within about a tenth
_FLATTEST = 1 / 25  # no prior is wider than this curvature

type Density = Callable[[Array], tuple[Array, Array]]  # values (n,) and gradients (n, n_dim) at many points


@dataclass(frozen=True)
class Peak:
    """A local maximum. `root` (n_dim, n_dim) takes standard normals to the Gaussian that fits there."""

    point: Array
    log_density: float
    root: Array

    @property
    def log_mass(self) -> float:
        """Of this one copy, by Laplace's approximation."""
        return self.log_density + np.linalg.slogdet(self.root)[1] + len(self.point) / 2 * np.log(2 * np.pi)


def log_copies(target: Target) -> float:
    """The log of the number of points that give one mixture: its labellings, and any copies of its axes."""
    definition = target.definition
    sizes = np.bincount(exchangeable_sets(definition.model, definition.table))
    return float(gammaln(sizes + 1).sum()) + definition.half.log_copies()


def diagonal_root(density: Density, point: Array, rng: np.random.Generator) -> Array:
    """Each coordinate's rough scale (1, n_dim) at a point, where there are too many for `quadratic`.

    Steps of random signs move each slope by about the length of its row of the curvature, so it errs on the low side.
    """
    gradients = density(point + _STEP * np.vstack([0 * point, rng.choice([-1, 1], (_PROBES, len(point)))]))[1]
    lengths = np.sqrt(
        (np.nan_to_num((gradients[1:] - gradients[0]) / _STEP, posinf=0, neginf=0) ** 2).mean(axis=0)
    )
    return 1 / np.sqrt(np.maximum(lengths, _FLATTEST))[None]


def quadratic(density: Density, point: Array) -> tuple[Peak, Array]:
    """The Gaussian that fits at a point, and the gradient there in that Gaussian's units."""
    values, gradients = density(point + _STEP * np.eye(len(point) + 1, len(point), -1))
    curvature = np.nan_to_num((gradients[0] - gradients[1:]) / _STEP, posinf=0, neginf=0)
    scale = 1 / np.sqrt(np.maximum(abs(curvature.diagonal()), _FLATTEST))
    spectrum, axes = np.linalg.eigh((curvature + curvature.T) / 2 * np.outer(scale, scale))
    root = scale[:, None] * axes
    root /= np.sqrt(np.maximum(abs(spectrum), _FLATTEST * (root**2).sum(axis=0)))
    return Peak(point, float(values[0]), root), gradients[0] @ root


def _climbed(density: Density, start: Peak) -> Array:
    def loss(offset: Array) -> tuple[float, Array]:
        (value,), (gradient,) = density((start.point + start.root @ offset)[None])
        if not np.isfinite(value + gradient.sum()):
            return 1e6 + float(offset @ offset), 2 * offset
        return start.log_density - value, -gradient @ start.root

    options = {"maxiter": 150, "gtol": 0.01, "ftol": 1e-8}
    return (
        start.point
        + start.root
        @ minimize(loss, np.zeros(len(start.point)), jac=True, method="L-BFGS-B", options=options).x
    )


def _summit(density: Density, point: Array) -> tuple[Array | None, Peak | None]:
    """The top of the slope that a point is on, if it has a density; and the peak, if the point was that near it."""
    with np.errstate(all="ignore"):
        start, gradient = quadratic(density, point)
        if not np.isfinite(start.log_density + gradient.sum()):
            return None, None
        if gradient @ gradient > 0.01:
            return _climbed(density, start), None
    top = start.point + start.root @ gradient  # by one Newton step
    return top, Peak(top, start.log_density + gradient @ gradient / 2, start.root)


def starting_points(model: Mixture, table: Observations, optima: Sequence[Optimum]) -> list[Params]:
    """EM's optima, the best also at other time scales, each in every order that the priors find plausible."""
    estimates = [optimum.estimate for optimum in optima]
    # Every third is about one for each power of ten.
    retimed = mixing_for(table).at_other_time_scales(estimates[0].mixing)[::3]
    estimates += [replace(estimates[0], mixing=mixing) for mixing in retimed]
    if len(np.unique(exchangeable_sets(model, table)[len(table.recipe.classes) :])) < 2:
        return [estimate.params for estimate in estimates]
    return [
        estimate.take(order).params for estimate in estimates for order in assignments(model, table, estimate)
    ]


def peaks_from(
    target: Target, estimates: Sequence[Params], of_all_rows: Density | None = None
) -> tuple[list[Peak], list[int]]:
    """The different peaks that these estimates lead up to, and the position of each one's peak; -1 for none.

    A density `of_all_rows` takes the place of the target's own, and is taken to use all the cores by itself.
    """
    table, family = target.definition.table, target.definition.model.family
    block, sets = Block(family, table), exchangeable_sets(target.definition.model, table)
    peaks: list[Peak] = []
    densities: list[Array] = []
    peak_of = []
    starts, density = [target.point(estimate) for estimate in estimates], of_all_rows or target.many
    target.taped()  # now, or each thread would write its own
    for point, near in (map if of_all_rows else Pool(threads=True).map)(partial(_summit, density), starts):
        if point is None:
            peak_of.append(-1)
            continue
        at_peak = Estimate.of(family, take(target.expand(point[None]).params, 0))
        memberships, pointwise = block.e_step(at_peak)
        # Peaks that give one density differ if their clusters have other names.
        by_set = [memberships[sets == first].sum(axis=0) for first in np.unique(sets)[1:]]
        reached = np.concatenate([row_densities(table, values) for values in (pointwise, *by_set)])
        known = [same_optimum(reached, other) for other in densities]
        peak_of.append(known.index(True) if any(known) else len(peaks))
        if not any(known):
            peaks.append(near or quadratic(density, point)[0])
            densities.append(reached)
    return peaks, peak_of


def worth_climbing(log_densities: Array, n_dim: int) -> Array:
    """Which of these log densities (n,) may lead to a peak whose mass matters."""
    # A lower peak can have more mass only by being wider, which is worth a few nats in each direction at most.
    return log_densities > log_densities.max() - 4 * NEGLIGIBLE_MASS - n_dim / 2


def worth_sampling(peaks: Sequence[Peak], most: int, gap: float = NEGLIGIBLE_MASS) -> list[Peak]:
    """Up to `most` peaks whose log mass is within `gap` of the largest, which comes first."""
    ranked = sorted(peaks, key=lambda peak: -peak.log_mass)
    return [peak for peak in ranked[:most] if peak.log_mass > ranked[0].log_mass - gap]
