"""The figures and tables of the report, each with the words that it needs."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from .. import plot
from ..display import number
from ..em.methods import METHODS
from ..plot.style import narrow
from ..studies.comparison import Comparison
from ..studies.predictive import predictive_check
from ..studies.selection import Selection
from ..studies.starts import StartSensitivity
from .findings import profiles

FIGURES = ("clusters", "forest", "density", "hit_rates", "traces", "predictive", "selection")
_MOST_ROWS = 24
_HEADINGS = {
    "log_likelihood": "log-likelihood",
    "ari": "ARI",
    "ari_median": "ARI, median",
    "ari_lower": "ARI, lower",
    "ari_upper": "ARI, upper",
    "expected_vi": "VI loss",
    "expected_binder": "Binder loss",
    "n_components": "K",
    "bic": "BIC",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "hit_rate": "share at best",
    "chance_of_new": "chance of a new one",
}


@dataclass(frozen=True)
class Block:
    """Some words, and then perhaps a table or a named figure, as PNG for a desk and for a phone."""

    words: str
    table: pd.DataFrame | None = None
    name: str = ""
    wide: bytes = b""
    narrow: bytes = b""


def _figure[Result](draw: Callable[[Result], Figure], result: Result, words: str) -> Block:
    images = []
    for phone in (False, True):
        token = narrow.set(phone)
        try:
            figure = draw(result)
        finally:
            narrow.reset(token)
        image = io.BytesIO()
        # The mark by which a later report knows that it may replace the file.
        figure.savefig(image, format="png", dpi=150 if phone else 120, metadata={"Software": "bayesmix"})
        plt.close(figure)
        images.append(image.getvalue())
    return Block(words, None, draw.__name__, *images)


def _table(table: pd.DataFrame, words: str) -> Block:
    if len(table) > _MOST_ROWS:
        words += f" The first {_MOST_ROWS} of {len(table):,} rows are shown."
    shown = table.head(_MOST_ROWS).rename(columns=lambda name: _HEADINGS.get(name, name))
    return Block(words, shown.rename_axis(index=[None] * shown.index.nlevels, columns=None))


def _short(value: float) -> str:
    return f"{value:.2g}" if abs(value) < 0.01 else number(value)


def _spaced(table: pd.DataFrame) -> pd.DataFrame:
    """For tables whose headings are all ours."""
    return table.rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ")))


def clusters(comparison: Comparison) -> Iterator[Block]:
    """Where the clusters lie."""
    family = comparison.fits[comparison.reference].model.family
    yield _figure(plot.clusters, comparison, "Each mark is a row of the table, coloured by its cluster.")
    what = "mean" if family.kind == "continuous" else "mean share, in per cent,"
    yield _table(
        profiles(comparison), f"Each cluster's {what} in up to 15 columns that tell them apart most."
    )
    if comparison.truth is not None:
        counts = comparison.confusion[comparison.reference]
        words = f"Known classes (rows) against the clusters of {comparison.reference}."
        yield _table(counts.loc[:, counts.columns != "none"].add_prefix("cluster "), words)
        yield _table(
            comparison.rates, "The share of each class that its cluster catches, and of the other rows."
        )


def methods(comparison: Comparison) -> Iterator[Block]:
    """How the fits differ."""
    known = [
        f"{name} is {METHODS[name].title}" for name in comparison.fits if name in METHODS and name != "em"
    ]
    table = comparison.table
    if table["family"].nunique() == 1:
        table = table.drop(columns="family")
    words = (
        f"Each fit's cluster sizes, and its adjusted Rand index (ARI) with {comparison.reference}: 1 is the "
        "same clustering and 0 is chance."
    )
    if known:
        words += f" Here {', and '.join(known)}."
    yield _table(table, words)
    if len(comparison.disagreements):
        words = (
            "The rows on which the fits differ, with the probability of each cluster "
            f"under {comparison.reference}."
        )
        differing = comparison.disagreements.round(2)
        yield _table(differing.rename(columns=lambda name: name.replace("probability_", "cluster ")), words)
    if comparison.posterior is not None:
        words = "Each fit's clustering against clusterings drawn from the posterior. Lower losses are closer."
        yield _table(comparison.against_posterior, words)


def estimates(comparison: Comparison) -> Iterator[Block]:
    """The parameters."""
    table, family = comparison.estimates.copy(), comparison.fits[comparison.reference].model.family
    meaning = "The weights are the clusters' shares of the rows."
    if "alpha" in family.dims:
        meaning += (
            " A part's alpha over the sum of its cluster's is its mean share; a larger "
            "sum is a tighter cluster."
        )
    if comparison.posterior is None:
        yield _table(table, meaning)
        return
    yield _figure(
        plot.forest, comparison, f"The posterior's intervals, with each point estimate below. {meaning}"
    )
    yield _figure(plot.density, comparison, "The same as curves, with a line at each point estimate.")
    for name in comparison.comparable:
        marks = table[f"{name} inside"].map({True: "", False: " †"})
        table = table.assign(**{name: table[name].map(_short) + marks}).drop(columns=f"{name} inside")
    table[["median", "lower", "upper"]] = table[["median", "lower", "upper"]].map(_short)
    interval = f"{100 * comparison.ci_prob:g}% interval"
    yield _table(
        table,
        f"The posterior's median and {interval}. † marks an estimate outside it. The first "
        "number in brackets is the cluster.",
    )


def starts(comparison: Comparison, found: StartSensitivity) -> Iterator[Block]:
    """What other starts would have given."""
    yield _table(
        _spaced(found.by_method).map(lambda value: f"{value:,.0f}" if value >= 1 else f"{value:.2g}").T,
        "A method climbs from its start to an optimum, an answer that no small change improves. A start "
        "collapses if a cluster shrinks to too few rows. The starts needed find the "
        "best with 99% probability.",
    )
    yield _figure(
        plot.hit_rates, found, "How often each optimum was reached, and how far it is below the best."
    )
    if any(hasattr(fit, "traces") for fit in comparison.fits.values()):
        yield _figure(plot.traces, comparison, "The climbs behind the fits in this report. Higher is better.")


def fit_quality(comparison: Comparison, selection: Selection) -> Iterator[Block]:
    """Whether the model suits the data."""
    if comparison.posterior is not None:
        check = predictive_check(comparison.posterior)
        words = f"If the model is right, tables simulated from it look like the real one. {check.verdict}"
        yield _figure(plot.predictive, check, words)
    yield _figure(
        plot.selection, selection, "The families for this kind of data, at nearby numbers of components."
    )
    table = selection.table.set_index("family")
    shown = table.filter(["n_components", "log_likelihood", "bic", "elpd", "se"]).dropna()
    yield _table(shown, "The same, best first. K is the number of components.")
    for family, row in table[table["problem"] != ""].iterrows():
        yield Block(f"{family}, K = {row['n_components']}: {row['problem']}")
