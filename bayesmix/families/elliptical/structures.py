"""Matrix structures: what the components' matrices have in common, their M-step and their count."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Params
from ...display import joined_with_and
from ...maximising import Outcome, failure
from ...numerics.compiling import Kernel
from ..state import named_state, state_matrix
from .borrowing import as_stack
from .structure_kernels import Form, fit_own_axes, fit_shared_axes, fit_whole

CODES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
ALIASES = {"full": "VVV", "tied": "EEE", "diagonal": "VVI"}


class Structure(ABC):
    """A constraint on the matrices (K, d, d), which are stored as (K, d) if it is `diagonal`."""

    rank = -1  # the number of factors, if it is made of them
    diagonal = False
    own_axes = False  # whether each component has its own orientation
    own_shape = True  # and its own proportions
    shared = False  # whether all components have one matrix
    needs_full_rank = True  # whether rows that lie in a subspace leave the likelihood unbounded
    unit_free = True  # whether the unit of a column changes nothing
    one_volume = False  # whether no component's matrix can grow by itself
    own_volume = False  # whether each one's can be scaled as a whole

    @property
    @abstractmethod
    def words(self) -> str:
        """What it means."""

    @abstractmethod
    def count(self, n_components: int, dim: int) -> int:
        """How many numbers are free."""

    @property
    @abstractmethod
    def fit(self) -> Kernel:
        """The kernel of its M-step. Only those of the structures in use are compiled."""

    @abstractmethod
    def _letters(self) -> tuple[int, int, int]:
        """Whether volume, shape and orientation are the identity, equal or variable."""

    @abstractmethod
    def state_shapes(self, dim: int) -> dict[str, tuple[int, ...]]:
        """One component's share of what the M-step keeps from one step to the next."""

    def basis(self, dim: int) -> Array:
        """What takes any factors to the family's coordinates."""
        return np.empty((0, 0))

    def form(self, dim: int) -> Form:
        """The structure, as kernels see it."""
        forms = vars(self).setdefault("_forms", {})
        if dim not in forms:
            basis = np.array(self.basis(dim), order="C")
            flags = (self.shared, self.needs_full_rank, self.own_volume)
            forms[dim] = Form(*self._letters(), self.rank, basis, *flags, self.rows_needed(dim))
        return forms[dim]

    def maximise(self, scatter: Array, sizes: Array, previous: Array, state: Params) -> tuple[Array, Params]:
        """Matrices that fit the `scatter` of `sizes` rows no worse than the `previous` ones, and their state.

        `state` holds the last one, or nothing at first.
        """
        (n_components, dim), shapes = scatter.shape[:2], self.state_shapes(scatter.shape[1])
        last = state_matrix(state, shapes if shapes.keys() <= state.keys() else {}, n_components)
        matrices, found = self.fit(
            self.form(dim), as_stack(scatter), np.array(sizes, float), as_stack(previous), last
        )
        if not math.isfinite(matrices.sum()):
            raise failure(Outcome.SINGULAR)
        return matrices.reshape(scatter.shape), named_state(found, shapes)

    def rows_needed(self, dim: int) -> int:
        """The fewest rows that give a component a matrix."""
        if self.own_axes or (self.own_shape and self.needs_full_rank):
            return dim + 1
        return 0 if self.shared else 2


@dataclass
class Eigen(Structure):
    """Matrix k is volume_k D_k A_k D_k', with an orthogonal D and a diagonal shape A of determinant one.

    The three letters of the `code` say whether volume, shape and orientation are Equal, Variable or the
    Identity (Celeux and Govaert, 1995).
    """

    code: str

    def __post_init__(self) -> None:
        self.volume, self.shape, self.orientation = list(self.code)
        self.shared = "V" not in self.code
        self.diagonal, self.own_axes = self.orientation == "I", self.orientation == "V"
        self.own_shape, self.needs_full_rank = self.shape == "V", not self.diagonal
        self.one_volume, self.own_volume = self.volume == "E", self.volume == "V"
        self.unit_free = self.shape != "I" and not self.turned

    @property
    def turned(self) -> bool:
        """Whether shape and orientation are tied differently, so that the axes are estimated apart."""
        return self.code[1:] in ("VE", "EV")

    @property
    def words(self) -> str:
        letters = dict(zip(("volume", "shape", "orientation"), self.code))
        same, varying = ([name for name, letter in letters.items() if letter == wanted] for wanted in "EV")
        phrases = {"I": ["spherical"]}.get(self.shape, ["uncorrelated"] if self.diagonal else [])
        if same:
            phrases.append(f"one {joined_with_and(same)}")
        if varying:
            phrases.append(f"{joined_with_and(varying)} {'varies' if len(varying) == 1 else 'vary'}")
        return "; ".join(phrases)

    @property
    def fit(self) -> Kernel:
        return {"EV": fit_own_axes, "VE": fit_shared_axes}.get(self.code[1:], fit_whole)

    def count(self, n_components: int, dim: int) -> int:
        copies = {"I": 0, "E": 1, "V": n_components}
        sizes = (1, dim - 1, dim * (dim - 1) // 2)
        return sum(copies[letter] * size for letter, size in zip(self.code, sizes))

    def _letters(self) -> tuple[int, int, int]:
        return "IEV".index(self.volume), "IEV".index(self.shape), "IEV".index(self.orientation)

    def state_shapes(self, dim: int) -> dict[str, tuple[int, ...]]:
        return {"axes": (dim, dim)} if self.code[1:] == "VE" else {}
