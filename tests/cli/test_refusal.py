"""A refusal names all that is wrong, and the command at its end works."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.cli.refusal import command_line
from benchmarks.common import DATA


def test_the_penguins_are_refused_once(run, offered):
    shutil.copy(DATA / "penguins.csv", "my penguins.csv")
    refusal = run("fit 'my penguins.csv' -k 2 --json")[0]
    assert ("--kind" in refusal, "'year'" in refusal) == (True, True)
    status, output, _ = run(offered(refusal))
    assert (status, len(json.loads(output)["columns"])) == (0, 4)


def test_misspelt_options_are_all_named_and_mended(run, offered):
    refusal = run("fit depths.csv -k 2 --exclude=dept --family dirchlet --json")[0]
    assert all(word in refusal for word in ("'dept'", "'dirchlet'"))
    assert json.loads(run(offered(refusal))[1])["columns"] == ["sand", "silt", "clay"]


def test_faults_that_no_option_mends_are_listed_with_the_others(run):
    refusal = run("fit depths.csv -k 0 --method ems")[0]
    assert all(word in refusal for word in ("3 things", "-k must be", "'ems'", "'depth'"))


def test_a_command_is_quoted_for_windows():
    arguments = ["fit", r"C:\my data\a.csv", "--missing", ">100,n.d.", "-k", "2"]
    assert (
        command_line(arguments, windows=True) == r'bayesmix fit "C:\my data\a.csv" --missing ">100,n.d." -k 2'
    )


def test_na_as_r_writes_it_is_no_class_and_no_category(run, lake):
    lake.assign(bed=["sandy"] * 4 + ["NA"] * 35).to_csv("beds.csv", index=False)
    assert json.loads(run("fit beds.csv -k 2 --known-labels bed --json")[1])["component_names"] == [
        "sandy",
        "new 1",
    ]
    assert "'bed' is missing in row 5" in run("fit beds.csv -k 2 --covariates bed")[0]


def test_a_code_for_unknown_is_queried(run, offered, lake):
    lake.assign(bed=[1] * 4 + [-1] * 35).to_csv("beds.csv", index=False)
    refusal = run("fit beds.csv -k 2 --known-labels bed --json")[0]
    assert json.loads(run(offered(refusal))[1])["component_names"] == ["1", "new 1"]
    with pytest.raises(bm.DataError, match="'nan', which often means unknown"):
        bm.Observations(lake, known_labels=np.array(["a", np.nan] * 19 + ["b"]))


def test_numbers_held_as_text_are_queried_unless_they_are_declared_categories(lake):
    depth = pd.Series(["1.5", "20", "3"] * 13, name="depth")
    with pytest.raises(bm.DataError, match="numbers as text"):
        bm.Observations(lake, covariates=depth)
    assert bm.Observations(lake, covariates=depth.astype("category")).design.shape == (39, 3)


@pytest.mark.parametrize(
    "line",
    [
        "lake.csv --kind counts",
        "lake.csv --family gaussian",
        "lake.csv --family gaussian --kind compositional",
        "lake.csv --columns sand --kind compositional",
        "signed.csv --kind compositional",
        "lake.csv --family dirichlet --matrix tied",
        "lake.csv --family logistic_normal --rank 2",
        "lake.csv --family dirichlet,logistic_normal",
        "lake.csv --transitions full",
        "lake.csv --order nowhere",
        "lake.csv --columns sand,silt,nowhere",
        "lake.csv --detection-limits low",
        "depths.csv --order depth --frequencies depth",
        "constant.csv --columns sand,silt,same --family gaussian",
        "over.csv --kind compositional",
    ],
)
def test_no_command_is_offered_that_gives_another_analysis(run, lake, line):
    np.log(lake).add(1.2).to_csv("signed.csv", index=False)
    lake.assign(same=2.5).to_csv("constant.csv", index=False)
    lake.astype(object).mask(lake > 0.7, ">0.7").to_csv("over.csv", index=False)
    refusal = run(f"fit {line} -k 2")[0]
    assert (refusal.startswith("Error"), "command works" in refusal) == (True, False)


def test_a_guess_at_the_kind_is_stated(run, lake):
    lake[["sand", "silt"]].to_csv("two.csv", index=False)
    assert "This command works if the data are continuous." in run("fit two.csv -k 2")[0]


def test_a_row_that_is_called_a_mean_is_left_out_and_not_fitted(run, offered, lake):
    lake.rename(index="S{}".format).rename(index={"S7": "Mean"}).to_csv("means.csv")
    assert json.loads(run(offered(run("fit means.csv -k 2 --json")[0]))[1])["n_rows"] == 38
