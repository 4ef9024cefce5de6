import numpy as np
import pytest
from scipy import stats

import bayesmix as bm
from bayesmix.checks.bootstrap import resampled_fits
from bayesmix.parallel import Pool
from tests.cases import point_fit, posterior, simulated

N = 200
ERROR = 4 / np.sqrt(2 * N)  # of a standard deviation from N replicates, relatively
GAUSSIAN = bm.Mixture("gaussian", 2)


@pytest.fixture(scope="module")
def separated():
    return bm.bootstrap(point_fit("gaussian"), N, workers=1, random_seed=0)


def test_separate_clusters_have_the_textbook_errors(separated):
    data, labels = simulated("gaussian")
    errors, share = separated.standard_errors, labels.mean()
    np.testing.assert_allclose(errors["mean"], data.groupby(labels).sem(), rtol=ERROR)
    np.testing.assert_allclose(errors["weights"], np.sqrt(share * (1 - share) / 300), rtol=ERROR)
    widths = np.diff(separated.intervals(0.8)["mean"], axis=0)[0]
    np.testing.assert_allclose(widths, 2 * stats.norm.ppf(0.9) * data.groupby(labels).sem(), rtol=1.3 * ERROR)
    assert (separated.n_failed, separated.row_stability.median()) == (0, 1)
    assert "every cluster comes back" in separated.verdict


@pytest.mark.xdist_group("gaussian")
def test_compare_sets_its_intervals_beside_the_posteriors(separated):
    fit = separated.fit
    swapped = bm.bootstrap(fit._renumbered(np.array([1, 0])), N, workers=1, random_seed=0)
    fits = {"em": swapped.fit, "posterior": posterior("gaussian")}
    means = bm.compare(fits, bootstrap=swapped).estimates.filter(like="mean[", axis=0)
    np.testing.assert_allclose(means["bootstrap lower"], separated.intervals()["mean"][0].ravel(), atol=1e-4)
    assert (abs(means["bootstrap upper"] - means["upper"]) < ERROR * (means["upper"] - means["lower"])).all()
    with pytest.raises(bm.DataError, match="one of these fits"):
        bm.compare(fits, bootstrap=separated)
    with pytest.raises(bm.DataError, match="its own intervals"):
        bm.bootstrap(fits["posterior"])


@pytest.mark.parametrize(("weighting", "n_rows"), [("frequencies", 900), ("sampling_weights", 100)])
def test_a_frequency_is_so_many_rows_and_a_sampling_weight_is_one(weighting, n_rows):
    rows = np.random.default_rng(0).normal(size=(100, 1))
    fit = bm.fit(bm.Mixture("gaussian", 1), bm.Observations(rows, **{weighting: np.full(100, 9)}))
    found = bm.bootstrap(fit, N, workers=1, random_seed=0).standard_errors["mean"]
    assert found.item() == pytest.approx(rows.std() / np.sqrt(n_rows), rel=ERROR)


def test_fresh_starts_are_aligned_with_the_fit():
    data, labels = simulated("gaussian")
    fit = bm.fit(GAUSSIAN, data, init=labels)._renumbered(np.array([1, 0]))
    means = bm.bootstrap(fit, 10, n_init=3, workers=1, random_seed=0).replicates["mean"]
    assert abs(means - fit.params["mean"]).max() < 5 * data.groupby(labels).sem().max(axis=None)


def test_memberships_that_rest_on_few_rows_are_not_called_sure():
    fit = bm.fit(GAUSSIAN, np.random.default_rng(0).normal(size=(60, 8)), n_init=4, random_seed=0)
    found = bm.bootstrap(fit, 40, workers=1, random_seed=0)
    assert "too sure" in " ".join(repr(fit).split())
    assert "too sure" not in " ".join(repr(point_fit("gaussian")).split())
    assert fit.uncertainty.mean() < 0.05 < 0.15 < 1 - found.row_stability.mean()
    assert "not stable" in found.verdict


def test_replicates_that_lose_a_cluster_are_counted():
    data = np.append(np.random.default_rng(0).normal(size=40), 1e3)[:, None]
    fit = bm.fit(GAUSSIAN, data, init=np.arange(41) // 40)
    with pytest.warns(bm.ConvergenceWarning, match="replicates failed"):
        found = bm.bootstrap(fit, 100, workers=1, random_seed=0)
    assert stats.binomtest(found.n_failed, 100, (40 / 41) ** 41).pvalue > 1e-3
    assert len(found.replicates["weights"]) == 100 - found.n_failed


def test_vast_frequencies_have_the_errors_of_so_many_rows():
    rows = np.random.default_rng(0).normal(np.repeat([[0], [20]], [30, 20], axis=0))
    table = bm.Observations(rows, frequencies=np.full(50, 1e18))
    fit = bm.fit(bm.Mixture("gaussian", 2), table, init=np.arange(50) // 30)
    refits = bm.bootstrap(fit, 100, workers=1, random_seed=0)
    expected = [rows[:30].std() / np.sqrt(30e18), rows[30:].std() / np.sqrt(20e18)]
    np.testing.assert_allclose(refits.standard_errors["mean"][:, 0], expected, rtol=4 / np.sqrt(200))
    assert refits.verdict.endswith(f"0 of {50 * 10**18:,}.")
    assert refits.cluster_stability.loc[0] == 1


def test_a_row_with_a_frequency_is_as_stable_as_its_copies():
    rows, times = np.random.default_rng(0).normal(np.repeat([[0], [3]], 12, axis=0)), np.full(24, 5)
    model, labels = bm.Mixture(bm.Gaussian("tied"), 2), np.arange(24) // 12
    fits = [
        bm.fit(model, bm.Observations(rows, frequencies=times), init=labels),
        bm.fit(model, rows.repeat(times, axis=0), init=labels.repeat(times)),
    ]
    short, long = (bm.bootstrap(fit, 200, workers=1, random_seed=0).memberships[:, 0] for fit in fits)
    # A membership's sd is under 0.25 here, and each side is the mean of about 150 replicates' worth.
    np.testing.assert_allclose(short, long.reshape(24, 5).mean(axis=1), atol=4 * 0.25 * np.sqrt(2 / 150))


def test_the_replicates_stop_once_no_cluster_is_near_the_line(monkeypatch):
    rng = np.random.default_rng(0)
    fit = bm.fit(GAUSSIAN, rng.normal(size=(100, 1)) + 3 * (np.arange(100) % 2)[:, None], random_seed=0)
    whole, short = bm.bootstrap(fit, 60, random_seed=0), resampled_fits(fit, [30, 60], 1, Pool(), 0)
    assert short.replicates["mean"] == pytest.approx(whole.replicates["mean"][:30])
    monkeypatch.setattr("bayesmix.checks.bootstrap.STABLE", short.cluster_stability[0])
    longer = resampled_fits(fit, [30, 60], 1, Pool(), 0)
    assert longer.row_stability.tolist() == whole.row_stability.tolist()
