"""The gaps of one row under one Gaussian or t component: their probability and their moments.

The work is in raw coordinates: the columns themselves, or the log parts of a composition, whose precision
is singular along their common scale. `cells` (n_rows, 2 D + 2) holds each row's raw values or limits, each cell's
state, and the row's remainder and its scatter, which is 0 if it has none. A diagonal precision is (D, 1), and so
are its moments. A t is a Gaussian whose precision is multiplied by a gamma variable w.
"""

import math

import numpy as np

from ...arrays import Array
from ...links import NEARLY_GAUSSIAN
from ...numerics.compiling import kernel
from ...numerics.matrices import invert_lower
from ...numerics.orthants import orthant, t_orthant, to_shares
from ...numerics.quadrature import EVEN_RULE, NARROW_SCALE, RULE_STARTS, RULES, WIDE_SCALE
from ...numerics.special import gammaincinv, psi
from ...numerics.sum_integrals import log_ratio_points
from ...numerics.vectors import add_up, dot, fill
from ...tails.density import t_constant
from ..cell_states import CENSORED, MEASURED, MISSING

# Dimensions that leave w narrow enough for the short rule. With fewer it is inexact; the long one is slower.
_MANY_MEASURED = 4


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
def _independent(
    precision: Array, gaps: Array, offset: Array, whiten: Array, room: Array
) -> tuple[float, float]:
    """The rest of `conditional`, for a diagonal precision."""
    log_determinant = squared = 0.0
    for a in range(gaps.size):
        room[a], offset[gaps[a]] = offset[gaps[a]], 0.0
        for b in range(gaps.size):
            whiten[a, b] = precision[gaps[a], 0] ** -0.5 if a == b else 0.0
        log_determinant += math.log(precision[gaps[a], 0])
    for j in range(offset.size):
        squared += precision[j, 0] * offset[j] ** 2
    return log_determinant, squared


@kernel
def conditional(
    cells: Array,
    mean: Array,
    precision: Array,
    d: int,
    gaps: Array,
    offset: Array,
    whiten: Array,
    room: Array,
) -> tuple[float, float]:
    """One row's gaps under one component, given its measured cells.

    Writes the row's `offset` from the mean, with the gaps at their conditional means; a root of their
    covariance, whiten' whiten; and the `room` from those means up to the limits. Returns the log determinant
    of their precision, and the squared distance of the measured cells.
    """
    width, g, level = mean.size, gaps.size, 0.0
    for j in range(width if width > d else 0):  # a composition's scale is arbitrary
        level += (cells[j] - mean[j]) / (width - g) if cells[width + j] == MEASURED else 0.0
    for j in range(width):
        offset[j] = cells[j] - mean[j] - level
    if precision.shape[1] < width:
        return _independent(precision, gaps, offset, whiten, room)
    factor, log_determinant = np.empty((g, g)), 0.0
    for a in range(g):
        room[a], offset[gaps[a]] = offset[gaps[a]], 0.0
        for b in range(a + 1):
            left = precision[gaps[a], gaps[b]]
            for c in range(b):
                left -= factor[a, c] * factor[b, c]
            factor[a, b] = left / factor[b, b] if b < a else math.sqrt(left)
        log_determinant += 2.0 * math.log(factor[a, a])
    invert_lower(factor, whiten)
    pull = factor.ravel()[:g]  # which is free now. Allocating would take much of the time
    fill(pull, 0.0)
    for b in range(g):
        weighted = dot(precision[gaps[b]], offset)
        for a in range(b, g):
            pull[a] += whiten[a, b] * weighted
    for a in range(g):
        for b in range(a, g):
            offset[gaps[a]] -= whiten[b, a] * pull[b]
        room[a] -= offset[gaps[a]]
    squared = 0.0
    for j in range(width):
        squared += offset[j] * dot(precision[j], offset)
    return log_determinant, max(squared, 0.0)


@kernel
def _scale_nodes(shape: float, p: int, rough: bool, known: Array) -> Array:
    """Quantiles of w and their weights (2, m), given `p` measured dimensions. `known` keeps the quantiles."""
    if rough:
        return np.array([[shape], [1.0]])
    nodes = (WIDE_SCALE if p < _MANY_MEASURED else NARROW_SCALE).copy()
    for node in range(nodes.shape[1]):
        if known[node] == 0.0:
            known[node] = max(gammaincinv(shape, nodes[0, node], 0), 1e-300)
        nodes[0, node] = known[node]
    return nodes


@kernel
def under_limits(
    whiten: Array,
    room: Array,
    n_missing: int,
    squared: float,
    nu: float,
    d: int,
    rough: bool,
    levels: Array,
    shift: Array,
    square: Array,
) -> tuple[float, float, float]:
    """The log probability of the censored cells, E w and the tail statistic. Writes the moments of `orthant`."""
    g, log_mass = room.size, 0.0
    p = d - g
    for a in range(g):
        shift[a] = 0.0
        for b in range(g):
            square[a, b] = 1.0 if a == b else 0.0
    v = NEARLY_GAUSSIAN if nu == np.inf else nu
    if g > n_missing and nu == np.inf:
        log_mass = orthant(whiten, room, n_missing, np.array([[1.0], [0.0]]), rough, shift, square)
        for a in range(n_missing, g):  # near enough, to tell whether a finite nu would do better
            p, squared = p + 1, squared + square[a, a]
    shape, rate = (v + p) / 2, (v + squared) / 2
    if g > n_missing and nu < np.inf:
        nodes = _scale_nodes(shape, p, rough, levels[p])
        log_mass, weight, log_weight = t_orthant(whiten, room, n_missing, shape, rate, nodes, shift, square)
    else:
        weight, log_weight = shape / rate, psi(shape, 0) - math.log(rate)
    tail = weight - 1.0 + psi((v + d) / 2, 0) - math.log(v / 2) - log_weight
    return log_mass, 1.0 if nu == np.inf else weight, tail


@kernel
def _closed_points(
    cells: Array, gaps: Array, whiten: Array, room: Array, squared: float, nu: float, d: int, rule: Array
) -> tuple[Array, Array, Array, Array]:
    """`log_ratio_points` with their whole log weights, and the squared distance (n,) of the row at each."""
    g, width = gaps.size, cells.size // 2 - 1
    centre, limits, constant = np.empty(g), np.empty(g), t_constant(nu, d) - t_constant(nu, d - g)
    for a in range(g):
        centre[a] = cells[gaps[a]] - room[a]
        limits[a] = cells[gaps[a]] if cells[width + gaps[a]] == CENSORED else np.inf
        constant -= math.log(whiten[a, a])
    v = NEARLY_GAUSSIAN if nu == np.inf else nu
    parts, white, log_weights = log_ratio_points(
        centre, whiten, limits, v + squared, v + d - g, cells[2 * width :], rule
    )
    constant += 0.5 * (squared if nu == np.inf else (v + d - g) * math.log1p(squared / v))
    whole = np.full(log_weights.size, squared)
    for i in range(whole.size):
        for a in range(g):
            whole[i] += white[a, i] ** 2
        log_weights[i] += constant - 0.5 * (whole[i] if nu == np.inf else (v + d) * math.log1p(whole[i] / v))
    return parts, white, log_weights, whole


@kernel
def closed_candidates(
    cells: Array, mean: Array, precision: Array, nu: float, rule: Array
) -> tuple[Array, Array, Array]:
    """For a row with a remainder: its gaps' columns (g,), their log parts (g, n), and the log weights (n,)."""
    width = mean.size
    gaps = np.empty(width, np.int64)
    g = gap_columns(cells[width : 2 * width], gaps)[1]
    whiten, room = np.empty((g, g)), np.empty(g)
    squared = conditional(cells, mean, precision, width - 1, gaps[:g], np.empty(width), whiten, room)[1]
    parts, _, log_weights, _ = _closed_points(cells, gaps[:g], whiten, room, squared, nu, width - 1, rule)
    return gaps[:g], parts, log_weights


@kernel
def adding_up(
    cells: Array,
    gaps: Array,
    whiten: Array,
    room: Array,
    squared: float,
    nu: float,
    d: int,
    rough: bool,
    shift: Array,
    square: Array,
) -> tuple[float, float, float]:
    """As `under_limits`, for a row whose gaps also add up to its remainder."""
    g = gaps.size
    number = 0 if rough else min(g, RULE_STARTS.size - 2)
    rule = (
        EVEN_RULE.copy()
        if number == 1
        else RULES[: g + 1, RULE_STARTS[number] : RULE_STARTS[number + 1]].copy()
    )
    _, white, shares, whole = _closed_points(cells, gaps, whiten, room, squared, nu, d, rule)
    log_mass, tail, v = to_shares(shares), 0.0, NEARLY_GAUSSIAN if nu == np.inf else nu
    for i in range(shares.size):
        weight = (v + d) / (v + whole[i])
        tail += shares[i] * (weight - 1.0 + math.log1p(whole[i] / v))
        shares[i] *= 1.0 if nu == np.inf else weight
    for a in range(g):
        for i in range(shares.size):
            whole[i] = shares[i] * white[a, i]
        shift[a] = add_up(whole)
        for b in range(a + 1):
            square[a, b] = square[b, a] = dot(whole, white[b])
    return log_mass, add_up(shares), tail
