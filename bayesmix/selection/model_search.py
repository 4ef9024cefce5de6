"""The default search over families, structures, transforms and K.

Good partitions are scarcer than models, so it searches over partitions. Each number of components has a leader.
That is reached from trees, from splits of the leader below and from joins of the leader above, and its partition is
then tried under every structure, family, transform and kind of transitions.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from ..arrays import Array
from ..data.kinds import kind_of
from ..display import stage
from ..effort import (
    CLIMBED_PROPOSALS,
    CLIMBED_STRUCTURES,
    CONTENDING,
    HOPELESS,
    NEIGHBOURING_SIZES,
    OTHER_STRUCTURES,
    REARRANGEMENTS,
    SIZES_PAST_THE_BEST,
    TRIAL_STEPS,
)
from ..em.methods import Settings
from ..em.problem import Problem
from ..em.runs import climbed
from ..em.starts import Starter, from_known_labels, kmeans_plus_plus, reshuffle, split_merge
from ..families.base import Family
from ..model.mixture import MAX_COMPONENTS
from .candidates import Candidates, transform_of
from .families import classes_of
from .proposals import Proposer, joins
from .skew import Transform, first_transforms, transforms_for
from .standings import CLOSE, SAME_SCORE, Entry, Standings, Start
from .starting import StartMaker

_WORTH_REPEATING = CLOSE  # a gain in a leader's score. After less, its partition is much as it was.
_TRIAL = Settings(max_iter=TRIAL_STEPS, accelerate=False)


def _unstructured(family: Family) -> Hashable:
    """All of a family but its structure."""
    return classes_of(family), transform_of(family)


class ModelSearch:
    """The moves from the leaders of one table.

    It reports on the `sizes`, and adds the `further` ones while the best is near the largest. `transitions` is
    ``[None]`` unless the rows are ordered. Any `partitions` (K, n_rows) are tried beside the trees.
    """

    def __init__(
        self,
        candidates: Candidates,
        standings: Standings,
        sizes: Sequence[int],
        further: Sequence[int],
        transitions: Sequence[str | None],
        partitions: Sequence[Array],
        seed: int,
    ) -> None:
        self.candidates, self.standings, self.table = candidates, standings, candidates.table
        self.sizes, self.further = list(sizes), list(further)
        self._with_neighbours = not further and max(sizes) > 1
        self.transitions, self.partitions, self.rng = transitions, partitions, np.random.default_rng(seed)
        self.maker = StartMaker(candidates, standings, self.rng)
        # The columns that may have powers, which suit neither shares nor whole numbers.
        self.skewed = (
            None if candidates.part is None or kind_of(candidates.part).has_parts else candidates.part
        )
        self.transforms = first_transforms(self.skewed) if self.skewed else [Transform()]
        self._proposers: dict[Transform, Proposer] = {}
        self._cut: set[int] = set()  # the sizes at which the trees have been cut
        self._moved_from: dict[tuple[Hashable, int], float] = {}
        self._behind: dict[tuple[Hashable, int], float] = {}  # how far each family and transform last ended

    @property
    def best_score(self) -> float:
        """The score of the best leader among the `sizes`."""
        return min(map(self.standings.to_beat, self.sizes))

    def sweep(self) -> None:
        """Go up and down the sizes until no leader gains."""
        while True:
            before = dict(self.standings.leaders)
            for k in self._visited():
                self._visit(k)
            while self.further and any(
                self._is_within(CLOSE, k)
                for k in range(self.further[0] - SIZES_PAST_THE_BEST, self.further[0])
            ):
                self.sizes.append(self.further.pop(0))
                self._visit(self.sizes[-1])
            for k in reversed(self._visited()):
                self._visit(k)
            if before == self.standings.leaders:
                for k, leader in before.items():
                    if self._is_within(CONTENDING, k) and self._is_due("thorough", leader):
                        self._try_thoroughly(leader)
            if before == self.standings.leaders:
                return

    def without_powers(self) -> None:
        """Forget the models with powers, and try no more."""
        self.standings.forget(model for model in self.standings.entries if transform_of(model.family).powers)
        self.skewed, self.transforms, self._moved_from, self._behind = None, [Transform()], {}, {}
        self._cut.clear()

    def list_plain_models(self) -> None:
        """Screen each leader's partition under every family without powers, so that the table lists them all."""
        for k in self.standings.leaders.keys() & self.sizes:
            leader = self.standings.leaders[k]
            for base in self.candidates.families:
                family = self.candidates.nearest(base, leader.model.family, Transform())
                self.maker.in_family(family, leader, 0)

    def test_challengers(self) -> None:
        """Run each untested entry that outscores its leader. Most such are spikes, which the tests put right."""
        for entry in self.listed():
            if not entry.tested and entry.score < self.standings.to_beat(entry.k) - SAME_SCORE:
                problem = self.candidates.problem(entry.model)
                starts = self.maker.from_partition(problem, self.maker.memberships(entry)) if problem else []
                self.standings.challenge(entry.model, starts)

    def listed(self) -> list[Entry]:
        """The entries to report, best first. Powers that lead no size were only steps towards those that do."""
        leaders = [self.standings.leaders[k] for k in self.standings.leaders.keys() & self.sizes]
        transforms = {Transform(), *(leader.transform for leader in leaders)}
        entries = [
            entry
            for entry in self.standings.entries.values()
            if entry.k in self.sizes and entry.transform in transforms
        ]

        def place(entry: Entry) -> float:
            """Within rounding error a leader comes first, and a model that was climbed precedes its other names."""
            return round(
                entry.score
                - SAME_SCORE * ((entry is self.standings.leaders.get(entry.k)) + (entry.source is None) / 2),
                5,
            )

        return sorted(entries, key=place)

    def _visited(self) -> list[int]:
        """The `sizes`. Those that a user gave have neighbours too, from which they can be reached."""
        if not self._with_neighbours:
            return self.sizes
        least, most = max(len(self.table.recipe.classes), 1), min(len(self.table), MAX_COMPONENTS)
        steps = range(-NEIGHBOURING_SIZES, NEIGHBOURING_SIZES + 1)
        return sorted(
            {*self.sizes, *(k + step for k in self.sizes for step in steps if least <= k + step <= most)}
        )

    def _is_within(self, margin: float, k: int) -> bool:
        return self.standings.to_beat(k) < self.best_score + margin

    def _is_due(self, move: Hashable, leader: Entry) -> bool:
        """Whether this move has yet to be made from so good a leader of its size. It is then taken as made."""
        is_due = leader.score < self._moved_from.get((move, leader.k), np.inf) - _WORTH_REPEATING
        if is_due:
            self._moved_from[move, leader.k] = leader.score
        return is_due

    def _visit(self, k: int) -> None:
        leaders = self.standings.leaders
        with stage(f"K = {k}"):
            for neighbour in (k - 1, k + 1) if k > 1 else ():
                if neighbour in leaders and self._is_due(k, leaders[neighbour]):
                    self._from_neighbour(leaders[neighbour], k)
            if k not in self._cut:
                self._cut.add(k)
                self._from_trees(k)
            self._settle(k)
            while self.skewed and self._is_within(CLOSE, k) and self._is_due("powers", leaders[k]):
                problem, leader = self.candidates.of(leaders[k].model), leaders[k]
                found = transforms_for(problem, self.skewed, leader.estimate, transform_of(problem.family))
                self.transforms += [transform for transform in found if transform not in self.transforms]
                self._settle(k)

    # Partitions

    def _from_trees(self, k: int) -> None:
        """Start from each tree's cut: in the form of the nearest leader or, while there is none, in every family."""
        leaders, starts = self.standings.leaders, []
        forms = [leaders[size].model.family for size in sorted(leaders, key=lambda size: abs(size - k))[:1]]
        for family in forms or self._forms_like(None, self.transforms):
            if not (problem := self.maker.problem(family, k, self.transitions[0])):
                continue
            if self.table.labels is not None:
                starts += self.maker.from_starters(problem, [from_known_labels])
            cuts = self._proposer(problem).cuts(k, self.rng) if k > 1 else [np.ones((1, len(self.table)))]
            for partition in (*cuts, *(given for given in self.partitions if len(given) == k)):
                if not self.standings.is_new(problem.model, partition):
                    continue
                for start in self.maker.from_partition(problem, partition):
                    structures = self.maker.screened(*start, partition)
                    starts += self.maker.best_of(problem.model, structures, 1) if structures else [start]
        self._follow(starts)

    def _from_neighbour(self, source: Entry, k: int) -> None:
        """Start from the most promising splits or joins of a leader with one component fewer or more."""
        origin, memberships = self.candidates.of(source.model), self.maker.memberships(source)
        transitions = source.model.transitions if source.k > 1 else self.transitions[0]
        if not (problem := self.maker.problem(source.model.family, k, transitions)):
            return
        if k > source.k:
            proposals = self._proposer(origin).splits(origin, source.estimate, memberships, self.rng)
        else:
            proposals = joins(origin, source.estimate, memberships)
        trials = [
            climbed(problem, _TRIAL, start.estimate)
            for partition, parents in proposals
            if self.standings.is_new(problem.model, partition)
            for start in self.maker.from_partition(problem, partition, source.estimate.take(parents))
        ]
        trials = sorted((trial for trial in trials if len(trial.trace)), key=lambda trial: -trial.objective)
        starts = [Start(problem, trial.estimate) for trial in trials[:CLIMBED_PROPOSALS]]
        if starts and (leader := self.standings.leaders.get(k)) and leader.model != problem.model:
            best = problem.block.e_step(starts[0].estimate)[0]
            starts += self.maker.from_partition(self.candidates.of(leader.model), best)
        self._follow(starts)

    def _try_thoroughly(self, leader: Entry) -> None:
        """Start from a leader's partition in every form, and from random changes to it and random seeds."""
        assert leader.tested
        moved = partial(split_merge, leader.tested)
        starters: list[Starter] = [moved, kmeans_plus_plus, moved, partial(reshuffle, leader.tested)]
        with stage(f"K = {leader.k}"):
            self._follow(self._in_other_forms(leader, np.inf))
            if leader.k > 1:
                problem = self.candidates.of(leader.model)
                self._follow(self.maker.from_starters(problem, islice(cycle(starters), REARRANGEMENTS)))
            self._settle(leader.k)

    def _follow(self, starts: list[Start]) -> None:
        """Race the starts. If the best of them loses, its partition may still lead under another structure."""
        ends, to_beat = self.standings.race(starts), self.standings.to_beat
        self._behind |= {
            (_unstructured(end.model.family), end.k): end.score - to_beat(end.k) for end in reversed(ends)
        }
        for end in ends[:1]:
            if end is not self.standings.leaders.get(end.k) and end.score < to_beat(end.k) + HOPELESS:
                self.standings.race(self.maker.restructured(end, OTHER_STRUCTURES))

    # Models for a partition

    def _settle(self, k: int) -> None:
        """Try the leader's partition under the other models, and then that of each leader that this gives."""
        while leader := self.standings.leaders.get(k):
            if self._is_due("structures", leader):
                self.standings.race(self.maker.restructured(leader, CLIMBED_STRUCTURES))
            elif starts := [*self._in_other_forms(leader, HOPELESS), *self._under_other_transitions(leader)]:
                self._follow(starts)
            else:
                return

    def _in_other_forms(self, leader: Entry, margin: float) -> list[Start]:
        """Starts in the other families and transforms, but for those that are likely to end `margin` behind."""
        own, starts = leader.model.family, []
        contenders = [each for k, each in self.standings.leaders.items() if self._is_within(CONTENDING, k)]
        # The latest were fitted to the best clusters so far.
        transforms = [*self.transforms[:2], *self.transforms[2:][-2:]]
        transforms += [each.transform for each in contenders]
        others = [self.candidates.nearest(own, own, transform) for transform in transforms]
        for family in dict.fromkeys([*self._forms_like(own, [transform_of(own)]), *others]):
            if (
                family != own
                and self._likely_gap(family, leader.k) < margin
                and self._is_due(_unstructured(family), leader)
            ):
                starts += self.maker.in_family(family, leader, 1)
        return starts

    def _likely_gap(self, family: Family, k: int) -> float:
        """How far a family and transform last ended behind. One more component is guessed to halve that.

        The guess can be far out, so it only spares work on the way: the contenders are tried in every form.
        """
        form = _unstructured(family)
        return self._behind.setdefault((form, k), self._behind.get((form, k - 1), 0) / 2)

    def _under_other_transitions(self, leader: Entry) -> list[Start]:
        starts = []
        for transitions in self.transitions if leader.k > 1 else ():
            if transitions == leader.model.transitions or not self._is_due(transitions, leader):
                continue
            if problem := self.maker.problem(leader.model.family, leader.k, transitions):
                mixing = problem.mixing.from_weights(leader.estimate.weights)
                starts.append(Start(problem, replace(leader.estimate, mixing=mixing)))
        return starts

    def _forms_like(self, other: Family | None, transforms: list[Transform]) -> list[Family]:
        """Every family under these transforms, with the `other` one's structure."""
        bases = self.candidates.families
        return list(
            dict.fromkeys(self.candidates.nearest(base, other, each) for base in bases for each in transforms)
        )

    def _proposer(self, problem: Problem) -> Proposer:
        transform = transform_of(problem.family)
        if transform not in self._proposers:
            self._proposers[transform] = Proposer(problem)
        return self._proposers[transform]
