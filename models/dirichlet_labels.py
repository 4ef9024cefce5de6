"""The Dirichlet mixture as it is usually told: with a label for each row.

    weights       ~ Dirichlet(4, ..., 4)
    mean[k]       ~ Dirichlet(1, ..., 1)
    log(precision[k]) ~ t_3(log(precision_median), 2.5)
    alpha[k]      = precision[k] * mean[k]
    labels[i]     ~ Categorical(weights)
    x[i]          ~ Dirichlet(alpha[labels[i]])

Summing this density over all labellings gives the model in ``dirichlet.py``, so the two have the same
posterior for the weights and alpha. Here PyMC alternates NUTS with a Gibbs step for each label. That is
far slower, and it mixes badly where components overlap: the labels hold the parameters in place, and
the parameters hold the labels.
"""

import numpy as np
import pymc as pm


def build(data, n_components, precision_median=20.0):
    """The model for `data` of shape (n_rows, n_parts)."""
    x = np.asarray(data, dtype=float)
    x = x / x.sum(axis=1, keepdims=True)
    coords = {"component": range(n_components), "part": range(x.shape[1]), "row": range(len(x))}
    with pm.Model(coords=coords) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.Dirichlet("mean", np.ones(x.shape[1]), dims=("component", "part"))
        log_precision = pm.StudentT(
            "log_precision", 3, mu=np.log(precision_median), sigma=2.5, dims="component"
        )
        precision = pm.math.exp(log_precision)
        alpha = pm.Deterministic("alpha", precision[:, None] * mean, dims=("component", "part"))
        labels = pm.Categorical("labels", weights, dims="row")
        pm.Dirichlet("x", alpha[labels], observed=x)
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    rows = np.vstack([rng.dirichlet([12, 4, 4], 30), rng.dirichlet([3, 6, 12], 20)])
    idata = pm.sample(500, tune=500, model=build(rows, 2), random_seed=1)
    print(idata.posterior["alpha"].mean("draw"))  # by chain, since each has its own numbering
    print(idata.posterior["labels"].values[:, -1])
