"""Between a vector of parameters and a point: the same numbers on scales that have no unit and no bound.

EM's steps are extrapolated between points. Any numbers after those that the links cover are the M-step's state,
and are carried along as they are.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .numerics.compiling import kernel, typed_kernel
from .numerics.signatures import Integers, Vector

NEARLY_GAUSSIAN = 1e4  # the largest nu at which the likelihood's derivative in nu can be resolved
SMALLEST_NU = 0.1

# Beyond these log odds a float cannot tell a probability from 0 or 1.
_LEAST_LOG_ODDS, _MOST_LOG_ODDS = -690.0, 30.0
_LEAST_LOG = -230.0  # of a probability in a simplex, so that a chain's backward pass cannot overflow


class Link(IntEnum):
    """The function that takes a value to the scale along which EM's steps are extrapolated."""

    LINEAR = 0  # from an origin, in a unit
    LOG = 1
    LOG_ODDS = 2
    LOG_ODDS_OF_LOG = 3  # for the log of a probability
    INVERSE = 4
    FIXED = 5  # the value is not estimated


class Segment(NamedTuple):
    """So many numbers in a vector of parameters that share a `link`, with the origin and the unit of a linear one.

    With a `simplex_size`, each run of that many is a set of probabilities, or of their logs under a linear link.
    Several sizes are taken in turn, over and over.
    """

    size: int
    link: Link
    origin: Array | float = 0.0
    unit: Array | float = 1.0
    simplex_size: int | tuple[int, ...] = 0


class LinkFunctions(NamedTuple):
    """For each number: its `Link`, the origin and unit of a linear one, and the size of any simplex that it begins."""

    codes: Integers
    origins: Vector
    units: Vector
    simplex_sizes: Integers

    @classmethod
    def of(cls, segments: list[Segment]) -> "LinkFunctions":
        """Write out the links of a vector that consists of these segments."""
        total, start = sum(segment.size for segment in segments), 0
        links = cls(np.empty(total, np.int64), np.empty(total), np.empty(total), np.zeros(total, np.int64))
        for size, link, origin, unit, simplex_size in segments:
            own, start = slice(start, start + size), start + size
            links.codes[own], links.origins[own], links.units[own] = link, origin, unit
            if simplex_size:
                sizes = np.tile(simplex_size, size // np.sum(simplex_size))
                links.simplex_sizes[own][sizes.cumsum() - sizes] = sizes
        return links


@typed_kernel
def to_point(links: LinkFunctions, values: Vector) -> Vector:
    """Take each of the `values` through its link."""
    point = values.copy()
    for j in range(links.codes.size):
        code, value = links.codes[j], values[j]
        if code == Link.LINEAR:
            point[j] = (value - links.origins[j]) / links.units[j]
        elif code == Link.LOG:
            point[j] = math.log(value)
        elif code == Link.LOG_ODDS:
            point[j] = math.log(value) - math.log1p(-value)
        elif code == Link.LOG_ODDS_OF_LOG:
            point[j] = value - math.log(-math.expm1(value))
        elif code == Link.INVERSE:
            point[j] = 1.0 / value
        else:
            point[j] = 0.0
    return point


@typed_kernel
def to_values(links: LinkFunctions, point: Vector, start: Vector) -> Vector:
    """The parameters at a `point`, brought back within their constraints. Fixed ones come from the `start`."""
    values = point.copy()
    for j in range(links.codes.size):
        if links.simplex_sizes[j]:
            _normalise_logs(values[j : j + links.simplex_sizes[j]])
        code, free = links.codes[j], values[j]
        if code == Link.LINEAR:
            values[j] = links.origins[j] + free * links.units[j]
        elif code == Link.LOG:
            values[j] = math.exp(free)
        elif code == Link.LOG_ODDS or code == Link.LOG_ODDS_OF_LOG:
            log_value = -math.log1p(math.exp(-min(max(free, _LEAST_LOG_ODDS), _MOST_LOG_ODDS)))
            values[j] = math.exp(log_value) if code == Link.LOG_ODDS else log_value
        elif code == Link.INVERSE and free != 1.0 / start[j]:  # one that is held keeps its last digit
            values[j] = nu_from_inverse(free)
        else:
            values[j] = start[j]
    return values


@kernel
def nu_from_inverse(inverse: float) -> float:
    """The nu of this 1 / nu, which is infinite where it cannot be told from that."""
    return np.inf if inverse <= 1 / NEARLY_GAUSSIAN else max(1 / inverse, SMALLEST_NU)


@kernel
def _normalise_logs(logs: Array) -> None:
    """Shift the logs of some probabilities, so that those sum to one again."""
    top, total = -np.inf, 0.0
    for k in range(logs.size):
        top = max(top, logs[k])
    for k in range(logs.size):
        total += math.exp(logs[k] - top)
    for k in range(logs.size):
        logs[k] = max(logs[k] - top - math.log(total), _LEAST_LOG)
