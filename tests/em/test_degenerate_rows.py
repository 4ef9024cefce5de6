"""Rows on which the likelihood is unbounded or badly scaled."""

import re

import numpy as np
import pytest
from scipy.special import softmax

import bayesmix as bm
from bayesmix.checks.bootstrap import _replicate
from bayesmix.parameters import variances
from benchmarks.common import real_table
from tests.cases import DIRICHLET

ONE = bm.Mixture("dirichlet", 1)


@pytest.mark.parametrize("copies", range(1, 13))
def test_one_repeated_composition_has_no_maximum(copies):
    with pytest.raises(bm.DataError, match="no maximum"):
        bm.fit(ONE, [[0.1, 0.5, 0.4]] * copies)


def test_a_constant_part_has_a_finite_fit():
    fit = bm.fit(ONE, [[0.1, 0.5, 0.4], [0.1, 0.3, 0.6], [0.1, 0.2, 0.7], [0.1, 0.4, 0.5]])
    assert fit.converged
    assert fit.params["alpha"].sum() < 1000


@pytest.mark.parametrize(("n_rows", "copies", "k"), [(30, 5, 4), (900, 30, 3)])
def test_repeated_rows_among_the_others_are_named_and_get_no_spike(n_rows, copies, k):
    x = np.random.default_rng(0).dirichlet([4, 4, 4], n_rows)
    x[:copies] = x[0]
    fit = bm.fit(bm.Mixture("dirichlet", k), x, n_init=12, random_seed=0)
    assert fit.params["alpha"].sum(axis=1).max() < 1000
    assert re.search(rf"{copies} identical\D+0, 1, 2, 3, 4", " ".join(fit.remarks))


def test_the_all_zero_returns_are_named_and_do_not_become_a_component():
    fit = bm.fit(bm.Mixture("gaussian", 4), bm.load_dataset("eustock_returns"), n_init=16, random_seed=0)
    assert np.linalg.eigvalsh(fit.params["covariance"]).min() > 1e-3
    assert re.search("26 identical.*among the others", fit.remarks[-1])


def test_when_every_start_collapses_the_error_says_why():
    x = np.repeat([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]], 10, axis=0)
    with pytest.raises(bm.FitError, match=r"collapsed.*identical: rows 0, 1.*fewer components"):
        bm.fit(DIRICHLET, x, init="kmeans++", n_init=5, random_seed=0)


def test_tiny_parts_are_never_clipped():
    assert bm.fit(ONE, real_table("hydrochem").loc[:, "H":"TOC"]).log_likelihood == pytest.approx(
        29100.07, abs=0.005
    )


def test_a_row_with_a_vanishing_part_is_named():
    x = np.random.default_rng(0).dirichlet([4, 4, 4], 1000)
    x[17] = [1e-300, 0.5, 0.5]
    with pytest.warns(bm.DataWarning, match="row 17"):
        fit = bm.fit(DIRICHLET, x, random_seed=0)
    assert np.flatnonzero(fit.labels).tolist() == [17]
    assert fit.loans.tolist() == [0, 2]


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_labels_do_not_depend_on_origin_or_units(family):
    x, model = bm.load_dataset("faithful"), bm.Mixture(family, 2)
    plain, offset, scaled = (bm.fit(model, rows, random_seed=0) for rows in (x, x + 1e8, x * [1e-6, 1]))
    np.testing.assert_array_equal(offset.labels, plain.labels)
    np.testing.assert_array_equal(scaled.labels, plain.labels)
    assert offset.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)


def test_simulated_rows_at_tiny_alpha_can_be_fitted():
    x = ONE.simulate({"alpha": [[0.01] * 3]}, 2000, random_seed=0)
    # Each estimate has a relative standard error of about 1 / sqrt(n * 2 / 3), or 0.03.
    np.testing.assert_allclose(bm.fit(ONE, x).params["alpha"], 0.01, rtol=0.12)


def test_cauchy_rows_are_clustered():
    x = np.random.default_rng(0).standard_cauchy(400) + np.repeat([0, 40], 200)
    fit = bm.fit(bm.Mixture("student_t", 2), x, random_seed=0)
    np.testing.assert_allclose(np.sort(fit.params["mean"][:, 0]), [0, 40], atol=0.4)  # 4 standard errors


def test_heavy_tails_do_not_shrink_a_small_component_onto_one_row():
    jars = real_table("kommos").loc[:, "Sm":].dropna()
    fit = bm.fit(bm.Mixture(bm.LogisticT("VEE"), 5), jars, n_init=12, random_seed=0)
    volumes = np.linalg.det(1e3 * fit.params["scale"]) ** (1 / 19)
    assert volumes.min() > 0.01 * volumes.max()


@pytest.mark.parametrize("matrix", ["tied_factor", "EVI", "VII", "VEE"])
def test_heavy_tails_make_no_spike_of_the_copies_in_a_resample(matrix):
    jars = real_table("kommos").loc[:, "Sm":].dropna()
    fit = bm.fit(bm.Mixture(bm.LogisticT(matrix), 4), jars, n_init=6, random_seed=0)
    for number in range(5):
        again = _replicate(fit, 1, 0, number)
        assert again["nu"].min() > 1  # on a spike it falls to 19 over the component's rows
        assert 0.3 < variances(again["scale"])[0].sum() / variances(fit.params["scale"])[0].sum() < 3


def test_heavy_tails_under_a_shared_scale_make_no_spikes_of_repeated_rows():
    jars = real_table("kommos").loc[:, "Sm":].dropna().sample(82, replace=True, random_state=0)
    t, normal = (
        bm.fit(bm.Mixture(family("tied_factor", rank=2), 8), jars.to_numpy(), n_init=6, random_seed=0)
        for family in (bm.LogisticT, bm.LogisticNormal)
    )
    assert t.params["scale"][0].trace() > 0.1 * normal.params["covariance"][0].trace()


def test_heavy_tails_make_no_spike_of_a_row_under_a_shared_scale():
    jars = real_table("kommos").loc[:, "Sm":].dropna()
    t, normal = (
        bm.fit(bm.Mixture(family("tied_factor", rank=0), 12), jars, n_init=12, random_seed=0)
        for family in (bm.LogisticT, bm.LogisticNormal)
    )
    assert t.params["scale"][0].trace() > 0.1 * normal.params["covariance"][0].trace()
    assert t.params["nu"].min() > 19 / 82


def test_the_steps_of_a_rounded_part_do_not_become_clusters():
    rng = np.random.default_rng(0)
    rows = 100 * softmax(
        np.log([60, 30, 10, 0.02]) + rng.normal(size=(300, 4)) * [0.02, 0.02, 0.02, 0.25], axis=1
    )
    found = bm.select(rows.round(2), "logistic_normal", [1, 3], n_init=12, random_seed=0)
    assert np.linalg.eigvalsh(found.fits["logistic_normal", 3].params["covariance"])[:, -1].min() > 1e-3
