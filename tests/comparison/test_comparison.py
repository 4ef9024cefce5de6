from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bayesmix as bm
from tests.cases import DIRICHLET, EVERY_FAMILY, point_fit, posterior, simulated


@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_estimates_stand_beside_the_posteriors_intervals(name):
    em = point_fit(name)
    swapped = replace(em, weights=em.weights[::-1], params={n: value[::-1] for n, value in em.params.items()})
    comparison = bm.compare({"em": em, "swapped": swapped, "posterior": posterior(name)})
    table = comparison.estimates
    pd.testing.assert_series_equal(table["em"], table["swapped"], check_names=False)
    assert comparison.labels["em"].equals(comparison.labels["swapped"])
    theirs = posterior(name).summary().loc[table.index]
    np.testing.assert_allclose(table[["lower", "upper"]], theirs[["eti89_lb", "eti89_ub"]])
    assert table["em inside"].equals(table["em"].between(table["lower"], table["upper"]))
    assert table["em inside"].filter(regex="weights|mean|alpha").all()
    assert (comparison.against_posterior["ari_median"] > 0.9).all()


def test_agreement_and_rates_are_scikit_learns():
    data, groups = DIRICHLET.simulate(
        {"alpha": [[2, 3], [7, 4]]}, [300, 700], return_labels=True, random_seed=0
    )
    fits = [bm.fit(DIRICHLET, data, method=method, n_init=4, random_seed=0) for method in ("em", "dynamic")]
    comparison = bm.compare(fits, truth=np.array(["rare", "common"])[groups])
    assert comparison.agreement.loc["em", "dynamic"] == pytest.approx(
        metrics.adjusted_rand_score(*(f.labels for f in fits))
    )
    labels = comparison.labels
    assert list(comparison.disagreements.index) == list(np.flatnonzero(labels["em"] != labels["dynamic"]))
    found_rare = max(
        labels["dynamic"] == 0, labels["dynamic"] == 1, key=lambda members: (members == (groups == 0)).mean()
    )
    assert comparison.accuracy["dynamic"] == pytest.approx(metrics.accuracy_score(groups == 0, found_rare))
    fpr, tpr, _ = metrics.roc_curve(groups == 0, found_rare)
    assert comparison.rates.loc["dynamic", "rare"].tolist() == pytest.approx([tpr[1], fpr[1]])


def test_fits_of_different_sizes_and_families_are_aligned():
    data, groups = simulated("dirichlet")
    three = bm.fit(bm.Mixture("logistic_normal", 3), data, n_init=8, random_seed=0)
    truth = pd.Series(groups).mask(data.index < 10).iloc[::-1]
    comparison = bm.compare({"two": point_fit("dirichlet"), "three": three}, truth)
    assert comparison.confusion["three"].to_numpy().sum() == 290
    assert comparison.accuracy["two"] > 0.98
    assert "10 rows of unknown" in " ".join(repr(comparison).split())


def test_fits_of_other_rows_are_refused(lake):
    reordered = lake.iloc[::-1].reset_index(drop=True)
    with pytest.raises(bm.DataError, match="same rows"):
        bm.compare([bm.fit(DIRICHLET, rows, n_init=2, random_seed=0) for rows in (lake, reordered)])


@pytest.mark.xdist_group("dirichlet")
def test_the_predictive_check_shows_when_dirichlet_components_cannot_fit():
    assert bm.predictive_check(posterior("dirichlet")).ok
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(300, 1)) * [0.6, 0.5, -0.6] + 0.05 * rng.normal(size=(300, 3))
    check = bm.predictive_check(bm.sample(DIRICHLET, np.exp(logs), random_seed=0))
    assert check.p_correlations < 0.01
    assert "try logistic_normal" in check.verdict


def test_the_printed_estimates_mark_what_is_outside_and_stay_short():
    fit = posterior("dirichlet")
    stalled = bm.fit(fit.model, fit.data, init={"alpha": [[9, 4, 1], [1, 2, 3]]}, max_iter=0)
    both = bm.compare({"posterior": fit, "stalled": stalled})
    assert str(both).count("†") == 1 + (~both.estimates["stalled inside"]).sum() > 1
    wide = bm.fit(bm.Mixture("gaussian", 2), simulated("gaussian", width=8)[0], n_init=1, random_seed=0)
    printed = str(bm.compare({"a": wide, "b": wide}))
    assert "weights[1]" in printed and "mean[" not in printed and "The other 88 are" in printed


def test_a_wide_table_of_counts_is_checked_as_if_all_its_columns_were_simulated(monkeypatch):
    alpha = np.random.default_rng(0).gamma(0.3, 1, (2, 45)) + 0.01
    model = bm.Mixture("dirichlet_multinomial", 2)
    rows = model.simulate({"alpha": alpha}, 60, totals=300, random_seed=0)
    fit = bm.sample(model, rows, draws=500, random_seed=0)
    quick = bm.predictive_check(fit, draws=2000, random_seed=1)
    monkeypatch.setattr("bayesmix.checks.predictive.Amalgamates", type(None))
    whole = bm.predictive_check(fit, draws=2000, random_seed=2)
    for ours, theirs in ((quick.quantiles, whole.quantiles), (quick.correlations, whole.correlations)):
        pd.testing.assert_series_equal(ours["observed"], theirs["observed"])
        # A median of 2,000 has an error of 0.007 of the 95% range. Quantiles of counts move in steps, though.
        width = (theirs["upper"] - theirs["lower"]).mean()
        assert abs(ours["median"] - theirs["median"]).mean() < 0.02 * width
        assert (ours["upper"] - ours["lower"]).mean() == pytest.approx(width, rel=0.02)
