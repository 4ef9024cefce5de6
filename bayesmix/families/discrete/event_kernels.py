"""The kernels of event counts. Each parameter and each statistic is (K, n_columns).

After their `Bundles`, the rows have the fields of `Slots`. The statistics are the ``rows`` that measure a column and
their ``events``. A negative binomial adds the ``score``, the sum of psi(size + count) - psi(size), where its size is
one over its dispersion. The only option is the least mean.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...maximising import Held, Outcome, call_maximise
from ...numerics.compiling import implements, kernel
from ...numerics.flat import indices, next_matrix, number, vector
from ..counts.rising import log_rising
from ..interface import call_accumulate, call_gradient, call_log_density
from .lookups import N_FIELDS, add_looked_up, tallies

# Under the least, a negative binomial cannot be told from a Poisson. The most leaves hardly any count but zero.
LEAST_DISPERSION, _MOST_DISPERSION = 1e-10, 1e6


class Slots(NamedTuple):
    """The slots that are no gaps, sorted by their counts."""

    places: Array  # among all the slots
    columns: Array
    counts: Array
    log_factorials: Array
    n_zeros: int
    n_slots: int  # with the gaps


@kernel
def _slots_in(rows: Array) -> Slots:
    return Slots(
        indices(rows, N_FIELDS),
        indices(rows, N_FIELDS + 1),
        vector(rows, N_FIELDS + 2),
        vector(rows, N_FIELDS + 3),
        int(number(rows, N_FIELDS + 4)),
        int(number(rows, N_FIELDS + 5)),
    )


@kernel
def _n_columns(rows: Array) -> int:
    return indices(rows, 1).size


@implements(call_log_density)
def poisson_log_density(rows: Array, params: Array, first: int, out: Array) -> tuple[bool, Array]:
    """Add the log probabilities. Nothing needs saving."""
    slots, means = _slots_in(rows), next_matrix(params, len(out), _n_columns(rows))[0]
    of_slot, logs = np.zeros((len(out), slots.n_slots)), np.empty(means.shape[1])
    for k in range(len(out)):
        for j in range(logs.size):
            logs[j] = math.log(means[k, j])
        for at in range(slots.counts.size):
            j = slots.columns[at]
            of_slot[k, slots.places[at]] = slots.counts[at] * logs[j] - means[k, j] - slots.log_factorials[at]
    add_looked_up(rows, of_slot, first, out)
    return True, params[:0]


@implements(call_log_density)
def negative_binomial_log_density(rows: Array, params: Array, first: int, out: Array) -> tuple[bool, Array]:
    """Add the log probabilities. Saves each slot's term (K, n_slots less the gaps) of the score."""
    slots, n_columns = _slots_in(rows), _n_columns(rows)
    means, rest = next_matrix(params, len(out), n_columns)
    dispersions, n, n_zeros = next_matrix(rest, len(out), n_columns)[0], slots.counts.size, slots.n_zeros
    of_slot, rising, saved = np.zeros((len(out), slots.n_slots)), np.zeros(n), np.zeros(len(out) * n)
    sizes, per_event, of_none = np.empty(n_columns), np.empty(n_columns), np.empty(n_columns)
    for k in range(len(out)):
        for j in range(n_columns):
            sizes[j] = 1 / max(dispersions[k, j], LEAST_DISPERSION)
            per_event[j] = math.log(means[k, j] / (sizes[j] + means[k, j]))
            of_none[j] = -sizes[j] * math.log1p(means[k, j] / sizes[j])
        columns, counts = slots.columns[n_zeros:], slots.counts[n_zeros:]
        log_rising(sizes, columns, counts, rising[n_zeros:], saved[k * n + n_zeros :])
        for at in range(n):
            j = slots.columns[at]
            of_count = rising[at] - slots.log_factorials[at] + slots.counts[at] * per_event[j]
            of_slot[k, slots.places[at]] = of_none[j] + of_count
    add_looked_up(rows, of_slot, first, out)
    return True, saved


@implements(call_accumulate)
def accumulate(
    rows: Array, params: Array, first: int, memberships: Array, saved: Array, need: int, statistics: Array
) -> None:
    """Add the rows and their events, and the score if its terms were `saved`."""
    slots, of_slot, n_columns = _slots_in(rows), tallies(rows, first, memberships), _n_columns(rows)
    n_cells, n = len(memberships) * n_columns, slots.counts.size
    for k in range(len(memberships)):
        for at in range(n):
            cell, n_rows = k * n_columns + slots.columns[at], of_slot[k, slots.places[at]]
            statistics[cell] += n_rows
            statistics[n_cells + cell] += n_rows * slots.counts[at]
            if saved.size:
                statistics[2 * n_cells + cell] += n_rows * saved[k * n + at]


@implements(call_gradient)
def poisson_gradient(rows: Array, params: Array, statistics: Array, sizes: Array, out: Array) -> None:
    """Add the gradient in the means."""
    for cell in range(params.size):
        out[cell] += statistics[params.size + cell] / params[cell] - statistics[cell]


@implements(call_gradient)
def negative_binomial_gradient(
    rows: Array, params: Array, statistics: Array, sizes: Array, out: Array
) -> None:
    """Add the gradient in the means and the dispersions."""
    n_cells = params.size // 2
    for cell in range(n_cells):
        n_rows, events, score = statistics[cell], statistics[n_cells + cell], statistics[2 * n_cells + cell]
        mean, dispersion = params[cell], max(params[n_cells + cell], LEAST_DISPERSION)
        out[cell] += (events - n_rows * mean) / (mean * (1 + mean * dispersion))
        if dispersion > LEAST_DISPERSION:
            out[n_cells + cell] += _dispersion_gradient(n_rows, events, score, mean, dispersion)


@kernel
def _dispersion_gradient(n_rows: float, events: float, score: float, mean: float, dispersion: float) -> float:
    size = 1 / dispersion
    in_size = score - n_rows * math.log1p(mean / size) + (n_rows * mean - events) / (size + mean)
    return -size * size * in_size


@kernel
def _write_means(options: Array, statistics: Array, means: Array) -> None:
    """Each mean is that of its rows, whatever the dispersion. One that has no rows stays as it is."""
    for cell in range(means.size):
        if statistics[cell] > 0:
            means[cell] = max(statistics[means.size + cell] / statistics[cell], options[0])


@implements(call_maximise)
def poisson_maximise(
    options: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Give each component the means of its rows."""
    _write_means(options, statistics, params)
    return Outcome.SOLVED.value


@implements(call_maximise)
def negative_binomial_maximise(
    options: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Set the means, and move each dispersion by Minka's lower bound or, if `bold`, by any longer scoring step.

    The bound is close where the dispersion is large, and the information of the scoring step where it is small.
    """
    n_cells = params.size // 2
    _write_means(options, statistics, params[:n_cells])
    for cell in range(n_cells):
        n_rows, events, score = statistics[cell], statistics[n_cells + cell], statistics[2 * n_cells + cell]
        mean, dispersion = params[cell], max(params[n_cells + cell], LEAST_DISPERSION)
        if not (score > 0 and mean > options[0]):  # with no events, the dispersion has nothing to describe
            continue
        step = dispersion * (n_rows * math.log1p(mean * dispersion) / score - 1)
        information = n_rows * (mean / (1 + mean * dispersion)) ** 2 / 2
        scoring = _dispersion_gradient(n_rows, events, score, mean, dispersion) / information
        if bold and abs(scoring) > abs(step):
            step = scoring
        params[n_cells + cell] = min(max(dispersion + step, LEAST_DISPERSION), _MOST_DISPERSION)
    return Outcome.SOLVED.value
