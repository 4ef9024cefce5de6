"""The kernels of Gaussian and t components for rows with gaps. `conditionals` has the work for each row.

They work in raw coordinates, of width D: the columns themselves, or the log parts of a composition. `rounding` says
how they allow for rounded columns.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...numerics.compiling import implements, kernel
from ...numerics.flat import matrix, next_matrix, next_stack, number, vector
from ...numerics.matrices import product, transposed, write_product
from ...numerics.quadrature import WIDE_SCALE
from ...numerics.signatures import borrowed, kept_until_here
from ...numerics.vectors import add_up, are_equal, dot, overwrite
from ...tails.density import t_constant
from ..absence import add_gap_sums
from ..cell_states import NEGLIGIBLE
from ..interface import Need, call_accumulate, call_log_density
from .conditionals import adding_up, conditional, gap_columns, under_limits
from .kernels import whitened
from .layout import Layout, layout_in, parameters_in, statistics_in


class Expected(NamedTuple):
    """What is saved of m rows for their statistics. A t's precision is multiplied by a gamma variable w."""

    offsets: Array  # (K, m, D), from the raw means, with the gaps at their conditional means
    weight: Array  # (K, m), the mean of w
    tail: Array  # (K, m), the statistic for nu
    spread: Array  # (K m, most, most), the gaps' weighted covariance; no row has more than `most` gaps
    precisions: Array  # (K, D, D), or (K, D, 1) if they are diagonal


@kernel
def _expected_in(saved: Array, n_components: int, m: int, most: int, layout: Layout) -> Expected:
    offsets, rest = next_stack(saved, n_components, m, layout.n_columns)
    weight, rest = next_matrix(rest, n_components, m)
    tail, rest = next_matrix(rest, n_components, m)
    spread, rest = next_stack(rest, n_components * m, most, most)
    across = rest.size // (n_components * layout.n_columns)
    return Expected(
        offsets, weight, tail, spread, next_stack(rest, n_components, layout.n_columns, across)[0]
    )


@kernel
def _to_raw(
    whiten: Array, shift: Array, square: Array, weight: float, gaps: Array, offset: Array, spread: Array
) -> None:
    """Move the gaps' `offset` to its mean under the weights w, and write their weighted `spread` about it.

    It overwrites `square`.
    """
    g = shift.size
    for a in range(g):
        for b in range(g):
            offset[gaps[a]] += whiten[b, a] * shift[b] / weight
            total = 0.0
            for c in range(b, g):
                total += (square[a, c] - shift[a] * shift[c] / weight) * whiten[c, b]
            square[a, b] = total
    for a in range(g):
        for b in range(g):
            spread[a, b] = 0.0
            for c in range(a, g):
                spread[a, b] += whiten[c, a] * square[c, b]


@implements(call_log_density)
def log_density(rows: Array, params: Array, first: int, out: Array) -> tuple[bool, Array]:
    """Add the rows' log likelihoods, with their gaps integrated out. Saves what is `Expected` of them."""
    cells, log_jacobian = matrix(rows, 0)[first:], vector(rows, 1)[first:]
    layout, most, (n_components, n) = layout_in(vector(rows, 3)), int(number(rows, 4)), out.shape
    d, width, (means, matrices, nu) = layout.dim, layout.n_columns, parameters_in(params, layout)
    roots, log_determinants = whitened(matrices)
    if not np.isfinite(add_up(log_determinants)):
        return False, log_determinants
    means, precisions = in_raw(means, roots, width)
    saved = np.empty(n_components * n * (width + 2 + most * most) + precisions.size)
    levels = np.zeros((n_components, d + 1, WIDE_SCALE.shape[1]))
    owned = means, precisions, np.empty(width, np.int64), np.empty((2, n_components)), levels
    means, precisions, gaps, (of_row, squared), levels = borrowed(owned)
    offsets, weight, tail, spread, saved_precisions = _expected_in(
        borrowed(saved), n_components, n, most, layout
    )
    overwrite(saved_precisions.ravel(), precisions.ravel())
    rounded, errors, constants = vector(rows, 5), matrix(rows, 6), np.full((n_components, d + 1), np.nan)
    for i in range(n):
        n_missing, g = gap_columns(cells[i, width : 2 * width], gaps)
        for_row = np.empty((n_components + 1, g, g)), np.empty((n_components + 1, g))
        whiten, room = borrowed(for_row)
        shift, square, top = room[-1], whiten[-1], 0
        for k in range(n_components):
            of_gaps, squared[k] = conditional(
                cells[i], means[k], precisions[k], d, gaps[:g], offsets[k, i], whiten[k], room[k]
            )
            for r in range(rounded.size):
                j = int(rounded[r])
                squared[k] += precisions[k, j, j % precisions.shape[2]] * errors[r, first + i]
            v, p = nu[k], d - g
            exponent = -0.5 * (squared[k] if v == np.inf else (v + p) * math.log1p(squared[k] / v))
            if math.isnan(constants[k, p]):
                constants[k, p] = t_constant(v, p)
            of_row[k] = constants[k, p] + exponent - 0.5 * (of_gaps + log_determinants[k])
            top = k if of_row[k] > of_row[top] else top
        best = -np.inf
        for place in range(n_components):
            k = (top + place) % n_components  # the likeliest first, which shows the negligible ones
            # The rough probability of several limits is worth taking first, since it may show that it will do.
            rough = of_row[k] < best - NEGLIGIBLE or (place > 0 and g - n_missing > 1 and not cells[i, -1])
            while True:
                if cells[i, -1] > 0:
                    log_mass, weight[k, i], tail[k, i] = adding_up(
                        cells[i], gaps[:g], whiten[k], room[k], squared[k], nu[k], d, rough, shift, square
                    )
                else:
                    log_mass, weight[k, i], tail[k, i] = under_limits(
                        whiten[k], room[k], n_missing, squared[k], nu[k], d, rough, levels[k], shift, square
                    )
                if not (rough and of_row[k] + min(log_mass, 0.0) >= best - NEGLIGIBLE):
                    break
                rough = False
            _to_raw(whiten[k], shift, square, weight[k, i], gaps, offsets[k, i], spread[k * n + i])
            of_row[k] += log_mass
            best = max(best, of_row[k])
            out[k, i] += of_row[k] + log_jacobian[i]
        kept_until_here(for_row)
    kept_until_here(owned)
    return True, saved


@kernel
def _add_raw_moments(
    cells: Array, found: Expected, memberships: Array, first: Array, second: Array, sums: Array
) -> None:
    """Add the expected raw moments about the means (K, D) and (K, D, D), and the `sums` of w and tails."""
    (offsets, weight, tail, spread, _), second = borrowed((found, second))
    n_components, n, width = offsets.shape
    gaps, diagonal = np.empty(width, np.int64), second.shape[2] < width
    for i in range(n):
        g = gap_columns(cells[i, width : 2 * width], gaps)[1]
        for k in range(n_components):
            share, offset = memberships[k, i], offsets[k, i]
            if share == 0.0:
                continue
            sums[k, 0] += share * weight[k, i]
            sums[k, 2] += share * tail[k, i]
            for a in range(width):
                scaled, row = share * weight[k, i] * offset[a], second[k, a]
                first[k, a] += scaled
                if diagonal:
                    row[0] += scaled * offset[a]
                    continue
                for b in range(width):
                    row[b] += scaled * offset[b]
            for a in range(g):
                if diagonal:
                    second[k, gaps[a], 0] += share * spread[k * n + i, a, a]
                    continue
                for b in range(g):
                    second[k, gaps[a], gaps[b]] += share * spread[k * n + i, a, b]


@kernel
def _contrasts(d: int) -> Array:
    """Helmert's (d, d + 1), from log parts to the family's coordinates."""
    basis = np.zeros((d, d + 1))
    for a in range(d):
        for j in range(a + 2):
            basis[a, j] = (1.0 if j <= a else -(a + 1.0)) / math.sqrt((a + 1.0) * (a + 2.0))
    return basis


@kernel
def in_raw(means: Array, whiten: Array, width: int) -> tuple[Array, Array]:
    """The means (K, D) and the precisions (K, D, D) in raw coordinates, or (K, D, 1) if they are diagonal there."""
    n_components, d, n_across = whiten.shape
    if n_across == 1 and width == d:
        return means, whiten * whiten
    basis, precisions = _contrasts(d), np.empty((n_components, width, width))
    for k in range(n_components):
        if k and are_equal(whiten[k].ravel(), whiten[0].ravel()):
            overwrite(precisions[k].ravel(), precisions[0].ravel())
            continue
        root = np.zeros((d, d))
        for a in range(d):
            for b in range(n_across):
                root[a, b if n_across == d else a] = whiten[k, a, b]
        root = product(root, basis) if width > d else root
        write_product(transposed(root), root, precisions[k])
    return (product(means, basis) if width > d else means), precisions


@implements(call_accumulate)
def accumulate(
    rows: Array, params: Array, start: int, memberships: Array, saved: Array, need: int, statistics: Array
) -> None:
    """Add the rows' expected moments, in the family's coordinates, and count their gaps."""
    cells, layout, (n_components, n) = matrix(rows, 0)[start:], layout_in(vector(rows, 3)), memberships.shape
    found = _expected_in(saved, n_components, n, int(number(rows, 4)), layout)
    _, sums, first, second = statistics_in(statistics, n_components, layout)
    d, n_across, width, precisions = layout.dim, layout.width, layout.n_columns, found.precisions
    if need != Need.GRADIENT:
        add_gap_sums(matrix(rows, 2), start, memberships, statistics)
    raw_first, raw_second = np.zeros((n_components, width)), np.zeros(precisions.shape)
    _add_raw_moments(cells, found, memberships, raw_first, raw_second, sums)
    basis, rounded, errors = _contrasts(d if width > d else 0), vector(rows, 5), matrix(rows, 6)
    for k in range(n_components):
        for r in range(rounded.size):
            j = int(rounded[r])
            for i in range(n):
                if memberships[k, i]:
                    weight = memberships[k, i] * found.weight[k, i]
                    raw_second[k, j, j % precisions.shape[2]] += weight * errors[r, start + i]
        sums[k, 1] += dot(precisions[k].ravel(), raw_second[k].ravel())
        for a in range(d):
            first[k, a] += dot(basis[a], raw_first[k]) if width > d else raw_first[k, a]
    # As for complete rows, the first of the components that share a matrix gets all their second moments.
    is_pooled = layout.shared and n_across > 1 and need != Need.ALL
    for k in range(1, n_components if is_pooled else 0):
        for a in range(width):
            for b in range(width):
                raw_second[0, a, b] += raw_second[k, a, b]
    for k in range(1 if is_pooled else n_components):
        own = product(product(basis, raw_second[k]), transposed(basis)) if width > d else raw_second[k]
        for a in range(d):
            for b in range(n_across):
                second[k, a, b] += own[a, a if width > d and n_across == 1 else b]
