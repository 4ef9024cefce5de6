import re

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from benchmarks.common import real_table
from benchmarks.mclust import correlated
from benchmarks.reliability import picks_one
from tests.cases import TRUTH, simulated


def test_the_olive_oils_prefer_log_ratios_and_fall_into_their_regions():
    oils = bm.load_dataset("olive_oil")
    found = bm.select(
        bm.replace_zeros(oils.select_dtypes("number")), ["dirichlet", "logistic_normal"], 3, random_seed=0
    )
    assert found.best.model == bm.Mixture("logistic_normal", 3)
    assert adjusted_rand_score(oils["region"], found.best.labels) > 0.99


@pytest.mark.parametrize("family", TRUTH)
def test_many_starts_buy_no_spurious_cluster(family):
    assert picks_one(family, 300, 0, most=2)  # benchmarks.reliability has the rate, on small tables too


def families_in(selection):
    return {label.partition("(")[0] for label in selection.table["family"]}


def test_one_model_under_two_names_is_not_its_own_rival():
    x = np.random.default_rng(0).normal(size=(100, 2))
    found = bm.select(x, [bm.Gaussian(), bm.Gaussian("tied")], [1, 2], n_init=2, random_seed=0)
    assert found.table["n_components"].tolist()[:2] == [1, 1]
    assert len(found.leads) == 1
    assert "with 2 components" in found.leads[0]


def test_only_a_constant_sum_implies_the_kind_of_data(lake):
    assert families_in(bm.select(lake, n_components=1)) == {"dirichlet", "logistic_normal", "logistic_t"}
    for data in (bm.load_dataset("faithful"), real_table("hydrochem").loc[:, "H":"TOC"]):
        with pytest.raises(bm.DataError, match="kind of data"):
            bm.select(data)
    assert families_in(bm.select(data, n_components=1, kind="continuous")) == {"gaussian", "student_t"}


def test_kinds_are_never_ranked_together(lake):
    with pytest.raises(bm.DataError, match="cannot be ranked together"):
        bm.select(lake, ["dirichlet", "gaussian"])


def test_a_cell_that_fails_says_why_and_spoils_no_other(lake):
    table = bm.select(lake, "dirichlet", [2, 50], n_init=4, random_seed=0).table.set_index("n_components")
    assert table["bic"][2] == bm.fit(bm.Mixture("dirichlet", 2), lake, n_init=4, random_seed=0).bic
    assert "more than the 39 rows" in table["problem"][50]


@pytest.mark.parametrize("criterion", ["aic", "bic", "icl"])
def test_the_table_is_ranked_by_the_criterion(criterion):
    found = bm.select(simulated("gaussian")[0], "gaussian", [1, 2], criterion=criterion, random_seed=0)
    assert found.table[criterion].is_monotonic_increasing
    assert (found.best.model.n_components, getattr(found.best, criterion)) == (2, found.table[criterion][0])


@pytest.mark.xdist_group("dirichlet")
def test_loo_ranks_unrounded_and_names_unreliable_rows(lake):
    rows = lake.set_axis([f"core {i}" for i in range(39)])
    rows.iloc[5] = [0.0001, 0.0099, 0.99]
    found = bm.select(rows, "dirichlet", [1, 2], criterion="loo", random_seed=0)
    loo = found.best.loo()
    assert found.table["elpd"][0] == loo.elpd > found.table["elpd"][1]
    assert found.table["high_pareto_k"][0] == list(rows.index[np.ravel(loo.pareto_k > loo.good_k)])
    assert re.search(r"high Pareto k[^.']*'core 5'", " ".join(repr(found).split()))


@pytest.mark.parametrize(("shape", "n_groups"), [((60, 8), 1), ((200, 30), 2)])
def test_equally_correlated_columns_make_no_string_of_false_clusters(shape, n_groups):
    rows = correlated(*shape, n_groups, seed=1)
    found = bm.select(rows, None, range(1, 4), kind="continuous", n_init=4, random_seed=0)
    assert found.best.model.n_components == n_groups
    assert set(found.table["search"]) == {"screened", "cheap", "full"}


def test_the_search_goes_on_past_five_while_the_best_is_the_largest():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(210, 2)) + 30 * rng.normal(size=(7, 2)).repeat(30, axis=0)
    found = bm.select(rows, "gaussian", n_init=2, random_seed=0)
    assert (found.best.model.n_components, found.table["n_components"].max()) == (7, 8)


def test_the_default_search_does_not_depend_on_the_order_of_the_parts():
    rows = simulated("logistic_normal", 80, width=4)[0]
    one, other = (
        bm.select(rows[list(order)], None, [1, 2], kind="compositional", n_init=2, random_seed=0).best
        for order in ("abcd", "cadb")
    )
    assert (one.model, one.bic) == (other.model, pytest.approx(other.bic, abs=0.01))


@pytest.mark.parametrize("seed", [2, 5, 7])
def test_spheres_do_not_mimic_a_correlation_among_few_rows(seed):
    found = bm.select(correlated(60, 8, 1, seed), None, [1, 2, 3], kind="continuous", n_init=8, random_seed=0)
    assert found.best.model == bm.Mixture(bm.Gaussian("spherical_factor", rank=1), 1)


def test_more_known_classes_than_components_can_be_are_refused():
    rows = bm.Observations(np.random.default_rng(0).normal(size=(300, 2)), known_labels=np.arange(300) // 2)
    with pytest.raises(bm.DataError, match=r"150 classes\D+100"):
        bm.select(rows, kind="continuous")
