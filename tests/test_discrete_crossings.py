"""Categories, counts of events and a mixed table, each with every two other features of a table.

The groups are far apart, so the right estimates are the weighted shares and means of each one's own rows.
"""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesmix as bm
from tests import test_crossings as crossings
from tests.studies import FAMILIES, study, with_gaps
from tests.test_crossings import Feature

pytestmark = pytest.mark.filterwarnings("ignore::bayesmix.DataWarning")


class Study(crossings.Case):
    def draw(self):
        family, self.columns = FAMILIES[self.family]
        self.groups = self.rng.permutation(np.repeat(range(len(self.sizes)), self.sizes))
        self.n_rows, self.model = len(self.groups), bm.Mixture(family, len(self.sizes))
        self.table, self.weights = study(groups=self.groups)[0][self.columns], np.ones(self.n_rows)


def leave_gaps(case):
    case.table = with_gaps(case.table)


def only_the_gaps_are_filled(case):
    recorded, filled = case.table[case.columns], case.fit.impute(case.table)[case.columns]
    assert filled.notna().all(axis=None)
    assert ((filled.astype(object) == recorded.astype(object).fillna(np.nan)) | recorded.isna()).all(
        axis=None
    )


def put_in_order(case):
    case.add("order", case.groups.argsort(kind="stable").argsort())


def each_group_is_a_zone(case):
    assert len(case.fit.zones()) == len(case.sizes)


SHARED = ("labels", "frequencies", "sampling weights", "covariates")
FEATURES = {
    "gaps": Feature("table", leave_gaps, only_the_gaps_are_filled),
    "order": Feature("table", put_in_order, each_group_is_a_zone),
    **{name: crossings.FEATURES[name] for name in (*SHARED, "dask", "save")},
}
REFUSED = [crossings.REFUSED, *(("order", other) for other in (*SHARED[1:], "dask"))]
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair not in REFUSED]


def the_estimates_are_the_groups_own(case):
    components, profiles = case.components(), case.fit.profiles()
    assert_array_equal(case.fit.predict(case.table), components[case.groups])
    for name, column in case.table[case.columns].items():
        is_level, seen = name in case.fit.table.recipe.levels, column.notna().to_numpy()
        values = (pd.get_dummies(column) if is_level else column.to_frame()).to_numpy(float)[seen]
        found = profiles.probabilities.loc[name] if is_level else profiles.centres.loc[[name]]
        for group, k in enumerate(components):
            weights = (case.weights * (case.groups == group))[seen]
            # The prior is worth a row, and a gap in a measurement borrows from its neighbour.
            allowed = 2 * (weights**2).sum() / weights.sum() ** 2 if is_level else 0.05 * values.std()
            assert_allclose(found.iloc[:, k], np.average(values, 0, weights), atol=allowed)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("pair", PAIRS, ids=" with ".join)
def test_two_features_together(pair, family, tmp_path):
    case = crossings.crossed([FEATURES[name] for name in pair], Study(family, tmp_path))
    the_estimates_are_the_groups_own(case)
    for name in pair:
        FEATURES[name].check(case)


@pytest.mark.parametrize("feature", ["gaps", "order", *SHARED])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_posterior_with_each_feature(feature, family, tmp_path):
    case = crossings.crossed([FEATURES[feature]], Study(family, tmp_path))
    posterior = bm.sample(case.model, case.fit.table, draws=300, tune=300, chains=2, random_seed=0)
    assert_array_equal(posterior.labels, case.fit.labels)
    ours, fitted = posterior.profiles().table, case.fit.profiles().table
    width = ours["centre_upper"] - ours["centre_lower"]
    assert ((ours["centre"] - fitted["centre"].reindex(ours.index)).abs() < width).all()


@pytest.mark.parametrize("pair", REFUSED[1:], ids=" with ".join)
def test_what_ordered_rows_cannot_have_is_refused(pair, tmp_path):
    with pytest.raises(bm.DataError, match=r"order|one sequence"):
        crossings.crossed([FEATURES[name] for name in pair], Study("product", tmp_path))
