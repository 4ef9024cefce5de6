"""What a posterior says about labels, and how well it reproduces the data."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..arrays import Array, spread_evenly
from ..checks.predictive import PredictiveCheck, predictive_check
from ..errors import DataError
from ..model.mixture import declared
from ..results.base import scalars
from .style import colour, legend, panels, require, styled, text

if TYPE_CHECKING:
    import xarray as xr

    from ..results.posterior import PosteriorFit

_MOST_LISTED = 12  # levels or pairs in one panel


def _require_posterior(result: object) -> None:
    if not hasattr(result, "idata"):
        raise DataError(f"This plot takes the result of sample or from_idata, not a {type(result).__name__}.")


@styled
def similarity(posterior: "PosteriorFit") -> Figure:
    """A PosteriorFit's probability that two rows share a component, with the rows sorted by cluster."""
    _require_posterior(posterior)
    matrix, labels = posterior.similarity(), posterior.labels
    order = np.lexsort((posterior.memberships @ np.arange(posterior.model.n_components), labels))
    figure, (axes,) = panels(1, (6, 4.4))
    image = axes.imshow(matrix[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=1)
    present, sizes = np.unique(labels, return_counts=True)
    names = [text(posterior.component_names[k], 14) for k in present]
    centres = sizes.cumsum() - sizes / 2 - 0.5
    axes.set(xticks=centres, xticklabels=names, yticks=centres, yticklabels=names)
    axes.set(xlabel="rows, by cluster", ylabel="rows, by cluster")
    figure.colorbar(image, label="probability of sharing a cluster")
    return figure


@styled
def relabelling(posterior: "PosteriorFit") -> Figure:
    """The chains of a PosteriorFit before and after relabelling, in the number that parts components most."""
    _require_posterior(posterior)
    draws = posterior.idata["posterior"].to_dataset()
    original = np.asarray(posterior.idata["sample_stats"]["original_label"])
    series = {
        f"{name}[{', '.join(map(text, where))}]" if at else name: draws[name].values[:, :, :, *at]
        for name, where, at in scalars(posterior)
        if declared(posterior.model, posterior.table)[name].centre == "mean"
    }
    name = max(series, key=lambda n: series[n].mean(axis=(0, 1)).std() / (series[n].std() + 1e-300))
    after, kept = series[name], spread_evenly(original.shape[1], 500)
    before = np.take_along_axis(after, np.argsort(original, axis=2), axis=2)
    figure, all_axes = panels(2, (8, 2.2), across=1)
    key, names = {}, posterior.component_names
    if not posterior._named:
        names = [f"label {name}" for name in names]
    for axes, values, title in zip(all_axes, (before, after), ("As sampled", "Relabelled")):
        for k, chains in enumerate(values[:, kept].transpose(2, 0, 1)):
            axes.plot(chains.ravel(), ".", color=colour(k), ms=2, alpha=0.7)
            key[text(names[k])] = Line2D([], [], color=colour(k), marker="o", ls="")
        for edge in range(1, len(after)):
            axes.axvline(edge * len(kept), color="0.6", lw=0.7)
        axes.set_xticks((np.arange(len(after)) + 0.5) * len(kept), [f"chain {c}" for c in range(len(after))])
        axes.set(title=title, ylabel=name, xmargin=0)
    legend(figure, key)
    return figure


def _on_one_scale(quantiles: pd.DataFrame) -> pd.DataFrame:
    """Each column's quantiles about its simulated median, in units of its simulated range."""
    by_column = quantiles["median"].groupby(level=0, sort=False)
    centre, width = by_column.transform("median"), by_column.transform("max") - by_column.transform("min")
    scaled = quantiles[["observed", "lower", "upper"]].sub(centre, axis=0).div(width.replace(0, 1), axis=0)
    return scaled.assign(inside=quantiles["inside"])


def _draw_bands(axes: Axes, table: pd.DataFrame, heights: Array, names: list[str]) -> None:
    """Each simulated range at its height, with the observed value, beside one of the `names` at each whole number."""
    axes.hlines(heights, table["lower"], table["upper"], color="0.7", lw=2.5)
    _draw_observed(axes, table, heights)
    axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))


def _missed_most(shares: pd.DataFrame | None) -> pd.DataFrame | None:
    if shares is None:
        return None
    misses = (shares["observed"] - shares["median"]).abs() / (shares["upper"] - shares["lower"] + 1e-9)
    shown = shares.iloc[np.sort(np.argsort(-misses)[:_MOST_LISTED])]
    return shown.set_axis([f"{name}: {level}" for name, level in shown.index])


def _most_associated(associations: pd.DataFrame | None) -> pd.DataFrame | None:
    if associations is None:
        return None
    shown = associations.head(_MOST_LISTED)
    return shown.set_axis([f"{first}, {second}" for first, second in shown.index])


def _draw_observed(axes: Axes, bands: pd.DataFrame, heights: Array | pd.Series) -> None:
    """Mark each observed statistic, coloured by whether it lies inside its simulated range."""
    axes.scatter(bands["observed"], heights, 9, np.where(bands["inside"], colour(0), colour(1)), zorder=3)


@styled
def predictive(check: "PredictiveCheck | xr.DataTree") -> Figure:
    """A `predictive_check` or `prior_predictive`: the quantiles and correlations, against the simulated ones."""
    if not isinstance(check, PredictiveCheck) and hasattr(check, "children"):
        check = predictive_check(check)
    require(check, PredictiveCheck, "predictive_check")
    parts, pairs = check.table.index, check.correlations
    free = (abs(pairs["observed"]) < 1 - 1e-9).any()  # two parts always have correlation -1
    by_name = {
        ("Serial correlation", "with the row before"): check.serial,
        ("Serial correlation within clusters", "with the rows just before"): check.serial_within,
        ("Drift within runs", "standard score"): check.drift,
        ("Shares of levels", "share of the rows"): _missed_most(check.shares),
        ("Pairs within clusters", "association (0 to 1)"): _most_associated(check.associations),
    }
    lists = {words: table for words, table in by_name.items() if table is not None}
    numbers, quantiles, unit = check.quantiles.index.unique(0), check.quantiles, check.scale
    n_panels = bool(len(numbers)) + int(free) + len(lists)
    height = max(3.4, 1 + 0.22 * max([len(numbers), *map(len, lists.values())]))
    figure, all_axes = panels(
        n_panels, (3.7 if n_panels in (3, 5) else 4.6, height), 2 if n_panels == 4 else 3
    )
    left, waiting = all_axes[0], iter(all_axes)
    if len(numbers):
        if check.scale == "value":  # the columns have units of their own
            quantiles, unit = _on_one_scale(quantiles), "5 to 95% ranges from the median"
        heights = np.repeat(np.arange(len(numbers)), 5) + np.tile(np.linspace(-0.28, 0.28, 5), len(numbers))
        _draw_bands(next(waiting), quantiles, heights, [text(name, 20) for name in numbers])
        left.set(title="5, 25, 50, 75 and 95% quantiles", xlabel=unit)
    if free:
        right = next(waiting)
        right.axline((0, 0), slope=1, color="0.4", lw=0.6)
        right.vlines(pairs["observed"], pairs["lower"], pairs["upper"], color="0.7", lw=1.2)
        _draw_observed(right, pairs, pairs["observed"])
        right.set(title="Correlations", xlabel="observed", ylabel="simulated")
        right.set_box_aspect(1)
    for last, ((title, label), table) in zip(waiting, lists.items()):
        _draw_bands(
            last,
            table,
            np.arange(len(table)),
            [text(name, 20 if name in parts else 30) for name in table.index],
        )
        last.set(title=title, xlabel=label)
    for axes in all_axes:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    if check.of_prior and len(numbers):  # its tables can reach hundreds of times as far as the rows
        left.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(quantiles["observed"].abs().max())))
    key = {
        "simulated, 95% range": Line2D([], [], color="0.7", lw=2.5),
        "observed, inside": Line2D([], [], color=colour(0), marker=".", ls=""),
        "observed, outside": Line2D([], [], color=colour(1), marker=".", ls=""),
    }
    legend(figure, key)
    return figure
