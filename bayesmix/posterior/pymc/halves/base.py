"""What a family needs in order to be sampled."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from ....arrays import Array, Params
from ....data.observations import Observations
from ....data.rounding import Rounding
from ....errors import DataError
from ....families.base import Discrete, Family, Member
from ....families.priors import PRIOR_NU
from ....families.terms import CompiledTerm
from ....mixing.base import ConstantWeights
from ....model.evaluation import PreparedRows
from ....model.mixture import Mixture
from ....model.term_list import TermList
from ....numerics.compiling import Kernel
from .. import entries
from ..op import NO_GRID, MixtureLogLikelihood

type Tensors = dict[str, Tensor]


class Half[F: Family](ABC):
    """The PyMC half of the family class `of`, bound to one model and one table.

    A subclass writes `priors` and `log_density`. Graphs are reused, so whatever `priors` needs
    from the values of the data must come through `constants`.
    """

    of: ClassVar[type[Family]]
    unmatched: tuple[str, ...] = ()  # free variables that differ between points which give one mixture

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "of" in vars(cls):
            cls.of.half = cls  # held by the family, so that it goes with it to a worker

    def __init__(self, model: Mixture, table: Observations, near: Params | None = None) -> None:
        self.model, self.table, self.near = model, table, near
        self.family: F = model.family  # type: ignore[assignment]

    @cached_property
    def reference(self) -> Params:
        """The family's guess for the table."""
        return self.family.reference(self.table, self.table.counted.sum())

    @abstractmethod
    def priors(self, constants: Tensors) -> Tensors:
        """Create the priors in the current model, and return each parameter, component axis first."""

    def log_density(self, values: Tensor, params: Tensors) -> Tensor:
        """Log densities (n_components, n_rows) of `values` (n_rows, n_columns), as a tensor."""
        raise NotImplementedError(f"{type(self).__name__} must define log_density.")

    def constants(self) -> Params:
        """Numbers that the priors use, which can change without compiling again."""
        return {}

    def lengths(self) -> dict[str, int]:
        """The lengths of any dimensions that only the priors use."""
        return {}

    def structure(self) -> Hashable:
        """Whatever shapes the graph. One is built for each value."""
        return self.family, self.model.n_components, len(self.table.columns)

    def arrays(self, table: Observations) -> Params:
        """The arrays that `log_likelihood` needs of the rows."""
        if table.incomplete.any():
            raise DataError(
                f"{type(self).__name__} does not define arrays for rows with gaps. Remove those rows."
            )
        return {"values": table.values}

    def averaged_arrays(self, table: Observations, rounding: Rounding) -> Params:
        """The same for rows that are averaged over a rounding. By default, those of their moved copies."""
        return self.arrays(rounding.moved(table))

    def log_likelihood(self, arrays: Tensors, log_weights: Tensor, by_row: Tensor, params: Tensors) -> Tensor:
        """Each row's log-likelihood (n_rows,), with its label summed out.

        `by_row` (n_components, n_rows) is added to the `log_weights`, unless it has no columns. If it has
        fewer than there are rows, each is for so many moved copies of a rounded row, which are averaged.
        """
        log_density = self.log_density(arrays["values"], params)
        n_components, n_copies = log_density.shape
        n_rows = pt.switch(by_row.shape[1], by_row.shape[1], n_copies)
        joint = log_density.reshape((n_components, n_rows, -1)).mean(axis=2) + log_weights[:, None]
        pointwise = pt.logsumexp(joint[:, : by_row.shape[1]].inc(by_row), axis=0)
        return pointwise[pt.arange(n_copies) * n_rows // n_copies]

    def start(self, params: Params) -> Params:
        """The values of the free variables that give these parameters."""
        return params

    def recorded(self, params: Tensors) -> Tensors:
        """What the sampler takes down at each draw, from all that `priors` returned."""
        return {name: params[name] for name in self.family.parameters}

    def finished(self, recorded: Params) -> Params:
        """The family's parameters (n_draws, n_components, ...), from what was `recorded`."""
        return recorded

    def in_default_axes(self, free: Params) -> Params:
        """Draws (n_draws, ...) of the free variables, as they would be in a model that is `near` no estimate."""
        return free

    def constants_in_default_axes(self) -> Params:
        """The constants that differ in such a model."""
        return {}

    def widened(self, width: float) -> Params:
        """The constants that change when the priors are made `width` times as wide."""
        return {}

    def by_component(self, dim: str) -> bool:
        """Whether a variable with this first dimension has an entry for each component."""
        return dim == "component"

    def relabelled(self, free: Params, orders: Array, moved: Params) -> Params:
        """Coordinates (n, ...) with components in these `orders` (n, K), from those with entries simply `moved`.

        Where many points give one mixture, this returns the same one of them for all.
        """
        return moved

    def log_copies(self) -> float:
        """The log of the number of those points."""
        return 0.0

    def stated_log_priors(self, draws: Params, log_priors: Params) -> Params:
        """The log priors as the manual states them, where the free variables stand in for others."""
        return log_priors


class KernelHalf[F: Family](Half[F]):
    """A half whose likelihood is the compiled pass of EM, and whose graph holds no shape."""

    @abstractmethod
    def kernel_parameters(self, params: Tensors) -> list[Tensor]:
        """The family's `kernel_parameters`, in their order."""

    @cached_property
    def discrete(self) -> Discrete | None:
        """The parameter that is summed out, if there is one."""
        return self.family.summed_out(len(self.table.columns))

    @property
    def compiled_members(self) -> Sequence[Member]:
        """The members of the family that the pass evaluates."""
        return self.family._members(self.table.columns)

    @cached_property
    def _terms(self) -> TermList:
        members = self.compiled_members
        return TermList([CompiledTerm(member, self.table._positions(member.columns)) for member in members])

    def _prepared(self, table: Observations, rounding: Rounding | None = None) -> PreparedRows:
        # One graph serves every part of the table, whether or not that part has gaps.
        return self._terms.prepared(table, rounding, whole=self.table)

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        """The log density, the accumulation and the gradient of each reader: of complete rows, and of any with gaps."""
        kernels: list[Kernel] = []
        for reader in self._prepared(self.table.take(slice(1))).readers:
            gradient = self._terms[reader.term].family.gradient_kernel  # type: ignore[attr-defined]
            kernels += reader.log_density, reader.accumulate, gradient
        return tuple(kernels)

    def arrays(self, table: Observations) -> Params:
        return self._arrays(self._prepared(table))

    def averaged_arrays(self, table: Observations, rounding: Rounding) -> Params:
        return self._arrays(self._prepared(table, rounding))

    def _arrays(self, rows: PreparedRows) -> Params:
        discrete = self.discrete
        return {
            "rows": entries.flattened(rows, self._terms.most_statistics),
            "grid": np.array([discrete.support, np.log(discrete.masses)]) if discrete else NO_GRID,
        }

    def log_likelihood(self, arrays: Tensors, log_weights: Tensor, by_row: Tensor, params: Tensors) -> Tensor:
        return self.under(ConstantWeights.e_step_kernel, log_weights, np.empty(0), by_row, arrays, params)

    def under(
        self,
        e_step: Kernel,
        mixing_params: Tensor,
        mixing_rows: Tensor,
        by_row: Tensor,
        arrays: Tensors,
        params: Tensors,
    ) -> Tensor:
        """Each row's term (n_rows,) of the log-likelihood, by a mixing's E-step with its parameters and its rows."""
        term_params = pt.concatenate(
            [np.empty(0), *(each.ravel() for each in self.kernel_parameters(params))]
        )
        entry = entries.summed_over_grid if self.discrete else entries.log_likelihood
        data = arrays["row_weights"], arrays["rows"], mixing_rows, arrays["grid"]
        return MixtureLogLikelihood(entry, (e_step, *self.kernels))(
            mixing_params, term_params, by_row, *data
        )[0]


def of_each_row(half: Half, arrays: Tensors, log_weights: Tensor, by_row: Tensor, params: Tensors) -> Tensor:
    """Call `Half.log_likelihood` for one value for each row (n_rows,), and not one for each of its moved copies."""
    terms = half.log_likelihood(arrays, log_weights, by_row, params)
    return (
        terms if isinstance(half, KernelHalf) else terms.reshape((arrays["row_weights"].shape[0], -1))[:, 0]
    )


def located(
    name: str, centre: Tensor | float, scale: Tensor, heavy: bool, dims: tuple[str, ...], **options: object
) -> Tensor:
    """A normal variable in the current model or, if `heavy`, a t."""
    if heavy:
        return pm.StudentT(name, nu=np.float64(PRIOR_NU), mu=centre, sigma=scale, dims=dims, **options)
    return pm.Normal(name, centre, scale, dims=dims, **options)


def half_of(model: Mixture, table: Observations, near: Params | None = None) -> Half:
    """The registered half of the model's family. It may centre its coordinates `near` an estimate."""
    family = type(model.family)
    if family.half is None:
        raise DataError(
            f"The {model.family.name} family has no Half, so it cannot be sampled. See docs/extending.md."
        )
    if family.log_density is not family.half.of.log_density:
        raise DataError(
            f"{family.__name__} has its own log_density, but the Half of {family.half.of.__name__}, which "
            "would sample another model. Give it a Half of its own: see docs/extending.md."
        )
    return family.half(model, table, near)
