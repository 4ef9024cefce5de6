"""A climb has one objective, which never falls. What is borrowed changes only between climbs."""

import numpy as np
import pytest

import bayesmix as bm
from bayesmix.em import climbing
from bayesmix.em.climbing import Rule, Stop
from bayesmix.em.methods import METHODS, Settings
from bayesmix.em.problem import Problem
from bayesmix.em.runs import climbed, climbs
from bayesmix.em.starts import hierarchical
from bayesmix.errors import Collapse
from bayesmix.model.mixture import checked_table

FAMILIES = [
    bm.Dirichlet(),
    bm.Gaussian(),
    bm.Gaussian("VEE"),
    bm.Gaussian("EVV"),
    bm.Gaussian("diagonal"),
    bm.StudentT(),
    bm.StudentT("VVE"),
    bm.LogisticNormal("factor"),
    bm.LogisticT("VEV"),
]
pytestmark = pytest.mark.filterwarnings("ignore::bayesmix.DataWarning")


def awkward_table(feature, rng):
    """Two overlapping groups, a far one of three rows and some identical ones; and one more `feature`."""
    groups = [rng.gamma([30, 20, 15, 10], size=(60, 4)), rng.gamma([20, 30, 15, 1.5], size=(40, 4))]
    far, copies = rng.gamma([300, 40, 500, 200], size=(3, 4)), np.tile([5.0, 90, 4, 60], (6, 1))
    rows = np.vstack([*groups, far, copies])
    if feature == "censoring":  # which leaves the second group without its last column
        return bm.Observations(np.where(rows < [0, 0, 0, 5.5], 0, rows), detection_limits={3: 5.5})
    if feature == "covariates":
        return bm.Observations(rows, covariates=np.arange(len(rows)) / 50 + rng.normal(size=len(rows)))
    return rows


@pytest.mark.parametrize("feature", ["loans", "censoring", "covariates"])
@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_no_climb_falls(family, feature):
    rng, model, found = np.random.default_rng(0), bm.Mixture(family, 4), []
    problem = Problem(model, checked_table(model, awkward_table(feature, rng)))
    for method in ("em", "cem", "dynamic"):
        with np.errstate(all="ignore"):
            try:
                for climb in climbs(problem, Settings(method), hierarchical(problem, rng), keep_path=True):
                    found.append((method, climb))
            except Collapse:
                assert method != "em"
    assert any(climb.estimate.loans.any() for _, climb in found)
    for method, climb in found:
        # Worked out afresh, so that the trace cannot vouch for itself.
        objectives = [problem.sums(estimate, METHODS[method]).objective for estimate in climb.path]
        np.testing.assert_allclose(objectives, climb.trace, rtol=1e-9)
        assert (np.diff(objectives) > -1e-8).all()


@pytest.mark.parametrize("matrix", ["VEE", "VII", "EVV"])
def test_a_borrower_keeps_to_the_structure(matrix):
    fit = bm.fit(
        bm.Mixture(bm.Gaussian(matrix), 4), awkward_table("loans", np.random.default_rng(0)), random_seed=0
    )
    matrices = fit.params["covariance"]
    matrices = np.array([np.diag(row) for row in matrices]) if matrices.ndim == 2 else matrices
    volumes = np.linalg.det(matrices) ** (1 / 4)
    shared = volumes if matrix == "EVV" else matrices / volumes[:, None, None]
    assert fit.loans.any()
    assert np.ptp(shared, axis=0).max() < 0.01 * abs(shared).max()


@pytest.mark.parametrize("max_iter", [4, 5])
def test_a_stochastic_climb_gives_the_objective_of_the_estimate_that_it_gives(max_iter):
    model, rng = bm.Mixture("gaussian", 2), np.random.default_rng(0)
    problem = Problem(model, checked_table(model, rng.normal(size=(200, 2))))
    start = hierarchical(problem, rng)
    for seed in range(20):
        end = climbed(problem, Settings("sem", max_iter=max_iter), start, seed)
        assert end.objective == pytest.approx(problem.sums(end.estimate).objective)


def test_a_climb_is_unbounded_if_its_bold_step_overshoots_and_the_ordinary_one_has_no_solution():
    def step(_, point, iteration, bold):
        return -(point[0] ** 2), 0.0, point + 1 if bold else point[:0]

    rule = Rule(1, 1, 10.0, 100, True, False, False, np.nan, -np.inf, np.inf, 6, 1e-3, np.zeros(1, bool))
    end, _, _, stop = climbing.climb.source(step, None, np.ones(1), rule, np.empty((0, 1)))
    assert (end.tolist(), stop) == ([1], Stop.UNBOUNDED)
