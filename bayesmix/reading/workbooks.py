"""From a spreadsheet's workbook to its page of cells."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from ..data.page import STRING, Page, page_of
from ..errors import DataError, listing, respelt

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNCALCULATED = "#FORMULA_NOT_CALCULATED!"  # reads as one of a spreadsheet's own errors
# A formula whose result is empty text has the type "str".
_BARE_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'


def workbook_page(path: Path, sheet: str | None) -> Page:
    """The cells of the named sheet, or of the only visible table."""
    has_merges = path.suffix.lower() != ".ods"  # the library cannot list those of OpenDocument
    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise DataError(
                    f"{path.name} has no sheet {sheet!r}, only {listing(book.sheet_names, 20)}.",
                    **respelt("sheet", sheet, book.sheet_names),
                )
            visible = [tab.name for tab in book.sheets_metadata if tab.visible == SheetVisibleEnum.Visible]
            hidden = [name for name in book.sheet_names if name not in visible]
            names = visible if sheet is None else [sheet]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names}
    except CalamineError as error:
        raise DataError(f"{path.name} is not a workbook, or is damaged ({error}). Save it again.") from None
    contents: dict[str, list[list[object]]] = {
        name: [list(cells) for cells in worksheet.to_python(False, preserve_errors=True)]
        for name, worksheet in sheets.items()
    }
    if path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path):
        _mark_uncalculated(path, contents)
    tables = [name for name, rows in contents.items() if sum(any(map(_is_number, row)) for row in rows) > 2]
    tables = tables or [name for name, rows in contents.items() if rows]
    if not tables and sheet is None and hidden:
        raise DataError(
            f"{path.name} has only hidden tables, if any. Name a sheet (--sheet).", sheet=hidden[0]
        )
    if not tables:
        raise DataError(f"{path.name} is empty.")
    if len(tables) > 1:
        raise DataError(
            f"{path.name} has tables on the sheets {listing(tables, 20)}. Name one (--sheet).",
            sheet=tables[0],
        )
    rows = contents[tables[0]]
    for (top, left), (bottom, _) in sheets[tables[0]].merged_cell_ranges if has_merges else []:
        for row in range(top + 1, min(bottom + 1, len(rows))):
            rows[row][left : left + 1] = rows[top][left : left + 1]
    stored = np.array([list(map(_is_number, row)) for row in rows])
    columns = [pa.array(map(_as_text, column), STRING) for column in zip(*rows)]
    return replace(page_of(columns, stored), is_workbook=True)


def _mark_uncalculated(path: Path, contents: dict[str, list[list[object]]]) -> None:
    """Mark the formulas that a program wrote with no value, which the library takes for blanks."""
    with zipfile.ZipFile(path) as book:
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.attrib["Target"].removeprefix("/xl/") for link in links}
        for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            rows = contents.get(sheet.attrib["name"])
            if rows is None:
                continue
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            for letters, number in re.findall(_BARE_FORMULA, book.read(f"xl/{parts[link]}")):
                column = sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(letters[::-1]))
                rows.extend([] for _ in range(int(number) - len(rows)))
                row = rows[int(number) - 1]
                row.extend([""] * (column - len(row)))
                row[column - 1] = _UNCALCULATED
            width = max(map(len, rows), default=0)
            for row in rows:
                row.extend([""] * (width - len(row)))


def _is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def _as_text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if _is_number(cell) else str(cell)
