"""Known mixtures of every family, their densities by SciPy, and fits that several tests share."""

import os
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytensor
import pytest
from pytensor.compile.mode import Mode
from scipy import linalg, stats
from scipy.special import logsumexp

import bayesmix as bm
from bayesmix.model.estimate import Estimate

ROOT = Path(__file__).parents[1]
UNCOMPILED = Mode(linker="py", optimizer=None)
pytensor.config.cxx = ""  # or even that mode would compile the inside of a softmax
DIRICHLET = bm.Mixture("dirichlet", 2)

WEIGHTS = np.array([0.6, 0.4])
_MATRICES = np.array([[[1.0, 0.5], [0.5, 0.8]], [[0.6, -0.2], [-0.2, 1.1]]])
_ALPHA, _NU = np.array([[12.0, 5, 3], [2, 6, 14]]), np.array([4.0, 9.0])
_MEANS, _CENTRES = np.array([[0.0, 1], [7, -4]]), np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
TRUTH = {
    "dirichlet": {"alpha": _ALPHA},
    "dirichlet_multinomial": {"alpha": _ALPHA},
    "gaussian": {"mean": _MEANS, "covariance": _MATRICES},
    "student_t": {"mean": _MEANS, "scale": _MATRICES, "nu": _NU},
    "logistic_normal": {"mean": _CENTRES, "covariance": _MATRICES / 10},
    "logistic_t": {"mean": _CENTRES, "scale": _MATRICES / 10, "nu": _NU},
}
# A family's tests go to one worker, so that its shared fits are made once.
EVERY_FAMILY = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in TRUTH]


def truth_of_width(name, width):
    """Two components of `width` columns."""
    rng, d = np.random.default_rng(width), width - ("logistic" in name)
    shares = np.array([np.linspace(1, 3, width), np.linspace(3, 1, width)]) ** 2
    matrices = stats.wishart(3 * d, np.eye(d) / (3 * d)).rvs(2, random_state=rng)
    if name.startswith("dirichlet"):
        return {"alpha": 2 * shares}
    means = shares / shares.sum(axis=1, keepdims=True) if "logistic" in name else 2 * shares
    names = ("mean", "scale", "nu") if name.endswith("_t") else ("mean", "covariance")
    return dict(zip(names, (means, matrices / (10 if "logistic" in name else 1), _NU)))


def simulated(name, n_rows=300, seed=0, width=None):
    totals = np.random.default_rng(seed).integers(20, 200, n_rows)
    truth = TRUTH[name] if width is None else truth_of_width(name, width)
    data, labels = bm.Mixture(name, 2).simulate(
        truth | {"weights": WEIGHTS}, n_rows, totals=totals, return_labels=True, random_seed=seed
    )
    if width and name in ("dirichlet", "logistic_normal", "logistic_t"):
        # So that it is not closed.
        data = data.mul(np.random.default_rng(seed).uniform(50, 150, n_rows), axis=0)
    return data.set_axis(list("abcdefghij")[: data.shape[1]], axis=1), labels


def with_gaps(name, n_rows):
    """Five columns, of which the first two are censored and a tenth of the rest is missing; and the truth."""
    data = simulated(name, n_rows, width=5)[0]
    limits = data[["a", "b"]].quantile(0.25)
    data[["a", "b"]] = data[["a", "b"]].where(data[["a", "b"]] >= limits, 0)
    data[["d", "e"]] = data[["d", "e"]].mask(np.random.default_rng(1).random((n_rows, 2)) < 0.1)
    return bm.Observations(data, detection_limits=limits.to_dict()), truth_of_width(name, 5)


def scipy_log_density(name, x, params):
    """Log densities (n_components, n_rows), with no code from the package."""
    x = np.asarray(x)
    if name == "dirichlet":
        return np.array([stats.dirichlet(a).logpdf(x.T) for a in params["alpha"]])
    if name == "dirichlet_multinomial":
        return np.array([stats.dirichlet_multinomial(a, x.sum(axis=1)).logpmf(x) for a in params["alpha"]])
    means, jacobian = params["mean"], 0
    if name.startswith("logistic"):
        basis, jacobian = linalg.helmert(x.shape[1]), -np.log(x).sum(axis=1) - np.log(x.shape[1]) / 2
        x, means = np.log(x) @ basis.T, np.log(means) @ basis.T
    matrices = params.get("covariance", params.get("scale"))
    matrices = [np.diag(diagonal) for diagonal in matrices] if matrices.ndim == 2 else matrices
    nus = params.get("nu", np.full(len(means), np.inf))
    return jacobian + np.array(
        [stats.multivariate_t(*params).logpdf(x) for params in zip(means, matrices, nus)]
    )


def scipy_pointwise(name, x, weights, params):
    return logsumexp(scipy_log_density(name, x, params) + np.log(weights)[:, None], axis=0)


def textbook(name):
    return runpy.run_path(ROOT / "models" / f"{name}.py")["build"]


@cache
def point_fit(name):
    return bm.fit(bm.Mixture(name, 2), simulated(name)[0], random_seed=0)


@cache
def posterior(name):
    return bm.sample(bm.Mixture(name, 2), simulated(name)[0], random_seed=0)


def estimate_of(params):
    """From the weights, if there are any, and a family's parameters in one dict."""
    of_mixing = {name: params[name] for name in ("weights", "coefficients") if name in params}
    return Estimate(of_mixing, {name: value for name, value in params.items() if name not in of_mixing})


def unpacked(declared, vector, like, reference):
    """The inverse of `packed`. The shapes, and whatever is not estimated, come from `like`."""
    params, start = dict(like), 0
    for name, parameter in declared.items():
        if parameter.estimated:
            free = vector[start : start + like[name].size].reshape(like[name].shape)
            params[name], start = parameter.constraint.from_free(free, name, reference), start + free.size
    return params


def run_python(program, folder, **environment):
    (folder / "script.py").write_text(program)
    command, environment = [sys.executable, "script.py"], os.environ | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
