"""Masses from few draws: which chains are kept after warm-up, and regions that no bridge can weigh."""

import numpy as np
import pytest
from scipy import linalg, stats

import bayesmix as bm
from bayesmix.posterior.modes import bridge
from bayesmix.posterior.modes.peaks import peaks_from
from bayesmix.posterior.modes.rough import rough_log_mass
from bayesmix.posterior.pymc.model import Definition
from bayesmix.posterior.target import Target
from benchmarks.labelled import load
from tests.posterior.test_modes import mirrored_groups


def test_the_rough_mass_of_a_correlated_gaussian():
    # Its marginal scales alone would give 2.3 too much.
    gaussian = stats.multivariate_normal(cov=4 * linalg.toeplitz(0.3 ** np.arange(50)))

    def density(points):
        return gaussian.logpdf(points) + 7, -np.linalg.solve(gaussian.cov, points.T).T

    log_mass, error = rough_log_mass(density, gaussian.rvs(2000, random_state=0))
    assert error == pytest.approx(np.sqrt(25 / 2000), rel=0.2)
    assert log_mass == pytest.approx(7, abs=0.6)


@pytest.mark.filterwarnings("ignore::bayesmix.ConvergenceWarning", "ignore::bayesmix.DataWarning")
def test_the_largest_mode_is_found_where_laplace_thinks_it_negligible():
    # The peak that Laplace's approximation puts first, by 14, lies in a mode whose log mass is 20,996.
    fit = bm.sample(bm.Mixture("logistic_t", 5), load("basalts")[0], draws=400, random_seed=0)
    assert fit.weighing.evidence().log_evidence == pytest.approx(21006, abs=2)


@pytest.mark.parametrize(
    ("visit", "masses"), [(slice(400, 550), [1]), (slice(None), [0.5, 0.5])], ids=["briefly", "for good"]
)
def test_a_region_without_a_bridge_is_a_mode_only_if_a_chain_stays_there(monkeypatch, visit, masses):
    fit, rng = bm.fit(bm.Mixture("gaussian", 2), mirrored_groups(), random_seed=0), np.random.default_rng(0)
    optima = [optimum.estimate.params for optimum in fit.optima[:2]]
    target = Target(Definition(fit.model, fit.table, optima[0]))
    chains, mirrored = (
        peak.point + rng.standard_normal((4, 1000, len(peak.point))) @ peak.root.T
        for peak in peaks_from(target, optima)[0]
    )
    chains[0, visit] = mirrored[0, visit]
    bridged = bridge._bridged
    monkeypatch.setattr(
        bridge, "_bridged", lambda *given: bridged(*given) if len(given[3]) > 2000 else (np.nan, np.nan)
    )
    levels = target.many(np.concatenate(chains))[0].reshape(4, -1)
    weighing, _ = bridge.weigh(target, chains, levels, rng)
    assert weighing.masses == pytest.approx(masses, abs=0.1)
