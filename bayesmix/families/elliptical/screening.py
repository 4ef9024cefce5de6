"""Every structure's M-step from one set of moments, and what it gains.

EM's lower bound on the log-likelihood depends on the rows only through each component's scatter. So one pass
under one structure shows how any other would do, before it is climbed.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array, Params
from ...parameters import variances
from .borrowing import as_matrices, as_stack
from .family import Elliptical
from .kernels import whitened

_STEPS_FROM_SHARED = 2


class Screened(NamedTuple):
    """A structure's components, and the least by which their log-likelihood exceeds that of the old ones."""

    components: Params
    gain: float


def widened(family: Elliptical, params: Params, diagonal: bool) -> Params:
    """The same components without their structure's state, and with matrices that are whole unless `diagonal`."""
    matrices = params[family.matrix_name]
    return {name: params[name] for name in family.parameters} | {
        family.matrix_name: matrices if diagonal else as_matrices(matrices)
    }


class Screen:
    """The `statistics` that an unstructured `family` has at `params`. No variance is under the `least` (d,)."""

    def __init__(self, family: Elliptical, statistics: Params, params: Params, least: Array) -> None:
        means, self.scatter, self.sizes = family._moments_about_means(statistics, params)
        self.name, self.previous = family.matrix_name, params[family.matrix_name]
        self.params = params | {"mean": family.from_space(means)}
        self._shared_factors: dict[int, Params] = {}
        self.before = self._expected(self.previous)
        # One more row with the pooled spread stands for the loan that a component of too few rows would get.
        too_few = self.sizes < len(least) + 1
        pooled = self.scatter.sum(axis=0) / self.sizes.sum()
        padded, self.padded_sizes = self.scatter + np.multiply.outer(too_few, pooled), self.sizes + too_few
        lacking = np.maximum(np.outer(self.padded_sizes, least) - variances(padded), 0)
        self.padded = padded + (lacking if padded.ndim == 2 else as_matrices(lacking))

    def _expected(self, matrices: Array) -> float:
        """The part of the expected log-likelihood that depends on the matrices. It is NaN if one is singular."""
        whiten, log_determinants = whitened(as_stack(matrices))
        if matrices.ndim == 2:
            distances = (variances(self.scatter) / matrices).sum()
        else:
            distances = np.vdot(whiten @ self.scatter, whiten)
        return float(-(self.sizes @ log_determinants + distances) / 2)

    def under(self, family: Elliptical) -> Screened:
        """The M-step of a family that differs only in its structure. Raises Collapse."""
        scatter, previous = self.padded, self.previous
        if family.structure.diagonal:
            scatter, previous = variances(scatter), variances(previous)
        structure = family.structure
        # Factors with one noise for all are quick to fit, and a few steps from them reach those with several.
        state = {} if structure.shared else self._shared_factors.get(structure.rank, {})
        for _ in range(_STEPS_FROM_SHARED if state else 1):
            matrices, state = structure.maximise(scatter, self.padded_sizes, previous, state)
        if family.matrix == "tied_factor":
            self._shared_factors[structure.rank] = state
        return Screened(self.params | {self.name: matrices} | state, self._expected(matrices) - self.before)
