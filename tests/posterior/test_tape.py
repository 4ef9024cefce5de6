"""The tape that NUTS replays, against PyTensor's own evaluation of the same graphs."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesmix as bm
from bayesmix.families.base import FAMILIES
from bayesmix.model.mixture import checked_table
from bayesmix.posterior.graph import Graph
from bayesmix.posterior.pymc.algebra import Rotated, product
from bayesmix.posterior.pymc.model import Definition
from bayesmix.posterior.replay import NoRule, record
from bayesmix.posterior.target import Target
from tests.cases import DIRICHLET, TRUTH, UNCOMPILED, simulated, with_gaps

X = pt.dmatrix("x")
REPEATS = np.array([0, 0, -1])
GRAPHS = {
    "arithmetic": (X - X[0]) * X.mean(axis=1, keepdims=True) / (2 + X**2) - (1 + X**2) ** -0.3,
    "functions": pt.log(pt.cosh(X))
    + pt.sinh(X)
    + pt.log1p(pt.exp(X))
    + pt.sqrt(pt.sigmoid(X)) * pt.softplus(X),
    "gamma functions": pt.gammaln(abs(X) + 0.5) + pt.expm1(X),
    "choices": pt.where((X > 0) & (X <= 1) | (X < -1), pt.clip(X, -2, 0.5), pt.minimum(X, -0.5) * (X >= 2)),
    "softmax": pt.special.softmax(X, axis=1) + pt.special.log_softmax(X, axis=0),
    "sums": X.sum(axis=0) + X.sum() + X.cumsum(axis=0) * X.cumsum(axis=1) + (X > 1).any(axis=0),
    "moves": pt.concatenate([X.T[::-1], X[REPEATS].T, pt.ones_like(X.T)], axis=1).reshape((-1, 1)),
    "changes": X[REPEATS].inc(X[0] ** 2)[:, :1].set(3) + X[-1:].inc(1),
    "matrices": product(product(X, X.T), X),
    "dot": X.dot(X.T).dot(X) + X[0].dot(X[-1]) + X.dot(X[0])[:, None],
    "rotations": Rotated()(pt.ones((X.size, 3, 3)).cumsum(axis=2), X.reshape((-1, 1)) * [1, -2, 0.3])
    + pt.eye(3),
    "look-up": X * pt.as_tensor(np.arange(9.0) ** 2)[pt.clip(X + 4, 0, 8).astype("int64")],
}


def replayed(outputs, shape):
    return record({X: shape}, {}, outputs).given()


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_gradients_are_pytensors_for_any_shape(name):
    outputs = [GRAPHS[name], pt.grad((GRAPHS[name] ** 2).sum(), X)]
    theirs, rng = pytensor.function([X], outputs, mode=UNCOMPILED), np.random.default_rng(0)
    for shape in ((1, 1), (1, 4), (5, 1), (3, 7), (40, 33)):
        ours = replayed(outputs, shape)
        for scale in (1e-3, 1, 4):
            x = scale * rng.normal(size=shape)
            for found, expected in zip(ours(x), theirs(x), strict=True):
                assert found.shape == expected.shape
                np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9 * abs(expected).max())


WHOLE = X.astype("int64")
EDGES = {
    "position from the end": X[0][WHOLE[0, :2]],
    "maximum": pt.stack([pt.maximum(0, X), pt.maximum(X, 0)]),
    "minimum": pt.stack([pt.minimum(0, X), pt.minimum(X, 0)]),
    "largest": pt.concatenate([X.max(axis=0), X.max(axis=1)]),
    "infinite": pt.isinf(X),
    "sign": pt.sign(X),
    "crossed bounds": pt.clip(X, 1, 0),
    "bounds of NaN": pt.stack([pt.clip(0.5, X, 9), pt.clip(0.5, -9, X)]),
    "product of truths": (X > 0) * (X > 2),
    "count of truths": (X > 0).sum(axis=0),
    "sum of one term": pt.add(X),
    "no duplicates to ignore": X[[1, 0]].inc(X, ignore_duplicates=True),
}
NO_RULE = {
    "unknown function": pt.erf(X),
    "mask": X[0][X[0] > 1].sum(),
    "ignored duplicates": X[REPEATS].inc(1, ignore_duplicates=True),
    "sum of truths": (X > 0) + (X > 2),
    "running sum of truths": (X > 0).cumsum(axis=1),
    "undeclared broadcast": X[X.shape[0] - 1 :] * X,
    "undeclared broadcast in a change": X[[0, 1, 1]].inc(X[X.shape[0] - 1 :]),
    "no form in Python": pytensor.ifelse(X.shape[0] > 1, X.shape[0], X.shape[1]) * X,
    "overflow": (X > 0) * np.int8(100) * np.int8(2),
    "single precision": (X > 0) / np.float32(3),
    "fractions among whole numbers": WHOLE[0].inc(X[0]),
}


@pytest.mark.parametrize("name", EDGES)
def test_edge_cases_have_pytensors_values(name):
    x = np.array([[-1, -4, 3, 0.5], [2, np.nan, -np.inf, 0.25]])
    with np.errstate(invalid="ignore"):
        expected = pytensor.function([X], EDGES[name], mode=UNCOMPILED)(x)
    np.testing.assert_array_equal(replayed([EDGES[name]], x.shape)(x)[0], expected)


@pytest.mark.parametrize("name", NO_RULE)
def test_what_a_tape_would_get_wrong_has_no_rule(name):
    with pytest.raises(NoRule):
        replayed([NO_RULE[name]], (2, 4))


def test_a_position_outside_a_table_gives_nan():
    look_up = replayed([pt.as_tensor([5.0, 6.0])[X.astype("int64")]], (1, 5))
    np.testing.assert_array_equal(look_up([[1.5, 2, -3, np.nan, np.inf]])[0], [[6, *[np.nan] * 4]])


def test_threads_do_not_share_a_memory():
    function, points = replayed([GRAPHS["functions"]], (200, 200)), np.arange(40.0)
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(function, points)), list(map(function, points)))


def side_information():
    data, labels = simulated("dirichlet", 50)
    return bm.Observations(
        data,
        known_labels=pd.Series(labels).where(data.index < 9),
        frequencies=1 + data.index.to_numpy() % 3,
        covariates=pd.DataFrame({"depth": np.linspace(0, 9, 50)}),
    )


MATRICES = "EII", "VEI", "diagonal", "tied", "VEE", "EEV", "VVE", "factor", "tied_factor", "spherical_factor"
CASES = {name: (name, lambda name=name: simulated(name, 40)[0]) for name in TRUTH}
CASES |= {name: (bm.Gaussian(name), lambda: simulated("gaussian", 60, width=5)[0]) for name in MATRICES}
CASES |= {
    "gaps": ("logistic_t", lambda: with_gaps("logistic_t", 60)[0]),
    "side information": ("dirichlet", side_information),
    "normal priors": (bm.StudentT(mean_sd=5, sd_log_sd=1, nu=4), CASES["student_t"][1]),
    "lognormal precision": (bm.Dirichlet(precision_median=20), CASES["dirichlet"][1]),
    "unshrunk": (bm.DirichletMultinomial(shrinkage=False), CASES["dirichlet_multinomial"][1]),
    "loss-based": (bm.StudentT(nu_prior=bm.nu_priors.LossBased(), shared_nu=True), CASES["student_t"][1]),
}


@pytest.mark.parametrize("name", CASES)
def test_sample_compiles_no_graph_and_has_the_density_of_the_built_model(name, monkeypatch):
    monkeypatch.delattr(Graph, "compiled")
    model, data = bm.Mixture(CASES[name][0], 2), CASES[name][1]()
    target, built = Target(Definition(model, checked_table(model, data))), bm.build_model(model, data)
    point = target.point(bm.fit(model, data, n_init=1, max_iter=3, random_seed=0).estimate)
    point += np.random.default_rng(0).normal(0, 0.2, len(point))
    outputs = [built.logp(), *pt.grad(built.logp(), built.continuous_value_vars)]
    free = [values[0] for values in target.split(point[None]).values()]
    function = pytensor.function(built.value_vars, outputs, mode=UNCOMPILED)
    # NUTS sums a discrete nu out, where the built model has its index.
    indices = [[index] for index in range(30)] if built.discrete_value_vars else [[]]
    values, *slopes = map(np.array, zip(*(function(*free, *index) for index in indices)))
    value, slopes = (
        special.logsumexp(values),
        [np.tensordot(special.softmax(values), each, 1) for each in slopes],
    )
    assert target(point)[0] == pytest.approx(value, rel=1e-11)
    np.testing.assert_allclose(target(point)[1], np.concatenate(slopes, axis=None), rtol=1e-7, atol=1e-7)
    assert target.expand(point[None])[0]["weights"].sum() == pytest.approx(1)


def test_a_graph_with_an_unknown_operation_is_left_to_the_compiler_with_one_warning(lake, monkeypatch):
    monkeypatch.setattr("bayesmix.posterior.replay.tracing._DIRECT", {})
    monkeypatch.setattr(Graph, "compiled", lambda *_: lambda point: (7, point))
    target = Target(Definition(DIRICHLET, checked_table(DIRICHLET, lake)))
    point = target.point({"weights": np.full(2, 0.5), **TRUTH["dirichlet"]})
    with pytest.warns(UserWarning, match="PyTensor must compile this model") as said:
        assert target(point)[0] == target.prior(point[None])[0] == 7
    assert len(said) == 1


def test_a_plain_half_has_its_exact_posterior_both_taped_and_compiled(monkeypatch):
    with mock.patch.dict(FAMILIES):

        class Waits(bm.Family):
            name, kind = "waits", "continuous"
            dims = property(lambda self: {"rate": ("feature",)})

            def guess(self, values):
                return {"rate": 1 / values.mean(axis=0, keepdims=True)}

            def log_density(self, rows, params):
                return np.log(params["rate"]) - params["rate"] @ rows

            def statistics(self, rows, memberships, params):
                return {"total": memberships @ rows.T}

            def maximise(self, statistics, params):
                return {"rate": statistics["size"][:, None] / statistics["total"]}

            def simulate(self, params, labels, rng, totals):
                return rng.exponential(1 / params["rate"][labels])

    class WaitsHalf(bm.Half):
        of = Waits

        def priors(self, constants):
            return {"rate": pm.Exponential("rate", 1.0, dims=("component", "feature"))}

        def log_density(self, values, params):
            return (pt.log(params["rate"][:, None]) - params["rate"][:, None] * values).sum(axis=2)

    model, waits = bm.Mixture(Waits(), 1), np.random.default_rng(0).exponential(size=(30, 1))
    exact = stats.gamma(31, scale=1 / (1 + waits.sum()))
    for patched, value in (("graph.Graph.compiled", None), ("target._MOST_TAPED_VALUES", 0)):
        with monkeypatch.context() as patch:
            patch.setattr(f"bayesmix.posterior.{patched}", value)
            rate = bm.sample(model, waits, random_seed=0).summary(var_names=["rate"]).iloc[0]
        assert rate["mean"] == pytest.approx(exact.mean(), abs=4 * rate["mcse_mean"])
        assert rate["sd"] == pytest.approx(exact.std(), abs=4 * rate["mcse_sd"])


def test_a_square_is_taped():
    x = pt.dvector()
    (found,) = record({x: (3,)}, {}, [pt.sqr(x)]).given()(np.array([-2.0, 0.0, 3.0]))
    assert found.tolist() == [4, 0, 9]


def test_a_compiled_product_takes_transposed_matrices():
    x, values = pt.dtensor3(), np.random.default_rng(0).normal(size=(2, 3, 4))
    found = pytensor.function([x], product(x.mT, product(x, x.mT).mT), mode="NUMBA")(values)
    np.testing.assert_allclose(found, values.mT @ values @ values.mT)
