"""What sets each cluster apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from ..arrays import Array, Params
from ..blocks import Block, family_part
from ..data.compositions import closed, clr
from ..data.observations import Observations
from ..display import Printable, Section
from ..errors import whole_number
from ..families.base import Family, Margins
from ..families.margins import DEEPEST, HALF_READ
from ..parameters import take
from .imputing import filled

_SIMULATED_ROWS = 4000
_TELLING = 0.5  # standard deviations: Cohen's medium effect, the least that a sentence mentions
_VISIBLE = 0.2  # and his small one
_MEASURES = ("centre", "spread", "contrast")


@dataclass(frozen=True, eq=False, repr=False)
class Profiles(Printable):
    """Each cluster's centre and spread in each column, and the columns that set it apart.

    Attributes
    ----------
    table : DataFrame
        A row for each cluster and column, with each cluster's strongest marker first. ``centre`` and
        ``spread`` are in the table's units, and ``others`` is the centre of the other clusters together.
        ``observed`` is the mean of the cluster's rows, which is far from the centre if the model is poor.
        ``contrast`` is the distance from those, in standard deviations; for parts and counts, of the log
        ratio to the typical part. A posterior adds intervals, such as ``centre_lower`` and ``centre_upper``.
    weights : Series of shape (n_components,)
    columns : tuple of str
    total : float or None
        For counts, the row total at which the centres and spreads hold: the median.
    ci_prob : float or None
        The probability inside the intervals, if there are any.
    empty : tuple of str
        The clusters that hold no row. Their contrasts are zero, and they are not among the others.
    """

    table: pd.DataFrame
    weights: pd.Series
    columns: tuple[str, ...]
    total: float | None
    ci_prob: float | None
    empty: tuple[str, ...]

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
        for _, own in self.table.drop(list(self.empty), level="cluster").groupby("cluster", sort=False):
            chosen += [own[own["contrast"] >= 0].head(most), own[own["contrast"] < 0].head(most)]
        return pd.concat(chosen)

    def leading(self, most: int = 20) -> list[str]:
        """Up to `most` columns, taken from the clusters' markers in turn, and grouped by where they are high."""
        markers = self.markers(most)
        ranks = markers.groupby(["cluster", markers["contrast"] < 0]).cumcount()
        ranks = ranks.iloc[np.lexsort((-markers["contrast"], ranks, markers["contrast"].abs() < _TELLING))]
        chosen = self.contrasts.loc[ranks.index.unique("column")[: whole_number("most", most)]]
        order = np.lexsort((-chosen.to_numpy().max(axis=1), chosen.to_numpy().argmax(axis=1)))
        return chosen.index[order].tolist()

    def amount(self, value: float) -> str:
        """A centre or a spread in three digits. A count is given as its share."""
        if self.total is None:
            return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
        share = 100 * value / self.total
        return f"{share:.0f}%" if share >= 9.95 else f"{share:.1f}%"

    def describe(self, cluster: str) -> str:
        """What marks out one cluster, by its name in `weights`, as words that follow "It is"."""
        if cluster in self.empty:
            return "empty"
        if len(self.weights) - len(self.empty) == 1:
            return "the only cluster"
        own = self.table.loc[cluster]
        telling = own["contrast"].abs() > _TELLING
        # A ratio can move while the amounts that the sentence quotes do not.
        quoted = np.sign(own["contrast"]) * (own["centre"] - own["others"])
        telling &= quoted > _VISIBLE * np.minimum(own["spread"], own["centre"].abs())
        if self.ci_prob is not None:
            telling &= own["contrast_lower"] * own["contrast_upper"] > 0
        own, phrases = own[telling], []
        highest = own.index[own["contrast"] > 0][:1]  # what a cluster has says more than what it lacks
        shown = own.loc[highest.append(own.index.drop(highest))[:3]]
        for word, rows in shown.groupby(np.where(shown["contrast"] > 0, "high", "low"), sort=False):
            marks = [
                f"{name} ({self.amount(row['centre'])} against {self.amount(row['others'])})"
                for name, row in rows.iterrows()
            ]
            phrases.append(f"{word} in {' and '.join(marks)}")
        return "; ".join(phrases) or "set apart by no single column"

    @property
    def sentences(self) -> list[str]:
        """One for each cluster."""
        return [
            f"Cluster {name} ({weight:.0%}) is {self.describe(str(name))}."
            for name, weight in self.weights.items()
        ]

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        note = "The leading markers. A contrast is the distance from the others, in standard deviations."
        if self.total is not None:
            note += f" Counts are for a row of {self.total:,.0f}."
        if self.ci_prob is not None:
            note += f" Intervals hold {100 * self.ci_prob:g}%."
        shown = self.markers(2).drop(columns=["observed", "spread_lower", "spread_upper"], errors="ignore")
        return [*self.sentences, note, shown]


def profiles_of(
    family: Family,
    table: Observations,
    names: list[str],
    empty: Array,
    estimate: Params,
    draws: Sequence[Params],
    ci_prob: float,
) -> Profiles:
    """The profiles at an `estimate`, with intervals if there are several `draws`."""
    typical = table.take(table._typical_rows(5000))
    total = float(np.median(np.nansum(typical.values, axis=1)).round())
    units, observed = _units_and_means(family, typical, estimate, total)
    weights = estimate["weights"]

    def measures(own: Params) -> Array:
        params = family_part(own)
        margins = family.margins(params, total) or _simulated_margins(family, params, total)
        contrasts = _contrasts(margins, own["weights"] * ~empty, by_ratio=family.kind != "continuous")
        return np.array([margins.centre * units, margins.spread * units, contrasts * ~empty[:, None]])

    found = dict(zip(_MEASURES, measures(estimate)))
    found = {"centre": found["centre"], "others": _of_others(weights * ~empty) @ found["centre"]} | found
    found["observed"] = observed
    if len(draws) > 1:
        ends = np.quantile([measures(own) for own in draws], [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
        for measure, lower, upper in zip(_MEASURES, *ends):
            found |= {f"{measure}_lower": lower, f"{measure}_upper": upper}
    index = pd.MultiIndex.from_product([names, table.columns], names=["cluster", "column"])
    long = pd.DataFrame({name: values.ravel() for name, values in found.items()}, index)
    order = np.lexsort((-long["contrast"].abs(), np.repeat(np.arange(len(names)), len(table.columns))))
    return Profiles(
        long.iloc[order],
        pd.Series(weights, pd.Index(names, name="cluster"), name="weight"),
        table.columns,
        total if family.kind == "counts" else None,
        ci_prob if len(draws) > 1 else None,
        tuple(compress(names, empty)),
    )


def _units_and_means(
    family: Family, table: Observations, estimate: Params, total: float
) -> tuple[Array, Array]:
    """What turns each component's shares into the table's units (K, 1), and its rows' means (K, n_columns)."""
    memberships = closed(Block(family, table).e_step(estimate)[0] + 1e-12)
    values = filled(family, table, [estimate], None)
    if family.kind == "continuous":
        return np.ones((1, 1)), memberships @ values
    units = np.array([[total]])
    if family.kind == "compositional":  # parts need not be closed, so a cluster has its own rows' usual total
        units = np.exp(memberships @ np.log(values.sum(axis=1, keepdims=True)))
    return units, units * (memberships @ closed(values))


def _of_others(weights: Array) -> Array:
    """For each component, the others' shares of the remaining weight, (K, K). One alone is its own other."""
    own = np.eye(len(weights))
    return closed((1 - own) * weights + 1e-300 * own)


def _contrasts(margins: Margins, weights: Array, by_ratio: bool) -> Array:
    """Each component's standardised distance from the mixture of the others, (K, n_columns)."""
    result = np.empty(margins.location.shape)
    for k, others in enumerate(_of_others(weights)):
        differences = margins.location[k] - margins.location
        if by_ratio:
            # Closure moves every part alike, so that is measured by the median part and taken off. A mean,
            # as in centred log-ratios, would pass a share of one part's change on to all the rest.
            shared = np.minimum(margins.presence[k], margins.presence) + 1e-12
            differences -= shared * _weighted_median(differences, shared)
        mean = others @ differences
        of_others = others @ (margins.variance + (differences - mean) ** 2)
        result[k] = mean / np.sqrt(np.maximum((margins.variance[k] + of_others) / 2, 1e-300))
    return result


def _weighted_median(values: Array, weights: Array) -> Array:
    """Along the rows, and midway where it is not unique, (n_rows, 1)."""
    ends = [
        np.quantile(sign * values, 0.5, axis=1, weights=weights, method="inverted_cdf", keepdims=True)
        for sign in (1, -1)
    ]
    return (ends[0] - ends[1]) / 2


def _simulated_margins(family: Family, params: Params, total: float) -> Margins:
    """For a family with no formula. The seed is fixed, so that the result depends on the parameters alone."""
    found = []
    for k in range(len(next(iter(params.values())))):
        labels, totals = np.zeros(_SIMULATED_ROWS, int), np.full(_SIMULATED_ROWS, total)
        rows = family.simulate(take(params, [k]), labels, np.random.default_rng(0), totals)
        compared, presence = rows, np.ones(rows.shape)
        if family.kind == "counts":
            reads = rows * min(DEEPEST / total, 1)
            compared, presence = np.log(reads + HALF_READ), reads / (reads + HALF_READ)
        elif family.kind == "compositional":
            compared = clr(rows)
        shown = rows if family.kind == "continuous" else closed(rows)
        found.append(
            [
                shown.mean(axis=0),
                shown.std(axis=0),
                compared.mean(axis=0),
                compared.var(axis=0),
                presence.mean(axis=0),
            ]
        )
    return Margins(*np.swapaxes(found, 0, 1))
