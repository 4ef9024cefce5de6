"""From a file of delimited text to its page of cells."""

import io
import re
import zipfile
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.io.common import get_handle
from pyarrow import csv

from ..data.page import STRING, Page, by_columns, check_size, end_to_end
from ..effort import HEAD_ROWS, MOST_TITLES
from ..errors import DataError
from .comments import is_marked, without_preamble
from .taxa.pipelines import FIRST_HEADER

MAX_BYTES = 10**9  # after decompression, so that a small archive cannot fill the memory
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LINEAGE_TAIL = r"[;|] ?[pcofgst]?__\w*"
_HEAD = 2**18  # bytes or characters, which show how a file was written
_BLOCK = 2**20  # bytes that each of Arrow's threads parses at a time


def decoded(path: Path, encoding: str | None) -> tuple[str, str]:
    """The file's text, and the encoding that was taken."""
    try:
        raw = _unpacked(path)
    except Exception as error:  # each compression has errors of its own
        raise DataError(f"{path.name} cannot be opened ({error}). Unpack it or save it again.") from None
    if len(raw) > MAX_BYTES:
        raise DataError(f"{path.name} is over the limit of 1 GB of text. Save it as Parquet.")
    # The head is enough to tell, unless only the rest has letters beyond ASCII.
    telling = MAX_BYTES if raw[:_HEAD].isascii() and not raw.isascii() else _HEAD
    encoding = encoding or chardet.detect(raw, max_bytes=telling, include_encodings=_ENCODINGS)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(raw), str(encoding)).read().removeprefix("\ufeff"), str(encoding)
    except (UnicodeError, LookupError):
        raise DataError(
            f"{path.name} is not text in {encoding or 'a known encoding'}. Give its encoding (--encoding) "
            "or, if it is a workbook or a Parquet, Stata or SPSS file, its usual extension."
        ) from None


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            return opened.handle.read(MAX_BYTES + 1)
    with zipfile.ZipFile(path) as archive:  # macOS adds hidden files to each archive
        names = [name for name in archive.namelist() if not re.search(r"(^|/)(__MACOSX/|\.[^/]*$)|/$", name)]
        if len(names) != 1:
            raise zipfile.BadZipFile(f"it holds {len(names)} files, where one table is expected")
        with archive.open(names[0]) as member:
            return member.read(MAX_BYTES + 1)


def text_page(text: str, path: Path) -> Page:
    """The cells of delimited text."""
    declared = re.match(r'"?sep=([\t -~])"?(?=\n)', text)  # how Excel is told the delimiter
    text, comments = without_preamble(text[declared.end() if declared else 0 :])
    if text.endswith("\n\n") or not text.endswith("\n"):
        text = text.rstrip("\n") + "\n"
    head = _head(text)
    delimiter = declared[1] if declared else _delimiter(text, head, path)
    mark = re.escape(delimiter)
    if delimiter == " ":
        text = re.sub(r'(?m)("[^"\n]*")|^ +| +$|( ) +', r"\1\2", text)
        head = _head(text)
    elif ' "' in text[:_HEAD]:  # a quote opens a field only at its very start
        text = re.sub(rf'{mark} +"(?!"[^{mark}\n])', lambda _: f'{delimiter}"', text)
    page = _split(text, delimiter, mode(line.count(delimiter) + 1 for line in head[::-1]))
    if '"' in text and len(page.grid) < text.count("\n"):  # some cells have several lines
        breaks = pc.count_substring(page.text, "\n").to_numpy()[page.grid].sum(axis=1, keepdims=True)
        page = replace(page, lines=page.lines + breaks.cumsum(axis=0) - breaks)
        swallowed = pc.index(pc.match_substring_regex(page.text, rf"{mark}\d.*\n.*{mark}\d"), True).as_py()
        if swallowed >= 0:
            raise DataError(
                f"{page.place(swallowed).capitalize()} of {path.name} cannot be read: a stray quote joins "
                "several rows. Correct it."
            )
    return replace(page, delimiter=delimiter, comments=comments)


def _head(text: str) -> list[str]:
    """The table's first lines: from the one above the first that is mostly digits, and no comments unless all are."""
    for unmarked in (True, False):
        lines = (line[0] for line in re.finditer(r".+", text) if is_marked(line[0]) != unmarked)
        if top := list(islice(lines, MOST_TITLES)):
            start = next((i for i, line in enumerate(top) if _is_mostly_digits(line[:200])), 0)
            return top[max(start - 1, 0) :][:HEAD_ROWS]
    raise DataError("The file is empty.")


def _is_mostly_digits(line: str) -> bool:
    return sum(map(str.isdigit, line)) > sum(map(str.isalpha, line))


def _delimiter(text: str, head: list[str], path: Path) -> str:
    """The one that follows the first cell of a pipeline's header, or else the likeliest for the `head`."""
    if signed := re.search(rf'(?im)^"?(?:{FIRST_HEADER})"? *([\t,;])', text[:10_000]):
        return signed[1]
    candidates = ",;\t|" if {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes} else ",;\t| "
    head = [re.sub(_LINEAGE_TAIL, "", line.replace("\0", "")) for line in head]
    counts = {mark: {line.count(mark) for line in head} for mark in candidates}
    present = [mark for mark in candidates if counts[mark] != {0}]
    if len(present) == 1 and len(counts[present[0]]) == 1:  # there is nothing to weigh, which takes long
        return present[0]
    n_lines = max(5, int(np.searchsorted(np.cumsum([len(line) for line in head]), 50_000)))
    dialect = clevercsv.Sniffer().sniff("\n".join(head[:n_lines]), delimiters=list(candidates))
    return dialect.delimiter if dialect and dialect.delimiter else "\t"


def _split(text: str, delimiter: str, width: int) -> Page:
    """The text's cells. Arrow reads the rows of one `width` at a time, and hands back the others."""
    others: dict[int, dict[int, str]] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        others.setdefault(row.actual_columns, {})[row.number - 1] = row.text
        return "skip"

    def read(lines: str, n_cells: int, all_alike: bool = False) -> pa.Table:
        names, raw = [str(j) for j in range(n_cells)], lines.encode()
        block = _BLOCK if all_alike else min(len(raw) + 1, 2**31 - 1)
        return csv.read_csv(
            pa.py_buffer(raw),
            csv.ReadOptions(column_names=names, use_threads=all_alike, block_size=block),
            csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=b'"' in raw,
                ignore_empty_lines=False,
                invalid_row_handler=None if all_alike else set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, STRING), check_utf8=False),
        )

    try:
        tables = [read(text, width, all_alike=True)]
    except pa.ArrowInvalid:  # threads cannot say which rows differ
        tables = [
            read(text, width),
            *(read("\n".join([*rows.values(), ""]), n) for n, rows in others.items()),
        ]
    cells = end_to_end([chunk for table in tables for column in table.columns for chunk in column.chunks])
    n_rows, grid = sum(map(len, tables)), by_columns(*tables[0].shape)
    if others:
        n_columns = max(width, *others)
        check_size(n_rows * n_columns - 2 * len(cells))  # one wild line must not fill the memory with blanks
        places = [np.array(list(rows)) for rows in others.values()]
        usual = np.delete(np.arange(n_rows), np.concatenate(places))
        grid, start = np.full((n_rows, n_columns), -1, np.int32, order="F"), 0
        for rows, table in zip([usual, *places], tables):
            grid[rows, : table.num_columns] = start + by_columns(*table.shape)
            start += table.num_rows * table.num_columns
    return Page(cells, grid, np.arange(1, n_rows + 1)[:, None])
