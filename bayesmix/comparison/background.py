"""The further fits that put a comparison in context. The report shows them, and fits nothing itself."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from ..checks.bootstrap import bootstrap
from ..checks.predictive import PredictiveCheck, predictive_check
from ..checks.starts import StartSensitivity, start_sensitivity
from ..data.known import Covariate
from ..data.new_rows import covariates_of
from ..effort import FURTHER_STARTS
from ..errors import FitError
from ..mixing.choosing import TRANSITIONS
from ..model.mixture import MAX_COMPONENTS, Mixture
from ..point_methods import fit as point_fit
from ..results.base import Fit
from ..results.point import PointFit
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


def background(
    comparison: Comparison, starts: StartSensitivity | None, selection: Selection | None, workers: int | None
) -> Background:
    """Run whatever has not been given."""
    fit = comparison.fits[comparison.reference]
    selection = selection or _rivals(comparison, workers)
    return Background(
        starts or _starts(comparison, workers),
        selection,
        covariate_gains(fit, workers),
        predictive_check(comparison.posterior) if comparison.posterior else None,
        transitions=_bic_by_transitions(fit, selection),
    )


def with_bootstrap(comparison: Comparison, workers: int | None) -> Comparison:
    """The comparison, with a bootstrap of its leading point fit if it has none and one can be made."""
    name = comparison.leading_point_fit
    if comparison.bootstrap is not None or name is None:
        return comparison
    fit = comparison.point_fits[name]
    try:
        return replace(comparison, bootstrap=bootstrap(fit, workers=workers, random_seed=fit.random_seed))
    except FitError:
        return comparison


def _starts(comparison: Comparison, workers: int | None) -> StartSensitivity | None:
    fit = comparison.fits[comparison.reference]
    methods = [
        compared.method if isinstance(compared, PointFit) else "em" for compared in comparison.fits.values()
    ]
    try:
        return start_sensitivity(
            fit.model,
            fit.table,
            methods,
            n_init=FURTHER_STARTS,
            posterior=comparison.posterior,
            workers=workers,
            # The fit's own seed would repeat its starts, and confirm nothing.
            random_seed=fit.random_seed + 1,
        )
    except FitError:
        return None


def _rivals(comparison: Comparison, workers: int | None) -> Selection | None:
    fit = comparison.fits[comparison.reference]
    k, seed = fit.model.n_components, fit.random_seed
    sizes = range(max(k - 1, len(fit.table.recipe.classes), 1), min(k + 1, MAX_COMPONENTS) + 1)
    known = [
        point_fit
        for point_fit in comparison.point_fits.values()
        if point_fit.model == fit.model and point_fit.method == "em"
    ]
    try:
        known = known or [point_fit(fit.model, fit.table, workers=workers, random_seed=seed)]
        return select(
            fit.table, None, sizes, kind=fit.model.family.kind, known=known, workers=workers, random_seed=seed
        )
    except FitError:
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
