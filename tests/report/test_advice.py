"""The findings follow the evidence, and bad news says what to do."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.checks.predictive import PredictiveCheck
from bayesmix.comparison.background import Background
from bayesmix.report import checks, choice, findings
from bayesmix.report.answers import all_findings

GROUPS = np.repeat([0, 1, 2], 60)


@pytest.fixture(scope="module")
def selection():
    values = np.array([[0, 0], [12, 0], [60, 40]])[GROUPS] + np.random.default_rng(0).normal(size=(180, 2))
    return bm.select(
        pd.DataFrame(values, columns=["a", "b"]), "gaussian", [1, 2, 3], workers=1, random_seed=0
    )


def read(selection, n_components, most_components=None):
    comparison = bm.compare([selection.fits["gaussian", n_components]])
    return comparison, Background(None, selection, None, None, most_components)


def test_too_few_clusters_are_sent_to_the_true_number(selection):
    first, *others = all_findings(*read(selection, 2))
    assert first.question.startswith("How many")
    assert re.fullmatch(r"2 \D*favour 3", first.answer)
    assert "would split cluster" in first.sentences[0]
    assert first.advice.changes["n_components"] == 3
    assert all(found.advice for found in others if found.caution)
    assert choice.how_many(*read(selection, 3)).answer == "3"


def test_no_larger_model_is_recommended_after_stepping_down(selection):
    found = all_findings(*read(selection, 2, most_components=2))
    assert found[0].answer == "2"
    assert not [one for one in found if one.advice and one.advice.changes.get("n_components", 0) > 2]
    assert list(choice.other_clusterings(*read(selection, 2, most_components=2))) == ["rival_1"]


def test_what_was_not_run_is_not_checked(selection):
    found = {one.question: one for one in all_findings(*read(selection, 3))}
    for question in ("Did the sampler converge?", "Does the model fit?", "Does the start matter?"):
        assert (found[question].answer, found[question].caution) == ("Not checked", False)


def test_the_rival_and_the_merged_clusters_join_the_near_groups(selection):
    columns = choice.other_clusterings(*read(selection, 3))
    assert list(columns) == ["rival_2", "merged_2"]
    assert adjusted_rand_score(columns["rival_2"], GROUPS == 2) == 1
    assert adjusted_rand_score(columns["merged_2"], GROUPS == 2) == 1


def test_only_fits_that_should_agree_raise_a_caution(selection):
    three, two = (selection.fits["gaussian", k] for k in (3, 2))
    hard = findings.agreement(bm.compare({"em": three, "again": three, "cem": replace(two, method="cem")}))
    assert (hard.answer, hard.caution) == ("Yes", False)
    assert "moves 60 rows" in hard.sentences[1]
    comparison = bm.compare({"three": three, "two": two})
    soft = findings.agreement(comparison)
    assert (soft.answer, soft.caution) == ("No", True)
    assert len(eval(soft.advice.expression, {"analysis": SimpleNamespace(comparison=comparison)})) == 60


def test_a_failed_predictive_check_is_bad_news_with_advice(selection):
    comparison, context = read(selection, 2)
    table = pd.DataFrame({"p_value": [0.0025]}, ["a"])
    failed = PredictiveCheck(table, pd.DataFrame(), pd.DataFrame(), 0.0025, 0.5, "value", "gaussian")
    found = checks.model_fit(comparison, replace(context, predictive=failed))
    assert (found.caution, found.advice.changes["n_components"]) == (True, 3)


def test_a_misdescribed_cluster_comes_before_a_check_that_passed(selection, monkeypatch):
    monkeypatch.setattr(checks, "_misdescribed", lambda comparison: ["A miss."])
    comparison, context = read(selection, 3)
    passed = SimpleNamespace(ok=True, verdict="All is well.")
    assert checks.model_fit(comparison, replace(context, predictive=passed)).sentences[0] == "A miss."


def test_starts_on_a_subsample_are_judged_by_their_clusters(selection):
    fit = selection.best
    starts = bm.start_sensitivity(fit.model, fit.table, "em", 10, workers=1, random_seed=0)
    of_more = replace(
        fit, n_rows=10 * fit.n_rows, starts=fit.starts.assign(objective=10 * fit.starts["objective"])
    )
    found = findings.start(bm.compare([of_more]), starts)
    assert (found.answer, found.sentences[0][:14]) == ("No", "On a subsample")
