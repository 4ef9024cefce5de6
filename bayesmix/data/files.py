"""From a text file or a workbook to its rows of cells."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import chardet
import clevercsv
from python_calamine import CalamineError, CalamineWorkbook

from ..errors import DataError, listing

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "gb18030",
)
_SNIFFED_CHARACTERS = 50_000

type Lines = dict[int, list[Any]]  # each row's cells, by its line number


def text_lines(path: Path, encoding: str | None) -> tuple[Lines, str]:
    """The cells of delimited text, and the delimiter."""
    raw = path.read_bytes()
    words = re.sub(rb"[\d.,;\s-]{4,}", b" ", raw)  # the numbers would drown the few letters that tell
    guess = chardet.detect(words, max_bytes=len(words) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = raw.decode(encoding or guess or "utf-8")
    except (UnicodeError, LookupError):
        raise DataError(
            f"{path.name} is not text in {encoding or 'a known encoding'}. Give its encoding (--encoding) "
            "or, if it is a workbook or Parquet, its usual extension."
        ) from None
    text = text.removeprefix("\ufeff")
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # how Excel is told the delimiter
        text, delimiter = text[declared.end() :], declared[1]
    else:
        candidates = [",", ";", "\t", "|", *[" "] * (path.suffix.lower() not in (".csv", ".tsv"))]
        sample = "\n".join(text[:_SNIFFED_CHARACTERS].replace("\0", "").splitlines()[:100])
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
        delimiter = (dialect and dialect.delimiter) or "\t"
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = {reader.line_num: cells for cells in reader}  # noqa: B035
    except csv.Error as error:
        raise DataError(f"Line {reader.line_num} of {path.name} cannot be read ({error}).") from None
    swallowed = re.compile(r"{0}\d.*\n.*{0}\d".format(re.escape(delimiter)))
    for line, cells in lines.items() if len(lines) < reader.line_num else ():
        if any(map(swallowed.search, cells)):
            raise DataError(
                f"A stray quote has joined several rows into one cell, up to line {line}. Remove it."
            )
    return lines, delimiter


def workbook_lines(path: Path, sheet: str | None) -> Lines:
    """The cells of the named sheet, or of the only one that holds a table of numbers."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise DataError(f"{path.name} has no sheet {sheet!r}, only {listing(book.sheet_names, 20)}.")
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in (book.sheet_names if sheet is None else [sheet])
            }
    except CalamineError as error:
        raise DataError(f"{path.name} is not a workbook, or is damaged or locked ({error}).") from None
    tables = [
        name
        for name, rows in sheets.items()
        if sum(any(type(c) in (int, float) for c in r) for r in rows) > 2
    ] or [name for name, rows in sheets.items() if rows]
    if len(tables) > 1:
        raise DataError(f"{path.name} has tables on the sheets {listing(tables, 20)}. Name one (--sheet).")
    return dict(enumerate(sheets[tables[0]], 1)) if tables else {}
