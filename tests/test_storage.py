import json
import re

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import softmax

import bayesmix as bm
from tests.cases import EVERY_FAMILY, ROOT, point_fit, posterior, simulated


@pytest.mark.parametrize("make", [point_fit, posterior])
@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_a_loaded_fit_predicts_and_prints_as_it_did(tmp_path, name, make):
    fit, new = make(name), simulated(name, 20, seed=1)[0]
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert (loaded.model, loaded.random_seed, repr(loaded)) == (fit.model, fit.random_seed, repr(fit))
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.data, fit.data, check_exact=True)
    for method in ("predict", "predict_proba", "score_samples"):
        np.testing.assert_array_equal(getattr(loaded, method)(new), getattr(fit, method)(new))
    np.testing.assert_array_equal(loaded.memberships, fit.memberships)
    if make is posterior:
        summary, of_file = az.summary(fit.idata), az.summary(az.from_netcdf(tmp_path / "fit.nc"))
        assert az.summary(loaded.idata).equals(summary)
        assert of_file.equals(summary.loc[of_file.index])
        assert set(fit.summary().index) <= set(of_file.index) < set(summary.index)
        assert loaded.idata["posterior"].identical(fit.idata["posterior"])
    else:
        pd.testing.assert_frame_equal(loaded.starts, fit.starts)


def test_options_priors_names_and_a_huge_seed_survive(tmp_path):
    family = bm.StudentT(
        "diagonal", spread=[1, 2], shared_nu=True, nu_prior=bm.nu_priors.LossBased(20, "gaussian")
    )
    data = simulated("student_t")[0].rename(columns={"a": "砂/µm", "b": "a/b"}, index="é{}".format)
    fit = bm.fit(bm.Mixture(family, 2, 0.5), data, method="dynamic", n_init=2, random_seed=2**100)
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert (loaded.model, loaded.random_seed, loaded.method) == (fit.model, 2**100, "dynamic")
    pd.testing.assert_frame_equal(loaded.data, data)


@pytest.mark.parametrize(("file", "weight"), [("point-1.nc", 0.6685), ("posterior-1.nc", 0.6368)])
def test_files_of_the_first_format_still_open(lake, file, weight):
    fit = bm.load(ROOT / "tests" / "references" / file)
    assert fit.model == bm.Mixture(bm.Dirichlet(mean_concentration=1, precision_log_sd=2.5), 2)
    assert fit.weights[0] == pytest.approx(weight, abs=0.03)
    assert np.bincount(fit.predict(lake)).tolist() == [26, 13]
    assert len(fit.summary()) > 0


@pytest.mark.parametrize(
    ("file", "family"),
    [
        ("counts-1.nc", bm.DirichletMultinomial(mean_concentration=1, precision_log_sd=2.5, shrinkage=False)),
        ("t-posterior-1.nc", bm.StudentT("tied", mean_sd=5, sd_log_sd=1.5, shared_nu=True)),
        ("zeros-1.nc", bm.LogisticNormal(mean_sd=5, sd_log_sd=1.5)),
    ],
)
def test_the_first_format_keeps_its_priors_and_predicts_as_it_did(tmp_path, file, family):
    folder = ROOT / "tests" / "references"
    then = json.loads((folder / "format-1.json").read_text())[file]
    bm.load(folder / file).save(tmp_path / "again.nc")
    for fit in (bm.load(folder / file), bm.load(tmp_path / "again.nc")):
        assert fit.model.family == family
        assert getattr(fit, "bic", 0) == pytest.approx(then["bic"] or 0, rel=1e-12)
        rows = pd.DataFrame(then["rows"], columns=then["columns"])
        np.testing.assert_allclose(fit.score_samples(rows), then["log_density"], rtol=1e-10)


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    point_fit("dirichlet").save(file := tmp_path / "fit.nc")
    before = file.read_bytes()

    def fail_midway(descriptor):
        raise failure

    monkeypatch.setattr("os.fsync", fail_midway)
    with pytest.raises(failure):
        point_fit("gaussian").save(file)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])


def test_truncated_foreign_and_newer_files_are_explained(tmp_path):
    point_fit("dirichlet").save(tmp_path / "fit.nc")
    (tmp_path / "truncated.nc").write_bytes((tmp_path / "fit.nc").read_bytes()[:5000])
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    newer = xr.load_datatree(tmp_path / "fit.nc")
    newer.attrs["bayesmix_format"] += 1
    newer.to_netcdf(tmp_path / "newer.nc")
    for name, message in [
        ("truncated", "truncated"),
        ("foreign", "not saved by bayesmix"),
        ("newer", "Upgrade"),
        ("absent", "no file"),
    ]:
        with pytest.raises(bm.DataError, match=message):
            bm.load(tmp_path / f"{name}.nc")


@pytest.mark.parametrize("file", ["remarks-2.nc", "known-2.nc", "factors-2.nc", "modes-2.nc"])
def test_the_second_format_opens_whole_and_predicts_as_it_did(tmp_path, file):
    folder = ROOT / "tests" / "references"
    then = json.loads((folder / "format-2.json").read_text())[file]
    bm.load(folder / file).save(tmp_path / "again.nc")
    for fit in (bm.load(folder / file), bm.load(tmp_path / "again.nc")):
        assert list(getattr(fit, "remarks", ())) == then["remarks"]
        assert getattr(fit, "bic", 0) == pytest.approx(then["bic"], rel=1e-12)
        np.testing.assert_allclose(
            fit.score_samples(pd.DataFrame(then["rows"])), then["log_density"], rtol=1e-9
        )


def test_the_third_format_keeps_its_powers_and_predicts_as_it_did():
    folder = ROOT / "tests" / "references"
    fit, then = (
        bm.load(folder / "powers-3.nc"),
        json.loads((folder / "format-3.json").read_text())["powers-3.nc"],
    )
    assert fit.model.family == bm.Gaussian("tied", powers=[0, None, -1])
    assert fit.bic == pytest.approx(then["bic"], rel=1e-12)
    rows = pd.DataFrame(then["rows"], columns=then["columns"])
    np.testing.assert_allclose(fit.score_samples(rows), then["log_density"], rtol=1e-10)
    assert np.isfinite(fit.score_samples(0 * rows)).all()


def third_format(name):
    folder = ROOT / "tests" / "references"
    return bm.load(folder / f"{name}-3.nc"), json.loads((folder / "format-3.json").read_text())[
        f"{name}-3.nc"
    ]


@pytest.mark.parametrize(
    "name", ["covariates", "named-posterior", "misread-units", "unread-units", "numbered-days"]
)
def test_the_third_format_predicts_as_it_did_in_the_units_that_it_was_fitted_in(tmp_path, name):
    fit, then = third_format(name)
    fit.save(tmp_path / "again.nc")
    for each in (fit, bm.load(tmp_path / "again.nc")):
        np.testing.assert_allclose(
            each.score_samples(pd.DataFrame(then["rows"])), then["log_density"], rtol=1e-9
        )
        assert repr(each) == repr(fit)


def test_the_third_format_gets_todays_intercepts_names_and_centres():
    fit = third_format("covariates")[0]
    for coefficients in (fit.params["coefficients"], fit.optima[0].estimate.params["coefficients"]):
        np.testing.assert_allclose(
            np.sort(softmax(coefficients @ [1, 10])), np.sort(fit.weights_at({"depth": 10})[0])
        )
    with pytest.warns(bm.ConvergenceWarning):
        chain = third_format("named-posterior")[0].only_chains(0)
    assert (chain.idata["sample_stats/component"].values.tolist(), chain.foreign) == (
        ["sandy", "muddy"],
        False,
    )
    assert third_format("numbered-days")[0].model.family.centre == pytest.approx((np.e,))
    # Its centre was in the parts' common unit, to which it had wrongly scaled 'Total N' as if in ng/kg.
    misread = third_format("misread-units")[0]
    np.testing.assert_allclose(misread.model.family.centre * misread.table._factors, [2, 1, 20])


def test_a_remark_is_renumbered_and_the_names_of_its_rows_are_not():
    rows = np.concatenate([np.zeros(30), np.random.default_rng(0).normal(8, 1, 100)])
    table = pd.DataFrame({"x": rows}, [f"component {101 + i}" for i in range(130)])
    fit = bm.fit(bm.Mixture("gaussian", 2), table, random_seed=0)
    swapped = fit._renumbered(np.array([1, 0]))
    for k, result in ((1, fit), (0, swapped)):
        remark = result.remark_records[-1]
        assert (remark.kind, remark.components) == ("copies apart", (k,))
        assert re.match(rf"Component {k}\D+30\D+'component 101', ", result.remarks[-1])
    assert bm.compare({"a": fit, "b": swapped}).remarks[-1] == f"a, b: {fit.remarks[-1]}"


def test_a_posteriors_file_leaves_out_what_repeats_and_loses_nothing(tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 8)) + 5 * np.eye(8)[np.arange(600) % 4]
    fit = bm.sample(bm.Mixture(bm.Gaussian("tied"), 4), rows, draws=400, random_seed=0)
    fit.save(tmp_path / "fit.nc")
    spared = fit.idata["log_likelihood"].nbytes + fit.idata["posterior/covariance"].nbytes / 2
    assert (tmp_path / "fit.nc").stat().st_size < fit.idata.nbytes - spared
    assert az.from_netcdf(tmp_path / "fit.nc")["posterior/covariance"].equals(
        fit.idata["posterior/covariance"]
    )
    loaded = bm.load(tmp_path / "fit.nc")
    xr.testing.assert_allclose(loaded.idata["log_likelihood/x"][1, :5], fit.idata["log_likelihood/x"][1, :5])
    assert az.loo(loaded.idata).elpd == pytest.approx(az.loo(fit.idata).elpd)
