"""The one loop behind every method and every family: steps on a flat vector, with one objective."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..numerics.compiling import kernel, typed_kernel
from ..numerics.signatures import Flags, Function, Matrix, Vector, borrowed
from .acceleration import REMEMBERED, longest_after, secant_jump, squarem_jump
from .step import Fixed, call_step

# The last point, the objective at each point, the last log-likelihood, and the `Stop`.
Ascent = tuple[Vector, Vector, float, int]

# The gain still to come at which a climb ends. Much more, and estimates differ from start to start in their
# third digit; much less, and rounding hides it.
_LEFT_TO_GAIN = 1e-7
_WINDOW = 6  # steps over which gains are compared, which is enough to span a jump
_CRAWL = 0.01  # a gain under which the steps are nearly linear in the parameters, as the secant needs
_MOST_SHRINKAGE = np.log(10)  # of a weight in one jump; a longer one may empty a component for good
_SECANT, _SQUAREM = range(2)  # the kinds of jump, in the order in which they are tried


class Stop(IntEnum):
    """Why a climb ended."""

    NOT_YET = 0
    OPTIMUM = 1
    TOLERANCE = 2
    MAX_ITER = 3
    FIXED_LENGTH = 4
    OUTPACED = 5
    UNBOUNDED = 6  # the M-step has no solution, though it may once a component borrows something
    NO_DENSITY = 7
    ABANDONED = 8  # nobody waits for the result any more, as after Ctrl-C

    @property
    def words(self) -> str:
        """As a fit's table of starts has it."""
        return "fixed length" if self == Stop.FIXED_LENGTH else self.name.lower()


class Rule(NamedTuple):
    """How a climb moves, and when it ends. A point begins with its `n_components` log weights."""

    n_components: int
    n_extrapolated: int  # of a point's coordinates; the rest are the M-step's state
    n_rows: float
    limit: int
    accelerate: bool
    hard: bool
    stochastic: bool
    tol: float  # NaN to go on to the optimum
    to_beat: float  # an objective that another run has reached
    enough: float  # an objective at which to stop
    pace_steps: int  # a climb ends if so many steps close less than
    least_pace: float  # this share of its gap to `to_beat`
    abandoned: Flags  # one flag, by which another thread can end the climb


@typed_kernel
def climb(step: Function, fixed: Fixed, start: Vector, rule: Rule, path: Matrix) -> Ascent:
    """Step from the `start` until the `rule` says to stop.

    The objective never falls, unless the method is stochastic: that ends at its best point after burn-in. Each
    point is written to `path`, unless that has no rows.
    """
    trace, n_steps, iteration = np.empty(rule.limit + 1), 1, 0
    ends, moves = np.empty((REMEMBERED, rule.n_extrapolated)), np.empty((REMEMBERED, rule.n_extrapolated))
    n_remembered, since_jump, longest = 0, 0, np.full(2, 4.0)
    point, change, fixed = start, np.inf, borrowed(fixed)
    objective, log_likelihood, onward = call_step(step, fixed, point, n_steps, rule.accelerate)
    best, best_objective, best_log_likelihood = point, objective, log_likelihood
    if not np.isfinite(objective):
        return point, trace[:0], log_likelihood, Stop.NO_DENSITY.value
    while True:
        trace[iteration] = objective
        for j in range(point.size if len(path) else 0):
            path[iteration, j] = point[j]
        if not rule.stochastic or iteration <= rule.limit // 2 or objective > best_objective:
            best, best_objective, best_log_likelihood = point, objective, log_likelihood
        so_far = trace[: iteration + 1]
        if not onward.size:
            return point, so_far, log_likelihood, Stop.UNBOUNDED.value
        stop = _reason_to_stop(so_far, change, rule)
        if stop:
            return best, so_far, best_log_likelihood, stop
        least = -np.inf if rule.stochastic else objective - _noise(objective, rule)
        trial, trial_objective, trial_log_likelihood, after_trial = onward, -np.inf, -np.inf, onward

        if rule.hard and max(_most_fall(point, onward, rule), _most_fall(onward, point, rule)) > 1e-12:
            n_remembered = since_jump = 0  # rows are still moving
        else:
            n_remembered, since_jump = _remember(ends, moves, n_remembered, point, onward), since_jump + 1

        # A jump lands off the model's constraints, so the point that counts is one step on from it.
        crawling = iteration > 0 and objective - trace[iteration - 1] < _CRAWL
        for kind in (_SECANT, _SQUAREM):
            is_due = crawling if kind == _SECANT else since_jump >= 2
            if trial_objective >= least or not (rule.accelerate and is_due):
                continue
            target = onward.copy()
            if kind == _SECANT:
                length = secant_jump(ends[:n_remembered], moves[:n_remembered], longest[kind], target)
            else:
                length = squarem_jump(ends[:n_remembered], moves[:n_remembered], longest[kind], target)
            if length:
                trial = call_step(step, fixed, target, n_steps, True)[2]
                if trial.size and _most_fall(point, trial, rule) < _MOST_SHRINKAGE:
                    trial_objective, trial_log_likelihood, after_trial = call_step(
                        step, fixed, trial, n_steps, True
                    )
                longest[kind] = longest_after(longest[kind], length, trial_objective >= least)
            if trial_objective >= least or kind == _SQUAREM:
                since_jump = 0

        if not rule.accelerate or not trial_objective >= least:
            trial, n_steps = onward, n_steps + 1
            trial_objective, trial_log_likelihood, after_trial = call_step(
                step, fixed, trial, n_steps, rule.accelerate
            )
            if rule.accelerate and not trial_objective >= least:  # the bold step overshot
                trial = call_step(step, fixed, point, n_steps, False)[2]
                if not trial.size:
                    return point, so_far, log_likelihood, Stop.UNBOUNDED.value
                trial_objective, trial_log_likelihood, after_trial = call_step(
                    step, fixed, trial, n_steps, True
                )
            if not np.isfinite(trial_objective):
                return point, so_far, log_likelihood, Stop.NO_DENSITY.value
            if trial_objective < least:  # only floating-point error, or that of a quadrature, is left
                return point, so_far, log_likelihood, Stop.OPTIMUM.value

        change, iteration = abs(trial_log_likelihood - log_likelihood), iteration + 1
        point, objective, log_likelihood, onward = trial, trial_objective, trial_log_likelihood, after_trial


@kernel
def _most_fall(before: Array, after: Array, rule: Rule) -> float:
    """The most that any log weight falls between two points."""
    most = -np.inf
    for k in range(rule.n_components):
        most = max(most, before[k] - after[k])
    return most


@kernel
def _remember(ends: Array, moves: Array, n_remembered: int, start: Array, end: Array) -> int:
    """Add a step of EM to those that the jumps go by, forgetting the oldest if need be. Returns their number."""
    if n_remembered == len(ends):
        n_remembered -= 1
        for place in range(n_remembered):
            for j in range(ends.shape[1]):
                ends[place, j], moves[place, j] = ends[place + 1, j], moves[place + 1, j]
    for j in range(ends.shape[1]):
        ends[n_remembered, j], moves[n_remembered, j] = end[j], end[j] - start[j]
    return n_remembered + 1


@kernel
def _noise(objective: float, rule: Rule) -> float:
    """The change in the objective that rounding alone could make."""
    return 1e-14 * (abs(objective) + 10 * rule.n_rows)


@kernel
def _reason_to_stop(trace: Array, change: float, rule: Rule) -> int:
    """`change` is that of the log-likelihood in the last step."""
    at_limit = len(trace) > rule.limit
    if rule.abandoned[0]:
        return Stop.ABANDONED.value
    if rule.stochastic:
        return Stop.FIXED_LENGTH.value if at_limit else Stop.NOT_YET.value
    if trace[-1] >= rule.enough:
        return Stop.TOLERANCE.value
    if change < rule.tol:
        return Stop.TOLERANCE.value
    if np.isnan(rule.tol) and _at_optimum(trace, _noise(trace[-1], rule)):
        return Stop.OPTIMUM.value
    gap = rule.to_beat - trace[-1]
    if (
        len(trace) > rule.pace_steps
        and trace[-1] - trace[-1 - rule.pace_steps] < rule.least_pace * gap
        and gap > 0
    ):
        return Stop.OUTPACED.value
    return Stop.MAX_ITER.value if at_limit else Stop.NOT_YET.value


@kernel
def _at_optimum(trace: Array, noise: float) -> bool:
    """Whether nothing is left to gain. One small step shows nothing, since EM crawls along ridges."""
    if len(trace) > 2 and trace[-1] - trace[-3] <= 2 * noise:
        return True
    if len(trace) <= 2 * _WINDOW:
        return False
    recent = trace[-1] - trace[-1 - _WINDOW]
    before = trace[-1 - _WINDOW] - trace[-1 - 2 * _WINDOW]
    # Aitken's estimate: gains that shrink by recent / before each window add up to this much.
    return recent < _LEFT_TO_GAIN and recent**2 <= _LEFT_TO_GAIN * (before - recent)
