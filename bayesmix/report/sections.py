"""The figures and tables of the report, each with the words that it needs."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from .. import plot
from ..checks.bootstrap_words import STABLE
from ..checks.starts import StartSensitivity
from ..comparison.aligning import compare
from ..comparison.background import Background
from ..comparison.estimates import marked
from ..comparison.result import Comparison
from ..data.kinds import kind_of
from ..data.known import word_of
from ..data.tally import UNASSIGNED
from ..display import short
from ..em.methods import METHODS
from ..rendering import DESK_DPI, png
from ..selection.dips import pairs_without_dip
from ..selection.merging import merge_tree
from ..selection.result import Selection
from ..selection.standings import PER_COMPONENT
from ..selection.words import short_label
from .carried import carried
from .exhibits import Drawing, Exhibit, drawn, spelt_out, table_exhibit

_MOST_LEVELS = 300  # in the table of probabilities, which is the whole of a latent class model
_MOST_CELLS = 20  # that are shown of an odd row


def zones(comparison: Comparison) -> Iterator[Exhibit | Drawing]:
    """Where each cluster lies along the sequences."""
    fit = comparison.fits[comparison.reference]
    if fit.table.recipe.order is None:
        return
    linked = fit.table.recipe.transitions != "none"
    words = "A row's probabilities use its neighbours on both sides." if linked else ""
    if fit.table.sequences is not None:
        yield Drawing("sequences", partial(plot.sequences, comparison), words, "redrawn")
        words = "The longest sequence:"
    yield Drawing("stratigraphy", partial(plot.stratigraphy, comparison), words, "redrawn")
    if not linked:
        return
    table = fit.zones().round({"probability": 2, "first_sure": 2, "last_sure": 2})
    table = table.astype({"first": "str", "last": "str"}).rename(index="zone {}".format)
    headings = {"first": "from", "last": "to", "first_sure": "begins there", "last_sure": "ends there"}
    words = (
        f"The zones, by {fit._order.name}; zones.csv has them too. The probability is the mean over a zone's rows. The "
        "last two columns are the probabilities that the zone begins and ends at exactly those rows."
    )
    yield table_exhibit(table.rename(columns=headings), words)
    names = comparison.names[: fit.model.n_components]
    table = pd.DataFrame(fit.transitions, names, [f"to {name}" for name in names]).map("{:.2f}".format)
    table["a run lasts"] = fit.run_lengths.map(fit._order.length).to_numpy()
    yield table_exhibit(
        table, "The chance of each cluster one typical step after a row of each, and the mean run."
    )


def clusters(comparison: Comparison, rows: pd.DataFrame) -> Iterator[Exhibit | Drawing]:
    """What the clusters are, and where they lie."""
    fit = comparison.fits[comparison.reference]
    levels = fit.table.recipe.levels
    if len(levels) < len(fit.table.columns):
        words = "The columns that set the clusters apart."
        if kind_of(fit.table).has_parts:
            words += " The shares add up to 100%, so when one part grows the others shrink."
        yield Drawing("profiles", partial(plot.profiles, comparison.profiles), words, "redrawn")
    if levels:
        yield Drawing(
            "answers", partial(plot.answers, comparison.profiles), "The clusters' levels.", "redrawn"
        )
        yield _probabilities(comparison)
    if len(levels) == len(fit.table.columns):
        yield Drawing("patterns", partial(plot.patterns, comparison), "The rows' own answers.", "redrawn")
    else:
        yield from _rows_and_markers(comparison)
    if fit.table.recipe.covariates:
        yield Drawing("weights", partial(plot.weights, comparison), "How the clusters follow the covariates.")
    yield from carried(comparison, rows)
    if comparison.truth is not None:
        counts = comparison.confusion[comparison.reference]
        counts = counts.loc[:, counts.columns != "none"]
        words = f"Known classes (rows) against the clusters of {comparison.reference}."
        if not fit._named:
            counts = counts.rename(columns=lambda k: k if k == UNASSIGNED else f"cluster {k}")
        yield table_exhibit(counts, words)
        words = "The share of each class that its cluster catches, and of the other rows."
        yield table_exhibit(spelt_out(comparison.rates), words)


def _rows_and_markers(comparison: Comparison) -> Iterator[Exhibit | Drawing]:
    fit = comparison.fits[comparison.reference]
    if fit.model.n_components > 1:
        yield _markers(comparison)
    odd = fit._odd_rows[:10]  # more names would hide the rows
    named = list(fit.table.index[odd]) if fit.table.index.is_unique else []
    words = "Each mark is a row of the table, coloured by its cluster."
    if named:
        words += " The rings are rows that fit no cluster, which two dimensions may not show."
    alone = compare({comparison.reference: fit})
    yield Drawing("clusters", partial(plot.clusters, alone, name_rows=named), words)
    if kind_of(fit.table).n_free_columns(len(fit.table.columns)) > 2:  # fewer are drawn whole above
        words = "The leading columns, two at a time."
        yield Drawing("pairs", partial(plot.pairs, comparison), words, "scaled")


def _probabilities(comparison: Comparison) -> Exhibit:
    table = comparison.profiles.probabilities
    table = table.set_axis(comparison.names[: table.shape[1]], axis=1).map("{:.0%}".format)
    words = "Each cluster's probability of each level. In one column they add up to 100%."
    return table_exhibit(table, words, _MOST_LEVELS)


def leading_figure(comparison: Comparison) -> bytes:
    """The rows by their clusters, as a PNG."""
    alone = compare({comparison.reference: comparison.fits[comparison.reference]})
    table = comparison.fits[comparison.reference].table
    draw = plot.patterns if len(table.recipe.levels) == len(table.columns) else plot.clusters
    return png(drawn(partial(draw, alone)), DESK_DPI)


def _markers(comparison: Comparison) -> Exhibit:
    profiles = comparison.profiles
    markers = profiles.markers(2)
    compared = ["centre", "observed", "others"]
    columns = markers.index.get_level_values("column")
    written = list(map(profiles.amounts, markers[compared].to_numpy().tolist(), columns))
    table = pd.DataFrame(written, markers.index, compared)
    table.insert(
        1,
        "spread",
        [
            "" if name in profiles.levels else profiles.amount(spread, column=name)
            for name, spread in zip(columns, markers["spread"])
        ],
    )
    table = table.rename(columns={"observed": "mean of its rows", "others": "other clusters"})
    table["contrast"] = markers["contrast"].map("{:+.1f}".format)
    words = (
        "Where each cluster is highest and lowest. The spread is its standard deviation. The contrast is its centre "
        "less that of the other clusters, in units of their two spreads pooled."
    )
    if profiles.total is not None:
        words += " The other numbers are shares of the total."
    if profiles.ci_prob is not None:
        table[f"its {100 * profiles.ci_prob:g}% interval"] = [
            f"{lower:+.1f} to {upper:+.1f}"
            for lower, upper in markers[["contrast_lower", "contrast_upper"]].to_numpy()
        ]
    names = dict(zip(profiles.weights.index, comparison.names))
    return table_exhibit(table.rename(index=names, level="cluster"), words)


def how_many(comparison: Comparison, selection: Selection | None) -> Iterator[Exhibit | Drawing]:
    """The other numbers of clusters, and which components may be one group."""
    if selection is not None and len(selection.by_size) > 1:
        table = selection.by_size.round({"probability": 3, "entropy": 2})
        table = table.assign(family=table["family"].map(short_label)).rename(index="K = {}".format)
        words = (
            f"The best model for each number of clusters, K. {_on_score(selection)}The probability is "
            f"among these models only. The certainty is 1 if every row is sure of its cluster.{_on_codes(table)}"
        )
        yield table_exhibit(spelt_out(table), words)
        words = "How the clusters split as K grows. Each model numbers its own clusters."
        yield Drawing("splits", partial(plot.splits, selection), words, "scaled")
    fit = comparison.fits[comparison.reference]
    if fit.model.n_components > 2 and pairs_without_dip(fit):
        words = "Some clusters have no dip in density between them, and may be one group."
        yield Drawing("merge_tree", partial(plot.merge_tree, merge_tree(fit)), words, "scaled")


def _on_codes(table: pd.DataFrame) -> str:
    if not table["family"].str.contains("'[EVI]{3}'").any():
        return ""
    return (
        " In a code such as VVE, the letters are for the clusters' volume, shape and orientation: E is equal in all "
        "clusters, V is varying, and I is round or along the columns."
    )


def _on_score(selection: Selection) -> str:
    return (
        f"The score is BIC + {PER_COMPONENT:g} K, and lower is better. "
        if selection.measure == "score"
        else ""
    )


def doubts(comparison: Comparison) -> Iterator[Exhibit]:
    """The clusters, rows and labels that are least to be relied on."""
    fit, refits = comparison.fits[comparison.reference], comparison._aligned_bootstrap
    if refits is not None and fit.model.n_components > 1:
        table = refits.cluster_stability.round(2).set_axis(comparison.names[: fit.model.n_components])
        words = (
            f"How well each cluster comes back when {METHODS[refits.fit.method].title} is fitted to resampled rows. "
            f"1 is the very same rows, and under {STABLE} is not stable."
        )
        yield table_exhibit(table.to_frame().T, words)
    typicality, odd = fit.typicality(), fit._odd_rows
    if len(odd):
        columns = {
            "put in": np.array(comparison.names)[fit.labels[odd]],
            "typicality": map(short, typicality[odd]),
        }
        words = (
            "The rows that fit no cluster. Typicality is the chance that a cluster's own row lies as far out."
        )
        table = pd.DataFrame(columns, fit.table.index[odd])
        if fit.table.recipe.levels:  # no figure shows what is odd in a row of levels
            cells = fit.data.iloc[odd, :_MOST_CELLS].astype(object).fillna("")
            table = pd.concat([table, cells.set_axis(table.index).map(word_of)], axis=1)
        yield table_exhibit(table, words)
    if len(fit.doubted_labels):
        words = "The labelled rows that would be put elsewhere if their own label were left out."
        yield table_exhibit(fit.doubted_labels.round(2), words)


def methods(comparison: Comparison) -> Iterator[Exhibit | Drawing]:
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
    yield table_exhibit(spelt_out(table), words)
    if len(comparison.disagreements):
        yield Drawing("methods", partial(plot.clusters, comparison), "The rows under each fit.")
        words = (
            "The rows on which the fits differ, with the probability of each cluster "
            f"under {comparison.reference}."
        )
        differing = comparison.disagreements.round(2)
        headings = dict(zip(comparison.probabilities, comparison.names))
        yield table_exhibit(differing.rename(columns=headings), words)
    if comparison.posterior is not None:
        words = (
            "Each fit's clustering against clusterings drawn from the posterior. The variation of information (VI) "
            "and Binder's loss are two distances between clusterings, and are 0 if those are the same. The "
            "posterior's own labels take each row by itself, so they need not be the closest."
        )
        yield table_exhibit(spelt_out(comparison.against_posterior), words)


def estimates(comparison: Comparison) -> Iterator[Exhibit | Drawing]:
    """The parameters."""
    table, family = marked(comparison.estimates), comparison.fits[comparison.reference].model.family
    persists = "persistence" in comparison.fits[comparison.reference].params
    of_what = "in the long run" if persists else "of the population"
    meaning = f"The weights are the clusters' estimated shares {of_what}."
    if any("ilr" in name for name in table.index.get_level_values(0)):
        meaning += " The log-ratio ilr1 sets the first part against the second, ilr2 both against the third, and so on."
    members = family._members(comparison.fits[comparison.reference].table.columns)
    if any("dispersion" in member.family.dims for member in members):
        meaning += " A count's variance is its mean, plus its dispersion times the square of that."
    if any("alpha" in member.family.dims for member in members):
        meaning += (
            " A part's alpha over the sum of its cluster's is its mean share; a larger "
            "sum is a tighter cluster."
        )
    if "coefficients" in comparison.fits[comparison.reference].params:
        meaning += " A coefficient is the change in a cluster's log odds for one unit of a covariate."
        meaning += " The intercept is the log odds where all the covariates are zero."
    if persists:
        meaning += (
            " The persistence is the chance that a label is kept, and not drawn afresh, over a typical step."
        )
    interval, words = f"{100 * comparison.ci_prob:g}% interval", meaning
    if comparison.posterior is not None:
        words = f"The posterior's intervals, with each point estimate below. {meaning}"
        yield Drawing("forest", partial(plot.forest, comparison), words)
        words = "The posterior's densities, with a line at each point estimate."
        yield Drawing("density", partial(plot.density, comparison), words)
        words = f"The posterior's median and {interval}. † marks an estimate outside it."
    if comparison.bootstrap is not None:
        words += f" The bootstrap's {interval} is for {METHODS[comparison.bootstrap.fit.method].title}."
    words = " ".join([words, *family.notes(comparison.fits[comparison.reference].table.columns)])
    yield table_exhibit(table, f"{words} The cluster comes first in the brackets.")


def starts(comparison: Comparison, found: StartSensitivity) -> Iterator[Exhibit | Drawing]:
    """What other starts would have given."""
    words = (
        "A method climbs from a first guess, its start, to an optimum, an answer that no small change improves. Here "
        "each method was run again from many single starts, whereas the fits above keep the best of many. A run "
        "has collapsed if it lost a cluster. “Starts needed” is how many give a 99% chance of the best optimum, and "
        "“chance of a new one” is that of another start finding an optimum not yet seen. “Unstable rows” differ "
        "between these runs, which does not put them in doubt in the best fit."
    )
    table = spelt_out(found.by_method).map(lambda value: f"{value:,.0f}" if value >= 1 else f"{value:.2g}")
    yield table_exhibit(table.T, words)
    if found.posterior_finding:
        yield Exhibit(found.posterior_finding)
    words = "How often each optimum was reached, and how far it is below the best."
    if (found.optima["hits"] == 0).any():
        words += " One with no bar was reached by no start, but by climbing from a draw of the posterior."
    yield Drawing("hit_rates", partial(plot.hit_rates, found), words)
    if comparison.point_fits:
        words = "What each method maximises, at each step of its fit. Higher is better."
        yield Drawing("traces", partial(plot.traces, comparison), words)


def fit_quality(background: Background) -> Iterator[Exhibit | Drawing]:
    """Whether the model suits the data."""
    check, selection = background.predictive, background.selection
    if check is not None:
        words = f"If the model is right, tables simulated from it look like the real one. {check.verdict}"
        words += (
            " Chance alone puts one mark in 20 outside its range, and that verdict allows for their number."
        )
        yield Drawing("predictive", partial(plot.predictive, check), words)
    if selection is None:
        return
    words = "The models that were tried, by their number of components."
    yield Drawing("selection", partial(plot.selection, selection), words)
    table = selection.table.assign(family=selection.table["family"].map(short_label))
    table = table.drop_duplicates(list(table.filter(["family", "n_components", "transitions"])))
    codes, table = _on_codes(table), table.set_index("family")
    shown = table.filter(
        ["n_components", "transitions", "log_likelihood", "bic", "score", "elpd", "log_evidence", "se"]
    ).dropna()
    words = f"Those models, best first. {_on_score(selection)}K is the number of components.{codes}"
    if len(table) < len(selection.table):
        words += " Where a model was tried with several sets of Box-Cox powers, the best is shown."
    yield table_exhibit(spelt_out(shown), words)
    for family, row in table[table["problem"] != ""].iterrows():
        yield Exhibit(f"{family}, K = {row['n_components']}: {row['problem']}")
