"""The Gaussian and the t on the log-ratios of compositions."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...data.compositions import clr, from_logs, ilr, ilr_basis, log_closed
from ...data.degeneracy import dependent_columns
from ...data.observations import Observations
from ...errors import DataError, listing
from ...parameters import Constraint, Simplex
from .family import Elliptical
from .gaussian import Gaussian
from .student_t import StudentT


class LogRatio(Elliptical):
    """Moves a family onto ILR coordinates. With the Jacobian, densities are on the Dirichlet's scale."""

    kind = "compositional"

    def to_space(self, values: Array) -> Array:
        return ilr(values)

    def from_space(self, points: Array) -> Array:
        return from_logs(points @ ilr_basis(points.shape[-1] + 1))

    def log_jacobian(self, values: Array) -> Array:
        return -log_closed(values).sum(axis=1) - np.log(values.shape[1]) / 2

    def _mean_constraint(self) -> Constraint:
        return Simplex()

    def basis(self, n_columns: int) -> Array:
        return ilr_basis(n_columns)

    def dim(self, n_columns: int) -> int:
        return n_columns - 1

    def coords(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        names = [f"ilr{j}" for j in range(1, len(columns))]
        return {"part": list(columns), "log_ratio": names, "other_log_ratio": names}

    def check_columns(self, table: Observations) -> None:
        logs = np.log(table.values[~table.incomplete])
        if len(logs) < min(3, len(table)):
            return
        ratios = logs[:, 1:] - logs[:, :1]
        tied = np.ptp(ratios, axis=0) < 1e-9
        if self.structure.needs_full_rank and not tied.any():
            tied = dependent_columns(ratios)
        if tied.any():
            raise DataError(
                f"The ratios of {listing(np.array(table.columns[1:])[tied])} to {table.columns[0]!r} are "
                "constant or determine one another. Merge or leave out a part, or use the dirichlet family."
            )

    def embed(self, values: Array) -> Array:
        return clr(values)


@dataclass(frozen=True, repr=False)
class LogisticNormal(LogRatio, Gaussian):
    """Components for compositions whose isometric log-ratios are Gaussian.

    ``mean`` (n_components, n_parts) is each component's centre as a composition. ``covariance`` is that
    of the n_parts - 1 coordinates ``log(x) @ scipy.linalg.helmert(n_parts).T``. The options are those of
    `Gaussian`, applied to these coordinates. A `centre` may also be given as a composition.
    """

    name = "logistic_normal"


@dataclass(frozen=True, repr=False)
class LogisticT(LogRatio, StudentT):
    """Components for compositions whose isometric log-ratios have a t distribution.

    ``mean`` and ``scale`` are as ``mean`` and ``covariance`` in `LogisticNormal`, and ``nu`` and the
    options as in `StudentT`.
    """

    name = "logistic_t"
