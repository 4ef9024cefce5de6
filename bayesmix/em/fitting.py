"""The public ways into the loop: `fit` and `iterate`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Params, Seed
from ..data.observations import Observations, is_partitioned
from ..display import Printable, Section, number, progress
from ..errors import ConvergenceWarning, DataError, one_of, settle_seed, warn
from ..families.base import Family
from ..mixture import Mixture, checked_table
from ..parallel import Pool, one_blas_thread
from ..partitions.quality import silhouette
from .blocks import InMemory, Partitioned
from .fitted import component_order
from .loop import Run, Settings, is_converged, run, steps
from .methods import METHODS, e_step, normalised, scores
from .problem import Problem
from .result import PointFit
from .search import all_collapsed, distinct, pool_for, search, starts_table
from .starts import is_random, starter_for

SUBSAMPLE = 20_000  # beyond twice this many rows, starts are explored on this many


def fit(
    model: Mixture,
    data: Any,
    *,
    method: str = "em",
    n_init: int | None = None,
    init: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    accelerate: bool = True,
    choose_by: str = "objective",
    workers: int | None = None,
    client: Any = None,
    random_seed: Seed = None,
) -> PointFit:
    """Find a point estimate from many starts.

    Parameters
    ----------
    model : Mixture
    data : DataFrame, array or Dask collection of shape (n_rows, n_columns)
    method : {"em", "cem", "dynamic", "sem", "mcem"}
    n_init : int, optional
        The number of starts. By default 8 if they all agree, and otherwise up to 400.
    init : optional
        ``"kmeans++"``, ``"random_partition"``, ``"random_parameters"`` or ``"short_runs"``; labels of
        shape (n_rows,); a mapping of ``weights`` and parameters, or a fit; or a function that takes a
        Generator and returns labels or a mapping. By default the kinds are mixed.
    tol : float, optional
        Stop as textbooks do, when one step changes the log-likelihood by less than this. By default a
        run goes on until it is at the optimum.
    max_iter : int, optional
        The most iterations for each start, or the length of ``sem`` and ``mcem``.
    accelerate : bool
        False gives the textbook iteration.
    choose_by : {"objective", "silhouette"}
        What picks the winning start.
    workers : int, optional
        Local workers for the starts. By default all cores are used once that pays.
    client : dask.distributed.Client, optional
        Run the starts on this cluster instead.
    random_seed : int or Generator, optional

    Returns
    -------
    PointFit

    Raises
    ------
    DataError
        If the data or an option cannot be used.
    FitError
        If every start collapses.
    """
    settings, seed = Settings(method, tol, max_iter, accelerate), settle_seed(random_seed)
    one_of("choose_by", choose_by, ("objective", "silhouette"))
    with one_blas_thread():
        table, whole, runs = explore(model, data, settings, init, n_init, seed, Pool(workers, client))
        starts, eligible = starts_table(runs), finalists(runs)
        if not eligible:
            raise all_collapsed(whole, method, runs)
        if choose_by == "silhouette":
            partitions = (run_labels(whole, method, runs[i]) for i in eligible)
            starts.loc[eligible, "silhouette"] = [
                silhouette(whole.embedding, labels) for labels in partitions
            ]
        best = int(
            starts.loc[eligible].fillna(-1).sort_values([choose_by, "objective"], ascending=False).index[0]
        )
        winner = runs[best]
        if winner.stop == "max_iter" and max_iter is None:
            warn(f"The best start had not converged after {winner.n_iter:,} iterations.", ConvergenceWarning)
        order = component_order(winner.weights, winner.params)
        cost = whole.blocks.total(partial(_assignment_cost, model.family, winner.weights, winner.params))[
            "cost"
        ]
        return PointFit(
            model,
            table,
            winner.weights[order],
            {name: value[order] for name, value in winner.params.items()},
            seed,
            method=method,
            log_likelihood=winner.log_likelihood,
            n_rows=whole.blocks.n_rows,
            converged=is_converged(whole, method, winner),
            starts=starts,
            best_start=best,
            traces=tuple(end.trace for end in runs),
            assignment_cost=float(cost),
        )


def explore(
    model: Mixture, data: Any, settings: Settings, init: Any, n_init: int | None, seed: int, pool: Pool
) -> tuple[Observations, Problem, list[Run]]:
    """Search for optima. On large data, search a subsample and continue its best optima on all the rows."""
    blocks: InMemory | Partitioned | None = None
    given_labels = not is_random(init) and np.ndim(init) == 1
    if is_partitioned(data):
        if given_labels:
            raise DataError("A Dask collection cannot start from labels. Give parameters or a kind of start.")
        blocks = Partitioned(model.family, data)
        sample = table = checked_table(model, blocks.subsample(SUBSAMPLE, seed))
    else:
        sample = table = checked_table(model, data)
        if len(table) > 2 * SUBSAMPLE and not given_labels and not callable(init):
            sample = table.take(np.random.default_rng(seed).choice(len(table), SUBSAMPLE, replace=False))
            blocks = InMemory(model.family, table.values)
    whole = Problem(model, sample, blocks)
    if blocks is None or not is_random(init):
        return table, whole, search(whole, settings, init, n_init, seed, pool_for(whole, pool))
    part = Problem(model, sample)
    runs = search(part, settings, init, n_init, seed, pool_for(part, pool))
    leaders = distinct(runs)[:3]
    continued: list[Run] = []
    with progress("All rows", len(leaders)) as bar:
        for end in leaders:
            # A wide gap on the subsample will not close on all the rows.
            if leaders[0].objective - end.objective < 10 or all(done.collapsed for done in continued):
                continued.append(
                    replace(run(whole, settings, (end.weights, end.params), seed), init="continued")
                )
            bar.update()
    return table, whole, runs + continued


def finalists(runs: list[Run]) -> list[int]:
    """The runs of `explore` that may win: those that saw all the rows and did not collapse."""
    continued = [i for i, end in enumerate(runs) if end.init == "continued"]
    return [i for i in continued or range(len(runs)) if not runs[i].collapsed]


def run_labels(problem: Problem, method: str, end: Run) -> Array:
    """The labels (n_rows,) that a run gives the problem's table."""
    return scores(METHODS[method], problem.family.log_density(problem.rows, end.params), end.weights).argmax(
        axis=0
    )


def _assignment_cost(family: Family, weights: Array, params: Params, rows: Any, position: object) -> Params:
    return {"cost": -np.log(e_step(family, rows, weights, params)[0].max(axis=0)).sum()}


@dataclass(frozen=True, eq=False, repr=False)
class Step(Printable):
    """The loop's state after `iteration` steps; 0 is the start. Components keep their starting order.

    Attributes
    ----------
    weights : array of shape (n_components,)
    params : dict from name to array of shape (n_components, ...)
    memberships : array of shape (n_rows, n_components)
    labels : array of shape (n_rows,)
    objective, log_likelihood : float
    stop : str
        Why the loop stops here; empty until the last step.
    """

    model: Mixture
    table: Observations
    method: str
    iteration: int
    weights: Array
    params: Params
    memberships: Array
    labels: Array
    objective: float
    log_likelihood: float
    stop: str

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        return [
            f"Step {self.iteration}: objective {number(self.objective)}, weights {self.weights.round(3)}."
        ]


def iterate(
    model: Mixture,
    data: Any,
    *,
    method: str = "em",
    init: Any = "random_parameters",
    tol: float | None = None,
    max_iter: int | None = None,
    accelerate: bool = False,
    random_seed: Seed = None,
) -> Iterator[Step]:
    """Watch one start of the loop that `fit` runs, step by step.

    The parameters are those of `fit`, but the default is the textbook iteration from random parameters.
    With the same options and seed, these are the steps of ``fit(..., n_init=1)``.

    Yields
    ------
    Step

    Raises
    ------
    FitError
        At the step where a component collapses.
    """
    settings, problem = (
        Settings(method, tol, max_iter, accelerate),
        Problem(model, checked_table(model, data)),
    )
    rng = np.random.default_rng([settle_seed(random_seed), 0])
    start = starter_for(init, 0)[1](problem, rng)
    states = np.errstate(all="ignore")(next)
    loop, iteration, stop = steps(problem, settings, start, int(rng.integers(2**32))), 0, ""
    while not stop:
        state, stop = states(loop)
        log_density = model.family.log_density(problem.rows, state.params)
        labels = scores(METHODS[method], log_density, state.weights).argmax(axis=0)
        memberships, pointwise = normalised(log_density, state.weights)
        where = (state.weights, state.params, memberships.T, labels, state.objective, float(pointwise.sum()))
        yield Step(model, problem.table, method, iteration, *where, stop)
        iteration += 1
