"""Finding the table among a file's cells: its header, its rows, and what stands around them."""

import re

import numpy as np

from ..arrays import Array
from ..errors import DataError, listing
from .cells import Cells

_SUMMARY = re.compile(
    r"(?i)((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average|median|lo[dq]|detection limit"
    r"|合计|总计|平均值?):?"
)


def find_table(cells: Cells, header: bool | None, transpose: bool) -> tuple[list[str], Cells, list[str]]:
    """The column names, which are empty where there is none; the rows of data; and what was skipped."""
    cells = cells[cells.filled.any(axis=1)]
    cells, notes = _with_corner(cells), []
    if transpose:
        counts = cells.filled.sum(axis=1)
        table = np.flatnonzero(
            (counts > 2) | (2 * counts >= np.median(counts)) | (cells.number.sum(axis=1) > 1)
        )
        outside = np.r_[: table[0], table[-1] + 1 : len(counts)]
        notes += _skipped(cells[outside])
        cells = cells[table[0] : table[-1] + 1].T
        cells = cells[cells.filled.any(axis=1)]
    measured = cells.number | cells.failed
    numeric = cells.number.any(axis=0) & (2 * measured.sum(axis=0) >= (~cells.missing).sum(axis=0))
    if not numeric.any():
        raise DataError("There is no column of numbers: the file has only a header, or only text.")
    data = 2 * (measured & numeric).sum(axis=1) > numeric.sum()
    data &= cells.number.any(axis=1)
    first = int(data.argmax())
    top = _header_row(cells, first, numeric, header)
    names = [""] * len(numeric) if top is None else [" ".join(name.split()) for name in cells.text[top]]
    recorded = (measured | (cells.missing & cells.filled)) & (cells.text != "-")  # units rows have dashes
    rows = np.flatnonzero((recorded & numeric).any(axis=1))
    rows = rows[(rows >= first) | cells.number[rows].any(axis=1)] if top is None else rows[rows > top]
    if not len(rows):
        raise DataError("There are no rows of numbers below the header.")
    kept = np.zeros(len(data), bool)
    kept[rows[0] : rows[-1] + 1] = True
    if top is not None:  # a header is often repeated where tables were pasted together
        kept &= (cells.text != cells.text[top]).any(axis=1) | data
    above, last = cells.value[kept][:-1, numeric], cells.value[rows[-1], numeric]
    if len(above) > 2 and above.any() and np.allclose(np.nansum(above, axis=0), last, rtol=1e-3, atol=0):
        kept[rows[-1]] = False  # a row of totals
    notes += _skipped(cells[~kept & (np.arange(len(kept)) != top)])
    body = cells[kept]
    _refuse_odd_rows(body, np.median(body.present.sum(axis=1)) if top is None else cells.present[top].sum())
    used = body.filled.any(axis=0) | (np.array(names) != "")
    return [name for name, wanted in zip(names, used) if wanted], body[:, used], notes


def _with_corner(cells: Cells) -> Cells:
    """R leaves out the header's first field, above the row names. Put an empty one there."""
    if len(cells.text) < 3 or cells.present[0].sum() != cells.text.shape[1] - 1 or cells.text.shape[1] < 3:
        return cells
    names = cells[1:, 0]
    if (
        not cells.filled[1:, -1].any()
        or not cells.present[1:].all()
        or len(set(names.text)) < len(names.text)
    ):
        return cells
    if names.number.all() and (names.value % 1).any():
        return cells
    columns = np.tile(np.arange(cells.text.shape[1]), (len(cells.text), 1))
    columns[0] -= 1
    shifted = cells[np.arange(len(columns))[:, None], columns]
    shifted.present[0, 0] = True
    return shifted


def _header_row(cells: Cells, first: int, numeric: Array, header: bool | None) -> int | None:
    """Of the rows above the data, the one with most different names. It may also be a row of numbers."""
    variety = [len(set(row) - {""}) for row in cells.text[:first]]
    named = [2 * (row & numeric).sum() > numeric.sum() for row in cells.filled[:first]]
    if any(named):
        return None if header is False else int(np.argmax(np.where(named, variety, -1)))
    whole_pairs = cells.text.shape[1] == 2 and (cells.value[first:] % 1 == 0).all()
    if header is None and first and whole_pairs and not cells.present[first - 1, 1]:
        raise DataError(
            f"Below {cells.text[first - 1, 0]!r} there could be one column with "
            "decimal commas, or two with no "
            "names. For one, use decimal points or save it as a workbook; for two, give --no-header."
        )
    if header is None and len(cells.text) > first + 1 and _looks_like_names(cells[first:], numeric):
        if not cells.filled[first, 0] and cells.filled[first + 1 :, 0].all():
            return first
        raise DataError(
            f"Line {cells.line[first, 0]} ({listing(cells.text[first])}) could be numbered column names or "
            "the first row of data. Say which, with --header or --no-header."
        )
    return first if header else None


def _looks_like_names(cells: Cells, numeric: Array) -> bool:
    """Whether a first row of numbers is unlike the rest, in the way that years or sample numbers are."""
    values = cells.value[:, numeric & cells.number[0]]
    if len(set(values[0])) < values.shape[1]:
        return False
    whole, steps = (values % 1 == 0).all(axis=1), np.diff(values, axis=1)
    rising = (steps > 0).all(axis=1)
    even = rising & np.isclose(steps, steps[:, :1]).all(axis=1)
    traits = [whole, even & (values.shape[1] > 2), rising & (values.shape[1] > 5)]
    if any(trait[0] and trait[1:].mean() < 0.05 for trait in traits):
        return True
    forms = [[re.sub(r"\d+", "0", text) for text in column] for column in cells.text[:, ~numeric].T]
    odd_label = any(column[0] not in column[1:] for column in forms)
    return bool((whole[0] and odd_label) or (not cells.filled[0, 0] and cells.filled[1:, 0].all()))


def _skipped(cells: Cells) -> list[str]:
    starts = [next(text for text in row if text)[:30] for row in cells.text]
    return [f"Skipped, as no part of the table: {listing(starts)}."] if starts else []


def _refuse_odd_rows(body: Cells, width: float) -> None:
    if (long := body.filled[:, int(width) :].any(axis=1)).any():
        row = body[int(long.argmax())]
        raise DataError(
            f"Line {row.line[0]} has {row.present.sum()} fields where {width:.0f} are expected. "
            "Quote any field that holds the delimiter, such as a number with a decimal comma."
        )
    for name, line in zip(body.text[:, 0], body.line[:, 0]):
        if _SUMMARY.fullmatch(name):
            raise DataError(f"Line {line} ({name!r}) summarises other rows, and is no sample. Remove it.")
