"""The package's one form of a data set: the rows, and all else that is known of them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Array, frozen, spread_evenly
from ..display import count
from ..errors import DataError, listing
from .censoring import Limits, Read, asked_limits, censored, read_cells, roughly_filled, smallest_positive
from .frames import as_frame, check_shape, is_partitioned, with_names
from .recipe import Recipe, Side, sides_of

_BY_ROW = ("values", "index", "limits", "labels", "weights", "design")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Observations:
    """The rows, and all else that is known of them. Wherever data is taken, a table means its observations.

    NaN is a missing cell. Text such as ``"<0.5"`` is a value under that limit, and ``"<LOD"`` or ``"bdl"``
    one under its column's limit. The last four options are names of the table's columns, which are then
    not fitted, or have a value for each row.

    Parameters
    ----------
    table : DataFrame, array or Dask collection of shape (n_rows, n_columns)
    columns : sequence of str, optional
        The columns to fit; all others by default. Naming them says that they are measurements, so none is
        taken for an ID, a code, a total or a covariate.
    detection_limits : optional
        Makes zeros and ``"n.d."`` values under a limit, in the table's unit. It is a number, a mapping from
        column to number, or an array of shape (n_columns,) or (n_rows, n_columns). In place of a number,
        ``"smallest"`` or True takes a column's smallest positive value.
    known_labels : str or array of shape (n_rows,), optional
        The class of any of the rows. A blank is unknown.
    frequencies : str or array of shape (n_rows,), optional
        How many identical rows each stands for.
    sampling_weights : str or array of shape (n_rows,), optional
        A survey's weights, in any unit. They are scaled to add up to Kish's effective number of rows.
    covariates : str, sequence of str, or table of shape (n_rows, n_covariates), optional
        Numbers or categories that set each row's weights, by a multinomial logit.
    """

    values: Array  # NaN where a cell is missing or censored
    columns: tuple[str, ...]
    index: pd.Index
    limits: Array | None = None  # of the censored cells, and NaN elsewhere
    labels: Array | None = None  # each row's position among the classes, or -1
    weights: Array | None = None  # how many rows each counts for
    design: Array | None = None
    recipe: Recipe = Recipe()  # noqa: RUF009
    named: bool = True  # whether the columns came with names
    chosen: bool = False  # whether the user named the columns
    kind: str | None = None  # the kind of data whose checks the rows have passed
    notes: tuple[str, ...] = ()  # what those checks have to tell the user
    detection_limit: dict[str, float] | None = None  # what `replace_zeros` used, for new rows
    given: tuple[object, dict] | None = None  # the table and the options, while they are only a promise

    def __init__(
        self,
        table: object,
        *,
        columns: Sequence[Hashable] | None = None,
        detection_limits: Limits = None,
        known_labels: Side = None,
        frequencies: Side = None,
        sampling_weights: Side = None,
        covariates: Side = None,
    ) -> None:
        sides = {"known_labels": known_labels, "frequencies": frequencies}
        sides |= {"sampling_weights": sampling_weights, "covariates": covariates}
        if is_partitioned(table):
            vars(self)["given"] = (
                table,
                {"columns": columns, "detection_limits": detection_limits, "sides": sides},
            )
        else:
            vars(self).update(vars(observed(table, columns, detection_limits, sides)))

    def __repr__(self) -> str:
        if self.given:
            return "Observations of a Dask collection."
        return " ".join([f"{count(len(self), 'row')} of {listing(self.columns, 20)}.", *self._described()])

    @classmethod
    def _of(cls, **fields: object) -> "Observations":
        made = cls.__new__(cls)
        vars(made).update(fields)
        return made

    def _with(self, **changes: object) -> "Observations":
        return self._of(**{name: own for name, own in vars(self).items() if name != "_filled"} | changes)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> "Observations":
        """The rows at these positions."""
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        return self._with(**{name: value[rows] for name, value in by_row.items() if value is not None})

    @property
    def counted(self) -> Array:
        """How many rows each counts for, of shape (n_rows,)."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def incomplete(self) -> Array:
        """Which rows have a missing or a censored cell, of shape (n_rows,)."""
        return np.isnan(self.values).any(axis=1)

    @property
    def _plain(self) -> bool:
        """Whether all of the rows' values are known, and nothing else."""
        return (
            self.weights is None and self.design is None and self.labels is None and not self.incomplete.any()
        )

    @cached_property
    def _filled(self) -> Array:
        """The values, with rough numbers in their gaps."""
        return roughly_filled(self.values, self.limits, self.kind == "compositional")

    def _typical_rows(self, most: int = 100_000) -> Array:
        """Positions that stand for the table without weights: each row as often as it counts, up to `most`."""
        if self.weights is None:
            return spread_evenly(len(self), most)
        ends = self.weights.cumsum()
        n_rows = min(max(round(ends[-1]), int(np.count_nonzero(self.weights))), most)
        return ends.searchsorted((np.arange(n_rows) + 0.5) * ends[-1] / n_rows)

    def _typical(self) -> Array:
        """Complete values that stand for the table."""
        rows = self._typical_rows()
        return (self if np.array_equal(rows, np.arange(len(self))) else self.take(rows))._filled

    def _described(self) -> list[str]:
        """Sentences on the gaps, the labels and the weights."""
        said, recipe = [], self.recipe
        under = np.zeros(self.values.shape, bool) if self.limits is None else ~np.isnan(self.limits)
        for what, cells in (("missing", np.isnan(self.values) & ~under), ("under a detection limit", under)):
            if cells.any():
                verb = "is" if cells.sum() == 1 else "are"
                said.append(f"{count(int(cells.sum()), 'cell')} {verb} {what}, in {self.name_cells(cells)}.")
        if self.labels is not None:
            said.append(f"The class of {count(int((self.labels >= 0).sum()), 'row')} is known.")
        if recipe.weighting == "frequencies":
            said.append(f"By their frequencies, {len(self):,} rows count as {self.counted.sum():,.0f}.")
        elif recipe.weighting:
            said.append(f"By their sampling weights, {len(self):,} rows count as {self.counted.sum():,.1f}.")
        if recipe.covariates:
            said.append(f"The weights depend on {listing(own.name for own in recipe.covariates)}.")
        return said

    def frame(self) -> pd.DataFrame:
        """The values as a DataFrame of shape (n_rows, n_columns), with NaN in their gaps."""
        return pd.DataFrame(self.values, index=self.index, columns=list(self.columns))

    def name_rows(self, mask: Array) -> str:
        """``row 3`` or ``rows 3, 7``, by the user's own row names."""
        return ("row " if mask.sum() == 1 else "rows ") + listing(self.index[mask])

    def name_cells(self, mask: Array) -> str:
        """The rows and columns in which `mask` (n_rows, n_columns) is set."""
        names = [name for name, hit in zip(self.columns, mask.any(axis=0)) if hit]
        return f"{self.name_rows(mask.any(axis=1))} (column{'s' * (len(names) > 1)} {listing(names)})"


def observed(
    table: object,
    columns: Sequence[Hashable] | None,
    detection_limits: Limits,
    sides: Mapping[str, Side],
    recipe: Recipe | None = None,
) -> Observations:
    """The observations in a table, by a `recipe` that is learnt from it unless it is given."""
    frame, named = with_names(as_frame(table))
    beside = sides_of(frame, sides, by_name=isinstance(table, pd.DataFrame | pd.Series))
    frame = _fitted_columns(frame, columns, named, beside.taken)
    check_shape(frame)
    read = read_cells(frame)
    names, fallback = list(frame.columns), _fallback_limits(read)
    given, asked = asked_limits(detection_limits, frame, smallest_positive(read.values))
    if recipe is None:
        by_column = np.fmax.reduce(np.atleast_2d(given), axis=0)
        recipe = Recipe(
            {name: float(limit) for name, limit in zip(names, by_column) if not np.isnan(limit)},
            {name: float(limit) for name, limit in zip(names, fallback) if not np.isnan(limit)},
            **beside.learnt(),  # type: ignore[arg-type]
        )
    fallback = np.array([recipe.fallback_limits.get(name, limit) for name, limit in zip(names, fallback)])
    limits = censored(read, frame, given, asked, fallback)
    values = read.values if limits is None else np.where(np.isnan(limits), read.values, np.nan)
    made = Observations._of(
        values=frozen(values),
        columns=tuple(names),
        index=frame.index,
        limits=limits,
        recipe=recipe,
        named=named,
        chosen=columns is not None,
        **beside.arrays(recipe),
    )
    if np.isinf(values).any():
        raise DataError(
            f"Infinite values in {made.name_cells(np.isinf(values))}. Correct them, or make them NaN."
        )
    replaced = frame.attrs.get("detection_limit")
    return made._with(detection_limit={n: replaced[n] for n in names if n in replaced}) if replaced else made


def _fallback_limits(read: Read) -> Array:
    """For a column with cells such as "<LOD": the largest limit that it states, or else its least value."""
    if read.stated is None or read.below is None:
        return np.full(read.values.shape[1], np.nan)
    stated = np.fmax.reduce(read.stated, axis=0)
    return np.where(np.isnan(stated) & read.below.any(axis=0), smallest_positive(read.values), stated)


def _fitted_columns(
    frame: pd.DataFrame, columns: Sequence[Hashable] | None, named: bool, taken: list[str]
) -> pd.DataFrame:
    if columns is None:
        return frame.drop(columns=[name for name in taken if name in frame])
    listed = [columns] if isinstance(columns, str) else list(columns)
    names = [f"x{name}" if not named and not isinstance(name, str) else str(name) for name in listed]
    lacking = [name for name in names if name not in frame.columns]
    if lacking and not named and len(names) == frame.shape[1]:  # an array is given its names
        return frame.set_axis(names, axis=1)
    if lacking:
        raise DataError(
            f"The data lack the column {listing(lacking)}. They have {listing(frame.columns, 20)}."
        )
    return frame[[name for name in names if name not in taken]]


def as_observations(data: object) -> Observations:
    """`data` itself, or a plain table's observations. Either way the rows must be in memory."""
    table = data if isinstance(data, Observations) else Observations(data)
    if table.given:
        raise DataError(
            "Only fit, predict and sample(method='laplace') take Dask collections. Pass rows that fit in memory."
        )
    return table


def is_lazy(data: object) -> bool:
    """Whether `data` is a Dask collection, or the observations in one."""
    return is_partitioned(data) or (isinstance(data, Observations) and data.given is not None)


def joined(tables: Sequence[Observations]) -> Observations:
    """The rows of tables that are otherwise alike, one after another."""
    first = tables[0]
    if any(table.limits is not None for table in tables):
        tables = [own if own.limits is not None else own._with(limits=own.values * np.nan) for own in tables]
    names = [name for name in _BY_ROW if name != "index" and getattr(tables[0], name) is not None]
    arrays = {name: np.concatenate([getattr(table, name) for table in tables]) for name in names}
    return first._with(index=first.index.append([table.index for table in tables[1:]]), **arrays)
