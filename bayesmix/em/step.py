"""The one step of EM, for every family, mixing and method.

It is compiled once, and calls the terms and the mixing at their addresses. Its Python source runs with functions in
their place. The `values` of an estimate are one vector: the mixing's parameters, the terms', and the terms' state.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..arrays import Array
from ..links import LinkFunctions, to_point, to_values
from ..maximising import Held, Outcome, call_log_prior, call_maximise
from ..model.passes import Pass, call_pass
from ..numerics.compiling import implements
from ..numerics.signatures import Function, Vector, interface, record_dtype, records_of

FEWEST_ROWS = 1e-12  # a component with fewer has lost them all


class PlacedSolver(NamedTuple):
    """The `Solver` of a term or of the mixing, with the places of its inputs."""

    maximise: Function
    log_prior: Function
    options_start: int
    options_stop: int
    params_start: int  # among the values, as are those of the state
    params_stop: int
    state_start: int
    state_stop: int
    columns_start: int  # among the columns of all the terms in turn
    columns_stop: int


PLACED_SOLVER = record_dtype(PlacedSolver)


class Solvers(NamedTuple):
    """The M-steps and priors of a model: each term's, and last the mixing's."""

    each: Annotated[Any, records_of(PLACED_SOLVER)]  # in Python, a list
    options: Vector  # end to end


class Fixed(NamedTuple):
    """All that stays the same during a climb."""

    one_pass: Function
    task: Pass
    statistics_shape: tuple[int, int]
    solvers: Solvers
    held: Held  # on the columns of all the terms in turn
    weighted: bool  # whether the mixing has a part in the objective
    links: LinkFunctions
    start: Vector  # the values at which the climb began


@interface
def call_step(
    kernel: Function, fixed: Fixed, point: Vector, iteration: int, bold: bool
) -> tuple[float, float, Vector]:
    """Return the objective and the log-likelihood at a `point`, and the point after its M-step.

    The objective is not finite where there is no density, and the next point is empty if the M-step has no solution.
    A `bold` M-step is longer, and may lower the objective. Only a stochastic method's step reads the `iteration`.
    """
    return kernel(fixed, point, iteration, bold)


@implements(call_step)
def step(fixed: Fixed, point: Array, iteration: int, bold: bool) -> tuple[float, float, Array]:
    """Take an E-step and an M-step from a point."""
    values, n_mixing = to_values(fixed.links, point, fixed.start), fixed.solvers.each[-1].params_stop
    objective, log_likelihood, sizes, statistics = call_pass(
        fixed.one_pass,
        fixed.task,
        values[:n_mixing],
        values[n_mixing : fixed.links.codes.size],
        np.zeros(fixed.statistics_shape),
    )
    objective += log_prior(fixed.solvers, values, fixed.weighted)
    if not np.isfinite(objective):
        return -np.inf, -np.inf, values[:0]
    if maximise(fixed.solvers, statistics, sizes, fixed.held, bold, values) != Outcome.SOLVED:
        return objective, log_likelihood, values[:0]
    return objective, log_likelihood, to_point(fixed.links, values)


@register_jitable
def log_prior(solvers: Solvers, values: Array, weighted: bool) -> float:
    """Add up the terms' log priors at these `values` and, if `weighted`, the mixing's."""
    total = 0.0
    for solver in solvers.each if weighted else solvers.each[:-1]:
        options = solvers.options[solver.options_start : solver.options_stop]
        total += call_log_prior(solver.log_prior, options, values[solver.params_start : solver.params_stop])
    return total


@register_jitable
def maximise(solvers: Solvers, statistics: Any, sizes: Array, held: Held, bold: bool, values: Array) -> int:
    """Overwrite the `values` with those of the terms' and the mixing's M-steps. Returns the `Outcome`."""
    for size in sizes:
        if not size > FEWEST_ROWS:
            return Outcome.EMPTY.value
    for number in range(len(solvers.each)):
        solver = solvers.each[number]
        outcome = call_maximise(
            solver.maximise,
            solvers.options[solver.options_start : solver.options_stop],
            statistics[number],
            sizes,
            Held(held.loans, held.absent[:, solver.columns_start : solver.columns_stop].copy(), held.copies),
            bold,
            values[solver.params_start : solver.params_stop],
            values[solver.state_start : solver.state_stop],
        )
        if outcome != Outcome.SOLVED:
            return outcome
    return Outcome.SOLVED.value
