"""The priors and the likelihood of a mixture in PyMC, with the labels summed out."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

from ...arrays import Array, Params
from ...data.checks import checked_rows
from ...data.observations import Observations, as_observations
from ...data.rounding import Rounding
from ...draws.tree import coords_of
from ...errors import DataError, listing
from ...families.base import Family, as_family
from ...families.product import Product
from ...mixing.base import ConstantWeights
from ...mixing.choosing import mixing_for
from ...mixing.logit import Logit
from ...mixing.markov import Full, Persistent
from ...model.mixture import Mixture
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
        """What the likelihood needs of these rows."""
        if self.rounding is None:
            return self.mixing.arrays(table) | self.half.arrays(table)
        # The mixing has a column for each row, and the family may have one for each moved copy.
        unknown = np.full(len(table), -1)
        of_mixing = self.mixing.arrays(table._with(labels=unknown) if table.labels is None else table)
        return of_mixing | self.half.averaged_arrays(table, self.rounding)

    def start(self, estimate: Params) -> Params:
        """The values of the free variables that give this estimate."""
        return self.half.start(estimate) | self.mixing.start(estimate)

    def build(self, as_components: Collection[str] = ()) -> tuple[pm.Model, Tensors, Tensors]:
        """A model that has only the priors; its parameters; and the tensors that a sampler takes down.

        The dimensions `as_components` take their length from ``component``.
        """
        with graph_work(), pm.Model(coords=self.coords, check_bounds=False, model=None) as built:
            built.dim_lengths.update(dict.fromkeys(as_components, built.dim_lengths["component"]))
            constants = {name: pm.Data(name, value) for name, value in self.constants.items()}
            of_mixing, of_family = self.mixing.priors(constants), self.half.priors(constants)
        return built, of_mixing | of_family, of_mixing | self.half.recorded(of_family)

    def log_likelihood(self, params: Tensors) -> Tensor:
        """That of the whole table, with each row as often as it counts."""
        arrays = shared(self.arrays(self.table))
        return (self.mixing.log_likelihood(self.half, arrays, params) * arrays["row_weights"]).sum()


def shared(arrays: Params) -> Tensors:
    """The arrays as named variables, so that a graph can be used again with others."""
    return {name: pytensor.shared(array, name=name) for name, array in arrays.items()}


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
    table = checked_rows(as_observations(data, family.kind), family.kind)
    if table.recipe.levels or isinstance(family, Product):  # whose shapes follow from the table
        family = family.bound_to(table)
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
    half = half_of(Mixture(family, 1), table)
    arrays = shared(half.arrays(table) | {"row_weights": np.ones(len(table))})
    common, by_row = given, pt.zeros((n_components, 0))
    if given.ndim == 2 or table.labels is not None:
        each = (
            pt.specify_shape(given, (len(table), None))
            if given.ndim == 2
            else pt.tile(given, (len(table), 1))
        )
        if table.labels is not None:
            labels = table.labels[:, None]
            each = pt.where((labels < 0) | pt.eq(labels, pt.arange(n_components)), each, -1e100)
        common, by_row = pt.zeros(n_components), each.T
    return half.log_likelihood(arrays, common, by_row, tensors)
