"""Finishing what the search found: each K's leader at once, and any other model when it is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..data.observations import Observations
from ..display import stage
from ..effort import CHECKING_STARTS, FULL_SEARCHES, WINNERS_STARTS
from ..em.exploring import Exploration, explore
from ..em.methods import Settings
from ..em.problem import Problem
from ..em.runs import run
from ..em.search import all_collapsed
from ..em.starts import attempt, from_memberships
from ..interrupts import off_the_main_thread
from ..model.estimate import Estimate
from ..model.mixture import Mixture, checked
from ..parallel import Pool, one_blas_thread
from ..point_methods import point_fit
from ..results.criteria import information_criteria
from ..results.point import PointFit
from .candidates import transform_of
from .model_search import ModelSearch
from .standings import CLOSE, SAME_SCORE, Entry, with_score

_SETTINGS = Settings(outpaced=(6, 0.05), finish_losers=False)
_AFTER_MANY_MODELS = replace(_SETTINGS, starts=WINNERS_STARTS)


@dataclass(frozen=True, eq=False)
class Unfinished:
    """A model that was only screened, or whose climb was given up. Its figures are bounds on those of its fit."""

    entry: Entry
    table: Observations
    n_rows: float  # that it counts for
    n_init: int | None
    seed: int

    @property
    def measures(self) -> dict[str, float]:
        """Its log-likelihood, its number of parameters and its criteria."""
        entry = self.entry
        criteria = information_criteria(
            entry.log_likelihood, entry.n_parameters, self.n_rows, entry.assignment_cost
        )
        found = with_score(criteria, entry.k)
        return {"log_likelihood": entry.log_likelihood, "n_parameters": entry.n_parameters} | found

    def finished(self) -> PointFit:
        """The model's fit, by the full search. Raises FitError if every start collapses."""
        with one_blas_thread():
            problem = Problem(*checked(self.entry.model, self.table))
            found = _explored(problem, self.entry, _SETTINGS, self.n_init, self.seed, Pool())
            return point_fit(found, Settings(), self.seed)


def _explored(
    problem: Problem, entry: Entry, settings: Settings, n_init: int | None, seed: int, pool: Pool
) -> Exploration:
    """A search of the entry's model, in which the run from the entry competes."""

    def starter(problem: Problem, rng: np.random.Generator) -> Estimate:
        if entry.source is None:
            return entry.estimate
        source = Problem(*checked(entry.source, problem.table))
        return from_memberships(problem, source.block.e_step(entry.estimate)[0])

    if entry.tested:
        earlier = run(problem, settings, entry.estimate, rounded=entry.rounded)
    else:
        earlier = attempt(problem, settings, starter, np.random.default_rng(seed))
    return explore(entry.model, problem.table, settings, None, n_init, seed, pool, [earlier])


def _firsts(ranked: list[Entry]) -> dict[int, Entry]:
    """The first entry of each size."""
    return {entry.k: entry for entry in reversed(ranked)}


class Finisher:
    """Runs a search until the best model of each size is finished, and the winner has had the full search.

    The `known` scores are of models whose fits a user gave. Those are ranked as they are.
    """

    def __init__(
        self, search: ModelSearch, known: Mapping[Mixture, float], n_init: int | None, seed: int, pool: Pool
    ) -> None:
        self.search, self.standings, self.known = search, search.standings, known
        self.n_init, self.seed, self.pool = n_init, seed, pool
        self.explored: dict[Mixture, tuple[Entry, Exploration]] = {}
        self.searched: set[Mixture] = set()  # in full

    def run(self) -> dict[Mixture, PointFit | Unfinished | str]:
        """What became of each model: its fit, what is known of it so far, or why it has none."""
        with np.errstate(all="ignore"):
            while True:
                off_the_main_thread(self._search)  # all at once, which spares each long climb a thread
                if not self._finish_some():
                    return self._outcomes()

    def _search(self) -> None:
        while True:
            if len(self.searched) < FULL_SEARCHES:
                self.search.sweep()
            self.search.list_plain_models()
            self.search.test_challengers()
            if not self._powers_are_idle():
                return
            self.search.without_powers()
            self.search.sweep()

    def _powers_are_idle(self) -> bool:
        """Whether the winner has powers, which make it harder to read, for no clear gain and no fewer clusters."""
        ranked = self.search.listed()
        if not ranked or not ranked[0].transform.powers:
            return False
        plain = (entry for entry in ranked if not entry.transform.powers)
        return any(entry.k <= ranked[0].k and entry.score < ranked[0].score + CLOSE for entry in plain)

    def _ranked(self) -> list[Entry]:
        return [entry for entry in self.search.listed() if entry.model not in self.known]

    def _finish_some(self) -> bool:
        """Give the winner the full search or else, once it has had that, finish the others. False if all are done."""
        if not (ranked := self._ranked()):
            return False
        winner = ranked[0]
        is_beaten = min(self.known.values(), default=np.inf) < winner.score + SAME_SCORE
        if winner.model not in self.searched and not is_beaten:
            self.searched.add(winner.model)
            self._finish(winner, self.n_init)
            return True
        # The verdict quotes the runner-up too.
        runner_up = [entry for entry in ranked if entry.score > winner.score + SAME_SCORE][:1]
        quoted = dict.fromkeys([*_firsts(ranked).values(), *runner_up])
        waiting = [entry for entry in quoted if not self._is_finished(entry)]
        for entry in waiting:
            self._finish(entry, 1 if entry.k == 1 else min(self.n_init or CHECKING_STARTS, CHECKING_STARTS))
        return bool(waiting)

    def _is_finished(self, entry: Entry) -> bool:
        return entry.model in self.explored and self.explored[entry.model][0] is entry

    def _finish(self, entry: Entry, n_init: int | None) -> None:
        model, problem = entry.model, self.search.candidates.of(entry.model)
        n_tried = sum(other.n_components == entry.k for other in self.standings.entries)
        settings = _AFTER_MANY_MODELS if n_tried >= WINNERS_STARTS.independent else _SETTINGS
        with stage(f"K = {entry.k}"):
            found = _explored(problem, entry, settings, n_init, self.seed, self.pool)
        if model in self.explored:  # the record of its starts stays whole
            found = replace(found, runs=[*self.explored[model][1].runs, *found.runs])
        if not found.finalists:
            self.standings.collapsed[model] = found.runs
            self.standings.forget([model])
            return
        end = max((found.runs[i] for i in found.finalists), key=lambda end: end.objective)
        finished = self.standings.tested(problem, end)
        self.standings.overrule(finished)
        self.explored[model] = finished, found

    def _outcomes(self) -> dict[Mixture, PointFit | Unfinished | str]:
        ranked, candidates = self._ranked(), self.search.candidates
        firsts = _firsts(ranked)
        outcomes: dict[Mixture, PointFit | Unfinished | str] = {}
        for entry in ranked:
            if self._is_finished(entry):
                outcomes[entry.model] = point_fit(self.explored[entry.model][1], Settings(), self.seed)
                continue
            # It is a bound, so it may be lowered to keep it from passing its leader by a rounding error.
            excess = max(firsts[entry.k].score + SAME_SCORE - entry.score, 0) / 2
            if excess:
                entry = replace(entry, log_likelihood=entry.log_likelihood - excess)
            outcomes[entry.model] = Unfinished(
                entry, candidates.table, self.standings.n_rows, self.n_init, self.seed
            )
        failures = candidates.refused | {
            model: str(all_collapsed(candidates.of(model), "em", runs))
            for model, runs in self.standings.collapsed.items()
            if model not in self.standings.entries
        }
        return outcomes | {
            model: reason
            for model, reason in failures.items()
            if model.n_components in self.search.sizes and not transform_of(model.family).powers
        }
