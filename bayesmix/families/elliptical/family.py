"""What the Gaussian and the t share: their kernels, their loans and their random rows."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

import numpy as np

from ...arrays import Array, Params, mean_of_copies, recording_steps
from ...data.observations import Observations
from ...display import changed_options
from ...effort import REDRAWS
from ...maximising import Held, Loan
from ...numerics.compiling import Kernel
from ...numerics.flat import flatten
from ...parameters import Declared, Location, Parameter, Shapes, n_free
from ..absence import absent_and_measured
from ..base import Gaps, Stated
from ..interface import Evaluator
from ..priors import location_optimism
from . import kernels, m_step
from .absent import Moments, hold_absent, with_lent_columns
from .borrowing import as_stack, lent, pooled_shape, shape_optimism, with_typical_volume
from .layout import Layout
from .nu_kernels import Tails, step_nu
from .options import EllipticalOptions
from .rounding import EXACT, Errors, errors_of
from .structure_kernels import about_means, loans_needed
from .structures import ALIASES, Eigen

# For each column of a matrix. With fewer rows in a tile, factoring the matrices again would be much of the work.
_ROWS_FOR_EACH_FACTORISATION = 64


class Points(NamedTuple):
    """A block of rows in the family's own coordinates."""

    coordinates: Array  # (dim, n_rows)
    log_jacobian: Array  # (n_rows,)


@dataclass(frozen=True, repr=False)
class Elliptical(EllipticalOptions):
    """Components with a mean and a matrix, in the coordinates that `to_space` gives."""

    heavy: ClassVar[bool] = False  # whether the components are t
    maximise_kernel, gradient_kernel = m_step.maximise, kernels.gradient

    def prepare(self, values: Array) -> Points:
        return Points(np.array(self.to_space(values).T, dtype=float, order="C"), self.log_jacobian(values))

    def basis(self, n_columns: int) -> Array:
        """The matrix (dim, n_columns) that takes the values, or their logs, to the family's coordinates."""
        return np.eye(n_columns)

    def _basis_of_parts(self, n_columns: int) -> Array:
        return np.ascontiguousarray(self.basis(n_columns)) if self.of_parts else np.empty((0, 0))

    def gaps(self, values: Array, limits: Array, filled: Array) -> Gaps:
        from .gaps import EllipticalGaps, TransformedGaps  # its quadrature rules take a second to make

        if self.transform:
            return TransformedGaps(self, values, limits, filled, self.transform)
        return EllipticalGaps(self, values, limits, filled, self.of_parts)

    def embed(self, values: Array) -> Array:
        return _standardised(self.to_space(values))

    def guess(self, values: Array) -> Params:
        points = self.to_space(values)
        # No row may count for more than one at the 90% radius: a few Cauchy rows would set the scale.
        radius = (_standardised(points) ** 2).sum(axis=1)
        weight = 1 / np.maximum(radius, max(np.quantile(radius, 0.9), 1.0))
        weight /= weight.sum()
        mean = weight @ points
        centred = points - mean
        matrix = weight @ centred**2 if self.structure.diagonal else (centred.T * weight) @ centred
        if matrix.ndim == 2 and not self.structure.needs_full_rank:
            matrix = (matrix + np.diag(matrix.diagonal())) / 2
        return {"mean": self.from_space(mean[None]), self.matrix_name: matrix[None]}

    def reference(self, table: Observations, n_rows: float) -> Params:
        # Many structures are tried on one table, and two facts are all of a structure that the guess depends on.
        options = changed_options(self) | {
            "matrix": (self.structure.diagonal, self.structure.needs_full_rank)
        }
        key = type(self), self.transform, repr(sorted((options | {"rank": None}).items()))
        found = table._once(key, partial(self._guess_and_steps, table))
        return found | self._mean_prior(table, found)

    def _guess_and_steps(self, table: Observations) -> Params:
        # A column that is recorded to a step h supports no variance under h ** 2 / 12.
        values = table._typical()
        points = self.to_space(values)
        measured = (
            np.where(np.isnan(table.values[table._typical_rows()]), np.nan, points)
            if not self.of_parts
            else points
        )
        steps = np.maximum(recording_steps(measured), 1e-13 * abs(points).max(axis=0))
        has_ties = (np.diff(np.sort(measured, axis=0), axis=0) == 0).any(axis=0)
        return self.guess(values) | {"least_variance": steps**2 / 12, "has_ties": has_ties}

    def _nu(self, params: Params) -> Array:
        """The degrees of freedom (n_components,), which are infinite for a Gaussian."""
        return np.full(len(params["mean"]), np.inf)

    def _tails(self, dim: int, reference: Params, n_components: int) -> Tails:
        """How the M-step estimates nu."""
        return Tails(dim, estimated=False, shared=False, one_volume=False, own_volume=False, floor=0.0)

    @cached_property
    def kernel_parameters(self) -> Declared:  # type: ignore[override]
        matrix, nu = self.parameters[self.matrix_name], self.parameters.get("nu", Parameter(fixed=np.inf))
        return {
            "mean": Parameter(matrix.dims[:1], Location(self.matrix_name)),
            self.matrix_name: matrix,
            "nu": nu,
        }

    def to_kernel(self, params: Params) -> Params:
        return params | {"mean": self.to_space(params["mean"]), "nu": self._nu(params)}

    def from_kernel(self, params: Params) -> Params:
        return {name: params[name] for name in self.parameters} | {"mean": self.from_space(params["mean"])}

    def layout(self, n_columns: int) -> Layout:
        """The sizes of the kernels' arrays."""
        dim, structure = self.dim(n_columns), self.structure
        return Layout(n_columns, dim, 1 if structure.diagonal else dim, self.heavy, structure.shared)

    def evaluator(self, rows: Points, errors: Errors = EXACT) -> Evaluator:
        dim, n_rows = rows.coordinates.shape
        layout = self.layout(dim + self.of_parts)
        directions = errors.columns[:, None] == np.arange(layout.n_columns)
        if self.of_parts and errors.columns.size:
            directions = directions @ self.basis(layout.n_columns).T
        flat = flatten(*rows, layout, directions, errors.variances)
        least_tile = _ROWS_FOR_EACH_FACTORISATION * layout.width
        return Evaluator(kernels.log_density, kernels.accumulate, flat, n_rows, self.heavy, least_tile)

    def averages_copies(self, with_gaps: bool) -> bool:
        return True

    def averaged_evaluator(self, values: Array, n_copies: int) -> Evaluator:
        rows = self.prepare(values)
        raw = values if self.of_parts else rows.coordinates.T
        errors = errors_of(raw.reshape(-1, n_copies, values.shape[1]), self.of_parts)
        return self.evaluator(Points(*(mean_of_copies(each, n_copies) for each in rows)), errors)

    def statistic_shapes(self, n_columns: int) -> Shapes:
        return self.layout(n_columns).statistic_shapes()

    def state_shapes(self, n_columns: int) -> Shapes:
        return self.structure.state_shapes(self.dim(n_columns))

    @property
    def m_step_kernels(self) -> list[Kernel]:
        return [self.structure.fit, *([step_nu] if self.heavy else []), self.maximise_kernel]

    def kernel_options(
        self, reference: Params, n_components: int, n_columns: int, with_absent: bool
    ) -> Array:
        dim = self.dim(n_columns)
        options = m_step.Options(
            self.layout(n_columns),
            flatten(*self.structure.form(dim)),  # type: ignore[arg-type]
            self._tails(dim, reference, n_components),
            reference.get("least_variance", np.zeros(dim)),
            self._basis_of_parts(n_columns),
            self.structure.fit.address,
            hold_absent.address if with_absent else 0,
            step_nu.address if self.heavy else 0,
        )
        return flatten(*options)

    def squared_distances(self, rows: Points, params: Params) -> Array:
        """Each row's squared Mahalanobis distance from each component, (n_components, n_rows)."""
        evaluator, log_density = self.evaluator(rows), np.zeros((len(params["mean"]), len(rows.log_jacobian)))
        saved = evaluator.log_density(evaluator.rows, self.flat(params), 0, log_density)[1]
        return saved[: log_density.size].reshape(log_density.shape)

    def _moments_about_means(self, statistics: Params, params: Params) -> Moments:
        sizes, second = statistics["size"], statistics["second"]
        weights = np.array(statistics["t_sums"][:, 0] if self.heavy else sizes, float)
        shift, scatter = about_means(statistics["first"], second, weights)
        return Moments(
            self.to_space(params["mean"]) + shift,
            scatter[:, :, 0] if self.structure.diagonal else scatter,
            sizes,
        )

    def rows_needed(self, n_columns: int) -> int:
        return self.structure.rows_needed(self.dim(n_columns))

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        structure, moments, loans = self.structure, self._moments_about_means(statistics, params), held.loans
        only_volumes = not (structure.own_shape or structure.own_axes)
        if only_volumes:  # its shape is the others' already
            loans = np.where(loans == Loan.SHAPE, Loan.NONE, loans)
        if len(loans) > 1 or statistics["unmeasured"].any():
            least = reference["least_variance"]
            measured = absent_and_measured(moments.sizes, statistics["unmeasured"])[1]
            form, scatter = structure.form(len(least)), as_stack(moments.scatter)
            loans = np.maximum(loans, loans_needed(form, scatter, moments.sizes, measured, least))
        if held.absent.any():
            basis = self._basis_of_parts(held.absent.shape[1])
            moments = with_lent_columns(moments, statistics, held.absent, basis, structure.shared)
        means, scatter, sizes = moments
        if only_volumes and structure.needs_full_rank and sizes[loans > 0].sum() > sizes[loans == 0].sum():
            # A minority of the rows may not span the shape that all share.
            loans = np.full(len(loans), Loan.ALL)
        result, borrows = params | {"mean": self.from_space(means)}, loans > 0
        if not (borrows.all() if structure.shared else borrows.any()):
            return result | self._structured(scatter, sizes, params), loans
        scatter, loans = lent(scatter, sizes, loans, reference["least_variance"])
        # A borrower takes whatever the structure shares, and has next to no say in it.
        say = np.where(borrows & ~borrows.all(), 1e-3, 1)
        result |= self._structured((scatter.T * say).T, sizes * say, params)
        if only_volumes and not borrows.all():
            result[self.matrix_name] = with_typical_volume(result[self.matrix_name], sizes, borrows)
        return result, loans

    def optimism(self, statistics: Params, params: Params, k: int, reference: Params) -> float:
        means, scatter, sizes = self._moments_about_means(statistics, params)
        matrix = params[self.matrix_name][k]
        pooled = pooled_shape(scatter, sizes, np.arange(len(sizes)) != k, reference["least_variance"])
        in_shape = shape_optimism(scatter[k], sizes[k], matrix, pooled, self.structure.own_axes)
        return in_shape + location_optimism(means, sizes, pooled, k)

    def _structured(self, scatter: Array, sizes: Array, params: Params) -> Params:
        """The matrices, beside what the structure keeps from one step to the next."""
        matrices, state = self.structure.maximise(scatter, sizes, params[self.matrix_name], params)
        return {self.matrix_name: matrices} | state

    def conformed(self, params: Params, weights: Array, reference: Params) -> Params:
        params = super().conformed(params, weights, reference)
        scatter = (params[self.matrix_name].T * weights).T
        return params | self._structured(scatter, weights, params)

    def _stretches(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        """What multiplies each simulated row's Gaussian deviation from its mean, (n_rows,)."""
        return np.ones(len(labels))

    def _drawn_points(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        mean, matrix = self.to_space(params["mean"])[labels], params[self.matrix_name]
        noise = self._stretches(params, labels, rng)[:, None] * rng.standard_normal(mean.shape)
        if self.structure.diagonal:
            return mean + np.sqrt(matrix)[labels] * noise
        for k in np.unique(labels):
            noise[labels == k] @= np.linalg.cholesky(matrix[k]).T
        return mean + noise

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        points = self._drawn_points(params, labels, rng)
        for _ in range(REDRAWS):
            if not self.transform or (inside := self.transform.is_drawn(points)).all():
                break
            points[~inside] = self._drawn_points(params, labels[~inside], rng)
        return self.from_space(points)

    def stated(self, params: Params, columns: tuple[str, ...]) -> Stated:
        structure, matrices = self.structure, params[self.matrix_name]
        dim = self.dims[self.matrix_name][0]
        labels = self.coords(columns)[dim]
        sd = np.sqrt(matrices if structure.diagonal else matrices.diagonal(axis1=-2, axis2=-1))
        stated: Stated = {"sd": ({dim: labels}, sd)}
        if not isinstance(structure, Eigen) or structure.turned or structure.diagonal or len(labels) == 1:
            return stated  # their priors are not on correlations
        first, second = np.triu_indices(len(labels), 1)
        pairs = {f"{dim}_pair": [f"{labels[i]}, {labels[j]}" for i, j in zip(first, second)]}
        return stated | {
            "correlation": (pairs, matrices[..., first, second] / (sd[..., first] * sd[..., second]))
        }

    def remarks(self, params: Params) -> list[str]:
        if self.matrix in ALIASES:
            return []
        remarks = [f"The matrices are {self.matrix}: {self.structure.words}."]
        if not self.of_parts and not self.structure.unit_free:
            remarks.append(
                "That structure depends on the columns' units, so rescaling one can change the result."
            )
        return remarks

    def n_parameters(self, params: Params) -> int:
        others = {name: each for name, each in self.parameters.items() if name != self.matrix_name}
        n_powers = self.transform.n_parameters if self.transform else 0
        return n_free(others, params) + n_powers + self.structure.count(*params[self.matrix_name].shape[:2])


def _standardised(points: Array) -> Array:
    centred = points - np.median(points, axis=0)
    scale = np.quantile(abs(centred), 0.68, axis=0)
    return centred / np.where(scale > 0, scale, np.maximum(centred.std(axis=0), 1e-300))
