import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.ndimage import maximum_filter
from scipy.special import softmax

import bayesmix as bm
from bayesmix.selection.dips import is_unimodal
from bayesmix.selection.result import Selection
from bayesmix.selection.words import model_name
from tests.cases import TRUTH, point_fit, posterior

EVEN = np.array([0.5, 0.5])


def groups(centres, sizes):
    quantiles = [stats.norm.ppf((np.arange(n) + 0.5) / n, centre) for centre, n in zip(centres, sizes)]
    return np.concatenate(quantiles)[:, None]


@pytest.fixture(scope="module")
def fits():
    rows = groups([0, 40, 46], [150, 60, 40])
    return {("gaussian", k): bm.fit(bm.Mixture("gaussian", k), rows, random_seed=0) for k in (1, 2, 3)}


def ranked(fits, values, criterion="score", measure="score", **more):
    columns = {"family": "gaussian", "n_components": list(values), measure: list(values.values())}
    return Selection(pd.DataFrame(columns | more | {"problem": ""}), fits, criterion)


@pytest.mark.parametrize(
    ("scores", "sizes", "phrases"),
    [
        ({2: 0, 3: 60, 1: 900}, [2], set()),
        ({2: 0, 3: 18, 1: 900}, [2, 3], {"also possible", "split cluster 1"}),
        ({3: 0, 2: 1, 1: 2}, [3, 1, 3], {"anything from", "all one group", "near tie"}),
        ({3: 0, 2: 1, 1: 900}, [3, 2], {"also possible", "join clusters 1 and 2", "near tie"}),
    ],
)
def test_the_verdict_opens_with_the_answer_and_its_rivals(fits, scores, sizes, phrases):
    verdict = ranked(fits, scores).verdict
    opening = verdict.split(". ")[0].partition("would")[0]
    assert list(map(int, re.findall(r"\d+", opening))) == sizes
    assert {phrase for phrase in phrases if phrase not in verdict} == set()
    assert ("probabilities" in verdict, "near tie" in verdict) == (len(sizes) > 1, "near tie" in phrases)


def test_the_probabilities_by_the_evidence_follow_its_odds(fits):
    found = ranked(fits, {2: 0, 3: -np.log(4), 1: np.nan}, "evidence", "log_evidence")
    assert found.by_size["probability"].to_dict() == pytest.approx({2: 0.8, 3: 0.2})


def test_a_lead_within_the_error_of_loo_is_a_tie(fits):
    assert "near tie" in ranked(fits, {2: 0, 3: -8}, "loo", "elpd", dse=[0, 9]).verdict


def test_long_labels_are_shortened():
    assert (
        model_name("gaussian(matrix='VVE', powers=(0.0, 0.5), origins=(-1.0, None), ceilings=(None, 9.0))")
        == "gaussian (VVE, Box-Cox)"
    )


def test_a_scale_mixture_may_be_one_group():
    core = groups([0], [300])
    found = bm.select(np.vstack([core, 6 * core]), "gaussian", [1, 2], random_seed=0)
    assert re.search(r"no dip[^.]* 0 and 1", found.verdict)


@pytest.mark.parametrize("distance", [0, 1.99, 2.01, 500])
def test_equal_gaussians_dip_beyond_two_standard_deviations(distance):
    matrix = np.array([[4.0, 1.5], [1.5, 1.0]])
    means = np.array([[0, 0], np.linalg.cholesky(matrix) @ [0.6, 0.8] * distance])
    pair = {"mean": means, "covariance": np.array([matrix, matrix])}
    assert is_unimodal(bm.Gaussian(), EVEN, pair) == (distance < 2)


def has_one_peak(heights):
    return (maximum_filter(heights, 9) == heights)[1:-1, 1:-1].sum() == 1


@pytest.mark.parametrize("shift", [0.3, 0.8, 2.0, 3.0])
def test_dips_agree_with_the_peaks_on_a_grid(shift):
    plane = np.stack(np.meshgrid(*[np.linspace(-4, 6, 250)] * 2), axis=-1)
    means, matrices = (
        np.array([[0, 0], [shift, shift / 2]]),
        np.array([[[1, 0.6], [0.6, 1]], np.diag([0.3, 2])]),
    )
    heights = sum(stats.multivariate_normal(m, s).pdf(plane) for m, s in zip(means, matrices))
    assert is_unimodal(bm.Gaussian(), EVEN, {"mean": means, "covariance": matrices}) == has_one_peak(heights)
    parts = softmax(np.vstack([plane.reshape(-1, 2).T, np.zeros(250**2)]), axis=0)
    alpha = np.array([[3, 3, 3], [5 * np.exp(shift), 5, 5]])
    heights = sum(stats.dirichlet(a).pdf(parts) for a in alpha) * parts.prod(axis=0)
    assert is_unimodal(bm.Dirichlet(), EVEN, {"alpha": alpha}) == has_one_peak(heights.reshape(250, 250))


def test_counts_have_no_dip_test():
    assert is_unimodal(bm.DirichletMultinomial(), EVEN, {"alpha": np.ones((2, 3))}) is None


def test_the_nearest_components_join_first(fits):
    fit = fits["gaussian", 3]
    tree = bm.merge_tree(fit)
    assert tree.table[["first", "second"]].to_numpy().tolist() == [[(1,), (2,)], [(0,), (1, 2)]]
    np.testing.assert_array_equal(tree.labels(3), fit.labels)
    np.testing.assert_array_equal(tree.labels(2), np.repeat([0, 1], [150, 100]))
    with pytest.raises(bm.DataError, match="from 1 to 3"):
        tree.labels(4)
    with pytest.raises(bm.DataError, match="takes a fit"):
        bm.merge_tree(tree)


def test_frequencies_count_as_repeated_rows():
    rows, times = groups([0, 3.5], [80, 60]), np.arange(140) % 4 + 1
    short, long = (
        bm.select(data, "gaussian", 2, random_seed=0)
        for data in (bm.Observations(rows, frequencies=times), rows.repeat(times, axis=0))
    )
    z = long.best.memberships
    assert short.by_size["entropy"][2] == pytest.approx(1 - stats.entropy(z, base=2, axis=1).mean(), abs=1e-3)
    overlap = z.prod(axis=1).sum() / z.sum(axis=0).min()
    assert bm.merge_tree(short.best).table["overlap"][1] == pytest.approx(overlap, abs=1e-3)


@pytest.mark.parametrize("name", TRUTH)
def test_every_family_has_a_tree_and_a_verdict(name):
    fit = point_fit(name)
    np.testing.assert_array_equal(bm.merge_tree(fit).labels(1), 0)
    assert ranked({("gaussian", 2): fit}, {2: 0}).verdict.startswith("2 clusters. By")


@pytest.mark.xdist_group("dirichlet")
def test_a_posterior_has_a_tree():
    fit = posterior("dirichlet")
    np.testing.assert_array_equal(bm.merge_tree(fit).labels(2), fit.labels)


def test_the_plots_show_the_groups(fits):
    bars = bm.plot.splits(ranked(fits, {2: 0, 3: 4, 1: 90})).axes[0].patches
    assert [bar.get_height() for bar in bars] == pytest.approx([1, 0.6, 0.4, 0.6, 0.24, 0.16])
    for k in (1, 3):
        assert len(bm.plot.merge_tree(bm.merge_tree(fits["gaussian", k])).axes[0].texts) == k - 1
