"""What sets each cluster apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ..display import Printable, Section
from ..errors import DataError, listing, whole_number
from .answers import Answer, describe_answers, telling_answer

TELLING = 0.5  # standard deviations: Cohen's medium effect, the least that a sentence mentions
_DIGITS = range(3, 10)  # significant ones, of which the fewest that tell numbers apart are written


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
        A categorical column has a row for each level, such as ``smoker: yes``, whose centre is its probability.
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
    levels : dict
        For each of the `columns` that is a level, the name of its categorical column and its own.
    totals : dict
        In a mixed table, `total` is None, and this has the total of each column that is a part.
    """

    table: pd.DataFrame
    ratios: pd.DataFrame
    weights: pd.Series
    columns: tuple[str, ...]
    total: float | None
    ci_prob: float | None
    empty: tuple[int | str, ...]
    units: dict[str, str] = field(default_factory=dict)
    levels: dict[str, tuple[str, str]] = field(default_factory=dict)
    totals: dict[str, float] = field(default_factory=dict)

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

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each level's probability, of shape (n_levels, n_components), indexed by the column and the level."""
        index = pd.MultiIndex.from_arrays(
            np.reshape(list(self.levels.values()), (-1, 2)).T, names=["column", "level"]
        )
        return self.centres.loc[list(self.levels)].set_axis(index)

    @cached_property
    def _labels_by_column(self) -> dict[str, list[str]]:
        """The labels of each categorical column's levels, in their order."""
        labels: dict[str, list[str]] = {}
        for label, (column, _) in self.levels.items():
            labels.setdefault(column, []).append(label)
        return labels

    def markers(self, most: int = 3) -> pd.DataFrame:
        """The rows of `table` in which each cluster is highest, and then lowest: up to `most` of each."""
        chosen, most = [], whole_number("most", most)
        # The first of two levels only mirrors the second.
        mirrors = [labels[0] for labels in self._labels_by_column.values() if len(labels) == 2]
        table = self.table.drop(list(self.empty), level="cluster")
        for _, profile in table[~table.index.isin(mirrors, "column")].groupby("cluster", sort=False):
            chosen += [
                profile[profile["contrast"] >= 0].head(most),
                profile[profile["contrast"] < 0].head(most),
            ]
        return pd.concat(chosen) if chosen else self.table.iloc[:0]

    def leading(self, most: int = 20) -> list[str]:
        """Up to `most` columns, taken from the clusters' markers in turn, and grouped by where they are high."""
        markers = self.markers(most)
        ranks = markers.groupby(["cluster", markers["contrast"] < 0]).cumcount()
        ranks = ranks.iloc[np.lexsort((-markers["contrast"], ranks, markers["contrast"].abs() < TELLING))]
        chosen = self.contrasts.loc[ranks.index.unique("column")[: whole_number("most", most)]]
        order = np.lexsort((-chosen.to_numpy().max(axis=1), chosen.to_numpy().argmax(axis=1)))
        return chosen.index[order].tolist()

    def _leading_columns(self, most: int) -> list[str]:
        """The fitted columns of the `leading` ones, of which several may be levels of one."""
        return list(dict.fromkeys(self.levels.get(name, (name,))[0] for name in self.leading(most)))

    def _total_of(self, column: str | None) -> float | None:
        """What is 100% in a column, if it is given in per cent."""
        return 1.0 if column in self.levels else self.totals.get(column or "", self.total)

    def amount(self, value: float, digits: int = 3, column: str | None = None) -> str:
        """A centre or a spread of a `column`, in so many digits. A part, a count or a level is given in per cent."""
        if np.isnan(value):
            return ""
        if (total := self._total_of(column)) is None:
            return _in_digits(value, digits)
        share = 100 * value / total
        if column in self.levels:
            return f"{share:.{digits - 3}f}%"
        return f"{_in_digits(share, digits - (share < 1))}%"  # a leading zero takes the place of a digit

    def amounts(self, values: Sequence[float], column: str | None = None) -> list[str]:
        """Each one's `amount`, in enough digits to tell the largest from the least."""
        if column in self.levels:  # a probability is not known so closely
            return [self.amount(value, column=column) for value in values]
        return _told_apart(values, partial(self.amount, column=column))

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
            here, there = self.amounts([row["centre"], row["others"]], str(name))
            word = "high" if row["contrast"] > 0 else "low"
            unit = (
                f" {self.units[str(name)]}"
                if name in self.units
                else " of the total"
                if name in self.totals
                else unit
            )
            marks.setdefault(word, []).append(f"{name} ({here}{unit} against {there}{where})")
            unit = where = ""
        phrases = [f"{word} in {' and '.join(named)}" for word, named in marks.items()]
        phrases += describe_answers(self._telling_answers(cluster))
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
        rows = rows[(rows["contrast"].abs() > TELLING) & ~rows.index.isin(list(self.levels))]
        if self.ci_prob is not None:
            rows = rows[rows["contrast_lower"] * rows["contrast_upper"] > 0]
        highest = rows.index[rows["contrast"] > 0][:1]  # what a cluster has says more than what it lacks
        return rows.loc[highest.append(rows.index.drop(highest))[:3]]

    def _telling_answers(self, cluster: int | str) -> list[Answer]:
        """The answers that mark a cluster out, in the order of the columns."""
        rows, answers = self.table.loc[cluster], []
        measures = ["centre", "others", "contrast" if self.ci_prob is None else "contrast_lower"]
        by_label = dict(zip(rows.index, rows[measures].to_numpy()))
        for column, labels in self._labels_by_column.items():
            here, there, least_contrast = np.transpose([by_label[label] for label in labels])
            if (least_contrast > 0).any():
                answers.append(
                    telling_answer(column, [self.levels[label][1] for label in labels], here, there)
                )
        return [each for each in answers if each.contrast > TELLING]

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
        if self.levels:
            note += " A level's centre is its probability."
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
