"""The options of a Gaussian or a t: the coordinates in which it is elliptical, its matrices and its priors."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np

from ...arrays import Array, Params
from ...data.degeneracy import refuse_degenerate_columns
from ...data.kinds import kind_of
from ...data.observations import Observations
from ...errors import DataError, listing, one_of, positive, whole_number
from ...parameters import Constraint, Declared, Location, Parameter, Positive, Symmetric, variances
from ..by_component import ByName, frozen, in_component_order, spread_out, stated_composition
from ..compiled import CompiledFamily
from .factors import Factors
from .powers import BoxCox, Powers, Spans, TransformedLocation, checked_origins, checked_powers
from .structures import ALIASES, CODES, Eigen, Structure

MAX_CORRELATED_COLUMNS = 1000
# In the table's sds. Less pulls far groups in, and more charges the evidence for each component.
MEAN_SD = 5.0
FACTOR_MATRICES = ("spherical_factor", "tied_factor", "factor")
_shared_transform = lru_cache(BoxCox)  # or each structure would work its curves out again


@dataclass(frozen=True, repr=False)
class EllipticalOptions(CompiledFamily):
    """The options of `Elliptical`, checked, and what follows from them alone."""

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
        if self.powers and self.of_parts:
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

    @property
    def of_parts(self) -> bool:
        """Whether the rows are compositions, which the family takes by their log-ratios."""
        return kind_of(self).is_closed

    def component_options(self) -> dict[str, tuple]:
        options = {"mean_sd": self.mean_sd} if isinstance(self.mean_sd, tuple) else {}
        if isinstance(self.centre, tuple) and not all(isinstance(entry, float) for entry in self.centre):
            options["centre"] = self.centre
        return options

    def for_components(self, names: tuple[str, ...] | None) -> Self:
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
            if not self.of_parts:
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
        return (
            _shared_transform(self.powers, self.origins, self.ceilings, self._spans) if self.powers else None
        )

    def bound_to(self, table: Observations) -> Self:
        if not self.transform:
            return self
        spans = table._once(("spans", self.transform), partial(self.transform.spans_of, table))
        return self if spans == self._spans else replace(self, _spans=spans)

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
            spherical = self.matrix == "spherical_factor"
            return Factors(rank, tied=self.matrix != "factor", parts=self.of_parts, spherical=spherical)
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
        table._once(
            ("columns", type(self), self.structure.needs_full_rank), partial(self.check_columns, table)
        )

    def notes(self, columns: tuple[str, ...]) -> list[str]:
        return [self.transform.words(columns)] if self.transform else []

    def check_columns(self, table: Observations) -> None:
        """Refuse columns that leave the matrix singular."""
        refuse_degenerate_columns(table, correlated=self.structure.needs_full_rank)


def _entries(option: Any) -> list:
    return list(option.values() if isinstance(option, ByName) else option) if np.iterable(option) else []
