"""Groups that anyone can see are found by default, whatever their size, spread or distance."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from benchmarks.common import real_table
from benchmarks.plain_clusters import FAMILIES, outcome


def gaussian_groups(*groups, dim=1, seed=0):
    """Rows and labels, from each group's size, mean and standard deviation."""
    rng = np.random.default_rng(seed)
    rows = np.vstack([rng.normal(mean, sd, (size, dim)) for size, mean, sd in groups])
    return rows, np.repeat(np.arange(len(groups)), [group[0] for group in groups])


def fitted(rows, groups, family="gaussian", **options):
    return bm.fit(bm.Mixture(family, int(groups.max()) + 1), rows, **{"random_seed": 0} | options)


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_slice_of_the_benchmark(family, small):
    assert outcome(family, small, 0)["recovered"]


@pytest.mark.parametrize(
    ("groups", "dim"),
    [
        ([(250, 0, 1), (250, 3000, 1)], 1),
        ([(300, 0.05, 0.01), (300, 500, 100)], 2),
        ([(40, 10, 0.001), (30, 47, 0.001), (20, 52, 0.001)], 2),
        ([(100, 0, 1), (100, 10, 1), (10, 30, 1)], 12),
        ([(300, 0, 1), (25, 10, 1)], 20),
    ],
    ids=["far", "unequal spreads", "three sites", "fewer rows than columns", "small and wide"],
)
def test_gaussian_groups(groups, dim):
    rows, truth = gaussian_groups(*groups, dim=dim)
    assert adjusted_rand_score(truth, fitted(rows, truth).labels) == 1


def test_select_sees_two_far_groups():
    rows, _ = gaussian_groups((250, 0, 1), (250, 3000, 1))
    assert bm.select(rows, "gaussian", [1, 2], random_seed=0).best.model.n_components == 2


def test_a_peak_on_its_background():
    fit = fitted(*gaussian_groups((700, 0, 100), (300, 30, 0.05)))
    np.testing.assert_allclose(fit.params["covariance"].ravel() ** 0.5, [100, 0.05], rtol=0.17)  # 4 errors


@pytest.mark.parametrize("family", ["dirichlet", "logistic_normal"])
def test_a_tight_group_of_compositions(family):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.dirichlet([40, 8, 8], 200), rng.dirichlet([1e7, 3e7, 6e7], 100)])
    assert fitted(rows, np.arange(2), family).labels.tolist() == [0] * 200 + [1] * 100


def test_a_group_with_fewer_rows_than_columns_borrows_a_shape_and_predicts_its_kind():
    groups = (100, 0, 1), (100, 10, 1), (10, 30, 3)
    fit, (new, truth) = fitted(*gaussian_groups(*groups, dim=12)), gaussian_groups(*groups, dim=12, seed=1)
    assert fit.loans.tolist() == [0, 0, 1]
    assert "Component 2 borrows its shape" in repr(fit)
    # Its own size rests on 108 degrees of freedom, so it has a relative error of 0.07.
    assert np.sqrt(fit.params["covariance"][2].diagonal().mean()) == pytest.approx(3, rel=0.3)
    assert adjusted_rand_score(truth, fit.predict(new)) == 1


def test_dozens_of_groups():
    rng = np.random.default_rng(0)
    gaussian = np.repeat(rng.normal(0, 3, (20, 10)), 50, axis=0) + rng.normal(size=(1000, 10))
    shares = np.vstack([rng.dirichlet(1000 * rng.dirichlet(np.full(10, 2)), 25) for _ in range(40)])
    for family, rows, size in (("gaussian", gaussian, 50), ("dirichlet", shares, 25)):
        truth = np.arange(1000) // size
        assert adjusted_rand_score(truth, fitted(rows, truth, family).labels) > 0.995


def test_identical_rows_apart_from_the_rest_are_a_cluster_and_are_named():
    fit = fitted(*gaussian_groups((150, 0, 0), (200, 5, 1), (150, 12, 1)))
    np.testing.assert_allclose(np.sort(fit.params["mean"].ravel()), [0, 5, 12], atol=0.33)  # 4 errors
    assert "is 150 identical rows" in " ".join(fit.remarks)


@pytest.mark.parametrize(
    "hold", [np.asarray, lambda x: da.from_array(x, (70_000, 2))], ids=["memory", "dask"]
)
def test_a_rare_group_that_the_subsample_misses(hold):
    rows, truth = gaussian_groups((100_000, 0, 1), (100_000, 8, 1), (20, -10.6, 1), dim=2)
    assert (fitted(hold(rows), truth).predict(rows[-40:]) == 2).tolist() == [False] * 20 + [True] * 20


def test_the_jars_have_a_dirichlet_fit_that_does_not_depend_on_the_seed():
    jars = real_table("kommos").dropna()
    model, parts = bm.Mixture("dirichlet", 4), jars.loc[:, "Sm":]
    fits = [bm.fit(model, parts, random_seed=seed) for seed in range(5)]
    assert np.ptp([fit.log_likelihood for fit in fits]) < 1e-3
    assert bm.fit(model, parts, init=jars["type"]).log_likelihood <= fits[0].log_likelihood + 1e-3


def test_a_flag_is_refused_unless_it_is_named():
    rows, _ = gaussian_groups((100, 0, 1), (100, 7, 1))
    table = pd.DataFrame({"size": rows[:, 0], "flag": np.random.default_rng(0).integers(2, size=200)})
    with pytest.raises(bm.DataError, match=r"'flag' takes only 2 values.*--columns"):
        bm.fit(bm.Mixture("gaussian", 2), table)
    named = bm.fit(bm.Mixture("gaussian", 2), bm.Observations(table, columns=["size", "flag"]), random_seed=0)
    assert "'flag' takes only 2 values" in repr(named)
    assert adjusted_rand_score(np.arange(200) // 100, named.labels) == 1


def test_spare_components_on_noise_give_a_fit_without_a_spike():
    fit = bm.fit(
        bm.Mixture("gaussian", 3), np.random.default_rng(0).normal(size=(60, 2)), n_init=16, random_seed=0
    )
    assert np.linalg.eigvalsh(fit.params["covariance"]).min() > 0.01


def test_higher_starts_that_were_rejected_are_reported_by_the_fit_and_by_select():
    rows, truth = gaussian_groups((300, 0, 1), (40, -8, 1), (8, 4, 1), (9, 8, 1), dim=16)
    fit = fitted(rows, truth)
    assert adjusted_rand_score(truth, fit.labels) == 1
    assert (fit.remark_records[-1].kind, "mixed groups" in fit.remarks[-1]) == ("rejections", True)
    assert fit.remarks[-1] in bm.select(rows, "gaussian", 4, random_seed=0).verdict


class Normal(bm.Family):
    """A user's family whose likelihood is unbounded, with no marginal likelihood and no shape to lend."""

    kind = "continuous"
    dims = property(lambda self: {"centre": ("feature",), "sd": ("feature",)})

    def guess(self, values):
        return {"centre": values.mean(axis=0)[None], "sd": values.std(axis=0)[None]}

    def log_density(self, rows, params):
        return stats.norm.logpdf(rows, params["centre"], params["sd"])

    def statistics(self, rows, memberships, params):
        return {"first": memberships @ rows.T, "second": memberships @ rows.T**2}

    def maximise(self, statistics, params):
        centre, square = (statistics[name] / statistics["size"][:, None] for name in ("first", "second"))
        return {"centre": centre, "sd": np.sqrt(square - centre**2)}

    def simulate(self, params, labels, rng, totals):
        return rng.normal(params["centre"][labels], params["sd"][labels])


def test_a_users_family_finds_a_small_tight_group_and_no_chance_one(monkeypatch):
    monkeypatch.setattr(Normal, "name", "normal", raising=False)
    rows, truth = gaussian_groups((60, 100, 1), (8, 3000, 0.001))
    assert adjusted_rand_score(truth, fitted(rows, truth, Normal()).labels) == 1
    rows = np.append(rows[:60], [101.3, 101.30001])
    spiked = {"weights": [0.97, 0.03], "centre": [[100], [101.3]], "sd": [[1], [1e-5]]}
    with pytest.raises(bm.FitError, match="Normal does not define regularised"):
        bm.fit(bm.Mixture(Normal(), 2), rows, init=spiked)


@pytest.mark.parametrize(
    ("family", "far"),
    [
        pytest.param("gaussian", 300, marks=pytest.mark.xdist_group("gaussian")),
        pytest.param("student_t", 20_000, marks=pytest.mark.xdist_group("student_t")),
    ],
)
def test_the_priors_let_a_small_far_group_be_where_its_rows_are(family, far):
    rows, _ = gaussian_groups((290, 0, 1), (10, far, 1))
    posterior = bm.sample(bm.Mixture(family, 2), rows, random_seed=0)
    assert posterior.diagnostics.ok
    assert posterior.params["mean"][1, 0] == pytest.approx(rows[290:].mean(), abs=0.3)
    assert 0.3 < posterior.params[posterior.model.family.matrix_name][1].item() < 4


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_group_keeps_its_own_spread_whatever_the_subsample_holds(seed):
    rows, _ = gaussian_groups((100_000, 0, 1), (20, 30, 0.05))
    truth = {"weights": [0.9998, 0.0002], "mean": [[0], [30]], "covariance": [[[1]], [[0.0025]]]}
    fit = bm.fit(bm.Mixture("gaussian", 2), rows, init=truth, random_seed=seed)
    assert fit.params["covariance"][1].item() == pytest.approx(rows[-20:].var())
