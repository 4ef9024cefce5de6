import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.comparison.background import Background
from bayesmix.report.folder import check_folder
from bayesmix.report.methods_paragraph import methods_paragraph
from bayesmix.report.page import Source, write_page
from bayesmix.second_process import SecondProcess
from tests.cases import posterior

NOTHING = Background(None, None, None, None)


@pytest.fixture(scope="module")
def searched():
    values = np.exp(np.random.default_rng(0).normal(0, 0.3, (80, 3)) + np.repeat([[0], [2]], 40, axis=0))
    data = pd.DataFrame(values, columns=list("abc"))
    data.loc[:1, "b"] = np.nan
    selection = bm.select(data, bm.Gaussian("tied", powers=[0, 0, 0]), [1, 2], random_seed=0)
    return bm.compare({"em": selection.best}), replace(NOTHING, selection=selection)


def test_the_paragraph_says_what_was_done_and_lists_what_it_cites(searched):
    words, references = methods_paragraph(*searched)
    for phrase in ("80 rows", "2 Gaussian", "tied", "0 for c", "(2 cells)", "plus 6", "ranked first"):
        assert phrase in words
    assert "prior" not in words
    cited = set(re.findall(r"\(([A-Z]\w+)[^()]* (\d{4})\)", words))
    assert cited == {re.match(r"(\w+).*?\((\d{4})\)", work).groups() for work in references}


def test_a_model_that_lost_is_not_called_the_winner(searched):
    comparison, context = searched
    loser = context.selection.fits[comparison.fits["em"].model.family.label, 1]
    assert "had rank 2" in methods_paragraph(bm.compare({"em": loser}), context).words


def test_the_paragraph_gives_the_models_own_priors():
    fit = posterior("dirichlet")
    words = methods_paragraph(bm.compare({"posterior": fit}), NOTHING).words
    assert "Dirichlet(4) prior" in words
    assert f"R-hat was at most {fit.diagnostics.r_hat:.3f}" in words
    other = replace(fit, model=bm.Mixture(bm.Dirichlet(precision_median=50), 2, 2.5))
    words = methods_paragraph(bm.compare({"posterior": other}), NOTHING).words
    assert "Dirichlet(2.5) prior" in words
    assert re.search(r"normal prior[^.]* log of 50\b", words)


def test_the_paragraph_claims_no_priors_and_no_sampler_for_draws_from_elsewhere():
    ours = posterior("dirichlet")
    theirs = bm.from_idata(ours.model, ours.table, ours.idata)
    claims = ("Dirichlet(4) prior", "No-U-Turn", "Hoffman")
    for fit, is_ours in ((ours, True), (theirs, False)):
        words, references = methods_paragraph(bm.compare({"posterior": fit}), NOTHING)
        assert [claim in " ".join([words, *references]) for claim in claims] == [is_ours] * 3
        assert ("another program" in words) != is_ours


def test_the_paragraph_says_what_was_converted_and_what_was_rounded():
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.gamma(9, size=(60, 3)) * [1, 1, 1e4], columns=["Si (%)", "Al (%)", "Zn (ppm)"])
    acidity = pd.DataFrame(
        {"pH": rng.normal(np.repeat([5, 7], 200), 0.03).round(1), "x": rng.normal(size=400)}
    )
    converted, rounded = (
        methods_paragraph(bm.compare([bm.fit(bm.Mixture(family, 2), table, random_seed=0)]), NOTHING).words
        for family, table in (("dirichlet", parts), ("gaussian", acidity))
    )
    assert re.search(r"Zn \(ppm\).* converted to %", converted)
    assert re.search(r"In 'pH', .* rounded", rounded)
    assert "rounded" not in converted
    assert "converted" not in rounded


def test_figures_are_svg_with_captions_outside_and_edits_are_kept(searched, tmp_path):
    page = write_page(*searched, Source("title", None, (), "", str), tmp_path, False, SecondProcess(1, []))
    html, folder = page.read_text(encoding="utf-8"), tmp_path / "figures"
    for phrase in ("gaussian (tied, Box-Cox)", "<h2>How many clusters?</h2>", ">score<", "Schwarz, G."):
        assert phrase in html
    captions = (folder / "captions.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\*\*(\w+)\.svg", captions)) == {file.stem for file in folder.glob("*.png")}
    drawn = " ".join(ElementTree.parse(folder / "clusters.svg").getroot().itertext())
    assert "principal axis 1" in drawn
    assert "Paler" in captions
    assert "Paler" not in drawn
    check_folder(tmp_path, ["em"], overwrite=False)  # a later report may replace them all
    for file in (folder / "pairs.svg", folder / "captions.md"):
        ours = file.read_bytes()
        for users in (b"<svg/>", ours.replace(b"cluster", b"group", 1)):
            file.write_bytes(users)
            with pytest.raises(bm.DataError, match=file.name):
                check_folder(tmp_path, ["em"], overwrite=False)
        file.write_bytes(ours)
