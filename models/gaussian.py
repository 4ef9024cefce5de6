"""A mixture of Gaussians, with the labels summed out.

Each row x holds measurements, and c and s are the mean and standard deviation of each column, so that
the priors do not depend on the units.

    weights        ~ Dirichlet(4, ..., 4)
    mean[k]        ~ t_3(c, 5 s)
    log(sd[k])     ~ t_3(log(s / 2), 1.5)
    R[k]           ~ LKJ(2)
    covariance[k]  = diag(sd[k]) R[k] diag(sd[k])
    p(x)           = sum over k of weights[k] * Normal(x | mean[k], covariance[k])

The heavy tails of the t priors let a few rows outweigh them, so a small group can lie far away or be tight.
The likelihood grows without limit as a component narrows onto one row, but that spike has next to no mass.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data, n_components):
    """The model for `data` of shape (n_rows, n_columns)."""
    x = np.asarray(data, dtype=float)
    centre, spread, d = x.mean(axis=0), x.std(axis=0), x.shape[1]
    with pm.Model(coords={"component": range(n_components), "axis": range(d)}) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.StudentT("mean", 3, mu=centre, sigma=5 * spread, dims=("component", "axis"))
        log_sd = pm.StudentT("log_sd", 3, mu=np.log(0.5 * spread), sigma=1.5, dims=("component", "axis"))
        roots = pt.stack([pm.LKJCorr(f"correlation{k}", n=d, eta=2) for k in range(n_components)])
        factor = pt.exp(log_sd)[:, :, None] * roots  # LKJCorr gives Cholesky factors
        pm.Deterministic("covariance", factor @ factor.mT)
        pm.Mixture("x", weights, pm.MvNormal.dist(mean, chol=factor), observed=x)
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(200, 2)) + np.repeat([[0, 0], [6, 4]], [120, 80], axis=0)
    idata = pm.sample(model=build(rows, 2), random_seed=1)
    print(idata.posterior["mean"].mean("draw"))  # by chain, since each has its own numbering
