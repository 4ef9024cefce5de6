"""How tight and how separate the clusters of one partition are."""

import numpy as np

from ..arrays import Array

SILHOUETTE_ROWS = 2000


def silhouette(points: Array, labels: Array) -> float:
    """The mean silhouette, on one fixed random subsample of 2,000 rows if there are more.

    It is NaN when there is only one cluster.
    """
    from sklearn.metrics import silhouette_score  # takes a second to import

    if len(points) > SILHOUETTE_ROWS:
        chosen = np.random.default_rng(0).choice(len(points), SILHOUETTE_ROWS, replace=False)
        points, labels = points[chosen], labels[chosen]
    return float(silhouette_score(points, labels)) if 1 < len(np.unique(labels)) < len(labels) else np.nan


def sums_of_squares(points: Array, labels: Array) -> tuple[float, float]:
    """The between- and within-cluster sums of squares of `points` (n_rows, n_coordinates)."""
    groups, centre = [points[labels == label] for label in np.unique(labels)], points.mean(axis=0)
    between = sum(len(group) * ((group.mean(axis=0) - centre) ** 2).sum() for group in groups)
    return float(between), float(sum(((group - group.mean(axis=0)) ** 2).sum() for group in groups))
