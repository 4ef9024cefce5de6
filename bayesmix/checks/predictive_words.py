"""The sentences of a `PredictiveCheck`."""

import pandas as pd

from ..display import count, joined_with_and
from ..errors import listing

_PAIRS_NAMED = 5
_WILD = 10  # times the data's range, beyond which nearly all of a prior's tables are absurd


def on_the_prior(covers: bool, uncovered: list[str], wildness: float | None, scale: str) -> str:
    """Say whether the prior could have made the table, and how much more widely its own tables range."""
    opening = "The prior covers the table: it could well have made these columns."
    if not covers:
        opening = f"The prior does not cover the table: it would hardly make {listing(uncovered)}. Widen it."
    if wildness is None:
        return opening
    words = f"{opening} Its tables range {wildness:,.1f} times as widely as the rows do, in {scale}s."
    if wildness > _WILD:
        words += " That is vague: it does little harm to estimates, but the evidence charges for it."
    return words


def on_a_pass(with_correlations: bool, in_sequence: bool, with_associations: bool) -> str:
    """Say that the model passes every check."""
    words = "Tables simulated from the model look like this one, in each column"
    words += " and in their correlations." if with_correlations else "."
    if in_sequence:
        words += " So does the likeness of neighbouring rows."
    if with_associations:
        words += " No two columns that it takes as independent are clearly associated within a cluster."
    return words


def on_associations(pairs: list[tuple[str, str]]) -> str:
    """Name the pairs of columns that are associated within a cluster, the most surprising first."""
    named = [f"{first!r} with {second!r}" for first, second in pairs[:_PAIRS_NAMED]]
    more = [count(len(pairs) - _PAIRS_NAMED, "more pair")] if len(pairs) > _PAIRS_NAMED else []
    return (
        f"Within a cluster the model takes these columns as independent, but they are still associated: "
        f"{joined_with_and([*named, *more])}. Such a link counts twice towards a row's cluster, and a further "
        "cluster may only stand in for it. See whether the clusters hold without one column of each pair."
    )


def on_columns(missed: list[str]) -> str:
    """Name the columns whose distributions the model misses."""
    return f"Tables simulated from the model do not reproduce the distribution of {listing(missed)}."


def on_correlations(correlations: pd.DataFrame, scale: str, family: str) -> list[str]:
    """Count the correlations that the model misses, and suggest another family if this one cannot have them."""
    n_outside = (~correlations["inside"]).sum()
    words = [
        f"{n_outside} of {len(correlations)} correlations between {scale}s lie outside what the model simulates."
    ]
    if family == "dirichlet":
        words.append("A Dirichlet component cannot let parts rise together: try logistic_normal.")
    return words


def on_neighbours(serial: pd.DataFrame) -> str:
    """Say how the model misses the serial correlations."""
    return f"Neighbouring rows are {_unlike_the_simulated(serial)}."


def on_runs(serial_within: pd.DataFrame, drift: pd.DataFrame) -> list[str]:
    """Say how the model misses the serial correlations or the drift within the runs of one cluster."""
    words = []
    if not serial_within["inside"].all():
        words.append(f"Within a cluster, neighbouring rows are {_unlike_the_simulated(serial_within)}.")
    if len(drifting := drift.query("observed > upper")):
        words.append(f"Within a run of one cluster, {listing(drifting.index)} goes on rising or falling.")
    return [*words, "A gradual trend or a series with memory is cut into clusters whose number says little."]


def _unlike_the_simulated(serial: pd.DataFrame) -> str:
    misses = (serial["observed"] - serial["median"]).sort_values(key=abs, ascending=False)
    worst = [name for name in misses.index[:3] if not serial["inside"][name]] or misses.index[:1]
    return (
        f"{'more' if misses.iloc[0] > 0 else 'less'} alike than the model simulates (serial correlation), "
        f"above all in {listing(worst)}"
    )
