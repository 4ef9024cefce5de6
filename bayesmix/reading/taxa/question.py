"""Whether the rows of a table in no pipeline's format are taxa, and its columns the samples."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ...arrays import Array
from ...data.cells import Cells
from ...data.names import TAXON, VARIANT, forms_of
from ...data.page import STRING, page_of
from ...effort import SURVEYED_ROWS
from ...errors import DataError, listing
from ..sheet import Sheet

_OF_TAXA = r"(?i)#?(taxon|taxa|taxonomy|lineage|phylum|family|genus|species)([ _.]?name)?"
_MOSTLY_DISTINCT = 0.9  # of the rows' names. Names that recur more are those of the samples' groups
_MOST_TRAITS = 12  # of taxa. With more columns, they are likelier to be samples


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
    return bool(is_named and column.nunique() >= _MOSTLY_DISTINCT * len(column))


def are_samples(values: Array, names: Sequence[str]) -> bool:
    """Whether columns (n_taxa, n_columns) are samples and not traits: shares of a whole, numbered alike, or many."""
    sums = np.nansum(values, axis=0)
    are_shares = len(sums) > 0 and any(np.mean(abs(sums / whole - 1) < 0.05) > 0.75 for whole in (1, 100))
    numbered = len(names) > 5 and 2 * forms_of(pd.Series(names)).value_counts().iloc[0] > len(names)
    return bool(are_shares or numbered or len(names) > _MOST_TRAITS)


def are_reads(values: Array) -> bool:
    """Whether columns (n_taxa, n_columns) could be reads: none is negative, and most are whole or many are zero."""
    if not values.size or (values < 0).any():
        return False
    return bool(np.mean(~(values % 1 > 0).any(axis=0)) > 0.5 or (values == 0).mean() > 0.1)
