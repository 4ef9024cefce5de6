"""The arrows that show where the columns lie in a projection."""

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array

_MOST_ARROWS = 6
_REACH = 0.75  # of the way from the rows' centre to the edge, which leaves room for a name
_LINE = 0.055  # the height of a name, as a share of the panel's


def draw_arrows(axes: Axes, points: Array, columns: Array, masses: Array, names: list[str]) -> str:
    """Draw the covariances of the `columns` (n_rows, n_columns) with the `points` (n_rows, 2), and say so."""
    centre = np.average(points, axis=0, weights=masses)
    covariances = columns.T @ ((points - centre) * masses[:, None])
    corner, far_corner = np.transpose([axes.get_xlim(), axes.get_ylim()])
    start, steps = (centre - corner) / (far_corner - corner), covariances / (far_corner - corner)
    chosen = np.argsort(-np.hypot(*steps.T))[:_MOST_ARROWS]
    overshoot = np.maximum(steps[chosen] / (1 - start), -steps[chosen] / start).max()
    tips = start + steps * _REACH / overshoot
    ceilings = {True: 1.0, False: 1.0}  # on each side, names go down the panel without overlapping
    for j in sorted(chosen, key=lambda j: -tips[j, 1]):
        (x, y), rightward = tips[j], bool(steps[j, 0] > 0)
        height = min(y + np.copysign(_LINE / 2, steps[j, 1]), ceilings[rightward] - _LINE)
        ceilings[rightward] = height
        shaft = {"arrowstyle": "->", "color": "0.15", "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", (x, y), tuple(start), xycoords="axes fraction", arrowprops=shaft, zorder=5)
        axes.text(
            x,
            height,
            names[j],
            transform=axes.transAxes,
            ha="center",
            va="center",
            size="small",
            bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5},
            zorder=6,
        )
    words = "An arrow points towards the rows that have most of what it names."
    return words if len(chosen) == len(names) else f"{words} The {len(chosen)} longest are drawn."
