"""The model that users take into PyMC, and the draws that go with it.

PyMC needs a draw of every free variable. Each one that belongs to a component therefore has the dimension
``component``, along which it is relabelled with the parameters, and none depends on where a search ended.
"""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...arrays import Array, Params, Seed
from ...data.kinds import groups_of, kind_of
from ...data.observations import Observations
from ...draws.tree import (
    AUXILIARY,
    OBSERVED,
    SAMPLE_DIMS,
    draws_group,
    group,
    observed_group,
    simulated_group,
    simulated_table,
    with_stated,
)
from ...errors import DataError, settle_seed, whole_number
from ...mixing.choosing import mixing_for
from ...model.mixture import Mixture, checked, declared
from ...parallel import one_blas_thread
from .halves.base import Tensor, Tensors
from .model import INTERPRETED, Definition, graph_work, shared


def build_model(model: Mixture, data: object) -> pm.Model:
    """The PyMC model that `sample` uses, unless it has to allow for rounding: here the values are exact.

    PyMC's functions take it together with the ``idata`` of a posterior of the same model and rows. Its own draws
    are neither started at the optima nor relabelled: pass them to `from_idata`.

    Parameters
    ----------
    model : Mixture
    data : Observations, DataFrame or array of shape (n_rows, n_columns)
        The rows are fixed when the model is built, and they set the scale of its default priors.

    Returns
    -------
    pymc.Model
        With the mixing's and the family's parameters, and the observed ``x``. For rows in sequence the log
        density of each row of ``x`` is given all the others, as LOO needs, and the potential ``dependence`` makes
        up their joint density.
    """
    with one_blas_thread():  # as in `sample`, so that the priors' scales agree to the last digit
        return _built(*checked(model, data))


def _built(model: Mixture, table: Observations) -> pm.Model:
    discrete = model.family.summed_out(len(table.columns))
    if discrete:  # here it is a variable, so the rest is built as if it were given
        model = replace(model, family=replace(model.family, **{discrete.name: discrete.support[0]}))
    definition = Definition(model, table)
    built, params, _ = definition.build(
        [dim for dim in definition.coords if definition.half.by_component(dim)]
    )
    with graph_work(), built:
        if discrete:
            index = pm.Categorical(f"{discrete.name}_index", discrete.masses)
            params[discrete.name] = pt.as_tensor(discrete.support)[index] + pt.zeros(model.n_components)
        for name, dims in list(built.named_vars_to_dims.items()):
            built.named_vars_to_dims[name] = _dims_in_tree(definition, dims)
        for name, parameter in declared(model, table).items():
            if name in params and name not in built.named_vars:
                pm.Deterministic(name, params[name], dims=("component", *parameter.dims))
        _observe(definition, params)
    return built


def _dims_in_tree(definition: Definition, dims: tuple[str, ...]) -> tuple[str, ...]:
    return ("component", *dims[1:]) if dims and definition.half.by_component(dims[0]) else dims


def _observe(definition: Definition, params: Tensors) -> None:
    """Add the rows to the current model."""
    table, observed = definition.table, observed_group(definition.model, definition.table)[OBSERVED]
    ranks = {name: tensor.ndim for name, tensor in params.items()}
    cores = ",".join(f"({','.join(f'{name}{i}' for i in range(rank))})" for name, rank in ranks.items())
    pm.CustomDist(
        OBSERVED,
        *params.values(),
        np.zeros(len(table.columns)),  # only tells PyMC the length of a row
        logp=partial(_logp, definition, ranks),
        random=partial(_random, definition, ranks),
        signature=f"{cores},(columns)->(columns)",
        observed=pt.constant(observed.values),  # PyMC would impute the gaps of an array
        dims=observed.dims,
    )
    if not mixing_for(table).independent:
        pm.Potential(
            "dependence", definition.log_likelihood(params) - _held_out(definition, table, params).sum()
        )


def _held_out(definition: Definition, table: Observations, params: Tensors) -> Tensor:
    """Each row's log-likelihood (n_rows,) given the others, as often as the row counts."""
    arrays = shared(definition.arrays(table))
    return definition.mixing.held_out(definition.half, arrays, params) * arrays["row_weights"]


def _logp(definition: Definition, ranks: dict[str, int], value: Tensor, *inputs: Tensor) -> Tensor:
    table, rows = definition.table, getattr(value, "data", 0)
    if np.shape(rows)[-1:] != (len(table.columns),):
        raise DataError("The mixture's density needs known rows, not symbolic ones, with the fitted columns.")
    if table._plain:
        rows = np.atleast_2d(value.data).astype(float)
        table = table._with(values=rows, index=pd.RangeIndex(len(rows)))
    elif not np.array_equal(value.data, observed_group(definition.model, table)[OBSERVED], equal_nan=True):
        raise DataError(
            "This model's density is of its own rows only. For others, use a fit's score_samples."
        )
    return _held_out(definition, table, _named(ranks, inputs))


def _random(
    definition: Definition, ranks: dict[str, int], *inputs: Array, rng: np.random.Generator, size: object
) -> Array:
    model, table = definition.model, definition.table
    params = {name: value for name, value in _named(ranks, inputs).items() if name in declared(model, table)}
    return simulated_table(model, table, params, rng)[0]


def _named[T: (Array, Tensor)](ranks: dict[str, int], inputs: tuple[T, ...]) -> dict[str, T]:
    """CustomDist's positional inputs by name, without the leading axis that it adds."""
    return {name: value[(0,) * (value.ndim - rank)] for (name, rank), value in zip(ranks.items(), inputs)}


def full_group(
    definition: Definition, draws: Params, free: Params, dims: dict[str, tuple | None], shape: tuple[int, int]
) -> xr.Dataset:
    """A group of the parameters, the quantities that their priors are stated on, and any free variables.

    `draws` and `free` are (n_samples, ...), and `shape` is that of their chains. `dims` are the free variables'.
    """
    model = definition.model

    def in_chains(values: Array) -> Array:
        return values.reshape(*shape, *values.shape[1:])

    by_chain = {name: in_chains(value) for name, value in draws.items()}
    parameters = with_stated(model, definition.table, draws_group(model, definition.table, by_chain))
    variables = {}
    free = free and definition.half.in_default_axes(free)
    if free and (discrete := definition.discrete):
        free = free | {f"{discrete.name}_index": discrete.support.searchsorted(draws[discrete.name][:, 0])}
    for name in [name for name in free if name not in draws and name not in parameters.data_vars]:
        # A variable without dimensions, in a half of the user's own, has any components first.
        unnamed = [f"{name}_dim_{axis}" for axis in range(free[name].ndim - 1)]
        if free[name].shape[1:2] == (model.n_components,):
            unnamed[0] = "component"
        own_dims = _dims_in_tree(definition, tuple(dims.get(name) or unnamed))
        variables[name] = (*SAMPLE_DIMS, *own_dims), in_chains(free[name]), {AUXILIARY: "free"}
    return parameters.merge(group(variables, definition.coords))


def constants_group(definition: Definition) -> xr.Dataset:
    """The data of `build_model`. By them PyMC tells whether a model is the one that the draws are of."""
    constants = definition.constants | definition.half.constants_in_default_axes()
    # PyMC holds whole numbers in 32 bits, and refuses to compare them with wider ones.
    constants = {name: pm.pytensorf.convert_data(value) for name, value in constants.items()}
    return xr.Dataset(
        {
            name: ([f"{name}_dim_{axis}" for axis in range(np.ndim(value))], value)
            for name, value in constants.items()
        }
    )


def prior_draws(model: Mixture, table: Observations, n_draws: int, rng: np.random.Generator) -> Params:
    """Draws (n_draws, n_components, ...) of the weights and parameters from the prior."""
    built = _built(model, table)
    names = [name for name in declared(model, table) if name in built.named_vars]
    with graph_work():
        values = pm.draw(
            [built[name] for name in names], draws=max(n_draws, 2), random_seed=rng, mode=INTERPRETED
        )
    return mixing_for(table).completed(table, {name: value[:n_draws] for name, value in zip(names, values)})


def prior_predictive(
    model: Mixture, data: object, *, draws: int = 200, random_seed: Seed = None
) -> xr.DataTree:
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
        With the groups ``prior``, ``prior_predictive`` and ``observed_data``. `predictive_check` takes it.
    """
    model, table = checked(model, data)
    rng = np.random.default_rng(settle_seed(random_seed))
    drawn = prior_draws(model, table, whole_number("draws", draws), rng)
    prior = full_group(Definition(model, table), drawn, {}, {}, (1, draws))
    groups = {"prior": prior, "prior_predictive": simulated_group(model, table, prior, rng)}
    tree = xr.DataTree.from_dict(groups | {"observed_data": observed_group(model, table)})
    tree.attrs |= {"family": model.family.name, "kind": kind_of(table).name}
    # An attribute that is no plain value could not be saved.
    tree.attrs |= {"groups": json.dumps(groups_of(model.family.kind, table.columns))}
    tree.attrs |= {"levels": json.dumps({name: levels.names for name, levels in table.recipe.levels.items()})}
    return tree
