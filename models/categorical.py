"""The latent class model: a mixture of independent categorical columns, with the labels summed out.

Each cell is its level's position in its column, from 0, or NaN if there is no answer.

    weights             ~ Dirichlet(4, ..., 4)
    probabilities[k, j] ~ Dirichlet(1, ..., 1), over the levels of column j
    p(x)                = sum over k of weights[k] * product over j of probabilities[k, j, x[j]]

Within a class, one answer says nothing of another. So the columns are associated only because the classes differ,
and a missing answer simply drops out of the product. The columns may differ in their numbers of levels, so their
probabilities are recorded end to end.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm


def build(data, n_components, concentration=1.0):
    """The model for `data` of shape (n_rows, n_columns)."""
    x = np.asarray(data, float)
    n_levels = np.nanmax(x, axis=0).astype(int) + 1
    # A 1 for each level that a row has. A missing answer has none.
    answers = np.hstack([column[:, None] == np.arange(n) for column, n in zip(x.T, n_levels)])
    coords = {"component": range(n_components), "level": range(n_levels.sum())}
    with pm.Model(coords=coords | {f"level_{j}": range(n) for j, n in enumerate(n_levels)}) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        by_column = [
            pm.Dirichlet(f"column_{j}", np.full(n, concentration), dims=("component", f"level_{j}"))
            for j, n in enumerate(n_levels)
        ]
        probabilities = pm.Deterministic(
            "probabilities", pm.math.concatenate(by_column, axis=1), dims=("component", "level")
        )
        joint = pm.math.log(weights) + answers @ pm.math.log(probabilities).T
        pm.Potential("x", pm.math.logsumexp(joint, axis=1).sum())
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    chances = np.repeat([[0.9, 0.8, 0.7, 0.2], [0.2, 0.1, 0.3, 0.8]], [120, 80], axis=0)
    idata = pm.sample(model=build(rng.binomial(1, chances), 2), random_seed=1)
    print(idata.posterior["probabilities"].mean("draw"))  # by chain, since each has its own numbering
