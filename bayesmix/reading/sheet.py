"""A file's table as it was typed, with a row for each sample, and what is known of its columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ..arrays import Array
from ..data.cells import BLANK, Cells
from ..data.units import FRACTION, namesakes, namesakes_in_any_case, split_name, stated_units
from ..errors import DataError, listing
from .layout import measured
from .options import Reading


@dataclass
class Sheet:
    """A table as it was typed. A column becomes numbers, or is refused, only when it is asked for."""

    frame: pd.DataFrame
    numeric: list[str]  # the columns that are meant as numbers
    how: Reading = Reading()  # noqa: RUF009
    notes: list[str] = field(default_factory=list)
    named: bool = True
    cells: Cells | None = None
    positions: dict[str, Array] = field(default_factory=dict)  # of each column that is read from the cells
    headers: dict[str, str] = field(default_factory=dict)  # of the columns that had to be renamed
    faults: dict[str, DataError] = field(default_factory=dict)  # of the columns that cannot be read
    aside: set[str] = field(default_factory=set)  # the columns that are taken only if they are named
    kind: str | None = None  # of data, if the file's format implies one
    units: dict[str, str] = field(default_factory=dict)  # from a row or a column of units
    limit_rows: dict[str, dict[str, int]] = field(default_factory=dict)  # by label, each column's cell
    qualifiers: dict[str, list[str]] = field(default_factory=dict)  # and the columns that each may belong to

    @property
    def names(self) -> list[str]:
        """The names of the columns, and any of the rows' names."""
        return list(dict.fromkeys([*self.frame.columns, *filter(None, self.frame.index.names)]))

    def called(self, name: str) -> list[str]:
        """The columns that may go by this name."""
        return [name] if name in self.frame else called(name, self.names)

    def find(self, names: str | Sequence[str]) -> list[str]:
        """The column that goes by each of these names."""
        found: list[str] = []
        for name in [names] if isinstance(names, str) else names:
            if len(alike := self.called(name)) != 1:
                raise DataError(f"There is no column {name!r}. The file has {listing(self.names, 20)}.")
            found += alike
        return found

    def column(self, name: str) -> pd.Series:
        """A column as it was typed, even if it holds the rows' names."""
        return self.frame[name] if name in self.frame else self.frame.index.to_frame()[name]

    def percent(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that have percent signs."""
        if self.cells is None or not self.cells.percent.any():
            return []
        return [name for name in names if self.cells.percent[self.positions.get(name, -1)].any()]

    def units_of(self, names: Sequence[str]) -> dict[str, str]:
        """The unit in which each of these columns is read, if it has one."""
        return stated_units(names, self.units | dict.fromkeys(self.percent(names), FRACTION))

    def with_rows(self, rows: Array) -> "Sheet":
        """The sheet with only the rows of this mask (n_rows,)."""
        positions = {name: at[rows] for name, at in self.positions.items()}
        return replace(self, frame=self.frame[rows], positions=positions)

    def without_columns(self, names: Collection[str]) -> "Sheet":
        """The sheet without these columns."""
        return replace(
            self,
            frame=self.frame.drop(columns=list(names)),
            numeric=[name for name in self.numeric if name not in names],
            positions={name: at for name, at in self.positions.items() if name not in names},
        )


def sheet_of(cells: Cells, headers: Sequence[str], body: Array, how: Reading) -> Sheet:
    """The sheet of the cells at these positions (n_samples, n_columns). A column may have an empty header."""
    sheet = Sheet(pd.DataFrame(), [], how, named=any(headers), cells=cells)
    for j, at in enumerate(np.ascontiguousarray(body.T)):
        name = headers[j] or f"x{j}"
        if name in sheet.positions:
            name = f"{name} ({j + 1})"
            sheet.headers[name] = headers[j]
            sheet.faults[name] = DataError(
                f"More than one column is called {headers[j]!r}. Rename one, or leave out {name!r} (--exclude).",
                exclude=[name],
            )
        sheet.positions[name] = at
    numeric = measured(cells, body)
    if how.blanks_are_zeros:
        numeric |= (cells.kind[body] == BLANK).all(axis=0)
    sheet.numeric = [name for name, wanted in zip(sheet.positions, numeric) if wanted]
    at = body.ravel("F")
    typed = pd.array(pa.array(cells.text).take(pa.array(at, mask=cells.kind[at] == BLANK)), "str")
    columns = {name: typed[j * len(body) : (j + 1) * len(body)] for j, name in enumerate(sheet.positions)}
    sheet.frame = pd.DataFrame(columns, copy=False)
    return sheet


def called(name: str, known: Collection[str]) -> list[str]:
    """Those `known` that may go by this name. Case and a unit count only where they tell two columns apart.

    In a name of two letters with a capital the case always counts, since CO is not Co.
    """
    stem = split_name(name.strip())[0]
    if name in known:
        return [name]
    if len(stem) == 2 and not stem.islower():
        return namesakes(name, known)
    alike = [other for other in known if other.lower().lstrip("# ") == name.strip().lower().lstrip("# ")]
    return alike or namesakes_in_any_case(name.strip(), known)


def with_row_names(frame: pd.DataFrame, numeric: list[str], unnamed: bool) -> pd.DataFrame:
    """The frame with its first column as the index, if that has no header or holds distinct names."""
    first = frame.iloc[:, 0]
    distinct = first.name not in numeric and first.dtype == "str" and first.is_unique and first.notna().all()
    if frame.shape[1] == 1 or not (unnamed or distinct):
        return frame
    return frame.iloc[:, 1:].set_axis(row_names(first).rename(None if unnamed else first.name))


def row_names(typed: pd.Series) -> pd.Index:
    """An index of these names, which are whole numbers if nothing is lost by that."""
    return pd.Index(
        typed.astype("int64[pyarrow]").astype(int) if typed.str.fullmatch(r"0|[1-9]\d{0,14}").all() else typed
    )
