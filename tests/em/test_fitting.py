import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score, silhouette_score

import bayesmix as bm
from bayesmix.data.compositions import clr
from benchmarks import best_known
from tests.cases import DIRICHLET, TRUTH, scipy_log_density, scipy_pointwise, simulated

ONE_COMPONENT = best_known.targets().query("n_components == 1")
SMALL_TABLES = best_known.targets().query("n_components in (2, 3) and dataset in ('arctic_lake', 'faithful')")


def rows(table):
    return [pytest.param(r, id=f"{r.dataset}-{r.family}-{r.n_components}") for _, r in table.iterrows()]


@pytest.fixture
def overlapping():
    return DIRICHLET.simulate({"alpha": [[2, 3], [7, 4]]}, [300, 700], random_seed=0)


@pytest.mark.parametrize("row", rows(ONE_COMPONENT))
def test_one_component_matches_other_programs(row):
    gain = best_known.reached(row) - row.log_likelihood
    assert -1e-3 < gain < (np.inf if row.family == "student_t" else 1e-3)  # the peers bound or round nu


@pytest.mark.parametrize("row", rows(SMALL_TABLES))
def test_the_default_reaches_the_best_known_optimum(row):
    assert best_known.reached(row) > row.log_likelihood - 0.01


@pytest.mark.parametrize(
    "init", ["kmeans++", "random_partition", "random_parameters", "short_runs", "hierarchical"]
)
def test_every_kind_of_start_finds_the_lakes_optimum(lake, init):
    fit = bm.fit(DIRICHLET, lake, init=init, n_init=5, random_seed=0)
    assert set(fit.starts["init"]) == {init}
    assert fit.log_likelihood == pytest.approx(
        bm.fit(DIRICHLET, lake, random_seed=1).log_likelihood, abs=1e-5
    )


def test_given_labels_parameters_or_a_fit_are_one_start(lake):
    best = bm.fit(DIRICHLET, lake, random_seed=0)
    for init in (np.where(lake["sand"] > 0.3, "coarse", "fine"), {"alpha": [[5, 4, 1], [1, 5, 5]]}, best):
        fit = bm.fit(DIRICHLET, lake, init=init)
        assert len(fit.starts) == 1
        np.testing.assert_allclose(fit.params["alpha"], best.params["alpha"], rtol=1e-4)


def test_converged_means_at_the_optimum_and_not_one_small_step():
    x = DIRICHLET.simulate({"alpha": [[4, 4, 4], [6, 4, 3]]}, [300, 100], random_seed=0)
    fit = bm.fit(DIRICHLET, x, n_init=1, init="random_partition", random_seed=0)

    def loss(v):
        return -scipy_pointwise("dirichlet", x, softmax(v[:2]), {"alpha": np.exp(v[2:]).reshape(2, 3)}).sum()

    polished = optimize.minimize(loss, np.log([*fit.weights, *fit.params["alpha"].ravel()]))
    assert fit.converged
    assert -polished.fun - fit.log_likelihood < 1e-4
    early = bm.fit(DIRICHLET, x, n_init=1, init="random_partition", tol=1e-3, accelerate=False, random_seed=0)
    assert early.log_likelihood < fit.log_likelihood - 0.01
    assert not early.converged


def test_acceleration_reaches_the_same_optimum_in_fewer_steps(overlapping):
    init = {"alpha": [[1, 2], [5, 3]]}
    fast, plain = (bm.fit(DIRICHLET, overlapping, init=init, accelerate=a) for a in (True, False))
    assert fast.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
    assert fast.n_iter < plain.n_iter / 3


@pytest.mark.parametrize(("method", "weighted"), [("cem", 1), ("dynamic", 0)])
def test_a_hard_method_labels_and_scores_by_its_own_rule(overlapping, method, weighted):
    fit = bm.fit(DIRICHLET, overlapping, method=method, n_init=10, random_seed=0)
    score = scipy_log_density("dirichlet", overlapping, fit.params) + weighted * np.log(fit.weights)[:, None]
    np.testing.assert_array_equal(fit.labels, score.argmax(axis=0))
    assert fit.trace[-1] == pytest.approx(score.max(axis=0).sum())
    np.testing.assert_allclose(fit.weights, np.bincount(fit.labels) / 1000)


def test_everything_reported_belongs_to_the_winning_start():
    x = np.random.default_rng(0).dirichlet([5, 5, 5], 200)
    fit = bm.fit(bm.Mixture("dirichlet", 5), x, random_seed=0)
    joint = scipy_log_density("dirichlet", x, fit.params) + np.log(fit.weights)[:, None]
    assert fit.starts["objective"].nunique() > 1  # or any start would pass for the winner
    expected = scipy_pointwise("dirichlet", x, fit.weights, fit.params).sum()
    assert [fit.log_likelihood, fit.trace[-1], fit.starts["objective"].max()] == pytest.approx([expected] * 3)
    assert (fit.n_iter, fit.converged) == (fit.starts["n_iter"][fit.best_start], True)
    np.testing.assert_array_equal(fit.labels, joint.argmax(axis=0))
    assert fit.icl == pytest.approx(fit.bic - 2 * np.log(softmax(joint, axis=0).max(axis=0)).sum())
    assert (np.diff(fit.weights) <= 0).all()


def test_the_winner_can_be_chosen_by_silhouette(lake):
    fit = bm.fit(DIRICHLET, lake, method="cem", choose_by="silhouette", n_init=30, random_seed=0)
    assert fit.starts["silhouette"].nunique() > 1
    assert silhouette_score(clr(lake.to_numpy()), fit.labels) == pytest.approx(fit.starts["silhouette"].max())


@pytest.mark.parametrize("method", ["em", "sem"])
def test_one_seed_gives_one_result_on_any_number_of_workers(lake, method):
    one, two = (
        bm.fit(bm.Mixture("dirichlet", 3), lake, method=method, workers=n, random_seed=5) for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one.starts.drop(columns="seconds"), two.starts.drop(columns="seconds"))
    np.testing.assert_array_equal(one.params["alpha"], two.params["alpha"])


def test_a_fit_without_a_seed_records_one_that_reproduces_it(lake):
    first = bm.fit(DIRICHLET, lake, n_init=2)
    np.testing.assert_array_equal(
        bm.fit(DIRICHLET, lake, n_init=2, random_seed=first.random_seed).trace, first.trace
    )


def test_a_small_distant_group_is_found():
    x = np.random.default_rng(0).normal(size=(1000, 3))
    x[:10] += 8
    for family in ("gaussian", "student_t"):
        labels = bm.select(x, family, [1, 2], random_seed=0).best.labels
        assert labels.tolist() == [1] * 10 + [0] * 990


def test_a_large_table_is_searched_on_a_subsample_and_finished_on_all_rows():
    data, groups = simulated("dirichlet", 45_000)
    fit = bm.fit(DIRICHLET, data, random_seed=0)
    assert fit.log_likelihood == pytest.approx(
        bm.fit(DIRICHLET, data, init=TRUTH["dirichlet"]).log_likelihood
    )
    assert adjusted_rand_score(groups, fit.labels) > 0.98


@pytest.mark.parametrize("method", ["em", "cem", "dynamic", "sem"])
def test_iterate_yields_the_steps_that_fit_takes(lake, method):
    options = {"method": method, "init": "kmeans++", "accelerate": False, "random_seed": 3}
    steps, fit = list(bm.iterate(DIRICHLET, lake, **options)), bm.fit(DIRICHLET, lake, n_init=1, **options)
    np.testing.assert_array_equal([step.objective for step in steps], fit.trace)
    assert [bool(step.stop) for step in steps] == [False] * fit.n_iter + [True]


def test_predict_matches_columns_by_name(lake):
    fit = bm.fit(DIRICHLET, lake, random_seed=0)
    shuffled = lake[["clay", "sand", "silt"]].assign(site="a")
    np.testing.assert_array_equal(fit.predict_proba(shuffled), fit.memberships)
    assert fit.score_samples(100 * shuffled[lake.columns]).sum() == pytest.approx(fit.log_likelihood)
    with pytest.raises(bm.DataError, match="'silt'"):
        fit.predict(lake.drop(columns="silt"))


def test_a_fit_keeps_its_own_copy_of_the_rows(lake):
    x = lake.to_numpy(copy=True)
    fit = bm.fit(DIRICHLET, x, random_seed=0)
    x[:] = 1
    np.testing.assert_array_equal(fit.data, lake)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "kmeans"},
        {"n_init": 0},
        {"tol": -1},
        {"init": "best"},
        {"init": [0, 1]},
        {"random_seed": -1},
        {"workers": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_named(lake, options):
    with pytest.raises(bm.DataError, match=next(iter(options))):
        bm.fit(DIRICHLET, lake, **options)


def test_a_point_fit_loads_nothing_heavy():
    program = (
        "import sys, bayesmix as bm\n"
        "print(bm.fit(bm.Mixture('dirichlet', 2), bm.load_dataset('arctic_lake').iloc[:, :3]))\n"
        "assert not {'pymc', 'pytensor', 'nutpie', 'arviz', 'matplotlib', 'dask', 'scipy.stats'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == ""
