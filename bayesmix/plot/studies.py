"""Pictures of model selection, of the prior on nu, and of simulation studies."""

import re
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from ..checks.tail_priors import NuSensitivity
from ..em.methods import METHODS
from ..families.elliptical.student_t import StudentT
from ..selection.result import Selection
from ..selection.words import short_label
from ..teaching.published import Reproduction
from ..teaching.simulation import SimulationStudy
from .style import colour, legend, marker, panels, require, styled, text


@styled
def selection(result: Selection) -> Figure:
    """The criterion of `select` against the number of components: each family's best, over its structures."""
    require(result, Selection, "select")
    table, measure, key = result.table.dropna(subset=result.measure), result.measure, {}
    higher, error = measure != result.criterion, {"elpd": "se", "log_evidence": "standard_error"}.get(measure)
    table = table.assign(family=table["family"].map(short_label))
    crowded = table["family"].nunique() > 6  # more lines cannot be told apart
    table = table.assign(line=table["family"].str.partition("(")[0] if crowded else table["family"])
    figure, (axes,) = panels(1, (6.4, 3.8))
    leaders = table.drop_duplicates(["line", "n_components"]).sort_values("n_components")
    for i, (name, rows) in enumerate(leaders.groupby("line")):
        style = {"color": colour(i), "marker": marker(i), "yerr": rows[error] if error else None}
        key[text(name, 40)] = axes.errorbar(rows["n_components"], rows[measure], **style)
    axes.set(
        xlabel="number of components", xticks=np.unique(table["n_components"]), xmargin=0.08, ymargin=0.18
    )
    if crowded:  # the other structures go behind, without stretching the axis
        axes.autoscale_view()
        axes.set_autoscaley_on(False)
        key["other structures"] = axes.scatter(table["n_components"], table[measure], 8, "0.75", linewidths=0)
        for _, row in table.drop_duplicates("n_components").iterrows():
            words = " ".join(re.findall(r"=\W?(\w+)", row["family"])).split("_")
            words += re.findall("Box-Cox", row["family"])
            axes.annotate(
                "\n".join(map(text, words)),
                (row["n_components"], row[measure]),
                xytext=(0, 10 if higher else -10),
                textcoords="offset points",
                ha="center",
                va="bottom" if higher else "top",
                fontsize="x-small",
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5},
            )
    best = table.iloc[0]
    (key["best"],) = axes.plot(best["n_components"], best[measure], "o", ms=15, mfc="none", color="0.1")
    name = {"elpd": "LOO elpd", "log_evidence": "log evidence", "score": "score"}.get(
        measure, measure.upper()
    )
    axes.set_ylabel(f"{name} ({'higher' if higher else 'lower'} is better)")
    legend(figure, key, 4 if max(map(len, key)) < 17 else 2)
    return figure


@styled
def nu_sensitivity(result: NuSensitivity) -> Figure:
    """Each prior on nu against its posterior, as probabilities of the same ranges of nu."""
    require(result, NuSensitivity, "nu_sensitivity")
    # Each range includes its upper end, so that a discrete prior's whole numbers each lie in one.
    ends = np.array([1, 2, 3, 4, 5, 6, 8, 10, 14, 20, 30, 50, 100])
    names = ["≤1", *(f"({low}, {high}]" for low, high in pairwise(ends)), ">100"]
    figure, all_axes = panels(len(result.fits), (4.2, 2.6), across=2)
    key: dict[str, object] = {}
    for axes, (name, fit) in zip(all_axes, result.fits.items()):
        assert isinstance(fit.model.family, StudentT)
        prior = np.diff([0, *fit.model.family.nu_prior.cdf(ends, result.dim), 1])
        key["prior"] = axes.bar(names, prior, color="0.8")
        for k, draws in enumerate(result.draws[name].T):
            label = "posterior" if result.draws[name].shape[1] == 1 else f"posterior, component {k}"
            mass = np.bincount(ends.searchsorted(draws), minlength=len(names)) / len(draws)
            (key[label],) = axes.plot(mass, color=colour(k), marker=marker(k), ms=4)
        axes.set(title=text(name, 44), xlabel="nu", ylabel="probability")
        axes.tick_params("x", labelrotation=90, labelsize="small")
        axes.sharey(all_axes[0])
    all_axes[0].autoscale(axis="y")
    legend(figure, key, 3)
    return figure


@styled
def iterations(result: SimulationStudy | Reproduction) -> Figure:
    """How many iterations each point method took over the samples of a study."""
    study = result.study if isinstance(result, Reproduction) else result
    require(study, SimulationStudy, "simulation_study or reproduce")
    methods = study.histogram.groupby("method", sort=False)
    figure, all_axes = panels(max(methods.ngroups, 1), (3.6, 2.8))
    for axes, (method, bins) in zip(all_axes, methods):
        axes.stairs(bins["replicates"], [*bins["lower"], bins["upper"].iloc[-1]], fill=True, color=colour(0))
        axes.axvline(study.means.loc[method, "iterations"], color="0.1", ls="--")
        axes.set(title=METHODS[method].title, xlabel="iterations", ylabel="samples")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}" if y % 1 == 0 else ""))
    legend(figure, {"mean": Line2D([], [], color="0.1", ls="--")})
    return figure
