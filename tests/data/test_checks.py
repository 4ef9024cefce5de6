import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.data import strays
from bayesmix.data.kinds import KINDS
from benchmarks.common import real_table
from tests.cases import DIRICHLET


def test_a_zero_part_is_named_with_both_remedies():
    with pytest.raises(bm.DataError, match=r"row 0 .*detection_limits.*dirichlet_multinomial"):
        bm.fit(bm.Mixture("dirichlet", 1), [[0, 0.5, 0.5], [0.2, 0.3, 0.5], [0.3, 0.3, 0.4]])


@pytest.mark.parametrize("family", ["dirichlet", "logistic_normal"])
@pytest.mark.parametrize(
    "scale", [100, 0.999, np.geomspace(200, 4000, 39)[:, None]], ids=["100", "0.999", "mg/L"]
)
def test_rows_are_closed_whatever_their_unit(lake, family, scale):
    model = bm.Mixture(family, 2)
    plain, scaled = (bm.fit(model, table, n_init=8, random_seed=0) for table in (lake, lake * scale))
    assert scaled.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-6)
    assert "closed" in repr(scaled)
    assert "closed" in scaled.summary().attrs["notes"][0]


def test_float32_gives_the_same_fit(lake):
    plain, single = (bm.fit(DIRICHLET, table, random_seed=0) for table in (lake, lake.astype("float32")))
    np.testing.assert_allclose(single.params["alpha"], plain.params["alpha"], rtol=1e-4)


def test_a_covariate_among_the_parts_is_refused():
    with pytest.raises(bm.DataError, match=r"'depth'.*among the parts") as error:
        bm.fit(DIRICHLET, bm.load_dataset("arctic_lake"))
    assert error.value.options == {"exclude": ["depth"]}


@pytest.mark.parametrize("family", ["dirichlet", "gaussian", "dirichlet_multinomial"])
@pytest.mark.parametrize(
    ("name", "values"), [("n", np.arange(1, 40)), ("sample_id", 1000 + 7 * np.arange(39))]
)
def test_row_numbers_and_identifiers_are_refused(lake, family, name, values):
    with pytest.raises(bm.DataError, match=f"'{name}' counts or identifies"):
        bm.fit(bm.Mixture(family, 2), (1000 * lake).round().assign(**{name: values}))


def test_a_numeric_site_code_is_not_fitted_as_a_part():
    with pytest.raises(bm.DataError, match="'site' counts or identifies"):
        bm.fit(DIRICHLET, real_table("hydrochem").select_dtypes("number"))


@pytest.mark.parametrize(("name", "values"), [("depth", np.arange(39)), ("site", np.arange(39) % 5)])
def test_naming_the_columns_lifts_the_refusal(lake, name, values):
    table, model = lake[["sand"]].assign(**{name: values}), bm.Mixture("gaussian", 1)
    with pytest.raises(bm.DataError, match=f"'{name}'.*--columns"):
        bm.fit(model, table)
    assert list(bm.fit(model, bm.Observations(table, columns=list(table))).data) == ["sand", name]


@pytest.mark.parametrize("kind", ["counts", "compositional"])
@pytest.mark.parametrize("n_rows", [5, 8])
def test_no_column_of_a_short_wide_table_is_refused_by_chance(kind, n_rows):
    rng = np.random.default_rng(0)
    for _ in range(100):
        strays.refuse_strays(bm.Observations(rng.integers(1, 9, (n_rows, 300))), KINDS[kind])


@pytest.mark.parametrize(
    ("name", "kind", "doubts"),
    [
        ("PatientID", "counts", 1),
        ("Lab no", "counts", 1),
        ("year", "continuous", 1),
        ("refractive index", "continuous", 0),
        ("lipid", "counts", 0),
        ("NO", "continuous", 0),
    ],
)
def test_whole_numbers_under_the_name_of_a_label_are_doubted(lake, name, kind, doubts):
    table = (1000 * lake).round().assign(**{name: 1500 + 7 * np.arange(39)})
    strays.refuse_strays(bm.Observations(table), KINDS[kind])
    found = strays.doubtful_columns(bm.Observations(table), KINDS[kind])
    assert [name in sentence for sentence in found] == [True] * doubts
    assert strays.doubtful_columns(bm.Observations(table, columns=list(table)), KINDS[kind]) == []


@pytest.mark.parametrize(("name", "message"), [("depth", "among the parts"), ("n", "counts or identifies")])
def test_columns_are_judged_on_what_is_measured(name, message):
    lake = bm.load_dataset("arctic_lake").assign(n=np.arange(39))
    table = bm.Observations(lake[["sand", "silt", "clay", name]])
    values = table.values.copy()
    values[0, 3] = values[5, 0] = np.nan
    assert strays.has_constant_sum(values[:, :3])
    with pytest.raises(bm.DataError, match=message):
        strays.refuse_strays(table._with(values=values), KINDS["compositional"])


def test_a_row_with_an_odd_total_is_fitted_and_named():
    blood = real_table("blood_samples").set_index("id").drop(columns="disease")
    with pytest.warns(bm.DataWarning, match=r"row 'C3' \(1.147\)"):
        assert len(bm.fit(DIRICHLET, blood, n_init=4, random_seed=0).labels) == 36


def with_cell(table, value):
    changed = table.astype(object) if isinstance(value, str) else table.copy()
    changed.loc[5, "silt"] = value
    return changed


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: with_cell(t, np.inf), r"Infinite.* row 5 \(column 'silt'\)"),
        (lambda t: with_cell(t, -0.1), r"Negative.* row 5 \(column 'silt'\)"),
        (lambda t: with_cell(t, "lost"), r"'silt'.*text.*'lost' in row 5"),
        (lambda t: t.mul(t.index != 5, axis=0), "is zero.*row 5"),
        (lambda t: t.assign(site="north"), "'site' holds text"),
        (lambda t: t.head(0), "no rows"),
        (lambda t: t[["sand"]], "One column"),
        (lambda t: t.set_axis(list("aab"), axis=1), "More than one.*'a'"),
        (lambda t: "lake.csv", "read_table"),
        (lambda t: np.ones((3, 20_001)), "limit is 20,000"),
    ],
)
def test_bad_tables_are_named_before_any_fitting(lake, spoil, message):
    for verb in (bm.fit, bm.sample):
        with pytest.raises(bm.DataError, match=message):
            verb(DIRICHLET, spoil(lake))


def test_too_many_components_are_refused(lake):
    with pytest.raises(bm.DataError, match="more than the 39 rows"):
        bm.fit(bm.Mixture("dirichlet", 40), lake)
    with pytest.raises(bm.DataError, match="from 1 to 100"):
        bm.Mixture("dirichlet", 101)


def test_fractional_counts_are_refused(lake):
    with pytest.raises(bm.DataError, match="whole numbers"):
        bm.fit(bm.Mixture("dirichlet_multinomial", 2), lake)


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_degenerate_continuous_columns_are_named(lake, family):
    faithful, model = bm.load_dataset("faithful"), bm.Mixture(family, 2)
    for data, message in [
        (faithful.assign(year=1985), "'year' is constant"),
        (faithful.assign(cycle=faithful.sum(axis=1)), "'cycle' are linearly dependent"),
        (lake, "constant sum.*logistic_normal"),
    ]:
        with pytest.raises(bm.DataError, match=message):
            bm.fit(model, data)


def test_zeros_are_replaced_multiplicatively():
    table = pd.DataFrame([[0, 40, 60], [2, 38, 60], [10, 30, 60]], columns=list("abc"))
    replaced = bm.replace_zeros(table)
    np.testing.assert_allclose(replaced, [[1.3, 40 * 0.987, 60 * 0.987], [2, 38, 60], [10, 30, 60]])
    assert bm.replace_zeros(table, {"a": 1}).loc[0, "a"] == 0.65
    assert table.loc[0, "a"] == 0
    with pytest.raises(bm.DataError, match="'a'"):
        bm.replace_zeros(table.assign(a=0))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("arctic_lake", (39, 4)),
        ("olive_oil", (572, 10)),
        ("twins", (278, 132)),
        ("faithful", (272, 2)),
        ("eustock_returns", (1859, 4)),
    ],
)
def test_bundled_tables_come_with_their_sources(name, shape):
    table = bm.load_dataset(name)
    assert table.shape == shape
    assert "GPL" in table.attrs["source"] or "Artistic" in table.attrs["source"]


def test_shares_that_are_mostly_zeros_are_told_of_counts():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(20, rng.dirichlet(np.full(12, 0.3), 30))
    fit = bm.fit(bm.Mixture("dirichlet", 1), bm.Observations(counts / 20, detection_limits="smallest"))
    assert "--kind counts" in repr(fit)
