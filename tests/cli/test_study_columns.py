"""A study's other columns and codes get a question, from Python and from the command."""

import json

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.data.checks import check_table
from bayesmix.data.codes import coded_cells
from bayesmix.data.kinds import COMPOSITIONAL, COUNTS
from bayesmix.data.study_columns import study_columns
from benchmarks.common import DATA

RNG = np.random.default_rng(0)
TAXA = pd.DataFrame(RNG.poisson([90, 40, 20, 9], (40, 4)), columns=["moss", "fern", "reed", "sedge"])
METALS = pd.DataFrame(RNG.lognormal([3, 2, 4], 0.4, (40, 3)).round(2), columns=["Cu", "Pb", "Zn"])
FLAG = np.arange(40) % 2
OTHERS = {
    "counts": (TAXA, {"age": RNG.integers(20, 70, 40), "visit": 1 + np.arange(40) % 3, "obese": FLAG}),
    "compositional": (
        METALS,
        {"Xloc": RNG.uniform(1, 5, 40), "lat": RNG.uniform(47, 48, 40), "long": RNG.uniform(-8, -7, 40)},
    ),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_columns_are_asked_about_and_left_out(run, offered, kind):
    parts, others = OTHERS[kind]
    parts.assign(**others).to_csv("study.csv", index=False)
    with pytest.raises(bm.DataError, match="may not belong among the parts") as error:
        bm.select(bm.read_table("study.csv"), kind=kind)
    assert error.value.options == {"exclude": list(others)}
    refusal = run(f"fit study.csv --kind {kind} -k 1 --json")[0]
    assert json.loads(run(offered(refusal))[1])["columns"] == list(parts)


@pytest.mark.parametrize("kind", [COUNTS, COMPOSITIONAL])
@pytest.mark.parametrize(
    "name",
    ["Age (years)", "host_age", "decimalLatitude", "Y_coord", "easting_m", "Visit no.", "BMI", "depth_cm"],
)
def test_names_that_no_part_has(kind, name):
    assert list(study_columns(bm.Observations(TAXA.assign(**{name: 30 + FLAG})), kind)) == [name]


@pytest.mark.parametrize("name", ["Y", "x", "age_0_14", "sleep_time", "Long-tailed tit", "longum", "Ag"])
def test_names_that_a_part_may_have(name):
    assert not study_columns(bm.Observations(TAXA.assign(**{name: 30 + FLAG})), COUNTS)


def test_a_column_that_is_not_named_as_the_taxa_are():
    table = TAXA.add_prefix("g__").assign(Nugent=FLAG + 4, Other=7 + FLAG)
    assert list(study_columns(bm.Observations(table), COUNTS)) == ["Nugent"]


@pytest.mark.parametrize(
    "name", ["4479944", "14 Unassigned", "Lachnospiraceae_unclassified", "Prevotellaceae"]
)
def test_a_taxon_that_is_named_in_another_way_is_not_asked_about(name):
    assert not study_columns(bm.Observations(TAXA.add_prefix("g__").assign(**{name: 7 + FLAG})), COUNTS)


def test_a_flag_is_told_from_the_rare_taxa_around_it():
    twins = bm.load_dataset("twins").iloc[:, 2:]
    assert (twins.max() == 1).sum() > 10
    assert not study_columns(bm.Observations(twins), COUNTS)
    assert list(study_columns(bm.Observations(twins.assign(arm=np.arange(278) % 2)), COUNTS)) == ["arm"]


def test_no_column_of_a_real_composition_is_asked_about():
    for folder in ("labelled", "unseen"):
        index = pd.read_csv(DATA / folder / "index.csv")
        for name in index["name"][index["kind"] == "compositional"]:
            table = pd.read_csv(DATA / folder / f"{name}.csv").drop(columns="label")
            assert not study_columns(bm.Observations(table), COMPOSITIONAL), name


def test_an_age_is_a_measurement_among_measurements_and_a_part_when_it_is_named(run, offered):
    table = METALS.assign(age=OTHERS["counts"][1]["age"])
    table.to_csv("ages.csv", index=False)
    assert json.loads(run(offered(run("fit ages.csv -k 1 --json")[0]))[1])["columns"] == list(table)
    assert check_table(bm.Observations(table, columns=list(table)), "compositional").columns == tuple(table)


def test_coordinates_beside_a_constant_sum_do_not_change_its_kind(run, offered, lake):
    lake.assign(**{name: values[:39] for name, values in OTHERS["compositional"][1].items()}).to_csv(
        "map.csv"
    )
    result = json.loads(run(offered(run("fit map.csv -k 1 --json")[0]))[1])
    assert (result["columns"], "--kind" in run("fit map.csv -k 1")[0]) == (list(lake), False)


def test_symptoms_are_not_counts(run):
    chances = np.repeat([0.15, 0.85], 30)[:, None]
    answers = pd.DataFrame((RNG.random((60, 10)) < chances).astype(int)).add_prefix("symptom ")
    answers.to_csv("symptoms.csv", index=False)
    with pytest.raises(bm.DataError, match="Every value is 0 or 1"):
        bm.select(bm.read_table("symptoms.csv"), kind="counts")
    refusal = run("fit symptoms.csv --kind counts")[0]
    assert ("Every value is 0 or 1" in refusal, "command works" in refusal) == (True, False)


@pytest.mark.parametrize("n_cells", [1, 4])
@pytest.mark.parametrize(
    ("code", "mean", "sd"),
    [(-99.9, 10, 12), (-999, 0, 200), (-1e30, 10, 12), (9.97e36, 10, 12), (9.969209968386869e36, 0, 1)],
)
def test_a_code_is_asked_about_and_read_as_missing(run, offered, code, mean, sd, n_cells):
    table = pd.DataFrame(np.random.default_rng(1).normal(mean, sd, (120, 2)).round(1), columns=["a", "b"])
    table.iloc[5 : 5 + n_cells, 0] = code
    table.to_csv("coded.csv", index=False)
    with pytest.raises(bm.DataError, match="code for a missing value") as error:
        bm.fit(bm.Mixture("gaussian", 1), bm.read_table("coded.csv"))
    expected = table.mask(table == code)
    pd.testing.assert_frame_equal(bm.read_table("coded.csv", **error.value.options), expected)
    assert not run(offered(run("fit coded.csv --family gaussian -k 1 --out fit.nc")[0]))[0]
    np.testing.assert_array_equal(bm.load("fit.nc").table.values, expected)


def test_measurements_are_seldom_taken_for_codes():
    rng = np.random.default_rng(0)
    centres, scales = rng.choice([0, -100, 100, 1000, -1000], 4000), 10 ** rng.uniform(0.5, 3, 4000)
    for decimals in (0, 1):
        values = (centres + scales * rng.standard_t(5, (100, 4000))).round(decimals)
        # Each of the few codes in a column's reach is met by chance less than once in a thousand times.
        assert coded_cells(values, values).any(axis=0).mean() < 0.005


def test_values_in_a_small_unit_are_no_fill():
    masses = np.column_stack([np.geomspace(1e15, 1e30, 40)])
    assert not coded_cells(masses, masses).any()


def saved_with_flags(marks, values):
    table = METALS.assign(Cu=values)[["Cu"]].assign(flag=marks).join(METALS[["Pb", "Zn"]])
    table.rename(columns={"flag": "Cu_flag"}).to_csv("flags.csv", index=False)


@pytest.mark.parametrize("mark", ["u", "U*", "U, J", "UJ", "Not Detected"])
def test_each_way_to_write_a_non_detect(run, mark):
    low = METALS["Cu"] < 15
    saved_with_flags(np.where(low, mark, np.where(FLAG, "est.", "")), METALS["Cu"].clip(15))
    assert (bm.read_table("flags.csv")["Cu"] == "<15").tolist() == low.tolist()
    assert not run("fit flags.csv --family gaussian -k 1 --out fit.nc")[0]
    np.testing.assert_array_equal(bm.load("fit.nc").table.limits[:, 0], np.where(low, 15, np.nan))


def test_a_u_on_the_largest_values_is_asked_about(run):
    saved_with_flags(np.where(METALS["Cu"] > 25, "U", "A"), METALS["Cu"])
    with pytest.raises(bm.DataError, match="not its lowest"):
        bm.read_table("flags.csv")
    pd.testing.assert_frame_equal(bm.read_table("flags.csv", exclude=["Cu_flag"]), METALS)
    assert "not its lowest" in run("fit flags.csv --family gaussian -k 1")[0]


def test_no_advice_drops_the_largest_values_in_silence(run):
    saved_with_flags(np.where(METALS["Cu"] > 25, ">", ""), METALS["Cu"].clip(None, 25))
    refusal = run("fit flags.csv --family gaussian -k 1")[0]
    assert ("biases the column low" in refusal, "command works" in refusal) == (True, False)
    assert "biased low" in run("fit flags.csv --family gaussian -k 1 --missing '>'")[2]
