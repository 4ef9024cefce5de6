"""Draws from a user's own model, against NumPy on the same draws; and checks of the prior."""

import re

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesmix as bm
from benchmarks.common import real_table
from tests.cases import posterior as posterior_of

MODEL = bm.Mixture("dirichlet", 2)
pytestmark = pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")


@pytest.fixture(scope="module")
def rivers():
    """The rows, draws with weights by site, and each draw's joint log density (chain, draw, row, cluster)."""
    table, rng = real_table("hydrochem"), np.random.default_rng(0)
    rows, (sites, site_of) = table.loc[:, "H":"TOC"], np.unique(table["site"], return_inverse=True)
    alpha = bm.fit(MODEL, rows, n_init=4, random_seed=0).params["alpha"] * rng.lognormal(
        0, 0.01, (2, 60, 2, 14)
    )
    by_site = softmax(rng.normal(0, 2, (len(sites), 2)) + rng.normal(0, 0.1, (2, 60, len(sites), 2)), axis=-1)
    closed = rows.div(rows.sum(axis=1), axis=0).to_numpy().T
    densities = np.array([stats.dirichlet.logpdf(closed, one) for one in alpha.reshape(-1, 14)])
    draws = xr.Dataset(
        {
            "alpha": (("chain", "draw", "cluster", "solute"), alpha),
            "site_weights": (("chain", "draw", "site", "cluster"), by_site),
            "weights": (("chain", "draw", "sample", "cluster"), by_site[:, :, site_of]),
        },
        {"site": sites},
    )
    return rows, draws, densities.reshape(2, 60, 2, -1).mT + np.log(draws["weights"].values)


def tree(draws, joint=None):
    groups = {"posterior": draws}
    if joint is not None:
        groups["log_likelihood"] = xr.Dataset({"x": (("chain", "draw", "sample"), logsumexp(joint, axis=-1))})
    return xr.DataTree.from_dict(groups)


def with_second_chain_swapped(draws):
    return xr.concat([draws.isel(chain=[0]), draws.isel(chain=[1], cluster=[1, 0])], "chain")


def test_weights_by_site_give_numpys_memberships_and_loo(rivers, tmp_path):
    rows, draws, joint = rivers
    bm.from_idata(MODEL, rows, tree(with_second_chain_swapped(draws), joint)).save(tmp_path / "fit.nc")
    posterior = bm.load(tmp_path / "fit.nc")
    order = np.argsort(-draws["weights"].values.mean(axis=(0, 1, 2)))
    memberships = softmax(joint, axis=-1)[..., order]
    np.testing.assert_allclose(posterior.memberships, memberships.mean(axis=(0, 1)), atol=1e-8)
    assert posterior.similarity()[0, 300] == pytest.approx(
        (memberships[:, :, 0] * memberships[:, :, 300]).sum(-1).mean()
    )
    np.testing.assert_allclose(posterior.idata["log_likelihood/x"], logsumexp(joint, axis=-1))
    assert posterior.loo().elpd == pytest.approx(az.loo(tree(draws, joint), reff=1).elpd, abs=1)
    by_site = posterior.idata["posterior/site_weights"]
    np.testing.assert_allclose(by_site, draws["site_weights"][..., order])
    assert by_site["site"].values.tolist() == draws["site"].values.tolist()
    assert not any("row_weights" in name for name in posterior.summary().index)


def test_gaps_are_filled_by_their_rows_own_weights():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=40), np.repeat([-5, 5], 20) + rng.normal(size=40)])
    rows[[0, 39], 1] = np.nan
    shape = ("chain", "draw", "cluster", "column")
    draws = {
        "weights": (
            ("chain", "draw", "row", "cluster"),
            np.tile(np.eye(2).repeat(20, axis=0), (2, 50, 1, 1)),
        ),
        "mean": (shape, rng.normal([[0, -5], [0, 5]], 0.01, (2, 50, 2, 2))),
        "covariance": ((*shape, "other"), np.tile(np.eye(2), (2, 50, 2, 1, 1))),
    }
    dataset = xr.Dataset(draws)
    dataset["weights"] = dataset["weights"].clip(1e-9, 1 - 1e-9)
    fit = bm.from_idata(bm.Mixture("gaussian", 2), rows, tree(dataset))
    np.testing.assert_allclose(fit.impute().iloc[[0, 39], 1], [-5, 5], atol=0.01)
    drawn = [table.iloc[[0, 39], 1] for table in fit.impute(draws=100, random_seed=0)]
    np.testing.assert_allclose(np.mean(drawn, axis=0), [-5, 5], atol=0.4)


def test_draws_of_another_model_are_refused(rivers):
    rows, draws, joint = rivers
    with pytest.raises(bm.DataError, match=r"another model.*vary by row"):
        bm.from_idata(MODEL, rows, tree(draws.assign(weights=draws["weights"].mean("sample")), joint))
    with pytest.raises(bm.DataError, match="if they vary by row"):
        bm.from_idata(MODEL, rows, tree(draws.assign(weights=draws["site_weights"])))


@pytest.mark.parametrize("swapped", [False, True])
def test_named_components_keep_their_order_and_a_swap_is_told(rivers, swapped):
    rows, draws, _ = rivers
    draws = with_second_chain_swapped(draws) if swapped else draws.isel(cluster=[1, 0])
    posterior = bm.from_idata(MODEL, rows, tree(draws.assign_coords(cluster=["salty", "fresh"])))
    assert posterior.component_names == ["salty", "fresh"]
    np.testing.assert_array_equal(posterior.idata["posterior/alpha"], draws["alpha"])
    assert ("swapped places in 60 draws" in posterior.diagnostics.verdict) == swapped


def test_a_prior_is_said_to_cover_the_table_or_not(lake):
    narrow = bm.Dirichlet.around([[5, 5, 90]], within=0.02, precision_median=200, precision_log_sd=0.1)
    covering, missing = (
        bm.predictive_check(bm.prior_predictive(model, lake, random_seed=0))
        for model in (MODEL, bm.Mixture(narrow, 1))
    )
    assert "prior covers the table" in covering.verdict
    assert re.search(r"does not cover[^.]* 'sand'", missing.verdict)
    assert missing.wildness < 1 < covering.wildness


@pytest.mark.parametrize(
    "name",
    ["dist", "forest", "trace_dist", "rank", "pair", "autocorr", "ess", "mcse", "ridge", "convergence_dist"],
)
def test_arviz_draws_our_tree(name):
    drawn = getattr(az, f"plot_{name}")(posterior_of("dirichlet").idata, var_names=["weights"])
    assert any(axes.has_data() for axes in drawn.viz["figure"].item().axes)
