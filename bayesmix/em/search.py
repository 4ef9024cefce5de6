"""Many starts: how many to run, and which wins."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ..data.kinds import kind_of
from ..display import count, progress
from ..effort import FIRST_STARTS, MOST_STARTS, START_BATCH, TREE_ROWS, USUAL_STARTS
from ..errors import DataError, FitError, whole_number
from ..families.protocols import Loosens
from ..model.estimate import Estimate
from ..parallel import Pool
from ..precompiling import compiling_ahead
from .chance_winners import separated_run, without_chance_winners
from .methods import METHODS, Settings
from .needed_kernels import kernels_to_fit
from .optima import SAME_OBJECTIVE, same_optimum
from .problem import Problem
from .remarks import Remark
from .runs import Run
from .starts import (
    MOVES,
    Init,
    Starter,
    annealed,
    attempt,
    from_known_labels,
    hierarchical,
    is_random,
    starter_for,
)
from .stepping import is_compiled

_SHARED_WORK = 100_000  # values times components at which threads beat processes
_TREES: dict[int, Starter] = {1: hierarchical, FIRST_STARTS: partial(hierarchical, rescale=False)}
_TURNS = (
    "reshuffle",
    "split_merge",
    "split_merge",
    "reshuffle",
    "split_merge",
    "split_merge",
    "worst_fitted",
)

type Task = tuple[int, str, Starter]


def pool_for(problem: Problem, pool: Pool, method: str = "em") -> Pool:
    """Where this problem's starts should run."""
    is_large = problem.table.values.size * problem.model.n_components > _SHARED_WORK
    is_quick = not (is_large or problem.table.incomplete.any())
    return replace(pool, threads=is_large or is_compiled(problem, METHODS[method]), takes_turns=is_quick)


def run_start(problem: Problem, settings: Settings, seed: int, to_beat: float, task: Task) -> Run:
    """One numbered start. Its randomness depends on the seed and the number alone, not on the worker."""
    number, name, starter = task
    return replace(
        attempt(problem, settings, starter, np.random.default_rng([seed, number]), to_beat), init=name
    )


def search(
    problem: Problem,
    settings: Settings,
    init: Init,
    n_init: int | None,
    seed: int,
    pool: Pool,
    earlier: Sequence[Run] = (),
) -> list[Run]:
    """Run `n_init` starts or, if it is None, as many as the surface turns out to need.

    The best of any `earlier` runs, whose small components must have been tested for support, competes with them.
    """
    if n_init is not None and whole_number("n_init", n_init) > 1 and not is_random(init):
        raise DataError(
            "Given labels or parameters are one start. Leave out n_init, or name a kind of start."
        )
    one_answer = problem.model.n_components == 1 or (
        problem.table.labels is not None and problem.table.labels.min() >= 0
    )
    if n_init is None and (one_answer or not is_random(init)):
        n_init = 1
    runs: list[Run] = []
    judged: set[tuple[int, int]] = set()
    pool = pool_for(problem, pool, settings.method)

    def add(tasks: list[Task]) -> bool:
        """Run these starts, and say whether groups that lie plainly apart are in the lead."""
        best = max((run.objective for run in (*runs, *earlier) if not run.collapsed), default=-np.inf)
        shown.total = len(runs) + len(tasks)
        runs.extend(pool.map(partial(run_start, problem, settings, seed, best), tasks, shown))
        separated = separated_run(problem, runs) if problem.model.n_components > 1 else None
        if separated:
            runs[:] = without_chance_winners(problem, runs, separated, judged)
        return separated is not None and not any(
            run.objective > separated.objective + SAME_OBJECTIVE for run in runs
        )

    def fresh(how_many: int) -> list[Task]:
        return [_independent(problem, init, number) for number in range(len(runs), len(runs) + how_many)]

    needed = partial(kernels_to_fit, [problem.family], problem.table)
    with progress("Starts", n_init or FIRST_STARTS) as shown, compiling_ahead(needed, pool.workers):
        add(fresh(n_init or FIRST_STARTS))
        for end in distinct(earlier)[:1]:
            runs.append(replace(end, init="neighbour"))
            add([])
        if n_init:
            return runs
        agreed = found_best(runs).all() and len(distinct(runs)) == 1 and not _is_at_bound(problem, runs[0])
        if agreed and init is None and len(problem.table) > TREE_ROWS:  # all may have missed a rare group
            add([(len(runs), "worst_fitted", partial(MOVES["worst_fitted"], runs[0]))])
            agreed = found_best(runs)[0]
        if agreed:
            return runs
        if METHODS[settings.method].n_draws:  # these wander between optima by themselves
            add(fresh(START_BATCH))
            return runs
        add(fresh(settings.starts.independent - len(runs)))
        while len(runs) < MOST_STARTS and len(runs) - _last_gain(runs) < settings.starts.patience:
            parents = distinct(runs)[:4] if init is None else []
            numbers = range(len(runs), len(runs) + START_BATCH)
            if add([_derived(parents, number) for number in numbers] if parents else fresh(START_BATCH)):
                break
    return runs


def _is_at_bound(problem: Problem, run: Run) -> bool:
    """Each choice of the parameters that are at their bounds can have a peak of its own, close beside the others."""
    family = problem.family
    return isinstance(family, Loosens) and family.is_at_bound(run.estimate.components, problem.reference)


def _independent(problem: Problem, init: Init, number: int) -> Task:
    if init is None and number == 0 and problem.table.labels is not None:
        return number, "known labels", from_known_labels
    if init is None and number in _TREES:
        return number, "hierarchical", _TREES[number]
    return number, *starter_for(init, number)


def _derived(parents: Sequence[Run], number: int) -> Task:
    name = _TURNS[number % len(_TURNS)]
    return number, name, partial(_polished, partial(MOVES[name], parents[number % len(parents)]))


def _polished(starter: Starter, problem: Problem, rng: np.random.Generator) -> Estimate:
    return annealed(starter(problem, rng), problem, rng)


def _last_gain(runs: Sequence[Run]) -> int:
    hits = found_best(runs)
    return int(hits.argmax()) if hits.any() else len(runs) // 2


def found_best(runs: Sequence[Run]) -> np.ndarray:
    """Which runs reached the best objective."""
    objectives = np.array([run.objective for run in runs])
    return objectives >= np.nanmax(objectives, initial=-np.inf) - SAME_OBJECTIVE


def same_end(first: Run, second: Run) -> bool:
    """Whether two runs ended at one optimum, and equally near to it."""
    return abs(first.objective - second.objective) <= SAME_OBJECTIVE and same_optimum(
        first.densities, second.densities
    )


def distinct(runs: Sequence[Run]) -> list[Run]:
    """One run for each optimum that was reached, best first."""
    kept: list[Run] = []
    for run in sorted((run for run in runs if not run.collapsed), key=lambda run: -run.objective):
        if not any(same_end(run, other) for other in kept):
            kept.append(run)
    return kept


def all_collapsed(problem: Problem, method: str, runs: Sequence[Run]) -> FitError:
    """The error for a search in which no start survived."""
    reason = Counter(run.stop.partition(": ")[2] for run in runs).most_common(1)[0][0]
    table, n_components = problem.table, problem.model.n_components
    what = "The one start" if len(runs) == 1 else f"All {len(runs)} starts"
    message = [
        f"{what} of {METHODS[method].title} with K = {n_components} on {len(table)} rows collapsed: {reason}."
    ]
    copies = np.bincount(problem.copy_of)
    if copies.max() > 2 and not kind_of(problem.family).is_discrete:
        message.append(f"These are identical: {table.name_rows(problem.copy_of == copies.argmax())}.")
    remedies = ["fewer components"] if n_components > 1 else []
    if len(runs) < USUAL_STARTS.independent:
        remedies.append("more starts")
    return FitError(" ".join([*message, *table.notes, f"Try {' or '.join([*remedies, 'another family'])}."]))


def rejections(runs: Sequence[Run], winner: Run) -> list[Remark]:
    """A remark if the winner stands only because starts that scored higher were rejected."""
    higher = [run for run in runs if run.collapsed and len(run.trace) and run.trace[-1] > winner.objective]
    if not higher:
        return []
    reason = Counter(run.stop.partition(": ")[2] for run in higher).most_common(1)[0][0]
    return [Remark("rejections", (), f"{count(len(higher), 'start')} scored higher, but {reason}")]


def starts_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run."""
    columns = ("init", "log_likelihood", "objective", "n_iter", "seconds", "collapsed", "stop")
    values = {name: np.array([getattr(run, name) for run in runs]) for name in columns}
    return pd.DataFrame(values, pd.RangeIndex(len(runs), name="start"), copy=False)
