import ctypes
import subprocess
import sys

import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys
from scipy import stats
from scipy.special import betainc, boxcox, log_ndtr, logsumexp, ndtri_exp, psi, roots_hermitenorm, softmax

import bayesmix as bm
from bayesmix.families.elliptical.family import Points
from bayesmix.families.elliptical.kernels import _add_moments, _add_pooled_moments, add_squared_distances
from bayesmix.mixing.kernels import normalise
from bayesmix.numerics import normal
from bayesmix.numerics.matrices import inverse_cholesky, write_product
from bayesmix.numerics.quadrature import NARROW_SCALE, WIDE_SCALE, gamma_quantile
from bayesmix.numerics.vectors import add_combination, dot, weighted_sums
from bayesmix.posterior.replay.machine import Opcode, replay
from bayesmix.selection.skew import _trials

SIZES = [1, 7, 511, 512, 513, 1500]


@pytest.mark.parametrize("spread", [1e-3, 1, 300, 1e6, 1e200])
@pytest.mark.parametrize("n", SIZES)
def test_normalise_is_softmax_at_any_size_and_scale(n, spread):
    rng = np.random.default_rng(n)
    joint, offset, pointwise = spread * rng.normal(size=(5, n)), rng.normal(size=5), np.zeros(n)
    joint[0, ::3] = -np.inf
    expected = joint + offset[:, None]
    normalise(joint, offset, pointwise)
    np.testing.assert_allclose(joint, softmax(expected, axis=0), rtol=1e-12, atol=1e-300)
    np.testing.assert_allclose(pointwise, logsumexp(expected, axis=0), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("d", [1, 4, 7])
@pytest.mark.parametrize("n", SIZES)
def test_products_distances_and_moments_are_numpys(n, d):
    rng = np.random.default_rng(n)
    rows, mean, weight = rng.normal(size=(d, n)), rng.normal(size=(3, d)), rng.random((3, n))
    whiten, centred = np.tril(rng.normal(size=(3, d, d))), rows - mean[:, :, None]
    out, sums, first, second = np.zeros((3, n)), np.zeros((3, d)), np.zeros((3, d)), np.zeros((3, d, d))
    close = {"rtol": 1e-12, "atol": 1e-11}
    add_combination(mean[0], rows, 0, combined := np.ones(n))
    np.testing.assert_allclose(combined, 1 + mean[0] @ rows, **close)
    weighted_sums(rows, 0, weight, sums)
    np.testing.assert_allclose(sums, weight @ rows.T, **close)
    add_squared_distances(rows, 0, mean, whiten, out)
    np.testing.assert_allclose(out, ((whiten @ centred) ** 2).sum(axis=1), **close)
    add_squared_distances(rows, 0, mean, whiten[[0, 0, 0]], shared := np.zeros((3, n)))
    np.testing.assert_allclose(shared, ((whiten[0] @ centred) ** 2).sum(axis=1), **close)
    _add_moments(rows, 0, mean, weight, first, second)
    np.testing.assert_allclose(first, (centred * weight[:, None]).sum(axis=2), **close)
    np.testing.assert_allclose(second, np.tril((centred * weight[:, None]) @ centred.mT), **close)
    _add_pooled_moments(rows, 0, mean, weight, again := np.zeros((3, d)), pooled := np.zeros((d, d)))
    np.testing.assert_allclose(again, first, **close)
    np.testing.assert_allclose(pooled, second.sum(axis=0), **close)


@pytest.mark.parametrize("d", [1, 2, 7, 8, 9, 33, 70])
def test_small_matrices_are_numpys_and_nothing_beyond_them_is_touched(d):
    rng = np.random.default_rng(d)
    left, right, scales = (
        rng.normal(size=(d, d + 3)),
        rng.normal(size=(d + 3, d)),
        np.geomspace(1e-60, 1e80, d),
    )
    assert dot(left[0], left[-1]) == pytest.approx(left[0] @ left[-1])
    room = np.full((3, d, d), np.nan)
    write_product(left, right, room[1])
    np.testing.assert_allclose(room[1], left @ right, atol=1e-12)
    matrix, log_determinant = left @ left.T * np.outer(scales, scales), np.empty(1)
    inverse_cholesky(matrix[None], room[1:2], log_determinant)
    np.testing.assert_allclose(room[1] * scales, np.linalg.inv(np.linalg.cholesky(left @ left.T)), atol=1e-9)
    assert log_determinant[0] == pytest.approx(np.linalg.slogdet(left @ left.T)[1] + 2 * np.log(scales).sum())
    assert np.isnan(room[[0, 2]]).all()


def test_the_t_density_is_accurate_over_the_whole_range():
    x, nu = np.append(0, np.geomspace(1e-140, 1e140, 1001)), np.array([0.1, 4, 1e4])
    params = {"mean": np.zeros((3, 1)), "scale": np.ones((3, 1, 1)), "nu": nu}
    found = bm.StudentT().log_density(Points(x[None], np.zeros(len(x))), params)
    expected = found[:, :1] - (nu[:, None] + 1) / 2 * np.log1p(x**2 / nu[:, None])
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_the_normal_functions_are_scipys_far_into_both_tails():
    scores = np.concatenate([-np.geomspace(1e-9, 1e6, 2000), [0], np.geomspace(1e-9, 50, 2000)])
    normal.log_ndtr(scores, out := np.empty_like(scores))
    np.testing.assert_allclose(out, log_ndtr(scores), rtol=1e-12, atol=1e-13)
    values = -np.geomspace(1e-7, 1e4, 4000)
    expected = ndtri_exp(values)
    normal.ndtri_exp(values)
    np.testing.assert_allclose(values, expected, rtol=1e-8, atol=1e-8)


def test_nothing_is_freed_before_an_instruction_calls_its_function(request):
    freed = []
    report = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
        lambda *_: freed.append(rtsys.get_allocation_stats().free)
    )
    instructions = np.array([[Opcode.CALL, 0, 0, 0, 2, 0]])
    details = np.array([ctypes.cast(report, ctypes.c_void_p).value, 0, 1, 1])
    replay(instructions[:0], details, np.zeros(2))
    _nrt_python.memsys_enable_stats()
    request.addfinalizer(_nrt_python.memsys_disable_stats)
    before = rtsys.get_allocation_stats().free
    replay(instructions, details, np.zeros(2))
    assert freed == [before]
    assert rtsys.get_allocation_stats().free > before


WITHOUT_EXPORTS = """
import numba
from scipy.special import cython_special

cython_special.__pyx_capi__.clear()
from bayesmix.numerics.special import _callbacks, betainc, psi

print(len(_callbacks), *numba.njit(lambda: (psi(2.5, 0), betainc(2.0, 3.0, 0.4, 0)))())
"""


def test_kernels_get_the_special_functions_whatever_scipy_exports():
    printed = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXPORTS], capture_output=True, text=True, check=True
    )
    assert list(map(float, printed.stdout.split())) == [5, psi(2.5), betainc(2, 3, 0.4)]


def test_box_cox_trials_are_scipys_however_small_the_spread():
    for spread in (1e-9, 1e-3, 3):
        distances = np.exp(spread * np.linspace(-1, 1, 21))
        powers = np.array([-1, 0, 0.05, 2])
        found = _trials(distances[None], powers, np.ones(21)).T
        np.testing.assert_allclose(found, boxcox(distances[:, None], powers), rtol=1e-12, atol=1e-15)


def test_counts_of_rare_and_common_parts_are_beta_binomial():
    alpha, n_rows = np.array([0.002, 0.03, 0.4, 5]), 200_000
    rows = bm.Mixture("dirichlet_multinomial", 1).simulate(
        {"alpha": [alpha]}, n_rows, totals=500, random_seed=0
    )
    for limit in (0, 5, 50, 480):
        expected = stats.betabinom.cdf(limit, 500, alpha, alpha.sum() - alpha)
        error = np.sqrt(expected * (1 - expected) / n_rows)
        assert (abs((rows.to_numpy() <= limit).mean(axis=0) - expected) <= 4.5 * error + 1 / n_rows).all()


def test_the_tape_takes_exponentials_of_any_number():
    x = np.array([-np.inf, -760, -720, -700.5, -30, -1e-9, 0, 1, 699, 700.5, 709, 710, 1e300, np.inf, np.nan])
    memory = np.append(x, np.zeros(len(x)))
    replay(np.array([[Opcode.EXP, len(x), len(x), 0, 0, 0]]), np.zeros(1, int), memory)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(memory[len(x) :], np.exp(x), rtol=1e-15, atol=1e-320)


@pytest.mark.parametrize("rule", [WIDE_SCALE, NARROW_SCALE], ids=len)
def test_a_scale_rule_is_at_the_gamma_quantiles_of_hermites_nodes(rule):
    shapes, (scores, weights) = np.geomspace(0.05, 1e6, 60), roots_hermitenorm(len(rule))
    np.testing.assert_allclose(rule[:, 0], weights / weights.sum())
    for node, score in zip(rule, scores):
        levels = stats.gamma(shapes).cdf([gamma_quantile(node, shape) for shape in shapes])
        np.testing.assert_allclose(levels, stats.norm.cdf(score), atol=1e-7)
