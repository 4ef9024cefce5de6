"""Time and memory as tables grow. Name parts to run only those."""

import resource
import sys
import tempfile
import tracemalloc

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


def peak(x, **options):
    tracemalloc.start()
    bm.fit(MODEL, x, random_seed=0, **options)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{most / 1e6:,.0f} MB"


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
    parts = {part.__name__: part for part in (posterior, parquet, passes)}
    for name in sys.argv[1:] or parts:
        parts[name]()
