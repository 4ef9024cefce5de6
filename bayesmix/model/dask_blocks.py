"""A table that Dask holds in partitions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.censoring import Limits, asked_limits, largest_stated, read_cells, smallest_positive
from ..data.checks import checked_rows
from ..data.choosing import fitted_columns
from ..data.frames import check_shape, with_names
from ..data.kinds import ColumnKinds, KindName, columns_with_levels
from ..data.levels import Levels
from ..data.mixed import apart, together
from ..data.new_rows import like
from ..data.observations import Observations, joined, observed
from ..data.order import Order, step_counts, steps_of
from ..data.recipe import Recipe, by_column, names_in, sides_of
from ..data.totals import with_total
from ..errors import DataError, listing
from ..families.base import Family
from ..mixing.markov import Persistent
from ..parallel import one_blas_thread
from .blocks import Block, blocks_of
from .mixture import Mixture, transitions_for

type Collection = Any  # a Dask array or DataFrame, or a delayed part of one

_COUNT = "bayesmix rows"


def import_dask() -> ModuleType:
    """The dask module, or a message that says how to get it."""
    try:
        import dask.array
    except ImportError:
        raise DataError(
            'Dask is an extra. Install it from the checkout with: pip install ".[dask]"'
        ) from None
    return dask


class Partitioned:
    """A Dask array or DataFrame. Partitions are read again for each pass, so they need not fit in memory.

    `read` makes the observations of one partition.
    """

    only = None  # no block is at hand

    def __init__(
        self, family: Family, data: Collection, read: Callable[[pd.DataFrame], Observations]
    ) -> None:
        self.family, self.read, self.dask = family, read, import_dask()
        if not hasattr(data, "dask") or data.ndim not in (1, 2):
            raise DataError("A partitioned table must be a Dask array or DataFrame of rows and columns.")
        if hasattr(data, "rechunk") and data.ndim == 2 and data.numblocks[1] > 1:
            data = data.rechunk({1: -1})
        parts = np.ravel(np.array(data.to_delayed(), dtype=object)).tolist()
        sizes = self.dask.compute(*map(self.dask.delayed(len), parts))
        self.length = sum(sizes)
        self.n_rows: float = self.length
        if self.length == 0:
            raise DataError("The table has no rows.")
        placed = zip(parts, accumulate(sizes, initial=0), sizes)
        self.parts, self.offsets, self.sizes = zip(*(entry for entry in placed if entry[2]))

    def _each(self, function: Callable[[Observations], object]) -> list[Collection]:
        task = self.dask.delayed(_on_partition)
        call = self.dask.delayed(_Call(function, self.read, self.family.kind), traverse=False)
        return [task(call, part, offset) for part, offset in zip(self.parts, self.offsets)]

    def subsample(self, size: int, seed: int) -> Observations:
        """About `size` rows at random. Every row is checked on the way."""
        return joined(self.dask.compute(*self._each(partial(_draw_rows, size / self.length, seed))))

    def reduce[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """What `function` gives for each block, combined in order."""
        return reduce(
            combine, self.dask.compute(*self._each(partial(_reduce, self.family, function, combine)))
        )

    def map(self, function: Callable[[Observations], Array], example: Array) -> Collection:
        """A lazy Dask array of `function` of each partition, with the type and width of `example`."""
        pieces = zip(self._each(function), self.sizes)
        array = self.dask.array
        return array.concatenate(
            [array.from_delayed(piece, (n, *example.shape[1:]), example.dtype) for piece, n in pieces]
        )


@dataclass
class _Call:
    """What is done to each partition, kept together so that it is sent to a worker once."""

    function: Callable[[Observations], object]
    read: Callable[[pd.DataFrame], Observations]
    kind: KindName


def _on_partition(call: _Call, part: Array | pd.DataFrame, offset: int) -> object:
    # Partitions often restart their index at zero, so rows go by their position in the whole table.
    table = call.read(pd.DataFrame(part, copy=False).set_axis(pd.RangeIndex(offset, offset + len(part))))
    table = checked_rows(table, call.kind)
    with one_blas_thread(), np.errstate(all="ignore"):
        return call.function(table)


def _draw_rows(share: float, seed: int, table: Observations) -> Observations:
    rng = np.random.default_rng([seed, table.index[0]])
    if table.positions is None:
        chosen = rng.random(len(table)) < share
    else:
        stretches = Persistent().subsample(table, math.ceil(share * len(table)), rng)
        chosen = table.index.isin(stretches.index)
    chosen[np.flatnonzero(table.incomplete)[:1]] = True  # so that the sample shows whether there are gaps
    return table.take(chosen)


def _reduce[T](
    family: Family, function: Callable[[Block], T], combine: Callable[[T, T], T], table: Observations
) -> T:
    return reduce(combine, map(function, blocks_of(family, table, table.index[0])))


def _promised(data: object) -> tuple[Collection, dict, float | None]:
    """A Dask collection, with the options and the total of the observations in it."""
    promised = data if isinstance(data, Observations) else Observations(data)
    assert promised.given is not None
    collection, options = promised.given
    sides = options["sides"]
    if any(
        not isinstance(value, bool | None) and names_in(option, value) is None
        for option, value in sides.items()
    ):
        raise DataError(
            "With a Dask collection, give labels, weights, covariates and the order as names of its columns."
        )
    if np.ndim(options["detection_limits"]) > 1:
        raise DataError("With a Dask collection, give a detection limit for each column, not for each cell.")
    return collection, options, promised.total


def holds_only_levels(data: object) -> bool:
    """Whether the columns to fit hold categories, going by the first rows of a Dask collection."""
    collection, options, _ = _promised(data)
    if not hasattr(collection, "columns"):
        return False
    head = collection.partitions[0].compute()
    frame = fitted_columns(
        with_names(head)[0], options["columns"], True, sides_of(head, options["sides"]).taken
    )
    return len(read_cells(frame, skip_categories=True).categories) == frame.shape[1]


def for_predicting(family: Family, fitted: Observations, data: object) -> Partitioned:
    """The partitions of a Dask collection or of its observations, read as the `fitted` rows were."""
    collection, options, total = _promised(data)
    limits, sides = options["detection_limits"], options["sides"]
    _refuse_changing_order(collection, "the results would be out of line with the rows")
    if (
        fitted.recipe.total is None and not fitted.recipe.wholes
    ):  # the rows serve only to tell a closed row's unit
        fitted = fitted.take(slice(1))
    blocks = Partitioned(family, collection, partial(like, fitted, limits=limits, total=total, sides=sides))
    if fitted.recipe.transitions != "none":
        _refuse_cut_sequences(blocks.dask.compute(*blocks._each(_sequences_of)))
    return blocks


def _sequence_names(of_rows: Array | None) -> list[str]:
    return [""] if of_rows is None else pd.unique(of_rows).tolist()


def _sequences_of(table: Observations) -> list[str]:
    return _sequence_names(table.sequences)


def _refuse_cut_sequences(names: Sequence[list[str]]) -> None:
    """From the `names` of the sequences in each partition."""
    every = pd.Index([name for partition in names for name in partition])
    if every.has_duplicates:
        cut = every[every.duplicated()].unique()
        raise DataError(
            f"Dask has cut {f'sequence {listing(cut)}' if any(cut) else 'the one sequence'} in two. Each partition "
            "must hold whole sequences: use shuffle(on=..., shuffle_method='tasks') with their column, or "
            "repartition(npartitions=1)."
        )


def _refuse_changing_order(collection: Collection, why_it_matters: str) -> None:
    """Dask's shuffles through the disk or the network hand over their rows as they happen to arrive."""
    if not hasattr(collection, "npartitions") or not hasattr(collection, "expr"):
        return
    steps = {type(step).__name__ for step in collection.expr.lower_completely().walk()}
    if steps & {"DiskShuffle", "P2PShuffle"}:
        raise DataError(
            f"These rows pass through a shuffle that can order them differently on each pass, and {why_it_matters}. "
            "Give shuffle_method='tasks' to the call that shuffles them: shuffle, merge, set_index or sort_values."
        )


def for_fitting(model: Mixture, data: object, size: int, seed: int) -> tuple[Partitioned, Observations]:
    """The partitions of a Dask collection or of its observations, and about `size` of the rows."""
    collection, options, total = _promised(data)
    columns, limits, sides = options["columns"], options["detection_limits"], options["sides"]
    if sides["order"] is True or (sides["sequences"] is not None and not sides["order"]):
        _refuse_changing_order(collection, "no column gives their order")
    kind = model.family.kind
    if columns is None and isinstance(kind, ColumnKinds) and hasattr(collection, "columns"):
        columns = [name for name in collection.columns if str(name) in kind.columns] or None
    read = partial(observed, columns=columns, detection_limits=None, sides=sides)
    blocks = Partitioned(model.family, collection, read)
    recipe, blocks.n_rows = _recipe(blocks, columns, limits, sides)
    recipe = replace(recipe, transitions=transitions_for(model, recipe))
    blocks.read = partial(read, recipe=recipe)
    sample = blocks.subsample(size, seed)._with(kind=None, total=total)
    groups = apart(sample, kind)
    if any(own.is_closed for _, own in groups):
        # From now on the partitions know the total, and so their remainders.
        parts = [with_total(part) if own.is_closed else part for part, own in groups]
        blocks.read = partial(
            read, recipe=replace(together(sample, kind, parts).recipe, levels=recipe.levels)
        )
    return blocks, sample


def _recipe(
    blocks: Partitioned, columns: Sequence[str] | None, limits: Limits, sides: dict
) -> tuple[Recipe, float]:
    """What must be learnt from all the rows, from a digest of each partition; and the rows that they count for."""
    task = blocks.dask.delayed(partial(_digest, columns, sides, blocks.family.kind))
    digests, smallest, stated, orders, answers = zip(*blocks.dask.compute(*map(task, blocks.parts)))
    digest, least = pd.concat(digests, ignore_index=True), pd.concat(smallest, axis=1).min(axis=1)
    counts, beside = digest.pop(_COUNT).to_numpy(float), sides_of(digest, _unordered(sides))
    names = list(least.index)
    recipe = Recipe(
        by_column(names, asked_limits(limits, least.to_frame().T, least.to_numpy())[0]),
        by_column(names, np.fmax.reduce(stated)),
        least=by_column(names, least.to_numpy()),
        levels={name: Levels.of(pd.concat([each[name] for each in answers])) for name in answers[0]},
        **beside.learnt(counts),  # type: ignore[arg-type]
    )
    if orders[0]:
        kinds, steps, sequences = zip(*orders)
        _refuse_cut_sequences(sequences)
        order = replace(kinds[0], **steps_of(pd.concat(steps).groupby(level=0).sum()))
        recipe = replace(recipe, order=order)
    weights = beside.arrays(recipe)["weights"]
    return recipe, float(counts.sum() if weights is None else counts @ weights)


def _unordered(sides: dict) -> dict:
    return sides | {"order": None, "sequences": None}


class _Digest(NamedTuple):
    """What one partition adds to the recipe."""

    beside: pd.DataFrame  # the different rows of the columns beside the values, counted
    least: pd.Series
    stated_limits: Array
    of_order: tuple[Order, pd.Series, list[str]] | None
    answers: dict[str, pd.Series]  # the different cells of each categorical column


def _digest(
    columns: Sequence[str] | None, sides: dict, kind: KindName, part: Array | pd.DataFrame
) -> _Digest:
    frame, named = with_names(pd.DataFrame(part))
    check_shape(frame)
    beside, taken = sides_of(frame, sides), list(dict.fromkeys(sides_of(frame, _unordered(sides)).taken))
    values, of_order = fitted_columns(frame, columns, named, beside.taken), None
    if beside.ordered:
        positions, names, order = beside.placed
        of_order = order, step_counts(positions, names), _sequence_names(names)
    wanted = columns_with_levels(kind, list(values))
    answers = {
        name: column.drop_duplicates()
        for name, column in values.items()
        if name in wanted or (not named and str(name).removeprefix("x") in wanted)
    }
    read, rows = (
        read_cells(values.assign(**dict.fromkeys(answers, np.nan))),
        pd.DataFrame({_COUNT: [len(frame)]}),
    )
    if taken:
        rows = frame[taken].value_counts(dropna=False).loc[lambda n: n > 0].rename(_COUNT).reset_index()
    least = pd.Series(smallest_positive(read.values), values.columns)
    return _Digest(rows, least, largest_stated(read), of_order, answers)
