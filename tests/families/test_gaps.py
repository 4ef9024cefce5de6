"""The likelihood of rows with missing and censored cells, against SciPy, and the fits that rest on it."""

import re
import tracemalloc

import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, linalg, optimize, stats
from scipy.special import gammainc, softmax

import bayesmix as bm
from bayesmix.data.checks import checked_rows
from bayesmix.families.base import as_family
from bayesmix.model.blocks import Block
from bayesmix.numerics.lanes import LANES, in_lanes
from bayesmix.numerics.orthants import orthant
from bayesmix.parameters import packed
from benchmarks.common import real_table
from tests.cases import DIRICHLET, UNCOMPILED, estimate_of, simulated, textbook, unpacked, with_gaps

GAPPY = ["dirichlet", "gaussian", "student_t", "logistic_normal", "logistic_t"]
N = np.nan


def log_likelihood(family, params, values, limits):
    """Of one row under one component."""
    family, values, limits = as_family(family), np.array([values], float), np.array([limits], float)
    table = bm.Observations(np.where(np.isnan(limits), values, 0), detection_limits=limits)
    params = {name: np.array([value], float) for name, value in params.items()}
    return Block(family, checked_rows(table, family.kind)).log_density(estimate_of(params)).item()


@pytest.mark.parametrize(
    ("limits", "probability"), [([N, N, N, 1.5, 1], 0.0608460), ([N, N, N, 1.5, N], 0.2344636)]
)
def test_the_dirichlets_check_values(limits, probability):
    found = log_likelihood("dirichlet", {"alpha": [30, 20, 10, 2, 1.5]}, [50, 30, 18, N, N], limits)
    assert found == pytest.approx(3.8766952 + np.log(probability), abs=2e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_dirichlet_at_any_scale_against_quadrature(seed):
    rng = np.random.default_rng(seed)
    n_under = 1 + seed % 3
    alpha = np.exp(rng.normal(size=3 + n_under) + rng.uniform(0, 5))
    row = 10 ** rng.uniform(-3, 3) * rng.dirichlet(alpha)
    limits, measured = row[3:] * np.exp(rng.normal(0, 2 / np.sqrt(1 + alpha[3:]))), row[:3]
    total = stats.gamma(alpha[:3].sum())
    ratios = limits / measured.sum()
    mass = integrate.quad(
        lambda u: gammainc(alpha[3:], total.ppf(u) * ratios).prod(), 0, 1, epsabs=0, epsrel=1e-7
    )[0]
    expected = stats.dirichlet(alpha[:3]).logpdf(measured / measured.sum()) + np.log(mass)
    found = log_likelihood("dirichlet", {"alpha": alpha}, [*measured, *[N] * n_under], [N, N, N, *limits])
    assert found == pytest.approx(expected, abs=1e-6 if n_under == 1 else 3e-4)


@pytest.mark.parametrize("n_under", [0, 1, 2, 3, 5])
@pytest.mark.parametrize("name", GAPPY[1:])
def test_gaussians_and_ts_against_scipy(name, n_under):
    rng = np.random.default_rng(n_under)
    nu = 4.0 if name.endswith("_t") else np.inf
    parts = "logistic" in name
    d = 3 + n_under  # two measured coordinates, then the censored ones, then a missing one
    matrix, mean = stats.wishart(2 * d, np.eye(d) / (2 * d)).rvs(random_state=rng), rng.normal(size=d)
    at = mean + rng.normal(size=d)
    seen, under = slice(2), slice(2, d - 1)
    slopes = np.linalg.solve(matrix[seen, seen], matrix[seen, under]).T
    expected = stats.multivariate_t(mean[seen], matrix[seen, seen], nu).logpdf(at[seen])
    if n_under:
        squared = (at - mean)[seen] @ np.linalg.solve(matrix[seen, seen], (at - mean)[seen])
        centre = mean[under] + slopes @ (at - mean)[seen]
        spread = matrix[under, under] - slopes @ matrix[seen, under]
        if nu < np.inf:
            given = stats.multivariate_t(centre, spread * (nu + squared) / (nu + 2), nu + 2)
            expected += np.log(given.cdf(at[under], maxpts=200_000, random_state=0))
        else:
            expected += stats.multivariate_normal(centre, spread, seed=0, abseps=1e-8, maxpts=200_000).logcdf(
                at[under]
            )
    if parts:  # those are log-ratios against a first part, which is 7 in the row's unit
        at, to_ilr = 7 * np.exp(np.append(0, at)), linalg.helmert(d + 1)[:, 1:]
        mean, matrix = softmax(np.append(0, mean)), to_ilr @ matrix @ to_ilr.T
        expected -= np.log(at[:3] / at[:3].sum()).sum()
    place = np.arange(len(at)) - parts
    params = {"mean": mean, as_family(name).matrix_name: matrix} | ({"nu": nu} if nu < np.inf else {})
    found = log_likelihood(
        name, params, np.where(place < 2, at, N), np.where((place >= 2) & (place < d - 1), at, N)
    )
    assert found == pytest.approx(expected, abs={0: 1e-10, 1: 1e-4, 2: 5e-4, 3: 2e-3, 5: 2e-2}[n_under])


@pytest.mark.parametrize("nu", [np.inf, 5.0])
@pytest.mark.parametrize(("n_under", "correlation", "limit"), [(30, 0.3, -1), (30, 0.3, -0.5), (12, 0.8, -2)])
def test_many_censored_cells_against_an_integral_over_their_common_factor(n_under, correlation, limit, nu):
    factor, root = (
        np.linspace(-12, 12, 801),
        np.linspace(1e-3, 4, 800)[:, None] if nu < np.inf else np.ones((1, 1)),
    )
    masses = stats.norm.cdf((limit * root - correlation**0.5 * factor) / (1 - correlation) ** 0.5) ** n_under
    of_root = softmax(stats.chi(nu, scale=nu**-0.5).logpdf(root[:, 0])) if nu < np.inf else np.ones(1)
    expected = np.log(of_root @ masses @ softmax(-(factor**2) / 2))
    name, matrix = (
        "gaussian" if nu == np.inf else "student_t",
        correlation + (1 - correlation) * np.eye(n_under),
    )
    params = {"mean": np.zeros(n_under), as_family(name).matrix_name: matrix} | (
        {"nu": nu} if nu < np.inf else {}
    )
    assert log_likelihood(name, params, [N] * n_under, [limit] * n_under) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("family", [bm.Gaussian, bm.StudentT])
def test_a_diagonal_matrix_has_the_gaps_of_the_same_matrix_in_full(family):
    table, truth = with_gaps(family.name, 60)
    whole = truth | {
        family.matrix_name: truth[family.matrix_name] * np.eye(5),
        "weights": np.array([0.5, 0.5]),
    }
    diagonal = whole | {family.matrix_name: whole[family.matrix_name].sum(axis=2)}
    full, ours = Block(family("full"), table), Block(family("diagonal"), table)
    memberships, pointwise = full.e_step(estimate_of(whole))
    np.testing.assert_allclose(ours.e_step(estimate_of(diagonal))[1], pointwise)
    theirs = full.statistics(memberships, estimate_of(whole)).family
    theirs["second"] = np.diagonal(theirs["second"], axis1=1, axis2=2)[:, :, None]
    for name, value in ours.statistics(memberships, estimate_of(diagonal)).family.items():
        np.testing.assert_allclose(value, theirs[name], atol=1e-9, err_msg=name)
    labels = memberships.argmax(axis=0)[table.incomplete]
    np.testing.assert_allclose(
        ours.gaps.drawn(diagonal, labels, np.random.default_rng(0)),
        full.gaps.drawn(whole, labels, np.random.default_rng(0)),
    )


@pytest.mark.parametrize("blanked", [1, 30])  # in the second, a cluster borrows the column
def test_gaps_under_a_diagonal_matrix_make_no_matrix_of_the_columns(blanked):
    groups, width = np.repeat([0, 1], 30), 4000
    x = np.random.default_rng(0).normal(size=(60, width)) + 3 * groups[:, None]
    x[:blanked, 7] = N
    model, start = (
        bm.Mixture(bm.Gaussian("VVI"), 2),
        {"mean": np.outer([0, 3], np.ones(width)), "covariance": np.ones((2, width))},
    )
    bm.fit(model, x[:, :10], n_init=1, random_seed=0)  # compiles
    tracemalloc.start()
    fit = bm.fit(model, x, init=start, random_seed=0)
    fit.impute()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * width**2 / 2
    np.testing.assert_allclose(fit.params["mean"][fit.labels[-1]], x[30:].mean(axis=0))


@pytest.mark.parametrize("family", [*GAPPY, bm.StudentT("diagonal"), bm.LogisticNormal("diagonal")], ids=str)
def test_the_compiled_gradient_with_gaps_is_the_slope_of_the_likelihood(family):
    rng, family = np.random.default_rng(0), as_family(family)
    table, truth = with_gaps(family.name, 200)
    if getattr(family, "matrix", "") == "diagonal":
        truth = truth | {family.matrix_name: np.diagonal(truth[family.matrix_name], axis1=1, axis2=2).copy()}
    at, block = truth | {"weights": np.array([0.6, 0.4])}, Block(family, checked_rows(table, family.kind))
    inputs = {key: pt.as_tensor(value).type() for key, value in at.items()}
    pointwise = bm.mixture_logp(family, {key: inputs[key] for key in truth}, pt.log(inputs["weights"]), table)
    row_weights = rng.random(200)
    outputs = [pointwise, *pt.grad(pointwise @ row_weights, list(inputs.values()))]
    found, *slopes = pytensor.function(list(inputs.values()), outputs, mode=UNCOMPILED)(*at.values())
    np.testing.assert_allclose(found, block.e_step(estimate_of(at))[1], rtol=1e-8, atol=1e-8)
    for (key, value), slope in zip(at.items(), slopes):
        direction = value * rng.normal(size=value.shape)
        direction = direction + direction.mT if value.ndim == 3 else direction
        ahead, behind = (
            block.e_step(estimate_of(at | {key: value + h * direction}))[1] @ row_weights
            for h in (1e-5, -1e-5)
        )
        assert (slope * direction).sum() == pytest.approx((ahead - behind) / 2e-5, rel=2e-3, abs=2e-2), key


@pytest.mark.parametrize("name", GAPPY)
def test_em_climbs_to_what_an_optimiser_finds(name):
    table, family = with_gaps(name, 150)[0], as_family(name)
    fit = bm.fit(bm.Mixture(name, 2), table, n_init=3, random_seed=0)
    block, reference = Block(family, fit.table), family.guess(fit.table._filled)

    def loss(vector):
        params = unpacked(family.parameters, vector[1:], fit.params, reference)
        params = {key: (value + value.mT) / 2 if value.ndim == 3 else value for key, value in params.items()}
        return -block.e_step(estimate_of(params | {"weights": softmax([vector[0], 0])}))[1].sum()

    start = np.append(
        np.log(fit.weights[0] / fit.weights[1]), packed(family.parameters, fit.params, reference)
    )
    assert -loss(start) == pytest.approx(fit.log_likelihood, abs=1e-8)
    best = optimize.minimize(loss, start, method="SLSQP", bounds=[(x - 1e-3, x + 1e-3) for x in start])
    assert -best.fun - fit.log_likelihood < 5e-3
    assert np.diff(fit.trace).min() > -1e-9


@pytest.mark.parametrize("method", ["cem", "dynamic", "sem", "mcem"])
@pytest.mark.parametrize("name", GAPPY)
def test_every_method_takes_gaps(name, method):
    table = with_gaps(name, 120)[0]
    fit = bm.fit(bm.Mixture(name, 2), table, method=method, n_init=2, max_iter=30, random_seed=0)
    assert (fit.labels == simulated(name, 120, width=5)[1]).mean() > 0.9
    assert fit.score_samples(table).sum() == pytest.approx(fit.log_likelihood)


def test_censoring_recovers_alpha_and_makes_no_cluster():
    alpha = np.array([30, 20, 10, 2])
    x = np.random.default_rng(0).dirichlet(alpha, 4000)
    limit = np.quantile(x[:, 3], 0.4)
    x[x[:, 3] < limit, 3] = 0
    fit = bm.fit(bm.Mixture("dirichlet", 1), bm.Observations(x, detection_limits=limit))
    np.testing.assert_allclose(fit.params["alpha"][0], alpha, rtol=0.05)
    few = bm.Observations(x[:300], detection_limits="smallest")
    found = bm.select(few, ["dirichlet", "logistic_normal"], [1, 2], n_init=4, random_seed=0)
    assert found.best.model == bm.Mixture("dirichlet", 1)


@pytest.mark.parametrize("name", ["dirichlet", "gaussian", "logistic_normal"])
def test_a_column_that_one_cluster_never_detects_is_borrowed_and_named(name):
    x, groups = simulated(name, 200, width=5)
    limit = x["b"][groups == 0].min()
    table = bm.Observations(x.assign(b=x["b"].where(groups == 0, 0)), detection_limits={"b": limit})
    fit = bm.fit(bm.Mixture(name, 2), table, n_init=4, random_seed=0)
    assert (fit.converged, fit.n_iter < 200) == (True, True)
    np.testing.assert_array_equal(fit.labels, groups)
    assert re.search(r"component 1 [^.]*'b' measured", repr(fit).replace("\n", " "))
    assert (fit.impute()["b"][groups == 1] < limit).all()


def test_blanked_rows_of_a_closed_table_are_filled_in_to_their_total(lake):
    blanked = 100 * lake
    blanked.loc[3, "silt"] = blanked.loc[20, ["sand", "clay"]] = N
    fit = bm.fit(DIRICHLET, blanked, random_seed=0)
    filled = fit.impute()
    assert re.search(r"rows 3, 20 [^.]*'sand', 'silt', 'clay'[^.]* remainder", " ".join(fit.table.notes))
    np.testing.assert_allclose(filled.loc[[3, 20]].sum(axis=1), 100)
    pd.testing.assert_frame_equal(filled.where(blanked.notna()), blanked)
    np.testing.assert_allclose(fit.impute(blanked.loc[[3, 20]] / 100).sum(axis=1), 1)


@pytest.mark.parametrize("name", GAPPY)
def test_filled_and_drawn_gaps_follow_the_rows_that_were_hidden(name):
    (table, truth), family = with_gaps(name, 3000), as_family(name)
    whole, groups = simulated(name, 3000, width=5)
    block = Block(family, checked_rows(table, family.kind))
    gaps, hidden = block.gaps, whole.to_numpy()[table.incomplete]
    drawn = gaps.drawn(truth, groups[table.incomplete], np.random.default_rng(0))
    for cells in (np.isnan(gaps.values) & np.isnan(gaps.limits), ~np.isnan(gaps.limits)):
        assert stats.ks_2samp(drawn[cells], hidden[cells]).pvalue > 1e-3
    assert not (drawn >= gaps.limits).any()
    centre = gaps.expected(truth, np.eye(2)[:, groups[table.incomplete]])
    scale = np.log if family.kind == "compositional" else np.asarray
    errors = (scale(centre) - scale(hidden))[np.isnan(gaps.values) & np.isnan(gaps.limits)]
    assert abs(errors.mean()) < 4 * stats.sem(errors)


def test_gaps_go_through_a_save_and_through_dask(tmp_path):
    table, truth = with_gaps("logistic_t", 300)
    limits, frame = table.recipe.limits, table.frame().mask(~np.isnan(table.limits), 0)
    model, steps = bm.Mixture("logistic_t", 2), {"init": truth, "max_iter": 4, "accelerate": False}
    fit = bm.fit(model, table, **steps)
    lazy = bm.fit(model, bm.Observations(dd.from_pandas(frame, 3), detection_limits=limits), **steps)
    assert lazy.log_likelihood == pytest.approx(fit.log_likelihood, rel=1e-9)
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.impute(), fit.impute())
    np.testing.assert_allclose(
        loaded.predict_proba(dd.from_pandas(frame, 2)).compute(), fit.memberships, atol=1e-12
    )


def test_the_textbook_censored_model_has_our_likelihood():
    table = with_gaps("gaussian", 40)[0]
    built = textbook("censored_gaussian")(table.values, table.limits, 2)
    outputs = built.replace_rvs_by_values([built[name] for name in ("x", "weights", "mean", "covariance")])
    point = [np.random.default_rng(0).normal(size=shape) for shape in ((1,), (2, 5), (2, 5))]
    theirs, *values = pytensor.function(built.value_vars, outputs, mode=UNCOMPILED)(*point)
    estimate = dict(zip(("weights", "mean", "covariance"), values))
    ours = Block(bm.Gaussian("diagonal"), table).e_step(estimate_of(estimate))[1]
    np.testing.assert_allclose(ours, theirs, rtol=1e-7)


@pytest.mark.xdist_group("gaps")
def test_the_posterior_of_censored_rows_matches_quadrature_and_serves_every_study():
    x = np.random.default_rng(0).normal(size=25)
    table = bm.Observations(np.where(x < 0, 0, x), detection_limits=1e-9)
    fit = bm.sample(bm.Mixture(bm.Gaussian("diagonal", 0, 1, 2, 1), 1), table, random_seed=0)
    mean, log_sd = np.meshgrid(np.linspace(-3, 2, 300), np.linspace(-2, 2, 300))
    cell = stats.norm(mean, np.exp(log_sd))
    height = stats.norm(0, 2).logpdf(mean) + stats.norm(np.log(0.5), 1).logpdf(log_sd)
    height += cell.logpdf(x[x > 0, None, None]).sum(axis=0) + (x < 0).sum() * cell.logcdf(0)
    summary = fit.summary(var_names="mean").iloc[0]
    assert summary["mean"] == pytest.approx((softmax(height) * mean).sum(), abs=4 * summary["mcse_mean"])
    tables = fit.impute(draws=3)
    assert all(
        (filled["x0"][x < 0] < 1e-9).all() and filled["x0"][x > 0].tolist() == x[x > 0].tolist()
        for filled in tables
    )
    assert not tables[0].equals(tables[1])
    assert bm.predictive_check(fit).ok
    assert fit.loo().p == pytest.approx(2, abs=1)


def test_the_glass_converges_to_finite_estimates():
    table = bm.Observations(real_table("glass").loc[:, "Na":"Fe"], detection_limits="smallest")
    fit = bm.fit(bm.Mixture("logistic_normal", 3), table, n_init=2, random_seed=0)
    assert fit.converged
    assert 1e-12 < fit.params["mean"].min() <= np.abs(fit.params["covariance"]).max() < 1e3


def test_numbered_columns_take_their_limits_by_number():
    table = bm.Observations(pd.DataFrame([[0.0, 2], [3, 0]]), detection_limits={0: 0.5})
    np.testing.assert_array_equal(table.limits, [[0.5, np.nan], [np.nan, np.nan]])


def test_a_component_on_the_edge_of_borrowing_a_column_comes_to_rest():
    rng = np.random.default_rng(0)
    rows = bm.Mixture("dirichlet", 1).simulate({"alpha": [[4, 6, 10]]}, 200, random_seed=rng)
    rows = rows.mul(rng.lognormal(0, 0.1, 200), axis=0)
    limit = rows[0].quantile(rng.uniform(0.1, 0.4))
    rows.loc[rows[0] < limit, 0] = 0
    table = bm.Observations(rows, detection_limits={0: limit})
    fit = bm.fit(DIRICHLET, table, n_init=6, random_seed=0)
    assert fit.converged
    assert "max_iter" not in set(fit.starts["stop"])  # going round for ever would end there


def test_censored_rows_do_not_vouch_for_the_shape_of_a_few_measured_ones():
    rng = np.random.default_rng(7)
    truth = {"mean": [[0.2, 0.3, 0.5]], "covariance": [[[0.25, 0.1], [0.1, 0.2]]]}
    rows = bm.Mixture("logistic_normal", 1).simulate(truth, 200, random_seed=rng)
    rows = rows.mul(rng.lognormal(0, 0.1, 200), axis=0)
    limit = rows[0].quantile(rng.uniform(0.1, 0.4))
    rows.loc[rows[0] < limit, 0] = 0
    table = bm.Observations(rows, detection_limits={0: limit})
    found = bm.select(table, "logistic_normal", [1, 2], n_init=6, random_seed=7)
    assert found.best.model.n_components == 1


def in_every_lane(array):
    return np.repeat(array[..., None], LANES, axis=-1)


@numba.njit
def log_probabilities(whiten, room):
    scales, moments = np.zeros((2, 1, LANES)), in_lanes(np.zeros((len(room) + 1, len(room), LANES)))
    scales[0] = 1.0
    found = np.empty((1, LANES))
    in_lanes(found)[0] = orthant(
        in_lanes(whiten), in_lanes(room), 0, in_lanes(scales), False, moments[0], moments[1:]
    )
    return found[0]


@pytest.mark.parametrize("name", ["gaussian", "student_t"])
def test_a_row_with_gaps_has_the_same_density_whatever_rows_stand_beside_it(name):
    rng, family = np.random.default_rng(0), as_family(name)
    root = rng.normal(size=(3, 7, 7))
    params = {"mean": 2 * rng.normal(size=(3, 7)), family.matrix_name: root @ root.mT + np.eye(7)}
    params |= {"nu": np.array([3.0, np.inf, 40.0])} if name == "student_t" else {}
    x, states = 3 * rng.normal(size=(80, 7)), rng.choice(3, (80, 7), p=[0.5, 0.1, 0.4])
    values, limits = np.where(states == 0, x, N), np.where(states == 2, x, N)
    together = family.gaps(values, limits, x).evaluate(params)[0]
    alone = [family.gaps(values[[i]], limits[[i]], x[[i]]).evaluate(params)[0] for i in range(80)]
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together, np.hstack(alone), rtol=1e-12)


def test_limits_that_conflict_far_out_stay_under_the_bound_of_their_nearest_point():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        n_under = rng.integers(3, 8)
        axes = np.linalg.qr(rng.normal(size=(n_under, n_under)))[0]
        matrix = axes * 10 ** -rng.uniform(0, 5, n_under) @ axes.T
        room = rng.normal(size=n_under) * 10 ** rng.uniform(0, 4) * np.sqrt(matrix.diagonal())
        whiten = np.linalg.cholesky(matrix[::-1, ::-1])[::-1, ::-1].T.copy()
        pushes = optimize.nnls(whiten, -np.linalg.solve(whiten.T, room), maxiter=1000)[0]
        bound = -((whiten @ pushes) ** 2).sum() / 2
        found = log_probabilities(in_every_lane(whiten), in_every_lane(room))[0]
        assert 1.5 * bound - 100 < found < max(0.9 * bound + 0.2, -300)
