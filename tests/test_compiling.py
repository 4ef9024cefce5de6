"""Kernels are compiled once, kept on disk until their code changes, and compiled ahead by a second process."""

import shutil
from typing import NamedTuple

import numba
import numpy as np
import pytest

from bayesmix.numerics.compiling import implements, kernel, typed_kernel
from bayesmix.numerics.fingerprints import fingerprint
from bayesmix.numerics.flat import flatten, indices, matrix, number, vector
from bayesmix.numerics.signatures import Function, Vector, interface
from tests.cases import ROOT, run_python


def double(cell: Vector) -> None:
    cell[0] *= 2


@interface
def call_in_place(function: Function, cell: Vector) -> None:
    function(cell)


@numba.njit
def at_address(address, cell):
    call_in_place(address, cell)


def from_python():
    """What a newly made kernel makes of 21, and whether it came from the disk."""
    function, cell = kernel(double), np.array([21.0])
    function(cell)
    return cell[0], bool(function._dispatcher.stats.cache_hits)


def by_address():
    function, cell = implements(call_in_place)(double), np.array([21.0])
    at_address(function.address, cell)
    return cell[0], bool(function._dispatcher.stats.cache_hits)


def from_a_kernel():
    function, cell = typed_kernel(double), np.array([21.0])
    numba.njit(lambda cell: function(cell))(cell)
    return cell[0], bool(function.linked.stats.cache_hits)


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_one_compilation_serves_python_the_address_and_other_kernels(cache_folder):
    function, cell = implements(call_in_place)(double), np.array([3.0])
    function(cell)
    at_address(function.address, cell)
    call_in_place(double, cell)
    assert (cell[0], from_a_kernel(), len(list(cache_folder.rglob("*.nbc")))) == (24, (42, True), 1)


def test_a_helper_is_compiled_once_for_all_its_constant_arguments():
    entry = kernel(lambda cell, place: cell[place])
    difference = numba.njit(lambda cell: entry(cell, 1) - entry(cell, 0))
    assert (difference(np.array([2.0, 7.0])), len(entry.linked.signatures)) == (5, 1)


@pytest.mark.parametrize("doubled", [from_python, by_address, from_a_kernel])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("n_kept", [0, 40])
def test_a_damaged_cache_is_done_without_and_then_filled_again(cache_folder, doubled, suffix, n_kept):
    doubled()
    (file,) = cache_folder.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:n_kept])
    assert [doubled(), doubled(), doubled()] == [(42, False), (42, False), (42, True)]


@pytest.mark.parametrize("doubled", [from_python, by_address, from_a_kernel])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_that_cannot_be_written_is_done_without(cache_folder, doubled, suffix):
    doubled()
    (file,) = cache_folder.rglob(f"*.{suffix}")
    file.unlink()
    file.mkdir()  # permissions would not stop a superuser
    assert [doubled(), doubled()] == [(42, False), (42, False)]


@pytest.mark.parametrize("doubled", [from_python, by_address, from_a_kernel])
def test_kernels_work_where_no_folder_can_be_written(doubled, monkeypatch):
    def read_only(self):
        raise OSError("read-only")

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", read_only)
    assert [doubled(), doubled()] == [(42, False), (42, False)]


def test_a_kernel_is_compiled_again_if_its_named_tuple_changes_its_order():
    def reading(fields):
        inner = NamedTuple("Inner", [(name, float) for name in fields])

        def first(outer: NamedTuple("Outer", [("inner", inner)])):
            return outer.inner.a

        return fingerprint(kernel(first))

    assert reading("ab") == reading("ab") != reading("ba")


def test_flat_fields_are_read_back():
    flat = flatten(np.arange(3, dtype=np.uint32), 2.5, np.arange(6).reshape(3, 2).T, (), [True, 7])
    assert indices(flat, 0).tolist() == [0, 1, 2]
    assert number(flat, 1) == 2.5
    assert matrix(flat, 2).tolist() == [[0, 2, 4], [1, 3, 5]]
    assert (vector(flat, 3).tolist(), vector(flat, 4).tolist()) == ([], [1, 7])


LOG_DETERMINANT = """
import numpy as np
from bayesmix.families.elliptical.kernels import whitened

print(whitened(2 * np.eye(2)[None])[1][0], bool(whitened._dispatcher.stats.cache_hits))
"""


def test_only_a_change_of_code_compiles_a_kernels_callers_again(tmp_path):
    shutil.copytree(ROOT / "bayesmix", tmp_path / "bayesmix", ignore=shutil.ignore_patterns("__pycache__"))

    def after_edits(*edits):
        for name, old, new in edits:
            file = tmp_path / "bayesmix" / name
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, new))
        value, was_cached = run_python(LOG_DETERMINANT, tmp_path).split()
        return round(np.exp(float(value))), was_cached == "True"

    assert after_edits() == (4, False)
    assert after_edits(
        ("families/elliptical/kernels.py", '"""Inverse Cholesky factors', '"""\n\nOther words.\n\nFactors'),
        ("numerics/matrices.py", '"""Write the inverse Cholesky', '"""\n\nOther words. Write the inverse'),
        (
            "numerics/matrices.py",
            "result[b, a] = matrix[a, b]",
            "result[b, a] = 0.0",
        ),  # which it does not call
    ) == (4, True)
    assert after_edits(
        ("numerics/matrices.py", "+= math.log(determinant)", "+= 2 * math.log(determinant)")
    ) == (16, False)


AHEAD = """
import contextlib, time
from pathlib import Path
import numpy as np
from bayesmix import precompiling
from bayesmix.mixing import kernels
from bayesmix.numerics.vectors import add_up

asides = []
precompiling.aside = lambda text: asides.append(text) or contextlib.nullcontext()
precompiling.cores = lambda: 2
with precompiling.compiling_ahead(lambda: [kernels.maximise], workers={workers}):
    add_up(np.ones(2))
    helper, deadline = precompiling._compiler.helper, time.monotonic() + 120
    while helper and not list(Path("cache").rglob("*maximise*.nbc")) and time.monotonic() < deadline:
        time.sleep(0.05)
print(len(asides), bool(helper), helper is None or helper.poll() is not None)
print(bool(kernels.maximise._dispatcher.stats.cache_hits))
"""


def test_a_second_process_compiles_ahead_only_when_the_cache_is_cold(tmp_path):
    def printed(workers, cache):
        folder = tmp_path / cache
        folder.mkdir(exist_ok=True)
        return run_python(
            AHEAD.format(workers=workers), folder, NUMBA_CACHE_DIR=str(folder / "cache")
        ).split()

    # The asides; whether there was a helper; whether it has ended; and whether the kernel was ready.
    assert printed(None, "shared") == ["1", "True", "True", "True"]
    assert printed(None, "shared") == ["0", "False", "True", "True"]
    assert printed(1, "alone") == ["1", "False", "True", "False"]
