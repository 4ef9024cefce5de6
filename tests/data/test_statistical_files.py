"""Stata and SPSS files, with their value labels and declared missing values."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayesmix as bm

SURVEY = pd.DataFrame(
    {
        "income": [21.5, 30.25, -9, 44.0, 18.5, 27.0],
        "pain": [0, 3, 10, 5, 7, 2],
        "region": [2, 1, 2, 3, 1, 3],
        "town": ["Oslo", "", "Lund", "Oslo", "Bern", "Bern"],
    }
)
LABELS = {
    "income": {-9: "refused"},
    "pain": {0: "none", 10: "worst"},
    "region": {1: "south", 2: "north", 3: "other", 4: "other"},
}


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    file = tmp_path / f"survey.{request.param}"
    write = pyreadstat.write_dta if request.param == "dta" else pyreadstat.write_sav
    write(SURVEY, file, variable_value_labels=LABELS)
    return file


def test_labels_make_categories_and_leave_a_scale_as_numbers(labelled):
    found = bm.read_table(labelled, exclude=["income"])
    assert found["region"].tolist() == ["north", "south", "north", "other", "south", "other"]
    assert found["region"].cat.categories.tolist() == ["south", "north", "other"]
    assert found["pain"].tolist() == SURVEY["pain"].tolist()
    assert found["town"].isna().tolist() == (SURVEY["town"] == "").tolist()


@pytest.mark.parametrize("missing", ["-9", "refused"])
def test_a_label_for_no_answer_is_asked_about(labelled, missing):
    with pytest.raises(bm.DataError, match=r"-9 \(refused\)") as error:
        bm.read_table(labelled)
    assert error.value.options == {"missing": ["-9"]}
    found = bm.read_table(labelled, missing=[missing])
    pd.testing.assert_series_equal(found["income"], SURVEY["income"].replace(-9, np.nan))


def test_a_long_code_for_no_answer_is_offered_in_full(tmp_path):
    table = SURVEY[["income"]].replace(-9, 9_999_998)
    pyreadstat.write_sav(table, tmp_path / "a.sav", variable_value_labels={"income": {9_999_998: "refused"}})
    with pytest.raises(bm.DataError) as error:
        bm.read_table(tmp_path / "a.sav")
    assert error.value.options == {"missing": ["9999998"]}


def test_declared_missing_values_are_missing(tmp_path):
    pyreadstat.write_sav(
        SURVEY,
        tmp_path / "a.sav",
        variable_value_labels=LABELS,
        missing_ranges={"income": [{"lo": -9, "hi": -1}]},
    )
    coded = SURVEY.assign(income=SURVEY["income"].astype(object).replace(-9, "a"))
    pyreadstat.write_dta(coded, tmp_path / "a.dta", missing_user_values={"income": ["a"]})
    for name in ("a.sav", "a.dta"):
        found = bm.read_table(tmp_path / name)
        pd.testing.assert_series_equal(found["income"], SURVEY["income"].replace(-9, np.nan))


def test_a_code_in_single_precision_is_found_and_can_be_listed(tmp_path):
    table = pd.DataFrame({"t": np.append(np.linspace(-5, 25, 30), -99.9)}, dtype="float32")
    table.to_stata(tmp_path / "a.dta", write_index=False)
    with pytest.raises(bm.DataError, match="code for a missing value"):
        bm.fit(bm.Mixture("gaussian", 1), bm.read_table(tmp_path / "a.dta"))
    assert bm.read_table(tmp_path / "a.dta", missing=["-99.9"])["t"].isna().tolist() == [False] * 30 + [True]


def test_without_the_extra_the_message_says_how_to_install_it(read, monkeypatch):
    monkeypatch.setattr("bayesmix.reading.typed.find_spec", lambda name: None)
    with pytest.raises(bm.DataError, match=r'pip install "\.\[spss\]"'):
        read(b"$FL2", "a.sav")


@pytest.mark.parametrize(("name", "form"), [("a.dta", "Stata"), ("a.sav", "SPSS")])
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"<stata_dta><header>"])
def test_a_damaged_file_is_named(read, name, form, content):
    with pytest.raises(bm.DataError, match=f"not {form}, or is damaged"):
        read(content, name)
