"""Rows in sequence whose steps are very uneven, whose positions are dates, or that have no clusters at all."""

import datetime

import dask.dataframe as dd
import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm
from bayesmix.checks.serial import within_clusters
from bayesmix.data.order import links_of

ALPHA = np.array([[9, 5, 3], [5, 6, 5]])
HOUR = 1 / 24
TWO_GAUSSIANS = bm.Mixture("gaussian", 2)


def visits(steps, kept, per):
    """Rows whose label is `kept` with this chance `per` so many days, and their labels."""
    rng, labels = np.random.default_rng(0), [0]
    for step in steps[1:]:
        labels.append(labels[-1] if rng.random() < kept ** (step / per) else rng.integers(2))
    rows = np.array([rng.dirichlet(ALPHA[k]) for k in labels])
    return bm.Observations(rows, order=np.cumsum(steps)), np.array(labels)


DESIGNS = {
    "months, in pairs an hour apart": (np.resize([30, HOUR], 600), 0.9, 30),
    "months, in bursts of seconds": (np.resize([30, 1e-5, 1e-5, 1e-5], 800), 0.9, 30),
    "hours, with most steps a month": (np.resize([30] * 6 + [HOUR] * 5, 400), 0.8, HOUR),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_each_way_of_fitting_finds_how_long_the_labels_last(design):
    steps, kept, per = DESIGNS[design]
    (rows, labels), model = visits(steps, kept, per), bm.Mixture("dirichlet", 2)
    truth = {"alpha": ALPHA, "persistence": kept ** (rows.recipe.order.step / per)}
    fit = bm.fit(model, rows, random_seed=0)
    assert fit.log_likelihood == pytest.approx(bm.fit(model, rows, init=truth).log_likelihood, abs=0.01)
    chosen = bm.select(rows, "dirichlet", 2, random_seed=0).best
    assert (chosen.table.recipe.transitions, chosen.bic) == ("persistent", pytest.approx(fit.bic, abs=0.02))
    full = bm.fit(bm.Mixture("dirichlet", 2, transitions="full"), rows, random_seed=0)
    n_runs = 1 + np.count_nonzero(np.diff(labels))
    for found in (fit, full, bm.sample(model, rows, init=fit, random_seed=0)):
        # The number of runs is about Poisson, and the clusters overlap.
        assert abs(np.log(found.run_lengths.mean() * n_runs / steps.sum())) < 0.1 + 3 / np.sqrt(n_runs)


def test_each_cluster_is_told_its_own_run_length():
    values = np.random.default_rng(0).normal(size=6003)
    values[2000::2001] += 30
    fit = bm.fit(
        bm.Mixture("gaussian", 2, transitions="full"), bm.Observations(values, order=True), random_seed=0
    )
    np.testing.assert_allclose(fit.run_lengths, [2000, 1], rtol=0.02)
    assert f"{fit.run_lengths[0]:,.0f} rows for cluster 0, {fit.run_lengths[1]:.3g} rows" in " ".join(
        repr(fit).split()
    )


def checked(values, n_components):
    rows = bm.Observations(values, order=True)
    return bm.predictive_check(bm.sample(bm.Mixture(bm.Gaussian("tied"), n_components), rows, random_seed=0))


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_trend_fails_the_check_within_its_zones_and_true_zones_pass(seed):
    noise, position = np.random.default_rng(seed).normal(size=(300, 2)), np.arange(300)[:, None]
    trend = checked(noise + position * [9 / 300, 0], 3)
    assert (trend.ok, trend.p_serial_within < 0.01) == (False, True)
    assert trend.serial_within["observed"].idxmax() == trend.drift["observed"].idxmax() == "x0"
    assert len(bm.plot.predictive(trend).axes) == 5
    assert checked(noise + position // 100 * [3, 0], 3).p_serial_within > 0.01


def test_the_drift_is_that_of_a_line_through_each_run():
    labels, values = np.repeat([0, 1, 0], [20, 30, 25]), np.random.default_rng(0).normal(size=75)
    departures = values - pd.Series(values).groupby(labels).transform("mean").to_numpy()
    explained = [
        len(run) * run.var() * stats.linregress(np.arange(len(run)), run).rvalue ** 2
        for run in np.split(departures / departures.std(), [20, 50])
    ]
    found = within_clusters(values[:, None], labels, links_of(np.arange(75.0), None))[1]
    assert found == pytest.approx(stats.norm.isf(stats.chi2.sf(sum(explained), 3)), abs=0.1)


def test_the_findings_say_that_dynamic_clustering_ignores_the_order():
    rows = visits(np.ones(200), 0.97, 1)[0]
    found = bm.analyse(rows, family="dirichlet", n_components=2, posterior=False, random_seed=0).findings
    explanation = found.set_index("question")["explanation"]["Do the methods agree?"]
    assert ("ignores the order" in explanation, "overlap" in explanation) == (True, False)


DAYS = pd.Series(pd.date_range("2019-12-15", periods=40))
STEP = np.random.default_rng(0).normal(size=(40, 2)) + 8 * (np.arange(40) >= 20)[:, None]


@pytest.mark.parametrize(
    "dates",
    [
        DAYS.dt.date.astype("date32[pyarrow]"),
        DAYS.dt.tz_localize(dateutil.tz.gettz("Europe/Paris")),
        DAYS.dt.tz_localize(dateutil.tz.tzoffset("ours", 3600)),
        DAYS.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
        DAYS.dt.tz_localize("Asia/Tokyo").astype("timestamp[us, tz=Asia/Tokyo][pyarrow]"),
    ],
    ids=lambda dates: str(dates.dtype)[:28],
)
def test_dates_of_any_library_and_zone_are_days_apart(dates, tmp_path):
    bm.fit(TWO_GAUSSIANS, bm.Observations(STEP, order=dates), random_seed=0).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc")
    assert (fit.table.recipe.order.most_step, fit.zones()["first"].iloc[1]) == (1, pd.Timestamp(dates[20]))


@pytest.mark.parametrize(("form", "frequency"), [("%Y%m%d", "D"), ("%Y%m", "MS"), ("%Y%m%d%H%M", "D")])
@pytest.mark.parametrize("kind", [int, float, str])
def test_dates_written_as_numbers_are_dates(form, frequency, kind):
    dates = pd.date_range("2019-12-01", periods=40, freq=frequency)
    table = pd.DataFrame(STEP, columns=["a", "b"]).assign(day=dates.strftime(form).astype(kind))
    fit = bm.fit(TWO_GAUSSIANS, bm.Observations(table, order="day"), random_seed=0)
    np.testing.assert_array_equal(np.diff(fit.table.positions), np.diff(dates) / np.timedelta64(1, "D"))
    np.testing.assert_array_equal(fit.predict(table), fit.labels)


@pytest.mark.parametrize("form", ["%y%m%d", "%d%m%Y"])
def test_numbers_that_may_be_dates_of_an_unknown_form_get_a_question(form):
    with pytest.raises(bm.DataError, match="could all be dates"):
        bm.Observations(STEP, order=(DAYS + pd.Timedelta(days=2000)).dt.strftime(form).astype(int))


@pytest.mark.parametrize("first", [1900, 200_001, 20_200_101, 1_700_000_000])
def test_other_numbers_stay_numbers(first):
    positions = first + np.arange(40)
    np.testing.assert_array_equal(bm.Observations(STEP, order=positions).positions, positions)


def test_one_new_row_is_a_sequence_but_cannot_be_fitted():
    fit = bm.fit(TWO_GAUSSIANS, bm.Observations(STEP, order=np.arange(40)), random_seed=0)
    assert fit.predict(bm.Observations(STEP[-1:], order=[50])) == fit.labels[-1]
    with pytest.raises(bm.DataError, match="no row follows another"):
        bm.fit(TWO_GAUSSIANS, bm.Observations(STEP, sequences=np.arange(40)))


@pytest.mark.parametrize("n_partitions", [3, 40])
def test_dask_takes_only_an_order_that_cannot_change(n_partitions):
    table = pd.DataFrame(
        np.repeat(STEP, 3, axis=0) + np.random.default_rng(1).normal(size=(120, 2)), columns=["a", "b"]
    )
    table["site"] = np.arange(120) % 3
    collection, options = dd.from_pandas(table, n_partitions), {"n_init": 1, "random_seed": 0}
    whole = bm.fit(TWO_GAUSSIANS, bm.Observations(table, sequences="site"), **options)
    with pytest.raises(bm.DataError, match="shuffle_method='tasks'"):
        bm.fit(TWO_GAUSSIANS, bm.Observations(collection, sequences="site"))
    changing = collection.shuffle(on="site", shuffle_method="disk")
    with pytest.raises(bm.DataError, match="no column gives their order"):
        bm.fit(TWO_GAUSSIANS, bm.Observations(changing, sequences="site"))
    with pytest.raises(bm.DataError, match="out of line"):
        whole.predict(changing)
    advised = collection.shuffle(on="site", shuffle_method="tasks", npartitions=2)
    lazy = bm.fit(TWO_GAUSSIANS, bm.Observations(advised, sequences="site"), init=whole, **options)
    assert lazy.log_likelihood == pytest.approx(whole.log_likelihood)
    np.testing.assert_array_equal(whole.predict(advised).compute(), whole.labels[advised.compute().index])
