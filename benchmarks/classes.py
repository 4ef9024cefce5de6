"""Latent classes, event counts and mixed tables: the peers' optima, and speed. Name parts to run only those."""

import sys
import tempfile
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd

import bayesmix as bm

from .common import timed
from .peers import ROOT, elsewhere, show

CLASSES = ROOT / "benchmarks/data/classes"
OPTIMA = pd.read_csv(CLASSES / "optima.csv", keep_default_na=False)
PLAIN = bm.Categorical(shrinkage=False)


def table_named(name):
    return bm.load_dataset(name) if name == "carcinoma" else pd.read_csv(CLASSES / f"{name}.csv")


def problem_of(optimum):
    """The model and the rows of one line of `OPTIMA`."""
    families = {"gaussian": bm.Gaussian("diagonal"), "categorical": PLAIN}
    families |= {name: name for name in ("poisson", "negative_binomial")}
    terms = {name: (family, optimum[name].split()) for name, family in families.items() if optimum[name]}
    family = bm.Product(**terms) if len(terms) > 1 else next(iter(terms.values()))[0]
    beside = {"covariates": optimum["covariate"] or None, "order": optimum["order"] or None}
    table = table_named(optimum["table"]).dropna(subset=optimum["covariate"].split())
    rows = bm.Observations(table, columns=[name for _, own in terms.values() for name in own], **beside)
    return bm.Mixture(family, optimum["k"], transitions="full" if optimum["order"] else None), rows


def optima(n_seeds=20):
    for _, optimum in OPTIMA.iterrows():
        fits = [bm.fit(*problem_of(optimum), random_seed=seed) for seed in range(n_seeds)]
        short = max(optimum["log_likelihood"] - fit.log_likelihood for fit in fits)
        print(
            f"{optimum['table']}, K = {optimum['k']} | {optimum['found_by']} | at worst {short:.4f} short | "
            f"{fits[0].n_parameters:g} parameters for {optimum['n_parameters']}"
        )


def binary_table(n_rows, seed):
    """Twenty answers from four equally likely classes."""
    rng = np.random.default_rng(seed)
    return rng.binomial(1, rng.uniform(0.1, 0.9, (4, 20))[rng.integers(4, size=n_rows)]).astype(float)


def speed(n_starts=7):
    """The median time of each package's whole call, which checks a plain array and makes one start."""
    tables = {"The election table, K = 3": (table_named("election").to_numpy() - 1, "categorical_nan", 3)}
    tables |= {
        f"20,000 x 20 binary ({seed}), K = 4": (binary_table(20_000, seed), "binary", 4)
        for seed in range(1, 6)
    }
    for name, (x, measurement, k) in tables.items():
        command = [
            ROOT / ".peers/bin/python",
            ROOT / "benchmarks/peer_stepmix.py",
            measurement,
            str(k),
            str(n_starts),
        ]
        theirs = elsewhere(command, x).reshape(-1, 2)
        one_start = partial(bm.fit, bm.Mixture(PLAIN, k), x, n_init=1, workers=1)
        one_start()  # which loads the kernels
        runs = [timed(partial(one_start, random_seed=seed)) for seed in range(n_starts)]
        ours = [(seconds, fit.log_likelihood) for seconds, fit in runs]
        show(f"One start, {name}", "StepMix", np.median(theirs, axis=0), np.median(ours, axis=0), 10)


def memory():
    for n_rows in (250_000, 500_000, 1_000_000):
        x = binary_table(n_rows, 0)
        seconds = timed(partial(bm.fit, bm.Mixture("categorical", 4), x, random_seed=0))[0]
        tracemalloc.start()
        bm.fit(bm.Mixture("categorical", 4), x, random_seed=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{n_rows:,} x 20 binary | {seconds:.1f} s | {peak / 1e6:,.0f} MB | {peak / n_rows:,.0f} bytes a row"
        )


def analysis():
    """`analyse` with K = 3, and its report."""

    def analysed(table, kind):
        with tempfile.TemporaryDirectory() as folder:
            bm.analyse(table, kind=kind, n_components=3, random_seed=0).write_report(folder)

    penguins = pd.read_csv(ROOT / "benchmarks/data/labelled/penguins.csv").select_dtypes("number")
    seconds = [
        timed(partial(analysed, *each), 3)[0]
        for each in ((penguins, "continuous"), (table_named("election"), "categorical"))
    ]
    ratio = seconds[1] / seconds[0]
    print(f"Penguins {seconds[0]:.1f} s | election {seconds[1]:.1f} s | {ratio:.1f}x (target 3x at most)")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (optima, speed, memory, analysis)}
    for name in sys.argv[1:] or parts:
        parts[name]()
