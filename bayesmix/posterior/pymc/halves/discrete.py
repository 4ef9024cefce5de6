"""The PyMC halves of categories and of event counts."""

from collections.abc import Hashable

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ....arrays import Array, Params
from ....families.discrete.categorical import Categorical
from ....families.discrete.events import Events, NegativeBinomial, Poisson
from .base import KernelHalf, Tensor, Tensors


class CategoricalHalf(KernelHalf[Categorical]):
    """Each column's Dirichlet prior, by breaking a stick: every level but the last takes a beta share of what is left.

    One variable then serves columns with any numbers of levels, and given the labels its entries are independent.
    """

    of = Categorical

    @property
    def _levels_after(self) -> Array:
        """How many levels follow each in its column, (n_levels,)."""
        return np.concatenate([np.arange(n)[::-1] for n in self.family.n_levels])

    def structure(self) -> Hashable:
        return self.kernels

    def lengths(self) -> dict[str, int]:
        return {"break": int(np.count_nonzero(self._levels_after))}

    def constants(self) -> Params:
        after, n_levels = self._levels_after, self.family.n_levels
        before = np.cumulative_sum(after > 0, include_initial=True)[:-1]  # the breaks before each level's own
        return {
            "break_concentration": self.family.concentration
            * np.array([after[after > 0] ** 0, after[after > 0]], float),
            "own_break": np.where(after > 0, before + 1, 0),  # counted from 1, and 0 for none
            "breaks_before": before,
            "breaks_before_column": before[n_levels.cumsum() - n_levels].repeat(n_levels),
        }

    def widened(self, width: float) -> Params:
        return {"break_concentration": self.constants()["break_concentration"] / width}

    def priors(self, constants: Tensors) -> Tensors:
        prior = constants["break_concentration"]
        shares = pm.Beta("stick", prior[0], prior[1], dims=("component", "break"))
        nothing = pt.zeros((shares.shape[0], 1), "float64")
        taken = pt.concatenate([nothing, pt.log(shares)], axis=1)
        left = pt.concatenate([nothing, pt.log1p(-shares).cumsum(axis=1)], axis=1)
        logs = taken[:, constants["own_break"]] + left[:, constants["breaks_before"]]
        return {"probabilities": pt.exp(logs - left[:, constants["breaks_before_column"]])}

    def kernel_parameters(self, params: Tensors) -> list[Tensor]:
        return [params["probabilities"]]

    def start(self, params: Params) -> Params:
        """Each estimate is moved by the rows that its prior adds, since many are nearly zero."""
        n_rows = self.table.counted.sum() * params["weights"][:, None]
        counts = params["probabilities"] * n_rows + self.family.concentration
        left = np.hstack([counts[:, span][:, ::-1].cumsum(axis=1)[:, ::-1] for span in self.family.spans])
        return {"stick": (counts / left)[:, self._levels_after > 0]}


class EventsHalf[F: Events](KernelHalf[F]):
    """Each of the family's parameters is log-normal."""

    def structure(self) -> Hashable:
        return self.kernels

    def constants(self) -> Params:
        medians = self.reference["mean"][0] if self.family.mean_median is None else self.family.mean_median
        return {
            "mean_log_median": np.log(medians) * np.ones(len(self.table.columns)),
            "mean_log_sd": np.array(float(self.family.mean_log_sd)),
        }

    def widened(self, width: float) -> Params:
        return {name: value * width for name, value in self.constants().items() if name.endswith("_sd")}

    def priors(self, constants: Tensors) -> Tensors:
        return {
            name: pm.LogNormal(
                name,
                constants[f"{name}_log_median"],
                constants[f"{name}_log_sd"],
                dims=("component", "event"),
            )
            for name in self.family.parameters
        }

    def kernel_parameters(self, params: Tensors) -> list[Tensor]:
        return [params[name] for name in self.family.parameters]

    def start(self, params: Params) -> Params:
        """A mean of zero has its posterior near one event's worth."""
        n_rows = self.table.counted.sum() * params["weights"][:, None] + 1
        return {"mean": np.maximum(params["mean"], np.minimum(0.5 / n_rows, self.reference["mean"]))}


class PoissonHalf(EventsHalf[Poisson]):
    """It has only the means."""

    of = Poisson


class NegativeBinomialHalf(EventsHalf[NegativeBinomial]):
    """It adds the dispersions."""

    of = NegativeBinomial

    def constants(self) -> Params:
        return super().constants() | {
            "dispersion_log_median": np.array(np.log(self.family.dispersion_median)),
            "dispersion_log_sd": np.array(float(self.family.dispersion_log_sd)),
        }

    def start(self, params: Params) -> Params:
        """A dispersion of zero has its posterior near the least that the rows could show."""
        start, n_rows = super().start(params), self.table.counted.sum() * params["weights"][:, None] + 1
        least = np.minimum(1 / (start["mean"] * np.sqrt(n_rows)), self.family.dispersion_median)
        return start | {"dispersion": np.maximum(params["dispersion"], least)}
