"""ArviZ's view of the posterior, with the point estimates on top."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..arrays import Array
from ..errors import DataError, one_of
from ..fits.base import Fit, scalars
from ..mixture import declared
from ..studies.comparison import Comparison, as_comparison
from .style import caption, colour, legend, marker, panels, styled, text

_MOST_PANELS = 12
_DASHES = ("--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))


def _with_posterior(result: Fit | Comparison) -> Comparison:
    comparison = as_comparison(result)
    if comparison.posterior is None:
        raise DataError("This plot needs a posterior among the fits. Add the result of sample.")
    return comparison


def _panels(
    comparison: Comparison, parameters: str | Sequence[str] | None, height: float
) -> Iterator[tuple[Any, xr.Dataset, dict[str, Array]]]:
    """For each scalar that is shown: its axes, its draws and each fit's estimates (n_components,)."""
    fit, found = comparison.posterior, {}
    wanted = ["weights", *fit.params] if parameters is None else np.atleast_1d(parameters).tolist()
    for name in wanted:
        one_of("parameter", name, ["weights", *fit.params])
    for name, where, at in scalars(fit):
        draws = np.minimum(
            fit.idata["posterior"][name].values[:, :, :, *at],
            declared(fit.model, fit.table)[name].constraint.shown_up_to,
        )
        if name in wanted and np.ptp(draws, axis=(0, 1)).all() and (parameters or len(set(at)) < 2):
            found[name, where, at] = draws
    if not found:
        raise DataError("These parameters are fixed, so there is nothing to draw.")

    def interest(key: Any) -> tuple[bool, bool, float]:
        draws = found[key]
        return (
            len(key[2]) > 0,
            len(key[2]) > 1,
            -np.ptp(draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1)).mean(),
        )

    kept = set(sorted(found, key=interest)[:_MOST_PANELS])
    figure, all_axes = panels(len(kept), (3.1, height), 2 if len(kept) == 4 else 3)
    if len(kept) < len(found):
        caption(figure, f"{len(kept)} of {len(found)} parameters: those that part the clusters most")
    for axes, (name, where, at) in zip(all_axes, (key for key in found if key in kept)):
        title = f"{name}[{', '.join(text(label, 20) for label in where)}]" if at else name
        draws = found[name, where, at]
        data = xr.Dataset(
            {"x": (("chain", "draw", "component"), draws)}, {"component": range(draws.shape[2])}
        )
        yield axes, data, {other: comparison.aligned(other)[name][:, *at] for other in comparison.comparable}
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(axis="x", scilimits=(-3, 5))


def _collection(axes: Any, data: xr.Dataset, **aesthetics: Any) -> Any:
    """Lets ArviZ draw on our axes, a colour for each component."""
    from arviz_plots import PlotCollection

    targets = xr.Dataset(
        {"figure": np.array(axes.figure, dtype=object), "plot": np.array(axes, dtype=object)}
    )
    aesthetics["color"] = [colour(k) for k in range(data.sizes["component"])]
    by = {name: ["component"] for name in aesthetics}
    return PlotCollection(data, xr.DataTree(targets), aes=by, backend="matplotlib", **aesthetics)


@styled
def forest(result: Fit | Comparison, parameters: str | Sequence[str] | None = None) -> Figure:
    """ArviZ's intervals for each component, with each method's point estimate beside them.

    Parameters
    ----------
    result : Comparison or PosteriorFit
    parameters : str or sequence of str, optional
        Such as ``"weights"``. By default all, with only the diagonals of matrices. At most 12 are drawn.
    """
    import arviz as az

    comparison, key = _with_posterior(result), {}
    numbers = np.arange(comparison.posterior.model.n_components)
    widths = (min(0.5, comparison.ci_prob / 1.5), comparison.ci_prob)
    key[f"posterior median, {widths[0]:.0%} and {100 * widths[1]:g}% intervals"] = Line2D(
        [], [], color=colour(0), marker="o", mfc="white", lw=2
    )
    for axes, data, estimates in _panels(comparison, parameters, 0.75 + 0.6 * len(numbers)):
        options = {"combined": True, "ci_probs": widths, "ci_kind": "eti", "point_estimate": "median"}
        visuals = {"ticklabels": False, "remove_axis": False}
        az.plot_forest(
            data, plot_collection=_collection(axes, data, y=numbers), labels=[], visuals=visuals, **options
        )
        for i, (name, values) in enumerate(estimates.items()):
            heights = numbers + 0.6 * (i + 1) / (len(estimates) + 0.5)
            (key[text(name)],) = axes.plot(values, heights, marker(i + 1), color="0.15", mfc="none", ms=4.5)
        axes.set(
            yticks=numbers,
            yticklabels=[text(comparison.names[k], 14) for k in numbers],
            ylim=(numbers[-1] + 0.8, -0.4),
        )
    legend(axes.figure, key, 4 if len(axes.figure.axes) > 4 else 2)
    return axes.figure


@styled
def density(result: Fit | Comparison, parameters: str | Sequence[str] | None = None) -> Figure:
    """ArviZ's marginal posterior densities, with a line at each point estimate. Arguments as for `forest`."""
    import arviz as az

    comparison = _with_posterior(result)
    key = {
        text(comparison.names[k]): Line2D([], [], color=colour(k))
        for k in range(comparison.posterior.model.n_components)
    }
    hidden = ("credible_interval", "point_estimate", "point_estimate_text", "title", "remove_axis")
    for axes, data, estimates in _panels(comparison, parameters, 2.0):
        az.plot_dist(
            data, kind="kde", plot_collection=_collection(axes, data), visuals=dict.fromkeys(hidden, False)
        )
        for i, (name, values) in enumerate(estimates.items()):
            style: dict[str, Any] = {"linestyle": _DASHES[i % len(_DASHES)], "linewidth": 1}
            key[text(name)] = Line2D([], [], color="0.2", **style)
            for k in np.flatnonzero(np.isfinite(values)).tolist():
                axes.axvline(values[k], color=colour(k), **style)
        axes.set(yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
    legend(axes.figure, key, 5)
    return axes.figure
