"""Weights that follow covariates, by a multinomial logit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from ..arrays import Array, Params
from ..data.known import Covariate
from ..data.observations import Observations
from ..effort import PROBED_ROWS
from ..links import Link, Segment
from ..maximising import Solver
from ..numerics.flat import flatten
from ..parameters import Constraint, Declared, Parameter, Simplex
from . import logit_kernels as kernels
from .base import IndependentRows, log_weights_of


@dataclass(frozen=True)
class PerUnit(Constraint):
    """An intercept and effects on the log odds, of terms with these means and typical changes."""

    centres: tuple[float, ...]  # the intercept's is 0
    units: tuple[float, ...]

    def centred(self, coefficients: Array, sign: int = 1) -> Array:
        """Coefficients (..., n_terms) whose intercept is moved to the terms' means or, by a `sign` of -1, back."""
        moved = coefficients.copy()
        moved[..., 0] += sign * (coefficients @ self.centres)
        return moved

    def to_free(self, value: Array, name: str = "", reference: Params | None = None) -> Array:
        return self.centred(value) * self.units

    def from_free(self, free: Array, name: str = "", reference: Params | None = None) -> Array:
        return self.centred(free / self.units, -1)

    def count(self, shape: tuple[int, ...]) -> int:
        return (shape[0] - 1) * shape[1]  # each term's effects sum to zero


@dataclass(frozen=True)
class Logit(IndependentRows):
    """Weights that follow covariates: the softmax of ``coefficients`` (K, 1 + n_terms) times 1 and the terms.

    The ``weights`` are their mean over the rows. The log odds at the terms' means, and the effects of a typical
    change, sum to zero over the components and are otherwise normal with standard deviation `EFFECT_SD`.
    """

    covariates: tuple[Covariate, ...]
    e_step_kernel = kernels.e_step

    @cached_property
    def units(self) -> Array:
        """A typical change in each term."""
        return np.array([1.0, *(covariate.unit for covariate in self.covariates for _ in covariate.terms)])

    @cached_property
    def scaling(self) -> PerUnit:
        """What takes the coefficients to the effects that have the prior."""
        centres = (centre for covariate in self.covariates for centre in covariate.centres)
        return PerUnit((0.0, *centres), tuple(self.units))

    @cached_property
    def parameters(self) -> Declared:  # type: ignore[override]
        effects = Parameter(("term",), self.scaling)
        return {"weights": Parameter(constraint=Simplex(), derived=True), "coefficients": effects}

    def coords(self, components: list) -> dict[str, list[str]]:
        return {"term": ["intercept", *(term for covariate in self.covariates for term in covariate.terms)]}

    def from_weights(self, weights: Array) -> Params:
        coefficients = np.zeros((len(weights), len(self.units)))
        coefficients[:, 0] = np.log(weights) - np.log(weights).mean()
        return {"weights": weights, "coefficients": coefficients}

    def log_weights(self, design: Array | None, params: Params) -> Array:
        assert design is not None
        return log_softmax(self.scaling.centred(params["coefficients"]) @ design.T, axis=-2)

    def completed(self, table: Observations, draws: Params) -> Params:
        rows = table.take(table._typical_rows(PROBED_ROWS)).design
        weights = [
            np.exp(self.log_weights(rows, {"coefficients": draw})).mean(axis=1)
            for draw in draws["coefficients"]
        ]
        return draws | {"weights": np.array(weights)}

    def flat(self, params: Params) -> Array:
        effects = self.scaling.to_free(params["coefficients"])
        centred = (effects - effects.mean(axis=-2, keepdims=True)).reshape(*effects.shape[:-2], -1)
        # The mean weights are no variable of the PyMC model, and the E-step does not read them.
        log_weights = log_weights_of(params) if "weights" in params else np.zeros(effects.shape[:-1])
        return np.concatenate([log_weights, centred], axis=-1)

    def named(self, values: Array, n_components: int) -> Params:
        effects = values[n_components:].reshape(n_components, -1)
        return {"weights": np.exp(values[:n_components]), "coefficients": self.scaling.from_free(effects)}

    def segments(self, n_components: int) -> list[Segment]:
        return [*super().segments(n_components), Segment(n_components * len(self.units), Link.LINEAR)]

    def kernel_rows(self, table: Observations) -> Array:
        assert table.design is not None
        return flatten((table.design / self.units).T)

    def solver(self, n_components: int) -> Solver:
        return Solver(kernels.maximise, kernels.log_prior, np.array([n_components], float))

    def n_statistics(self, n_components: int) -> int:
        n_effects = n_components * len(self.units)
        return n_effects + n_effects**2 + len(self.units) ** 2

    def statistics(self, table: Observations, memberships: Array, params: Params) -> Array:
        rows, sums = self.kernel_rows(table), np.zeros(self.n_statistics(len(memberships)))
        shares = kernels.weights_at(rows, self.flat(params), 0, len(memberships), len(table))[0]
        counted, memberships = (np.array(each, float, order="C") for each in (table.counted, memberships))
        kernels.accumulate(rows, 0, counted, memberships, shares, sums)
        return sums
