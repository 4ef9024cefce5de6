"""The PyMC half of a product, which is its members' halves under their prefixes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ....arrays import Array, Params
from ....data.observations import Observations
from ....data.rounding import Rounding
from ....families.base import Member
from ....families.product import Product
from ....model.mixture import Mixture
from ....numerics.compiling import Kernel
from .. import entries
from ..op import NO_GRID
from .base import Half, KernelHalf, Tensor, Tensors, half_of


class ProductHalf(KernelHalf[Product]):
    """The compiled members share one pass. The log densities of any others enter it as offsets."""

    of = Product

    def __init__(self, model: Mixture, table: Observations, near: Params | None = None) -> None:
        super().__init__(model, table, near)
        self.halves = [
            (
                member,
                half_of(replace(model, family=member.family), member.part(table), near and member.own(near)),
            )
            for member in self.family.members
        ]
        self.plain = [(member, half) for member, half in self.halves if not isinstance(half, KernelHalf)]
        self.unmatched = tuple(self._joined(lambda _, half: dict.fromkeys(half.unmatched)))

    def _joined[T](self, of_half: Callable[[Member, Half], dict[str, T]]) -> dict[str, T]:
        return {
            name: x
            for member, half in self.halves
            for name, x in member.prefixed(of_half(member, half)).items()
        }

    def _changed[T](
        self, entries: dict[str, T], change: Callable[[Member, Half], dict[str, T]]
    ) -> dict[str, T]:
        """The `entries`, with each member's own replaced by what `change` makes of them."""
        owned = self._joined(lambda member, _: member.own(entries))
        return {name: entry for name, entry in entries.items() if name not in owned} | self._joined(change)

    def structure(self) -> Hashable:
        return tuple((member.name, type(half), half.structure()) for member, half in self.halves)

    def lengths(self) -> dict[str, int]:
        return self._joined(lambda _, half: half.lengths())

    def constants(self) -> Params:
        return self._joined(lambda _, half: half.constants())

    def constants_in_default_axes(self) -> Params:
        return self._joined(lambda _, half: half.constants_in_default_axes())

    def widened(self, width: float) -> Params:
        return self._joined(lambda _, half: half.widened(width))

    def priors(self, constants: Tensors) -> Tensors:
        return self._joined(lambda member, half: _priors_under_prefix(member, half, constants))

    def start(self, params: Params) -> Params:
        return self._joined(
            lambda member, half: half.start({"weights": params["weights"]} | member.own(params))
        )

    def recorded(self, params: Tensors) -> Tensors:
        return self._joined(lambda member, half: half.recorded(member.own(params)))

    def finished(self, recorded: Params) -> Params:
        return self._changed(recorded, lambda member, half: half.finished(member.own(recorded)))

    def in_default_axes(self, free: Params) -> Params:
        return self._changed(free, lambda member, half: half.in_default_axes(member.own(free)))

    def by_component(self, dim: str) -> bool:
        return dim == "component" or any(
            half.by_component(own) for member, half in self.halves for own in member.own({dim: None})
        )

    def relabelled(self, free: Params, orders: Array, moved: Params) -> Params:
        return self._changed(
            moved, lambda member, half: half.relabelled(member.own(free), orders, member.own(moved))
        )

    def log_copies(self) -> float:
        return sum(half.log_copies() for _, half in self.halves)

    def stated_log_priors(self, draws: Params, log_priors: Params) -> Params:
        return self._changed(
            log_priors, lambda member, half: half.stated_log_priors(member.own(draws), member.own(log_priors))
        )

    @property
    def compiled_members(self) -> Sequence[Member]:
        return [member for member, half in self.halves if isinstance(half, KernelHalf)]

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(each for _, half in self.halves if isinstance(half, KernelHalf) for each in half.kernels)

    def kernel_parameters(self, params: Tensors) -> list[Tensor]:
        compiled = [(member, half) for member, half in self.halves if isinstance(half, KernelHalf)]
        return [each for member, half in compiled for each in half.kernel_parameters(member.own(params))]

    def arrays(self, table: Observations) -> Params:
        return (super().arrays(table) if self.kernels else _NO_ROWS) | self._plain_arrays(table)

    def averaged_arrays(self, table: Observations, rounding: Rounding) -> Params:
        of_pass = super().averaged_arrays(table, rounding) if self.kernels else _NO_ROWS
        return of_pass | self._plain_arrays(rounding.moved(table))

    def _plain_arrays(self, table: Observations) -> Params:
        each = (member.prefixed(half.arrays(member.part(table))) for member, half in self.plain)
        return {name: array for arrays in each for name, array in arrays.items()}

    def under(
        self,
        e_step: Kernel,
        mixing_params: Tensor,
        mixing_rows: Tensor,
        by_row: Tensor,
        arrays: Tensors,
        params: Tensors,
    ) -> Tensor:
        if self.plain:
            of_copies = pt.add(
                *(
                    half.log_density(member.own(arrays)["values"], member.own(params))
                    for member, half in self.plain
                )
            )
            offsets = of_copies.reshape((of_copies.shape[0], arrays["row_weights"].shape[0], -1)).mean(axis=2)
            by_row = offsets[:, : by_row.shape[1]].inc(by_row)
        return super().under(e_step, mixing_params, mixing_rows, by_row, arrays, params)


_NO_ROWS = {"rows": entries.NO_TERMS, "grid": np.asarray(NO_GRID)}


def _priors_under_prefix(member: Member, half: Half, constants: Tensors) -> Tensors:
    """Build a half's priors in a model of their own, and move them to the current one.

    PyMC's nested models prefix the names of variables but share those of dimensions, which two members may both use.
    """
    whole = pm.modelcontext(None)
    dims = {"component": "component"} | member.own({dim: dim for dim in whole.coords})
    with pm.Model(
        coords={own: whole.coords[dim] for own, dim in dims.items()}, check_bounds=False, model=None
    ) as alone:
        alone.dim_lengths.update({own: whole.dim_lengths[dim] for own, dim in dims.items()})
        params = half.priors(member.own(constants))
    for name, variable in list(alone.named_vars.items()):
        own_dims = alone.named_vars_to_dims.get(name)
        (prefixed,), in_whole = (
            member.prefixed({name: None}),
            own_dims and tuple(dims[dim] for dim in own_dims),
        )
        if variable in alone.free_RVs:
            whole.register_rv(
                variable, prefixed, dims=in_whole, default_transform=alone.rvs_to_transforms[variable]
            )
        elif variable in alone.potentials:
            pm.Potential(prefixed, variable, dims=in_whole)
        elif variable in alone.deterministics:
            pm.Deterministic(prefixed, variable, dims=in_whole)
    return params
