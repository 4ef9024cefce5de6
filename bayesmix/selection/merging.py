"""Joining components into groups, in order of their overlap."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr

from ..arrays import Array
from ..data.tally import assigned_weights
from ..display import Printable, Section, count
from ..errors import DataError, whole_number
from ..results.base import Fit


@dataclass(frozen=True, eq=False, repr=False)
class MergeTree(Printable):
    """The order in which a fit's components join.

    Attributes
    ----------
    fit : PointFit or PosteriorFit
    table : DataFrame
        A row for each join, indexed by the ``n_groups`` that it leaves. ``first`` and ``second`` are the
        components of the two groups, ``overlap`` is the share of the smaller one's rows that their memberships
        give to the other, and ``entropy`` is the relative entropy after the join.
    """

    fit: Fit
    table: pd.DataFrame

    def groups(self, n_groups: int) -> Array:
        """Each component's group, of shape (n_components,). Groups are in the order of their first components."""
        n_components = self.fit.model.n_components
        n_joins = n_components - whole_number("n_groups", n_groups, 1, n_components)
        leaders = np.arange(n_components)
        for first, second in self.table[["first", "second"]].to_numpy()[:n_joins]:
            leaders[list(second)] = first[0]
        return np.unique(leaders, return_inverse=True)[1]

    def labels(self, n_groups: int) -> Array:
        """Each fitted row's group, of shape (n_rows,): that of its component in ``fit.labels``."""
        return self.groups(n_groups)[self.fit.labels]

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        if self.table.empty:
            return ["There is one component, and so nothing to join."]
        names = self.fit.component_names
        shown = self.table.copy()
        for side in ("first", "second"):
            shown[side] = [" + ".join(names[k] for k in group) for group in shown[side]]
        return [
            f"How {count(len(names), 'component')} join, the most overlapping first. The overlap is the share "
            "of the smaller group's rows that could be taken for the other's. `labels(n_groups)` cuts the tree.",
            shown,
        ]


def merge_tree(fit: Fit) -> MergeTree:
    """Join a fit's components, two groups at a time, in order of their overlap. Nothing is fitted again.

    Parameters
    ----------
    fit : PointFit or PosteriorFit
        Of any family. Its rows count by their weights.

    Returns
    -------
    MergeTree
    """
    if not isinstance(fit, Fit):
        raise DataError(
            f"merge_tree takes a fit, not a {type(fit).__name__}. Give it the result of fit or sample, or a "
            "selection's best."
        )
    memberships, weights = np.array(fit.memberships), assigned_weights(fit.table)
    groups: list[tuple[int, ...]] = [(k,) for k in range(fit.model.n_components)]
    joins = []
    while len(groups) > 1:
        overlaps = _overlaps(memberships, weights)
        a, b = max(zip(*np.triu_indices(len(groups), 1)), key=lambda pair: overlaps[pair])
        memberships[:, a] += memberships[:, b]
        memberships = np.delete(memberships, b, axis=1)
        entropy = relative_entropy(memberships, weights)
        joins.append((len(groups) - 1, groups[a], groups[b], overlaps[a, b], entropy))
        groups[a] = tuple(sorted(groups[a] + groups.pop(b)))
    table = pd.DataFrame(joins, columns=["n_groups", "first", "second", "overlap", "entropy"])
    return MergeTree(fit, table.set_index("n_groups"))


def relative_entropy(memberships: Array, weights: Array) -> float:
    """1 if all `memberships` (n_rows, n_groups) are certain, and 0 if all are even. NaN for one group."""
    n_groups = memberships.shape[1]
    if n_groups == 1:
        return np.nan
    return float(1 - np.average(entr(memberships).sum(axis=1), weights=weights) / np.log(n_groups))


def _overlaps(memberships: Array, weights: Array) -> Array:
    """For each pair of groups, the larger of the two rates at which one's rows are drawn into the other."""
    shared, sizes = (memberships.T * weights) @ memberships, weights @ memberships
    smaller = np.minimum.outer(sizes, sizes)
    # An empty group goes first.
    return np.divide(shared, smaller, out=np.ones_like(shared), where=smaller > 0)
