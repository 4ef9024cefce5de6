import re
import warnings
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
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
    assert re.match(r"high in flipper_length_mm \(217\D+192\D+clusters\)", profiles.describe("Gentoo"))


@pytest.mark.parametrize("name", ["dirichlet", "logistic_normal", "dirichlet_multinomial"])
def test_closure_lowers_every_other_share_and_the_ratio_names_the_part_that_grew(name):
    alpha, labels = np.array([[40.0] * 6, [400, *[40] * 5]]), np.repeat([0, 1], 200)
    source = bm.Mixture("dirichlet_multinomial" if "multi" in name else "dirichlet", 2)
    data = source.simulate({"alpha": alpha}, [200, 200], totals=5000, random_seed=0)
    profiles = bm.fit(bm.Mixture(name, 2), data, init=labels).profiles()
    grown = profiles.centres.iloc[0].idxmax()
    assert np.sign(profiles.contrasts[grown]).tolist() == [1, -1, -1, -1, -1, -1]
    assert profiles.ratios.loc[grown, "numerator"] == profiles.ratios.loc[1 - grown, "denominator"] == "x0"
    np.testing.assert_allclose(profiles.ratios.loc[grown, ["centre", "others"]].tolist(), [10, 1], rtol=0.08)


def test_no_ratio_is_quoted_for_a_part_that_the_cluster_never_measures():
    model, labels = bm.Mixture("dirichlet", 2), np.repeat([0, 1], [60, 40])
    data = model.simulate({"alpha": [[40, 40, 40, 40], [60, 40, 30, 2]]}, [60, 40], random_seed=0)
    assert bm.fit(model, data, init=labels).profiles().ratios.loc[1, "denominator"] == "x3"
    censored = bm.Observations(data.mask(data < 0.08, 0), detection_limits={"x3": 0.08})
    ratios = bm.fit(model, censored, init=labels).profiles().ratios
    assert ratios["numerator"].tolist() == ["x3", "x0"]
    assert ratios.loc[1, "denominator"] == "x2"


@pytest.fixture(scope="module")
def waters():
    ions = real_table("hydrochem")[["Na", "K", "Mg", "Ca", "Cl", "SO4", "HCO3"]]
    return ions, bm.fit(bm.Mixture("logistic_normal", 4), ions, workers=1, random_seed=0)


def test_word_number_and_colour_are_the_share_of_the_total(waters):
    ions, fit = waters
    profiles, shares = fit.profiles(), 100 * ions.div(ions.sum(axis=1), axis=0)
    table = profiles.table
    np.testing.assert_allclose(profiles.centres.T, 100 * fit.params["mean"])
    np.testing.assert_array_equal(np.sign(table["contrast"]), np.sign(table["centre"] - table["others"]))
    means = shares.groupby(fit.labels).mean()
    np.testing.assert_allclose(table["observed"].unstack()[list(ions)], means)
    sulphate = profiles.describe(means["SO4"].idxmax())
    assert re.match(r"high in SO4 \([\d.]+% of the total\D+[\d.]+%\D+\)", sulphate)
    for cluster in range(4):
        for phrase in profiles.describe(cluster).split("; ")[:-1]:
            numbers = np.array(re.findall(r"([\d.]+)%", phrase), float).reshape(-1, 2)
            assert set(np.sign(numbers[:, 0] - numbers[:, 1])) == {1 if phrase.startswith("high") else -1}
    axes = bm.plot.profiles(fit).axes[0]
    written = np.reshape([float(cell.get_text()) for cell in axes.texts], (7, 4))
    red = axes.images[0].get_array() > 0
    for numbers, above in zip(written, red):
        assert numbers[above].min() >= numbers[~above].max()


def test_the_ratio_is_the_best_of_all_pairs_in_rows_simulated_from_the_fit(waters):
    ions, fit = waters
    rows, labels = fit.simulate(100_000, return_labels=True, random_seed=0)
    for cluster, best in fit.profiles().ratios.iterrows():
        contrasts = {}
        for pair in permutations(ions, 2):
            logs = np.log(rows[pair[0]] / rows[pair[1]])
            inside, outside = logs[labels == cluster], logs[labels != cluster]
            contrasts[pair] = (inside.mean() - outside.mean()) / np.sqrt((inside.var() + outside.var()) / 2)
        # The smallest cluster has 10,000 rows, so a contrast is known to about 1%.
        assert contrasts[best["numerator"], best["denominator"]] == pytest.approx(best["contrast"], rel=0.04)
        assert max(contrasts.values()) == pytest.approx(best["contrast"], rel=0.04)


@pytest.mark.parametrize(("n_common", "weight"), [(60_000, None), (300, 1e-3)])
def test_a_rare_cluster_has_its_own_rows_figures(n_common, weight):
    labels = np.repeat([0, 1], [n_common, 15])
    noise = np.random.default_rng(0).normal(0, 0.05, (len(labels), 3))
    rows = pd.DataFrame(
        np.array([[50, 30, 20], [101, 9057, 391]])[labels] * np.exp(noise), columns=list("abc")
    )
    table = bm.Observations(rows, sampling_weights=weight and np.where(labels, weight, 1))
    with warnings.catch_warnings(action="ignore", category=bm.DataWarning):  # of the odd totals
        fit = bm.fit(bm.Mixture("logistic_normal", 2), table, init=labels)
    profiles, rare = fit.profiles(), rows[labels == 1]
    shares = rare.div(rare.sum(axis=1), axis=0).mean()
    figures = profiles.table.loc[1].loc[list("abc")] / profiles.total
    np.testing.assert_allclose(figures["observed"], shares)
    np.testing.assert_allclose(figures["centre"], shares, rtol=0.05**2)  # a geometric mean
    assert re.search(rf"high in b \({100 * figures.loc['b', 'centre']:.3g}%\D+30", profiles.sentences[1])
    assert profiles.sentences[1].startswith(f"Cluster 1 ({'0.005' if weight else '0.02'}%)")
    assert np.median(fit.typicality(rare)) > 0.1


def test_close_numbers_get_the_digits_that_tell_them_apart():
    rows = np.random.default_rng(0).normal(np.repeat([[5000.1], [5000.3]], 50, axis=0), 0.01)
    fit = bm.fit(bm.Mixture("gaussian", 2), rows, init=np.arange(100) // 50)
    assert re.fullmatch(
        r"high in x0 \(5000\.3\D+5000\.1\D+cluster\)", fit.profiles().describe(fit.labels[-1])
    )


def test_clusters_go_by_their_labels():
    fit = point_fit("gaussian")
    profiles = fit.profiles()
    np.testing.assert_allclose(profiles.table.loc[0].loc[list(fit.data), "centre"], fit.params["mean"][0])
    assert profiles.describe(fit.labels[0]) == profiles.describe(str(fit.labels[0]))
    with pytest.raises(bm.DataError, match="no cluster 2"):
        profiles.describe(2)


def test_parts_keep_their_unit(lake):
    profiles = bm.fit(bm.Mixture("dirichlet", 1), 100 * lake.div(lake.sum(axis=1), axis=0)).profiles()
    assert profiles.centres[0].sum() == pytest.approx(100)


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
    np.testing.assert_allclose((profiles.centres[0] - centre) / spread, 0, atol=tolerance)
    np.testing.assert_allclose(profiles.spreads[0], spread, rtol=tolerance)


@pytest.mark.xdist_group("gaussian")
def test_a_posteriors_intervals_are_as_wide_as_the_error_of_a_mean():
    data, labels = simulated("gaussian")
    table = posterior("gaussian").profiles(ci_prob=0.8).table.loc[0].loc[list(data)]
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
    for j, part in enumerate(alpha[0]):
        reads = stats.betabinom(200, part, alpha.sum() - part)
        assert found.location[0, j] == pytest.approx(reads.pmf(np.arange(201)) @ np.log(np.arange(201) + 0.5))
        assert 200 * found.spread[0, j] == pytest.approx(reads.std())


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
def test_five_rows_that_five_clusters_share_have_profiles_and_no_markers(lake):
    rng = np.random.default_rng(0)
    draws = {
        "weights": (("chain", "draw", "component"), rng.dirichlet([500] * 5, (2, 50))),
        "alpha": (("chain", "draw", "component", "part"), rng.gamma(500, 0.01, (2, 50, 5, 3))),
    }
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset(draws)})
    profiles = bm.from_idata(bm.Mixture("dirichlet", 5), lake[15:20], tree).profiles()
    assert profiles.empty == (0, 1, 2, 3, 4)
    assert profiles.markers().shape == (0, profiles.table.shape[1])
    assert str(profiles).count("is empty") == 5


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
@pytest.mark.parametrize("family", ["dirichlet", "logistic_normal"])
def test_a_posterior_with_a_cluster_for_each_row_has_profiles(family):
    rows = pd.DataFrame(np.random.default_rng(0).dirichlet([3, 3, 3], 5), columns=list("abc"))
    assert len(bm.sample(bm.Mixture(family, 5), rows, draws=100, random_seed=0).profiles().sentences) == 5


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
