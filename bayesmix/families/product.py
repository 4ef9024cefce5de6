"""Several families, each on its own columns."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from ..arrays import Array, Params
from ..data.kinds import ColumnKinds, column_names
from ..data.observations import Observations
from ..errors import DataError
from ..parameters import Declared, Location, take
from .base import Discrete, Family, Given, Member, Stated, as_family
from .protocols import HasOptimism, Loosens, StatesPriors

TIMES = " \N{MULTIPLICATION SIGN} "


@dataclass(frozen=True, repr=False, init=False)
class Product(Family):
    """Families on their own columns, which are independent given the cluster.

    Columns that no family names are not fitted.

    Parameters
    ----------
    **terms : (Family or str, sequence of column names)
        As in ``Product(body=(Gaussian("VVE"), ["a", "b"]), answers=("categorical", ["c"]))``. Each keyword prefixes
        its family's parameters, as in ``body_mean``. Any family will do, one of your own among them.
    """

    name = "product"

    members: tuple[Member, ...]
    # The table's, in its order. They are set by `bound_to`, and until then are the members' in turn.
    _columns: tuple[str, ...] = field(compare=False)

    def __init__(self, /, **terms: tuple[Family | str, Sequence[Hashable] | str]) -> None:
        members = []
        for name, term in terms.items():
            if not (isinstance(term, tuple | list) and len(term) == 2):
                raise DataError(
                    f"{name} must be a family and its columns, as in {name}=('gaussian', ['a', 'b'])."
                )
            members.append(Member(name, as_family(term[0]), column_names(name, term[1])))
            if isinstance(members[-1].family, Product):
                raise DataError(f"{name} is a Product itself. Give its terms to the outer one.")
        if not members:
            raise DataError("A Product needs terms, as in Product(answers=('categorical', ['a', 'b'])).")
        for first, second in permutations(terms, 2):
            if second.startswith(f"{first}_"):
                raise DataError(
                    f"The parameters of {first} and {second} would begin alike. Rename one of them."
                )
        vars(self)["members"] = tuple(members)
        vars(self)["_columns"] = tuple(self.kind.columns)

    def with_families(self, families: Iterable[Family]) -> "Product":
        """The product of other families on the same columns, or itself if they are the very same."""
        members = tuple(member._replace(family=family) for member, family in zip(self.members, families))
        if all(new.family is old.family for new, old in zip(members, self.members)):
            return self
        made = Product.__new__(Product)
        vars(made).update(members=members, _columns=self._columns, kind=self.kind)
        return made

    def _changed_options(self) -> str:
        return ", ".join(f"{name}=({family!r}, {list(columns)})" for name, family, columns in self.members)

    @cached_property
    def kind(self) -> ColumnKinds:  # type: ignore[override]
        """The columns of each kind."""
        return ColumnKinds.of((str(family.kind), columns) for _, family, columns in self.members)

    @cached_property
    def label(self) -> str:
        """Its families' labels. Those that share a kind have their columns too, since the kind does not settle them."""
        kinds = [member.family.kind for member in self.members]
        return TIMES.join(
            f"{family.label} of {', '.join(columns)}" if kinds.count(family.kind) > 1 else family.label
            for _, family, columns in self.members
        )

    def _members(self, columns: tuple[str, ...]) -> Sequence[Member]:
        return self.members

    @cached_property
    def _placed(self) -> list[tuple[Member, list[int]]]:
        """Each member, with the positions of its columns among the values."""
        places = {name: j for j, name in enumerate(self._columns)}
        return [(member, [places[name] for name in member.columns]) for member in self.members]

    def _joined[T](self, of_member: Callable[[Member], Mapping[str, T]]) -> dict[str, T]:
        return {name: x for member in self.members for name, x in member.prefixed(of_member(member)).items()}

    @cached_property
    def parameters(self) -> Declared:
        declared = {}
        for member in self.members:
            for name, parameter in member.prefixed(member.family.parameters).items():
                constraint = parameter.constraint
                if isinstance(constraint, Location):
                    constraint = replace(constraint, matrix=f"{member.name}_{constraint.matrix}")
                dims = tuple(f"{member.name}_{dim}" for dim in parameter.dims)
                declared[name] = replace(parameter, dims=dims, constraint=constraint)
        return declared

    def coords(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        return super().coords(columns) | self._joined(lambda member: member.family.coords(member.columns))

    def bound_to(self, table: Observations) -> "Product":
        bound = self.with_families(member.family.bound_to(member.part(table)) for member in self.members)
        if bound._columns != table.columns:
            bound = copy(bound)
            vars(bound).pop("_placed", None)
            vars(bound)["_columns"] = table.columns
        return bound

    def _given(self, params: Mapping[str, Any]) -> Given:
        params = dict(params)
        each = [member.family._given(member.own(params)) for member in self.members]
        for member, given in zip(self.members, each):
            if given.columns not in ((), member.columns):
                raise DataError(
                    f"The parameters of {member.name} must be for {list(member.columns)}, in that order."
                )
            params |= member.prefixed(given.params)
        levels = {name: own for given in each for name, own in given.levels.items()}
        return Given(self.with_families(given.family for given in each), params, self._columns, levels)

    def check(self, table: Observations) -> None:
        for member in self.members:
            member.family.check(member.part(table))

    def check_range(self, table: Observations) -> None:
        for member in self.members:
            member.family.check_range(member.part(table))

    def check_components(self, n_components: int) -> None:
        for member in self.members:
            member.family.check_components(n_components)

    def for_components(self, names: tuple[str, ...] | None) -> "Product":
        return self.with_families(member.family.for_components(names) for member in self.members)

    def component_options(self) -> dict[str, tuple]:
        return self._joined(lambda member: member.family.component_options())

    def prior_deviances(self, params: Params, reference: Params) -> dict[str, tuple[Array, Array]]:
        def of_member(member: Member) -> dict[str, tuple[Array, Array]]:
            if not (member.family.component_options() and isinstance(member.family, StatesPriors)):
                return {}
            return member.family.prior_deviances(member.own(params), member.own(reference))

        return self._joined(of_member)

    def summed_out(self, n_columns: int) -> Discrete | None:
        for name, family, columns in self.members:
            if discrete := family.summed_out(len(columns)):
                raise DataError(
                    f"In a Product, the {discrete.name} of {name} cannot have a discrete prior. Give it a continuous "
                    "one, or fix it."
                )
        return None

    def guess(self, values: Array) -> Params:
        at = {member.name: positions for member, positions in self._placed}
        return self._joined(lambda member: member.family.guess(values[:, at[member.name]]))

    def reference(self, table: Observations, n_rows: float) -> Params:
        return self._joined(lambda member: member.family.reference(member.part(table), n_rows))

    def prepare(self, values: Array) -> dict[str, Any]:
        return {member.name: member.family.prepare(values.take(at, axis=1)) for member, at in self._placed}

    def log_density(self, rows: dict[str, Any], params: Params) -> Array:
        return np.sum(
            [each.family.log_density(rows[each.name], each.own(params)) for each in self.members], axis=0
        )

    def statistics(self, rows: dict[str, Any], memberships: Array, params: Params) -> Params:
        return self._joined(
            lambda each: each.family.statistics(rows[each.name], memberships, each.own(params))
        )

    def maximise(self, statistics: Params, params: Params) -> Params:
        sizes = {"size": statistics["size"]}
        return self._joined(lambda each: each.family.maximise(each.own(statistics) | sizes, each.own(params)))

    def log_prior(self, params: Params, reference: Params) -> float:
        return sum(each.family.log_prior(each.own(params), each.own(reference)) for each in self.members)

    def conformed(self, params: Params, weights: Array, reference: Params) -> Params:
        return self._joined(
            lambda each: each.family.conformed(each.own(params), weights, each.own(reference))
        )

    def loosened(self, params: Params, reference: Params) -> Params:
        for member in self.members:
            if isinstance(member.family, Loosens):
                params = params | member.prefixed(
                    member.family.loosened(member.own(params), member.own(reference))
                )
        return params

    def is_at_bound(self, params: Params, reference: Params) -> bool:
        return any(
            isinstance(each.family, Loosens)
            and each.family.is_at_bound(each.own(params), each.own(reference))
            for each in self.members
        )

    def n_parameters(self, params: Params) -> int:
        return sum(member.family.n_parameters(member.own(params)) for member in self.members)

    def effective_parameters(self, statistics: Params, params: Params, reference: Params) -> float:
        return sum(
            each.family.effective_parameters(each.own(statistics), each.own(params), each.own(reference))
            for each in self.members
        )

    def optimism(self, statistics: Params, params: Params, k: int, reference: Params) -> float:
        """The sum of its families'. A discrete one cannot spike, so BIC's charge serves for it."""
        total, charge = 0.0, np.log(max(statistics["size"][k], 1)) / 2
        for member in self.members:
            own = member.own(params)
            if isinstance(member.family, HasOptimism):
                total += member.family.optimism(member.own(statistics), own, k, member.own(reference))
            else:
                total += charge * member.family.n_parameters(take(own, [k]))
        return total

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        values = np.empty((len(labels), len(self._columns)))
        for member, at in self._placed:
            own_totals = totals[:, at[0]] if totals.ndim == 2 else totals
            values[:, at] = member.family.simulate(member.own(params), labels, rng, own_totals)
        return values

    def embed(self, values: Array) -> Array:
        return np.hstack([member.family.embed(values.take(at, axis=1)) for member, at in self._placed])

    def embedded_names(self, columns: tuple[str, ...]) -> list[str]:
        return [name for member in self.members for name in member.family.embedded_names(member.columns)]

    def stated(self, params: Params, columns: tuple[str, ...]) -> Stated:
        def of_member(member: Member) -> Stated:
            found = member.family.stated(member.own(params), member.columns)
            return {name: (member.prefixed(dims), values) for name, (dims, values) in found.items()}

        return self._joined(of_member)

    def notes(self, columns: tuple[str, ...]) -> list[str]:
        return [note for member in self.members for note in member.family.notes(member.columns)]

    def remarks(self, params: Params) -> list[str]:
        return [remark for member in self.members for remark in member.family.remarks(member.own(params))]
