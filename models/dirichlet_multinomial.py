"""A mixture of Dirichlet-multinomial distributions, with the labels summed out.

Each row x holds counts, such as the reads of each taxon in one sample. Its total n is taken as given.

    weights       ~ Dirichlet(4, ..., 4)
    mean[k]       = softmax(log(pooled) + deviation[k]), with deviation[k] ~ Normal(0, tau)
    log(precision[k]) ~ t_3(log(precision_median), 2.5)
    alpha[k]      = precision[k] * mean[k]
    p(x | n)      = sum over k of weights[k] * DirichletMultinomial(x | n, alpha[k])

A row of component k has shares drawn from Dirichlet(alpha[k]), and then n reads drawn from those shares.
The shares integrate out. A zero count is only a small share that no read happened to hit, so it needs no
replacing. As the precision grows, the component becomes a plain multinomial. Each component's shares
are shrunk towards the pooled ones, so a part that it happens to lack does not rule it out for a new row.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm


def build(data, n_components, precision_median=20.0, tau=1.0):
    """The model for `data` of shape (n_rows, n_parts)."""
    x = np.asarray(data).astype(int)
    pooled = (x > 0).sum(axis=0) + 0.5  # a rough profile, in which a part never seen has half a row
    coords = {"component": range(n_components), "part": range(x.shape[1])}
    with pm.Model(coords=coords) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        deviation = pm.ZeroSumNormal("deviation", tau, dims=("component", "part"))
        mean = pm.math.softmax(np.log(pooled) + deviation, axis=1)
        log_precision = pm.StudentT(
            "log_precision", 3, mu=np.log(precision_median), sigma=2.5, dims="component"
        )
        precision = pm.math.exp(log_precision)
        alpha = pm.Deterministic("alpha", precision[:, None] * mean, dims=("component", "part"))
        pm.Mixture("x", weights, pm.DirichletMultinomial.dist(x.sum(axis=1)[:, None], alpha), observed=x)
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    shares = np.vstack([rng.dirichlet([12, 4, 0.5], 120), rng.dirichlet([3, 6, 12], 80)])
    rows = rng.multinomial(rng.integers(20, 200, len(shares)), shares)
    idata = pm.sample(model=build(rows, 2), random_seed=1)
    print(idata.posterior["alpha"].mean("draw"))  # by chain, since each has its own numbering
