"""A mixture of independent negative binomial columns, with the labels summed out.

Each cell is a count of events, whose size matters.

    weights           ~ Dirichlet(4, ..., 4)
    mean[k, j]        ~ LogNormal(log of the mean of column j, 2)
    dispersion[k, j]  ~ LogNormal(log(0.1), 2.5)
    p(x)              = sum over k of weights[k] * product over j of NB(x[j] | mean[k, j], dispersion[k, j])

A count is Poisson about a rate of its own, which is gamma about the mean. The rate integrates out, and leaves a
variance of mean + dispersion * mean ** 2. PyMC's alpha is one over the dispersion.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm


def build(data, n_components):
    """The model for `data` of shape (n_rows, n_columns)."""
    x, dims = np.asarray(data).astype(int), ("component", "event")
    with pm.Model(coords={"component": range(n_components), "event": range(x.shape[1])}) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.LogNormal("mean", np.log(x.mean(axis=0)), 2.0, dims=dims)
        dispersion = pm.LogNormal("dispersion", np.log(0.1), 2.5, dims=dims)
        of_cells = pm.logp(pm.NegativeBinomial.dist(mean, 1 / dispersion), x[:, None])
        pm.Potential("x", pm.math.logsumexp(pm.math.log(weights) + of_cells.sum(axis=2), axis=1).sum())
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    rates = np.repeat([[1, 12], [10, 2]], [120, 80], axis=0) * rng.gamma(3, 1 / 3, (200, 2))
    idata = pm.sample(model=build(rng.poisson(rates), 2), random_seed=1)
    print(idata.posterior["mean"].mean("draw"))  # by chain, since each has its own numbering
