from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

import bayesmix as bm
from bayesmix.tails.nu_priors import Exponential, Gamma, Jeffreys, LossBased, PenalisedComplexity, Uniform

CONTINUOUS = [Gamma(), Exponential(), Uniform(), Jeffreys(), PenalisedComplexity()]


@pytest.mark.parametrize(
    ("dim", "last", "expected"),
    [
        (1, "t", [0.795939, 0.128634, 1.54985e-5, 1.35598e-5]),
        (2, "t", [0.766713, 0.139636, 2.49358e-5, 2.18678e-5]),
        (2, "gaussian", [0.752497, 0.137047, 2.44734e-5, 0.0185635]),
    ],
)
def test_loss_based_masses(dim, last, expected):
    prior = LossBased(last=last)
    masses = prior.pmf(prior.support, dim)
    np.testing.assert_allclose(masses[[0, 1, 28, 29]], expected, rtol=5e-6)
    assert masses.sum() == pytest.approx(1)
    assert (prior.quantile([0.5, 0.85], dim).tolist(), prior.pmf(1.5, dim)) == ([1, 2], 0)


def test_penalised_complexity_values():
    prior = PenalisedComplexity(10, 0.2)
    np.testing.assert_allclose(prior.distance([5, 10]), [0.3061002211, 0.1359986462], rtol=1e-8)
    assert prior.rate() == pytest.approx(11.834220, abs=1e-6)
    assert prior.distance(5, 2) ** 2 / 2 == pytest.approx(0.11082562, abs=1e-8)
    assert prior.cdf(10, 7) == pytest.approx(0.2)
    nu = np.array([1e4, 1e6, 1e9])
    np.testing.assert_allclose(
        prior.distance(nu) ** 2 / 2, 0.75 / nu**2 + 1.5 / nu**3 + 17 / 8 / nu**4, rtol=1e-7
    )


def test_jeffreys_and_gamma_values():
    np.testing.assert_allclose(
        Jeffreys.unnormalised(np.array([1.0, 5]), 1), [0.5678618, 0.0639081], atol=1e-7
    )
    assert Jeffreys.unnormalised(np.array(1e8), 1) * 1e16 == pytest.approx(np.sqrt(6))
    assert Gamma().cdf(10) == pytest.approx(0.26424, abs=1e-5)


def test_jeffreys_is_the_root_of_the_fisher_information_in_two_dimensions():
    radii, radial = np.polynomial.legendre.leggauss(400)
    angle = np.linspace(0, np.pi, 16, endpoint=False)
    r = np.exp(12 * radii)
    x = (r[:, None, None] * np.column_stack([np.cos(angle), np.sin(angle)])).reshape(-1, 2)

    def log_p(nu, a, b, c):
        return stats.multivariate_t([0, 0], [[a, b], [b, c]], nu).logpdf(x)

    def root_information(nu):
        at = np.array([nu, 1.0, 0, 1])
        scores = np.array([log_p(*(at + h)) - log_p(*(at - h)) for h in 1e-4 * np.eye(4)])
        weight = np.exp(log_p(*at)) * np.repeat(radial * r**2, 16)
        return np.sqrt(np.linalg.det((scores * weight) @ scores.T))

    ratios = [root_information(nu) / Jeffreys().pdf(nu, 2) for nu in (2, 5, 20)]
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-5)


@pytest.mark.parametrize("dim", [1, 4, 60])
@pytest.mark.parametrize("prior", CONTINUOUS, ids=repr)
def test_density_quantiles_and_draws_agree(prior, dim):
    levels = np.array([1e-4, 0.05, 0.5, 0.95, 1 - 1e-6])
    ends = np.log(prior.quantile(levels, dim))
    masses = [
        integrate.quad(lambda s: prior.pdf(np.exp(s), dim) * np.exp(s), a, b)[0] for a, b in pairwise(ends)
    ]
    np.testing.assert_allclose(masses, np.diff(levels), rtol=1e-6)
    np.testing.assert_allclose(prior.cdf(np.exp(ends), dim), levels, rtol=1e-6)
    assert stats.kstest(prior.draw(2000, dim, random_seed=0), lambda nu: prior.cdf(nu, dim)).pvalue > 1e-3


def test_the_discrete_prior_needs_one_nu():
    with pytest.raises(bm.DataError, match="shared_nu=True"):
        bm.Mixture(bm.StudentT(nu_prior=LossBased()), 2)
