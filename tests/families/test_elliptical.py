from itertools import islice

import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

import bayesmix as bm
from tests.cases import point_fit


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("matrix", "theirs"), [("full", "full"), ("tied", "tied"), ("diagonal", "diag")])
def test_gaussian_em_follows_scikit_learn(matrix, theirs):
    x, means, variances = bm.load_dataset("faithful").to_numpy(), [[3.0, 60], [3.5, 75]], np.array([1.0, 100])
    start = np.array([variances if matrix == "diagonal" else np.diag(variances)] * 2)
    precisions = {
        "full": [np.diag(1 / variances)] * 2,
        "tied": np.diag(1 / variances),
        "diag": [1 / variances] * 2,
    }
    init = {"weights": [0.5, 0.5], "mean": means, "covariance": start}
    steps = list(islice(bm.iterate(bm.Mixture(bm.Gaussian(matrix), 2), x, init=init), 1, 6))
    assert len(steps) == 5
    for step in steps:
        given = {"weights_init": [0.5, 0.5], "means_init": means, "precisions_init": precisions[theirs]}
        peer = GaussianMixture(
            2, covariance_type=theirs, reg_covar=0, tol=0, max_iter=step.iteration, **given
        )
        peer.fit(x)
        np.testing.assert_allclose(step.params["mean"], peer.means_, rtol=1e-10)
        np.testing.assert_allclose(
            step.params["covariance"], np.broadcast_to(peer.covariances_, start.shape), rtol=1e-9
        )
        assert step.log_likelihood == pytest.approx(len(x) * peer.score(x), abs=1e-8)
    ours = bm.fit(bm.Mixture(bm.Gaussian(matrix), 2), x, init=init, max_iter=5, accelerate=False)
    assert (ours.bic, ours.aic) == pytest.approx((peer.bic(x), peer.aic(x)))


@pytest.mark.parametrize("nu", [1, 4])
def test_one_t_matches_scipys_estimate(nu):
    x = np.random.default_rng(0).standard_t(nu, 1000)
    fit, peer = bm.fit(bm.Mixture("student_t", 1), x), stats.t.fit(x)
    assert fit.log_likelihood >= stats.t(*peer).logpdf(x).sum() - 1e-6
    assert fit.params["nu"][0] == pytest.approx(peer[0], rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_one_t_is_never_below_one_gaussian(seed):
    x = np.random.default_rng(seed).normal(size=(200, 2))
    t, gaussian = (bm.fit(bm.Mixture(name, 1), x) for name in ("student_t", "gaussian"))
    assert t.log_likelihood >= gaussian.log_likelihood - 1e-7


def test_light_tails_are_reported_as_gaussian():
    fit = bm.fit(bm.Mixture("student_t", 1), np.random.default_rng(0).random(300))
    assert fit.params["nu"][0] == np.inf
    assert "Gaussian" in repr(fit)


def test_nu_can_be_fixed_or_shared():
    data = point_fit("student_t").data
    fixed, shared = (
        bm.fit(bm.Mixture(f, 2), data, n_init=4, random_seed=0)
        for f in (bm.StudentT(nu=3), bm.StudentT(shared_nu=True))
    )
    assert fixed.params["nu"].tolist() == [3, 3]
    assert shared.params["nu"][0] == shared.params["nu"][1]
    assert [f.n_parameters for f in (fixed, shared, point_fit("student_t"))] == [11, 12, 13]


def test_log_ratio_centres_are_compositions_under_the_part_names():
    fit = point_fit("logistic_normal")
    np.testing.assert_allclose(fit.params["mean"].sum(axis=1), 1)
    assert {"mean[a]", "mean[b]", "mean[c]"} <= set(fit.summary().index)


def test_a_wide_table_needs_and_takes_a_diagonal_matrix():
    x = np.random.default_rng(0).normal(size=(20, 50)) + np.repeat([0, 3], 10)[:, None]
    with pytest.raises(bm.DataError, match="diagonal"):
        bm.fit(bm.Mixture("gaussian", 2), x)
    labels = bm.fit(bm.Mixture(bm.Gaussian("diagonal"), 2), x, random_seed=0).labels
    assert labels.tolist() == [0] * 10 + [1] * 10
