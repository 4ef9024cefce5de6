"""The five methods. Each is a rule that allocates rows to components, and a rule for when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..effort import MOST_ITERATIONS, MOST_TEXTBOOK_ITERATIONS, USUAL_STARTS, Starts
from ..errors import one_of, positive, whole_number
from ..families.interface import Need
from ..mixing.interface import Allocation, Tile
from ..model.blocks import Block, Sums
from ..model.estimate import Estimate


@dataclass(frozen=True)
class Method:
    """How rows are allocated.

    A `hard` method gives each row to its likeliest component, counting the weights only if `weighted`.
    A stochastic one averages `n_draws(iteration)` draws of the labels, and runs for a fixed `length`
    of which the first half is burn-in.
    """

    title: str
    hard: bool = False
    weighted: bool = True
    n_draws: Callable[[int], int] | None = None
    length: int | None = None

    @property
    def allocation(self) -> Allocation:
        """How the mixing's E-step is to share the rows out, before any labels are drawn."""
        if not self.hard:
            return Allocation.SOFT
        return Allocation.HARD if self.weighted else Allocation.HARD_UNWEIGHTED


METHODS = {
    "em": Method("EM"),
    "cem": Method("classification EM", hard=True),
    "dynamic": Method("dynamic clustering", hard=True, weighted=False),
    "sem": Method("stochastic EM", n_draws=lambda iteration: 1, length=300),
    "mcem": Method("Monte Carlo EM", n_draws=lambda iteration: 1 + iteration**2 // 20, length=200),
}


@dataclass(frozen=True)
class Settings:
    """The method, and how long it runs."""

    method: str = "em"
    tol: float | None = None
    max_iter: int | None = None
    accelerate: bool = True
    # A run ends if so many steps close less than this share of its gap to the best. By default none does under a `tol`.
    outpaced: tuple[int, float] | None = None
    finish_losers: bool = True  # or else a run ends with the first climb that leaves it behind the best
    starts: Starts = USUAL_STARTS

    def __post_init__(self) -> None:
        one_of("method", self.method, METHODS)
        if self.tol not in (None, 0):
            positive("tol", self.tol)
        if self.max_iter is not None:
            whole_number("max_iter", self.max_iter, 0)

    @property
    def limit(self) -> int:
        """The most iterations that a climb may take."""
        if self.max_iter is not None:
            return self.max_iter
        return METHODS[self.method].length or (
            MOST_ITERATIONS if self.accelerate else MOST_TEXTBOOK_ITERATIONS
        )

    @property
    def least_pace(self) -> tuple[int, float]:
        """`outpaced`, or its default."""
        return self.outpaced or (6, 1e-3 if self.tol is None else 0.0)

    def after(self, n_iterations: int) -> "Settings":
        """The settings for the next climb: `n_iterations` come off `max_iter`, unless the method is stochastic."""
        if self.max_iter is None or METHODS[self.method].n_draws:
            return self
        return replace(self, max_iter=max(self.max_iter - n_iterations, 0))

    @property
    def to_the_optimum(self) -> "Settings":
        """The settings that finish a run of this method. A stochastic one is finished by EM."""
        return Settings(self.method if METHODS[self.method].hard else "em")


def labels_by(method: str, block: Block, estimate: Estimate) -> Array:
    """Each row's label (n_rows,): the one that a hard method gives it, or else its likeliest."""
    return block.e_step(estimate, METHODS[method].allocation)[0].argmax(axis=0)


def one_hot(labels: Array, n_components: int) -> Array:
    """Memberships (n_components, n_rows) that are all 0 or 1."""
    return (labels == np.arange(n_components)[:, None]).astype(float)


def block_sums(
    method: Method,
    need: Need,
    mixing_params: Array,
    term_params: Array,
    seed: int,
    iteration: int,
    block: Block,
) -> Sums:
    """Take one pass over a block at these two vectors of parameters. A stochastic method draws its labels."""
    if not method.n_draws:
        return block.sums(mixing_params, term_params, method.allocation, need)
    rng = np.random.default_rng([seed, iteration, *block.position])
    draw = partial(block.mixing.drawn_shares, n_draws=method.n_draws(iteration), rng=rng)
    return block.sums(
        mixing_params, term_params, method.allocation, need, partial(_drawing_e_step, block, draw)
    )


def _drawing_e_step(
    block: Block, draw: Callable, rows: Array, params: Array, allocation: int, tile: Tile, statistics: Array
) -> None:
    """Stand in for the mixing's E-step on a whole block, with the shares of the labels that `draw` gives."""
    mixing, log_density = block.mixing, tile.joint.copy()
    mixing.e_step_kernel(rows, params, allocation, tile, statistics)
    if np.isfinite(tile.weights @ tile.pointwise):
        tile.joint[:], drawn = draw(log_density, block.table, mixing.named(params, len(log_density)))
        statistics[: drawn.size] = drawn
