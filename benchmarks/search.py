"""Whether the default `select` finds its own best model, and how sure it says it is.

python -m benchmarks.search [best] [leaders] [probabilities]
python -m benchmarks.search time CHECKOUT
"""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import bayesmix as bm
from bayesmix.selection.standings import CLOSE, PER_COMPONENT

from .labelled import index_of, load

INDEX = index_of("labelled")
# It uses only what every release has, so that any checkout can run it.
TIMING = """
import sys, time, warnings, pandas as pd, bayesmix as bm
warnings.simplefilter("ignore")
kinds = pd.read_csv(f"{sys.argv[1]}/index.csv", index_col="name")["kind"]
def search(name, sizes=None):
    rows = pd.read_csv(f"{sys.argv[1]}/{name}.csv").drop(columns="label")
    began = time.perf_counter()
    bm.select(bm.Observations(rows, columns=list(rows)), None, sizes, kind=kinds[name], random_seed=0).best
    return time.perf_counter() - began
search("flea", [1, 2]), search("petrafm", [1, 2])
print(*map(search, kinds.index))
"""


def selection(name, seed):
    with warnings.catch_warnings(action="ignore"):
        return bm.select(load(name)[0], kind=INDEX["kind"][name], random_seed=seed)


def in_parallel(function, cases):
    return joblib.Parallel(-1)(joblib.delayed(function)(*case) for case in cases)


def _shortfall(name, seed):
    return selection(name, seed).table["score"][0] - INDEX["best_score"][name]


def best():
    """The winner's score against the best that is known."""
    for seed in (0, 1):
        short = pd.Series(in_parallel(_shortfall, [(name, seed) for name in INDEX.index]), INDEX.index)
        print(
            f"Seed {seed}: within {CLOSE:g} of the best score known, or better, on {(short <= CLOSE).sum()} of "
            f"{len(short)}; over {CLOSE:g} better on {(short < -CLOSE).sum()}. Short by: "
            f"{short[short > CLOSE].round(1).to_dict()}",
            flush=True,
        )


def _leads(name):
    """By how much each K's leader trails the default fit of four plain structures."""
    scores, table = selection(name, 0).by_size["score"], load(name)[0]
    family, behind = bm.Gaussian if INDEX["kind"][name] == "continuous" else bm.LogisticNormal, {}
    for k in range(2, 6):
        for matrix in ("full", "tied", "VVE", "EEV"):
            with warnings.catch_warnings(action="ignore"):
                fit = bm.fit(bm.Mixture(family(matrix), k), table, random_seed=0)
            behind[name, k, matrix] = scores[k] - (fit.bic + PER_COMPONENT * k)
    return pd.Series(behind)


def leaders():
    behind = pd.concat(in_parallel(_leads, [(name,) for name in INDEX.index]))
    worst = behind.groupby(level=[0, 1]).max()
    print(
        f"A leader is within {CLOSE:g} of all four fits, or better, in {(worst <= CLOSE).sum()} of {len(worst)} cases."
    )
    print(behind[behind > CLOSE].round(1).to_string())


def _probability(n_groups, seed):
    """Of the true K, for correlated Gaussian groups 4 standard deviations apart, in any unit and at any offset."""
    rng = np.random.default_rng([n_groups, seed])
    n_rows, n_columns = int(100 * 10 ** rng.random()), int(rng.integers(1, 7))
    rows = rng.normal(size=(n_rows, n_columns))
    rows[:, 0] += 4 * rng.integers(n_groups, size=n_rows)
    mixing = np.eye(n_columns) + rng.choice([0, 0.5]) * rng.normal(size=(n_columns, n_columns))
    rows = (rows @ mixing + rng.choice([0, 30])) * rng.lognormal(size=n_columns)
    with warnings.catch_warnings(action="ignore"):
        return bm.select(rows, kind="continuous", random_seed=0).by_size["probability"][n_groups]


def probabilities(n_tables=100):
    for n_groups in (1, 2):
        found = np.array(in_parallel(_probability, [(n_groups, seed) for seed in range(n_tables)]))
        print(
            f"K = {n_groups}: its probability is over 0.8 in {(found > 0.8).sum()} of {n_tables} tables. "
            f"The rest: {np.sort(found[found <= 0.8]).round(2)}",
            flush=True,
        )


def time(other):
    """The 28 tables here and in another checkout, each in a process of its own."""
    seconds = {}
    for where, checkout in (("here", Path(__file__).parents[1]), ("there", Path(other).resolve())):
        command = [sys.executable, "-c", TIMING, Path(__file__).with_name("data") / "labelled"]
        printed = subprocess.check_output(
            command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}
        )
        seconds[where] = np.array(printed.split(), float)
    here, there = seconds.values()
    ratio, typical = here.sum() / there.sum(), np.exp(np.log(here / there).mean())
    print(
        f"{here.sum():.1f} s here and {there.sum():.1f} s there: {ratio:.2f} times, and typically {typical:.2f}."
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["time"]:
        time(*sys.argv[2:])
    else:
        parts = {part.__name__: part for part in (best, leaders, probabilities)}
        for name in sys.argv[1:] or parts:
            parts[name]()
