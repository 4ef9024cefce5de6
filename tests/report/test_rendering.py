"""The images of a figure, for a desk and for a phone."""

import io

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from bayesmix.plot.style import legend, panels
from bayesmix.rendering import PHONE_DPI, PHONE_INCHES, images
from bayesmix.report.exhibits import drawn


def five_panels():
    figure, all_axes = panels(5, (3.1, 2))
    for k, axes in enumerate(all_axes):
        (line,) = axes.plot([0, 1], [0, 1])
        axes.set(title="two\nlines", xlabel="x", yticks=[0.5], yticklabels=["a long name"[: 2 * k + 1]])
    legend(figure, {f"a cluster's name, {k}": line for k in range(4)})
    return figure


def test_a_phone_gets_the_panels_in_one_column_whole_and_apart():
    figure = drawn(five_panels)
    found = images(figure, True, {})
    assert Image.open(io.BytesIO(found.narrow)).width == pytest.approx(PHONE_INCHES * PHONE_DPI, abs=1)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = np.array([each.get_tightbbox(renderer).extents for each in (*figure.axes, *figure.legends)])
    assert (boxes[:, :2] >= 0).all()
    assert (boxes[:, 2:] <= figure.bbox.size).all()
    assert (boxes[:-1, 1] > boxes[1:, 3]).all()
