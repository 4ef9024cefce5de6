"""From a sheet's columns as typed to their numbers and non-detects."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from ..arrays import Array
from ..data.cells import (
    BELOW,
    BLANK,
    FAULT,
    MISSING,
    NO_LIMIT,
    NOT_DETECTED,
    NUMBER,
    TEXT,
    Cells,
    numbers_among,
)
from ..data.codes import LARGEST_SURE, coded_cells, refuse_codes
from ..errors import DataError, listing
from .layout import QUANTIFICATION
from .qualifiers import censor_flagged
from .sheet import Sheet

# Cells that say something of their value. To take them as missing would bias their column.
_TELLING = r"(?i)(?!#).*([\d<>≤≥]|\b(tr|traces?|absent|present|tntc|over|under|above|below|sat\w*|inf\w*|high|low)\b)"
_OVER_RANGE = r"[>≥]"

type Marks = Callable[[], set[str]]  # the decimal marks that all the chosen columns show


def read_numbers(sheet: Sheet, names: Sequence[str]) -> pd.DataFrame:
    """These columns as numbers, read without regard to any other column. Adds to the sheet's notes."""
    marks, limits = cache(partial(_decimal_marks, sheet, names)), _limits_in_rows(sheet, names)
    flags: dict[str, list[str]] = {}
    for flag, owners in sheet.qualifiers.items():
        for owner in owners:
            flags.setdefault(owner, []).append(flag)
    columns, errors, numeric = {}, [], set(sheet.numeric)
    for name in names:
        try:
            columns[name] = _column(
                sheet, name, name in numeric, marks, flags.get(name, []), limits.get(name)
            )
        except DataError as error:
            errors.append(error)
    if errors:
        raise _together(errors)
    frame = pd.DataFrame(columns, index=sheet.frame.index, copy=False)
    usual = {name: _usual(by_type) for name, by_type in limits.items()}
    stated = {"units": sheet.units_of(names), "detection_limits": usual}
    frame.attrs = {key: by_column for key, by_column in stated.items() if by_column}
    sheet.notes += [note for note in _notes(sheet, names, usual) if note not in sheet.notes]
    return frame


def _column(
    sheet: Sheet,
    name: str,
    numeric: bool,
    marks: Marks,
    flags: list[str],
    limits: dict[bool, float] | None,
) -> Array | pd.Series:
    """One column, under each of the options and the laboratory's conventions in turn."""
    how = sheet.how
    if name in sheet.faults:
        raise sheet.faults[name]
    if sheet.cells and name in sheet.positions:
        values, kind = _from_cells(sheet, sheet.cells, name, marks)
    else:
        column, changed = (
            sheet.frame[name],
            flags or how.missing or how.blanks_are_zeros or how.negatives_are_limits,
        )
        if not numeric or (column.dtype.kind in "fiu" and not changed):
            return column
        values, kind = _from_typed(column, how.missing)
        if not changed and column.dtype != "str":
            return values
    if how.negatives_are_limits:
        column = values[:, None]
        refuse_codes(column, coded_cells(column, column) & (column <= LARGEST_SURE), [name])
        kind[values < 0], values = BELOW, abs(values)
    for flag in flags:
        censor_flagged(sheet, flag, name, values, kind)
    if sheet.cells and limits and (unstated := kind == NO_LIMIT).any():
        typed = sheet.cells.texts(sheet.positions[name][unstated])
        usual = _usual(limits)
        values[unstated] = [limits.get(bool(re.match(QUANTIFICATION, cell)), usual) for cell in typed]
        kind[unstated] = BELOW
    if how.blanks_are_zeros:
        values[kind == BLANK] = 0
    return _written(values, kind)


def _decimal_marks(sheet: Sheet, names: Sequence[str]) -> set[str]:
    """The decimal marks that these columns show. A stray note among words is no witness."""
    if sheet.cells is None or not (
        columns := [sheet.positions[name] for name in names if name in sheet.positions]
    ):
        return set()
    at = np.array(columns)
    return sheet.cells.marks(at[2 * (sheet.cells.kind[at] >= BELOW).sum(axis=1) > at.shape[1]])


def _from_typed(column: pd.Series, missing: Sequence[str]) -> tuple[Array, Array]:
    """The values and the kinds (n_rows,) of a column that is known to hold only numbers and blanks."""
    if column.dtype == "str":
        values = pa.array(column).cast("float64").to_numpy(False, writable=True)
    else:
        values = column.astype(float).to_numpy(copy=True)
    codes = numbers_among(missing)
    listed = np.isin(values, codes.astype(np.float32) if column.dtype == np.float32 else codes)
    kind = np.where(np.isnan(values), np.int8(BLANK), np.int8(NUMBER))
    values[listed], kind[listed] = np.nan, MISSING
    return values, kind


def _from_cells(sheet: Sheet, cells: Cells, name: str, marks: Marks) -> tuple[Array, Array]:
    """The values and the kinds (n_rows,) of a column of the file's cells."""
    at, decimal = sheet.positions[name], sheet.how.decimal
    kind, point, comma, percent = cells.kind[at], cells.point[at], cells.comma[at], cells.percent[at]

    def first(mask: Array) -> str:
        found = f"Column {name!r} has {cells.texts(at[mask][:1])[0]!r} in {cells.page.place(at[mask][0])}"
        return f"{found}, and {mask.sum() - 1:,} more" if mask.sum() > 1 else found

    values = {".": point, ",": comma}.get(decimal or "", np.where(np.isnan(point), comma, point))
    faults = (kind == TEXT) | (kind == FAULT) | ((kind >= BELOW) & np.isnan(values))
    if faults.any():
        raise _not_numbers(name, first(faults), list(dict.fromkeys(cells.texts(at[faults]))))
    either = (point < comma) | (point > comma)
    if decimal is None and either.any():
        shown = cells.marks(at) or marks()
        if cells.page.delimiter == "," and (abs(point) < abs(comma)).any():
            shown = shown | {"."}  # where commas part the fields, a point is the decimal mark
        if len(shown) != 1:
            raise DataError(
                f"{first(either)}: thousands or decimals? Give the decimal mark (--decimal).",
                decimal="," if cells.page.delimiter == ";" else ".",
            )
        values = np.where(either, comma if shown == {","} else point, values)
        thousands = abs(values) > np.minimum(abs(point), abs(comma))
        if thousands.any():
            sheet.notes.append(f"{first(thousands)}, read as thousands. If not, give --decimal.")
    if percent.any() and (bare := (kind == NUMBER) & ~percent & (values != 0)).any():
        raise DataError(
            f"{first(bare)}, without the percent sign of its other cells. Write them alike.", exclude=[name]
        )
    return values, kind


def _not_numbers(name: str, where: str, words: list[str]) -> DataError:
    """The refusal of a column's `words`. It offers to take them as missing only if they say nothing of a value."""
    start = f"{where}, where a number belongs. Correct it, leave the column out (--exclude), or take it as missing"
    start += f" (--missing {words[0]!r})"
    if len(words) > 10:  # too many to list
        return DataError(f"{start}.", exclude=[name])
    if any(re.match(_TELLING, word) for word in words):
        return DataError(f"{start}, which biases the column if it stands for a very large or small value.")
    return DataError(f"{start}, unless it stands for a zero or a non-detect.", missing=words)


def _limits_in_rows(sheet: Sheet, names: Sequence[str]) -> dict[str, dict[bool, float]]:
    """The limits that rows of them give these columns, by whether each is of quantification."""
    found: dict[str, dict[bool, float]] = {}
    for label, row in sheet.limit_rows.items():
        assert sheet.cells
        for name in (name for name in names if name in row):
            cells, at = sheet.cells, row[name]
            marks = {sheet.how.decimal} if sheet.how.decimal else cells.marks(sheet.positions[name])
            readings = (cells.comma, cells.point) if marks == {","} else (cells.point, cells.comma)
            limit = readings[1][at] if np.isnan(readings[0][at]) else readings[0][at]
            scale = 100 if sheet.percent([name]) and not cells.percent[at] else 1
            found.setdefault(name, {})[bool(re.match(QUANTIFICATION, label))] = float(limit / scale)
    return found


def _usual(limits: dict[bool, float]) -> float:
    """A column's limit of detection, or else that of quantification."""
    return limits.get(False, max(limits.values()))


def _notes(sheet: Sheet, names: Sequence[str], limits: dict[str, float]) -> list[str]:
    notes = []
    if percent := sheet.percent(names):
        notes.append(f"Percentages in {listing(percent)} were read as fractions.")
    if sheet.how.negatives_are_limits:
        notes.append("Negative numbers were read as detection limits.")
    if over := [cell for cell in sheet.how.missing if re.match(_OVER_RANGE, cell)]:
        notes.append(
            f"The largest values ({listing(over)}) were taken as missing, so their columns are biased low."
        )
    if limits:
        option = ",".join(f"{name}={limit:g}" for name, limit in limits.items())
        notes.append(
            f"The limits in the row {listing(sheet.limit_rows)} serve any cell such as '<LOD'. For zeros "
            f'and n.d. too, give --detection-limits "{option}".'
        )
    return notes


def _written(values: Array, kind: Array) -> Array:
    """The column as users get it: whole numbers, floats, or floats beside non-detects as text."""
    if not ((kind > FAULT) & (kind < NUMBER)).any():
        whole = (values == np.round(values)).all() and abs(values).max() < 2**53
        return values.astype(int) if whole else values
    # Results are rounded, so most recur, and each distinct one is made an object once.
    which, distinct = pd.factorize(values, use_na_sentinel=False)
    column, below = distinct.astype(object)[which], kind == BELOW
    which, limits = pd.factorize(values[below])
    words = [f"<{np.format_float_positional(limit, trim='-')}" if limit else "<LOD" for limit in limits]
    column[below] = np.array(words, object)[which]
    column[kind == NO_LIMIT], column[kind == NOT_DETECTED] = "<LOD", "n.d."
    return column


def _together(errors: list[DataError]) -> DataError:
    """One refusal for all the columns, with all of their remedies."""
    options: dict = {}
    for option, value in (item for error in errors for item in error.options.items()):
        listed = isinstance(value, list)
        options[option] = list(dict.fromkeys([*options.get(option, []), *value])) if listed else value  # type: ignore[misc]
    more = [f"{len(errors) - 10} more columns cannot be read."] if len(errors) > 10 else []
    return DataError("\n".join([*map(str, errors[:10]), *more]), **options)
