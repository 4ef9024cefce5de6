"""Every two features of a table together, against the groups that made it and against invariances.

The groups are far apart, so the right estimates are the weighted shares and means of each one's own rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import digamma

import bayesmix as bm
from tests.studies import study

pytestmark = pytest.mark.filterwarnings("ignore::bayesmix.DataWarning")

PARTS, CLASSES = list("abcd"), np.array(["x", "y", "z"])
ALPHA = np.array([[200, 120, 68, 12], [70, 140, 178, 12], [20, 200, 168, 12]])
LIMIT, SCATTER = 2.5, 0.2  # of d, and of a constant total, in per cent


@dataclass
class Case:
    """A table as it is made, recorded and fitted."""

    family: str
    folder: Path
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    columns: list[str] = field(default_factory=PARTS.copy)
    sizes: tuple[int, ...] = (120, 80)
    total_sd: float = 5  # too wide for a constant total, yet narrow enough that rounded shares bunch
    options: dict = field(default_factory=dict)
    terms: dict = field(default_factory=dict)

    def draw(self):
        self.groups = self.rng.permutation(np.repeat(range(len(self.sizes)), self.sizes))
        self.n_rows, self.model = len(self.groups), bm.Mixture(self.family, len(self.sizes))
        shares = np.array([self.rng.dirichlet(alpha) for alpha in ALPHA[self.groups]])
        self.truth = shares * self.rng.normal(100, self.total_sd, (self.n_rows, 1))
        self.table, self.weights = pd.DataFrame(self.truth, columns=PARTS), np.ones(self.n_rows)

    def add(self, option, values):
        self.table[option], self.options[option] = values, option

    def some_rows(self, share):
        return self.rng.random(self.n_rows) < share

    def fitted(self, rows, without=None):
        options = {name: value for name, value in self.options.items() if name != without}
        return bm.fit(self.model, bm.Observations(rows, columns=self.columns, **options), random_seed=0)

    def shares(self, rows=slice(None)):
        return np.bincount(self.groups[rows], self.weights[rows], len(self.sizes)) / self.weights[rows].sum()

    def components(self):
        """The fit's number for each group."""
        labels = self.fit.predict(self.table)
        return np.array([np.bincount(labels[self.groups == k]).argmax() for k in range(len(self.sizes))])


def add_a_rare_cluster(case):
    case.sizes = (*case.sizes, 10)


def fix_the_total(case):
    case.total_sd = SCATTER


def round_to_whole_numbers(case):
    case.table[PARTS] = case.table[PARTS].round()


def censor(case):
    case.table.loc[case.table["d"] < LIMIT, "d"] = 0
    case.options["detection_limits"] = {"d": LIMIT}


def leave_gaps(case):
    for part in "cd":
        case.table.loc[case.some_rows(0.2), part] = np.nan


def label(case):
    case.add("known_labels", np.where(case.some_rows(0.3) & (case.groups < 2), CLASSES[case.groups], ""))


def repeat(case):
    # Only a few are doubled, since many copies of each row would be evidence of small clusters.
    case.weights = 1 + case.some_rows(0.3) * np.where(case.groups == 0, -1, 1)
    case.add("frequencies", case.weights)


def weigh(case):
    case.weights = case.rng.uniform(10, 30, case.n_rows) * (1 + (case.groups == 1))
    case.add("sampling_weights", case.weights)


def add_a_site(case):
    case.add("covariates", np.where(case.some_rows(np.array([0.3, 0.7, 0.5])[case.groups]), "north", "south"))


def add_beside(case, name, family, columns):
    """Make the model a product, with a family for these columns of a study of people."""
    case.table[columns] = study(groups=case.groups)[0][columns]
    case.terms = (case.terms or {"parts": (case.family, PARTS)}) | {name: (family, columns)}
    case.columns, case.model = case.columns + columns, bm.Mixture(bm.Product(**case.terms), len(case.sizes))


def add_answers(case):
    add_beside(case, "answers", bm.Categorical(shrinkage=False), ["smoker", "pain"])


def add_events(case):
    add_beside(case, "few", "poisson", ["visits"])
    add_beside(case, "wide", "negative_binomial", ["wide_calls"])


def fit_on_dask(case):
    case.fit = case.fitted(dd.from_pandas(case.table, 2))


def save_and_load(case):
    case.fit.save(case.folder / "fit.nc")
    case.unsaved, case.fit = case.fit, bm.load(case.folder / "fit.nc")


def assert_same_fit(one, other, rows):
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-3)
    assert one.bic == pytest.approx(other.bic, abs=1e-2)
    assert_allclose(one.score_samples(rows), other.score_samples(rows), atol=1e-2)


def the_rare_rows_are_typical(case):
    # New rows' p-values are uniform, and these helped to make the fit.
    assert case.fit.typicality(case.table[case.groups == 2]).min() > 1e-3


def missing_parts_add_up_to_the_remainder(case):
    recorded, filled = case.table[PARTS], case.fit.impute(case.table)[PARTS]
    scatter = np.hypot(SCATTER, np.nanstd((recorded - case.truth)[recorded > 0]) * np.sqrt(len(PARTS)))
    allowed = 5 * scatter + LIMIT / 2 * (recorded["d"] == 0)
    assert (abs(filled.sum(axis=1) - 100) < allowed).all()
    # These rows have one ratio, so only their remainders, of 20 and 48, tell the groups apart.
    rows = case.table[:2].assign(**dict.fromkeys(case.columns, np.nan) | {"a": [40, 26], "b": [40, 26]})
    assert_array_equal(case.fit.predict_proba(rows).argmax(axis=1), case.components()[:2])


def no_value_becomes_a_cluster(case):
    rows, n_groups = bm.Observations(case.table, columns=PARTS, **case.options), len(case.sizes)
    # With one matrix for all, a component for each of d's few values could be as narrow as it liked.
    chosen = bm.select(rows, bm.LogisticNormal("tied"), [n_groups, 10], n_init=8, random_seed=0)
    assert chosen.best.model.n_components == n_groups


def censored_cells_stay_under_the_limit(case):
    filled = case.fit.impute(case.table)["d"][case.table["d"] == 0]
    assert filled.between(LIMIT / 2, LIMIT).all()  # the limit is in the lower tail, so most lie just under it


def gaps_are_filled_near_the_truth(case):
    errors = np.log(case.fit.impute(case.table)[PARTS] / case.truth)
    ratios = np.log(case.truth / case.truth[:, :2].sum(axis=1, keepdims=True))  # to the parts with no gaps
    spread = pd.DataFrame(ratios, columns=PARTS).groupby(case.groups).transform("std")
    scores = (errors / spread).to_numpy()[case.table[PARTS].isna()]
    assert np.mean(scores**2) < 1 + 4 * np.sqrt(2 / scores.size)  # no worse than the group's mean ratio


def classes_name_their_groups(case):
    assert_array_equal(np.take(case.fit.component_names, case.components()[:2]), CLASSES[:2])


def expanded_rows_give_the_same_fit(case):
    expanded = case.table.loc[case.table.index.repeat(case.weights)].reset_index(drop=True)
    assert_same_fit(case.fit, case.fitted(expanded, without="frequencies"), case.table)


def weights_have_no_unit(case):
    assert case.fit.n_rows == pytest.approx(case.weights.sum() ** 2 / (case.weights**2).sum())
    assert_same_fit(case.fit, case.fitted(case.table.assign(sampling_weights=case.weights / 1e3)), case.table)


def each_site_has_its_own_shares(case):
    for site in ("north", "south"):
        rows = (case.table["covariates"] == site).to_numpy()
        found = case.fit.weights_at({"covariates": [site]})[0, case.components()]
        # The slopes' prior is worth under a row.
        assert_allclose(found, case.shares(rows), atol=1 / rows.sum())


def has_each_groups_mean(case, name, values):
    means = np.bincount(case.groups, case.weights * values) / np.bincount(case.groups, case.weights)
    assert_allclose(
        case.fit.profiles().centres.loc[name].iloc[case.components()], means, rtol=2e-3, atol=2e-3
    )


def levels_have_their_shares(case):
    has_each_groups_mean(case, "smoker: yes", case.table["smoker"] == "yes")
    has_each_groups_mean(case, "pain: mild", case.table["pain"] == "mild")


def events_have_their_means(case):
    for name in ("visits", "wide_calls"):
        has_each_groups_mean(case, name, case.table[name])


def memory_gives_the_same_fit(case):
    assert_same_fit(case.fit, case.fitted(case.table), case.table)
    lazy = case.fit.score_samples(dd.from_pandas(case.table, 3))
    assert_allclose(lazy.compute(), case.fit.score_samples(case.table), rtol=1e-9)


def the_file_gives_the_same_answers(case):
    assert repr(case.fit) == repr(case.unsaved)
    assert_allclose(answers(case.fit, case.table[:40]), answers(case.unsaved, case.table[:40]), rtol=1e-9)


@dataclass
class Feature:
    stage: str
    change: Callable[[Case], None]
    check: Callable[[Case], None]


FEATURES = {  # in the order in which they are applied
    "rare cluster": Feature("design", add_a_rare_cluster, the_rare_rows_are_typical),
    "constant total": Feature("design", fix_the_total, missing_parts_add_up_to_the_remainder),
    "rounding": Feature("table", round_to_whole_numbers, no_value_becomes_a_cluster),
    "limits": Feature("table", censor, censored_cells_stay_under_the_limit),
    "gaps": Feature("table", leave_gaps, gaps_are_filled_near_the_truth),
    "labels": Feature("table", label, classes_name_their_groups),
    "frequencies": Feature("table", repeat, expanded_rows_give_the_same_fit),
    "sampling weights": Feature("table", weigh, weights_have_no_unit),
    "covariates": Feature("table", add_a_site, each_site_has_its_own_shares),
    "categories": Feature("table", add_answers, levels_have_their_shares),
    "events": Feature("table", add_events, events_have_their_means),
    "dask": Feature("fit", fit_on_dask, memory_gives_the_same_fit),
    "save": Feature("fit", save_and_load, the_file_gives_the_same_answers),
}
REFUSED = ("frequencies", "sampling weights")
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair != REFUSED]


def crossed(features, case):
    def apply(stage):
        for feature in features:
            if feature.stage == stage:
                feature.change(case)

    apply("design")
    case.draw()
    apply("table")
    case.fit = case.fitted(case.table)
    apply("fit")
    return case


def answers(fit, rows):
    """All that a fit says of each new row, side by side."""
    of_rows = fit.predict, fit.predict_proba, fit.score_samples, fit.typicality
    filled = fit.impute(rows)[list(fit.table.columns)]
    for name, levels in fit.table.recipe.levels.items():
        filled[name] = levels.codes(filled[name])
    return np.column_stack([*(method(rows) for method in of_rows), filled])


def centred(logs):
    return logs - logs.mean(axis=-1, keepdims=True)


def the_groups_are_found(case):
    components = case.components()
    params = {name.removeprefix("parts_"): value for name, value in case.fit.params.items()}
    assert_array_equal(case.fit.predict(case.table), components[case.groups])
    assert_allclose(case.fit.weights[components], case.shares(), atol=1e-3)
    centres = centred(digamma(params["alpha"]) if case.family == "dirichlet" else np.log(params["mean"]))
    nothing_lost = (case.table[PARTS] == case.truth).all(axis=None)
    for group, centre in enumerate(centres[components]):
        ratios, weights = (
            centred(np.log(case.truth[case.groups == group])),
            case.weights[case.groups == group],
        )
        error = ratios.std(axis=0) * np.linalg.norm(weights / weights.sum())
        allowed = 1e-4 if nothing_lost else 4 * error
        assert (abs(centre - np.average(ratios, axis=0, weights=weights)) < allowed).all()


def a_row_alone_has_its_answer_in_the_batch(case):
    recorded = case.table[PARTS]
    kinds = pd.concat([recorded.isna(), recorded == 0], axis=1, ignore_index=True)
    # One row for each pattern of gaps, and one that lacks a major part.
    rows = pd.concat([case.table[~kinds.duplicated()], case.table[:1].assign(a=np.nan)])
    batch = pd.concat([rows, case.table[-10:]], ignore_index=True)
    alone = np.vstack([answers(case.fit, rows[i : i + 1]) for i in range(len(rows))])
    assert_allclose(alone, answers(case.fit, batch)[: len(rows)], rtol=1e-7, atol=1e-12)
    wrapped = bm.Observations(batch, columns=case.columns, covariates=case.options.get("covariates"))
    assert_allclose(case.fit.score_samples(wrapped), case.fit.score_samples(batch), rtol=1e-9)


@pytest.mark.parametrize("pair", PAIRS, ids=" with ".join)
def test_two_features_together(pair, tmp_path):
    family = ("dirichlet", "logistic_normal")[PAIRS.index(pair) % 2]
    case = crossed([FEATURES[name] for name in pair], Case(family, tmp_path))
    the_groups_are_found(case)
    a_row_alone_has_its_answer_in_the_batch(case)
    for name in pair:
        FEATURES[name].check(case)


def test_both_kinds_of_weight_are_refused(tmp_path):
    with pytest.raises(bm.DataError, match="frequencies or sampling_weights"):
        crossed([FEATURES[name] for name in REFUSED], Case("dirichlet", tmp_path))
