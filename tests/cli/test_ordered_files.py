import io
import json
import re

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.report.order import DOES_ORDER_MATTER

ZONES = np.repeat([0, 1, 0], [15, 20, 25])


@pytest.fixture
def core(run):
    parts = np.random.default_rng(0).gamma(np.array([[40, 10, 5], [5, 15, 40]])[ZONES])
    table = pd.DataFrame(100 * parts / parts.sum(axis=1, keepdims=True), columns=["pine", "$oak$", "grass"])
    table = table.assign(depth=np.arange(60) * 5, when=pd.date_range("2001-01-01", periods=60, freq="MS"))
    table.assign(site=np.repeat(["north", "south"], 30)).sample(frac=1, random_state=0).to_csv(
        "core.csv", index=False
    )


def test_compare_gives_the_zones_and_their_plot(run, core, tmp_path):
    status, printed, _ = run("compare core.csv --order depth -k 2 --family dirichlet --out core")
    assert status == 0
    assert f"{DOES_ORDER_MATTER} Yes." in printed
    zones = re.findall(r"(\d+) to (\d+) \(cluster (\d)\)", printed)
    assert zones == [("0", "70", "0"), ("75", "170", "1"), ("175", "295", "0")]
    assert pd.read_csv("core/zones.csv")["rows"].tolist() == [15, 20, 25]
    assert "$oak$" in (tmp_path / "core/figures/stratigraphy.svg").read_text()
    rows, predicted = (
        pd.read_csv("core/assignments.csv"),
        pd.read_csv(io.StringIO(run("predict core/em.nc core.csv")[1])),
    )
    assert rows["cluster_em"].tolist() == predicted["cluster"].tolist() == ZONES[rows["depth"] // 5].tolist()


def test_dates_and_sequences_come_from_the_file(run, core):
    line = "fit core.csv --order when --sequences site --exclude depth -k 2 --family dirichlet --transitions full"
    zones = json.loads(run(f"{line} --json --out fit.nc")[1])["zones"]
    assert [(zone["sequence"], zone["first"][:10], zone["rows"]) for zone in zones] == sorted(
        [
            ("north", "2001-01-01", 15),
            ("north", "2002-04-01", 15),
            ("south", "2003-07-01", 5),
            ("south", "2003-12-01", 25),
        ],
        key=lambda zone: zone[0] != zones[0]["sequence"],
    )
    fit = bm.load("fit.nc")
    assert [text.get_text() for text in bm.plot.sequences(fit).axes[0].get_yticklabels()] == list(
        fit.zones()["sequence"].unique()
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--order deph", "--order depth"),
        ("--order depth --in-order", "Give one"),
        ("--order site", "no number or date"),
        ("--exclude depth --transitions full", "needs rows in sequence"),
        ("--order when --covariates depth", "cannot be used together"),
    ],
)
def test_refusals(run, core, options, words):
    assert words in run(f"fit core.csv -k 2 --family dirichlet {options}")[0]
