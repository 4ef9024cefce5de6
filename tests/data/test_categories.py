"""Levels keep their names and their order, and bad categories and counts of events are refused by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesmix as bm
from bayesmix.data.censoring import smallest_positive
from tests.studies import ANSWERS, BODY, EVENTS, MIXED, study, with_gaps

MODEL = bm.Mixture("categorical", 2)
TABLE = study()[0]
WORDS = TABLE[ANSWERS[:3]].assign(
    **{name: np.where(TABLE[name], "agree", "disagree") for name in ANSWERS[4:]}
)


@pytest.fixture(scope="module")
def fit():
    return bm.fit(MODEL, TABLE[ANSWERS], random_seed=0)


def test_levels_keep_their_names_and_their_order(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bm.load(tmp_path / "fit.nc")):
        chances = each.profiles().probabilities
        assert {name: chances.loc[name].index.tolist() for name in ANSWERS[:4]} == {
            "smoker": ["no", "yes"],
            "pain": ["none", "mild", "severe"],
            "insured": ["False", "True"],
            "rating": ["1", "2", "5", "10"],
        }
        pd.testing.assert_frame_equal(each.data.astype({"smoker": "str"}), TABLE[ANSWERS])


RECODINGS = {
    "text": lambda column: column.map("level {}".format).astype("str"),
    "objects": lambda column: column.astype(object),
    "categories, reversed": lambda column: pd.Categorical(column, column.unique()[::-1].tolist()),
    "codes from 1": lambda column: pd.factorize(column)[0] + 1,
    "fractions": lambda column: pd.factorize(column)[0] * -0.3,
    "halves": lambda column: pd.factorize(column)[0] + 0.5,
}


@pytest.mark.parametrize("recoding", RECODINGS)
def test_the_coding_changes_nothing(recoding, fit):
    other = bm.fit(MODEL, TABLE[ANSWERS].apply(RECODINGS[recoding]), random_seed=0)
    assert (other.log_likelihood, other.n_parameters) == pytest.approx((fit.log_likelihood, fit.n_parameters))
    assert_allclose(other.memberships, fit.memberships, atol=1e-6)


def test_new_rows_are_matched_by_name_whatever_their_type(fit):
    rows = TABLE[ANSWERS][:7]
    for other in (
        rows.astype("str"),
        rows.astype("category"),
        rows.iloc[:, ::-1],
        rows.astype({"rating": float}),
    ):
        assert_allclose(fit.predict_proba(other), fit.memberships[:7])
    assert_allclose(fit.predict_proba(rows[:1]), fit.memberships[:1])


def test_a_table_of_words_needs_no_kind():
    chosen = bm.select(WORDS, n_components=[1, 2, 3], random_seed=0)
    assert (chosen.best.model.family.name, chosen.best.model.n_components) == ("categorical", 2)


def test_numbers_are_not_taken_for_categories_unasked():
    with pytest.raises(bm.DataError, match="categorical"):
        bm.analyse(TABLE[ANSWERS[4:]])
    with pytest.raises(bm.DataError, match=r"'q0'.*categorical"):
        bm.fit(bm.Mixture("gaussian", 2), TABLE[[*BODY, "q0"]])
    with pytest.raises(bm.DataError, match=r"'smoker'.*categorical"):
        bm.fit(bm.Mixture("gaussian", 2), TABLE[[*BODY, "smoker"]])


@pytest.mark.parametrize(("name", "level"), [("smoker", "quit"), ("smoker", "Yes"), ("rating", 3)])
def test_a_new_level_is_refused(fit, name, level):
    rows = TABLE[ANSWERS][:3].copy()
    rows.loc[1, name] = level
    for method in (fit.predict, fit.score_samples, fit.impute, fit.typicality):
        with pytest.raises(bm.DataError, match=rf"'{name}'.*{level}"):
            method(rows)


@pytest.mark.parametrize("level", ["Yes", "YES", "y es"])
def test_levels_that_differ_only_by_case_or_spaces_are_refused(level):
    table = WORDS.assign(smoker=[level, *WORDS["smoker"][1:]])
    with pytest.raises(bm.DataError, match=rf"'smoker'.*'{level}'"):
        bm.fit(MODEL, table)
    assert table["smoker"][0] == level


def test_a_column_of_nearly_all_distinct_values_is_refused():
    with pytest.raises(bm.DataError, match="'person' has 190 different values in 200 rows"):
        bm.fit(MODEL, WORDS.assign(person=[f"P{i % 190}" for i in range(200)]))
    with pytest.raises(bm.DataError, match="'height' has 200 different values"):
        bm.fit(MODEL, TABLE[[*ANSWERS, "height"]])


@pytest.mark.parametrize("count", [-1, 2.5])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", MIXED], ids=["poisson", "wider", "mixed"])
def test_a_negative_or_fractional_count_of_events_is_refused(family, count):
    table = TABLE[list(MIXED.kind.columns) if family is MIXED else EVENTS].astype({"falls": float})
    fitted = bm.fit(bm.Mixture(family, 2), table, n_init=1, random_seed=0)
    table.loc[5, "falls"] = count
    for refuses in (fitted.predict, lambda rows: bm.fit(fitted.model, rows)):
        with pytest.raises(bm.DataError, match=r"row 5.*'falls'"):
            refuses(table)


def test_a_column_in_two_terms_is_refused():
    with pytest.raises(bm.DataError, match="'visits'"):
        bm.Product(a=("poisson", ["visits", "falls"]), b=("categorical", ["smoker", "visits"]))
    with pytest.raises(bm.DataError, match="'visits'"):
        bm.select(TABLE, kind={"events": ["visits"], "continuous": ["visits", "height"]})


def test_a_products_missing_column_is_named():
    with pytest.raises(bm.DataError, match="'pills'"):
        bm.fit(bm.Mixture(MIXED, 2), TABLE.drop(columns="pills"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_of_answers_gives_the_fit_of_its_frame(suffix, tmp_path):
    table, path = with_gaps(WORDS), tmp_path / f"answers.{suffix}"
    getattr(table, f"to_{suffix}")(path, index=False)
    read, direct = (bm.fit(MODEL, rows, random_seed=0) for rows in (bm.read_table(path), table))
    assert read.table.columns == direct.table.columns
    assert read.log_likelihood == pytest.approx(direct.log_likelihood)
    assert set(read.profiles().probabilities.loc["pain"].index) == {"none", "mild", "severe"}


def test_the_smallest_positive_value_ignores_all_others():
    cells = [0.0, -0.0, -3.0, np.nan, -np.nan, -np.inf, 5e-324, 0.25, 7.0, 1e300]
    values = np.random.default_rng(0).choice(cells, (3, 400))
    expected = [min((value for value in column if value > 0), default=np.nan) for column in values.T]
    assert_array_equal(smallest_positive(values), expected)


def test_one_level_is_known_however_a_program_writes_it():
    table = WORDS.assign(smoker=WORDS["smoker"].replace("yes", "s\u00ed"))
    fit = bm.fit(MODEL, table, random_seed=0)
    table.loc[::2, "smoker"] = table["smoker"].str.normalize("NFD")
    assert bm.fit(MODEL, table, random_seed=0).log_likelihood == pytest.approx(fit.log_likelihood)
    resaved = table.assign(insured=table["insured"].astype("str").str.upper())
    assert_allclose(fit.predict_proba(resaved), fit.memberships)


@pytest.mark.parametrize("slip", ["yes.", "yes\0", "\uff59\uff45\uff53", "#REF!"])
def test_a_slip_is_no_level(slip):
    with pytest.raises(bm.DataError, match="'smoker' has"):
        bm.fit(MODEL, WORDS.assign(smoker=[slip, *WORDS["smoker"][1:]]))


def test_an_empty_column_among_words_is_named():
    with pytest.raises(bm.DataError, match="Nothing was measured in 'notes'"):
        bm.select(WORDS.assign(notes=np.nan))
