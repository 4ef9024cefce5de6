"""The answer to "how many clusters?", in words."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.tally import assigned_weights
from ..display import count, joined_with_and
from ..errors import listing
from ..families.base import Family
from ..families.product import TIMES
from ..results.base import Fit
from .dips import pairs_without_dip
from .families import elliptical_of

NEAR_TIE = 3  # odds under which a lead is barely worth a mention, on Kass and Raftery's scale
# The share of a cluster's rows that must lie in a cluster of another fit for it to be called a part of that.
_MOST = 0.75
_PAIRS_NAMED = 4
LINKINGS = {
    "persistent": "persistent labels",
    "full": "a full matrix of transitions",
    "none": "independent rows",
}


def short_label(label: str) -> str:
    """A family's label without the lists of its powers and origins, which are as long as the table is wide."""
    return re.sub(r"powers=\(.*?\)(, (origins|ceilings)=\(.*?\))*", "Box-Cox", label)


def model_name(label: str) -> str:
    """A family's label for a sentence, such as ``gaussian (VVE, Box-Cox)``."""
    names = re.sub(r"matrix='(\w+)'", r"\1", short_label(label)).split(TIMES)
    return TIMES.join(name.replace("(", " (", 1) for name in names)


def linking(row: pd.Series) -> str:
    """What follows the name of the model in a `row` of a selection's table, if its rows are ordered."""
    if "transitions" not in row or row["n_components"] == 1:
        return ""
    return f" and {LINKINGS[row['transitions']]}"


def _described(row: pd.Series) -> str:
    """Name the model in a `row` of a selection's table, with its size and any transitions."""
    return f"{model_name(row['family'])} with {count(row['n_components'], 'component')}{linking(row)}"


def on_the_winner(row: pd.Series, criterion: str) -> str:
    """Say that the model in this `row` of the table is the best by the `criterion`."""
    name = f"the {criterion}" if criterion in ("score", "evidence") else criterion.upper()
    return f"By {name} the best model is {_described(row)}."


def on_a_lead(winner: pd.Series, row: pd.Series, lead: float, decisive: bool) -> str:
    """Say how far the `winner` leads the model in another `row` of the table."""
    rival = "the same with other powers" if _described(row) == _described(winner) else _described(row)
    ending = "." if decisive else ", which is too little to decide between the two models."
    return f"It leads {rival} by {lead:,.1f}{ending}"


def on_an_unranked(row: pd.Series) -> str:
    """Say why the winner's family has no rank with the number of components in this `row` of the table."""
    return f"With {row['n_components']} components it could not be ranked. {row['problem']}"


def on_the_shown(n_shown: int, n_models: int) -> str:
    """Say that only the top of a long table is printed."""
    return f"These are the best {n_shown} of {n_models} models, and the best of each K. `table` has all."


def footnotes(table: pd.DataFrame) -> list[str]:
    """Explain a hit rate of 0, and each problem of a model, in a printed `table` that is indexed by family and K."""
    notes = []
    if "hit_rate" in table and (table["hit_rate"] == 0).any():
        notes.append("A hit rate of 0 means that the search reached that optimum only by rearranging others.")
    # The verdict has the winner's problem.
    notes += [f"{family}, K = {k}: {why}" for (family, k), why in table["problem"].iloc[1:].items() if why]
    if "high_pareto_k" in table:
        notes += [
            f"{family}, K = {k}: LOO is unreliable (high Pareto k) in rows {listing(rows)}."
            for (family, k), rows in table["high_pareto_k"].dropna().items()
            if rows
        ]
    return notes


def on_structure(family: Family) -> str:
    """What ``tied`` or ``diagonal`` matrices are. The family's own remarks explain every other code."""
    own = elliptical_of(family)
    if own is None or own.matrix not in ("tied", "diagonal"):
        return ""
    return f"The matrices are {own.matrix}: {own.structure.words}."


def on_sizes(best: Fit, rivals: list[Fit], tied: list[int]) -> list[str]:
    """The number of clusters, the range of its `rivals`, how one of those differs, and the sizes `tied` with it."""
    k, clusters = best.model.n_components, count(best.model.n_components, "cluster")
    if not rivals:
        return [f"{clusters}."]
    if len(rivals) == 1:
        words = [
            f"{clusters}; {rivals[0].model.n_components} is also possible, and {_change(best, rivals[0])}."
        ]
    else:
        words = [
            f"{clusters}, but anything from {span([k, *(rival.model.n_components for rival in rivals)])} is possible.",
            on_the_simplest(best, rivals),
        ]
    if tied:
        words.append(
            f"This is a near tie: the data do not decide between {joined_with_and(sorted([k, *tied]))} clusters."
        )
    return words


def on_the_simplest(best: Fit, rivals: list[Fit]) -> str:
    """How the rival with the fewest clusters differs from the `best`."""
    simplest = min(rivals, key=lambda rival: rival.model.n_components)
    if simplest.model.n_components == 1:
        return "At the simplest, the rows are all one group."
    return f"With {count(simplest.model.n_components, 'cluster')}, the model {_change(best, simplest)}."


def chance(probability: float) -> str:
    """A probability in two decimals, which never claims to be certain."""
    return "over 0.99" if probability > 0.99 else "under 0.01" if probability < 0.01 else f"{probability:.2f}"


def span(sizes: list[int]) -> str:
    """``3 to 6``."""
    return f"{min(sizes)} to {max(sizes)}"


def on_probabilities(probabilities: pd.Series, sizes: list[int]) -> str:
    """The probabilities of these numbers of clusters, if there are several."""
    shares = [f"{chance(probabilities[k])} for {k}" for k in sorted(sizes)]
    return f"The probabilities are {joined_with_and(shares)}." if len(sizes) > 1 else ""


def on_the_largest(k: int, rivals: list[int], largest: int) -> str:
    """A warning if the best size `k`, or one of its `rivals`, is the `largest` that was tried."""
    if k == largest:
        return (
            f"{k} is the most components tried, and the family keeps gaining from more. So these components need not "
            "be kinds: some may only mend the shape of others."
        )
    return f"No more than {largest} were tried." if largest in rivals else ""


def on_dips(fit: Fit) -> str:
    """Which clusters have no dip in density between them."""
    pairs = [_clusters(fit, pair) for pair in pairs_without_dip(fit)]
    if not pairs:
        return ""
    if len(pairs) > _PAIRS_NAMED:
        pairs[_PAIRS_NAMED:] = [f"the clusters of {count(len(pairs) - _PAIRS_NAMED, 'more pair')}"]
    return (
        f"There is no dip in density between {', or between '.join(pairs)}, so "
        f"{'they' if len(pairs) == 1 else 'each pair'} may be one group, which bm.merge_tree would join."
    )


def shared_rows(one: Fit, other: Fit) -> Array:
    """How many rows each cluster of `one` shares with each of the `other`, (n_components, n_components)."""
    shared = np.zeros((one.model.n_components, other.model.n_components))
    np.add.at(shared, (one.labels, other.labels), assigned_weights(one.table))
    return shared


def _change(best: Fit, rival: Fit) -> str:
    """What the `rival` would do to the clusters of the `best`."""
    shared = shared_rows(best, rival)
    holds = shared > _MOST * shared.sum(axis=0)  # a cluster of the best holds one of the rival
    lies_in = shared > _MOST * shared.sum(axis=1, keepdims=True)
    split = np.flatnonzero(holds.sum(axis=1) > 1)
    joined = [np.flatnonzero(column) for column in lies_in.T if column.sum() > 1]
    explained = (holds & lies_in).any(axis=1) | (holds.sum(axis=1) > 1) | (lies_in @ lies_in.sum(axis=0) > 1)
    regrouped = np.flatnonzero(~explained & shared.any(axis=1))
    changes = [f"split {_clusters(best, split)}"] if len(split) else []
    changes += [f"join {_clusters(best, group)}" for group in joined]
    changes += [f"regroup the rows of {_clusters(best, regrouped)}"] if len(regrouped) else []
    return f"would {joined_with_and(changes) or 'leave most rows of each cluster together'}"


def _clusters(fit: Fit, numbers: Iterable[int]) -> str:
    names = [fit.component_names[k] for k in numbers]
    return f"cluster{'s' if len(names) > 1 else ''} {joined_with_and(names)}"
