"""A file's cells as they were typed, and where each of them stands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import DataError

MAX_CELLS = 50_000_000  # bounds the memory that reading them takes
STRING = pa.large_string()  # what pandas holds, so that it copies nothing


@dataclass(frozen=True)
class Page:
    """The cells of a file, end to end. A table is an array of positions among them, and -1 is a blank."""

    text: pa.Array  # the last is that blank
    grid: Array  # (n_rows, n_columns): the positions as the file lays them out
    lines: Array  # (n_rows, 1), or like the grid: each cell's line in the file
    stored: Array | None = None  # (n_cells,): which the file holds as numbers, with no decimal mark to doubt
    is_workbook: bool = False
    delimiter: str = ""
    comments: tuple[str, ...] = ()  # the lines that were skipped as such

    def at(self, positions: Array) -> pa.Array:
        """The cells at these positions (n,), with any spaces around them."""
        if len(positions) and positions.min() < 0:
            positions = np.where(positions < 0, len(self.text) - 1, positions)
        elif len(positions) and (np.diff(positions) == 1).all():  # as a file's column is, which needs no copy
            return self.text.slice(int(positions[0]), len(positions))
        return self.text.take(positions)

    def column(self, positions: Array) -> pd.Series:
        """The cells at these positions (n,), without the spaces around them."""
        return pd.Series(pc.utf8_trim_whitespace(self.at(positions)), dtype="str")

    def filled(self, positions: Array) -> Array:
        """Which of the cells at these positions hold anything but spaces."""
        return (self.column(positions.ravel()) != "").to_numpy().reshape(positions.shape)

    def with_rows(self, rows: Array | slice) -> "Page":
        """The page with only these rows of its grid."""
        return replace(self, grid=self.grid[rows], lines=self.lines[rows])

    def part(self, positions: Array, lines: Array) -> "Page":
        """A page of only the cells at these positions (n_rows, n_columns), which come from those `lines`."""
        flat = np.append(positions.ravel("F"), -1)
        stored = None if self.stored is None else self.stored[flat]
        return Page(
            self.at(flat), by_columns(*positions.shape).astype(int), lines, stored, delimiter=self.delimiter
        )

    def place(self, position: int, whole_row: bool = False) -> str:
        """``line 5`` or, in a workbook, ``cell C5``."""
        row, column = np.argwhere(self.grid == position)[0]
        line = np.broadcast_to(self.lines, self.grid.shape)[row, column]
        if whole_row or not self.is_workbook:
            return f"line {line}"
        letters, column = "", column + 1
        while column:
            column, letter = divmod(column - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"cell {letters}{line}"

    def name_rows(self, rows: Array | list[Array]) -> str:
        """Rows (n_rows, n_columns) by their lines and first cells."""
        names = []
        for row in rows[:20]:
            cells = self.column(row)
            first = (cells != "").argmax()
            names.append(f"{self.place(row[first], whole_row=True)} ({cells[first][:30]!r})")
        return ", ".join(names) + (f" and {len(rows) - 20:,} more" if len(rows) > 20 else "")


def page_of(columns: Sequence[pa.Array], stored: Array | None = None) -> Page:
    """The page of these columns of text, which are equally long. `stored` is a mask (n_rows, n_columns)."""
    n_rows = len(columns[0])
    return Page(
        end_to_end(columns),
        by_columns(n_rows, len(columns)),
        np.arange(1, n_rows + 1)[:, None],
        None if stored is None else np.append(stored.ravel("F"), False),
    )


def end_to_end(pieces: Sequence[pa.Array]) -> pa.Array:
    """The text of a page: these cells, and then a blank."""
    return pa.concat_arrays([*pieces, pa.array([""], STRING)])


def by_columns(n_rows: int, n_columns: int) -> Array:
    """The grid (n_rows, n_columns) of cells that lie one column after another."""
    return np.arange(n_rows * n_columns, dtype=np.int32).reshape(n_columns, n_rows).T


def check_size(n_cells: int) -> None:
    """Refuse a table whose cells are too many to read one by one."""
    if n_cells > MAX_CELLS:
        raise DataError(
            f"The table is over the limit of {MAX_CELLS:,} cells. Save it as Parquet, with a row for each sample."
        )
