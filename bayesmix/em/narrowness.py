"""Whether a component is narrower than the interval to which its rows were rounded."""

from functools import lru_cache

import numpy as np

from ..arrays import Array
from ..effort import BATCH_VALUES
from ..model.estimate import Estimate
from .problem import Problem
from .support import few_rows

# The fall in a row's log density when it moves by a rounding error. A Gaussian loses this much when the interval
# spans two standard deviations. Any narrower, and its densities on the grid add up to more than one.
_MOST_LOSS = 1 / 6
_PROBES = 16  # rows of each component
_FEWEST_ROWS = 1.5  # a component with fewer has no rows that share a value


def narrow_columns(problem: Problem, estimate: Estimate) -> set[int]:
    """The rounded columns in which some component is too narrow."""
    rounding, family = problem.rounding, problem.family
    if not rounding.grids:
        return set()
    memberships = problem.block.e_step(estimate)[0]
    shares = (memberships * problem.table.counted).cumsum(axis=1)
    components = np.flatnonzero(shares[:, -1] > _FEWEST_ROWS)
    if not len(components):
        return set()
    levels = (np.arange(_PROBES) + 0.5) / _PROBES
    rows = np.concatenate([shares[k].searchsorted(levels * shares[k, -1]) for k in components])
    values, own = problem.filled.table.values[rows], components.repeat(_PROBES)
    errors = problem.rounding_errors[rows]

    def largest_losses(moves: Array) -> Array:
        """For each set of `moves` (n_sets, n_probes, n_rounded_columns), the loss of the narrowest component."""
        both_ways = np.concatenate([np.zeros((1, *errors.shape)), moves, -moves]).reshape(-1, errors.shape[1])
        points = rounding.shifted(np.tile(values, (1 + 2 * len(moves), 1)), both_ways)
        log_density = family.log_density(family.prepare(points), estimate.components)
        by_move = log_density.reshape(len(log_density), -1, len(rows))[own, :, np.arange(len(rows))]
        losses = by_move[:, :1] - (by_move[:, 1 : 1 + len(moves)] + by_move[:, 1 + len(moves) :]) / 2
        return losses.reshape(-1, _PROBES, len(moves)).mean(axis=1).max(axis=0)

    constant = _constant_in_borrowers(problem, estimate, memberships)
    # The columns' losses add up, so moving all at once spares most fits the test of each.
    if largest_losses(errors * _random_signs(errors.shape))[0] < _MOST_LOSS / 2:
        return constant
    alone, at_once = np.eye(len(rounding.grids))[:, None], max(BATCH_VALUES // values.size, 1)
    losses = [
        largest_losses(errors * alone[start : start + at_once]) for start in range(0, len(alone), at_once)
    ]
    return constant | {j for j, loss in zip(rounding.grids, np.concatenate(losses)) if loss > _MOST_LOSS}


@lru_cache
def _random_signs(shape: tuple[int, int]) -> Array:
    return np.random.default_rng(0).choice([-1, 1], (1, *shape))


def _constant_in_borrowers(problem: Problem, estimate: Estimate, memberships: Array) -> set[int]:
    """The rounded columns that are constant in a borrower with plenty of different rows.

    Its loan hides how narrow it is there, and distorts its other columns, whose spread its rows do show.
    """
    rounding, labels, found = problem.rounding, memberships.argmax(axis=0), set()
    for k in np.flatnonzero(estimate.loans):
        rows = np.unique(problem.copy_of[(labels == k) & (problem.table.counted > 0)])
        if len(rows) > few_rows(problem):
            values = problem.table.values[rows]
            # Quartiles, since under the loan it may have gathered a few other rows.
            low, high = np.quantile(values[:, list(rounding.grids)], [0.25, 0.75], axis=0)
            is_constant = high - low < np.median(problem.rounding_errors[rows], axis=0)
            found |= {j for j, constant in zip(rounding.grids, is_constant) if constant}
    return found
