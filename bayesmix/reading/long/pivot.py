"""From the lines of a long table to its wide sheet. Repeats are refused by name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from ...arrays import Array
from ...data.cells import Cells
from ...data.page import Page, check_size
from ...effort import HEAD_ROWS
from ...errors import DataError, listing
from ..options import Reading
from ..sheet import Sheet, called, row_names, sheet_of
from .conventions import conventions_among, follow
from .lines import Coded, Pivot, lines_of


def pivoted(page: Page, how: Reading) -> Sheet:
    """The wide sheet of a long table. Columns that describe a whole sample come along, and are set aside."""
    lines, (sample, analyte, (value,)), how = lines_of(page, how)
    samples, analytes = lines.coded(*sample), lines.coded(*analyte)
    check_size(len(samples.words) * len(analytes.words))
    others = [name for name in lines.columns if name not in (*analyte, value) and [name] != sample]
    cells, repeats = _pivot(samples, analytes)
    pivot, names = Pivot(lines, cells), analytes.words.tolist()
    conventions = conventions_among(others, lines, samples)
    others = [name for name in others if name not in (*conventions.limits, *conventions.qualifiers, *names)]
    describing = [name for name in others if how.with_others and name not in conventions.units]
    sheet = _wide_sheet(pivot, value, names, lines.settled_by(samples, describing), how)
    sheet.frame.index = _index(samples.words, sample[0] if len(sample) == 1 else None)
    sheet.notes += [
        *lines.notes,
        f"Read as a long table of {len(cells):,} samples and {len(names):,} analytes.",
    ]
    follow(conventions, sheet, pivot, value)
    _refuse_repeats(sheet, pivot, samples, analytes, repeats, others)
    for first, second in _respelt(analytes.words, cells.T >= 0):
        sheet.faults[second] = DataError(f"{first!r} and {second!r} may be one analyte. Write them alike.")
    for first, second in _respelt(samples.words, cells >= 0):
        raise DataError(
            f"{first!r} and {second!r} may be one sample. Write them alike, or tell them apart plainly."
        )
    # The long table's own columns are gone, so to leave one out is no mistake.
    excluded = [name for name in how.exclude if sheet.called(name) or not called(name, lines.columns)]
    return replace(sheet, how=replace(how, exclude=excluded))


def _wide_sheet(pivot: Pivot, value: str, analytes: list[str], carried: list[str], how: Reading) -> Sheet:
    """A column for each analyte, and then the `carried` ones, which any line of a sample gives."""
    lines = pivot.lines
    any_line = pivot.cells.max(axis=1)
    body = np.vstack([pivot.positions(value).T, *(lines.positions(name)[any_line] for name in carried)]).T
    origins = np.vstack([pivot.cells.T, *[any_line] * len(carried)]).T
    wide = Cells(lines.page.part(body, lines.numbers[origins]), how.missing)
    return replace(sheet_of(wide, [*analytes, *carried], wide.page.grid, how), aside=set(carried))


def _pivot(samples: Coded, analytes: Coded) -> tuple[Array, Array]:
    """The first line (n_samples, n_analytes) of each sample and analyte, and the lines (n,) that repeat one.

    Both are numbered already, so this is one assignment. pandas' `unstack` takes five times as long.
    """
    places = analytes.codes.astype(int) * len(samples.words) + samples.codes
    cells, repeats = np.full(len(analytes.words) * len(samples.words), -1), np.empty(0, int)
    cells[places] = np.arange(len(places))
    if np.count_nonzero(cells >= 0) < len(places):
        again = pd.Index(places).duplicated()
        cells[places[~again]], repeats = np.flatnonzero(~again), np.flatnonzero(again)
    return cells.reshape(-1, len(samples.words)).T, repeats


def _index(typed: pd.Series, name: str | None) -> pd.Index:
    """The samples' names. Depths and times stay numbers, so that they can give the order."""
    index = row_names(typed).rename(name)
    if index.dtype == "str" and typed[:HEAD_ROWS].str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all():
        numbers = pd.Index(pd.to_numeric(typed, errors="coerce"), name=name)
        return numbers if numbers.is_unique and numbers.dtype.kind == "f" and not numbers.hasnans else index
    return index


def _refuse_repeats(
    sheet: Sheet, pivot: Pivot, samples: Coded, analytes: Coded, repeats: Array, others: Sequence[str]
) -> None:
    """Refuse each analyte that a sample has twice, if it is asked for, and name what tells the two lines apart."""
    lines, names = pivot.lines, list(sheet.frame)
    for j, again in pd.Series(repeats).groupby(analytes.codes[repeats]):
        rows = samples.codes[again]
        pair = np.array([pivot.cells[rows[0], j], again.iloc[0]])
        differing = [name for name in others if lines.page.column(lines.positions(name)[pair]).is_unique]
        numbers = lines.numbers[pair]
        sheet.faults[names[j]] = DataError(
            f"Sample {samples.words[rows[0]]!r} has {names[j]!r} more than once, in lines {numbers[0]} and "
            f"{numbers[1]}{f', and {len(rows) - 1:,} more lines repeat it' if len(rows) > 1 else ''}. "
            + (
                f"Those two differ in {listing(differing)}. Join such a column to the sample's or the analyte's, as "
                f"in --long 'sample+{differing[0]},analyte,value', or leave out some lines (--exclude-rows)."
                if differing
                else "Remove or average the repeats, or leave out the analyte (--exclude)."
            )
        )
        sheet.frame.iloc[np.unique(rows), j] = "repeated"


def _respelt(names: pd.Series, present: Array) -> Iterator[tuple[str, str]]:
    """Pairs of names that differ only as typing does, and are never `present` (n_names, n_others) together."""
    partial = np.flatnonzero(~present.all(axis=1))
    plain = (
        names.iloc[partial].str.normalize("NFKC").str.lower().str.replace(r"[\s\x00]|[.,;]$", "", regex=True)
    )
    again = plain.duplicated(keep=False).to_numpy()
    for _, alike in pd.Series(partial[again]).groupby(plain[again].to_numpy()):
        for first, second in combinations(alike, 2):
            if not (present[first] & present[second]).any():
                yield names[first], names[second]
