"""Posteriors of categories, counts of events and products, against the files in models/ and against enumeration."""

from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, logsumexp

import bayesmix as bm
from bayesmix.families.base import FAMILIES
from tests.cases import textbook

SECOND = np.repeat([[0], [1]], [70, 50], axis=0)


def plain_and_ours(name):
    """The model of a plain file, and our model and table with the same priors."""
    rng = np.random.default_rng(0)
    if name == "categorical":
        table = rng.binomial([1, 2, 1, 3, 1, 1], 0.15 + 0.65 * SECOND).astype(float)
        table[rng.random(table.shape) < 0.1] = np.nan
    elif name == "product":
        x, y = rng.normal(2 * SECOND - 0.8, 0.6, (120, 2)), rng.binomial(1, 0.2 + 0.6 * SECOND, (120, 3))
        body = bm.Gaussian("diagonal", centre=0, spread=1, mean_sd=2, sd_log_sd=1)
        family = bm.Product(body=(body, [0, 1]), answers=("categorical", [2, 3, 4]))
        return textbook(name)(x, y, 2), bm.Mixture(family, 2), np.hstack([x, y])
    else:
        rates = np.where(SECOND, [14, 2], [1, 12])
        table = rng.poisson(rates if name == "poisson" else rates * rng.gamma(4, 1 / 4, (120, 2)))
    return textbook(name)(table, 2), bm.Mixture(name, 2), table


@pytest.mark.parametrize("name", ["categorical", "poisson", "negative_binomial", "product"])
def test_the_posterior_is_that_of_the_plain_model(name):
    plain, model, table = plain_and_ours(name)
    ours = bm.sample(model, table, random_seed=0)
    idata = pm.sample(model=plain, chains=2, cores=1, draws=1500, random_seed=0, progressbar=False)
    theirs = bm.from_idata(model, table, idata).summary(var_names=["weights", *ours.params])
    ours = ours.summary(var_names=["weights", *ours.params])
    for moment in ("mean", "sd"):
        error = np.hypot(theirs[f"mcse_{moment}"], ours[f"mcse_{moment}"])
        assert (abs(theirs[moment] - ours[moment]) < 4.5 * error).all()


def of_levels(codes, n_levels, concentration=1.0):
    """The log evidence of one component's answers to one question."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=n_levels)
    total = n_levels * concentration
    return (
        (gammaln(counts + concentration) - gammaln(concentration)).sum()
        + gammaln(total)
        - gammaln(total + counts.sum())
    )


LOGS = np.linspace(-5, 5, 61)  # standard normal scores, on which the trapezoid rule is exact to many digits
MASSES = stats.norm.logpdf(LOGS) + np.log(LOGS[1] - LOGS[0])
COUNTS = np.array([0, 1, 1, 2, 0, 3, 9, 7, 12, 5, 8, 2.0])
CODES = np.array(
    [
        [0, 0, 0, 1, 0, 0, 1, 1, 1, 1, 0, 1],
        [0, 1, 0, 0, np.nan, 1, 2, 2, 1, 2, 2, 0],
        [1, 1, 1, 0, 1, 1, 0, 0, 0, np.nan, 0, 1],
    ]
)
MEANS, DISPERSIONS = 4 * np.exp(0.6 * LOGS), 0.2 * np.exp(LOGS)[:, None]
POISSON = stats.poisson.logpmf(COUNTS[:, None], MEANS)
WIDER = stats.nbinom.logpmf(COUNTS[:, None, None], 1 / DISPERSIONS, 1 / (1 + MEANS * DISPERSIONS))
PRIOR = {"mean_median": 4, "mean_log_sd": 0.6}


def of_answers(rows):
    return sum(of_levels(codes[rows], n) for codes, n in zip(CODES, (2, 3, 2)))


def of_poisson(rows):
    return logsumexp(POISSON[rows].sum(axis=0) + MASSES)


def of_wider(rows):
    return logsumexp(WIDER[rows].sum(axis=0) + MASSES + MASSES[:, None])


DOZENS = {
    "categorical": ("categorical", CODES.T, of_answers),
    "poisson": (bm.Poisson(**PRIOR), COUNTS, of_poisson),
    "negative_binomial": (
        bm.NegativeBinomial(**PRIOR, dispersion_median=0.2, dispersion_log_sd=1),
        COUNTS,
        of_wider,
    ),
    "product": (
        bm.Product(n=(bm.Poisson(**PRIOR), [0]), answers=("categorical", [1, 2, 3])),
        np.column_stack([COUNTS, CODES.T]),
        lambda rows: of_poisson(rows) + of_answers(rows),
    ),
}


@pytest.mark.parametrize("name", DOZENS)
def test_the_evidence_is_the_sum_over_all_labellings(name):
    family, table, of_component = DOZENS[name]
    labellings = np.array(list(product([False, True], repeat=12)))
    of_first = np.array([of_component(rows) for rows in labellings])
    joint = of_first + of_first[::-1] + [of_levels(1.0 * rows, 2, 4) for rows in labellings]
    posterior = bm.sample(bm.Mixture(family, 2), table, draws=2000, random_seed=0)
    evidence = posterior.weighing.evidence()
    assert evidence.standard_error < 0.05
    assert evidence.log_evidence == pytest.approx(logsumexp(joint), abs=4 * evidence.standard_error)
    together = labellings[:, :, None] == labellings[:, None]
    exact = np.tensordot(np.exp(joint - logsumexp(joint)), together, 1)
    assert_allclose(posterior.similarity(), exact, atol=4 * 0.5 / 1000**0.5)


def test_a_users_family_works_in_a_product():
    with mock.patch.dict(FAMILIES):  # or later searches would try it

        class Waits(bm.Family):
            """Exponential waiting times."""

            name, kind = "waiting_times", "continuous"
            dims = property(lambda self: {"rate": ()})

            def guess(self, values):
                return {"rate": np.array([1 / values.mean()])}

            def log_density(self, rows, params):
                return np.log(params["rate"])[:, None] - params["rate"][:, None] * rows

            def statistics(self, rows, memberships, params):
                return {"n": memberships.sum(axis=1), "time": memberships @ rows[0]}

            def maximise(self, statistics, params):
                return {"rate": statistics["n"] / statistics["time"]}

            def simulate(self, params, labels, rng, totals):
                return rng.exponential(1 / params["rate"][labels])[:, None]

            def n_parameters(self, params):
                return params["rate"].size

    class WaitsHalf(bm.Half):
        of = Waits

        def priors(self, constants):
            return {"rate": pm.Gamma("rate", 2, 2, dims="component")}

        def log_density(self, values, params):
            return pm.logp(pm.Exponential.dist(params["rate"][:, None]), values[:, 0])

    times = np.array([0.1, 0.5, 0.2, 0.31, 0.9, 0.15, 3.1, 1.7, 5.2, 2.4, 0.7, 1.1])
    table = pd.DataFrame(CODES.T, columns=list("abc")).assign(time=times)
    model = bm.Mixture(bm.Product(answers=("categorical", list("abc")), wait=(Waits(), ["time"])), 2)

    def of_component(rows):
        n = rows.sum()
        return of_answers(rows) + gammaln(2 + n) + 2 * np.log(2) - (2 + n) * np.log(2 + times[rows].sum())

    labellings = np.array(list(product([False, True], repeat=12)))
    of_first = np.array([of_component(rows) for rows in labellings])
    exact = logsumexp(of_first + of_first[::-1] + [of_levels(1.0 * rows, 2, 4) for rows in labellings])
    evidence = bm.sample(model, table, draws=2000, random_seed=0).weighing.evidence()
    assert evidence.log_evidence == pytest.approx(exact, abs=4 * evidence.standard_error)
    fit = bm.fit(model, table, random_seed=0)
    assert_allclose(
        fit.params["wait_rate"], fit.memberships.sum(axis=0) / (times @ fit.memberships), rtol=1e-3
    )
