"""A mixture of Dirichlet distributions, with the labels summed out.

Each row x is a composition: positive parts that sum to one.

    weights       ~ Dirichlet(4, ..., 4)
    mean[k]       ~ Dirichlet(1, ..., 1)
    log(precision[k]) ~ t_3(log(precision_median), 2.5)
    alpha[k]      = precision[k] * mean[k]
    p(x)          = sum over k of weights[k] * Dirichlet(x | alpha[k])

NUTS cannot move a discrete label, so the sum over k replaces it. The mean and the precision are nearly
independent in the posterior, which the parts of alpha are not, and so are easier to sample.

Numbering the components differently changes nothing, so the chains will not agree on their numbers.
Pass the draws to ``bayesmix.from_idata`` before you summarise them.
"""

import numpy as np
import pymc as pm


def build(data, n_components, precision_median=20.0):
    """The model for `data` of shape (n_rows, n_parts)."""
    x = np.asarray(data, dtype=float)
    x = x / x.sum(axis=1, keepdims=True)  # PyMC does not check that a row sums to one
    coords = {"component": range(n_components), "part": range(x.shape[1])}
    with pm.Model(coords=coords) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.Dirichlet("mean", np.ones(x.shape[1]), dims=("component", "part"))
        log_precision = pm.StudentT(
            "log_precision", 3, mu=np.log(precision_median), sigma=2.5, dims="component"
        )
        precision = pm.math.exp(log_precision)
        alpha = pm.Deterministic("alpha", precision[:, None] * mean, dims=("component", "part"))
        pm.Mixture("x", weights, pm.Dirichlet.dist(alpha), observed=x)
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    rows = np.vstack([rng.dirichlet([12, 4, 4], 120), rng.dirichlet([3, 6, 12], 80)])
    idata = pm.sample(model=build(rows, 2), random_seed=1)
    print(idata.posterior["alpha"].mean("draw"))  # by chain, since each has its own numbering
