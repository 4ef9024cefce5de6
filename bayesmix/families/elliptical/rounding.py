"""Rounded rows under a Gaussian or a t, in closed form.

Over a row's interval, the mean squared distance from a component is that of the interval's centre plus tr(P V), for
the precision P and the covariance V of the rounding error. That gives a Gaussian's mean log density exactly, and a
lower bound on a t's. The expected scatter gains V likewise.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...numerics.compiling import inlined
from ...numerics.vectors import dot


class Errors(NamedTuple):
    """The positions (R,) of the rounded columns, and the `variances` (R, n_rows) of their errors."""

    columns: Array
    variances: Array


EXACT = Errors(np.empty(0, int), np.empty((0, 0)))


def errors_of(copies: Array, of_parts: bool) -> Errors:
    """The errors that each row's moved `copies` (n_rows, n_copies, n_columns) show: in its columns or its log parts.

    A part's log moves against all the others by as much as the log odds of its share do. A row's largest part only
    takes up the others' moves, so it has no error of its own.
    """
    columns = np.flatnonzero((np.ptp(copies, axis=1) > 0).any(axis=0))
    moved = copies[:, :, columns]
    if of_parts:
        is_largest = np.nan_to_num(copies.sum(axis=1)).argmax(axis=1)[:, None, None] == columns
        others = np.nansum(copies, axis=2, keepdims=True) - moved
        moved = np.log(np.divide(moved, others, out=np.ones(moved.shape), where=~is_largest))
    return Errors(columns, np.nan_to_num(moved.var(axis=1)).T)


@inlined
def add_error_distances(directions: Array, variances: Array, lo: int, whiten: Array, out: Array) -> None:
    """Add tr(P V) to the squared distances `out` (K, m), for errors along these `directions` (R, d)."""
    n_components, d, width = whiten.shape
    for k in range(n_components):
        for r in range(len(directions)):
            length, source, target = 0.0, variances[r, lo:], out[k]
            for j in range(d):
                white = whiten[k, j, 0] * directions[r, j] if width == 1 else dot(whiten[k, j], directions[r])
                length += white * white
            for i in range(target.size):
                target[i] += length * source[i]


@inlined
def add_error_moments(directions: Array, variances: Array, lo: int, weight: Array, second: Array) -> None:
    """Add the sum of V under each `weight` (K, m) to the lower triangles of the `second` moments."""
    n_components, d, width = second.shape
    for k in range(n_components):
        for r in range(len(directions)):
            total = dot(weight[k], variances[r, lo:])
            for a in range(d):
                for b in range(min(a + 1, width)):
                    second[k, a, b] += total * directions[r, a] * directions[r, a if width == 1 else b]
