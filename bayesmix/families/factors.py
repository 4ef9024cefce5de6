"""Matrices that are a few shared factors, plus noise in each column."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Params
from ..data.compositions import ilr_basis
from ..errors import Collapse
from ..kernels import factors
from ..parameters import variances
from .structures import Structure

_FIRST_STEPS = 8


@dataclass(frozen=True)
class Factors(Structure):
    """Matrix k is B (L L' + diag(psi_k)) B', with loadings L of this `rank` (McNicholas and Murphy, 2008).

    B is the identity or, for `parts`, Helmert's contrasts, so that the order of the parts plays no part.
    """

    rank: int
    tied: bool
    parts: bool

    def __post_init__(self) -> None:
        vars(self).update(
            shared=self.tied, one_volume=self.tied, own_shape=not self.tied, needs_full_rank=False
        )

    @property
    def words(self) -> str:
        factors = {0: "no factor", 1: "one shared factor"}.get(self.rank, f"{self.rank} shared factors")
        return f"{factors}; {'one noise for all' if self.tied else 'the noise in each column varies'}"

    def count(self, n_components: int, dim: int) -> int:
        copies = 1 if self.tied else n_components
        rank = min(self.rank, dim)  # a row with gaps may have fewer dimensions than there are factors
        free = dim * rank - rank * (rank - 1) // 2 + copies * (dim + self.parts)
        return min(free, copies * dim * (dim + 1) // 2)

    def basis(self, dim: int) -> Array:
        """B, of shape (dim, n_columns)."""
        return ilr_basis(dim + 1) if self.parts else np.eye(dim)

    def maximise(self, scatter: Array, sizes: Array, previous: Array, state: Params) -> tuple[Array, Params]:
        n_components, basis = len(sizes), self.basis(scatter.shape[1])
        if self.tied:
            scatter, sizes = scatter.sum(axis=0, keepdims=True), sizes.sum(keepdims=True)
        if self.parts:
            scatter = basis.T @ scatter @ basis
        if not np.isfinite(scatter).all():
            raise Collapse("a component's matrix is not positive definite")
        start = (state["loadings"][0], state["noise"][: len(sizes)]) if state else self._start(scatter, sizes)
        # Fresh arrays of one layout, so that each kernel is compiled once.
        scatter, sizes, basis, loadings, noise = (
            np.array(own, float, order="C") for own in (scatter, sizes, basis, *start)
        )
        for _ in range(1 if state else _FIRST_STEPS):
            loadings, noise = factors.step(scatter, sizes, basis, loadings, noise)
        copy_of = np.arange(n_components) % len(sizes)
        state = {"loadings": loadings[None].repeat(n_components, axis=0), "noise": noise[copy_of]}
        return factors.matrices(basis, loadings, noise)[copy_of], state

    def _start(self, scatter: Array, sizes: Array) -> tuple[Array, Array]:
        """Loadings along the leading axes of the pooled correlations, and the noise that they leave."""
        pooled, own = scatter.sum(axis=0) / sizes.sum(), variances(scatter) / sizes[:, None]
        if not pooled.diagonal().min() > 0:
            raise Collapse("a component's matrix is not positive definite")
        sd = np.sqrt(pooled.diagonal())
        spectrum, axes = np.linalg.eigh(pooled / np.outer(sd, sd))
        leading = slice(len(sd) - self.rank, len(sd))
        loadings = sd[:, None] * axes[:, leading] * np.sqrt(np.maximum(spectrum[leading] - 0.5, 0.05))
        return loadings, np.maximum(own - (loadings**2).sum(axis=1), 0.2 * own)
