"""Where runs climb to, from one start or from many."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from ..arrays import Array
from ..checks.starts import StartSensitivity
from ..comparison.aligning import as_comparison
from ..comparison.result import Comparison
from ..em.methods import METHODS
from ..errors import DataError
from ..results.point import PointFit
from .canvas import canvas_for
from .style import MOST_LINEAR_STEPS, colour, legend, panels, require, styled, text

_COLOURED = 5  # the best optima, which have a colour each


def _climb(axes: Axes, method: str, curves: list[Array]) -> None:
    """Frame the top of the climb: the first steps of a poor start would flatten all the rest."""
    ends = np.array([curve[-1] for curve in curves if len(curve)] or [0.0])
    early = np.median([curve[min(1, len(curve) - 1)] for curve in curves if len(curve)] or [0.0])
    low, high = min(np.quantile(ends, 0.05), early, ends.max() - 5), ends.max()
    margin = 0.1 * (high - low)
    what = "classification log-likelihood" if METHODS[method].hard else "log-likelihood"
    axes.set(xlabel="iteration", ylabel=what if METHODS[method].weighted else "sum of best log densities")
    axes.set_ylim(low - margin, high + margin)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if max(map(len, curves)) > MOST_LINEAR_STEPS:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.set_xlim(left=0)


@styled
def traces(result: PointFit | Comparison) -> Figure:
    """Each point fit's own objective by iteration, with the winning start among all the others."""
    named = as_comparison(result).fits
    fits = {name: fit for name, fit in named.items() if isinstance(fit, PointFit)}
    if not fits:
        raise DataError("traces needs a result of fit. For a posterior's chains, use plot.relabelling.")
    figure, all_axes = panels(len(fits), (3.3, 3))
    key = {"other starts": Line2D([], [], color="0.75", lw=0.8)}
    for axes, (name, fit) in zip(all_axes, fits.items()):
        alike = (fit.starts["init"] == "continued") == (fit.starts["init"][fit.best_start] == "continued")
        curves = [curve for curve, same_rows in zip(fit.traces, alike) if same_rows]
        lines = [np.column_stack([np.arange(len(curve)), curve]) for curve in curves]
        axes.add_collection(LineCollection(lines, colors="0.75", linewidths=0.6))
        (key["winning start"],) = axes.plot(fit.trace, color=colour(0), lw=2, marker="o", markevery=[-1])
        _climb(axes, fit.method, curves)
        axes.set_title(text(name))
    legend(figure, key)
    return figure


def _shade(optimum: int) -> str:
    if optimum < 0:  # the run collapsed
        return "0.85"
    return colour(optimum) if optimum < _COLOURED else "0.55"


@styled
def start_traces(result: StartSensitivity) -> Figure:
    """The climb from every start of `start_sensitivity`, coloured by the optimum that it reached."""
    require(result, StartSensitivity, "start_sensitivity")
    methods, key = result.table.groupby("method", sort=False), {}
    figure, all_axes = panels(methods.ngroups, (3.3, 3.2))
    for axes, (method, runs) in zip(all_axes, methods):
        for row, optimum in runs["optimum"].items():
            style = {"color": _shade(optimum), "lw": 0.7, "zorder": 3 - optimum % 1000 / 1000}
            axes.plot(result.traces[row], marker=".", markevery=slice(-1, None), **style)
        _climb(
            axes, method, [result.traces[row] for row in runs.index[runs["optimum"] >= 0]] or [np.zeros(1)]
        )
        axes.set_title(METHODS[method].title)
    labels = {-1: "collapsed", 0: "best optimum", _COLOURED: "worse optima"}
    shown = set(np.minimum(result.table["optimum"], _COLOURED))
    for optimum in sorted(shown, key=lambda k: (k < 0, k)):
        key[labels.get(optimum, f"optimum {optimum}")] = Line2D([], [], color=_shade(optimum))
    legend(figure, key)
    return figure


@styled
def hit_rates(result: StartSensitivity) -> Figure:
    """The share of starts that reached each of the 12 best optima, with its 95% interval, and any mass."""
    require(result, StartSensitivity, "start_sensitivity")
    methods = result.optima.groupby("method", sort=False)
    n_bars = min(methods.size().max(), 12)
    figure, all_axes = panels(methods.ngroups, (3.3, 1.1 + 0.26 * n_bars))
    key: dict[str, Line2D] = {}
    for axes, (method, optima) in zip(all_axes, methods):
        top = optima.head(n_bars)
        places, rate = np.arange(len(top)), top["hit_rate"]
        errors = np.maximum([rate - top["lower"], top["upper"] - rate], 0)
        axes.barh(places, rate, xerr=errors, color=[_shade(k) for k in range(len(top))], error_kw={"lw": 0.8})
        if "mass" in top:
            (diamond,) = axes.plot(
                top["mass"], places, "D", color="0.1", mfc="white", clip_on=False, zorder=4
            )
            key["posterior probability of its peak"] = diamond
        axes.set_yticks(places, ["best", *(f"{gap:,.2f} lower" for gap in top["gap"].iloc[1:])])
        shown = f"\n{n_bars} of {len(optima)} optima" if len(optima) > n_bars else ""
        axes.set(xlabel="share of starts", ylim=(n_bars - 0.4, -0.6))
        axes.set_title(METHODS[method].title + shown)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    if key:
        legend(figure, key)
    return figure


@styled
def unstable_rows(result: StartSensitivity) -> Figure:
    """The rows, shaded by the share of starts that put them in another cluster than the best optimum does."""
    require(result, StartSensitivity, "start_sensitivity")
    canvas = canvas_for(result.model.family, result.rows, result.labels.to_numpy().T)
    figure, all_axes = panels(result.instability.shape[1], canvas.size, projection=canvas.projection)
    for axes, (method, column) in zip(all_axes, result.instability.items()):
        share = column.to_numpy()
        order = canvas.shown[np.argsort(share[canvas.shown])]
        style = {"cmap": "Reds", "vmin": 0, "vmax": 1, "edgecolors": "0.5", "linewidths": 0.4}
        dots = canvas.scatter(axes, order, c=share[order], **style)
        canvas.label(axes)
        canvas.title(axes, METHODS[method].title)
    label = "share of starts that change the row's cluster"
    figure.colorbar(
        dots, ax=all_axes, location="bottom", shrink=0.8, aspect=40, fraction=0.06, pad=0.02, label=label
    )
    return figure
