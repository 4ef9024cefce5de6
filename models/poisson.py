"""A mixture of independent Poisson columns, with the labels summed out.

Each cell is a count of events, whose size matters.

    weights     ~ Dirichlet(4, ..., 4)
    mean[k, j]  ~ LogNormal(log of the mean of column j, 2)
    p(x)        = sum over k of weights[k] * product over j of Poisson(x[j] | mean[k, j])

A Poisson's variance is its mean. So counts that vary more than that need several components, even if they come from
one population: compare negative_binomial.py.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm


def build(data, n_components):
    """The model for `data` of shape (n_rows, n_columns)."""
    x = np.asarray(data).astype(int)
    with pm.Model(coords={"component": range(n_components), "event": range(x.shape[1])}) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.LogNormal("mean", np.log(x.mean(axis=0)), 2.0, dims=("component", "event"))
        # pm.Mixture would give each cell a label of its own, and here a row has one.
        of_cells = pm.logp(pm.Poisson.dist(mean), x[:, None])
        pm.Potential("x", pm.math.logsumexp(pm.math.log(weights) + of_cells.sum(axis=2), axis=1).sum())
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    idata = pm.sample(
        model=build(rng.poisson(np.repeat([[1, 6], [5, 2]], [120, 80], axis=0)), 2), random_seed=1
    )
    print(idata.posterior["mean"].mean("draw"))  # by chain, since each has its own numbering
