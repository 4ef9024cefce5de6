import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.report.folder import check_folder
from tests.cases import DIRICHLET

SCRIPT = "<script>alert(1)</script>"


def test_users_text_stays_text_and_saved_fits_number_as_the_page_does(tmp_path, lake):
    data = lake.set_axis([SCRIPT, "=1+1", r"$\x$"], axis=1).rename(index="@row{}".format)
    em = bm.fit(DIRICHLET, data, random_seed=0)
    swapped = replace(em, weights=em.weights[::-1], params={"alpha": em.params["alpha"][::-1]})
    comparison = bm.compare({"em": em, f"../{SCRIPT}": swapped}, truth=[SCRIPT, "b", "c"] * 13)
    rows = data.assign(note="-2+3", cluster_em="mine", depth=-1.5)
    grid = bm.select(data, "dirichlet", [1, 2], random_seed=0)
    page = bm.write_report(
        comparison, tmp_path / "out", title=SCRIPT, rows=rows, notes=[SCRIPT], selection=grid
    )
    html = page.read_text(encoding="utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert set(re.findall(r'(?:src|srcset|href)="(.{5})', html)) == {"data:"}
    table = pd.read_csv(page.with_name("assignments.csv"), encoding="utf-8-sig")
    first = table.iloc[0]
    assert [first["row"], first["note"], first["cluster_em"], first["depth"]] == [
        "'@row0",
        "'-2+3",
        "mine",
        -1.5,
    ]
    assert "'=1+1" in table
    np.testing.assert_array_equal(table["cluster_em_"], em.labels)
    check_folder(page.parent, comparison.fits, overwrite=False)  # every file is known as ours
    saved = list(tmp_path.rglob("*.nc"))
    assert [file.parent for file in saved] == [page.parent] * 2
    for file in saved:
        np.testing.assert_array_equal(bm.load(file).predict(data), em.labels)


def test_the_page_reproduces_a_python_analysis(tmp_path, lake, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = bm.fit(bm.Mixture(bm.LogisticT("tied", nu_prior=bm.nu_priors.Jeffreys()), 1), lake)
    html = bm.write_report(fit, "first").read_text(encoding="utf-8")
    program = re.search(r"<pre>(.*)bm\.write_report", html, re.S)[1].replace("&#39;", "'")
    exec(program, scope := {"data": lake})
    assert repr(scope["fits"]["em"]) == repr(fit)


@pytest.mark.parametrize("name", ["report.html", "assignments.csv", "em.nc", "figures/clusters.png"])
def test_nothing_is_written_if_a_file_of_the_users_is_in_the_way(tmp_path, lake, name):
    (tmp_path / "figures").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(bm.DataError, match="overwrite=True"):
        bm.write_report(bm.fit(bm.Mixture("dirichlet", 1), lake), tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*.*")] == ["mine"]
