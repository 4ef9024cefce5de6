"""Working out `Profiles` from an estimate, a member of its family at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array, Params
from ..data.compositions import closed, clr
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.tally import assigned_weights, weighted_median
from ..effort import PROFILE_ROWS
from ..families.base import Family, Margins, Member
from ..families.counts.family import DirichletMultinomial
from ..families.discrete.categorical import Categorical
from ..families.elliptical.family import Elliptical
from ..families.margins import DEEPEST, HALF_READ, count_shares
from ..families.protocols import HasMargins
from ..model.estimate import Estimate
from ..parameters import take
from .imputing import filled
from .profiles import TELLING, Profiles
from .ratios import best_ratio

_MEASURES = ("centre", "spread", "contrast")


class Assignment(NamedTuple):
    """The rows' `labels` (n_rows,) and `memberships` (n_rows, K)."""

    labels: Array
    memberships: Array


def profiles_of(
    family: Family,
    table: Observations,
    clusters: pd.Index,
    empty: Array,
    estimate: Estimate,
    draws: Sequence[Estimate],
    ci_prob: float,
    assignment: Assignment | None,
) -> Profiles:
    """The profiles at an `estimate`, with intervals if there are several `draws`.

    There is no `assignment` if `table` is only a sample of the rows.
    """
    completed = None if assignment is None else filled(family, table, [estimate], None)
    others, held = _of_others(estimate.weights * ~empty), np.flatnonzero(~empty).tolist()
    profilers = [_Profiler(member, table, empty) for member in family._members(table.columns)]
    pieces, ratios = [], []
    for each in profilers:
        margins = each.margins_at(estimate)
        found = each.measures(margins[:2], estimate.weights)
        found["observed"] = found["misfit"] = np.full(margins.centre.shape, np.nan)
        measured = np.ones(margins.centre.shape, bool)
        if assignment is not None and completed is not None:
            values = completed[:, table._positions(each.table.columns)]
            found["observed"], found["misfit"], measured = each.against_rows(
                values, assignment, margins, found
            )
        found |= each.intervals(draws, ci_prob) if len(draws) > 1 else {}
        pieces.append(each.in_own_units(found))
        described = {} if each.total is None else {k: clusters[k] for k in held}
        ratios.append(_ratios(margins, others, measured, described, each.table.columns))
    columns = [name for each in profilers for name in each.columns]
    index = pd.MultiIndex.from_product([clusters, columns], names=["cluster", "column"])
    long = pd.DataFrame(
        {name: np.hstack([found[name] for found in pieces]).ravel() for name in pieces[0]}, index
    )
    order = np.lexsort((-long["contrast"].abs(), np.repeat(np.arange(len(clusters)), len(columns))))
    totals = {
        name: each.total
        for each in profilers
        if each.total and not each.table.scales
        for name in each.columns
    }
    is_plain = len(profilers) == 1
    best_ratios = pd.concat([each for each in ratios if len(each)] or ratios[:1])
    return Profiles(
        long.iloc[order],
        best_ratios[~best_ratios.index.duplicated()],
        pd.Series(estimate.weights, clusters, name="weight"),
        tuple(columns),
        totals.get(columns[0]) if is_plain else None,
        ci_prob if len(draws) > 1 else None,
        tuple(clusters[empty]),
        {
            name: unit
            for each in profilers
            if each.table.scales
            for name, unit in each.table.column_units.items()
        },
        {
            label: level
            for each in profilers
            if each.levels
            for label, level in each.levels.level_labels.items()
        },
        {} if is_plain else totals,
    )


class _Profiler:
    """The measures (K, n_columns) of one member's columns. Each level counts as a column of zeros and ones."""

    def __init__(self, member: Member, table: Observations, empty: Array) -> None:
        self.own, self.family, self.table, self.empty = member.own, member.family, member.part(table), empty
        self.assigned, self.total = assigned_weights(table), _total(self.table)
        self.levels = Categorical().bound_to(self.table) if kind_of(self.table).has_levels else None
        self.columns = list(self.levels.level_labels if self.levels else self.table.columns)

    def margins_at(self, estimate: Estimate) -> Margins:
        family, params, unit = self.family, self.own(estimate.components), self.total or 1.0
        exact = family.margins(params, unit) if isinstance(family, HasMargins) else None
        return exact or _simulated_margins(family, params, unit, self.levels)

    def measures(self, shown: tuple[Array, Array], weights: Array) -> Params:
        centre, spread = ((self.total or 1.0) * each for each in shown)
        others = _of_others(weights * ~self.empty)
        contrast = _contrasts(centre, spread, others) * ~self.empty[:, None]
        return {"centre": centre, "others": others @ centre, "spread": spread, "contrast": contrast}

    def intervals(self, draws: Sequence[Estimate], ci_prob: float) -> Params:
        drawn = [self.measures(self._centres_and_spreads(draw), draw.weights) for draw in draws]
        found: Params = {}
        for measure in _MEASURES:
            ends = np.quantile(
                [one[measure] for one in drawn], [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0
            )
            found |= {f"{measure}_lower": ends[0], f"{measure}_upper": ends[1]}
        return found

    def _centres_and_spreads(self, estimate: Estimate) -> tuple[Array, Array]:
        if isinstance(self.family, DirichletMultinomial):  # whose other margins take a hundred times as long
            return count_shares(self.own(estimate.components)["alpha"], self.total or 1.0)
        return self.margins_at(estimate)[:2]

    def against_rows(
        self, values: Array, assignment: Assignment, margins: Margins, found: Params
    ) -> tuple[Array, Array, Array]:
        """The mean of each cluster's rows, its misfit, and whether any of them measures each column."""
        members = assignment.labels[:, None] == np.arange(len(self.empty))
        measured = self._means(~np.isnan(self.table.values), members) != 0
        if kind_of(self.table).is_independent:  # a filled cell, which is whole, would pull the mean
            values = self.levels.indicators(self.table.values) if self.levels else self.table.values
        values = values if self.total is None else self.total * closed(values)
        # Where clusters overlap, the rows that one wins lie off its centre even if the model is right.
        transform = self.family.transform if isinstance(self.family, Elliptical) else None
        if not transform:
            miss = self._means(values, assignment.memberships) - found["centre"]
            return self._means(values, members), miss / np.maximum(found["spread"], 1e-150), measured
        # A centre is the mean of a transformed column, so it is set beside the rows' mean on that scale.
        points = transform.forward(values)
        miss = self._means(points, assignment.memberships) - margins.location
        return transform.backward(self._means(points, members)), miss / np.sqrt(margins.variance), measured

    def _means(self, values: Array, memberships: Array) -> Array:
        """Each cluster's mean of the `values` that are numbers, by `memberships` (n_rows, K). NaN if it has none."""
        weights, gaps = memberships.T * self.assigned, np.isnan(values)
        with np.errstate(invalid="ignore"):
            return (
                weights @ np.where(gaps, 0, values) / (weights @ ~gaps)
                if gaps.any()
                else closed(weights) @ values
            )

    def in_own_units(self, found: Params) -> Params:
        has_unit = [
            name for name in found if self.table.scales and not name.startswith(("contrast", "misfit"))
        ]
        return found | {name: self.table._in_own_units(found[name]) for name in has_unit}


def _total(table: Observations) -> float | None:
    """One total for all clusters, so that a larger centre is a larger share."""
    kind = kind_of(table)
    if not kind.has_parts:
        return None
    if kind.has_depth:
        return float(np.round(weighted_median(np.nansum(table.values, axis=1), table.counted)))
    return table.recipe.total or (table.recipe.usual_sum if table.scales else 100.0)


def _ratios(
    margins: Margins, others: Array, measured: Array, clusters: dict[int, int | str], columns: tuple[str, ...]
) -> pd.DataFrame:
    rows = {}
    for k, cluster in clusters.items():
        i, j, contrast = best_ratio(margins, k, others[k], measured[k])
        if contrast > TELLING:
            ratios = [centre[i] / centre[j] for centre in (margins.centre[k], others[k] @ margins.centre)]
            rows[cluster] = [columns[i], columns[j], *ratios, contrast]
    headings = ["numerator", "denominator", "centre", "others", "contrast"]
    return pd.DataFrame.from_dict(rows, "index", columns=headings).rename_axis("cluster")


def _of_others(weights: Array) -> Array:
    """For each component, the others' shares of the remaining weight, (K, K). One alone is its own other."""
    identity = np.eye(len(weights))
    return closed((1 - identity) * weights + 1e-300 * identity)


def _contrasts(centre: Array, spread: Array, others: Array) -> Array:
    """Each component's standardised distance from the mixture of the `others`, (K, n_columns)."""
    elsewhere = others @ centre
    between = np.array([weights @ (centre - mean) ** 2 for weights, mean in zip(others, elsewhere)])
    pooled = (spread**2 + others @ spread**2 + between) / 2
    return (centre - elsewhere) / np.sqrt(np.maximum(pooled, 1e-300))


def _simulated_margins(family: Family, params: Params, total: float, levels: Categorical | None) -> Margins:
    """For a family with no formula. The seed is fixed, so that the result depends on the parameters alone."""
    kind, found = kind_of(family), []
    for k in range(len(next(iter(params.values())))):
        labels, totals = np.zeros(PROFILE_ROWS, int), np.full(PROFILE_ROWS, total)
        rows = family.simulate(take(params, [k]), labels, np.random.default_rng(0), totals)
        rows = levels.indicators(np.asarray(rows, float)) if levels else rows
        compared, presence = rows, np.ones(rows.shape)
        if kind.has_depth:
            reads = rows * min(DEEPEST / total, 1)
            compared, presence = np.log(reads + HALF_READ), reads / (reads + HALF_READ)
        elif kind.is_closed:
            compared = clr(rows)
        shown = kind.shown(rows)
        found.append(
            [
                shown.mean(axis=0),
                shown.std(axis=0),
                compared.mean(axis=0),
                np.cov(compared.T) if kind.is_closed else compared.var(axis=0),
                presence.mean(axis=0),
            ]
        )
    return Margins(*map(np.array, zip(*found)))
