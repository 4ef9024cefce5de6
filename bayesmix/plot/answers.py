"""The categorical columns: each cluster's probabilities of the answers, and the rows' own answers."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ..arrays import Array, spread_evenly
from ..comparison.aligning import as_comparison
from ..comparison.result import Comparison
from ..data.tally import members
from ..errors import DataError, whole_number
from ..results.base import Fit
from ..results.profiles import Profiles
from .style import caption, colour, legend, marker, narrow, panels, styled, text

_DRAWN_ROWS = 600  # which is about a pixel each
_LETTERS_IN_A_BAR = 30  # of the size that is written on it
_MOST_IN_A_KEY = 12
_NO_ANSWER = (0.85, 0.45, 0.4, 1.0)  # a red, which no level has

type Columns = dict[str, list[str]]  # the labels of each column's levels


def _shown(profiles: Profiles, most: int) -> Columns:
    """The `most` columns that set the clusters furthest apart, in the table's order."""
    columns = profiles._labels_by_column
    if not columns:
        raise DataError("This plot is of categorical columns, and the fit has none. Use plot.profiles.")
    contrasts = profiles.contrasts.abs().max(axis=1)
    leading = sorted(columns, key=lambda name: -contrasts[columns[name]].max())[: whole_number("most", most)]
    return {name: labels for name, labels in columns.items() if name in leading}


def _shared_levels(profiles: Profiles, columns: Columns) -> list[str]:
    """The levels of one scale that all the columns use, but for any one that a column's rows lack; or else none."""
    each = [[profiles.levels[label][1] for label in labels] for labels in columns.values()]
    longest = max(each, key=len)
    are_shared = all(
        len(levels) + 1 >= len(longest) and levels == [level for level in longest if level in levels]
        for levels in each
    )
    return longest if are_shared and len(longest) <= _MOST_IN_A_KEY else []


def _shades(profiles: Profiles, labels: list[str], shared: list[str]) -> Array:
    """How far along from first to last (n_levels,) each of a column's levels is: among any `shared`, or its own."""
    names = [profiles.levels[label][1] for label in labels]
    return np.array([(shared or names).index(name) for name in names]) / max(len(shared or names) - 1, 1)


def _ink(shades: Array | float) -> Array:
    """From pale to dark, so that the order of the levels shows in grey too."""
    return np.asarray(colormaps["YlGnBu"](0.1 + 0.8 * np.asarray(shades)))


def _key(levels: list[str]) -> dict[str, object]:
    return {
        text(name): Patch(color=tuple(_ink(shade)))
        for name, shade in zip(levels, np.linspace(0, 1, len(levels)))
    }


def _span(profiles: Profiles, labels: list[str]) -> str:
    """A column's first and last levels, to follow its name."""
    first, last = (text(profiles.levels[labels[end]][1], 12) for end in (0, -1))
    return f" ({first}, {last})" if len(labels) == 2 else f" ({first} to {last})"


def _on_the_choice(profiles: Profiles, columns: Columns) -> str:
    n_columns = len(profiles._labels_by_column)
    return (
        f" These are the {len(columns)} leading columns of {n_columns:,}." if len(columns) < n_columns else ""
    )


@styled
def answers(result: Fit | Comparison | Profiles, most: int = 30) -> Figure:
    """Each cluster's probabilities of the levels of the categorical columns.

    If all have two levels, each cluster is a line through its probabilities of the second, with a posterior's
    intervals. Otherwise each cluster has a panel, with a bar for each column.

    Parameters
    ----------
    result : fit, Comparison or Profiles
    most : int
        The most columns to show.
    """
    profiles = result if isinstance(result, Profiles) else as_comparison(result).profiles
    columns = _shown(profiles, most)
    names = {
        key: f"{text(key if isinstance(key, str) else f'cluster {key}', 18)} ({profiles.share(key)})"
        for key in profiles.weights.index
    }
    draw = _lines if all(len(labels) <= 2 for labels in columns.values()) else _bars
    figure, words = draw(profiles, columns, names)
    caption(figure, words + _on_the_choice(profiles, columns))
    return figure


def _lines(profiles: Profiles, columns: Columns, names: dict) -> tuple[Figure, str]:
    labels, key = [own[-1] for own in columns.values()], {}
    levels = {profiles.levels[label][1] for label in labels}
    figure, (axes,) = panels(1, (2.5 + 0.3 * len(labels), 3.6))
    for k, (cluster, name) in enumerate(names.items()):
        if cluster in profiles.empty:
            continue
        rows, places = profiles.table.loc[cluster].loc[labels], np.arange(len(labels), dtype=float)
        if profiles.ci_prob is not None:
            places += 0.25 * (k + 0.5 - len(names) / 2) / len(names)
            axes.vlines(places, rows["centre_lower"], rows["centre_upper"], color=colour(k), lw=1, alpha=0.7)
        axes.plot(places, rows["centre"], color=colour(k), marker=marker(k), clip_on=False)
        key[name] = Line2D([], [], color=colour(k), marker=marker(k))
    ticks = [text(name) for name in (columns if len(levels) == 1 else labels)]
    is_crowded = sum(len(tick) + 2 for tick in ticks) > (30 if narrow.get() else 60)
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(labels)), ticks, **slanted)
    axes.set(ylim=(0, 1), xlim=(-0.4, len(labels) - 0.6))
    axes.set_ylabel(f"probability of {text(levels.pop())}" if len(levels) == 1 else "probability")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="0.92")
    legend(figure, key, 3)
    intervals = "" if profiles.ci_prob is None else f", with {100 * profiles.ci_prob:g}% intervals"
    return figure, f"Each cluster's probability of each answer{intervals}."


def _bars(profiles: Profiles, columns: Columns, names: dict) -> tuple[Figure, str]:
    shared, centres = _shared_levels(profiles, columns), profiles.centres
    held = [cluster for cluster in names if cluster not in profiles.empty]
    across = 1 if narrow.get() else 2 if len(held) == 4 else 3
    figure, all_axes = panels(len(held), (3.0, 0.9 + 0.26 * len(columns)), across)
    labels = [label for own in columns.values() for label in own]
    places = np.arange(len(columns)).repeat(list(map(len, columns.values())))
    shades = np.concatenate([_shades(profiles, own, shared) for own in columns.values()])
    for axes, cluster in zip(all_axes, held):
        widths = centres.loc[labels, cluster].to_numpy()
        lefts = widths.cumsum() - widths - places  # each column's add up to one
        axes.barh(places, widths, 0.8, lefts, color=_ink(shades), edgecolor="white", linewidth=0.5)
        for label, place, left, width, shade in zip(labels, places.tolist(), lefts, widths, shades):
            _write_on_bar(
                axes, [] if shared else [profiles.levels[label][1]], (left + width / 2, place), width, shade
            )
        is_first = axes.get_subplotspec().is_first_col()
        axes.set_yticks(range(len(columns)), [text(name) if is_first else "" for name in columns])
        axes.set(xlim=(0, 1), ylim=(len(columns) - 0.5, -0.5), xticks=[0, 0.5, 1], title=names[cluster])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    if shared:
        legend(figure, _key(shared), 6 if max(map(len, shared)) < 6 else 3)
    return (
        figure,
        "Each cluster's probabilities of each column's levels, which run from the first to the last.",
    )


def _write_on_bar(
    axes: Axes, name: list[str], middle: tuple[float, float], width: float, shade: float
) -> None:
    """Write the level's `name`, if one is given, and its probability, as far as there is room."""
    room = int(width * _LETTERS_IN_A_BAR)
    options = [": ".join([*name, f"{width:.0%}"]), *name]
    words = next(
        (each for each in options if len(each) <= room), text(options[-1], room) if name and room > 3 else ""
    )
    if words:
        ink = "white" if shade > 0.55 else "black"
        axes.text(
            *middle, text(words, 40), ha="center", va="center", size="x-small", color=ink, in_layout=False
        )


@styled
def patterns(result: Fit | Comparison, most: int = 40) -> Figure:
    """The rows' own answers, cluster by cluster: a line for each row, and a shade for each level.

    Parameters
    ----------
    result : fit or Comparison
        Of a comparison, the reference fit is drawn.
    most : int
        The most categorical columns to show.
    """
    comparison = as_comparison(result)
    fit, profiles = comparison.fits[comparison.reference], comparison.profiles
    columns = _shown(profiles, most)
    shared, table = _shared_levels(profiles, columns), fit.table
    # In each cluster the surest rows come first, and identical rows together.
    order = np.lexsort((fit.uncertainty.round(9), fit.labels))
    ends = members(table)[order].cumsum()
    rows = order[ends.searchsorted(spread_evenly(int(ends[-1]), _DRAWN_ROWS) + 0.5)]
    shades = np.empty((len(rows), len(columns)))
    for j, (labels, codes) in enumerate(
        zip(columns.values(), table.values[rows][:, table._positions(list(columns))].T)
    ):
        shades[:, j] = np.append(_shades(profiles, labels, shared), np.nan)[
            np.nan_to_num(codes, nan=-1).astype(int)
        ]
    figure, (axes,) = panels(1, (max(3 + 0.2 * len(columns), 7), 5))
    picture = np.where(np.isnan(shades)[..., None], _NO_ANSWER, _ink(np.nan_to_num(shades)))
    axes.imshow(picture, aspect="auto", interpolation="nearest")
    clusters, firsts, sizes = np.unique(fit.labels[rows], return_index=True, return_counts=True)
    axes.hlines(firsts[1:] - 0.5, -0.5, len(columns) - 0.5, color="black", lw=1.5)
    names = [f"{text(comparison.names[k], 14)}\n({fit._sizes[k]:,.0f} rows)" for k in clusters]
    axes.set_yticks(firsts + sizes / 2, names, size="small")
    ticks = [text(name) + ("" if shared else _span(profiles, labels)) for name, labels in columns.items()]
    axes.set_xticks(range(len(columns)), ticks, rotation=45, ha="right", rotation_mode="anchor", size="small")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    key = _key(shared or ["first level", "last level"])
    legend(figure, key | ({"no answer": Patch(color=_NO_ANSWER)} if np.isnan(shades).any() else {}), 5)
    words = "Each line is a row of the table. In each cluster, the surest rows come first."
    if len(rows) < ends[-1]:
        words += f" {len(rows)} of the {ends[-1]:,.0f} rows are shown, evenly."
    caption(figure, words + _on_the_choice(profiles, columns))
    return figure
