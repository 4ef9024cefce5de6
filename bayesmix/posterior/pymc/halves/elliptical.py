"""The PyMC halves of the Gaussian, the t and their log-ratio forms."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ....arrays import Array, Params
from ....data.compositions import ilr_basis
from ....families.elliptical.family import Elliptical
from ....families.elliptical.gaussian import Gaussian
from ....families.elliptical.structures import Eigen, Structure
from ....families.elliptical.student_t import StudentT
from ..nu import SCORES, log_quantiles, nu_at_score
from .base import KernelHalf, Tensor, Tensors, located
from .eigen import Oriented, Scaled
from .factors import Factored
from .matrices import MatrixPrior, Separated

# Dimensions with one entry for all components, or one for each.
_COPIES = ("matrix", "volume", "shape", "tail")
_RIDGE = 1e-13  # of a variance: some hundreds of rounding errors


def prior_for(structure: Structure, dim: int) -> type[MatrixPrior]:
    """The prior of a structure."""
    if not isinstance(structure, Eigen):
        return Factored
    if structure.volume == structure.shape and not structure.turned:
        return Separated
    return Oriented if structure.turned and dim > 1 else Scaled


class EllipticalHalf[F: Elliptical](KernelHalf[F]):
    """Means and matrices, in units of the data's spread."""

    @property
    def dim(self) -> int:
        return self.family.dim(len(self.table.columns))

    @cached_property
    def centre(self) -> Array:
        return self.reference["prior_centre"]

    @cached_property
    def spread(self) -> Array:
        return self.reference["prior_unit"]

    @cached_property
    def matrix_prior(self) -> MatrixPrior:
        return prior_for(self.family.structure, self.dim)(
            self.family, self.model.n_components, self.spread, self.reference, self.near
        )

    def structure(self) -> Hashable:
        return (
            self.kernels,
            self.family.mean_sd is None,
            np.iterable(self.family.mean_sd),
            tuple(self.family.component_options()),
            self.family.transform,
            self.family.structure.shared,
            self.matrix_prior.structure(),
        )

    def lengths(self) -> dict[str, int]:
        return {"axis": self.dim} | self.matrix_prior.lengths()

    def constants(self) -> Params:
        of_means = {
            "centre": self.centre,
            "spread": self.spread,
            "mean_scale": self.reference["prior_scale"],
        }
        of_ridge = {"ridge": _RIDGE * np.eye(self.dim), "pooled": self.family.of_parts * np.eye(self.dim)}
        return of_means | of_ridge | self.matrix_prior.constants()

    def priors(self, constants: Tensors) -> Tensors:
        heavy = self.family.mean_sd is None
        standard = located("standard_mean", 0, constants["mean_scale"], heavy, ("component", "axis"))
        mean = location = constants["centre"] + constants["spread"] * standard
        if self.family.of_parts:
            mean = pt.special.softmax(location @ ilr_basis(self.dim + 1), axis=1)
        if self.family.transform:
            mean = self.family.transform.backward(location, pt)
        matrices = (
            self._definite(self.matrix_prior.matrices(constants), constants) + constants["least_variance"]
        )
        return {"mean": mean, "location": location, self.family.matrix_name: matrices}

    def _definite(self, matrices: Tensor, constants: Tensors) -> Tensor:
        """The matrices, with their diagonals raised by just more than a rounding error.

        An empty component wanders far into the prior's tails, where its matrix would be singular or not by chance.
        """
        if self.family.structure.diagonal or self.family.structure.shared:
            return matrices
        # Gaps turn log-ratios to other axes, which spreads the largest variance's error over them all.
        ridge, trace = constants["ridge"], (matrices * constants["pooled"]).sum(axis=(1, 2))
        return matrices + ridge * (matrices + trace[:, None, None])

    def start(self, params: Params) -> Params:
        standard = (self.family.to_space(params["mean"]) - self.centre) / self.spread
        return {"standard_mean": standard} | self.matrix_prior.start(params)

    def in_default_axes(self, free: Params) -> Params:
        return self.matrix_prior.in_default_axes(free)

    def constants_in_default_axes(self) -> Params:
        return replace(self.matrix_prior, near=None).constants()

    def widened(self, width: float) -> Params:
        constants = self.constants()
        return {
            name: constants[name] * width
            for name in constants.keys() & {"mean_scale", "sd_scale", "shape_scale"}
        }

    def by_component(self, dim: str) -> bool:
        return dim == "component" or (dim in _COPIES and self.lengths()[dim] > 1)

    @property
    def unmatched(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.matrix_prior.unmatched

    def relabelled(self, free: Params, orders: Array, moved: Params) -> Params:
        return self.matrix_prior.relabelled(free, orders, moved)

    def log_copies(self) -> float:
        return self.matrix_prior.log_copies()

    def recorded(self, params: Tensors) -> Tensors:
        # The mean is left in the family's coordinates, so that log-ratios need no graph of their own.
        return super().recorded(params) | {"mean": params["location"]}

    def finished(self, recorded: Params) -> Params:
        return recorded | {"mean": self.family.from_space(recorded["mean"])}

    def kernel_parameters(self, params: Tensors) -> list[Tensor]:
        location, matrices = params.get("location"), params[self.family.matrix_name]
        if location is None:  # `mixture_logp` is given only the family's own parameters
            location = params["mean"]
            if self.family.of_parts:
                location = pt.log(location) @ ilr_basis(self.dim + 1).T
            if self.family.transform:
                location = self.family.transform.forward(location, pt)
            if self.family.structure.shared:
                matrices = matrices[:1] + pt.zeros_like(matrices)
        return [location, matrices, params.get("nu", pt.full(location.shape[:1], np.inf, dtype="float64"))]


class GaussianHalf(EllipticalHalf[Gaussian]):
    """The kernel takes a Gaussian for a t with infinite nu."""

    of = Gaussian


class StudentTHalf(EllipticalHalf[StudentT]):
    """A continuous prior on nu enters as a table of its quantiles, and a discrete one is summed out."""

    of = StudentT

    @property
    def sampled(self) -> bool:
        """Whether NUTS moves nu."""
        return not self.family.nu and not self.discrete

    def structure(self) -> Hashable:
        return super().structure(), self.sampled, self.discrete is None

    def lengths(self) -> dict[str, int]:
        return super().lengths() | {"tail": 1 if self.family.shared_nu else self.model.n_components}

    def constants(self) -> Params:
        n_components = self.model.n_components
        if not self.sampled:
            return super().constants() | {"fixed_nu": np.full(n_components, float(self.family.nu or np.inf))}
        return super().constants() | {
            "nu_quantiles": log_quantiles(self.family.nu_prior, self.dim),
            "tail_of": np.arange(n_components) % self.lengths()["tail"],
        }

    def priors(self, constants: Tensors) -> Tensors:
        params = super().priors(constants)
        if not self.sampled:
            return params | {"nu": constants["fixed_nu"]}
        nu = nu_at_score(pm.Normal("nu_score", dims="tail"), constants["nu_quantiles"])
        return params | {"nu": nu[constants["tail_of"]]}

    def start(self, params: Params) -> Params:
        if not self.sampled:
            return super().start(params)
        score = np.interp(np.log(params["nu"]), log_quantiles(self.family.nu_prior, self.dim), SCORES)
        return super().start(params) | {"nu_score": np.clip(score, -4, 2)[: self.lengths()["tail"]]}

    def stated_log_priors(self, draws: Params, log_priors: Params) -> Params:
        if not self.sampled:
            return log_priors
        density = self.family.nu_prior.pdf(draws["nu"][:, : self.lengths()["tail"]], self.dim)  # type: ignore[attr-defined]
        others = {name: value for name, value in log_priors.items() if name != "nu_score"}
        return others | {"nu": np.log(np.maximum(density, 1e-300)).sum(axis=1)}
