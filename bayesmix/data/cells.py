"""What each cell of a file says: a number, nothing, a non-detect, a fault, or text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..errors import DataError

MAX_CELLS = 50_000_000  # bounds the memory that classifying them takes
BLANK, MISSING, TEXT, FAULT, NO_LIMIT, NOT_DETECTED, BELOW, NUMBER = range(8)  # from FAULT on, a value

CODE = r"0\d+|\d{16,}"  # as a number, it would lose digits
_PLAIN = r"-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?"
_NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"  # noqa: RUF001
)
MISSING_WORDS = r"na|NA|<NA>|(?i:nan|#?n/a|n\.a\.?|null|none)"
_WORDS = {
    FAULT: r"(?i)[>≥~≈]=? ?[\d.,]+%?|[+-]?inf(inity)?|#[A-Z/0_]+[!?]|#{3,}"
    r"|[$€£¥] ?[+-]?[\d.,]+|[+-]?[\d.,]+ [^\d\s]\S*|[+-]?\d+[.,]\d+[^\d\s.,]\S*",
    NO_LIMIT: r"(?i)b\.?d\.?l\.?|b\.?d\.?|bl[oq]?[dq]|lo[dq]|(<|≤|below) ?(l?lo[dqr]|[mi]?d\.?l\.?|m?rl|pql)",
    NOT_DETECTED: r"nd|ND|(?i:n\. ?d\.?|n/d|not detected)",  # Na and Nd are elements, so case counts
    MISSING: MISSING_WORDS,
}


class Cells:
    """A file's cells, end to end. A table is an array of positions among them, and -1 is a blank.

    `point` and `comma` are each cell's number under that decimal mark, or NaN. `grid` is the whole file.
    `zero` is the position of a 0 that is not in the file.
    """

    def __init__(
        self, rows: pa.Array, lines: Array, missing: Sequence[str], stored: Array | None = None
    ) -> None:
        self.lines, self.starts, self.is_workbook = lines, rows.offsets.to_numpy(), stored is not None
        lengths = np.diff(self.starts)[:, None]
        if lengths.size * lengths.max() > MAX_CELLS:
            raise DataError(f"The file is over the limit of {MAX_CELLS:,} cells. Save it as Parquet.")
        across = np.arange(lengths.max(), dtype=np.int32)
        self.grid = np.where(across < lengths, self.starts[:-1, None] + across, -1)
        typed = pa.chunked_array([pc.utf8_trim_whitespace(rows.flatten()), ["0", ""]]).combine_chunks()
        self.zero = len(typed) - 2
        self.text = pd.Series(typed, dtype="str")
        plain = self.text.str.fullmatch(_PLAIN).to_numpy()
        self.point = pc.if_else(plain, typed, None).cast("float64").to_numpy(False, writable=True)
        self.comma = np.where(self.text.str.contains(".", regex=False), np.nan, self.point)
        self.kind, self.percent = np.full(len(plain), NUMBER, np.int8), np.zeros(len(plain), bool)
        grouped = pc.equal(pc.binary_slice(typed.cast("binary"), -4, -3), b".").to_numpy(False)
        either = self.text[plain & grouped].str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
        self.comma[either.index[either]] = np.round(1000 * self.point[either.index[either]])
        self._read_others(self.text[~plain])
        if stored is not None:
            self.comma[: self.zero][stored] = self.point[: self.zero][stored]
        if missing:
            codes = pd.to_numeric(pd.Series(missing), errors="coerce").dropna()
            coded = np.isin(self.point, codes) & (self.kind == NUMBER)
            self.kind[coded | self.text.isin(missing).to_numpy()] = MISSING
            self.kind[self.zero] = NUMBER
        self.point[self.kind < BELOW] = self.comma[self.kind < BELOW] = np.nan

    def _read_others(self, text: pd.Series) -> None:
        wide = ~text.str.isascii()
        text[wide] = text[wide].str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
        digits = text.str.replace(r"^(<=?|≤) *| *%$", "", regex=True)
        point, comma = _values(digits, ".", ","), _values(digits, ",", ".")
        kind = np.where(text == "", BLANK, TEXT)
        no_number = np.isnan(point) & np.isnan(comma)
        for meaning, pattern in _WORDS.items():
            kind[no_number] = np.where(text[no_number].str.fullmatch(pattern), meaning, kind[no_number])
        self.kind[text.index] = np.where(no_number, kind, np.where(text.str.match("[<≤]"), BELOW, NUMBER))
        self.percent[text.index] = text.str.endswith("%") & ~no_number
        scale = np.where(self.percent[text.index], 100, 1)
        self.point[text.index], self.comma[text.index] = point / scale, comma / scale

    def texts(self, at: Array) -> list[str]:
        """The cells at these positions (n,), as typed."""
        return self.text.array.take(at).tolist()

    def place(self, position: int, whole_row: bool = False) -> str:
        """``line 5`` or, in a workbook, ``cell C5``."""
        row = np.searchsorted(self.starts, position, side="right") - 1
        if whole_row or not self.is_workbook:
            return f"line {self.lines[row]}"
        letters, column = "", position - self.starts[row] + 1
        while column:
            column, letter = divmod(column - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"cell {letters}{self.lines[row]}"

    def name_rows(self, rows: Array | list[Array]) -> str:
        """Rows (n_rows, n_columns) by their lines and first cells."""
        firsts = [row[(self.kind[row] != BLANK) & (row != self.zero)][0] for row in rows[:20]]
        names = ", ".join(f"{self.place(at, whole_row=True)} ({self.text.iloc[at][:30]!r})" for at in firsts)
        return f"{names} and {len(rows) - 20:,} more" if len(rows) > 20 else names

    def marks(self, at: Array) -> set[str]:
        """The decimal marks shown by those of these cells that can be read only one way."""
        point, comma = ~np.isnan(self.point[at]), ~np.isnan(self.comma[at])
        return {mark for mark, shown in ((".", point & ~comma), (",", comma & ~point)) if shown.any()}


def _values(digits: pd.Series, mark: str, group: str) -> Array:
    """The numbers under one convention for the decimal mark, and NaN elsewhere."""
    valid = digits.str.fullmatch(_NUMBER.format(mark=mark, group=group)).to_numpy()
    result = np.full(len(digits), np.nan)
    bare = digits[valid].str.replace(rf"[^\deE+{mark}-]", "", regex=True).str.replace(mark, ".")
    result[valid] = bare.astype("float64[pyarrow]")
    return result
