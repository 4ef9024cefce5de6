"""The space in which rows are drawn: a line, a triangle or a plane, according to the data."""

import textwrap
from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from matplotlib.patheffects import AbstractPathEffect, withStroke
from mpltern.ternary import TernaryAxes  # importing it registers the projection
from scipy.special import softmax

from ..arrays import Array, Params
from ..data.kinds import CONTINUOUS, kind_of
from ..data.observations import Observations
from ..data.tally import as_expanded, assigned_weights, copies, members, unassigned
from ..effort import PLOTTED_ROWS
from ..families.base import Family
from ..families.elliptical.family import Elliptical
from ..partitions.strata import stratified
from .arrows import draw_arrows
from .projections import JITTERED, View, jittered, principal, two_columns
from .style import colour, marker, text

# It parts a curve from the rows of its own colour.
_HALO: list[AbstractPathEffect] = [withStroke(linewidth=3.2, foreground="white")]
_MOST_BINS = 50


class Canvas(ABC):
    """Draws rows, and components where their density can be shown. `caption` says how to read it.

    No cluster in any of the `partitions` (n_partitions, n_rows) is left out of the picture.
    """

    projection: str | None = None
    size = (4.4, 3.7)

    def __init__(self, family: Family, table: Observations, partitions: Array) -> None:
        self.family, self.partitions = family, partitions
        self.frequencies, self.weights = members(table), assigned_weights(table)
        strata = pd.DataFrame(partitions.T).groupby(list(range(len(partitions)))).ngroup().to_numpy()
        self.shown, times, stands_for = stratified(strata, self.frequencies, PLOTTED_ROWS)
        self.masses = times * stands_for * (table.counted / np.maximum(copies(table), 1))[self.shown]
        self.names, self.values = [text(name) for name in table.columns], table._filled
        self.incomplete = table.incomplete
        self.kind, self.table = kind_of(family), table
        # Whether the rows are whole numbers in columns of their own, and so fall on one another.
        self.has_ties = all(kind_of(part).is_independent for part in table._parts)
        self.shares = self.kind.shown(self.values)
        self.points, self.caption = self.shares, ""
        self.lay_out()
        if self.incomplete[self.shown].any():
            self.caption += " A dot marks a row with gaps, whose place is estimated."
        if unassigned(table).any():
            self.caption += " Unassigned rows have no place."
        if len(self.shown) < np.count_nonzero(self.frequencies):
            self.caption += f" {len(self.shown):,} rows are shown, with some of every cluster."

    def embedding(self) -> Array:
        """The rows in the family's own coordinates, (n_rows, n_coordinates)."""
        return as_expanded(self.family.embed, self.values, self.frequencies)

    def span(self, values: Array, tail: float) -> tuple[Array, Array]:
        """The ends of a range that leaves out at most this `tail` of any cluster's `values`, on each side."""
        groups = [labels == k for labels in self.partitions for k in np.unique(labels[self.weights > 0])]
        ends = [
            np.quantile(values[rows], [tail, 1 - tail], 0, weights=self.weights[rows], method="inverted_cdf")
            for rows in groups
        ]
        return np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))

    @abstractmethod
    def lay_out(self) -> None:
        """Work out what does not depend on the fit."""

    @abstractmethod
    def label(self, axes: Axes) -> None:
        """Name the axes."""

    def title(self, axes: Axes, words: str) -> None:
        """Name the panel."""
        axes.set_title(words, loc="left", fontweight="bold")

    def scatter(self, axes: Axes, rows: Array, **style: object) -> PathCollection:
        """Mark the rows at these positions."""
        area = np.clip(400 / np.sqrt(len(self.shown)), 6, 36)
        return axes.scatter(*self.points[rows].T, **{"s": area, "zorder": 3} | style)  # type: ignore[arg-type]

    def places(self, axes: Axes) -> Array:
        """The rows in the axes' own coordinates, (n_rows, 2)."""
        return self.points

    def rows(self, axes: Axes, labels: Array, uncertainty: Array) -> None:
        """Mark each row in its cluster's colour, paler as its label is less certain."""
        for k in np.unique(labels[self.shown]):
            rows, ink = self.shown[labels[self.shown] == k], np.array(to_rgb(colour(k)))
            faces = ink + (1 - ink) * np.minimum(2 * uncertainty[rows], 1).clip(0)[:, None]
            self.scatter(
                axes, rows, c=faces.clip(0, 1), edgecolors=colour(k), linewidths=0.5, marker=marker(k)
            )
        self.finish(axes)

    def arrows(self, axes: Axes) -> str:
        """Show where the columns lie, if the axes do not say, and give the words for that."""
        return ""

    def finish(self, axes: Axes) -> None:
        """Dot the rows that have gaps, and name the axes."""
        if self.incomplete[self.shown].any():
            self.scatter(
                axes, self.shown[self.incomplete[self.shown]], s=3, c="black", linewidths=0, zorder=4
            )
        self.label(axes)

    @abstractmethod
    def components(self, axes: Axes, family: Family, weights: Array, params: Params, numbers: Array) -> None:
        """Draw component k in the colour of cluster `numbers[k]`."""


def _densities(family: Family, grid: Array, params: Params) -> Array:
    with np.errstate(all="ignore"):
        return family.log_density(family.prepare(grid), {name: params[name] for name in family.parameters})


def _levels(log_density: Array, log_area: Array | float = 0.0) -> Array:
    """The heights above which a density on a grid holds 90% and 50% of its mass."""
    order = np.argsort(-log_density)
    mass = softmax(log_density + log_area)[order].cumsum()
    return np.unique(log_density[order][np.minimum(mass.searchsorted((0.9, 0.5)), len(mass) - 1)])


def _contour(axes: Axes, grid: Array, height: Array, levels: Array, k: int) -> None:
    """Cluster k's contours on a `grid` (2, n, n) in the plane of the axes, whatever their projection."""
    heights = height.reshape(grid.shape[1:])
    Axes.contour(
        axes,
        *grid,
        heights,
        levels,
        colors=colour(k),
        linewidths=1.4,
        linestyles="-",
        zorder=4,
        transform=axes.transData,
    ).set_path_effects(_HALO)


class Line(Canvas):
    """One column, or two parts: a histogram under the components' densities."""

    def lay_out(self) -> None:
        """Far outliers are left off the axis."""
        x = self.shares[:, 0]
        (low, high), counted = self.span(x, 0.1), x[self.weights > 0]
        reach = 3 * (high - low) or np.inf
        ends = max(counted.min(), low - reach), min(counted.max(), high + reach)
        # Bins narrower than the step between values would stand empty.
        n_bins = min(1.3 * np.sqrt(self.weights.sum()), len(np.unique(counted)))
        self.edges = np.linspace(*ends, int(np.clip(n_bins, 8, _MOST_BINS)))
        if self.has_ties:  # each bin has the same number of whole numbers
            step = np.ceil((ends[1] - ends[0] + 1) / _MOST_BINS)
            self.edges = np.arange(np.floor(ends[0]) - 0.5, ends[1] + step, step)
        self.points = np.column_stack([x, np.zeros(len(x))])
        self.has_curves = not (self.kind.has_depth or self.table.recipe.levels)
        if self.has_curves:
            self.caption = "Curves: each component's share of the density."

    def label(self, axes: Axes) -> None:
        """The histogram is a density."""
        axes.set(
            xlabel=f"share of {self.names[0]}" if self.kind.has_parts else self.names[0], ylabel="density"
        )
        for levels in self.table.recipe.levels.values():
            axes.set_xticks(range(len(levels.names)), map(text, levels.names))
        pad = 0.03 * np.ptp(self.edges)
        axes.set_xlim(self.edges[0] - pad, self.edges[-1] + pad)

    def rows(self, axes: Axes, labels: Array, uncertainty: Array) -> None:
        """Stack the clusters in a histogram, with the rows along its foot."""
        present, x = np.unique(labels), self.points[:, 0]
        each = self.weights / (self.weights.sum() * (self.edges[1] - self.edges[0]))
        groups = [x[labels == k] for k in present]
        weights, inks = [each[labels == k] for k in present], [colour(k) for k in present]
        heights = axes.hist(
            groups, self.edges.tolist(), weights=weights, color=inks, alpha=0.3, stacked=True
        )[0]
        top = float(np.max(heights))
        axes.set_ylim(-0.05 * top, 1.25 * top)
        super().rows(axes, labels, uncertainty)

    def components(self, axes: Axes, family: Family, weights: Array, params: Params, numbers: Array) -> None:
        """Weighted densities, and their sum."""
        if not self.has_curves:
            return
        x = np.linspace(self.edges[0], self.edges[-1], 400)
        x = np.unique(x.round().clip(0)) if self.has_ties else x
        grid = np.column_stack([x, 1 - x]).clip(1e-12) if self.kind.has_parts else x[:, None]
        curves = weights[:, None] * np.exp(_densities(family, grid, params))
        axes.plot(x, curves.sum(axis=0), color="0.2", linewidth=1, linestyle="--")
        for curve, k in zip(curves, numbers):
            axes.plot(x, curve, color=colour(k), zorder=4, path_effects=_HALO)


class Triangle(Canvas):
    """Three parts: the simplex, with contours."""

    projection = "ternary"
    size = (4.2, 4.1)

    def lay_out(self) -> None:
        """The grid is even in log-ratios, which resolves narrow components and those at an edge."""
        if self.kind.is_discrete:
            return
        ratios = np.log(self.shares[:, :2]) - np.log(self.shares[:, 2:])
        low, high = self.span(ratios, 0.005)
        ticks = np.linspace(low - 0.6 * (high - low), high + 0.6 * (high - low), 160).clip(-25, 25)
        a, b = np.meshgrid(*ticks.T)
        self.grid = softmax(np.column_stack([a.ravel(), b.ravel(), np.zeros(a.size)]), axis=1)
        self.caption = "Contours hold 50% and 90% of each component."

    def label(self, axes: TernaryAxes) -> None:
        """Each corner is one pure part. Names run inwards from the corners, so that long ones fit."""
        axes.set_title(self.names[0], y=1, fontweight="normal")
        for x, side, name in zip((0, 1), ("left", "right"), self.names[1:]):
            axes.text(x, -0.08, name, ha=side, va="top", transform=axes.transAxes, in_layout=True)
        axes.figure.get_layout_engine().set(h_pad=0.2)
        for axis in (axes.taxis, axes.laxis, axes.raxis):
            axis.set_ticks([0.2, 0.4, 0.6, 0.8])
        axes.tick_params(labelsize="x-small", colors="0.4", labelrotation="horizontal")
        axes.grid(color="0.92")
        for spine in axes.spines.values():
            spine.set_visible(True)

    def places(self, axes: TernaryAxes) -> Array:
        """In the plane of the triangle."""
        return axes.transProjection.transform(self.points)

    def title(self, axes: TernaryAxes, words: str) -> None:
        """Beside the apex, where there is room."""
        axes.text(
            0,
            1,
            textwrap.fill(words, 12, break_long_words=False),
            va="top",
            fontweight="bold",
            transform=axes.transAxes,
        )

    def components(
        self, axes: TernaryAxes, family: Family, weights: Array, params: Params, numbers: Array
    ) -> None:
        """Contours of the density on the simplex."""
        if self.kind.is_discrete:
            return
        flat = axes.transProjection.transform(self.grid).T.reshape(2, 160, 160)
        for height, k in zip(_densities(family, self.grid, params), numbers):
            levels = _levels(height, np.log(self.grid).sum(axis=1))
            _contour(axes, flat, height, levels, k)


class Plane(Canvas):
    """Two columns as they are, or more by their first two principal components; or else a chosen `view`."""

    def __init__(
        self, family: Family, table: Observations, partitions: Array, view: View | None = None
    ) -> None:
        self.view = view
        super().__init__(family, table, partitions)

    def lay_out(self) -> None:
        """Project the family's own embedding."""
        if self.view is None and (self.kind.has_parts or len(self.names) > 2):
            self.view = principal(self.embedding(), self.shown, self.masses)
        elif self.view is None and any(kind_of(part) is not CONTINUOUS for part in self.table._parts):
            self.view = two_columns(self.table, self.table.columns)
        if self.view is None:
            self.axis_names, self.caption = self.names, "Contours hold 50% and 90% of each component."
            return
        self.points, self.axis_names, self.caption, projected, _ = self.view
        if projected and self.has_ties:
            self.points = jittered(self.points, 0.02 * np.ptp(self.points, axis=0))
            self.caption += f" {JITTERED}"
        if projected and any(getattr(member.family, "powers", None) for member in self.family._members(())):
            self.caption += " Skewed columns were first transformed, as in the model."

    def label(self, axes: Axes) -> None:
        """Name the axes, and any levels along them."""
        axes.set(xlabel=self.axis_names[0], ylabel=self.axis_names[1])
        for axis, levels in zip((axes.xaxis, axes.yaxis), self.view.levels if self.view else ()):
            if levels:
                axis.set_ticks(range(len(levels)), [text(level, 12) for level in levels])

    def arrows(self, axes: Axes) -> str:
        """An arrow is a column's covariance with the two axes."""
        if self.view is None or not self.view.projected:
            return ""
        columns, names = self.embedding()[self.shown], self.family.embedded_names(self.table.columns)
        if columns.shape[1] != len(names):  # a user's family may have other coordinates
            return ""
        return draw_arrows(axes, self.points[self.shown], columns, self.masses, list(map(text, names)))

    def components(self, axes: Axes, family: Family, weights: Array, params: Params, numbers: Array) -> None:
        """Contours, unless the plane is a projection."""
        if self.view is not None:
            return
        # With powers, the contours are the ellipses of the transformed columns, taken back to the table's units.
        transform = family.transform if isinstance(family, Elliptical) else None
        low, high = self.span(transform.forward(self.points) if transform else self.points, 0.01)
        even = np.array(np.meshgrid(*np.linspace(2 * low - high, 2 * high - low, 300).T)).reshape(2, -1).T
        grid = transform.backward(even) if transform else even
        heights = _densities(family, grid, params)
        if transform:
            heights = heights - transform.log_jacobian(grid)
        limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
        for height, k in zip(heights, numbers):
            _contour(axes, grid.T.reshape(2, 300, 300), height, _levels(height), k)
        axes.set(**limits)


def canvas_for(family: Family, table: Observations, partitions: Array) -> Canvas:
    """The canvas that suits this many columns of this kind."""
    kind = kind_of(family)
    dim = kind.n_free_columns(len(table.columns))
    if dim == 1:
        return Line(family, table, partitions)
    if dim == 2 and kind.has_parts:
        return Triangle(family, table, partitions)
    return Plane(family, table, partitions)
