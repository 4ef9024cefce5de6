"""The groups of an ArviZ tree, with named coordinates."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from ..arrays import Array, Params
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.row_names import plain_labels
from ..mixing.base import ROW_WEIGHTS
from ..mixing.choosing import mixing_for
from ..model.estimate import Estimate
from ..model.mixture import Mixture, component_keys, declared, labels_of
from ..parameters import take

OBSERVED = "x"
# The attribute of a variable that is no parameter: "stated" if a prior is stated on it, and "free" if PyMC needs it.
AUXILIARY = "auxiliary"
SAMPLE_DIMS = ("chain", "draw")
MOST_VALUES = 20_000_000  # the largest draws-by-rows array that is made without being asked for

type Group = xr.Dataset | xr.DataTree | xr.DataArray


def coords_of(model: Mixture, table: Observations) -> dict[str, object]:
    """Labels for every dimension. Rows go by position if their names repeat."""
    rows = plain_labels(table.index) if table.index.is_unique else np.arange(len(table))
    return {"component": component_keys(model, table), "row": rows, **labels_of(model, table)}


def group(variables: Mapping[str, object], coords: Mapping[str, object]) -> xr.Dataset:
    """A group from (dims, values) pairs, with those of `coords` that it uses."""
    dataset = xr.Dataset(variables)
    return dataset.assign_coords(
        {dim: coords.get(str(dim), np.arange(size)) for dim, size in dataset.sizes.items()}
    )


def draws_group(model: Mixture, table: Observations, draws: Params) -> xr.Dataset:
    """The weights and parameters, from arrays (n_chains, n_draws, n_components, ...)."""
    variables = {
        name: ((*SAMPLE_DIMS, "component", *parameter.dims), draws[name])
        for name, parameter in declared(model, table).items()
    }
    return group(variables, coords_of(model, table))


def with_stated(model: Mixture, table: Observations, draws: xr.Dataset) -> xr.Dataset:
    """A group of draws, to which the quantities that the priors are stated on are added."""
    params = {name: np.asarray(draws[name]) for name in model.family.parameters}
    for name, (labels, values) in model.family.stated(params, table.columns).items():
        variable = (*SAMPLE_DIMS, "component", *labels), values, {AUXILIARY: "stated"}
        draws = draws.assign({name: variable}).assign_coords(labels)
    return draws[sorted(draws.data_vars, key=lambda name: draws[name].attrs.get(AUXILIARY) == "free")]


def stated_in(draws: xr.Dataset) -> list[str]:
    """Name the variables that `with_stated` added."""
    return [str(name) for name, value in draws.data_vars.items() if value.attrs.get(AUXILIARY) == "stated"]


def flat_draws(model: Mixture, table: Observations, dataset: Group) -> Params:
    """The inverse of `draws_group`, with chains end to end: arrays (n_samples, n_components, ...)."""
    arrays = {name: np.asarray(dataset[name]) for name in declared(model, table)}
    return {name: value.reshape(-1, *value.shape[2:]) for name, value in arrays.items()}


def fitted_draws(model: Mixture, table: Observations, dataset: Group) -> Params:
    """`flat_draws` for the fitted rows themselves, with any weights that vary by row."""
    by_row = {ROW_WEIGHTS: np.concatenate(np.asarray(dataset[ROW_WEIGHTS]))} if ROW_WEIGHTS in dataset else {}
    return flat_draws(model, table, dataset) | by_row


def _row_dims(model: Mixture, table: Observations) -> tuple[str, str]:
    return "row", next(iter(model.family.coords(table.columns)))


def observed_group(model: Mixture, table: Observations) -> xr.Dataset:
    """The rows as the model sees them: compositions are closed, and levels are their positions."""

    def as_seen(part: Observations) -> Array:
        return part.values / part._totals[:, None].clip(1e-300) if kind_of(part).is_closed else part.values

    return group({OBSERVED: (_row_dims(model, table), table._by_parts(as_seen))}, coords_of(model, table))


def simulated_table(
    model: Mixture, table: Observations, params: Params, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Values (n_rows, n_columns) like the table's under these parameters, and their labels (n_rows,)."""
    estimate, unseen = Estimate.of(model.family, params), np.zeros((model.n_components, len(table)))
    labels = mixing_for(table).drawn_labels(unseen, table, estimate.mixing, rng)
    return model.family.simulate(estimate.components, labels, rng, table._totals), labels


def simulated_tables(
    model: Mixture, table: Observations, draws: Params, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """A `simulated_table` from each of the `fitted_draws`."""
    return (simulated_table(model, table, take(draws, t), rng) for t in range(len(draws["weights"])))


def simulated_group(
    model: Mixture, table: Observations, dataset: xr.Dataset, rng: np.random.Generator
) -> xr.Dataset:
    """The `simulated_tables` as a group."""
    tables = [
        values for values, _ in simulated_tables(model, table, fitted_draws(model, table, dataset), rng)
    ]
    values = np.reshape(tables, (dataset.sizes["chain"], dataset.sizes["draw"], *table.values.shape))
    coords = coords_of(model, table) | {dim: dataset[dim].values for dim in SAMPLE_DIMS}
    return group({OBSERVED: ((*SAMPLE_DIMS, *_row_dims(model, table)), values)}, coords)


def variables_but(tree: xr.DataTree, *roles: str) -> list[str]:
    """Name the posterior's variables, other than the auxiliary ones in these roles."""
    variables = tree["posterior"].data_vars
    return [str(name) for name, value in variables.items() if value.attrs.get(AUXILIARY) not in roles]
