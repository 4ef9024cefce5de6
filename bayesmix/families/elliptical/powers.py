"""Box and Cox's powers, which take the skew out of a column.

A power acts on a value's distance from an origin. Outside the fitted values it goes on as a straight line where
it must, as in Raymaekers and Rousseeuw's rectified transform, so that it maps the whole line onto itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array, Params
from ...data.observations import Observations
from ...errors import DataError, listing
from ...parameters import Location

_NAMES = {0: "log", 0.5: "square root", -1: "reciprocal", 2: "square"}
_MOST_LOG = 600  # of a value, which keeps it a float
_AS_A_LOG = 1e-8  # a smaller power differs from the log by less than it loses to rounding
_ANY_SPAN = 1e-30, 1e30  # of the distances, before any rows are seen. Their fifth powers are still floats.
# Zero is a true bound for a positive column, and non-detects lie between it and the least value. So a power
# under 1 is followed down to this share of that value, which leaves next to no mass below zero.
_TOWARDS_ZERO = 0.01

type Powers = tuple[float | None, ...]
type Spans = tuple[tuple[float, float] | None, ...]


def checked_powers(given: object) -> Powers | None:
    """A user's powers as a tuple, or None if they change no column."""
    if given is None:
        return None
    powers = list(given) if isinstance(given, Sequence | np.ndarray) else [np.nan]
    if not all(power is None or (isinstance(power, Real) and abs(float(power)) <= 5) for power in powers):
        raise DataError(
            f"powers must list, for each column, a number from -5 to 5, or None to leave it as it is; not {given!r}."
        )
    if all(power is None for power in powers):
        return None
    return tuple(None if power is None else float(power) for power in powers)


def checked_origins(name: str, given: object, powers: Powers | None) -> Powers | None:
    """A user's origins or ceilings as a tuple, or None if there are none."""
    if given is None:
        return None
    origins = list(given) if isinstance(given, Sequence | np.ndarray) else [np.nan]
    if all(origin is None for origin in origins):
        return None
    valid = (
        origin is None or (power is not None and isinstance(origin, Real) and np.isfinite(float(origin)))
        for origin, power in zip(origins, powers or ())
    )
    if len(origins) != len(powers or ()) or not all(valid):
        raise DataError(
            f"{name} must be as long as powers, with a number or None for each column that has a power, and None "
            f"for the others; not {given!r}."
        )
    return tuple(None if origin is None else float(origin) for origin in origins)


class _Curves(NamedTuple):
    """Each column's transform, as arrays (n_columns,). It is straight outside the distances `near` to `far`."""

    has_power: Array
    power: Array
    is_log: Array
    divisor: Array  # the power, or 1 for a log
    origin: Array
    sign: Array  # -1 under a ceiling, so that the transform keeps the order of the values
    near: Array
    far: Array

    def height(self, distance: Any, xp: Any) -> Any:
        """The curve at a distance. Box and Cox subtract a constant, which would cost a small unit its digits."""
        return xp.where(self.is_log, xp.log(distance), distance**self.divisor / self.divisor)


@dataclass(frozen=True)
class BoxCox:
    """Takes x to (x - origin) ** power / power, or to the log of that distance, along the last axis.

    Under a ceiling, the distance is from that, and the result changes sign. `spans` holds each column's least and
    greatest distance among the fitted rows. `forward` and `backward` take NumPy's arrays or, with ``pytensor.tensor``
    as `xp`, PyTensor's.
    """

    powers: Powers
    origins: Powers | None = None
    ceilings: Powers | None = None
    spans: Spans | None = None

    @cached_property
    def columns(self) -> Array:
        """The positions of those that have a power."""
        return np.flatnonzero([power is not None for power in self.powers])

    @cached_property
    def _given_origins(self) -> Array:
        """Each column's origin or ceiling (n_columns,), and NaN where it has neither."""
        below, above = (
            np.array(given or [None] * len(self.powers), float) for given in (self.origins, self.ceilings)
        )
        return np.fmin(below, above)

    @cached_property
    def n_parameters(self) -> int:
        """The number of powers, origins and ceilings."""
        return len(self.columns) + int(np.isfinite(self._given_origins).sum())

    @cached_property
    def _curves(self) -> _Curves:
        given, nothing = np.array(self.powers, float), [None] * len(self.powers)
        is_log = abs(given) < _AS_A_LOG
        power = np.where(is_log, 0, np.nan_to_num(given, nan=1))
        least, greatest = np.array([span or _ANY_SPAN for span in self.spans or nothing]).T
        return _Curves(
            ~np.isnan(given),
            power,
            is_log,
            np.where(is_log, 1, power),
            np.nan_to_num(self._given_origins),
            np.array([1.0 if ceiling is None else -1.0 for ceiling in self.ceilings or nothing]),
            least * np.where(np.isnan(self._given_origins) & (power < 1), _TOWARDS_ZERO, 1),
            np.where(power < 0, greatest, np.exp(_MOST_LOG / np.maximum(power, 1))),  # only that is bounded
        )

    @property
    def offsets(self) -> Array:
        """What `forward` adds to Box and Cox's (x ** power - 1) / power, (n_columns,)."""
        curves = self._curves
        return curves.sign * (curves.has_power & ~curves.is_log) / curves.divisor

    def _distances(self, values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.shape[-1] != len(self.powers):
            raise DataError(
                f"powers has {len(self.powers)} entries for {values.shape[-1]} columns. Give one for each."
            )
        return self._curves.sign * (values - self._curves.origin)

    def _on_curve(self, distances: Any, xp: Any = np) -> Any:
        return xp.minimum(xp.maximum(distances, self._curves.near), self._curves.far)

    def forward(self, values: Any, xp: Any = np) -> Any:
        """The transformed values."""
        curves, distances = self._curves, self._distances(values)
        on_curve = self._on_curve(distances, xp)
        heights = curves.height(on_curve, xp) + on_curve ** (curves.power - 1) * (distances - on_curve)
        return xp.where(curves.has_power, curves.sign * heights, values)

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return self._curves.height(self._curves.near, np), self._curves.height(self._curves.far, np)

    def backward(self, points: Any, xp: Any = np) -> Any:
        """The inverse of `forward`."""
        curves, heights = self._curves, self._curves.sign * points
        on_curve = xp.minimum(xp.maximum(heights, self._ends[0]), self._ends[1])
        raised = xp.where(curves.is_log, 1.0, curves.divisor * on_curve)
        distances = xp.exp(xp.where(curves.is_log, on_curve, xp.log(raised) / curves.divisor))
        distances += distances ** (1 - curves.power) * (heights - on_curve)
        return xp.where(curves.has_power, curves.origin + curves.sign * distances, points)

    def log_jacobian(self, values: Array) -> Array:
        """For each row (n_rows,), over its measured cells."""
        logs = np.log(self._on_curve(self._distances(values)))
        return np.where(np.isnan(logs), 0, logs) @ (self._curves.power - 1)

    def is_drawn(self, points: Array) -> Array:
        """Whether each of `points` (n_rows, n_columns) may be simulated. Without spans, only the curve is known."""
        heights = self._curves.sign * points
        inside = ((heights > self._ends[0]) & (heights < self._ends[1]))[:, self.columns].all(axis=1)
        return inside | (self.spans is not None)

    def _cells(self, table: Observations) -> Array:
        """The distances of the values and the limits."""
        return self._distances(table.values if table.limits is None else np.fmin(table.values, table.limits))

    def check(self, table: Observations) -> None:
        """Refuse to fit a value or a limit beyond its origin, unless earlier rows have settled that transform."""
        settled = np.isfinite(self._given_origins) & (self.spans is not None)
        beyond = (self._cells(table) <= 0) & self._curves.has_power & ~settled
        if beyond.any():
            raise DataError(
                "A column with a power must be above zero, or else above its origin or under its ceiling, and is "
                f"not in {table.name_cells(beyond)}. Give origins an entry under its least value, give powers None "
                "for that column, or let select choose both."
            )

    def spans_of(self, table: Observations) -> Spans:
        """The `spans` for fitting these checked rows. A column that crosses its origin keeps the span that it had."""
        cells, earlier = self._cells(table), self.spans or (None,) * len(self.powers)
        ends = zip(np.nanmin(cells, axis=0).tolist(), np.nanmax(cells, axis=0).tolist())
        return tuple(
            (least, greatest) if power is not None and least > 0 else before
            for power, (least, greatest), before in zip(self.powers, ends, earlier)
        )

    def distance_words(self, names: Sequence[str]) -> list[str]:
        """What each column's power acts on, such as ``x + 3.2`` or ``100 - x``."""
        words = list(names)
        for j in np.flatnonzero(np.isfinite(self._given_origins)).tolist():
            origin, name = self._curves.origin[j], names[j]
            under_a_ceiling, shift = (
                self._curves.sign[j] < 0,
                f"{'-' if origin > 0 else '+'} {abs(origin):.15g}",
            )
            words[j] = f"{origin:.15g} - {name}" if under_a_ceiling else f"{name} {shift}"
        return words

    def words(self, names: Sequence[str]) -> str:
        """What is done to each of the columns with these `names`."""
        by_power: dict[float, list[str]] = {}
        for power, distance in zip(self.powers, self.distance_words(names)):
            if power is not None:
                by_power.setdefault(power, []).append(distance)
        phrases = [
            f"the {_NAMES.get(power, f'power {power:g}')} of {listing(columns, 30)}"
            for power, columns in by_power.items()
        ]
        return (
            f"To allow for skew, the components are fitted to {'; '.join(phrases)}. A cluster's centre there is its "
            "median, in the table's units. Any covariance or scale matrix is of the transformed columns."
        )


@dataclass(frozen=True)
class TransformedLocation(Location):
    """A centre in the data's units, whose matrix is that of the transformed columns."""

    transform: BoxCox

    def to_free(self, value: Array, name: str, reference: Params) -> Array:
        moved = reference | {name: self.transform.forward(reference[name])}
        return super().to_free(self.transform.forward(value), name, moved)

    def from_free(self, free: Array, name: str, reference: Params) -> Array:
        moved = reference | {name: self.transform.forward(reference[name])}
        return self.transform.backward(super().from_free(free, name, moved))
