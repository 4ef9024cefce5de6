"""The published comparison of EM and dynamic clustering, run again under its own protocol.

B. Xia, R. Emilion and H. Wang (2019), Comparison between EM algorithm and dynamical clustering algorithm
for Dirichlet mixture samples, J. Beijing Univ. Aeronautics and Astronautics 45(9), 1805-1811.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array, Params, Seed
from ..display import Printable, Section, count
from ..model.mixture import Mixture
from ..parallel import Client
from ..partitions.agreement import class_rates
from .simulation import SimulationStudy, simulation_study

ALPHA, SIZES = [[2.0, 3.0], [7.0, 4.0]], (300, 700)
PAPER_CONFUSION = {"em": np.array([[172, 128], [73, 627]]), "dynamic": np.array([[235, 65], [241, 459]])}
_PAPER_MEANS = {
    "em": {
        "accuracy": 80.5,
        "tpr": 59.9,
        "fpr": 8.6,
        "iterations": 121.5,
        "log_likelihood": 289.22,
        "seconds": 2.106,
    },
    "dynamic": {
        "accuracy": 71.3,
        "tpr": 77.3,
        "fpr": 31.1,
        "iterations": 20.25,
        "log_likelihood": 214.83,
        "seconds": 1.39,
    },
}
_PAPER_START_RATIO = {"em": 1.292, "dynamic": 1.109}
_PERCENT = pd.Series(
    {"accuracy": 100, "tpr": 100, "fpr": 100, "iterations": 1, "log_likelihood": 1, "seconds": 1}
)


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Printable):
    """Our figures beside the paper's. Accuracy, TPR and FPR are percentages here, as in the paper.

    Attributes
    ----------
    study : SimulationStudy
    """

    study: SimulationStudy

    @property
    def one_sample(self) -> pd.DataFrame:
        """The first experiment: confusion matrices of one sample, and their rates."""
        rows = {}
        for method in self.study.means.index:
            for source, counts in (
                ("paper", PAPER_CONFUSION.get(method)),
                ("ours", self.study.confusion.get((0, method))),
            ):
                if counts is not None:
                    rows[method, source] = _percentages(counts)
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def table(self) -> pd.DataFrame:
        """The second experiment: means over the samples, with a row for each measure."""
        columns = {}
        for method in self.study.means.index:
            if method in _PAPER_MEANS:
                columns[f"{method} paper"] = pd.Series(_PAPER_MEANS[method])
            columns[method] = self.study.means.loc[method] * _PERCENT
            columns[f"{method} se"] = self.study.standard_errors.loc[method] * _PERCENT
        return pd.DataFrame(columns).loc[_PERCENT.index].rename_axis("measure")

    @property
    def start_effect(self) -> pd.DataFrame:
        """The study's `start_effect`, with the paper's ratio."""
        return self.study.start_effect.assign(paper_ratio=pd.Series(_PAPER_START_RATIO))

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        study = self.study
        closing = f"The true parameters classify {study.ceiling:.1%} of the rows correctly."
        if "posterior" in study.means.index:
            gain, error = study.difference("posterior", "em")
            closing += f" On the same samples the posterior's accuracy less EM's is {100 * gain:+.2f} points"
            closing += f" (standard error {100 * error:.2f})."
        return [
            "300 rows of Dirichlet(2, 3), the positive class, and 700 of Dirichlet(7, 4); one random start, "
            "plain iterations and tolerance 0.001. One sample (ours is not the paper's):",
            self.one_sample,
            f"Means over {count(study.table['replicate'].nunique(), 'sample')}, with standard errors. "
            "The paper's seconds are from R on another machine.",
            self.table.round(3),
            closing,
            "The start's distance from the truth, in the fastest and slowest quarters of the runs:",
            self.start_effect,
            *study.caveats,
        ]


def _percentages(counts: Array) -> dict[str, object]:
    accuracy, rates = class_rates(counts)
    return {"confusion": str(counts.tolist()), "accuracy": 100 * accuracy} | (100 * rates.iloc[0]).to_dict()


def _uniform_start(rng: np.random.Generator) -> Params:
    """The paper starts EM from random parameters, and does not give their distribution."""
    return {"alpha": rng.uniform(1, 10, (2, 2)), "weights": rng.dirichlet([1, 1])}


def reproduce(
    n_replicates: int = 100,
    *,
    posterior: bool = True,
    workers: int | None = None,
    client: Client | None = None,
    random_seed: Seed = 0,
) -> Reproduction:
    """Run the two experiments of Xia, Emilion and Wang (2019), with the posterior as a third method.

    Parameters
    ----------
    n_replicates : int
    posterior : bool
        False leaves out the posterior, which takes nearly all of the time.
    workers, client, random_seed
        As for `fit`.

    Returns
    -------
    Reproduction
    """
    protocol: dict[str, object] = {"n_init": 1, "tol": 1e-3, "accelerate": False}
    options = {"em": protocol | {"init": _uniform_start}, "dynamic": protocol | {"init": "random_partition"}}
    methods = [*options, *["posterior"] * posterior]
    model = Mixture("dirichlet", 2)
    return Reproduction(
        simulation_study(
            model,
            {"alpha": ALPHA},
            SIZES,
            methods,
            n_replicates,
            options=options,
            workers=workers,
            client=client,
            random_seed=random_seed,
        )
    )
