import io
import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.report import reading
from bayesmix.report.findings import Advice, Finding
from tests.cases import DIRICHLET, simulated


@pytest.mark.xdist_group("dirichlet")
def test_compare_writes_the_report_the_assignments_and_the_fits(run, lake, tmp_path):
    water = np.where(bm.load_dataset("arctic_lake")["depth"] > 30, "deep", "shallow")
    lake.assign(water=water).to_csv("lake.csv", sep=";", decimal=",", index=False)
    status, out, said = run("compare lake.csv -k 2 --family dirichlet --truth water --out here --json")
    result, table = json.loads(out), pd.read_csv("here/assignments.csv")
    assert (status, result["diagnostics"]["ok"]) == (0, True)
    assert "'sand', 'silt', 'clay'" in said
    assert [row["accuracy"] for row in result["table"]] == pytest.approx([35 / 39] * 4)
    assert table["water"].tolist() == water.tolist()
    np.testing.assert_allclose(
        table[["probability_0", "probability_1"]], bm.load("here/posterior.nc").memberships
    )
    page = (tmp_path / "here" / "report.html").read_text(encoding="utf-8")
    assert page.index("converge? <strong>Yes") < page.index("<img") < page.index("How to reproduce")
    assert "clearly better? <strong>Yes" in page
    assert (tmp_path / "here" / "figures" / "clusters.png").exists()


def test_fit_then_predict(run, lake):
    status, out, _ = run(
        "fit depths.csv -k 2 --family dirichlet --exclude depth --method dynamic --seed 4 --out fit.nc --json"
    )
    expected = bm.fit(DIRICHLET, lake, method="dynamic", random_seed=4)
    assert (status, json.loads(out)["log_likelihood"]) == (0, pytest.approx(expected.log_likelihood))
    lake[["clay", "sand", "silt"]].rename(columns=str.upper).assign(note="=x").to_csv("new.csv", index=False)
    lake.to_csv("bare.csv", index=False, header=False)
    for file in ("bare.csv", "new.csv"):
        table = pd.read_csv(io.StringIO(run(f"predict fit.nc {file}")[1]))
        assert table["cluster"].tolist() == expected.labels.tolist()
    assert table["note"][0] == "'=x"


def test_predict_replaces_zeros_as_the_fit_did_in_any_unit(run):
    oils = bm.load_dataset("olive_oil").select_dtypes("number")
    oils.to_csv("oils.csv", index=False)
    some = oils.index[(oils == 0).any(axis=1)][:3]
    (oils.loc[some] / 100).to_csv("new.csv", index=False)
    assert run("fit oils.csv -k 2 --family dirichlet --detection-limits smallest --out fit.nc")[0] == 0
    found = [row["probability_0"] for row in json.loads(run("predict fit.nc new.csv --json")[1])["rows"]]
    np.testing.assert_allclose(found, bm.load("fit.nc").memberships[some, 0], rtol=1e-8)


def test_predict_matches_names_and_carries_columns_as_typed(run, lake):
    run("fit lake.csv -k 2 --family dirichlet --out fit.nc")
    carried = {"plot": ["1.1", "1.10", "-2"] * 13, "code": "007", "barcode": "123456789012345678"}
    lake.rename(columns=str.upper).assign(**carried).to_csv("new.csv", index=False)
    table = pd.read_csv(io.StringIO(run("predict fit.nc new.csv --columns CLAY,SILT,SAND")[1]), dtype=str)
    assert table["cluster"].astype(int).tolist() == bm.load("fit.nc").labels.tolist()
    pd.testing.assert_frame_equal(table[list(carried)], pd.DataFrame(carried))
    lake.set_axis(["a", "b", "SAND"], axis=1).to_csv("other.csv", index=False)
    assert "'SAND' would stand for another" in run("predict fit.nc other.csv --columns a,b,SAND")[0]


def test_naming_the_columns_lifts_the_guesses(run, lake):
    table = (100 * lake).assign(site=np.arange(39) % 5).rename(index={3: "Total"})
    table.to_csv("firms.csv", index_label="firm")
    assert "--columns" in run("fit firms.csv -k 1 --family dirichlet --detection-limits smallest")[0]
    status, out, said = run(
        "fit firms.csv -k 1 --family dirichlet --detection-limits smallest --columns sand,site --json"
    )
    assert (status, json.loads(out)["n_rows"]) == (0, 39)
    assert "line 5 ('Total')" in said


def test_only_our_own_files_are_replaced_unasked(run, tmp_path):
    for _ in range(2):
        assert run("fit lake.csv -k 1 --out fit.nc")[0] == 0
        assert run("predict fit.nc lake.csv --out rows.tsv")[0] == 0
    assert list(pd.read_csv("rows.tsv", sep="\t"))[-2:] == ["cluster", "probability_0"]
    (tmp_path / "assignments.csv").write_text("mine\n")
    assert "--force" in run("compare lake.csv -k 2 --out .")[0]
    assert "--force" in run("predict fit.nc lake.csv --out assignments.csv")[0]
    assert (tmp_path / "assignments.csv").read_text() == "mine\n"
    assert run("predict fit.nc lake.csv --out assignments.csv --force")[0] == 0
    assert len(pd.read_csv("assignments.csv")) == 39


def test_redirected_output_is_utf8_under_any_console(run, lake):
    run("fit lake.csv -k 1 --out fit.nc")
    lake.assign(note="样品").to_csv("new.csv", index=False)
    line = [sys.executable, "-m", "bayesmix", "predict", "fit.nc", "new.csv"]
    done = subprocess.run(line, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "样品" in done.stdout.decode()


def test_counts_with_taxa_in_rows(run):
    counts = simulated("dirichlet_multinomial", 40)[0].rename(index="S{}".format)
    counts.T.to_csv("taxa.tsv", sep="\t")
    found = json.loads(run("fit taxa.tsv -k 1 --transpose --kind counts --json")[1])
    assert found["log_likelihood"] == pytest.approx(
        bm.fit(bm.Mixture("dirichlet_multinomial", 1), counts).log_likelihood
    )


def test_the_other_commands_print_tables_and_json(run):
    grid = json.loads(run("select lake.csv -k 1-2 --family dirichlet,logistic_normal --json")[1])["table"]
    assert [(row["family"], row["n_components"]) for row in grid][::3] == [
        ("logistic_normal", 2),
        ("dirichlet", 1),
    ]
    assert len(json.loads(run("starts lake.csv -k 2 --n-init 5 --json")[1])["table"]) == 15
    assert json.loads(run("kl --dim 3 --json")[1])["table"][1]["to_next"] == pytest.approx(
        bm.kl_student_t(2, 3, 3)
    )
    assert (
        json.loads(run("reproduce --replicates 4 --no-posterior --json")[1])["table"][0]["em paper"] == 80.5
    )
    assert "to_previous" in run("kl")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -k 2", "no file absent.csv"),
        ("fit depths.csv -k 2", "'depth' cannot be among"),
        ("fit depths.csv -k 2 --columns sand,depth", "--kind"),
        ("fit lake.csv -k 2 --columns sand,mud", "no column 'mud'"),
        ("fit lake.csv -k 1000", "from 1 to 100"),
        ("fit lake.csv -k 2 --family beta", "family must be one of"),
        ("fit lake.csv -k 2 --family dirichlet --matrix tied", "no matrix"),
        ("fit lake.csv -k 2 --out lake.csv", "would destroy"),
        ("fit lake.csv -k 2 --out depths.csv", "ends in .nc"),
        ("predict fit.nc lake.csv --out rows.xlsx", "ends in .csv or .tsv"),
        ("fit lake.csv -k 2 --out nowhere/fit.nc", "Cannot write"),
        ("compare lake.csv -k 2 --out lake.csv", "exists"),
        ("compare lake.csv -k 2 --out out --truth kind", "no column 'kind'"),
        ("predict lake.csv lake.csv", "not a saved fit"),
        ("select lake.csv -k two", "ranges"),
        ("kl --dim 0", "dim must be"),
    ],
)
def test_a_mistake_is_one_message(run, line, message):
    status, out, _ = run(line)
    assert status.startswith("Error: ")  # Python prints it, and exits with 1
    assert message in status
    assert out == ""


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bayesmix", "fit", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--detection-limits" in done.stdout
    assert "numpy" not in done.stderr


def test_ctrl_c_keeps_the_point_results_and_shows_no_traceback(tmp_path, lake):
    lake.to_csv(tmp_path / "lake.csv", index=False)
    line = [sys.executable, "-m", "bayesmix", "compare", "lake.csv", "-k", "2", "--out", "out"]

    def heed_ctrl_c():  # a shell's background jobs inherit it ignored
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(
        line, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as running:
        next(said for said in running.stderr if "Sampling" in said)
        running.send_signal(signal.SIGINT)
        assert running.stderr.read().strip() == "Interrupted."
    assert running.returncode == 130
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        "assignments.csv",
        "em.nc",
        "cem.nc",
        "dynamic.nc",
    }
    kept = pd.read_csv(tmp_path / "out" / "assignments.csv")
    np.testing.assert_array_equal(kept["cluster_em"], bm.load(tmp_path / "out" / "em.nc").labels)


def test_the_posterior_is_saved_before_the_checks_under_the_numbers_of_the_assignments(run, monkeypatch):
    def fail(*_):
        raise bm.FitError("The checks failed.")

    monkeypatch.setattr("bayesmix.comparison.background.Checks.background", fail)
    assert run("compare lake.csv -k 2 --family dirichlet --out out")[0] == "Error: The checks failed."
    kept = pd.read_csv("out/assignments.csv")
    for name in ("posterior", "em"):
        np.testing.assert_array_equal(kept[f"cluster_{name}"], bm.load(f"out/{name}.nc").labels)


def test_without_k_the_model_is_chosen_first(run, tmp_path):
    simulated("dirichlet", 120)[0].to_csv("rows.csv", index=False)
    status, out, said = run("compare rows.csv --family dirichlet --no-posterior --out here --json")
    assert (status, len(set(json.loads(out)["labels"]["em"]))) == (0, 2)
    assert re.search(r"best model[^.]* dirichlet with 2 [^.]*\. It leads", " ".join(said.split()))
    assert "How many clusters? <strong>2" in (tmp_path / "here" / "report.html").read_text(encoding="utf-8")


def test_a_family_that_is_far_worse_than_another_is_said_so_before_its_clusters(run, tmp_path):
    simulated("logistic_normal", 200)[0].to_csv("rows.csv", index=False)
    assert run("compare rows.csv -k 1 --family dirichlet --no-posterior --out here")[0] == 0
    page = (tmp_path / "here" / "report.html").read_text(encoding="utf-8")
    assert page.index("clearly better? <strong>Yes") < page.index("What are the clusters?")


@pytest.mark.xdist_group("dirichlet")
def test_the_approximate_posterior_and_a_factor_matrix(run):
    simulated("dirichlet", 1500)[0].to_csv("rows.csv", index=False)
    result = json.loads(
        run("fit rows.csv -k 2 --family dirichlet --method posterior --approximate --json")[1]
    )
    assert (result["diagnostics"]["ok"], "approximate" in result["diagnostics"]["notes"]) == (True, True)
    result = json.loads(run("fit rows.csv -k 1 --family logistic_normal --matrix factor --rank 0 --json")[1])
    assert result["family"] == "logistic_normal(matrix='factor', rank=0)"


def test_the_command_and_the_call_give_one_analysis(run, lake):
    found = json.loads(run("compare lake.csv -k 2 --seed 3 --out here --json")[1])
    analysis = bm.analyse(lake.set_axis(range(1, len(lake) + 1)), n_components=2, random_seed=3)
    assert found["labels"] == analysis.comparison.labels.to_dict("list")
    assert found["diagnostics"]["ess"] == pytest.approx(analysis.best.diagnostics.ess)
    assert [row["answer"] for row in found["findings"]] == analysis.findings["answer"].tolist()


def test_the_demo_chooses_its_model_and_its_advice_is_a_command_that_works(run, monkeypatch):
    advice = Advice("Try", {"n_components": 3, "family": "dirichlet"})
    monkeypatch.setattr(reading, "oddities", lambda comparison: Finding("Odd?", "Yes", [], True, advice))
    status, out, _ = run("demo")
    assert (status, "better? No." in out) == (0, True)
    status, out, _ = run(re.search("Try: bayesmix (.*)", out)[1] + " --no-posterior")
    model, how_many = out.splitlines()[:2]
    assert (status, model.endswith(" dirichlet."), "clusters? 3" in how_many) == (0, True, True)
