from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import bayesmix as bm
from bayesmix.families.margins import count_margins
from benchmarks.common import real_table
from tests.cases import EVERY_FAMILY, point_fit, posterior, simulated


@dataclass(frozen=True, repr=False)
class NoHooks(bm.DirichletMultinomial):
    def margins(self, params, total):
        return None


def test_centres_and_spreads_are_in_the_tables_units():
    birds = real_table("penguins").dropna()
    columns = list(birds.columns[2:6])
    table = bm.Observations(birds, columns=columns, known_labels="species")
    profiles, species = bm.fit(bm.Mixture("gaussian", 3), table).profiles(), birds.groupby("species")[columns]
    np.testing.assert_allclose(profiles.centres, species.mean().T)
    np.testing.assert_allclose(profiles.spreads, species.std(ddof=0).T)
    assert profiles.describe("Gentoo").startswith("high in flipper_length_mm (217 against 192)")


@pytest.mark.parametrize("name", ["dirichlet", "logistic_normal", "dirichlet_multinomial"])
def test_closure_makes_no_false_marker(name):
    alpha, labels = np.array([[40.0] * 6, [400, *[40] * 5]]), np.repeat([0, 1], 200)
    source = bm.Mixture("dirichlet_multinomial" if "multi" in name else "dirichlet", 2)
    data = source.simulate({"alpha": alpha}, [200, 200], totals=5000, random_seed=0)
    profiles = bm.fit(bm.Mixture(name, 2), data, init=labels).profiles()
    centres, contrasts = profiles.centres.to_numpy(), profiles.contrasts.abs().to_numpy()
    assert (centres[1:].max(axis=1) > 2 * centres[1:].min(axis=1)).all()  # every share differs
    assert contrasts[0].min() > 5
    assert contrasts[1:].max() < 4 * np.sqrt(2 / 200)


def test_parts_keep_their_unit(lake):
    profiles = bm.fit(bm.Mixture("dirichlet", 1), 100 * lake.div(lake.sum(axis=1), axis=0)).profiles()
    assert profiles.centres["0"].sum() == pytest.approx(100)


@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_profiles_describe_rows_simulated_from_the_fit(name):
    fit = point_fit(name)
    profiles, n = fit.profiles(), 20_000
    rows = fit.model.family.simulate(
        fit.params, np.zeros(n, int), np.random.default_rng(0), np.full(n, profiles.total)
    )
    lower, centre, upper = np.quantile(rows, stats.norm.cdf([-1, 0, 1]), axis=0)
    spread = (upper - lower) / 2
    if name.startswith("dirichlet"):
        centre, spread = rows.mean(axis=0), rows.std(axis=0)
    # A log-ratio family's shares are linearised, which is right to first order in a spread of 0.3.
    tolerance = 0.3**2 if name.startswith("logistic") else 6 / np.sqrt(n)
    np.testing.assert_allclose((profiles.centres["0"] - centre) / spread, 0, atol=tolerance)
    np.testing.assert_allclose(profiles.spreads["0"], spread, rtol=tolerance)


@pytest.mark.xdist_group("gaussian")
def test_a_posteriors_intervals_are_as_wide_as_the_error_of_a_mean():
    data, labels = simulated("gaussian")
    table = posterior("gaussian").profiles(ci_prob=0.8).table.loc["0"].loc[list(data)]
    expected = 2 * stats.norm.ppf(0.9) * data[labels == 0].sem()
    # The width between two quantiles of 200 draws has a relative error of 6%.
    np.testing.assert_allclose(table["centre_upper"] - table["centre_lower"], expected, rtol=0.25)


@pytest.mark.xdist_group("student_t")
def test_a_median_among_posterior_means_says_so():
    fit = posterior("student_t")
    medians = fit.idata["posterior"]["nu"].median(["chain", "draw"])
    np.testing.assert_allclose(fit.sections()[2].loc["nu (median)"], medians)
    assert "nu" in point_fit("student_t").summary().index


def test_log_counts_have_the_moments_of_scipys_beta_binomial():
    alpha = np.array([[0.01, 2, 30]])
    found = count_margins(alpha, 200)
    for j, own in enumerate(alpha[0]):
        reads = stats.betabinom(200, own, alpha.sum() - own)
        assert found.location[0, j] == pytest.approx(reads.pmf(np.arange(201)) @ np.log(np.arange(201) + 0.5))
        assert 200 * found.spread[0, j] == pytest.approx(reads.std())


def test_a_family_without_the_hook_is_simulated():
    fit = point_fit("dirichlet_multinomial")
    found = bm.fit(bm.Mixture(NoHooks(), 2), fit.data, init=fit).profiles()
    np.testing.assert_allclose(found.centres, fit.profiles().centres, rtol=4 / np.sqrt(4000))
    np.testing.assert_allclose(found.contrasts, fit.profiles().contrasts, atol=8 / np.sqrt(4000))


def test_the_lactobacilli_mark_the_communities_that_they_dominate():
    ravel = real_table("ravel")
    table = bm.Observations(ravel.iloc[:, 5:], known_labels=ravel["Community_group"])
    profiles = bm.fit(bm.Mixture("dirichlet_multinomial", 5), table).profiles()
    highest = profiles.contrasts.idxmax()[["I", "III"]]
    assert highest.tolist() == ["s__Lactobacillus crispatus", "s__Lactobacillus iners"]
    assert set(highest) <= set(profiles.leading(10))
