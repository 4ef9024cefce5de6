"""What a family needs in order to be sampled."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt

from ...arrays import Array, Params, spread_evenly
from ...data.observations import Observations
from ...errors import DataError
from ...families.base import Family
from ...mixture import Mixture

type Tensors = dict[str, Any]

_HALVES: dict[type[Family], type["Half"]] = {}


class Half(ABC):
    """The PyMC half of the family class `of`, bound to one model and one table.

    A subclass writes `priors` and `log_density`. Compiled models are reused, so whatever `priors` needs
    from the data must come through `constants`. `reference` is the family's guess for the table.
    """

    of: ClassVar[type[Family]]

    def __init_subclass__(cls) -> None:
        if "of" in vars(cls):
            _HALVES[cls.of] = cls

    def __init__(self, model: Mixture, table: Observations) -> None:
        self.model, self.table = model, table
        self.family: Any = model.family
        self.reference = model.family.guess(table.values[spread_evenly(len(table), 100_000)])

    @abstractmethod
    def priors(self, constants: Tensors) -> Tensors:
        """Create the priors in the current model, and return each parameter, component axis first."""

    def log_density(self, values: Any, params: Tensors) -> Any:
        """Log densities (n_components, n_rows) of `values` (n_rows, n_columns), as a tensor."""
        raise NotImplementedError(f"{type(self).__name__} must define log_density.")

    def constants(self) -> Params:
        """Numbers that the priors use, which can change without compiling again."""
        return {}

    def structure(self) -> Hashable:
        """Whatever else of the family shapes the graph."""
        return self.family

    def arrays(self, values: Array) -> Params:
        """The arrays that `log_likelihood` needs of the rows."""
        return {"values": values}

    def log_likelihood(self, arrays: Tensors, weights: Any, params: Tensors) -> Any:
        """Each row's log-likelihood (n_rows,), with its label summed out."""
        return pt.logsumexp(self.log_density(arrays["values"], params) + pt.log(weights)[:, None], axis=0)

    def start(self, params: Params) -> Params:
        """The values of the free variables that give these parameters."""
        return params

    def summed_out(self) -> tuple[str, Array, Array] | None:
        """The name, values and masses of a shared discrete parameter that the likelihood sums out."""
        return None


def half_of(model: Mixture, table: Observations) -> Half:
    """The registered half of the model's family."""
    for family in type(model.family).__mro__:
        if family in _HALVES:
            return _HALVES[family](model, table)
    raise DataError(
        f"The {model.family.name} family has no Half, so it cannot be sampled. See docs/extending.md."
    )


NO_GRID = np.empty((2, 0))
