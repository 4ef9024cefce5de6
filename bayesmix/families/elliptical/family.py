"""What the Gaussian and the t share: a mean, a matrix, Mahalanobis distances and moments."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...arrays import Array, Params, recording_steps
from ...data.degeneracy import refuse_degenerate_columns
from ...data.observations import Observations
from ...effort import REDRAWS
from ...errors import Collapse, DataError, listing, one_of, positive, whole_number
from ...mixing.kernels import Allocation
from ...parameters import Constraint, Declared, Location, Parameter, Positive, Symmetric, variances
from ..base import Family, Gaps
from ..by_component import ByName, frozen, in_component_order, spread_out, stated_composition
from ..gaps import RawGaps
from ..loan import Loan
from ..priors import location_optimism
from ..protocols import CompiledSteps, Held
from . import stepping
from .absent import AbsentColumns, Moments
from .borrowing import (
    as_stack,
    lent,
    pooled_shape,
    shape_optimism,
    whitening,
    with_typical_volume,
)
from .factors import Factors
from .kernels import log_densities, squared_distances, weighted_moments
from .nu_kernels import Tails
from .powers import BoxCox, Powers, Spans, TransformedLocation, checked_origins, checked_powers
from .stepping import Layout, Parameters, Setting
from .structure_kernels import about_means, loans_needed
from .structures import ALIASES, CODES, Eigen, Structure

MAX_CORRELATED_COLUMNS = 1000
# In the table's sds. Less pulls far groups in, and more charges the evidence for each component.
MEAN_SD = 5.0
FACTOR_MATRICES = ("spherical_factor", "tied_factor", "factor")


class Points(NamedTuple):
    """A block of rows in the family's own coordinates."""

    coordinates: Array  # (dim, n_rows)
    log_jacobian: Array  # (n_rows,)


@dataclass(frozen=True, repr=False)
class Elliptical(Family):
    """Components with a mean and a matrix, in the coordinates that `to_space` gives."""

    matrix_name: ClassVar[str]

    matrix: str = "full"
    centre: float | tuple | ByName | None = None
    spread: float | tuple[float, ...] | ByName | None = None
    mean_sd: float | tuple | ByName | None = None
    sd_log_sd: float | None = None
    lkj_eta: float = 2.0
    rank: int | None = field(default=None, kw_only=True)
    powers: Powers | None = field(default=None, kw_only=True)
    origins: Powers | None = field(default=None, kw_only=True)
    ceilings: Powers | None = field(default=None, kw_only=True)
    # Set by `bound_to`. It matters only outside the fitted rows, so a fit's model equals the one that was given.
    _spans: Spans | None = field(default=None, kw_only=True, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "powers", checked_powers(self.powers))
        for name in ("origins", "ceilings"):
            object.__setattr__(self, name, checked_origins(name, getattr(self, name), self.powers))
        if any(None not in both for both in zip(self.origins or (), self.ceilings or ())):
            raise DataError("A column has both an origin and a ceiling. Give it None in one of them.")
        if self._spans is not None:  # a saved file has lists, and `replace` may have changed the powers
            spans = tuple(span and tuple(span) for span in self._spans)
            object.__setattr__(self, "_spans", spans if len(spans) == len(self.powers or ()) else None)
        if self.powers and self.kind != "continuous":
            raise DataError(
                "powers are for continuous columns, and log-ratios are transformed already. Leave them out."
            )
        one_of("matrix", self.matrix, (*ALIASES, *CODES, *FACTOR_MATRICES))
        if self.rank is not None:
            object.__setattr__(self, "rank", whole_number("rank", self.rank, 0))
            if self.matrix not in FACTOR_MATRICES:
                raise DataError(
                    f"rank is for the matrices {listing(FACTOR_MATRICES)}, not {self.matrix!r}. Leave it out."
                )
        for name in ("sd_log_sd", "lkj_eta"):
            if getattr(self, name) is not None:
                positive(name, getattr(self, name))
        if any(map(np.iterable, _entries(frozen("spread", self.spread, 2)))):
            raise DataError(
                "spread must be one number or one for each column, since it is the unit of all the components' "
                "priors. For one component's, use centre and mean_sd."
            )
        object.__setattr__(self, "spread", frozen("spread", self.spread, 1))
        object.__setattr__(self, "centre", frozen("centre", self.centre, 2, signed=True))
        object.__setattr__(self, "mean_sd", frozen("mean_sd", self.mean_sd, 2))

    def component_options(self) -> dict[str, tuple]:
        options = {"mean_sd": self.mean_sd} if isinstance(self.mean_sd, tuple) else {}
        if isinstance(self.centre, tuple) and not all(isinstance(entry, float) for entry in self.centre):
            options["centre"] = self.centre
        return options

    def for_components(self, names: tuple[str, ...] | None) -> "Elliptical":
        if not any(isinstance(option, ByName) for option in (self.centre, self.mean_sd)):
            return self
        # Plain numbers in `centre` are always the columns', as they are in a sequence.
        is_flat = isinstance(self.centre, ByName) and all(isinstance(x, float) for x in self.centre.values())
        centre = self.centre if is_flat else in_component_order("centre", self.centre, names)
        return replace(self, centre=centre, mean_sd=in_component_order("mean_sd", self.mean_sd, names, True))

    def _mean_prior(self, table: Observations, guess: Params) -> Params:
        """The prior on the means: its centre, its unit (dim,), and its scale in that unit.

        The centre is (dim,) and the scale a number or (dim,), or each is (K, dim) if the components differ in it.
        """
        typical, sd = guess["mean"][0], np.sqrt(variances(guess[self.matrix_name])[0])
        options, axes = self.component_options(), self.coords(table.columns)[self.dims[self.matrix_name][0]]

        def located(centre: Any) -> Array:
            if self.kind == "continuous":
                return self.to_space(spread_out("centre", (centre,), typical, table.columns)[0])
            if isinstance(centre, ByName) or np.shape(centre) == typical.shape:
                return self.to_space(stated_composition("centre", centre, table))
            return spread_out("centre", (centre,), self.to_space(typical))[0]

        centres = np.array([located(centre) for centre in options.get("centre", [self.centre])])
        default_scale = np.full(sd.shape if np.iterable(self.mean_sd) else (), MEAN_SD)
        return {
            "prior_centre": centres if "centre" in options else centres[0],
            "prior_unit": spread_out("spread", (self.spread,), sd, axes)[0],
            "prior_scale": spread_out("mean_sd", self.mean_sd, default_scale, axes),
        }

    def prior_deviances(self, params: Params, reference: Params) -> dict[str, tuple[Array, Array]]:
        means, unit = self.to_space(params["mean"]), reference["prior_unit"]
        centre, scale = (
            np.broadcast_to(reference[name], means.shape)[:, None] for name in ("prior_centre", "prior_scale")
        )
        stated = [
            entry is not None for entry in self.component_options().get("centre", [self.centre] * len(means))
        ]
        return {
            "mean": (
                (((means - centre) / (unit * scale)) ** 2).sum(axis=2),
                np.array(stated) * means.shape[1],
            )
        }

    @cached_property
    def transform(self) -> BoxCox | None:
        """That of the `powers`."""
        return BoxCox(self.powers, self.origins, self.ceilings, self._spans) if self.powers else None

    def bound_to(self, table: Observations) -> "Elliptical":
        return replace(self, _spans=self.transform.spans_of(table)) if self.transform else self

    def to_space(self, values: Array) -> Array:
        """Rows or means (..., n_columns) in the coordinates (..., dim) where the density is elliptical."""
        return self.transform.forward(values) if self.transform else values

    def from_space(self, points: Array) -> Array:
        """The inverse of `to_space`."""
        return self.transform.backward(points) if self.transform else points

    def log_jacobian(self, values: Array) -> Array:
        """What to add to a log density in those coordinates to get that of the rows, (n_rows,)."""
        return self.transform.log_jacobian(values) if self.transform else np.zeros(len(values))

    def dim(self, n_columns: int) -> int:
        """The number of those coordinates."""
        return n_columns

    @cached_property
    def structure(self) -> Structure:
        """What the matrices have in common."""
        if self.matrix in FACTOR_MATRICES:
            rank = 1 if self.rank is None else self.rank
            parts, spherical = self.kind == "compositional", self.matrix == "spherical_factor"
            return Factors(rank, tied=self.matrix != "factor", parts=parts, spherical=spherical)
        return Eigen(ALIASES.get(self.matrix, self.matrix))

    def _mean_constraint(self) -> Constraint:
        return (
            TransformedLocation(self.matrix_name, self.transform)
            if self.transform
            else Location(self.matrix_name)
        )

    @cached_property
    def parameters(self) -> Declared:
        names = list(self.coords(("a", "b")))
        if self.structure.diagonal:
            matrix = Parameter((names[-2],), Positive())
        else:
            matrix = Parameter(tuple(names[-2:]), Symmetric())
        return {"mean": Parameter((names[0],), self._mean_constraint()), self.matrix_name: matrix}

    def coords(self, columns: tuple[str, ...]) -> dict[str, list[str]]:
        return {"feature": list(columns), "other_feature": list(columns)}

    def check(self, table: Observations) -> None:
        dim = self.dim(len(table.columns))
        if (self.rank or 0) > dim:
            raise DataError(
                f"rank {self.rank} is more than the {dim} dimensions of the rows. Use a lower one."
            )
        too_short = self.structure.needs_full_rank and dim >= table.counted.sum()
        if too_short or (not self.structure.diagonal and dim > MAX_CORRELATED_COLUMNS):
            raise DataError(
                f"A {self.matrix} matrix needs more rows than columns, and at most "
                f"{MAX_CORRELATED_COLUMNS:,} "
                f"columns; the table is {len(table):,} by {len(table.columns):,}. "
                "Use matrix='diagonal' or, for few rows, 'factor' (--matrix)."
            )
        if self.transform:
            self.transform.check(table)
        self.check_columns(table)

    def notes(self, columns: tuple[str, ...]) -> list[str]:
        return [self.transform.words(columns)] if self.transform else []

    def check_columns(self, table: Observations) -> None:
        """Refuse columns that leave the matrix singular."""
        refuse_degenerate_columns(table, correlated=self.structure.needs_full_rank)

    def prepare(self, values: Array) -> Points:
        return Points(np.array(self.to_space(values).T, dtype=float, order="C"), self.log_jacobian(values))

    def basis(self, n_columns: int) -> Array:
        """The matrix (dim, n_columns) that takes the values, or their logs, to the family's coordinates."""
        return np.eye(n_columns)

    def gaps(self, values: Array, limits: Array, filled: Array) -> Gaps:
        from .gaps import EllipticalGaps, TransformedGaps  # its quadrature rules take a second to make

        if self.transform:
            return TransformedGaps((values, limits, filled), self.transform, self.matrix_name)
        basis = self._basis_of_parts(values.shape[1])
        return EllipticalGaps((values, limits, filled), basis, self.to_space, self.matrix_name)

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
        # A column that is recorded to a step h supports no variance under h ** 2 / 12.
        values = table._typical()
        points = self.to_space(values)
        measured = (
            np.where(np.isnan(table.values[table._typical_rows()]), np.nan, points)
            if self.kind == "continuous"
            else points
        )
        steps = np.maximum(recording_steps(measured), 1e-13 * abs(points).max(axis=0))
        has_ties = (np.diff(np.sort(measured, axis=0), axis=0) == 0).any(axis=0)
        guess = self.guess(values)
        return (
            guess | self._mean_prior(table, guess) | {"least_variance": steps**2 / 12, "has_ties": has_ties}
        )

    def _nu(self, params: Params) -> Array:
        """The degrees of freedom (n_components,), which are infinite for a Gaussian."""
        return np.full(len(params["mean"]), np.inf)

    def _tails(self, dim: int, floor: float) -> Tails:
        return Tails(dim, estimated=False, shared=False, one_volume=False, own_volume=False, floor=floor)

    def _floor(self, params: Params, reference: Params) -> float:
        """The least nu."""
        return 0.0

    def log_density(self, rows: Points, params: Params) -> Array:
        means, matrices = (
            np.array(self.to_space(params["mean"]), float, order="C"),
            as_stack(params[self.matrix_name]),
        )
        result, definite = log_densities(
            rows.coordinates, means, matrices, self._nu(params), rows.log_jacobian
        )
        if not definite:
            raise Collapse("a component's matrix is not positive definite")
        return result

    def compiled_steps(
        self,
        rows: Points,
        gaps: Gaps | None,
        allocation: Allocation,
        weights: Array,
        params: Params,
        held: Held,
        reference: Params,
    ) -> CompiledSteps | None:
        if held.absent.any():
            return None
        structure, name, (n_components, dim) = (
            self.structure,
            self.matrix_name,
            params[self.matrix_name].shape[:2],
        )
        start = Parameters(
            np.array(self.to_space(params["mean"]), float, order="C"),
            as_stack(params[name]),
            self._nu(params),
            structure.packed_state(params, n_components, dim),
        )
        centre, sd = self.to_space(reference["mean"])[0], np.sqrt(variances(reference[name])[0])
        layout = Layout(n_components, start.matrices.shape[2], start.state.shape[1], centre, sd)
        step, cells, unmeasured, log_jacobian = (
            stepping.step,
            np.empty((0, 0)),
            np.empty((0, 0)),
            rows.log_jacobian,
        )
        if isinstance(gaps, RawGaps):
            from . import gap_stepping  # its quadrature rules take a second to make

            step, cells, unmeasured = gap_stepping.step, gaps.cells, gaps.unmeasured.astype(float, order="C")
            log_jacobian = np.concatenate([log_jacobian, gaps.log_jacobian])
        setting = Setting(
            rows.coordinates,
            cells,
            unmeasured,
            float(log_jacobian @ allocation.weights),
            allocation,
            layout,
            structure.form(dim),
            "nu" in params,
            self._tails(dim, self._floor(params, reference)),
            start.nu,
            reference["least_variance"],
            np.array(held.loans, np.int64),
            np.array(held.copies, float),
        )

        def unpack(point: Array) -> Params:
            means, matrices, nu, state = stepping.unpacked(setting, point)
            found = {"mean": self.from_space(means), name: matrices.reshape(params[name].shape)}
            return found | ({"nu": nu} if setting.heavy else {}) | structure.unpacked_state(state, dim)

        point = stepping.packed(layout, np.array(weights, float), start)
        return CompiledSteps(step, setting, point, len(point) - start.state.size, unpack)

    def distances(self, rows: Points, params: Params) -> tuple[Array, Array]:
        """Squared distances (n_components, n_rows), and the matrices' log determinants."""
        whiten, log_determinant = whitening(params[self.matrix_name])
        squared = np.empty((len(whiten), rows.coordinates.shape[1]))
        squared_distances(
            rows.coordinates, 0, np.array(self.to_space(params["mean"]), order="C"), whiten, squared
        )
        return squared, log_determinant

    def moments(self, rows: Points, weight: Array, params: Params) -> Params:
        """Weighted moments about the current means, which stay accurate however far the data are offset."""
        mean = np.array(self.to_space(params["mean"]), order="C")
        first = np.zeros(mean.shape)
        second = np.zeros((*mean.shape, 1 if self.structure.diagonal else mean.shape[1]))
        weighted_moments(rows.coordinates, 0, mean, np.ascontiguousarray(weight), first, second)
        if self.structure.diagonal:
            return {"first": first, "second": second[:, :, 0]}
        return {"first": first, "second": np.where(second == 0, second.mT, second)}

    def _moments_about_means(self, statistics: Params, params: Params) -> Moments:
        weight, second = np.array(statistics.get("weight", statistics["size"]), float), statistics["second"]
        shift, scatter = about_means(np.ascontiguousarray(statistics["first"]), as_stack(second), weight)
        return Moments(
            self.to_space(params["mean"]) + shift, scatter.reshape(second.shape), statistics["size"]
        )

    def rows_needed(self, n_columns: int) -> int:
        return self.structure.rows_needed(self.dim(n_columns))

    def loans_needed(self, statistics: Params, params: Params, reference: Params) -> Array:
        moments = self._moments_about_means(statistics, params)
        return self._loans_for(moments, statistics, params, reference)

    def _loans_for(self, moments: Moments, statistics: Params, params: Params, reference: Params) -> Array:
        least, (_, scatter, sizes) = reference["least_variance"], moments
        if len(sizes) == 1 and "unmeasured" not in statistics:
            return np.zeros(1, int)
        return loans_needed(
            self.structure.form(len(least)), as_stack(scatter), sizes, statistics["measured"], least
        )

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        structure, moments, loans = self.structure, self._moments_about_means(statistics, params), held.loans
        only_volumes = not (structure.own_shape or structure.own_axes)
        if only_volumes:  # its shape is the others' already
            loans = np.where(loans == Loan.SHAPE, Loan.NONE, loans)
        loans = np.maximum(loans, self._loans_for(moments, statistics, params, reference))
        if held.absent.any():
            columns = AbsentColumns(held.absent, self._basis_of_parts(held.absent.shape[1]), structure.shared)
            moments = columns.put_into(moments, *columns.pooled(moments, statistics))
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

    def maximise_held(self, statistics: Params, params: Params, held: Held, reference: Params) -> Params:
        structure, moments = self.structure, self._moments_about_means(statistics, params)
        matrices = params[self.matrix_name]
        if held.absent.any():
            columns = AbsentColumns(held.absent, self._basis_of_parts(held.absent.shape[1]), structure.shared)
            moments = columns.put_into(moments, *columns.as_they_are(self.to_space(params["mean"]), matrices))
        means, scatter, sizes = moments
        matrices, state = structure.maximise(
            scatter, sizes, matrices, params, held.loans, reference["least_variance"]
        )
        return params | {"mean": self.from_space(means), self.matrix_name: matrices} | state

    def _basis_of_parts(self, n_columns: int) -> Array | None:
        return self.basis(n_columns) if self.kind == "compositional" else None

    def optimism(self, statistics: Params, params: Params, k: int, reference: Params) -> float:
        means, scatter, sizes = self._moments_about_means(statistics, params)
        matrix = params[self.matrix_name][k]
        pooled = pooled_shape(scatter, sizes, np.arange(len(sizes)) != k, reference["least_variance"])
        in_shape = shape_optimism(scatter[k], sizes[k], matrix, pooled, self.structure.own_axes)
        return in_shape + location_optimism(means, sizes, pooled, k)

    def from_moments(self, statistics: Params, params: Params, divisor: Array) -> Params:
        """The means, and the matrices for the scatter about them as if it were of `divisor` rows."""
        means, scatter, _ = self._moments_about_means(statistics, params)
        return {"mean": self.from_space(means)} | self._structured(scatter, divisor, params)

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

    def remarks(self, params: Params) -> list[str]:
        if self.matrix in ALIASES:
            return []
        remarks = [f"The matrices are {self.matrix}: {self.structure.words}."]
        if self.kind == "continuous" and not self.structure.unit_free:
            remarks.append(
                "That structure depends on the columns' units, so rescaling one can change the result."
            )
        return remarks

    def n_parameters(self, params: Params) -> int:
        matrices = params[self.matrix_name]
        unstructured = self.parameters[self.matrix_name].count(matrices.shape)
        n_powers = self.transform.n_parameters if self.transform else 0
        return (
            super().n_parameters(params) + n_powers - unstructured + self.structure.count(*matrices.shape[:2])
        )


def _entries(option: Any) -> list:
    return list(option.values() if isinstance(option, ByName) else option) if np.iterable(option) else []


def _standardised(points: Array) -> Array:
    centred = points - np.median(points, axis=0)
    scale = np.quantile(abs(centred), 0.68, axis=0)
    return centred / np.where(scale > 0, scale, np.maximum(centred.std(axis=0), 1e-300))
