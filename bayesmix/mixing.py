"""The mixing: each row's probability of each component before its values are seen."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .arrays import Array, Params
from .data.observations import Observations
from .parameters import Declared, Parameter, Simplex


class Mixing(ABC):
    """Log weights for each row, with their statistics, their M-step and their prior.

    Its parameters share one dict with the family's. `design` is the rows' covariates, if they have any.
    """

    parameters: Declared

    def coords(self) -> dict[str, list[str]]:
        """The labels along the dimensions of its parameters."""
        return {}

    @abstractmethod
    def from_weights(self, weights: Array) -> Params:
        """Its parameters when every row has these weights (n_components,)."""

    @abstractmethod
    def log_weights(self, design: Array | None, estimate: Params) -> Array:
        """Log weights (..., n_components, n_rows), or (..., n_components, 1) if all rows have the same."""

    def statistics(self, design: Array | None, memberships: Array, estimate: Params) -> Params:
        """Sums that add across blocks, beside each component's ``"size"``."""
        return {}

    @abstractmethod
    def maximise(self, statistics: Params, estimate: Params) -> Params:
        """Its parameters after a step that does not lower the objective."""

    def leap(self, statistics: Params, estimate: Params) -> Params | None:
        """A bolder step, if there is one. The loop undoes it if the objective falls."""
        return None

    def log_prior(self, estimate: Params) -> float:
        """What the point methods add to the log-likelihood."""
        return 0.0


@dataclass(frozen=True)
class ConstantWeights(Mixing):
    """The same weights for every row."""

    parameters = {"weights": Parameter(constraint=Simplex())}  # noqa: RUF012

    def from_weights(self, weights: Array) -> Params:
        return {"weights": weights}

    def log_weights(self, design: Array | None, estimate: Params) -> Array:
        return np.log(np.maximum(estimate["weights"], 1e-300))[..., None]

    def maximise(self, statistics: Params, estimate: Params) -> Params:
        return {"weights": statistics["size"] / statistics["size"].sum()}


def mixing_for(table: Observations) -> Mixing:
    """The mixing that these observations call for."""
    return ConstantWeights()
