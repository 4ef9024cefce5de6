"""The stratigraphic diagram: the columns along depth or time, with the zones."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..arrays import Array, spread_evenly
from ..comparison.aligning import as_comparison
from ..comparison.result import Comparison
from ..data.compositions import closed
from ..data.kinds import kind_of
from ..effort import PLOTTED_ROWS
from ..errors import DataError, one_of
from ..rendering import PHONE_INCHES
from ..results.base import Fit
from .style import blank, caption, colour, legend, narrow, styled, text

_MOST_COLUMNS, _MOST_ON_A_PHONE = 16, 5
_MOST_SEQUENCES = 40  # that are drawn side by side
_MOST_NUMBERED = 25  # zones
_DOWNWARDS = r"depth|\bage\b|_age\b|\bage_|\bbp\b|_bp\b|[mc]bsf"  # names of positions that grow down a core
_NARROWEST = 0.25  # of the widest panel of parts. Any less, and a rare part has no room for its scale


@styled
def stratigraphy(
    result: Fit | Comparison,
    columns: Sequence[str] | None = None,
    *,
    sequence: object = None,
    downwards: bool | None = None,
) -> Figure:
    """The columns of one sequence along its depth or time, with the zones and each row's cluster probabilities.

    Parameters
    ----------
    result : fit or Comparison
        Of ordered rows.
    columns : sequence of str, optional
        By default all, or the 16 that best set the clusters apart.
    sequence : optional
        The name of the sequence to draw. By default the longest.
    downwards : bool, optional
        Whether positions grow down the page, as in a core, rather than across it. By default they do if their name
        speaks of depth or age.
    """
    comparison = as_comparison(result)
    fit = comparison.fits[comparison.reference]
    order, table = fit._order, fit.table
    assert table.positions is not None
    zones, rows, words = fit.zones(), table._links.rows, []
    if table.sequences is not None:
        name = pd.Series(table.sequences).mode()[0] if sequence is None else str(sequence)
        one_of("sequence", name, pd.unique(table.sequences))
        zones, rows = zones[zones["sequence"] == name], rows[table.sequences[rows] == name]
        words.append(f"{text(order.sequences)} {text(name)}.")
    elif sequence is not None:
        raise DataError("These rows are one sequence. Leave out sequence.")
    shown = _chosen_columns(comparison, columns)
    down = bool(re.search(_DOWNWARDS, order.name, re.IGNORECASE)) if downwards is None else downwards
    edges = _edges(table.positions[rows], order.step)
    ends = np.append(0, zones["rows"].cumsum())
    thinned = rows[spread_evenly(len(rows), PLOTTED_ROWS)]
    values, shares = _amounts(fit, shown, thinned)
    sizes = np.fmax(np.nanmax(values, axis=0, initial=0), 1e-300) if shares else np.ones(len(shown))
    sizes = np.maximum(sizes / sizes.max(), _NARROWEST)
    figure, all_axes = _strips(np.append(sizes, 0.6 if down else 1), down)
    for axes, name, column in zip(all_axes, shown, values.T):
        _curve(axes, table.positions[thinned], column, down, shares, text(name, 16))
        if name in table.recipe.levels:
            _name_the_ends(axes.xaxis if down else axes.yaxis, table.recipe.levels[name].names)
        for first, end in pairwise(ends if len(zones) <= _MOST_NUMBERED else []):
            shade = axes.axhspan if down else axes.axvspan
            shade(edges[first], edges[end], color=colour(fit.labels[rows[first]]), alpha=0.16, lw=0, zorder=0)
    last = all_axes[-1]
    _probabilities(last, _edges(table.positions[thinned], order.step), fit.memberships[thinned], down)
    if len(zones) <= _MOST_NUMBERED:
        _number_zones(last, zones.index, edges[ends], down)
    _position_axis(all_axes[0] if down else last, fit, edges, down)
    amounts = "Per cent of the total" if shares else "Each column"
    if len(shown) < len(table.columns):
        amounts += f" ({len(shown)} of {len(table.columns):,} columns)"
    words.append(
        f"{amounts} along {text(order.name)}. The last panel has each row's probability of each cluster."
    )
    if len(zones) <= _MOST_NUMBERED:
        words.append("Shaded and numbered bands are zones: runs of rows in one cluster.")
    caption(figure, " ".join(words))
    legend(figure, _key(comparison), 6)
    return figure


@styled
def sequences(result: Fit | Comparison) -> Figure:
    """Each row's cluster probabilities along its sequence, with a band for each of the 40 longest sequences."""
    comparison = as_comparison(result)
    fit = comparison.fits[comparison.reference]
    order, table = fit._order, fit.table
    assert table.positions is not None
    rows = table._links.rows
    names = pd.Series(np.full(len(table), "") if table.sequences is None else table.sequences)
    longest = names.value_counts().index[:_MOST_SEQUENCES]
    shown = [name for name in names.unique() if name in longest]
    figure = blank((PHONE_INCHES if narrow.get() else 7.5, 1.8 + 0.2 * len(shown)))
    axes, limits = figure.add_subplot(), []
    for place, name in enumerate(shown):
        inside = rows[names.to_numpy()[rows] == name]
        inside = inside[spread_evenly(len(inside), PLOTTED_ROWS)]
        limits.append(edges := _edges(table.positions[inside], order.step))
        _stack(axes, edges, 0.8 * fit.memberships[inside], False, place - 0.4)
    axes.set_yticks(range(len(shown)), [text(name, 18) for name in shown], size="small")
    axes.set(ylim=(len(shown) - 0.5, -0.5), ylabel=text(order.sequences or ""))
    _position_axis(axes, fit, np.concatenate(limits), False)
    more = (
        f" These are the {len(shown)} longest of {names.nunique():,}." if len(shown) < names.nunique() else ""
    )
    caption(figure, f"Each band is a sequence, coloured by each row's probability of each cluster.{more}")
    legend(figure, _key(comparison), 6)
    return figure


def _key(comparison: Comparison) -> dict[str, Patch]:
    n_components = comparison.fits[comparison.reference].model.n_components
    return {text(name): Patch(color=colour(k)) for k, name in enumerate(comparison.names[:n_components])}


def _chosen_columns(comparison: Comparison, columns: Sequence[str] | None) -> list[str]:
    every = comparison.fits[comparison.reference].table.columns
    if columns is None:
        leading = comparison.profiles._leading_columns(_MOST_ON_A_PHONE if narrow.get() else _MOST_COLUMNS)
        return [name for name in every if name in leading]
    chosen = [columns] if isinstance(columns, str) else list(columns)
    for name in chosen or [""]:
        one_of("Each of columns", name, every)
    return chosen


def _amounts(fit: Fit, columns: list[str], rows: Array) -> tuple[Array, bool]:
    """The values (n_rows, n_columns) to draw, and whether they are shares. One under a limit is drawn at zero."""
    table = fit.table.take(rows)
    kind = kind_of(table)
    shares = kind.has_parts and not table.scales
    values = table.values
    if not kind.allows_negatives and table.limits is not None:
        values = np.where(np.isnan(table.limits), values, 0)
    if shares:
        values = np.where(
            np.isnan(values), np.nan, 100 * closed(np.where(np.isnan(values), table._filled, values))
        )
    return table._in_own_units(values)[:, [table.columns.index(name) for name in columns]], shares


def _edges(positions: Array, step: float) -> Array:
    """Where each row's stretch begins and ends (n_rows + 1,): halfway to its neighbours."""
    return np.concatenate(
        [positions[:1] - step / 2, (positions[1:] + positions[:-1]) / 2, positions[-1:] + step / 2]
    )


def _strips(sizes: Array, down: bool) -> tuple[Figure, list[Axes]]:
    """Panels of these relative sizes, which share the axis of positions."""
    if down:
        figure = blank(
            (PHONE_INCHES if narrow.get() else float(np.clip(1.5 + 1.5 * sizes.sum(), 6, 11)), 6.2)
        )
        return figure, list(figure.subplots(1, len(sizes), sharey=True, width_ratios=sizes.tolist()))
    figure = blank((PHONE_INCHES if narrow.get() else 8, 1.8 + 0.6 * len(sizes)))
    figure.get_layout_engine().set(h_pad=0.02)  # type: ignore[union-attr, call-arg]
    return figure, list(figure.subplots(len(sizes), 1, sharex=True))


def _curve(axes: Axes, positions: Array, column: Array, down: bool, filled: bool, name: str) -> None:
    axes.plot(*((column, positions) if down else (positions, column)), color="0.15", lw=0.7)
    if filled:
        (axes.fill_betweenx if down else axes.fill_between)(positions, 0, column, color="0.25", lw=0)
        (axes.set_xlim if down else axes.set_ylim)(0, None)
    _label(axes, name, down)
    (axes.xaxis if down else axes.yaxis).set_major_locator(
        MaxNLocator(2, min_n_ticks=1, prune="lower" if filled else None)
    )


def _name_the_ends(axis: Axis, levels: Sequence[str]) -> None:
    axis.set_ticks([0, len(levels) - 1], [text(levels[0], 8), text(levels[-1], 8)])


def _label(axes: Axes, name: str, down: bool) -> None:
    if down:
        axes.set_title(name, loc="left", rotation=50, rotation_mode="anchor", size="small", weight="normal")
        axes.title.set_in_layout(True)
    else:
        axes.set_ylabel(name, rotation=0, ha="right", va="center", size="small")
    axes.tick_params("x" if down else "y", labelsize="x-small")


def _stack(axes: Axes, edges: Array, heights: Array, down: bool, base: float = 0.0) -> None:
    """Each row's `heights` (n_rows, K), one on another."""
    tops = base + np.column_stack([np.zeros(len(heights)), heights.cumsum(axis=1)])
    tops = np.vstack([tops, tops[-1:]])
    for k in range(heights.shape[1]):
        fill = axes.fill_betweenx if down else axes.fill_between
        fill(edges, tops[:, k], tops[:, k + 1], step="post", color=colour(k), lw=0)


def _probabilities(axes: Axes, edges: Array, memberships: Array, down: bool) -> None:
    _stack(axes, edges, memberships, down)
    axes.set(**({"xlim": (0, 1), "xticks": [0, 1]} if down else {"ylim": (0, 1), "yticks": [0, 1]}))
    _label(axes, "probability", down)


def _number_zones(axes: Axes, numbers: pd.Index, bounds: Array, down: bool) -> None:
    middles = (bounds[1:] + bounds[:-1]) / 2
    beside = axes.secondary_yaxis("right") if down else axes.secondary_xaxis("top")
    prefix = "zone " if down or len(numbers) == 1 else ""
    beside.set_ticks(middles, [f"{prefix}{number}" for number in numbers], size="small")
    beside.tick_params(length=0)


def _position_axis(axes: Axes, fit: Fit, edges: Array, down: bool) -> None:
    axis, limits = axes.yaxis if down else axes.xaxis, (edges.min(), edges.max())
    axes.set(**({"ylim": limits[::-1]} if down else {"xlim": limits}))
    axis.set_label_text(text(fit._order.name))
    if fit._order.dates:  # Matplotlib also counts days from 1970
        locator = AutoDateLocator(fit._order.zone, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator, fit._order.zone))
    elif fit._order.column is None:  # the positions count rows
        axis.set_major_locator(MaxNLocator(integer=True))
