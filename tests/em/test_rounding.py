"""No fit gains from a component that is narrower than the interval to which its rows were rounded."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.data.checks import check_table
from bayesmix.data.reopening import reopened
from bayesmix.data.rounding import Rounding
from bayesmix.em.methods import Settings
from bayesmix.em.problem import Problem
from bayesmix.em.runs import climbed
from bayesmix.families.elliptical.borrowing import shape_optimism
from bayesmix.model.blocks import Block
from bayesmix.model.mixture import checked_table
from bayesmix.posterior.pymc.model import Definition
from bayesmix.posterior.target import Target
from benchmarks.rounding import two_groups
from tests.cases import ROOT, estimate_of, scipy_pointwise, simulated


def whole_per_cent(n_rows=200, seed=0):
    return (100 * np.random.default_rng(seed).dirichlet([100, 60, 30, 8], n_rows)).round()


def widths(values, kind="compositional"):
    table = bm.Observations(values)._with(kind=kind)
    rounding = Rounding.of(table)
    return dict(zip(rounding.grids, np.sqrt(12) * rounding.errors(table.values).T))


def test_the_step_is_found_in_any_unit_and_despite_stray_values():
    rows = whole_per_cent()
    np.testing.assert_allclose(widths(rows / 7)[3], 1 / 7)
    np.testing.assert_allclose(widths(rows + 1e6 + 0.3, "continuous")[3], 1)
    rows[0, 3] = 3.37
    rows[1, 3] = 3.5
    common = np.isin(rows[:, 3], [2, 3, 4, 5, 6])
    np.testing.assert_allclose(widths(rows)[3][common], 1)
    assert widths(np.random.default_rng(0).dirichlet([3, 3, 3], 500)) == {}


def test_the_step_is_found_in_rows_that_were_closed_after_rounding():
    rows = whole_per_cent()
    common = np.isin(rows[:, 3], [2, 3, 4, 5, 6])
    np.testing.assert_allclose(widths(rows / rows.sum(axis=1, keepdims=True))[3][common], 0.01)


def closed_by_their_own_sums(sds, seed=0):
    whole = np.random.default_rng(seed).lognormal(np.log([60, 30, 2.2]), sds, (300, 3)).round()
    return 100 * whole / whole.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("written", [np.float64, np.float32, lambda rows: rows.round(2)])
def test_closing_rows_whose_sums_vary_hides_no_rounding(written):
    rows = written(closed_by_their_own_sums([0.06, 0.06, 0.2])).astype(float)
    np.testing.assert_allclose(widths(rows)[2], 100 / 92, rtol=0.03)
    assert bm.select(rows, kind="compositional", random_seed=0).best.model.n_components == 1


def test_parts_with_different_decimals_keep_their_own_steps_when_closed():
    rows = np.random.default_rng(0).lognormal(np.log([60, 30, 0.4, 0.05]), 0.2, (200, 4)).round(2)
    rows[:, 2] = rows[:, 2].round(1)
    found = widths(rows / rows.sum(axis=1, keepdims=True))
    np.testing.assert_allclose([found[2].mean(), found[3].mean()], [0.1 / 90.5, 0.01 / 90.5], rtol=0.1)


@pytest.mark.parametrize("decimals", [0, 1, 2, 3, 15])
@pytest.mark.parametrize("n_parts", [2, 3, 5, 30])
def test_shares_that_were_never_whole_numbers_are_not_reopened(n_parts, decimals):
    rng = np.random.default_rng([n_parts, decimals])
    for precision in (1, 30, 1000, 1e5):
        rows = 100 * rng.dirichlet(precision * rng.uniform(0.3, 3, n_parts), rng.integers(12, 300))
        assert reopened(rows.round(decimals)) is None


def test_a_shape_in_a_plane_is_flattered_most():
    flat, round_ = np.ones((2, 2)), np.eye(2)
    optimism = [shape_optimism(5 * matrix, 5, matrix, round_, True) for matrix in (flat, round_)]
    assert optimism[0] > optimism[1] + 50


def test_rows_that_have_fewer_decimals_than_the_rest_stand_for_wider_intervals():
    acid = bm.load_dataset("olive_oil")[["oleic", "linolenic"]].query("linolenic > 0")
    found = pd.Series(widths(acid)[1]).groupby(acid["linolenic"].to_numpy()).first()
    np.testing.assert_allclose(found[[0.1, 0.28, 0.33]], [0.1, 0.01, 0.01])


@pytest.mark.parametrize("family", [bm.Gaussian(), bm.Gaussian("tied"), bm.Gaussian("factor")], ids=repr)
def test_the_averaged_density_is_scipys_less_half_the_trace_of_the_rounding(family):
    rows = simulated("gaussian", 60, width=3)[0].to_numpy().round()
    model = bm.Mixture(family, 2)
    estimate = bm.fit(model, rows + np.random.default_rng(0).normal(size=rows.shape), n_init=1).estimate
    problem = Problem(model, checked_table(model, bm.Observations(rows, columns=range(3))))
    expected = [
        stats.multivariate_normal(mean, matrix).logpdf(rows)
        - linalg.inv(matrix).diagonal()[[0, 2]].sum() / 24
        for mean, matrix in zip(estimate["mean"], estimate["covariance"])
    ]
    np.testing.assert_allclose(problem.averaged([0, 2]).block.log_density(estimate_of(estimate)), expected)


@pytest.mark.parametrize("name", ["dirichlet", "logistic_normal", "logistic_t"])
def test_the_closed_form_is_the_mean_over_the_interval_or_for_a_t_a_little_under_it(name):
    rows, rng = whole_per_cent(40), np.random.default_rng(0)
    model = bm.Mixture(name, 1)
    table = checked_table(model, rows)
    estimate = bm.fit(model, table).estimate | ({"nu": np.array([5.0])} if name == "logistic_t" else {})
    errors = np.zeros((20_000, *rows.shape))
    errors[..., 3] = rng.permuted(np.tile(np.linspace(-0.5, 0.5, len(errors)), (len(rows), 1)), axis=1).T
    moved = rows * (1 - errors[..., 3:] / rows[:, :3].sum(axis=1, keepdims=True) * [1, 1, 1, 0]) + errors
    family = model.family
    mean = family.log_density(family.prepare(moved.reshape(-1, 4)), estimate).mean()
    exact = family.log_density(family.prepare(rows), estimate).mean()
    found = Problem(model, table).averaged([3]).block.log_density(estimate_of(estimate)).mean()
    assert exact - found == pytest.approx(exact - mean, rel=0.5 if name == "logistic_t" else 0.1)
    assert name != "logistic_t" or found < mean


@pytest.mark.parametrize("family", [bm.Gaussian(), bm.Gaussian("diagonal"), bm.StudentT(nu=4)], ids=repr)
def test_a_rounded_row_with_a_gap_is_the_integral_of_the_complete_rows(family):
    rows = simulated("gaussian", 60, width=3)[0].to_numpy().round()
    model, grid = bm.Mixture(family, 1), np.linspace(-300, 300, 20_001)
    estimate = estimate_of(bm.fit(model, rows).estimate)
    table = checked_table(model, bm.Observations(rows, columns=range(3)))
    rounding = Rounding.of(table).only([0, 2])
    filled = np.tile(rows[0], (len(grid), 1))
    filled[:, 1] = grid
    complete, gap = (
        Block(
            family, table.take(np.zeros(len(values), int))._with(values=values), rounding=rounding
        ).log_density(estimate)[0]
        for values in (filled, rows * [1, np.nan, 1])
    )
    assert gap[0] == pytest.approx(logsumexp(complete, b=grid[1] - grid[0]), abs=1e-5)


@pytest.mark.parametrize("name", ["dirichlet", "logistic_t"])
def test_nuts_has_the_likelihood_that_em_has_and_its_gradient(name):
    rows = whole_per_cent(600)
    rows[::7, 1], labels = np.nan, np.where(np.arange(600) < 5, "a", None)
    model = bm.Mixture(name, 2)
    table = checked_table(
        model, bm.Observations(rows, known_labels=labels, frequencies=np.arange(600) % 3 + 1)
    )
    estimate = bm.fit(model, table, n_init=1, max_iter=3, random_seed=0).estimate
    target = Target(Definition(model, table, estimate, rounded=(2, 3)))
    point = target.point(estimate)
    at = {name: value[0] for name, value in target.expand(point[None])[0].items()}
    block = Problem(model, table).averaged([2, 3]).block
    value, gradient = target(point)
    assert value - target.prior(point[None])[0][0] == pytest.approx(
        block.total(block.e_step(estimate_of(at))[1])
    )
    step = 1e-6 * np.random.default_rng(0).normal(size=len(point))
    assert (target(point + step)[0] - target(point - step)[0]) / 2 == pytest.approx(gradient @ step, rel=1e-3)


@pytest.mark.parametrize(
    "family",
    [bm.LogisticNormal(), bm.LogisticNormal("tied"), bm.LogisticT("tied_factor"), bm.LogisticNormal("VEV")],
    ids=repr,
)
def test_a_start_on_the_rounded_values_gains_nothing(family):
    rows = whole_per_cent()
    by_value = np.clip(rows[:, 3], 2, 7)
    one, spikes = (
        bm.fit(bm.Mixture(family, k), rows, init=init) for k, init in [(1, np.zeros(200)), (6, by_value)]
    )
    assert spikes.bic > one.bic
    assert spikes.log_likelihood == pytest.approx(
        scipy_pointwise(
            family.name, rows / rows.sum(axis=1, keepdims=True), spikes.weights, spikes.params
        ).sum()
    )


def test_select_finds_one_group_where_there_is_one_and_two_where_there_are_two():
    for rows, k in [(whole_per_cent(), 1), (two_groups(1), 2)]:
        assert bm.select(rows, kind="compositional", random_seed=0).best.model.n_components == k


def test_measurements_in_whole_units_are_one_group():
    rows = bm.Observations(np.random.default_rng(0).normal(size=(400, 2)).round(), columns=[0, 1])
    assert bm.select(rows, kind="continuous", random_seed=0).best.model.n_components == 1


def tight_groups():
    """Two groups, in each of which nearly every row has the same last part."""
    rng = np.random.default_rng(0)
    main = np.concatenate([rng.normal(60, 3, 150), rng.normal(30, 3, 100)]).round()
    last = np.concatenate([rng.normal(2, 0.25, 150), rng.normal(5, 0.25, 100)]).round()
    return np.column_stack([main, 100 - main - last, last])


def test_a_real_group_on_one_value_is_kept_and_is_as_wide_as_its_interval(tmp_path):
    rows = tight_groups()
    fit = bm.fit(bm.Mixture("logistic_normal", 2), rows, random_seed=0)
    assert adjusted_rand_score(np.arange(250) < 150, fit.labels) == 1
    assert (fit.rounded_columns, "rounding of 'x2'" in fit.remarks[0]) == (("x2",), True)
    assert (fit.profiles().spreads.loc["x2"] > 12**-0.5).all()
    assert fit.rounding_gain > 0
    assert fit.bic == pytest.approx(fit.n_parameters * np.log(250) - 2 * fit.trace[-1])
    fit.save(tmp_path / "fit.nc")
    assert repr(bm.load(tmp_path / "fit.nc")) == repr(fit)


def test_frequencies_and_dask_allow_for_rounding_as_the_plain_rows_do():
    rows, model = tight_groups(), bm.Mixture("logistic_normal", 2)
    distinct, frequencies = np.unique(rows, axis=0, return_counts=True)
    plain, *others = (
        bm.fit(model, data, n_init=4, random_seed=0)
        for data in (rows, bm.Observations(distinct, frequencies=frequencies), da.from_array(rows, (90, 3)))
    )
    assert [other.bic for other in others] == pytest.approx([plain.bic] * 2, abs=1e-3)


def test_rounding_that_is_fine_beside_the_components_leaves_maximum_likelihood():
    rows = np.random.default_rng(0).normal(0, 0.7, (300, 2)).round()
    fit = bm.fit(bm.Mixture("gaussian", 1), bm.Observations(rows, columns=[0, 1]))
    assert (fit.rounded_columns, fit.rounding_gain) == ((), 0)
    np.testing.assert_allclose(fit.params["covariance"][0], np.cov(rows.T, bias=True))


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
def test_the_evidence_does_not_prefer_a_cluster_on_one_value():
    rows = whole_per_cent()
    one, two = (bm.sample(bm.Mixture("logistic_normal", k), rows, draws=500, random_seed=0) for k in (1, 2))
    # No cluster can beat the chance of its rows' cells, which one smooth component all but attains.
    assert logsumexp(two.weighing.log_masses) < one.evidence().log_evidence + np.log(20)
    assert all(len(np.unique(rows[two.labels == k, 3])) > 1 for k in np.unique(two.labels))


def test_a_posterior_allows_for_the_rounding_that_its_draws_show():
    model, table = (
        bm.Mixture("logistic_normal", 2),
        check_table(bm.Observations(tight_groups()), "compositional"),
    )
    for method in ("nuts", "laplace"):
        posterior = bm.sample(model, table, method=method, random_seed=0)
        assert (posterior.rounded_columns, posterior.diagnostics.ok) == (("x2",), True)
        assert (posterior.profiles().spreads.loc["x2"] > 12**-0.5).all()


def test_a_rounded_groups_rarer_value_is_not_called_odd():
    fit = bm.fit(bm.Mixture("logistic_normal", 2), tight_groups(), random_seed=0)
    assert abs(np.log(fit.typicality() / fit.typicality(tight_groups()))).max() < 2


def test_a_table_of_frequencies_may_list_consecutive_values():
    heights = pd.DataFrame({"cm": np.arange(150, 191), "n": 1 + 20 - abs(np.arange(41) - 20)})
    fit = bm.fit(bm.Mixture("gaussian", 1), bm.Observations(heights, frequencies="n"))
    assert fit.params["mean"].item() == pytest.approx(170)


def half_in_single_precision(values):
    return np.where(np.arange(len(values)) % 2, values, values.astype(np.float32))


HIDDEN = {
    "float32": lambda rng: half_in_single_precision(rng.normal(7.1, 0.13, 400).round(1)),
    "logs of those": lambda rng: np.log(half_in_single_precision(rng.normal(7.1, 0.13, 400).round(1))),
    "differences": lambda rng: (
        (rng.normal(7.1, 0.13, 400) + (base := rng.integers(99, size=400) / 10)).round(1) - base
    ),
    "logs": lambda rng: np.log1p(rng.poisson(4, 400)),
    "logs to three decimals": lambda rng: np.log10(rng.lognormal(1.2, 0.5, 400).round().clip(1)).round(3),
    "roots": lambda rng: np.sqrt(rng.poisson(2, 400)),
    "reciprocals": lambda rng: 1 / rng.normal(6, 1.2, 400).round(),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_rounding_that_a_transform_has_hidden_makes_no_clusters(name):
    rows = bm.Observations(HIDDEN[name](np.random.default_rng(0)), columns=[0])
    assert bm.select(rows, kind="continuous", random_seed=0).best.model.n_components == 1


def test_the_log_of_a_whole_number_stands_for_the_logs_of_its_interval():
    numbers = np.random.default_rng(0).poisson(4, 1000) + 1
    common = numbers < 9
    found = widths(np.log(numbers)[:, None], "continuous")[0]
    np.testing.assert_allclose(found[common], np.log((numbers + 0.5) / (numbers - 0.5))[common], rtol=0.15)


def test_neither_a_hole_in_a_grid_nor_a_tight_cluster_is_a_wide_interval():
    np.testing.assert_allclose(
        widths(np.repeat([0.0, 3, 4, 5, 6, 9, 10, 11], 20)[:, None], "continuous")[0], 1
    )
    tight = 1e7 + np.repeat([0, 1e5, 3e5], 50) + np.random.default_rng(0).normal(size=150)
    assert widths(np.append(tight, tight[0])[:, None], "continuous")[0].max() < 0.01


@pytest.mark.parametrize("family", [bm.Gaussian(), bm.Gaussian("diagonal"), bm.StudentT()], ids=repr)
@pytest.mark.parametrize("stretch", [1, 8])
def test_only_the_columns_that_are_constant_in_a_cluster_borrow(family, stretch):
    rows = pd.read_csv(ROOT / "tests" / "data" / "files" / "idle.csv")
    idle = rows["speed"] == 0
    rows.loc[idle, "temp"] = 20 + stretch * (rows["temp"][idle] - 20)
    fit = bm.fit(bm.Mixture(family, 2), rows, random_seed=0)
    matrix = fit.params[family.matrix_name][fit.labels[idle.argmax()]]
    variances = matrix if matrix.ndim == 1 else matrix.diagonal()
    assert variances[3] == pytest.approx(rows["temp"][idle].var(ddof=0), rel=0.01)
    assert 0.2 < variances[:3].min() <= variances[:3].max() < 2
    assert (fit.loans.any(), fit.rounded_columns) == (False, ("speed", "flow", "load"))
    assert "'speed', 'flow', 'load'" in fit.remarks[0]


def test_a_value_that_many_rows_share_makes_no_further_clusters():
    rows = pd.read_csv(ROOT / "tests" / "data" / "files" / "idle.csv")
    assert (
        adjusted_rand_score(rows["speed"] == 0, bm.select(rows, kind="continuous", random_seed=0).best.labels)
        == 1
    )
    rng = np.random.default_rng(0)
    with_zeros = rng.lognormal(size=200) * (rng.random(200) > 0.3)
    assert bm.select(with_zeros, kind="continuous", random_seed=0).best.model.n_components <= 2


@pytest.mark.parametrize("family", [bm.Gaussian("diagonal"), bm.Dirichlet()], ids=repr)
def test_the_kernels_average_over_more_copies_than_a_tile_holds(family):
    rows = np.random.default_rng(0).permuted(np.tile([3.0, 3, 4, 5, 7, 8], (520, 1)), axis=1).T
    rows[0, 0] = np.nan  # which leaves the Dirichlet no closed form
    model = bm.Mixture(family, 2)
    problem = Problem(model, checked_table(model, bm.Observations(rows, columns=range(520)))).averaged(
        range(520)
    )
    assert len(problem.rounding.signs) == 1024
    start = problem.guess(2)
    assert climbed(problem, Settings(max_iter=0), start).objective == pytest.approx(
        problem.sums(start).objective
    )
