"""Categorical, Poisson and negative binomial columns and their products, against SciPy and other programs."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import logsumexp, rel_entr

import bayesmix as bm
from bayesmix.effort import FIRST_STARTS
from benchmarks.classes import OPTIMA, PLAIN, problem_of
from tests.cases import UNCOMPILED
from tests.studies import ANSWERS, FAMILIES, MIXED, scipy_log_densities, study, with_gaps


@pytest.mark.parametrize(
    "optimum", [row for _, row in OPTIMA.iterrows()], ids=lambda row: f"{row['table']}-{row['k']}"
)
def test_the_default_search_reaches_the_optima_of_other_programs(optimum):
    fit = bm.fit(*problem_of(optimum), random_seed=0)
    priors = 0.04 if optimum["order"] else 0  # what those on a chain's transitions cost
    assert -0.01 - priors < fit.log_likelihood - optimum["log_likelihood"] < 0.01
    assert fit.n_parameters == optimum["n_parameters"]


@pytest.mark.parametrize(
    ("family", "is_at_bound"),
    [
        (PLAIN, True),
        ("categorical", False),
        ("poisson", True),
        (bm.Product(first=(PLAIN, ["a", "b"]), second=("categorical", ["c", "d"])), True),
    ],
)
def test_the_first_starts_end_the_search_only_if_no_parameter_is_at_zero(family, is_at_bound):
    first = np.diag([0, 1, 1, 1]).repeat([70, 10, 10, 10], axis=0)
    table = pd.DataFrame(np.vstack([first, 1 - first]) * [20, 1, 1, 1], columns=list("abcd"))
    fit = bm.fit(bm.Mixture(family, 2), table, random_seed=0)  # in one class, "a" is always 0
    assert np.ptp(fit.starts["objective"][:FIRST_STARTS]) < 1e-3
    assert (len(fit.starts) > FIRST_STARTS) == is_at_bound


@pytest.mark.parametrize("n_rows", [40, 5000])  # without and with bundles of columns, and in several tiles
@pytest.mark.parametrize("name", FAMILIES)
def test_each_rows_density_is_scipys(name, n_rows):
    family, columns = FAMILIES[name]
    table = with_gaps(study(n_rows)[0][columns])
    fit = bm.fit(bm.Mixture(family, 2), table, n_init=2, random_seed=0)
    joint = scipy_log_densities(name, table, fit.params) + np.log(fit.weights)[:, None]
    assert_allclose(fit.score_samples(table), logsumexp(joint, axis=0), atol=1e-9)
    assert_allclose(fit.memberships, np.exp(joint - logsumexp(joint, axis=0)).T, atol=1e-9)
    assert fit.log_likelihood == pytest.approx(logsumexp(joint, axis=0).sum())


@pytest.mark.parametrize("method", ["em", "cem", "dynamic", "sem", "mcem"])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_method_finds_groups_that_are_far_apart(name, method):
    (family, columns), (table, groups) = FAMILIES[name], study()
    fit = bm.fit(bm.Mixture(family, 2), with_gaps(table[columns]), method=method, random_seed=0)
    assert_array_equal(fit.labels, groups)


@pytest.mark.parametrize(("mean", "size"), [(0.3, 0.2), (4, 3), (3000, 0.7), (2e6, 50)])
def test_one_negative_binomial_has_the_maximum_likelihood(mean, size):
    counts = stats.nbinom(size, size / (size + mean)).rvs(400, random_state=0)
    fit = bm.fit(bm.Mixture("negative_binomial", 1), counts, random_seed=0)

    def cost(log_size):
        return -stats.nbinom.logpmf(
            counts, np.exp(log_size), 1 / (1 + counts.mean() / np.exp(log_size))
        ).sum()

    best = optimize.minimize_scalar(cost, bounds=(-6, 9), options={"xatol": 1e-8})
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-5)
    assert fit.params["dispersion"].item() == pytest.approx(np.exp(-best.x), rel=1e-3)


def test_counts_that_vary_less_than_a_poisson_get_its_likelihood():
    counts = np.random.default_rng(0).binomial(12, 0.5, 300)
    fit = bm.fit(bm.Mixture("negative_binomial", 1), counts, random_seed=0)
    assert fit.log_likelihood == pytest.approx(stats.poisson(counts.mean()).logpmf(counts).sum(), abs=1e-3)


@pytest.mark.parametrize(("size", "family"), [(1e9, "poisson"), (2, "negative_binomial")])
def test_the_search_picks_the_family_of_the_counts(size, family):
    means = np.repeat([[2, 30, 9], [25, 3, 1]], 150, axis=0)
    counts = np.random.default_rng(0).negative_binomial(size, size / (size + means))
    best = bm.select(counts, kind="events", random_seed=0).best.model
    assert (best.family.name, best.n_components) == (family, 2)


def test_the_search_of_a_mixed_table_finds_the_structure_and_the_power_of_its_measurements():
    (table, groups), rng = study(400), np.random.default_rng(1)
    logs = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 400) + groups[:, None]
    table = table[ANSWERS[:4]].assign(p=np.exp(logs[:, 0]), q=np.exp(logs[:, 1]))
    kind = {"categorical": ANSWERS[:4], "continuous": ["p", "q"]}
    best = bm.select(table, kind=kind, n_components=[1, 2, 3], random_seed=0).best
    (body,) = (member.family for member in best.model.family.members if member.columns == ("p", "q"))
    assert best.model.n_components == 2
    assert body.matrix not in ("diagonal", "spherical", "EII", "EEI", "VEI", "EVI")
    assert_allclose(body.powers, 0, atol=0.2)


def test_models_of_other_kinds_or_columns_are_not_ranked_together():
    table = study()[0][["visits", "falls"]]
    with pytest.raises(bm.DataError, match="cannot be ranked together"):
        bm.select(table, ["poisson", "gaussian"], [1, 2])
    with pytest.raises(bm.DataError, match="cannot be ranked together"):
        bm.select(table, [bm.Product(n=("poisson", [name])) for name in table], [1, 2])


def test_a_product_of_two_diagonal_gaussians_is_one():
    table = study()[0][["height", "weight"]]
    halves = bm.Product(a=(bm.Gaussian("diagonal"), ["weight"]), b=(bm.Gaussian("diagonal"), ["height"]))
    one, two = (
        bm.fit(bm.Mixture(each, 2), table, random_seed=0) for each in (bm.Gaussian("diagonal"), halves)
    )
    assert (two.log_likelihood, two.n_parameters) == pytest.approx((one.log_likelihood, one.n_parameters))
    assert_allclose(two.params["a_mean"][:, 0], one.params["mean"][:, 1])


def test_by_default_one_answer_cannot_veto_a_class():
    table, groups = study()
    table = table[ANSWERS].assign(only=np.where(groups == 1, "yes", "no"))
    shrunk, plain = (bm.fit(bm.Mixture(each, 2), table, random_seed=0) for each in ("categorical", PLAIN))
    assert plain.profiles().probabilities.loc["only", "yes"][0] < 1e-9
    # Half a row more, which says yes as often as the table does.
    expected = 0.5 * groups.mean() / ((groups == 0).sum() + 0.5)
    assert shrunk.profiles().probabilities.loc["only", "yes"][0] == pytest.approx(expected, rel=1e-3)
    assert shrunk.predict(table[groups == 0].assign(only="yes")).max() == 0


def test_the_shrinkage_keeps_the_small_classes_of_maximum_likelihood():
    slides = bm.load_dataset("carcinoma")
    shrunk, plain = (bm.fit(bm.Mixture(each, 4), slides, random_seed=0) for each in ("categorical", PLAIN))
    assert_allclose(shrunk.weights, plain.weights, atol=0.05)
    assert shrunk.weights.min() * len(slides) > 5
    assert len(bm.select(slides, kind="categorical", random_seed=0).best.weights) == 3  # as by poLCA's BIC


@pytest.mark.parametrize("k", [1, 3])
def test_the_prior_costs_one_row_of_divergence_from_the_tables_shares(k):
    slides = bm.load_dataset("carcinoma")
    fit = bm.fit(bm.Mixture("categorical", k), slides, random_seed=0)
    pooled = np.concatenate([slides[name].value_counts(normalize=True).sort_index() for name in slides])
    divergences = rel_entr(pooled, fit.params["probabilities"]).sum(axis=1)
    assert fit.log_likelihood - fit.starts["objective"].max() == pytest.approx(divergences.mean(), abs=1e-6)


@pytest.mark.parametrize(("n_levels", "most"), [((2,), 1), ((2, 2), 1), ((2, 2, 2), 2), ((3, 3, 3), 3)])
def test_more_classes_than_the_patterns_identify_are_refused(n_levels, most):
    patterns = np.array(list(product(*map(range, n_levels))))
    rows = patterns.repeat(np.random.default_rng(0).integers(5, 60, len(patterns)), axis=0)
    assert bm.fit(bm.Mixture("categorical", most), rows, random_seed=0).n_parameters < len(patterns)
    for verb in (bm.fit, bm.sample):
        with pytest.raises(bm.DataError, match=f"largest K that they can identify is {most}"):
            verb(bm.Mixture("categorical", most + 1), rows)
    assert (
        bm.select(rows, kind="categorical", random_seed=0).table.dropna(subset="score")["n_components"].max()
        == most
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_simulated_rows_give_back_the_parameters(name):
    family, columns = FAMILIES[name]
    fit = bm.fit(bm.Mixture(family, 2), study()[0][columns], random_seed=0)
    rows = fit.simulate(20_000, random_seed=0)
    assert rows.select_dtypes(["bool", "category"]).columns.isin(ANSWERS).all()
    again = bm.fit(fit.model, rows, init=fit, random_seed=0)
    gain = again.log_likelihood - fit.score_samples(rows).sum()
    assert -0.5 < 2 * gain < stats.chi2(fit.n_parameters).isf(1e-4)  # Wilks


def test_a_model_simulates_named_levels_from_their_probabilities():
    chances = {"coin": {"heads": [0.9, 0.2], "tails": [0.1, 0.8]}}
    rows, labels = bm.Mixture("categorical", 2).simulate(
        {"probabilities": chances}, [2000, 2000], return_labels=True, random_seed=0
    )
    assert_allclose((rows["coin"] == "heads").groupby(labels).mean(), [0.9, 0.2], atol=4 * 0.4 / 2000**0.5)


def test_a_gap_gets_its_likeliest_level_or_its_expected_count():
    table = with_gaps(study()[0])
    fit = bm.fit(bm.Mixture(MIXED, 2), table, random_seed=0)
    filled, chances = fit.impute(), fit.memberships @ fit.profiles().probabilities.loc["pain"].T
    gaps = table["pain"].isna().to_numpy()
    assert filled["pain"].dtype == table["pain"].dtype
    assert_array_equal(filled["pain"][gaps], chances.idxmax(axis=1)[gaps])
    gaps = table["visits"].isna().to_numpy()
    assert_array_equal(filled["visits"][gaps], (fit.memberships @ fit.params["n_mean"][:, 0]).round()[gaps])
    pd.testing.assert_series_equal(filled["visits"][~gaps], table["visits"][~gaps], check_dtype=False)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_typicality_of_new_rows_is_a_p_value(name):
    family, columns = FAMILIES[name]
    fit = bm.fit(bm.Mixture(family, 2), study(3000)[0][columns], random_seed=0)
    found = fit.typicality(with_gaps(study(4000, seed=1)[0][columns]))
    for level in (0.01, 0.1):  # a discrete p-value errs on the safe side
        assert level / 4 < (found <= level).mean() < level + 4 * np.sqrt(level * (1 / 4000 + 1 / 3000))


@pytest.mark.parametrize("name", FAMILIES)
def test_the_estimator_and_a_users_own_model_have_the_fits_likelihood(name):
    family, columns = FAMILIES[name]
    table = with_gaps(study()[0][columns])
    fit = bm.fit(bm.Mixture(family, 2), table, random_seed=0)
    estimator = bm.MixtureEstimator(family, 2, random_state=0).fit(table)
    assert_allclose(estimator.score_samples(table[50:60]), fit.score_samples(table)[50:60])
    pointwise = bm.mixture_logp(family, fit.params, np.log(fit.weights), table)
    assert_allclose(pointwise.eval(mode=UNCOMPILED), fit.score_samples(table))


def test_a_simulation_study_survives_samples_that_lack_a_level():
    chances = {name: {"a": [0.9, 0.09], "b": [0.09, 0.9], "rare": [0.01, 0.01]} for name in "uvwxy"}
    found = bm.simulation_study(
        bm.Mixture("categorical", 2), {"probabilities": chances}, [30, 30], ["em"], 20, random_seed=0
    )
    assert found.table["start_distance"].notna().all()
    # A majority of five answers is wrong for under 1% of the rows.
    assert min(found.ceiling, found.table["accuracy"].mean()) > 0.99 - 4 * np.sqrt(0.01 / 1200)


def test_a_simulation_study_takes_a_products_fit():
    fit = bm.fit(bm.Mixture(MIXED, 2), study()[0], random_seed=0)
    found = bm.simulation_study(fit.model, fit.params, [60, 40], ["cem"], 3, random_seed=0)
    assert found.ceiling == found.table["accuracy"].min() == 1


@pytest.mark.parametrize(
    ("n_levels", "k", "n_free"),
    # Goodman's case; and two-way tables, in which rank k leaves k(k - 1) free.
    [
        ((2, 2, 2, 2), 3, 1),
        ((4, 4), 2, 2),
        ((6, 7), 3, 6),
        ((2, 2, 2), 2, 0),
        ((2,) * 5, 5, 0),
        ((5,), 1, 0),
    ],
)
def test_a_fit_says_if_it_passes_the_count_and_is_still_not_identified(n_levels, k, n_free):
    rows = np.random.default_rng(0).integers(n_levels, size=(600, len(n_levels)))
    said = re.findall(r"leave (\d+) param", repr(bm.fit(bm.Mixture(PLAIN, k), rows, random_seed=0)))
    assert sum(map(int, said)) == n_free
