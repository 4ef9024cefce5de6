"""The clusters against the columns that were carried along, and not fitted."""

from collections.abc import Iterator

import pandas as pd

from ..data.words import MISSING_WORDS
from ..studies.comparison import Comparison
from .blocks import Block, table_block

_MOST_CATEGORIES, _MOST_TABLES = 20, 8
_FEW_NUMBERS = 5  # different values, which are more likely codes or years than a measurement


def carried(comparison: Comparison, rows: pd.DataFrame) -> Iterator[Block]:
    """Counts for each column of a few categories, and medians for the columns of numbers."""
    fit, counts, medians = comparison.fits[comparison.reference], [], {}
    names = comparison.names[: fit.model.n_components]
    clusters = pd.Series(pd.Categorical.from_codes(fit.labels, names))
    for name, column in rows.reset_index(drop=True).items():
        if str(name) in fit.table.columns or (not fit.table.named and f"x{name}" in fit.table.columns):
            continue
        words = column.astype("str").str.strip()
        words = words.mask(words.str.fullmatch(MISSING_WORDS) | (words == ""))
        numbers = pd.to_numeric(words, errors="coerce")
        if numbers.count() == words.count() and numbers.nunique() > _FEW_NUMBERS:
            medians[str(name)] = numbers.groupby(clusters, observed=False).median()
        elif 1 < words.nunique() <= min(_MOST_CATEGORIES, len(words) / 2):
            counts.append((name, pd.crosstab(words.fillna("(blank)"), clusters, dropna=False)))
    for name, table in counts[:_MOST_TABLES]:
        yield table_block(table, f"The rows of each cluster, by {name}.")
    if len(counts) > _MOST_TABLES:
        yield Block(f"{len(counts) - _MOST_TABLES} more such columns are in assignments.csv.")
    if medians:
        yield table_block(
            pd.DataFrame(medians).T, "Each cluster's median in the numbers that were not fitted."
        )
