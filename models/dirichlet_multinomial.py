"""A mixture of Dirichlet-multinomial distributions, with the labels summed out.

Each row x holds counts, such as the reads of each taxon in one sample. Its total n is taken as given.

    weights       ~ Dirichlet(4, ..., 4)
    mean[k]       ~ Dirichlet(1, ..., 1)
    precision[k]  ~ LogNormal(log(precision_median), 2.5)
    alpha[k]      = precision[k] * mean[k]
    p(x | n)      = sum over k of weights[k] * DirichletMultinomial(x | n, alpha[k])

A row of component k has shares drawn from Dirichlet(alpha[k]), and then n reads drawn from those shares.
The shares integrate out. A zero count is only a small share that no read happened to hit, so it needs no
replacing. As the precision grows, the component becomes a plain multinomial.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm


def build(data, n_components, precision_median=20.0):
    """The model for `data` of shape (n_rows, n_parts)."""
    x = np.asarray(data).astype(int)
    coords = {"component": range(n_components), "part": range(x.shape[1])}
    with pm.Model(coords=coords) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.Dirichlet("mean", np.ones(x.shape[1]), dims=("component", "part"))
        precision = pm.LogNormal("precision", np.log(precision_median), 2.5, dims="component")
        alpha = pm.Deterministic("alpha", precision[:, None] * mean, dims=("component", "part"))
        pm.Mixture("x", weights, pm.DirichletMultinomial.dist(x.sum(axis=1)[:, None], alpha), observed=x)
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    shares = np.vstack([rng.dirichlet([12, 4, 0.5], 120), rng.dirichlet([3, 6, 12], 80)])
    rows = rng.multinomial(rng.integers(20, 200, len(shares)), shares)
    idata = pm.sample(model=build(rows, 2), random_seed=1)
    print(idata.posterior["alpha"].mean("draw"))  # by chain, since each has its own numbering
