"""The kernels of categorical columns. Parameters and statistics are (K, n_levels), for all the columns in turn.

After their `Bundles`, the rows have each slot's level, which is -1 for a gap. The options are each column's number
of levels, and the answers at each level that the prior adds to every component.
"""

import math

import numpy as np

from ...arrays import Array
from ...maximising import Held, Outcome, call_log_prior, call_maximise
from ...numerics.compiling import implements
from ...numerics.flat import next_matrix, vector
from ..interface import call_accumulate, call_gradient, call_log_density
from .lookups import N_FIELDS, add_looked_up, tallies

# A maximum of the likelihood often lies at zero, whose log is no point to step from. This costs next to nothing.
LEAST_PROBABILITY = 1e-12


@implements(call_log_density)
def log_density(rows: Array, params: Array, first: int, out: Array) -> tuple[bool, Array]:
    """Add the log probabilities. Nothing needs saving."""
    levels, n_components = vector(rows, N_FIELDS), len(out)
    probabilities = next_matrix(params, n_components, params.size // n_components)[0]
    of_slot = np.zeros((n_components, levels.size))
    for k in range(n_components):
        for slot in range(levels.size):
            if levels[slot] >= 0:
                of_slot[k, slot] = math.log(probabilities[k, int(levels[slot])])
    add_looked_up(rows, of_slot, first, out)
    return True, params[:0]


@implements(call_accumulate)
def accumulate(
    rows: Array, params: Array, first: int, memberships: Array, saved: Array, need: int, statistics: Array
) -> None:
    """Add the rows that have each level."""
    levels, of_slot = vector(rows, N_FIELDS), tallies(rows, first, memberships)
    answers = next_matrix(statistics, len(memberships), params.size // len(memberships))[0]
    for k in range(len(memberships)):
        for slot in range(levels.size):
            if levels[slot] >= 0:
                answers[k, int(levels[slot])] += of_slot[k, slot]


@implements(call_gradient)
def gradient(rows: Array, params: Array, statistics: Array, sizes: Array, out: Array) -> None:
    """Add the gradient in the probabilities, each taken by itself."""
    for at in range(params.size):
        if statistics[at]:
            out[at] += statistics[at] / params[at]


@implements(call_maximise)
def maximise(
    options: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Give each level its share of the answers, with the prior's. A column that has none stays as it is."""
    n_levels, prior = vector(options, 0), vector(options, 1)
    for k in range(sizes.size):
        answers, probabilities, start = statistics[k * prior.size :], params[k * prior.size :], 0
        for j in range(n_levels.size):
            stop, total = start + int(n_levels[j]), 0.0
            for level in range(start, stop):
                total += answers[level] + prior[level]
            for level in range(start, stop if total > 0 else start):
                probabilities[level] = max((answers[level] + prior[level]) / total, LEAST_PROBABILITY)
            start = stop
    return Outcome.SOLVED.value


@implements(call_log_prior)
def log_prior(options: Array, params: Array) -> float:
    """The log-likelihood of the prior's answers in every component, less the most that it could be."""
    prior, total = vector(options, 1), 0.0
    n_rows = prior.sum() / vector(options, 0).size
    for at in range(params.size):
        answers = prior[at % prior.size]
        if answers:
            total += answers * math.log(params[at] * n_rows / answers)
    return total
