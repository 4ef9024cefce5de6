"""What the user states is taken by name and in their units, and what is printed can be used as printed."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import softmax

import bayesmix as bm
from bayesmix.analysis.calls import source
from tests.cases import DIRICHLET, simulated

SANDY = {"clay": 5, "silt": 35, "sand": 60}
ORE = pd.DataFrame(
    np.random.default_rng(0).gamma([600, 100, 30], size=(40, 3)) * [0.1, 0.1, 1000],
    columns=["Si (%)", "Fe (%)", "Cu (ppm)"],
)


def constant(model, data, name):
    return bm.build_model(model, data)[name].get_value()


@pytest.mark.parametrize(
    "typical",
    [
        [pd.Series(SANDY), None],
        [SANDY, None],
        {"other": None, "sandy": SANDY},
        {"sandy": [60, 35, 5]},
    ],
)
def test_a_typical_composition_goes_by_its_names(typical, lake, tmp_path):
    model, plain = (
        bm.Mixture(bm.Dirichlet.around(each), 2, names=["sandy", "other"])
        for each in (typical, [[60, 35, 5], None])
    )
    np.testing.assert_allclose(
        constant(model, lake, "mean_concentration"), constant(plain, lake, "mean_concentration")
    )
    bm.fit(model, lake, random_seed=0).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc")
    assert (fit.model, hash(fit.model), fit.params["alpha"][0].argmax()) == (model, hash(model), 0)


def test_the_concentrations_about_a_composition_can_be_read_and_used_again(lake):
    around = bm.Dirichlet.around([[55, 35, 10], None], within=0.1)
    assert stats.dirichlet(around.mean_concentration[0]).var()[0] == pytest.approx(0.1**2)
    again = bm.Dirichlet(mean_concentration=around.mean_concentration)
    np.testing.assert_allclose(
        *(constant(bm.Mixture(each, 2), lake, "mean_concentration") for each in (around, again))
    )
    assert eval(source(around), {"bm": bm}) == around
    with pytest.raises(bm.DataError, match="only one"):
        bm.Dirichlet.around([[55, 35, 10]], mean_concentration=2)


def test_a_table_of_centres_and_the_options_of_components_go_by_their_names():
    rows = simulated("gaussian", 40)[0]
    centres = pd.DataFrame({"b": [-4, 1], "a": [7, 0]}, ["far", "near"])
    family = bm.Gaussian(centre=centres, mean_sd=pd.Series({"far": 2, "near": 1}), spread={"b": 3, "a": 2})
    model = bm.Mixture(family, 2, {"far": 2, "near": 9}, names=["near", "far"])
    expected = {
        "centre": [[0, 1], [7, -4]],
        "mean_scale": [[1, 1], [2, 2]],
        "spread": [2, 3],
        "weight_concentration": [9, 2],
    }
    assert {name: constant(model, rows, name).tolist() for name in expected} == expected
    default = constant(bm.Mixture("gaussian", 2), rows, "centre")
    partly = bm.Mixture(bm.Gaussian(centre={"b": 50}, mean_sd={"b": 0.1}), 2)
    assert (constant(partly, rows, "centre").tolist(), constant(partly, rows, "mean_scale").tolist()) == (
        [default[0], 50],
        [5, 0.1],
    )


@pytest.mark.parametrize("parts", [[60, 10, 30_000], {"Cu (ppm)": 30_000, "Si (%)": 60, "Fe (%)": 10}])
def test_each_part_of_a_prior_is_in_its_columns_unit(parts):
    shares = np.array([60, 10, 3]) / 73
    concentrations = constant(bm.Mixture(bm.Dirichlet.around([parts]), 1), ORE, "mean_concentration")[0]
    np.testing.assert_allclose(concentrations / concentrations.sum(), shares)
    tight = bm.Mixture(bm.LogisticNormal(centre=parts, mean_sd=1e-9), 1)
    np.testing.assert_allclose(
        bm.prior_predictive(tight, ORE, draws=2)["prior/mean"][0, 0, 0], shares, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (lambda: bm.Mixture(bm.Dirichlet.around([SANDY | {"gravel": 1}]), 1), "'gravel'.* not among"),
        (lambda: bm.Mixture(bm.Dirichlet.around([{"sand": 60, "silt": 35}]), 1), "Give 'clay' one"),
        (lambda: bm.Mixture(bm.Dirichlet.around({"sandy": SANDY}), 1), "in names="),
        (
            lambda: bm.Mixture(bm.Dirichlet(precision_median={"b": 9}), 1, names=["a"]),
            "not among the components",
        ),
        (lambda: bm.Mixture(bm.LogisticNormal(centre={"Sand": 1, "silt": 1, "clay": 1}), 1), "'Sand'"),
    ],
)
def test_names_that_match_nothing_are_refused(made, cause, lake):
    with pytest.raises(bm.DataError, match=cause):
        bm.fit(made(), lake)


def own_draws(rows, weights, names):
    """Draws that all have these weights (n_rows, 2) of the rows, under their `names`."""
    noise = np.random.default_rng(0).uniform(0.99, 1.01, (2, 20, 2, 3))
    variables = {
        "weights": (("chain", "draw", "sample", "component"), np.tile(weights, (2, 20, 1, 1))),
        "alpha": (("chain", "draw", "component", "part"), noise * [[3, 9, 7], [9, 6, 2]]),
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, {"sample": names})})


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
def test_weights_of_named_rows_go_by_their_names(lake):
    rows = lake.rename(index="core {}".format)
    weights = np.random.default_rng(1).dirichlet([6, 2], len(rows))
    draws, shuffled = own_draws(rows, weights, list(rows.index)), rows.sample(frac=1, random_state=0)
    first, second = (
        pd.DataFrame(bm.from_idata(DIRICHLET, each, draws).memberships, each.index)
        for each in (rows, shuffled)
    )
    pd.testing.assert_frame_equal(second.loc[rows.index], first)
    with pytest.raises(bm.DataError, match="weights are for the rows"):
        bm.from_idata(DIRICHLET, rows.rename(index=str.upper), draws)
    numbered = lake.reset_index(drop=True)
    with pytest.raises(bm.DataError, match="weights are for the rows"):
        bm.from_idata(DIRICHLET, numbered[::-1], own_draws(numbered, weights, np.arange(len(rows))))


def test_a_series_goes_by_the_rows_names_or_is_refused(lake):
    rows = lake.rename(index="core {}".format)
    fit = bm.fit(DIRICHLET, rows, random_seed=0)
    labels = pd.Series(fit.labels, rows.index)[::-1]
    first = next(bm.iterate(DIRICHLET, rows, init=labels))
    np.testing.assert_allclose(
        first.params["alpha"], next(bm.iterate(DIRICHLET, rows, init=fit.labels)).params["alpha"]
    )
    start = {"alpha": pd.DataFrame(fit.params["alpha"], columns=rows.columns).iloc[:, ::-1]}
    np.testing.assert_allclose(
        next(bm.iterate(DIRICHLET, rows, init=start)).params["alpha"], fit.params["alpha"]
    )
    with pytest.raises(bm.DataError, match=f"lacks '{rows.index[3]}'"):
        bm.Observations(rows, frequencies=(1 + labels).rename({rows.index[3]: "a slip"}))


@pytest.mark.parametrize("offset", [0, 2000, 1e9])
@pytest.mark.parametrize("verb", [bm.fit, bm.sample])
def test_the_coefficients_give_the_weights_as_they_are_printed(verb, offset):
    lake = bm.load_dataset("arctic_lake").assign(
        depth=lambda x: x["depth"] + offset, side=np.resize(["east", "west"], 39)
    )
    fit = verb(DIRICHLET, bm.Observations(lake, covariates=["depth", "side"]), random_seed=0)
    by_hand = softmax(fit._draws["coefficients"] @ [1, 10 + offset, 1], axis=1).mean(axis=0)
    np.testing.assert_allclose(by_hand, fit.weights_at({"depth": 10 + offset, "side": "west"})[0], atol=0.01)
    assert (fit.converged if verb is bm.fit else fit.diagnostics.ok, by_hand[0] < 0.1) == (True, True)


def test_the_modes_of_a_posterior_have_one_numbering():
    # The middle group can join either end, and whichever it joins is the heavier.
    rows = np.repeat([-10.0, 0, 10], [50, 10, 50]) + np.random.default_rng(0).normal(size=110)
    rows = np.append(rows, -rows)
    fit = bm.sample(bm.Mixture("gaussian", 2), rows, random_seed=0)
    first, second = (fit.mode(number).labels for number in (0, 1))
    np.testing.assert_array_equal(first != second, abs(rows) < 5)
