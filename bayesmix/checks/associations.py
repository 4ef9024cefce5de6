"""How strongly two columns are associated within the clusters, where the model takes them as independent."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, ranked, spread_evenly

_MOST_ROWS = 5000  # beyond which even a slight association shows
_MOST_SCORES = (
    200  # one for a column of numbers, and one for each level but the first; they cost their square
)


class Associations:
    """The pairs of columns that lie in different `blocks` (n_columns,), within each of which the model has its own.

    A column of numbers has 0 for its `n_levels` (n_columns,). Of very many columns, the first are taken.
    """

    def __init__(self, blocks: Array, n_levels: Array) -> None:
        n_scores = np.where(n_levels > 0, n_levels - 1, 1)
        self.columns = np.flatnonzero((n_scores > 0) & (n_scores.cumsum() <= _MOST_SCORES))
        blocks, n_levels, n_scores = blocks[self.columns], n_levels[self.columns], n_scores[self.columns]
        self.pairs = np.nonzero(np.triu(blocks[:, None] != blocks))
        self.column_of = np.arange(len(n_scores)).repeat(n_scores)  # each score's
        self.is_number = (n_levels == 0)[self.column_of]
        self.level_of = np.array([level for n in n_scores for level in range(1, n + 1)])
        self.owners = 1.0 * (self.column_of == np.arange(len(n_scores))[:, None])
        self.freedom = np.minimum(n_scores[self.pairs[0]], n_scores[self.pairs[1]])

    def __bool__(self) -> bool:
        return bool(len(self.freedom))

    def names(self, columns: Sequence[str]) -> list[Array]:
        """The first and the second column of each pair."""
        return [np.array(columns)[self.columns[places]] for places in self.pairs]

    def strengths(self, points: Array, paths: Array) -> Array:
        """Each pair's association (n_pairs,) among the `points`, averaged over `paths` of labels (n_paths, n_rows).

        That is Cramer's V for two categories, the size of the rank correlation for two numbers, and the correlation
        ratio of the ranks for one of each. All are of the rows' departures from their own clusters' means.
        """
        rows = spread_evenly(len(points), _MOST_ROWS)
        cells = points[rows].T[self.columns[self.column_of]]
        scores = 1.0 * (cells == self.level_of[:, None])
        if self.is_number.any():
            scores[self.is_number] = ranked(cells[self.is_number])[1] / (2 * len(rows))
        products = scores @ scores.T
        return np.mean([self._within(scores, products, labels[rows]) for labels in paths], axis=0)

    def _within(self, scores: Array, products: Array, labels: Array) -> Array:
        members = 1.0 * (labels == np.unique(labels)[:, None])
        sums = members @ scores.T
        scatter = products - sums.T / members.sum(axis=1) @ sums
        # Each column's scores are whitened among themselves. One that never varies in a cluster drops out.
        variances, axes = np.linalg.eigh(scatter * (self.owners.T @ self.owners))
        whiten = axes / np.sqrt(np.where(variances > 1e-8, variances, np.inf)) @ axes.T
        squares = self.owners @ (whiten @ scatter @ whiten) ** 2 @ self.owners.T
        return np.sqrt(squares[self.pairs] / self.freedom)
