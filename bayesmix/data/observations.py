"""The package's one form of a data set: the rows, and all else that is known of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, frozen, spread_evenly
from ..errors import DataError, listing

MAX_COLUMNS = 20_000
_BY_ROW = ("values", "index", "weights", "design")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Observations:
    """The rows to be fitted, accepted wherever data is. A plain table means ``Observations(table)``.

    Parameters
    ----------
    table : DataFrame or array of shape (n_rows, n_columns)
    columns : sequence of str, optional
        The columns to fit; all by default. Naming them says that they are measurements, so none is taken
        for an ID, a code, a total or a covariate.
    """

    values: Array
    columns: tuple[str, ...]
    index: pd.Index
    weights: Array | None = None  # how many rows each counts for
    design: Array | None = None
    named: bool = True  # whether the columns came with names
    chosen: bool = False  # whether the user named the columns
    kind: str | None = None  # the kind of data whose checks the rows have passed
    notes: tuple[str, ...] = ()  # what those checks have to tell the user
    detection_limit: dict[str, float] | None = None  # what `replace_zeros` used, for new rows

    def __init__(self, table: object, *, columns: Sequence[Hashable] | None = None) -> None:
        frame = _as_frame(table)
        named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
        frame = frame.set_axis([str(name) if named else f"x{name}" for name in frame.columns], axis=1)
        if columns is not None:
            names = [columns] if isinstance(columns, str) else columns
            frame = _match_columns(frame, [str(name) for name in names], named)
        _check_shape(frame)
        vars(self).update(
            values=frozen(_numbers(frame)),
            columns=tuple(frame.columns),
            index=frame.index,
            named=named,
            chosen=columns is not None,
        )
        if limits := frame.attrs.get("detection_limit"):
            vars(self)["detection_limit"] = {name: limits[name] for name in self.columns if name in limits}
        if not np.isfinite(self.values).all():
            missing = np.isnan(self.values)
            what, mask = ("Missing (NaN)", missing) if missing.any() else ("Infinite", np.isinf(self.values))
            raise DataError(f"{what} values in {self.name_cells(mask)}. Fill them in or remove those rows.")

    @classmethod
    def _of(cls, **fields: object) -> "Observations":
        made = cls.__new__(cls)
        vars(made).update(fields)
        return made

    def _with(self, **changes: object) -> "Observations":
        return self._of(**vars(self) | changes)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> "Observations":
        """The rows at these positions."""
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        return self._with(**{name: value[rows] for name, value in by_row.items() if value is not None})

    @property
    def plain(self) -> bool:
        """Whether nothing is known of the rows but all of their values."""
        return self.weights is None and self.design is None

    @property
    def counted(self) -> Array:
        """How many rows each counts for, of shape (n_rows,)."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def _typical(self, most: int = 100_000) -> Array:
        """Values that stand for the table without weights: each row as often as it counts, up to `most`."""
        if self.weights is None:
            return self.values[spread_evenly(len(self), most)] if len(self) > most else self.values
        ends = self.weights.cumsum()
        n_rows = min(max(round(ends[-1]), np.count_nonzero(self.weights)), most)
        return self.values[ends.searchsorted((np.arange(n_rows) + 0.5) * ends[-1] / n_rows)]

    def frame(self) -> pd.DataFrame:
        """The values as a DataFrame of shape (n_rows, n_columns)."""
        return pd.DataFrame(self.values, index=self.index, columns=list(self.columns))

    def name_rows(self, mask: Array) -> str:
        """``row 3`` or ``rows 3, 7``, by the user's own row names."""
        return ("row " if mask.sum() == 1 else "rows ") + listing(self.index[mask])

    def name_cells(self, mask: Array) -> str:
        """The rows and columns in which `mask` (n_rows, n_columns) is set."""
        names = [name for name, hit in zip(self.columns, mask.any(axis=0)) if hit]
        return f"{self.name_rows(mask.any(axis=1))} (column{'s' * (len(names) > 1)} {listing(names)})"


def as_observations(data: object, columns: Sequence[str] | None = None) -> Observations:
    """`data` itself, or a plain table's observations."""
    return data if isinstance(data, Observations) else Observations(data, columns=columns)


def joined(tables: Sequence[Observations]) -> Observations:
    """The rows of tables that are otherwise alike, one after another."""
    first = tables[0]
    names = [name for name in _BY_ROW if name != "index" and getattr(first, name) is not None]
    arrays = {name: np.concatenate([getattr(table, name) for table in tables]) for name in names}
    return first._with(index=first.index.append([table.index for table in tables[1:]]), **arrays)


def _check_shape(frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise DataError(f"More than one column is called {listing(repeated)}. Give each its own name.")
    if 0 in frame.shape:
        raise DataError(f"The table has no {'rows' if len(frame) == 0 else 'columns'}.")
    if frame.shape[1] > MAX_COLUMNS:
        raise DataError(
            f"The table has {frame.shape[1]:,} columns and the limit is {MAX_COLUMNS:,}. "
            "If the samples are in columns, transpose it."
        )


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    if is_partitioned(data):
        raise DataError("Only fit and predict take Dask collections. Pass rows that fit in memory.")
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        raise DataError("The rows differ in length. Give every row one value per column.") from None
    if array.ndim not in (1, 2):
        given = f"an array of shape {array.shape}" if array.ndim else f"a {type(data).__name__}"
        raise DataError(f"Data must be a table of rows and columns, not {given}. For files, use read_table.")
    return pd.DataFrame(array, columns=getattr(data, "columns", None), copy=False)


def _match_columns(frame: pd.DataFrame, columns: list[str], named: bool) -> pd.DataFrame:
    if not named:
        if frame.shape[1] != len(columns):
            raise DataError(f"The fit has {len(columns)} columns ({listing(columns)}), not {frame.shape[1]}.")
        return frame.set_axis(columns, axis=1)
    if missing := [name for name in columns if name not in frame.columns]:
        raise DataError(f"The data lack the fitted column{'s' * (len(missing) > 1)} {listing(missing)}.")
    return frame[columns]


def _numbers(frame: pd.DataFrame) -> Array:
    for name in frame.columns[[dtype.kind not in "fiub" for dtype in frame.dtypes]]:
        column = frame[name]
        if column.dtype.kind in "mMc":
            raise DataError(f"Column {name!r} holds {column.dtype} values, not real numbers. Leave it out.")
        text = column[pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()]
        if len(text):
            raise DataError(
                f"Column {name!r} holds text, such as {text.iloc[0]!r} in row {listing(text.index[:1])}. "
                "Leave the column out, or put numbers in those cells."
            )
    return np.array(frame.to_numpy(dtype=float, na_value=np.nan), order="C")


def is_partitioned(data: Any) -> bool:
    """Whether `data` is a Dask collection, found without importing Dask."""
    return hasattr(data, "to_delayed")
