"""The cases that LOO leaves out, and their log-likelihoods under each draw."""

from functools import cached_property

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from ..arrays import Array
from ..data.observations import Observations
from ..errors import DataError
from ..model.blocks import Block
from ..model.mixture import Mixture
from .batches import held_out
from .tree import MOST_VALUES, OBSERVED, SAMPLE_DIMS, coords_of, fitted_draws, group

_MOST_CASES = MOST_VALUES // 20


def cases_of(table: Observations) -> Array:
    """The position of the row behind each case. A row of frequency 3 is three cases."""
    if table.recipe.weighting != "frequencies":
        return np.flatnonzero(table.counted)
    if table.counted.sum() > _MOST_CASES:
        raise DataError(f"LOO takes up to {_MOST_CASES:,} rows, counted by their frequencies. Use BIC.")
    return np.repeat(np.arange(len(table)), table.counted.astype(int))


class _Pointwise(BackendArray):
    """The log-likelihoods (n_chains, n_draws, n_rows) of a table's rows, which are worked out when they are read."""

    def __init__(self, model: Mixture, table: Observations, posterior: xr.Dataset) -> None:
        self.model, self.table, self.posterior = model, table, posterior
        self.shape, self.dtype = (*(posterior.sizes[dim] for dim in SAMPLE_DIMS), len(table)), np.dtype(float)

    @cached_property
    def _values(self) -> Array:
        draws = fitted_draws(self.model, self.table, self.posterior)
        values = held_out(Block(self.model.family, self.table), draws).reshape(self.shape)
        return values * self.table.counted if self.table.recipe.weighting == "sampling_weights" else values

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self._values.__getitem__)


def with_pointwise(model: Mixture, cases: Observations, tree: xr.DataTree) -> xr.DataTree:
    """The `tree`, to which a ``log_likelihood`` group for these cases is added. It is filled when it is first read."""
    posterior = tree["posterior"].to_dataset()
    pointwise = indexing.LazilyIndexedArray(_Pointwise(model, cases, posterior))
    coords = coords_of(model, cases) | {dim: posterior[dim].values for dim in SAMPLE_DIMS}
    tree["log_likelihood"] = group({OBSERVED: ((*SAMPLE_DIMS, "row"), pointwise)}, coords)
    return tree.drop_nodes("observed_data") if cases.weights is not None else tree
