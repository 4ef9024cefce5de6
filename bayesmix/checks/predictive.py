"""Whether tables simulated from a posterior look like the observed one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Array, Seed, quantiles_of, ranked
from ..data.kinds import Kind, kind_named, kind_of
from ..data.order import Links
from ..display import Printable, Section
from ..draws.batches import drawn_labels
from ..draws.tree import fitted_draws, simulated_tables
from ..errors import DataError
from ..families.protocols import Amalgamates
from ..interrupts import interruptible
from ..model.blocks import Block
from ..results.base import Fit
from . import predictive_words as say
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
        A row for each part, with the p-value of its 5, 25, 50, 75 and 95% quantiles together.
    quantiles, correlations : DataFrame
        Each observed quantile, and the rank correlation of each pair of parts, beside the simulated
        tables' median and 95% interval.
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

    @property
    def wildness(self) -> float:
        """How many times as wide as the observed 5 to 95% range the simulated tables reach, in the typical column."""
        low, high = (self.quantiles.xs(level, level=1) for level in (_LEVELS[0], _LEVELS[-1]))
        return float(((high["upper"] - low["lower"]) / (high["observed"] - low["observed"])).median())

    @property
    def _uncovered(self) -> list[str]:
        """The columns that have a quantile beyond nearly all of the simulated tables'."""
        return list(self.table.index[self.table["p_value"] <= _SURPRISING])

    @property
    def ok(self) -> bool:
        """Whether no check is failed at the 1% level."""
        return min(self.p_parts, self.p_correlations, self.p_serial, self.p_serial_within) > _SURPRISING

    @property
    def verdict(self) -> str:
        """The finding, in plain words."""
        if self.of_prior:
            return say.on_the_prior(self.p_parts > _SURPRISING, self._uncovered, self.wildness, self.scale)
        if self.ok:
            return say.on_a_pass(in_sequence=self.serial is not None)
        words = []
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

    For ordered rows it checks the serial correlation too, in all and within the clusters.

    Parameters
    ----------
    posterior : PosteriorFit, or the result of `prior_predictive`
        Of more than 30 columns, the 30 that vary most are checked.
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
    in_own_units = replace(posterior, table=table).impute(draws=1, random_seed=random_seed)[0]
    observed = in_own_units.to_numpy()[rows] * table._factors  # the simulated parts share one unit
    kind, rng = kind_of(family), posterior._rng(random_seed)
    kept = _most_varied(kind.embed(observed))
    names = np.array(table.columns)[kept]
    drawn = fitted_draws(posterior.model, table, posterior._thinned(draws)["posterior"])
    if isinstance(family, Amalgamates) and len(kept) < len(table.columns):
        drawn |= family.amalgamated(drawn, kept)
        observed = np.column_stack([observed[:, kept], np.delete(observed, kept, axis=1).sum(axis=1)])
        kept = np.arange(len(kept))
    found = simulated_tables(posterior.model, table, drawn, rng)
    simulated = ((values[rows], labels[None, rows]) for values, labels in found)
    if table.positions is None:
        return _checked((observed, None), simulated, kept, names, kind, family.name)
    # Drawn labels stand to the rows as a simulated table's own do, where the likeliest would flatter the clusters.
    paths = fitted_draws(posterior.model, table, posterior._thinned(_PATHS)["posterior"])
    labels = drawn_labels(Block(family, table), paths, rng)[:, rows]
    links = table.take(rows)._links
    return _checked((observed, labels), simulated, kept, names, kind, family.name, links)


def _of_the_prior(tree: "xr.DataTree") -> PredictiveCheck:
    """On the rows that have no gap."""
    rows, tables = tree["observed_data/x"], np.concatenate(np.asarray(tree["prior_predictive/x"]))
    complete = ~np.isnan(np.asarray(rows)).any(axis=1)
    if len(tables) < _LEAST_TABLES or complete.sum() < 3:
        raise DataError(
            f"A check of the prior needs {_LEAST_TABLES} draws, and three rows with no gap. Ask prior_predictive for "
            "more draws, or give it an imputed table."
        )
    observed, kind = np.asarray(rows)[complete], kind_named(tree.attrs["kind"])
    kept, simulated = _most_varied(kind.embed(observed)), ((one[complete], None) for one in tables)
    names = np.asarray(rows.coords[str(list(rows.dims)[1])]).astype(str)[kept]
    check = _checked((observed, None), simulated, kept, names, kind, tree.attrs["family"])
    return replace(check, of_prior=True)


def _most_varied(points: Array) -> Array:
    """The positions of the columns that are checked."""
    return np.sort(np.argsort(-points.std(axis=0))[:_MOST_COLUMNS])


def _checked(
    observed: Labelled,
    simulated: Iterable[Labelled],
    kept: Array,
    names: Array,
    kind: Kind,
    family: str,
    links: Links | None = None,
) -> PredictiveCheck:
    """The check of the columns at the `kept` positions, which have these `names`."""
    first, second = np.triu_indices(len(kept), 1)
    quantiles, correlations, serial, within = [], [], [], []
    for values, paths in chain([observed], simulated):
        points = kind.embed(values)[:, kept]
        quantiles.append(quantiles_of(points, _LEVELS).T)
        ranks = ranked(np.ascontiguousarray(points.T))[1].T / 2 + 1
        with np.errstate(all="ignore"):  # a rare taxon may be absent throughout
            correlations.append(np.nan_to_num(np.atleast_2d(np.corrcoef(ranks.T))[first, second]))
            if links and paths is not None:
                serial.append(np.nan_to_num(serial_correlations(ranks, links)))
                by_path = [within_clusters(ranks, labels, links) for labels in paths]
                within.append(np.nan_to_num(by_path).mean(axis=0))
    by_part, by_pair = _strays(np.array(quantiles)).max(axis=2), _strays(np.array(correlations))
    check = PredictiveCheck(
        pd.DataFrame({"p_value": _p_value(by_part)}, pd.Index(names, name="part")),
        _bands(np.reshape(quantiles, (len(quantiles), -1)), pd.MultiIndex.from_product([names, _LEVELS])),
        _bands(np.array(correlations), pd.MultiIndex.from_arrays([names[first], names[second]])),
        float(_p_value(by_part.max(axis=1))),
        float(_p_value((by_pair**2).sum(axis=1))),
        kind.embedded_noun,
        family,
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
