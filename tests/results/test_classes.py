"""What is said and drawn of latent classes, and the check of their independence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesmix as bm
from bayesmix.checks.associations import Associations
from bayesmix.display import MOST_ROWS
from bayesmix.report.folder import FIGURES
from benchmarks.classes import PLAIN
from tests.studies import ANSWERS, BODY, study, with_gaps

MODEL = bm.Mixture("categorical", 2)


def test_a_profile_quotes_the_answer_of_the_class_and_of_the_others():
    smoker = np.repeat(["yes", "no", "yes", "no"], [82, 18, 62, 138])
    table = pd.DataFrame({"smoker": smoker, "group": np.repeat(["a", "b"], [100, 200])})
    fit = bm.fit(bm.Mixture(PLAIN, 2), bm.Observations(table, known_labels="group"), random_seed=0)
    assert fit.profiles().describe("a") == "marked by smoker (82% answer yes, against 31% in the others)"
    assert fit.profiles().describe("b") == "marked by smoker (69% answer no, against 18% in the others)"


def test_the_plot_of_yes_or_no_answers_has_a_line_for_each_class():
    fit = bm.fit(bm.Mixture("categorical", 3), bm.load_dataset("carcinoma"), random_seed=0)
    (axes,) = bm.plot.answers(fit).axes
    expected = fit.profiles().probabilities.xs("2", level="level").T
    drawn = [np.ravel(line.get_xydata().T[np.ptp(line.get_xydata(), axis=0).argmin()]) for line in axes.lines]
    assert_allclose(drawn, expected)


def test_the_plots_keep_the_order_of_the_levels_and_the_users_text():
    table = with_gaps(study()[0][ANSWERS[:4]]).rename(columns={"smoker": "$mokes_$"})
    fit = bm.fit(MODEL, table, random_seed=0)
    for figure in (bm.plot.answers(fit), bm.plot.patterns(fit)):
        figure.canvas.draw()
        texts = " ".join(each.get_text() for each in figure.findobj(lambda part: hasattr(part, "get_text")))
        assert "mokes_" in texts
        assert texts.index("none") < texts.index("severe")


def test_within_one_cluster_the_strengths_are_the_usual_ones():
    rng = np.random.default_rng(0)
    a, x = rng.integers(3, size=300), rng.normal(size=300)
    b, y = np.minimum(a + rng.integers(3, size=300), 3), x + a + rng.normal(size=300)
    pairs = Associations(np.arange(4), np.array([3, 4, 0, 0]))
    found = pairs.strengths(np.column_stack([a, b, x, y]), np.zeros((1, 300), int))
    assert found[0] == pytest.approx(stats.contingency.association(pd.crosstab(a, b).to_numpy()))
    assert found[2] ** 2 == pytest.approx(
        stats.kruskal(*(y[a == level] for level in range(3))).statistic / 299
    )
    assert found[5] == pytest.approx(stats.spearmanr(x, y).statistic)


def test_the_check_names_the_pairs_that_are_associated_within_a_class():
    (table, groups), rng = study(600), np.random.default_rng(1)
    table["again"] = table["rating"].where(rng.random(600) < 0.5, study(600, 2, groups)[0]["rating"])
    table["tall"] = table["height"] - 8 * groups + rng.normal(0, 5, 600) > 100
    family = bm.Product(body=("gaussian", BODY), answers=("categorical", [*ANSWERS[:6], "again", "tall"]))
    check = bm.predictive_check(bm.sample(bm.Mixture(family, 2), with_gaps(table), random_seed=0))
    assert set(map(frozenset, check.associated_pairs)) == {
        frozenset({"rating", "again"}),
        frozenset({"height", "tall"}),
    }
    assert "'rating' with 'again'" in check.verdict
    assert not check.ok


def test_the_check_seldom_names_a_pair_of_a_true_model():
    alarms = 0
    for seed in range(10):
        posterior = bm.sample(MODEL, study(seed=seed)[0][ANSWERS[:7]], chains=2, random_seed=0)
        alarms += bool(bm.predictive_check(posterior).associated_pairs)
    assert alarms <= stats.binom(10, 0.01).isf(1e-3)


def test_the_report_has_every_probability_and_knows_its_own_figures(tmp_path):
    table = study()[0][ANSWERS].assign(smoker=lambda rows: rows["smoker"].replace("yes", "<b>yes</b>"))
    table["town"] = np.random.default_rng(0).integers(
        25, size=len(table)
    )  # more levels than a printed table has rows
    analysis = bm.analyse(table, kind="categorical", n_components=2, random_seed=0)
    analysis.write_report(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;yes&lt;/b&gt;</th>" in page
    assert "<b>yes" not in page
    probabilities = page.split("Each cluster&#39;s probability of each level")[1].split("</table>")[0]
    assert probabilities.count("%</td>") == 2 * table.nunique().sum() > 2 * MOST_ROWS
    assert {"answers", "patterns"} <= {path.stem for path in tmp_path.glob("figures/*.png")} <= set(FIGURES)
