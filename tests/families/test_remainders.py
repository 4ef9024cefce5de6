"""The missing parts of a closed row add up to its remainder: against SciPy's quadrature, and in fits."""

import re

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, linalg, stats
from scipy.special import expit, gammaln, softmax

import bayesmix as bm
from bayesmix.data.checks import check_table
from bayesmix.data.recipe import Recipe
from bayesmix.families.base import as_family
from bayesmix.model.blocks import Block
from tests.cases import UNCOMPILED, estimate_of

PARTS = ["dirichlet", "logistic_normal", "logistic_t"]
N = np.nan

# A component's alpha, a row of a total of 100 that ends in its gaps, the limits of the last, and the scatter.
ROWS = {
    "one, small": ([200, 120, 74, 6], [50, 30, 18.9, N], [], 0.5),
    "one, negative": ([200, 120, 74, 6], [50, 31, 19.4, N], [], 0.5),
    "one, a trace": ([200, 120, 74, 0.4], [50, 30, 18.7, N], [], 0.5),
    "one, large": ([20, 12, 7, 26], [30, 20, 10, N], [], 0.5),
    "one, from another cluster": ([176, 106, 66, 52], [50, 30, 18.5, N], [], 0.5),
    "two, large": ([10, 10, 40, 40], [12, 9, N, N], [], 0.5),
    "two, exact": ([10, 10, 4, 9], [32, 29, N, N], [], 1e-7),
    "two, small": ([200, 120, 3, 2], [62, 37.2, N, N], [], 0.5),
    "two, beside one part": ([30, 5, 8], [60, N, N], [], 0.2),
    "three": ([30, 20, 6, 9, 4], [45, 25, N, N, N], [], 1e-7),
    "beside a limit": ([40, 30, 12, 2], [50, 36, N, N], [1.5], 0.3),
    "small, beside a limit": ([200, 120, 3, 2], [62, 36.8, N, N], [0.4], 0.5),
    "beside two limits": ([40, 30, 12, 2, 3], [50, 34, N, N, N], [1.5, 3], 1e-7),
}


def component(name, alpha):
    """Parameters with about the spread of this Dirichlet, and SciPy's log density of closed rows under them."""
    alpha = np.array(alpha, float)
    if name == "dirichlet":
        return {
            "alpha": alpha
        }, lambda p: np.log(p) @ (alpha - 1) + gammaln(alpha.sum()) - gammaln(alpha).sum()
    basis, sd = linalg.helmert(len(alpha)), alpha**-0.5
    matrix = basis @ (np.outer(sd, sd) * 0.4 ** abs(np.subtract.outer(*[range(len(sd))] * 2))) @ basis.T
    params = {"mean": alpha / alpha.sum(), as_family(name).matrix_name: matrix}
    law = stats.multivariate_normal(basis @ np.log(alpha), matrix)
    if name == "logistic_t":
        params["nu"], law = 5.0, stats.multivariate_t(law.mean, matrix, 5)
    return params, lambda p: law.logpdf(np.log(p) @ basis.T) - np.log(p).sum(axis=1) - np.log(len(sd)) / 2


def by_quadrature(log_density, row, limits, scatter):
    """The log density of the measured shares of 100, and the mean logs of the gaps."""
    measured = np.array(row)[~np.isnan(row)]
    n_gaps, left, exact = len(row) - len(measured), 100 - measured.sum(), scatter < 1e-3
    caps = [*[np.inf] * (n_gaps - len(limits)), *limits]

    def integrand(points):
        rest = np.full(len(points), left) if exact else np.exp(points[:, -1])
        total = measured.sum() + rest
        weight = np.ones(len(points)) if exact else rest * stats.norm(100, scatter).pdf(total)
        gaps = np.empty((len(points), n_gaps))
        for j in range(n_gaps - 1, 0, -1):
            cap, share = np.minimum(caps[j], rest), expit(points[:, j - 1])
            gaps[:, j] = cap * share
            weight, rest = weight * cap * share * (1 - share), rest - gaps[:, j]
        gaps[:, 0] = rest
        whole = np.column_stack([np.tile(measured, (len(points), 1)), gaps]) / total[:, None]
        weight *= np.exp(log_density(whole)) * 100.0 ** len(measured) / total ** (len(row) - 1)
        return weight[:, None] * np.column_stack([np.ones(len(points)), np.log(gaps) - 50])

    low, high = [-12.0] * (n_gaps - 1), [12.0] * (n_gaps - 1)
    if not exact:
        low.append(np.log(max(left - 9 * scatter, 1e-12)))
        high.append(np.log(left + 9 * scatter))
    found = integrate.cubature(integrand, low, high, rtol=1e-6).estimate
    return np.log(found[0]), found[1:] / found[0] + 50


def block_of(name, row, limits, scatter, copies=1):
    limits = np.array([*[N] * (len(row) - len(limits)), *limits])
    table = bm.Observations(np.tile(np.where(np.isnan(limits), row, 0), (copies, 1)), detection_limits=limits)
    return Block(as_family(name), table._with(kind="compositional", recipe=Recipe(total=100, wobble=scatter)))


@pytest.mark.parametrize("case", ROWS)
@pytest.mark.parametrize("name", PARTS)
def test_the_likelihood_and_the_gaps_against_quadrature(name, case):
    alpha, *row = ROWS[case]
    params, log_density = component(name, alpha)
    params = {key: np.array([value]) for key, value in params.items()}
    expected, mean_logs = by_quadrature(log_density, *row)
    block, gaps = block_of(name, *row), np.isnan(row[0])
    assert block.log_density(estimate_of(params)).item() == pytest.approx(expected, abs=0.01)
    drawn = np.log(block_of(name, *row, 400).gaps.drawn(params, np.zeros(400, int), np.random.default_rng(0)))
    assert (abs(drawn[:, gaps].mean(axis=0) - mean_logs) < 4.5 * stats.sem(drawn[:, gaps])).all()
    if name != "logistic_t":  # whose means are weighted
        filled = block.gaps.expected(params, np.ones((1, 1)))
        np.testing.assert_allclose(np.log(filled[0, gaps]), mean_logs, atol=0.02)


def two_groups(first, second, size, scatter, seed=0):
    rng = np.random.default_rng(seed)
    shares = np.vstack([rng.dirichlet(first, size), rng.dirichlet(second, size)])
    return shares * rng.normal(100, scatter, (2 * size, 1)), np.repeat([0, 1], size), rng


def wrong(fit, groups):
    return min((fit.labels != groups).sum(), (fit.labels == groups).sum())


@pytest.mark.parametrize("name", PARTS)
def test_a_small_remainder_is_known_to_be_small(name):
    x, groups, rng = two_groups([200, 120, 74, 6], [176, 106, 66, 52], 200, 0.5)
    x[rng.random(400) < 0.3, 3] = N
    fit = bm.fit(bm.Mixture(name, 2), x, n_init=2, random_seed=0)
    assert wrong(fit, groups) == 0
    assert abs(fit.impute().sum(axis=1) - 100).max() < 5 * 0.5


@pytest.mark.parametrize("scatter", [0, 0.5])
@pytest.mark.parametrize("name", PARTS)
def test_two_missing_parts_tell_their_cluster_by_their_sum(name, scatter):
    x, groups, rng = two_groups([10, 10, 40, 40], [40, 40, 10, 10], 100, scatter)
    blanked = rng.choice(200, 40, replace=False)
    x[blanked, 2:] = N
    fit = bm.fit(bm.Mixture(name, 2), x, n_init=2, random_seed=0)
    assert wrong(fit, groups) == 0
    np.testing.assert_allclose(fit.impute().sum(axis=1)[blanked], fit.table.recipe.total)


def test_a_remainder_that_no_cluster_has_is_untypical():
    x = two_groups([200, 120, 74, 6], [200, 120, 74, 6], 50, 0.5)[0]
    fit = bm.fit(bm.Mixture("dirichlet", 1), x)
    usual, odd = fit.typicality([[50, 30, 18.5, N], [40, 24, 14.8, N]])
    assert usual > 0.5
    assert odd < 1e-6


@pytest.mark.parametrize("total", [100, 130])
def test_a_row_that_leaves_no_room_is_known_by_its_ratios_and_named(total):
    x = two_groups([10, 10, 40, 40], [10, 10, 40, 40], 30, 0)[0]
    x[7] = [*(total * x[7, :3] / x[7, :3].sum()), N]
    fit = bm.fit(bm.Mixture("dirichlet", 1), x)
    assert re.search(r"row 7 [^.]*'x3'[^.]* no room\D+100", " ".join(fit.table.notes))
    expected = stats.dirichlet(fit.params["alpha"][0, :3]).logpdf(x[7, :3] / total)
    assert fit.score_samples(x)[7] == pytest.approx(expected)


@pytest.mark.parametrize("name", PARTS)
def test_the_compiled_gradient_with_remainders_is_the_slope_of_the_likelihood(name):
    alphas = [40, 30, 12, 3, 2], [30, 40, 3, 2, 4]
    x, _, rng = two_groups(*alphas, 30, 0.4)
    x[:, 1:3] = np.where(rng.random((60, 2)) < 0.3, N, x[:, 1:3])
    x[:, 3:] *= x[:, 3:] > 1.5
    table = check_table(bm.Observations(x, detection_limits=1.5), "compositional")
    first, second = (component(name, alpha)[0] for alpha in alphas)
    at = {key: np.array([first[key], second[key]]) for key in first}
    inputs, weights = {key: pt.as_tensor(value).type() for key, value in at.items()}, softmax([0.0, 1])
    pointwise = bm.mixture_logp(name, inputs, pt.log(weights), table)
    outputs = [pointwise, *pt.grad(pointwise.sum(), list(inputs.values()))]
    found, *slopes = pytensor.function(list(inputs.values()), outputs, mode=UNCOMPILED)(*at.values())
    block, estimate = Block(as_family(name), table), at | {"weights": weights}
    assert block.gaps.closed.sum() > 20
    np.testing.assert_allclose(found, block.e_step(estimate_of(estimate))[1], atol=1e-6)
    for (key, value), slope in zip(at.items(), slopes):
        direction = value * rng.normal(size=value.shape)
        direction = direction + direction.mT if value.ndim == 3 else direction
        ahead, behind = (
            block.e_step(estimate_of(estimate | {key: value + h * direction}))[1].sum() for h in (1e-4, -1e-4)
        )
        assert (slope * direction).sum() == pytest.approx((ahead - behind) / 2e-4, rel=0.01, abs=0.1), key


@pytest.mark.xdist_group("gaps")
def test_the_posterior_of_rows_with_remainders_has_the_two_groups_and_draws_rows_that_add_up():
    x, groups, rng = two_groups([10, 10, 40, 40], [40, 40, 10, 10], 30, 0.5)
    blanked = rng.choice(60, 12, replace=False)
    x[blanked, 2:] = N
    fit = bm.sample(bm.Mixture("dirichlet", 2), x, random_seed=0)
    assert wrong(fit, groups) == 0
    first, second = (table.iloc[blanked] for table in fit.impute(draws=2))
    np.testing.assert_allclose(first.sum(axis=1), fit.table.recipe.total)
    assert (first["x2"] != second["x2"]).all()
    np.testing.assert_allclose(fit.predict_proba(x[blanked[:1]]), fit.predict_proba(x)[blanked[:1]])
