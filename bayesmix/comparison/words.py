"""The sentences that a `Comparison` prints."""

import pandas as pd

from ..display import MOST_ROWS, Section, count
from .estimates import marked


def on_agreement(agreement: pd.DataFrame, n_rows: int, n_differing: int) -> str:
    """Say on how many rows the fits differ, and which two have the lowest ARI in the table of their `agreement`."""
    if not n_differing:
        return f"Every fit gives the same clusters for all {n_rows:,} rows."
    pairs = agreement.stack()
    first, second = pairs.idxmin()
    return (
        f"The fits agree on {n_rows - n_differing:,} of {n_rows:,} rows and differ on {n_differing:,}. "
        f"The furthest apart are {first} and {second}, with an adjusted Rand index (ARI) of {pairs.min():.2f}, "
        "where 1 is the same clustering and 0 is chance."
    )


def on_intervals(ci_prob: float, of_posterior: bool, of_bootstrap: bool) -> list[str]:
    """Say whose intervals stand beside the estimates, if any do."""
    sources = ["the posterior's"] if of_posterior else []
    sources += ["the bootstrap's"] if of_bootstrap else []
    return [f"Estimates beside {' and '.join(sources)} {100 * ci_prob:g}% intervals:"] if sources else []


def on_estimates(estimates: pd.DataFrame) -> list[Section]:
    """Show all the estimates or, if they are too many to read, the weights, and explain their marks."""
    shown, words = estimates, []
    if len(shown) > MOST_ROWS:
        shown = shown[shown.index.str.startswith("weights[")]
        words.append(f"The other {len(estimates) - len(shown):,} are in `estimates`, or --json.")
    if not shown.select_dtypes(bool).all(axis=None):
        words.append("† marks an estimate outside the posterior's interval.")
    return [marked(shown), *words]


def on_the_classes(n_left_out: int, some_given: bool) -> str:
    """Head the rates against the true classes, and count the rows whose class was unknown or given to a fit."""
    if not n_left_out:
        return "Against the true classes:"
    which = "whose class is unknown or was given" if some_given else "of unknown class"
    return f"Against the true classes, without the {count(n_left_out, 'row')} {which}:"
