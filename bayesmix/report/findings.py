"""What a finding is, and whether the methods and the starts agree."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..checks.starts import StartSensitivity
from ..comparison.result import Comparison
from ..data.tally import members
from ..display import count
from ..em.methods import METHODS
from ..em.optima import SAME_OBJECTIVE
from ..partitions.agreement import adjusted_rand, confusion_matrix
from ..results.base import Fit
from ..results.point import PointFit

CLEARLY = 10  # a difference in BIC that is very strong evidence, by Kass and Raftery's scale
_ALIKE = 0.8  # the adjusted Rand index over which two clusterings are much the same


@dataclass(frozen=True)
class Advice:
    """What to do, and how: by a Python `expression` on the analysis, or by repeating it with these `changes`."""

    words: str
    changes: dict[str, object] = field(default_factory=dict)
    expression: str = ""

    def call(self, again: Callable[[dict[str, object]], str]) -> str:
        """What can be pasted. `again` gives the command or call for the changed options."""
        return self.expression or again(self.changes)


@dataclass(frozen=True)
class Finding:
    """A question, its answer in a word or two, and the sentences behind that."""

    question: str
    answer: str
    sentences: list[str]
    caution: bool = False
    advice: Advice | None = None

    def explanation(self, again: Callable[[dict[str, object]], str]) -> str:
        """The sentences, and then any advice."""
        advice = [f"{self.advice.words}: {self.advice.call(again)}"] if self.advice else []
        return " ".join([*self.sentences, *advice])


def fewer_clusters(fit: Fit, words: str) -> Advice | None:
    """The advice to drop a cluster, unless it is the only one or each is a known class."""
    smaller = fit.model.n_components - 1
    return (
        Advice(words, {"n_components": smaller}) if smaller >= max(len(fit.table.recipe.classes), 1) else None
    )


def agreement(comparison: Comparison) -> Finding:
    """Whether EM and the posterior give the same clusters, and then what the hard methods do."""
    question, reference = "Do the methods agree?", comparison.reference
    others = [name for name in comparison.fits if name != reference]
    if not others:
        return Finding(question, "Not compared", ["There is only one fit."])
    hard = [name for name, fit in comparison.point_fits.items() if name in others and fit.method != "em"]
    soft = [name for name in others if name not in hard]
    sentences = [f"{_difference(comparison, name)}." for name in soft]
    if hard:
        sentences.append(_on_hard_methods(comparison, hard))
    if not any(_moved(comparison, name).any() for name in soft or hard):
        return Finding(question, "Yes", sentences)
    if comparison.agreement.loc[soft or hard, reference].min() > _ALIKE:
        return Finding(question, "Mostly", sentences)
    if not soft:
        return Finding(question, "The hard methods differ", sentences)
    advice = Advice(
        "Rely on the rows on which they agree, and treat the others as undecided",
        expression="analysis.comparison.disagreements",
    )
    return Finding(question, "No", sentences, True, advice)


def _title(name: str) -> str:
    """What a sentence calls a fit: its method, unless the user has named it."""
    if name == "posterior":
        return "the posterior"
    return METHODS[name].title if name in METHODS else name


def _moved(comparison: Comparison, name: str) -> Array:
    """How many copies of each row (n_rows,) this fit puts in another cluster than the reference does."""
    labels = comparison.labels
    return comparison._frequencies * (labels[name] != labels[comparison.reference]).to_numpy()


def _difference(comparison: Comparison, name: str) -> str:
    moved, n_rows = int(_moved(comparison, name).sum()), int(comparison._frequencies.sum())
    pair = f"{_title(name)} and {_title(comparison.reference)}"
    if not moved:
        return f"The clusters of {pair} are the same for all {n_rows:,} rows"
    return f"The clusters of {pair} differ on {moved:,} of {n_rows:,} rows"


def _on_hard_methods(comparison: Comparison, hard: list[str]) -> str:
    reference = _title(comparison.reference)
    moved = {name: _moved(comparison, name) for name in hard}
    opening = (
        "The so-called hard methods give each row wholly to one cluster while they fit, as k-means does."
    )
    if not any(rows.any() for rows in moved.values()):
        names = " and ".join(_title(name) for name in hard)
        return f"{opening} Here that changes nothing: the clusters of {names} are those of {reference}."
    counts = " and ".join(
        f"{count(int(rows.sum()), 'row')} under {_title(name)}" for name, rows in moved.items()
    )
    in_sequence = comparison.fits[comparison.reference].table.recipe.transitions != "none"
    unordered = [name for name in hard if in_sequence and comparison.point_fits[name].method == "dynamic"]
    causes = []
    if unordered:
        causes.append("Dynamic clustering ignores the order of the rows, so it switches cluster more often.")
    differing = [name for name in hard if comparison.agreement.loc[name, comparison.reference] <= _ALIKE]
    if set(differing) - set(unordered):
        causes.append("Such methods distort clusters that overlap or differ in size.")
    meaning = "The clusters are much the same, so this is no cause for worry."
    if differing:
        meaning = (
            f"So this alone is no evidence against the clusters of {reference}, which are described here."
        )
    return " ".join([f"{opening} Compared with {reference}, that moves {counts}.", *causes, meaning])


def start(comparison: Comparison, starts: StartSensitivity | None) -> Finding:
    """Whether other starts would have changed the clusters that the report shows."""
    question = "Does the start matter?"
    if starts is None:
        return Finding(question, "Not checked", ["No further starts were completed."])
    tested = {
        name: fit
        for name, fit in comparison.point_fits.items()
        if fit.model == starts.model and fit.method in starts.labels
    }
    if not tested:
        return Finding(question, "See the starts", [starts.posterior_finding or starts.verdict])
    leader, *others = tested
    answer, sentences = _search(tested[leader], starts)
    for name in others:
        if _search(tested[name], starts)[0] == "Yes":
            sentences.append(
                f"For {_title(name)}, which is only a comparison here, another start gives a better fit with other "
                "clusters."
            )
    if answer == "No":
        return Finding(question, answer, sentences)
    seed = tested[leader].random_seed + 1
    advice = Advice(
        "Search again from other starts, and keep the fit with the higher likelihood", {"random_seed": seed}
    )
    return Finding(question, answer, sentences, True, advice)


def _search(fit: PointFit, starts: StartSensitivity) -> tuple[str, list[str]]:
    """Whether the start matters to one fit, and why."""
    title, best = METHODS[fit.method].title, fit.starts["objective"].max()
    further = starts.table.loc[starts.table["method"] == fit.method, "objective"]
    gain, hits = further.max() - best, int((further >= best - SAME_OBJECTIVE).sum())
    tried = f"{len(further)} further starts of {title}"
    if not np.isclose(
        fit.n_rows, fit.table.counted.sum()
    ):  # a subsample's likelihood is not that of all the rows
        if adjusted_rand(fit.labels, starts.labels[fit.method], members(fit.table)) > _ALIKE:
            return "No", [f"On a subsample, the best of {tried} gives much the same clusters."]
        return "Perhaps", [f"On a subsample, the best of {tried} gives other clusters."]
    if gain > SAME_OBJECTIVE:
        k = fit.model.n_components
        better_labels = starts.labels[fit.method].to_numpy()
        counts = confusion_matrix(fit.labels, better_labels, k, k, members(fit.table))[0]
        moved = int(counts.sum() - counts.trace())
        beaten = f"the best of {tried} beat its log-likelihood by {gain:,.2f}"
        if not moved:
            return "No", [f"The search is reliable for the clusters: {beaten}, but moves no row."]
        words = f"The search is not reliable here: {beaten}, and moves {count(moved, 'row')}."
        return "Yes", [words]
    searched = fit._hits
    if hits or searched.sum() > 1:  # one of the search's hits is the finding itself, and confirms nothing
        return "No", [
            f"The search is reliable here. Fitting begins from a guess, or start, and {searched.sum() + hits} of "
            f"{len(searched) + len(further)} independent starts reached this fit. None reached a better one."
        ]
    unmatched = f"none of {tried} did better, but none did as well"
    if fit.hit_rate > 0:
        how = "So few starts lead to this fit that a better one may exist."
    else:
        how = "The search reached it only by rearranging other fits' clusters. A better one may exist."
    return "Perhaps", [f"The search could not be confirmed: {unmatched}. {how}"]
