"""The compiled loops of count components, against exact sums, SciPy and dense algebra."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayesmix as bm
from bayesmix.families.counts import m_step, rising, shrinkage


@pytest.mark.parametrize("alpha", [1e-12, 1e-3, 0.7, 1.0, 7.5, 300.0, 1e8, 1e10])
def test_rising_factorials_are_the_sums_over_their_factors(alpha):
    counts = np.array([*range(1, 20), 100, 5000.0])
    arguments = np.array([5.0, alpha]), np.ones(len(counts), np.uint32), counts
    values, derivatives = np.empty((2, len(counts)))
    rising.log_rising(*arguments, values, derivatives)
    factors = [alpha + np.arange(count) for count in counts]
    np.testing.assert_allclose(values, [math.fsum(np.log(x)) for x in factors], rtol=1e-14, atol=1e-14)
    np.testing.assert_allclose(derivatives, [math.fsum(1 / x) for x in factors], rtol=1e-13)
    each = rising.log_rising_each(np.full(len(counts), alpha), counts)
    np.testing.assert_allclose(each, values, rtol=1e-14, atol=1e-14)
    curvatures = [math.fsum(x**-2) for x in factors]
    np.testing.assert_allclose(rising.curvatures(*arguments), curvatures, rtol=1e-12 + 1e-15 * alpha)


@pytest.mark.parametrize("most", [1, 6, 2000])
def test_densities_and_statistics_are_scipys(most):
    rng, family = np.random.default_rng(0), bm.DirichletMultinomial()
    values = rng.integers(most + 1, size=(30, 7)) * (rng.random((30, 7)) < 0.5).astype(float)
    values[[0, 11, 29]], values[:, 3] = 0, 0
    alpha, memberships = rng.lognormal(0, 2, (3, 7)), rng.choice([0, 1e-40, 1e-9, 0.3, 1], (3, 30))
    rows, totals = family.prepare(values), values.sum(axis=1)
    expected = stats.dirichlet_multinomial.logpmf(values, alpha[:, None], totals)
    np.testing.assert_allclose(family.log_density(rows, {"alpha": alpha}), expected, atol=1e-9)
    found = family.statistics(rows, memberships, {"alpha": alpha})
    start = np.column_stack([alpha, alpha.sum(axis=1)])[:, None]
    end = start + np.column_stack([values, totals])
    by_row = {
        "score": special.psi(end) - special.psi(start),
        "curvature": special.zeta(2, start) - special.zeta(2, end),
    }
    for name, terms in by_row.items():
        np.testing.assert_allclose(found[name], (memberships[:, None] @ terms)[:, 0], rtol=1e-10, atol=1e-18)


@pytest.mark.parametrize("stiffness", [0.0, 2.0])
def test_the_long_step_solves_newtons_equations(stiffness):
    rng = np.random.default_rng(0)
    alpha, deviations = rng.uniform(1, 3, (1, 6)), rng.normal(0, 0.1, (1, 6))
    score, of_score = rng.uniform(49, 51, (1, 7)), np.append(25 / alpha, 0.5)[None]
    seen, exposed = alpha[0] * score[0, :-1], alpha[0] * score[0, -1]
    gradient = seen - exposed - stiffness * deviations[0] if stiffness else exposed * np.log(seen / exposed)
    diagonal = (np.maximum(seen, exposed) if stiffness else exposed) * 25 / score[0, :-1]
    curvature = np.diag(diagonal + stiffness) - 0.5 * alpha.T @ alpha - stiffness / 6
    m_step._newton_step(score[0], of_score[0], deviations[0], stiffness, moved := alpha[0].copy())
    step = np.log(moved / alpha[0])
    np.testing.assert_allclose(curvature @ step, gradient, atol=1e-12)


@pytest.mark.parametrize("spread", [0, 0.1, 3])
def test_tau_maximises_its_marginal_likelihood(spread):
    rng = np.random.default_rng(0)
    deviations, information = rng.normal(0, spread, (3, 40)), rng.lognormal(2, 2, 40)

    def cost(log_tau):
        volume = 2 * np.log1p(np.exp(2 * log_tau) * information / 3).sum()
        return ((deviations**2).sum() * np.exp(-2 * log_tau) + volume + log_tau**2) / 2

    best = optimize.minimize_scalar(cost)
    assert shrinkage.strength_of(deviations, information) == pytest.approx((np.exp(best.x), -best.fun))


def test_move_scores_are_densities_with_part_of_each_row_counted():
    rng, family = np.random.default_rng(0), bm.DirichletMultinomial(shrinkage=False)
    values = rng.integers(30, size=(12, 40)) * (rng.random((12, 40)) < 0.3).astype(float)
    alpha, memberships = rng.lognormal(-2, 2, (2, 40)), rng.choice([0, 0.3, 1], (2, 12))
    totals, start, precision = values.sum(axis=1), alpha[:, None], alpha.sum(axis=1, keepdims=True)
    exposure = (memberships * (special.psi(precision + totals) - special.psi(precision))).sum(axis=1)
    pull = (special.psi(start + values) - special.psi(start)) / exposure[:, None, None]
    without, within = (
        stats.dirichlet_multinomial.logpmf(values, start * np.maximum(1 + added * pull, 0.1), totals)
        for added in (1 / np.e, 1 / np.e - 1)
    )
    rows = family.prepare(values)
    found = family.move_scores(rows, memberships, {"alpha": alpha}) + rows.constant
    np.testing.assert_allclose(found, memberships * within + (1 - memberships) * without, rtol=1e-10)
