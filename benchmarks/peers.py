"""Each peer beside us, on the same data with the same cores. Name rows to run only those."""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import bayesmix as bm

from .common import dirichlet_problem, real_table, timed

ROOT = Path(__file__).parents[1]
R_FIT = (
    "suppressMessages(library(DirichletMultinomial)); x <- as.matrix(read.table(commandArgs(TRUE)[1]));"
    "seconds <- system.time(fit <- dmn(x, 4, seed = 1))[[3]];"
    "write(c(seconds, mixturewt(fit)$pi, t(fitted(fit))), stdout())"
)


def show(work, peer, theirs, ours, target, unit="s"):
    (their_time, their_fit), (our_time, our_fit) = theirs, ours
    print(
        f"{work} | {peer} | {their_time:.3g} {unit} | {our_time:.3g} {unit} | {their_time / our_time:,.1f}x "
        f"(target {target}x) | log-likelihood {their_fit:.3f} and ours {our_fit:.3f}",
        flush=True,
    )


def elsewhere(command, x):
    """The numbers that another program prints when it is given `x` as a file."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(file := Path(folder) / "x.txt", x)
        return np.array(subprocess.check_output([*command, file], text=True).split(), dtype=float)


def python_peer(name, x):
    return elsewhere([ROOT / ".peers/bin/python", ROOT / "benchmarks/peer_fits.py", name], x)


def our_fit(model, x, repeats=5, **options):
    # Loads the kernels, as the peers' imports are untimed.
    bm.fit(model, x, n_init=1, max_iter=2, random_seed=0)
    return timed(lambda: bm.fit(model, x, random_seed=0, **options).log_likelihood, repeats)


def fmvmm():
    model = bm.Mixture("dirichlet", 2)
    for seed in range(3):
        x = model.simulate({"alpha": [[2, 3], [7, 4]]}, [300, 700], random_seed=seed).to_numpy()
        work = f"Published design, sample {seed}"
        if seed == 0:  # the peer takes minutes
            theirs = python_peer("fmvmm converged", x)
            show(f"{work}, one start", "fmvmm", theirs, our_fit(model, x, n_init=1), 500)
        show(f"{work}, defaults", "fmvmm", python_peer("fmvmm", x), our_fit(model, x), 10)


def gaussian():
    from sklearn.mixture import GaussianMixture

    rng = np.random.default_rng(0)
    means, identity = rng.normal(size=(5, 10)), np.tile(np.eye(10), (5, 1, 1))
    x = means[rng.integers(5, size=200_000)] + rng.normal(size=(200_000, 10))
    start = {"weights_init": np.full(5, 0.2), "means_init": x[:5], "precisions_init": identity}

    def theirs(n):
        return GaussianMixture(5, tol=0, max_iter=n, reg_covar=0, init_params="random", **start).fit(x).score(
            x
        ) * len(x)

    def fitted(n):
        init = {"mean": x[:5], "covariance": identity}
        fit = bm.fit(bm.Mixture("gaussian", 5), x, init=init, tol=0, max_iter=n, accelerate=False)
        return fit.starts["seconds"][0], fit.log_likelihood

    short, long = (timed(partial(theirs, n), 3) for n in (2, 12))
    seconds, found = sorted(fitted(12) for _ in range(3))[1]
    show(
        "Gaussian EM per iteration",
        "scikit-learn",
        (100 * (long[0] - short[0]), long[1]),
        (1000 * seconds / 12, found),
        8,
        "ms",
    )


def student():
    rng, model = np.random.default_rng(0), bm.Mixture("student_t", 4)
    truth = {"mean": 3 * rng.normal(size=(4, 5)), "scale": np.tile(np.eye(5), (4, 1, 1)), "nu": [3, 5, 8, 12]}
    x = model.simulate(truth, 20_000, random_seed=0).to_numpy()
    theirs = sorted(tuple(python_peer("studenttmixture", x)) for _ in range(3))[1]
    show("t mixture, one start", "studenttmixture", theirs, our_fit(model, x, n_init=1), 2)


def twins():
    if not shutil.which("Rscript"):
        print("Twins: not run. Install R with DirichletMultinomial (on Debian, r-bioc-dirichletmultinomial).")
        return
    x = real_table("twins").select_dtypes("number").to_numpy()
    model = bm.Mixture(bm.DirichletMultinomial(shrinkage=False), 4)
    seconds, *rest = elsewhere(["Rscript", "-e", R_FIT], x)
    estimate = {"weights": rest[:4], "alpha": np.reshape(rest[4:], (-1, 4)).T}
    theirs = bm.fit(model, x, init=estimate, max_iter=0).log_likelihood
    show(
        "Twins, K = 4, one start", "DirichletMultinomial", (seconds, theirs), our_fit(model, x, n_init=1), 50
    )


def textbook(x, k, family="dirichlet"):
    return runpy.run_path(ROOT / f"models/{family}.py")["build"](x, k)


def pm_sample(built, seed):
    import pymc as pm

    return pm.sample(model=built, chains=4, cores=2, random_seed=seed, progressbar=False, quiet=True)


def gradient():
    from pymc.blocking import DictToArrayBijection

    for n_rows, n_parts, k in ((2000, 8, 4), (10_000, 20, 5)):
        x, found = dirichlet_problem(n_rows, n_parts, k, 0)[0], []
        for built in (textbook(x, k), bm.build_model(bm.Mixture("dirichlet", k), x)):
            function = built.logp_dlogp_function(ravel_inputs=True)
            function.set_extra_values({})
            start = built.initial_point() | {"log_precision": np.full(k, 3.0)}  # the same mixture for both
            point = DictToArrayBijection.map(start)
            seconds = min(timeit.repeat(partial(function, point), number=200, repeat=7)) / 200
            found.append((1e6 * seconds, built.point_logps(start, round_vals=6)["x"]))
        show(f"Log density and gradient, {n_rows:,} x {n_parts}, K = {k}", "pm.Mixture", *found, 4, "µs")


def posterior(who, seed):
    """The least bulk ESS of the relabelled parameters, and the mean log-likelihood."""
    x, model = dirichlet_problem(2000, 8, 4, seed)[0], bm.Mixture("dirichlet", 4)
    if who == "ours":
        fit = bm.sample(model, x, random_seed=seed)
    else:
        fit = bm.from_idata(
            model,
            x,
            pm_sample(textbook(x, 4), seed),
        )
    ess = fit.summary(var_names=["weights", "alpha"])["ess_bulk"].min()
    return ess, float(fit.idata["sample_stats/total_log_likelihood"].mean())


def sampling():
    for who in ("theirs", "ours"):
        posterior(who, 0)
    for seed in (1, 2, 3):
        found = [timed(partial(posterior, who, seed)) for who in ("theirs", "ours")]
        costs = [(1000 * seconds / ess, fit) for seconds, (ess, fit) in found]
        show(f"Time for 1,000 bulk ESS, later data set {seed}", "pm.sample", *costs, 5)


def print_waits(who, family):
    """Seconds to the lake's posterior, imports included; and then to one with another K and another width."""
    lake = real_table("arctic_lake")[["sand", "silt", "clay"]].to_numpy()
    for x, k in ((lake, 2), (dirichlet_problem(len(lake), 4, 3, 0)[0], 3)):
        if who == "ours":
            bm.sample(bm.Mixture(family, k), x, draws=1000, random_seed=0)
        else:
            pm_sample(textbook(x, k, family), 0)
        print(time.time())


def waiting():
    for family in ("dirichlet", "logistic_t"):
        found = {}
        for who in ("theirs", "ours"):
            program = f"from benchmarks.peers import print_waits; print_waits({who!r}, {family!r})"
            with tempfile.TemporaryDirectory() as folder:
                caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
                for disk in ("cold", "warm"):
                    began = time.time()
                    said = subprocess.check_output(
                        [sys.executable, "-W", "ignore", "-c", program], env=os.environ | caches, cwd=ROOT
                    )
                    found[who, disk] = np.diff([began, *map(float, said.split())])
        for work, disk, place in (("cold", "cold", 0), ("warm disk", "warm", 0), ("new shape", "cold", 1)):
            theirs, ours = found["theirs", disk][place], found["ours", disk][place]
            print(
                f"{family}, {work} | pm.sample | {theirs:.1f} s | {ours:.1f} s | {theirs / ours:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = {row.__name__: row for row in (fmvmm, gaussian, student, twins, gradient, sampling, waiting)}
    for name in sys.argv[1:] or rows:
        rows[name]()
