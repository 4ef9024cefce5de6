"""The public ways to a posterior: `sample` and `from_idata`."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from ..arrays import Array, Seed
from ..data.observations import Observations
from ..em.fitting import explore, finalists
from ..em.loop import Settings
from ..em.search import distinct
from ..errors import ConvergenceWarning, DataError, listing, settle_seed, warn, whole_number
from ..mixture import Mixture, checked_table, gives_density, parameter_shapes
from ..parallel import Pool, cores, one_blas_thread
from . import draws as over
from .relabelled import relabelled_fit, sampled_groups
from .result import PosteriorFit
from .tree import SAMPLE_DIMS, draws_group, flat_draws

FIRST_DRAWS, MOST_DRAWS = 1000, 8000  # for each chain
START_GAP = 5.0  # chains start from the optima within this log posterior density of the best
_TARGETS = (0.85, 0.95, 0.99)
_JITTER = 1e-3


def sample(
    model: Mixture,
    data: Any,
    *,
    draws: int | None = None,
    tune: int = 500,
    chains: int = 4,
    target_accept: float | None = None,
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
    from .halves.base import half_of  # PyMC takes seconds to import, and reading draws does not need it
    from .nuts import Sampler

    first = FIRST_DRAWS if draws is None else whole_number("draws", draws, 8)
    tune, chains = whole_number("tune", tune, 10), whole_number("chains", chains)
    if target_accept is not None and not (isinstance(target_accept, Real) and 0 < target_accept < 1):
        raise DataError(f"target_accept must be between 0 and 1, not {target_accept!r}.")
    targets = [target_accept] if target_accept else list(_TARGETS if draws is None else _TARGETS[:1])
    table, seed, pool = checked_table(model, data), settle_seed(random_seed), Pool(workers)
    sampler, rng = Sampler(half_of(model, table)), np.random.default_rng(seed)

    def run(starts: Array, n_draws: int) -> Any:
        return sampler.run(
            starts, n_draws, tune, targets[0], rng.integers(2**32, size=chains), workers or cores()
        )

    with one_blas_thread():
        starts = _starts(sampler, chains, seed, pool, rng)
        found = run(starts, first)
        while True:
            values, log_prior = sampler.expand(np.concatenate(found.points))
            if discrete := sampler.half.summed_out():
                name = discrete[0]
                values[name], log_prior[name] = over.draw_summed_out(
                    model.family, table.values, values, discrete, rng
                )
            result = relabelled_fit(
                model, table, sampled_groups(model, table, values, log_prior, found.stats), seed
            )
            kinds, so_far = set(result.diagnostics.trouble), found.points.shape[1]
            if kinds - {"draws"} == {"divergences"} and len(targets) > 1:
                targets.pop(0)
                found = run(starts, so_far)
            elif kinds == {"draws"} and draws is None and so_far < MOST_DRAWS:
                found = found.then(run(found.points[:, -1], so_far))
            else:
                return _with_warning(result)


def _starts(sampler: Any, chains: int, seed: int, pool: Pool, rng: np.random.Generator) -> Array:
    """Each chain's first point, (n_chains, n_dim)."""
    from .model import prior_draws

    half = sampler.half
    runs = explore(half.model, half.table, Settings(), None, None, seed, pool)[2]
    optima = distinct([runs[i] for i in finalists(runs)])[:20]
    if optima:
        points = np.array([sampler.point(end.weights, end.params) for end in optima])
        heights = np.array([end.log_likelihood for end in optima]) + sum(sampler.expand(points)[1].values())
        order = np.argsort(-heights)
        points = points[np.resize(order[heights[order] >= heights[order[0]] - START_GAP], chains)]
    else:
        drawn = prior_draws(half, chains, rng)
        points = np.array([sampler.point(drawn["weights"][c], over.take(drawn, c)) for c in range(chains)])
    return points + _JITTER * rng.standard_normal(points.shape)


def _with_warning(result: PosteriorFit) -> PosteriorFit:
    if not result.diagnostics.ok:
        warn(result.diagnostics.verdict, ConvergenceWarning)
    return result


def from_idata(model: Mixture, data: Any, idata: xr.DataTree, *, random_seed: Seed = 0) -> PosteriorFit:
    """Relabel, diagnose and summarise draws from your own PyMC model.

    The priors may be anything, but the components must be those of `model`, from which memberships and
    pointwise likelihoods are computed. `idata` is not changed.

    Parameters
    ----------
    model : Mixture
    data : DataFrame or array of shape (n_rows, n_columns)
    idata : xarray.DataTree
        Its posterior needs ``weights`` and the family's parameters, each of shape (n_chains, n_draws,
        n_components, ...). Other variables come along if they are scalars or have a ``component``
        dimension, and so do the sampler's statistics and the log prior.
    random_seed : int or Generator
        For the sampled partitions and predictive draws.

    Returns
    -------
    PosteriorFit
    """
    table = checked_table(model, data)
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise DataError("idata must be an ArviZ tree with a posterior group, as pm.sample returns.")
    given = {
        name: node.to_dataset().assign_coords({dim: np.arange(node.sizes[dim]) for dim in SAMPLE_DIMS})
        for name, node in idata.children.items()
        if name in ("posterior", "sample_stats", "log_prior") and set(SAMPLE_DIMS) <= set(node.dims)
    }
    posterior = _checked_posterior(model, table, given.get("posterior", xr.Dataset()))
    for name, variable in given["posterior"].items():
        if name not in posterior and (variable.ndim == 2 or "component" in variable.dims):
            posterior[name] = variable.variable
    groups = {"posterior": posterior}
    if "sample_stats" in given:
        stats = given["sample_stats"]
        groups["sample_stats"] = stats[
            [name for name in stats if stats[name].ndim == 2 and stats[name].dtype.kind in "fiub"]
        ]
        if "logp" in stats and "lp" not in stats:  # nutpie's name
            groups["sample_stats"] = groups["sample_stats"].rename(logp="lp")
        groups["sample_stats"].attrs = {}
    if "log_prior" in given:  # summed, because the sum does not depend on the labels
        groups["log_prior"] = given["log_prior"].sum(
            [dim for dim in given["log_prior"].dims if dim not in SAMPLE_DIMS]
        )
    with one_blas_thread():
        return _with_warning(relabelled_fit(model, table, groups, settle_seed(random_seed)))


def _checked_posterior(model: Mixture, table: Observations, given: xr.Dataset) -> xr.Dataset:
    shapes, arrays = parameter_shapes(model, table.columns), {}
    if missing := [name for name in shapes if name not in given]:
        raise DataError(
            f"The posterior lacks {listing(missing)}: the {model.family.name} family "
            f"needs {listing(shapes)}. "
            "Record a derived quantity with pm.Deterministic."
        )
    for name, shape in shapes.items():
        variable = given[name].transpose(*SAMPLE_DIMS, *{"component"} & set(given[name].dims), ...)
        if variable.shape[2:] != shape:
            raise DataError(
                f"Each draw of {name!r} must have shape {shape}, components first, not {variable.shape[2:]}."
            )
        if variable.isnull().any() or variable.shape[1] < 8:
            raise DataError(f"{name!r} needs at least 8 draws in each chain, and none missing.")
        for dim in variable.dims[3:]:
            if sorted(map(str, variable[dim].values)) == sorted(table.columns):  # named columns go by name
                variable = variable.assign_coords({dim: variable[dim].astype(str)}).sel(
                    {dim: list(table.columns)}
                )
        arrays[name] = np.array(variable.values, dtype=float)
    if arrays["weights"].min() < 0 or abs(arrays["weights"].sum(axis=2) - 1).max() > 1e-5:
        raise DataError("'weights' must be positive and sum to one in every draw.")
    posterior = draws_group(model, table, arrays)
    components = over.as_components(flat_draws(model, posterior))
    if not gives_density(model.family, components, len(table.columns)):
        raise DataError(f"Some draws of {listing(model.family.dims)} are out of range, and give no density.")
    return posterior
