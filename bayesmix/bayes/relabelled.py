"""From raw draws to a relabelled ArviZ tree and its diagnostics."""

from typing import Any

import numpy as np
import xarray as xr

from ..arrays import Array, Params, spread_evenly
from ..data.observations import Observations
from ..em.fitted import component_order
from ..mixture import Mixture
from ..partitions.relabelling import stephens
from . import draws as over
from .diagnostics import Evidence, diagnose
from .result import PosteriorFit, central
from .tree import (
    MOST_VALUES,
    OBSERVED,
    SAMPLE_DIMS,
    coords_of,
    draws_group,
    flat_draws,
    group,
    observed_group,
)

_PROBE_ROWS = 8


def relabelled_fit(
    model: Mixture, table: Observations, groups: dict[str, xr.Dataset], seed: int
) -> PosteriorFit:
    """Relabel ``groups["posterior"]``, add the groups that ArviZ needs, and diagnose the result."""
    family, values, posterior = model.family, table.values, groups["posterior"]
    shape, raw = (posterior.sizes["chain"], posterior.sizes["draw"]), flat_draws(model, posterior)
    n_samples = len(raw["weights"])
    kept = (
        np.arange(len(table))
        if n_samples * len(table) <= MOST_VALUES
        else spread_evenly(len(table), _PROBE_ROWS)
    )
    pointwise, totals, sizes = (
        np.empty((n_samples, len(kept))),
        np.empty(n_samples),
        np.empty(raw["weights"].shape),
    )
    recorded = 0

    def memberships() -> Any:
        nonlocal recorded
        for block, rows in over.in_blocks(family, values, raw):
            if recorded < n_samples:  # the first sweep also takes down what does not depend on the labels
                here = slice(recorded, recorded := recorded + len(block))
                pointwise[here] = rows if len(kept) == len(table) else rows[:, kept]
                totals[here], sizes[here] = rows.sum(axis=1), block.sum(axis=2)
            yield block

    candidates = over.take(raw, spread_evenly(n_samples, 50))
    pivot = over.take(candidates, over.log_likelihoods(family, values, candidates).argmax(keepdims=True))
    permutations, mean = stephens(memberships, next(over.in_blocks(family, values, pivot))[0][0])
    order = component_order(*central({name: _permuted(value, permutations) for name, value in raw.items()}))
    permutations, mean = permutations[:, order], mean[order]

    picker = xr.DataArray(permutations.reshape(*shape, -1), dims=(*SAMPLE_DIMS, "component"))
    coords = coords_of(model, table)
    groups = groups | {
        "posterior": xr.Dataset(
            {name: _relabel(variable, picker) for name, variable in posterior.items()}, posterior.coords
        ),
        "observed_data": observed_group(model, table),
    }
    stats = {
        "total_log_likelihood": (SAMPLE_DIMS, totals.reshape(shape)),
        "original_label": (picker.dims, picker.values),
    }
    groups["sample_stats"] = group(stats, coords).merge(
        groups.get("sample_stats", xr.Dataset()), compat="override"
    )
    if len(kept) == len(table):
        groups["log_likelihood"] = group(
            {OBSERVED: ((*SAMPLE_DIMS, "row"), pointwise.reshape(*shape, -1))}, coords
        )
    draws = flat_draws(model, groups["posterior"])
    evidence = Evidence(
        model,
        table,
        draws,
        mean,
        _permuted(sizes, permutations).reshape(*shape, -1),
        pointwise[:, spread_evenly(len(kept), _PROBE_ROWS)].reshape(*shape, -1),
        groups["sample_stats"],
    )
    return PosteriorFit(
        model, table, *central(draws), seed, xr.DataTree.from_dict(groups), diagnose(evidence), mean.T
    )


def _permuted(value: Array, permutations: Array) -> Array:
    return value[np.arange(len(value))[:, None], permutations]


def _relabel(variable: xr.DataArray, picker: xr.DataArray) -> xr.Variable:
    if "component" not in variable.dims:
        return variable.variable
    return variable.variable.isel(component=picker.variable).transpose(*variable.dims)


def sampled_groups(
    model: Mixture, table: Observations, draws: Params, log_prior: Params, stats: Params
) -> dict[str, xr.Dataset]:
    """The groups for `relabelled_fit`, from flat draws and statistics (n_chains, n_draws)."""
    shape = stats["lp"].shape
    return {
        "posterior": draws_group(
            model, table, {n: v.reshape(*shape, *v.shape[1:]) for n, v in draws.items()}
        ),
        "sample_stats": group({name: (SAMPLE_DIMS, value) for name, value in stats.items()}, {}),
        "log_prior": group(
            {name: (SAMPLE_DIMS, value.reshape(shape)) for name, value in log_prior.items()}, {}
        ),
    }
