"""One draw of NUTS, compiled, for a log density on a tape.

It is multinomial NUTS (Betancourt, 2017), in coordinates that a root of the metric whitens. A leapfrog step that
changes the energy too much is taken again in smaller ones, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu,
2025). So a narrow part of the posterior does not set the step size for all the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...numerics.compiling import implements, kernel, summing_kernel, typed_kernel
from ...numerics.signatures import Function, Integers, Matrix, Stack, Vector, borrowed, interface
from ...numerics.vectors import add_combination, dot, fill, overwrite, project
from ..replay.machine import Instructions, call_replay

MOST_DEPTH = 10  # doublings of a trajectory
_MOST_HALVINGS = 5  # of one step
_DIVERGENT = 1000.0  # a rise in energy, as in Stan and PyMC
# The change in energy from which a step is halved. Less repeats sound steps, and more lets a trajectory go astray.
_TOLERANCE = 2.0

# A state is an array (4, n_dim). Its last row starts with the log density.
POSITION, MOMENTUM, GRADIENT, LOG_DENSITY = range(4)


class Density(NamedTuple):
    """A log density on a tape, in the coordinates where its argument is ``origin + position @ root``."""

    evaluate: Function  # the kernel below
    replay: Function
    instructions: Instructions
    details: Integers
    memory: Vector
    point: Vector  # this and the next two are views of the memory
    value: Vector
    gradient: Vector
    origin: Vector
    root: Matrix  # diagonal if it has one row


class Statistics(NamedTuple):
    """What one draw did, under ArviZ's names. A step that had to be halved is one step, of several gradients."""

    lp: float
    step_size: float
    energy: float
    energy_error: float  # from the trajectory's start to the draw
    max_energy_error: float  # the largest in size along the trajectory
    acceptance_rate: float
    unhalved_acceptance_rate: float  # with 0 for a halved step, so that tuning makes those rare
    n_steps: int
    n_gradients: int
    tree_depth: int  # the doublings that were begun
    reached_max_treedepth: bool
    diverging: bool
    irreversible: bool  # the trajectory ended at a step that would be halved less often on the way back


# A plain tuple, since Numba runs Python code to return a named one.
_Drawn = tuple[float, float, float, float, float, float, float, int, int, int, bool, bool, bool]


@interface
def _call_evaluate(kernel: Function, density: Density, state: Matrix) -> None:
    kernel(density, state)


@implements(_call_evaluate)
def evaluate(density: Density, state: Array) -> None:
    """Fill in a state's gradient and log density, at its position."""
    point, gradient, origin, root = density.point, density.gradient, density.origin, density.root
    position, whitened = state[POSITION], state[GRADIENT]
    if len(root) > 1:
        fill(point, 0.0)  # the origin comes last, so that its rounding does not swamp the small terms
        add_combination(position, root, 0, point)
        _move(point, origin, 1.0)
    else:
        for i in range(len(point)):
            point[i] = origin[i] + position[i] * root[0, i]
    call_replay(density.replay, density.instructions, density.details, density.memory)
    if len(root) > 1:
        fill(whitened, 0.0)
        project(gradient, root, 0, whitened)
    else:
        for i in range(len(point)):
            whitened[i] = gradient[i] * root[0, i]
    state[LOG_DENSITY, 0] = density.value[0]


@kernel
def _copy(source: Array, state: Array) -> None:
    for row in range(LOG_DENSITY):
        overwrite(state[row], source[row])
    state[LOG_DENSITY, 0] = source[LOG_DENSITY, 0]


@kernel
def _move(vector: Array, rate: Array, time: float) -> None:
    for i in range(vector.size):
        vector[i] += time * rate[i]


@kernel
def _energy(state: Array) -> float:
    energy = dot(state[MOMENTUM], state[MOMENTUM]) / 2 - state[LOG_DENSITY, 0]
    return energy if math.isfinite(energy) else np.inf


@kernel
def _leapfrog(density: Density, start: Array, end: Array, time: float, n_steps: int) -> bool:
    """Go from `start` to `end` in so many steps, and say whether the energy was kept."""
    _copy(start, end)
    step, position, momentum, gradient = time / n_steps, end[POSITION], end[MOMENTUM], end[GRADIENT]
    for _ in range(n_steps):
        _move(momentum, gradient, step / 2)
        _move(position, momentum, step)
        _call_evaluate(density.evaluate, density, end)
        _move(momentum, gradient, step / 2)
        if _energy(end) == np.inf:
            return False
    return abs(_energy(end) - _energy(start)) < _TOLERANCE


@kernel
def _advance(density: Density, start: Array, end: Array, spare: Array, time: float) -> tuple[int, bool]:
    """One step, halved as needed. Returns the gradients taken, and whether the way back would be the same."""
    n_gradients, n_steps = 0, 1
    for halvings in range(_MOST_HALVINGS + 1):
        n_steps = 1 << halvings
        n_gradients += n_steps
        if _leapfrog(density, start, end, time, n_steps):
            break
    while n_steps > 1:
        n_steps //= 2
        n_gradients += n_steps
        if _leapfrog(density, end, spare, -time, n_steps):
            return n_gradients, False
    return n_gradients, True


@summing_kernel
def _closing(earlier: Array, later: Array) -> bool:
    """Whether either of two states moves towards the other."""
    behind = ahead = 0.0
    for i in range(earlier.shape[1]):
        span = later[POSITION, i] - earlier[POSITION, i]
        behind += span * earlier[MOMENTUM, i]
        ahead += span * later[MOMENTUM, i]
    return behind < 0 or ahead < 0


@kernel
def _turned(states: Array, first: int, size: int) -> bool:
    """Whether `size` states make a U-turn: as a whole, or either half with the nearest state of the other."""
    middle, last = first + size // 2, first + size - 1
    if _closing(states[first], states[last]):
        return True
    return size > 2 and (
        _closing(states[first], states[middle]) or _closing(states[middle - 1], states[last])
    )


@typed_kernel
def transition(density: Density, step: float, uniforms: Matrix, states: Stack) -> _Drawn:
    """Replace ``states[0]``, whose momentum is fresh, by the next draw.

    `states` (2 ** MOST_DEPTH + 1, 4, n_dim) is indexed by time, which is negative before the start. `uniforms`
    is (MOST_DEPTH, 3). Returns the fields of `Statistics`.
    """
    density, states = borrowed((density, states))
    spare, states = states[-1], states[:-1]
    start_energy = _energy(states[0])
    first = last = chosen = depth = n_gradients = n_states = 0
    log_total = accepted = accepted_unhalved = largest_error = 0.0
    ended, diverged, reversible = False, False, True
    while depth < MOST_DEPTH and not ended:
        size, (for_way, for_move, for_state) = 1 << depth, uniforms[depth]
        way, depth = 1 if for_way < 0.5 else -1, depth + 1
        edge, log_added = last if way > 0 else first, -np.inf
        for count in range(1, size + 1):
            now = edge + way * count
            taken, reversible = _advance(density, states[now - way], states[now], spare, way * step)
            n_gradients, n_states = n_gradients + taken, n_states + 1
            log_weight = start_energy - _energy(states[now])
            acceptance = math.exp(min(log_weight, 0.0))
            accepted += acceptance
            accepted_unhalved += acceptance if taken == 1 else 0.0
            if abs(log_weight) > abs(largest_error):
                largest_error = -log_weight
            diverged = log_weight < -_DIVERGENT
            ended = diverged or not reversible
            span = 2
            while not ended and count % span == 0:
                ended = _turned(states, now - span + 1 if way > 0 else now, span)
                span *= 2
            if ended:
                break
            log_added = np.logaddexp(log_added, log_weight)
        if ended:
            break
        if for_move < math.exp(log_added - log_total):
            left = for_state
            for count in range(1, size + 1):
                chosen = edge + way * count
                left -= math.exp(start_energy - _energy(states[chosen]) - log_added)
                if left < 0:
                    break
        log_total = np.logaddexp(log_total, log_added)
        first, last = min(first, edge + way * size), max(last, edge + way * size)
        ended = _turned(states, first, 2 * size)
    _copy(states[chosen], states[0])
    energy = _energy(states[0])
    return (
        states[0, LOG_DENSITY, 0],
        step,
        energy,
        energy - start_energy,
        largest_error,
        accepted / n_states,
        accepted_unhalved / n_states,
        n_states,
        n_gradients,
        depth,
        not ended,
        diverged,
        not (reversible or diverged),
    )
