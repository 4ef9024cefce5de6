"""Simulation-based calibration of `sample`, and proof that the check can fail.

Parameters are drawn from the prior by NumPy alone, and the likelihoods come from SciPy. The rank of the
truth among the posterior draws of any quantity must then be uniform.
"""

import sys
import warnings

import joblib
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import bayesmix as bm

REPLICATES, ROWS, RANKS, BINS, LEVEL = 200, 80, 100, 10, 0.01


class DirichletCase:
    model = bm.Mixture(bm.Dirichlet(mean_concentration=4, precision_median=30, precision_log_sd=0.5), 2)

    def prior(self, rng):
        return {"alpha": rng.lognormal(np.log(30), 0.5, (2, 1)) * rng.dirichlet([4, 4, 4], 2)}

    def components(self, p):
        return [stats.dirichlet(alpha) for alpha in p["alpha"]]

    def log_density(self, component, rows):
        return component.logpdf(rows.T)

    def quantities(self, p):
        precision = p["alpha"].sum(axis=1)
        return {
            "mean of first part": p["weights"] @ (p["alpha"][:, 0] / precision),
            "mean log precision": p["weights"] @ np.log(precision),
            "distance between means": np.linalg.norm(np.diff(p["alpha"] / precision[:, None], axis=0)),
        }


class StudentCase:
    model = bm.Mixture(bm.StudentT(centre=0, spread=1, mean_sd=1.5, sd_log_sd=0.4), 2)

    def prior(self, rng):
        sd, r = rng.lognormal(np.log(0.5), 0.4, (2, 2)), 2 * rng.beta(2, 2, 2) - 1  # LKJ(2) in two dimensions
        scale = np.array([np.outer(s, s) * [[1, c], [c, 1]] for s, c in zip(sd, r)])
        return {"mean": rng.normal(0, 1.5, (2, 2)), "scale": scale, "nu": rng.gamma(2, 10, 2)}

    def components(self, p):
        return [stats.multivariate_t(*own) for own in zip(p["mean"], p["scale"], p["nu"])]

    def log_density(self, component, rows):
        return component.logpdf(rows)

    def quantities(self, p):
        return {
            "mean of first column": p["weights"] @ p["mean"][:, 0],
            "mean log determinant": p["weights"] @ np.linalg.slogdet(p["scale"])[1],
            "mean log nu": p["weights"] @ np.log(p["nu"]),
        }


def ranks(case, copies, number):
    rng = np.random.default_rng([2026, number])
    truth = case.prior(rng) | {"weights": rng.dirichlet([4, 4])}
    sizes = rng.multinomial(ROWS, truth["weights"])
    rows = np.vstack([own.rvs(n, random_state=rng) for own, n in zip(case.components(truth), sizes) if n])

    def measure(p):
        joint = [case.log_density(own, rows) + np.log(w) for own, w in zip(case.components(p), p["weights"])]
        shared = {"log-likelihood": logsumexp(joint, axis=0).sum(), "largest weight": p["weights"].max()}
        return pd.Series(shared | case.quantities(p))

    with warnings.catch_warnings(action="ignore"):  # every replicate counts, whatever its verdict
        fit = bm.sample(case.model, np.tile(rows, (copies, 1)), draws=500, workers=1, random_seed=rng)
    flat = {
        name: np.concatenate(value.values)[::20][: RANKS - 1] for name, value in fit.idata.posterior.items()
    }
    drawn = pd.DataFrame([measure(dict(zip(flat, values))) for values in zip(*flat.values())])
    return (drawn < measure(truth)).sum()


def p_values(case, copies, replicates):
    found = joblib.Parallel(-1)(joblib.delayed(ranks)(case, copies, i) for i in range(replicates))
    binned = pd.DataFrame(found) * BINS // RANKS
    return binned.apply(lambda own: stats.chisquare(np.bincount(own, minlength=BINS)).pvalue)


def main():
    as_expected = True
    for case in (DirichletCase(), StudentCase()):
        for title, copies in (("right likelihood", 1), ("wrong likelihood: each row counted twice", 2)):
            p = p_values(case, copies, REPLICATES // copies)
            passed = p.min() > LEVEL / len(p)
            as_expected &= passed == (copies == 1)
            print(f"\n{case.model.family.name}, {title}, {REPLICATES // copies} replicates:", end=" ")
            print("uniform" if passed else "NOT uniform", p.to_string(float_format="{:.2g}".format), sep="\n")
    sys.exit(not as_expected)


if __name__ == "__main__":
    main()
