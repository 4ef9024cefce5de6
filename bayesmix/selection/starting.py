"""Turning partitions into starts for the candidates of the default search."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from ..arrays import Array
from ..em.problem import Problem
from ..em.starts import Starter, from_memberships
from ..errors import Collapse
from ..families.base import Family
from ..model.estimate import Estimate
from ..model.mixture import Mixture
from .candidates import Candidates, matrix_of, transform_of
from .families import classes_of, structured
from .screens import Screened, screened
from .skew import Transform
from .standings import Entry, Standings, Start


class StartMaker:
    """Makes starts from partitions. It tells the `standings` of those that collapse, and of the models it screens."""

    def __init__(self, candidates: Candidates, standings: Standings, rng: np.random.Generator) -> None:
        self.candidates, self.standings, self.rng = candidates, standings, rng

    def problem(self, family: Family, k: int, transitions: str | None) -> Problem | None:
        """Return the problem of this candidate, or None if the table refuses it."""
        return self.candidates.problem(self.candidates.model(family, k, transitions))

    def memberships(self, entry: Entry) -> Array:
        """Return the partition (K, n_rows) that an entry's estimate gives."""
        return self.candidates.of(entry.source or entry.model).block.e_step(entry.estimate)[0]

    def from_starters(self, problem: Problem, starters: Iterable[Starter]) -> list[Start]:
        """Make a start with each of the `starters`, and record those that collapse instead."""
        starts = []
        for starter in starters:
            try:
                starts.append(Start(problem, starter(problem, self.rng)))
            except Collapse as reason:
                self.standings.collapse(problem.model, reason)
        return starts

    def from_partition(
        self, problem: Problem, memberships: Array, near: Estimate | None = None
    ) -> list[Start]:
        """Make the one start that fits these `memberships` (K, n_rows), or none if it collapses."""
        return self.from_starters(problem, [lambda problem, _: from_memberships(problem, memberships, near)])

    def in_family(self, family: Family, leader: Entry, most: int) -> list[Start]:
        """Screen a leader's partition in another family or transform, and start the `most` best structures."""
        problem, memberships = (
            self.problem(family, leader.k, leader.model.transitions),
            self.memberships(leader),
        )
        if not problem or not self.standings.is_new(
            (classes_of(family), transform_of(family), leader.model.transitions), memberships
        ):
            return []
        averaged = problem.averaged(leader.rounded)
        for _, estimate in self.from_partition(problem, memberships):
            with suppress(Collapse):
                log_likelihood = float(averaged.block.total(averaged.block.e_step(estimate)[1]))
                entry = self.standings.entry(problem, estimate, log_likelihood, averaged.averaged_columns)
                if not structured(family):
                    return [Start(problem, estimate)]
                return self.restructured(entry, most, with_own=True)
        return []

    def restructured(self, entry: Entry, most: int, with_own: bool = False) -> list[Start]:
        """Start the `most` best structures for an entry's partition, and record the rest as screened."""
        problem = self.candidates.of(entry.model).averaged(entry.rounded)
        memberships = problem.block.e_step(entry.estimate)[0]
        if not with_own and not self.standings.is_new(("screen", entry.model), memberships):
            return []
        own = entry.model.family
        found = [
            each
            for each in self.screened(problem, entry.estimate, memberships)
            if with_own or each.matrix != matrix_of(own)
        ]
        starts, leader = self.best_of(entry.model, found, most), self.standings.leaders.get(entry.k, entry)
        if transform_of(own) in (Transform(), leader.transform):  # others are not listed
            started = {start.problem.model for start in starts}
            for each in found:
                if (model := self.candidates.restructured(entry.model, each.matrix)) not in started:
                    self.standings.record(self.standings.screened(entry, model, each.gain, each.n_parameters))
        return starts

    def screened(self, problem: Problem, estimate: Estimate, memberships: Array) -> list[Screened]:
        """Score each structure of the problem's family on a partition. None is scored if a component collapses."""
        with suppress(Collapse):
            return screened(self.candidates, self.standings, problem, estimate, memberships)
        return []

    def best_of(self, model: Mixture, structures: list[Screened], most: int) -> list[Start]:
        """Start a model's `most` best `structures`. With one component several are one model, and count once."""
        distinct = {round(each.score, 5): each for each in reversed(structures)}
        starts = []
        for _, each in sorted(distinct.items())[:most]:
            if problem := self.candidates.problem(self.candidates.restructured(model, each.matrix)):
                starts += self.from_starters(problem, [partial(_conformed, each.estimate())])
        return starts


def _conformed(estimate: Estimate, problem: Problem, rng: np.random.Generator) -> Estimate:
    return problem.conformed(estimate)
