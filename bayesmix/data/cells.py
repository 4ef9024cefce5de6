"""What each cell of a file says: a number, nothing, a non-detect, a fault, or text."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array
from ..parallel import side_by_side
from .page import Page, check_size

BLANK, MISSING, TEXT, FAULT, NO_LIMIT, NOT_DETECTED, BELOW, NUMBER = range(8)  # from FAULT on, a value
SPREADSHEET_ERROR = r"#[A-Z/0_]+[!?]|#{3,}"

_BLOCK = 2**16  # cells that are read at a time, so that they stay in the cache
_PLAIN = r"^-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?$"
_NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"  # noqa: RUF001
)
MISSING_WORDS = r"na|NA|<NA>|(?i:nan|#?n/a|n\.a\.?|null|none)"
_WORDS = {
    FAULT: rf"(?i)[>≥~≈]=? ?[\d.,]+%?|[+-]?inf(inity)?|{SPREADSHEET_ERROR}"
    r"|[$€£¥] ?[+-]?[\d.,]+|[+-]?[\d.,]+ [^\d\s]\S*|[+-]?\d+[.,]\d+[^\d\s.,]\S*",
    NO_LIMIT: r"(?i)b\.?d\.?l\.?|b\.?d\.?|bl[oq]?[dq]|lo[dq]|(<|≤|below) ?(l?lo[dqr]|[mi]?d\.?l\.?|m?rl|pql)",
    NOT_DETECTED: r"nd|ND|(?i:n\. ?d\.?|n/d|not detected)",  # Na and Nd are elements, so case counts
    MISSING: MISSING_WORDS,
}


class Cells:
    """What the cells of a `page` say, by their positions.

    `point` and `comma` are each cell's number under that decimal mark, or NaN.
    """

    def __init__(self, page: Page, missing: Sequence[str] = ()) -> None:
        check_size(page.grid.size)
        self.page, n_cells = page, len(page.text)
        self.point, self.comma = np.empty(n_cells), np.empty(n_cells)
        self.kind, self.percent = np.full(n_cells, NUMBER, np.int8), np.zeros(n_cells, bool)
        blocks = side_by_side(self._read_plain, range(0, n_cells, _BLOCK))
        self.text = pd.Series(pa.concat_arrays(blocks), dtype="str")
        others = np.flatnonzero(np.isnan(self.point))
        self.kind[others] = BLANK
        codes, words = pd.factorize(self.text.array.take(others))  # each is read once
        if (words != "").any():
            kind, percent, point, comma = _read(pd.Series(words))
            self.kind[others], self.percent[others] = kind[codes], percent[codes]
            self.point[others], self.comma[others] = point[codes], comma[codes]
        if page.stored is not None:
            self.comma[page.stored] = self.point[page.stored]
        if missing:
            coded = np.isin(self.point, numbers_among(missing)) & (self.kind == NUMBER)
            listed = coded | self.text.isin(missing).to_numpy()
            self.kind[listed], self.point[listed], self.comma[listed] = MISSING, np.nan, np.nan

    def _read_plain(self, start: int) -> pa.Array:
        """Read the plain numbers in one block of cells, and return the block without its spaces."""
        block = slice(start, start + _BLOCK)
        typed = pc.utf8_trim_whitespace(self.page.text[block])
        self.point[block] = point = _plain_numbers(typed)
        dots, size = pc.find_substring(typed, ".").to_numpy(), abs(point)
        digits = dots - (point < 0)  # before the point, which may part thousands if three more follow it
        either = (pc.binary_length(typed).to_numpy() == dots + 4) & (size >= 1) & (size < 1000)
        either &= digits == 1 + (size >= 10) + (size >= 100)
        with np.errstate(over="ignore"):
            self.comma[block] = np.where(dots < 0, point, np.where(either, np.round(1000 * point), np.nan))
        return typed

    def texts(self, at: Array) -> list[str]:
        """The cells at these positions (n,), as typed."""
        return self.text.array.take(at).tolist()

    def match(self, at: Array, pattern: str) -> Array:
        """Which of the cells at these positions match the whole pattern, in any letter case."""
        matches = pd.Series(self.text.array.take(at.ravel())).str.fullmatch(f"(?i)(?:{pattern})")
        return matches.to_numpy(bool, copy=True).reshape(at.shape)

    def values(self, at: Array) -> Array:
        """The numbers at these positions, by the decimal mark that they show, and NaN elsewhere."""
        first, second = (self.comma, self.point) if self.marks(at) == {","} else (self.point, self.comma)
        return np.where(np.isnan(first[at]), second[at], first[at])

    def marks(self, at: Array) -> set[str]:
        """The decimal marks shown by those of these cells that can be read only one way."""
        point, comma = ~np.isnan(self.point[at]), ~np.isnan(self.comma[at])
        return {mark for mark, shown in ((".", point & ~comma), (",", comma & ~point)) if shown.any()}


def _plain_numbers(typed: pa.Array) -> Array:
    """The numbers (n,) that need only a point to be read, and NaN for the other cells."""
    # To look at their characters is three times as quick as to match them, and is nearly always enough.
    plain = pc.and_(pc.equal(pc.ascii_ltrim(typed, "0123456789.-"), ""), pc.not_equal(typed, ""))
    try:
        return pc.if_else(plain, typed, None).cast("float64").to_numpy(False)
    except pa.ArrowInvalid:  # a date, or a dash
        return (
            pc.if_else(pc.match_substring_regex(typed, _PLAIN), typed, None).cast("float64").to_numpy(False)
        )


def are_codes(typed: pd.Series) -> Array:
    """Mask (n,) of the cells that would lose digits as numbers, such as 007."""
    text = pa.array(typed)
    lengths = pc.binary_length(text)
    loses = pc.or_(pc.greater(lengths, 15), pc.and_(pc.greater(lengths, 1), pc.starts_with(text, "0")))
    return pc.and_(loses, pc.ascii_is_decimal(text)).fill_null(False).to_numpy(False)


def numbers_among(cells: Sequence[str]) -> Array:
    """The numbers (n,) among the cells that a user has listed, such as -999 among those that are missing."""
    return np.array([float(cell) for cell in cells if re.match(_PLAIN, cell.removeprefix("+"))])


def _read(text: pd.Series) -> tuple[Array, Array, Array, Array]:
    """Of cells that are no plain numbers: the kind, any percent sign, and the number under each mark."""
    wide = ~text.str.isascii()
    text[wide] = text[wide].str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    digits = text.str.replace(r"^(<=?|≤) *| *%$", "", regex=True)
    point, comma = _values(digits, ".", ","), _values(digits, ",", ".")
    kind = np.where(text == "", BLANK, TEXT)
    no_number = np.isnan(point) & np.isnan(comma)
    for meaning, pattern in _WORDS.items():
        kind[no_number] = np.where(text[no_number].str.fullmatch(pattern), meaning, kind[no_number])
    kind = np.where(no_number, kind, np.where(text.str.match("[<≤]"), BELOW, NUMBER))
    percent = text.str.endswith("%").to_numpy() & ~no_number
    scale = np.where(percent, 100, 1)
    return kind, percent, point / scale, comma / scale


def _values(digits: pd.Series, mark: str, group: str) -> Array:
    """The numbers under one convention for the decimal mark, and NaN elsewhere."""
    valid = digits.str.fullmatch(_NUMBER.format(mark=mark, group=group)).to_numpy()
    result = np.full(len(digits), np.nan)
    bare = digits[valid].str.replace(rf"[^\deE+{mark}-]", "", regex=True).str.replace(mark, ".")
    result[valid] = bare.astype("float64[pyarrow]")
    return result
