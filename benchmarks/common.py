"""The tables and the timer that the benchmarks share."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmix as bm

DATA = Path(__file__).with_name("data")


def real_table(name):
    if name == "wine":
        from sklearn.datasets import load_wine

        measurements, cultivar = load_wine(return_X_y=True, as_frame=True)
        return pd.concat([cultivar.map("class_{}".format).rename("cultivar"), measurements], axis=1)
    file = DATA / f"{name}.csv"
    return pd.read_csv(file) if file.exists() else bm.load_dataset(name)


def timed(work, repeats=1):
    """The median seconds that `work` takes, and its last result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds)), result


def dirichlet_problem(n_rows, n_parts, n_components, seed, precision=200):
    """Rows from equally likely components with random means, and each row's component."""
    rng = np.random.default_rng(seed)
    alpha = precision * rng.dirichlet(np.full(n_parts, 5.0), n_components)
    model = bm.Mixture("dirichlet", n_components)
    data, labels = model.simulate({"alpha": alpha}, n_rows, return_labels=True, random_seed=rng)
    return data.to_numpy(), labels
