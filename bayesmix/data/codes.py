"""Numbers that are no measurements: codes for a missing value, negative limits and slipped decimal points."""

from collections.abc import Sequence

import numpy as np
from scipy.special import pdtrc

from ..arrays import Array
from ..errors import DataError, listing

_NINES = [float("9" * n + decimals) for n in range(2, 10) for decimals in ("", ".9", ".99")]
_LONG = [
    *(code for code in _NINES if code >= 999),
    998,
    9998,
    888,
    8888,
    777,
    7777,
    32767,
    32768,
    999.25,
    2**31 - 1,
    2**31,
]
_NEGATIVE = [-code for code in (*_NINES, *_LONG)]
_SHORT = [99, -9, -88, -77, -98]  # common as measurements too, so they must recur
_EXACT = np.array([*_NEGATIVE, *_LONG, *_SHORT])
_CODES = np.append(_EXACT, _EXACT[abs(_EXACT) < 1e6].astype(np.float32))  # and as single precision holds them
LARGEST_SURE = -99  # a code above this could be a measurement, or a negative limit
# The most different values in a flag, a code or a rating. Lower misses ratings; higher takes in measurements.
FEW_VALUES = 5
# The other values that a cell is judged by. Fewer look far apart by chance; more leave short columns unchecked.
_FEWEST = 5
# The chance that measurements fall on a code as often as they do. More refuses real extremes; less fits codes as data.
_CHANCE = 1e-3
# netCDF, GRIB and GIS programs fill their gaps with numbers beyond this, such as -1e30 and 9.97e36.
FILL = 1e19
# A slipped point makes a cell so many times the next one down, and so many times the median. Two places make 100.
# Lower warns of the tail of a skewed column; higher misses a slip in a smallish value.
_LEAP, _SLIP = 20, 70


def coded_cells(values: Array, reference: Array) -> Array:
    """The cells (n_rows, n_columns) with a code such as -999, where the `reference` has hardly any measurements."""
    suspect, found = _is_code(values), np.zeros(values.shape, bool)
    for j in np.flatnonzero(suspect.any(axis=0)):
        others = reference[~_is_code(reference[:, j]) & ~np.isnan(reference[:, j]), j]
        codes, counts = np.unique(values[suspect[:, j], j], return_counts=True)
        if len(others) < _FEWEST or not np.ptp(others):
            continue
        if (abs(codes) >= FILL).sum() > 2:  # they are measurements in a small unit
            codes, counts = codes[abs(codes) < FILL], counts[abs(codes) < FILL]
        for code, count in zip(codes, counts):
            expected = _expected_at(code, others) * max(len(values) / len(reference), 1)
            unlikely = expected < 0.1 and pdtrc(count - 1, expected) < _CHANCE
            alone = count == 1 and (code in _SHORT or others.min() < code < others.max())
            wrong_sign = code <= LARGEST_SURE and others.min() >= 0
            if wrong_sign or (unlikely and not alone):
                found[:, j] |= values[:, j] == code
    return found


def _is_code(values: Array) -> Array:
    return np.isin(values, _CODES) | (abs(values) >= FILL)


def _expected_at(code: float, others: Array) -> float:
    """How many measurements would equal the code to its last digit, by the nearest of the `others`.

    Their density is taken to fall off with the gap to the code, as it does beyond the end of an exponential tail.
    """
    distances, counts = np.unique(abs(others - code), return_counts=True)
    nearest, furthest = distances[: _FEWEST + 1][[0, -1]]
    step = 1.0 if code % 1 == 0 else 0.1
    return float(step * counts[: _FEWEST + 1].sum() / furthest * (1 - nearest / furthest) ** _FEWEST)


def refuse_codes(values: Array, coded: Array, columns: Sequence[str]) -> None:
    """Refuse the `coded` cells (n_rows, n_columns), if there are any."""
    if coded.any():
        codes = [repr(float(code)).removesuffix(".0") for code in np.unique(values[coded])]
        raise DataError(
            f"{' and '.join(codes)} in {listing(np.array(columns)[coded.any(axis=0)], 20)} is far from the "
            f"other values, and is a common code for a missing value. Take it as missing (--missing "
            f"{','.join(codes)}, or missing= in read_table), or make it NaN.",
            missing=codes,
        )


def negative_limits(values: Array) -> Array:
    """The cells (n_rows, n_columns) that repeat one negative number, no larger than any positive one."""
    negative = values < 0
    found = np.zeros(values.shape, bool)
    for j in np.flatnonzero(negative.sum(axis=0) > 1):
        limits, positive = -values[negative[:, j], j], values[values[:, j] >= 0, j]
        if len(positive) >= _FEWEST and not np.ptp(limits) and limits[0] <= positive.min():
            found[:, j] = negative[:, j]
    return found


def slipped_cells(values: Array) -> Array:
    """The few cells (n_rows, n_columns) that are hundreds of times the rest, with nothing in between."""
    found = np.zeros(values.shape, bool)
    for j, column in enumerate(values.T):
        sizes = np.sort(abs(column[abs(column) > 0]))
        if len(sizes) <= _FEWEST:
            continue
        start = len(sizes) - max(min(3, len(sizes) // 5), len(sizes) // 100)
        top, below = sizes[start:], sizes[start - 1 : -1]
        # A column that spans decades has long leaps of its own.
        median = sizes[len(sizes) // 2]
        span = sizes[start - 1] / median
        least_leap = np.clip(span**2, _LEAP, 100)
        leaps = (top / below > least_leap) & (top > _SLIP * median)
        if leaps.any():
            found[:, j] = abs(column) >= top[leaps.argmax()]
    return found
