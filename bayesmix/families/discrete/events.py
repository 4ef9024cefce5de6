"""Poisson and negative binomial components, for counts whose absolute size matters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import betainc, betaln, gammaln

from ...arrays import Array, Params
from ...data.observations import Observations
from ...errors import DataError, listing, positive
from ...numerics.flat import flatten
from ...parameters import Shapes
from ..base import Margins, Support
from ..interface import Evaluator
from . import event_kernels as kernels
from .family import LEAST_AT_A_START, Independent
from .lookups import Bundles
from .tails import tail_probability

# In the whole table: the events that a column's least mean stands for. It keeps every row's probability above zero,
# and costs the log-likelihood no more than this.
_FEWEST_EVENTS = 1e-4
_HALF_AN_EVENT = 0.5  # Jeffreys' prior on a mean
_MOST_VALUES, _REACH = 2000, 40  # at which a tail is summed, and how many sds and mean excesses they span
_NEARLY_POISSON = 1e-3  # the share by which a variance exceeds its mean


@dataclass(frozen=True, repr=False, kw_only=True)
class Events(Independent):
    """What the two families share."""

    kind = "events"
    log_density_kernel: ClassVar[Callable]

    mean_median: float | None = None
    mean_log_sd: float = 2.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None or name != "mean_median":
                positive(name, value)

    def _dispersions(self, params: Params) -> Array:
        return params.get("dispersion", np.zeros(params["mean"].shape))

    def check(self, table: Observations) -> None:
        never = ~(table.counted @ np.nan_to_num(table.values) > 0)
        if never.any():
            names = table._columns_of(never[None])
            raise DataError(
                f"{listing(names)} is zero in every row, which tells nothing. Leave it out.", exclude=names
            )

    def prepare(self, values: Array) -> Evaluator:
        slots, distinct = np.empty(values.T.shape, np.uint32), []
        for own, column in zip(slots, values.T):
            own[:], found = pd.factorize(column, use_na_sentinel=False)
            distinct.append(found if len(found) else np.zeros(1))
        n_slots, counts = np.array(list(map(len, distinct))), np.concatenate(distinct)
        places = np.argsort(counts)[: np.count_nonzero(~np.isnan(counts))].astype(np.uint32)
        columns, counts = np.arange(len(distinct), dtype=np.uint32).repeat(n_slots)[places], counts[places]
        bundles = Bundles.of(slots, n_slots)
        found = kernels.Slots(
            places, columns, counts, gammaln(counts + 1), int((counts == 0).sum()), n_slots.sum()
        )
        kernel = type(self).log_density_kernel
        return Evaluator(
            kernel, kernels.accumulate, flatten(*bundles, *found), len(values), True, bundles.least_tile
        )

    def kernel_options(
        self, reference: Params, n_components: int, n_columns: int, with_absent: bool
    ) -> Array:
        return np.array([_FEWEST_EVENTS / reference.get("n_rows", 1e6)], float)

    def guess(self, values: Array) -> Params:
        return self._pooled(values, np.ones(len(values)))

    def reference(self, table: Observations, n_rows: float) -> Params:
        return self._pooled(table.values, table.counted) | {"n_rows": np.array(n_rows)}

    def _pooled(self, values: Array, counted: Array) -> Params:
        """One component by its moments."""
        n_rows = np.maximum(counted @ ~np.isnan(values), 1e-300)
        events = counted @ np.nan_to_num(values)
        mean = np.where(events > 0, events, _HALF_AN_EVENT) / n_rows
        variance = counted @ np.nan_to_num(values - mean) ** 2 / n_rows
        pooled = {"mean": mean, "dispersion": np.maximum(variance / mean - 1, _NEARLY_POISSON) / mean}
        return {name: pooled[name][None] for name in self.parameters}

    def loosened(self, params: Params, reference: Params) -> Params:
        return params | {"mean": np.maximum(params["mean"], LEAST_AT_A_START * reference["mean"])}

    def is_at_bound(self, params: Params, reference: Params) -> bool:
        return bool(params["mean"].min() * reference["n_rows"] < 2 * _FEWEST_EVENTS)

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        rates = params["mean"][labels]
        if "dispersion" in params:
            dispersions = np.maximum(params["dispersion"], kernels.LEAST_DISPERSION)[labels]
            rates = rates * rng.gamma(1 / dispersions, dispersions)
        return rng.poisson(np.minimum(rates, 2.0**53))  # beyond which a float is no count

    def expected(self, params: Params, memberships: Array) -> Array:
        """The mean."""
        return memberships.T @ params["mean"]

    def embed(self, values: Array) -> Array:
        """Roots steady a count's variance."""
        roots = np.sqrt(values)
        return roots / np.maximum(roots.std(axis=0), 1e-300)

    def margins(self, params: Params, total: float) -> Margins:
        mean = params["mean"]
        variance = mean * (1 + mean * self._dispersions(params))
        return Margins(mean, np.sqrt(variance), mean, variance, np.ones(mean.shape))

    def tail_probability(self, values: Array, params: Params, k: int, support: Support) -> Array:
        # The error of a mean makes a new row's count a negative binomial, or a wider one.
        n_rows, dispersions = max(support.sizes[k], 1), self._dispersions(params)[k]
        means = params["mean"][k] + _HALF_AN_EVENT / n_rows
        sizes = 1 / (dispersions + (1 / means + dispersions) / n_rows)
        logs, masses = [], []
        for mean, size in zip(means, sizes):
            excess = 1 + mean / size
            sd = np.sqrt(mean * excess)
            low, high = np.sqrt([max(mean - _REACH * sd, 0), mean + _REACH * (sd + excess)])
            counts = np.unique(np.round(np.linspace(low, high, _MOST_VALUES) ** 2))
            # Each stands for the counts from itself to the next.
            at_least = np.append(1, betainc(counts[1:], size, mean / (mean + size)))
            logs.append(_log_probability(counts, mean, size))
            masses.append(np.maximum(-np.diff(at_least, append=0), 0))
        return tail_probability(_log_probability(values, means, sizes), logs, masses)


def _log_probability(counts: Array, mean: Array, size: Array) -> Array:
    """That of a negative binomial."""
    of_none = -size * np.log1p(mean / size)
    return of_none - counts * np.log1p(size / mean) - betaln(size, counts + 1) - np.log(size + counts)


@dataclass(frozen=True, repr=False, kw_only=True)
class Poisson(Events):
    """Components for counts of events, such as visits, which are independent and Poisson within each.

    The parameter is ``mean`` (n_components, n_columns). Unlike a Dirichlet-multinomial, it models the counts' size.

    Parameters
    ----------
    mean_median, mean_log_sd : float, optional
        In `sample`, each mean has a log-normal prior with this median, which by default is its column's mean, and this
        standard deviation in logs.
    """

    name = "poisson"
    dims = property(lambda self: {"mean": ("event",)})
    log_density_kernel, gradient_kernel = kernels.poisson_log_density, kernels.poisson_gradient
    maximise_kernel = kernels.poisson_maximise

    def statistic_shapes(self, n_columns: int) -> Shapes:
        return dict.fromkeys(("rows", "events"), (n_columns,))


@dataclass(frozen=True, repr=False, kw_only=True)
class NegativeBinomial(Events):
    """Components for counts of events that vary more than a Poisson's do. The columns are independent within each.

    The parameters are ``mean`` and ``dispersion``, both (n_components, n_columns). A count's variance is
    mean + dispersion * mean ** 2, so the dispersion is one over R's ``size`` and PyMC's ``alpha``, and 0 is a Poisson.

    Parameters
    ----------
    mean_median, mean_log_sd : float, optional
        As for `Poisson`.
    dispersion_median, dispersion_log_sd : float
        The same for the dispersions.
    """

    name = "negative_binomial"
    dims = property(lambda self: {"mean": ("event",), "dispersion": ("event",)})
    log_density_kernel = kernels.negative_binomial_log_density
    gradient_kernel, maximise_kernel = kernels.negative_binomial_gradient, kernels.negative_binomial_maximise

    dispersion_median: float = 0.1
    dispersion_log_sd: float = 2.5

    def statistic_shapes(self, n_columns: int) -> Shapes:
        return dict.fromkeys(("rows", "events", "score"), (n_columns,))

    def remarks(self, params: Params) -> list[str]:
        if not (params["mean"] * params["dispersion"] < _NEARLY_POISSON).any():
            return []
        return ["A dispersion near 0 says that those counts vary no more than a Poisson's."]
