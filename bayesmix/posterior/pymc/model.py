"""The PyMC model of a mixture, with the labels summed out."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile.mode import Mode

from ...arrays import Array, Params, Seed
from ...data.checks import checked_rows
from ...data.observations import Observations, as_observations
from ...data.rounding import Rounding
from ...draws.tree import OBSERVED, coords_of, draws_group, observed_group, simulated_group
from ...errors import DataError, listing, settle_seed, whole_number
from ...families.base import Family
from ...mixing.base import ConstantWeights, Logit
from ...mixing.choosing import mixing_for
from ...mixing.markov import Full, Persistent
from ...model.mixture import Mixture, as_family, checked, declared
from .halves.base import Half, Tensor, Tensors, half_of
from .markov import FullHalf, PersistentHalf
from .mixings import ConstantHalf, LogitHalf

_HALVES = {ConstantWeights: ConstantHalf, Logit: LogitHalf, Persistent: PersistentHalf, Full: FullHalf}

INTERPRETED = Mode(linker="py", optimizer=None)  # for small graphs that are not worth compiling
_LOCK = threading.RLock()  # PyTensor's flags and functions belong to the whole process


@contextmanager
def graph_work() -> Iterator[None]:
    """Have PyTensor to ourselves, in double precision.

    Its C compiler is left out, since that takes seconds over what Python does at once.
    """
    with _LOCK, pytensor.config.change_flags(cxx="", floatX="float64"):
        yield


@dataclass
class Definition:
    """A model, its table, and the two halves that turn them into PyMC.

    The log densities are averaged over the rounding of the columns at the positions `rounded`.
    """

    model: Mixture
    table: Observations
    near: Params | None = None
    rounded: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.half: Half = half_of(self.model, self.table, self.near)
        self.mixing: ConstantHalf = _HALVES[type(mixing_for(self.table))](self.model, self.table)
        self.discrete = self.model.family.summed_out(len(self.table.columns))
        self.rounding = Rounding.of(self.table).only(self.rounded) if self.rounded else None

    def structure(self) -> tuple:
        """Definitions that agree in this have one graph, and differ only in `coords` and the data."""
        mixing = type(self.mixing), self.mixing.sparse
        return type(self.half), self.half.structure(), mixing, self.rounding is None

    @cached_property
    def coords(self) -> dict[str, object]:
        """The labels along every dimension."""
        lengths = self.mixing.lengths() | self.half.lengths()
        return coords_of(self.model, self.table) | {dim: np.arange(n) for dim, n in lengths.items()}

    @cached_property
    def constants(self) -> Params:
        """The numbers in the priors."""
        return self.mixing.constants() | self.half.constants()

    def arrays(self, table: Observations) -> Params:
        """What the likelihood needs of these rows, which it takes with the complete ones first."""
        table = table.take(np.argsort(table.incomplete, kind="stable"))
        if self.rounding is None:
            return self.mixing.arrays(table) | self.half.arrays(table)
        # The mixing has a column for each row, and the family one for each moved copy.
        unknown = np.full(len(table), -1)
        of_mixing = self.mixing.arrays(table._with(labels=unknown) if table.labels is None else table)
        copies = self.rounding.moved(table)
        shared_out = {"row_weights": copies.counted * len(table) / len(copies)}
        return of_mixing | shared_out | self.half.arrays(copies)

    def start(self, estimate: Params) -> Params:
        """The values of the free variables that give this estimate."""
        return self.half.start(estimate) | self.mixing.start(estimate)

    def log_likelihood(self, table: Observations, params: Tensors) -> Tensor:
        """Each row's log-likelihood (n_rows,), as often as the row counts. Moved copies share their row's."""
        arrays = _shared(self.arrays(table))
        return self.mixing.log_likelihood(self.half, arrays, params) * arrays["row_weights"]

    def build(self) -> tuple[pm.Model, Tensors]:
        """The model, and the tensors that a sampler takes down."""
        with graph_work(), pm.Model(coords=self.coords, check_bounds=False, model=None) as built:
            constants = {name: pm.Data(name, value) for name, value in self.constants.items()}
            of_mixing, of_family = self.mixing.priors(constants), self.half.priors(constants)
            params = of_mixing | of_family
            for name, parameter in declared(self.model, self.table).items():
                summed_out = self.discrete and name == self.discrete.name
                if name in params and name not in built.named_vars and not summed_out:
                    pm.Deterministic(name, params[name], dims=("component", *parameter.dims))
            if self.discrete or self.rounding or not self.table._plain:
                pm.Potential(OBSERVED, self.log_likelihood(self.table, params).sum())
            else:
                self._observe(params)
        return built, of_mixing | self.half.recorded(of_family)

    def _observe(self, params: Tensors) -> None:
        observed = observed_group(self.model, self.table)[OBSERVED]
        ranks = {name: tensor.ndim for name, tensor in params.items()}
        cores = ",".join(f"({','.join(f'{name}{i}' for i in range(rank))})" for name, rank in ranks.items())
        pm.CustomDist(
            OBSERVED,
            *params.values(),
            np.zeros(len(self.table.columns)),  # only tells PyMC the length of a row
            logp=partial(self._logp, ranks),
            random=partial(self._random, ranks),
            signature=f"{cores},(columns)->(columns)",
            observed=observed.values,
            dims=observed.dims,
        )

    def _logp(self, ranks: dict[str, int], value: Tensor, *inputs: Tensor) -> Tensor:
        if np.shape(getattr(value, "data", 0))[-1:] != (len(self.table.columns),):
            raise DataError(
                "The mixture's density needs known rows, not symbolic ones, with the fitted columns."
            )
        return self.log_likelihood(Observations(np.atleast_2d(value.data)), _named(ranks, inputs))

    def _random(self, ranks: dict[str, int], *inputs: Array, rng: np.random.Generator, size: object) -> Array:
        params, totals = _named(ranks, inputs), self.table.values.sum(axis=1)
        labels = rng.choice(self.model.n_components, len(totals), p=params.pop("weights"))
        return self.model.family.simulate(params, labels, rng, totals)


def _shared(arrays: Params) -> Tensors:
    return {name: pytensor.shared(array, name=name) for name, array in arrays.items()}


def _named[T: (Array, Tensor)](ranks: dict[str, int], inputs: tuple[T, ...]) -> dict[str, T]:
    """CustomDist's positional inputs by name, without the leading axis that it adds."""
    return {name: value[(0,) * (value.ndim - rank)] for (name, rank), value in zip(ranks.items(), inputs)}


def build_model(model: Mixture, data: object) -> pm.Model:
    """The PyMC model that `sample` uses, unless it has to allow for rounding: here the values are exact.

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
        loss-based prior, and for rows in sequence, ``x`` is a potential, because the rows are tied together.
    """
    return Definition(*checked(model, data)).build()[0]


def mixture_logp(
    family: Family | str, params: Mapping[str, Tensor | Array], log_weights: Tensor | Array, data: object
) -> Tensor:
    """Each row's log-likelihood under a mixture, for your own PyMC model.

    It is the compiled likelihood that `sample` uses. Its gradient is right under any weighting of the rows,
    and it has no second derivatives.

    Parameters
    ----------
    family : Family or str
    params : mapping from name to tensor of shape (n_components, ...)
        The family's parameters.
    log_weights : tensor of shape (n_components,) or (n_rows, n_components)
    data : Observations, DataFrame or array of shape (n_rows, n_columns)
        Gaps and known labels are used. Row weights, covariates and any order are left to you.

    Returns
    -------
    tensor of shape (n_rows,)
        Give it, or its weighted sum, to ``pm.Potential``.
    """
    family = as_family(family)
    table = checked_rows(as_observations(data), family.kind)
    if set(params) != set(family.parameters):
        raise DataError(
            f"The {family.name} family takes {listing(family.parameters)}, not {listing(params)}."
        )
    tensors = {name: pt.as_tensor(value).astype("float64") for name, value in params.items()}
    coords, given = family.coords(table.columns), pt.as_tensor(log_weights).astype("float64")
    if given.ndim not in (1, 2):
        raise DataError("log_weights must have shape (n_components,) or (n_rows, n_components).")
    n_components = given.shape[-1]
    for name, parameter in family.parameters.items():
        shape = [len(coords[dim]) for dim in parameter.dims]
        known = tensors[name].type.shape
        if len(known) != 1 + len(shape) or any(
            n not in (None, wanted) for n, wanted in zip(known[1:], shape)
        ):
            raise DataError(f"{name!r} must have shape (n_components, {', '.join(map(str, shape))}).")
        tensors[name] = pt.specify_shape(tensors[name], (n_components, *shape))  # kernels trust their shapes
    if family.summed_out(len(table.columns)):
        raise DataError("mixture_logp takes nu as a parameter. Leave out nu_prior, and use nu_variable.")
    order, half = np.argsort(table.incomplete, kind="stable"), half_of(Mixture(family, 1), table)
    arrays = _shared(half.arrays(table.take(order)) | {"row_weights": np.ones(len(table))})
    shared, by_row = given, pt.zeros((n_components, 0))
    if given.ndim == 2 or table.labels is not None:
        each = (
            pt.specify_shape(given, (len(table), None))
            if given.ndim == 2
            else pt.tile(given, (len(table), 1))
        )
        if table.labels is not None:
            labels = table.labels[:, None]
            each = pt.where((labels < 0) | pt.eq(labels, pt.arange(n_components)), each, -1e100)
        shared, by_row = pt.zeros(n_components), each[order].T
    pointwise = half.log_likelihood(arrays, shared, by_row, tensors)
    return pointwise[np.argsort(order)] if table.incomplete.any() else pointwise


def prior_draws(definition: Definition, n_draws: int, rng: np.random.Generator) -> Params:
    """Draws (n_draws, n_components, ...) of the weights and parameters from the prior."""
    built, discrete = definition.build()[0], definition.discrete
    names = [name for name in declared(definition.model, definition.table) if name in built.named_vars]
    with graph_work():
        values = pm.draw(
            [built[name] for name in names], draws=max(n_draws, 2), random_seed=rng, mode=INTERPRETED
        )
    draws = {name: value[:n_draws] for name, value in zip(names, values)}
    draws = mixing_for(definition.table).completed(definition.table, draws)
    if discrete:
        drawn = rng.choice(discrete.support, (n_draws, 1), p=discrete.masses)
        draws[discrete.name] = drawn.repeat(definition.model.n_components, axis=1)
    return draws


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
    drawn = prior_draws(Definition(model, table), whole_number("draws", draws), rng)
    prior = draws_group(model, table, {name: value[None] for name, value in drawn.items()})
    groups = {"prior": prior, "prior_predictive": simulated_group(model, table, prior, rng)}
    tree = xr.DataTree.from_dict(groups | {"observed_data": observed_group(model, table)})
    tree.attrs |= {"family": model.family.name, "kind": model.family.kind}
    return tree
