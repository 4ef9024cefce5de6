"""What a point fit and a posterior fit have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import parameters, storage
from ..arrays import Array, Params, Seed, frozen
from ..data.frames import as_frame
from ..data.new_rows import like
from ..data.observations import Observations, as_observations, is_lazy
from ..display import Printable, Section, count
from ..errors import DataError, settle_seed, whole_number
from ..mixing import mixing_for
from ..mixture import Mixture, declared, labels_of
from ..outputs import write_bytes
from ..partitioned import Partitioned
from ..storage import Record
from .doubts import without_own_label
from .imputing import as_given, filled

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printable):
    """A fitted mixture. Components are numbered from 0: any named classes, then by falling weight.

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
    all_rows: bool = field(default=True, kw_only=True)  # False if Dask holds them, and `table` is a sample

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

    def predict(self, data: object) -> Any:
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

    def predict_proba(self, data: object) -> Any:
        """Memberships of new rows, of shape (n_rows, n_components). `data` is as for `predict`."""
        return self._on_rows(data, 1)

    def score_samples(self, data: object) -> Any:
        """Log density of new rows, of shape (n_rows,). `data` is as for `predict`."""
        return self._on_rows(data, 2)

    def _on_rows(self, data: object, which: int) -> Any:
        return self._by_row(
            data, self._without_rows()._picker(which) if is_lazy(data) else self._picker(which)
        )

    def _by_row(self, data: object, function: Callable[[Observations], Array]) -> Any:
        """`function` of new rows, now or, for a Dask collection, lazily."""
        if not is_lazy(data):
            return function(like(self.table, data))
        first = self.table.take(slice(1))
        collection = data.given[0] if isinstance(data, Observations) and data.given else data
        return Partitioned(self.model.family, collection, partial(like, first)).map(function, function(first))

    @property
    def component_names(self) -> list[str]:
        """The named classes and then ``new 1``, ``new 2``, ...; or, with no known labels, the numbers."""
        classes, n_components = self.table.recipe.classes, self.model.n_components
        if not classes:
            return [str(k) for k in range(n_components)]
        return [*classes, *(f"new {k + 1}" for k in range(n_components - len(classes)))]

    @cached_property
    def doubted_labels(self) -> pd.DataFrame:
        """The labelled rows that the model puts elsewhere when their own label is left out, surest first.

        It has each one's ``label``, the ``likelier`` class, and the ``probability`` of that.
        """
        given, names = self.table.labels, np.array(self.component_names)
        if given is None:
            return pd.DataFrame(columns=["label", "likelier", "probability"])
        memberships = without_own_label(self.model, self.table, self.estimate)
        likeliest = memberships.argmax(axis=1)
        columns = {
            "label": names[given],
            "likelier": names[likeliest],
            "probability": memberships.max(axis=1),
        }
        doubted = pd.DataFrame(columns, self.table.index)[(given >= 0) & (likeliest != given)]
        return doubted.sort_values("probability", ascending=False)

    def _estimates_for(self, most: int) -> list[Params]:
        """Estimates to average over: the fit's own, or up to `most` draws."""
        return [self.estimate]

    def weights_at(self, covariates: object) -> Array:
        """The weights of rows with these covariates; for a posterior, their mean.

        Parameters
        ----------
        covariates : DataFrame or mapping from name to values, or array of shape (n_rows, n_covariates)

        Returns
        -------
        array of shape (n_rows, n_components)
        """
        return self._weights_at(covariates).mean(axis=0)

    def _weights_at(self, covariates: object, most: int = 1000) -> Array:
        """The same for each of up to `most` estimates, (n_estimates, n_rows, n_components)."""
        names = [own.name for own in self.table.recipe.covariates]
        if isinstance(covariates, Mapping):
            covariates = pd.DataFrame(
                dict(zip(covariates, np.broadcast_arrays(*map(np.atleast_1d, covariates.values()))))
            )
        frame = as_frame(covariates).rename(columns=str)
        if not isinstance(covariates, pd.DataFrame) and frame.shape[1] == len(names):
            frame.columns = names
        design, mixing = self.table.recipe.design(frame), mixing_for(self.table)
        weights = np.exp([mixing.log_weights(design, own) for own in self._estimates_for(most)]).mT
        return np.broadcast_to(weights, (len(weights), len(frame), self.model.n_components))

    def impute(self, data: object = None) -> pd.DataFrame:
        """The table in its own units, with only its gaps filled in. A censored cell stays under its limit.

        A gap gets its mean given the rest of the row: for a composition, in logs. For a t it is the mean
        under the weights that EM gives the rows, which exists for any nu.

        Parameters
        ----------
        data : DataFrame or array of shape (n_rows, n_columns), optional
            The fitted rows by default.

        Returns
        -------
        DataFrame of shape (n_rows, n_columns)
        """
        table = self._rows_or(data)
        return as_given(filled(self.model.family, table, self._estimates_for(200), None), table, data)

    def _rows_or(self, data: object) -> Observations:
        """New rows, or else the fitted ones."""
        if data is None:
            require_all_rows(self)
            return self.table
        if is_lazy(data):
            as_observations(data)  # says why not
        return like(self.table, data)

    def _remarks(self) -> list[Section]:
        """What is printed about the known labels."""
        if self.table.labels is None or not self.all_rows or self.doubted_labels.empty:
            return []
        doubted = count(len(self.doubted_labels), "labelled row")
        return [
            f"Without its own label, each of {doubted} would be put elsewhere:",
            self.doubted_labels.head(10),
        ]

    def _without_rows(self) -> "Fit":
        """A copy light enough to send to workers."""
        return replace(self, table=self.table.take(slice(1)))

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
            params, chosen, rng, rng.choice(self.table.values.sum(axis=1)[self.table._typical_rows()], n_rows)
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
        table = pd.DataFrame(rows).T
        if self.table.recipe.classes:
            table.columns = self.component_names
        return table.rename_axis(columns="component")


def scalars(fit: Fit) -> Iterator[parameters.Scalar]:
    """Each distinct number that describes a component: its parameter, its labels and its position."""
    return parameters.scalars(declared(fit.model, fit.table), labels_of(fit.model, fit.table))


def require_all_rows(fit: Fit) -> None:
    """Refuse a fit that holds only a subsample of the rows that it was fitted to."""
    if not fit.all_rows:
        raise DataError(
            "This fit was made on a Dask collection, and does not hold its rows. "
            "Use predict or predict_proba on the collection."
        )
