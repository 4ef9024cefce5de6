"""Rows coloured, marked and named by what the user knows of them."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from ..arrays import Array
from ..comparison.matching import in_row_order
from ..data.observations import Observations
from ..errors import DataError, listing
from .canvas import Canvas
from .style import N_MARKERS, colour, marker, text

_MOST_NAMES = 50  # of rows, in one figure


class Carried:
    """A column that was not fitted: a few categories or, if it may be `graded`, numbers on a scale."""

    def __init__(self, option: str, given: ArrayLike, table: Observations, most: int, graded: bool) -> None:
        if isinstance(given, str):
            raise DataError(f"A fit holds only its fitted columns. Give {option}=table[{given!r}].")
        self.values = in_row_order(option, given, table)
        self.name = text(given.name) if isinstance(given, pd.Series) and given.name is not None else ""
        self.scale: ScalarMappable | None = None
        if graded and self._is_measurement():
            self.scale = ScalarMappable(Normalize(self.values.min(), self.values.max()), "viridis")
            self.scale.set_cmap(self.scale.get_cmap().with_extremes(bad="0.8"))
            return
        self.codes, found = pd.factorize(self.values, sort=True, use_na_sentinel=False)
        self.categories = ["blank" if pd.isna(category) else text(category) for category in found]
        if self.name:
            self.categories = [f"{self.name}: {category}" for category in self.categories]
        if len(found) > most:
            raise DataError(f"{option} has {len(found):,} different values. Group them into at most {most}.")

    def _is_measurement(self) -> bool:
        """A few whole numbers are more likely codes."""
        if self.values.dtype.kind not in "fiu":
            return False
        return self.values.nunique() > N_MARKERS or bool((self.values.dropna() % 1).any())


class Marks:
    """Colours and markers. Whichever is not given to a carried column shows the cluster."""

    def __init__(self, table: Observations, colour_by: ArrayLike | None, mark_by: ArrayLike | None) -> None:
        self.colours = self.shapes = None
        if colour_by is not None:
            self.colours = Carried("colour_by", colour_by, table, most=20, graded=True)
        if mark_by is not None:
            self.shapes = Carried("mark_by", mark_by, table, most=N_MARKERS, graded=False)

    def draw(self, canvas: Canvas, axes: Axes, labels: Array) -> None:
        """Mark the rows."""
        if self.colours and self.colours.scale:
            inks = self.colours.scale.to_rgba(self.colours.values.to_numpy(float))
        else:
            inks = np.array([colour(k) for k in (self.colours.codes if self.colours else labels)])
        shapes = self.shapes.codes if self.shapes else labels
        for shape in np.unique(shapes[canvas.shown]):
            rows = canvas.shown[shapes[canvas.shown] == shape]
            canvas.scatter(axes, rows, c=inks[rows], marker=marker(shape), edgecolors="white", linewidths=0.3)
        canvas.finish(axes)

    def key(self, figure: Figure, clusters: list[str]) -> dict[str, Line2D]:
        """The entries of the legend. A graded column gets a colour bar instead."""
        key = {}
        if self.colours and self.colours.scale:
            figure.colorbar(self.colours.scale, ax=figure.axes, label=self.colours.name)
        else:
            for k, name in enumerate(self.colours.categories if self.colours else map(text, clusters)):
                key[name] = Line2D([], [], color=colour(k), lw=6)
        for k, name in enumerate(self.shapes.categories if self.shapes else map(text, clusters)):
            key[f"{name} "] = Line2D([], [], color="0.45", marker=marker(k), ls="")
        return key


def positions_of(names: Sequence[Hashable], table: Observations) -> Array:
    """The positions of the rows with these names."""
    wanted = list(names) if pd.api.types.is_list_like(names) else [names]
    unknown = [name for name in wanted if name not in table.index]
    if unknown:
        raise DataError(f"No row is named {listing(unknown)}. The rows are {listing(table.index)}.")
    found = np.flatnonzero(table.index.isin(wanted))
    if len(found) > _MOST_NAMES:
        raise DataError(f"{len(found):,} names would hide the rows. Name at most {_MOST_NAMES}.")
    return found


def name_points(canvas: Canvas, axes: Axes, rows: Array, index: pd.Index) -> None:
    """Ring the rows at these positions, and write their names on the side that faces the middle."""
    places = canvas.places(axes)
    middle = (places[:, 0].min() + places[:, 0].max()) / 2
    canvas.scatter(axes, rows, s=90, facecolors="none", edgecolors="black", linewidths=0.8, zorder=5)
    backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    for row in rows:
        x, y = places[row]
        offset, side = (-7, "right") if x > middle else (7, "left")
        axes.annotate(
            text(index[row]),
            (x, y),
            (offset, 3),
            textcoords="offset points",
            ha=side,
            size="small",
            bbox=backing,
            zorder=6,
        )
