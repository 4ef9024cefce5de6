"""Who adds up the blocks of rows: this process, or Dask's active scheduler."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..arrays import Array, Params
from ..data.checks import check_rows
from ..data.observations import Observations, as_observations
from ..errors import DataError
from ..families.base import Family
from ..parallel import one_blas_thread

BLOCK_ROWS = 4096

# Takes a prepared block and its position, which seeds the stochastic methods, and returns sums.
type BlockSums = Callable[[Any, tuple[int, int]], Params]


class Blocks(Protocol):
    """A table seen only through sums over its blocks."""

    n_rows: int

    def total(self, function: BlockSums) -> Params:
        """The sums that `function` gives, added over all blocks."""


def prepared_blocks(family: Family, values: Array) -> Iterator[Any]:
    """The rows in blocks small enough for the processor's cache."""
    return (family.prepare(values[start : start + BLOCK_ROWS]) for start in range(0, len(values), BLOCK_ROWS))


def _add(first: Params, second: Params) -> Params:
    return {name: value + second[name] for name, value in first.items()}


class InMemory:
    """Blocks prepared once and kept."""

    def __init__(self, family: Family, values: Array) -> None:
        self.n_rows = len(values)
        self.blocks = list(prepared_blocks(family, values))

    def total(self, function: BlockSums) -> Params:
        """The sums that `function` gives, added over all blocks."""
        return reduce(_add, (function(rows, (0, i)) for i, rows in enumerate(self.blocks)))


def import_dask() -> Any:
    """The dask module, or a message that says how to get it."""
    try:
        import dask.array
    except ImportError:
        raise DataError(
            'Dask is an extra. Install it from the checkout with: pip install ".[dask]"'
        ) from None
    return dask


class Partitioned:
    """A Dask array or DataFrame. Partitions are read again for each pass, so they need not fit in memory."""

    def __init__(self, family: Family, data: Any, columns: tuple[str, ...] | None = None) -> None:
        self.family, self.columns = family, columns
        self.dask = import_dask()
        if not hasattr(data, "dask") or data.ndim not in (1, 2):
            raise DataError("A partitioned table must be a Dask array or DataFrame of rows and columns.")
        if hasattr(data, "rechunk") and data.ndim == 2 and data.numblocks[1] > 1:
            data = data.rechunk({1: -1})
        parts = np.ravel(np.array(data.to_delayed(), dtype=object)).tolist()
        sizes = self.dask.compute(*map(self.dask.delayed(len), parts))
        self.n_rows = sum(sizes)
        if self.n_rows == 0:
            raise DataError("The table has no rows.")
        placed = zip(parts, accumulate(sizes, initial=0), sizes)
        self.parts, self.offsets, self.sizes = zip(*(entry for entry in placed if entry[2]))

    def _each(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        task = self.dask.delayed(_on_partition)
        call = self.dask.delayed(_Call(function, self.family, self.columns, args), traverse=False)
        return [task(call, part, offset) for part, offset in zip(self.parts, self.offsets)]

    def subsample(self, size: int, seed: int) -> Observations:
        """About `size` rows at random. Every row is checked on the way."""
        tables = self.dask.compute(*self._each(_draw_rows, size / self.n_rows, seed))
        index = pd.Index(np.concatenate([table.index for table in tables]))
        return tables[0]._with(values=np.concatenate([table.values for table in tables]), index=index)

    def total(self, function: BlockSums) -> Params:
        """The sums that `function` gives, added over all blocks."""
        return reduce(_add, self.dask.compute(*self._each(_sum_blocks, function)))

    def map(self, function: Callable[[Array], Array], like: Array) -> Any:
        """A lazy Dask array of `function` of each partition's values, with the type and width of `like`."""
        pieces = zip(self._each(_apply, function), self.sizes)
        array = self.dask.array
        return array.concatenate(
            [array.from_delayed(piece, (n, *like.shape[1:]), like.dtype) for piece, n in pieces]
        )


class _Call:
    """A function and its arguments, opaque so that Dask does not search them for collections."""

    def __init__(
        self, function: Callable[..., Any], family: Family, columns: Any, args: tuple[Any, ...]
    ) -> None:
        self.function, self.family, self.columns, self.args = function, family, columns, args


def _on_partition(call: _Call, part: Any, offset: int) -> Any:
    # Partitions often restart their index at zero, so rows go by their position in the whole table.
    frame = pd.DataFrame(part, copy=False).set_axis(pd.RangeIndex(offset, offset + len(part)))
    table = as_observations(frame, call.columns)
    check_rows(table, call.family.kind)
    with one_blas_thread():
        return call.function(call.family, table, *call.args)


def _draw_rows(family: Family, table: Observations, share: float, seed: int) -> Observations:
    return table.take(np.random.default_rng([seed, table.index[0]]).random(len(table)) < share)


def _sum_blocks(family: Family, table: Observations, function: BlockSums) -> Params:
    blocks = enumerate(prepared_blocks(family, table.values))
    with np.errstate(all="ignore"):
        return reduce(_add, (function(rows, (table.index[0], i)) for i, rows in blocks))


def _apply(family: Family, table: Observations, function: Callable[[Array], Array]) -> Array:
    return function(table.values)
