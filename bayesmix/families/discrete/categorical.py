"""Categorical components: the latent class model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Array, Params
from ...data.compositions import closed
from ...data.levels import Levels
from ...data.observations import Observations
from ...errors import DataError, positive
from ...numerics.flat import flatten
from ...parameters import Declared, Parameter, Shapes, Simplexes
from ..base import Given, Margins, Support
from ..interface import Evaluator
from . import categorical_kernels as kernels
from .family import LEAST_AT_A_START, Independent
from .lookups import Bundles
from .tails import tail_probability

_HALF_A_ROW = 0.5  # Jeffreys' prior, which stands in for a level that no row has
_NEXT_TO_NEVER = 1e-6  # a run may stop on its way to a probability of 0


@dataclass(frozen=True, repr=False, kw_only=True)
class Categorical(Independent):
    """Components for columns of levels, which are independent within each: the latent class model.

    The parameter is ``probabilities`` (n_components, n_levels), with the levels of all the columns in turn. For
    `Mixture.simulate`, give it as a mapping from each column to an array or a DataFrame (n_components, its levels).

    Parameters
    ----------
    shrinkage : bool
        In the point methods, add one row that answers as the whole table does, with an equal part in each component. No
        probability is then 0, so one answer cannot veto a class for a new row. False gives plain maximum likelihood.
    concentration : float
        In `sample`, each column's probabilities have a symmetric Dirichlet prior with this concentration. 1 is uniform.
    """

    name = "categorical"
    kind = "categorical"
    maximise_kernel, gradient_kernel, log_prior_kernel = kernels.maximise, kernels.gradient, kernels.log_prior

    shrinkage: bool = True
    concentration: float = 1.0
    # Each column's, set by `bound_to`. They are the table's, so a fit's model equals the one that was given.
    _levels: Mapping[str, Levels] | None = field(default=None, compare=False, metadata={"saved": False})

    def __post_init__(self) -> None:
        positive("concentration", self.concentration)
        if not isinstance(self.shrinkage, bool | np.bool_):
            raise DataError(f"shrinkage must be True or False, not {self.shrinkage!r}.")

    def bound_to(self, table: Observations) -> "Categorical":
        levels = {name: table.recipe.levels[name] for name in table.columns}
        is_bound = list(levels.items()) == list((self._levels or {}).items())
        return self if is_bound else replace(self, _levels=levels)

    def _given(self, params: Mapping[str, Any]) -> Given:
        given = params.get("probabilities")
        if not isinstance(given, Mapping):
            if self._levels is None:
                raise DataError(
                    "Give 'probabilities' as a mapping from each column to an array or a DataFrame, with a row for "
                    "each component and a column for each level."
                )
            return Given(self, params, tuple(self._levels), dict(self._levels))
        frames = {str(name): pd.DataFrame(each) for name, each in given.items()}
        levels = {name: Levels(tuple(frame.columns.tolist())) for name, frame in frames.items()}
        joined = pd.concat([frame.reset_index(drop=True) for frame in frames.values()], axis=1).to_numpy(
            float
        )
        return Given(
            replace(self, _levels=levels), {**params, "probabilities": joined}, tuple(levels), levels
        )

    @cached_property
    def n_levels(self) -> Array:
        """The number of each column's levels, (n_columns,)."""
        return np.array([len(levels.values) for levels in (self._levels or {}).values()], int)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each column's levels lie among all the levels."""
        return [slice(*ends) for ends in pairwise([0, *self.n_levels.cumsum().tolist()])]

    @cached_property
    def parameters(self) -> Declared:
        return {"probabilities": Parameter(("level",), Simplexes(tuple(self.n_levels.tolist())))}

    def coords(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        return {"item": list(columns), "level": list(self.level_labels)}

    @cached_property
    def level_labels(self) -> dict[str, tuple[str, str]]:
        """The column and the name of each level, under a label such as ``smoker: yes``."""
        labels: dict[str, tuple[str, str]] = {}
        for column, levels in (self._levels or {}).items():
            for name in levels.names:
                label = f"{column}: {name}"
                labels[f"{label} ({len(labels)})" if label in labels else label] = column, name
        return labels

    def _shape(self, params: Params) -> tuple[int, int]:
        return len(params["probabilities"]), len(self.n_levels)

    def prepare(self, values: Array) -> Evaluator:
        n_levels = self.n_levels
        slots = np.empty(values.T.shape, np.min_scalar_type(n_levels.max()))
        np.fmin(values.T, n_levels[:, None], out=slots, casting="unsafe")  # a gap follows the last level
        has_gap = slots.max(axis=1, initial=0) == n_levels
        levels = [
            [*range(span.start, span.stop), *[-1] * gap] for span, gap in zip(self.spans, has_gap.tolist())
        ]
        bundles = Bundles.of(slots, n_levels + has_gap)
        rows = flatten(*bundles, np.concatenate(levels))
        return Evaluator(
            kernels.log_density, kernels.accumulate, rows, len(values), False, bundles.least_tile
        )

    def statistic_shapes(self, n_columns: int) -> Shapes:
        return {"answers": (int(self.n_levels.sum()),)}

    def kernel_options(
        self, reference: Params, n_components: int, n_columns: int, with_absent: bool
    ) -> Array:
        is_shrunk = self.shrinkage and reference
        answers = reference["probabilities"][0] if is_shrunk else np.zeros(self.n_levels.sum())
        # A whole row for each component would cost a small class more than it gains, and empty it.
        return flatten(self.n_levels, answers / n_components)

    def guess(self, values: Array) -> Params:
        return self._pooled(values, np.ones(len(values)))

    def reference(self, table: Observations, n_rows: float) -> Params:
        return table._once("pooled levels", lambda: self._pooled(table.values, table.counted))

    def _pooled(self, values: Array, counted: Array) -> Params:
        rows, anything = self.prepare(values), {"probabilities": np.ones((1, self.n_levels.sum()))}
        answers = self.statistics(rows, counted[None], anything)["answers"]
        return {"probabilities": self._closed(np.where(answers > 0, answers, _HALF_A_ROW))}

    def _closed(self, amounts: Array) -> Array:
        """Amounts (..., n_levels), scaled to sum to one in each column."""
        totals = np.add.reduceat(amounts, [span.start for span in self.spans], axis=-1)
        return amounts / totals.repeat(self.n_levels, axis=-1)

    def loosened(self, params: Params, reference: Params) -> Params:
        least = LEAST_AT_A_START * reference["probabilities"]
        return {"probabilities": self._closed(np.maximum(params["probabilities"], least))}

    def is_at_bound(self, params: Params, reference: Params) -> bool:
        return not self.shrinkage and bool(params["probabilities"].min() < _NEXT_TO_NEVER)

    def conformed(self, params: Params, weights: Array, reference: Params) -> Params:
        return {"probabilities": self._closed(np.maximum(params["probabilities"], kernels.LEAST_PROBABILITY))}

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        codes = np.zeros((len(self.spans), len(labels)))
        for own, span, chance in zip(codes, self.spans, rng.random(codes.shape)):
            for threshold in params["probabilities"][:, span].cumsum(axis=1).T[:-1]:
                own += chance > threshold[labels]
        return codes.T

    def expected(self, params: Params, memberships: Array) -> Array:
        """The likeliest level."""
        chances = memberships.T @ params["probabilities"]
        return np.column_stack([chances[:, span].argmax(axis=1) for span in self.spans])

    def indicators(self, values: Array) -> Array:
        """Whether each row has each level, (n_rows, n_levels), with NaN for a gap."""
        codes = values.repeat(self.n_levels, axis=1)
        return np.where(np.isnan(codes), np.nan, codes == np.concatenate(list(map(np.arange, self.n_levels))))

    @cached_property
    def telling(self) -> Array:
        """Mask (n_levels,) of all the levels but the first of a column with two, which only mirrors the second."""
        return np.concatenate([np.arange(n) >= (n == 2) for n in self.n_levels])

    def embed(self, values: Array) -> Array:
        """Two rows are a squared distance of 2 apart for each column in which they differ."""
        n_levels = self.n_levels.repeat(self.n_levels)[self.telling]
        codes = values.take(np.arange(len(self.spans)).repeat(self.n_levels)[self.telling], axis=1)
        levels = np.concatenate(list(map(np.arange, self.n_levels)))[self.telling]
        return np.multiply(codes == levels, np.where(n_levels == 2, np.sqrt(2), 1), out=codes)

    def embedded_names(self, columns: tuple[str, ...]) -> list[str]:
        return np.array(list(self.level_labels))[self.telling].tolist()

    def margins(self, params: Params, total: float) -> Margins:
        """Those of the `indicators`."""
        chances = params["probabilities"]
        variance = chances * (1 - chances).clip(0)
        return Margins(chances, np.sqrt(variance), chances, variance, np.ones(chances.shape))

    def tail_probability(self, values: Array, params: Params, k: int, support: Support) -> Array:
        # A new row's chances, given the rows that the component has had.
        counts = params["probabilities"][k] * support.sizes[k] + _HALF_A_ROW
        masses = [closed(counts[span]) for span in self.spans]
        logs = [np.log(mass) for mass in masses]
        slots = np.fmin(values, self.n_levels).astype(int)
        log_cells = np.column_stack([np.append(own, np.nan)[codes] for own, codes in zip(logs, slots.T)])
        return tail_probability(log_cells, logs, masses)
