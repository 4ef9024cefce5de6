"""Time one step of EM on 200,000 rows of 10 columns with K = 5, beside another checkout.

python -m benchmarks.steps CHECKOUT
"""

import json
import os
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmix as bm
from bayesmix.em.methods import Settings
from bayesmix.em.problem import Problem
from bayesmix.em.runs import climbed
from bayesmix.em.starts import kmeans_plus_plus
from bayesmix.model.mixture import checked
from bayesmix.parallel import one_blas_thread

N_ROWS, N_COLUMNS, N_COMPONENTS, N_STEPS = 200_000, 10, 5, 10
N_PROCESSES = 9  # of each checkout, in turn: a time can differ by a fifth from one process to the next


def cases():
    rng = np.random.default_rng(0)
    labels, shape = rng.integers(N_COMPONENTS, size=N_ROWS), (N_COMPONENTS, N_COLUMNS)
    rows, parts = rng.normal(rng.normal(size=shape)[labels]), rng.gamma(rng.uniform(2, 9, shape)[labels])
    parts /= parts.sum(axis=1, keepdims=True)
    return {
        "gaussian": (bm.Gaussian(), rows),
        "tied": (bm.Gaussian("tied"), rows),
        "diagonal": (bm.Gaussian("diagonal"), rows),
        "student_t": (bm.StudentT(), rows),
        "dirichlet": (bm.Dirichlet(), parts),
        "counts": (bm.DirichletMultinomial(), rng.multinomial(100, parts)),
        "a covariate": (bm.Gaussian(), bm.Observations(rows, covariates=rng.normal(size=N_ROWS))),
        "a chain": (bm.Gaussian(), bm.Observations(rows, order=True)),
        "1% gaps": (bm.Gaussian(), np.where(rng.random(rows.shape) < 0.01, np.nan, rows)),
    }


def milliseconds(family, data):
    problem = Problem(*checked(bm.Mixture(family, N_COMPONENTS), data))
    start, settings = kmeans_plus_plus(problem, np.random.default_rng(0)), Settings("em", 0, N_STEPS, False)
    return (
        1000
        * min(timeit.repeat(partial(climbed, problem, settings, start), number=1, repeat=6))
        / (N_STEPS + 1)
    )


def in_checkout(checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output([sys.executable, "-P", __file__], env=environment))


if __name__ == "__main__" and len(sys.argv) > 1:
    checkouts = Path(__file__).parents[1], Path(sys.argv[1]).resolve()
    rounds = [[in_checkout(checkout) for checkout in checkouts] for _ in range(N_PROCESSES)]
    here, there = (pd.DataFrame(times).median() for times in zip(*rounds))
    for name, ours in here.items():
        print(f"{name:12} {ours:6.1f} ms here, {there[name]:6.1f} ms there: {ours / there[name]:.2f} times")
elif __name__ == "__main__":
    with one_blas_thread():
        print(json.dumps({name: milliseconds(*case) for name, case in cases().items()}))
