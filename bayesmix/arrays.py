"""Type aliases, and the two array chores that every layer shares."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, Any]
type Params = dict[str, Array]
type Seed = int | np.random.Generator | None


def spread_evenly(total: int, most: int) -> Array:
    """Indices of at most `most` items spaced evenly through `total`."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def frozen(array: Array) -> Array:
    """The array, made read-only so that a result cannot be changed by accident."""
    array.flags.writeable = False
    return array
