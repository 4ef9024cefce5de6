"""Rows that are no samples: means, totals and detection limits."""

import warnings

import numpy as np

from ..arrays import Array
from ..data.cells import NUMBER, TEXT, Cells
from ..effort import SUMMARY_COLUMNS
from .layout import LIMITS, first_to_last, forms

# Summary rows at one end of a table. Lower fits the rest of them as samples; higher gives more chance matches.
_EDGE = 8
MOST_ROWS = 100_000  # in a longer table, only a label shows a summary
# The chance that a sample matches a statistic so closely. Higher drops real samples; lower fits unlabelled means.
_CHANCE = 1e-4
SUMMARIES = (
    r"(((grand|sub) ?)?totals?|sum|summe|gesamt|mean|average|avg\.?|median|std\.? ?dev\.?"
    r"|合计|总计|平均值?)( ?\(.*\))?:?"
)


def find_summaries(cells: Cells, body: Array, numeric: Array) -> tuple[Array, Array, Array]:
    """Masks (n_rows,) of the summaries, and of the rows that only have the name or the numbers of one."""
    labels = body[:, (cells.kind[body] == TEXT).any(axis=0)].T[:2]
    limits, called = np.zeros((2, len(body)), bool)
    for column in labels:
        limits |= cells.match(column, LIMITS)
        called |= cells.match(column, SUMMARIES)
    found, alike = np.zeros((2, len(body)), bool)
    if len(body) > MOST_ROWS:
        return found, called | limits, alike
    at = body[:, numeric]
    values = cells.values(at)
    values[cells.kind[at] != NUMBER] = np.nan
    values = values[:, np.argsort(-np.nansum(abs(values), axis=0))[:SUMMARY_COLUMNS]]
    form = list(zip(*(forms(cells, column) for column in labels))) or [()] * len(body)
    for inwards in (np.arange(len(body))[::-1], np.arange(len(body))):
        rows = inwards[~found[inwards] & ~limits[inwards]]
        for size in range(min(_EDGE, len(rows) - 2), 0, -1):
            block, samples = rows[:size], rows[size:]
            unlike = {form[row] for row in block}.isdisjoint(form[row] for row in samples)
            if not unlike and size > 1:
                continue
            matches, chance = _match(values[block], values[samples])
            telling = (chance < _CHANCE) | (matches & called[block].all())
            if unlike and matches[-1] and telling.any():
                found[block], alike[block] = matches, ~matches
                break
            if size == 1:
                alike[block] |= telling | (unlike & (chance < 0.01))
    sample = ~found & ~limits & ~alike
    found |= limits & ~first_to_last(sample)
    return found, (called | limits) & ~found, alike & ~found


def _match(rows: Array, samples: Array) -> tuple[Array, Array]:
    """Which rows equal a statistic of the samples, and the chance that a sample would match as closely."""
    with warnings.catch_warnings(action="ignore"):  # empty and constant columns
        n, mean, sd = (~np.isnan(samples)).sum(axis=0), np.nanmean(samples, 0), np.nanstd(samples, 0, ddof=1)
        telling = [n * mean, mean, sd, np.nanstd(samples, 0), n]
        # Real samples often equal these, so they count only beside one of the above.
        others = [np.nanmin(samples, 0), np.nanmax(samples, 0), np.nanmedian(samples, 0)]
        statistics = np.array([*telling, *others, sd**2, sd / np.sqrt(n), sd / mean, 100 * sd / mean])
        recorded = _last_place(samples[:200]).min(axis=0)
        slack = np.where(recorded < 1, recorded, 0) / np.sqrt(n)  # a summary may precede the rounding
        tolerance = np.repeat((0.501 * _last_place(rows) + slack)[:, None], len(statistics), axis=1)
        tolerance[:, 0] += (n - 1) * slack
        equal = abs(rows[:, None] - statistics) <= tolerance
        filled = (~np.isnan(rows)).sum(axis=1, keepdims=True)
        needed = np.where(filled > 3, filled - 1, np.maximum(filled, 1))  # one column may be a code
        matches = equal.sum(axis=2) >= needed
        density = 0.4 * sd / (sd**2 + (rows - mean) ** 2)
        ties = np.array([(samples == row).mean(axis=0) for row in rows])
        each = np.clip(2 * tolerance * density[:, None], ties[:, None], 1)
        chance = np.where(equal & (rows != 0)[:, None] & (sd > 0), each, 1).prod(axis=2)
    return matches.any(axis=1), np.where(matches, chance, 1)[:, : len(telling)].min(axis=1)


def _last_place(values: Array) -> Array:
    """The unit of each value's last decimal: 0.01 for 3.25, and 1 for whole numbers and NaN."""
    place = np.ones(values.shape)
    for decimals in range(12):
        place[abs(np.round(values, decimals) - values) > 1e-12 * abs(values)] = 0.1 ** (decimals + 1)
    return np.maximum(place, 1e-10 * np.nan_to_num(abs(values)))
