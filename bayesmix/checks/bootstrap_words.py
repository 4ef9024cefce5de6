"""The verdict of a `Bootstrap`, and the levels at which it calls a cluster stable and a row sure."""

import pandas as pd

from ..arrays import Array
from ..display import count

STABLE = 0.75  # the mean Jaccard index from which Hennig (2007) takes a cluster to be recovered
SURE = 0.8  # of a row's cluster


def on_stability(
    n_replicates: int,
    n_failed: int,
    cluster_stability: pd.Series,
    row_stability: pd.Series,
    frequencies: Array,
) -> str:
    """Say which clusters come back in the refits, and how many rows move. Rows count by their `frequencies`."""
    opening = f"In {count(n_replicates, 'refit')} to resampled rows"
    if n_failed:
        opening += f" ({n_failed} of which failed)"
    weak = cluster_stability[cluster_stability < STABLE]
    if weak.empty:
        least = cluster_stability.min()
        clusters = (
            f"every cluster comes back. Even the least stable has {least:.0%} of the same rows, on average"
        )
    else:
        named = ", ".join(
            f"{name} (on average {overlap:.0%} the same rows)" for name, overlap in weak.items()
        )
        clusters = f"cluster {named} is not stable" if len(weak) == 1 else f"clusters {named} are not stable"
    moving = frequencies[row_stability < SURE].sum()
    return (
        f"{opening}, {clusters}. Rows that change cluster in over {1 - SURE:.0%} of the refits: "
        f"{moving:,.0f} of {frequencies.sum():,.0f}."
    )
