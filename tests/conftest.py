import gc
import importlib
import pkgutil

import matplotlib.pyplot as plt
import pytest

import bayesmix as bm
from bayesmix.numerics.compiling import Kernel

plt.switch_backend("agg")


@pytest.fixture(scope="session", autouse=True)
def _large_kernels(worker_id):
    """Two workers compile them from opposite ends, until they meet. Left alone, both would compile the same ones."""
    if worker_id != "master":
        names = [found.name for found in pkgutil.walk_packages(bm.__path__, "bayesmix.")]
        values = [value for name in names for value in vars(importlib.import_module(name)).values()]
        kernels = sorted({each for each in values if isinstance(each, Kernel) and each.signature}, key=repr)
        for each in kernels if worker_id == "gw0" else reversed(kernels):
            assert each.address
    gc.freeze()  # the libraries' objects, which each full collection would search again


@pytest.fixture
def lake():
    return bm.load_dataset("arctic_lake")[["sand", "silt", "clay"]]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read that."""

    def from_text(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return bm.read_table(tmp_path / name, **options)

    return from_text
