"""A new row's answer depends on that row and the fit alone."""

import io
from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import bayesmix as bm
from bayesmix.cli.commands import app

pytestmark = pytest.mark.filterwarnings("ignore:.*no cluster")
N = np.nan
COLUMNS = list("abcde")
VERBS = ("predict", "predict_proba", "typicality", "impute")
MODELS = [
    ("dirichlet", True),
    ("logistic_normal", True),
    ("logistic_t", False),
    ("gaussian", False),
]


def samples(rng, n_rows, closed):
    """Two groups with missing cells, zeros under a limit in d, and "<LOD" in e."""
    alpha = np.array([[40, 30, 20, 3, 4], [30, 40, 20, 5, 2]])[rng.integers(2, size=n_rows)]
    parts = rng.gamma(alpha)
    totals = rng.normal(100, 0.3, n_rows) if closed else rng.uniform(50, 150, n_rows)
    rows = pd.DataFrame(parts * (totals / parts.sum(axis=1))[:, None], columns=COLUMNS)
    rows["d"] *= rows["d"] > 2
    return rows.mask((rng.random(rows.shape) < 0.15) & rows.columns.isin(["a", "b", "c"]))


def with_words(rows, limit):
    return rows.assign(e=rows["e"].astype(object).mask(rows["e"] < limit, "<LOD"))


def answers(fit, data):
    return [np.asarray(getattr(fit, verb)(data), float) for verb in VERBS]


def assert_same(found, expected, rows=slice(None)):
    for verb, ours, theirs in zip(VERBS, found, expected):
        np.testing.assert_allclose(ours, theirs[rows], rtol=1e-6, atol=1e-9, err_msg=verb)


@pytest.fixture(scope="module", params=MODELS, ids=str)
def case(request):
    """A fit, and new rows: if it is closed, of two units."""
    (name, closed), rng = request.param, np.random.default_rng(0)
    table = bm.Observations(samples(rng, 120, closed), detection_limits={"d": 2})
    fit = bm.fit(bm.Mixture(name, 2), table, n_init=1, max_iter=15, random_seed=0)
    new = samples(rng, 24, closed)
    new.iloc[0] = N
    new.iloc[1, :3] = N
    new.iloc[2:6] /= 100 if closed else 1
    return fit, new


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
class TestARowsAnswer:
    def test_is_the_same_in_any_batch(self, case):
        fit, new = case
        rng, new = np.random.default_rng(1), with_words(new, 1.5)
        together = answers(fit, new)
        for rows in [*np.arange(len(new))[:, None], *(rng.choice(len(new), size) for size in (2, 5, 40))]:
            assert_same(answers(fit, new.iloc[rows]), together, rows)

    def test_is_the_same_however_it_is_wrapped(self, case):
        fit, new = case
        expected = answers(fit, new)
        for wrapped in (
            new.to_numpy(),
            new.to_numpy().tolist(),
            pa.table(new),
            bm.Observations(new[COLUMNS[::-1]]),
        ):
            assert_same(answers(fit, wrapped), expected)
        for row in range(8):
            assert_same(answers(fit, new.iloc[row]), expected, [row])
        for lazy in (dd.from_pandas(new, 5), da.from_array(new.to_numpy(), 3)):
            assert_same([fit.predict(lazy).compute(), fit.predict_proba(lazy).compute()], expected)

    def test_takes_no_limit_from_its_batch(self, case):
        fit, new = case
        new = with_words(new, 1.5)
        expected = answers(fit, new)
        assert (new["e"] == "<LOD").any()
        for limits in (None, {"d": "smallest"}):
            assert_same(answers(fit, bm.Observations(new, detection_limits=limits)), expected)

    def test_keeps_its_own_limit_on_dask(self, case):
        fit, new = case
        new, limits = new.iloc[6:], {"d": 0.7}
        expected = fit.predict_proba(bm.Observations(new, detection_limits=limits))
        lazy = bm.Observations(dd.from_pandas(new, 4), detection_limits=limits)
        np.testing.assert_allclose(fit.predict_proba(lazy).compute(), expected)
        assert abs(expected - fit.predict_proba(new)).max() > 1e-3

    def test_is_the_same_from_the_command(self, case, tmp_path):
        fit, new = case
        new = with_words(new, 1.5).iloc[1:]
        fit.save(tmp_path / "fit.nc")
        new.to_csv(tmp_path / "new.csv", index=False)
        found = command(tmp_path)
        np.testing.assert_array_equal(found["cluster"], fit.predict(new))
        np.testing.assert_allclose(found["typicality"], fit.typicality(new), atol=1e-4)
        np.testing.assert_allclose(found.filter(like="probability"), fit.predict_proba(new), atol=1e-4)


def command(folder, *options):
    result = CliRunner().invoke(app, ["predict", str(folder / "fit.nc"), str(folder / "new.csv"), *options])
    assert result.exit_code == 0, result.exception
    return pd.read_csv(io.StringIO(result.stdout))


def per_cent(*alphas):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(100 * np.vstack([rng.dirichlet(alpha, 100) for alpha in alphas]), columns=COLUMNS[:4])
    return bm.fit(bm.Mixture("dirichlet", 2), rows, n_init=2, random_seed=0), rows


def test_fractions_have_the_answers_of_the_same_rows_in_per_cent():
    fit, rows = per_cent([40, 30, 20, 10], [10, 20, 30, 40])
    rows.iloc[::2, 0] = rows.iloc[::3, 2] = N
    *expected, filled = answers(fit, rows)
    assert_same(answers(fit, rows / 100), [*expected, filled / 100])


def test_the_unit_is_told_though_each_part_is_sometimes_tiny():
    rows = np.random.default_rng(0).dirichlet(np.full(6, 0.8), 300)
    fit = bm.fit(bm.Mixture("dirichlet", 1), rows)
    rows[:, :2] = N
    np.testing.assert_allclose(fit.impute(rows).sum(axis=1), 1)
    np.testing.assert_allclose(fit.impute(100 * rows).sum(axis=1), 100)


def test_a_unit_that_cannot_be_told_is_asked_for(tmp_path):
    fit, rows = per_cent([4000, 12, 8, 6], [60, 24, 16, 12])
    new = rows.iloc[:5].assign(a=N)  # in fractions, these would be rows of the second cluster
    for batch in (new, pd.concat([new, rows.iloc[-1:]])):
        with pytest.raises(bm.DataError, match=r"unit of rows 0, 1, 2, 3, 4 .*total=100"):
            fit.predict(batch)
    stated = bm.Observations(new, total=100)
    np.testing.assert_array_equal(fit.predict(stated), fit.labels[:5])
    np.testing.assert_allclose(fit.impute(stated), rows.iloc[:5])
    np.testing.assert_array_equal(fit.predict(bm.Observations(new, total=1)), fit.labels[-5:])
    lazy = bm.Observations(dd.from_pandas(new, 2), total=100)
    np.testing.assert_array_equal(fit.predict(lazy).compute(), fit.labels[:5])
    fit.save(tmp_path / "fit.nc")
    new.to_csv(tmp_path / "new.csv", index=False)
    np.testing.assert_array_equal(command(tmp_path, "--total", "100")["cluster"], fit.labels[:5])


def test_a_fit_refuses_a_total_that_its_rows_do_not_have(lake):
    with pytest.raises(bm.DataError, match="no total of 100"):
        bm.fit(bm.Mixture("dirichlet", 1), bm.Observations(lake, total=100))


def test_a_fit_on_dask_reads_lod_by_all_the_rows():
    rows = with_words(samples(np.random.default_rng(0), 60, False).fillna(20), 2).astype({"e": str})
    model = bm.Mixture(bm.Gaussian("diagonal"), 1)
    expected = bm.fit(model, rows).log_likelihood
    assert bm.fit(model, dd.from_pandas(rows, 6)).log_likelihood == pytest.approx(expected, abs=1e-3)


def test_a_repeated_column_is_named(lake):
    fit = bm.fit(bm.Mixture("dirichlet", 1), lake)
    with pytest.raises(bm.DataError, match=r"More than one.*'silt'"):
        fit.predict(pd.concat([lake, lake["silt"]], axis=1))


def test_an_arrow_table_keeps_its_names(lake):
    table = pa.Table.from_pandas(lake)
    pd.testing.assert_frame_equal(bm.Observations(table).frame(), bm.Observations(lake).frame())


def test_weight_concentration_is_refused_beside_covariates_but_a_saved_fit_with_both_predicts(lake, tmp_path):
    rows, sparse = lake.assign(depth=np.arange(len(lake)) / 7), bm.Mixture("dirichlet", 2, 0.05)
    table = bm.Observations(rows, covariates="depth")
    with pytest.raises(bm.DataError, match=r"weight_concentration=0\.05.*'depth'"):
        bm.fit(sparse, table)
    fit = bm.fit(bm.Mixture("dirichlet", 2), table, n_init=2, random_seed=0)
    replace(fit, model=sparse).save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.model == sparse
    assert_same(answers(loaded, rows), answers(fit, rows))
    np.testing.assert_allclose(loaded.predict_proba(bm.Observations(rows)), fit.memberships)
