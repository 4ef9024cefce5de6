"""Where the chains of NUTS start."""

from typing import NamedTuple

import numpy as np

from ...arrays import Array, Params
from ...data.observations import Observations
from ...effort import MOST_MODES
from ...em.exploring import explore
from ...em.methods import Settings
from ...em.optima import Optimum
from ...model.estimate import Estimate
from ...model.exchangeability import MOST_ASSIGNMENTS
from ...model.mixture import Mixture
from ...parallel import Pool
from ...parameters import take
from ...results.point import PointFit
from ..modes.peaks import (
    MOST_DIMENSIONS,
    NEGLIGIBLE_MASS,
    Peak,
    peaks_from,
    worth_climbing,
    worth_sampling,
)
from ..pymc.public import prior_draws
from ..target import Target

_LOG_DENSITY_GAP = 5.0  # in log density; it stands in for mass where the peaks cannot be measured
# In log mass. With a hundred parameters and small clusters, Laplace's approximation can misrank peaks by this much.
_LAPLACE_ERROR = 4 * NEGLIGIBLE_MASS


class Starts(NamedTuple):
    """The chains' first `points` (n, n_dim), their `peaks`, and `reserves`: peaks that seem to have too little mass."""

    points: Array
    peaks: list[Peak]
    reserves: list[Peak]


def optima_to_start_from(
    model: Mixture,
    table: Observations,
    init: PointFit | None,
    seed: int,
    pool: Pool,
    rng: np.random.Generator,
) -> list[Optimum]:
    """EM's best optima or, if every start collapses, draws from the prior."""
    if init is not None:
        init.require_rows(table, "init")
    if init is not None and init.optima:
        return list(init.optima)
    given = [] if init is None else [Optimum(init._estimate)]  # an older file has only its best optimum
    optima = [*given, *explore(model, table, Settings(), None, None, seed, pool).optima]
    if optima:
        return optima
    drawn = prior_draws(model, table, 20, rng)
    return [Optimum(Estimate.of(model.family, take(drawn, i))) for i in range(20)]


def first_points(target: Target, optima: list[Params], n_chains: int) -> Starts:
    """The first point of each chain, with at least one for each peak whose mass may matter."""
    points = np.array([target.point(estimate) for estimate in optima])
    log_densities = np.nan_to_num(target.many(points)[0], nan=-np.inf)
    order, n_dim = np.argsort(-log_densities), points.shape[1]
    hopeful = order[worth_climbing(log_densities[order], n_dim)]
    model, most = target.definition.model, MOST_MODES
    if np.ndim(model.weight_concentration) or model.family.component_options():
        most = MOST_ASSIGNMENTS  # each way to name the clusters is a mode
    elif model.sparse:
        most = n_chains  # EM's optima differ mostly in the spare components, which this prior empties
    if n_dim <= MOST_DIMENSIONS:
        with np.errstate(all="ignore"):
            found = worth_sampling(peaks_from(target, [optima[i] for i in hopeful])[0], most, _LAPLACE_ERROR)
        if peaks := worth_sampling(found, most):
            shape = max(n_chains, len(peaks)), n_dim
            return Starts(np.resize([peak.point for peak in peaks], shape), peaks, found[len(peaks) :])
    highest = order[log_densities[order] >= log_densities[order[0]] - _LOG_DENSITY_GAP]
    return Starts(points[np.resize(highest, n_chains)], [], [])
