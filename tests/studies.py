"""A study of people, with answers, counts of events and measurements from two groups that are far apart."""

import numpy as np
import pandas as pd
from scipy import stats

import bayesmix as bm

PAIN = pd.CategoricalDtype(["none", "mild", "severe"], ordered=True)
ANSWERS = ["smoker", "pain", "insured", "rating", *(f"q{j}" for j in range(10))]
EVENTS, BODY = ["visits", "falls", "calls", "pills"], ["height", "weight"]
MIXED = bm.Product(body=("gaussian", BODY), answers=("categorical", ANSWERS), n=("poisson", EVENTS))
FAMILIES = {
    "categorical": ("categorical", ANSWERS),
    "poisson": ("poisson", EVENTS),
    "negative_binomial": ("negative_binomial", [f"wide_{name}" for name in EVENTS]),
    "product": (MIXED, [*ANSWERS[:2], *BODY, *EVENTS, *ANSWERS[2:]]),
}


def study(n_rows=200, seed=0, groups=None):
    """The table, and each row's group, of which 0 is the larger. A third is like it in half its columns."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(n_rows) >= 0.6 * n_rows).astype(int) if groups is None else groups

    def side(j):
        return np.where(groups == 2, j % 2, groups)

    def yes(j):
        return rng.random(len(groups)) < np.array([0.04, 0.96])[side(j)]

    columns = {
        "smoker": np.where(yes(0), "yes", "no"),
        "pain": pd.Categorical.from_codes(rng.binomial(2, np.array([0.1, 0.8])[side(1)]), dtype=PAIN),
        "insured": yes(2),
        "rating": np.array([1, 2, 5, 10])[rng.binomial(3, np.array([0.2, 0.8])[side(3)])],
        **{name: yes(j).astype(int) for j, name in enumerate(ANSWERS[4:])},
    }
    for j, name in enumerate(EVENTS):
        means = np.array([[2, 25], [40, 6]][j // 2])[side(j)]
        columns[name], columns[f"wide_{name}"] = rng.poisson(means), rng.negative_binomial(9, 9 / (9 + means))
    for j, name in enumerate(BODY):
        columns[name] = rng.normal(100 + 8 * side(j), 5)
    return pd.DataFrame(columns), groups


def with_gaps(table, share=0.1):
    """All but the first two columns lose a share of their cells, and so do pain and visits."""
    lost = np.random.default_rng(1).random(table.shape) < share
    lost[:, :2] &= table.columns[:2].isin(["pain", "visits"])
    return table.astype({name: "boolean" for name in table.select_dtypes("bool")}).mask(lost)


def scipy_log_densities(name, table, params):
    """(n_components, n_rows), with no code from the package. A gap adds nothing."""
    if name == "product":
        own = {key.split("_", 1)[1]: value for key, value in params.items() if not key.startswith("body")}
        body = np.zeros((2, len(table)))
        for i, row in enumerate(table[BODY].to_numpy()):
            seen = ~np.isnan(row)
            for k in range(2 * seen.any()):
                mean, matrix = params["body_mean"][k][seen], params["body_covariance"][k][seen][:, seen]
                body[k, i] = stats.multivariate_normal.logpdf(row[seen], mean, matrix)
        answers = scipy_log_densities("categorical", table[ANSWERS], own)
        return body + answers + scipy_log_densities("poisson", table[EVENTS], own)
    if name == "categorical":
        return np.log(params["probabilities"]) @ pd.get_dummies(table.astype("category")).to_numpy(float).T
    means = params["mean"][:, None]
    if name == "poisson":
        return np.nansum(stats.poisson.logpmf(table.to_numpy(float), means), axis=2)
    sizes = 1 / params["dispersion"][:, None]
    return np.nansum(stats.nbinom.logpmf(table.to_numpy(float), sizes, sizes / (sizes + means)), axis=2)
