"""What each cell of a file says: a number, nothing, a failed measurement, or text."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from .files import Lines

_NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"  # noqa: RUF001
)
_MISSING = r"(?i)|na|nan|n/a|#n/a|null|none"
_FAILED = (  # detection limits, words that stand for them, infinities, spreadsheet errors and attached units
    r"(?i)[<>≤≥~≈].+|n\.? ?d\.?|b\.?d\.?l?\.?|lo[dq]|tr\.?|trace|[-—?.]+|[+-]?inf(inity)?|#[A-Z/0]+[!?]"
    r"|[$€£¥] ?[+-]?[\d.,]+|[+-]?[\d.,]+ [^\d\s]\S*|[+-]?\d+[.,]\d+[^\d\s.,]\S*"
)


@dataclass(frozen=True)
class Cells:
    """Arrays (n_rows, n_columns) that describe the cells. Indexing and `T` act on them all."""

    text: Array
    line: Array
    value: Array  # NaN where the cell is no number
    present: Array  # False beyond the end of a short line
    missing: Array
    failed: Array
    percent: Array
    ambiguous: Array  # such as 1,234 where nothing shows the decimal mark

    def __getitem__(self, where: Any) -> "Cells":
        return Cells(*(getattr(self, field.name)[where] for field in fields(self)))

    @property
    def T(self) -> "Cells":
        """The cells with rows and columns exchanged."""
        return Cells(*(getattr(self, field.name).T for field in fields(self)))

    @property
    def number(self) -> Array:
        """Which cells are numbers."""
        return ~np.isnan(self.value)

    @property
    def filled(self) -> Array:
        """Which cells hold anything."""
        return self.text != ""


def parse(lines: Lines, decimal: str | None, delimiter: str) -> Cells:
    """Read every cell. Without `decimal`, the cells that can be read only one way settle the others."""
    width = max(map(len, lines.values()))
    raw = np.full((len(lines), width), None)
    for row, cells in zip(raw, lines.values()):
        row[: len(cells)] = cells
    stored = np.array([type(cell) in (int, float) for cell in raw.flat])  # a workbook's own numbers
    text = pd.Series(["" if cell is None else str(cell) for cell in raw.flat], dtype="str").str.strip()
    text[stored] = text[stored].str.removesuffix(".0")
    plain = text.copy()
    wide = ~text.str.isascii()
    plain[wide] = text[wide].str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    digits = plain.str.removesuffix("%").str.rstrip()
    point, comma = _values(digits, ".", ","), _values(digits, ",", ".")
    comma[stored] = point[stored]
    is_point, is_comma = ~np.isnan(point), ~np.isnan(comma)
    ambiguous = is_point & is_comma & (point != comma) & (decimal is None)
    value = comma if decimal == "," else point
    if decimal is None:
        points, commas = (is_point & ~is_comma).any(), (is_comma & ~is_point).any()
        value = np.where(is_point & ~(ambiguous & commas), point, comma)
        if points != commas:
            ambiguous[:] = False
        elif not commas and delimiter == ",":  # where commas part the fields, a point is the decimal mark
            ambiguous &= digits.str.contains(",").to_numpy()
    percent = plain.str.endswith("%").to_numpy() & ~np.isnan(value)
    other_way = (is_point | is_comma) & np.isnan(value)
    described = (
        text.to_numpy(object),
        np.repeat(list(lines), width),
        np.where(percent, value / 100, value),
        np.not_equal(raw, np.array(None)),
        plain.str.fullmatch(_MISSING).to_numpy(),
        plain.str.fullmatch(_FAILED).to_numpy() | other_way,
        percent,
        ambiguous,
    )
    return Cells(*(array.reshape(raw.shape) for array in described))


def _values(digits: pd.Series, mark: str, group: str) -> Array:
    """The numbers under one convention for the decimal mark, and NaN elsewhere."""
    valid = digits.str.fullmatch(_NUMBER.format(mark=mark, group=group)).to_numpy()
    result = np.full(len(digits), np.nan)
    bare = digits[valid].str.replace(rf"[^\deE+{mark}-]", "", regex=True).str.replace(mark, ".")
    result[valid] = bare.astype("float64[pyarrow]")
    return result
