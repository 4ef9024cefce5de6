"""The partitions of the rows that a posterior draws, and their summaries."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ..arrays import Array, Params, Seed, frozen
from ..data.tally import copies
from ..draws import batches as over
from ..draws.tree import (
    fitted_draws,
)
from ..effort import BATCH_VALUES, SUMMARY_DRAWS
from ..errors import DataError
from ..model.blocks import Block
from ..partitions.losses import least_loss_partition
from ..partitions.relabelling import match_components
from .base import Fit, require_all_rows

MOST_SIMILARITY_ROWS = 5000


class DrawnPartitions(Fit):
    """The members of a posterior that describe which rows share a component."""

    @abstractmethod
    def _thinned(self, n_draws: int) -> xr.DataTree:
        """Return the tree with about `n_draws` draws in all its chains."""

    @abstractmethod
    def _rng(self, random_seed: Seed = None) -> np.random.Generator:
        """Return a generator with this seed, or else with the fit's own."""

    def _summary_draws(self) -> tuple[Block, Params]:
        require_all_rows(self)
        draws = fitted_draws(self.model, self.table, self._thinned(SUMMARY_DRAWS)["posterior"])
        return Block(self.model.family, self.table), draws

    def _summary_blocks(self) -> Iterator[Array]:
        """Memberships (n_draws_in_batch, n_components, n_rows), given which the rows' labels are independent."""
        if self.table.recipe.transitions == "none":
            return (memberships for memberships, _ in over.in_batches(*self._summary_draws()))
        batches = np.array_split(self.sampled_labels, 1 + self.sampled_labels.size // BATCH_VALUES)
        return (np.eye(self.model.n_components)[paths].mT for paths in batches if len(paths))

    @cached_property
    def sampled_labels(self) -> Array:
        """A partition drawn from each of up to 1,000 evenly spaced draws, of shape (n_draws, n_rows)."""
        return frozen(over.drawn_labels(*self._summary_draws(), self._rng()))

    def occupied(self) -> pd.Series:
        """The posterior probability of each number of components that hold at least one row."""
        rng, frequencies = self._rng(), (copies(self.table) * (self.table.counted > 0)).astype(np.int64)
        # Each copy of a row has a label of its own.
        sizes = [
            rng.multinomial(frequencies, block.mT.clip(0, 1)).sum(axis=1) for block in self._summary_blocks()
        ]
        counts = pd.Series(np.count_nonzero(np.concatenate(sizes), axis=1))
        shares = counts.value_counts(normalize=True).reindex(
            range(1, self.model.n_components + 1), fill_value=0.0
        )
        return shares.rename("probability").rename_axis("occupied")

    def similarity(self) -> Array:
        """The probability that two rows share a component, of shape (n_rows, n_rows), up to 5,000 rows."""
        n_rows = len(self.table)
        if n_rows > MOST_SIMILARITY_ROWS:
            raise DataError(
                f"A similarity matrix of {n_rows:,} rows would take "
                f"{8e-9 * n_rows**2:.1f} GB, and the limit is "
                f"{MOST_SIMILARITY_ROWS:,} rows. partition() and uncertainty work at any size."
            )
        total, n_draws = np.zeros((n_rows, n_rows)), 0
        for block in self._summary_blocks():
            flat = block.reshape(-1, n_rows)
            total += flat.T @ flat
            n_draws += len(block)
        np.fill_diagonal(total, n_draws)
        return np.minimum(total / n_draws, 1)

    def partition(self, loss: str = "vi") -> Array:
        """The partition of least expected loss, with at most `n_components` clusters.

        Parameters
        ----------
        loss : {"vi", "binder"}
            The variation of information, or the share of pairs of rows that are wrongly joined or parted.

        Returns
        -------
        array of shape (n_rows,)
            Each cluster is numbered as the component that it overlaps most.
        """
        labels = least_loss_partition(self.sampled_labels, loss, self._rng())
        return match_components(np.eye(self.model.n_components)[labels], self.memberships)[labels]
