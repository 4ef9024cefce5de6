"""Gaussian and t rows with missing and censored cells.

The work is in raw coordinates: the columns themselves, or the log parts of a composition, whose precision
is singular along their common scale. `cells` (n_rows, 2 D) holds each row's raw values or limits, and then each
cell's state. A t is a Gaussian whose precision is multiplied by a gamma variable w.
"""

import math

import numpy as np

from ..arrays import Array
from ..parameters import NEARLY_GAUSSIAN
from . import passes
from .compiling import kernel
from .gradients import t_constant
from .rules import RULE_STARTS, RULES, SCALE_LEVELS, SCALE_WEIGHTS, SOBOL_AXES
from .special import gammaincinv, log_ndtr, ndtri_exp, psi

MEASURED, MISSING, CENSORED = 0, 1, 2
NEGLIGIBLE = 30.0  # a component this far under a row's best, in log density, needs only a rough probability
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

# Log densities, E w and the tail statistic (K, n); the offsets from the mean (K, n, D); the gaps' spread.
type Expected = tuple[Array, Array, Array, Array, Array]


@kernel
def gap_columns(states: Array, gaps: Array) -> tuple[int, int]:
    """List the missing columns and then the censored ones. Returns how many there are: missing, and in all."""
    g = n_missing = 0
    for wanted in (MISSING, CENSORED):
        n_missing = g
        for j in range(states.size):
            if states[j] == wanted:
                gaps[g] = j
                g += 1
    return n_missing, g


@kernel
def _orthant(
    whiten: Array, room: Array, first: int, root: float, rough: bool, mean: Array, square: Array, draw: Array
) -> float:
    """The log probability that whiten' y lies under root * `room`, from position `first` on, by Genz's method.

    Writes the moments of the standard normal y there. The last integral is exact.
    """
    g = room.size
    rule = 0 if rough else min(g - first - 1, RULE_STARTS.size - 2)
    top, total = -np.inf, 0.0
    for a in range(first, g):
        mean[a] = 0.0
        for b in range(first, g):
            square[a, b] = 0.0
    for point in range(RULE_STARTS[rule], RULE_STARTS[rule + 1]):
        log_weight, variance = RULES[point, 0], 0.0
        for a in range(g - 1, first - 1, -1):
            bound = root * room[a]
            for b in range(a + 1, g):
                bound -= whiten[b, a] * draw[b]
            bound /= whiten[a, a]
            log_mass = log_ndtr(bound, 0)
            log_weight += log_mass
            if a > first:
                draw[a] = ndtri_exp(log_mass + RULES[point, 1 + (g - 1 - a) % SOBOL_AXES], 0)
            elif bound > -1e3:
                draw[a] = -math.exp(-0.5 * bound**2 - _LOG_ROOT_TWO_PI - log_mass)
                variance = max(1.0 + draw[a] * (bound - draw[a]), 0.0)
            else:
                draw[a] = bound + 1.0 / bound
        new_top = max(top, log_weight)
        kept, weight = math.exp(top - new_top), math.exp(log_weight - new_top)
        top, total = new_top, total * kept + weight
        _blend(mean, square, first, g, weight / total, draw)
        square[first, first] += weight / total * variance
    return top + math.log(total)


@kernel
def _blend(mean: Array, square: Array, first: int, g: int, share: float, draw: Array) -> None:
    for a in range(first, g):
        mean[a] += share * (draw[a] - mean[a])
        for b in range(first, g):
            square[a, b] += share * (draw[a] * draw[b] - square[a, b])


@kernel
def _scaled_orthant(
    whiten: Array,
    room: Array,
    first: int,
    shape: float,
    rate: float,
    levels: Array,
    mean: Array,
    square: Array,
) -> tuple[float, float, float]:
    """As `_orthant`, averaged over w, whose quantiles at rate 1 are `levels`. With one level it is rough.

    Returns the log probability, E w and E log w, and writes E y sqrt(w) and E y y'.
    """
    g, worst = room.size, 0.0
    for a in range(first, g):
        worst = min(worst, room[a] / math.sqrt(passes.dot(whiten[a:, a].copy(), whiten[a:, a].copy())))
    tilted = rate + 0.5 * worst**2  # a limit far out in the tail is met at small w
    own_mean, own_square, draw = np.zeros(g), np.zeros((g, g)), np.zeros(g)
    top, total, mean_w, mean_log = -np.inf, 0.0, 0.0, 0.0
    # The rule's own errors in the untruncated moments, which would swamp the slope in a large nu.
    error_w, error_log = -shape / tilted, math.log(tilted) - psi(shape, 0)
    for node in range(levels.size):
        w, node_weight = levels[node] / tilted, SCALE_WEIGHTS[node] if levels.size > 1 else 1.0
        error_w, error_log = error_w + node_weight * w, error_log + node_weight * math.log(w)
        log_weight = math.log(node_weight) + shape * math.log(rate / tilted) + (tilted - rate) * w
        log_weight += _orthant(
            whiten, room, first, math.sqrt(w), levels.size == 1, own_mean, own_square, draw
        )
        new_top = max(top, log_weight)
        weight = math.exp(log_weight - new_top)
        top, total = new_top, total * math.exp(top - new_top) + weight
        share = weight / total
        mean_w, mean_log = mean_w + share * (w - mean_w), mean_log + share * (math.log(w) - mean_log)
        for a in range(first, g):
            mean[a] += share * (own_mean[a] * math.sqrt(w) - mean[a])
            for b in range(first, g):
                square[a, b] += share * (own_square[a, b] - square[a, b])
    return top + math.log(total), mean_w, mean_log - error_log + error_w


@kernel
def _conditional(precision: Array, offset: Array, gaps: Array, whiten: Array) -> tuple[float, float]:
    """Put the gaps' conditional means in `offset`, and a root of their covariance, whiten' whiten, in `whiten`.

    Returns the log determinant of their precision, and the squared distance of the measured cells.
    """
    g = gaps.size
    block, log_determinant, pull = np.empty((1, g, g)), np.empty(1), np.zeros(g)
    for a in range(g):
        offset[gaps[a]] = 0.0
        for b in range(g):
            block[0, a, b] = precision[gaps[a], gaps[b]]
    if passes.whitening(block, whiten.reshape((1, g, g)), log_determinant)[0] == 0.0:
        return np.nan, np.nan
    for b in range(g):
        slope = passes.dot(precision[gaps[b]], offset)
        for a in range(b, g):
            pull[a] += whiten[a, b] * slope
    for a in range(g):
        for b in range(a, g):
            offset[gaps[a]] -= whiten[b, a] * pull[b]
    squared = 0.0
    for j in range(offset.size):
        squared += offset[j] * passes.dot(precision[j], offset)
    return log_determinant[0], max(squared, 0.0)


@kernel
def _one(
    cells: Array,
    mean: Array,
    precision: Array,
    nu: float,
    d: int,
    rough: bool,
    levels: Array,
    offset: Array,
    spread: Array,
) -> tuple[float, float, float]:
    """One row under one component: its log density but for the matrix's determinant, E w and its tail."""
    width = mean.size
    gaps = np.empty(width, np.int64)
    n_missing, g = gap_columns(cells[width:], gaps)
    p, level = d - g, 0.0
    for j in range(width if width > d else 0):  # a composition's scale is arbitrary
        level += (cells[j] - mean[j]) / (width - g) if cells[width + j] == MEASURED else 0.0
    for j in range(width):
        offset[j] = cells[j] - mean[j] - level
    whiten, room = np.zeros((g, g)), np.empty(g)
    for a in range(g):
        room[a] = offset[gaps[a]]
    log_determinant, squared = _conditional(precision, offset, gaps[:g], whiten)
    exponent = -0.5 * squared if nu == np.inf else -0.5 * (nu + p) * math.log1p(squared / nu)
    log_density = t_constant(nu, p) - 0.5 * log_determinant + exponent
    shift, square = np.zeros(g), np.zeros((g, g))
    for a in range(g):
        room[a] -= offset[gaps[a]]
        square[a, a] = 1.0 if a < n_missing else 0.0
    v = min(nu, NEARLY_GAUSSIAN) if nu == np.inf else nu
    if g > n_missing and nu == np.inf:
        log_density += _orthant(whiten, room, n_missing, 1.0, rough, shift, square, np.zeros(g))
        for a in range(n_missing, g):  # near enough, to tell whether a finite nu would do better
            p, squared = p + 1, squared + square[a, a]
    shape, rate = (v + p) / 2, (v + squared) / 2
    weight, log_weight = shape / rate, psi(shape, 0) - math.log(rate)
    if g > n_missing and nu < np.inf:
        if not rough and levels[p, 0] == 0.0:
            for node in range(SCALE_LEVELS.size):
                levels[p, node] = max(gammaincinv(shape, SCALE_LEVELS[node], 0), 1e-300)
        nodes = np.full(1, shape) if rough else levels[p]
        log_mass, weight, log_weight = _scaled_orthant(
            whiten, room, n_missing, shape, rate, nodes, shift, square
        )
        log_density += log_mass
    tail = weight - 1.0 + psi((v + d) / 2, 0) - math.log(v / 2) - log_weight
    weight = 1.0 if nu == np.inf else weight
    _to_raw(whiten, shift, square, weight, gaps, offset, spread)
    return log_density, weight, tail


@kernel
def _to_raw(
    whiten: Array, shift: Array, square: Array, weight: float, gaps: Array, offset: Array, spread: Array
) -> None:
    """Move the gaps' `offset` to its mean under the weights w, and write their weighted `spread` about it."""
    g = shift.size
    right = np.zeros((g, g))
    for a in range(g):
        for b in range(g):
            offset[gaps[a]] += whiten[b, a] * shift[b] / weight
            for c in range(b, g):
                right[a, b] += (square[a, c] - shift[a] * shift[c] / weight) * whiten[c, b]
    for a in range(g):
        for b in range(g):
            spread[a, b] = 0.0
            for c in range(a, g):
                spread[a, b] += whiten[c, a] * right[c, b]


@kernel
def expect(
    cells: Array, means: Array, precisions: Array, log_determinants: Array, nu: Array, d: int
) -> Expected:
    """The E-step of all rows, under raw `means` (K, D) and `precisions` (K, D, D) of rank `d`."""
    (n_components, width), n = means.shape, len(cells)
    gaps, most = np.empty(width, np.int64), 0
    for i in range(n):
        most = max(most, gap_columns(cells[i, width:], gaps)[1])
    log_density = np.empty((n_components, n))
    weight = np.empty((n_components, n))
    tail = np.empty((n_components, n))
    offsets, spread = np.empty((n_components, n, width)), np.empty((n_components, n, most, most))
    levels = np.zeros((n_components, d + 1, SCALE_LEVELS.size))
    for i in range(n):
        n_missing, g = gap_columns(cells[i, width:], gaps)
        rough_is_exact = g == n_missing or (g == n_missing + 1 and nu.min() == np.inf)
        best = -np.inf
        for rough in (True, False):
            for k in range(n_components):
                if rough or not (rough_is_exact or log_density[k, i] < best - NEGLIGIBLE):
                    own, weight[k, i], tail[k, i] = _one(
                        cells[i],
                        means[k],
                        precisions[k],
                        nu[k],
                        d,
                        rough,
                        levels[k],
                        offsets[k, i],
                        spread[k, i],
                    )
                    log_density[k, i] = own - 0.5 * log_determinants[k]
                    best = max(best, log_density[k, i])
    return log_density, weight, tail, offsets, spread


@kernel
def add_moments(
    cells: Array, found: Expected, memberships: Array, first: Array, second: Array, sums: Array
) -> None:
    """Add the expected raw moments about the means (K, D) and (K, D, D), and the sums (K, 2) of w and tails."""
    _, weight, tail, offsets, spread = found
    n_components, n, width = offsets.shape
    gaps = np.empty(width, np.int64)
    for i in range(n):
        g = gap_columns(cells[i, width:], gaps)[1]
        for k in range(n_components):
            share, offset = memberships[k, i], offsets[k, i]
            if share == 0.0:
                continue
            sums[k, 0] += share * weight[k, i]
            sums[k, 1] += share * tail[k, i]
            for a in range(width):
                scaled, row = share * weight[k, i] * offset[a], second[k, a]
                first[k, a] += scaled
                for b in range(width):
                    row[b] += scaled * offset[b]
            for a in range(g):
                for b in range(g):
                    second[k, gaps[a], gaps[b]] += share * spread[k, i, a, b]
