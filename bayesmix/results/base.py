"""What a point fit and a posterior fit have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import parameters
from ..arrays import Array, Params, Seed, frozen
from ..data.compositions import closed
from ..data.observations import Observations, as_observations, evenly_spaced, is_lazy
from ..data.tally import members
from ..display import Printable
from ..draws.empty import FEWEST_ROWS, empty_components
from ..effort import PROFILE_DRAWS
from ..errors import DataError, settle_seed, whole_number
from ..families.base import Support
from ..io import saved_fits
from ..io.saved_fits import Record
from ..io.writing import write_bytes
from ..mixing.choosing import mixing_for
from ..model.estimate import Estimate
from ..model.mixture import Mixture, component_keys, declared, labels_of
from .imputing import as_given, filled
from .known import doubted_labels, weights_at
from .predicting import Predicting
from .profiles import Profiles
from .profiling import Assignment, profiles_of
from .refitting import Components, refitted
from .sequences import InSequence
from .typicality import Judge, odd_rows

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printable, Predicting, InSequence):
    """A fitted mixture. Components are numbered from 0: any named classes, then by falling weight.

    Attributes
    ----------
    model : Mixture
    weights : array of shape (n_components,)
    params : dict from name to array of shape (n_components, ...)
    random_seed : int
        The seed that reproduces the fit, whether or not one was given.
    rounded_columns : tuple of str
        The columns whose rounding the fit had to allow for, since a component would be narrower than that.
    """

    model: Mixture
    table: Observations
    weights: Array
    params: Params
    random_seed: int
    all_rows: bool = field(default=True, kw_only=True)  # False if Dask holds them, and `table` is a sample
    rounded_columns: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        for array in (self.weights, *self.params.values()):
            frozen(array)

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
        require_all_rows(self)
        return tuple(map(frozen, self._assess(self.table)))

    @property
    def estimate(self) -> Params:
        """`weights` and `params` in one dict."""
        return {"weights": self.weights} | self.params

    @property
    def _draws(self) -> Params:
        return {name: value[None] for name, value in self.estimate.items()}

    @property
    def _estimate(self) -> Estimate:
        return Estimate.of(self.model.family, self.estimate)

    @property
    def data(self) -> pd.DataFrame:
        """The fitted rows, of shape (n_rows, n_columns)."""
        return self.table.frame()

    @property
    def labels(self) -> Array:
        """Each fitted row's component, of shape (n_rows,). For rows in sequence, later rows count too."""
        return self._own_rows[0]

    @property
    def memberships(self) -> Array:
        """Each fitted row's probability of each component, of shape (n_rows, n_components).

        For rows in sequence these use the whole sequence, later rows included. `filtered` uses only the past.
        """
        return self._own_rows[1]

    @property
    def uncertainty(self) -> Array:
        """The probability that each row's label is wrong, of shape (n_rows,).

        A point fit takes its estimates as exact here. `bootstrap` allows for their error.
        """
        return 1 - np.take_along_axis(self.memberships, self.labels[:, None], axis=1)[:, 0]

    @property
    def component_names(self) -> list[str]:
        """The model's names; or the known classes and then ``new 1``, ``new 2``, ...; or else the numbers."""
        return list(map(str, component_keys(self.model, self.table)))

    @property
    def _named(self) -> bool:
        """Whether the components have names, and not only numbers."""
        return bool(self.model.names or self.table.recipe.classes)

    @property
    def _clusters(self) -> pd.Index:
        """What tables are indexed by: the names if there are any, and else the labels."""
        return pd.Index(component_keys(self.model, self.table), name="cluster")

    @cached_property
    def _sizes(self) -> Array:
        """How many rows each cluster holds, (n_components,)."""
        return np.bincount(self.labels, members(self.table), self.model.n_components)

    @cached_property
    def doubted_labels(self) -> pd.DataFrame:
        """The labelled rows that the model puts elsewhere when their own label is left out, surest first.

        It has each one's ``label``, the ``likelier`` class, the ``probability`` of that, and any
        ``frequency``.
        """
        return doubted_labels(self.model, self.table, self._estimate, self.component_names)

    def _estimates_for(self, most: int) -> list[Estimate]:
        """Estimates to average over: the fit's own, or up to `most` draws."""
        return [self._estimate]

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
        """Return the weights (n_estimates, n_rows, n_components) at these covariates, under up to `most` estimates."""
        return weights_at(self.table, self._estimates_for(most), covariates)

    def impute(self, data: object = None) -> pd.DataFrame:
        """The table in its own units, with only its gaps filled in. A censored cell stays under its limit.

        A gap gets its mean given the rest of the row: for a composition, in logs. For a t it is the mean
        under the weights that EM gives the rows, which exists for any nu. A category gets its likeliest level, and an
        event count its mean to the nearest whole number.

        Parameters
        ----------
        data : DataFrame or array of shape (n_rows, n_columns), optional
            The fitted rows by default.

        Returns
        -------
        DataFrame of shape (n_rows, n_columns)
        """
        table = self._rows_or(data)
        return as_given(filled(self.model.family, table, [self._estimate], None), table, data)

    def profiles(self, *, ci_prob: float = 0.89) -> Profiles:
        """Each cluster's centre and spread, and the columns that set it apart.

        Parts and counts are described by their shares of the total, and parts in several units in their own.
        A level is described by its probability. A posterior adds intervals that hold `ci_prob`.
        """
        check_ci_prob(ci_prob)
        family, draws = self.model.family, self._estimates_for(PROFILE_DRAWS)
        assignment = Assignment(self.labels, self.memberships) if self.all_rows else None
        return profiles_of(
            family, self.table, self._clusters, self._empty, self._estimate, draws, ci_prob, assignment
        )

    @cached_property
    def _empty(self) -> Array:
        """Which components (n_components,) are empty. A posterior has only their prior."""
        if not self.all_rows:
            return np.zeros(self.model.n_components, bool)
        return empty_components(self.table.counted @ self.memberships, self.memberships.T)

    def typicality(self, data: object = None) -> Array:
        """Each row's p-value for "it comes from one of the clusters", given its total and its gaps.

        It is the largest of the row's tail probabilities in the components, and allows for the error of the
        estimates. Known labels, covariates and the order play no part.

        Parameters
        ----------
        data : DataFrame or array of shape (n_rows, n_columns), optional
            New rows. By default the fitted ones, each judged by estimates that were made without it.

        Returns
        -------
        array of shape (n_rows,)
        """
        return self._own_typicality if data is None else self._judge.of_new(self._rows_or(data))

    @cached_property
    def _own_typicality(self) -> Array:
        return frozen(self._judge.of_fitted(self.memberships))

    @property
    def _odd_rows(self) -> Array:
        """The positions of the fitted rows that fit no cluster, the oddest first."""
        return odd_rows(self.typicality(), members(self.table))

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.model, self.table, self._estimated_components(), self.random_seed)

    @property
    def _rounded(self) -> tuple[int, ...]:
        """The positions of the `rounded_columns`."""
        return tuple(map(self.table.columns.index, self.rounded_columns))

    def _estimated_components(self) -> Components:
        """The components as a point method estimates them, since it is the error of those that is known."""
        if not self.all_rows:  # the sample may lack a cluster, so nothing is estimated from it
            sizes = self.weights * self._implied_rows()
            numbers = np.flatnonzero(sizes >= FEWEST_ROWS)
            support = Support(sizes[numbers], np.zeros_like(numbers))
            return Components(parameters.take(self._estimate.components, numbers), support, numbers)
        numbers = np.arange(self.model.n_components)
        support = Support(self._shares * self.table.counted.sum(), np.zeros_like(numbers))
        near = Components(self._estimate.components, support, numbers, self._rounded)
        return refitted(self.model, self.table, self.memberships, near)

    @property
    def _shares(self) -> Array:
        """Each component's share of the fitted rows. A persistent chain's weights are its long-run shares instead."""
        persists = self.table.recipe.transitions == "persistent" and self.all_rows
        return self.memberships.mean(axis=0) if persists else self.weights

    def _implied_rows(self) -> float:
        """How many rows the drawn weights rest on, by a multinomial's variance. It is at least the table's."""
        variance = np.var([draw.weights for draw in self._estimates_for(PROFILE_DRAWS)], axis=0).sum()
        implied = self.weights @ (1 - self.weights) / variance if len(self.weights) > 1 else 0
        return float(max(implied, self.table.counted.sum()))

    def _rows_or(self, data: object) -> Observations:
        """New rows, or else the fitted ones."""
        if data is None:
            require_all_rows(self)
            return self.table
        if is_lazy(data):
            as_observations(data)  # says why not
        return self._checked_rows(data)

    def _without_rows(self) -> "Fit":
        """A copy light enough to send to workers."""
        return replace(self, table=self.table.take(slice(1)))

    def simulate(
        self, n_rows: int | None = None, *, return_labels: bool = False, random_seed: Seed = None
    ) -> pd.DataFrame | tuple[pd.DataFrame, Array]:
        """Make new rows from the fit. Counts take their totals from the fitted rows.

        Parameters
        ----------
        n_rows : int, optional
            As many as were fitted, by default; rows in sequence then stand at the fitted rows' positions. Any other
            number of those is one sequence, at typical steps.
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
        places = (
            self.table._with(labels=None) if n_rows is None else evenly_spaced(whole_number("n_rows", n_rows))
        )
        n_rows, mixing = len(places), mixing_for(self.table)
        if mixing.independent:
            params, chosen = self._components(n_rows, rng)
        else:
            estimates = self._estimates_for(PROFILE_DRAWS)
            estimate = estimates[rng.integers(len(estimates))]
            unseen = np.zeros((self.model.n_components, n_rows))
            params, chosen = estimate.components, mixing.drawn_labels(unseen, places, estimate.mixing, rng)
        totals = rng.choice(self.table._totals[self.table._typical_rows()], n_rows)
        values = self.model.family.simulate(params, chosen, rng, totals)
        for part in self.table._parts:
            if part.scales:  # closed rows would be in no unit
                at = self.table._positions(part.columns)
                values[:, at] = closed(values[:, at]) * part.recipe.usual_sum
        data = self.table._framed(values, None)
        return (data, chosen % self.model.n_components) if return_labels else data

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the fit, with its rows, to one netCDF file that `load` reads. A failure changes nothing.

        A file that bayesmix did not write is replaced only with `overwrite`.
        """
        write_bytes(path, self._encoded(), overwrite=overwrite)

    def _encoded(self) -> bytes:
        """The content of its file."""
        groups, record = self._saved()
        record |= {"random_seed": self.random_seed, "rounded_columns": self.rounded_columns}
        return saved_fits.encoded(self.model, self.table, groups, record)


def scalars(fit: Fit) -> Iterator[parameters.Scalar]:
    """Each distinct number that describes a component: its parameter, its labels and its position."""
    return parameters.scalars(declared(fit.model, fit.table), labels_of(fit.model, fit.table))


def check_ci_prob(ci_prob: object) -> None:
    """Refuse anything but a probability for an interval to hold."""
    if not (isinstance(ci_prob, Real) and 0 < float(ci_prob) < 1):
        raise DataError(f"ci_prob must be between 0 and 1, not {ci_prob!r}.")


def require_all_rows(fit: Fit) -> None:
    """Refuse a fit that holds only a subsample of the rows that it was fitted to."""
    if not fit.all_rows:
        raise DataError(
            "This fit was made on a Dask collection, and does not hold its rows. "
            "Use predict or predict_proba on the collection."
        )
