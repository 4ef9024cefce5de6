"""A mixture of measurements beside yes-or-no answers, with the labels summed out.

Given its component, a row's measurements and each of its answers are independent, so their log densities add.

    weights               ~ Dirichlet(4, ..., 4)
    body_mean[k, j]       ~ Normal(0, mean_sd)
    sd[k, j]              ~ LogNormal(log(0.5), sd_log_sd)
    yes[k, j]             ~ Beta(1, 1)
    p(x, y)               = sum over k of weights[k] * product of Normal(x[j]) * product of Bernoulli(y[j])

The priors suit standardised measurements. The variables have the names that bayesmix gives to those of
``Product(body=(Gaussian("diagonal"), ...), answers=("categorical", ...))``. Any other family's term can be added to
the sum in the same way.

Pass the draws to ``bayesmix.from_idata``, which relabels them, before you summarise them.
"""

import numpy as np
import pymc as pm


def build(measurements, answers, n_components, mean_sd=2.0, sd_log_sd=1.0):
    """The model for `measurements` (n_rows, n_measurements) and `answers` (n_rows, n_answers) of 0 and 1."""
    x, y = np.asarray(measurements), np.asarray(answers).astype(int)
    coords = {"component": range(n_components), "measurement": range(x.shape[1]), "answer": range(y.shape[1])}
    with pm.Model(coords=coords | {"level": range(2 * y.shape[1])}) as model:
        weights = pm.Dirichlet("weights", np.full(n_components, 4.0), dims="component")
        mean = pm.Normal("body_mean", 0, mean_sd, dims=("component", "measurement"))
        sd = pm.LogNormal("sd", np.log(0.5), sd_log_sd, dims=("component", "measurement"))
        yes = pm.Beta("yes", 1, 1, dims=("component", "answer"))
        pm.Deterministic("body_covariance", sd**2, dims=("component", "measurement"))
        no_and_yes = pm.math.stack([1 - yes, yes], axis=2).reshape((n_components, -1))
        pm.Deterministic("answers_probabilities", no_and_yes, dims=("component", "level"))
        of_body = pm.logp(pm.Normal.dist(mean, sd), x[:, None]).sum(axis=2)
        of_answers = pm.logp(pm.Bernoulli.dist(yes), y[:, None]).sum(axis=2)
        pm.Potential("x", pm.math.logsumexp(pm.math.log(weights) + of_body + of_answers, axis=1).sum())
    return model


if __name__ == "__main__":
    rng, second = np.random.default_rng(1), np.repeat([[0], [1]], [120, 80], axis=0)
    built = build(rng.normal(second - 0.4, 0.6, (200, 2)), rng.binomial(1, 0.2 + 0.6 * second, (200, 3)), 2)
    idata = pm.sample(model=built, random_seed=1)
    print(idata.posterior["body_mean"].mean("draw"))  # by chain, since each has its own numbering
