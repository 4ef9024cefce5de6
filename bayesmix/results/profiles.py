"""What sets each cluster apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..arrays import Array, Params
from ..data.compositions import closed, clr
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.tally import assigned_weights, weighted_median
from ..display import Printable, Section
from ..effort import PROFILE_ROWS
from ..errors import DataError, listing, whole_number
from ..families.base import Family, Margins
from ..families.counts.family import DirichletMultinomial
from ..families.elliptical.family import Elliptical
from ..families.margins import DEEPEST, HALF_READ, count_shares
from ..families.protocols import HasMargins
from ..model.estimate import Estimate
from ..parameters import take
from .imputing import filled
from .ratios import best_ratio

_TELLING = 0.5  # standard deviations: Cohen's medium effect, the least that a sentence mentions
_DIGITS = range(3, 10)  # significant ones, of which the fewest that tell numbers apart are written
_MEASURES = ("centre", "spread", "contrast")


@dataclass(frozen=True, eq=False, repr=False)
class Profiles(Printable):
    """Each cluster's centre and spread in each column, and the columns that set it apart.

    Attributes
    ----------
    table : DataFrame
        A row for each cluster and column, with each cluster's strongest marker first. A cluster goes by its
        label, or by its name if there are known classes. ``centre`` and ``spread`` are in the table's units;
        for parts and counts they are shares of `total`. ``others`` is the centre of the other clusters
        together, and ``contrast`` is ``centre`` less ``others``, in standard deviations. ``observed`` is the
        mean of the cluster's rows, and ``misfit`` how many spreads the centre is from the mean of all rows
        by their memberships. In a column with a power, those means are taken after the transform, as the centre is.
        A posterior adds intervals, such as ``centre_lower`` and ``centre_upper``.
    ratios : DataFrame
        For parts and counts, a row for each cluster that a ratio sets apart: the best one's ``numerator`` and
        ``denominator``, its value at the ``centre`` and at the ``others``, and the ``contrast`` of its log.
    weights : Series of shape (n_components,)
    columns : tuple of str
    total : float or None
        What the centres of parts add up to: a closed table's total, and else 100. For counts, the median total.
        None for parts in several units: each is then in its own, in a row of the usual sum.
    ci_prob : float or None
        The probability inside the intervals, if there are any.
    empty : tuple
        The clusters that hold no row. Their contrasts are zero, and they are not among the others.
    units : dict
        Each column's unit, if the parts came in several. Ratios are of parts in one unit.
    """

    table: pd.DataFrame
    ratios: pd.DataFrame
    weights: pd.Series
    columns: tuple[str, ...]
    total: float | None
    ci_prob: float | None
    empty: tuple[int | str, ...]
    units: dict[str, str] = field(default_factory=dict)

    def _wide(self, measure: str) -> pd.DataFrame:
        return self.table[measure].unstack("cluster").loc[list(self.columns), self.weights.index]

    @property
    def centres(self) -> pd.DataFrame:
        """The centres, of shape (n_columns, n_components)."""
        return self._wide("centre")

    @property
    def spreads(self) -> pd.DataFrame:
        """The standard deviations, of shape (n_columns, n_components); for a t, half of its central 68%."""
        return self._wide("spread")

    @property
    def contrasts(self) -> pd.DataFrame:
        """The contrasts, of shape (n_columns, n_components)."""
        return self._wide("contrast")

    def markers(self, most: int = 3) -> pd.DataFrame:
        """The rows of `table` in which each cluster is highest, and then lowest: up to `most` of each."""
        chosen, most = [], whole_number("most", most)
        for _, profile in self.table.drop(list(self.empty), level="cluster").groupby("cluster", sort=False):
            chosen += [
                profile[profile["contrast"] >= 0].head(most),
                profile[profile["contrast"] < 0].head(most),
            ]
        return pd.concat(chosen) if chosen else self.table.iloc[:0]

    def leading(self, most: int = 20) -> list[str]:
        """Up to `most` columns, taken from the clusters' markers in turn, and grouped by where they are high."""
        markers = self.markers(most)
        ranks = markers.groupby(["cluster", markers["contrast"] < 0]).cumcount()
        ranks = ranks.iloc[np.lexsort((-markers["contrast"], ranks, markers["contrast"].abs() < _TELLING))]
        chosen = self.contrasts.loc[ranks.index.unique("column")[: whole_number("most", most)]]
        order = np.lexsort((-chosen.to_numpy().max(axis=1), chosen.to_numpy().argmax(axis=1)))
        return chosen.index[order].tolist()

    def amount(self, value: float, digits: int = 3) -> str:
        """A centre or a spread in so many digits. A part or a count is given in per cent of the total."""
        if np.isnan(value):
            return ""
        if self.total is None:
            return _in_digits(value, digits)
        share = 100 * value / self.total
        return f"{_in_digits(share, digits - (share < 1))}%"  # a leading zero takes the place of a digit

    def amounts(self, values: Sequence[float]) -> list[str]:
        """Each one's `amount`, in enough digits to tell the largest from the least."""
        return _told_apart(values, self.amount)

    def share(self, cluster: int | str) -> str:
        """A cluster's weight in per cent, with the decimals that keep it from 0 and 100."""
        weight = self.weights.loc[self._key(cluster)]
        margin = round(100 * min(weight, 1 - weight), 6)
        decimals = -int(np.floor(np.log10(margin))) if 0 < margin < 1 else 0
        return f"{weight:.{decimals}%}"

    def _key(self, cluster: int | str) -> int | str:
        keys = {str(key): key for key in self.weights.index}
        if str(cluster) not in keys:
            raise DataError(f"There is no cluster {cluster!r}. They are {listing(self.weights.index, 20)}.")
        return keys[str(cluster)]

    def describe(self, cluster: int | str) -> str:
        """What marks out one cluster, by its label or name, as words that follow "It is"."""
        cluster, n_others = self._key(cluster), len(self.weights) - len(self.empty) - 1
        if cluster in self.empty:
            return "empty"
        if not n_others:
            return "the only cluster"
        # The first pair of numbers says what they are, and the rest follow it.
        unit = "" if self.total is None else " of the total"
        where = " in the other cluster" if n_others == 1 else " in the other clusters"
        marks: dict[str, list[str]] = {}
        for name, row in self._telling(cluster).iterrows():
            here, there = self.amounts([row["centre"], row["others"]])
            word = "high" if row["contrast"] > 0 else "low"
            unit = f" {self.units[str(name)]}" if name in self.units else unit
            marks.setdefault(word, []).append(f"{name} ({here}{unit} against {there}{where})")
            unit = where = ""
        phrases = [f"{word} in {' and '.join(named)}" for word, named in marks.items()]
        phrases = phrases or ["set apart by no single column"]
        if cluster in self.ratios.index:
            ratio = self.ratios.loc[cluster]
            here, there = _told_apart([ratio["centre"], ratio["others"]], _in_digits)
            parts = f"{ratio['numerator']} to {ratio['denominator']}"
            phrases.append(f"best set apart by its ratio of {parts} ({here} against {there}{where})")
        return "; ".join(phrases)

    def _telling(self, cluster: int | str) -> pd.DataFrame:
        """The rows of `table` that a cluster's sentence quotes."""
        rows = self.table.loc[cluster]
        rows = rows[rows["contrast"].abs() > _TELLING]
        if self.ci_prob is not None:
            rows = rows[rows["contrast_lower"] * rows["contrast_upper"] > 0]
        highest = rows.index[rows["contrast"] > 0][:1]  # what a cluster has says more than what it lacks
        return rows.loc[highest.append(rows.index.drop(highest))[:3]]

    @property
    def sentences(self) -> list[str]:
        """One for each cluster."""
        return [f"Cluster {key} ({self.share(key)}) is {self.describe(key)}." for key in self.weights.index]

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        note = "The leading markers. A contrast is the distance from the others, in standard deviations."
        shown = self.markers(2)
        shown = shown.drop(columns=["observed", "misfit", "spread_lower", "spread_upper"], errors="ignore")
        if self.total is not None:
            note += " Centres and spreads are in per cent of the total."
            shown[shown.columns[~shown.columns.str.startswith("contrast")]] *= 100 / self.total
        if self.units:
            note += " Centres and spreads are in each column's own unit."
        if self.ci_prob is not None:
            note += f" Intervals hold {100 * self.ci_prob:g}%."
        return [*self.sentences, note, shown]


def _in_digits(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _told_apart(values: Sequence[float], write: Callable[[float, int], str]) -> list[str]:
    enough = (digits for digits in _DIGITS if write(min(values), digits) != write(max(values), digits))
    digits = next(enough, _DIGITS[0])
    return [write(value, digits) for value in values]


def profiles_of(
    family: Family,
    table: Observations,
    clusters: pd.Index,
    empty: Array,
    estimate: Estimate,
    draws: Sequence[Estimate],
    ci_prob: float,
    allocation: tuple[Array, Array] | None,
) -> Profiles:
    """The profiles at an `estimate`, with intervals if there are several `draws`.

    `allocation` is the rows' labels and memberships, or None if `table` is only a sample of the rows.
    """
    total = _total(table)
    unit = total or 1.0

    def margins_at(values: Estimate) -> Margins:
        exact = family.margins(values.components, unit) if isinstance(family, HasMargins) else None
        return exact or _simulated_margins(family, values.components, unit)

    def centres_and_spreads(values: Estimate) -> tuple[Array, Array]:
        if isinstance(family, DirichletMultinomial):  # whose other margins take a hundred times as long
            return count_shares(values.components["alpha"], unit)
        return margins_at(values)[:2]

    def measures(shown: tuple[Array, Array], weights: Array) -> dict[str, Array]:
        centre, spread, others = unit * shown[0], unit * shown[1], _of_others(weights * ~empty)
        contrast = _contrasts(centre, spread, others) * ~empty[:, None]
        return {"centre": centre, "others": others @ centre, "spread": spread, "contrast": contrast}

    margins, weights = margins_at(estimate), estimate.weights
    found = measures(margins[:2], weights)
    found["observed"] = found["misfit"] = np.full(margins.centre.shape, np.nan)
    measured = np.ones(margins.centre.shape, bool)
    if allocation is not None:
        labels, memberships = allocation
        members = labels[:, None] == np.arange(len(clusters))
        measured = _means(table, ~np.isnan(table.values), members) != 0
        values = filled(family, table, [estimate], None)
        values = values if total is None else total * closed(values)
        # A centre is the mean of a transformed column, so it is set beside the rows' mean on that scale.
        transform = family.transform if isinstance(family, Elliptical) else None
        means = _means(table, transform.forward(values) if transform else values, members)
        found["observed"] = transform.backward(means) if transform else means
        # Where clusters overlap, the rows that one wins lie off its centre even if the model is right.
        if transform:
            miss = _means(table, transform.forward(values), memberships) - margins.location
            found["misfit"] = miss / np.sqrt(margins.variance)
        else:
            miss = _means(table, values, memberships) - found["centre"]
            found["misfit"] = miss / np.maximum(found["spread"], 1e-150)
    if len(draws) > 1:
        drawn = [measures(centres_and_spreads(draw), draw.weights) for draw in draws]
        for measure in _MEASURES:
            ends = np.quantile(
                [one[measure] for one in drawn], [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0
            )
            found |= {f"{measure}_lower": ends[0], f"{measure}_upper": ends[1]}
    for name in found:
        if not name.startswith(("contrast", "misfit")):
            found[name] = table._in_own_units(found[name])
    index = pd.MultiIndex.from_product([clusters, table.columns], names=["cluster", "column"])
    long = pd.DataFrame({name: values.ravel() for name, values in found.items()}, index)
    order = np.lexsort((-long["contrast"].abs(), np.repeat(np.arange(len(clusters)), len(table.columns))))
    described = {} if total is None else {k: clusters[k] for k in np.flatnonzero(~empty).tolist()}
    return Profiles(
        long.iloc[order],
        _ratios(margins, _of_others(weights * ~empty), measured, described, table.columns),
        pd.Series(weights, clusters, name="weight"),
        table.columns,
        None if table.scales else total,
        ci_prob if len(draws) > 1 else None,
        tuple(clusters[empty]),
        table.column_units if table.scales else {},
    )


def _total(table: Observations) -> float | None:
    """One total for all clusters, so that a larger centre is a larger share."""
    kind = kind_of(table)
    if not kind.has_parts:
        return None
    if kind.has_depth:
        return float(np.round(weighted_median(np.nansum(table.values, axis=1), table.counted)))
    return table.recipe.total or (table.recipe.usual_sum if table.scales else 100.0)


def _means(table: Observations, values: Array, memberships: Array) -> Array:
    """Each cluster's mean (K, n_columns) of the `values`, by `memberships` (n_rows, K). NaN if it has no row."""
    weights = memberships.T * assigned_weights(table)
    with np.errstate(invalid="ignore"):
        return closed(weights) @ values


def _ratios(
    margins: Margins, others: Array, measured: Array, clusters: dict[int, int | str], columns: tuple[str, ...]
) -> pd.DataFrame:
    rows = {}
    for k, cluster in clusters.items():
        i, j, contrast = best_ratio(margins, k, others[k], measured[k])
        if contrast > _TELLING:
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


def _simulated_margins(family: Family, params: Params, total: float) -> Margins:
    """For a family with no formula. The seed is fixed, so that the result depends on the parameters alone."""
    kind, found = kind_of(family), []
    for k in range(len(next(iter(params.values())))):
        labels, totals = np.zeros(PROFILE_ROWS, int), np.full(PROFILE_ROWS, total)
        rows = family.simulate(take(params, [k]), labels, np.random.default_rng(0), totals)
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
