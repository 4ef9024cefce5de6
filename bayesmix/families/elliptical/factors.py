"""Matrices that are a few shared factors, plus noise in each column."""

from dataclasses import dataclass, field

import numpy as np

from ...arrays import Array
from ...data.compositions import ilr_basis
from ...numerics.compiling import Kernel
from .structure_kernels import EQUAL, IDENTITY, VARIABLE, fit_factors
from .structures import Structure


@dataclass
class Factors(Structure):
    """Matrix k is B (L L' + diag(psi_k)) B', with loadings L of this `rank` (McNicholas and Murphy, 2008).

    B is the identity or, for `parts`, Helmert's contrasts, so that the order of the parts plays no part.
    The noise psi is the same for all k if `tied`, and also in all columns if `spherical`.
    """

    rank: int = field()
    tied: bool
    parts: bool
    spherical: bool = False

    def __post_init__(self) -> None:
        self.shared = self.one_volume = self.tied
        self.own_shape, self.needs_full_rank, self.unit_free = not self.tied, False, not self.spherical

    @property
    def words(self) -> str:
        factors = {0: "no factor", 1: "one shared factor"}.get(self.rank, f"{self.rank} shared factors")
        if self.spherical:
            return f"{factors}; the same noise in every column and component"
        return f"{factors}; {'one noise for all' if self.tied else 'the noise in each column varies'}"

    @property
    def fit(self) -> Kernel:
        return fit_factors

    def count(self, n_components: int, dim: int) -> int:
        copies = 1 if self.tied else n_components
        rank = min(self.rank, dim)  # a row with gaps may have fewer dimensions than there are factors
        free = dim * rank - rank * (rank - 1) // 2 + (1 if self.spherical else copies * (dim + self.parts))
        return min(free, copies * dim * (dim + 1) // 2)

    def rows_needed(self, dim: int) -> int:
        """The loadings can turn to pass through one row more than there are factors, which leaves those no noise."""
        return 0 if self.tied else self.rank + 2

    def basis(self, dim: int) -> Array:
        """B, of shape (dim, n_columns)."""
        return ilr_basis(dim + 1) if self.parts else np.eye(dim)

    def _letters(self) -> tuple[int, int, int]:
        noise = EQUAL if self.tied else VARIABLE
        return noise, IDENTITY if self.spherical else noise, EQUAL

    def state_shapes(self, dim: int) -> dict[str, tuple[int, ...]]:
        return {"loadings": (dim + self.parts, self.rank), "noise": (dim + self.parts,)}
