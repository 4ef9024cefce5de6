"""Many starts: how many to run, and which wins."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..display import progress
from ..errors import DataError, FitError, whole_number
from ..parallel import Pool
from .loop import SAME_OPTIMUM, Run, Settings
from .methods import METHODS
from .problem import Problem
from .starts import DERIVED, Starter, attempt, is_random, starter_for

_FIRST, _INDEPENDENT, _BATCH, _PATIENCE, _MOST = 8, 48, 16, 96, 400
_SHARED_WORK = 100_000  # values times components at which threads beat processes


def pool_for(problem: Problem, pool: Pool) -> Pool:
    """Where this problem's starts should run."""
    return replace(pool, threads=problem.table.values.size * problem.model.n_components > _SHARED_WORK)


def run_start(problem: Problem, settings: Settings, seed: int, task: tuple[int, str, Starter]) -> Run:
    """One numbered start. Its randomness depends on the seed and the number alone, not on the worker."""
    number, name, starter = task
    return replace(attempt(problem, settings, starter, np.random.default_rng([seed, number])), init=name)


def search(
    problem: Problem, settings: Settings, init: Any, n_init: int | None, seed: int, pool: Pool
) -> list[Run]:
    """Run `n_init` starts or, if it is None, as many as the surface turns out to need."""
    if n_init is not None and whole_number("n_init", n_init) > 1 and not is_random(init):
        raise DataError(
            "Given labels or parameters are one start. Leave out n_init, or name a kind of start."
        )
    if n_init is None and (problem.model.n_components == 1 or not is_random(init)):
        n_init = 1
    runs: list[Run] = []
    work = partial(run_start, problem, settings, seed)

    def add(count: int, parents: Sequence[Run] = ()) -> None:
        numbers = range(len(runs), len(runs) + count)
        tasks = [(i, *(_derived(parents, i) if parents else starter_for(init, i))) for i in numbers]
        bar.total = len(runs) + count
        runs.extend(pool.map(work, tasks, bar))

    with progress("Starts", n_init or _FIRST) as bar:
        add(n_init or _FIRST)
        if n_init or found_best(runs).all():
            return runs
        if METHODS[settings.method].n_draws:  # these wander between optima by themselves
            add(_BATCH)
            return runs
        add(_INDEPENDENT - _FIRST)
        while len(runs) < _MOST and len(runs) - _last_gain(runs) < _PATIENCE:
            add(_BATCH, distinct(runs)[:4] if init is None else ())
    return runs


def _derived(parents: Sequence[Run], number: int) -> tuple[str, Starter]:
    name = "reshuffle" if number % 3 == 0 else "split_merge"
    return name, partial(DERIVED[name], parents[number % len(parents)])


def _last_gain(runs: Sequence[Run]) -> int:
    hits = found_best(runs)
    return int(hits.argmax()) if hits.any() else len(runs) // 2


def found_best(runs: Sequence[Run]) -> np.ndarray:
    """Which runs reached the best objective."""
    objectives = np.array([run.objective for run in runs])
    return objectives >= np.nanmax(objectives, initial=-np.inf) - SAME_OPTIMUM


def distinct(runs: Sequence[Run]) -> list[Run]:
    """One run for each level of the objective that was reached, best first."""
    kept: list[Run] = []
    for run in sorted((run for run in runs if not run.collapsed), key=lambda run: -run.objective):
        if not kept or kept[-1].objective - run.objective > SAME_OPTIMUM:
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
    _, group, copies = np.unique(table.values, axis=0, return_inverse=True, return_counts=True)
    if copies.max() > 2:
        message.append(f"These are identical: {table.name_rows(group == copies.argmax())}.")
    remedies = ["fewer components"] * (n_components > 1) + ["more starts"] * (len(runs) < _INDEPENDENT)
    if getattr(problem.family, "matrix", None) == "full":
        remedies.append("a tied or diagonal matrix")
    return FitError(" ".join([*message, *table.notes, f"Try {', '.join(remedies)}, or another family."]))


def starts_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run."""
    columns = ("init", "log_likelihood", "objective", "n_iter", "seconds", "collapsed", "stop")
    table = pd.DataFrame({name: [getattr(run, name) for run in runs] for name in columns})
    return table.rename_axis("start")
