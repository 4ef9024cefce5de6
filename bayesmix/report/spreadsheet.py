"""The user's rows with our columns beside them, as CSV that is safe to open in a spreadsheet."""

from os import PathLike
from typing import Any

import pandas as pd

from ..outputs import replacing


def _as_text(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r"))
    return f"'{cell}" if risky else cell


def beside(rows: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The rows, with their names as columns, and then `ours`, renamed where the user has the name already."""
    names = ["row" if name is None else name for name in rows.index.names]
    table = rows.reset_index(names=[_unused(name, rows) for name in names], allow_duplicates=True)
    for name, column in ours.items():
        table[_unused(name, table)] = column.to_numpy()
    return table


def _unused(name: Any, table: pd.DataFrame) -> Any:
    return _unused(f"{name}_", table) if name in table.columns else name


def as_csv(table: pd.DataFrame) -> str:
    """The table as CSV in which text stays text."""
    columns = [
        own if own.dtype.kind in "fiub" else own.astype(object).map(_as_text) for _, own in table.items()
    ]
    safe = pd.concat(columns, axis=1).set_axis([_as_text(str(name)) for name in table.columns], axis=1)
    return safe.to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write `as_csv`, with the byte-order mark by which Excel knows UTF-8."""
    with replacing(path) as draft:
        draft.write_text(as_csv(table), encoding="utf-8-sig")
