"""The posterior's intervals and densities, with the point estimates on top."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..arrays import Array, spread_evenly
from ..comparison.aligning import as_comparison
from ..comparison.result import Comparison
from ..effort import PROFILE_DRAWS
from ..errors import DataError, one_of
from ..model.mixture import declared
from ..parameters import Scalar
from ..results.base import Fit, scalars
from .style import caption, colour, legend, marker, panels, styled, text

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit

_TITLE_LETTERS = 26  # that fit over a panel
_DASHES: tuple = ("--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))


def _posterior_of(comparison: Comparison) -> "PosteriorFit":
    if comparison.posterior is None:
        raise DataError("This plot needs a posterior among the fits. Add the result of sample.")
    return comparison.posterior


def _panels(
    comparison: Comparison, parameters: str | Sequence[str] | None, height: float
) -> Iterator[tuple[Figure, Axes, Array, dict[str, Array]]]:
    """For each scalar shown: the figure, its axes, its draws (n_draws, K) and each fit's estimates (K,)."""
    fit, found = _posterior_of(comparison), {}
    wanted = ["weights", *fit.params] if parameters is None else np.atleast_1d(parameters).tolist()
    for name in wanted:
        one_of("parameter", name, ["weights", *fit.params])
    all_draws, moments = {}, {}
    for name in wanted:
        most = declared(fit.model, fit.table)[name].constraint.shown_up_to
        draws = np.asarray(fit.idata["posterior"][name])
        all_draws[name] = draws = np.minimum(draws, most) if np.isfinite(most) else draws
        some = draws[:, spread_evenly(draws.shape[1], PROFILE_DRAWS)]  # which are enough to choose by
        moments[name] = some.mean(axis=(0, 1)), some.std(axis=(0, 1)), np.ptp(draws, axis=(0, 1)).all(axis=0)
    for name, where, at in scalars(fit):
        if name in wanted and moments[name][2][at] and (parameters or len(set(at)) < 2):
            found[name, where, at] = all_draws[name][:, :, :, *at]
    if not found:
        raise DataError("These parameters are fixed, so there is nothing to draw.")

    def interest(key: Scalar) -> tuple[bool, bool, float]:
        means, sds = (each[~fit._empty, *key[2]] for each in moments[key[0]][:2])
        separation = np.ptp(means) / sds.mean()
        n_axes = len(key[2])  # scalars come first, then vectors, then matrices
        return n_axes > 0, n_axes > 1, -separation

    kept = set(sorted(found, key=interest)[:12])  # as many panels as fit a page
    figure, all_axes = panels(len(kept), (3.1, height), 2 if len(kept) == 4 else 3)
    words, family = [], fit.model.family
    if len(kept) < len(found):
        words.append(f"{len(kept)} of {len(found)} parameters: those that part the clusters most.")
    if any(getattr(member.family, "powers", None) for member in family._members(())):
        words.append(
            "Where a column was transformed for skew, “mean” is its median, and the matrix is on the new scale."
        )
    if words:
        caption(figure, " ".join(words))
    for axes, (name, where, at) in zip(all_axes, (key for key in found if key in kept)):
        labels = ", ".join(text(label, _TITLE_LETTERS // len(where)) for label in where)
        title = f"{name}[{labels}]" if at else name
        if len(title) > _TITLE_LETTERS:
            title = title.replace("[", "\n[", 1)
        draws = found[name, where, at]
        estimates = {other: comparison.aligned(other)[name][:, *at] for other in comparison.comparable}
        yield figure, axes, draws.reshape(-1, draws.shape[2]), estimates
        if fit._empty.any():  # their prior would squeeze the rest into a corner
            low, high = np.quantile(draws[:, :, ~fit._empty], [0.001, 0.999])
            axes.set_xlim(low - 0.1 * (high - low), high + 0.1 * (high - low))
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(axis="x", scilimits=(-3, 5))


@styled
def forest(result: Fit | Comparison, parameters: str | Sequence[str] | None = None) -> Figure:
    """Equal-tailed intervals for each component, with each method's point estimate beside them.

    Parameters
    ----------
    result : Comparison or PosteriorFit
    parameters : str or sequence of str, optional
        Such as ``"weights"``. By default all, with only the diagonals of matrices. At most 12 are drawn.
    """
    comparison, key = as_comparison(result), {}
    numbers = np.arange(_posterior_of(comparison).model.n_components)
    widths = (min(0.5, comparison.ci_prob / 1.5), comparison.ci_prob)
    key[f"posterior median, {widths[0]:.0%} and {100 * widths[1]:g}% intervals"] = Line2D(
        [], [], color=colour(0), marker="o", mfc="white", lw=2
    )
    for figure, axes, draws, estimates in _panels(comparison, parameters, 0.75 + 0.6 * len(numbers)):  # noqa: B007
        inks = [colour(k) for k in numbers.tolist()]
        for width, thickness in zip(widths, (3, 1.5)):
            lower, upper = np.quantile(draws, [(1 - width) / 2, (1 + width) / 2], axis=0)
            axes.hlines(numbers, lower, upper, colors=inks, linewidths=thickness)
        axes.scatter(np.median(draws, axis=0), numbers, facecolors="white", edgecolors=inks, zorder=3)
        for i, (name, values) in enumerate(estimates.items()):
            heights = numbers + 0.6 * (i + 1) / (len(estimates) + 0.5)
            (key[text(name)],) = axes.plot(values, heights, marker(i + 1), color="0.15", mfc="none", ms=4.5)
        axes.set(
            yticks=numbers,
            yticklabels=[text(comparison.names[k], 14) for k in numbers],
            ylim=(numbers[-1] + 0.8, -0.4),
        )
    legend(figure, key, 4 if len(figure.axes) > 4 else 2)
    return figure


@styled
def density(result: Fit | Comparison, parameters: str | Sequence[str] | None = None) -> Figure:
    """Marginal densities by ArviZ's estimator, with a line at each point estimate. Arguments as for `forest`."""
    from arviz_stats.base import array_stats

    comparison = as_comparison(result)
    key = {
        text(comparison.names[k]): Line2D([], [], color=colour(k))
        for k in range(_posterior_of(comparison).model.n_components)
    }
    for figure, axes, draws, estimates in _panels(comparison, parameters, 2.0):  # noqa: B007
        for k, values in enumerate(draws.T):
            grid, heights, _ = array_stats.kde(values)
            axes.plot(grid, heights, color=colour(k))
        for i, (name, values) in enumerate(estimates.items()):
            dashes = _DASHES[i % len(_DASHES)]
            key[text(name)] = Line2D([], [], color="0.2", ls=dashes, lw=1)
            shown = np.flatnonzero(np.isfinite(values))
            inks = [colour(k) for k in shown.tolist()]
            axes.vlines(values[shown], 0, 1, inks, dashes, lw=1, transform=axes.get_xaxis_transform())
        axes.set(yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
    legend(figure, key, 5)
    return figure
