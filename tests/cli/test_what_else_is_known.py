import io
import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import bayesmix as bm
from bayesmix.comparison import background
from benchmarks.common import real_table
from tests.cases import DIRICHLET, ROOT, scipy_log_density


def test_unlabelled_blood_samples_get_a_disease_and_its_probability(run):
    shutil.copy(ROOT / "benchmarks" / "data" / "blood_samples.csv", "blood.csv")
    assert run("fit blood.csv -k 2 --family dirichlet --known-labels disease --out fit.nc")[0] == 0
    unknown = real_table("blood_samples")["disease"].isna()
    table, fit = pd.read_csv(io.StringIO(run("predict fit.nc blood.csv")[1]))[unknown], bm.load("fit.nc")
    parts = fit.data[unknown.to_numpy()]
    joint = (
        fit.weights
        * np.exp(scipy_log_density("dirichlet", parts.div(parts.sum(axis=1), axis=0), fit.params)).T
    )
    assert len(table) == 6
    np.testing.assert_allclose(table["probability_A"], joint[:, 0] / joint.sum(axis=1))
    assert table["cluster"].tolist() == np.array(["A", "B"])[joint.argmax(axis=1)].tolist()
    np.testing.assert_allclose(table["typicality"], fit.typicality(parts))


def test_a_quarter_of_the_oils_labels_classify_the_rest(run):
    oils = bm.load_dataset("olive_oil").drop(columns=["region", "oleic"])  # the rest settle it
    given, acids = np.arange(len(oils)) % 4 == 0, oils.drop(columns="area")
    oils.assign(area=oils["area"].where(given)).to_csv("oils.csv", index=False)
    found = json.loads(run("fit oils.csv -k 9 --known-labels area --family gaussian --json")[1])
    right = (np.array(found["component_names"])[found["labels"]] == oils["area"])[~given]
    peer = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto", tol=0).fit(
        acids[given], oils["area"][given]
    )
    assert right.mean() > peer.score(acids[~given], oils["area"][~given]) - 3 * right.sem()


def test_the_lake_report_shows_how_the_clusters_follow_depth(run, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "select", partial(bm.select, n_init=2))
    monkeypatch.setattr(background, "REPLICATES", (20,))
    status, out, _ = run(
        "compare depths.csv -k 2 --family dirichlet --covariates depth --no-posterior --workers 1 --out here"
    )
    page = (tmp_path / "here" / "report.html").read_text(encoding="utf-8")
    assert (status, "depth matters: it improves BIC" in page) == (0, True)
    assert "by the bootstrap" in page
    assert "covariates matter? Yes" in out
    assert (tmp_path / "here" / "figures" / "weights.png").exists()
    assert not (tmp_path / "here" / "posterior.nc").exists()
    assert list(pd.read_csv("here/assignments.csv"))[5:7] == ["typicality", "stability"]


@pytest.mark.parametrize("option", ["frequencies", "sampling-weights"])
def test_row_weights(run, lake, option):
    times = np.arange(39) % 3 + 1
    lake.assign(n=times).to_csv("weighted.csv", index=False)
    repeated = bm.fit(DIRICHLET, lake.loc[lake.index.repeat(times)], random_seed=0)
    found = json.loads(run(f"fit weighted.csv -k 2 --family dirichlet --{option} n --json")[1])
    scale = {"frequencies": 1, "sampling-weights": times.sum() / (times**2).sum()}[option]
    assert found["log_likelihood"] == pytest.approx(scale * repeated.log_likelihood, abs=1e-3)


@pytest.mark.parametrize("option", ["--detection-limits clay=0.05", "--detection-limits smallest"])
def test_zeros_are_censored(run, lake, option):
    zeros = lake.assign(clay=lake["clay"].where(lake["clay"] >= 0.05, 0))
    zeros.to_csv("zeros.csv", index=False)
    limit = 0.05 if "=" in option else zeros["clay"][zeros["clay"] > 0].min()
    expected = bm.fit(bm.Mixture("dirichlet", 1), bm.Observations(zeros, detection_limits={"clay": limit}))
    found = json.loads(run(f"fit zeros.csv -k 1 --family dirichlet {option} --json")[1])
    assert found["log_likelihood"] == pytest.approx(expected.log_likelihood)
