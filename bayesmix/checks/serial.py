"""Statistics of how each of the ordered rows resembles those before it."""

import numpy as np

from ..arrays import Array
from ..data.order import Links

_LAGS = 16  # each counts inversely to its length, so that a short memory and a long one both show


def serial_correlations(points: Array, links: Links) -> Array:
    """The correlation (n_columns,) of each column of `points` (n_rows, n_columns) with the row before."""
    scores = ((points - points.mean(axis=0)) / points.std(axis=0))[links.rows]
    return (scores[1:] * scores[:-1])[links.distances[1:] > 0].mean(axis=0)


def within_clusters(points: Array, labels: Array, links: Links) -> Array:
    """The serial correlation and the drift (2, n_columns) of the rows' departures from their clusters' means."""
    points, labels = points[links.rows], labels[links.rows]
    members = labels == np.unique(labels)[:, None]
    departures = points - members.T @ (members @ points / members.sum(axis=1, keepdims=True))
    runs = np.cumsum((links.distances == 0) | (np.diff(labels, prepend=-1) != 0)) - 1
    return np.array([_with_the_run_so_far(departures, runs), _drift(departures, runs)])


def _with_the_run_so_far(departures: Array, runs: Array) -> Array:
    before = np.zeros(departures.shape)
    for lag in range(1, min(_LAGS + 1, int(np.bincount(runs).max()))):
        before[lag:] += departures[:-lag] * ((runs[lag:] == runs[:-lag]) / lag)[:, None]
    return (departures * before).sum(axis=0) / np.sqrt((departures**2).sum(axis=0) * (before**2).sum(axis=0))


def _drift(departures: Array, runs: Array) -> Array:
    """What a straight line through each run explains, as a standard score: by chance, a chi-squared for each run."""
    lengths = np.bincount(runs)
    firsts, has_slope = lengths.cumsum() - lengths, lengths > 1
    place = np.arange(len(runs)) - (firsts + (lengths - 1) / 2)[runs]
    products = np.add.reduceat(place[:, None] * departures / departures.std(axis=0), firsts)[has_slope]
    explained = products**2 / np.bincount(runs, place**2)[has_slope, None]
    # The cube root of a chi-squared is nearly normal. Its own long tail would drown the other statistics.
    variance = 2 / (9 * has_slope.sum())
    return (np.cbrt(explained.sum(axis=0) / has_slope.sum()) - 1 + variance) / np.sqrt(variance)
