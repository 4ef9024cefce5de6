"""What a fit says of rows in sequence."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..arrays import Array, Params, spread_evenly
from ..data.observations import Observations
from ..data.order import Order
from ..effort import PROFILE_DRAWS, SUMMARY_DRAWS
from ..errors import DataError, whole_number
from ..mixing.choosing import mixing_for
from ..mixing.markov import Markov, Persistent
from ..model.blocks import Block
from ..model.estimate import Estimate
from ..model.mixture import Mixture

NO_FORECAST = "LOO predicts each row from those on both sides of it, so it is no test of forecasting."
_MOST_STEPS = 10_000  # of a forecast
_AVERAGED_STEPS = 1000  # evenly spaced among the sorted steps


class InSequence(ABC):
    """The members of a fit that need ordered rows. A posterior's are averages over its draws."""

    model: Mixture
    table: Observations

    @property
    @abstractmethod
    def _own_rows(self) -> tuple[Array, ...]:
        """The fitted rows' labels and memberships."""

    @property
    @abstractmethod
    def _clusters(self) -> pd.Index:
        """What tables are indexed by."""

    @property
    @abstractmethod
    def _draws(self) -> Params:
        """The weights and parameters (n_draws, n_components, ...). A point fit is one draw."""

    @abstractmethod
    def _estimates_for(self, most: int) -> list[Estimate]:
        """Estimates to average over."""

    @abstractmethod
    def _rows_or(self, data: object) -> Observations:
        """New rows, or else the fitted ones."""

    @property
    def _order(self) -> Order:
        if self.table.recipe.order is None:
            raise DataError(
                "This fit's rows have no order. Give one in Observations(table, order=...), and fit again."
            )
        return self.table.recipe.order

    @property
    def _chain(self) -> Markov:
        """The mixing as a chain. That of independent rows is given `_never_kept` parameters."""
        mixing = mixing_for(self.table)
        return mixing if self._order and isinstance(mixing, Markov) else Persistent()

    def _at_each_estimate(self, table: Observations, most: int) -> Iterator[tuple[Array, Params]]:
        """Log densities (K, n_rows) of these rows, and the chain's parameters."""
        block = Block(self.model.family, table)
        return ((block.log_density(each), _never_kept(each.mixing)) for each in self._estimates_for(most))

    @property
    def transitions(self) -> Array:
        """The chance that a row of one cluster is followed, a typical step on, by a row of another.

        It has shape (n_components, n_components), and each row sums to one. The typical step is the median
        distance between neighbours.
        """
        return self._chain.matrix(_never_kept(self._draws)).mean(axis=0)

    @property
    def persistence(self) -> float:
        """From 0 for independent rows to 1 for labels that never change: the chance of keeping a label for a step.

        For a full matrix it is the mean of the eigenvalues other than 1, which is negative if labels alternate.
        """
        return float((np.trace(self.transitions) - 1) / max(self.model.n_components - 1, 1))

    @property
    def run_lengths(self) -> pd.Series:
        """How long a run of each cluster lasts on average, in the unit of the order. Dates give days.

        It is the mean step between the rows, over the mean chance that such a step leaves the cluster.
        """
        steps = self._steps
        leaving = self._chain.leaving(
            _never_kept(self._draws), steps[spread_evenly(len(steps), _AVERAGED_STEPS)]
        )
        with np.errstate(divide="ignore"):
            lengths = self._order.step * steps.mean() / leaving.mean(axis=0).clip(0)
        return pd.Series(lengths, self._clusters, name="run_length")

    @property
    def _steps(self) -> Array:
        """The distances between neighbours, in rising order and in typical steps."""
        order, distances = self._order, np.sort(self.table._links.distances)
        # The sample of a Dask collection also has gaps between its stretches, which are no steps of the table.
        return distances[(distances > 0) & (distances < 1.001 * order.most_step / order.step)]

    def filtered(self, data: object = None) -> Array:
        """Memberships that use only each row and those before it, of shape (n_rows, n_components).

        Parameters
        ----------
        data : Observations or DataFrame, optional
            Other sequences, with their order. By default the fitted rows, all of which went into the estimates.
        """
        mixing, table = self._chain, self._rows_or(data)
        if table.positions is None:  # the fit takes rows as independent, and asked for no order
            table = table._with(positions=np.arange(float(len(table))))
        found = self._at_each_estimate(table, SUMMARY_DRAWS)
        return _mean(mixing.filtered(log_density, table, params) for log_density, params in found).T

    def forecast(self, steps: int = 1) -> pd.DataFrame:
        """The probability of each cluster at each of so many typical `steps` after the last row.

        Returns
        -------
        DataFrame of shape (n_sequences * steps, n_components)
            Indexed by the position, after the sequence if the rows have those.
        """
        table, order, steps = self._rows_or(None), self._order, whole_number("steps", steps, 1, _MOST_STEPS)
        assert table.positions is not None
        rows, distances = table._links
        last = rows[np.append(distances[1:] == 0, True)]
        mixing = self._chain

        def ahead(log_density: Array, params: Params) -> Array:
            chances, matrix = [mixing.filtered(log_density, table, params).T[last]], mixing.matrix(params)
            for _ in range(steps):
                chances.append(chances[-1] @ matrix)
            return np.stack(chances[1:], axis=1).reshape(-1, len(matrix))

        chances = _mean(ahead(*each) for each in self._at_each_estimate(table, SUMMARY_DRAWS))
        # A full matrix moves from row to row, so among uneven steps its own is their mean.
        by_row = table.recipe.transitions == "full" and not order.is_even
        step = order.step * (self._steps.mean() if by_row else 1)
        index = order.shown((table.positions[last, None] + step * np.arange(1, steps + 1)).ravel())
        if table.sequences is not None:
            names = pd.Index(table.sequences[last].repeat(steps), name=order.sequences)
            index = pd.MultiIndex.from_arrays([names, index])
        return pd.DataFrame(chances, index, self._clusters)

    def path(self) -> Array:
        """The most probable labels of all the rows together, of shape (n_rows,), by Viterbi's algorithm.

        `labels` gives each row its own likeliest cluster, which gets more rows right but may switch more often. For a
        posterior, this is the path with the highest mean log probability.
        """
        mixing, table = self._chain, self._rows_or(None)
        log_density = _mean(log_density for log_density, _ in self._at_each_estimate(table, PROFILE_DRAWS))
        return mixing.best_path(log_density, table, mixing.chain(_never_kept(self._draws)).mean(axis=0))

    def zones(self) -> pd.DataFrame:
        """Each run of rows that have the same `labels`, in order.

        Returns
        -------
        DataFrame of shape (n_zones, 7), with the sequence first if the rows have those
            The ``cluster``; the positions of the ``first`` and ``last`` rows; the number of ``rows``; their mean
            ``probability`` of that cluster; and ``first_sure`` and ``last_sure``, the probabilities that a run of
            that cluster begins and ends at exactly those rows.
        """
        mixing, table, order = self._chain, self._rows_or(None), self._order
        assert table.positions is not None
        found = self._at_each_estimate(table, PROFILE_DRAWS)
        shares, stays = _mean(
            np.array(
                [
                    mixing.e_step(log_density.copy(), table, params)[0],
                    mixing.stays(log_density, table, params),
                ]
            )
            for log_density, params in found
        )
        rows, distances = table._links
        labels, memberships = (values[rows] for values in self._own_rows[:2])
        firsts = np.flatnonzero((distances == 0) | (np.diff(labels, prepend=-1) != 0))
        sizes = np.diff(firsts, append=len(rows))
        clusters, first, last = labels[firsts], rows[firsts], rows[firsts + sizes - 1]
        # After a sequence's last row comes a first, which never stays.
        after = rows[(firsts + sizes) % len(rows)]
        columns = {
            "cluster": self._clusters[clusters],
            "first": order.shown(table.positions[first]),
            "last": order.shown(table.positions[last]),
            "rows": sizes,
            "probability": np.add.reduceat(memberships[np.arange(len(rows)), labels], firsts) / sizes,
            "first_sure": (shares[clusters, first] - stays[clusters, first]).clip(0, 1),
            "last_sure": (shares[clusters, last] - stays[clusters, after]).clip(0, 1),
        }
        of_sequences = {} if table.sequences is None else {"sequence": table.sequences[first]}
        return pd.DataFrame(of_sequences | columns, pd.RangeIndex(1, len(firsts) + 1, name="zone"))

    def _on_the_chain(self) -> list[str]:
        """Sentences on how long the labels last."""
        if self.table.recipe.transitions == "none":
            return []
        order = self._order
        lasting = [f"{order.length(length)} for cluster {key}" for key, length in self.run_lengths.items()]
        words = [
            f"Neighbouring rows inform each other's labels (persistence {self.persistence:.2f} over a typical step). "
            f"The mean length of a run is {', '.join(lasting)}."
        ]
        if self.table.recipe.transitions == "full" and not order.is_even:
            words.append("The steps are uneven, but a full matrix counts each as one.")
        return words


def _never_kept(params: Params) -> Params:
    """With no persistence, unless they have one."""
    return {"persistence": np.zeros(params["weights"].shape)} | params


def _mean(arrays: Iterator[Array]) -> Array:
    """Without holding them all."""
    total, n_arrays = np.zeros(()), 0
    for array in arrays:
        total, n_arrays = total + array, n_arrays + 1
    return total / n_arrays
