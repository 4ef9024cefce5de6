import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.comparison.background import covariate_gains
from bayesmix.report import findings, reading
from bayesmix.report.carried import carried
from tests.cases import point_fit, simulated


def test_the_start_matters_only_if_it_would_change_this_result():
    rng, model = np.random.default_rng(0), bm.Mixture(bm.Gaussian("tied"), 2)
    corners = np.array([[0, 0], [0, 12], [20, 0], [20, 12]]).repeat([40, 10, 10, 40], axis=0)
    data = corners + rng.normal(size=(100, 2))
    starts = bm.start_sensitivity(model, data, "em", 20, workers=1, random_seed=0)
    assert starts.by_method.loc["em", "optima"] > 1
    best = bm.fit(model, data, init=starts.labels["em"].to_numpy())
    poor = bm.fit(model, data, init=(corners.sum(axis=1) == 12).astype(int))
    found = [findings.start(bm.compare([fit]), starts) for fit in (best, poor)]
    assert [finding.answer for finding in found] == ["No", "Yes"]
    assert found[0].sentences[0].startswith("The search is reliable")
    unlucky = replace(starts, table=starts.table.assign(objective=starts.table["objective"] - 5))
    assert "none did as well" in findings.start(bm.compare([best]), unlucky).sentences[0]
    twice = replace(best, starts=best.starts.iloc[[0, 0]].reset_index(drop=True))
    confirmed = findings.start(bm.compare([twice]), unlucky)
    assert confirmed.answer == "No"
    assert "2 of 22 independent starts" in confirmed.sentences[0]


def test_each_covariate_is_judged_against_constant_weights():
    data, labels = simulated("gaussian")
    noise = np.random.default_rng(5).normal(size=(2, 300))
    covariates = pd.DataFrame({"real": 2 * labels + noise[0], "idle": noise[1]})
    model = bm.Mixture("gaussian", 2)
    gains = covariate_gains(bm.fit(model, bm.Observations(data, covariates=covariates), init=labels), 1)
    alone = bm.fit(model, bm.Observations(data, covariates=covariates[["real"]]), init=labels)
    assert gains.loc["real", "alone"] == pytest.approx(point_fit("gaussian").bic - alone.bic, abs=0.01)
    real, idle, _ = reading.covariates(gains).sentences
    assert real.startswith("real matters")
    assert idle.startswith("idle shows no effect")


def test_truth_gets_its_ari_and_carried_columns_their_tables():
    data, labels = simulated("gaussian")
    classes = np.where(labels, "x", np.where(np.arange(300) % 2, "y", "z"))
    comparison = bm.compare([point_fit("gaussian")], classes)
    assert comparison.table.loc["em", "truth_ari"] == pytest.approx(adjusted_rand_score(classes, labels))
    rows = data.assign(
        kind=classes,
        depth=[str(100 * k + i % 7) for i, k in enumerate(labels)],
        id=[f"s{i}" for i in range(300)],
    )
    counts, medians = (block.table for block in carried(comparison, rows))
    np.testing.assert_array_equal(counts, pd.crosstab(classes, labels))
    np.testing.assert_array_equal(medians.loc["depth"], rows["depth"].astype(int).groupby(labels).median())


def test_remarks_and_doubted_labels_are_printed_and_reported():
    data, labels = simulated("gaussian")
    known = np.where(labels, "east", "west")
    known[3] = {"east": "west", "west": "east"}[known[3]]
    data.iloc[100:130], known[100:130] = data.iloc[100], known[100]
    comparison = bm.compare([bm.fit(bm.Mixture("gaussian", 2), bm.Observations(data, known_labels=known))])
    remarks, doubts = reading.cautions(comparison)
    assert "30 identical rows" in remarks.sentences[0]
    assert doubts.sentences[0].endswith("elsewhere: 3.")
    assert re.search(r"em: [^.]*30 identical rows", repr(comparison))
    assert "would be put elsewhere" in repr(comparison)
