"""Tables whose rows may be no samples: long ones, and those with a row for each taxon. Each gets a question."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from ..arrays import Array
from ..data.cells import Cells
from ..data.names import TAXON, VARIANT, is_of_the_study, words_of
from ..data.page import STRING, page_of
from ..effort import SURVEYED_ROWS
from ..errors import DataError, listing
from .laboratory import count_units
from .layout import LIMITS
from .sheet import Sheet

# The words of a header that say what a long table's column holds.
_ANALYTE = (
    r"analyte|param(eter)?|parm|characteristic|determinand|variable|constituent|compound|chemical|substance|element"
    r"|taxon|taxa|species|genus|otu|asv|feature|gene|metabolite|marker|test|item|trait|measure(ment)?|indicator"
)
_VALUE = r"result|value|val|conc(entration)?|abundance|count|reads|amount|reading|measurement|(mess)?wert|valeur|valor"
_SAMPLE = r"sample|activity|visit|event|specimen|subject|patient"
_ASIDE = r"units?|limit|\d+|condition|text|type|status|qualifier|depth|date"  # words that make a header something else
_OF_TAXA = r"(?i)#?(taxon|taxa|taxonomy|lineage|phylum|family|genus|species)([ _.]?name)?"
# The share of a long table's lines that have a sample and an analyte of their own. The others are repeats.
_DISTINCT = 0.9
_MOST_REPEATS = 4  # lines to a sample and analyte, where two signs show a long table
_FULL = 0.7  # the share of the analytes that a sample has, where there is no sign but the table's shape
_MOST_KEYS = 20  # columns that are tried, alone and in pairs, as the name of a sample
_MOST_COLUMNS = 300  # of a long table. The Water Quality Portal's widest has under 200
_MOST_TRAITS = 12  # of taxa. With more columns, they are likelier to be samples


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
    return len(_forms(words)) < 2 and not words.str.fullmatch(VARIANT).all()


def _forms(words: pd.Series) -> pd.Series:
    """How many of the words have each form, the commonest first. S1 and S27 have one."""
    return words.str.replace(r"\d+", "0", regex=True).value_counts()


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


def ask_if_taxa_in_rows(sheet: Sheet) -> None:
    """Refuse abundances whose rows are named as variants or taxa, until the user says which are the samples."""
    frame, numeric = sheet.frame, set(sheet.numeric)
    if len(frame) > SURVEYED_ROWS:
        frame = frame.head(SURVEYED_ROWS)
    labels = [frame.index.to_series(), *(frame[name] for name in frame if name not in numeric)]
    shown = next((column for column in labels if _names_taxa(column)), None)
    if (
        shown is None
        and re.fullmatch(r"(?i)(OTU|ASV)[ _.]?ID", frame.columns[0])
        and frame.columns[0] in numeric
    ):
        shown = frame.iloc[:, 0]
    if (
        shown is None
        or len(numeric) < 2
        or 2 * pd.Series(sheet.numeric).str.fullmatch(VARIANT).sum() > len(numeric)
    ):
        return
    cells = Cells(page_of([pa.array(frame[name].astype("str").fillna(""), STRING) for name in sheet.numeric]))
    values = cells.values(cells.page.grid)
    if are_samples(values, sheet.numeric) or are_reads(values):
        raise DataError(
            f"The rows are named as taxa, such as {listing(shown.dropna()[:1])}, so the samples may be the columns, "
            f"such as {sheet.numeric[-1]!r}. If they are, give --transpose. To cluster the rows as they stand, give "
            "--no-transpose (transpose=False).",
            transpose=True,
        )


def _names_taxa(column: pd.Series) -> bool:
    if column.dtype != "str" or column.isna().all():
        return False
    if re.fullmatch(_OF_TAXA, str(column.name)) and column.str.contains("[;|]").mean() > 0.5:
        return True
    is_named = re.fullmatch(_OF_TAXA, str(column.name)) or column.str.fullmatch(TAXON).mean() >= 0.5
    return bool(is_named and column.nunique() >= _DISTINCT * len(column))


def are_samples(values: Array, names: Sequence[str]) -> bool:
    """Whether columns (n_taxa, n_columns) are samples and not traits: shares of a whole, numbered alike, or many."""
    sums = np.nansum(values, axis=0)
    are_shares = len(sums) > 0 and any(np.mean(abs(sums / whole - 1) < 0.05) > 0.75 for whole in (1, 100))
    numbered = len(names) > 5 and 2 * _forms(pd.Series(names)).iloc[0] > len(names)
    return bool(are_shares or numbered or len(names) > _MOST_TRAITS)


def are_reads(values: Array) -> bool:
    """Whether columns (n_taxa, n_columns) could be reads: none is negative, and most are whole or many are zero."""
    if not values.size or (values < 0).any():
        return False
    return bool(np.mean(~(values % 1 > 0).any(axis=0)) > 0.5 or (values == 0).mean() > 0.1)
