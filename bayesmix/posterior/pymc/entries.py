"""The log-likelihood and its gradient as C functions, for a tape or for PyTensor to call. Both come from EM's pass.

Each function takes two lists: the shapes of the `Arguments` that are inputs, end to end, and the addresses of all of
them. The outputs start at zero.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import carray, types

from ...arrays import Array
from ...families.interface import Need, call_gradient
from ...mixing.interface import Allocation
from ...model.evaluation import READER, PreparedRows
from ...model.passes import Pass, call_pass, one_pass
from ...numerics.compiling import Kernel, inlined, kernel, typed_kernel
from ...numerics.flat import flatten, number, vector
from ...numerics.vectors import add_up, dot, fill, overwrite

Shapes = Annotated[Any, types.CPointer(types.int64)]
Pointers = Annotated[Any, types.CPointer(types.CPointer(types.float64))]

_READER_KERNELS = 3  # the log density, the accumulation and the gradient


class Arguments(NamedTuple):
    """The inputs and then the outputs of a C function, for n rows and K components."""

    mixing_params: Array  # the log weights (K,), and then any chain
    term_params: Array
    offsets: Array  # (K, n) or (K, 0), added to the log densities
    weights: Array  # (n,)
    rows: Array  # from `flattened`
    mixing_rows: Array
    grid: Array  # (2, G): the values of a parameter that is summed out, and their log masses
    addresses: Array  # from `addresses_of`
    pointwise: Array
    mixing_gradient: Array
    terms_gradient: Array
    offsets_gradient: Array


def flattened(rows: PreparedRows, n_statistics: int) -> Array:
    """Put prepared rows in one vector, with the most statistics that a component has in any term.

    The vector holds no address, so it can be pickled.
    """
    readers = np.array([(0, 0, *reader[2:]) for reader in rows.readers], READER)
    return flatten(
        rows.data, readers.view(float), rows.ranks.view(float), rows.n_copies, rows.tile_rows, n_statistics
    )


NO_TERMS = flatten((), (), (), 1, 1, 0)


def addresses_of(kernels: tuple[Kernel, ...]) -> Array:
    """The address of the pass, and those of the mixing's E-step and of each reader's three kernels, as floats."""
    return np.array([each.address for each in (one_pass, *kernels)], float)


@kernel
def _arguments(shapes: Array, pointers: Array) -> Arguments:
    offsets_shape = shapes[2], shapes[3]
    return Arguments(
        carray(pointers[0], shapes[0]),
        carray(pointers[1], shapes[1]),
        carray(pointers[2], offsets_shape),
        carray(pointers[3], shapes[4]),
        carray(pointers[4], shapes[5]),
        carray(pointers[5], shapes[6]),
        carray(pointers[6], (shapes[7], shapes[8])),
        carray(pointers[7], shapes[9]),
        carray(pointers[8], shapes[4]),
        carray(pointers[9], shapes[0]),
        carray(pointers[10], shapes[1]),
        carray(pointers[11], offsets_shape),
    )


@inlined
def _prepared_rows(given: Arguments) -> PreparedRows:
    """Undo `flattened`, and give the readers their addresses."""
    readers, ranks = vector(given.rows, 1).copy().view(READER), vector(given.rows, 2).view(np.int64)
    for at in range(readers.size):
        own = given.addresses[2 + _READER_KERNELS * at :]
        readers[at].log_density, readers[at].accumulate = int(own[0]), int(own[1])
    n_copies, tile_rows = int(number(given.rows, 3)), int(number(given.rows, 4))
    return PreparedRows(readers, vector(given.rows, 0), ranks, n_copies, tile_rows, True)


@kernel
def _evaluate(given: Arguments) -> None:
    """Write the outputs. By Fisher's identity, the gradient follows from the statistics of the E-step."""
    rows, n_components = _prepared_rows(given), len(given.offsets)
    task = Pass(
        rows,
        given.weights,
        given.offsets,
        given.weights.size if given.mixing_rows.size else rows.tile_rows,
        int(given.addresses[1]),
        given.mixing_rows,
        Allocation.SOFT.value,
        Need.GRADIENT.value,
        given.pointwise,
        given.offsets_gradient,
    )
    readers, width = rows.readers, max(n_components * int(number(given.rows, 5)), given.mixing_params.size)
    objective, _, sizes, statistics = call_pass(
        int(given.addresses[0]),
        task,
        given.mixing_params,
        given.term_params,
        np.zeros((readers.size + 1, width)),
    )
    if objective == -np.inf:
        fill(given.pointwise, np.nan)
    overwrite(given.mixing_gradient[:n_components], sizes)
    for j in range(given.mixing_params.size - n_components):  # of a chain, whose rows all have one weight
        given.mixing_gradient[n_components + j] = statistics[-1, j] * given.weights[0]
    for at in range(readers.size):
        reader = readers[at]
        if at == 0 or reader.term != readers[at - 1].term:  # once for each term
            start, stop = n_components * reader.params_start, n_components * reader.params_stop
            call_gradient(
                int(given.addresses[2 + _READER_KERNELS * at + 2]),
                rows.data[reader.rows_start : reader.rows_stop],
                given.term_params[start:stop],
                statistics[reader.term],
                sizes,
                given.terms_gradient[start:stop],
            )


@typed_kernel
def log_likelihood(shapes: Shapes, pointers: Pointers) -> None:
    """Write each row's term of the log-likelihood, and the gradient of their weighted sum."""
    _evaluate(_arguments(shapes, pointers))


@typed_kernel
def summed_over_grid(shapes: Shapes, pointers: Pointers) -> None:
    """Do the same with the terms' last parameter, which all the components share, summed out over the grid.

    That likelihood is no product over the rows, so it is spread evenly over them.
    """
    given, total = _arguments(shapes, pointers), -np.inf
    values, n_components = given.term_params.copy(), len(given.offsets)
    for g in range(given.grid.shape[1]):
        fill(values[-n_components:], given.grid[0, g])
        outputs = np.zeros(given.weights.size), np.zeros(given.mixing_params.size), np.zeros(values.size)
        at_value = Arguments(
            given.mixing_params, values, *given[2:8], *outputs, np.zeros(given.offsets.shape)
        )
        _evaluate(at_value)
        term = given.grid[1, g] + dot(at_value.pointwise, given.weights)
        total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
        share = math.exp(term - total)
        _move_towards(given.mixing_gradient, at_value.mixing_gradient, share)
        _move_towards(given.terms_gradient, at_value.terms_gradient, share)
        _move_towards(given.offsets_gradient.ravel(), at_value.offsets_gradient.ravel(), share)
    fill(given.terms_gradient[-n_components:], 0.0)
    fill(given.pointwise, total / add_up(given.weights))


@kernel
def _move_towards(mean: Array, new: Array, share: float) -> None:
    for j in range(mean.size):
        mean[j] += share * (new[j] - mean[j])
