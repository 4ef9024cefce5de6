"""Files in the layouts of public studies give the fit of their plain copies, from the command and from Python."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

FILES = Path(__file__).parents[1] / "data" / "studies"
LONG = ("visit", "Characteristic", "Result")
# The file and what the user asks for; the options that read it; those of read_table; and the log-likelihood.
CASES = [
    ("count_blank.csv --kind counts", "--blanks-are-zeros", {"blanks_are_zeros": True}, -215.02),
    (
        "pollen_across.csv --kind counts --order level",
        "--transpose --blanks-are-zeros",
        {"transpose": True, "blanks_are_zeros": True},
        -283.57,
    ),
    ("preamble.txt --family gaussian", "", {}, -94.32),
    ("reads_and_shares.tsv --kind counts", "", {}, -387.69),
    ("variants_in_rows.tsv --kind counts", "--transpose", {"transpose": True}, -1987.19),
    ("long.csv --family gaussian", f"--long {','.join(LONG)}", {"long": LONG}, -154.18),
    (
        "scan.txt --kind counts --order pos",
        "--exclude good,rate,misfit --exclude-rows good=0",
        {"exclude": ["good", "rate", "misfit"], "exclude_rows": ["good=0"]},
        -568.11,
    ),
    ("survey.dta --family gaussian", "", {}, -95.43),
]
each_file = pytest.mark.parametrize(
    ("asked", "reading", "options", "expected"), CASES, ids=[case[0].split()[0] for case in CASES]
)


@pytest.fixture(autouse=True)
def files(tmp_path):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)


def plain(name):
    table = pd.read_csv(FILES / "plain" / f"{Path(name).stem}.csv")
    return table.set_index(table.columns[0]) if table.dtypes.iloc[0] == "str" else table


@each_file
def test_read_table_gives_the_plain_copy(asked, reading, options, expected):
    name = asked.split()[0]
    found, right = bm.read_table(FILES / name, **options), plain(name)
    assert list(found) == list(right)
    np.testing.assert_array_equal(found, right)
    if right.index.dtype == "str":
        assert list(found.index) == list(right.index)


@each_file
def test_the_command_gives_the_right_fit_and_predicts_it(run, asked, reading, options, expected):
    result = json.loads(run(f"fit {asked} {reading} -k 2 --json --out fit.nc")[1])
    assert result["log_likelihood"] == pytest.approx(expected, abs=0.01)
    rows = pd.read_csv(io.StringIO(run(f"predict fit.nc {asked.split()[0]} {reading}")[1]))
    assert rows["cluster"].tolist() == result["labels"]


@pytest.mark.parametrize(("asked", "expected"), [(case[0], case[3]) for case in CASES if case[1]])
def test_without_its_options_a_file_gets_the_command_that_reads_it(run, offered, asked, expected):
    result = json.loads(run(offered(run(f"fit {asked} -k 2 --json")[0]))[1])
    assert result["log_likelihood"] == pytest.approx(expected, abs=0.01)


def test_a_scanner_whose_columns_have_other_names(run, offered):
    Path("other.txt").write_text(Path("scan.txt").read_text().replace("good\trate\tmisfit", "v\tinc\tchi"))
    result = json.loads(run(offered(run("fit other.txt --kind counts --order pos -k 2 --json")[0]))[1])
    assert result["log_likelihood"] == pytest.approx(-568.11, abs=0.01)


def test_variants_that_are_named_by_their_sequences(run, offered):
    table, rng = pd.read_csv("variants_in_rows.tsv", sep="\t", index_col=0), np.random.default_rng(0)
    table.index = ["".join(rng.choice(list("ACGT"), 250)) for _ in table.index]
    table.to_csv("dada.tsv", sep="\t", index_label=False)
    result = json.loads(run(offered(run("fit dada.tsv --kind counts -k 2 --json")[0]))[1])
    assert result["log_likelihood"] == pytest.approx(-1987.19, abs=0.01)
    assert json.loads(run("fit dada.tsv --kind counts -k 1 --no-transpose --json")[1])["n_rows"] == len(table)


@pytest.mark.parametrize(
    ("rules", "left_out"),
    [("K03,K05", [2, 4]), ("'sedge>250'", [5, 7]), ("fern=44.0,K16", [1, 15]), ("moss=", [5])],
)
def test_rows_are_left_out_by_name_or_by_condition(run, rules, left_out):
    line = f"count_blank.csv --blanks-are-zeros --exclude-rows {rules}"
    assert not run(f"fit {line} --kind counts -k 1 --out fit.nc")[0]
    expected = plain("count_blank.csv")
    pd.testing.assert_frame_equal(
        bm.load("fit.nc").data, expected.drop(expected.index[left_out]), check_dtype=False
    )


def test_rows_without_names_are_left_out_by_the_numbers_that_messages_give_them(run, lake):
    assert not run("fit lake.csv --exclude-rows 1,39 -k 1 --out fit.nc")[0]
    np.testing.assert_array_equal(bm.load("fit.nc").data, lake[1:-1])
    pd.testing.assert_frame_equal(bm.read_table("lake.csv", exclude_rows=[0, 38]), lake[1:-1])
    assert "'40' in --exclude-rows is neither" in run("fit lake.csv --exclude-rows 40 -k 1")[0]


def test_a_long_table_brings_what_describes_its_samples(run):
    table = pd.read_csv("long.csv")
    table.assign(depth=table["visit"].str[1:].astype(int) * 2.5, site="weir").to_csv("deep.csv", index=False)
    line = f"fit deep.csv --long {','.join(LONG)} --family gaussian -k 2 --json"
    assert json.loads(run(line)[1])["log_likelihood"] == pytest.approx(-154.18, abs=0.01)
    assert not run(f"{line} --order depth --out fit.nc")[0]
    np.testing.assert_array_equal(bm.load("fit.nc").table.positions, 2.5 * np.arange(1, 21))
    assert "--long" in run("predict fit.nc deep.csv")[0]


def test_the_typicality_of_thousands_of_variants_is_calibrated(run):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(5000, rng.dirichlet(np.exp(rng.normal(-3.5, 1.5, 9768)), 96))
    pd.DataFrame(counts[:, counts.any(axis=0)]).add_prefix("ASV_").to_csv("wide.csv", index=False)
    result = json.loads(run("fit wide.csv --kind counts -k 1 --json")[1])
    # Under the model about 10 of 96 are under 0.1, with a standard deviation of 3.
    assert (np.array(result["typicality"]) < 0.1).sum() <= 22
