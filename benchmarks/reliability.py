"""How often the defaults get it right, over many simulated tables."""

import sys
import warnings

import joblib
import numpy as np

import bayesmix as bm

from .common import dirichlet_problem

SHARES, MATRIX = [[0.2, 0.3, 0.5]], np.array([[[1.0, 0.4], [0.4, 0.8]]])
ONE_COMPONENT = {
    "dirichlet": {"alpha": [[4, 6, 10]]},
    "dirichlet_multinomial": {"alpha": [[4, 6, 10]]},
    "gaussian": {"mean": [[0, 0]], "covariance": MATRIX},
    "student_t": {"mean": [[0, 0]], "scale": MATRIX, "nu": [5]},
    "logistic_normal": {"mean": SHARES, "covariance": MATRIX / 4},
    "logistic_t": {"mean": SHARES, "scale": MATRIX / 4, "nu": [5]},
}


def picks_one(family, n_rows, seed, most=3):
    data = bm.Mixture(family, 1).simulate(ONE_COMPONENT[family], n_rows, totals=200, random_seed=seed)
    return (
        bm.select(data, family, range(1, most + 1), workers=1, random_seed=seed).best.model.n_components == 1
    )


def spurious(families=ONE_COMPONENT):
    for family in families:
        for n_rows, replicates in ((50, 40), (500, 20)):
            picks = joblib.Parallel(-1)(
                joblib.delayed(picks_one)(family, n_rows, s) for s in range(replicates)
            )
            print(f"{family}, {n_rows} rows: K = 1 in {sum(picks)} of {replicates}", flush=True)


def chains():
    model, passed, said, merged = bm.Mixture("dirichlet", 2), 0, 0, 0
    for seed in range(20):
        data = model.simulate({"alpha": [[2, 3], [7, 4]]}, [300, 700], random_seed=seed)
        with warnings.catch_warnings(record=True, action="always") as caught:
            verdict = bm.sample(model, data, random_seed=seed).diagnostics
        converged = verdict.r_hat < 1.01 and verdict.ess > 400
        passed, said = passed + converged, said + (not converged and bool(caught))
    print(f"Published design: R-hat < 1.01 and ESS > 400 in {passed} of 20; {said} of the others warned.")
    for seed in range(20):
        data, labels = dirichlet_problem(2000, 8, 4, seed)
        fit = bm.sample(bm.Mixture("dirichlet", 4), data, random_seed=seed)
        last = fit.sampled_labels.reshape(4, -1, len(data))[:, -1]
        homes = [{np.bincount(own[labels == k]).argmax() for k in range(4)} for own in last]
        merged += sum(len(own) < 4 for own in homes)  # two true clusters have one home
    print(f"K = 4, 8 parts, 2,000 rows: {merged} of 80 chains ended with clusters merged.")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("spurious", "chains"):
        {"spurious": spurious, "chains": chains}[name]()
