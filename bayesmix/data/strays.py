"""Columns that are no measurements: row numbers, IDs, codes, totals and covariates."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ..arrays import Array, spread_evenly
from ..effort import SURVEYED_ROWS
from ..errors import DataError, listing
from .kinds import Kind
from .observations import Observations

# The relative spread of a constant sum. Less misses rounded, published tables; more takes measurements for parts.
CONSTANT_SUM_SPREAD = 0.025
_ID_NAME = re.compile(
    r"(?i)(.*[ _.])?id|index|(sample|row|obs|case)[ _.]?(id|index|no\.?|number)?|unnamed: 0"
)
_CODE_NAME = re.compile(  # whole numbers under these names are codes, even where they repeat
    r"(?i)(.*[ _.])?(id|code|label)|(site|station|plot|batch|group|class|cluster|replicate)[ _.]?(id|no\.?)?"
)
_DOUBTFUL_NAME = re.compile(  # NO alone is nitric oxide
    r".*[a-z](ID|Id|No|Nr|Code|Year)|No\.?|(?i:.*[ _.-]no\.?|(.*[ _.-])?(nr|number|barcode|year|month|date)"
    r"\.?|id[ _.-].*|.*#|(patient|subject|specimen|participant|person|user|customer|animal|lab)(id)?)"
)
WAY_ROUND = "name the columns to fit, with --columns or Observations(table, columns=...)"


def survey(values: Array) -> Array:
    """Enough of the rows to judge the columns by."""
    return values if len(values) <= SURVEYED_ROWS else values[spread_evenly(len(values), SURVEYED_ROWS)]


def _complete(values: Array) -> Array:
    """Enough of the rows with no missing cell."""
    surveyed = survey(values)
    return surveyed[~np.isnan(surveyed).any(axis=1)]


def _spread(values: Array) -> Array:
    """The distance from the median that holds four rows in five, so that a few typos do not count."""
    ordered = np.sort(values, axis=0)
    return np.sort(abs(ordered - ordered[len(values) // 2]), axis=0)[int(0.8 * len(values))]


def has_constant_sum(values: Array) -> bool:
    """Whether the rows look like parts of one whole: their totals agree because the parts trade off."""
    values = _complete(values)
    if values.shape[1] < 2 or not len(values) or values.min() < 0:
        return False
    totals = values.sum(axis=1)
    total, scatter, part_scatter = totals.mean(), _spread(totals), _spread(values).max()
    trades_off = scatter <= 0.25 * part_scatter and part_scatter >= 1e-4 * total
    return bool(scatter <= 1e-12 * total or (scatter <= CONSTANT_SUM_SPREAD * total and trades_off))


def refuse_strays(table: Observations, kind: Kind) -> None:
    """Refuse columns that are not measurements of this kind: row numbers, IDs, totals and covariates."""
    if table.chosen:
        return
    labels = []
    for name, column in _whole_columns(table):
        is_code = _CODE_NAME.fullmatch(name) or (kind.has_parts and name.lower() == "year")
        is_id = _ID_NAME.fullmatch(name) and len(np.unique(column)) == len(column) > 1
        # A table of frequencies lists each value once.
        if is_code or is_id or (_counts_rows(column) and table.recipe.weighting != "frequencies"):
            labels.append(name)
    if labels:
        subject = "Column {} counts or identifies" if len(labels) == 1 else "Each of {} counts or identifies"
        raise DataError(
            f"{subject.format(listing(labels, 20))} the rows, by the look of it. "
            f"Leave it out (--exclude) or, if it is a measurement, {WAY_ROUND}.",
            exclude=labels,
        )
    if not kind.has_parts:
        return
    strays = _beside_the_whole(_complete(table.values), kind)
    if strays:
        raise DataError(
            f"{listing(table.columns[j] for j in strays)} cannot be among the parts: the other columns "
            f"already make up the whole in every row. Leave it out (--exclude) or, to keep it, {WAY_ROUND}.",
            exclude=[table.columns[j] for j in strays],
        )


def doubtful_columns(table: Observations, kind: Kind) -> list[str]:
    """A sentence for each column that is fitted, but whose name and whole numbers suggest a label."""
    if table.chosen:
        return []
    return [
        f"Column {name!r} was fitted as {kind.cell_noun}, but looks like an ID, a code or a date. "
        f"Leave it out (--exclude) or, to confirm it, {WAY_ROUND}."
        for name, _ in _whole_columns(table)
        if _DOUBTFUL_NAME.fullmatch(name) or _ID_NAME.fullmatch(name)
    ]


def _whole_columns(table: Observations) -> Iterator[tuple[str, Array]]:
    """The name and the measured values of each column of whole numbers."""
    head = table.values[:50]
    for j in np.flatnonzero(((head == np.round(head)) | np.isnan(head)).all(axis=0)):
        column = table.values[:, j]
        measured = column[~np.isnan(column)]
        if len(measured) and (measured == np.round(measured)).all():
            yield table.columns[j], measured


def _counts_rows(column: Array) -> bool:
    """Whether these are consecutive numbers. A few small counts can be so by chance, though not in order."""
    if len(column) < 8 or np.ptp(column) != len(column) - 1:
        return False
    in_order = column if len(column) < 20 else np.sort(column)
    return bool((abs(np.diff(in_order)) == 1).all())


def _beside_the_whole(values: Array, kind: Kind) -> tuple[int, ...]:
    """One or two columns without which the rest have a constant sum, or one that is their total."""
    n_rows, n_columns = values.shape
    if n_columns < 3 or n_rows < 5:
        return ()
    totals = values.sum(axis=1)
    is_total = (abs(2 * values - totals[:, None]) <= 1e-3 * totals[:, None]).all(axis=0)
    # A part that is always one half of a closed row is just a constant part.
    if is_total.any() and totals.any() and not (abs(totals - 1) < 1e-6).all():
        return (int(is_total.argmax()),)
    scatter = _spread(totals)
    if kind.has_depth or scatter <= 1e-6 * abs(totals.mean()):
        return ()
    suspects = np.argsort(-_spread(values))[:12].tolist()
    pairs = combinations(suspects, 2) if n_columns > 3 else ()
    candidates = [*((j,) for j in suspects), *pairs]
    # Among many candidates, one steadies the totals of a few rows by chance.
    needed = min(0.2, (1e-4 / len(candidates)) ** (1 / int(0.8 * n_rows)))
    for strays in candidates:
        steadied = _spread(totals - values[:, strays].sum(axis=1)) < needed * scatter
        if steadied and has_constant_sum(np.delete(values, strays, axis=1)):
            return strays
    return ()
