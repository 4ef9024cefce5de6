"""What a comparison comes to, in plain words and small tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..display import count
from ..fits.point import PointFit
from ..studies.comparison import Comparison
from ..studies.selection import Selection
from ..studies.starts import StartSensitivity

_CLEARLY = 10  # a difference in BIC that is very strong evidence, by Kass and Raftery's scale
_UNSURE = 0.2


@dataclass(frozen=True)
class Finding:
    """A question, its answer in a word or two, and the sentences behind that."""

    question: str
    answer: str
    sentences: list[str]
    caution: bool = False


def _shares(comparison: Comparison) -> pd.DataFrame:
    fit = comparison.fits[comparison.reference]
    rows = fit.data.reset_index(drop=True)
    return rows if fit.model.family.kind == "continuous" else 100 * rows.div(rows.sum(axis=1), axis=0)


def _contrasts(comparison: Comparison) -> pd.DataFrame:
    """Each cluster's mean rank in each column, less that of all rows: from -0.5 to 0.5."""
    ranks = _shares(comparison).rank(pct=True)
    return ranks.groupby(comparison.fits[comparison.reference].labels).mean() - ranks.mean()


def profiles(comparison: Comparison, most: int = 15) -> pd.DataFrame:
    """Each cluster's mean in the columns that tell the clusters apart most."""
    shares = _shares(comparison)
    telling = shares.columns.isin(_contrasts(comparison).abs().max().nlargest(most).index)
    means = shares.groupby(comparison.fits[comparison.reference].labels).mean().T.add_prefix("cluster ")
    return means.assign(**{"all rows": shares.mean()})[telling]


def clusters(comparison: Comparison) -> Finding:
    """The clusters' sizes and what marks each out."""
    fit, contrasts, sentences = comparison.fits[comparison.reference], _contrasts(comparison), []
    sizes = np.bincount(fit.labels, minlength=fit.model.n_components)
    for k, size in enumerate(sizes.tolist()):
        marks = []
        if size:
            for word, sign in (("high", 1), ("low", -1)):
                leads = (sign * contrasts.loc[k]).nlargest(2)
                names = list(leads.index[leads > 0.08])
                if names:
                    marks.append(f"{word} in {' and '.join(names)}")
        sentences.append(
            ", ".join([f"Cluster {k} has {count(size, 'row')} ({size / sizes.sum():.0%})", *marks]) + "."
        )
    unsure = int((fit.uncertainty > _UNSURE).sum())
    sentences.append(
        f"{unsure:,} of {sizes.sum():,} rows are less than {1 - _UNSURE:.0%} sure of their cluster."
    )
    if comparison.truth is not None:
        sentences.append(
            f"{comparison.accuracy[comparison.reference]:.0%} of the rows of known class "
            "lie in their class's cluster."
        )
    return Finding("What are the clusters?", count(len(contrasts), "cluster"), sentences)


def agreement(comparison: Comparison) -> Finding:
    """Whether the fits give the same clusters."""
    question = "Do the methods agree?"
    if len(comparison.fits) == 1:
        return Finding(question, "Not compared", ["There is only one fit."])
    if comparison.disagreements.empty:
        return Finding(question, "Yes", [comparison.verdict])
    if comparison.agreement.min(axis=None) > 0.8:
        return Finding(question, "Mostly", [comparison.verdict])
    return Finding(question, "No", [comparison.verdict], True)


def start(comparison: Comparison, starts: StartSensitivity | None) -> Finding:
    """Whether one start would have been enough."""
    if starts is None:
        return Finding("Does the start matter?", "Unknown", ["Every start that was tried collapsed."], True)
    matters = starts.by_method["optima"] != 1
    answer = "For some methods" if matters.any() else "No"
    if matters.all():
        answer = "Yes"
    sentences = [*map(starts.finding, starts.by_method.index), starts.posterior_finding]
    highest = starts.table.groupby("method")["objective"].max()
    for name, fit in comparison.fits.items():
        if isinstance(fit, PointFit) and fit.model == starts.model:
            gain = highest.get(fit.method, -np.inf) - fit.starts["objective"].max()
            if gain > 0.01:
                sentences.append(f"One of these starts beat the fit {name} by {gain:,.2f}.")
    return Finding("Does the start matter?", answer, list(filter(None, sentences)), bool(matters.iloc[0]))


def trust(comparison: Comparison) -> Finding:
    """The posterior's verdict."""
    question = "Can the posterior be trusted?"
    if comparison.posterior is None:
        return Finding(question, "None was sampled", ["These are point estimates, with no intervals."])
    checks = comparison.posterior.diagnostics
    key = (
        "R-hat, which compares the chains, should be under 1.01, and ESS, the "
        "effective number of draws, over 400."
    )
    return Finding(question, "Yes" if checks.ok else "No", [checks.verdict, key], not checks.ok)


def rivals(comparison: Comparison, selection: Selection | None) -> Finding:
    """Whether another family, or another number of components, is clearly better."""
    question, model = "Does another model fit clearly better?", comparison.fits[comparison.reference].model
    if selection is None:
        return Finding(question, "Unknown", ["EM could fit none of the models that were tried."], True)
    table = selection.table
    own = table[(table["family"] == model.family.label) & (table["n_components"] == model.n_components)]
    if "bic" not in table or own["bic"].isna().all():
        return Finding(question, "See the ranking", [selection.verdict])
    best = table.loc[table["bic"].idxmin()]
    lead = own["bic"].iloc[0] - best["bic"]
    name = f"{best['family']} with {count(best['n_components'], 'component')}"
    tried = f"Of the {count(int(table['bic'].count()), 'model')} tried"
    if lead == 0:
        return Finding(
            question,
            "No",
            [f"{tried}, this one has the best BIC, a score of fit that charges for complexity."],
        )
    words = (
        f"{tried}, {name} has the best BIC, a score of fit that charges for "
        "complexity. It leads this model by "
        f"{lead:,.1f}, and {_CLEARLY} is a clear lead."
    )
    if lead <= _CLEARLY:
        return Finding(question, "No", [words])
    return Finding(question, "Yes", [words, "Fit that model too before you rely on these clusters."], True)
