"""Turning a finished figure into images. It imports little but Matplotlib, so a second process is soon ready for it."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.legend import Legend

PHONE_INCHES = 4.4
LETTERS_TO_AN_INCH = 12  # at the medium size, with room for a line of wide ones
DESK_DPI, PHONE_DPI = 120, 150
_PAD = 0.1  # inches, around each panel on a phone
_EDITABLE_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "bayesmix", "svg.image_inline": True}


class Images(NamedTuple):
    """A figure as PNG for a desk, as SVG, and perhaps as PNG for a phone."""

    wide: bytes
    svg: bytes
    narrow: bytes


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str], across: int) -> Legend:
    """One legend below all the panels, with as many columns as fit, up to `across`."""
    room = int(LETTERS_TO_AN_INCH * figure.get_figwidth())
    across = min(across, max(room // (max(map(len, labels)) + 8), 1), len(labels))
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False)
    vars(legend)["made_from"] = handles, labels, across
    return legend


def images(figure: Figure, upright: Figure | bool, settings: dict[Any, Any]) -> Images:
    """Lay a figure out once and render it, under Matplotlib's `settings`.

    A phone gets the `upright` figure or, if that is True, the same panels in one column.
    """
    with mpl.rc_context(settings | _EDITABLE_SVG):
        wide, svg = png(figure, DESK_DPI), io.BytesIO()
        figure.set_layout_engine("none")
        FigureCanvasSVG(figure).print_svg(svg, metadata={"Date": None})
        if upright is True:
            upright = _stacked(figure)
        return Images(wide, svg.getvalue(), png(upright, PHONE_DPI) if upright else b"")


def png(figure: Figure, dpi: int) -> bytes:
    """Render a figure."""
    figure.set_dpi(dpi)
    image = io.BytesIO()
    # Not savefig, which draws a figure with a layout twice. The mark tells a later report that it may replace the file.
    FigureCanvasAgg(figure).print_png(
        image, metadata={"Software": "bayesmix"}, pil_kwargs={"compress_level": 3}
    )
    return image.getvalue()


def _stacked(figure: Figure) -> Figure:
    """Move the panels of a figure that has been laid out into one column. Each keeps the margins that it had."""
    figure.set_dpi(DESK_DPI)
    renderer = FigureCanvasAgg(figure).get_renderer()
    inner = np.array([axes.bbox.extents for axes in figure.axes]) / DESK_DPI
    outer = np.array([(axes.get_tightbbox(renderer) or axes.bbox).extents for axes in figure.axes]) / DESK_DPI
    left, below, right, above = (abs(outer - inner) + _PAD).T
    width, heights = PHONE_INCHES - left.max() - right.max(), inner[:, 3] - inner[:, 1]
    if any(axes.get_aspect() != "auto" or axes.get_box_aspect() for axes in figure.axes):
        heights = np.minimum(heights, width)
    figure.set_figwidth(PHONE_INCHES)
    foot = 0.0
    for legend in list(figure.legends):
        legend.remove()
        foot = legend_below(figure, *vars(legend)["made_from"]).get_window_extent(renderer).y1 / DESK_DPI
    tops = foot + np.cumsum((below + heights + above)[::-1])[::-1]
    figure.set_figheight(tops[0])
    for axes, bottom, height in zip(figure.axes, tops - above - heights, heights):
        axes.set_position(
            (left.max() / PHONE_INCHES, bottom / tops[0], width / PHONE_INCHES, height / tops[0])
        )
    return figure
