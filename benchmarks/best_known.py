"""The default `fit` against the best log-likelihoods that other programs found on real tables."""

import warnings

import joblib
import numpy as np
import pandas as pd

import bayesmix as bm

from .common import DATA, real_table, timed


def targets():
    return pd.read_csv(DATA / "best_known.csv").query("not borderline")


def reached(row):
    data = real_table(row["dataset"])[row["columns"].split("|")]
    if not np.isnan(row["zero_replacement"]):
        data = data.mask(data == 0, row["zero_replacement"])
    family = bm.DirichletMultinomial(shrinkage=False) if row["dataset"] == "twins" else row["family"]
    with warnings.catch_warnings(action="ignore", category=bm.DataWarning):
        try:
            return bm.fit(
                bm.Mixture(family, row["n_components"]), data, workers=1, random_seed=0
            ).log_likelihood
        except bm.FitError:
            return np.nan


def main():
    rows = targets()
    work = (joblib.delayed(reached)(row) for _, row in rows.iterrows())
    seconds, rows["ours"] = timed(lambda: joblib.Parallel(-1)(work))
    rows["gain"] = rows["ours"] - rows["log_likelihood"]
    rows = rows.assign(rows=1, reached=rows["gain"] >= -0.01, beaten=rows["gain"] > 0.01)
    print(rows.groupby("family")[["rows", "reached", "beaten"]].sum())
    print(rows.query("n_components > 1").groupby("family")["reached"].mean().rename("share reached, K > 1"))
    print(rows.query("n_components == 1").groupby("family")["gain"].agg(["min", "max"]))
    print(rows.query("not reached")[["dataset", "family", "n_components", "log_likelihood", "gain"]])
    print(
        f"Reached {rows['reached'].sum()} of {len(rows)} ({rows['reached'].mean():.1%}) in {seconds:.0f} s."
    )


if __name__ == "__main__":
    main()
