"""What a family must supply, and the registry of their names."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations

FAMILIES: dict[str, type["Family"]] = {}
THINNEST = 1e-6  # a component's variance, as a share of the data's, below which it is a spike


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """A distribution for the components: options and priors, but no data and no fitted values.

    Parameters are a dict of arrays with the component axis first. Log densities and memberships are
    (n_components, n_rows). A subclass sets `name`, `kind` (``"compositional"``, ``"continuous"`` or
    ``"counts"``) and `dims`, and writes the five abstract methods. The defaults of the others suit
    parameters that are all positive and all free.
    """

    name: ClassVar[str]
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._changed_options()})"

    def _changed_options(self) -> str:
        changed = [f.name for f in fields(self) if getattr(self, f.name) != f.default]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)

    @property
    def label(self) -> str:
        """The name, with any options that are not the defaults."""
        return f"{self.name}({options})" if (options := self._changed_options()) else self.name

    @property
    @abstractmethod
    def dims(self) -> dict[str, tuple[str, ...]]:
        """Each parameter's dimensions after ``component``."""

    @abstractmethod
    def guess(self, values: Array) -> Params:
        """Rough, robust parameters of one component for `values` (n_rows, n_columns).

        They are the reference against which starts, collapses and default priors are scaled.
        """

    @abstractmethod
    def log_density(self, rows: Any, params: Params) -> Array:
        """A new array (n_components, n_rows) of log densities, all constants included."""

    @abstractmethod
    def statistics(self, rows: Any, memberships: Array, params: Params) -> Params:
        """Membership-weighted sums that add across blocks of rows. The loop adds ``"size"``."""

    @abstractmethod
    def maximise(self, statistics: Params, params: Params) -> Params:
        """Parameters that do not lower the objective. Raises `Collapse` where none exist."""

    @abstractmethod
    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        """A row (n_rows, n_columns) from component `labels[i]`. Only counts use the rows' `totals`."""

    def leap(self, statistics: Params, params: Params) -> Params | None:
        """A bolder step than `maximise`, if there is one. The loop undoes it if the objective falls."""
        return None

    def check(self, table: Observations) -> None:  # noqa: B027
        """Refuse a table that passes the checks of its kind but that this family cannot fit."""

    def check_components(self, n_components: int) -> None:  # noqa: B027
        """Refuse options that make no sense with this many components."""

    def prepare(self, values: Array) -> Any:
        """Whatever never changes about a block of checked rows. By default, its transpose."""
        return np.ascontiguousarray(values.T)

    def embed(self, values: Array) -> Array:
        """Euclidean coordinates (n_rows, n_coordinates) for starts, silhouettes and plots."""
        return values

    def coords(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        """The labels along each dimension in `dims`. The first entry is the data's columns."""
        return {"feature" if self.kind == "continuous" else "part": list(columns)}

    def n_parameters(self, params: Params) -> int:
        """How many free parameters the components have, weights aside."""
        return sum(value.size for value in params.values())

    def min_size(self, n_columns: int) -> float:
        """The expected number of rows under which a component has collapsed."""
        return 2

    def spreads(self, params: Params, reference: Params) -> Array:
        """Each component's least variance as a share of the reference's, (n_components,)."""
        return np.ones(len(next(iter(params.values()))))

    def pack(self, params: Params, reference: Params) -> Array:
        """The parameters as one vector, free of units, along which EM's steps can be extrapolated."""
        return np.log(np.concatenate([value.ravel() for value in params.values()]))

    def unpack(self, vector: Array, like: Params, reference: Params) -> Params:
        """The inverse of `pack`, with the shapes of `like`."""
        return split_like(np.exp(vector), like)


def names_for(kind: str) -> list[str]:
    """The registered families for one kind of data, in the order of their registration."""
    return [name for name, family in FAMILIES.items() if family.kind == kind]


def split_like(vector: Array, like: Params) -> Params:
    """Cut a vector into arrays with the names and shapes of `like`."""
    result, start = {}, 0
    for name, value in like.items():
        result[name] = vector[start : start + value.size].reshape(value.shape)
        start += value.size
    return result
