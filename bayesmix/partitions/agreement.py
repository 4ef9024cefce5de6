"""How well clusters agree with each other and with known classes."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from ..arrays import Array


def adjusted_rand(first: Array, second: Array) -> float:
    """The adjusted Rand index of two labellings: 1 for the same partition, about 0 for unrelated ones."""
    from sklearn.metrics import adjusted_rand_score  # takes a second to import

    return float(adjusted_rand_score(first, second))


def confusion_matrix(classes: Array, labels: Array, n_classes: int, n_clusters: int) -> tuple[Array, Array]:
    """Counts of true classes (rows) against clusters, each class's matched cluster on the diagonal.

    Returns the matrix (n_classes, the larger of the two counts) and the cluster in each of its columns.
    A column numbered `n_clusters` or above is empty: it stands for a class that no cluster was left for.
    """
    counts = np.zeros((n_classes, max(n_classes, n_clusters)), int)
    np.add.at(counts, (classes, labels), 1)
    matched = linear_sum_assignment(counts, maximize=True)[1]
    order = np.concatenate([matched, np.setdiff1d(np.arange(counts.shape[1]), matched)])
    return counts[:, order], order


def class_rates(confusion: Array) -> tuple[float, pd.DataFrame]:
    """Accuracy, and each class's true and false positive rates, from a matched confusion matrix."""
    hits, sizes, total = confusion.diagonal(), confusion.sum(axis=1), confusion.sum()
    wrongly_in = confusion.sum(axis=0)[: len(hits)] - hits
    return float(hits.sum() / total), pd.DataFrame(
        {"tpr": hits / sizes, "fpr": wrongly_in / np.maximum(total - sizes, 1)}
    )
