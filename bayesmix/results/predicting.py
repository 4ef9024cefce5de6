"""What a fit says of new rows."""

from abc import ABC, abstractmethod

from ..arrays import Array
from ..data.new_rows import like
from ..data.observations import Observations, is_lazy
from ..model.dask_blocks import Collection, for_predicting
from ..model.mixture import Mixture
from .typicality import Judge


class Predicting(ABC):
    """The members of a fit that label and score new rows, in memory or on Dask."""

    model: Mixture
    table: Observations

    @abstractmethod
    def _assess(self, table: Observations) -> tuple[Array, Array, Array]:
        """Labels (n,), memberships (n, n_components) and log densities (n,) of checked rows."""

    @property
    @abstractmethod
    def _judge(self) -> Judge:
        """The judge of whether rows belong to any cluster."""

    @abstractmethod
    def _without_rows(self) -> "Predicting":
        """Return a copy that is light enough to send to workers."""

    def _checked_rows(self, data: object) -> Observations:
        """New rows, read as the fitted ones were."""
        table = like(self.table, data)
        self.model.family.check_range(table)
        return table

    def predict(self, data: object) -> Array | Collection:
        """Label new rows, by the fit's own rule of allocation. It warns if most of them fit no cluster.

        Parameters
        ----------
        data : DataFrame, array or Dask collection of shape (n_rows, n_columns)
            Named columns are matched by name, and others are ignored. Under a fit of rows in sequence they need
            their order, and are sequences of their own, in which later rows inform earlier ones.

        Returns
        -------
        array of shape (n_rows,)
            A lazy Dask array if `data` is a Dask collection.
        """
        if is_lazy(data):
            return self._on_rows(data, 0)
        table = self._checked_rows(data)
        self._judge.warn_if_alien(table)
        return self._assess(table)[0]

    def predict_proba(self, data: object) -> Array | Collection:
        """Memberships of new rows, of shape (n_rows, n_components). `data` is as for `predict`."""
        return self._on_rows(data, 1)

    def score_samples(self, data: object) -> Array | Collection:
        """Log density of new rows, of shape (n_rows,); in sequence, given those before. `data` is as for `predict`."""
        return self._on_rows(data, 2)

    def _on_rows(self, data: object, which: int) -> Array | Collection:
        """Return one of the three results of `_assess` for new rows: now or, for a Dask collection, lazily."""
        if not is_lazy(data):
            return self._assess(self._checked_rows(data))[which]
        light = self._without_rows()

        def assessed(table: Observations) -> Array:
            return light._assess(table)[which]

        example = assessed(self.table.take(slice(1)))
        return for_predicting(self.model.family, self.table, data).map(assessed, example)
