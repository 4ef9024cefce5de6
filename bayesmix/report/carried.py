"""The clusters against the columns that were carried along, and not fitted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..comparison.result import Comparison
from ..data.cells import MISSING_WORDS
from ..data.codes import FEW_VALUES
from ..data.tally import UNASSIGNED, copies, unassigned, weighted_median
from ..partitions.agreement import cross_table
from .exhibits import Exhibit, table_exhibit

_MOST_TABLES = 8  # on the page


def carried(comparison: Comparison, rows: pd.DataFrame) -> Iterator[Exhibit]:
    """Counts for each column of a few categories, and medians for the columns of numbers."""
    fit, counts, medians = comparison.fits[comparison.reference], [], {}
    names = comparison.names[: fit.model.n_components]
    present = copies(fit.table) > 0
    labels = np.where(unassigned(fit.table), len(names), fit.labels)[present]
    frequencies = copies(fit.table)[present]
    headings = [*names, UNASSIGNED] if len(names) in labels else names
    for name, column in rows[present].reset_index(drop=True).items():
        if str(name) in fit.table.columns or (not fit.table.named and f"x{name}" in fit.table.columns):
            continue
        words = column.astype("str").str.strip()
        words = words.mask(words.str.fullmatch(MISSING_WORDS) | (words == ""))
        numbers = pd.to_numeric(words, errors="coerce")
        if numbers.count() == words.count() and numbers.nunique() > FEW_VALUES:
            values, given = numbers.to_numpy(float), numbers.notna().to_numpy()
            groups = {cluster: given & (labels == k) for k, cluster in enumerate(names)}
            medians[str(name)] = {
                cluster: weighted_median(values[group], frequencies[group])
                for cluster, group in groups.items()
            }
        elif (
            1 < words.nunique() <= min(20, frequencies.sum() / 2)
        ):  # more would be names, or too long a table
            codes, categories = pd.factorize(words.fillna("(blank)"), sort=True)
            table = cross_table(codes, labels, (len(categories), len(headings)), frequencies)
            counts.append((name, pd.DataFrame(table, categories, headings)))
    for name, table in counts[:_MOST_TABLES]:
        yield table_exhibit(table, f"The rows of each cluster, by {name}.")
    if len(counts) > _MOST_TABLES:
        yield Exhibit(f"{len(counts) - _MOST_TABLES} more such columns are in assignments.csv.")
    if medians:
        yield table_exhibit(
            pd.DataFrame(medians).T, "Each cluster's median in the numbers that were not fitted."
        )
