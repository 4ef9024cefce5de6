"""The best that a search has found for each model, and the leader of each number of components."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..em.climbing import Stop
from ..em.methods import METHODS, Settings
from ..em.optima import SAME_OBJECTIVE
from ..em.problem import Problem
from ..em.runs import Run, climbs, run
from ..em.search import pool_for
from ..em.stepping import is_compiled
from ..errors import Collapse
from ..model.estimate import Estimate
from ..model.mixture import Mixture
from ..parallel import Pool
from ..results.criteria import information_criteria
from .candidates import transform_of
from .skew import Transform

CLOSE = 6.0  # a difference in the criterion that is too little to decide, on Kass and Raftery's scale
PER_COMPONENT = 6.0  # in BIC: prior odds of 20 to 1 against each further component
SAME_SCORE = 2 * SAME_OBJECTIVE
# These climbs end once a step gains next to nothing in the score. Only the last leaders are taken to the optimum.
_ROUGH = Settings(tol=10 * SAME_OBJECTIVE, outpaced=(2, 0.1))
_ONWARD = Settings(tol=SAME_OBJECTIVE, outpaced=(2, 0.2), finish_losers=False)
_LEFT_IN_A_ROUGH_CLIMB = 1.0  # in the score. More would only finish more climbs that lose.
_SHARED_WORK = 10_000  # values times components, under which threads only wait for each other's Python


def with_score(criteria: dict[str, float], n_components: int) -> dict[str, float]:
    """Add to a model's information criteria its ``score``, which is BIC with a charge for each component."""
    return criteria | {"score": criteria["bic"] + PER_COMPONENT * n_components}


class Start(NamedTuple):
    """An estimate from which to climb."""

    problem: Problem
    estimate: Estimate


@dataclass(frozen=True, eq=False)
class Entry:
    """How well a model is known to fit, and its `score` by the search's criterion.

    With a `tested` run it has all but converged, and has passed the tests of a winner. With a `source` it was only
    screened: it is one M-step on from that model, whose `estimate` it holds.
    """

    model: Mixture
    estimate: Estimate
    log_likelihood: float  # averaged over the rounding of any `rounded` columns
    n_parameters: float
    assignment_cost: float
    score: float
    rounded: tuple[int, ...] = ()
    tested: Run | None = None
    source: Mixture | None = None

    @cached_property
    def transform(self) -> Transform:
        """Its family's options for skew."""
        return transform_of(self.model.family)

    @property
    def k(self) -> int:
        """The number of components."""
        return self.model.n_components


class Standings:
    """Climbs from starts, and keeps the best ends. A run is judged against the leader of its own size."""

    def __init__(self, criterion: str, n_rows: float, workers: int) -> None:
        self.criterion, self.n_rows, self.pool = criterion, n_rows, Pool(workers)
        self.entries: dict[Mixture, Entry] = {}
        self.leaders: dict[int, Entry] = {}  # the best tested entry of each size
        self.collapsed: dict[Mixture, list[Run]] = {}
        self._used: set[tuple[Hashable, bytes]] = set()

    def score(
        self, log_likelihood: float, n_parameters: float, k: int, assignment_cost: float = 0.0
    ) -> float:
        """The search's criterion."""
        criteria = information_criteria(log_likelihood, n_parameters, self.n_rows, assignment_cost)
        return with_score(criteria, k)[self.criterion]

    def to_beat(self, k: int) -> float:
        """The score of the leader with `k` components."""
        return self.leaders[k].score if k in self.leaders else np.inf

    def record(self, entry: Entry) -> None:
        """Keep the entry if it is its model's best."""
        before = self.entries.get(entry.model)
        if entry.tested and entry.score < self.to_beat(entry.k) - SAME_SCORE:
            self.leaders[entry.k] = self.entries[entry.model] = entry
        elif before is None or (entry.score < before.score and not before.tested):
            self.entries[entry.model] = entry

    def overrule(self, entry: Entry) -> None:
        """Keep a tested entry in place of its model's, even if that scored better."""
        was_leading = entry.k in self.leaders and self.leaders[entry.k].model == entry.model
        self.entries[entry.model] = entry
        if was_leading:
            self.leaders[entry.k] = entry
        self._promote()

    def forget(self, models: Iterable[Mixture]) -> None:
        """Take these models out of the standings."""
        for model in list(models):
            del self.entries[model]
        self._used.clear()  # what lost to them may lead now
        self.leaders = {k: entry for k, entry in self.leaders.items() if entry.model in self.entries}
        self._promote()

    def _promote(self) -> None:
        for entry in self.entries.values():
            if entry.tested and entry.score < self.to_beat(entry.k) - SAME_SCORE:
                self.leaders[entry.k] = entry

    def is_new(self, use: Hashable, memberships: Array) -> bool:
        """Whether this partition, under any numbering, has yet to be put to this use. It is then taken as used."""
        labels = memberships.argmax(axis=0)
        first_rows = (labels == np.arange(len(memberships))[:, None]).argmax(axis=1)
        key = use, hashlib.sha1(first_rows[labels]).digest()
        is_new = key not in self._used
        self._used.add(key)
        return is_new

    def collapse(self, model: Mixture, reason: Collapse) -> None:
        """Note why a start of this model came to nothing."""
        self.collapsed.setdefault(model, []).append(Run(f"collapsed: {reason}"))

    def race(self, starts: Sequence[Start]) -> list[Entry]:
        """Climb roughly from each start, and finish those that could take the lead. Returns the ends, best first."""
        work = sum(problem.table.values.size * problem.model.n_components for problem, _ in starts)
        if work > _SHARED_WORK and all(is_compiled(problem, METHODS["em"]) for problem, _ in starts):
            rough = pool_for(starts[0].problem, self.pool).map(self._rough, starts)
        else:
            rough = list(map(self._rough, starts))
        ends = []
        reached = [(entry, problem) for entry, (problem, _) in zip(rough, starts) if entry]
        for entry, problem in sorted(reached, key=lambda pair: pair[0].score):
            could_lead = entry.score < self.to_beat(entry.k) + _LEFT_IN_A_ROUGH_CLIMB
            # Many starts end at one partition, which may already have won, or have failed its tests.
            if could_lead and not self.is_new(
                ("onward", entry.model), problem.block.e_step(entry.estimate)[0]
            ):
                continue
            if end := self._onward(problem, entry.estimate) if could_lead else entry:
                self.record(end)
                ends.append(end)
        return sorted(ends, key=lambda end: end.score)

    def challenge(self, model: Mixture, starts: Sequence[Start]) -> None:
        """Replace a model's untested entry by the end of a run from it, which takes the lead only if it stands."""
        del self.entries[model]
        for start in starts:
            if end := self._onward(*start):
                self.record(end)

    def _objective_to_beat(self, problem: Problem, estimate: Estimate) -> float:
        """The objective at which an estimate like this one would draw level with the leader."""
        k = problem.model.n_components
        prior = problem.log_prior(estimate)
        return (self.score(0, problem.n_parameters(estimate), k) - self.to_beat(k)) / 2 + prior

    def _rough(self, start: Start) -> Entry | None:
        problem, leader = start.problem, self.leaders.get(start.problem.model.n_components)
        rounded = leader.rounded if leader else ()  # or every spike on a rounded value would seem to win
        try:
            with np.errstate(all="ignore"):
                to_beat = self._objective_to_beat(*start)
                each = climbs(problem, _ROUGH, start.estimate, to_beat=to_beat, rounded=rounded)
                last = next(climb for climb in each if climb.stop != Stop.UNBOUNDED)
                return self.entry(problem, last.estimate, last.log_likelihood, last.rounded)
        except Collapse as reason:
            self.collapse(problem.model, reason)
            return None

    def _onward(self, problem: Problem, estimate: Estimate) -> Entry | None:
        to_beat = self._objective_to_beat(problem, estimate)
        end = run(problem, _ONWARD, estimate, to_beat=to_beat)
        if end.collapsed:
            self.collapsed.setdefault(problem.model, []).append(end)
            return None
        entry = self.tested(problem, end)
        has_won = end.objective > to_beat + SAME_OBJECTIVE and end.stop != Stop.OUTPACED.words
        return entry if has_won else replace(entry, tested=None)

    def tested(self, problem: Problem, end: Run) -> Entry:
        """The entry of a run that has been through the tests."""
        entry = self.entry(problem, end.estimate, end.log_likelihood - end.rounding_gain, end.rounded)
        return replace(entry, tested=end)

    def screened(self, source: Entry, model: Mixture, gain: float, n_parameters: int) -> Entry:
        """The entry of a model that one M-step from the `source` would `gain` at least so much."""
        bound, cost = source.log_likelihood + gain, source.assignment_cost
        score = self.score(bound, n_parameters, source.k, cost)
        return Entry(
            model, source.estimate, bound, n_parameters, cost, score, source.rounded, None, source.model
        )

    def entry(
        self, problem: Problem, estimate: Estimate, log_likelihood: float, rounded: tuple[int, ...]
    ) -> Entry:
        """Make the entry of an estimate with this log-likelihood."""
        n_parameters = problem.n_parameters(estimate)
        cost = problem.block.assignment_cost(estimate)
        score = self.score(log_likelihood, n_parameters, problem.model.n_components, cost)
        return Entry(problem.model, estimate, log_likelihood, n_parameters, cost, score, rounded)
