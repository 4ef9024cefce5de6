"""The stages of a whole analysis, from the rows to the findings."""

import warnings
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Seed
from ..comparison.aligning import compare
from ..comparison.background import Background, Checks
from ..comparison.onward import fit_after_em
from ..comparison.result import Comparison
from ..data.kinds import GivenKind
from ..data.observations import is_lazy
from ..display import count, stage
from ..em.methods import METHODS
from ..errors import ConvergenceWarning, DataError, FitError, SpareComponent, settle_seed, warn, whole_number
from ..interrupts import interruptible
from ..parallel import Pool, one_blas_thread, using_cores
from ..point_methods import fit
from ..posterior import sampler_kernels
from ..precompiling import compiling_ahead
from ..results.base import Fit
from ..results.point import PointFit
from ..second_process import SecondProcess
from ..selection.choosing import select
from ..selection.families import Families
from ..selection.large_tables import on_its_subsample, selected_on_all_rows
from ..selection.result import Selection
from .result import Analysis

POINT_METHODS = ("em", "cem", "dynamic")
_LEFT_EMPTY = "left one of them empty"


@dataclass(frozen=True)
class Request:
    """The options of `analyse`, checked."""

    kind: GivenKind | None
    family: Families
    n_components: int | list[int] | None
    truth: ArrayLike | None
    posterior: bool | str
    workers: int | None
    seed: int
    transitions: str | None = None

    def __post_init__(self) -> None:
        if self.posterior not in (True, False, "laplace"):
            raise DataError(f"posterior must be True, False or 'laplace', not {self.posterior!r}.")
        if self.workers is not None:
            whole_number("workers", self.workers)

    @property
    def options(self) -> dict[str, object]:
        """Those that decide the result, by their names in `analyse`."""
        given = {"kind": self.kind, "family": self.family, "n_components": self.n_components}
        return given | {
            "transitions": self.transitions,
            "posterior": None if self.posterior is True else self.posterior,
            "random_seed": self.seed,
        }


def analyse(
    data: object,
    *,
    kind: GivenKind | None = None,
    family: Families = None,
    n_components: int | Iterable[int] | None = None,
    transitions: str | None = None,
    truth: ArrayLike | None = None,
    posterior: bool | str = True,
    workers: int | None = None,
    random_seed: Seed = None,
) -> Analysis:
    """Choose a model, fit it by EM, the two hard methods and the posterior, and say what they show.

    If the posterior has no use for a component that the search chose, the best smaller model is analysed instead.
    An interrupt returns the stages that had ended.

    Parameters
    ----------
    data : Observations, DataFrame or array of shape (n_rows, n_columns), or a Dask collection
        A collection's model is chosen on a subsample and settled on all the rows. It gets EM and Laplace's posterior.
    kind : {"compositional", "continuous", "counts", "categorical", "events"} or mapping, optional
        Needed if `family` is not given, unless the rows have a near-constant sum or hold only text, booleans and
        pandas categories. A mapping from kinds to columns asks for a `Product` on those columns alone.
    family : Family, str or sequence of them, optional
        Each is fitted exactly as given. By default the families and their structures are searched.
    n_components : int or sequence of int, optional
        It fixes only the number of components. By default that is searched too.
    transitions : {"persistent", "full", "none"}, optional
        For ordered rows, as in `Mixture`. By default all three are tried.
    truth : array of shape (n_rows,), optional
        Known classes, against which the clusters are scored. They play no part in the fits.
    posterior : bool or "laplace"
        Whether to sample the posterior, or to approximate it.
    workers, random_seed
        As for `fit`.

    Returns
    -------
    Analysis
    """
    sizes = list(n_components) if isinstance(n_components, Iterable) else n_components
    families = list(family) if isinstance(family, Iterable) and not isinstance(family, str) else family
    request = Request(kind, families, sizes, truth, posterior, workers, settle_seed(random_seed), transitions)
    latest = None
    try:
        with SecondProcess(workers, [Checks.__module__]) as helper:
            remaining = stages(data, request, helper)
            while not (latest and latest.finished):
                latest = interruptible(next)(remaining)
    except KeyboardInterrupt:
        if latest is None:
            raise
        words = f"The analysis was interrupted. It holds {', '.join(latest.fits)}, but not all their checks."
        return replace(latest, notes=(*latest.notes, words))
    checks = latest.comparison.posterior and latest.comparison.posterior.diagnostics
    if checks and not checks.ok:
        warn(checks.verdict, ConvergenceWarning)
    return latest


def stages(data: object, request: Request, helper: SecondProcess) -> Iterator[Analysis]:
    """The analysis as it stands after each stage. The last is `finished`."""
    with compiling_ahead(sampler_kernels if request.posterior is True else list, request.workers):
        finished = yield from _stages(data, request, helper)
    yield finished


def _stages(data: object, request: Request, helper: SecondProcess) -> Generator[Analysis, None, Analysis]:
    choose = selected_on_all_rows if is_lazy(data) else select
    if is_lazy(data) and request.truth is not None:
        raise DataError(
            "truth needs a table in memory. Leave it out, and score the result of predict instead."
        )
    with stage("Choosing the model"):
        selection = choose(
            data,
            request.family,
            request.n_components,
            kind=request.kind,
            transitions=request.transitions,
            workers=request.workers,
            random_seed=request.seed,
        )
    by_em: PointFit = replace(selection.best, all_rows=False) if is_lazy(data) else selection.best
    notes: tuple[str, ...] = ()
    if is_lazy(data):
        notes = (
            f"The estimates are of all the rows. The findings count a sample of {len(selection.best.table):,}.",
        )
    searched = is_lazy(data) or (request.family is None and request.n_components is None)
    while True:
        smaller = _smaller_models(selection, by_em)
        for analysis in _by_point_methods(request, selection, by_em, notes):
            yield analysis
        checks = Checks(
            analysis.comparison,
            helper,
            request.workers,
            expected=bool(request.posterior),
            selection=selection if searched else None,
            resample=by_em.all_rows,
        )
        try:
            analysis = _with_posterior(analysis, data, request, not smaller.empty)
            reason = _spare_component(analysis)
        except SpareComponent:
            reason = _LEFT_EMPTY
        if smaller.empty or not reason:
            break
        helper.drop_jobs()
        larger, by_em = by_em, _searched(selection, smaller.iloc[0], request)
        notes = (
            *notes,
            f"The model with {larger.model.n_components} clusters scored better, but its posterior {reason}. So the "
            f"analysis stepped down to the best smaller model, which has {count(by_em.model.n_components, 'cluster')}.",
        )
    checks.begin_judging(analysis.comparison)
    yield analysis
    with stage("Resampling, and trying other starts and other models"):
        found = checks.background(analysis.comparison)
        comparison = checks.with_bootstrap(analysis.comparison)
    found = replace(found, most_components=analysis.background.most_components)
    return replace(analysis, comparison=comparison, background=found, finished=True)


def _by_point_methods(
    request: Request, selection: Selection, by_em: PointFit, notes: tuple[str, ...]
) -> Iterator[Analysis]:
    """The analysis by EM alone, and then with the hard methods."""
    fits: dict[str, Fit] = {"em": by_em}
    stepped_down = None if by_em.model == selection.best.model else by_em.model.n_components
    context = Background(None, selection, None, None, stepped_down)
    analysis = Analysis(
        selection,
        _compared(fits, request),
        dict(fits),
        context,
        request.options,
        notes,
        workers=request.workers,
    )
    yield analysis
    if not by_em.all_rows:
        return
    for method in POINT_METHODS[1:]:
        try:
            with stage(f"Fitting by {METHODS[method].title}"):
                fits[method] = fit_after_em(by_em, method, request.workers, request.seed)
        except FitError as error:
            notes = (*notes, f"There is no fit by {method}. {error}")
    yield replace(analysis, comparison=_compared(fits, request), fits=fits, notes=notes)


def _with_posterior(analysis: Analysis, data: object, request: Request, may_step_down: bool) -> Analysis:
    """The analysis with a posterior, if one is wanted and can be had. Raises SpareComponent."""
    if not request.posterior:
        return analysis
    by_em = analysis.fits["em"]
    assert isinstance(by_em, PointFit)
    try:
        # The findings say so instead, and this model may yet be replaced.
        with stage("The posterior"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fits = analysis.fits | {"posterior": _posterior(data, request, by_em, may_step_down)}
    except SpareComponent:
        raise
    except FitError as error:
        return replace(analysis, notes=(*analysis.notes, f"There is no posterior. {error}"))
    return replace(analysis, comparison=_compared(fits, request), fits=fits)


def _compared(fits: dict[str, Fit], request: Request) -> Comparison:
    return compare({name: on_its_subsample(found) for name, found in fits.items()}, request.truth)


def _posterior(data: object, request: Request, by_em: PointFit, may_step_down: bool) -> Fit:
    from ..posterior.samplers.sampling import Schedule, by_nuts, sample  # it brings in PyMC

    model, rows = by_em.model, by_em.table if by_em.all_rows else data
    if request.posterior == "laplace" or not by_em.all_rows:
        return sample(
            model, rows, method="laplace", init=by_em, workers=request.workers, random_seed=request.seed
        )
    with one_blas_thread(), using_cores(request.workers):
        schedule = Schedule(needs_every_component=may_step_down)
        return by_nuts(model, by_em.table, by_em, schedule, request.seed, Pool(request.workers))


def _smaller_models(selection: Selection, by_em: PointFit) -> pd.DataFrame:
    """The rows of the selection's table to which the analysis may step down."""
    ranked = selection.table.dropna(subset="score")
    return ranked[(ranked["n_components"] < by_em.model.n_components) & by_em.all_rows]


def _spare_component(analysis: Analysis) -> str:
    """What the posterior did, if it has no use for one of the components."""
    posterior = analysis.comparison.posterior
    if posterior is None:
        return ""
    if "indistinct" in posterior.diagnostics.trouble:
        return "could not tell two of them apart"
    return _LEFT_EMPTY if "empty" in posterior.diagnostics.trouble or not posterior._sizes.all() else ""


def _searched(selection: Selection, row: pd.Series, request: Request) -> PointFit:
    """EM's fit of the model in a `row` of the selection's table, after a full search."""
    found = selection.fits[row["family"], row["n_components"]]
    assert isinstance(found, PointFit)
    if row["search"] != "cheap":  # a model that was only screened has just had it
        return found
    searched = fit(found.model, found.table, workers=request.workers, random_seed=request.seed)
    return min(searched, found, key=lambda candidate: round(candidate.bic, 2))
