"""Simulation-based calibration of `sample`, and proof that the check can fail. Name cases to run only those.

Parameters are drawn from the prior by NumPy alone, and the likelihoods come from SciPy. The rank of the
truth among the posterior draws of any quantity must then be uniform.
"""

import json
import sys
import warnings
from functools import partial

import joblib
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesmix as bm

from .evidence import EXACT, exact_model, prior_matrices

ROWS, RANKS, BINS, LEVEL = 80, 100, 10, 0.01
SHORT = {"draws": 500, "tune": 300, "chains": 2, "workers": 1}


class Case:
    """Two components with constant weights, and rows that are seen whole."""

    replicates = 100

    def mixing_prior(self, rng):
        return {"weights": rng.dirichlet([4, 4])}

    def row_weights(self, p):
        return np.tile(p["weights"], (ROWS, 1))

    def observed(self, rows):
        return bm.Observations(rows)

    def log_density(self, component, rows):
        return component.logpdf(rows)

    def in_first(self, p, rng):
        """Whether each row (ROWS, 1) is of the first component."""
        return rng.random((ROWS, 1)) < self.row_weights(p)[:, :1]

    def log_likelihood(self, p, densities, whole):
        return logsumexp(densities, b=self.row_weights(p), axis=1)[whole].sum()


class DirichletCase(Case):
    model = bm.Mixture(bm.Dirichlet(mean_concentration=4, precision_median=30, precision_log_sd=0.5), 2)
    replicates = 200

    def prior(self, rng):
        return {"alpha": rng.lognormal(np.log(30), 0.5, (2, 1)) * rng.dirichlet([4, 4, 4], 2)}

    def components(self, p):
        return [stats.dirichlet(alpha) for alpha in p["alpha"]]

    def log_density(self, component, rows):
        return component.logpdf(rows.T)

    def quantities(self, p, weights):
        precision = p["alpha"].sum(axis=1)
        return {
            "mean of first part": weights @ (p["alpha"][:, 0] / precision),
            "mean log precision": weights @ np.log(precision),
            "distance between means": np.linalg.norm(np.diff(p["alpha"] / precision[:, None], axis=0)),
        }


class NamedCase(DirichletCase):
    """The components' priors differ, so each one's own parameters can be ranked."""

    concentrations, medians = [[6, 3, 3], [3, 4, 5]], [20, 40]
    family = bm.Dirichlet(mean_concentration=concentrations, precision_median=medians, precision_log_sd=0.5)
    model, replicates = bm.Mixture(family, 2, [6, 3], names=["first", "second"]), 100

    def mixing_prior(self, rng):
        return {"weights": rng.dirichlet([6, 3])}

    def prior(self, rng):
        means = np.array([rng.dirichlet(concentration) for concentration in self.concentrations])
        return {"alpha": rng.lognormal(np.log(self.medians), 0.5)[:, None] * means}

    def quantities(self, p, weights):
        return {
            "first weight": weights[0],
            "first alpha": p["alpha"][0, 0],
            "second precision": p["alpha"][1].sum(),
        }


class CovariateCase(DirichletCase):
    replicates, depth = 100, stats.zscore(np.arange(ROWS))

    def mixing_prior(self, rng):
        effects = rng.normal(0, 2.5, (2, 2))
        return {"coefficients": effects - effects.mean(axis=0)}

    def row_weights(self, p):
        return softmax(p["coefficients"][:, 0] + self.depth[:, None] * p["coefficients"][:, 1], axis=1)

    def observed(self, rows):
        return bm.Observations(rows, covariates=pd.DataFrame({"depth": self.depth}))

    def quantities(self, p, weights):
        trend = p["coefficients"][:, 1] @ (p["alpha"][:, 0] / p["alpha"].sum(axis=1))
        return super().quantities(p, weights) | {"effect of depth on first part": trend}


class SequenceCase(DirichletCase):
    """Labels persist over uneven steps, whose median is 1."""

    replicates, steps = 100, np.resize([1, 0.5, 1, 3], ROWS - 1)

    def mixing_prior(self, rng):
        return super().mixing_prior(rng) | {"persistence": np.full(2, rng.random())}

    def observed(self, rows):
        return bm.Observations(rows, order=np.cumsum([0, *self.steps]))

    def in_first(self, p, rng):
        labels = super().in_first(p, rng)
        for i in np.flatnonzero(rng.random(ROWS - 1) < p["persistence"][0] ** self.steps):
            labels[i + 1] = labels[i]
        return labels

    def log_likelihood(self, p, densities, whole):
        joint = np.log(p["weights"]) + densities[0]
        for kept, row in zip(p["persistence"][0] ** self.steps, densities[1:]):
            joint = logsumexp(joint[:, None], b=kept * np.eye(2) + (1 - kept) * p["weights"], axis=0) + row
        return logsumexp(joint)

    def quantities(self, p, weights):
        return super().quantities(p, weights) | {"persistence": p["persistence"][0]}


class TimeScalesCase(SequenceCase):
    """Every third step is 300 times the median, so the persistence is uniform over 1, 10 or 100 steps."""

    steps = np.resize([1, 300, 1], ROWS - 1)

    def mixing_prior(self, rng):
        persistence = rng.random() ** (1 / rng.choice([1, 10, 100]))
        return super().mixing_prior(rng) | {"persistence": np.full(2, persistence)}


class StudentCase(Case):
    model = bm.Mixture(bm.StudentT(centre=0, spread=1, mean_sd=1.5, sd_log_sd=0.4), 2)

    def prior(self, rng):
        scale = prior_matrices(self.model.family, 2, 1, rng)[0]
        return {"mean": rng.normal(0, 1.5, (2, 2)), "scale": scale, "nu": rng.gamma(2, 10, 2)}

    def components(self, p):
        return [stats.multivariate_t(*params) for params in zip(p["mean"], p["scale"], p["nu"])]

    def quantities(self, p, weights):
        return {
            "mean of first column": weights @ p["mean"][:, 0],
            "mean log determinant": weights @ np.linalg.slogdet(p["scale"])[1],
            "mean log nu": weights @ np.log(p["nu"]),
        }


class OrientationCase(Case):
    model = bm.Mixture(bm.Gaussian("VVE", centre=0, spread=1, mean_sd=1.5, sd_log_sd=0.4), 2)

    def prior(self, rng):
        return {
            "mean": rng.normal(0, 1.5, (2, 2)),
            "covariance": prior_matrices(self.model.family, 2, 1, rng)[0],
        }

    def components(self, p):
        return [stats.multivariate_normal(*params) for params in zip(p["mean"], p["covariance"])]

    def quantities(self, p, weights):
        return {
            "mean of first column": weights @ p["mean"][:, 0],
            "mean log determinant": weights @ np.linalg.slogdet(p["covariance"])[1],
            "mean covariance": weights @ p["covariance"][:, 0, 1],
        }


class CensoredCase(OrientationCase):
    """The first column has a detection limit in every other row, which hides a quarter of it on average."""

    model = bm.Mixture(bm.Gaussian(centre=0, spread=1, mean_sd=1.5, sd_log_sd=0.4), 2)

    def observed(self, rows):
        table = pd.DataFrame(rows).astype(object)
        table.loc[(rows[:, 0] < 0.1) & (np.arange(ROWS) % 2 == 0), 0] = "<0.1"
        return bm.Observations(table)


class Columns:
    """Independent columns, each from a SciPy distribution of one variable."""

    def __init__(self, *columns):
        self.columns = columns

    def rvs(self, n_rows, random_state):
        return np.column_stack(
            [column.rvs(size=n_rows, random_state=random_state) for column in self.columns]
        )

    def logpdf(self, rows):
        each = (getattr(column, "logpmf", None) or column.logpdf for column in self.columns)
        return sum(log_density(cells) for log_density, cells in zip(each, rows.T))


class Levels:
    """A categorical column. It is far quicker to make than SciPy's."""

    def __init__(self, probabilities):
        self.probabilities = probabilities

    def rvs(self, size, random_state):
        return random_state.choice(len(self.probabilities), size, p=self.probabilities)

    def logpmf(self, cells):
        return np.log(self.probabilities[cells.astype(int)])


class CategoricalCase(Case):
    """Five columns of two to four levels. One more row has each level, so that none is lost, and counts for nothing."""

    model, n_levels = bm.Mixture("categorical", 2), (2, 3, 2, 4, 2)

    def prior(self, rng):
        return {"probabilities": np.hstack([rng.dirichlet(np.ones(n), 2) for n in self.n_levels])}

    def components(self, p):
        ends = np.cumsum(self.n_levels)[:-1]
        return [Columns(*map(Levels, np.split(own, ends))) for own in p["probabilities"]]

    def observed(self, rows):
        every_level = np.arange(4)[:, None] % self.n_levels
        return bm.Observations(np.vstack([rows, every_level]), frequencies=np.repeat([1, 0], [len(rows), 4]))

    def quantities(self, p, weights):
        chances = p["probabilities"]
        return {
            "share of a middle level": weights @ chances[:, 3],
            "mean log of a last level": weights @ np.log(chances[:, 10]),
            "distance between classes": np.linalg.norm(np.diff(chances, axis=0)),
        }


class PoissonCase(Case):
    model, replicates = bm.Mixture(bm.Poisson(mean_median=4, mean_log_sd=0.8), 2), 400

    def prior(self, rng):
        return {"mean": rng.lognormal(np.log(4), 0.8, (2, 2))}

    def components(self, p):
        return [Columns(*map(stats.poisson, means)) for means in p["mean"]]

    def quantities(self, p, weights):
        return {
            "mean of first column": weights @ p["mean"][:, 0],
            "distance between means": np.linalg.norm(np.diff(np.log(p["mean"]), axis=0)),
        }


class NegativeBinomialCase(PoissonCase):
    family = bm.NegativeBinomial(mean_median=4, mean_log_sd=0.8, dispersion_median=0.2, dispersion_log_sd=1)
    model = bm.Mixture(family, 2)

    def prior(self, rng):
        return super().prior(rng) | {"dispersion": rng.lognormal(np.log(0.2), 1, (2, 2))}

    def components(self, p):
        sizes, chances = 1 / p["dispersion"], 1 / (1 + p["mean"] * p["dispersion"])
        return [Columns(*map(stats.nbinom, *own)) for own in zip(sizes, chances)]

    def quantities(self, p, weights):
        return super().quantities(p, weights) | {
            "mean log dispersion": weights @ np.log(p["dispersion"][:, 0])
        }


class ProductCase(Case):
    """A measurement, a count and an answer."""

    body = bm.Gaussian("diagonal", centre=0, spread=1, mean_sd=1.5, sd_log_sd=0.4)
    model = bm.Mixture(
        bm.Product(x=(body, [0]), n=(PoissonCase.model.family, [1]), a=("categorical", [2])), 2
    )

    def prior(self, rng):
        return {
            "x_mean": rng.normal(0, 1.5, (2, 1)),
            "x_covariance": rng.lognormal(np.log(0.5), 0.4, (2, 1)) ** 2,
            "n_mean": rng.lognormal(np.log(4), 0.8, (2, 1)),
            "a_probabilities": rng.dirichlet(np.ones(2), 2),
        }

    def components(self, p):
        params = zip(p["x_mean"][:, 0], p["x_covariance"][:, 0], p["n_mean"][:, 0], p["a_probabilities"])
        return [Columns(stats.norm(m, v**0.5), stats.poisson(n), Levels(a)) for m, v, n, a in params]

    def observed(self, rows):
        both_levels = [[0, 0, 0], [0, 0, 1]]
        return bm.Observations(np.vstack([rows, both_levels]), frequencies=np.repeat([1, 0], [len(rows), 2]))

    def quantities(self, p, weights):
        return {
            "mean measurement": weights @ p["x_mean"][:, 0],
            "mean log variance": weights @ np.log(p["x_covariance"][:, 0]),
            "count by answer": weights @ (p["n_mean"][:, 0] * p["a_probabilities"][:, 1]),
        }


def ranks(case, copies, number):
    rng = np.random.default_rng([2026, number])
    truth = case.prior(rng) | case.mixing_prior(rng)
    either = [component.rvs(ROWS, random_state=rng) for component in case.components(truth)]
    rows = np.where(case.in_first(truth, rng), *either)
    table = case.observed(np.tile(rows, (copies, 1)))
    whole = ~np.isnan(table.values[:ROWS]).any(axis=1)  # a quantity may depend only on what was seen

    def measure(p):
        weights = case.row_weights(p)
        densities = np.column_stack([case.log_density(component, rows) for component in case.components(p)])
        shared = {
            "log-likelihood": case.log_likelihood(p, densities, whole),
            "largest weight": weights.mean(axis=0).max(),
        }
        return pd.Series(shared | case.quantities(p, weights.mean(axis=0)))

    with warnings.catch_warnings(action="ignore"):  # every replicate counts, whatever its verdict
        fit = bm.sample(case.model, table, **SHORT, random_seed=rng)
    flat = {
        name: np.concatenate(draws.values)[::10][: RANKS - 1] for name, draws in fit.idata.posterior.items()
    }
    drawn = pd.DataFrame([measure(dict(zip(flat, values))) for values in zip(*flat.values())])
    return (drawn < measure(truth)).sum()


def uniform_ranks(case, copies=1):
    """Whether the ranks are uniform. With several `copies` of each row the likelihood is wrong."""
    replicates = case.replicates // copies**2
    found = joblib.Parallel(-1)(joblib.delayed(ranks)(case, copies, i) for i in range(replicates))
    binned = pd.DataFrame(found) * BINS // RANKS
    p = binned.apply(lambda bins: stats.chisquare(np.bincount(bins, minlength=BINS)).pvalue)
    print(f"{replicates} replicates", p.to_string(float_format="{:.2g}".format), sep="\n")
    return p.min() > LEVEL / len(p)


def several_modes():
    """Three groups under K = 2: the share of the draws that join two groups must be the modes' known mass."""
    case, errors = json.loads(EXACT.read_text())["three_modes"], []
    for seed in range(10):
        similarity = bm.sample(exact_model(2), case["rows"], random_seed=seed).similarity()
        between = similarity.reshape(3, 60, 3, 60).mean(axis=(1, 3))[np.triu_indices(3, 1)]
        errors.append(abs(between - case["mean_similarity_01_02_12"]).max())
    print(f"over 10 seeds the largest error is {max(errors):.3f}")
    return max(errors) < 0.04


def _size_probabilities(number):
    rng, family = np.random.default_rng([2027, number]), DirichletCase.model.family
    k = rng.integers(1, 4)
    alpha = rng.lognormal(np.log(30), 0.5, (k, 1)) * rng.dirichlet([4, 4, 4], k)
    rows = np.array(
        [rng.dirichlet(component) for component in alpha[rng.choice(k, 20, p=rng.dirichlet([4] * k))]]
    )
    with warnings.catch_warnings(action="ignore"):
        fits = [bm.sample(bm.Mixture(family, n), rows, **SHORT, random_seed=rng) for n in (1, 2, 3)]
    return k, softmax([fit.weighing.evidence().log_evidence for fit in fits])


def sizes(replicates=90):
    """With K drawn from its prior too, each K must be the true one as often as its probabilities say."""
    truth, shares = map(
        np.array, zip(*joblib.Parallel(-1)(map(joblib.delayed(_size_probabilities), range(replicates))))
    )
    hits = truth[:, None] == [1, 2, 3]
    # Each K's count, and the probability given to the truth, which falls short if the probabilities are too bold.
    scores = [hits[:, k] - shares[:, k] for k in range(3)] + [shares[hits] - (shares**2).sum(axis=1)]
    variances = [*(shares * (1 - shares)).T, (shares**3).sum(axis=1) - (shares**2).sum(axis=1) ** 2]
    p = 2 * stats.norm.sf(abs(np.sum(scores, axis=1)) / np.sqrt(np.sum(variances, axis=1)))
    print(
        f"{replicates} tables; true K {hits.sum(axis=0)}, expected {shares.sum(axis=0).round(1)}; p {p.round(3)}"
    )
    return p.min() > LEVEL / len(p)


CHECKS = {
    "dirichlet": partial(uniform_ranks, DirichletCase()),
    "wrong": lambda: not uniform_ranks(DirichletCase(), copies=2),
    "t": partial(uniform_ranks, StudentCase()),
    "censored": partial(uniform_ranks, CensoredCase()),
    "named": partial(uniform_ranks, NamedCase()),
    "covariate": partial(uniform_ranks, CovariateCase()),
    "sequence": partial(uniform_ranks, SequenceCase()),
    "time_scales": partial(uniform_ranks, TimeScalesCase()),
    "orientation": partial(uniform_ranks, OrientationCase()),
    "categorical": partial(uniform_ranks, CategoricalCase()),
    "poisson": partial(uniform_ranks, PoissonCase()),
    "negative_binomial": partial(uniform_ranks, NegativeBinomialCase()),
    "product": partial(uniform_ranks, ProductCase()),
    "modes": several_modes,
    "sizes": sizes,
}

if __name__ == "__main__":
    failed = []
    for name in sys.argv[1:] or CHECKS:
        print(f"\n{name}:", end=" ", flush=True)
        failed += [] if CHECKS[name]() else [name]
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
