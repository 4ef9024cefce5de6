"""One start, from its beginning to its end: climbs, with the constraints revised between them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..errors import Collapse
from ..interrupts import abandoned_flag, stop_if_abandoned
from ..model.blocks import Block, Sums
from ..model.estimate import Estimate
from .climbing import Rule, Stop
from .loans import Lender, same_constraints
from .methods import METHODS, Settings
from .narrowness import narrow_columns
from .optima import SAME_OBJECTIVE, row_densities
from .problem import Problem
from .stepping import Stepper
from .support import stepped


@dataclass(frozen=True, eq=False)
class Climb:
    """EM from one estimate on one objective, which is averaged over the rounding of any `rounded` columns."""

    estimate: Estimate
    trace: Array
    objective: float
    log_likelihood: float
    stop: Stop
    rounded: tuple[int, ...]
    path: list[Estimate]  # each estimate on the way, if they were asked for


@dataclass(frozen=True, eq=False)
class Run:
    """Where one start ended. A collapsed run has no estimate, and `stop` gives the reason.

    `trace` is its last climb. `log_likelihood` takes the rows as exact, and is higher by `rounding_gain` than the one
    that was averaged over the `rounded` columns. `densities` is for `same_optimum`.
    """

    stop: str
    trace: Array = field(default_factory=lambda: np.empty(0))
    seconds: float = 0.0
    estimate: Estimate = field(default_factory=lambda: Estimate({}, {}))
    objective: float = np.nan
    log_likelihood: float = np.nan
    start: Estimate = field(default_factory=lambda: Estimate({}, {}))
    init: str = "given"
    rounded: tuple[int, ...] = ()
    rounding_gain: float = 0.0
    densities: Array = field(default_factory=lambda: np.empty(0))

    @property
    def collapsed(self) -> bool:
        """Whether the run ended without a usable fit."""
        return not self.estimate.mixing

    @property
    def n_iter(self) -> int:
        """The number of iterations in the last climb: the trace also holds its start."""
        return max(len(self.trace) - 1, 0)


def climbed(
    problem: Problem,
    settings: Settings,
    start: Estimate,
    seed: int = 0,
    to_beat: float = -np.inf,
    keep_path: bool = False,
    enough: float = np.inf,
) -> Climb:
    """One climb, under the constraints that `start` holds. It ends early at an objective that is `enough`."""
    method, (pace_steps, least_pace) = METHODS[settings.method], settings.least_pace
    stepper = Stepper(problem, method, start, seed)
    rule = Rule(
        n_components=len(start.weights),
        n_extrapolated=stepper.packing.n_parameters,
        n_rows=float(problem.blocks.n_rows),
        limit=int(settings.limit),
        accelerate=bool(settings.accelerate and not method.n_draws),
        hard=method.hard,
        stochastic=method.n_draws is not None,
        tol=np.nan if settings.tol is None else float(settings.tol),
        to_beat=float(to_beat),
        enough=float(enough),
        pace_steps=pace_steps,
        least_pace=least_pace,
        abandoned=abandoned_flag(),
    )
    path = np.empty((keep_path * (settings.limit + 1), len(stepper.first_point)))
    end, trace, log_likelihood, stop = stepper.climb(rule, path)
    stop_if_abandoned()
    objective = trace[settings.limit // 2 if stop == Stop.FIXED_LENGTH else -1 :].max(initial=-np.inf)
    estimates = [stepper.estimate(point) for point in path[: len(trace)]]
    return Climb(
        stepper.estimate(end),
        trace.copy(),
        objective,
        log_likelihood,
        Stop(stop),
        problem.averaged_columns,
        estimates,
    )


def climbs(
    problem: Problem,
    settings: Settings,
    start: Estimate,
    seed: int = 0,
    to_beat: float = -np.inf,
    rounded: tuple[int, ...] = (),
    keep_path: bool = False,
) -> Iterator[Climb]:
    """The climbs of one run, which begins by allowing for the `rounded` columns. Raises Collapse.

    If a component ends narrower than the rounding of some columns, the run goes on from those memberships with
    its log densities averaged over that rounding.
    """
    averaged = problem.averaged(rounded)
    while True:
        failure = None
        try:
            for last in _until_settled(averaged, settings, start, seed, to_beat, keep_path):
                start = last.estimate
                yield last
                if not settings.finish_losers and _has_lost(problem, last, to_beat):
                    return
            if last.stop == Stop.OUTPACED or abs(last.objective - to_beat) < SAME_OBJECTIVE:
                return  # it has lost, or is where a finished run ended
        except Collapse as collapse:
            failure = collapse
        narrow = narrow_columns(problem, start) - set(averaged.averaged_columns)
        if not narrow and failure:
            raise failure
        if not narrow:
            return
        averaged = problem.averaged({*averaged.averaged_columns, *narrow})
        start = _widened(averaged, start)


def _has_lost(problem: Problem, last: Climb, to_beat: float) -> bool:
    """Whether a climb ended behind, with no loan whose release could lift it. New loans or rounding would lower it."""
    return (
        last.objective < to_beat
        and last.stop not in (Stop.UNBOUNDED, Stop.NOT_YET)
        and not problem.held_by(last.estimate).borrows
    )


def _until_settled(
    problem: Problem, settings: Settings, start: Estimate, seed: int, to_beat: float, keep_path: bool
) -> Iterator[Climb]:
    """Climb, revise what the components borrow, and climb again, until nothing is left to revise. Raises Collapse."""
    lender = Lender(problem, METHODS[settings.method], seed, to_beat, start)
    estimate: Estimate | None = problem.with_copies(start)
    refreshed = None  # the last climb, if this one only brought its loans up to date
    while estimate is not None:
        last = climbed(problem, settings, estimate, seed, to_beat, keep_path)
        if retimed := _retimed(problem, settings, last):
            yield replace(last, stop=Stop.NOT_YET)
            last = climbed(problem, settings, retimed, seed, to_beat, keep_path)
        if len(last.trace):
            yield last
        settings = settings.after(len(last.trace))

        if refreshed and last.stop in (Stop.UNBOUNDED, Stop.NO_DENSITY):  # so the old loans stand
            yield refreshed
            return
        if last.stop == Stop.NO_DENSITY:
            raise Collapse("the likelihood is not finite")
        if last.stop == Stop.UNBOUNDED:
            estimate = lender.after_unbounded(estimate, last.estimate, len(last.trace))
        elif last.stop == Stop.MAX_ITER and settings.max_iter is not None:
            return
        else:
            estimate = lender.revised(
                last.estimate, last.objective, len(last.trace), last.stop == Stop.OPTIMUM
            )
            refreshed = last if estimate and same_constraints(problem, estimate, last.estimate) else None


def _retimed(problem: Problem, settings: Settings, last: Climb) -> Estimate | None:
    """The end of a climb with a Markov chain's labels lasting longer or shorter, if that raises its objective."""
    if last.stop not in (Stop.OPTIMUM, Stop.OUTPACED, Stop.TOLERANCE):
        return None
    retimed = problem.at_best_time_scale(last.estimate)
    if retimed is last.estimate:
        return None
    objective = problem.sums(retimed, METHODS[settings.method]).objective
    return retimed if objective > last.objective + SAME_OBJECTIVE else None


def _widened(averaged: Problem, narrow: Estimate) -> Estimate:
    """A start from the memberships under an estimate that took the rows as exact."""
    guess = replace(averaged.guess(len(narrow.weights)), mixing=narrow.mixing)
    return stepped(averaged, guess, averaged.blocks.reduce(partial(_widened_sums, narrow, guess), Sums.plus))


def _widened_sums(narrow: Estimate, guess: Estimate, block: Block) -> Sums:
    assert block.exact is not None
    return block.statistics(block.exact.e_step(narrow)[0], guess)


def run(
    problem: Problem,
    settings: Settings,
    start: Estimate,
    seed: int = 0,
    to_beat: float = -np.inf,
    rounded: tuple[int, ...] = (),
) -> Run:
    """Run a method from one start to its end. Only one that passes `to_beat` has its small components tested."""
    began, trace = time.perf_counter(), np.empty(0)
    with np.errstate(all="ignore"):
        try:
            for last in climbs(problem, settings, start, seed, to_beat, rounded):
                trace = last.trace
            estimate, log_likelihood = last.estimate, last.log_likelihood
            if not METHODS[settings.method].weighted and len(estimate.mixing) > 1:
                estimate = _with_fitted_mixing(problem, settings, estimate)
                log_likelihood = problem.averaged(last.rounded).sums(estimate).log_likelihood
            exact = problem.sums(estimate).log_likelihood if last.rounded else log_likelihood
        except Collapse as collapse:
            return Run(f"collapsed: {collapse}", trace, time.perf_counter() - began)
        densities = row_densities(problem.table, problem.block.e_step(estimate)[1])
    return Run(
        last.stop.words,
        trace,
        time.perf_counter() - began,
        estimate,
        last.objective,
        exact,
        start,
        rounded=last.rounded,
        rounding_gain=exact - log_likelihood,
        densities=densities,
    )


def _with_fitted_mixing(problem: Problem, settings: Settings, estimate: Estimate) -> Estimate:
    """For a method that ignores the weights: the mixing's other parameters, fitted to its clusters."""
    estimate = problem.at_best_time_scale(estimate)
    for _ in range(100):
        sums = problem.sums(estimate, METHODS[settings.method])
        mixing = problem.mixing.maximise(sums.of_mixing, sums.sizes, estimate.mixing, bold=True)
        if all(np.allclose(estimate.mixing[name], value, 1e-9, 0) for name, value in mixing.items()):
            break
        estimate = replace(estimate, mixing=mixing)
    return estimate


def is_converged(problem: Problem, settings: Settings, end: Run) -> bool:
    """Whether a run ended at an optimum, whatever stopped it: going on must gain next to nothing."""
    averaged, higher = problem.averaged(end.rounded), end.objective + SAME_OBJECTIVE
    with np.errstate(all="ignore"):
        onward = climbed(averaged, settings.to_the_optimum, end.estimate, enough=higher)
    return bool(onward.stop == Stop.OPTIMUM and onward.objective < higher)
