"""Users' own files, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, listing, one_of
from .cells import Cells, parse
from .files import WORKBOOKS, text_lines, workbook_lines
from .layout import find_table


@dataclass(frozen=True)
class Sheet:
    """A file's table, and what is wrong with any of its columns. That matters only if they are used.

    A column in `doubts` is meant as numbers but cannot be read as such, and is kept as text. One in
    `gaps` has empty cells.
    """

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    percent: list[str] = field(default_factory=list)
    named: bool = True

    def find(self, names: str | Sequence[str]) -> list[str]:
        """The columns that go by these names. Case counts only where it tells two columns apart."""
        known = [*self.frame.columns, *filter(None, self.frame.index.names)]
        found = []
        for name in [names] if isinstance(names, str) else names:
            alike = [name] if name in known else [own for own in known if own.lower() == name.strip().lower()]
            if len(alike) != 1:
                raise DataError(f"There is no column {name!r}. The file has {listing(known, 20)}.")
            found += alike
        return found

    def pick(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns, unless one of them is in doubt."""
        for name in names:
            if name in self.doubts:
                raise DataError(self.doubts[name])
        return self.frame[[name for name in names if name in self.frame]]

    @property
    def numeric(self) -> list[str]:
        """The columns that are meant as numbers."""
        return [name for name, kind in self.frame.dtypes.items() if kind.kind in "fiu" or name in self.doubts]


def read_table(
    path: str | PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    transpose: bool = False,
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel or Parquet as people save them.

    Parameters
    ----------
    path : str or path
    columns, exclude : sequence of str, optional
        The columns to keep, or to leave out.
    transpose : bool
        The file has a column for each sample, as tables of taxa often do.
    sheet : str, optional
        Needed if several sheets of a workbook hold numbers.
    header : bool, optional
        Needed if the first row could be numbered column names or data.
    decimal : {".", ","}, optional
        Needed if numbers such as ``1,234`` could be read either way.
    encoding : str, optional
        Detected by default.

    Returns
    -------
    DataFrame of shape (n_rows, n_columns)
        Numbers as numbers and text as text. A first column of distinct names, or one with no header,
        becomes the index. ``attrs["notes"]`` says what was skipped, such as a title.

    Raises
    ------
    DataError
        If the file is ambiguous, or a column of numbers has a cell such as ``n.d.`` or ``<0.01``.
    """
    found = read_sheet(path, transpose, sheet, header, decimal, encoding)
    kept, left_out = list(found.frame) if columns is None else found.find(columns), found.find(exclude)
    frame = found.pick([name for name in kept if name not in left_out])
    frame.attrs["notes"] = found.notes
    return frame


def read_sheet(
    path: str | PathLike[str],
    transpose: bool = False,
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Sheet:
    """All of a file's table. The options are those of `read_table`."""
    file = Path(path).expanduser()
    if not file.exists() or (file.is_dir() and file.suffix.lower() != ".parquet"):
        raise DataError(f"There is no file {path}.")
    if decimal is not None:
        one_of("decimal", decimal, (".", ","))
    if file.suffix.lower() in (".parquet", ".pq"):
        lines, delimiter, header = _parquet_lines(file), "", True
    elif file.suffix.lower() in WORKBOOKS:
        lines, delimiter = workbook_lines(file, sheet), ""
    else:
        lines, delimiter = text_lines(file, encoding)
    if not any(str(cell).strip() for cells in lines.values() for cell in cells):
        raise DataError(f"{file.name} is empty.")
    return _as_sheet(*find_table(parse(lines, decimal, delimiter), header, transpose))


def _parquet_lines(file: Path) -> dict[int, list[Any]]:
    """Parquet is typed, but its text columns can hide the same "n.d." as any other file's."""
    try:
        frame = pd.read_parquet(file)
    except (ValueError, OSError) as error:
        raise DataError(f"{file.name} is not Parquet, or is damaged ({error}).") from None
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    rows = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    return dict(enumerate([list(map(str, frame.columns)), *rows]))


def _as_sheet(names: list[str], body: Cells, notes: list[str]) -> Sheet:
    named, columns, doubts, gaps, percent = any(names), {}, {}, {}, []
    for j, given in enumerate(names):
        cells, name = body[:, j], given or f"x{j}"
        repeated = name in columns
        name += f" ({j + 1})" * repeated
        if not _is_measured(cells):
            columns[name] = pd.Series(cells.text, dtype="str").mask(~cells.filled)
            continue
        if (
            doubt := _doubt(cells, name)
            or repeated * f"More than one column is called {given!r}. Rename one."
        ):
            doubts[name], columns[name] = doubt, pd.Series(cells.text, dtype="str")
            continue
        whole = (cells.value % 1 == 0).all() and abs(cells.value).max() < 2**53
        columns[name] = pd.Series(cells.value.astype(int) if whole else cells.value)
        if cells.missing.any():
            where = listing(np.unique(cells.line[cells.missing]).tolist())
            gaps[name] = f"Column {name!r} has no value in line {where}. Fill it in or remove that sample."
        if cells.percent.any():
            percent.append(name)
    frame = pd.DataFrame(columns)
    first = frame.iloc[:, 0]
    is_text = first.dtype.kind not in "fiu" and first.name not in doubts
    unnamed = named and not names[0] and first.dtype.kind != "f"
    if frame.shape[1] > 1 and (unnamed or (is_text and first.is_unique and first.notna().all())):
        frame = frame.set_index(first.name).rename_axis(names[0] or None)
    if percent:
        notes = [*notes, f"Percentages in {listing(percent)} were read as fractions: 50% is 0.5."]
    return Sheet(frame, notes, doubts, gaps, percent, named)


def _is_measured(cells: Cells) -> bool:
    """Whether a column is meant as numbers, even if most of it lies below a detection limit."""
    text = cells.text[~cells.missing]
    if not len(text):
        return False
    if all(map(str.isdecimal, text)) and len(set(text)) == len(text):
        padded = any(len(code) > 1 and code[0] == "0" for code in text)
        return not padded and max(map(len, text)) <= 15  # identifiers, whose digits must all survive
    measured = cells.number | cells.failed
    few_words = len(set(cells.text[~measured & ~cells.missing])) <= 2 and cells.number.sum() > 1
    return bool(few_words or 2 * measured.sum() >= len(text))


def _doubt(cells: Cells, name: str) -> str:
    def first(mask: Any) -> str:
        more = f", and {mask.sum() - 1:,} more" * bool(mask.sum() > 1)
        return f"Column {name!r} has {cells.text[mask][0]!r} in line {cells.line[mask][0]}{more}"

    if (words := ~cells.number & ~cells.missing).any():
        return (
            f"{first(words)}, where a number belongs. Put a number there (0 for a value below the detection "
            "limit, with --replace-zeros), or leave the column out (--exclude)."
        )
    if cells.ambiguous.any():
        return f"{first(cells.ambiguous)}, which could be thousands or decimals. Give the mark (--decimal)."
    if cells.percent.any() and (bare := cells.number & ~cells.percent & (cells.value != 0)).any():
        return f"{first(bare)}, without the percent sign of its other cells. Write them all alike."
    return ""
