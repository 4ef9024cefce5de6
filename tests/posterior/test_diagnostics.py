"""Each kind of trouble, provoked."""

import re
import warnings

import numpy as np
import pytest
import xarray as xr

import bayesmix as bm
from bayesmix.draws.tree import draws_group
from bayesmix.model.mixture import checked_table
from bayesmix.posterior.pymc.model import Definition
from bayesmix.posterior.target import Target
from tests.cases import DIRICHLET, posterior
from tests.posterior.chains import nuts_draws, overstep

pytestmark = pytest.mark.xdist_group("dirichlet")
FOUR = bm.Mixture("dirichlet", 4)


def troubled(model, data, **options):
    with pytest.warns(bm.ConvergenceWarning, match="should not be trusted"):
        return bm.sample(model, data, random_seed=0, **options)


def tree(posterior_group):
    return xr.DataTree.from_dict({"posterior": posterior_group.assign_coords(component=[0, 1])})


@pytest.mark.filterwarnings("error")
def test_switched_labels_are_repaired_even_when_no_parameter_orders_them():
    data = DIRICHLET.simulate({"alpha": [[5, 10, 2], [5, 2, 10]]}, [150, 150], random_seed=0)
    healthy = bm.sample(DIRICHLET, data, random_seed=0)
    draws = healthy.idata["posterior"].to_dataset()
    swap = xr.DataArray(np.random.default_rng(0).random((4, 1000)) < 0.5, dims=["chain", "draw"])
    mixed = draws.where(swap, draws.isel(component=[1, 0]).assign_coords(component=[0, 1]))
    repaired = bm.from_idata(DIRICHLET, data, tree(mixed))
    assert repaired.diagnostics.ok
    assert "repaired" in repaired.diagnostics.notes["switching"]
    xr.testing.assert_equal(repaired.idata["posterior"].to_dataset(), draws)


def test_relabelling_repairs_one_chain_and_never_hides_anothers_mode():
    groups = bm.Mixture("dirichlet", 3).simulate({"alpha": 40 * np.eye(3) + 6}, [120, 80, 50], random_seed=0)
    table = checked_table(DIRICHLET, groups)
    target = Target(Definition(DIRICHLET, table))
    best, worse = (
        bm.fit(DIRICHLET, groups, init=np.repeat(z, [120, 80, 50])) for z in ([0, 1, 1], [0, 0, 1])
    )
    starts = np.array([target.point(fit.estimate) for fit in (best, worse)]) + 0.01
    chains = [target.expand(chain)[0] for chain in nuts_draws(target.taped(), starts, 3000).points]
    stacked = {name: np.array([value, value[:, ::-1], chains[1][name]]) for name, value in chains[0].items()}
    with pytest.warns(bm.ConvergenceWarning, match="different modes"):
        fit = bm.from_idata(DIRICHLET, groups, tree(draws_group(DIRICHLET, table, stacked)))
    assert fit.diagnostics.chain_mode == [0, 0, 1]
    assert fit.diagnostics.chains["gap"][2] == pytest.approx(
        best.log_likelihood - worse.log_likelihood, abs=1
    )
    np.testing.assert_array_equal(*fit.idata["posterior/alpha"][:2])
    assert fit.only_chains([0, 1]).diagnostics.ok
    starts = bm.start_sensitivity(DIRICHLET, groups, "em", 30, posterior=fit, random_seed=0)
    assert starts.visits["chains"].tolist() == [[0, 1], [2]]
    assert starts.visits["probability"].isna().all()
    assert "mass is unknown" in starts.verdict


def test_too_many_components_are_empty_or_not_distinct():
    fit = troubled(FOUR, np.random.default_rng(0).dirichlet([5, 5, 5], 100))
    assert {"empty", "indistinct"} & set(fit.diagnostics.trouble)
    assert "fewer components" in fit.diagnostics.problems[0]


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
def test_a_sparse_prior_empties_the_spare_components():
    data = posterior("dirichlet").data
    model = bm.Mixture("dirichlet", 4, weight_concentration=0.05)
    fit = bm.sample(model, data, draws=150, tune=150, chains=2, random_seed=0)
    assert fit.occupied().idxmax() == 2
    assert "as the sparse prior intends" in fit.diagnostics.notes["empty"]
    profiles = fit.profiles()
    assert profiles.empty == (2, 3) and profiles.sentences[3].endswith("is empty.")
    assert set(profiles.markers().index.unique("cluster")) == {0, 1}
    np.testing.assert_allclose(profiles.table.loc[0, "others"].sort_index(), profiles.centres[1])
    # The truth is 12, and the prior far wider.
    assert bm.plot.density(fit, "alpha").axes[0].get_xlim()[1] < 20
    with pytest.warns(bm.ConvergenceWarning, match="components 2, 3 is empty"):
        bm.from_idata(FOUR, data, fit.idata)


@pytest.mark.xdist_group("gaussian")
def test_a_mean_that_no_row_measures_is_left_out_of_r_hat():
    x = np.random.default_rng(0).normal(size=(80, 2)) + np.repeat([0, 20], [50, 30])[:, None]
    x[50:, 1] = np.nan
    model = bm.Mixture(bm.Gaussian("tied"), 2)
    draws = bm.sample(model, x, random_seed=0).idata["posterior"].to_dataset()

    def r_hat_with_one_chain_shifted(component):
        shifted = draws.copy(deep=True)
        shifted["mean"].values[0, :, component, 1] += 3 * draws["mean"].values[:, :, component, 1].std()
        with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
            return bm.from_idata(model, x, tree(shifted)).diagnostics.r_hat

    assert r_hat_with_one_chain_shifted(0) > 1.1 > r_hat_with_one_chain_shifted(1)


def test_a_spike_on_repeated_rows_is_named():
    x = np.random.default_rng(0).dirichlet([4, 4, 4], 20)
    x[:7] = x[0]
    assert (
        "identical rows 0, 1, 2"
        in troubled(DIRICHLET, x, draws=20, tune=60, chains=1).diagnostics.trouble["spike"]
    )


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
def test_divergences_are_counted(lake, monkeypatch):
    overstep(monkeypatch)
    fit = troubled(DIRICHLET, lake, draws=200)
    as_run = fit.only_chains(range(4))  # with several modes, idata holds only some of the draws
    assert as_run.diagnostics.divergences == as_run.idata["sample_stats/diverging"].sum() > 0
    assert "target_accept" in fit.diagnostics.trouble["divergences"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.drop_vars("alpha"), "lacks 'alpha'"),
        (lambda d: d.isel(part=[0, 1]), r"'alpha' must have shape \(2, 3\)"),
        (lambda d: d.assign(weights=2 * d["weights"]), "sum to one"),
        (lambda d: d.assign(alpha=-d["alpha"]), "out of range"),
    ],
)
def test_a_missing_or_misshapen_variable_is_named(spoil, message):
    fit = posterior("dirichlet")
    with pytest.raises(bm.DataError, match=message):
        bm.from_idata(DIRICHLET, fit.data, tree(spoil(fit.idata["posterior"].to_dataset())))


@pytest.mark.xdist_group("gaussian")
def test_a_component_that_holds_one_outlier_is_not_empty():
    x = np.random.default_rng(0).normal(size=(60, 2))
    x[7] = 40
    checks = bm.sample(bm.Mixture(bm.Gaussian("tied"), 2), x, random_seed=0).diagnostics
    assert checks.ok
    assert re.search(r"Component 1 [^.]*outlier[^.]* row 7\.", checks.verdict)
