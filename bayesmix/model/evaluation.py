"""The terms' two halves of an E-step: adding up their log densities, and accumulating their statistics.

Both functions here are compiled into their callers, and also run as they stand when Python calls them.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..arrays import Array
from ..families.interface import call_accumulate, call_log_density
from ..numerics.compiling import kernel
from ..numerics.signatures import Function, Integers, Vector, record_dtype, records_of


class Reader(NamedTuple):
    """A term's `Evaluator`, with the places of its inputs. Those of the parameters are to be multiplied by K."""

    log_density: Function
    accumulate: Function
    term: int
    rows_start: int
    rows_stop: int
    params_start: int
    params_stop: int
    ranks_start: int  # -1 if it reads every row


READER = record_dtype(Reader)


class PreparedRows(NamedTuple):
    """A table's rows, as all its terms read them. In Python `readers` is a list, and in compiled code records."""

    readers: Annotated[Any, records_of(READER)]
    data: Vector  # the readers' flattened rows, end to end
    ranks: Integers  # for a reader of only some rows: how many of its own come before each row, and before the end
    n_copies: (
        int  # that stand for each row, one after another; more than one if its rounding has no closed form
    )
    tile_rows: int  # the rows that independent labels let a compiled pass take at a time
    saves: bool  # whether the statistics need anything that the log densities save


@register_jitable
def log_densities(
    rows: PreparedRows, term_params: Array, first: int, shape: tuple[int, int]
) -> tuple[bool, Array, list]:
    """Add up the terms' log densities, of `shape` (K, m), for the m rows from number `first` on.

    Returns whether the parameters give a density, the sum, and what each reader saved.
    """
    n_components, first, m = shape[0], first * rows.n_copies, shape[1] * rows.n_copies
    total, saved, has_density = np.zeros((n_components, m)), [], True
    for reader in rows.readers:
        data = rows.data[reader.rows_start : reader.rows_stop]
        params = term_params[n_components * reader.params_start : n_components * reader.params_stop]
        ranks, start, out = rows.ranks, first, total
        if reader.ranks_start >= 0:
            ranks = ranks[reader.ranks_start + first :]
            start, out = ranks[0], np.zeros((n_components, ranks[m] - ranks[0]))
        found, kept = call_log_density(reader.log_density, data, params, start, out)
        if reader.ranks_start >= 0:
            _scatter(out, ranks, total)
        saved.append(kept)
        has_density = has_density and found
    return has_density, total if rows.n_copies == 1 else _mean_of_copies(total, rows.n_copies), saved


@register_jitable
def accumulate(
    rows: PreparedRows,
    term_params: Array,
    first: int,
    memberships: Array,
    saved: list,
    need: int,
    statistics: Any,
) -> None:
    """Add each term's sums to its entry in `statistics`, under `memberships` (K, m) that include the row weights."""
    n_components, first = len(memberships), first * rows.n_copies
    if rows.n_copies > 1:
        memberships = _shared_among_copies(memberships, rows.n_copies)
    for number in range(len(saved)):
        reader, start, own = rows.readers[number], first, memberships
        data = rows.data[reader.rows_start : reader.rows_stop]
        params = term_params[n_components * reader.params_start : n_components * reader.params_stop]
        if reader.ranks_start >= 0:
            ranks = rows.ranks[reader.ranks_start + first :]
            start, own = ranks[0], _gathered(memberships, ranks)
        call_accumulate(
            reader.accumulate, data, params, start, own, saved[number], need, statistics[reader.term]
        )


@kernel
def _scatter(own: Array, ranks: Array, total: Array) -> None:
    """Add the columns of a reader's `own` rows to their places in `total`."""
    for i in range(total.shape[1]):
        if ranks[i + 1] > ranks[i]:
            for k in range(len(total)):
                total[k, i] += own[k, ranks[i] - ranks[0]]


@kernel
def _gathered(total: Array, ranks: Array) -> Array:
    """The columns of `total` that belong to a reader's own rows."""
    own = np.empty((len(total), ranks[total.shape[1]] - ranks[0]))
    for i in range(total.shape[1]):
        if ranks[i + 1] > ranks[i]:
            for k in range(len(total)):
                own[k, ranks[i] - ranks[0]] = total[k, i]
    return own


@kernel
def _mean_of_copies(of_copies: Array, n_copies: int) -> Array:
    means = np.empty((len(of_copies), of_copies.shape[1] // n_copies))
    for k in range(len(means)):
        for i in range(means.shape[1]):
            total = 0.0
            for copy in range(n_copies):
                total += of_copies[k, i * n_copies + copy]
            means[k, i] = total / n_copies
    return means


@kernel
def _shared_among_copies(memberships: Array, n_copies: int) -> Array:
    shares = np.empty((len(memberships), memberships.shape[1] * n_copies))
    for k in range(len(shares)):
        for i in range(memberships.shape[1]):
            share = memberships[k, i] / n_copies
            for copy in range(n_copies):
                shares[k, i * n_copies + copy] = share
    return shares
