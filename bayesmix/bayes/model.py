"""The PyMC model of a mixture, with the labels summed out."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile.mode import Mode

from ..arrays import Array, Params, Seed
from ..errors import DataError, settle_seed, whole_number
from ..mixture import Mixture, checked_table
from .halves.base import Half, Tensors, half_of
from .simplex import simplex
from .tree import OBSERVED, coords_of, draws_group, observed_group, simulated_group

INTERPRETED = Mode(linker="py", optimizer=None)  # for small graphs that are not worth compiling


def build_model(model: Mixture, data: Any) -> pm.Model:
    """The PyMC model that `sample` uses.

    Its draws, unlike those of `sample`, are neither started at the optima nor relabelled: pass them to
    `from_idata`. The rows are fixed when the model is built.

    Parameters
    ----------
    model : Mixture
    data : DataFrame or array of shape (n_rows, n_columns)

    Returns
    -------
    pymc.Model
        With the variables ``weights``, the family's parameters, and the observed ``x``. Under the
        loss-based prior ``x`` is a potential, because summing nu out ties the rows together.
    """
    return assemble(half_of(model, checked_table(model, data)))


def constants_of(half: Half) -> Params:
    """The numbers in the priors."""
    return half.constants() | {"weight_concentration": np.array(half.model.weight_concentration)}


def assemble(half: Half) -> pm.Model:
    """Priors and likelihood, for the half's own table."""
    k, family, values = half.model.n_components, half.family, half.table.values
    with pm.Model(coords=coords_of(half.model, half.table), check_bounds=False) as built:
        constants = {
            name: pm.Data(name, value, shape=value.shape) for name, value in constants_of(half).items()
        }
        if k > 1:
            weights = simplex("weights", constants["weight_concentration"], (k,), dims="component")
        else:
            weights = pm.Deterministic("weights", pt.ones(1, dtype="float64"), dims="component")
        params, discrete = half.priors(constants), half.summed_out()
        for name, dims in family.dims.items():
            if name not in built.named_vars and not (discrete and name == discrete[0]):
                pm.Deterministic(name, params[name], dims=("component", *dims))
        if discrete:
            pm.Potential(OBSERVED, half.log_likelihood(_shared(half, values), weights, params).sum())
            return built
        observed = observed_group(half.model, half.table)[OBSERVED]
        inputs = {"weights": weights} | params
        ranks = {name: tensor.ndim for name, tensor in inputs.items()}
        cores = ",".join(f"({','.join(f'{name}{i}' for i in range(rank))})" for name, rank in ranks.items())
        pm.CustomDist(
            OBSERVED,
            *inputs.values(),
            np.zeros(values.shape[1]),  # only tells PyMC the length of a row
            logp=partial(_logp, half, ranks),
            random=partial(_random, half, ranks),
            signature=f"{cores},(columns)->(columns)",
            observed=observed.values,
            dims=observed.dims,
        )
    return built


def _shared(half: Half, values: Array) -> Tensors:
    return {name: pytensor.shared(array, name=name) for name, array in half.arrays(values).items()}


def _named(ranks: dict[str, int], inputs: tuple[Any, ...]) -> dict[str, Any]:
    """CustomDist's positional inputs by name, without the leading axis that it adds."""
    return {name: value[(0,) * (value.ndim - rank)] for (name, rank), value in zip(ranks.items(), inputs)}


def _logp(half: Half, ranks: dict[str, int], value: Any, *inputs: Any) -> Any:
    if np.shape(getattr(value, "data", 0))[-1:] != (len(half.table.columns),):
        raise DataError("The mixture's density needs known rows, not symbolic ones, with the fitted columns.")
    params = _named(ranks, inputs)
    return half.log_likelihood(_shared(half, np.atleast_2d(value.data)), params.pop("weights"), params)


def _random(half: Half, ranks: dict[str, int], *inputs: Any, rng: np.random.Generator, size: Any) -> Array:
    params, totals = _named(ranks, inputs), half.table.values.sum(axis=1)
    labels = rng.choice(half.model.n_components, len(totals), p=params["weights"])
    return half.family.simulate(params, labels, rng, totals)


def prior_draws(half: Half, n_draws: int, rng: np.random.Generator) -> Params:
    """Draws (n_draws, n_components, ...) of the weights and parameters from the prior."""
    built = assemble(half)
    names = [name for name in ("weights", *half.family.dims) if name in built.named_vars]
    values = pm.draw(
        [built[name] for name in names], draws=max(n_draws, 2), random_seed=rng, mode=INTERPRETED
    )
    draws = {name: value[:n_draws] for name, value in zip(names, values)}
    if discrete := half.summed_out():
        name, support, masses = discrete
        draws[name] = rng.choice(support, (n_draws, 1), p=masses).repeat(half.model.n_components, axis=1)
    return draws


def prior_predictive(model: Mixture, data: Any, *, draws: int = 200, random_seed: Seed = None) -> xr.DataTree:
    """Draw parameters from the prior, and a table like `data` from each draw.

    Parameters
    ----------
    model : Mixture
    data : DataFrame or array of shape (n_rows, n_columns)
        Sets the shape of the simulated tables, the totals of counts, and the scale of default priors.
    draws : int
    random_seed : int or Generator, optional

    Returns
    -------
    xarray.DataTree
        With the groups ``prior``, ``prior_predictive`` and ``observed_data``.
    """
    table, rng = checked_table(model, data), np.random.default_rng(settle_seed(random_seed))
    drawn = prior_draws(half_of(model, table), whole_number("draws", draws), rng)
    prior = draws_group(model, table, {name: value[None] for name, value in drawn.items()})
    groups = {"prior": prior, "prior_predictive": simulated_group(model, table, prior, rng)}
    return xr.DataTree.from_dict(groups | {"observed_data": observed_group(model, table)})
