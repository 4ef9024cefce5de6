"""Files whose columns have types of their own: Parquet, Stata and SPSS."""

import re
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ..data.cells import numbers_among
from ..data.page import STRING, Page, page_of
from ..errors import DataError, listing
from .options import Reading
from .sheet import Sheet, with_row_names

TYPED = {".parquet": "Parquet", ".pq": "Parquet", ".dta": "Stata", ".sav": "SPSS", ".zsav": "SPSS"}
_NUMBERS = ("integer", "floating", "decimal", "mixed-integer-float")
_NO_ANSWER = (
    r"(?i).*\b(missing|refus\w*|declined|skip\w*|unknown|know|inapplicable|n/?a|dk"
    r"|not? (answer\w*|response|applicable|asked|stated|ascertained|recorded|measured))\b"
)

type Labels = Mapping[str, Mapping[float, str]]  # of each column's values


def typed_sheet(file: Path, how: Reading) -> Sheet:
    """The file's table, with the types that the file gives its columns."""
    form = TYPED[file.suffix.lower()]
    if form == "SPSS" and not find_spec("pyreadstat"):
        raise DataError('SPSS files need an extra. Install it from the checkout with: pip install ".[spss]"')
    try:
        frame, labels = _read(file, form, how.encoding)
    except MemoryError:
        raise
    except Exception as error:  # each library has errors of its own
        raise DataError(f"{file.name} is not {form}, or is damaged ({error}). Save it again.") from None
    if frame.empty:
        raise DataError(f"{file.name} is empty.")
    frame, frame.attrs = frame.rename(columns=str), {}
    if frame.index.name is None and frame.index.dtype.kind in "iu":
        frame = with_row_names(frame, [], unnamed=False)
    sheet = Sheet(frame, [], how)
    for name, by_value in labels.items():
        if name in frame and frame[name].dtype.kind in "fiu":
            _label(sheet, name, by_value)
    sheet.numeric = [name for name, column in frame.items() if pd.api.types.infer_dtype(column) in _NUMBERS]
    return sheet


def _read(file: Path, form: str, encoding: str | None) -> tuple[pd.DataFrame, Labels]:
    """The table, in which a declared missing value is NaN, and the labels of its values."""
    if form == "Parquet":
        return pd.read_parquet(file, to_pandas_kwargs={"integer_object_nulls": True}), {}
    if form == "SPSS":
        frame = pd.read_spss(file, convert_categoricals=False, encoding=encoding)
        labels = frame.attrs["variable_value_labels"]
    else:
        # pandas' own conversion refuses a whole file for one repeated label, and mixes words with numbers.
        with pd.read_stata(file, iterator=True) as reader, warnings.catch_warnings(action="ignore"):
            frame, sets = reader.read(convert_categoricals=False), reader.value_labels()
            labels = {name: sets[used] for name, used in zip(frame, reader._lbllist) if used in sets}
    floats = frame.select_dtypes("float")
    whole = floats.columns[((floats % 1 == 0) & (floats.abs() < 2**53)).all()]
    frame[whole] = floats[whole].astype(int)  # SPSS keeps even an ID as a float
    text = frame.select_dtypes("str").columns
    frame[text] = frame[text].replace("", np.nan)  # as both packages write a missing string
    return frame, labels


def _label(sheet: Sheet, name: str, labels: Mapping[float, str]) -> None:
    """Make a column categories if all of its values have labels. Otherwise ask about those that may be no answer."""
    column, missing = sheet.frame[name], sheet.how.missing
    codes = numbers_among(missing)
    unwanted = [value for value, label in labels.items() if label in missing or value in codes]
    sheet.frame[name] = column = column.mask(column.isin(unwanted))
    values = np.unique(column.dropna())
    shown = {value: labels[value] for value in values if value in labels}
    if not shown:
        return
    if len(shown) == len(values):
        sheet.frame[name] = pd.Categorical(
            column.map(shown), list(dict.fromkeys(shown.values())), ordered=True
        )
        return
    least = min(value for value in values if value not in shown)
    doubted = [
        value for value, label in shown.items() if re.match(_NO_ANSWER, label) or value < min(0, least - 1)
    ]
    words = listing(f"{value:.15g} ({shown[value]})" for value in doubted or shown)
    if doubted:
        listed = [f"{value:.15g}" for value in doubted]
        sheet.faults[name] = DataError(
            f"Column {name!r} has the labelled values {words} among its numbers, and the file does not declare "
            f"them missing. Take them as missing (--missing={','.join(listed)}), or leave the column out (--exclude).",
            missing=listed,
        )
    else:
        sheet.notes.append(f"In {name!r}, the labelled values {words} are read as numbers.")


def typed_page(sheet: Sheet) -> Page:
    """A sheet's header and rows as cells, to be turned or pivoted as any other file's are."""
    for fault in sheet.faults.values():
        raise fault
    frame = sheet.frame
    if sheet.how.transpose or not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    numeric, columns = frame.columns.isin(sheet.numeric), []
    for (name, column), is_number in zip(frame.items(), numeric):
        cells = pa.table({name: column if is_number else column.astype("str")})[0].cast(STRING).fill_null("")
        columns.append(pa.concat_arrays([pa.array([name], STRING), *cells.chunks]))
    return page_of(columns, np.tile(numeric, (len(frame) + 1, 1)))
