"""The rows by cluster."""

import textwrap
from collections.abc import Hashable, Sequence
from itertools import combinations_with_replacement

from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..arrays import Array
from ..comparison.aligning import as_comparison
from ..comparison.result import Comparison
from ..errors import DataError, one_of
from ..results.base import Fit
from .canvas import Canvas, Line, Plane, canvas_for
from .marks import Marks, name_points, positions_of
from .projections import discriminant, principal, two_columns
from .style import blank, caption, colour, legend, marker, panels, styled, text

_PAIRED, _MOST_PAIRED = 4, 8  # columns of a pairs plot: by default, and as many as fit a page


def _key(names: list[str]) -> dict[str, Line2D]:
    return {
        text(name): Line2D([], [], color=colour(k), marker=marker(k), ls="") for k, name in enumerate(names)
    }


@styled
def clusters(
    result: Fit | Comparison,
    *,
    columns: Sequence[str] | None = None,
    projection: str | None = None,
    colour_by: ArrayLike | None = None,
    mark_by: ArrayLike | None = None,
    name_rows: Sequence[Hashable] = (),
) -> Figure:
    """The rows by cluster, paler where the label is uncertain.

    By default three parts are drawn on the simplex with density contours, two parts or one column as a
    histogram with densities, two columns as they are, and anything wider by its first two principal components.
    A projection has arrows for the six columns that it shows best.

    Parameters
    ----------
    result : fit or Comparison
        A comparison gets a panel for each fit.
    columns : two of the fitted columns, optional
        Draw these, in their own units.
    projection : {"principal", "discriminant"}, optional
        The discriminant view is chosen to separate the clusters, and so flatters them.
    colour_by, mark_by : Series or array of shape (n_rows,), optional
        A column that was not fitted. Whichever of the two is not given shows the cluster.
    name_rows : sequence of row names
        Ring these rows, and write their names.
    """
    comparison = as_comparison(result)
    reference, n_fits = comparison.fits[comparison.reference], len(comparison.fits)
    canvas = _chosen_canvas(reference, comparison.labels.to_numpy().T, columns, projection)
    named = positions_of(name_rows, reference.table)
    named = named[canvas.frequencies[named] > 0]
    marks = None if colour_by is None and mark_by is None else Marks(reference.table, colour_by, mark_by)
    size = canvas.size if n_fits > 1 else (6.6, 4.8)
    figure, all_axes = panels(n_fits, size, 2 if n_fits == 4 else 3, canvas.projection)
    for axes, (name, fit) in zip(all_axes, comparison.fits.items()):
        labels = comparison.labels[name].to_numpy()
        if marks:
            marks.draw(canvas, axes, labels)
        else:
            canvas.rows(axes, labels, fit.uncertainty)
        same_space = (fit.table.columns, fit.table.kind) == (reference.table.columns, reference.table.kind)
        if same_space:
            canvas.components(axes, fit.model.family, fit.weights, fit.params, comparison.alignment[name])
        if len(named):
            name_points(canvas, axes, named, reference.table.index)
        canvas.title(axes, text(name))
    words = [
        "" if marks else "Paler rows are less certain.",
        canvas.caption.strip(),
        canvas.arrows(all_axes[0]),
    ]
    caption(figure, " ".join(filter(None, words)))
    legend(figure, marks.key(figure, comparison.names) if marks else _key(comparison.names))
    return figure


@styled
def pairs(result: Fit | Comparison, columns: Sequence[str] | None = None) -> Figure:
    """Each pair of a few columns, in their own units, with the rows by cluster. Counts are shown as shares.

    Parameters
    ----------
    result : fit or Comparison
        Of a comparison, the reference fit is drawn.
    columns : two to eight of the fitted columns, optional
        By default the four that most set the clusters apart.
    """
    comparison = as_comparison(result)
    fit = comparison.fits[comparison.reference]
    columns = _leading(comparison) if columns is None else columns
    if isinstance(columns, str) or not 2 <= len(columns) <= _MOST_PAIRED:
        raise DataError(f"A pairs plot needs 2 to {_MOST_PAIRED} of the fitted columns, not {columns!r}.")
    names, labels = list(columns), comparison.labels[comparison.reference].to_numpy()
    canvas = Plane(fit.model.family, fit.table, labels[None], two_columns(fit.table, names[:2]))
    side = len(names) - 1
    figure = blank((max(2.4 * side, 6), max(2.2 * side, 4.3) + 0.5))
    for column, row in combinations_with_replacement(range(side), 2):
        axes = figure.add_subplot(side, side, row * side + column + 1)
        canvas.view = two_columns(fit.table, [names[column], names[row + 1]])
        canvas.points, canvas.axis_names = (
            canvas.view.points,
            [textwrap.fill(name, 24) for name in canvas.view.axis_names],
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4))
        canvas.rows(axes, labels, fit.uncertainty)
        for marks in axes.findobj(PathCollection):
            marks.set_sizes(marks.get_sizes() / 2)
        axes.label_outer()
    caption(figure, f"Paler rows are less certain. {canvas.caption.strip()}".strip())
    legend(figure, _key(comparison.names))
    return figure


def _leading(comparison: Comparison) -> list[str]:
    """The clusters' leading markers, made up with the first columns if they are too few."""
    columns = comparison.fits[comparison.reference].table.columns
    return list(dict.fromkeys([*comparison.profiles._leading_columns(_PAIRED), *columns]))[:_PAIRED]


def _chosen_canvas(
    fit: Fit, partitions: Array, columns: Sequence[str] | None, projection: str | None
) -> Canvas:
    family, table = fit.model.family, fit.table
    if columns is not None and projection is not None:
        raise DataError("Give columns or a projection, not both.")
    if columns is not None:
        return Plane(family, table, partitions, two_columns(table, columns))
    default = canvas_for(family, table, partitions)
    if projection is None:
        return default
    one_of("projection", projection, ("principal", "discriminant"))
    if isinstance(default, Line):
        raise DataError(
            "These rows have one dimension, so there is nothing to project. Leave projection out."
        )
    points = default.embedding()
    if projection == "principal":
        return Plane(family, table, partitions, principal(points, default.shown, default.masses))
    return Plane(family, table, partitions, discriminant(points, default.shown, default.masses, fit.labels))
