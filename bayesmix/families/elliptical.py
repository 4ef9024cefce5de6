"""What the Gaussian and the t share: a mean, a matrix, Mahalanobis distances and moments."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from .. import kernels
from ..arrays import Array, Params
from ..data.checks import refuse_degenerate_columns
from ..data.observations import Observations
from ..errors import Collapse, DataError, one_of, positive
from .base import Family, split_like

MAX_CORRELATED_COLUMNS = 1000


class Points(NamedTuple):
    """A block of rows in the family's own coordinates."""

    coordinates: Array  # (dim, n_rows)
    log_jacobian: Array  # (n_rows,)


@dataclass(frozen=True, repr=False)
class Elliptical(Family):
    """Components with a mean and a matrix, in the coordinates that `to_space` gives."""

    matrix_name: ClassVar[str]

    matrix: str = "full"
    centre: float | tuple[float, ...] | None = None
    spread: float | tuple[float, ...] | None = None
    mean_sd: float = 5.0
    sd_log_sd: float = 1.5
    lkj_eta: float = 2.0

    def __post_init__(self) -> None:
        one_of("matrix", self.matrix, ("full", "tied", "diagonal"))
        for name in ("mean_sd", "sd_log_sd", "lkj_eta"):
            positive(name, getattr(self, name))
        for name in ("centre", "spread"):
            if np.ndim(value := getattr(self, name)):
                object.__setattr__(self, name, tuple(map(float, value)))
        for value in () if self.spread is None else np.atleast_1d(self.spread):
            positive("spread", value)

    def to_space(self, values: Array) -> Array:
        """Rows or means (..., n_columns) in the coordinates (..., dim) where the density is elliptical."""
        return values

    def from_space(self, points: Array) -> Array:
        """The inverse of `to_space`."""
        return points

    def log_jacobian(self, values: Array) -> Array:
        """What to add to a log density in those coordinates to get that of the rows, (n_rows,)."""
        return np.zeros(len(values))

    def dim(self, n_columns: int) -> int:
        """The number of those coordinates."""
        return n_columns

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        names = list(self.coords(("a", "b")))
        matrix = names[-2:-1] if self.matrix == "diagonal" else names[-2:]
        return {"mean": (names[0],), self.matrix_name: tuple(matrix)}

    def coords(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        return {"feature": list(columns), "other_feature": list(columns)}

    def check(self, table: Observations) -> None:
        dim = self.dim(len(table.columns))
        if self.matrix != "diagonal" and (dim >= len(table) or dim > MAX_CORRELATED_COLUMNS):
            raise DataError(
                f"A {self.matrix} matrix needs more rows than columns, and at most "
                f"{MAX_CORRELATED_COLUMNS:,} "
                f"columns; the table is {len(table):,} by {len(table.columns):,}. "
                "Use matrix='diagonal' (--matrix diagonal)."
            )
        self.check_columns(table)

    def check_columns(self, table: Observations) -> None:
        """Refuse columns that leave the matrix singular."""
        refuse_degenerate_columns(table, correlated=self.matrix != "diagonal")

    def prepare(self, values: Array) -> Points:
        return Points(np.array(self.to_space(values).T, dtype=float, order="C"), self.log_jacobian(values))

    def embed(self, values: Array) -> Array:
        return _standardised(values)

    def guess(self, values: Array) -> Params:
        points = self.to_space(values)
        # No row may count for more than one at the 90% radius: a few Cauchy rows would set the scale.
        radius = (_standardised(points) ** 2).sum(axis=1)
        weight = 1 / np.maximum(radius, max(np.quantile(radius, 0.9), 1.0))
        weight /= weight.sum()
        mean = weight @ points
        centred = points - mean
        matrix = weight @ centred**2 if self.matrix == "diagonal" else (centred.T * weight) @ centred
        return {"mean": self.from_space(mean[None]), self.matrix_name: matrix[None]}

    def variances(self, params: Params) -> Array:
        """The diagonals of the matrices, (n_components, dim)."""
        matrix = params[self.matrix_name]
        return matrix if self.matrix == "diagonal" else matrix.diagonal(axis1=1, axis2=2)

    def distances(self, rows: Points, params: Params) -> tuple[Array, Array]:
        """Squared distances (n_components, n_rows), and the matrices' log determinants."""
        whiten = _whitening(params[self.matrix_name])
        squared = np.empty((len(whiten), rows.coordinates.shape[1]))
        kernels.distances(
            rows.coordinates, 0, np.array(self.to_space(params["mean"]), order="C"), whiten, squared
        )
        diagonal = whiten[:, :, 0] if whiten.shape[2] == 1 else whiten.diagonal(axis1=1, axis2=2)
        return squared, -2 * np.log(diagonal).sum(axis=1)

    def moments(self, rows: Points, weight: Array, params: Params) -> Params:
        """Weighted moments about the current means, which stay accurate however far the data are offset."""
        mean = np.array(self.to_space(params["mean"]), order="C")
        first = np.zeros(mean.shape)
        second = np.zeros((*mean.shape, 1 if self.matrix == "diagonal" else mean.shape[1]))
        kernels.moments(rows.coordinates, 0, mean, np.ascontiguousarray(weight), first, second)
        return {"first": first, "second": second}

    def from_moments(self, statistics: Params, params: Params, weight: Array, divisor: Array) -> Params:
        """The means, and the scatter about them over `divisor`; `weight` is what the moments sum."""
        shift, second = statistics["first"] / weight[:, None], statistics["second"]
        if self.matrix == "diagonal":
            matrix = (second[:, :, 0] - shift * statistics["first"]) / divisor[:, None]
        else:
            scatter = np.where(second == 0, second.mT, second)
            scatter -= shift[:, :, None] * shift[:, None, :] * weight[:, None, None]
            if self.matrix == "tied":
                scatter[:], divisor = scatter.sum(axis=0), divisor.sum(keepdims=True)
            matrix = scatter / divisor[:, None, None]
        return {"mean": self.from_space(self.to_space(params["mean"]) + shift), self.matrix_name: matrix}

    def draw(self, params: Params, labels: Array, rng: np.random.Generator, stretch: Array) -> Array:
        """Gaussian rows whose deviations from their means are multiplied by `stretch` (n_rows,)."""
        mean, matrix = self.to_space(params["mean"])[labels], params[self.matrix_name]
        noise = rng.standard_normal(mean.shape) * stretch[:, None]
        if self.matrix == "diagonal":
            return self.from_space(mean + np.sqrt(matrix)[labels] * noise)
        for k in np.unique(labels):
            noise[labels == k] @= np.linalg.cholesky(matrix[k]).T
        return self.from_space(mean + noise)

    def n_parameters(self, params: Params) -> int:
        n_components, d = self.variances(params).shape
        triangle = d * (d + 1) // 2
        matrices = {"full": n_components * triangle, "tied": triangle, "diagonal": n_components * d}
        return n_components * d + matrices[self.matrix]

    def min_size(self, n_columns: int) -> float:
        return self.dim(n_columns) + 1 if self.matrix == "full" else 2

    def spreads(self, params: Params, reference: Params) -> Array:
        matrix, scale = params[self.matrix_name], reference[self.matrix_name]
        if self.matrix == "diagonal":
            return (matrix / scale).min(axis=1)
        whiten = _whitening(scale)[0]
        return np.linalg.eigvalsh(whiten @ matrix @ whiten.T)[:, 0]

    def _units(self, reference: Params) -> tuple[Array, Array]:
        sd = np.sqrt(self.variances(reference)[0])
        return sd, sd**2 if self.matrix == "diagonal" else sd[:, None] * sd

    def pack(self, params: Params, reference: Params) -> Array:
        sd, square = self._units(reference)
        mean = (self.to_space(params["mean"]) - self.to_space(reference["mean"])) / sd
        return np.concatenate([mean.ravel(), (params[self.matrix_name] / square).ravel()])

    def unpack(self, vector: Array, like: Params, reference: Params) -> Params:
        sd, square = self._units(reference)
        mean, matrix = split_like(
            vector, {"": self.variances(like), "matrix": like[self.matrix_name]}
        ).values()
        mean = self.from_space(mean * sd + self.to_space(reference["mean"]))
        return {"mean": mean, self.matrix_name: matrix * square}


def _standardised(points: Array) -> Array:
    centred = points - np.median(points, axis=0)
    scale = np.quantile(abs(centred), 0.68, axis=0)
    return centred / np.where(scale > 0, scale, np.maximum(centred.std(axis=0), 1e-300))


def _whitening(matrix: Array) -> Array:
    """Inverse Cholesky factors of matrices (K, d, d), or (K, d, 1) for diagonals (K, d)."""
    if matrix.ndim == 2 and matrix.min() > 0:
        return np.ascontiguousarray(matrix[:, :, None] ** -0.5)
    try:
        if matrix.ndim == 3:
            # Inverting the upper factor needs no pivoting, so the result stays exactly triangular.
            return np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(matrix).mT).mT)
    except np.linalg.LinAlgError:
        pass
    raise Collapse("a component's matrix is not positive definite")
