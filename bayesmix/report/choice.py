"""How many clusters there are, and whether another model is better."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..comparison.background import Background
from ..comparison.matching import same_rows
from ..comparison.result import Comparison
from ..display import count
from ..partitions.relabelling import match_components
from ..results.base import Fit
from ..selection import words as say
from ..selection.large_tables import on_its_subsample
from ..selection.merging import merge_tree
from ..selection.ranking import measures_of
from ..selection.result import Selection
from ..selection.size_probabilities import supported
from ..selection.standings import PER_COMPONENT
from .findings import CLEARLY, Advice, Finding


def _eligible(context: Background) -> Selection | None:
    """The selection, without the models that have more components than the posterior had a use for."""
    selection = context.selection
    if selection is None or context.most_components is None:
        return selection
    return replace(
        selection, table=selection.table[selection.table["n_components"] <= context.most_components]
    )


def _other_sizes(fit: Fit, selection: Selection | None) -> list[Fit]:
    """The best fit of each other size, best first."""
    if selection is None or fit.model.n_components not in selection._leaders.index:
        return []
    families = selection._leaders["family"].drop(fit.model.n_components)
    others = [on_its_subsample(selection.fits[family, k]) for k, family in families.items()]
    return [other for other in others if same_rows(other.table, fit.table)]


def _searching(fit: Fit, n_components: int) -> dict[str, object]:
    """The options of an analysis that searches all the families with this many components."""
    return {
        "kind": fit.model.family.kind,
        "family": None,
        "transitions": None,
        "n_components": int(n_components),
    }


def how_many(comparison: Comparison, context: Background) -> Finding:
    """The number of clusters, the others that the rows support, and what was transformed to find it."""
    question, fit = "How many clusters?", comparison.fits[comparison.reference]
    k, selection = fit.model.n_components, _eligible(context)
    others = _other_sizes(fit, selection)
    notes = list(filter(None, [say.on_dips(fit), *fit.model.family.notes(fit.table.columns)]))
    if context.most_components is not None:
        notes.insert(0, "A larger model scored better, but its posterior had no use for all its clusters.")
    if selection is None or not others:
        alone = [] if context.most_components else ["No other number was compared with it."]
        return Finding(question, str(k), [*alone, *notes])
    probabilities, sizes = (
        selection.by_size["probability"],
        [k, *(other.model.n_components for other in others)],
    )
    rivals = [other for other in others if other.model.n_components in supported(probabilities)]
    possible = [rival.model.n_components for rival in rivals]
    if rivals:
        sentences = [say.on_the_simplest(fit, rivals), say.on_probabilities(probabilities, [k, *possible])]
    else:
        sentences = [f"Among {say.span(sizes)} clusters, its probability is {say.chance(probabilities[k])}."]
    if selection.criterion != "evidence":
        sentences.append(
            "That is from resampling the rows, so it allows for a model that is only roughly right."
        )
    if selection.measure == "score":
        sentences.append(
            f"It includes prior odds of {np.exp(PER_COMPONENT / 2):.0f} to 1 against each further cluster, so "
            "groups that overlap may show as one."
        )
    sentences.append(
        f"The report's assignments.csv has the clusters for {sizes[1]} too, as rival_{sizes[1]}."
    )
    if context.most_components is None:
        sentences.append(say.on_the_largest(k, possible, max(sizes)))
    sentences = [*filter(None, sentences), *notes]
    if not rivals:
        return Finding(question, str(k), sentences)
    rival = int(probabilities[possible].idxmax())
    if probabilities[rival] > say.NEAR_TIE * probabilities[k]:
        advice = Advice(f"Unless you have a reason for {k}, analyse with {rival}", _searching(fit, rival))
        return Finding(question, f"{k} here, but the data favour {rival}", sentences, True, advice)
    is_tied = probabilities[rival] * say.NEAR_TIE > probabilities[k]
    if len(rivals) > 1:
        answer = f"{k}, but anything from {say.span([k, *possible])} is possible"
    else:
        answer = f"{k} or {rival}: the data do not decide" if is_tied else f"{k}, or possibly {rival}"
    advice = Advice(f"Report the range, or choose by what you know. For {rival}", _searching(fit, rival))
    return Finding(question, answer, sentences, is_tied, advice if is_tied else None)


def other_clusterings(comparison: Comparison, context: Background | None) -> pd.DataFrame:
    """Each row's cluster under the best other number of clusters, and its group at each cut of the merge tree."""
    fit, columns = comparison.fits[comparison.reference], {}
    for rival in _other_sizes(fit, _eligible(context) if context else None)[:1]:
        numbering = match_components(rival.memberships, fit.memberships * fit.table.counted[:, None])
        columns[f"rival_{rival.model.n_components}"] = numbering[rival.labels]
    tree = merge_tree(fit)
    for n_groups in range(fit.model.n_components - 1, 1, -1):
        columns[f"merged_{n_groups}"] = tree.labels(n_groups)
    return pd.DataFrame(columns, fit.table.index)


def _lead(fit: Fit, selection: Selection | None) -> tuple[pd.Series, float] | None:
    """The row of the model with the best score, and its lead over that of `fit`, if both have one."""
    if selection is None or "score" not in selection.table:
        return None
    table = selection.table.dropna(subset="score")
    entry = table[
        (table["family"] == fit.model.family.label) & (table["n_components"] == fit.model.n_components)
    ]
    if "transitions" in entry:
        entry = entry[entry["transitions"] == fit.table.recipe.transitions]
    if entry.empty:
        return None
    best, score = table.iloc[table["score"].argmin()], entry["score"].iloc[0]
    name = tuple(entry.filter(["family", "n_components", "transitions"]).iloc[0])
    if name in selection._screened:  # its score is only a bound
        score = measures_of(selection.fits[name])["score"]
    return best, max(score - best["score"], 0)


def better_model(comparison: Comparison, context: Background) -> Advice | None:
    """The advice to use another model, if one is clearly better."""
    fit = comparison.fits[comparison.reference]
    found = _lead(fit, _eligible(context))
    if found is None or found[1] <= CLEARLY:
        return None
    return Advice(
        "Analyse with the better model before you rely on these clusters",
        _searching(fit, found[0]["n_components"]),
    )


def rivals(comparison: Comparison, context: Background) -> Finding:
    """Whether another family, or another number of components, is clearly better."""
    question, selection = "Does another model fit clearly better?", _eligible(context)
    if selection is None or len(selection.table) == 1:
        return Finding(question, "Not checked", ["No other model was fitted."])
    fit = comparison.fits[comparison.reference]
    found = _lead(fit, selection)
    if found is None:
        return Finding(question, "See the ranking", [selection.verdict])
    best, lead = found
    tried = f"Of the {count(int(selection.table['score'].count()), 'model')} tried"
    if context.most_components is not None:
        tried += f" with up to {count(context.most_components, 'cluster')}"
    score = (
        f"The score weighs fit against complexity, and lower is better. It is BIC plus {PER_COMPONENT:g} for each "
        "cluster, since BIC alone tends to find too many."
    )
    if lead == 0:
        return Finding(question, "No", [f"{tried}, this one has the best score. {score}"])
    words = (
        f"{tried}, {say.model_name(best['family'])} with {count(best['n_components'], 'cluster')}{say.linking(best)} "
        f"has the best score. It leads this model by {lead:,.1f}, where over {CLEARLY} is a clear lead. {score}"
    )
    advice = better_model(comparison, context)
    return Finding(question, "Yes" if advice else "No", [words], advice is not None, advice)
