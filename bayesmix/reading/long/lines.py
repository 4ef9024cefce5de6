"""The lines of a long table, under their header. Their cells are not read, but told apart by their text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Array
from ...data.page import Page
from ...display import count
from ...effort import MOST_TITLES
from ...errors import DataError, listing
from ...parallel import side_by_side
from ..excluding import condition_in
from ..options import Key, Reading
from ..sheet import called

_EDGE = 5  # lines at either end, among which some may be no results


class Coded(NamedTuple):
    """A column as its distinct `words`, in the order in which they first appear, and each line's among them."""

    codes: Array
    words: pd.Series

    def has(self, word: str) -> Array:
        """Mask (n_lines,) of those with this word."""
        is_word = (self.words == word).to_numpy()
        return is_word[self.codes] if is_word.any() else np.zeros(len(self.codes), bool)


def coded(page: Page, positions: Array) -> Coded:
    """The cells at these positions (n,), without the spaces around them."""
    encoded = page.at(positions).dictionary_encode()
    codes, words = encoded.indices.to_numpy(), pc.utf8_trim_whitespace(encoded.dictionary)
    if pc.all(pc.string_is_ascii(words)).as_py() is False:  # macOS writes a letter and its accent apart
        words = pa.array([unicodedata.normalize("NFC", word) for word in words.to_pylist()], words.type)
    if not words.equals(encoded.dictionary):
        encoded = words.dictionary_encode()
        codes, words = encoded.indices.to_numpy()[codes], encoded.dictionary
    return Coded(codes, pd.Series(words, dtype="str"))


def _together(first: Coded, second: Coded) -> Coded:
    codes, pairs = pd.factorize(first.codes.astype(np.int64) * len(second.words) + second.codes)
    left, right = np.divmod(pairs, len(second.words))
    words = pd.Series(first.words.array.take(left)) + " " + second.words.array.take(right)
    return Coded(codes, words.str.strip())


@dataclass
class Lines:
    """The lines of results in a long table."""

    page: Page
    grid: Array  # (n_lines, n_columns)
    numbers: Array  # (n_lines,): each one's in the file
    columns: dict[str, int]
    notes: list[str] = field(default_factory=list)
    known: dict[tuple[str, ...], Coded] = field(default_factory=dict)

    def positions(self, name: str) -> Array:
        """A column's cells (n_lines,) on the page."""
        return self.grid[:, self.columns[name]]

    def coded(self, *names: str) -> Coded:
        """A column's words, or the samples or analytes that several columns name together."""
        if names not in self.known:
            *others, last = names
            self.known[names] = (
                _together(self.coded(*others), self.coded(last))
                if others
                else coded(self.page, self.positions(last))
            )
        return self.known[names]

    def head(self, name: str) -> pd.Series:
        """The distinct words in a column's first lines."""
        words = coded(self.page, self.positions(name)[:MOST_TITLES]).words
        return words[words != ""]

    def settled_by(self, key: Coded, names: list[str]) -> list[str]:
        """Those of these columns that say something, and the same in all the lines of each of the key's."""
        if not names:
            return []
        # The codes rise as their words first appear.
        firsts = np.maximum.accumulate(key.codes).searchsorted(
            np.arange(len(key.words), dtype=key.codes.dtype)
        )
        leading, settled = firsts[key.codes], []
        for name in names:
            at = self.positions(name)
            # Most columns fail in their first lines, which spares reading them.
            if self.page.column(at[:MOST_TITLES]).equals(self.page.column(at[leading[:MOST_TITLES]])):
                codes, words = self.coded(name)
                if (words != "").any() and (codes[leading] == codes).all():
                    settled.append(name)
        return settled

    def without(self, rows: Array) -> "Lines":
        """The lines, less those of this mask (n_lines,)."""
        if not rows.any():
            return self
        kept = np.flatnonzero(~rows)
        return replace(self, grid=self.grid.T.take(kept, axis=1).T, numbers=self.numbers[kept], known={})


class Pivot(NamedTuple):
    """A long table's lines, and the one that gives each cell of the wide table."""

    lines: Lines
    cells: Array  # (n_samples, n_analytes), and -1 where there is none

    def positions(self, column: str) -> Array:
        """Where each cell's line has this column, (n_samples, n_analytes)."""
        return np.append(self.lines.positions(column), -1)[self.cells]


def lines_of(page: Page, how: Reading) -> tuple[Lines, list[list[str]], Reading]:
    """The lines; the columns of the sample, the analyte and the value; and the options that are left to apply."""
    wanted = how.long
    if isinstance(wanted, str) or wanted is None or len(wanted) != 3:
        raise DataError(
            "--long takes three columns, as sample,analyte,value; or long=(sample, analyte, value) in read_table. "
            f"Join several that name a sample or an analyte with +, as in site+date. It was given {wanted!r}."
        )
    lines = _under_header(page, how)
    keys = [_columns_of(key, lines) for key in wanted]
    if not all(keys):
        raise _unknown(wanted, keys, lines)
    if len(keys[2]) != 1 or len({name for key in keys for name in key}) != sum(map(len, keys)):
        raise DataError(
            "--long needs different columns for the sample, the analyte and the value, and one value."
        )
    lines, rules = _results(lines, keys), []
    for rule in how.exclude_rows:
        condition = condition_in(rule, lines.columns)
        if condition is None or not condition.is_equality:
            rules.append(rule)
            continue
        codes, words = lines.coded(condition.column)
        met = condition.met_by(words)[codes]
        lines.notes.append(f"Left out {count(int(met.sum()), 'line')} with {rule}, as asked.")
        lines = lines.without(met)
    if not len(lines.grid):
        raise DataError("No line of results is left below the header.")
    return lines, keys, replace(how, exclude_rows=rules)


def _under_header(page: Page, how: Reading) -> Lines:
    """The lines below the first that names the value's column or, failing that, the first of the widest."""
    grid, numbers = page.grid, page.lines[:, 0]
    if how.transpose:
        grid, numbers = grid.T, np.arange(1, grid.shape[1] + 1)
    head = grid[:MOST_TITLES]
    filled = page.filled(head).sum(axis=1)
    assert how.long
    is_value = (page.column(head.ravel()).str.lower() == str(how.long[2]).strip().lower()).to_numpy()
    is_header = is_value.reshape(head.shape).any(axis=1) & (filled > 2)
    top = int(is_header.argmax() if is_header.any() else filled.argmax())
    names = [" ".join(name.split()) for name in page.column(head[top])]
    if how.header is False:
        top, names = int((filled > 2).argmax()) - 1, [""] * len(names)
    columns: dict[str, int] = {}
    for j, name in enumerate(names):
        columns[f"{name} ({j + 1})" if name in columns else name or f"x{j}"] = j
    lines = Lines(page, grid[top + 1 :], numbers[top + 1 :], columns)
    if len(titles := head[: max(top, 0)][filled[: max(top, 0)] > 0]):
        lines.notes.append(f"Skipped, as no part of the table: {page.name_rows(titles)}.")
    if how.header is not False and not how.transpose:
        too_long = page.filled(lines.grid[:, head[top] < 0]).any(axis=1)
        if too_long.any():
            raise DataError(
                f"There are more fields than the header names in {page.name_rows(lines.grid[too_long][:5])}. "
                "Quote any field that holds the delimiter, such as a number with a decimal comma."
            )
    return lines


def _columns_of(key: Key, lines: Lines) -> list[str]:
    """The columns that one of the option's three items names, or none if any of them is unknown."""
    names = [key] if isinstance(key, str) else list(map(str, key))
    if isinstance(key, str) and not called(key, lines.columns):
        names = key.split("+")
    found = [called(name.strip(), lines.columns) for name in names]
    return [alike[0] for alike in found] if all(len(alike) == 1 for alike in found) else []


def _unknown(wanted: Sequence[Key], keys: list[list[str]], lines: Lines) -> DataError:
    unknown = [key for key, found in zip(wanted, keys) if not found]
    mended = [
        "+".join(found or get_close_matches(str(key), lines.columns, 1)) for key, found in zip(wanted, keys)
    ]
    return DataError(
        f"There is no column {listing(unknown)} for --long. The file has {listing(lines.columns, 20)}.",
        **({"long": mended} if all(mended) else {}),
    )


def _results(lines: Lines, keys: list[list[str]]) -> Lines:
    """The lines without blank ones, footnotes and repeated headers. A value must have a sample and an analyte."""
    sample, analyte, (value,) = keys
    side_by_side(lines.coded, [*sample, *analyte])
    samples, analytes = lines.coded(*sample), lines.coded(*analyte)
    unnamed = samples.has("") | analytes.has("")
    # A line of formats under the header, or a footnote, may fill the columns. It shares nothing with any other.
    ends = np.unique(np.r_[: min(len(unnamed), _EDGE), max(len(unnamed) - _EDGE, 0) : len(unnamed)])
    for line in ends[lines.page.column(lines.positions(value)[ends]).str.contains(r"[^\W\d]$")]:
        unnamed[line] |= all((key.codes == key.codes[line]).sum() == 1 for key in (samples, analytes))
    if unnamed.any():
        rows, typed = lines.grid[unnamed], lines.page.column(lines.positions(value)[unnamed])
        orphans = typed.str.fullmatch(r"[<>≤≥]?[ +-]*[\d.,]+([eE][+-]?\d+)?%?").to_numpy()
        if orphans.any():
            raise DataError(
                f"There is a value with no {listing(sample)} or no {listing(analyte)} in "
                f"{lines.page.name_rows(rows[orphans][:5])}. Fill them in, or remove such lines."
            )
        worded = lines.page.filled(rows).any(axis=1)
        if worded.any():
            lines.notes.append(f"Skipped, as no part of the table: {lines.page.name_rows(rows[worded])}.")
    headers = lines.coded(sample[0]).has(sample[0]) & lines.coded(analyte[0]).has(analyte[0])
    return lines.without(unnamed | headers)
