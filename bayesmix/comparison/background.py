"""The further fits that put a comparison in context. The report shows them, and fits nothing itself."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from ..arrays import Array, frozen
from ..checks.bootstrap import Bootstrap, resampled_fits
from ..checks.predictive import PredictiveCheck, predictive_check
from ..checks.starts import MethodRuns, StartSensitivity, runs_from_starts, sensitivity_of
from ..data.known import Covariate
from ..data.new_rows import covariates_of
from ..data.observations import Observations
from ..effort import FURTHER_STARTS, REPLICATES, REPORTS_FOLLOWED_DRAWS
from ..em.methods import Settings
from ..em.problem import Problem
from ..errors import FitError
from ..mixing.choosing import TRANSITIONS
from ..model.mixture import MAX_COMPONENTS, Mixture
from ..parallel import Pool, using_cores
from ..point_methods import fit as point_fit
from ..results.base import Fit
from ..results.point import PointFit
from ..second_process import Job, SecondProcess
from ..selection.choosing import select
from ..selection.result import Selection
from .result import Comparison


@dataclass(frozen=True)
class Background:
    """Each part is None if it does not apply, or if its fits collapsed.

    `covariates` has a row for each, with the BIC that it gains ``alone`` and ``beside_others``. For ordered
    rows, `transitions` has EM's BIC under each kind of those.
    """

    starts: StartSensitivity | None
    selection: Selection | None
    covariates: pd.DataFrame | None
    predictive: PredictiveCheck | None
    most_components: int | None = None  # if the posterior had no use for more
    transitions: pd.Series | None = None


class Checks:
    """The further fits for a comparison. Those that need no posterior are begun at once, by the `helper`.

    A posterior may join the comparison meanwhile, if it is `expected`. Any `starts` or `selection` are used as given.
    Without `resample` there is no bootstrap.
    """

    def __init__(
        self,
        comparison: Comparison,
        helper: SecondProcess,
        workers: int | None,
        *,
        expected: bool = False,
        starts: StartSensitivity | None = None,
        selection: Selection | None = None,
        resample: bool = True,
    ) -> None:
        self.helper, self.workers, self.starts, self.selection = helper, workers, starts, selection
        self._typicality: Job[Array] | None = None
        fit, points = comparison.fits[comparison.reference], comparison.point_fits
        has_posterior = expected or comparison.posterior is not None
        is_wanted = resample and comparison.bootstrap is None
        self.resampled = points.get(comparison.leading_point_fit or "") if is_wanted else None
        if self.resampled:
            # Without a posterior its intervals are the only ones, and those need every replicate.
            lengths = REPLICATES if has_posterior else REPLICATES[-1:]
            self._bootstrap = helper.submit(_bootstrap, self.resampled, lengths, workers)
        if starts is None:
            methods = dict.fromkeys([*(each.method for each in points.values()), *["em"] * has_posterior])
            # The fit's own seed would repeat its starts, and confirm nothing.
            self._runs = helper.submit(
                _runs, fit.model, fit.table, list(methods), fit.random_seed + 1, workers
            )
        if selection is None:
            known = [each for each in points.values() if each.model == fit.model and each.method == "em"]
            self._rivals = helper.submit(_rivals, fit.model, fit.table, known, fit.random_seed, workers)

    def begin_judging(self, comparison: Comparison) -> None:
        """Begin the typicality of the rows, once the comparison has its last fit."""
        fit = comparison.fits[comparison.reference]
        if not (self._typicality or "_own_typicality" in vars(fit)):  # which is where a fit keeps it
            self._typicality = self.helper.submit(fit._judge.of_fitted, fit.memberships)

    def with_bootstrap(self, comparison: Comparison) -> Comparison:
        """The comparison, with a bootstrap of its leading point fit if it has none and one can be made."""
        if not (self.resampled and self._bootstrap.result):
            return comparison
        return replace(comparison, bootstrap=replace(self._bootstrap.result, fit=self.resampled))

    def background(self, comparison: Comparison) -> Background:
        """All the rest. What the helper cannot do comes first, and then what it would come to last."""
        fit = comparison.fits[comparison.reference]
        self.begin_judging(comparison)
        with using_cores(self.workers):
            predictive = predictive_check(comparison.posterior) if comparison.posterior else None
        covariates, selection = covariate_gains(fit, self.workers), self.selection or self._rivals.result
        starts = self.starts
        if starts is None:
            with suppress(FitError):
                problem, pool = Problem(fit.model, fit.table), Pool(self.workers)
                posterior = comparison.posterior
                n_chains = posterior._chains["posterior"].sizes["chain"] if posterior else 1
                n_followed = math.ceil(REPORTS_FOLLOWED_DRAWS / n_chains)
                starts = sensitivity_of(problem, self._runs.result, posterior, n_followed, pool)
        if self._typicality:
            vars(fit)["_own_typicality"] = frozen(self._typicality.result)
        return Background(
            starts, selection, covariates, predictive, transitions=_bic_by_transitions(fit, selection)
        )


def _bootstrap(fit: PointFit, lengths: Sequence[int], workers: int | None) -> Bootstrap | None:
    with suppress(FitError):
        return resampled_fits(fit, lengths, 1, Pool(workers), fit.random_seed)
    return None


def _runs(
    model: Mixture, table: Observations, methods: list[str], seed: int, workers: int | None
) -> dict[str, MethodRuns]:
    settings = [Settings(method) for method in methods]
    return runs_from_starts(Problem(model, table), settings, None, FURTHER_STARTS, seed, Pool(workers))


def _rivals(
    model: Mixture, table: Observations, known: list[PointFit], seed: int, workers: int | None
) -> Selection | None:
    k = model.n_components
    sizes = range(max(k - 1, len(table.recipe.classes), 1), min(k + 1, MAX_COMPONENTS) + 1)
    with suppress(FitError):
        known = known or [point_fit(model, table, workers=workers, random_seed=seed)]
        return select(
            table, None, sizes, kind=model.family.kind, known=known, workers=workers, random_seed=seed
        )
    return None


def _bic_by_transitions(fit: Fit, selection: Selection | None) -> pd.Series | None:
    """The fit's own components under each kind: from the `selection` if it has them, and else refitted."""
    if fit.table.recipe.order is None or fit.model.n_components == 1:
        return None
    family, k, bic = fit.model.family, fit.model.n_components, {}
    for kind in TRANSITIONS:
        name = family.label, k, kind
        found = selection.fits.get(name) if selection and name not in selection._screened else None
        if not (isinstance(found, PointFit) and found.n_rows == len(fit.table)):
            start = {"weights": fit.weights} | fit.params
            try:
                found = point_fit(Mixture(family, k, transitions=kind), fit.table, init=start, random_seed=0)
            except FitError:
                return None
        bic[kind] = found.bic
    return pd.Series(bic)


def covariate_gains(fit: Fit, workers: int | None = None) -> pd.DataFrame | None:
    """How far each covariate lowers EM's BIC: against constant weights, and against all the others."""
    covariates = fit.table.recipe.covariates
    if not covariates or fit.model.n_components == 1:
        return None
    without = {
        covariate: tuple(other for other in covariates if other != covariate) for covariate in covariates
    }
    subsets = {(), covariates, *without.values(), *((covariate,) for covariate in covariates)}
    try:
        bic = {subset: _bic_with(fit, subset, workers) for subset in subsets}
    except FitError:
        return None
    gains = {
        covariate.name: [bic[()] - bic[covariate,], bic[without[covariate]] - bic[covariates]]
        for covariate in covariates
    }
    return pd.DataFrame.from_dict(gains, "index", columns=["alone", "beside_others"])


def _bic_with(fit: Fit, covariates: tuple[Covariate, ...], workers: int | None) -> float:
    recipe = replace(fit.table.recipe, covariates=covariates)
    table = fit.table._with(recipe=recipe, design=recipe.design(covariates_of(fit.table)))
    start = {"weights": fit.weights} | fit._estimate.components
    bic = point_fit(fit.model, table, init=start, random_seed=fit.random_seed).bic
    if not covariates:  # or a covariate could take the credit for a better optimum
        with suppress(FitError):
            bic = min(bic, point_fit(fit.model, table, workers=workers, random_seed=fit.random_seed).bic)
    return bic
