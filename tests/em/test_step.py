"""The one step gives the same climb compiled and from its Python source, for every family and mixing."""

import pickle
import pkgutil

import numpy as np
import pytest
from scipy.special import expit, softmax

import bayesmix as bm
from bayesmix.data.checks import check_table
from bayesmix.em import stepping
from bayesmix.em.methods import METHODS, Settings
from bayesmix.em.needed_kernels import kernels_to_fit
from bayesmix.em.problem import Problem
from bayesmix.em.runs import climbed
from bayesmix.em.starts import hierarchical
from bayesmix.model import blocks, term_list
from bayesmix.model.mixture import checked
from bayesmix.parameters import Degrees, Location, Positive, Probability, Simplex, Symmetric
from bayesmix.posterior import sampler_kernels
from bayesmix.selection.candidates import Candidates
from tests.cases import TRUTH, simulated, with_gaps

CASES = [(name, feature) for name in TRUTH for feature in ("plain", "covariates", "persistent", "full")]
CASES += [
    (name, feature) for name in TRUTH if name != "dirichlet_multinomial" for feature in ("gaps", "rounding")
]


def problem_with(name, feature):
    rng, rows = np.random.default_rng(0), simulated(name, 120)[0]
    model = bm.Mixture(name, 2, transitions=feature if feature in ("persistent", "full") else None)
    if feature == "covariates":
        rows = bm.Observations(rows, covariates=rng.normal(size=120))
    elif model.transitions:
        rows = bm.Observations(rows, order=rng.exponential(size=120).cumsum())
    elif feature == "gaps":
        rows = with_gaps(name, 120)[0]
    elif feature == "rounding":
        rows = rows.round(1) if model.family.kind == "continuous" else (100 * rows).round() + 1
    problem = Problem(*checked(model, rows))
    if feature == "rounding":
        problem = problem.averaged([0, 1])
        assert problem.averaged_columns
    return problem, hierarchical(problem, rng)


@pytest.mark.parametrize("method", ["em", "cem", "dynamic"])
@pytest.mark.parametrize(("name", "feature"), CASES)
def test_the_compiled_step_is_its_source_over_any_blocks(name, feature, method, monkeypatch):
    settings = Settings(method, tol=0, max_iter=4, accelerate=False)
    problem, start = problem_with(name, feature)
    assert stepping.is_compiled(problem, METHODS[method])
    compiled = climbed(problem, settings, start)

    monkeypatch.setattr(blocks, "_COMPILED_BLOCK_ROWS", 50)
    monkeypatch.setattr(term_list, "TILE_ROWS", 16)
    monkeypatch.setattr(stepping, "is_compiled", lambda *_: False)  # one sequence cannot be cut
    plain = climbed(problem_with(name, feature)[0], settings, start)
    assert len(compiled.trace) > 1
    np.testing.assert_allclose(plain.trace, compiled.trace[: len(plain.trace)], rtol=1e-9)
    for parameter, value in compiled.estimate.params.items():
        np.testing.assert_allclose(plain.estimate.params[parameter], value, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(("name", "feature"), CASES)
def test_the_kernels_to_compile_ahead_are_those_that_a_climb_calls(name, feature):
    problem = problem_with(name, feature)[0]
    ahead, readers = kernels_to_fit([problem.family], problem.table), problem.block.prepared.readers
    assert {reader.log_density for reader in readers} <= set(ahead)
    assert {problem.family.maximise_kernel, problem.mixing.e_step_kernel} <= set(ahead)
    assert [pkgutil.resolve_name(repr(kernel)) for kernel in ahead] == ahead


def test_a_search_and_the_sampler_compile_ahead_only_what_they_can_use(lake):
    candidates = Candidates(
        check_table(bm.Observations(lake), "compositional"), [bm.Dirichlet(), bm.LogisticT()]
    )
    names = {kernel.__name__ for kernel in candidates.kernels()}
    assert {"fit_whole", "fit_own_axes", "fit_shared_axes", "step_nu"} <= names
    assert "fit_factors" not in names  # three parts have no room for a factor
    assert all(pkgutil.resolve_name(name).signature for name in sampler_kernels())


def test_a_problem_takes_no_address_to_another_process():
    problem, start = problem_with("student_t", "plain")
    objective = climbed(problem, Settings(), start).objective
    addresses = problem.family.structure.fit.address, problem.family.maximise_kernel.address
    sent = pickle.dumps(problem)
    for address in addresses:
        assert np.int64(address).tobytes()[:6] not in sent
        assert np.float64(address).tobytes() not in sent
    assert climbed(pickle.loads(sent), Settings(), start).objective == objective


@pytest.mark.parametrize(
    ("constraint", "shape", "inverse_link"),
    [
        (Positive(), (3, 2), np.exp),
        (Simplex(), (3, 2), lambda free: softmax(free, axis=-1)),
        (Probability(), (3, 2), expit),
        (Location("matrix"), (3, 2), lambda free: np.array([5, -2]) + free * [2, 3]),
        (Symmetric(), (3, 2, 2), lambda free: free * [[4, 6], [6, 9]]),
        (Degrees(), (3,), np.reciprocal),
    ],
)
def test_each_constraint_has_its_textbook_link(constraint, shape, inverse_link):
    free, name = np.random.default_rng(0).random(shape), "matrix" if len(shape) == 3 else "value"
    reference = {"value": np.array([[5.0, -2]]), "matrix": np.array([[[4.0, 1], [1, 9]]])}
    value = inverse_link(free)
    np.testing.assert_allclose(constraint.from_free(free, name, reference), value)
    np.testing.assert_allclose(inverse_link(constraint.to_free(value, name, reference)), value)
