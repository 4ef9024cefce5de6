"""How clusters split as K grows, and how components join."""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from ..data.tally import assigned_weights
from ..selection.merging import MergeTree
from ..selection.result import Selection
from ..selection.words import shared_rows
from .style import caption, colour, marker, panels, require, styled, text

_GAP = 0.04  # between the clusters of one K, as a share of the rows
_HALF_BAR = 0.09


@styled
def merge_tree(tree: MergeTree) -> Figure:
    """The result of `merge_tree` as a dendrogram, with the overlap at each join."""
    require(tree, MergeTree, "merge_tree")
    names, n_components = tree.fit.component_names, tree.fit.model.n_components
    cuts = [tree.groups(n_groups) for n_groups in range(n_components, 0, -1)]
    order = np.lexsort(cuts)  # so that no branches cross
    figure, (axes,) = panels(1, (max(6.4, 0.5 * n_components), 1.8 + 0.35 * n_components))
    tips = {(k,): (n_components, float(place)) for place, k in enumerate(order.tolist())}
    for (k,), tip in tips.items():
        axes.plot(*tip, color=colour(k), marker=marker(k), ms=8, zorder=3)
    for n_groups, first, second, overlap in tree.table[["first", "second", "overlap"]].itertuples():
        (x_first, y_first), (x_second, y_second) = tips[first], tips[second]
        axes.plot(
            [x_first, n_groups, n_groups, x_second], [y_first, y_first, y_second, y_second], color="0.3"
        )
        tip = tips[tuple(sorted(first + second))] = (n_groups, (y_first + y_second) / 2)
        words = f"{overlap:.1%}" if overlap >= 0.001 else "<0.1%"
        axes.annotate(words, tip, xytext=(-4, 0), textcoords="offset points", ha="right", va="center")
    axes.set_yticks(range(n_components), [f"{text(names[k])} ({tree.fit.weights[k]:.0%})" for k in order])
    axes.set(xlabel="number of groups", ylabel="component (weight)", xticks=range(1, n_components + 1))
    axes.set(xlim=(n_components + 0.3, 0.7), ylim=(n_components - 0.5, -0.5))
    caption(figure, "Components join from left to right. Each join shows its overlap.")
    return figure


@styled
def splits(result: Selection) -> Figure:
    """How the rows move between clusters as K grows, in the best model of each K that `select` found."""
    require(result, Selection, "select")
    by_size = result.by_size
    fits = [result.fits[family, k] for k, family in by_size["family"].items()]
    total = assigned_weights(fits[0].table).sum()
    sizes = [shared_rows(fit, fit).diagonal() / total for fit in fits]
    flows = [shared_rows(left, right) / total for left, right in pairwise(fits)]
    tops = [_stacked(sizes[0], np.arange(len(sizes[0])))]
    for flow, before, after in zip(flows, sizes, sizes[1:]):
        # Each cluster goes level with where its rows come from, so that few bands cross.
        origins = (tops[-1] + before / 2) @ flow / np.where(after > 0, after, 1)
        tops.append(_stacked(after, np.argsort(origins, kind="stable")))
    figure, (axes,) = panels(1, (max(6.4, 0.85 * len(fits)), 4.2))
    along = np.linspace(0, 1, 30)
    bend = along**2 * (3 - 2 * along)
    for step, flow in enumerate(flows):
        leaving, arriving = tops[step].copy(), tops[step + 1].copy()
        x = step + _HALF_BAR + along * (1 - 2 * _HALF_BAR)
        for a, b in sorted(zip(*np.nonzero(flow)), key=lambda pair: (leaving[pair[0]], arriving[pair[1]])):
            edge = leaving[a] + bend * (arriving[b] - leaving[a])
            axes.fill_between(x, edge, edge + flow[a, b], color=colour(a), alpha=0.3, linewidth=0)
            leaving[a] += flow[a, b]
            arriving[b] += flow[a, b]
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    for step, (fit, size, top) in enumerate(zip(fits, sizes, tops)):
        axes.bar(step, size, 2 * _HALF_BAR, top, color=[colour(k) for k in range(len(size))])
        for name, middle in zip(fit.component_names, top + size / 2):
            axes.text(step, middle, text(name, 12), ha="center", va="center", fontsize="x-small", bbox=box)
    axes.set_xticks(range(len(fits)), [f"{k}\n{p:.2f}" for k, p in by_size["probability"].items()])
    axes.get_xticklabels()[by_size.index.get_loc(result.best.model.n_components)].set_fontweight("bold")
    axes.set(xlabel="number of clusters, and its probability", yticks=[], xlim=(-0.4, len(fits) - 0.6))
    axes.invert_yaxis()
    axes.spines[["left", "bottom"]].set_visible(False)
    caption(figure, "A bar is a cluster, as tall as its share of the rows. Bands follow the rows.")
    return figure


def _stacked(sizes: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Where each bar begins, if they are stacked in this `order` about zero."""
    tops = np.empty(len(sizes))
    tops[order] = np.cumsum(sizes[order] + _GAP) - sizes[order] - _GAP
    return tops - _GAP * len(sizes) / 2
