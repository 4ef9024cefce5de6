"""Users' own files, as tables.

Every file goes through one order of work: skip its comments, find its delimiter, turn or pivot its table if need be,
and leave out rows. Only then are a column's cells read as numbers, so that each option works with every other.
"""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.cells import BLANK, Cells
from ..data.page import Page
from ..display import count
from ..errors import DataError, one_of
from .answers import read_columns
from .clean import clean_sheet
from .comments import without_comments
from .delimited import decoded, text_page
from .excluding import without_rows
from .laboratory import read_line
from .layout import Table, find_table, keep_gaps_of_one_column, measured
from .long.pivot import pivoted
from .long.question import ask_if_long
from .options import Key, Reading
from .qualifiers import find_qualifiers
from .sheet import Sheet, sheet_of, with_row_names
from .summaries import find_summaries
from .taxa.pipelines import Taxa, find_taxa, is_signed
from .taxa.question import ask_if_taxa_in_rows
from .taxa.ranks import at_one_rank, is_nested, lineage_of
from .typed import TYPED, typed_page, typed_sheet
from .workbooks import WORKBOOKS, workbook_page


def read_table(
    path: str | PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    exclude_rows: Sequence[str] = (),
    categorical: Sequence[str] = (),
    long: Sequence[Key] | None = None,
    transpose: bool | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: Sequence[str] = (),
    taxon_rank: str | None = None,
    blanks_are_zeros: bool = False,
    negatives_are_limits: bool = False,
) -> pd.DataFrame:
    """Read a text file, a workbook, Parquet, Stata or SPSS, as people, laboratories and pipelines save them.

    Parameters
    ----------
    path : str or path
    columns, exclude : sequence of str, optional
        The columns to keep, or to leave out.
    exclude_rows : sequence of str
        The rows to leave out, by their names or by conditions such as ``"valid=0"`` and ``"depth>30"``.
    categorical : sequence of str
        Columns whose numbers stand among other levels, such as ``3+`` or ``none``, and so are kept as text.
    long : (sample, analyte, value), optional
        The columns of a table with a line for each sample and analyte. It is pivoted, with its units and qualifiers.
        Several columns may name a sample or an analyte, as in ``(["site", "date"], "parameter", "result")``.
        Columns that describe a whole sample are returned only if they are among the `columns`.
    transpose : bool, optional
        Whether the file has a column for each sample. Needed if its rows are named as taxa, unless it is in a
        pipeline's format.
    sheet : str, optional
        Needed if several sheets of a workbook hold numbers.
    header : bool, optional
        Needed if the first row could be numbered column names or data.
    decimal : {".", ","}, optional
        Needed if numbers such as ``1,234`` could be read either way.
    encoding : str, optional
        Needed unless the file is in UTF-8, UTF-16 or cp1252.
    missing : sequence of str
        Cells to take as missing, besides blanks and ``NA``: such as ``["#DIV/0!", "-999"]``.
    taxon_rank : str, optional
        For a table of taxa, a rank such as ``"genus"``, its place in the lineages, or a label of mothur's. The finest
        by default.
    blanks_are_zeros : bool
        A blank among numbers is 0, and not a missing cell.
    negatives_are_limits : bool
        -7 means under a detection limit of 7, as some laboratories write it.

    Returns
    -------
    DataFrame of shape (n_rows, n_columns)
        Numbers as numbers and text as text. A first column of distinct names, or one with no header,
        becomes the index. ``attrs["notes"]`` says what was skipped or doubted. A missing cell is NaN. A
        column with non-detects holds floats beside the strings ``"<0.5"``, ``"<LOD"`` and ``"n.d."``.
        ``attrs["kind"]`` is the kind of data, if the file's format implies one.
        ``attrs["units"]`` and ``attrs["detection_limits"]`` hold any that the file states, by column.

    Raises
    ------
    DataError
        If the file is ambiguous, or a column of numbers has a cell such as ``>10000`` or ``#DIV/0!``.
    """
    how = Reading(
        exclude=_listed(exclude),
        exclude_rows=_listed(exclude_rows),
        long=long,
        transpose=transpose,
        sheet=sheet,
        header=header,
        decimal=decimal,
        encoding=encoding,
        missing=_listed(missing),
        taxon_rank=taxon_rank,
        blanks_are_zeros=blanks_are_zeros,
        negatives_are_limits=negatives_are_limits,
        chosen=columns is not None,
        is_wide=bool(categorical),
        with_others=columns is not None or bool(exclude_rows),
    )
    found = read_sheet(path, how)
    wanted = (
        [name for name in found.frame if name not in found.aside] if columns is None else found.find(columns)
    )
    left_out, numeric = set(found.find(found.how.exclude)), set(found.numeric)
    kept = [name for name in dict.fromkeys(wanted) if name not in left_out and name in found.frame]
    levels = set(found.find(categorical))
    numbers = read_columns(found, [name for name in kept if name in numeric], levels)
    words = found.frame[[name for name in kept if name not in numeric]]
    if how.missing:
        words = words.mask(words.isin(how.missing))
    frame = pd.concat([numbers, words], axis=1)[kept]
    frame.attrs = numbers.attrs | {"notes": found.notes}
    if found.kind:
        frame.attrs["kind"] = found.kind
    return frame


def _listed(items: Sequence[object]) -> list[str]:
    return [str(item).strip() for item in ([items] if isinstance(items, str) else items)]


def read_sheet(path: str | PathLike[str], how: Reading) -> Sheet:
    """All of a file's table as it was typed, with a row for each sample."""
    file, notes = Path(path).expanduser(), []
    if not file.exists() or (file.is_dir() and file.suffix.lower() != ".parquet"):
        raise DataError(f"There is no file {path}.")
    if how.decimal is not None:
        one_of("decimal", how.decimal, (".", ","))
    if file.suffix.lower() in TYPED:
        sheet = typed_sheet(file, how)
        if how.long is None and not how.transpose and not is_signed(sheet.names):
            return _finished(sheet)
        page, how, notes = typed_page(sheet), replace(how, header=True), sheet.notes
    elif file.suffix.lower() in WORKBOOKS:
        page = without_comments(workbook_page(file, how.sheet))
    else:
        text, encoding = decoded(file, how.encoding)
        if not encoding.lower().startswith(("utf-8", "ascii")):
            notes.append(f"The file was read as {encoding}. If names look wrong, give --encoding.")
        page = without_comments(text_page(text, file))
    if page.comments:
        notes.append(f"Skipped {count(len(page.comments), 'line')} of comments.")
    sheet = _sheet_on(page, how, file.name.split(".")[0])
    sheet.notes[:0] = notes
    return sheet


def _sheet_on(page: Page, how: Reading, stem: str) -> Sheet:
    if how.long is not None:
        return _finished(pivoted(page, how))
    if sheet := clean_sheet(page, how):
        return _finished(sheet)
    cells = Cells(page, how.missing)
    taxa = find_taxa(cells, how, stem)
    if taxa is None:
        keep_gaps_of_one_column(cells)
    sheet, doubted = _samples(
        cells, taxa.table if taxa else find_table(cells, how.header, bool(how.transpose)), how, taxa
    )
    return _finished(sheet, taxa, doubted)


def _samples(cells: Cells, table: Table, how: Reading, taxa: Taxa | None) -> tuple[Sheet, Array]:
    """The sheet of a table without its summaries, and a mask (n_rows,) of the rows that are labelled as such."""
    names, body, skipped, around = table
    numeric = measured(cells, body)
    summaries, called, alike = find_summaries(cells, body, numeric)
    sheet = sheet_of(cells, names, body[~summaries], how)
    sheet.frame = with_row_names(sheet.frame, sheet.numeric, unnamed=any(names) and not names[0])
    sheet.numeric = [name for name in sheet.numeric if name in sheet.frame]
    if taxa:
        sheet.notes.append(taxa.note)
        sheet.kind = taxa.kind
        if taxa.samples:
            sheet.frame.index = pd.Index(taxa.samples)[~summaries]
    short = (body[:, numeric] < 0).any(axis=1) & ~summaries & (not how.blanks_are_zeros)
    for rows, words in [
        (skipped, "Skipped, as no part of the table: {}."),
        (body[summaries], "Skipped, as summaries or limits: {}. To fit one, label it like the samples."),
        (body[called | alike], "Kept, though they look like summaries: {}. Remove any that is no sample."),
        (body[short], "Too few fields, so the last are missing: {}."),
    ]:
        if len(rows):
            sheet.notes.append(words.format(cells.page.name_rows(rows)))
    for line in [*around, *body[summaries]]:
        if (cells.kind[line] != BLANK).any():
            read_line(sheet, cells, line)
    return sheet, called[~summaries]


def _finished(sheet: Sheet, taxa: Taxa | None = None, doubted: Array | None = None) -> Sheet:
    """The sheet with the rows and the rank that were asked for, unless its layout needs a question."""
    how = sheet.how
    if isinstance(sheet.frame.index, pd.RangeIndex) and sheet.frame.index.name is None:
        sheet.frame.index = pd.RangeIndex(how.first_row, how.first_row + len(sheet.frame))
    if how.long is None:
        sheet.qualifiers = find_qualifiers(sheet)
        sheet.aside = set(sheet.qualifiers)
        sheet.numeric = [name for name in sheet.numeric if name not in sheet.aside]
    if how.long is None and taxa is None:
        if not (how.chosen or how.is_wide):
            ask_if_long(sheet)
        if how.transpose is None:
            ask_if_taxa_in_rows(sheet)
    sheet, kept = without_rows(sheet)
    if doubted is not None and doubted[kept].any() and not how.chosen:
        raise _summaries_or_samples(sheet.with_rows(doubted[kept]))
    return sheet if taxa and taxa.at_rank else _at_one_rank(sheet, taxa)


def _summaries_or_samples(rows: Sheet) -> DataError:
    assert rows.cells
    lines = rows.cells.page.name_rows(np.column_stack(list(rows.positions.values())))
    return DataError(
        f"The label of {lines} is that of a summary or a limit. Leave such rows out (--exclude-rows) or, if they are "
        "samples, name the columns to fit (--columns).",
        exclude_rows=list(map(str, rows.frame.index)),
    )


def _at_one_rank(sheet: Sheet, taxa: Taxa | None) -> Sheet:
    if sheet.how.taxon_rank is None and not any("|" in name or ";" in name for name in sheet.numeric):
        return sheet
    stated = dict(zip(sheet.frame, taxa.lineages)) if taxa and taxa.lineages else {}
    lineages = {
        name: stated.get(name) or lineage_of(name) for name in sheet.numeric if name not in sheet.aside
    }
    if taxa and taxa.nested:
        return at_one_rank(sheet, lineages, nested=True)
    as_chosen = taxa is None and sheet.how.chosen and sheet.how.taxon_rank is None
    return at_one_rank(sheet, lineages, nested=not stated and not as_chosen and is_nested(sheet, lineages))
