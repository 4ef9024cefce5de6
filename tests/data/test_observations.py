"""What a table's cells and the columns beside them are taken to mean."""

import re

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from benchmarks.common import real_table
from tests.cases import DIRICHLET, simulated

N = np.nan
LAB = pd.DataFrame({"Cu": [3, "<0.5", "bdl", 0.2, None], "Ni": [0, 4, "n.d.", 7, 5], "Zn": [9.0, 8, 7, 0, 5]})


def test_non_detects_are_censored_at_their_own_limit_or_their_columns():
    table = bm.Observations(LAB, detection_limits={"Ni": "smallest"})
    np.testing.assert_array_equal(table.limits.T, [[N, 0.5, 0.5, N, N], [4, N, 4, N, N], [N] * 5])
    np.testing.assert_array_equal(table.values.T, [[3, N, N, 0.2, N], [N, 4, N, 7, 5], [9, 8, 7, 0, 5]])
    assert re.search(r"1 cell .*missing.*row 4 \(column 'Cu'\).* 4 cells .*limit", repr(table))


def test_each_cell_may_have_its_own_limit():
    table = bm.Observations(np.array([[0, 1.0], [0, 0], [5, 2]]), detection_limits=[[1, 9], [2, 3], [9, 9]])
    np.testing.assert_array_equal(table.limits, [[1, N], [2, 3], [N, N]])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LAB, {}, "'Ni' has 'n.d.' in row 2.*--detection-limits.*--missing"),
        (LAB.assign(Zn=">10000"), {"detection_limits": 1}, "'>10000' in row 0.*NaN"),
        (LAB, {"detection_limits": {"Pb": 1}}, "names 'Pb'"),
        (LAB, {"detection_limits": [1, 2]}, "one for each of 3 columns"),
        (LAB, {"detection_limits": "low"}, "numbers or 'smallest'"),
        (LAB.assign(Zn=0), {"detection_limits": True}, "no limit.*'Zn'"),
        (LAB[["Zn"]], {"known_labels": ["a", "A ", "b", "", None]}, "'a', 'A '.*by case"),
        (LAB[["Zn"]], {"known_labels": "source"}, "names 'source'"),
        (LAB[["Zn"]], {"frequencies": [1, 2, -1, 1, 1]}, "negative in row 2"),
        (LAB[["Zn"]], {"frequencies": [1, 2, 0.5, 1, 1]}, "fraction in row 2.*sampling_weights"),
        (LAB[["Zn"]], {"sampling_weights": [1, N, 1, 1, 1]}, "missing.* in row 1"),
        (LAB[["Zn"]], {"sampling_weights": [0] * 5}, "Every weight"),
        (LAB[["Zn"]], {"sampling_weights": [1] * 5, "frequencies": [1] * 5}, "not both"),
        (LAB[["Zn"]], {"frequencies": [1, 2]}, "has 2 rows"),
        (LAB[["Zn"]].assign(depth=3), {"covariates": "depth"}, "'depth' is constant"),
        (LAB[["Zn"]].assign(rock="a"), {"covariates": "rock"}, "'rock' is constant"),
        (
            LAB[["Zn"]].assign(depth=[1, 2, N, 4, 5]),
            {"covariates": ["depth"]},
            "'depth' is missing.* in row 2",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_named(table, options, message):
    with pytest.raises(bm.DataError, match=message):
        bm.Observations(table, **options)


def test_a_series_beside_the_table_goes_by_row_name():
    table = pd.DataFrame({"x": [1.5, 2.5, 3.5]}, index=list("abc"))
    assert bm.Observations(table, frequencies=pd.Series({"c": 3, "a": 1, "b": 2})).weights.tolist() == [
        1,
        2,
        3,
    ]


def test_numbered_classes_are_sorted_as_numbers():
    assert bm.Observations(LAB[["Zn"]], known_labels=[10, 2, N, 2, 9]).recipe.classes == ("2", "9", "10")


def test_a_row_with_nothing_measured_gets_the_weights_and_is_named():
    birds = real_table("penguins").loc[:, "bill_length_mm":"body_mass_g"]
    fit = bm.fit(bm.Mixture("gaussian", 3), birds, n_init=4, random_seed=0)
    np.testing.assert_allclose(fit.memberships[[3, 271]], [fit.weights] * 2)
    assert any("Too little" in note and "rows 3, 271" in note for note in fit.table.notes)
    whole = bm.fit(fit.model, birds.dropna(), init=fit)
    assert whole.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-5)


def test_gaps_that_cannot_be_fitted_are_refused(lake):
    with pytest.raises(bm.DataError, match="Nothing was measured in 'mud'"):
        bm.fit(DIRICHLET, lake.assign(mud=N))
    counts = simulated("dirichlet_multinomial", 20)[0].astype(float)
    counts.loc[4, "b"] = N
    with pytest.raises(bm.DataError, match=r"row 4 \(column 'b'\).*put 0 there.*remove"):
        bm.fit(bm.Mixture("dirichlet_multinomial", 2), counts)


def test_new_rows_are_matched_by_name_whatever_their_form(lake):
    named, bare = (bm.fit(DIRICHLET, table, random_seed=0) for table in (lake, lake.to_numpy()))
    expected = named.memberships
    np.testing.assert_array_equal(bare.predict_proba(pd.DataFrame(lake.to_numpy())[[2, 1, 0]]), expected)
    np.testing.assert_array_equal(bare.predict_proba(lake), expected)
    np.testing.assert_array_equal(named.predict_proba(bm.Observations(lake.iloc[:, ::-1])), expected)
    np.testing.assert_allclose(named.predict_proba(lake.iloc[5, ::-1]), expected[[5]])
