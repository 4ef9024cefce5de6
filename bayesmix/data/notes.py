"""Sentences on the rows of a table that has passed its checks. None of these functions refuses anything."""

import numpy as np

from ..arrays import Array
from ..errors import listing
from .kinds import Kind
from .observations import Observations
from .strays import CONSTANT_SUM_SPREAD, has_constant_sum, survey
from .tally import uninformative


def on_closure(complete: Observations) -> list[str]:
    """Say that the `complete` rows were closed, unless they summed to one already."""
    totals = complete.values.sum(axis=1)
    if not (abs(totals - 1) > 1e-6).any():
        return []
    low, high = f"{totals.min():.5g}", f"{totals.max():.5g}"
    span = low if low == high else f"between {low} and {high}"
    return [f"Rows summed to {span} and were closed to sum to 1."]


def on_odd_compositions(complete: Observations) -> list[str]:
    """Name the `complete` rows that have an unusual total, or a part far too small for its column."""
    if not len(complete):
        return []
    totals = complete.values.sum(axis=1)
    return _odd_totals(complete, totals) + _tiny_parts(complete, totals)


def _odd_totals(table: Observations, totals: Array) -> list[str]:
    usual = np.median(totals)
    odd = abs(totals - usual) > 2 * CONSTANT_SUM_SPREAD * usual
    if not odd.any() or not has_constant_sum(table.values):
        return []
    sums = listing(float(f"{total:.4g}") for total in totals[odd])
    return [f"Most rows sum to about {usual:.4g}, but not {table.name_rows(odd)} ({sums}). Check for a typo."]


def _tiny_parts(table: Observations, totals: Array) -> list[str]:
    logs = np.sort(np.log(survey(table.values)) - np.log(survey(totals))[:, None], axis=0)
    low, high = logs[int(0.05 * (len(logs) - 1) + 0.95)], logs[int(0.95 * (len(logs) - 1))]
    tiny = table.values < np.exp(low - 10 * (high - low) - 10) * totals[:, None]
    if not tiny.any():
        return []
    return [
        f"A part in {table.name_cells(tiny)} is many orders of magnitude below the rest of its column, and "
        "will distort the fit. If it stands for zero, make it 0 and give a detection limit."
    ]


def on_many_limits(table: Observations) -> list[str]:
    """Suggest counts, if so many parts are censored that the zeros are likelier to come from counting."""
    share = 0 if table.limits is None else np.mean(~np.isnan(table.limits))
    if share < 1 / 3:  # an assay seldom has more non-detects, and a table of counts seldom fewer zeros
        return []
    return [
        f"{share:.0%} of the cells are under a limit. If these shares were made from counts, the counts suit "
        "the model better and fit faster (--kind counts)."
    ]


def on_uninformative(table: Observations, kind: Kind) -> list[str]:
    """Name the rows in which too little was measured to tell a cluster."""
    empty = uninformative(table, kind)
    if not empty.any():
        return []
    return [
        f"Too little was measured in {table.name_rows(empty)} to tell a cluster, "
        "so the clusters' overall shares are given as probabilities."
    ]
