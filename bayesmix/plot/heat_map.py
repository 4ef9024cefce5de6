"""What sets each cluster apart, at a glance."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from ..comparison.aligning import as_comparison
from ..comparison.result import Comparison
from ..results.base import Fit
from ..results.profiles import TELLING, Profiles
from .style import caption, narrow, panels, styled, text

_DARKEST = 3  # standard deviations, at which two clusters hardly overlap in a column
_MOST_WRITTEN = 12  # clusters, whose cells still have room for a number


def _two_lines(name: str, width: int) -> str:
    first, *rest = textwrap.wrap(name, width) or [""]
    return "\n".join(text(line, width) for line in (first, " ".join(rest)) if line)


@styled
def profiles(result: Fit | Comparison | Profiles, most: int = 20) -> Figure:
    """A heat map of the leading markers. A cell gives a cluster's centre, and its colour the contrast.

    For parts and counts, both are of the share of the total. A level's centre is its probability.

    Parameters
    ----------
    result : fit, Comparison or Profiles
    most : int
        The most columns to show.
    """
    found = result if isinstance(result, Profiles) else as_comparison(result).profiles
    shown = found.leading(most)
    if len(found.levels) < len(
        found.columns
    ):  # beside numbers, the many levels that tell nothing are clutter
        is_telling = found.contrasts.abs().max(axis=1) > TELLING
        shown = [name for name in shown if name not in found.levels or is_telling[name]] or shown
    contrasts, centres = found.contrasts.loc[shown].to_numpy(), found.centres.loc[shown].to_numpy()
    n_clusters, phone = len(found.weights), narrow.get()
    names = [_two_lines(name, 18) if phone else text(name, 36) for name in shown]
    width = 1.6 + 0.085 * max(map(len, names)) + 0.9 * min(n_clusters, _MOST_WRITTEN)
    figure, (axes,) = panels(1, (width, 1.7 + (0.36 if phone else 0.27) * len(shown)))
    image = axes.imshow(contrasts, cmap="RdBu_r", vmin=-_DARKEST, vmax=_DARKEST, aspect="auto")
    if n_clusters <= (_MOST_WRITTEN // 2 if phone else _MOST_WRITTEN):
        held = np.flatnonzero(~found.weights.index.isin(found.empty)).tolist()
        for j, row in enumerate(centres[:, held].tolist()):
            for k, words in zip(held, found.amounts(row, shown[j])):
                ink = "white" if abs(contrasts[j, k]) > 0.6 * _DARKEST else "black"
                size = "x-small" if phone else "small"
                axes.text(
                    k,
                    j,
                    words if found.total is None else words.rstrip("%"),
                    ha="center",
                    va="center",
                    color=ink,
                    size=size,
                )
    headings = [f"{_two_lines(str(key), 10)}\n({found.share(key)})" for key in found.weights.index]
    axes.set_xticks(range(n_clusters), headings, size="x-small" if phone else "small")
    axes.set_yticks(range(len(shown)), names, size="small")
    axes.set_xlabel("cluster (weight)")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label="contrast (sd)", extend="both", aspect=8 + len(shown))
    what = "centre" if found.total is None else "per cent of the total"
    words = f"Each cluster's {what} in the model: red above the other clusters, and blue below."
    if len(shown) < len(found.columns):
        noun = "columns and levels" if found.levels else "columns"
        words += f" These are the {len(shown)} leading {noun} of {len(found.columns):,}."
    caption(figure, words)
    return figure
