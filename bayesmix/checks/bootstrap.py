"""How far a point fit would move with another sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import xlog1py

from ..arrays import Array, Params, Seed, frozen
from ..data.rounding import Rounding
from ..data.tally import assigned_weights, copies, members
from ..display import Printable, Section, progress
from ..em.methods import Settings, labels_by
from ..em.problem import Problem
from ..em.runs import run
from ..em.search import pool_for, run_start
from ..em.starts import starter_for
from ..errors import ConvergenceWarning, DataError, FitError, settle_seed, warn, whole_number
from ..interrupts import interruptible
from ..model.blocks import Block
from ..model.estimate import Estimate
from ..parallel import Client, Pool
from ..parameters import renumbered
from ..partitions.relabelling import match_components
from ..results.base import check_ci_prob, require_all_rows, scalars
from ..results.point import PointFit
from .bootstrap_words import STABLE, on_stability
from .resampling import resampled

_MANY_FAILURES = 0.1  # a share that could fill both tails of an interval
_CLEAR = 2.0  # standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Printable):
    """A point fit, refitted to resampled rows. The components are numbered as in the fit.

    Attributes
    ----------
    fit : PointFit
    replicates : dict from name to array of shape (n_replicates, n_components, ...)
        The weights and parameters of the replicates that succeeded.
    n_failed : int
        The replicates that collapsed, which are left out of everything else.
    cluster_stability : Series of shape (n_components,)
        The mean Jaccard index of each cluster with its counterpart. Under 0.75, a cluster is not stable.
    row_stability : Series of shape (n_rows,)
        The share of the replicates that keep a row in its cluster, among those that did not draw it.
    memberships : array of shape (n_rows, n_components)
        The mean over the same replicates. Unlike the fit's own, they allow for the error of the estimates.
    random_seed : int
    """

    fit: PointFit
    replicates: Params
    n_failed: int
    cluster_stability: pd.Series
    row_stability: pd.Series
    memberships: Array
    random_seed: int

    @cached_property
    def standard_errors(self) -> Params:
        """Shaped as the fit's `params`, with ``weights``. It is infinite for a nu that ever was."""
        errors = {}
        for name, values in self.replicates.items():
            finite = np.isfinite(values)
            errors[name] = np.where(
                finite.all(axis=0), np.where(finite, values, 0).std(axis=0, ddof=1), np.inf
            )
        return errors

    def intervals(self, ci_prob: float = 0.89) -> Params:
        """Percentile intervals: for each name, the lower and upper ends, of shape (2, n_components, ...)."""
        check_ci_prob(ci_prob)
        levels, ends = [(1 - ci_prob) / 2, (1 + ci_prob) / 2], {}
        for name, values in self.replicates.items():
            # An infinite nu is held at a finite value, between which quantiles can be interpolated.
            found = np.quantile(np.minimum(values, 1e300), levels, axis=0, method="weibull")
            ends[name] = np.where(found > 1e290, np.inf, found)
        return ends

    def summary(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """A row for each scalar, with its ``estimate``, ``standard_error``, ``lower`` and ``upper``."""
        ends, rows = self.intervals(ci_prob), {}
        for name, where, at in scalars(self.fit):
            columns = (self.fit.estimate[name], self.standard_errors[name], *ends[name])
            for k, component in enumerate(self.fit.component_names):
                rows[f"{name}[{', '.join([component, *where])}]"] = [
                    statistic[k, *at] for statistic in columns
                ]
        return pd.DataFrame.from_dict(rows, "index", columns=["estimate", "standard_error", "lower", "upper"])

    def _renumbered(self, order: Array) -> "Bootstrap":
        """The same with the components in this order."""
        return replace(
            self,
            fit=self.fit._renumbered(order),
            replicates=renumbered(self.replicates, order, axis=1),
            cluster_stability=self.cluster_stability.iloc[order].set_axis(self.cluster_stability.index),
            memberships=self.memberships[:, order],
        )

    @property
    def verdict(self) -> str:
        """How stable the clusters and the rows are, in plain words."""
        n_replicates = len(self.replicates["weights"]) + self.n_failed
        frequencies = members(self.fit.table)
        return on_stability(
            n_replicates, self.n_failed, self.cluster_stability, self.row_stability, frequencies
        )

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        return [self.verdict, self.cluster_stability.to_frame(), "With 89% intervals:", self.summary()]


@interruptible
def bootstrap(
    fit: PointFit,
    n_replicates: int = 200,
    *,
    n_init: int = 1,
    workers: int | None = None,
    client: Client | None = None,
    random_seed: Seed = None,
) -> Bootstrap:
    """Refit to resampled rows, for standard errors, intervals and the stability of clusters and rows.

    Each known class keeps its number of labelled rows. A row of frequency 3 is drawn as three rows, and one
    with a sampling weight as one row that keeps its weight. For rows in sequence, new labels are simulated from
    the fitted chain at the same positions, and each position gets a row that is drawn from its cluster.

    Parameters
    ----------
    fit : PointFit
    n_replicates : int
    n_init : int
        The starts for each replicate. The first is the fit itself, so that 1 measures the error of this
        optimum. More let another optimum win.
    workers, client
        As for `fit`. They do not change the result.
    random_seed : int or Generator, optional

    Returns
    -------
    Bootstrap

    Raises
    ------
    FitError
        If fewer than two replicates succeed.
    """
    if not isinstance(fit, PointFit):
        raise DataError("bootstrap takes the result of fit. A posterior has its own intervals, in summary().")
    require_all_rows(fit)
    n_replicates, seed = whole_number("n_replicates", n_replicates, 2), settle_seed(random_seed)
    return resampled_fits(fit, [n_replicates], whole_number("n_init", n_init), Pool(workers, client), seed)


def resampled_fits(fit: PointFit, lengths: Sequence[int], n_init: int, pool: Pool, seed: int) -> Bootstrap:
    """The work of `bootstrap`. It stops at the first of the `lengths` that settles which clusters are stable."""
    ends: list[Params | None] = []
    pool, tally = pool_for(Problem(fit.model, fit.table), pool, fit.method), _Stability(fit, seed)
    with progress("Refits to resampled rows", lengths[-1]) as bar:
        for n_replicates in lengths:
            numbers = range(len(ends), n_replicates)
            ends += pool.map(partial(_replicate, fit, n_init, seed), numbers, bar)
            for number in numbers:
                tally.add(number, ends[number])
            if tally.is_settled:
                break
    found = {number: end for number, end in enumerate(ends) if end is not None}
    n_failed = n_replicates - len(found)
    advice = "A cluster rests on too few rows to be resampled. Use fewer components, or the posterior."
    if len(found) < 2:
        raise FitError(f"{n_failed} of {n_replicates} replicates failed. {advice}")
    if n_failed > _MANY_FAILURES * n_replicates:
        message = f"{n_failed} of {n_replicates} replicates failed, so the intervals are too narrow. {advice}"
        warn(message, ConvergenceWarning)
    replicates = {
        name: frozen(np.array([replicate[name] for replicate in found.values()])) for name in fit.estimate
    }
    return Bootstrap(fit, replicates, n_failed, *tally.found(), seed)


def _replicate(fit: PointFit, n_init: int, seed: int, number: int) -> Params | None:
    """One replicate's estimate, in the fit's order, or None if it collapsed."""
    table, rows, _ = resampled(fit, seed, number)
    problem = Problem(fit.model, table, rounding=Rounding.of(fit.table))
    settings, own_seed = Settings(fit.method), seed + number
    held = problem.held_by(fit._estimate)._replace(loans=fit.loans)
    runs = [
        run(
            problem,
            settings,
            replace(problem.conformed(fit._estimate), held=held),
            own_seed,
            rounded=fit._rounded,
        )
    ]
    for i in range(n_init - 1):
        runs.append(run_start(problem, settings, own_seed, -np.inf, (i, *starter_for(None, i))))
    survivors = [end for end in runs if not end.collapsed]
    if not survivors:
        return None
    best = max(survivors, key=lambda end: end.objective).estimate
    n_named = len(fit.table.recipe.classes)  # these keep their places
    order = np.arange(fit.model.n_components)
    if n_named < len(order):
        memberships = problem.block.e_step(best)[0].T[:, n_named:] * table.counted[:, None]
        order[n_named:] = n_named + np.argsort(match_components(memberships, fit.memberships[rows, n_named:]))
    return renumbered({name: best.params[name] for name in fit.estimate}, order)


class _Stability:
    """How far the replicates keep the fit's clusters, and each row in its own."""

    def __init__(self, fit: PointFit, seed: int) -> None:
        self.fit, self.seed, self.block = fit, seed, Block(fit.model.family, fit.table)
        self.weights, self.chance = assigned_weights(fit.table), 1 / np.maximum(copies(fit.table), 1)
        self.overlaps: list[Array] = []
        self.kept, self.total = np.zeros(len(fit.table)), np.zeros(fit.memberships.shape)

    def add(self, number: int, params: Params | None) -> None:
        """Count a replicate, unless it failed."""
        if params is None:
            return
        fit, estimate = self.fit, Estimate.of(self.fit.model.family, params)
        labels, weights = labels_by(fit.method, self.block, estimate), self.weights
        before, now = np.eye(fit.model.n_components, dtype=bool)[[fit.labels, labels]]
        self.overlaps.append(weights @ (before & now) / np.maximum(weights @ (before | now), 1e-300))
        # A row that was drawn pulls its cluster towards itself. That counts only if it was never left out.
        times = resampled(fit, self.seed, number).times
        left_out = np.exp(xlog1py(times, -self.chance))  # the share of its copies
        say = np.maximum(left_out, 1e-12)
        self.kept += say * (labels == fit.labels)
        self.total += say[:, None] * self.block.e_step(estimate)[0].T

    @property
    def is_settled(self) -> bool:
        """Whether more replicates are unlikely to move any cluster across the line between stable and not."""
        if len(self.overlaps) < 2:
            return False
        errors = np.std(self.overlaps, axis=0, ddof=1) / np.sqrt(len(self.overlaps))
        return bool((abs(np.mean(self.overlaps, axis=0) - STABLE) > _CLEAR * errors).all())

    def found(self) -> tuple[pd.Series, pd.Series, Array]:
        """The stability of the clusters and of the rows, and the rows' mean memberships."""
        says = self.total.sum(axis=1)
        return (
            pd.Series(np.mean(self.overlaps, axis=0), self.fit._clusters, name="stability"),
            pd.Series((self.kept / says).round(9), self.fit.table.index, name="stability"),
            frozen(self.total / says[:, None]),
        )
