"""Methods compared on many samples from a known mixture."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from ..arrays import Array, Params, Seed
from ..data.categories import in_levels
from ..data.levels import Levels
from ..data.observations import Observations
from ..display import Printable, Section, count, progress
from ..em.exploring import explore
from ..em.methods import METHODS, Settings, labels_by
from ..em.search import all_collapsed
from ..em.starts import Init
from ..errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    FitError,
    listing,
    one_of,
    settle_seed,
    whole_number,
)
from ..families.base import Family
from ..interrupts import interruptible
from ..model.blocks import Block
from ..model.estimate import Estimate
from ..model.mixture import Mixture, checked_params
from ..parallel import Client, Pool
from ..parameters import packed, take
from ..partitions.agreement import class_rates, confusion_matrix

MEASURES = ["log_likelihood", "seconds", "iterations", "accuracy", "tpr", "fpr"]
_POINT_OPTIONS = {"n_init", "init", "tol", "max_iter", "accelerate"}


@dataclass(frozen=True, eq=False, repr=False)
class SimulationStudy(Printable):
    """Each method's results on each sample.

    Attributes
    ----------
    table : DataFrame
        A row for each replicate and method. Accuracy, TPR and FPR are shares, and the last two are those
        of the first group. For the posterior, ``iterations`` counts the draws and ``log_likelihood`` is
        at the posterior mean. ``ceiling`` is the accuracy of the true parameters on that sample.
        ``start_distance`` is from the winning start to the truth, in the family's unit-free coordinates
        (log alpha for the Dirichlet). ``problem`` says why a fit failed or is not to be trusted.
    confusion : dict from (replicate, method) to array of shape (n_components, n_components)
        True groups in rows.
    """

    table: pd.DataFrame
    confusion: dict[tuple[int, str], Array]

    @property
    def means(self) -> pd.DataFrame:
        """The mean of each measure, with a row for each method. Failed fits are left out."""
        return self.table.groupby("method", sort=False)[MEASURES].mean()

    @property
    def standard_errors(self) -> pd.DataFrame:
        """The standard errors of `means`."""
        return self.table.groupby("method", sort=False)[MEASURES].sem()

    @property
    def ceiling(self) -> float:
        """The mean accuracy of the true parameters, which no method can be expected to beat."""
        return float(self.table["ceiling"].mean())

    def difference(self, first: str, second: str, measure: str = "accuracy") -> tuple[float, float]:
        """The mean of `first` minus `second` on the same samples, and its standard error."""
        one_of("measure", measure, MEASURES)
        wide = self.table.pivot(index="replicate", columns="method", values=measure)
        for method in (first, second):
            one_of("method", method, list(wide))
        return float((wide[first] - wide[second]).mean()), float((wide[first] - wide[second]).sem())

    @property
    def _point_runs(self) -> pd.DataFrame:
        return self.table.dropna(subset="start_distance")

    @property
    def histogram(self) -> pd.DataFrame:
        """How many replicates took each range of iterations, with a row for each point method and bin."""
        rows = []
        for method, iterations in self._point_runs.groupby("method", sort=False)["iterations"]:
            counts, edges = np.histogram(iterations, "sturges")
            rows += [(method, *bin) for bin in zip(edges, edges[1:], counts)]
        return pd.DataFrame(rows, columns=["method", "lower", "upper", "replicates"])

    @property
    def start_effect(self) -> pd.DataFrame:
        """The start's mean distance from the truth in the fastest and slowest quarters, by iterations."""
        rows = {}
        for method, method_runs in self._point_runs.groupby("method", sort=False):
            distance = method_runs.sort_values("iterations", kind="stable")["start_distance"]
            quarter = max(len(method_runs) // 4, 1)
            rows[method] = (
                distance.head(quarter).mean(),
                distance.tail(quarter).mean(),
                method_runs["iterations"].skew(),
            )
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["fastest", "slowest", "iteration_skew"])
        table.insert(2, "ratio", table["slowest"] / table["fastest"])
        return table

    @property
    def caveats(self) -> list[str]:
        """A sentence for each method that had a problem on some samples."""
        troubled = self.table[self.table["problem"] != ""].groupby("method", sort=False)
        return [
            f"{method} had a problem on {count(len(method_runs), 'sample')}, and no fit on "
            f"{method_runs['accuracy'].isna().sum()} "
            f"of them. For example: {method_runs['problem'].iloc[0]}"
            for method, method_runs in troubled
        ]

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        samples = count(self.table["replicate"].nunique(), "sample")
        parts: list[Section] = [
            f"Means over {samples}. The true parameters have accuracy {self.ceiling:.3f}."
        ]
        parts += [self.means, "Standard errors:", self.standard_errors]
        if len(self.start_effect):
            parts += [
                "The start's distance from the truth, in the fastest and slowest quarters:",
                self.start_effect,
            ]
        return parts + list(self.caveats)


@interruptible
def simulation_study(
    model: Mixture,
    params: Mapping[str, ArrayLike],
    sizes: Sequence[int],
    methods: Sequence[str] = ("em", "cem", "dynamic"),
    n_replicates: int = 100,
    *,
    options: Mapping[str, Mapping[str, object]] | None = None,
    totals: ArrayLike = np.nan,
    workers: int | None = None,
    client: Client | None = None,
    random_seed: Seed = None,
) -> SimulationStudy:
    """Draw many samples from a known mixture, and fit each with every method.

    Parameters
    ----------
    model : Mixture
    params : mapping from name to array of shape (n_components, ...)
        The true parameters. The true weights are the groups' shares.
    sizes : sequence of shape (n_components,)
        The rows in each group. The first group is the positive class.
    methods : sequence of str
        Methods of `fit`, and ``"posterior"``.
    n_replicates : int
    options : mapping from method to mapping, optional
        ``n_init``, ``init``, ``tol``, ``max_iter`` and ``accelerate`` as for `fit`, or options of `sample`.
    totals : int or array of shape (n_rows,), optional
        The row totals, for counts.
    workers, client, random_seed
        As for `fit`. Workers and the client share out the replicates.

    Returns
    -------
    SimulationStudy
    """
    chosen = {method: dict((options or {}).get(method, {})) for method in np.atleast_1d(methods).tolist()}
    for method in [*chosen, *(options or ())]:
        one_of("method", method, [*METHODS, "posterior"])
        if method != "posterior" and (unknown := set(chosen.get(method, ())) - _POINT_OPTIONS):
            raise DataError(
                f"The options of {method} are {listing(sorted(_POINT_OPTIONS))}, not {listing(unknown)}."
            )
    if not chosen or np.shape(sizes) != (model.n_components,):
        raise DataError(
            f"Give at least one method, and a size for each of the {model.n_components} components."
        )
    family, given, names, levels = model.family._given(params)
    model, shares = replace(model, family=family), [whole_number("A size", n) for n in sizes]
    weights, truth = checked_params(model, {**given, "weights": shares}, names)
    design = _Design(model, weights, truth, levels, list(sizes), totals, chosen, settle_seed(random_seed))
    with progress("Samples", whole_number("n_replicates", n_replicates)) as bar:
        found = Pool(workers, client).map(partial(_replicate, design), range(n_replicates), bar)
    table = pd.DataFrame([row for rows in found for row in rows])
    confusion = {(r.replicate, r.method): r.confusion for r in table.itertuples() if r.confusion is not None}
    columns = ["replicate", "method", *MEASURES, "ceiling", "start_distance", "problem"]
    return SimulationStudy(table.reindex(columns=columns), confusion)


@dataclass(frozen=True)
class _Design:
    model: Mixture
    weights: Array
    params: Params
    levels: Mapping[str, Levels]
    sizes: list[int]
    totals: ArrayLike
    methods: dict[str, dict[str, Any]]
    seed: int


def _replicate(design: _Design, number: int) -> list[dict[str, object]]:
    model, family = design.model, design.model.family
    rng = np.random.default_rng([design.seed, number])
    drawn, groups = model.simulate(
        design.params, design.sizes, totals=design.totals, return_labels=True, random_seed=rng
    )
    data = in_levels(Observations(drawn), design.levels)  # even those that this sample lacks
    prepared, seed, rows = Block(family, data), int(rng.integers(2**32)), []
    ceiling = (
        prepared.e_step(Estimate({"weights": design.weights}, design.params))[0].argmax(axis=0) == groups
    ).mean()
    for method, options in design.methods.items():
        row = {"replicate": number, "method": method, "ceiling": ceiling, "confusion": None}
        began = time.perf_counter()
        try:
            with warnings.catch_warnings():
                # The table says so, and the rows are simulated.
                for category in (ConvergenceWarning, DataWarning):
                    warnings.simplefilter("ignore", category)
                fitter = _by_posterior if method == "posterior" else partial(_by_point_method, method)
                labels, measures = fitter(design, data, prepared, seed, **options)
        except FitError as error:
            rows.append(row | {"problem": str(error)})
            continue
        row["seconds"] = time.perf_counter() - began
        counts, _ = confusion_matrix(groups, labels, model.n_components, model.n_components)
        accuracy, rates = class_rates(counts)
        rows.append(row | measures | {"accuracy": accuracy, "confusion": counts} | rates.iloc[0].to_dict())
    return rows


def _by_point_method(
    method: str,
    design: _Design,
    data: Observations,
    prepared: Block,
    seed: int,
    init: Init = None,
    n_init: int | None = None,
    **stop: Any,
) -> tuple[Array, dict[str, object]]:
    family = design.model.family
    found = explore(design.model, data, Settings(method, **stop), init, n_init, seed, Pool(1))
    if not found.finalists:
        raise all_collapsed(found.problem, method, found.runs)
    best = max((found.runs[i] for i in found.finalists), key=lambda end: end.objective)
    return labels_by(method, prepared, best.estimate), {
        "log_likelihood": best.log_likelihood,
        "iterations": best.n_iter,
        "start_distance": _distance(family, best.start.components, design.params, found.problem.reference),
        "problem": "It stopped at max_iter." if best.stop == "max_iter" else "",
    }


def _by_posterior(
    design: _Design, data: Observations, prepared: Block, seed: int, **options: Any
) -> tuple[Array, dict[str, object]]:
    from ..posterior.samplers.sampling import sample

    result = sample(design.model, data, random_seed=seed, **options)
    return result.labels, {
        "log_likelihood": prepared.e_step(result._estimate)[1].sum(),
        "iterations": result.idata["sample_stats"]["lp"].size,
        "problem": " ".join(result.diagnostics.problems),
    }


def _distance(family: Family, first: Params, second: Params, reference: Params) -> float:
    """The Euclidean distance between two sets of components, under their closest pairing."""
    numbers = range(len(next(iter(second.values()))))
    a, b = (
        np.array([packed(family.parameters, take(params, [k]), reference) for k in numbers])
        for params in (first, second)
    )
    squared = ((a[:, None] - b) ** 2).sum(axis=2)
    return float(np.sqrt(squared[linear_sum_assignment(squared)].sum()))
