"""What a family must supply, and the registry of their names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..arrays import Array, Params
from ..data.kinds import KindName, kind_of
from ..data.levels import Levels
from ..data.observations import Observations
from ..display import changed_options
from ..errors import DataError, one_of
from ..parameters import Declared, Parameter, n_free

FAMILIES: dict[str, type["Family"]] = {}
type Stated = dict[str, tuple[dict[str, list[str]], Array]]
type Prepared = Any  # whatever a family's `prepare` makes of a block


class Discrete(NamedTuple):
    """A parameter that all components share, whose prior has these `masses` on this `support`."""

    name: str
    support: Array
    masses: Array


class Gaps(ABC):
    """Incomplete rows, prepared for one family. All arrays are (n_rows, n_columns).

    `values` is NaN in the gaps, `limits` is NaN but in the censored cells, and `filled` has rough numbers.
    """

    def __init__(self, values: Array, limits: Array, filled: Array) -> None:
        self.values, self.limits, self.filled = values, limits, filled

    def use_remainders(self, remainders: Array) -> None:  # noqa: B027
        """Take note of what each closed row's gaps add up to, and its scatter (n_rows, 2); zeros where unknown."""

    @abstractmethod
    def evaluate(self, params: Params) -> tuple[Array, Callable[[Array], Params]]:
        """Log likelihoods (K, n_rows), and the function from memberships to the expected statistics."""

    @abstractmethod
    def expected(self, params: Params, memberships: Array) -> Array:
        """The rows, with a central value in each gap, given their `memberships` (K, n_rows)."""

    @abstractmethod
    def drawn(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        """The rows, with a draw in each gap from component `labels[i]`."""


class Support(NamedTuple):
    """What the components' estimates rest on: their numbers of rows (K,), and their loans (K,)."""

    sizes: Array
    loans: Array


class Margins(NamedTuple):
    """The components, a column at a time. All arrays are (K, n_columns).

    `centre` and `spread` are of the values or, for parts and counts, of the shares. `location` and `variance`
    are on the scale where ratios are compared: of the values, or of the logs of parts and counts.
    Where the logs of parts are correlated, `variance` is their covariance, (K, n_columns, n_columns).
    `presence` is 1, but falls to 0 for a count that is nearly always zero.
    """

    centre: Array
    spread: Array
    location: Array
    variance: Array
    presence: Array


class Member(NamedTuple):
    """A family on some `columns`. In a product its keyword, `name`, prefixes its parameters."""

    name: str
    family: "Family"
    columns: tuple[str, ...]

    def own[T](self, entries: dict[str, T]) -> dict[str, T]:
        """Pick out its entries, under its family's names."""
        if not self.name:
            return entries
        prefix = f"{self.name}_"
        return {
            name.removeprefix(prefix): entry for name, entry in entries.items() if name.startswith(prefix)
        }

    def prefixed[T](self, entries: Mapping[str, T]) -> dict[str, T]:
        """Give its entries the names that they have in the mixture."""
        return (
            {f"{self.name}_{name}": entry for name, entry in entries.items()} if self.name else dict(entries)
        )

    def part(self, table: Observations) -> Observations:
        """Its columns of a table."""
        return table._part(self.columns, str(self.family.kind)) if self.name else table


class Given(NamedTuple):
    """A user's `params` as their `family` takes them, and any names and levels that they give the columns."""

    family: "Family"
    params: Mapping[str, Any]
    columns: tuple[str, ...]
    levels: dict[str, Levels]


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """A distribution for the components: options and priors, but no data and no fitted values.

    Parameters are a dict of arrays with the component axis first. Log densities and memberships are
    (n_components, n_rows). A subclass sets `name`, `kind` (``"compositional"``, ``"continuous"``,
    ``"counts"``, ``"categorical"`` or ``"events"``) and either `parameters` or, if they are all positive and free,
    `dims`. Then it writes the five abstract methods. `families.protocols` has what else it may define. A level
    reaches it as its position among its column's, from 0.
    """

    name: ClassVar[str]
    kind: ClassVar[KindName]
    half: ClassVar[Any] = None  # its `Half`, once that is defined

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._changed_options()})"

    def _changed_options(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in changed_options(self).items())

    @cached_property
    def label(self) -> str:
        """The name, with any options that are not the defaults."""
        name = self.name if "name" in vars(type(self)) else type(self).__name__
        options = self._changed_options()
        return f"{name}({options})" if options else name

    @cached_property
    def parameters(self) -> Declared:
        """Each parameter's declaration, by name."""
        if type(self).dims is Family.dims:
            raise TypeError(f"{type(self).__name__} must define parameters or dims.")
        return {name: Parameter(dims) for name, dims in self.dims.items()}

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """Each parameter's dimensions after ``component``."""
        return {name: declared.dims for name, declared in self.parameters.items()}

    @abstractmethod
    def guess(self, values: Array) -> Params:
        """Rough, robust parameters of one component for `values` (n_rows, n_columns)."""

    @abstractmethod
    def log_density(self, rows: Prepared, params: Params) -> Array:
        """A new array (n_components, n_rows) of log densities, all constants included."""

    @abstractmethod
    def statistics(self, rows: Prepared, memberships: Array, params: Params) -> Params:
        """Membership-weighted sums that add across blocks of rows. The loop adds ``"size"``."""

    @abstractmethod
    def maximise(self, statistics: Params, params: Params) -> Params:
        """Parameters that do not lower the objective."""

    @abstractmethod
    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        """A row (n_rows, n_columns) from component `labels[i]`. Only counts use the rows' `totals`."""

    def reference(self, table: Observations, n_rows: float) -> Params:
        """`guess`, with whatever else the steps and default priors need. The table stands for `n_rows` rows."""
        return self.guess(table._typical())

    def log_prior(self, params: Params, reference: Params) -> float:
        """What the point methods add to the log-likelihood."""
        return 0.0

    def summed_out(self, n_columns: int) -> Discrete | None:
        """The discrete parameter that the posterior sums out, if there is one."""
        return None

    def check(self, table: Observations) -> None:  # noqa: B027
        """Refuse a table that passes the checks of its kind but that this family cannot fit."""

    def bound_to(self, table: Observations) -> "Family":
        """The family with whatever it takes from the checked rows that it is about to fit. By default, itself."""
        return self

    def _given(self, params: Mapping[str, Any]) -> Given:
        """Read the parameters from which rows are to be simulated, where there is no table to be bound to."""
        return Given(self, params, (), {})

    def _members(self, columns: tuple[str, ...]) -> Sequence[Member]:
        """The families of a product, each with its columns. Any other is its own only member, and has no keyword."""
        return [Member("", self, columns)]

    def check_range(self, table: Observations) -> None:  # noqa: B027
        """Refuse rows, fitted or new, at which the density is not defined."""

    def notes(self, columns: tuple[str, ...]) -> list[str]:
        """Sentences on what the family does to these columns."""
        return []

    def component_options(self) -> dict[str, tuple]:
        """The prior options with an entry for each component. Those whose entries differ keep their labels."""
        return {}

    def for_components(self, names: tuple[str, ...] | None) -> "Family":
        """The family, with any options that name the components put in the order of these `names`."""
        return self

    def check_components(self, n_components: int) -> None:  # noqa: B027
        """Refuse options that make no sense with this many components."""

    def prepare(self, values: Array) -> Prepared:
        """Whatever never changes about a block of checked rows. By default, its transpose."""
        return np.ascontiguousarray(values.T)

    def gaps(self, values: Array, limits: Array, filled: Array) -> Gaps:
        """Whatever never changes about rows with missing or censored cells."""
        raise DataError(
            f"Some cells are missing or censored, and {type(self).__name__} does not define gaps, by which it "
            "would fit them. Remove those rows, or use another family."
        )

    def embed(self, values: Array) -> Array:
        """Euclidean coordinates (n_rows, n_coordinates) for starts, silhouettes and plots."""
        return values

    def embedded_names(self, columns: tuple[str, ...]) -> list[str]:
        """What a plot calls those coordinates. By default each is a column."""
        return list(columns)

    def coords(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        """The labels along each dimension in `dims`. The first entry is the data's columns."""
        return {kind_of(self).column_dim: list(columns)}

    def stated(self, params: Params, columns: tuple[str, ...]) -> Stated:
        """The quantities that the priors are stated on, from draws of the parameters (..., n_components, ...).

        Each has its dimensions after ``component``, as a mapping from their names to their labels. A posterior's
        tree has them, and its file does not.
        """
        return {}

    def remarks(self, params: Params) -> list[str]:
        """Sentences that help to read these estimates."""
        return []

    def n_parameters(self, params: Params) -> int:
        """How many free parameters the components have, weights aside."""
        return n_free(self.parameters, params)

    def effective_parameters(self, statistics: Params, params: Params, reference: Params) -> float:
        """What the information criteria charge for: less than `n_parameters` if they are shrunk."""
        return self.n_parameters(params)

    def conformed(self, params: Params, weights: Array, reference: Params) -> Params:
        """The nearest parameters that keep the family's ties, for components with these weights."""
        return params | {
            name: declared.tied(params[name], weights, name, reference)
            for name, declared in self.parameters.items()
        }


def as_family(family: Family | str) -> Family:
    """A family object, from itself or its name."""
    if isinstance(family, Family):
        return family
    one_of("family", family, FAMILIES)
    if reason := why_unmade(FAMILIES[family]):
        raise DataError(
            f"{family!r} makes no family: {reason.rstrip('.')}. Complete its class, or pass an object."
        )
    return FAMILIES[family]()


def names_for(kind: str) -> list[str]:
    """The registered families for one kind of data, in the order of their registration, that a name can make."""
    return [
        name
        for name, family in FAMILIES.items()
        if getattr(family, "kind", None) == kind and not why_unmade(family)
    ]


def why_unmade(family: type[Family]) -> str:
    """Why the class does not make a family without any option; empty if it does."""
    try:
        family().parameters  # noqa: B018
    except (TypeError, DataError) as error:
        return str(error)
    return ""
