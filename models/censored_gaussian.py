"""A mixture of Gaussians for a table with missing cells and values under a detection limit.

The columns are independent within a component, so a row's likelihood is a product over its cells:

    a measured cell   contributes its density,               Normal(x | mean[k], sd[k])
    a censored cell   its probability of lying under L,      Phi((L - mean[k]) / sd[k])
    a missing cell    nothing, since its density integrates to one

    weights      ~ Dirichlet(4, ..., 4)
    mean[k]      ~ t_3(c, 5 s)
    log(sd[k])   ~ t_3(log(s / 2), 1.5)
    p(row)       = sum over k of weights[k] * the product of those contributions

Here c and s are the mean and standard deviation of each column's measured cells. Putting a number in place of
each non-detect would instead pile those rows onto one value, and the mixture would make a cluster of them.

Pass the draws to ``bayesmix.from_idata``, with ``Gaussian(matrix="diagonal")``, to relabel them.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data, limits, n_components):
    """`data` (n_rows, n_columns) is NaN in its gaps. `limits` has a number only for each censored cell."""
    x, limits = np.asarray(data, dtype=float), np.asarray(limits, dtype=float)
    measured, censored = ~np.isnan(x), ~np.isnan(limits)
    centre, spread = np.nanmean(x, axis=0), np.nanstd(x, axis=0)
    # The centre only keeps NaN out of the graph.
    at = np.where(measured, x, np.where(censored, limits, centre))
    with pm.Model(coords={"component": range(n_components), "axis": range(x.shape[1])}) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.StudentT("mean", 3, mu=centre, sigma=5 * spread, dims=("component", "axis"))
        log_sd = pm.StudentT("log_sd", 3, mu=np.log(0.5 * spread), sigma=1.5, dims=("component", "axis"))
        pm.Deterministic("covariance", pt.exp(2 * log_sd), dims=("component", "axis"))
        cell = pm.Normal.dist(mean[:, None], pt.exp(log_sd)[:, None])
        by_cell = measured * pm.logp(cell, at) + censored * pm.logcdf(cell, at)
        pm.Potential("x", pt.logsumexp(pt.log(weights)[:, None] + by_cell.sum(axis=2), axis=0))
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(200, 2)) + np.repeat([[1, 1], [6, 4]], [120, 80], axis=0)
    under = rows < 0.5
    built = build(np.where(under, np.nan, rows), np.where(under, 0.5, np.nan), 2)
    print(pm.sample(model=built, random_seed=1).posterior["mean"].mean("draw"))  # by chain
