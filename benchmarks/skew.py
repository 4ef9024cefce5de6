"""Whether the default `select` takes skew for clusters. `python -m benchmarks.skew [TABLES] [FIRST SEED]`"""

import sys
import warnings

import joblib
import numpy as np

import bayesmix as bm

DRAWS = {
    "lognormal": lambda rng, shape: rng.lognormal(2, rng.uniform(0.3, 1.2, shape[1]), shape),
    "gamma": lambda rng, shape: rng.gamma(rng.uniform(1, 5, shape[1]), 3, shape),
    "weibull": lambda rng, shape: 10 * rng.weibull(rng.uniform(1, 2, shape[1]), shape),
    "inverse gaussian": lambda rng, shape: rng.wald(1, rng.uniform(1, 5, shape[1]), shape),
}


def with_a_zero(rows):
    return np.where(rows == rows.min(axis=0), 0, rows)


CHANGES = {
    "as drawn": lambda rows: rows,
    "less its median": lambda rows: rows - np.median(rows, axis=0),
    "plus 100": lambda rows: rows + 100,
    "standardised": lambda rows: (rows - rows.mean(axis=0)) / rows.std(axis=0),
    "negated": lambda rows: -rows,
    "with a zero": with_a_zero,
}


def chosen(rows):
    with warnings.catch_warnings(action="ignore"):
        return bm.select(rows, kind="continuous", random_seed=0).best.model.n_components


def one_group(seed):
    rng, name = np.random.default_rng(seed), list(DRAWS)[seed % len(DRAWS)]
    return DRAWS[name](rng, (int(100 * 20 ** rng.random()), int(rng.integers(1, 11))))


if __name__ == "__main__":
    n_tables = int(sys.argv[1]) if sys.argv[1:] else 40
    first = int(sys.argv[2]) if sys.argv[2:] else 0
    for name, change in CHANGES.items():
        tables = {seed: change(one_group(seed)) for seed in range(first, first + n_tables)}
        found = joblib.Parallel(-1)(map(joblib.delayed(chosen), tables.values()))
        misses = {f"seed {seed}, {rows.shape}": k for (seed, rows), k in zip(tables.items(), found) if k > 1}
        print(
            f"One group, {name}: K = 1 in {found.count(1)} of {n_tables} tables. {misses or ''}", flush=True
        )
    groups = (np.arange(400) % 2)[:, None]
    for name, mapped in (("Gaussians", lambda points: points + 20), ("lognormals", np.exp)):
        sizes = [
            chosen(mapped(np.random.default_rng(seed).normal(size=(400, 2)) + groups * [3, 0]))
            for seed in range(4)
        ]
        print(f"Two {name}, 3 sd apart in 400 rows: K = {sizes}")
