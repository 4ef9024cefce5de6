"""`select`, which fits the models that were asked for, or searches for them, and ranks them."""

import warnings
from collections.abc import Iterable
from functools import partial

from ..arrays import Seed
from ..data.checks import check_table
from ..data.kinds import GivenKind
from ..data.observations import Observations
from ..display import progress, stage
from ..effort import FIRST_MOST_COMPONENTS, LAST_MOST_COMPONENTS
from ..errors import ConvergenceWarning, DataError, FitError, one_of, settle_seed, warn, whole_number
from ..families.base import Family
from ..interrupts import interruptible
from ..mixing.choosing import TRANSITIONS
from ..model.mixture import MAX_COMPONENTS, Mixture, transitions_for
from ..parallel import Client, Pool, cores, one_blas_thread, using_cores
from ..point_methods import fit
from ..precompiling import compiling_ahead
from ..results.base import Fit
from ..results.point import PointFit
from ..results.sequences import NO_FORECAST
from .candidates import Candidates, model_of
from .families import rows_and_families
from .finishing import Finisher
from .model_search import ModelSearch
from .posterior_ranking import best_of_each_size, evidence_notes, posterior_for
from .ranking import SAMPLED, Outcomes, measures_of, named_fits, ranked_table
from .result import Selection
from .standings import Standings

CRITERIA = ("score", "bic", "aic", "icl", *SAMPLED)


@interruptible
def select(
    data: object,
    families: Family | str | Iterable[Family | str] | None = None,
    n_components: int | Iterable[int] | None = None,
    *,
    kind: GivenKind | None = None,
    transitions: str | Iterable[str] | None = None,
    criterion: str | None = None,
    n_init: int | None = None,
    known: Iterable[Fit] = (),
    workers: int | None = None,
    client: Client | None = None,
    random_seed: Seed = None,
) -> Selection:
    """Rank families and numbers of components.

    Parameters
    ----------
    data : Observations, DataFrame or array of shape (n_rows, n_columns)
    families : Family, str or sequence of them, optional
        All for one kind of data, each fitted exactly as it is given. By default, every family of `kind` and
        every structure of its matrices, with powers for skewed columns. A criterion that needs a posterior then
        ranks the best by BIC for each K.
    n_components : int or sequence of int, optional
        The numbers to try. By default 1 to 5, and on up to 12: until three in a row are clearly worse than the best or,
        with `families`, while the best is the largest.
    kind : {"compositional", "continuous", "counts", "categorical", "events"} or mapping, optional
        Needed if `families` is not given, unless the rows have a near-constant sum or hold only text, booleans and
        pandas categories. A mapping from kinds to columns asks for a `Product` on those columns alone.
    transitions : str or sequence of str, optional
        For ordered rows, the kinds to try: by default ``"persistent"``, ``"full"`` and ``"none"``. If `families` is
        not given, the search starts with the first kind, and tries the best model for each K under the others.
    criterion : {"bic", "aic", "icl", "loo", "evidence"}, optional
        By default models are ranked by their ``score``, BIC + 6 K: each further component must earn odds of 20 to 1.
        ``"loo"`` and ``"evidence"`` need a posterior for each model; the others use EM.
    n_init, workers, client, random_seed
        As for `fit`. Workers and the client share out the models, or the starts of the default search.
    known : sequence of fits, optional
        Fits of these rows by EM, which join the table and are not searched again.

    Returns
    -------
    Selection
    """
    criterion = "score" if criterion is None else criterion
    one_of("criterion", criterion, CRITERIA)
    (table, chosen), seed = rows_and_families(data, families, kind), settle_seed(random_seed)
    sizes, further = _sizes(n_components, len(table.recipe.classes), criterion)
    if n_init is not None:
        whole_number("n_init", n_init)
    table = check_table(table, chosen[0].kind)
    # A posterior's chains already use the cores, and each new process would compile again.
    pool = Pool(workers, client, patient=criterion in SAMPLED)
    kinds = _kinds_of_transitions(transitions, table, chosen[0])
    done = {_candidate_of(given): given for given in _checked_known(known, table) if criterion not in SAMPLED}
    found: Outcomes = dict(done)
    cheap: set[Mixture] = set()
    if families is None:
        measure = "bic" if criterion in SAMPLED else criterion
        standings = Standings(measure, float(table.counted.sum()), workers or cores())
        partitions = [given.memberships.T for given in done.values()]
        scores = {model: measures_of(given)[measure] for model, given in done.items()}
        candidates = Candidates(table, chosen)
        with (
            stage("Models"),
            one_blas_thread(),
            using_cores(workers),
            compiling_ahead(candidates.kernels, workers),
        ):
            search = ModelSearch(candidates, standings, sizes, further, kinds, partitions, seed)
            finisher = Finisher(search, scores, n_init, seed, Pool(workers, client))
            found = {**done, **finisher.run(), **done}
        cheap = found.keys() - finisher.searched - done.keys()
    if families is None and criterion in SAMPLED:
        inits = best_of_each_size(found)
        with progress("Posteriors", len(inits)) as bar:
            sampler = partial(_fit_model, table, criterion, n_init, seed, inits=inits)
            found = dict(zip(inits, pool.map(sampler, list(inits), bar)))
    elif families is not None:
        for batch in (sizes, *([k] for k in further)):
            if (
                found
                and batch != sizes
                and ranked_table(found, criterion)["n_components"].iloc[0] < batch[0] - 1
            ):
                break
            every = (model_of(family, k, linking) for k in batch for family in chosen for linking in kinds)
            keys = [model for model in dict.fromkeys(every) if model not in found]
            with progress("Models", len(keys)) as bar:
                found |= dict(
                    zip(keys, pool.map(partial(_fit_model, table, criterion, n_init, seed), keys, bar))
                )
    grid = ranked_table(found, criterion, cheap)
    notes = evidence_notes(grid) if criterion == "evidence" else ()
    notes += (NO_FORECAST,) if criterion == "loo" and table.recipe.order else ()
    result = Selection(grid, named_fits(found, grid), criterion, notes)
    if grid["problem"].iloc[0]:
        warn(f"The best model has a problem. {grid['problem'].iloc[0]}", ConvergenceWarning)
    return result


def _kinds_of_transitions(given: str | Iterable[str] | None, table: Observations, family: Family) -> list:
    """List the kinds of transitions to try. Rows that have no order have only None."""
    kinds = list(TRANSITIONS if given is None else [given] if isinstance(given, str) else given)
    for kind in [] if given is None else kinds or [""]:
        transitions_for(Mixture(family, 2, transitions=kind), table.recipe)  # or says why not
    return list(dict.fromkeys(kinds)) if table.recipe.order else [None]


def _candidate_of(fitted: Fit) -> Mixture:
    """The candidate that a fit stands for, whatever its names and its prior on the weights."""
    recipe = fitted.table.recipe
    return model_of(
        fitted.model.family, fitted.model.n_components, recipe.transitions if recipe.order else None
    )


def _checked_known(known: Iterable[Fit], table: Observations) -> list[PointFit]:
    """Keep the known fits that are by EM, and refuse any of other rows, whose criteria could not be compared."""
    by_em = [given for given in known if isinstance(given, PointFit) and given.method == "em"]
    for given in by_em:
        if given.model.family.kind != table.kind:
            raise DataError(
                f"The fit in known is for {given.model.family.kind} data, and cannot be ranked with families for "
                f"{table.kind} data. Leave it out."
            )
        given.require_rows(table, "known")
    return by_em


def _sizes(given: int | Iterable[int] | None, n_classes: int, criterion: str) -> tuple[list[int], list[int]]:
    """The numbers of components to try, and those to go on to while the best is the largest."""
    if given is None:
        if n_classes > MAX_COMPONENTS:
            raise DataError(
                f"The known labels name {n_classes} classes, and the limit is {MAX_COMPONENTS} components. "
                "Merge some classes, or check that the column is no ID."
            )
        least = max(n_classes, 1)
        first = list(range(least, min(least + FIRST_MOST_COMPONENTS, MAX_COMPONENTS + 1)))
        return first, [] if criterion in SAMPLED else list(range(first[-1] + 1, LAST_MOST_COMPONENTS + 1))
    sizes = sorted(
        {
            whole_number("n_components", k, 1, MAX_COMPONENTS)
            for k in (given if isinstance(given, Iterable) else [given])
        }
    )
    if not sizes:
        raise DataError("n_components is empty. Give the numbers of components to try.")
    return sizes, []


def _fit_model(
    table: Observations,
    criterion: str,
    n_init: int | None,
    seed: int,
    model: Mixture,
    inits: dict[Mixture, PointFit | str] | None = None,
) -> Fit | str:
    """The model's fit, or why it has none. A posterior starts from the model's fit in `inits`."""
    try:
        # The table says so instead.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if criterion not in SAMPLED:
                return fit(model, table, n_init=n_init, random_seed=seed)
            init = inits[model] if inits else None
            start = init if isinstance(init, PointFit) else None
            return posterior_for(criterion, model, table, start, seed)
    except (DataError, FitError) as error:
        return str(error)
