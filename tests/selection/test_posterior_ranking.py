"""Which models the sampled criteria rank, and which posterior gives their evidence."""

from dataclasses import replace

import numpy as np
import pytest

import bayesmix as bm
from bayesmix.data.checks import check_table
from bayesmix.draws.modes import Weighing
from bayesmix.posterior.samplers.laplace import _pareto_k
from bayesmix.selection.posterior_ranking import posterior_for


def two_round_groups():
    return np.random.default_rng(0).standard_normal((200, 2)) + np.repeat([[0], [6]], 100, axis=0)


def test_the_evidence_ranks_the_best_structure_of_each_size_and_agrees_with_the_bridge():
    rows = two_round_groups()
    found = bm.select(rows, None, [1, 2], kind="continuous", criterion="evidence", random_seed=0)
    by_bic = bm.select(rows, None, [1, 2], kind="continuous", criterion="bic", random_seed=0).table
    assert list(found.table["family"]) == list(by_bic.drop_duplicates("n_components")["family"])
    first = found.table.iloc[0]
    assert (first.n_components, first.method) == (2, "laplace")
    bridged = bm.sample(found.best.model, rows, random_seed=0).evidence()
    error = np.hypot(first.standard_error, bridged.standard_error)
    assert first.log_evidence == pytest.approx(bridged.log_evidence, abs=5 * error)


def test_a_spare_component_is_left_to_nuts():
    rows = np.random.default_rng(0).standard_normal((40, 1))
    found = bm.select(rows, "gaussian", [1, 2], criterion="evidence", random_seed=0)
    assert [found.fits["gaussian", k].approximate for k in (1, 2)] == [True, False]


@pytest.mark.parametrize("shape", [0.2, 1.0])
def test_pareto_k_is_the_shape_of_the_ratios_tail(shape):
    log_ratios = -shape * np.log(np.random.default_rng(0).random((2, 20_000)))
    assert _pareto_k(log_ratios - 5000) == pytest.approx(shape, abs=4 * (1 + shape) / np.sqrt(600))


def test_ratios_are_sound_only_with_a_light_tail_and_a_small_error():
    sound = Weighing([-10.0], [0.02], 0, 0, 0.3)
    assert sound.has_sound_ratios
    for change in ({"pareto_k": 0.9}, {"pareto_k": np.nan}, {"pareto_k": None}, {"errors": [0.3]}):
        assert not replace(sound, **change).has_sound_ratios


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning")
@pytest.mark.parametrize(("trusted", "n_draws"), [(np.inf, 1000), (0, 4000)])
def test_a_spare_components_chains_are_lengthened_if_its_evidence_needs_that(monkeypatch, trusted, n_draws):
    monkeypatch.setattr("bayesmix.draws.modes.TRUSTED_R_HAT", trusted)
    rows = check_table(bm.Observations(np.random.default_rng(0).dirichlet([9, 6, 4], 60)), "compositional")
    found = posterior_for("evidence", bm.Mixture("dirichlet", 2), rows, None, 0)
    assert found.diagnostics.trouble.keys() & {"empty", "indistinct"}
    assert found.idata["posterior"].sizes["draw"] == n_draws
