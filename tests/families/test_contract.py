"""What every family must do, checked against SciPy, an optimiser and PyMC."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import optimize, stats
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.families.base import as_family
from bayesmix.model.blocks import Block
from bayesmix.model.mixture import checked_table
from bayesmix.parameters import packed
from bayesmix.posterior.pymc.model import Definition
from tests.cases import (
    TRUTH,
    UNCOMPILED,
    WEIGHTS,
    estimate_of,
    scipy_log_density,
    scipy_pointwise,
    simulated,
    textbook,
    unpacked,
)

FAMILIES = [as_family(name) for name in TRUTH]
FAMILIES += [replace(f, matrix=m) for f in FAMILIES if hasattr(f, "matrix") for m in ("tied", "diagonal")]
FAMILIES += [bm.StudentT(nu=4), bm.StudentT(shared_nu=True)]
every_form = pytest.mark.parametrize("family", FAMILIES, ids=repr)


@pytest.fixture(autouse=True)
def _no_c_compiler():
    with pytensor.config.change_flags(cxx=""):
        yield


def e_step(family, x, weights, params):
    return Block(family, bm.Observations(x)).e_step(estimate_of({"weights": weights} | params))


def weighted_sums(family, x, memberships, params):
    return Block(family, bm.Observations(x)).statistics(memberships, estimate_of(params)).family


def truth_of(family):
    params = {name: value.copy() for name, value in TRUTH[family.name].items()}
    for name in {"covariance", "scale"} & set(params):
        if family.matrix == "tied":
            params[name][1] = params[name][0]
        if family.matrix == "diagonal":
            params[name] = params[name].diagonal(axis1=1, axis2=2).copy()
    if getattr(family, "nu", None) or getattr(family, "shared_nu", False):
        params["nu"][:] = 4
    return params


def rows_of(family, n_rows=300):
    return simulated(family.name, n_rows)[0].to_numpy(float)


@every_form
def test_density_is_scipys(family):
    x, params = rows_of(family), truth_of(family)
    ours = family.log_density(family.prepare(x), params)
    np.testing.assert_allclose(ours, scipy_log_density(family.name, x, params), rtol=1e-10, atol=1e-10)


@every_form
def test_simulate_follows_the_density(family):
    # The score has mean zero under the density that it belongs to, in every direction.
    params, n = truth_of(family), 20_000
    x, labels = bm.Mixture(family, 2).simulate(params, n, totals=60, return_labels=True, random_seed=1)
    rows, reference = family.prepare(x.to_numpy(float)), family.guess(x.to_numpy(float))
    centre = packed(family.parameters, params, reference)

    def own_density(vector):
        moved = unpacked(family.parameters, vector, params, reference)
        return family.log_density(rows, moved)[labels, np.arange(n)]

    for step in 1e-5 * np.eye(len(centre)):
        score = own_density(centre + step) - own_density(centre - step)
        assert abs(score.mean()) <= 4.5 * stats.sem(score)


@every_form
def test_statistics_add_across_blocks(family):
    x, params = rows_of(family), truth_of(family)
    memberships = np.random.default_rng(0).dirichlet([1, 1], len(x)).T
    whole = weighted_sums(family, x, memberships, params)
    parts = [
        weighted_sums(family, x[a:b], memberships[:, a:b], params) for a, b in pairwise([0, 1, 77, len(x)])
    ]
    for name, value in whole.items():
        np.testing.assert_allclose(sum(part[name] for part in parts), value, rtol=1e-10, atol=1e-9)


def free_coordinates(family, like):
    """Parameters from an unconstrained vector that respects the family's ties; zero gives `like`."""

    def build(vector):
        steps, params = iter(vector), {}

        def take(shape):
            return np.reshape([next(steps) for _ in range(int(np.prod(shape)))], shape)

        for name, value in like.items():
            if name == "mean":
                step = take(value.shape)
                params[name] = (
                    value + step if family.kind == "continuous" else softmax(np.log(value) + step, 1)
                )
            elif name == "nu":
                params[name] = value * np.exp(0 if family.nu else take(1 if family.shared_nu else 2))
            elif value.ndim == 3:
                factor = (
                    np.linalg.cholesky(value) + np.tril(take((1 if family.matrix == "tied" else 2, 2, 2))) / 5
                )
                params[name] = factor @ factor.mT
            else:
                params[name] = value * np.exp(take(value.shape))
        return params

    return build


@every_form
def test_m_step_climbs_to_what_an_optimiser_finds(family):
    x, params = rows_of(family, 200), truth_of(family)
    rows, build = family.prepare(x), free_coordinates(family, params)
    memberships = 0.998 * e_step(family, x, WEIGHTS, params)[0] + 0.001

    def objective(at):
        return (memberships * scipy_log_density(family.name, x, at)).sum()

    best = (
        -optimize.minimize(lambda v: -objective(build(v)) / 200, np.zeros(16), method="BFGS", tol=1e-7).fun
        * 200
    )
    climb = [objective(params)]
    while len(climb) < 3 or (climb[-1] - climb[-2] > 1e-9 and len(climb) < 3000):
        params = family.maximise(weighted_sums(family, x, memberships, params), params)
        climb.append((memberships * family.log_density(rows, params)).sum())
    assert np.diff(climb).min() > -1e-8
    assert climb[-1] == pytest.approx(best, abs=1e-4)


def evaluated(built, outputs, seed=0):
    """The outputs at a random point of a PyMC model."""
    rng = np.random.default_rng(seed)
    shapes = pm.draw(built.free_RVs, mode=UNCOMPILED, random_seed=0)
    point = []
    for variable, drawn in zip(built.free_RVs, shapes):
        way = built.rvs_to_transforms[variable]
        free = (
            drawn
            if way is None
            else way.forward(pytensor.tensor.as_tensor(drawn), *variable.owner.inputs).eval(mode=UNCOMPILED)
        )
        point.append(rng.normal(0, 0.5, np.shape(free)))
    function = pytensor.function(built.value_vars, outputs, mode=UNCOMPILED, on_unused_input="ignore")
    return function, point


def likelihood_and_parameters(built, family):
    terms = built.logp(built.observed_RVs + built.potentials, sum=False)
    names = ["weights", *family.dims]
    function, point = evaluated(built, [sum(terms), *built.replace_rvs_by_values([built[n] for n in names])])
    pointwise, weights, *values = function(*point)
    return pointwise, weights, dict(zip(family.dims, values))


@every_form
def test_the_packages_pymc_likelihood_is_numpys(family):
    x = rows_of(family, 40)
    pointwise, weights, params = likelihood_and_parameters(bm.build_model(bm.Mixture(family, 2), x), family)
    np.testing.assert_allclose(pointwise, e_step(family, x, weights, params)[1], rtol=1e-9)
    np.testing.assert_allclose(pointwise, scipy_pointwise(family.name, x, weights, params), rtol=1e-9)


@pytest.mark.parametrize("name", TRUTH)
def test_the_textbook_pymc_likelihood_is_numpys(name):
    family = as_family(name)
    x = rows_of(family, 40)
    pointwise, weights, params = likelihood_and_parameters(textbook(name)(x, 2), family)
    np.testing.assert_allclose(pointwise, e_step(family, x, weights, params)[1], rtol=1e-9)


@pytest.mark.parametrize(
    "family",
    [*FAMILIES[:4], *FAMILIES[8:10], bm.StudentT(shared_nu=True, nu_prior=bm.nu_priors.LossBased())],
    ids=repr,
)
def test_the_gradient_is_the_slope_of_the_density(family):
    x = rows_of(family, 40)
    if family.kind == "continuous":  # a third column brings in every term of the Cholesky factor
        x = np.column_stack([x, np.random.default_rng(0).normal(size=40)])
    model = bm.Mixture(family, 2)
    definition = Definition(model, checked_table(model, x))  # as NUTS has it, with any discrete nu summed out
    built, params, _ = definition.build()
    with built:
        pm.Potential("x", definition.log_likelihood(params))
    function, point = evaluated(built, [built.logp(), built.dlogp()])
    direction = [np.random.default_rng(1).normal(size=value.shape) for value in point]
    ahead, behind = (function(*(v + h * d for v, d in zip(point, direction)))[0] for h in (1e-6, -1e-6))
    slope = function(*point)[1] @ np.concatenate([d.ravel() for d in direction])
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("method", ["em", "cem", "dynamic", "sem", "mcem"])
@pytest.mark.parametrize("name", TRUTH)
def test_every_method_recovers_the_groups(name, method):
    data, groups = simulated(name)
    fit = bm.fit(bm.Mixture(name, 2), data, method=method, n_init=4, random_seed=0)
    assert adjusted_rand_score(groups, fit.labels) > 0.9
    expected = scipy_pointwise(name, data, fit.weights, fit.params)
    assert fit.log_likelihood == pytest.approx(expected.sum(), abs=1e-6)
    np.testing.assert_array_equal(fit.predict(data), fit.labels)
    assert fit.simulate(7, random_seed=0).shape == (7, data.shape[1])


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("method", ["em", "cem", "dynamic"])
@every_form
def test_a_methods_own_objective_never_falls(family, method, accelerate):
    options = {"method": method, "accelerate": accelerate, "n_init": 4, "max_iter": 60, "random_seed": 1}
    fit = bm.fit(bm.Mixture(family, 2), rows_of(family), **options)
    assert not fit.loans.any()
    assert min(np.diff(trace).min(initial=0) for trace in fit.traces) > -1e-8
