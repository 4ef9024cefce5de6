"""The PyMC half of a Markov chain of labels, which the forward algorithm sums out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...arrays import Array, Params
from ...data.observations import Observations
from ...mixing import markov_kernels
from ...mixing.choosing import mixing_for
from ...numerics.compiling import Kernel
from . import entries
from .halves.base import Half, KernelHalf, Tensor, Tensors, of_each_row
from .mixings import ConstantHalf
from .op import NO_GRID, MixtureLogLikelihood
from .simplex import simplex

_MOST_RATE = 690.0  # beyond which the persistence would underflow
_RULED_OUT = -1e100  # a log weight


class PersistentHalf(ConstantHalf):
    """The weights have their usual prior. The persistence is uniform over one of the equally likely time scales."""

    def lengths(self) -> dict[str, int]:
        """All the components share one persistence."""
        return {"shared": 1}

    def constants(self) -> Params:
        """The time scales too."""
        assert self.table.recipe.order
        return super().constants() | {"time_scales": self.table.recipe.order.time_scales}

    def priors(self, constants: Tensors) -> Tensors:
        """The persistence is exp(-rate). It is uniform over a time s if s times the rate is exponential."""
        weights = super().priors(constants)["weights"]

        def logp(log_rate: Tensor, scales: Tensor) -> Tensor:
            scaled = log_rate[..., None] + pt.log(scales)
            terms = scaled - pt.exp(scaled) - pt.log(scales.shape[-1] * np.float64(1))
            # Their log sum, in a form that the tape can take.
            return (terms - pt.special.log_softmax(terms, axis=-1))[..., 0]

        def random(scales: Array, rng: np.random.Generator, size: tuple) -> Array:
            return np.log(rng.exponential(size=size) / rng.choice(scales.ravel(), size))

        log_rate = pm.CustomDist(
            "log_switching_rate",
            constants["time_scales"],
            logp=logp,
            random=random,
            signature="(s)->()",
            dims="shared",
        )
        persistence = pt.exp(-pt.minimum(pt.exp(log_rate), _MOST_RATE))
        return {"weights": weights, "persistence": persistence[0] + pt.zeros_like(weights)}

    def start(self, estimate: Params) -> Params:
        """An estimate of nearly 0 or 1 is brought in to where the posterior is."""
        length, least_scale = self.table._links.distances.sum(), self.constants()["time_scales"][0]
        rate = (-np.log(estimate["persistence"][:1])).clip(1 / (length + 2), -np.log(0.01) / least_scale)
        return super().start(estimate) | {"log_switching_rate": np.log(rate)}

    def chain(self, params: Tensors) -> Tensor:
        """The vector that `markov_kernels` describes."""
        log_weights = pt.log(params["weights"])
        alike = pt.zeros((log_weights.shape[0] + 1, 1)) + log_weights
        return pt.concatenate([alike.ravel(), pt.log(params["persistence"][:1])])

    def arrays(self, table: Observations) -> Params:
        """It needs the links between the rows as well."""
        return super().arrays(table) | {"links": mixing_for(self.table).kernel_rows(table)}

    def log_likelihood(self, half: Half, arrays: Tensors, params: Tensors) -> Tensor:
        """Each row's log-likelihood given the rows before it."""
        return self._under(markov_kernels.e_step, half, arrays, params)

    def held_out(self, half: Half, arrays: Tensors, params: Tensors) -> Tensor:
        """Each row's log-likelihood given all the other rows. Its gradient is that of `log_likelihood`."""
        return self._under(markov_kernels.held_out_e_step, half, arrays, params)

    def _under(self, e_step: Kernel, half: Half, arrays: Tensors, params: Tensors) -> Tensor:
        by_row = arrays["by_row"]
        mixing_params = pt.concatenate([pt.zeros(by_row.shape[:1], "float64"), self.chain(params)])
        if isinstance(half, KernelHalf):
            return half.under(e_step, mixing_params, arrays["links"], by_row, arrays, params)
        # A component's log density is the log-likelihood under weights that allow no other. They share one graph.
        alone = np.where(np.eye(self.model.n_components), 0, _RULED_OUT)
        log_density = pt.stack(
            [of_each_row(half, arrays, pt.as_tensor(row), by_row, params) for row in alone]
        )
        data = arrays["row_weights"], entries.NO_TERMS, arrays["links"], NO_GRID
        return MixtureLogLikelihood(entries.log_likelihood, (e_step,))(
            mixing_params, np.empty(0), log_density, *data
        )[0]


class FullHalf(PersistentHalf):
    """The first label's probabilities, and each row of the matrix, have uniform priors."""

    contrasts = ("initial",)  # type: ignore[assignment]
    pairs = ("transitions",)

    def constants(self) -> Params:
        """The concentration of those priors."""
        return {"transition_concentration": np.ones(self.model.n_components)}

    def priors(self, constants: Tensors) -> Tensors:
        """The weights follow from these."""
        concentration = constants["transition_concentration"]
        return {
            "initial": simplex("initial", concentration, ("component",)),
            "transitions": simplex("transitions", concentration, ("component", "next")),
        }

    def start(self, estimate: Params) -> Params:
        """Each estimate is moved by the one row that its prior adds, since many are nearly zero."""
        n_components = self.model.n_components
        n_rows = {
            "initial": (self.table._links.distances == 0).sum(),
            "transitions": len(self.table) * estimate["weights"][:, None],
        }
        return {name: (n * estimate[name] + 1) / (n + n_components) for name, n in n_rows.items()}

    def chain(self, params: Tensors) -> Tensor:
        """The vector that `markov_kernels` describes."""
        return pt.concatenate([pt.log(params["initial"]), pt.log(params["transitions"]).ravel(), [-np.inf]])
