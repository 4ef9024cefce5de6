import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import bayesmix as bm
from benchmarks.common import real_table

kl = bm.kl_student_t


def by_mpmath(nu, other, d):
    with mp.workdps(35):
        nu, other, h = mp.mpf(nu), mp.mpf(other), mp.mpf(d) / 2

        def log_k(v):
            return mp.loggamma(v / 2 + h) - mp.loggamma(v / 2) - h * mp.log(mp.pi * v)

        def integrand(s):  # s is log(Q / nu), and Q / nu is beta-prime
            return mp.exp(h * s - (nu / 2 + h) * mp.log1p(mp.exp(s)) - log_beta) * mp.log1p(
                mp.exp(s) * nu / other
            )

        log_beta, width = mp.log(mp.beta(h, nu / 2)), mp.sqrt(1 / h + 2 / nu)
        cuts = [mp.log(d / nu) + width * c for c in (-400, -60, -15, -5, -1, 0, 1, 5, 15, 60, 400, 2000)]
        cross = mp.quad(integrand, cuts)
        entropy = (nu / 2 + h) * (mp.digamma(nu / 2 + h) - mp.digamma(nu / 2))
        return float(log_k(nu) - log_k(other) - entropy + (other / 2 + h) * cross)


def test_the_published_values():
    table = real_table("kl_published")
    assert len(table) == 285
    np.testing.assert_allclose(kl(table["nu"], table["nu_prime"], table["dim"]), table["kl"], rtol=1e-6)


@pytest.mark.parametrize("d", [1, 3, 50, 1000])
@pytest.mark.parametrize(
    ("nu", "other"),
    [(0.1, 0.2), (1, 2), (30, 29), (100, 101), (100, 0.1), (0.5, 100), (1000, 1001), (9999, 10_000)],
)
def test_against_mpmath(nu, other, d):
    assert kl(nu, other, d) == pytest.approx(by_mpmath(nu, other, d), rel=1e-9 if nu <= 100 else 1e-6, abs=0)


def test_the_gaussian_on_either_side():
    expected = [0.001731192, 0.003745342, 0.006015431, 0.1913430]
    np.testing.assert_allclose(kl(np.inf, 29, [1, 2, 3, 50]), expected, rtol=5e-7)
    assert kl([1, 2], np.inf, 3).tolist() == [np.inf, np.inf]
    assert kl(np.inf, np.inf, 3) == 0
    for nu in (2.5, 9, 40):
        assert kl(nu, np.inf, 1) == pytest.approx(
            (np.log(2 * np.pi) + nu / (nu - 2)) / 2 - stats.t(nu).entropy()
        )


def test_it_broadcasts_and_is_never_negative():
    nu = 10 ** np.random.default_rng(0).uniform(-1, 8, 30)
    values = kl(nu[:, None], nu * (1 + 1e-9), 200)
    assert values.shape == (30, 30)
    assert (np.isfinite(values) & (values >= 0)).all()


@pytest.fixture
def two_densities():
    rng = np.random.default_rng(0)
    first, second = (stats.wishart(6, np.eye(3) / 6).rvs(random_state=rng) for _ in range(2))
    return {
        "mean": rng.normal(size=3),
        "scale": first,
        "mean_prime": rng.normal(size=3),
        "scale_prime": second,
    }


@pytest.mark.parametrize(("nu", "other"), [(0.5, 3), (4, 5), (30, 2), (np.inf, 7), (12, np.inf)])
def test_the_general_form_agrees_with_the_special_one(two_densities, nu, other):
    same = two_densities | {"mean_prime": two_densities["mean"], "scale_prime": two_densities["scale"]}
    assert kl(nu, other, **same) == pytest.approx(kl(nu, other, 3), rel=1e-7)


def test_the_general_form_has_the_gaussian_limit(two_densities):
    mean, scale, mean_prime, scale_prime = two_densities.values()
    ratio, shift = np.linalg.solve(scale_prime, scale), mean - mean_prime
    closed = (
        np.trace(ratio) - 3 + shift @ np.linalg.solve(scale_prime, shift) - np.linalg.slogdet(ratio)[1]
    ) / 2
    assert kl([np.inf, 1e9], [np.inf, 1e9], **two_densities) == pytest.approx(closed, rel=1e-6)


@pytest.mark.parametrize(("nu", "other"), [(1, 4), (5, 2)])
def test_the_general_form_agrees_with_monte_carlo(two_densities, nu, other):
    mean, scale, mean_prime, scale_prime = two_densities.values()
    p, q = stats.multivariate_t(mean, scale, nu, seed=0), stats.multivariate_t(mean_prime, scale_prime, other)
    x = p.rvs(400_000)
    ratio = p.logpdf(x) - q.logpdf(x)
    assert kl(nu, other, **two_densities) == pytest.approx(ratio.mean(), abs=4 * stats.sem(ratio))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nu": 0}, "nu must be positive"),
        ({"nu_prime": np.nan}, "nu_prime must be positive"),
        ({"dim": 1.5}, "dim .*whole number"),
        ({"scale": [[1, 2], [2, 1]]}, "positive definite"),
        ({"mean": [0, 0, 0]}, "mean must be 2"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(bm.DataError, match=message):
        kl(**{"nu": 3, "nu_prime": 4, "dim": 2} | arguments)
