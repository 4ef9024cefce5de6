"""Whether a table is a long one, which was given without the option that pivots it."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from ...arrays import Array
from ...data.names import VARIANT, forms_of, is_of_the_study, words_of
from ...effort import SURVEYED_ROWS
from ...errors import DataError, listing
from ..laboratory import count_units
from ..layout import LIMITS
from ..sheet import Sheet

# The words of a header that say what a long table's column holds.
_ANALYTE = (
    r"analyte|param(eter)?|parm|characteristic|determinand|variable|constituent|compound|chemical|substance|element"
    r"|taxon|taxa|species|genus|otu|asv|feature|gene|metabolite|marker|test|item|trait|measure(ment)?|indicator"
)
_VALUE = r"result|value|val|conc(entration)?|abundance|count|reads|amount|reading|measurement|(mess)?wert|valeur|valor"
_SAMPLE = r"sample|activity|visit|event|specimen|subject|patient"
_ASIDE = r"units?|limit|\d+|condition|text|type|status|qualifier|depth|date"  # words that make a header something else
# The share of a long table's lines that have a sample and an analyte of their own. The others are repeats.
_DISTINCT = 0.9
_MOST_REPEATS = 4  # lines to a sample and analyte, where two signs show a long table
_FULL = 0.7  # the share of the analytes that a sample has, where there is no sign but the table's shape
_MOST_KEYS = 20  # columns that are tried, alone and in pairs, as the name of a sample
_MOST_COLUMNS = 300  # of a long table. The Water Quality Portal's widest has under 200


def ask_if_long(sheet: Sheet) -> None:
    """Refuse a table that has a line for each sample and analyte, with the option that reads it."""
    frame, numeric = sheet.frame, set(sheet.numeric)
    values = [name for name in sheet.numeric if not re.fullmatch(LIMITS, name, re.I)]
    if len(frame) < 4 or not 3 <= frame.shape[1] <= _MOST_COLUMNS or not 0 < len(values) <= _MOST_KEYS:
        return
    values.sort(key=lambda name: (-_says(name, "result"), -_says(name, _VALUE)))
    words = {name: _words_in(frame[name]) for name in frame if name not in numeric}
    has_units = any(2 * count_units(found[:10]) > len(found[:10]) > 1 for found in words.values())
    # A label is better than a code for it. Of two columns that would do, the sample usually stands first.
    names = sorted(frame.columns[::-1], key=lambda name: (-_says(name, _ANALYTE), name in numeric))
    for name in names[:_MOST_KEYS]:
        is_called = _says(name, _ANALYTE) > 0
        n_signs = is_called + (_says(values[0], _VALUE) > 0) + 2 * has_units
        if name in numeric and not (is_called and n_signs > 1):
            continue
        if not is_called and (_are_numbered(words[name]) or count_units(words[name][:10]) > 1):
            continue
        if found := _crossing(frame, name, values, n_signs):
            sample, value = found
            option = ["+".join(sample), name, value]
            raise DataError(
                f"This looks like a long table: {listing(sample)} names a sample, {name!r} what was measured, and "
                f"{value!r} holds the values of them all. To have a column for each, give --long "
                f'"{",".join(option)}" (long= in read_table). If each line is a sample, name the columns to fit '
                "(--columns).",
                long=option,
            )


def _says(name: str, pattern: str) -> float:
    """How plainly a header says this, from 0 to 1. It is less for a code, a long header or a bare "name"."""
    words = words_of(name)
    if words == ["name"] and pattern == _ANALYTE:
        return 0.1
    if not any(re.fullmatch(pattern, word) for word in words) or any(
        re.fullmatch(_ASIDE, word) for word in words
    ):
        return 0
    is_code = {"id", "code", "cd", "notation", "identifier", "definition", "group"} & set(words)
    return (0.5 if is_code else 1) - 0.01 * len(words)


def _words_in(column: pd.Series) -> pd.Series:
    return column.head(SURVEYED_ROWS).dropna().astype("str").drop_duplicates()


def _are_numbered(words: pd.Series) -> bool:
    """Whether words differ only by their numbers, as those of subjects and visits do."""
    return forms_of(words).nunique() < 2 and not words.str.fullmatch(VARIANT).all()


def _crossing(
    frame: pd.DataFrame, name: str, values: list[str], n_signs: int
) -> tuple[tuple[str, ...], str] | None:
    """The columns of the sample and of the value, if the column `name` crosses the samples as analytes do.

    A header for the analytes or for the values is one sign of a long table, and a column of units is two. With fewer
    than two, a sample must have each analyte once, and only one column may vary. With none, it must have most of them.
    """
    analytes = _codes(frame[name])
    n_analytes = analytes.max() + 1
    if not 1 < n_analytes <= len(frame) / 2:
        return None
    # The first lines of each analyte hold the same samples, whichever way the file is sorted.
    rows = pd.Series(analytes).groupby(analytes).cumcount().to_numpy() <= SURVEYED_ROWS / n_analytes + 1
    analytes, codes = analytes[rows], {other: _codes(frame[other][rows]) for other in frame if other != name}
    varying = [other for other in codes if not _settles(analytes, codes[other])]
    keys = [key for key in varying if not (key in values and _says(key, _VALUE))]
    if n_signs < 2 and not _says(name, _ANALYTE):  # a series for each subject has such a shape too
        keys = [
            key for key in keys if _says(key, f"{_SAMPLE}|id") or not (key in values or is_of_the_study(key))
        ]
    keys = sorted(keys, key=lambda key: -_says(key, _SAMPLE))[:_MOST_KEYS]
    best, most_cells, samples = (), 0, analytes
    for key in [*combinations(keys, 1), *combinations(keys, 2)]:
        joined = _joined(*(codes[part] for part in key))
        n_cells = _joined(joined, analytes).max() + 1
        least = 1.5 if n_signs else max(1.5, _FULL * n_analytes)  # analytes to a sample
        if n_cells >= least * (joined.max() + 1) and n_cells > most_cells:
            best, most_cells, samples = key, n_cells, joined
        if most_cells == len(joined):
            break
    values = [value for value in values if value in varying and not _settles(samples, codes[value])]
    if not best or not values:
        return None
    if n_signs > 1 and most_cells >= len(analytes) / _MOST_REPEATS:
        return best, values[0]
    return (best, values[0]) if most_cells >= _DISTINCT * len(analytes) and len(values) == 1 else None


def _codes(column: pd.Series) -> Array:
    return pd.factorize(column if column.dtype != object else column.astype("str"), use_na_sentinel=False)[0]


def _joined(first: Array, second: Array | None = None) -> Array:
    return first if second is None else pd.factorize(first * (second.max() + 1) + second)[0]


def _settles(key: Array, column: Array) -> bool:
    """Whether a column has one value for each of the key's."""
    return bool(_joined(key, column).max() + 1 == len(np.unique(key)))
