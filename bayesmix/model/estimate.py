"""An estimate of a mixture: the mixing's parameters, the components', and what a climb holds fixed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Params
from ..families.base import Family
from ..maximising import Held
from ..parameters import renumbered, take


@dataclass(frozen=True, eq=False)
class Packed:
    """Components as the vectors of `params` and `state` that these `terms` read. Most are never unpacked."""

    terms: Any  # a `TermList`
    params: Array
    state: Array

    @cached_property
    def components(self) -> Params:
        """The same by name."""
        return self.terms.named(self.params, self.state)


class _Components:
    """The field that takes components by name or `Packed`, and gives them by name."""

    def __set__(self, estimate: "Estimate", given: Params | Packed) -> None:
        vars(estimate)["_given"] = given

    def __get__(self, estimate: "Estimate | None", _: type) -> Params:
        if estimate is None:
            raise AttributeError("components")  # which tells the dataclass that it has no default
        given = vars(estimate)["_given"]
        return given.components if isinstance(given, Packed) else given


@dataclass(frozen=True)
class Estimate:
    """Every array has the component axis first. Draws from a posterior have their own axis before that.

    `components` holds the family's parameters, and any factors of them from which its M-step goes on.
    """

    mixing: Params
    components: _Components = _Components()
    held: Held | None = None

    @classmethod
    def of(cls, family: Family, params: Params) -> "Estimate":
        """From the weights and all other parameters in one dict, as users give and see them."""
        of_family = {name: params[name] for name in family.parameters if name in params}
        return cls({name: value for name, value in params.items() if name not in of_family}, of_family)

    @property
    def params(self) -> Params:
        """The inverse of `of`."""
        return self.mixing | self.components

    @property
    def weights(self) -> Array:
        """Each component's share of the rows, (n_components,)."""
        return self.mixing["weights"]

    @property
    def loans(self) -> Array:
        """Each component's `Loan`, (n_components,)."""
        return np.zeros(len(self.weights), int) if self.held is None else self.held.loans

    def packed_by(self, terms: object) -> Packed | None:
        """The components as vectors, if these `terms` made them."""
        given = vars(self)["_given"]
        return given if isinstance(given, Packed) and given.terms is terms else None

    def holding(self, held: Held) -> "Estimate":
        """The same estimate under other constraints."""
        return Estimate(self.mixing, vars(self)["_given"], held)

    def mixed_by(self, mixing: Params) -> "Estimate":
        """The same components under another mixing."""
        return Estimate(mixing, vars(self)["_given"], self.held)

    def __reduce__(self) -> tuple:
        return Estimate, (self.mixing, self.components, self.held)

    def take(self, chosen: Array | list[int]) -> "Estimate":
        """The components at these positions."""
        held = None if self.held is None else self.held.take(chosen)
        return Estimate(renumbered(self.mixing, chosen), take(self.components, chosen), held)

    def order(self, sets: Array) -> Array:
        """The heaviest first, within each of the exchangeable `sets` (K,). Equal weights go by the first parameter."""
        n_components = len(self.weights)
        first_parameter = next(iter(self.components.values())).reshape(n_components, -1)[:, 0]
        order = np.empty(n_components, int)
        order[np.argsort(sets, kind="stable")] = np.lexsort((first_parameter, -self.weights.round(4), sets))
        return order
