"""The matrix structures and the default `select` beside mclust. Name parts to run only those."""

import shutil
import sys
import warnings

import joblib
import numpy as np
import pandas as pd

import bayesmix as bm
from bayesmix.data.compositions import ilr

from .common import DATA, real_table, timed
from .labelled import index_of, load
from .peers import elsewhere

MCLUST_BIC = {"wine": 6849.39, "faithful": 2314.32, "diabetes": 4751.32}  # its defaults, over K = 1 to 6
R_SEARCH = (
    "suppressMessages(library(mclust)); x <- as.matrix(read.table(commandArgs(TRUE)[1])); set.seed(1);"
    "seconds <- system.time(fit <- Mclust(x, G = 1:6, verbose = FALSE))[[3]]; write(c(seconds, -fit$bic), stdout())"
)


def targets():
    return pd.read_csv(DATA / "mclust_models.csv").query("not borderline")


def fitted(row):
    model = bm.Mixture(bm.Gaussian(row["matrix"]), row["n_components"])
    fit = bm.fit(model, real_table(row["dataset"])[row["columns"].split("|")], workers=1, random_seed=0)
    return fit.log_likelihood - row["log_likelihood"], fit.n_parameters == row["n_parameters"]


R_MODELS = (
    "suppressMessages(library(mclust)); x <- as.matrix(read.table(commandArgs(TRUE)[1])); set.seed(1);"
    "for (m in c('VVI', 'EEE', 'VEV', 'VVV')) for (k in 2:4) {"
    "fit <- Mclust(x, k, m, verbose = FALSE); cat(if (is.null(fit)) 'nan' else format(fit$loglik, digits = 12), '')}"
)


def structures():
    rows = targets()
    rows[["gain", "same count"]] = joblib.Parallel(-1)(
        joblib.delayed(fitted)(row) for _, row in rows.iterrows()
    )
    print(rows.query("gain < -0.01").drop(columns="columns"))
    reached, beaten = (rows["gain"] >= -0.01).sum(), (rows["gain"] > 0.01).sum()
    print(f"Of {len(rows)}: {rows['same count'].sum():.0f} counts agree, {reached} reached, {beaten} beaten.")


def _beside_mclust(name, kind):
    """Our default fit's log-likelihood less mclust's, for each model that it can fit."""
    x = load(name, "unseen")[0].values
    x = ilr(x) if kind == "compositional" else x
    theirs = elsewhere(["Rscript", "-e", R_MODELS], x)
    models = [bm.Mixture(bm.Gaussian(code), k) for code in ("VVI", "EEE", "VEV", "VVV") for k in (2, 3, 4)]
    table = bm.Observations(x, columns=list(range(x.shape[1])))
    with warnings.catch_warnings(action="ignore"):
        fitted = ((model, height) for model, height in zip(models, theirs) if np.isfinite(height))
        return [bm.fit(model, table, random_seed=0).log_likelihood - height for model, height in fitted]


def unseen():
    kinds = index_of("unseen")["kind"]
    gains = np.concatenate(
        joblib.Parallel(-1)(joblib.delayed(_beside_mclust)(*case) for case in kinds.items())
    )
    print(
        f"Of {len(gains)} fits on the unseen tables, we reach mclust's log-likelihood in {(gains > -0.01).sum()}, "
        f"and one higher by over 1 in {(gains > 1).sum()}."
    )


def choices():
    for name, theirs in MCLUST_BIC.items():
        seconds, found = timed(
            lambda name=name: bm.select(
                real_table(name).select_dtypes("number"), kind="continuous", random_seed=0
            )
        )
        print(
            f"{name}: {found.best.model}, BIC {found.best.bic:.2f} against {theirs}, {seconds:.1f} s",
            flush=True,
        )


def correlated(n_rows, n_columns, n_groups, seed):
    """Equally correlated columns, in one group or in two that lie 11 sd apart."""
    rng = np.random.default_rng([n_rows, n_groups, seed])
    correlation = rng.uniform(0.3, 0.5) * (seed % 4 > 0)
    rows = np.sqrt(1 - correlation) * rng.normal(size=(n_rows, n_columns)) + np.sqrt(
        correlation
    ) * rng.normal(size=(n_rows, 1))
    direction = rng.normal(size=n_columns)
    return rows + (np.arange(n_rows) % n_groups)[:, None] * 11 * direction / np.linalg.norm(direction)


def right_k(replicates=8):
    def picks(n_rows, n_columns, k, seed):
        rows = correlated(n_rows, n_columns, k, seed)
        return bm.select(rows, kind="continuous", workers=1, random_seed=seed).best.model.n_components

    for shape in ((60, 8), (120, 15), (200, 30)):
        for k in (1, 2):
            found = joblib.Parallel(-1)(joblib.delayed(picks)(*shape, k, seed) for seed in range(replicates))
            print(f"{shape}, {k} groups: K = {found}", flush=True)


def speed():
    if not shutil.which("Rscript"):
        print("Speed: not run. Install R with mclust (on Debian, r-cran-mclust).")
        return
    rng = np.random.default_rng(0)
    large = np.vstack(
        [rng.normal(size=(5000, 8)) @ rng.normal(size=(8, 8)) + rng.normal(0, 3, 8) for _ in range(4)]
    )
    wines = real_table("wine").select_dtypes("number").to_numpy()
    bm.select(
        wines[:40, :3], kind="continuous", random_seed=0
    )  # loads the kernels, as R's start is untimed too
    for name, x in (("wines", wines), ("20,000 x 8", large)):
        theirs = elsewhere(["Rscript", "-e", R_SEARCH], x)
        ours = timed(lambda x=x: bm.select(x, None, range(1, 7), kind="continuous", random_seed=0).best.bic)
        print(
            f"{name}: mclust {theirs[0]:.1f} s, BIC {theirs[1]:.1f} | ours {ours[0]:.1f} s, BIC {ours[1]:.1f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (structures, unseen, choices, right_k, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
