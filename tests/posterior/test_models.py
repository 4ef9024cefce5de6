"""The PyMC models against enumeration, SciPy and the files in models/."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesmix as bm
from bayesmix.draws.batches import log_likelihoods
from bayesmix.model.blocks import Block
from bayesmix.posterior import graph
from bayesmix.posterior.pymc.model import Definition
from bayesmix.posterior.target import Target
from bayesmix.tails.nu_priors import Exponential, Gamma, Jeffreys, LossBased, PenalisedComplexity, Uniform
from tests.cases import DIRICHLET, UNCOMPILED, scipy_pointwise, simulated, textbook

POINT = {
    "weights": np.array([0.3, 0.7]),
    "mean": np.array([[0.5, 0.3, 0.2], [0.2, 0.5, 0.3]]),
    "log_precision": np.log([6.0, 11.0]),
}


@pytest.fixture(autouse=True)
def _no_c_compiler():
    with pytensor.config.change_flags(cxx=""):
        yield


def log_density(built):
    """The joint density as a function of the variables themselves, with no transforms."""
    function = built.compile_fn(built.logp(jacobian=False), inputs=built.value_vars, mode=UNCOMPILED)

    def at(point):
        values = {}
        for variable in built.free_RVs:
            way, value = built.rvs_to_transforms[variable], point[variable.name]
            if way is not None:
                value = way.forward(pytensor.tensor.as_tensor(value), *variable.owner.inputs).eval(
                    mode=UNCOMPILED
                )
            values[built.rvs_to_values[variable].name] = value
        return function(values)

    return at


def test_summing_the_labels_out_gives_the_marginal_model(lake):
    rows = lake.iloc[::8]
    explicit = log_density(textbook("dirichlet_labels")(rows, 2))
    total = logsumexp([explicit(POINT | {"labels": np.array(z)}) for z in product((0, 1), repeat=len(rows))])
    assert log_density(textbook("dirichlet")(rows, 2))(POINT) == pytest.approx(total, abs=1e-9)
    ours = bm.build_model(DIRICHLET, rows)
    ours.set_data("precision_prior", [np.log(20), 2.5])
    assert log_density(ours)(POINT) == pytest.approx(total, abs=1e-9)


def test_prior_options_that_are_given_keep_their_light_tails(lake):
    family = bm.Dirichlet(mean_concentration=3, precision_median=20, precision_log_sd=1)
    precision, rows = np.exp(POINT["log_precision"]), lake.div(lake.sum(axis=1), axis=0)
    expected = (
        stats.dirichlet([4, 4]).logpdf(POINT["weights"])
        + stats.dirichlet([3, 3, 3]).logpdf(POINT["mean"].T).sum()
        + stats.lognorm(1, scale=20).logpdf(precision).sum()
        + scipy_pointwise(
            "dirichlet", rows, POINT["weights"], {"alpha": precision[:, None] * POINT["mean"]}
        ).sum()
    )
    found = log_density(bm.build_model(bm.Mixture(family, 2), lake))(POINT | {"precision": precision})
    assert found == pytest.approx(expected, abs=1e-9)


def test_the_prior_on_correlations_is_lkj():
    x = np.random.default_rng(0).normal(size=(6, 4))
    prior = bm.prior_predictive(bm.Mixture("gaussian", 2), x, draws=1000, random_seed=0)
    matrices = prior["prior/covariance"].values.reshape(-1, 4, 4)
    sd = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    for i, j in zip(*np.triu_indices(4, 1)):  # under LKJ(eta), each is Beta(eta - 1 + d / 2) on (-1, 1)
        assert (
            stats.kstest(matrices[:, i, j] / sd[:, i] / sd[:, j], stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-3
        )
    assert prior["prior_predictive/x"].shape == (1, 1000, 6, 4)


def test_default_priors_follow_the_units_of_the_data():
    x, model = simulated("student_t")[0], bm.Mixture("student_t", 2)
    plain, moved = (bm.prior_predictive(model, rows, draws=5, random_seed=0) for rows in (x, 1e4 * x + 7))
    np.testing.assert_allclose(moved["prior/mean"], 1e4 * plain["prior/mean"] + 7, rtol=1e-8)
    np.testing.assert_allclose(moved["prior/scale"], 1e8 * plain["prior/scale"], rtol=1e-8)


@pytest.mark.parametrize(
    "prior", [Gamma(), Exponential(), Uniform(), Jeffreys(), PenalisedComplexity(), LossBased()], ids=repr
)
def test_each_prior_on_nu_works_in_a_users_own_model(prior):
    with pm.Model() as users_model:
        nu = bm.nu_variable("nu", prior, dim=2, shape=4000)
        pm.StudentT("y", nu=nu[0], observed=[0.1, 3])
    drawn, at = pm.draw(nu, mode=UNCOMPILED, random_seed=0), np.array([2.5, 5.5, 20.5])
    expected = prior.cdf(at, 2)
    assert (
        abs((drawn[:, None] <= at).mean(axis=0) - expected)
        <= 4 * np.sqrt(expected * (1 - expected) / 4000) + 1e-4
    ).all()
    point = {value.name: np.zeros(4000, value.dtype) for value in users_model.value_vars}
    assert np.isfinite(users_model.compile_logp(mode=UNCOMPILED)(point))


def test_the_density_refuses_rows_of_another_width(lake):
    with pytest.raises(bm.DataError, match="fitted columns"):
        pm.logp(bm.build_model(DIRICHLET, lake)["x"], np.full((39, 2), 0.5))


def test_a_users_open_model_is_left_alone(lake):
    with pm.Model() as theirs:
        ours = bm.build_model(bm.Mixture("dirichlet", 2), lake)
        bm.prior_predictive(bm.Mixture("dirichlet", 2), lake, draws=2, random_seed=0)
    assert (theirs.named_vars, "x" in ours.named_vars) == ({}, True)


def test_pytensors_single_precision_changes_no_draw(lake):
    def draws():
        graph._graphs.clear()
        fit = bm.sample(bm.Mixture("dirichlet", 1), lake, random_seed=0)
        return fit.idata["posterior/alpha"].values

    with pytensor.config.change_flags(floatX="float32"):
        single = draws()
    np.testing.assert_array_equal(single, draws())


def test_a_spread_for_each_component_is_refused():
    with pytest.raises(bm.DataError, match=r"^spread .*each column"):
        bm.Gaussian(spread=np.ones((2, 3)))


def test_priors_on_each_component_give_the_density_of_a_plain_model(lake):
    concentrations, medians, weights = np.array([[2.0, 8, 8], [12, 6, 2]]), np.array([30.0, 12]), [5.0, 3.0]
    with pm.Model() as plain:
        alpha = pm.LogNormal("precision", np.log(medians), 0.5)[:, None] * pm.Dirichlet(
            "mean", concentrations
        )
        rows = lake.div(lake.sum(axis=1), axis=0)
        pm.Mixture("x", pm.Dirichlet("weights", weights), pm.Dirichlet.dist(alpha), observed=rows)
    family = bm.Dirichlet(mean_concentration=concentrations, precision_median=medians, precision_log_sd=0.5)
    ours, point = (
        bm.build_model(bm.Mixture(family, 2, weights), lake),
        POINT | {"precision": np.array([6.0, 11])},
    )
    assert log_density(ours)(point) == pytest.approx(log_density(plain)(point), abs=1e-9)


@pytest.mark.parametrize(
    ("family", "variable", "reach", "missing"),
    [
        (bm.LogisticT(matrix="factor", rank=2), "standard_log_sd", 4.7, 0),
        (bm.StudentT(matrix="VVE"), "log_shape", 30, 0),
        (bm.LogisticT(), "standard_log_sd", 30, 0.1),
    ],
)
def test_a_component_far_in_the_priors_tails_still_has_a_density(family, variable, reach, missing):
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((60, 6)) < missing, np.nan, rng.gamma(20, size=(60, 6)))
    fit = bm.fit(bm.Mixture(family, 2), rows, n_init=2, random_seed=0)
    target = Target(Definition(fit.model, fit.table, fit._estimate.params))
    free = target.split(np.tile(target.point(fit._estimate.params), (100, 1)))
    free[variable][:, 0, 1] = np.linspace(-reach, reach, 100)
    points = target.joined(free)
    assert np.isfinite(np.column_stack(target.many(points))).all()
    assert np.isfinite(
        log_likelihoods(Block(fit.model.family, fit.table), target.expand(points).params)
    ).all()
