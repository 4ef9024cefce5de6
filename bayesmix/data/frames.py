"""Whatever a user gives as a table, as a DataFrame with named columns."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import DataError, listing

MAX_COLUMNS = 20_000  # a wider table is most likely transposed


def is_partitioned(data: object) -> bool:
    """Whether `data` is a Dask collection, found without importing Dask."""
    return hasattr(data, "to_delayed") and not isinstance(data, pd.DataFrame | pd.Series)


def as_frame(data: object) -> pd.DataFrame:
    """A DataFrame, from itself, a Series, an Arrow table, an array or nested lists."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.to_pandas()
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


def with_names(frame: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The frame with text for names, and whether it had any. Columns that are only counted become x0, x1, ..."""
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    return frame.set_axis([str(name) if named else f"x{name}" for name in frame.columns], axis=1), named


def refuse_repeated(names: pd.Index) -> None:
    """Refuse columns that cannot be told apart."""
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise DataError(f"More than one column is called {listing(repeated)}. Give each its own name.")


def check_shape(frame: pd.DataFrame) -> None:
    """Refuse a table that is empty or too wide, or whose columns cannot be told apart."""
    refuse_repeated(frame.columns)
    if 0 in frame.shape:
        raise DataError(f"The table has no {'rows' if len(frame) == 0 else 'columns'}.")
    if frame.shape[1] > MAX_COLUMNS:
        raise DataError(
            f"The table has {frame.shape[1]:,} columns and the limit is {MAX_COLUMNS:,}. "
            "If the samples are in columns, transpose it.",
        )
