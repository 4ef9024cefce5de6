"""Faults that come from missing concepts, from global state and from caches."""

import re
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
import threadpoolctl
from distributed import Client, LocalCluster

import bayesmix as bm
from tests.cases import DIRICHLET, ROOT, point_fit, posterior, run_python, simulated

dirichlet = pytest.mark.xdist_group("dirichlet")


def test_a_start_is_first_brought_into_the_model():
    geyser = bm.load_dataset("faithful")
    full = bm.fit(bm.Mixture("gaussian", 3), geyser, n_init=4, random_seed=0)
    tied = bm.fit(bm.Mixture(bm.Gaussian("tied"), 3), geyser, init=full)
    assert np.diff(tied.trace).min() > -1e-8
    assert tied.log_likelihood == pytest.approx(-1126.316, abs=0.01)  # mclust's EEE


def test_a_shared_nu_is_one_from_any_start():
    separate = point_fit("student_t")
    shared = bm.fit(bm.Mixture(bm.StudentT(shared_nu=True), 2), separate.data, init=separate)
    assert separate.params["nu"][0] != separate.params["nu"][1]
    assert shared.params["nu"][0] == shared.params["nu"][1]


def test_a_subclass_with_its_own_density_is_not_taken_for_its_parent(tmp_path):
    class Tempered(bm.Gaussian):
        def log_density(self, rows, params):
            return super().log_density(rows, params) / 2

    model, data = bm.Mixture(Tempered(), 1), simulated("gaussian")[0]
    with pytest.raises(bm.DataError, match="Half of its own"):
        bm.sample(model, data)
    with pytest.raises(bm.DataError, match="would be loaded as gaussian"):
        bm.fit(model, data).save(tmp_path / "fit.nc")


def test_a_subclass_with_its_own_m_step_keeps_it():
    class Centred(bm.Gaussian):
        def maximise(self, statistics, params):
            return super().maximise(statistics, params) | {"mean": np.zeros((1, 2))}

    start = {"mean": np.zeros((1, 2)), "covariance": [np.eye(2)]}
    fit = bm.fit(bm.Mixture(Centred(), 1), simulated("gaussian")[0], init=start)
    np.testing.assert_allclose(fit.params["mean"], 0, atol=1e-12)
    assert fit.params["covariance"][0, 0, 0] > 5


def test_the_manuals_family_works_in_a_script_with_workers(tmp_path):
    family = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)[0]
    use = """
if __name__ == "__main__":
    model = bm.Mixture("multinomial", 2)
    truth = {"shares": [[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]]}
    reads = model.simulate(truth, [60, 40], totals=50, random_seed=1)
    print(bm.fit(model, reads, workers=2).weights.round(1))
    options = {"posterior": {"draws": 50, "chains": 1}}
    print(bm.sample(model, reads, **options["posterior"]).weights.round(1))
    study = bm.simulation_study(model, truth, [60, 40], ["posterior"], 2, options=options, totals=50, workers=2)
    print(study.table["accuracy"].min() > 0.9)
"""
    assert run_python(family + use, tmp_path).split("\n")[:3] == ["[0.6 0.4]", "[0.6 0.4]", "True"]


@dirichlet
def test_sampling_from_two_threads_gives_the_serial_draws(lake):
    def draws(rows):
        return bm.sample(DIRICHLET, rows, random_seed=0).idata["posterior/alpha"].values

    tables = [lake, simulated("dirichlet", 60)[0]]
    with ThreadPoolExecutor(2) as threads:
        for together, alone in zip(list(threads.map(draws, tables)), map(draws, tables)):
            np.testing.assert_array_equal(together, alone)


@dirichlet
@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
def test_a_new_number_of_components_or_of_columns_builds_no_graph(monkeypatch):
    posterior("dirichlet")
    monkeypatch.setattr("bayesmix.posterior.graph.Graph", None)
    for k, width in ((1, 2), (3, 7)):
        rows = np.random.default_rng(0).dirichlet(np.ones(width), 50)
        assert bm.sample(bm.Mixture("dirichlet", k), rows, draws=20).params["alpha"].shape == (k, width)


@pytest.mark.xdist_group("student_t")
def test_power_scaling_sees_the_stated_prior_on_nu():
    tree = posterior("student_t").idata
    expected = bm.nu_priors.Gamma().pdf(tree["posterior/nu"].values)
    np.testing.assert_allclose(tree["log_prior/nu"], np.log(expected).sum(axis=2))
    assert "nu_score" not in tree["log_prior"]


def test_a_cluster_that_scales_from_zero(lake):
    options = {"n_workers": 0, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        fit = bm.fit(DIRICHLET, lake, n_init=3, client=client, random_seed=0)
    assert fit.log_likelihood == bm.fit(DIRICHLET, lake, n_init=3, random_seed=0).log_likelihood


def test_a_lazy_prediction_leaves_blas_as_it_was():
    fit = point_fit("dirichlet")
    with threadpoolctl.threadpool_limits(2):
        fit.predict(da.from_array(np.tile(fit.data, (40, 1)), (300, 3))).compute(num_workers=4)
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {2}
