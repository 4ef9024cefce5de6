"""Which family, and how many components."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..arrays import Seed
from ..data.checks import KINDS, check_table, infer_kind
from ..data.observations import Observations, as_observations
from ..display import Printable, Section, count, progress, stage
from ..effort import FIRST_MOST_COMPONENTS, LAST_MOST_COMPONENTS
from ..em.optima import SAME_HEIGHT
from ..errors import ConvergenceWarning, DataError, FitError, listing, one_of, settle_seed, warn, whole_number
from ..families.base import Family, names_for
from ..interrupts import interruptible
from ..mixing.choosing import TRANSITIONS
from ..model.mixture import MAX_COMPONENTS, Mixture, as_family, transitions_for
from ..parallel import Client, Pool, one_blas_thread
from ..point_methods import fit
from ..results.base import Fit
from ..results.point import PointFit
from ..results.sequences import NO_FORECAST
from . import words as say
from .candidates import Candidates, model_of
from .finishing import Finisher
from .merging import relative_entropy, row_weights
from .model_search import ModelSearch
from .posterior_ranking import best_of_each_size, evidence_notes, posterior_for
from .ranking import SAMPLED, ModelName, Outcomes, measures_of, named_fits, ranked_table
from .size_probabilities import resampled_probabilities, supported
from .standings import CLOSE, Standings

CRITERIA = ("score", "bic", "aic", "icl", *SAMPLED)
_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Printable):
    """A grid of models, best first.

    Attributes
    ----------
    table : DataFrame
        A row for each family and number of components. ``search`` says whether a model had the ``"full"`` search,
        was finished from a few ``"cheap"`` starts, or was only ``"screened"``, so that its fit would score at least as
        well. The best model of each size is never that. ``hit_rate`` is the share of a full search's independent starts
        that found the best optimum, and ``problem`` says why a model has no fit or cannot be trusted. For ordered rows
        there is a row for each kind of ``transitions`` too.
    fits : mapping from (family, n_components) to fit
        A model that was only screened gets the full search when it is first asked for. For ordered rows each is the
        best of its transitions, and (family, n_components, transitions) gives the others.
    criterion : str
    notes : tuple of str
        What else the criterion has to say.
    """

    table: pd.DataFrame
    fits: Mapping[ModelName, Fit]
    criterion: str
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> Any:
        """The fit in the first row of `table`."""
        return self.fits[self.table["family"].iloc[0], self.table["n_components"].iloc[0]]

    @property
    def measure(self) -> str:
        """The column of `table` by which the models are ranked."""
        return SAMPLED.get(self.criterion, self.criterion)

    @property
    def _leaders(self) -> pd.DataFrame:
        """The rows of `table` with the best model of each K, best first, and the `log_odds` against each."""
        leaders = self.table.dropna(subset=self.measure).drop_duplicates("n_components")
        behind = (leaders[self.measure] - leaders[self.measure].iloc[0]).abs()
        log_odds = behind if self.criterion in SAMPLED else behind / 2
        return leaders.assign(log_odds=log_odds).set_index("n_components").rename_axis("K")

    @property
    def _is_screened(self) -> pd.Series:
        return self.table.get("search", pd.Series("", self.table.index)) == "screened"

    @cached_property
    def _screened(self) -> set[tuple]:
        """The whole names of the models that were only screened, whose fits would take a search."""
        names = self.table.filter(["family", "n_components", "transitions"])
        return set(names[self._is_screened].itertuples(index=False, name=None))

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """The best model for each number of components that could be ranked, indexed by K.

        It has the ``family``, the `measure`, its ``probability`` among these models, and the relative ``entropy`` of
        the memberships, which is 1 if every label is certain and NaN for one component. The probability is averaged
        over resamplings of the rows, so that it allows for a family that is only roughly right. By the evidence, it is
        the exact one.
        """
        leaders = self._leaders.sort_index()
        fits, log_odds = (
            [self.fits[family, k] for k, family in leaders["family"].items()],
            -leaders["log_odds"],
        )
        exact = self.criterion == "evidence"
        return leaders.filter(["family", "transitions", self.measure]).assign(
            probability=softmax(log_odds) if exact else resampled_probabilities(fits, log_odds.to_numpy()),
            entropy=[relative_entropy(fitted.memberships, row_weights(fitted)) for fitted in fits],
        )

    def _on_sizes(self) -> list[str]:
        """Sentences on the number of clusters, and the others that the rows support."""
        k, probabilities, others = (
            self.best.model.n_components,
            self.by_size["probability"],
            self._leaders.iloc[1:],
        )
        possible = pd.Series(others.index.isin(supported(probabilities)), others.index)
        tied = probabilities[others.index] * say.NEAR_TIE > probabilities[k]
        if self.criterion == "loo":  # ArviZ's table gives these errors, and the words should agree with it
            possible |= others["log_odds"] < 2 * others["dse"]
            tied |= others["log_odds"] < others["dse"]
        rivals = [self.fits[family, size] for size, family in others["family"][possible | tied].items()]
        words = say.on_sizes(self.best, rivals, list(others.index[tied]))
        if self.criterion not in SAMPLED:
            words.append(say.on_probabilities(probabilities, [k, *others.index[possible | tied]]))
        tried = self.table["n_components"]
        if tried.max() > tried.min():
            words.append(say.on_the_largest(k, [rival.model.n_components for rival in rivals], tried.max()))
        return words

    @property
    def leads(self) -> list[str]:
        """Sentences on how far the winner leads the runner-up, and the best with another number of components."""
        ranked, words = self.table[~self._is_screened].dropna(subset=self.measure), []
        first = ranked.iloc[0]
        other_k = ranked["n_components"] != first.n_components
        # Structures can be one model under two names, as "tied" and "full" are with one component.
        rivals = ranked[other_k | ((ranked[self.measure] - first[self.measure]).abs() > SAME_HEIGHT)]
        for _, second in ranked.loc[rivals.index[:1].union(ranked.index[other_k][:1])].iterrows():
            lead, enough = abs(second[self.measure] - first[self.measure]), CLOSE
            if self.criterion == "loo":
                enough = max(4, 2 * second["dse"])
            elif self.criterion == "evidence":
                enough = np.log(say.NEAR_TIE)  # a probability follows, so only a near tie is called one
            ending = ", which is too little to decide between the two models." if lead < enough else "."
            size = count(second.n_components, "component")
            name = f"{say.model_name(second.family)} with {size}{say.linking(second)}"
            words.append(f"It leads {name} by {lead:,.1f}{ending}")
        return words

    @cached_property
    def verdict(self) -> str:
        """How many clusters there are, what else is possible, and the winning model, in plain words."""
        ranked = self.table.dropna(subset=self.measure)
        first = ranked.iloc[0]
        name = f"the {self.criterion}" if self.criterion in ("score", "evidence") else self.criterion.upper()
        model = f"{say.model_name(first.family)} with {count(first.n_components, 'component')}{say.linking(first)}"
        words = [*self._on_sizes(), say.on_dips(self.best), f"By {name} the best model is {model}."]
        words += [*self.leads, say.on_structure(self.best.model.family)]
        words += [
            first.problem,
            *self.best.model.family.remarks(self.best.params),
            *self.best.model.family.notes(self.best.table.columns),
            *getattr(self.best, "remarks", ()),
        ]
        unfitted = self.table.drop(ranked.index)
        larger = unfitted[
            (unfitted["n_components"] > first.n_components) & (unfitted["family"] == first.family)
        ]
        for _, candidate in larger.head(1).iterrows():
            words.append(
                f"With {candidate.n_components} components it could not be ranked. {candidate.problem}"
            )
        return " ".join(filter(None, [*words, *self.notes]))

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        table, more = self.table, []
        if len(table) > 3 * _SHOWN:
            leading = (table.index < _SHOWN) | ~table["n_components"].duplicated()
            more = [
                f"These are the best {_SHOWN} of {len(table)} models, and the best of each K. `table` has all."
            ]
            table = table[leading]
        table = table.assign(family=table["family"].map(say.short_label))
        table = table.set_index(["family", "n_components"]).rename_axis(["family", "K"])
        problems = [
            f"{family}, K = {k}: {why}" for (family, k), why in table["problem"].iloc[1:].items() if why
        ]
        if "high_pareto_k" in table:
            high = [
                (position, rows) for position, rows in table.pop("high_pareto_k").dropna().items() if rows
            ]
            problems += [
                f"{f}, K = {k}: LOO is unreliable (high Pareto k) in rows {listing(r)}." for (f, k), r in high
            ]
        if "hit_rate" in table and (table["hit_rate"] == 0).any():
            more.append(
                "A hit rate of 0 means that the search reached that optimum only by rearranging others."
            )
        shown = table.drop(columns=["problem", "converged"], errors="ignore").dropna(how="all")
        by_size = self.by_size.assign(family=self.by_size["family"].map(say.short_label))
        by_size = by_size.round({"probability": 3, "entropy": 3})
        return [" ".join([self.verdict, *self.best.table.notes]), by_size, shown, *more, *problems]


@interruptible
def select(
    data: object,
    families: Family | str | Iterable[Family | str] | None = None,
    n_components: int | Iterable[int] | None = None,
    *,
    kind: str | None = None,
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
    kind : {"compositional", "continuous", "counts"}, optional
        Needed if `families` is not given, unless the rows have a near-constant sum.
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
    table, seed = as_observations(data), settle_seed(random_seed)
    chosen = families_for(table, families, kind)
    sizes, further = _sizes(n_components, len(table.recipe.classes), criterion)
    if n_init is not None:
        whole_number("n_init", n_init)
    table = check_table(table, chosen[0].kind)
    # A posterior's chains already use the cores, and each new process would compile again.
    pool = Pool(workers, client, patient=criterion in SAMPLED)
    kinds = _kinds_of_transitions(transitions, table, chosen[0])
    done = {candidate_of(given): given for given in _checked_known(known, table) if criterion not in SAMPLED}
    found: Outcomes = dict(done)
    cheap: set[Mixture] = set()
    if families is None:
        measure = "bic" if criterion in SAMPLED else criterion
        standings = Standings(measure, float(table.counted.sum()), Pool(workers))
        partitions = [given.memberships.T for given in done.values()]
        scores = {model: measures_of(given)[measure] for model, given in done.items()}
        with stage("Models"), one_blas_thread():
            search = ModelSearch(
                Candidates(table, chosen), standings, sizes, further, kinds, partitions, seed
            )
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
    """Those to try. Rows that have no order have only None."""
    kinds = list(TRANSITIONS if given is None else [given] if isinstance(given, str) else given)
    for kind in [] if given is None else kinds or [""]:
        transitions_for(Mixture(family, 2, transitions=kind), table.recipe)  # or says why not
    return list(dict.fromkeys(kinds)) if table.recipe.order else [None]


def candidate_of(fitted: Fit) -> Mixture:
    """The candidate that a fit stands for, whatever its names and its prior on the weights."""
    recipe = fitted.table.recipe
    return model_of(
        fitted.model.family, fitted.model.n_components, recipe.transitions if recipe.order else None
    )


def _checked_known(known: Iterable[Fit], table: Observations) -> list[PointFit]:
    """Those of the fits that are by EM. Their criteria can be compared only if they are of these same rows."""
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


def families_for(
    table: Observations, families: Family | str | Iterable[Family | str] | None, kind: str | None
) -> list[Family]:
    """Those given, or else all for the kind of data."""
    if kind is not None:
        one_of("kind", kind, KINDS)
    if families is None:
        kind = kind or infer_kind(table)
        families = names_for(kind)
    given = [as_family(f) for f in ([families] if isinstance(families, str | Family) else families)]
    if not given:
        raise DataError("families is empty. Name at least one.")
    kinds = {family.kind for family in given} | ({kind} if kind else set())
    if len(kinds) > 1:
        raise DataError(
            f"Families for {' and '.join(sorted(kinds))} data cannot be ranked together: their densities are "
            "on different scales. Decide what kind of data this is, and give families of that kind."
        )
    return list({family.label: family for family in given}.values())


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
