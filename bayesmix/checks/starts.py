"""How much the answer depends on where a method starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from ..arrays import Array, Seed, spread_evenly
from ..data.observations import Observations
from ..data.tally import as_expanded, members
from ..display import Printable, Section, count, progress
from ..effort import FOLLOWED_DRAWS, FOLLOWED_OPTIMA
from ..em.methods import METHODS, Settings, labels_by
from ..em.problem import Problem
from ..em.runs import Run, run
from ..em.search import Task, all_collapsed, pool_for, run_start, starts_table
from ..em.starts import Init, is_random, starter_for
from ..errors import DataError, settle_seed, whole_number
from ..interrupts import interruptible
from ..model.estimate import Estimate
from ..model.mixture import Mixture, checked
from ..parallel import Client, Pool, one_blas_thread
from ..partitions.agreement import adjusted_rand
from ..partitions.quality import SILHOUETTE_ROWS, silhouette, sums_of_squares
from .run_grouping import Optima, finished

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit


@dataclass(frozen=True, eq=False, repr=False)
class StartSensitivity(Printable):
    """Where each method went from each start.

    Attributes
    ----------
    table : DataFrame
        A row for each method and start. ``optimum`` is -1 where the run collapsed.
    optima : DataFrame
        A row for each method and optimum, best first: its hit rate with a 95% interval, its ``gap`` in the
        method's own objective, and its ``ari`` with the best. With a posterior, the best 12 have the
        ``mode`` that they climb to and its ``mass``; mode -1 is a peak that was not worth sampling.
    instability : DataFrame of shape (n_rows, n_methods)
        The share of surviving starts that put a row in another cluster than the best optimum does.
    labels : DataFrame of shape (n_rows, n_methods)
        The clusters at each method's best optimum.
    traces : tuple of arrays
        The objective along each row of `table`.
    visits : DataFrame or None
        With a posterior: a row for each of EM's optima that its chains visit. ``probability`` is filled
        in if the modes were weighed, or if every chain crosses between optima.
    """

    model: Mixture
    rows: Observations
    table: pd.DataFrame
    optima: pd.DataFrame
    instability: pd.DataFrame
    labels: pd.DataFrame
    traces: tuple[Array, ...]
    visits: pd.DataFrame | None

    @property
    def unstable(self) -> pd.DataFrame:
        """The rows of `instability` whose cluster depends on the start, the least stable first."""
        worst = self.instability.max(axis=1).to_numpy() * (members(self.rows) > 0)
        return self.instability.iloc[np.argsort(-worst, kind="stable")[: np.count_nonzero(worst)]]

    @property
    def by_method(self) -> pd.DataFrame:
        """A row for each method.

        ``starts_needed`` finds the best optimum seen with probability 99% at its observed hit rate.
        ``chance_of_new`` is Good and Turing's estimate that one more start ends at a new optimum, with
        one added to the count of those seen once so that it is never zero.
        """
        rows = {}
        for method, runs in self.table.groupby("method", sort=False):
            hits = runs["optimum"][runs["optimum"] >= 0].value_counts()
            rate = hits.get(0, 0) / len(runs)
            with np.errstate(divide="ignore"):
                needed = max(np.ceil(np.log(0.01) / np.log1p(-rate)), 1) if rate else np.inf
            rows[method] = {
                "starts": len(runs),
                "collapsed": len(runs) - hits.sum(),
                "optima": len(hits),
                "hit_rate": rate,
                "starts_needed": needed,
                "chance_of_new": ((hits == 1).sum() + 1) / (len(runs) + 1),
                "unstable_rows": int((members(self.rows) * (self.instability.get(method, 0) > 0)).sum()),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    def finding(self, method: str) -> str:
        """Whether the start matters to one method, in plain words."""
        row, title = next(self.by_method.loc[[method]].itertuples()), METHODS[method].title
        if not row.optima:
            return f"All {row.starts} starts of {title} collapsed."
        lost = f" ({row.collapsed} collapsed)" if row.collapsed else ""
        if row.optima == 1:
            ended = f"{row.starts - row.collapsed} of {row.starts} starts{lost}"
            return f"The start does not change the answer of {title}: {ended} ended at one optimum."
        doubt = (
            " New optima are still turning up, so a better one may exist." if row.chance_of_new > 0.1 else ""
        )
        if not row.unstable_rows:
            return (
                f"The start does not change the clusters of {title}: {row.starts} starts{lost} ended at "
                f"{row.optima} optima, which label every row alike.{doubt}"
            )
        return (
            f"The start matters to {title}: {row.starts} starts{lost} ended at {row.optima} optima, and "
            f"{row.unstable_rows:,} of {members(self.rows).sum():,.0f} rows can change cluster. "
            f"{row.hit_rate:.0%} of starts "
            f"found the best, so {row.starts_needed:.0f} find it with 99% probability.{doubt}"
        )

    @property
    def posterior_finding(self) -> str:
        """Which optima the chains visit, in plain words; empty without a posterior."""
        if self.visits is None:
            return ""
        if "mass" in self.optima and "em" in self.optima.index:
            return self._starts_against_masses()
        if self.visits.empty:
            return "EM collapses from every draw that was followed, so the chains visit none of its optima."
        places = f"optim{'um' if len(self.visits) == 1 else 'a'} {', '.join(map(str, self.visits.index))}"
        if self.visits["probability"].notna().all():
            return (
                f"Every chain crosses between EM's optima ({places}), so the shares of "
                "draws estimate their mass."
            )
        if len(self.visits) > 1:
            return (
                f"The chains visit EM's {places} but do not all cross freely between "
                "them. Their shares reflect "
                "where they started: each mode's log density is given, and its mass is unknown."
            )
        others = " The mass of the others is unknown." if len(self.optima.loc["em"]) > 1 else ""
        return f"Every chain stays around EM's {places.replace('optimum 0', 'best optimum')}.{others}"

    def _starts_against_masses(self) -> str:
        optima = self.optima.loc["em"].dropna(subset="mass")
        modes = optima[optima["mode"] >= 0].groupby("mode").agg({"hit_rate": "sum", "mass": "first"})
        words = [
            f"{row.hit_rate:.0%} of EM's starts end at an optimum that lies in mode {mode:.0f} of the posterior, a "
            f"peak which holds {row.mass:.0%} of the probability."
            for mode, row in modes.iterrows()
        ]
        astray = optima[optima["mode"] < 0]
        if astray["hit_rate"].sum() > 0:
            words.append(
                f"{astray['hit_rate'].sum():.0%} end at peaks that were not sampled, with at most about "
                f"{astray['mass'].max():.1%} of the probability each."
            )
        return " ".join(words)

    @property
    def verdict(self) -> str:
        """All the findings."""
        return " ".join([*map(self.finding, self.by_method.index), self.posterior_finding]).strip()

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        parts: list[Section] = [*map(self.finding, self.by_method.index), self.by_method]
        parts += ["The best optima of each method:", self.optima.groupby("method", sort=False).head(5)]
        if self.visits is not None:
            parts += [self.posterior_finding, self.visits]
        if len(self.rows) > SILHOUETTE_ROWS:
            parts.append(f"Silhouettes use about {count(SILHOUETTE_ROWS, 'row')}, drawn from every cluster.")
        return parts


@interruptible
def start_sensitivity(
    model: Mixture,
    data: object,
    methods: str | Sequence[str] = ("em", "cem", "dynamic"),
    n_init: int = 100,
    *,
    init: Init = None,
    posterior: "PosteriorFit | None" = None,
    tol: float | None = None,
    max_iter: int | None = None,
    accelerate: bool = True,
    workers: int | None = None,
    client: Client | None = None,
    random_seed: Seed = None,
) -> StartSensitivity:
    """Run several methods from the same starts, and map the optima that they reach.

    A run that `tol` or `max_iter` stops early is reported as it stopped, but is followed to its optimum
    before it is grouped.

    Parameters
    ----------
    model : Mixture
    data : DataFrame or array of shape (n_rows, n_columns)
    methods : str or sequence of str
    n_init : int
        The number of starts, all independent.
    init : str or callable, optional
        The kind of start, as for `fit`. By default the kinds are mixed.
    posterior : PosteriorFit, optional
        Of the same model and rows. EM is run from 25 draws of each chain, to see which optima they visit.
    tol, max_iter, accelerate, workers, client, random_seed
        As for `fit`.

    Returns
    -------
    StartSensitivity
    """
    names = dict.fromkeys(
        [*([methods] if isinstance(methods, str) else methods), *["em"] * (posterior is not None)]
    )
    settings = [Settings(method, tol, max_iter, accelerate) for method in names]
    if not settings or not is_random(init):
        raise DataError("Give at least one method, and a kind of start or a function that draws one.")
    problem, seed = Problem(*checked(model, data)), settle_seed(random_seed)
    if posterior is not None:
        _check_posterior(problem, posterior)
    tasks = [(i, *starter_for(init, i)) for i in range(whole_number("n_init", n_init))]
    pool = pool_for(problem, Pool(workers, client))
    with progress("Starts", n_init) as bar:
        found = pool.map(partial(_all_methods, problem, settings, seed), tasks, bar)
    tables, optima, instability, labels, visits = [], {}, {}, {}, None
    with one_blas_thread():
        for method, pairs in zip(names, zip(*found)):
            runs, ends = zip(*pairs)
            places, numbers = Optima(problem, method), np.empty(n_init, int)
            for i in np.argsort([-end.objective for end in ends], kind="stable"):
                numbers[i] = places.number(ends[i])
            tables.append(_runs_table(problem, method, runs).assign(optimum=numbers))
            if method == "em" and posterior is not None:
                visits = _visits(places, posterior, pool)
            if places.ends:
                hits = np.bincount(numbers[numbers >= 0], minlength=len(places.ends))
                partitions = places.labels()
                optima[method] = _optima_table(places.ends, hits, n_init, partitions, members(problem.table))
                if posterior is not None and posterior.weighing is not None:
                    from ..posterior.modes.basins import basins_of

                    best = [end.estimate.params for end in places.ends[:FOLLOWED_OPTIMA]]
                    optima[method] = optima[method].join(basins_of(posterior, best))
                moved = sum(n * (partition != partitions[0]) for n, partition in zip(hits, partitions))
                instability[method], labels[method] = moved / max(int(hits.sum()), 1), partitions[0]
    if not optima:
        raise all_collapsed(problem, method, ends)
    return StartSensitivity(
        model,
        problem.table,
        pd.concat(tables, ignore_index=True),
        pd.concat(optima, names=["method", "optimum"]),
        pd.DataFrame(instability, problem.table.index),
        pd.DataFrame(labels, problem.table.index),
        tuple(end.trace for pairs in zip(*found) for end, _ in pairs),
        visits,
    )


def _all_methods(problem: Problem, settings: list[Settings], seed: int, task: Task) -> list[tuple[Run, Run]]:
    """Each method's run from one start, and the optimum that it was heading for."""
    runs = [run_start(problem, method_settings, seed, -np.inf, task) for method_settings in settings]
    return [(end, finished(problem, method_settings, end)) for method_settings, end in zip(settings, runs)]


def _runs_table(problem: Problem, method: str, runs: Sequence[Run]) -> pd.DataFrame:
    known: dict[int, tuple[float, ...]] = {}  # most runs share their clusters, and a silhouette is slow
    frequencies = members(problem.table)
    points = as_expanded(problem.family.embed, problem.filled.table.values, frequencies)

    def quality(end: Run) -> tuple[float, ...]:
        if end.collapsed:
            return (np.nan,) * 3
        labels = pd.factorize(labels_by(method, problem.block, end.estimate))[0]
        if (key := hash(labels.tobytes())) not in known:
            known[key] = (
                silhouette(points, labels, frequencies),
                *sums_of_squares(points, labels, frequencies),
            )
        return known[key]

    table = starts_table(runs).reset_index()
    table.insert(0, "method", method)
    table[["silhouette", "between_ss", "within_ss"]] = [quality(end) for end in runs]
    return table


def _optima_table(
    ends: list[Run], hits: Array, n_init: int, partitions: Array, frequencies: Array
) -> pd.DataFrame:
    intervals = np.array([binomtest(n, n_init).proportion_ci(method="wilson") for n in hits.tolist()])
    return pd.DataFrame(
        {
            "log_likelihood": [end.log_likelihood for end in ends],
            "gap": [ends[0].objective - end.objective for end in ends],
            "hits": hits,
            "hit_rate": hits / n_init,
            "lower": intervals[:, 0],
            "upper": intervals[:, 1],
            "ari": [adjusted_rand(partitions[0], labels, frequencies) for labels in partitions],
        }
    )


def _check_posterior(problem: Problem, posterior: "PosteriorFit") -> None:
    same = hasattr(posterior, "idata") and posterior.model == problem.model
    if not (same and np.array_equal(posterior.table.values, problem.table.values, equal_nan=True)):
        raise DataError("posterior must be the result of sample for this same model and data.")


def _visits(places: Optima, posterior: "PosteriorFit", pool: Pool) -> pd.DataFrame:
    """Follow some draws uphill. An optimum that no start found is added to `places`."""
    draws, stats = (posterior._chains[name].to_dataset() for name in ("posterior", "sample_stats"))
    chosen = spread_evenly(draws.sizes["draw"], FOLLOWED_DRAWS)
    arrays = {name: draws[name].values[:, chosen] for name in ("weights", *posterior.params)}
    where = list(np.ndindex(arrays["weights"].shape[:2]))
    family = places.problem.family
    starts = [Estimate.of(family, {name: value[at] for name, value in arrays.items()}) for at in where]
    starts = [places.problem.conformed(start) for start in starts]
    with progress("Climbs from draws", len(starts)) as bar:
        ends = pool.map(partial(run, places.problem, Settings()), starts, bar)
    followed = pd.DataFrame(
        {
            "chain": [chain for chain, _ in where],
            "optimum": [places.number(end) for end in ends],
            "level": stats["lp" if "lp" in stats else "total_log_likelihood"].values[:, chosen].ravel(),
        }
    )
    kept = followed[followed["optimum"] >= 0]
    table = kept.groupby("optimum").agg(
        chains=("chain", lambda chain_numbers: sorted(set(chain_numbers))),
        draws=("chain", "size"),
        log_density=("level", "mean"),
    )
    # Each chain must leave its optimum and come back, and the chains must agree, before shares mean mass.
    crossings = kept.groupby("chain")["optimum"].agg(lambda visited: np.count_nonzero(np.diff(visited)))
    free = len(crossings) == draws.sizes["chain"] and (crossings >= 2).all()
    free = free and not {"modes", "draws"} & set(posterior.diagnostics.trouble)
    shares = table["draws"] / len(followed) if free else np.nan
    # Each mode's mass is shared out among the draws that were followed from it.
    if posterior.sampled is not None and posterior.weighing is not None:
        modes = stats["mode"].values[:, chosen].ravel()
        shares = (
            pd.Series(posterior.weighing.masses[modes] / np.bincount(modes)[modes])
            .groupby(followed["optimum"])
            .sum()
        )
    return table.assign(probability=shares)
