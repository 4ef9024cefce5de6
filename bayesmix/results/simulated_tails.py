"""Tail probabilities by simulation, for a family that has no formula for them.

A row's surprise is minus its log density. It is set against that of simulated rows with the same total and
gaps, through a gamma curve with their first three moments, which reaches beyond the last of them.
"""

from functools import cached_property

import numpy as np
import scipy  # its statistics are slow to import, and load on first use

from ..arrays import Array, Params
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..effort import TAIL_CELLS, TAIL_REPLICATES, TOTALS_TO_AN_OCTAVE
from ..families.base import Family
from ..families.outlying import patterns
from ..model.mixture import Mixture
from ..parameters import take
from .refitting import Components, refitted

_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 300_000, 500, 5000  # in one simulated table
_MOST_REFITTED_ROWS = 20_000  # beyond which the estimates' error is left out


def surprise(family: Family, values: Array, params: Params) -> Array:
    """Minus the log density (n_rows,) under one component, of rows that are all complete or all incomplete."""
    if not np.isnan(values).any():
        return -family.log_density(family.prepare(values), params)[0]
    gaps = family.gaps(values, np.full(values.shape, np.nan), np.nan_to_num(values, nan=np.nanmedian(values)))
    return -gaps.evaluate(params)[0][0]


class SimulatedTails:
    """The simulations for one fit. Each has its own seed, so a row's result does not depend on the others."""

    def __init__(self, model: Mixture, table: Observations, components: Components, seed: int) -> None:
        self.model, self.family, self.table = model, model.family, table
        self.components, self.seed = components, seed
        self.n_draws = int(np.clip(_CELLS // len(table.columns), _FEWEST_DRAWS, _MOST_DRAWS))
        self.known: dict[tuple[int, int, bytes], Array] = {}

    def tail(self, values: Array, params: Params, number: int) -> Array:
        """The tail probabilities (n_rows,) in the fit's component `number`, here estimated by `params`."""
        k = self.components.numbers.tolist().index(number)
        shift, stretch = self._error[k]
        tail = np.ones(len(values))
        for columns, rows in patterns(values):
            if columns.any():
                mean, sd, skewness = self._moments_at(k, values[rows].sum(axis=1), columns)
                scores = (surprise(self.family, values[rows], params) - mean) / sd
                tail[rows] = scipy.stats.pearson3.sf((scores - shift) / stretch, np.maximum(skewness, 0))
        return tail

    def _moments_at(self, k: int, totals: Array, columns: Array) -> Array:
        """The moments (3, n_rows). For counts they are interpolated along a fixed ladder of totals."""
        if not kind_of(self.family).has_depth:
            return self._moments(k, 1, columns)[:, None]
        steps = TOTALS_TO_AN_OCTAVE * np.log2(totals)
        rungs = np.unique(np.round(2 ** (np.append(np.floor(steps), np.ceil(steps)) / TOTALS_TO_AN_OCTAVE)))
        moments = np.array([self._moments(k, int(total), columns) for total in rungs])
        return np.array([np.interp(np.log(totals), np.log(rungs), moment) for moment in moments.T])

    def _moments(self, k: int, total: int, columns: Array) -> Array:
        key = (k, total, columns.tobytes())
        if key not in self.known:
            params, rng = take(self.components.params, [k]), np.random.default_rng([self.seed, k, total])
            rows = self._drawn(params, np.full(self.n_draws, float(total)), rng)
            found = surprise(self.family, np.where(columns, rows, np.nan), params)
            if np.ptp(found) > 1e-9:
                self.known[key] = np.array([found.mean(), found.std(), scipy.stats.skew(found)])
            else:  # the component gives one row only
                self.known[key] = np.array([found.mean(), 1.0, 0.0])
        return self.known[key]

    def _drawn(self, params: Params, totals: Array, rng: np.random.Generator) -> Array:
        return np.asarray(self.family.simulate(params, np.zeros(len(totals), int), rng, totals), float)

    @cached_property
    def _error(self) -> Array:
        """How far the estimates' error shifts and stretches a new row's standard score, (K, 2).

        It is a parametric bootstrap: the fit stands for the truth, and a refit to its rows for the fit.
        """
        truth, rng = self.components, np.random.default_rng(self.seed)
        sizes = np.maximum(truth.support.sizes.round(), 1)
        if sizes.sum() > _MOST_REFITTED_ROWS:
            return np.tile([0.0, 1.0], (len(sizes), 1))
        labels = np.repeat(np.arange(len(sizes)), sizes.astype(int))
        totals = np.nansum(self.table.values, axis=1)[self.table._typical_rows()]
        typical = np.full(self.n_draws // 4, np.median(totals).round())
        scores: list[list[Array]] = [[] for _ in sizes]
        n_cells = (len(labels) + 2 * len(sizes) * len(typical)) * len(self.table.columns)
        for _ in range(np.clip(TAIL_CELLS // n_cells, *TAIL_REPLICATES)):
            values = self.family.simulate(truth.params, labels, rng, rng.choice(totals, len(labels)))
            table = Observations(values)._with(kind=self.family.kind)
            estimate = refitted(self.model, table, np.eye(len(sizes))[labels], truth)
            for k, found in enumerate(scores):
                component = take(estimate.params, [k])
                expected = surprise(self.family, self._drawn(component, typical, rng), component)
                new = surprise(self.family, self._drawn(take(truth.params, [k]), typical, rng), component)
                found.append((new - expected.mean()) / (expected.std() or 1))
        return np.array([[np.mean(found), max(np.std(found), 1)] for found in scores])
