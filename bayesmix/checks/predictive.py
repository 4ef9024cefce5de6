"""Whether tables simulated from a posterior look like the observed one."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Array, Seed, quantiles_of, ranked
from ..data.kinds import Group, Kind, kind_named
from ..data.order import Links
from ..display import Printable, Section
from ..draws.batches import drawn_labels
from ..draws.tree import fitted_draws, simulated_tables
from ..errors import DataError
from ..families.protocols import Amalgamates
from ..interrupts import interruptible
from ..model.blocks import Block
from ..model.estimate import Estimate
from ..parameters import take
from ..results.base import Fit
from ..results.imputing import filled
from . import predictive_words as say
from .associations import Associations
from .serial import serial_correlations, within_clusters

if TYPE_CHECKING:
    import xarray as xr

    from ..results.posterior import PosteriorFit

_LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
_MOST_COLUMNS, _LEAST_TABLES = 30, 100
# The p-value at which a check fails. More fails good models, and less needs more simulated tables.
_SURPRISING = 0.01
_PATHS = 20  # of labels, over which the observed table's statistic within the clusters is averaged

type Labelled = tuple[Array, Array | None]  # a table's values, and any paths of labels (n_paths, n_rows)


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Printable):
    """The observed table against tables simulated from the posterior.

    A p-value is the share of simulated tables that stray from the rest as far as the observed one does.

    Attributes
    ----------
    table : DataFrame
        A row for each part, with the p-value of its 5, 25, 50, 75 and 95% quantiles, or of its levels' shares.
    quantiles, shares, correlations : DataFrame
        Each observed quantile, each level's share, and the rank correlation of each pair of parts that are numbers,
        beside the simulated tables' median and 95% interval.
    associations : DataFrame or None
        The same for each pair of columns that the model takes as independent within a cluster, the most surprising
        first. It is Cramer's V within the clusters, or its like for numbers. Each ``p_value`` allows for all the pairs.
    p_parts, p_correlations : float
        The p-values of all parts together, and of all correlations together.
    serial : DataFrame or None
        For ordered rows, each part's rank correlation with its value in the row before, likewise.
    serial_within : DataFrame or None
        The same within the clusters: of each row's departure from its cluster's mean with that of the rows just before.
    drift : DataFrame or None
        How steeply each part rises or falls within the runs of one cluster, as a standard score, likewise.
    p_serial, p_serial_within : float
        The p-values of all of `serial`, and of `serial_within` with `drift`; or 1 if the rows have no order.
    scale : str
        What was summarised: centred log-ratios of compositions, root shares of counts, or plain values.
    """

    table: pd.DataFrame
    quantiles: pd.DataFrame
    correlations: pd.DataFrame
    p_parts: float
    p_correlations: float
    scale: str
    family: str
    of_prior: bool = False
    serial: pd.DataFrame | None = None
    p_serial: float = 1.0
    serial_within: pd.DataFrame | None = None
    drift: pd.DataFrame | None = None
    p_serial_within: float = 1.0
    shares: pd.DataFrame | None = None
    associations: pd.DataFrame | None = None

    @property
    def p_associations(self) -> float:
        """The p-value of the most surprising of the `associations`, or 1 if there are none."""
        return 1.0 if self.associations is None else float(self.associations["p_value"].min())

    @property
    def associated_pairs(self) -> list[tuple[str, str]]:
        """The pairs of columns that are still associated within a cluster, at the 1% level."""
        found = self.associations
        return [] if found is None else found.index[found["p_value"] <= _SURPRISING].tolist()

    @property
    def wildness(self) -> float:
        """How many times as wide as the observed 5 to 95% range the simulated tables reach, in the typical column."""
        if self.quantiles.empty:  # a level's share has a bounded range
            return 1.0
        low, high = (self.quantiles.xs(level, level=1) for level in (_LEVELS[0], _LEVELS[-1]))
        return float(((high["upper"] - low["lower"]) / (high["observed"] - low["observed"])).median())

    @property
    def _uncovered(self) -> list[str]:
        """The columns that have a quantile beyond nearly all of the simulated tables'."""
        return list(self.table.index[self.table["p_value"] <= _SURPRISING])

    @property
    def ok(self) -> bool:
        """Whether no check is failed at the 1% level."""
        p_values = self.p_parts, self.p_correlations, self.p_associations, self.p_serial, self.p_serial_within
        return min(p_values) > _SURPRISING

    @property
    def verdict(self) -> str:
        """The finding, in plain words."""
        if self.of_prior:
            wildness = None if self.quantiles.empty else self.wildness
            return say.on_the_prior(self.p_parts > _SURPRISING, self._uncovered, wildness, self.scale)
        if self.ok:
            return say.on_a_pass(
                not self.correlations.empty, self.serial is not None, self.associations is not None
            )
        words = [say.on_associations(self.associated_pairs)] if self.associated_pairs else []
        if self.p_parts <= _SURPRISING:
            words.append(say.on_columns(self._uncovered))
        if self.p_correlations <= _SURPRISING:
            words += say.on_correlations(self.correlations, self.scale, self.family)
        if self.serial is not None and self.p_serial <= _SURPRISING:
            words.append(say.on_neighbours(self.serial))
        if self.serial_within is not None and self.drift is not None and self.p_serial_within <= _SURPRISING:
            words += say.on_runs(self.serial_within, self.drift)
        return " ".join(words)

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        parts: list[Section] = [self.verdict, self.table]
        if len(self.correlations):
            miss = abs(self.correlations["observed"] - self.correlations["median"]).to_numpy()
            parts += ["The correlations that are missed most:", self.correlations.iloc[np.argsort(-miss)[:5]]]
        if self.associations is not None:
            parts += ["The pairs that are most associated within the clusters:", self.associations.head(10)]
        if self.serial is not None:
            parts += ["Each part's correlation with the row before:", self.serial]
        if self.serial_within is not None:
            parts += ["Its correlation with the rows just before, within the clusters:", self.serial_within]
        if self.drift is not None:
            parts += ["Its drift within the runs of one cluster:", self.drift]
        return parts


@interruptible
def predictive_check(
    posterior: "PosteriorFit | xr.DataTree", *, draws: int = 400, random_seed: Seed = None
) -> PredictiveCheck:
    """Check each part's distribution, and the correlations between log-ratios, against the posterior.

    It names the pairs of columns that the model takes as independent within a cluster, and that are not. For ordered
    rows it checks the serial correlation too, in all and within the clusters.

    Parameters
    ----------
    posterior : PosteriorFit, or the result of `prior_predictive`
        Of more than 30 columns of numbers, the 30 that vary most are checked.
    draws : int
        The number of simulated tables, at least 100.
    random_seed : int or Generator, optional
        The fit's own by default.

    Returns
    -------
    PredictiveCheck
    """
    if not isinstance(posterior, Fit) and "prior_predictive" in getattr(posterior, "children", ()):
        return _of_the_prior(posterior)
    if not isinstance(posterior, Fit) or not hasattr(posterior, "idata") or draws < _LEAST_TABLES:
        raise DataError(
            f"predictive_check needs the result of sample or prior_predictive, and at least {_LEAST_TABLES} draws."
        )
    # Gaps are drawn from the posterior, and a weighted row is repeated, so that like is set beside like.
    family, table, rows = posterior.model.family, posterior.table, posterior.table._typical_rows()
    if table.recipe.weighting == "frequencies":  # each copy has its own gaps, and its own simulated values
        table, rows = table.take(rows), np.arange(len(rows))
    rng, model = posterior._rng(random_seed), posterior.model
    drawn, few = (fitted_draws(model, table, posterior._thinned(n)["posterior"]) for n in (draws, _PATHS))
    completed = filled(family, table, [Estimate.of(family, take(few, 0))], posterior._rng(random_seed))
    levels = {name: own.names for name, own in table.recipe.levels.items()}
    groups = [(str(member.family.kind), member.columns) for member in family._members(table.columns)]
    observed, columns = completed[rows], _Columns(table.columns, groups, levels)
    kept, associations = columns.checked(observed), columns.associations()
    names = np.array(table.columns)[kept]
    if isinstance(family, Amalgamates) and len(kept) < len(table.columns):
        drawn |= family.amalgamated(drawn, kept)
        observed = np.column_stack([observed[:, kept], np.delete(observed, kept, axis=1).sum(axis=1)])
        kept = np.arange(len(kept))
    found = simulated_tables(model, table, drawn, rng)
    simulated = ((values[rows], labels[None, rows]) for values, labels in found)
    labels, links = None, None if table.positions is None else table.take(rows)._links
    if links or associations:
        # Drawn labels stand to the rows as a simulated table's own do, where the likeliest would flatter the clusters.
        labels = drawn_labels(Block(family, table._with(values=completed, limits=None)), few, rng)[:, rows]
    return _checked((observed, labels), simulated, kept, names, columns, family.name, links, associations)


def _of_the_prior(tree: "xr.DataTree") -> PredictiveCheck:
    """On the rows that have no gap."""
    rows, tables = tree["observed_data/x"], np.concatenate(np.asarray(tree["prior_predictive/x"]))
    complete = ~np.isnan(np.asarray(rows)).any(axis=1)
    if len(tables) < _LEAST_TABLES or complete.sum() < 3:
        raise DataError(
            f"A check of the prior needs {_LEAST_TABLES} draws, and three rows with no gap. Ask prior_predictive for "
            "more draws, or give it an imputed table."
        )
    names = np.asarray(rows.coords[str(list(rows.dims)[1])]).astype(str)
    groups = (
        json.loads(tree.attrs["groups"]) if "groups" in tree.attrs else [(tree.attrs["kind"], tuple(names))]
    )
    columns = _Columns(tuple(names.tolist()), groups, json.loads(tree.attrs.get("levels", "{}")))
    observed, simulated = np.asarray(rows)[complete], ((one[complete], None) for one in tables)
    kept = columns.checked(observed)
    check = _checked((observed, None), simulated, kept, names[kept], columns, tree.attrs["family"])
    return replace(check, of_prior=True)


@dataclass(frozen=True)
class _Columns:
    """A table's columns: their `names`, the kind and the names of each member's, and the names of any `levels`."""

    names: tuple[str, ...]
    groups: Sequence[Group]
    levels: Mapping[str, Sequence[str]]

    @cached_property
    def _placed(self) -> list[tuple[Kind, list[int]]]:
        places = {name: j for j, name in enumerate(self.names)}
        return [(kind_named(kind), [places[name] for name in names]) for kind, names in self.groups]

    @cached_property
    def n_levels(self) -> Array:
        """Of each column, and 0 for numbers."""
        return np.array([len(self.levels.get(name, ())) for name in self.names])

    @property
    def scale(self) -> str:
        """What a sentence calls one of the embedded values."""
        return self._placed[0][0].embedded_noun if len(self.groups) == 1 else "value"

    def embedded(self, values: Array) -> Array:
        """The rows with each kind on its own scale."""
        if len(self.groups) == 1:
            return self._placed[0][0].embed(values)
        points = np.empty(values.shape)
        for kind, at in self._placed:
            points[:, at] = kind.embed(values[:, at])
        return points

    def checked(self, values: Array) -> Array:
        """The positions of the columns that are checked: all with levels, and the numbers that vary most."""
        by_spread = np.argsort(-self.embedded(values).std(axis=0))
        numbers = by_spread[self.n_levels[by_spread] == 0][:_MOST_COLUMNS]
        return np.union1d(numbers, np.flatnonzero(self.n_levels))

    def associations(self) -> Associations | None:
        """Those between the members, and between the columns of an independent kind."""
        blocks = np.arange(len(self.names))
        for kind, at in self._placed:
            if not kind.is_independent:
                blocks[at] = at[0]
        return (Associations(blocks, self.n_levels) or None) if np.ptp(blocks) else None


def _checked(
    observed: Labelled,
    simulated: Iterable[Labelled],
    kept: Array,
    names: Array,
    columns: _Columns,
    family: str,
    links: Links | None = None,
    associations: Associations | None = None,
) -> PredictiveCheck:
    """The check of the columns at the `kept` positions, which have these `names`."""
    n_levels = np.array([len(columns.levels.get(name, ())) for name in names])
    is_number, starts = n_levels == 0, (n_levels.cumsum() - n_levels)[n_levels > 0]
    first, second = np.triu_indices(is_number.sum(), 1)
    quantiles, shares, correlations, serial, within, strengths = [], [], [], [], [], []
    for values, paths in chain([observed], simulated):
        embedded = columns.embedded(values)
        points, ranked_here = embedded[:, kept], is_number | bool(links)
        quantiles.append(quantiles_of(points[:, is_number], _LEVELS).T)
        levels = (points[:, ~is_number] + starts).astype(int).ravel()
        shares.append(np.bincount(levels, minlength=n_levels.sum()) / len(points))
        ranks = ranked(np.ascontiguousarray(points.T[ranked_here]))[1].T / 2 + 1
        with np.errstate(all="ignore"):  # a rare taxon may be absent throughout
            of_numbers = np.corrcoef(ranks.T[is_number[ranked_here]])[first, second] if len(first) else first
            correlations.append(np.nan_to_num(of_numbers))
            if links and paths is not None:
                serial.append(np.nan_to_num(serial_correlations(ranks, links)))
                by_path = [within_clusters(ranks, labels, links) for labels in paths]
                within.append(np.nan_to_num(by_path).mean(axis=0))
        if associations and paths is not None:
            strengths.append(associations.strengths(embedded, paths))
    by_part, by_pair = np.empty((len(quantiles), len(names))), _strays(np.array(correlations))
    by_part[:, is_number] = _strays(np.array(quantiles)).max(axis=2)
    by_part[:, ~is_number] = np.maximum.reduceat(_strays(np.array(shares)), starts, axis=1)
    numbers, each_level = (
        names[is_number],
        [(name, level) for name in names for level in columns.levels.get(name, ())],
    )
    check = PredictiveCheck(
        pd.DataFrame({"p_value": _p_value(by_part)}, pd.Index(names, name="part")),
        _bands(np.reshape(quantiles, (len(quantiles), -1)), pd.MultiIndex.from_product([numbers, _LEVELS])),
        _bands(np.array(correlations), pd.MultiIndex.from_arrays([numbers[first], numbers[second]])),
        float(_p_value(by_part.max(axis=1))),
        float(_p_value((by_pair**2).sum(axis=1))),
        columns.scale,
        family,
        shares=_bands(np.array(shares), pd.MultiIndex.from_tuples(each_level)) if each_level else None,
    )
    if associations:
        check = replace(
            check, associations=_by_surprise(np.array(strengths), associations.names(columns.names))
        )
    if not links:
        return check
    return replace(
        check,
        serial=_bands(np.array(serial), check.table.index),
        p_serial=float(_p_value((_strays(np.array(serial)) ** 2).sum(axis=1))),
        serial_within=_bands(np.array(within)[:, 0], check.table.index),
        drift=_bands(np.array(within)[:, 1], check.table.index),
        p_serial_within=float(_p_value(_strays(np.array(within)).max(axis=(1, 2)))),
    )


def _by_surprise(strengths: Array, names: list[Array]) -> pd.DataFrame:
    """Each pair's p-value is the share of tables in which any pair lies as far out in its own upper tail."""
    # Standard deviations would favour the pairs with few or rare levels, whose tails are longer.
    beyond = strengths - np.quantile(strengths, 0.9, axis=0)
    excess = beyond / np.maximum(beyond.clip(0).mean(axis=0), 1e-9)
    table = _bands(strengths, pd.MultiIndex.from_arrays(names))
    table["p_value"] = (excess.max(axis=1)[:, None] >= excess[0]).mean(axis=0)
    return table.iloc[np.lexsort((table["median"] - table["observed"], table["p_value"]))]


def _strays(statistics: Array) -> Array:
    """How far each table's statistics are from those of all the tables, in standard deviations."""
    return abs(statistics - statistics.mean(axis=0)) / np.maximum(
        statistics.std(axis=0), 1e-9 * abs(statistics).max(initial=1e-290)
    )


def _p_value(discrepancy: Array) -> Array:
    """The observed table is the first."""
    return (discrepancy >= discrepancy[0]).mean(axis=0)


def _bands(statistics: Array, index: pd.Index) -> pd.DataFrame:
    median, lower, upper = np.quantile(statistics[1:], [0.5, 0.025, 0.975], axis=0)
    table = pd.DataFrame({"observed": statistics[0], "median": median, "lower": lower, "upper": upper}, index)
    return table.assign(inside=table["observed"].between(table["lower"] - 1e-12, table["upper"] + 1e-12))
