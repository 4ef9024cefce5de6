"""Every structure's M-step from one set of moments, and what it gains.

EM's lower bound on the log-likelihood depends on the rows only through each component's scatter. So one pass
under one structure shows how any other would do, before it is climbed.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Params
from ...maximising import Outcome, failure
from ...numerics.compiling import typed_kernel
from ...numerics.matrices import product
from ...numerics.signatures import Stack, Vector
from ...numerics.vectors import dot
from ...parameters import variances
from ..state import named_state
from .borrowing import as_matrices, as_stack
from .family import Elliptical
from .kernels import whitened
from .structures import Structure

_STEPS_FROM_SHARED = 2


class Screened(NamedTuple):
    """A structure's `matrices` and `state` as its kernel gives them, and their least `gain` in log-likelihood."""

    structure: Structure
    matrices: Array
    state: Array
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
        self.family, self.params, self.dim = family, params, len(least)
        self.means, scatter, self.sizes = family._moments_about_means(statistics, params)
        # One more row with the pooled spread stands for the loan that a component of too few rows would get.
        too_few = self.sizes < len(least) + 1
        pooled = scatter.sum(axis=0) / self.sizes.sum()
        padded, self.padded_sizes = scatter + np.multiply.outer(too_few, pooled), self.sizes + too_few
        lacking = np.maximum(np.outer(self.padded_sizes, least) - variances(padded), 0)
        padded += lacking if padded.ndim == 2 else as_matrices(lacking)
        whole = scatter, padded, params[family.matrix_name]
        # By whether a structure is diagonal.
        self._stacks = [list(map(as_stack, whole)), [as_stack(variances(each)) for each in whole]]
        self._shared_factors: dict[int, Array] = {}
        self.before = _expected(self._stacks[False][0], self.sizes, self._stacks[False][2])

    def under(self, structure: Structure) -> Screened:
        """The M-step of a family that differs only in this structure. Raises Collapse."""
        (scatter, padded, previous), state = self._stacks[structure.diagonal], np.empty((len(self.sizes), 0))
        # Factors with one noise for all are quick to fit, and a few steps from them reach those with several.
        if not structure.shared:
            state = self._shared_factors.get(structure.rank, state)
        for _ in range(_STEPS_FROM_SHARED if state.size else 1):
            matrices, state = structure.fit(
                structure.form(self.dim), padded, self.padded_sizes, previous, state
            )
        gain = _expected(scatter, self.sizes, matrices) - self.before
        if not math.isfinite(gain):
            raise failure(Outcome.SINGULAR)
        if structure.rank >= 0 and structure.shared and structure.unit_free:
            self._shared_factors[structure.rank] = state
        return Screened(structure, matrices, state, gain)

    def components(self, found: Screened) -> Params:
        """The parameters and the state that a structure was `found` to have."""
        matrices = found.matrices[:, :, 0] if found.structure.diagonal else found.matrices
        moved = {"mean": self.family.from_space(self.means), self.family.matrix_name: matrices}
        return self.params | moved | named_state(found.state, found.structure.state_shapes(self.dim))


@typed_kernel
def _expected(scatter: Stack, sizes: Vector, matrices: Stack) -> float:
    """The part of the expected log-likelihood that depends on the `matrices`. It is NaN if one is singular."""
    whiten, log_determinants = whitened(matrices)
    total = dot(sizes, log_determinants)
    for k in range(sizes.size):
        if matrices.shape[2] > 1:
            total += dot(product(whiten[k], scatter[k]).ravel(), whiten[k].ravel())
        else:
            for j in range(matrices.shape[1]):
                total += scatter[k, j, 0] / matrices[k, j, 0]
    return -total / 2
