import matplotlib.pyplot as plt
import pytest

import bayesmix as bm

plt.switch_backend("agg")


@pytest.fixture
def lake():
    return bm.load_dataset("arctic_lake")[["sand", "silt", "clay"]]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
