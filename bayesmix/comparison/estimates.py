"""The estimates of several fits in one table, with their intervals."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Params, quantiles_of
from ..display import short
from ..results.base import Fit, scalars

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit


def estimates_table(
    reference: Fit,
    posterior: "PosteriorFit | None",
    points: dict[str, Params],
    bootstrap_ends: Params | None,
    ci_prob: float,
) -> pd.DataFrame:
    """A row for each scalar. All estimates must number their components as the `reference` does."""
    each = list(scalars(reference))
    places = {
        f"{name}[{', '.join([component, *where])}]": (name, (k, *at))
        for wanted in reference.estimate
        for k, component in enumerate(reference.component_names)
        for name, where, at in each
        if name == wanted
    }
    table = pd.DataFrame(index=pd.Index(places, name="parameter"))
    if posterior:
        levels, quantiles = [0.5, (1 - ci_prob) / 2, (1 + ci_prob) / 2], {}
        all_draws = posterior._draws
        for name in reference.estimate:
            draws = all_draws[name]
            # An infinite nu is held at a finite value, between which quantiles can be interpolated.
            quantiles[name] = quantiles_of(np.minimum(draws, 1e300) if draws.max() > 1e300 else draws, levels)
        ends = np.array([quantiles[name][:, *at] for name, at in places.values()])
        table[["median", "lower", "upper"]] = np.where(ends > 1e290, np.inf, ends)
    if bootstrap_ends:
        table[["bootstrap lower", "bootstrap upper"]] = [
            bootstrap_ends[name][:, *at] for name, at in places.values()
        ]
    for fit_name, values in points.items():
        estimate = np.array([values[name][at] for name, at in places.values()])
        table.insert(table.shape[1], fit_name, estimate, allow_duplicates=True)
        if posterior:
            fixed = np.isclose(estimate, ends[:, 0], rtol=1e-9, atol=0)
            between = (ends[:, 1] <= estimate) & (np.minimum(estimate, 1e300) <= ends[:, 2])
            table[f"{fit_name} inside"] = fixed | between
    return table


def marked(table: pd.DataFrame) -> pd.DataFrame:
    """An `estimates_table` as text, with † after each estimate that is outside the posterior's interval."""
    shown = table.select_dtypes(float).map(short)
    for place, name in enumerate(shown):
        if f"{name} inside" in table:
            shown.iloc[:, place] += table[f"{name} inside"].map({True: "", False: " †"})
    return shown
