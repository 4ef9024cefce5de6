"""The default `select` beside mclust's default, on tables with known groups: K, the adjusted Rand index and time.

python -m benchmarks.labelled [labelled | unseen] [TABLE ...]

The score and the search were chosen on the labelled tables. Run the unseen ones to report a figure, and never to
choose a method or a constant.
"""

import shutil
import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.data.compositions import ilr

from .common import DATA, timed
from .peers import elsewhere

R_DEFAULT = (
    "suppressMessages(library(mclust)); x <- as.matrix(read.table(commandArgs(TRUE)[1])); set.seed(1);"
    "seconds <- system.time(fit <- Mclust(x, verbose = FALSE))[[3]];"
    "write(c(seconds, fit$G, fit$classification), stdout(), 1e6)"
)


def index_of(collection):
    return pd.read_csv(DATA / collection / "index.csv", index_col="name")


def load(name, collection="labelled"):
    rows = pd.read_csv(DATA / collection / f"{name}.csv")
    labels = rows.pop("label")
    return bm.Observations(rows, columns=list(rows)), labels


def outcome(name, kind, collection):
    table, labels = load(name, collection)
    seconds, selection = timed(lambda: bm.select(table, kind=kind, random_seed=0))
    best = selection.best
    theirs = elsewhere(
        ["Rscript", "-e", R_DEFAULT], ilr(table.values) if kind == "compositional" else table.values
    )
    return {
        "classes": labels.nunique(),
        "K": best.model.n_components,
        "mclust K": int(theirs[1]),
        "ARI": adjusted_rand_score(labels, best.labels),
        "mclust ARI": adjusted_rand_score(labels, theirs[2:]),
        "s": seconds,
        "mclust s": theirs[0],
        "probability": selection.by_size["probability"][best.model.n_components],
        "model": best.model.family.label[:70],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if not shutil.which("Rscript"):
        sys.exit("Install R with mclust (on Debian, r-cran-mclust).")
    collection, *names = sys.argv[1:] or ["labelled"]
    kinds = index_of(collection)["kind"]
    for name in ("flea", "petrafm"):  # loads the kernels, as R's start is untimed too
        bm.select(load(name)[0], None, [1, 2], kind=index_of("labelled")["kind"][name], random_seed=0)
    found = pd.DataFrame.from_dict(
        {name: outcome(name, kinds[name], collection) for name in names or kinds.index}, "index"
    )
    print(found.round(2).to_string())
    print(f"Mean ARI {found['ARI'].mean():.3f}; mclust's {found['mclust ARI'].mean():.3f}.")
    for column in ("K", "mclust K"):
        right, too_high = (found[column] == found["classes"]).sum(), (found[column] > found["classes"]).sum()
        print(f"{column} is the number of classes on {right} tables, and higher on {too_high}.")
    sure = found[found["probability"] >= 0.95]
    right = (sure["K"] == sure["classes"]).sum()
    print(f"Our K has a probability of 0.95 or more on {len(sure)}, and is right on {right} of those.")
    typical = np.exp(np.log(found["s"] / found["mclust s"]).mean())
    print(
        f"{found['s'].sum():.1f} s against {found['mclust s'].sum():.1f} s; the typical ratio is {typical:.2f}."
    )
