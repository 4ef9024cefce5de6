"""The public way to a posterior."""

from dataclasses import replace
from numbers import Real

import numpy as np

from ..arrays import Array, Params, Seed
from ..blocks import Block
from ..draws import batches as over
from ..draws.relabelled import relabelled, sampled_groups
from ..em.exploring import explore
from ..em.loop import Settings
from ..errors import DataError, settle_seed, whole_number
from ..fits.point import PointFit
from ..fits.posterior import PosteriorFit, posterior_fit
from ..fitting import point_fit
from ..mixture import Mixture, checked_table
from ..parallel import Pool, cores, one_blas_thread
from ..parameters import take
from .model import Definition, prior_draws
from .nuts import Nuts
from .target import Target

FIRST_DRAWS, MOST_DRAWS = 1000, 8000  # for each chain
START_GAP = 5.0  # chains start from the optima within this log posterior density of the best
_TARGETS = (0.85, 0.95, 0.99)
_JITTER = 1e-6


def sample(
    model: Mixture,
    data: object,
    *,
    draws: int | None = None,
    tune: int = 500,
    chains: int = 4,
    target_accept: float | None = None,
    init: PointFit | None = None,
    workers: int | None = None,
    random_seed: Seed = None,
) -> PosteriorFit:
    """Sample the posterior by NUTS, with the labels summed out, and relabel the draws.

    Chains start from the distinct EM optima whose log posterior density is within 5 of the best, or from
    the prior if every EM start collapses.

    Parameters
    ----------
    model : Mixture
    data : DataFrame or array of shape (n_rows, n_columns)
    draws : int, optional
        For each chain. By default 1,000, doubled up to 8,000 while more draws are all that is needed.
    tune : int
        Warm-up draws for each chain.
    chains : int
    target_accept : float, optional
        By default 0.85; when `draws` is not given either, a run that only diverges is repeated at 0.95
        and then at 0.99.
    init : PointFit, optional
        A result of `fit` for this model and these rows, whose search is then not run again.
    workers : int, optional
        How many chains run at once; as many as there are cores by default. The draws do not depend on it.
    random_seed : int or Generator, optional

    Returns
    -------
    PosteriorFit

    Warns
    -----
    ConvergenceWarning
        If ``diagnostics.ok`` is False.
    """
    first = FIRST_DRAWS if draws is None else whole_number("draws", draws, 8)
    tune, chains = whole_number("tune", tune, 10), whole_number("chains", chains)
    if target_accept is not None and not (isinstance(target_accept, Real) and 0 < target_accept < 1):
        raise DataError(f"target_accept must be between 0 and 1, not {target_accept!r}.")
    targets = [target_accept] if target_accept else list(_TARGETS if draws is None else _TARGETS[:1])
    table, seed, pool = checked_table(model, data), settle_seed(random_seed), Pool(workers)
    if init is not None and not (isinstance(init, PointFit) and init.model == model):
        raise DataError("init must be the result of fit for this same model.")
    definition, rng = Definition(model, table), np.random.default_rng(seed)
    target, nuts = Target(definition), Nuts(tune, targets.pop(0), workers or cores())

    with one_blas_thread():
        starts = _starts(target, _optima(definition, init, seed, pool, rng), chains, rng)
        found = nuts.run([target] * chains, starts, first, rng.integers(2**32, size=chains))
        while True:
            values, log_prior = target.expand(np.concatenate(found.points))
            if definition.discrete:
                name, block = definition.discrete.name, Block(model.family, table)
                values[name], log_prior[name] = over.draw_summed_out(block, values, definition.discrete, rng)
            groups = sampled_groups(model, table, values, log_prior, found.stats)
            result = posterior_fit(model, table, relabelled(model, table, groups), seed)
            kinds, so_far = set(result.diagnostics.trouble), found.points.shape[1]
            seeds = rng.integers(2**32, size=chains)
            if kinds - {"draws"} == {"divergences"} and targets:
                nuts = replace(nuts, target_accept=targets.pop(0))
                found = nuts.run([target] * chains, starts, so_far, seeds)
            elif kinds == {"draws"} and draws is None and so_far < MOST_DRAWS:
                found = found.then(nuts.run([target] * chains, found.points[:, -1], so_far, seeds))
            else:
                return result._with_warning()


def _optima(
    definition: Definition, init: PointFit | None, seed: int, pool: Pool, rng: np.random.Generator
) -> list[Params]:
    """EM's best optima or, if every start collapses, draws from the prior."""
    if init is not None:
        return list(init.optima or [init.estimate])
    found = explore(definition.model, definition.table, Settings(), None, None, seed, pool)
    if found.finalists:
        return list(point_fit(found, Settings(), seed).optima)
    drawn = prior_draws(definition, 20, rng)
    return [take(drawn, i) for i in range(20)]


def _starts(target: Target, optima: list[Params], chains: int, rng: np.random.Generator) -> Array:
    """Each chain's first point, (n_chains, n_dim)."""
    points = np.array([target.point(estimate) for estimate in optima])
    heights = np.nan_to_num([target(point)[0] for point in points], nan=-np.inf)
    order = np.argsort(-heights)
    points = points[np.resize(order[heights[order] >= heights[order[0]] - START_GAP], chains)]
    return points + _JITTER * rng.standard_normal(points.shape)
