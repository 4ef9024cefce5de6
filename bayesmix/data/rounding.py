"""The intervals to which values were rounded, and rows moved within them.

A value that is recorded to a step stands for an interval of that width. A component's mean log density over
the interval is a lower bound on the log of its mean density there, so no spike on the value can gain by it.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import hadamard

from ..arrays import Array
from .kinds import kind_of
from .observations import Observations
from .precision import Grid, grid_of
from .reopening import reopened


@dataclass(frozen=True, eq=False)
class Rounding:
    """The grid of each rounded column, by its position. `wholes` has the positions of each composition's parts."""

    grids: dict[int, Grid]
    wholes: tuple[list[int], ...] = ()

    @classmethod
    def of(cls, table: Observations) -> "Rounding":
        """The grids that the table's values show. Counts are exact, and so is a column with no two values alike."""
        return table._once("rounding", partial(cls._found_in, table))

    @classmethod
    def _found_in(cls, table: Observations) -> "Rounding":
        grids: dict[int, Grid] = {}
        wholes = []
        for part in table._parts:
            at = table._positions(part.columns)
            grids |= {at[j]: grid for j, grid in _grids_of(part).items()}
            wholes += [at] if kind_of(part).is_closed else []
        return cls(grids, tuple(wholes))

    def of_part(self, at: list[int]) -> "Rounding":
        """That of the table which has only the columns at these positions."""
        grids = {place: self.grids[j] for place, j in enumerate(at) if j in self.grids}
        return Rounding(grids, tuple([at.index(j) for j in whole] for whole in self.wholes if whole[0] in at))

    @property
    def point_masses(self) -> list[int]:
        """The columns in which many rows share one value among finely recorded others."""
        return [j for j, grid in self.grids.items() if grid.has_point_mass]

    def only(self, columns: Collection[int]) -> "Rounding":
        """The same, with all other columns taken as exact."""
        return replace(self, grids={j: grid for j, grid in self.grids.items() if j in columns})

    @property
    def signs(self) -> Array:
        """Directions (n_moves, n_rounded_columns) that are balanced in each column and uncorrelated between them."""
        n_moves = 2 ** len(self.grids).bit_length()
        return hadamard(n_moves)[:, 1 : 1 + len(self.grids)]

    def moved(self, table: Observations) -> Observations:
        """Each row once for each of the `signs`, in turn. The moves have the variance of the rounding error."""
        signs = self.signs
        copies = table.take(np.arange(len(table)).repeat(len(signs)))
        moves = self.errors(copies.values) * np.tile(signs, (len(table), 1))
        values = self.shifted(copies.values, moves)
        if not table.incomplete.any():
            return copies._with(values=values)
        filled = np.where(np.isnan(values), table._filled.repeat(len(signs), axis=0), values)
        return copies._with(values=values, _filled=filled)

    def errors(self, values: Array) -> Array:
        """The standard deviation of each rounding error, (n_rows, n_rounded_columns). It is 0 in a gap."""
        rounded = values[:, list(self.grids)]
        widths = np.empty(rounded.shape)
        for place, grid in enumerate(self.grids.values()):
            widths[:, place] = grid.widths_at(rounded[:, place])
        for whole in self.wholes:  # no interval reaches below zero
            widths = np.where(np.isin(list(self.grids), whole), np.fmin(widths, 2 * rounded), widths)
        return np.where(np.isnan(rounded), 0, widths / np.sqrt(12))

    def shifted(self, values: Array, moves: Array) -> Array:
        """The `values` (n_rows, n_columns), with `moves` (n_rows, n_rounded_columns) added."""
        changes = np.zeros(values.shape)
        changes[:, list(self.grids)] = moves
        for whole in self.wholes:  # the largest part takes up the others' moves, or closure would undo some
            largest = np.arange(len(values)), np.take(whole, np.fmax(values[:, whole], 0).argmax(axis=1))
            changes[largest] = 0
            changes[largest] = np.fmax(-changes[:, whole].sum(axis=1), -values[largest] / 2)
        return values + changes


def _grids_of(table: Observations) -> dict[int, Grid]:
    """The grids of a table of one kind."""
    kind = kind_of(table)
    if kind.is_discrete:
        return {}
    if kind.is_closed and (whole := reopened(table.values, table.counted > 0)) is not None:
        step = np.nanmedian(table.values.sum(axis=1)) / np.median(whole.sum(axis=1))
        return {j: _before_closing(column, step) for j, column in enumerate(whole.T)}
    grids = {}
    frequencies = table.counted if table.recipe.weighting == "frequencies" else table.counted > 0
    for j, column in enumerate(table.values.T):
        measured = ~np.isnan(column) & (frequencies > 0)
        values, position = np.unique(column[measured], return_inverse=True)
        if grid := grid_of(values, np.bincount(position, frequencies[measured])):
            grids[j] = grid
    return grids


def _before_closing(whole_numbers: Array, step: float) -> Grid:
    """The grid of a part that was recorded as these `whole_numbers`, each worth `step` in a typical closed row."""
    values, counts = np.unique(whole_numbers, return_counts=True)
    grid = grid_of(values, counts) or Grid(values, np.ones(len(values)), False)
    return replace(grid, values=step * grid.values, widths=step * grid.widths)
