"""The masses of the modes and their sum, the evidence, by bridge sampling (Meng and Wong, 1996)."""

from itertools import combinations

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logsumexp, softmax

from ...arrays import Array, spread_evenly
from ...draws.convergence import ess_of_mean
from ...draws.modes import Weighing
from ...effort import BRIDGE_DRAWS
from ..target import Target
from .peaks import MOST_DIMENSIONS, log_copies
from .regions import Regions
from .rough import rough_log_mass

# The effective share of the draws from which two regions are one mode. Less would trust chains that seldom cross,
# and more would report the two sides of one mode.
_FREE = 0.1
_GUESS_ERROR = 5.0  # of a rough log mass: wide enough that its region gets more draws
_WIDTH = 2.0  # how many times as wide, and as narrow, the other priors are; further off, reweighting fails
_FEWEST_EFFECTIVE = 20  # draws or crossings behind an estimate: fewer give noise, and more give no answer


def weigh(
    target: Target, chains: Array, levels: Array, rng: np.random.Generator
) -> tuple[Weighing, Array] | None:
    """The modes' masses, and the mode of each draw in `chains` (n_chains, n_draws, n_dim), if they can be had.

    `levels` (n_chains, n_draws) are the draws' log densities.
    """
    n_chains, n_draws, n_dim = chains.shape
    if n_dim > MOST_DIMENSIONS or n_draws < 16 or not all(target.graph.dims.values()):
        return None
    with np.errstate(all="ignore"):
        regions = Regions(target, chains, levels)
        region_of, points = regions.placed(np.concatenate(chains))
        found = [
            _bridged(target, regions, region, points[region_of == region], rng)
            for region in range(len(regions.centres))
        ]
    log_masses, errors = np.array(found).T
    failed = ~np.isfinite(log_masses + errors)
    if failed.all():
        return None
    best = np.nanargmax(np.where(failed, np.nan, log_masses))
    joined = _crossed_freely(region_of, len(found))
    visits = np.array([np.bincount(chain, minlength=len(found)) for chain in np.split(region_of, n_chains)])

    def rough(region: np.intp) -> float:
        inside = points[region_of == region]
        return rough_log_mass(target.many, inside[spread_evenly(len(inside), BRIDGE_DRAWS)])[0]

    # These have too few draws for a bridge. Where a chain stays in one, its mass is guessed until there are more.
    for region in np.flatnonzero(failed):
        # An emptied component, as under a sparse prior, is too far from Gaussian for the guess.
        stays = visits[:, region].max() > n_draws / 2 and not target.definition.mixing.sparse
        gap = rough(region) - rough(best) if stays else np.nan
        if np.isfinite(gap):
            log_masses[region], errors[region] = log_masses[best] + gap, _GUESS_ERROR
            continue
        # Otherwise it counts by the time spent there, in the mode of its chains, whose checks then judge it.
        elsewhere = np.where(failed, 0, visits[:, region] @ visits)
        host = elsewhere.argmax() if elsewhere.any() else best
        log_masses[region] = log_masses[host] + np.log(visits[:, region].sum() / visits[:, host].sum())
        errors[region], joined[host, region] = errors[host], True
    n_modes, mode_of = connected_components(joined)
    totals = np.array([logsumexp(log_masses[mode_of == mode]) for mode in range(n_modes)])
    rank = np.argsort(np.argsort(-totals))
    mode_of, totals = rank[mode_of], np.sort(totals)[::-1]
    share_of_mode = np.exp(log_masses - totals[mode_of])
    errors = np.sqrt(np.bincount(mode_of, (share_of_mode * errors) ** 2))
    modes = mode_of[region_of].reshape(n_chains, n_draws)
    weights = (softmax(totals) / np.bincount(modes.ravel()))[modes.ravel()]
    wider, narrower = prior_shifts(target, points, weights)
    return Weighing((totals + log_copies(target)).tolist(), errors.tolist(), wider, narrower), modes


def _crossed_freely(region_of: Array, n_regions: int) -> Array:
    """Which pairs of regions (n_regions, n_regions) are one mode, given each draw's region in the order run."""
    free = np.zeros((n_regions, n_regions), bool)
    for a, b in combinations(range(n_regions), 2):
        sides = (region_of[np.isin(region_of, (a, b))] == a).astype(float)
        if np.count_nonzero(np.diff(sides)) > _FEWEST_EFFECTIVE:
            free[a, b] = ess_of_mean(sides[None]) > _FREE * len(sides)
    return free


def prior_shifts(target: Target, points: Array, weights: Array) -> list[float]:
    """The change in the log evidence under a wider and a narrower prior, by reweighting posterior draws."""
    levels = (np.arange(400) + 0.5) / 400
    chosen = weights.cumsum().searchsorted(levels * weights.sum())  # systematic resampling
    shifts = []
    for width in (_WIDTH, 1 / _WIDTH):
        ratios = target.log_prior_ratios(points[chosen], width)
        n_effective = 1 / (softmax(ratios) ** 2).sum()
        enough = target.definition.half.widened(width) and n_effective >= _FEWEST_EFFECTIVE
        shifts.append(float(logsumexp(ratios) - np.log(len(ratios))) if enough else np.nan)
    return shifts


def _proposal(target: Target, points: Array) -> tuple[Array, Array]:
    """The mean of a Gaussian like these draws, and a root of its covariance."""
    mean, sd = points.mean(axis=0), points.std(axis=0)
    covariance = np.atleast_2d(np.cov((points / sd).T))
    if len(points) < 30 * len(mean):
        covariance = balanced_covariance(covariance, np.atleast_2d(np.cov((target.many(points)[1] * sd).T)))
    return mean, sd[:, None] * np.linalg.cholesky(covariance)


def balanced_covariance(of_draws: Array, of_gradients: Array) -> Array:
    """The geometric mean of one covariance and the other's inverse. Under a Gaussian it has no sampling error."""
    root = _power(of_gradients, 0.5)
    inverse = np.linalg.inv(root)
    return inverse @ _power(root @ of_draws @ root, 0.5) @ inverse


def _power(matrix: Array, exponent: float) -> Array:
    spectrum, axes = np.linalg.eigh(matrix)
    return axes * spectrum**exponent @ axes.T


def _bridged(
    target: Target, regions: Regions, region: int, points: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """The log mass of one region, and its standard error. Half of its draws fit the proposal."""
    fitting, drawn = (half[spread_evenly(len(half), BRIDGE_DRAWS)] for half in np.array_split(points, 2))
    n_dim = points.shape[1]
    if len(fitting) < 1.2 * n_dim + 4:
        return np.nan, np.nan
    try:
        mean, root = _proposal(target, fitting)
    except np.linalg.LinAlgError:
        return np.nan, np.nan
    proposed = mean + rng.standard_normal((BRIDGE_DRAWS, n_dim)) @ root.T
    if not np.isfinite(proposed).all():
        return np.nan, np.nan

    def log_ratios(at: Array) -> Array:
        squared = (np.linalg.solve(root, (at - mean).T) ** 2).sum(axis=0)
        log_proposal = -(squared + n_dim * np.log(2 * np.pi)) / 2 - np.log(root.diagonal()).sum()
        return np.nan_to_num(target.many(at)[0], nan=-np.inf) - log_proposal

    region_of, copies = regions.placed(proposed)
    inside = (region_of == region) & (abs(copies - proposed) <= 1e-7 * (1 + abs(proposed))).all(axis=1)
    if not inside.any():
        return np.nan, np.nan
    at_proposed = np.full(len(proposed), -np.inf)
    at_proposed[inside] = log_ratios(proposed[inside])
    return _optimal_bridge(log_ratios(drawn), at_proposed)


def _optimal_bridge(at_drawn: Array, at_proposed: Array) -> tuple[float, float]:
    """The log mass and its standard error, from log(posterior / proposal) at the draws of each."""
    n_effective, n_proposed = _effective_size(at_drawn), len(at_proposed)
    log_odds = np.log(n_effective / n_proposed)

    def terms(log_mass: float) -> tuple[Array, Array]:
        """At the proposed and the drawn points. Their means are equal at the estimate."""
        from_proposal = expit(at_proposed - log_mass + log_odds) / n_effective
        return from_proposal, expit(log_mass - at_drawn - log_odds) / n_proposed

    def excess(log_mass: float) -> float:
        return float(np.subtract(*(each.mean() for each in terms(log_mass))))

    least, most = at_drawn.min() - 500, at_drawn.max() + 500
    if not excess(least) > 0 > excess(most):  # no proposal fell where the posterior has any mass
        return np.nan, np.nan
    log_mass = brentq(excess, least, most)
    from_proposal, from_posterior = terms(log_mass)
    variance = from_proposal.var() / from_proposal.mean() ** 2 / n_proposed
    variance += from_posterior.var() / from_posterior.mean() ** 2 / _effective_size(from_posterior)
    return log_mass, float(np.sqrt(variance))


def _effective_size(series: Array) -> float:
    return min(ess_of_mean(series[None]), len(series))
