"""Lining up fits, known classes and carried columns with the same rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Array
from ..data.known import as_words
from ..data.observations import Observations
from ..data.row_names import in_order_of
from ..data.tally import UNASSIGNED
from ..errors import DataError
from ..partitions.agreement import confusion_matrix, cross_table
from ..results.base import Fit


def named_fits(fits: object) -> dict[str, Fit]:
    """The fits by name: as they were given, or else by their methods."""
    given = list(fits.values()) if isinstance(fits, Mapping) else fits
    if not isinstance(given, Sequence) or not given or not all(isinstance(fit, Fit) for fit in given):
        raise DataError("Give the results of fit or sample, as a dict from name to fit or as a list.")
    names = [getattr(fit, "method", "posterior") for fit in given]
    if isinstance(fits, Mapping):
        names = list(map(str, fits))
    return {
        name if names.count(name) == 1 else f"{name} {i}": fit
        for i, (name, fit) in enumerate(zip(names, given))
    }


def same_rows(first: Observations, second: Observations) -> bool:
    """Names must agree where both have them. Values may have been rescaled, closed or had zeros replaced."""
    numbered = [table.index.equals(pd.RangeIndex(len(table))) for table in (first, second)]
    if len(first) != len(second) or not (any(numbered) or first.index.equals(second.index)):
        return False
    if first.columns != second.columns or np.array_equal(first.values, second.values, equal_nan=True):
        return True
    a, b = (table.frame().reset_index(drop=True) for table in (first, second))
    pairs = (a, b), (a.div(a.sum(axis=1), axis=0), b.div(b.sum(axis=1), axis=0))
    with np.errstate(all="ignore"):
        return any(x.rank().corrwith(y.rank()).max() > 0.99 for x, y in pairs)


def in_row_order(option: str, column: ArrayLike, table: Observations, what: str = "value") -> pd.Series:
    """A column in the order of the table's rows. A Series that has the rows' names is matched by them."""
    if isinstance(column, pd.Series):
        numbered = table.index.equals(pd.RangeIndex(len(table)))
        if len(column) != len(table) or not numbered or table.named:
            column = in_order_of(table.index, column, option)
    if np.shape(column) != (len(table),):
        raise DataError(
            f"{option} must give one {what} for each of the {len(table)} rows, not shape {np.shape(column)}."
        )
    return pd.Series(np.asarray(column, dtype=object), table.index).infer_objects()


def classes_of(truth: ArrayLike, table: Observations) -> pd.Series:
    """Known classes in the order of the table's rows."""
    classes = in_row_order("truth", truth, table, "class")
    if not 0 < classes.nunique() <= 200:
        raise DataError(
            f"truth has {classes.nunique():,} different values. It must name from 1 to 200 classes."
        )
    return classes


def against_classes(
    truth: pd.Series, labels: Array, frequencies: Array, clusters: list[int | str], named: list[str]
) -> pd.DataFrame:
    """Counts of true classes (rows) against `clusters`, of which the first are the `named` classes.

    A label of -1 is an unassigned row. Those get a last column, if there are any.
    """
    classes, names = pd.factorize(truth[frequencies > 0], sort=True)
    labels, frequencies = labels[frequencies > 0], frequencies[frequencies > 0]
    placed, words = (classes >= 0) & (labels >= 0), list(as_words(pd.Series(names)))
    counts, order = confusion_matrix(
        classes[placed], labels[placed], len(names), len(clusters), frequencies[placed]
    )
    if set(words) <= set(named):
        # A named class is scored against the component of its own name, not against its best match.
        namesakes = [named.index(word) for word in words]
        wanted = np.concatenate([namesakes, np.setdiff1d(order, namesakes)]).astype(int)
        counts, order = counts[:, np.argsort(order)[wanted]], wanted
    headings = [clusters[k] if k < len(clusters) else "none" for k in order.tolist()]
    left = (classes >= 0) & (labels < 0)
    if left.any():
        rest = cross_table(classes[left], np.zeros_like(labels[left]), (len(names), 1), frequencies[left])
        counts, headings = np.hstack([counts, rest]), [*headings, UNASSIGNED]
    return pd.DataFrame(counts, pd.Index(names, name="class"), pd.Index(headings, name="cluster"))
