"""Whether two sets of observations have one likelihood."""

import numpy as np

from ..arrays import Array
from .kinds import kind_of
from .observations import Observations


def first_difference(first: Observations, second: Observations, samples: bool = False) -> str:
    """What the two differ in, in a few words; nothing if they are alike. Of `samples`, only the columns count."""
    if len(first.columns) != len(second.columns) or (
        first.named and second.named and first.columns != second.columns
    ):
        return "columns"
    if samples:
        return ""
    if len(first) != len(second):
        return "number of rows"
    for (what, one), other in zip(_arrays(first).items(), _arrays(second).values()):
        if one.shape != other.shape or not np.allclose(one, other, rtol=1e-9, atol=0, equal_nan=True):
            return what
    return ""


def _places(table: Observations) -> Array:
    """Each row's place in the sequences, and its distance from the row before it."""
    places = np.argsort(table._links.rows)
    return np.array([places, table._links.distances[places]])


def _arrays(table: Observations) -> dict[str, Array]:
    scale = np.ones((len(table), 1))
    if kind_of(table).is_closed:  # per cent and fractions are the same rows
        scale = np.nansum(table.values, axis=1, keepdims=True).clip(1e-300)
    nothing = np.empty(0)
    return {
        "values or order": table.values / scale,
        "detection limits": nothing if table.limits is None else table.limits / scale,
        "known labels": nothing if table.labels is None else table.labels,
        "weights": table.counted,
        "covariates": nothing if table.design is None else table.design,
        "positions or sequences": nothing if table.positions is None else _places(table),
    }
