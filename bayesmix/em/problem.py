"""A model bound to its data: what every start of one fit shares."""

from functools import cached_property

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations
from ..errors import Collapse
from ..families.base import THINNEST
from ..mixture import Mixture
from .blocks import Blocks, InMemory
from .methods import e_step, normalised, weighted_sums

_SMALL, _TINY = 3.0, 1.9  # sizes, as multiples of the least that can be estimated
_FEW_ROWS = 12  # small in any dimension
_THIN, _FLAT = 0.05, 0.01  # least variance, against the largest component's and against its own greatest


class Problem:
    """`table` holds the rows from which starts are made; `blocks` all the rows, if there are more."""

    def __init__(self, model: Mixture, table: Observations, blocks: Blocks | None = None) -> None:
        self.model, self.family, self.table = model, model.family, table
        self.blocks = blocks or InMemory(model.family, table.values)
        self.reference = model.family.guess(table.values)
        # With one component the size is no matter of chance: only a singular fit is a collapse.
        self.min_size = model.family.min_size(len(table.columns)) if model.n_components > 1 else 1

    @cached_property
    def rows(self) -> object:
        """The whole table as one prepared block."""
        return self.family.prepare(self.table.values)

    @cached_property
    def embedding(self) -> Array:
        """Euclidean coordinates of the table's rows."""
        return self.family.embed(self.table.values)

    def memberships(self, weights: Array, params: Params) -> Array:
        """The table's memberships, (n_components, n_rows)."""
        return e_step(self.family, self.rows, weights, params)[0]

    def from_memberships(self, memberships: Array) -> tuple[Array, Params]:
        """The weights and parameters that one M-step gives for `memberships` (n_components, n_rows)."""
        params = {name: value.repeat(len(memberships), axis=0) for name, value in self.reference.items()}
        sums = weighted_sums(self.family, self.rows, memberships, params)
        self.check_sizes(sums["size"])
        return sums["size"] / sums["size"].sum(), self.checked(self.family.maximise(sums, params))

    def check_sizes(self, sizes: Array) -> None:
        """Raise Collapse if a component holds too few rows to be estimated."""
        if not sizes.min() >= self.min_size - 1e-6:
            raise Collapse(f"a component shrank below {self.min_size:g} rows")

    def checked(self, params: Params) -> Params:
        """`params`, unless a component has narrowed to a spike."""
        if not self.family.spreads(params, self.reference).min() >= THINNEST:
            raise Collapse("a component narrowed to a spike on repeated or aligned rows")
        return params

    def check_chance(self, weights: Array, params: Params) -> None:
        """Raise Collapse if a component is a few rows that happen to line up.

        Such a component is small and far thinner than the largest one. It is kept if it is a group that
        lies apart from the others, however tight, unless it is also both tiny and flat.
        """
        sizes = weights * self.blocks.n_rows / self.min_size
        small = sizes < max(_SMALL, _FEW_ROWS / self.min_size)
        if not small.any() or len(weights) == 1:
            return
        largest = {name: value[[weights.argmax()]] for name, value in params.items()}
        thinness = self.family.spreads(params, largest)
        for k in np.flatnonzero(small & (thinness < _THIN)):
            flatness = (
                thinness[k] * self.family.spreads(largest, {name: v[[k]] for name, v in params.items()})[0]
            )
            log_density = self.family.log_density(self.rows, params)
            _, without = normalised(np.delete(log_density, k, axis=0), np.delete(weights, k))
            own = normalised(log_density, weights)[0][k] > 0.5
            among_others = own.any() and not own.all() and without[own].max() > without[~own].min() - 2
            if among_others or (sizes[k] < _TINY and flatness < _FLAT):
                raise Collapse("a component is a few rows that line up by chance")
