"""Terms compose: a family that the package has never seen, times a Gaussian, under every method and mixing."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.em.methods import METHODS
from bayesmix.em.problem import Problem
from bayesmix.em.stepping import is_compiled
from bayesmix.families import interface
from bayesmix.families.compiled import CompiledFamily
from bayesmix.maximising import Outcome, call_maximise
from bayesmix.numerics.compiling import implements
from bayesmix.numerics.flat import flatten, matrix, next_matrix
from bayesmix.parameters import Parameter, Probability

CHANCES = np.array([[0.85, 0.2, 0.75, 0.15], [0.15, 0.8, 0.25, 0.8]])
MEANS = np.array([[0.0, 0.0], [1.8, 1.2]])
ANSWERS, BODY = [0, 2, 3, 5], [1, 4]  # the columns of the two terms are interleaved
SOLVED = int(Outcome.SOLVED)


@implements(interface.call_log_density)
def log_density(rows, params, first, out):
    answers = matrix(rows, 0)
    chances = next_matrix(params, len(out), len(answers))[0]
    for k in range(len(out)):
        for j in range(len(answers)):
            of_yes, of_no = np.log(chances[k, j]), np.log1p(-chances[k, j])
            for i in range(out.shape[1]):
                out[k, i] += of_no + answers[j, first + i] * (of_yes - of_no)
    return True, params[:0]


@implements(interface.call_accumulate)
def accumulate(rows, params, first, memberships, saved, need, statistics):
    answers = matrix(rows, 0)
    for k in range(len(memberships)):
        for j in range(len(answers)):
            for i in range(memberships.shape[1]):
                statistics[k * len(answers) + j] += memberships[k, i] * answers[j, first + i]


@implements(call_maximise)
def maximise(options, statistics, sizes, held, bold, params, state):
    for at in range(params.size):
        params[at] = min(max(statistics[at] / sizes[at * sizes.size // params.size], 1e-9), 1 - 1e-9)
    return SOLVED


class YesOrNo:
    name, kind = "yes_or_no", "categorical"
    parameters = {"chance": Parameter(("item",), Probability())}  # noqa: RUF012

    def guess(self, values):
        return {"chance": values.mean(axis=0, keepdims=True)}

    def simulate(self, params, labels, rng, totals):
        return rng.binomial(1, params["chance"][labels])


class Bernoulli(YesOrNo, CompiledFamily):
    maximise_kernel = maximise

    def evaluator(self, rows):
        return interface.Evaluator(log_density, accumulate, flatten(rows), rows.shape[1], saves=False)

    def statistic_shapes(self, n_columns):
        return {"yeses": (n_columns,)}


class BernoulliInNumpy(YesOrNo, bm.Family):
    def log_density(self, rows, params):
        return np.log(params["chance"]) @ rows + np.log1p(-params["chance"]) @ (1 - rows)

    def statistics(self, rows, memberships, params):
        return {"yeses": memberships @ rows.T}

    def maximise(self, statistics, params):
        return {"chance": (statistics["yeses"] / statistics["size"][:, None]).clip(1e-9, 1 - 1e-9)}


def answers_and_body(answers):
    return bm.Mixture(bm.Product(answer=(answers, ANSWERS), body=("gaussian", BODY)), 2)


def by_scipy(rows, params):
    chances = params["answer_chance"][:, None]
    answers = (rows[:, ANSWERS] * np.log(chances) + (1 - rows[:, ANSWERS]) * np.log1p(-chances)).sum(axis=2)
    body = np.zeros(answers.shape)
    for k, (mean, covariance) in enumerate(zip(params["body_mean"], params["body_covariance"])):
        first = stats.norm(mean[0], np.sqrt(covariance[0, 0])).logpdf(rows[:, BODY[0]])
        both = stats.multivariate_normal(mean, covariance).logpdf(np.nan_to_num(rows[:, BODY]))
        body[k] = np.where(np.isnan(rows[:, BODY[1]]), first, both)
    return answers + body


def table(n_rows=500):
    """Labels that last for 25 rows, so the same rows serve with and without a chain."""
    rng, labels = np.random.default_rng(0), np.arange(n_rows) // 25 % 2
    rows = np.empty((n_rows, 6))
    rows[:, ANSWERS], rows[:, BODY] = rng.binomial(1, CHANCES[labels]), rng.normal(MEANS[labels])
    return rows, labels


def forward_log_likelihood(log_density, fit):
    message = np.log(fit.weights) + log_density[:, 0]
    for of_row in log_density.T[1:]:
        message = logsumexp(message[:, None] + np.log(np.asarray(fit.transitions)), axis=0) + of_row
    return logsumexp(message)


@pytest.mark.parametrize("answers", [Bernoulli(), BernoulliInNumpy()], ids=["kernels", "numpy"])
@pytest.mark.parametrize("ordered", [False, True], ids=["independent", "chain"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_a_bernoulli_term_times_a_gaussian_term(method, ordered, answers):
    rows, labels = table()
    model, data = answers_and_body(answers), bm.Observations(rows, order=ordered or None)
    fit = bm.fit(model, data, method=method, n_init=2, random_seed=0)
    log_density, order = by_scipy(rows, fit.params), np.argsort(fit.params["body_mean"][:, 0])
    if ordered:
        assert fit.log_likelihood == pytest.approx(forward_log_likelihood(log_density, fit), abs=1e-6)
    else:
        expected = logsumexp(log_density, axis=0, b=fit.weights[:, None]).sum()
        assert fit.log_likelihood == pytest.approx(expected, abs=1e-6)
    # Each cluster has 250 rows, so these are four standard errors.
    np.testing.assert_allclose(fit.params["answer_chance"][order], CHANCES, atol=4 * 0.45 / 250**0.5)
    np.testing.assert_allclose(fit.params["body_mean"][order], MEANS, atol=4 / 250**0.5)
    assert adjusted_rand_score(labels, fit.labels) > 0.8
    compiles = isinstance(answers, Bernoulli) and method not in ("sem", "mcem")
    assert is_compiled(Problem(fit.model, fit.table), METHODS[method]) == compiles


def test_em_ends_where_each_terms_textbook_m_step_stays():
    rows = table(3000)[0]  # more than one tile
    fit = bm.fit(answers_and_body(Bernoulli()), rows, n_init=1, random_seed=0)
    memberships = softmax(by_scipy(rows, fit.params) + np.log(fit.weights)[:, None], axis=0)
    means = memberships @ rows / memberships.sum(axis=1, keepdims=True)
    covariances = [np.cov(rows[:, BODY].T, aweights=own, bias=True) for own in memberships]
    np.testing.assert_allclose(fit.params["answer_chance"], means[:, ANSWERS], atol=1e-5)
    np.testing.assert_allclose(fit.params["body_mean"], means[:, BODY], atol=1e-5)
    np.testing.assert_allclose(fit.params["body_covariance"], covariances, atol=1e-5)


def test_a_gap_in_one_term_leaves_the_other_its_whole_row():
    rows = table(3000)[0]
    rows[::7, BODY[1]] = np.nan
    fit = bm.fit(answers_and_body(Bernoulli()), rows, n_init=1, random_seed=0)
    expected = logsumexp(by_scipy(rows, fit.params), axis=0, b=fit.weights[:, None]).sum()
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-6)
