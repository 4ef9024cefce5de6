"""One pass over a block of rows: the E-step of every method, and the source of the gradient that NUTS takes."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..mixing.interface import Allocation, Tile, call_e_step
from ..numerics.compiling import implements, kernel, summing_kernel
from ..numerics.signatures import Function, Matrix, Vector, interface
from ..numerics.vectors import dot
from .evaluation import PreparedRows, accumulate, log_densities


class Pass(NamedTuple):
    """All that a pass over n rows needs beside the parameters."""

    rows: PreparedRows
    weights: Vector  # how often each row counts
    offsets: Matrix  # (K, n), added to the log densities, as -inf is to rule a label out; (K, 0) for none
    tile_rows: int  # the rows to take at a time
    e_step: Function  # the mixing's
    mixing_rows: Vector
    allocation: int  # an `Allocation`
    need: int  # a `Need`
    pointwise: Vector  # (n,), gets each row's term of the log-likelihood, unless it is empty
    memberships: Matrix  # (K, n), gets the memberships times the rows' weights, unless it is empty


# The objective, the log-likelihood, each component's expected number of rows, and the statistics. All add across
# blocks. It has no names, since a kernel that returned a named tuple to Python would crash if Ctrl-C came just then.
Totals = tuple[float, float, Vector, Matrix]


@interface
def call_pass(
    kernel: Function, task: Pass, mixing_params: Vector, term_params: Vector, statistics: Matrix
) -> Totals:
    """Call `one_pass`, or in Python any function that adds up the passes over many blocks."""
    return kernel(task, mixing_params, term_params, statistics)


@implements(call_pass)
def one_pass(task: Pass, mixing_params: Array, term_params: Array, statistics: Array) -> Totals:
    """Evaluate the terms, let the mixing allocate the rows, and add their sums to the zeros in `statistics`.

    That has a row for each term, and last one for the mixing; in Python it may be a list. The objective is -inf if
    the parameters give no density.
    """
    n_components, n_rows, objective, log_likelihood = len(task.offsets), task.weights.size, 0.0, 0.0
    sizes = np.zeros(n_components)
    for first in range(0, n_rows, task.tile_rows):
        weights = task.weights[first : first + task.tile_rows]
        has_density, joint, saved = log_densities(task.rows, term_params, first, (n_components, weights.size))
        if not has_density:
            return -np.inf, -np.inf, sizes, statistics
        if task.offsets.size:
            _add_columns(task.offsets, first, joint)

        pointwise = (
            task.pointwise[first : first + weights.size] if task.pointwise.size else np.zeros(weights.size)
        )
        scores = pointwise if task.allocation == Allocation.SOFT else np.empty(weights.size)
        tile = Tile(first, weights, joint, pointwise, scores)
        call_e_step(task.e_step, task.mixing_rows, mixing_params, task.allocation, tile, statistics[-1])
        objective, log_likelihood = objective + dot(weights, scores), log_likelihood + dot(weights, pointwise)

        _weigh(joint, weights, sizes, first, task.memberships)
        accumulate(task.rows, term_params, first, joint, saved, task.need, statistics)
    return objective, log_likelihood, sizes, statistics


@kernel
def _add_columns(whole: Array, first: int, tile: Array) -> None:
    for k in range(len(tile)):
        source, target = whole[k, first:], tile[k]
        for i in range(target.size):
            target[i] += source[i]


@summing_kernel
def _weigh(memberships: Array, weights: Array, sizes: Array, first: int, kept: Array) -> None:
    """Multiply `memberships` by the rows' `weights`, add them to `sizes`, and copy them to `kept` if it has room."""
    for k in range(len(memberships)):
        row, target, size = memberships[k], kept[k, first:], 0.0
        for i in range(row.size):
            row[i] *= weights[i]
            size += row[i]
        sizes[k] += size
        for i in range(row.size if target.size else 0):
            target[i] = row[i]
