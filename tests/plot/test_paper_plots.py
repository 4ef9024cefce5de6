import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from scipy.special import boxcox
from scipy.stats import chi2

import bayesmix as bm


@pytest.fixture(scope="module")
def skewed():
    values = np.exp(np.random.default_rng(0).normal(0, 0.6, (200, 4)) + np.repeat([[0], [2]], 100, axis=0))
    data = pd.DataFrame(values, columns=list("abcd")).assign(b=lambda table: -np.log(table["b"]))
    return data, bm.fit(bm.Mixture(bm.Gaussian("tied", powers=[0, None, 0, 0.5]), 2), data, random_seed=0)


def test_pairs_shows_the_rows_in_their_own_units(skewed):
    data, fit = skewed
    panels = bm.plot.pairs(fit, ["d", "a", "b"]).axes
    assert len(panels) == 3
    for axes, pair in zip(panels, ["da", "db", "ab"]):
        for k, marks in enumerate(axes.collections):
            np.testing.assert_allclose(marks.get_offsets(), data.loc[fit.labels == k, list(pair)])
    assert len(bm.plot.pairs(fit).axes) == 6


@pytest.mark.parametrize("columns", ["ab", ["a"], ["a", "b", "nothing"]])
def test_pairs_refuses_other_columns(skewed, columns):
    with pytest.raises(bm.DataError, match="column"):
        bm.plot.pairs(skewed[1], columns)


@pytest.mark.parametrize("projection", ["principal", "discriminant"])
def test_an_arrow_points_to_the_rows_that_are_high_in_its_column(skewed, projection):
    data, fit = skewed
    (axes,) = bm.plot.clusters(fit, projection=projection).axes
    first, second = (marks.get_offsets()[:, 0].mean() for marks in axes.collections)
    rises = data[fit.labels == 1].mean() - data[fit.labels == 0].mean()
    arrows = {name.get_text(): a.xy[0] - a.xyann[0] for a, name in zip(axes.texts[::2], axes.texts[1::2])}
    assert {name: np.sign(x) for name, x in arrows.items()} == np.sign(rises * (second - first)).to_dict()


@pytest.mark.parametrize("powers", [[0, 0.5], [-0.2, 0]])
def test_contours_with_powers_are_the_transformed_ellipses(skewed, powers):
    data = skewed[0][["a", "c"]][:100]
    fit = bm.fit(bm.Mixture(bm.Gaussian(powers=powers), 1), data, random_seed=0)
    (contours,) = bm.plot.clusters(fit).findobj(ContourSet)
    precision = np.linalg.inv(fit.params["covariance"][0])
    for path, mass in zip(contours.get_paths(), (0.9, 0.5), strict=True):
        on_curve = (path.vertices <= data.max().to_numpy()).all(axis=1)  # a bounded power goes on straight
        offsets = boxcox(path.vertices[on_curve], powers) - boxcox(fit.params["mean"][0], powers)
        np.testing.assert_allclose(chi2.cdf((offsets @ precision * offsets).sum(axis=1), 2), mass, atol=0.01)
