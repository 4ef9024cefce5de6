"""Columns that are no measurements: row numbers, IDs, codes, totals and covariates."""

import re
from itertools import combinations

import numpy as np

from ..arrays import Array, spread_evenly
from ..errors import DataError, listing
from .observations import Observations

CONSTANT = 0.025  # rounding leaves the totals of published tables this far apart
_ID_NAME = re.compile(r"(?i)(.*[ _.])?(id|index)|(sample|row|obs|case)[ _.]?(id|no\.?|number)?|unnamed: 0")
_CODE_NAME = re.compile(  # whole numbers under these names are codes, even where they repeat
    r"(?i)(.*[ _.])?(id|code|label)|(site|station|plot|batch|group|class|cluster|replicate)[ _.]?(id|no\.?)?"
)
_SURVEYED_ROWS = 20_000


def survey(values: Array) -> Array:
    """Enough of the rows to judge the columns by."""
    return values if len(values) <= _SURVEYED_ROWS else values[spread_evenly(len(values), _SURVEYED_ROWS)]


def _spread(values: Array) -> Array:
    """The distance from the median that holds four rows in five, so that a few typos do not count."""
    ordered = np.sort(values, axis=0)
    return np.sort(abs(ordered - ordered[len(values) // 2]), axis=0)[int(0.8 * len(values))]


def has_constant_sum(values: Array) -> bool:
    """Whether the rows look like parts of one whole: their totals agree because the parts trade off."""
    values = survey(values)
    if values.shape[1] < 2 or values.min() < 0:
        return False
    totals = values.sum(axis=1)
    wobble, total, parts = _spread(totals), totals.mean(), _spread(values).max()
    trades_off = wobble <= 0.25 * parts and parts >= 1e-4 * total
    return bool(wobble <= 1e-12 * total or (wobble <= CONSTANT * total and trades_off))


def refuse_strays(table: Observations, kind: str) -> None:
    """Refuse columns that are not measurements of this kind: row numbers, IDs, totals and covariates."""
    if table.chosen:
        return
    values = table.values
    head = values[:50]
    for j in np.flatnonzero((head == np.round(head)).all(axis=0)):
        column, name = values[:, j], table.columns[j]
        counts_rows = len(column) >= 8 and np.ptp(column) == len(column) - 1
        is_code = _CODE_NAME.fullmatch(name) or (kind != "continuous" and name.lower() == "year")
        is_id = (counts_rows or _ID_NAME.fullmatch(name)) and len(np.unique(column)) == len(column) > 1
        if is_code or is_id:
            raise DataError(
                f"Column {name!r} counts or identifies the rows, and is no measurement. "
                "Leave it out (--exclude), or rename it if it is one."
            )
    if kind != "continuous" and (strays := _beside_the_whole(survey(values), kind)):
        raise DataError(
            f"{listing(table.columns[j] for j in strays)} cannot be among the parts: the other columns "
            "already make up the whole in every row. Leave it out (--exclude)."
        )


def _beside_the_whole(values: Array, kind: str) -> tuple[int, ...]:
    """One or two columns without which the rest have a constant sum, or one that is their total."""
    n_rows, n_columns = values.shape
    if n_columns < 3 or n_rows < 5:
        return ()
    totals = values.sum(axis=1)
    is_total = (abs(2 * values - totals[:, None]) <= 1e-3 * totals[:, None]).all(axis=0)
    # A part that is always one half of a closed row is just a constant part.
    if is_total.any() and not (abs(totals - 1) < 1e-6).all():
        return (int(is_total.argmax()),)
    wobble = _spread(totals)
    if kind == "counts" or wobble <= 1e-6 * abs(totals.mean()):
        return ()
    suspects = np.argsort(-_spread(values))[:12].tolist()
    pairs = combinations(suspects, 2) if n_columns > 3 else ()
    for strays in [*((j,) for j in suspects), *pairs]:
        steadied = _spread(totals - values[:, strays].sum(axis=1)) < 0.2 * wobble
        if steadied and has_constant_sum(np.delete(values, strays, axis=1)):
            return strays
    return ()
