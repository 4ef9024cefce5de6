"""Time and memory as tables grow. Name parts to run only those."""

import resource
import sys
import tempfile
import tracemalloc
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import bayesmix as bm

from .common import dirichlet_problem, timed

MODEL = bm.Mixture("dirichlet", 5)
ALPHA = 60 * np.random.default_rng(0).dirichlet(np.full(10, 5.0), 5)


def rows(n_rows, seed):
    return MODEL.simulate({"alpha": ALPHA}, n_rows, random_seed=seed).add_prefix("part")


def peak_bytes(work):
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def peak(x, **options):
    return f"{peak_bytes(partial(bm.fit, MODEL, x, random_seed=0, **options)) / 1e6:,.0f} MB"


def growth():
    """The default `select` and `analyse` of three Gaussian clusters in five columns, at ten times the rows."""
    for verb, sizes in ((bm.select, (500, 5000, 50_000)), (bm.analyse, (500, 5000))):
        last = None
        for n_rows in (100, *sizes):  # the first loads the kernels
            rng = np.random.default_rng(0)
            centres, roots = 3 * rng.normal(size=(3, 5)), np.eye(5) + 0.3 * rng.normal(size=(3, 5, 5))
            labels = rng.integers(3, size=n_rows)
            x = centres[labels] + np.einsum("iab,ib->ia", roots[labels], rng.normal(size=(n_rows, 5)))
            work = partial(verb, x, kind="continuous", random_seed=0)
            seconds = timed(work)[0]
            if n_rows in sizes:
                found = np.array([seconds, peak_bytes(partial(work, workers=1)) / 1e6])
                times = (
                    ""
                    if last is None
                    else ", which are {:.1f} and {:.1f} times as much".format(*found / last)
                )
                print(
                    f"{verb.__name__}, {n_rows:,} rows: {seconds:.1f} s and {found[1]:,.0f} MB{times}",
                    flush=True,
                )
                last = found


def passes():
    bm.fit(MODEL, rows(1000, 0), n_init=1)
    for n_rows in (100_000, 1_000_000, 10_000_000):
        x = pd.concat([rows(100_000, seed) for seed in range(n_rows // 100_000)], ignore_index=True)
        fit = bm.fit(MODEL, x, init={"alpha": ALPHA}, tol=0, max_iter=9, accelerate=False)
        print(
            f"{n_rows:,} rows ({x.to_numpy().nbytes / 1e6:,.0f} MB): "
            f"{100 * fit.starts['seconds'][0]:.1f} ms a pass; "
            f"peak beyond the data {peak(x, n_init=2)} with 2 starts and {peak(x, n_init=40)} with 40",
            flush=True,
        )


def parquet():
    limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(80):
            rows(250_000, seed).to_parquet(f"{folder}/{seed:02}.parquet")
        with (
            LocalCluster(host="127.0.0.1", dashboard_address=None, **limits) as cluster,
            Client(cluster) as client,
        ):
            workers = set(client.nthreads())
            seconds, fit = timed(lambda: bm.fit(MODEL, dd.read_parquet(folder), random_seed=0))
            taken, near = timed(
                lambda: bm.sample(MODEL, dd.read_parquet(folder), method="laplace", init=fit, random_seed=0)
            )
            restarts = len(workers - set(client.nthreads()))
    error = abs(np.sort(fit.params["alpha"], axis=0) / np.sort(ALPHA, axis=0) - 1).max()
    print(
        f"{fit.n_rows:,} rows of Parquet: {seconds:.0f} s, converged "
        f"{fit.converged}, alpha within {error:.2%};"
    )
    print(f"Laplace's approximation: {taken:.0f} s more, from that fit; ok {near.diagnostics.ok};")
    print(f"{restarts} workers were restarted for passing 1 GB")


def posterior():
    seconds, fit = timed(lambda: bm.sample(MODEL, dirichlet_problem(50_000, 10, 5, 0)[0], random_seed=0))
    fit.loo(), fit.posterior_predictive(), fit.partition()
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"sample on 50,000 rows: {seconds:.0f} s, ok {fit.diagnostics.ok}; peak {most / 1e3:,.0f} MB", end=" "
    )
    print("with loo, predictive draws and a partition")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (posterior, parquet, passes, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
