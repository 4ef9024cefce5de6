"""Finding the table among a file's cells: its header, its rows, and what stands around them."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.cells import BELOW, BLANK, FAULT, MISSING, NO_LIMIT, NUMBER, TEXT, Cells, are_codes
from ..data.names import forms_of
from ..effort import HEAD_ROWS
from ..errors import DataError, listing

# Rows of limits in one table. Lower takes them for samples; higher takes a column of qualifiers for their labels.
_MOST_LIMIT_ROWS = 4
LIMITS = (
    r"([lu]?lo[dqr]|[mil]?dl|d\.l\.|m?rl|pql|((lower|upper|method) )?((detection|det\.?|reporting|"
    r"quanti(fic|t)ation)[ _]limits?|limits? of (detection|reporting|quanti(fic|t)ation))|(lower|upper) "
    r"(limit|detection))( ?[(\[].*[)\]])?:?"
)
QUANTIFICATION = r"(?i).*(q|rl|lor|report)"  # as against detection, in the name of a limit


class Table(NamedTuple):
    """Where a table stands among a file's cells, with a row for each sample."""

    names: list[str]  # empty where a column has none
    body: Array  # (n_samples, n_columns)
    skipped: list[Array]  # the lines that are neither its header nor its samples
    around: Array | tuple[()] = ()  # (n_lines, n_columns): all but the samples, such as units and limits


def find_table(cells: Cells, header: bool | None, transpose: bool) -> Table:
    """Find the header and the samples, once the table is turned if it must be."""
    grid = cells.page.grid[(cells.kind[cells.page.grid] != BLANK).any(axis=1)]
    if not len(grid):
        raise DataError("The file is empty.")
    add_corner(cells, grid)
    titles = []
    if transpose:
        filled = (cells.kind[grid] != BLANK).sum(axis=1)
        inside = np.flatnonzero((filled > 2) | (2 * filled >= np.median(filled)))
        has_number = (cells.kind[grid[inside[0] :]] == NUMBER).any(axis=1)
        inside = np.union1d(inside, inside[0] + np.flatnonzero(has_number))
        titles = [*grid[: inside[0]], *grid[inside[-1] + 1 :]]
        grid = grid[inside[0] : inside[-1] + 1].T
        grid = _names_on_top(cells, grid[(cells.kind[grid] != BLANK).any(axis=1)])
    kind = cells.kind[grid]
    limits = _limit_rows(cells, grid)
    is_value = (kind >= FAULT) & ~limits[:, None]
    words_below = (kind == TEXT) & ~limits[:, None] & np.logical_or.accumulate(is_value)
    numeric = is_value.any(axis=0) & (is_value.sum(axis=0) >= words_below.sum(axis=0))
    if not numeric.any() or _holds_answers(cells, grid[:, numeric]):
        return _table_of_words(cells, grid, titles, header)
    values = is_value[:, numeric].sum(axis=1)
    is_data = (2 * values > np.median(values[values > 0])) & (kind > FAULT).any(axis=1)
    first = int(is_data.argmax())
    names, heading = _header(cells, grid, first, numeric, header)
    kept = (values > 0) | (kind[:, numeric] == MISSING).any(axis=1)
    kept[:first] &= heading.stop > 0 or ~(kind[:first] == TEXT).any(axis=1)
    labels = set(forms(cells, grid[is_data, 0][:1000])) - {""}  # a sample may have nothing measured
    kept[~kept] = [form in labels for form in forms(cells, grid[~kept, 0])]
    if (worded := ~numeric & (kind[is_data] == TEXT).any(axis=0)).sum() > 1 and not kept.all():
        usual = _are_usual(cells, grid[~kept][:, worded], grid[is_data][:1000, worded])
        kept[~kept] = (usual.sum(axis=1) > 1) & (
            2 * usual.sum(axis=1) >= worded.sum()
        )  # answers, and no numbers
    kept[: heading.stop] = kept[limits] = False
    kept = first_to_last(kept)
    if heading:  # a header is often repeated where tables were pasted together
        top = heading[-1]
        for row in np.flatnonzero(kept & (kind == kind[top]).all(axis=1) & (kind[top] == TEXT).any()):
            kept[row] = cells.texts(grid[row]) != cells.texts(grid[top])
    if heading and first > heading.stop and not kept[first - 1] and (not names[0] or limits[:first].any()):
        # A certificate names its columns of text on a line of their own, under the units and the limits.
        lower = grid[first - 1]
        if kind[first - 1, 0] == TEXT and (kind[first - 1, numeric] == BLANK).all():
            names = [text or name for text, name in zip(cells.texts(lower), names)]
    if not kept.any():
        raise DataError("There are no rows of numbers below the header.")
    width = grid.shape[1]
    if not transpose:
        width = int(np.median((grid[heading or kept] >= 0).sum(axis=1)) + 0.5)
    too_long = grid[kept & (kind[:, width:] != BLANK).any(axis=1)]
    if len(too_long):
        raise DataError(
            f"There are more than the expected {width} fields in {cells.page.name_rows(too_long[:5])}. "
            "Quote any field that holds the delimiter, such as a number with a decimal comma. "
            "If the table has no header, give --no-header.",
            **({"header": False} if heading and len(too_long) == kept.sum() else {}),
        )
    used = (kind[kept] != BLANK).any(axis=0) | (np.array(names) != "")
    skipped = [*titles, *grid[~kept & ~np.isin(np.arange(len(grid)), heading)]]
    names = [name for name, wanted in zip(names, used) if wanted]
    return Table(names, grid[kept][:, used], skipped, grid[~kept][:, used])


def _holds_answers(cells: Cells, columns: Array) -> bool:
    """Whether these columns (n_rows, n) are nearly all words that recur, with their few numbers in a footer."""
    kind = cells.kind[columns]
    if ((kind == TEXT).sum(axis=0) < 5 * (kind >= FAULT).sum(axis=0)).any():
        return False
    words = cells.texts(columns[kind == TEXT])
    return 2 * len(set(words)) < len(words)


def _are_usual(cells: Cells, rows: Array, others: Array) -> Array:
    """Mask (n_rows, n_columns) of the words in these `rows` that the `others` have in the same column."""
    usual = [
        cells.text.take(own).isin(cells.text.take(theirs).unique()) for own, theirs in zip(rows.T, others.T)
    ]
    return np.transpose(usual) & (cells.kind[rows] != BLANK)


def _table_of_words(cells: Cells, grid: Array, titles: list[Array], header: bool | None) -> Table:
    """Find a table that has no numbers. Its rows show themselves by answers that other rows give too."""
    filled = (cells.kind[grid] != BLANK).sum(axis=1)
    width = np.quantile(filled, 0.9, method="lower")
    top = int((filled >= width - (width > 2)).argmax())  # the rows' names need no header
    titles, grid = [*titles, *grid[:top]], grid[top:]
    codes = pd.factorize(cells.text)[0][grid]
    is_repeat = (codes == codes[0]).all(axis=1)
    if header is None:
        names = [name for name in cells.texts(grid[0]) if name]
        header = (
            len(set(names)) > len(names) / 2 and _are_usual(cells, grid[:1], grid[~is_repeat]).mean() < 0.5
        )
        header = header or bool(is_repeat[1:].sum() < len(grid) / 50 and grid.shape[1] == 1)
    kept = ~is_repeat if header else np.ones(len(grid), bool)
    recurs = (cells.kind[grid] != BLANK) & np.transpose(
        [pd.Series(own).duplicated(keep=False) for own in codes.T]
    )
    is_whole = ((cells.kind[grid] == TEXT) | (cells.kind[grid] == MISSING)).sum(axis=1) >= width
    kept &= first_to_last(kept & (recurs.any(axis=1) | is_whole))
    if not (kept & recurs.any(axis=1)).any():
        raise DataError(
            "There is no column of numbers, nor of answers that recur: the file has only a header, or only text."
        )
    names = [" ".join(name.split()) if header else "" for name in cells.texts(grid[0])]
    too_long = grid[kept & (cells.kind[grid][:, grid[0] < 0] != BLANK).any(axis=1)]
    if len(too_long):
        raise DataError(
            f"There are more than the expected {(grid[0] >= 0).sum()} fields in {cells.page.name_rows(too_long[:5])}. "
            "Quote any field that holds the delimiter."
        )
    used = (cells.kind[grid[kept]] != BLANK).any(axis=0) | (np.array(names) != "")
    skipped = [*titles, *grid[1:][~kept[1:]]]
    return Table([name for name, wanted in zip(names, used) if wanted], grid[kept][:, used], skipped)


def measured(cells: Cells, body: Array) -> Array:
    """Mask (n_columns,) of those meant as numbers, even if most cells lie below a detection limit."""
    kind = cells.kind[body]
    is_number, is_word = kind == NUMBER, kind == TEXT
    found = (kind >= FAULT).sum(axis=0) >= np.maximum(is_word.sum(axis=0), 1)
    for j in np.flatnonzero(~found & (is_number.sum(axis=0) > 1)):
        found[j] = len(set(cells.texts(body[is_word[:, j], j]))) <= 2  # such as "absent", many times
    whole = found & ~(cells.point[body[:HEAD_ROWS]] % 1 > 0).any(axis=0)
    if whole.any():
        for j in np.flatnonzero(whole & are_codes(cells.text)[body].any(axis=0)):
            found[j] = (cells.point[body[:, j]] % 1 > 0).any()
    return found


def keep_gaps_of_one_column(cells: Cells) -> None:
    """In a file of one column, an empty line below the header is a missing cell."""
    grid = cells.page.grid
    used = (cells.kind[grid] != BLANK).any(axis=0)
    if used.sum() != 1:
        return
    at = grid[:, used.argmax()]
    values, words = np.flatnonzero(cells.kind[at] >= FAULT), np.flatnonzero(cells.kind[at] == TEXT)
    if len(values):
        start = max(words[words < values[0]], default=values[0])
        stop = values[-1] if (words > values[-1]).any() else len(at)  # a gap may set a footnote off
        at = at[start:stop]
        cells.kind[at[(cells.kind[at] == BLANK) & (at >= 0)]] = MISSING


def _names_on_top(cells: Cells, grid: Array) -> Array:
    """A turned table, with its names as the first row if it began with a sample and they stood further on."""
    if (
        min(grid.shape) < 3
        or len(set(forms(cells, grid[:2, 0]))) > 1
        or (cells.kind[grid[0, 1:]] == TEXT).mean() > 0.5
    ):
        return grid
    for row in np.flatnonzero((cells.kind[grid[:, 1:]] == TEXT).all(axis=1)):
        if cells.text.take(grid[row]).is_unique:
            return np.vstack([grid[row], np.delete(grid, row, axis=0)])
    return grid


def first_to_last(marked: Array) -> Array:
    """Mask (n_rows,) of all the rows from the first that is `marked` (n_rows,) to the last."""
    return np.logical_or.accumulate(marked) & np.logical_or.accumulate(marked[::-1])[::-1]


def _limit_rows(cells: Cells, grid: Array) -> Array:
    """Mask (n_rows,) of the rows of detection limits, in whichever column their label stands."""
    kind, found = cells.kind[grid], np.zeros(len(grid), bool)
    worded = (kind == TEXT) | (kind == NO_LIMIT)
    labelled = np.zeros(grid.shape, bool)
    labelled[worded] = cells.match(grid[worded], LIMITS)
    for row, column in np.argwhere(labelled & (labelled.sum(axis=0) <= _MOST_LIMIT_ROWS)):
        numbers = cells.point[grid[kind[:, column] == NUMBER, column]]
        # Among measurements, as against the samples' numbers, LOD is a non-detect.
        are_names = column == 0 and (np.diff(numbers) > 0).all() and (numbers % 1 == 0).all()
        is_label = kind[row, column] == TEXT or not len(numbers) or are_names
        stands_first = (kind[row, :column] == BLANK).all()
        found[row] |= is_label and (stands_first or worded[row].sum() == 1) and (kind[row] >= BELOW).any()
    return found


def add_corner(cells: Cells, grid: Array) -> None:
    """R leaves out the header's first field, above the row names. Put an empty one there."""
    if min(grid.shape) < 3 or grid[0, -1] >= 0 or grid[0, -2] < 0 or (grid[1:] < 0).any():
        return
    names = grid[1:, 0]
    distinct = cells.text.take(names).is_unique and not (cells.point[names] % 1 > 0).any()
    if distinct and (cells.kind[grid[1:, -1]] != BLANK).any():
        grid[0] = np.append(len(cells.text) - 1, grid[0, :-1])


def _header(
    cells: Cells, grid: Array, first: int, numeric: Array, header: bool | None
) -> tuple[list[str], range]:
    """The names, and the one or two rows that they come from."""
    above = np.array([cells.texts(row) for row in grid[: first + 1]], dtype=object)
    named = (above != "") & numeric
    is_word = np.isin(cells.kind[grid[: first + 1]], (TEXT, FAULT)) & numeric
    top, is_named = first, False
    if first:
        top = max(range(first), key=lambda row: (len(set(above[row, is_word[row]])), sum(above[row] != "")))
        only_words = top + 1 < first and (is_word[top + 1] == named[top + 1]).all()
        if only_words and (named[top + 1] & ~named[top]).any():
            top += 1  # the lower of two rows of names
        covered = named[max(top - 1, 0) : top + 1].any(axis=0).sum()
        is_named = is_word[top].any() and (2 * covered > numeric.sum() or is_word[first - 1].sum() > 1)
    if not is_named:
        top = first
        if header is None:
            header = _numbers_are_names(cells, grid, first, numeric)
    if header is False:
        return [""] * len(numeric), range(0)
    names = pd.Series([" ".join(name.split()) for name in above[top]])
    names[0] = re.sub(r"^# (?!of )", "", names[0])  # a header that is written as a comment
    repeated = names.duplicated(keep=False) & (names != "")
    if top == 0 or not (above[top - 1, 1:] != "").any() or not (above[top, numeric] != "").any():
        return names.tolist(), range(top, top + 1)
    upper = pd.Series([" ".join(name.split()) for name in above[top - 1]])
    spanning = upper.mask(upper == "").ffill().fillna("")
    joined = names.mask(names == "", upper).mask(repeated, (spanning + " " + names).str.strip())
    return joined.tolist(), range(top if joined.equals(names) else top - 1, top + 1)


def _numbers_are_names(cells: Cells, grid: Array, first: int, numeric: Array) -> bool:
    """Whether a first row of numbers is the header. Ask if it is unlike the rest, as years or sizes are."""
    rows = grid[first : first + 1000]
    kind, values = cells.kind[rows], np.fmin(cells.point[rows], cells.comma[rows])
    if first and rows.shape[1] == 2 and grid[first - 1, 1] < 0 and (values % 1 == 0).all():
        raise DataError(
            f"Below {cells.page.name_rows(grid[first - 1 : first])} there could be one column with decimal "
            "commas, or two with no names. For one, add a first line 'sep=;'. For two, give --no-header.",
            header=False,
        )
    if len(rows) == 1:
        return False
    if kind[0, 0] == BLANK and (kind[1:, 0] == TEXT).all():
        return True
    values = values[:, numeric & (kind[0] == NUMBER)]
    steps = np.diff(values, axis=1)
    ordered = ((steps > 0).all(axis=1) | (steps < 0).all(axis=1)) & (values.shape[1] > 2)
    even = ordered & np.isclose(steps, steps[:, :1]).all(axis=1)
    whole = (values % 1 == 0).all(axis=1) & (steps != 0).all(axis=1)
    odd_numbers = any(trait[0] and trait[1:].mean() < 0.05 for trait in (whole, ordered, even))
    labels = [forms(cells, column) for column in rows.T[(kind[0] == TEXT) | (kind[0] == FAULT)]]
    empty_corner = kind[0, 0] == BLANK and (kind[1:, 0] != BLANK).all()
    if odd_numbers or empty_corner or any(label[0] not in label[1:] for label in labels):
        raise DataError(
            f"The cells {listing(cells.texts(rows[0]))} in {cells.page.place(rows[0].max(), whole_row=True)} "
            "could be column names or the first row of data. Say which, with --header or --no-header.",
            header=True,
        )
    return False


def forms(cells: Cells, at: Array) -> list[str]:
    """The cells at these positions (n,) without their numbering."""
    return forms_of(cells.text.take(at)).tolist()
