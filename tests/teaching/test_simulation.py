import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayesmix as bm
from tests.cases import DIRICHLET, TRUTH


def test_the_published_study_reproduces():
    found = bm.reproduce(posterior=False)
    em, dynamic = found.table["em"], found.table["dynamic"]
    assert abs(em["accuracy"] - 80.5) < 1
    assert 90 < em["iterations"] < 160
    assert abs(dynamic["accuracy"] - 71.3) < 1.5
    assert abs(dynamic["tpr"] - 77.3) < 3
    assert abs(dynamic["fpr"] - 31.1) < 3
    assert 15 < dynamic["iterations"] < 25
    best, _ = integrate.quad(
        lambda x: max(0.3 * stats.beta.pdf(x, 2, 3), 0.7 * stats.beta.pdf(x, 7, 4)), 0, 1
    )
    assert found.study.ceiling == pytest.approx(best, abs=4 * np.sqrt(best * (1 - best) / 100_000))
    assert found.study.histogram.groupby("method")["replicates"].sum().tolist() == [100, 100]


@pytest.mark.parametrize("name", ["student_t", "dirichlet_multinomial"])
def test_any_mixture_can_be_studied_on_any_number_of_workers(name):
    design = (bm.Mixture(name, 2), TRUTH[name], [60, 40], ["em", "cem"], 3)
    options = {method: {"n_init": 3} for method in ("em", "cem")}
    one, two = (
        bm.simulation_study(*design, options=options, totals=80, workers=n, random_seed=0) for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one.table.drop(columns="seconds"), two.table.drop(columns="seconds"))
    assert one.confusion[0, "em"].sum(axis=1).tolist() == [60, 40]
    assert (one.means["accuracy"] > 0.95).all()


@pytest.mark.xdist_group("dirichlet")
def test_the_posterior_is_a_method_with_a_paired_difference():
    study = bm.simulation_study(
        DIRICHLET,
        {"alpha": [[8, 5, 3], [3, 6, 8]]},
        [60, 40],
        ["em", "posterior"],
        3,
        workers=1,
        random_seed=0,
    )
    paired = np.diff(study.table["accuracy"].to_numpy().reshape(3, 2))[:, 0]
    assert study.difference("posterior", "em") == pytest.approx((paired.mean(), stats.sem(paired)))
    assert study.means.loc["posterior", "accuracy"] > study.ceiling - 0.05
