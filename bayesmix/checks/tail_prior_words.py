"""The verdict of a `NuSensitivity`, and the changes that it calls large."""

import pandas as pd

from ..display import count
from ..errors import listing
from ..tails.divergence import kl_student_t

_YARDSTICK = 4, 5  # tails differ if their KL exceeds that between these two nu, in the data's dimension
# Changes that make a prior matter. Less reports Monte Carlo error, and more hides a change of clusters.
_WEIGHT_SHIFT, _MEMBERSHIP_SHIFT = 0.05, 0.1


def changes_that_matter(table: pd.DataFrame, quantiles: pd.DataFrame, dim: int) -> list[str]:
    """Describe each large change that another prior makes to the tails, a weight or a membership."""
    reasons = []
    if table["tail_kl"].max() > kl_student_t(*_YARDSTICK, dim):
        name, component = quantiles["tail_kl"].idxmax()
        medians = quantiles["posterior_50"].xs(component, level="component")
        reasons.append(
            f"the median of nu moves from {medians.iloc[0]:.3g} under {table.index[0]} to {medians[name]:.3g} "
            f"under {name}, a larger change of tails than from nu = {_YARDSTICK[0]} to {_YARDSTICK[1]}"
        )
    for noun, limit in ("weight", _WEIGHT_SHIFT), ("membership", _MEMBERSHIP_SHIFT):
        if (shift := table[f"{noun}_shift"]).max() > limit:
            reasons.append(f"a {noun} moves by {shift.max():.2f} under {shift.idxmax()}")
    return reasons


def on_sensitivity(reasons: list[str], table: pd.DataFrame) -> str:
    """Say whether the prior matters, for these `reasons`, and which figures in the `table` cannot be trusted."""
    if reasons:
        words = f"The answer is sensitive to the prior on nu: {'; '.join(reasons)}. Report more than one."
    else:
        words = (
            "The answer is not sensitive to the prior on nu: the tails change less than from "
            f"nu = {_YARDSTICK[0]} to {_YARDSTICK[1]}, no weight by more than {_WEIGHT_SHIFT} and no "
            f"membership by more than {_MEMBERSHIP_SHIFT}."
        )
    if n_rows := table["high_pareto_k"].max():
        words += f" The leave-one-out score is unreliable for {count(n_rows, 'row')}, whose Pareto k is high."
    if len(failed := table.index[~table["ok"]]):
        words += f" The posterior under {listing(failed)} failed its checks, so read its diagnostics first."
    return words
