"""A mixture of t distributions on log-ratios, with the labels summed out.

Each row x is a composition of D parts. Its D - 1 isometric log-ratios are z = log(x) @ basis.T, and c and
s are the mean and standard deviation of each of them.

    weights        ~ Dirichlet(4, ..., 4)
    location[k]    ~ t_3(c, 5 s)
    log(sd[k])     ~ t_3(log(s / 2), 1.5)
    R[k]           ~ LKJ(2)
    scale[k]       = diag(sd[k]) R[k] diag(sd[k])
    nu[k]          ~ Gamma(shape 2, rate 0.1)
    p(z)           = sum over k of weights[k] * t(z | nu[k], location[k], scale[k])
    p(x)           = p(z) / (sqrt(D) * product of the parts of x)

The smaller nu is, the heavier the tails. For nu > 2 the covariance is scale * nu / (nu - 2).

The last line is the Jacobian. It does not move the posterior, but it puts the likelihood on the same
scale as a Dirichlet mixture's. `mean` is each component's location as a composition.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data, n_components):
    """The model for `data` of shape (n_rows, n_parts)."""
    x = np.asarray(data, dtype=float)
    x, n_parts = x / x.sum(axis=1, keepdims=True), x.shape[1]
    basis = np.array([[1] * j + [-j] + [0] * (n_parts - j - 1) for j in range(1, n_parts)], dtype=float)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)  # Helmert's contrasts
    z = np.log(x) @ basis.T
    centre, spread, d = z.mean(axis=0), z.std(axis=0), z.shape[1]
    with pm.Model(coords={"component": range(n_components), "axis": range(d)}) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        location = pm.StudentT("location", 3, mu=centre, sigma=5 * spread, dims=("component", "axis"))
        log_sd = pm.StudentT("log_sd", 3, mu=np.log(0.5 * spread), sigma=1.5, dims=("component", "axis"))
        roots = pt.stack([pm.LKJCorr(f"correlation{k}", n=d, eta=2) for k in range(n_components)])
        factor = pt.exp(log_sd)[:, :, None] * roots  # LKJCorr gives Cholesky factors
        pm.Deterministic("scale", factor @ factor.mT)
        pm.Deterministic("mean", pt.special.softmax(location @ basis, axis=1))
        nu = pm.Gamma("nu", alpha=2, beta=0.1, dims="component")
        pm.Mixture("z", weights, pm.MvStudentT.dist(nu, mu=location, chol=factor), observed=z)
        pm.Potential("jacobian", pt.as_tensor(-np.log(x).sum(axis=1) - np.log(n_parts) / 2))
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    rows = np.exp(0.3 * rng.standard_t(4, (200, 3)) + np.repeat([[1, 0, 0], [0, 0, 2]], [120, 80], axis=0))
    idata = pm.sample(model=build(rows, 2), random_seed=1)
    print(idata.posterior["mean"].mean("draw"))  # by chain, since each has its own numbering
