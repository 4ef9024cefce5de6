"""From a text file or a workbook to its rows of cells."""

import csv
import io
import re
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.io.common import get_handle
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from ..arrays import Array
from ..errors import DataError, listing

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_BYTES = 10**9
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ROWS = pa.list_(pa.string())


def decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    """The file's text, and the encoding that was taken."""
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            raw = opened.handle.read(MAX_BYTES + 1)
    except Exception as error:  # each compression has errors of its own
        raise DataError(f"{path.name} cannot be opened ({error}). Unpack it or save it again.") from None
    if len(raw) > MAX_BYTES:
        raise DataError(f"{path.name} is over the limit of 1 GB of text. Save it as Parquet.")
    encoding = encoding or chardet.detect(raw, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(raw), str(encoding)).read().removeprefix("\ufeff"), str(encoding)
    except (UnicodeError, LookupError):
        raise DataError(
            f"{path.name} is not text in {encoding or 'a known encoding'}. Give its encoding (--encoding) "
            "or, if it is a workbook or Parquet, its usual extension."
        ) from None


def text_rows(text: str, path: Path) -> tuple[pa.Array, Array, str]:
    """The rows of delimited text, their line numbers (n_rows,), and the delimiter."""
    declared = re.match(r'"?sep=(.)"?(?=\n)', text)  # how Excel is told the delimiter
    if declared:
        text, delimiter = text[declared.end() :], declared[1]
    else:
        candidates = ",;\t|" if {".csv", ".tsv"} & {own.lower() for own in path.suffixes} else ",;\t| "
        sample = "\n".join(text[:50_000].replace("\0", "").splitlines()[:100])
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(candidates))
        delimiter = dialect.delimiter if dialect and dialect.delimiter else "\t"
    # Past the last quote a line is a row, and Arrow splits those many times faster.
    end = text.find("\n", text.rfind('"') + 1)
    if end < 0 or delimiter == " " or text.count('"', 0, end) % 2:
        end = len(text)
    reader = csv.reader(io.StringIO(text[:end] + "\n"), delimiter=delimiter, skipinitialspace=True)
    swallowed = re.compile(r"{0}\d.*\n.*{0}\d".format(re.escape(delimiter)))
    quoted, lines = [], [0]
    try:
        for cells in reader:
            if any("\n" in cell and swallowed.search(cell) for cell in cells):
                raise csv.Error("a stray quote joins several rows")
            quoted.append(cells)
            lines.append(reader.line_num)
    except csv.Error as error:
        raise DataError(f"Line {lines[-1] + 1} of {path.name} cannot be read: {error}. Correct it.") from None
    plain = pc.split_pattern(pc.split_pattern([text[end + 1 :]], "\n").flatten(), delimiter)
    numbers = np.append(lines[1:], lines[-1] + 1 + np.arange(len(plain)))
    return pa.concat_arrays([pa.array(quoted, _ROWS), plain]), numbers, delimiter


def workbook_rows(path: Path, sheet: str | None) -> tuple[pa.Array, Array]:
    """The rows of the named sheet, or the only visible table, and a mask (n_cells,) of its own numbers."""
    has_merges = path.suffix.lower() != ".ods"  # the library cannot list those of OpenDocument
    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise DataError(f"{path.name} has no sheet {sheet!r}, only {listing(book.sheet_names, 20)}.")
            visible = [own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible]
            names = visible if sheet is None else [sheet]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names}
    except CalamineError as error:
        raise DataError(f"{path.name} is not a workbook, or is damaged ({error}). Save it again.") from None
    contents: dict[str, list[list[object]]] = {
        name: [list(cells) for cells in own.to_python(False, preserve_errors=True)]
        for name, own in sheets.items()
    }
    tables = [name for name, rows in contents.items() if sum(any(map(_is_number, row)) for row in rows) > 2]
    tables = tables or [name for name, rows in contents.items() if rows]
    if not tables:
        raise DataError(f"{path.name} is empty. If the table is on a hidden sheet, name it (--sheet).")
    if len(tables) > 1:
        raise DataError(f"{path.name} has tables on the sheets {listing(tables, 20)}. Name one (--sheet).")
    rows = contents[tables[0]]
    for (top, left), (bottom, _) in sheets[tables[0]].merged_cell_ranges if has_merges else []:
        for row in range(top + 1, min(bottom + 1, len(rows))):
            rows[row][left : left + 1] = rows[top][left : left + 1]
    stored = np.array([_is_number(cell) for cells in rows for cell in cells])
    return pa.array([list(map(_as_text, row)) for row in rows], _ROWS), stored


def _is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def _as_text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if _is_number(cell) else str(cell)
