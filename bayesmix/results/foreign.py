"""Draws from a user's own PyMC model."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from ..arrays import Seed, spread_evenly
from ..data.observations import Observations
from ..draws import batches as over
from ..draws.relabelled import groups_of, relabelled
from ..draws.tree import SAMPLE_DIMS, coords_of, draws_group, fitted_draws, flat_draws
from ..errors import DataError, listing, settle_seed
from ..families.elliptical.family import Elliptical
from ..interrupts import interruptible
from ..mixing.base import ROW_WEIGHTS
from ..mixing.choosing import mixing_for
from ..model.blocks import Block
from ..model.mixture import Mixture, checked, component_keys, declared, gives_density, labels_of
from ..parallel import one_blas_thread
from .posterior import PosteriorFit, posterior_fit

_NUTPIE_NAMES = {"logp": "lp", "maxdepth_reached": "reached_max_treedepth"}
_CHECKED_DRAWS = 20  # of each chain
_ROUNDING = (
    1e-4  # of a log-likelihood. Less refuses single precision, and more lets a slightly different model pass
)


@interruptible
def from_idata(model: Mixture, data: object, idata: xr.DataTree, *, random_seed: Seed = 0) -> PosteriorFit:
    """Relabel, diagnose and summarise draws from your own PyMC model.

    The priors may be anything, but the components must be those of `model`, from which memberships and
    pointwise likelihoods are computed. `idata` is not changed.

    Parameters
    ----------
    model : Mixture
    data : DataFrame or array of shape (n_rows, n_columns)
    idata : xarray.DataTree
        Its posterior needs ``weights`` and the family's parameters, each of shape (n_chains, n_draws,
        n_components, ...). ``weights`` may also have a dimension of rows: it is then kept as ``row_weights``, and
        ``weights`` is its mean. Rows that have names are matched by them. Other variables come along, and are
        relabelled along the components' dimension. So do the sampler's statistics and the log prior. Components
        that have names, as that dimension's coordinates or in `model`, keep their order. A ``log_likelihood``
        group must agree with the one computed here.
    random_seed : int or Generator
        For the sampled partitions and predictive draws.

    Returns
    -------
    PosteriorFit
    """
    model, table = checked(model, data)
    given, seed = groups_of(idata), settle_seed(random_seed)
    draws = _with_component_dimension(model, given.get("posterior", xr.Dataset()))
    model, draws = _named(model, table, draws)
    draws = _in_row_order(table, draws)
    draws = _with_row_weights(model, table, draws)
    posterior = _checked_posterior(model, table, draws, seed)
    for name, variable in draws.items():
        fits = all(posterior.sizes.get(dim, size) == size for dim, size in variable.sizes.items())
        if name not in posterior and fits:
            posterior[name] = variable.variable
    posterior = posterior.assign_coords(
        {dim: draws[dim].values for dim in posterior.dims if dim not in posterior.coords and dim != "row"}
    )
    if "row" in posterior.dims and posterior.sizes["row"] == len(table):
        posterior = posterior.assign_coords(row=coords_of(model, table)["row"])
    _check_likelihood(model, table, posterior, idata)
    groups = {"posterior": posterior} | {name: given[name] for name in given.keys() & {"constant_data"}}
    if "sample_stats" in given:
        stats = given["sample_stats"]
        groups["sample_stats"] = stats[
            [name for name in stats if stats[name].ndim == 2 and stats[name].dtype.kind in "fiub"]
        ]
        groups["sample_stats"] = groups["sample_stats"].drop_vars("mode", errors="ignore")
        theirs = {old: new for old, new in _NUTPIE_NAMES.items() if old in stats and new not in stats}
        groups["sample_stats"] = groups["sample_stats"].rename(theirs)
        groups["sample_stats"].attrs = {}
    if model.names:
        unswitched = xr.zeros_like(posterior["weights"].isel(component=0, drop=True), bool)
        groups["sample_stats"] = groups.get("sample_stats", xr.Dataset()).assign(switched=unswitched)
    if "log_prior" in given:  # summed, because the sum does not depend on the labels
        groups["log_prior"] = given["log_prior"].sum(
            [dim for dim in given["log_prior"].dims if dim not in SAMPLE_DIMS]
        )
    with one_blas_thread():
        fit = posterior_fit(model, table, relabelled(model, table, groups), seed)
    return replace(fit, foreign=True)._with_warning()


def _with_component_dimension(model: Mixture, draws: xr.Dataset) -> xr.Dataset:
    """The draws, with the first dimension of the family's first parameter called ``component``, unless one is."""
    first = draws.get(next(iter(model.family.parameters)))
    if first is None or first.ndim < 3 or "component" in draws.dims:
        return draws
    return draws.rename({first.transpose(*SAMPLE_DIMS, ...).dims[2]: "component"})


def _named(model: Mixture, table: Observations, draws: xr.Dataset) -> tuple[Mixture, xr.Dataset]:
    """The model with the names of the draws' components, and the draws in the order of any that it has already."""
    names = draws["component"].values.tolist() if "component" in draws.coords else []
    if len(names) != model.n_components or not all(isinstance(name, str) for name in names):
        return model, draws
    if model.names is None and names == component_keys(model, table):  # those that known classes give anyway
        return model, draws
    if model.names is None:
        return replace(model, names=tuple(names)), draws
    if set(names) != set(model.names):
        raise DataError(
            f"The draws name their components {listing(names)}, and the model {listing(model.names)}. Use one set."
        )
    return model, draws.sel(component=list(model.names))


def _in_row_order(table: Observations, draws: xr.Dataset) -> xr.Dataset:
    """The draws, with any dimension along which the weights vary by row in the table's order."""
    by_row = draws["weights"].dims if "weights" in draws and draws["weights"].ndim == 4 else ()
    for dim in [dim for dim in by_row if dim not in (*SAMPLE_DIMS, "component") and dim in draws.indexes]:
        theirs = draws.indexes[dim]
        are_numbered = theirs.equals(pd.RangeIndex(len(theirs)))
        ours, theirs = (index.to_flat_index().map(str) for index in (table.index, theirs))
        if len(theirs) != len(table) or theirs.equals(ours):
            continue
        are_alike = ours.is_unique and set(ours) == set(theirs)
        if are_alike and not are_numbered:
            return draws.isel({dim: theirs.get_indexer(ours)})
        # PyMC numbers rows that have no names, so those numbers could be positions or the table's names.
        if are_alike or not (are_numbered or table.index.equals(pd.RangeIndex(len(table)))):
            raise DataError(
                f"The draws' weights are for the rows {listing(theirs, 3)}, and the table has {listing(ours, 3)}. "
                "Give the same names in the model's coordinates, or put the table in the model's order and drop "
                "its names with reset_index(drop=True)."
            )
    return draws


def _with_row_weights(model: Mixture, table: Observations, draws: xr.Dataset) -> xr.Dataset:
    """The draws, with weights that vary by row as ``row_weights``, and their mean as ``weights``."""
    if "weights" not in draws or draws["weights"].ndim != 4 or len(mixing_for(table).parameters) > 1:
        return draws
    by_row = draws["weights"].transpose(*SAMPLE_DIMS, ..., *{"component"} & set(draws["weights"].dims)).values
    shape = (len(table), model.n_components)
    by_row = by_row if by_row.shape[2:] == shape else by_row.mT
    if by_row.shape[2:] != shape:
        raise DataError(
            f"Each draw of 'weights' must have shape {shape[1:]}, or {shape} if they vary by row, not "
            f"{draws['weights'].shape[2:]}. Index weights that vary by group with each row's group."
        )
    if table.weights is not None:
        raise DataError(
            "Weights that vary by row need rows that each count once. Leave out the rows' frequencies or weights."
        )
    if not (by_row.min() >= 0 and abs(by_row.sum(axis=3) - 1).max() < 1e-5):
        raise DataError("'weights' must be positive and sum to one in every row of every draw.")
    if draws.sizes.get("row", len(table)) != len(table):
        draws = draws.rename(row="their_row")
    dims = (*SAMPLE_DIMS, "component")
    return draws.assign(
        {"weights": (dims, by_row.mean(axis=2)), ROW_WEIGHTS: ((*dims, "row"), by_row.mT.astype(float))}
    )


def _check_likelihood(model: Mixture, table: Observations, posterior: xr.Dataset, idata: xr.DataTree) -> None:
    """Refuse draws whose own log-likelihood is not ours. It may be of transformed rows, or of each given the rest."""
    if "log_likelihood" not in idata.children or not idata["log_likelihood"].data_vars:
        return
    chosen = spread_evenly(posterior.sizes["draw"], min(posterior.sizes["draw"], _CHECKED_DRAWS))
    block, draws = Block(model.family, table), fitted_draws(model, table, posterior.isel(draw=chosen))
    ours, held_out = over.log_likelihoods(block, draws), block.total(over.held_out(block, draws))
    stated = idata["log_likelihood"].to_dataset().isel(draw=chosen)
    totals = [
        terms.transpose(*SAMPLE_DIMS, ...).values.reshape(len(ours), -1).sum(axis=1)
        for terms in stated.values()
    ]
    jacobian = sum(
        table.counted @ member.family.log_jacobian(member.part(table).values)
        for member in model.family._members(table.columns)
        if isinstance(member.family, Elliptical)
    )
    gaps = [
        abs(theirs + shift - expected).max()
        for theirs, shift, expected in product([*totals, sum(totals)], (0, jacobian), (ours, held_out))
    ]
    if not np.nanmin(gaps, initial=np.inf) < _ROUNDING * (len(table) + abs(ours).max()):
        raise DataError(
            f"The draws' own log_likelihood differs from this model's on these rows, by up to {min(gaps):,.3g} in "
            "a draw, so they are of another model. Check the family and the rows. If the weights vary by row, record "
            "them as 'weights', of shape (n_rows, n_components)."
        )


def _checked_posterior(model: Mixture, table: Observations, given: xr.Dataset, seed: int) -> xr.Dataset:
    coords, arrays = labels_of(model, table), {}
    shapes = {
        name: (model.n_components, *(len(coords[dim]) for dim in parameter.dims))
        for name, parameter in declared(model, table).items()
        if not parameter.derived
    }
    discrete = model.family.summed_out(len(table.columns))
    if discrete and discrete.name not in given:
        del shapes[discrete.name]
    missing = [name for name in shapes if name not in given]
    if missing:
        raise DataError(
            f"The posterior lacks {listing(missing)}: the {model.family.name} family "
            f"needs {listing(shapes)}. "
            "Record a derived quantity with pm.Deterministic. The weights may vary by row."
        )
    for name, shape in shapes.items():
        variable = given[name].transpose(*SAMPLE_DIMS, *{"component"} & set(given[name].dims), ...)
        if name == "persistence" and variable.ndim == 2:  # one number, which the components share
            variable = variable.expand_dims(component=model.n_components, axis=2)
        if variable.shape[2:] != shape:
            raise DataError(
                f"Each draw of {name!r} must have shape {shape}, components first, not {variable.shape[2:]}."
            )
        if variable.isnull().any() or variable.shape[1] < 8:
            raise DataError(f"{name!r} needs at least 8 draws in each chain, and none missing.")
        for dim in variable.dims[3:]:
            for labels in coords.values():  # columns and terms that have names go by them
                if sorted(map(str, variable[dim].values)) == sorted(labels):
                    variable = variable.assign_coords({dim: variable[dim].astype(str)}).sel({dim: labels})
        arrays[name] = np.array(variable.values, dtype=float)
    n_chains = len(next(iter(arrays.values())))
    flat = mixing_for(table).completed(table, {name: np.concatenate(value) for name, value in arrays.items()})
    arrays = {name: value.reshape(n_chains, -1, *value.shape[1:]) for name, value in flat.items()}
    if arrays["weights"].min() < 0 or abs(arrays["weights"].sum(axis=2) - 1).max() > 1e-5:
        raise DataError("'weights' must be positive and sum to one in every draw.")
    if discrete and discrete.name not in arrays:
        rng = np.random.default_rng(seed)
        drawn, _ = over.draw_summed_out(Block(model.family, table), flat, discrete, rng)
        arrays[discrete.name] = drawn.reshape(arrays["weights"].shape)
    posterior = draws_group(model, table, arrays)
    components = over.as_components(model.family, flat_draws(model, table, posterior))
    if not gives_density(model.family, components, len(table.columns)):
        raise DataError(f"Some draws of {listing(model.family.dims)} are out of range, and give no density.")
    return posterior
