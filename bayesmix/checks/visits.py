"""Which of EM's optima a posterior's chains visit."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import spread_evenly
from ..display import progress
from ..em.methods import Settings
from ..em.problem import Problem
from ..em.runs import run
from ..errors import DataError
from ..model.estimate import Estimate
from ..parallel import Pool
from .run_grouping import Optima

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit


def check_posterior(problem: Problem, posterior: "PosteriorFit") -> None:
    """Refuse anything but a posterior of this problem's model and rows."""
    same = hasattr(posterior, "idata") and posterior.model == problem.model
    if not (same and np.array_equal(posterior.table.values, problem.table.values, equal_nan=True)):
        raise DataError("posterior must be the result of sample for this same model and data.")


def visits_of(places: Optima, posterior: "PosteriorFit", n_draws: int, pool: Pool) -> pd.DataFrame:
    """Climb by EM from `n_draws` of each chain, and give a row for each optimum. New ones are added to `places`."""
    draws, stats = (posterior._chains[name].to_dataset() for name in ("posterior", "sample_stats"))
    chosen = spread_evenly(draws.sizes["draw"], n_draws)
    arrays = {name: draws[name].values[:, chosen] for name in ("weights", *posterior.params)}
    where = list(np.ndindex(arrays["weights"].shape[:2]))
    family = places.problem.family
    starts = [Estimate.of(family, {name: value[at] for name, value in arrays.items()}) for at in where]
    starts = [places.problem.conformed(start) for start in starts]
    with progress("Climbs from draws", len(starts)) as bar:
        ends = pool.map(partial(run, places.problem, Settings()), starts, bar)
    followed = pd.DataFrame(
        {
            "chain": [chain for chain, _ in where],
            "optimum": [places.number(end) for end in ends],
            "level": stats["lp" if "lp" in stats else "total_log_likelihood"].values[:, chosen].ravel(),
        }
    )
    kept = followed[followed["optimum"] >= 0]
    table = kept.groupby("optimum").agg(
        chains=("chain", lambda chain_numbers: sorted(set(chain_numbers))),
        draws=("chain", "size"),
        log_density=("level", "mean"),
    )
    # Each chain must leave its optimum and come back, and the chains must agree, before shares mean mass.
    crossings = kept.groupby("chain")["optimum"].agg(lambda visited: np.count_nonzero(np.diff(visited)))
    free = len(crossings) == draws.sizes["chain"] and (crossings >= 2).all()
    free = free and not {"modes", "draws"} & set(posterior.diagnostics.trouble)
    shares = table["draws"] / len(followed) if free else np.nan
    # Each mode's mass is shared out among the draws that were followed from it.
    if posterior.sampled is not None and posterior.weighing is not None:
        modes = stats["mode"].values[:, chosen].ravel()
        shares = (
            pd.Series(posterior.weighing.masses[modes] / np.bincount(modes)[modes])
            .groupby(followed["optimum"])
            .sum()
        )
    return table.assign(probability=shares)
