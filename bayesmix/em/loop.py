"""The one loop behind every method and every family."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Params
from ..errors import Collapse, one_of, positive, whole_number
from .acceleration import Extrapolator
from .methods import METHODS, block_sums
from .problem import Problem

type Start = tuple[Array, Params]

SAME_OPTIMUM = 1e-3  # objectives closer than this are taken to be equal
_LEFT_TO_GAIN = 1e-7
_CRAWL = 0.01  # once a step gains less than this, the steps are nearly linear in the parameters
_WINDOW = 6


@dataclass(frozen=True)
class Settings:
    """The method, and how long it runs."""

    method: str = "em"
    tol: float | None = None
    max_iter: int | None = None
    accelerate: bool = True

    def __post_init__(self) -> None:
        one_of("method", self.method, METHODS)
        if self.tol not in (None, 0):
            positive("tol", self.tol)
        if self.max_iter is not None:
            whole_number("max_iter", self.max_iter, 0)

    @property
    def limit(self) -> int:
        """The most iterations that a run may take."""
        if self.max_iter is not None:
            return self.max_iter
        return METHODS[self.method].length or (5_000 if self.accelerate else 100_000)


class State(NamedTuple):
    """Parameters, and the sums that one pass over the rows gives at them."""

    weights: Array
    params: Params
    sums: Params
    objective: float


@dataclass(frozen=True, eq=False)
class Run:
    """Where one start ended. A collapsed run has no parameters, and `stop` gives the reason."""

    stop: str
    trace: Array = field(default_factory=lambda: np.empty(0))
    seconds: float = 0.0
    weights: Array = field(default_factory=lambda: np.empty(0))
    params: Params = field(default_factory=dict)
    objective: float = np.nan
    log_likelihood: float = np.nan
    start: Params = field(default_factory=dict)
    init: str = "given"

    @property
    def collapsed(self) -> bool:
        """Whether the run ended without a usable fit."""
        return not self.params

    @property
    def n_iter(self) -> int:
        """The number of iterations: the trace also holds the start."""
        return max(len(self.trace) - 1, 0)


class Loop:
    """The states that a method passes through from one start."""

    def __init__(self, problem: Problem, settings: Settings, seed: int = 0) -> None:
        self.problem, self.family, self.seed = problem, problem.family, seed
        self.method = METHODS[settings.method]
        self.leaps = settings.accelerate and not self.method.n_draws
        self.extrapolates = self.leaps and not self.method.hard
        self.iteration, self.extrapolator = 0, Extrapolator()

    def states(self, start: Start) -> Iterator[State]:
        """The start, then each iteration's state, without end. Raises Collapse."""
        state = self._evaluate(*start)
        yield state
        while not self.extrapolates:
            yield (state := self._step(state))
        point, in_a_row = self._packed(state), 0
        while True:
            before = state.objective
            yield (state := self._step(state))
            self.extrapolator.remember(point, point := self._packed(state))
            crawling, in_a_row = state.objective - before < _CRAWL, in_a_row + 1
            jumped = self._jump("secant", state) if crawling else None
            if jumped is None and in_a_row >= 2:
                jumped, in_a_row = self._jump("squarem", state), 0
            if jumped is not None:
                yield (state := jumped)
                point, in_a_row = self._packed(state), 0

    def _evaluate(self, weights: Array, params: Params) -> State:
        self.iteration += 1
        sums = self.problem.blocks.total(
            partial(block_sums, self.family, self.method, weights, params, self.seed, self.iteration)
        )
        if not abs(objective := float(sums["objective"])) < np.inf:
            raise Collapse("the likelihood is not finite")
        return State(weights, params, sums, objective)

    def _step(self, state: State) -> State:
        sizes = state.sums["size"]
        self.problem.check_sizes(sizes)
        weights = sizes / self.problem.blocks.n_rows
        if self.leaps and (bold := self.family.leap(state.sums, state.params)):
            with suppress(Collapse):
                new = self._evaluate(weights, self.problem.checked(bold))
                if new.objective >= state.objective - _noise(state, self.problem):
                    return new
        return self._evaluate(weights, self.problem.checked(self.family.maximise(state.sums, state.params)))

    def _packed(self, state: State) -> Array:
        return np.concatenate([np.log(state.weights), self.family.pack(state.params, self.problem.reference)])

    def _jump(self, kind: str, last: State) -> State | None:
        """The state at the extrapolator's proposal, if it is sound and no worse than the `last`."""
        if (point := getattr(self.extrapolator, kind)()) is None:
            return None
        k, kept = len(last.weights), None
        weights = np.exp(point[:k] - point[:k].max())
        with suppress(Collapse):
            params = self.family.unpack(point[k:], last.params, self.problem.reference)
            new = self._evaluate(weights / weights.sum(), params)
            if kind == "squarem":  # it overshoots in the fast directions, which one step repairs
                new = self._step(new)
            self.problem.check_sizes(new.sums["size"])
            if new.objective >= last.objective - _noise(last, self.problem):
                self.problem.checked(new.params)
                kept = new
        self.extrapolator.learn(kind, kept is not None)
        return kept


def _noise(state: State, problem: Problem) -> float:
    """The change in the objective that rounding alone could make."""
    return 1e-14 * (abs(state.objective) + 10 * problem.blocks.n_rows)


def _at_optimum(trace: list[float], noise: float) -> bool:
    """Whether nothing is left to gain. One small step shows nothing, since EM crawls along ridges."""
    if len(trace) > 2 and trace[-1] - trace[-3] <= 2 * noise:
        return True
    if len(trace) <= 2 * _WINDOW:
        return False
    recent, before = trace[-1] - trace[-1 - _WINDOW], trace[-1 - _WINDOW] - trace[-1 - 2 * _WINDOW]
    # Aitken's estimate: gains that shrink by recent / before each window add up to this much.
    return recent < _LEFT_TO_GAIN and recent**2 <= _LEFT_TO_GAIN * (before - recent)


def steps(problem: Problem, settings: Settings, start: Start, seed: int = 0) -> Iterator[tuple[State, str]]:
    """Each state with the reason for stopping there, which is empty until the last. Raises Collapse."""
    loop, limit, trace, previous = Loop(problem, settings, seed), settings.limit, [], np.nan
    for state in loop.states(start):
        trace.append(state.objective)
        log_likelihood, stop = float(state.sums["log_likelihood"]), ""
        if loop.method.n_draws:
            stop = "fixed length" * (len(trace) > limit)
        elif settings.tol is None and _at_optimum(trace, _noise(state, problem)):
            stop = "optimum"
        elif settings.tol is not None and abs(log_likelihood - previous) < settings.tol:
            stop = "tolerance"
        elif len(trace) > limit:
            stop = "max_iter"
        yield state, stop
        if stop:
            return
        previous = log_likelihood


def run(problem: Problem, settings: Settings, start: Start, seed: int = 0) -> Run:
    """Run a method from one start to its end. A stochastic method keeps its best state after burn-in."""
    began, trace, kept = time.perf_counter(), [], None
    burn_in = settings.limit // 2 if METHODS[settings.method].n_draws else np.inf
    try:
        with np.errstate(all="ignore"):
            for state, stop in steps(problem, settings, start, seed):  # noqa: B007
                trace.append(state.objective)
                if kept is None or len(trace) <= burn_in + 1 or state.objective > kept.objective:
                    kept = state
            assert kept is not None
            problem.check_sizes(kept.sums["size"])
            problem.check_chance(kept.weights, problem.checked(kept.params))
    except Collapse as collapse:
        return Run(f"collapsed: {collapse}", np.array(trace), time.perf_counter() - began)
    seconds, log_likelihood = time.perf_counter() - began, float(kept.sums["log_likelihood"])
    return Run(
        stop, np.array(trace), seconds, kept.weights, kept.params, kept.objective, log_likelihood, start[1]
    )


def is_converged(problem: Problem, method: str, end: Run) -> bool:
    """Whether a run ended at an optimum, whatever stopped it: going on must gain next to nothing."""
    if end.stop == "optimum":
        return True
    onward = Settings(method if METHODS[method].hard else "em")
    with suppress(Collapse), np.errstate(all="ignore"):
        states = steps(problem, onward, (end.weights, end.params))
        return all(
            state.objective < end.objective + SAME_OPTIMUM and stop != "max_iter" for state, stop in states
        )
    return False
