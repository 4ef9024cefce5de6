"""The findings that come first: what the clusters are, how sure that is, and which rows are odd."""

import numpy as np
import pandas as pd

from ..checks.bootstrap_words import STABLE, SURE
from ..comparison.result import Comparison
from ..data.tally import copies, members, unassigned
from ..display import count
from ..errors import listing
from ..results.known import n_doubted
from ..results.typicality import FALSE_ALARM
from .findings import CLEARLY, Advice, Finding, fewer_clusters

WHAT_THEY_ARE = "What are the clusters?"
# The share of unsure rows that earns a caution. Lower flags any clusters that touch; higher passes heavy overlap.
_MANY_UNSURE = 0.1


def clusters(comparison: Comparison) -> Finding:
    """The clusters' sizes and what marks each out."""
    fit, profiles, sentences = comparison.fits[comparison.reference], comparison.profiles, []
    for key, size in zip(profiles.weights.index, fit._sizes):
        subject = key if fit._named else f"Cluster {key}"
        extent = f"{count(int(size), 'row')}; an estimated {profiles.share(key)} of the population"
        sentences.append(f"{subject} ({extent}) is {profiles.describe(key)}.")
    if left := int(copies(fit.table) @ unassigned(fit.table)):
        sentences.append(f"Unassigned, since too little was measured: {count(left, 'row')}.")
    if comparison.truth is not None:
        sentences.append(_against_truth(comparison, len(comparison.confusion[comparison.reference])))
    return Finding(WHAT_THEY_ARE, count(int(np.count_nonzero(fit._sizes)), "cluster"), sentences)


def _against_truth(comparison: Comparison, n_classes: int) -> str:
    name = comparison.reference
    words = (
        f"Against the known classes the adjusted Rand index (ARI) is {comparison.truth_ari[name]:.2f}, where 1 is "
        "the same grouping and 0 is chance."
    )
    if n_classes == comparison.fits[name].model.n_components:
        words += f" {comparison.accuracy[name]:.0%} of those rows lie in their class's cluster."
    return words


def sureness(comparison: Comparison) -> Finding:
    """How firmly the rows belong to their clusters, allowing for the error of the estimates."""
    question = "How sure are they?"
    fit = comparison.fits[comparison.reference]
    refits = comparison._aligned_bootstrap
    if fit.model.n_components == 1:
        return Finding(question, "There is only one", [])
    if comparison.posterior is not None:
        chances, basis = 1 - fit.uncertainty, "by the posterior"
    elif refits is not None and comparison.bootstrap and comparison.bootstrap.fit is fit:
        chances, basis = refits.memberships[np.arange(len(fit.labels)), fit.labels], "by the bootstrap"
    else:
        words = "There is neither a posterior nor a bootstrap, and the fit's own probabilities are too sure."
        return Finding(
            question, "Unknown", [words], True, Advice("Sample the posterior", {"posterior": True})
        )
    frequencies = members(fit.table)
    unsure, n_rows = int(frequencies @ (chances < SURE)), int(frequencies.sum())
    sentences = [
        f"Rows that are less than {SURE:.0%} sure of their cluster, {basis}: {unsure:,} of {n_rows:,}."
    ]
    if unsure:
        least_sure = np.argsort(chances, kind="stable")
        named = least_sure[(chances[least_sure] < SURE) & (frequencies[least_sure] > 0)]
        sentences.append(f"From the least sure up: {listing(fit.table.index[named], 8)}.")
    advice = Advice(
        "In further work use each row's probabilities, which assignments.csv has too, rather than its label",
        expression="analysis.comparison.probabilities",
    )
    if refits is not None:
        sentences.append(refits.verdict)
        if refits.cluster_stability.min() < STABLE:
            fewer = fewer_clusters(
                fit, "Do not build on an unstable cluster. See which remain with one fewer"
            )
            return Finding(question, "Not every cluster is stable", sentences, True, fewer or advice)
    if unsure > _MANY_UNSURE * n_rows:
        return Finding(question, "Many rows lie between clusters", sentences, True, advice)
    return Finding(question, "Most rows are sure" if unsure else "Every row is sure", sentences)


def oddities(comparison: Comparison) -> Finding:
    """The rows that fit no cluster."""
    question, fit = "Which rows fit no cluster?", comparison.fits[comparison.reference]
    odd, frequencies = fit._odd_rows, members(fit.table)
    n_rows = count(int(frequencies.sum()), "row")
    rule = f"arise by chance in under {FALSE_ALARM:.0%} of tables with {n_rows}"
    if not len(odd):
        return Finding(question, "None", [f"Among {n_rows}, even the oddest could be chance."])
    names = f"{'Row' if len(odd) == 1 else 'Rows'} {listing(fit.table.index[odd], 8)}"
    words = f"{names}. Rows so unlike every cluster {rule}."
    advice = Advice(
        "They may be rare but real. Check them for errors, and analyse again without any that are wrong",
        expression=f"analysis.best.data.iloc[analysis.best.typicality().argsort()[:{len(odd)}]]",
    )
    return Finding(question, count(int(frequencies[odd].sum()), "row"), [words], True, advice)


def covariates(gains: pd.DataFrame) -> Finding:
    """Whether each covariate sets the clusters' weights."""
    sentences = []
    for name, (alone, beside_others) in gains.iterrows():
        if alone > CLEARLY:
            words = f"{name} matters: it improves BIC by {alone:,.1f} over constant weights."
        elif alone > 0:
            words = f"{name} may matter: it improves BIC by {alone:,.1f} over constant weights."
        else:
            words = (
                f"{name} shows no effect by itself: BIC is {-alone:,.1f} worse than with constant weights."
            )
        if alone > 0 >= beside_others:
            words += " It adds nothing to the other covariates."
        elif beside_others > 0 >= alone:
            words += f" Beside the other covariates it improves BIC by {beside_others:,.1f}."
        sentences.append(words)
    best, answer = gains.max(axis=None), "No"
    if best > 0:
        answer = "Yes" if best > CLEARLY else "Perhaps"
    return Finding("Do the covariates matter?", answer, [*sentences, f"A gain of {CLEARLY} is clear."])


def cautions(comparison: Comparison) -> list[Finding]:
    """What the fits have to say of how they came about, and of the labels that they were given."""
    fit, found = comparison.fits[comparison.reference], []
    if comparison.remarks:
        advice = Advice(
            "Before you quote an estimate that this touches, see whether the methods agree on it",
            expression="analysis.comparison.estimates",
        )
        found.append(Finding("Is anything unusual in the fits?", "Yes", comparison.remarks, True, advice))
    if fit.table.labels is not None:
        doubted, question = fit.doubted_labels, "Is any known label in doubt?"
        if doubted.empty:
            found.append(Finding(question, "No", ["Without its own label, each row stays in its class."]))
        else:
            words = (
                f"Without its own label, each of these would be put elsewhere: {listing(doubted.index, 8)}."
            )
            advice = Advice(
                "Check these labels against your records, and blank any that you cannot confirm",
                expression="analysis.best.doubted_labels",
            )
            found.append(Finding(question, count(n_doubted(doubted), "label"), [words], True, advice))
    return found
