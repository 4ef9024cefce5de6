"""The one step of EM, for every family, mixing and method.

It is compiled once, and calls the terms and the mixing at their addresses. Its Python source runs with functions in
their place. The `values` of an estimate are one vector: the mixing's parameters, the terms', and the terms' state.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..arrays import Array
from ..families import interface as term_kernels
from ..families.interface import Constraints, Outcome
from ..mixing import interface as mixing_kernels
from ..model.passes import Pass, Totals, call_pass
from ..numerics.compiling import implements
from ..numerics.signatures import Function, Vector, interface, record_dtype, records_of
from .links import Links, to_point, to_values

FEWEST_ROWS = 1e-12  # a component with fewer has lost them all


class TermSolver(NamedTuple):
    """A term's `Solver`, with the places of its inputs."""

    maximise: Function
    log_prior: Function
    options_start: int
    options_stop: int
    params_start: int  # among the values, as are those of the state
    params_stop: int
    state_start: int
    state_stop: int
    absent_start: int
    absent_stop: int


TERM_SOLVER = record_dtype(TermSolver)


class Solvers(NamedTuple):
    """The M-steps and priors of a model with K components. In Python `terms` is a list, and otherwise records."""

    terms: Annotated[Any, records_of(TERM_SOLVER)]
    term_options: Vector  # end to end
    mixing_maximise: Function
    mixing_log_prior: Function
    mixing_options: Vector
    n_components: int
    n_mixing: int  # the number of the mixing's values


class Fixed(NamedTuple):
    """All that stays the same during a climb."""

    one_pass: Function
    task: Pass
    statistics_shape: tuple[int, int]
    solvers: Solvers
    held: Constraints
    weighted: bool  # whether the mixing has a part in the objective
    links: Links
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
    values, n_mixing = to_values(fixed.links, point, fixed.start), fixed.solvers.n_mixing
    term_params, statistics = values[n_mixing : fixed.links.codes.size], np.zeros(fixed.statistics_shape)
    totals = Totals(*call_pass(fixed.one_pass, fixed.task, values[:n_mixing], term_params, statistics))
    objective = totals.objective + log_prior(fixed.solvers, values, fixed.weighted)
    if not np.isfinite(objective):
        return -np.inf, -np.inf, values[:0]
    if maximise(fixed.solvers, totals, fixed.held, bold, values) != Outcome.SOLVED:
        return objective, totals.log_likelihood, values[:0]
    return objective, totals.log_likelihood, to_point(fixed.links, values)


@register_jitable
def log_prior(solvers: Solvers, values: Array, weighted: bool) -> float:
    """Add up the terms' log priors at these `values` and, if `weighted`, the mixing's."""
    total = 0.0
    for term in solvers.terms:
        options = solvers.term_options[term.options_start : term.options_stop]
        total += term_kernels.call_log_prior(
            term.log_prior, options, values[term.params_start : term.params_stop]
        )
    if weighted:
        total += mixing_kernels.call_log_prior(
            solvers.mixing_log_prior, values[: solvers.n_mixing], solvers.n_components
        )
    return total


@register_jitable
def maximise(solvers: Solvers, totals: Totals, held: Constraints, bold: bool, values: Array) -> int:
    """Overwrite the `values` with those of the terms' and the mixing's M-steps. Returns the `Outcome`."""
    for k in range(solvers.n_components):
        if not totals.sizes[k] > FEWEST_ROWS:
            return Outcome.EMPTY.value
    for number in range(len(solvers.terms)):
        term = solvers.terms[number]
        outcome = term_kernels.call_maximise(
            term.maximise,
            solvers.term_options[term.options_start : term.options_stop],
            totals.term_statistics[number],
            totals.sizes,
            Constraints(held.loans, held.absent[term.absent_start : term.absent_stop], held.copies),
            bold,
            values[term.params_start : term.params_stop],
            values[term.state_start : term.state_stop],
        )
        if outcome != Outcome.SOLVED:
            return outcome
    mixing_kernels.call_maximise(
        solvers.mixing_maximise,
        solvers.mixing_options,
        totals.mixing_statistics,
        totals.sizes,
        bold,
        values[: solvers.n_mixing],
    )
    return Outcome.SOLVED.value
