"""The table of a `Selection`, and its fits by name."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import FitError
from ..model.mixture import Mixture
from ..results.base import Fit
from .finishing import Unfinished
from .posterior_ranking import by_evidence, by_loo
from .standings import with_score

SAMPLED = {"loo": "elpd", "evidence": "log_evidence"}  # the criteria that need a posterior, and their columns
_MEASURES = ("log_likelihood", "n_parameters", "aic", "bic", "icl", "hit_rate", "converged")

type ModelName = tuple[str, int] | tuple[str, int, str]
type Outcomes = dict[
    Mixture, Fit | Unfinished | str
]  # each model's fit, what is known of it, or why it has none


class Fits(Mapping[ModelName, Fit]):
    """Fits by name. A model that was only screened is finished when it is first asked for."""

    def __init__(self, models: dict[ModelName, Mixture], outcomes: dict[Mixture, Fit | Unfinished]) -> None:
        self._models, self._outcomes = models, outcomes

    def __getitem__(self, name: ModelName) -> Fit:
        model = self._models[name]
        outcome = self._outcomes[model]
        if isinstance(outcome, Unfinished):
            outcome = self._outcomes[model] = outcome.finished()
        return outcome

    def __contains__(self, name: object) -> bool:
        return name in self._models

    def __iter__(self) -> Iterator[ModelName]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        return f"Fits of {list(self)}"


def named_fits(found: Outcomes, grid: pd.DataFrame) -> Fits:
    """The `fits` of a `Selection` whose table is this `grid`."""
    outcomes = {model: outcome for model, outcome in found.items() if not isinstance(outcome, str)}
    each: dict[Any, Mixture] = {tuple(_names_of(model).values()): model for model in outcomes}
    names = grid.filter(["family", "n_components", "transitions"]).itertuples(index=False, name=None)
    best = {name[:2]: each[name] for name in reversed(list(names)) if name in each}
    return Fits(each | best, outcomes)


def _names_of(model: Mixture) -> dict[str, object]:
    names = {"family": model.family.label, "n_components": model.n_components}
    return names | ({"transitions": model.transitions} if model.transitions else {})


def ranked_table(found: Outcomes, criterion: str, cheap: Collection[Mixture] = ()) -> pd.DataFrame:
    """A row for each model, best first. The `cheap` ones had no full search."""
    fits = {model: outcome for model, outcome in found.items() if not isinstance(outcome, str)}
    if not fits:
        raise FitError(f"No model could be fitted. {next(iter(found.values()))}")
    if criterion in SAMPLED:
        rows = (by_loo if criterion == "loo" else by_evidence)(fits)  # type: ignore[arg-type]
    else:
        rows = {model: _row(outcome, model in cheap) for model, outcome in fits.items()}
    grid = pd.DataFrame(_names_of(model) | rows.get(model, {"problem": found[model]}) for model in found)
    grid["problem"] = grid.pop("problem")
    order = -grid[SAMPLED[criterion]] if criterion in SAMPLED else grid[criterion]
    return grid.loc[order.sort_values(kind="stable").index].reset_index(drop=True)


def measures_of(fit: Fit, cheap: bool = False) -> dict[str, Any]:
    """A point fit's criteria, and how its search went. A `cheap` search has no hit rate."""
    found = {name: np.nan if cheap and name == "hit_rate" else getattr(fit, name) for name in _MEASURES}
    return with_score(found, fit.model.n_components)


def _row(outcome: Fit | Unfinished, cheap: bool) -> dict[str, object]:
    if isinstance(outcome, Unfinished):
        unknown = dict.fromkeys(_MEASURES, np.nan) | {"converged": False}
        return unknown | outcome.measures | {"search": "screened", "problem": ""}
    measures = measures_of(outcome, cheap)
    problem = "" if measures["converged"] else "EM stopped short of the optimum."
    return measures | {"search": "cheap" if cheap else "full", "problem": problem}
