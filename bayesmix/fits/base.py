"""What a point fit and a posterior fit have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import parameters, storage
from ..arrays import Array, Params, Seed, frozen
from ..data.checks import check_rows
from ..data.observations import Observations, as_observations, is_partitioned
from ..display import Printable, count
from ..errors import DataError, settle_seed, whole_number
from ..mixture import Mixture, declared, labels_of
from ..outputs import write_bytes
from ..partitioned import Partitioned
from ..storage import Record

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printable):
    """A fitted mixture. Components are numbered from 0, by falling weight.

    Attributes
    ----------
    model : Mixture
    weights : array of shape (n_components,)
    params : dict from name to array of shape (n_components, ...)
    random_seed : int
        The seed that reproduces the fit, whether or not one was given.
    """

    model: Mixture
    table: Observations
    weights: Array
    params: Params
    random_seed: int

    def __post_init__(self) -> None:
        for array in (self.weights, *self.params.values()):
            frozen(array)

    @abstractmethod
    def _assess(self, table: Observations) -> tuple[Array, Array, Array]:
        """Labels (n,), memberships (n, n_components) and log densities (n,) of checked rows."""

    @abstractmethod
    def _components(self, n_rows: int, rng: np.random.Generator) -> tuple[Params, Array]:
        """Parameters, and the index in them of the component behind each new row."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The estimates as a table."""

    @abstractmethod
    def _saved(self) -> tuple[dict[str, "xr.Dataset"], Record]:
        """The groups and the record that this kind of fit adds to its file."""

    @cached_property
    def _own_rows(self) -> tuple[Array, ...]:
        return tuple(map(frozen, self._assess(self.table)))

    @property
    def estimate(self) -> Params:
        """`weights` and `params` in one dict."""
        return {"weights": self.weights} | self.params

    @property
    def data(self) -> pd.DataFrame:
        """The fitted rows, of shape (n_rows, n_columns)."""
        return self.table.frame()

    @property
    def labels(self) -> Array:
        """Each fitted row's component, of shape (n_rows,)."""
        return self._own_rows[0]

    @property
    def memberships(self) -> Array:
        """Each fitted row's probability of each component, of shape (n_rows, n_components)."""
        return self._own_rows[1]

    @property
    def uncertainty(self) -> Array:
        """The probability that each row's label is wrong, of shape (n_rows,)."""
        return 1 - np.take_along_axis(self.memberships, self.labels[:, None], axis=1)[:, 0]

    def predict(self, data: Any) -> Any:
        """Label new rows, by the fit's own rule of allocation.

        Parameters
        ----------
        data : DataFrame, array or Dask collection of shape (n_rows, n_columns)
            Named columns are matched by name, and others are ignored.

        Returns
        -------
        array of shape (n_rows,)
            A lazy Dask array if `data` is a Dask collection.
        """
        return self._on_rows(data, 0)

    def predict_proba(self, data: Any) -> Any:
        """Memberships of new rows, of shape (n_rows, n_components). `data` is as for `predict`."""
        return self._on_rows(data, 1)

    def score_samples(self, data: Any) -> Any:
        """Log density of new rows, of shape (n_rows,). `data` is as for `predict`."""
        return self._on_rows(data, 2)

    def _on_rows(self, data: Any, which: int) -> Any:
        if (
            not self.table.named
            and hasattr(data, "columns")
            and not set(self.table.columns) <= set(data.columns)
        ):
            data = data.values  # the fit has no names to match, so columns go by position
        if is_partitioned(data):
            function = self._without_rows()._picker(which)
            return Partitioned(
                self.model.family, data, partial(Observations, columns=self.table.columns)
            ).map(function, function(self.table.take(slice(1))))
        table = as_observations(data, self.table.columns)
        check_rows(table, self.model.family.kind)
        return self._assess(table)[which]

    def _without_rows(self) -> "Fit":
        """A copy light enough to send to workers."""
        return replace(self, table=self.table.take(np.arange(1)))

    def _picker(self, which: int) -> Callable[[Observations], Array]:
        return lambda table: self._assess(table)[which]

    def simulate(
        self, n_rows: int | None = None, *, return_labels: bool = False, random_seed: Seed = None
    ) -> Any:
        """Make new rows from the fit. Counts take their totals from the fitted rows.

        Parameters
        ----------
        n_rows : int, optional
            As many as were fitted, by default.
        return_labels : bool
            Also return each row's component.
        random_seed : int or Generator, optional

        Returns
        -------
        data : DataFrame of shape (n_rows, n_columns)
        labels : array of shape (n_rows,)
            Only with `return_labels`.
        """
        rng = np.random.default_rng(settle_seed(random_seed))
        n_rows = len(self.table) if n_rows is None else whole_number("n_rows", n_rows)
        params, chosen = self._components(n_rows, rng)
        values = self.model.family.simulate(
            params, chosen, rng, rng.choice(self.table.values.sum(axis=1), n_rows)
        )
        data = pd.DataFrame(values, columns=list(self.table.columns))
        return (data, chosen % self.model.n_components) if return_labels else data

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the fit, with its rows, to one netCDF file that `load` reads. A failure changes nothing.

        A file that bayesmix did not write is replaced only with `overwrite`.
        """
        groups, record = self._saved()
        record |= {"random_seed": self.random_seed}
        write_bytes(path, storage.encoded(self.model, self.table, groups, record), overwrite=overwrite)

    def _headline(self, how: str, n_rows: int) -> str:
        model = self.model
        rows, components = count(n_rows, "row"), count(model.n_components, f"{model.family.name} component")
        return " ".join([f"{how}: {components}, {rows}.", *self.table.notes])

    def _estimates(self) -> pd.DataFrame:
        """A row for each scalar in the weights and parameters, and a column for each component."""
        values = {"weights": self.weights} | self.params
        rows = {
            f"{name}[{', '.join(where)}]" if at else name: values[name][:, *at]
            for name, where, at in scalars(self)
        }
        return pd.DataFrame(rows).T.rename_axis(columns="component")


def scalars(fit: Fit) -> Iterator[parameters.Scalar]:
    """Each distinct number that describes a component: its parameter, its labels and its position."""
    return parameters.scalars(declared(fit.model, fit.table), labels_of(fit.model, fit.table))


def require_all_rows(fit: Fit) -> None:
    """Refuse a fit that holds only a subsample of the rows that it was fitted to."""
    if getattr(fit, "n_rows", len(fit.table)) != len(fit.table):
        raise DataError(
            "This fit was made on a Dask collection, and does not hold its rows. "
            "Use predict or predict_proba on the collection."
        )
