"""Matrices that are a few shared factors, plus noise in each column."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Params
from ..data.compositions import ilr_basis
from ..errors import Collapse
from .structures import Structure

_LEAST_NOISE = 1e-4  # of a column's variance: the factors may explain all the rest
_FIRST_STEPS = 8
_DAMPING = 1e-6  # which also settles the rotation of the loadings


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
        fit = _Fit(scatter, sizes, basis)
        try:
            loadings, noise = (
                (state["loadings"][0], state["noise"][: len(sizes)]) if state else fit.start(self.rank)
            )
            for _ in range(1 if state else _FIRST_STEPS):
                loadings, noise = fit.step(loadings, noise)
        except np.linalg.LinAlgError:
            raise Collapse("a component's matrix is not positive definite") from None
        copy_of = np.arange(n_components) % len(sizes)
        state = {"loadings": np.repeat([loadings], n_components, axis=0), "noise": noise[copy_of]}
        return fit.matrices(loadings, noise)[copy_of], state


@dataclass
class _Fit:
    """Fisher scoring of the loadings (n_columns, rank) and the log noise (K, n_columns)."""

    scatter: Array
    sizes: Array
    basis: Array

    def __post_init__(self) -> None:
        self.variances = ((self.scatter @ self.basis) * self.basis).sum(axis=1) / self.sizes[:, None]

    def start(self, rank: int) -> tuple[Array, Array]:
        """The leading axes of the pooled correlations."""
        pooled = self.basis.T @ self.scatter.sum(axis=0) @ self.basis / self.sizes.sum()
        sd = np.sqrt(pooled.diagonal())
        spectrum, axes = np.linalg.eigh(pooled / np.outer(sd, sd))
        leading = slice(len(sd) - rank, len(sd))
        loadings = sd[:, None] * axes[:, leading] * np.sqrt(np.maximum(spectrum[leading] - 0.5, 0.05))
        return loadings, np.maximum(self.variances - (loadings**2).sum(axis=1), 0.2 * self.variances)

    def matrices(self, loadings: Array, noise: Array) -> Array:
        """The matrices, (K, d, d)."""
        shared = self.basis @ loadings
        matrices = shared @ shared.T + (self.basis * noise[:, None]) @ self.basis.T
        return (matrices + matrices.mT) / 2

    def _loss(self, matrices: Array) -> float:
        distances = np.trace(np.linalg.solve(matrices, self.scatter), axis1=1, axis2=2)
        return float(self.sizes @ np.linalg.slogdet(matrices)[1] + distances.sum())

    def step(self, loadings: Array, noise: Array) -> tuple[Array, Array]:
        """One step, halved until it is no worse."""
        matrices, least = self.matrices(loadings, noise), np.minimum(_LEAST_NOISE * self.variances, noise)
        slope, information = self._score(loadings, noise, np.linalg.solve(matrices, self.basis))
        at_least = np.append(np.zeros(loadings.size, bool), noise <= least)
        free = ~(at_least & (slope < 0))
        information = information[np.ix_(free, free)]
        change, loss = np.zeros(len(slope)), self._loss(matrices)
        change[free] = np.linalg.solve(
            information + np.diag(_DAMPING * information.diagonal() + 1e-300), slope[free]
        )
        for _ in range(12):
            moved = loadings + change[: loadings.size].reshape(loadings.shape)
            scaled = np.maximum(
                noise * (1 + change[loadings.size :].reshape(noise.shape).clip(-0.9, 9)), least
            )
            if self._loss(self.matrices(moved, scaled)) <= loss:
                return moved, scaled
            change /= 2
        return loadings, noise

    def _score(self, loadings: Array, noise: Array, solved: Array) -> tuple[Array, Array]:
        """The slope and Fisher's information, in the loadings and then the log noise."""
        sizes, (n_components, width), cut = self.sizes[:, None, None], noise.shape, loadings.size
        precision = self.basis.T @ solved
        excess, along = solved.mT @ self.scatter @ solved - sizes * precision, precision @ loadings
        slope = np.append(excess.sum(axis=0) @ loadings, noise * excess.diagonal(axis1=1, axis2=2) / 2)
        information = np.zeros((len(slope), len(slope)))
        own = np.tensordot(sizes * precision, loadings.T @ along, (0, 0)).transpose(0, 2, 1, 3)
        own = own + np.tensordot(sizes * along, along, (0, 0)).transpose(0, 3, 2, 1)
        information[:cut, :cut] = own.reshape(cut, cut)
        for k in range(n_components):
            here = slice(cut + k * width, cut + (k + 1) * width)
            across = self.sizes[k] * (precision[k][:, None] * along[k].T * noise[k]).reshape(cut, width)
            information[:cut, here], information[here, :cut] = across, across.T
            information[here, here] = self.sizes[k] / 2 * precision[k] ** 2 * np.outer(noise[k], noise[k])
        return slope, information
