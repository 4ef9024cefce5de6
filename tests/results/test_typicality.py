from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm
from tests.cases import EVERY_FAMILY, TRUTH, point_fit, posterior, simulated, with_gaps


@dataclass(frozen=True, repr=False)
class NoHooks(bm.Gaussian):
    def tail_probability(self, values, params, k, support):
        return None


def assert_uniform(p, n_fitted):
    """The estimates' error is shared by all the rows, so it adds to the binomial's."""
    for level in (0.02, 0.1, 0.5):
        error = np.sqrt(level * (1 - level) * (1 / len(p) + 1 / n_fitted))
        assert np.mean(p < level) == pytest.approx(level, abs=3.5 * error)


def hotelling(fitted, new):
    n, d = fitted.shape
    offsets = new - fitted.mean(axis=0)
    squared = (offsets @ np.linalg.inv(np.cov(fitted.T)) * offsets).sum(axis=1)
    return stats.f.sf(squared * n * (n - d) / ((n + 1) * (n - 1) * d), d, n - d)


def test_a_gaussian_gives_hotellings_test_for_new_held_out_and_incomplete_rows():
    fitted, new = np.random.default_rng(0).normal(size=(2, 18, 6))
    fit = bm.fit(bm.Mixture("gaussian", 1), fitted)
    np.testing.assert_allclose(fit.typicality(new), hotelling(fitted, new), rtol=1e-5)
    held_out = [hotelling(np.delete(fitted, i, axis=0), fitted[[i]])[0] for i in range(18)]
    np.testing.assert_allclose(fit.typicality(), held_out, rtol=1e-5)
    new[:, 4:] = np.nan
    np.testing.assert_allclose(fit.typicality(new), hotelling(fitted[:, :4], new[:, :4]), rtol=1e-5)


def test_frequencies_count_as_repeated_rows():
    rows, times = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 3 + 1
    fit = bm.fit(bm.Mixture("gaussian", 1), bm.Observations(rows, frequencies=times))
    np.testing.assert_allclose(
        fit.typicality(rows + 1), hotelling(rows.repeat(times, axis=0), rows + 1), rtol=1e-5
    )


@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_fresh_rows_are_uniform_under_both_kinds_of_fit(name):
    fresh = simulated(name, 2000, seed=1)[0]
    for fit in (point_fit(name), posterior(name)):
        assert_uniform(fit.typicality(fresh), 300)


@pytest.mark.parametrize("name", ["dirichlet", "logistic_normal"])
def test_rows_with_gaps_are_uniform(name):
    table, truth = with_gaps(name, 1000)
    fit = bm.fit(bm.Mixture(name, 2), table.take(slice(400)), init=truth)
    assert_uniform(fit.typicality(table.take(slice(400, None))), 400)


def test_a_family_without_the_hook_is_simulated():
    data, labels = simulated("gaussian")
    fresh = simulated("gaussian", 200, seed=1)[0]
    fresh.iloc[:50, 0] = np.nan
    found = bm.fit(bm.Mixture(NoHooks(), 2), data, init=labels, random_seed=0).typicality(fresh)
    # Three moments from 5,000 draws of a chi-squared place its curve to about 0.03.
    assert abs(found - point_fit("gaussian").typicality(fresh)).mean() < 0.03


def test_a_row_near_a_tight_cluster_is_odd_although_its_density_is_high():
    rng = np.random.default_rng(0)
    data = np.vstack([rng.normal(size=(100, 10)), 50 + rng.normal(size=(100, 10)) / 300])
    fit = bm.fit(bm.Mixture("gaussian", 2), data, init=np.repeat([0, 1], 100))
    stray = 50 + 10 / 300 * np.eye(1, 10)
    assert fit.score_samples(stray)[0] > np.median(fit.score_samples(data[:100]))
    assert fit.typicality(stray)[0] < 1e-6


def test_a_fitted_stray_cannot_hide_by_widening_its_cluster():
    data = np.random.default_rng(0).normal(size=(24, 8))
    data[5] += 12
    assert bm.fit(bm.Mixture("gaussian", 1), data)._odd_rows.tolist() == [5]


def test_a_censored_cell_counts_against_a_cluster_that_lies_far_above_its_limit():
    fit = point_fit("gaussian")
    rows = pd.DataFrame({"a": ["<-20", None], "b": TRUTH["gaussian"]["mean"][0, 1]})
    censored, missing = fit.typicality(rows)
    assert censored < 1e-9 < 0.5 < missing


@pytest.mark.filterwarnings("error::bayesmix.DataWarning")
@pytest.mark.parametrize("name", ["gaussian", "logistic_normal"])
def test_predict_names_the_column_whose_unit_changed(name):
    data, labels = simulated(name, width=5)
    fit = bm.fit(bm.Mixture(name, 2), data, init=labels)
    np.testing.assert_array_equal(fit.predict(data), fit.labels)
    with pytest.warns(bm.DataWarning, match=r"fit no cluster.* values: 'c'\..* units"):
        fit.predict(data.assign(c=1000 * data["c"]))


def test_a_cluster_of_one_row_does_not_make_every_row_typical():
    data = np.vstack([np.random.default_rng(0).normal(size=(80, 3)), np.full((1, 3), 200.0)])
    fit = bm.fit(bm.Mixture("student_t", 2), data, init=np.arange(81) // 80)
    assert fit.typicality(np.full((1, 3), -50.0))[0] < 1e-4
    assert fit._odd_rows.tolist() == [80]


def test_fresh_rows_are_uniform_under_a_t_fitted_to_three_rows_for_each_column():
    rng, rates = np.random.default_rng(0), []
    for _ in range(300):
        rows = stats.multivariate_t(np.zeros(12), df=5).rvs(36 + 300, rng)
        table = bm.Observations(rows[:36], columns=range(12))
        fit = bm.fit(bm.Mixture("student_t", 1), table, init=np.zeros(36, int), workers=1)
        rates.append(np.mean(fit.typicality(rows[36:]) < 0.01))
    assert np.mean(rates) == pytest.approx(0.01, abs=3.5 * stats.sem(rates))


@pytest.mark.xdist_group("gaussian")
def test_a_cluster_that_a_posteriors_sample_of_rows_lacks_is_still_a_cluster():
    whole = posterior("gaussian")
    fit = replace(whole, table=whole.table.take(whole.labels == 0), all_rows=False)
    assert_uniform(fit.typicality(simulated("gaussian", 2000, seed=1)[0]), 300)
    assert fit.profiles().table["observed"].isna().all()
