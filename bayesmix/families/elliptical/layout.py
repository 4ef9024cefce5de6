"""Where the parameters and the statistics of Gaussian and t components stand in the kernels' flat vectors."""

from typing import NamedTuple

from ...arrays import Array
from ...numerics.compiling import kernel
from ...numerics.flat import next_matrix, next_stack
from ...parameters import Shapes
from ..absence import N_GAP_SUMS, gap_shapes


class Layout(NamedTuple):
    """The sizes of a family's arrays, and the two facts that all its kernels need."""

    n_columns: int
    dim: int  # of the family's coordinates
    width: int  # of a matrix: `dim`, or 1 if it is diagonal
    heavy: bool  # whether the components are t
    shared: bool  # whether they have one matrix

    def statistic_shapes(self) -> Shapes:
        """The counts of gaps, the three sums that a t needs, and the first and second moments about the means."""
        moments = {"t_sums": (3,), "first": (self.dim,), "second": (self.dim, self.width)}
        return gap_shapes(self.n_columns) | moments


@kernel
def layout_in(numbers: Array) -> Layout:
    """Read a `Layout` that was stored as a vector."""
    return Layout(int(numbers[0]), int(numbers[1]), int(numbers[2]), numbers[3] > 0, numbers[4] > 0)


@kernel
def parameters_in(params: Array, layout: Layout) -> tuple[Array, Array, Array]:
    """View the means (K, dim), the matrices (K, dim, width) and nu (K,)."""
    n_components = params.size // (layout.dim * (1 + layout.width) + 1)
    means, rest = next_matrix(params, n_components, layout.dim)
    matrices, nu = next_stack(rest, n_components, layout.dim, layout.width)
    return means, matrices, nu


@kernel
def statistics_in(statistics: Array, n_components: int, layout: Layout) -> tuple[Array, Array, Array, Array]:
    """View ``unmeasured``, ``t_sums``, ``first`` and ``second``, of the `statistic_shapes`."""
    unmeasured = next_matrix(statistics, n_components, layout.n_columns)[0]
    t_sums, rest = next_matrix(statistics[N_GAP_SUMS * unmeasured.size :], n_components, 3)
    first, rest = next_matrix(rest, n_components, layout.dim)
    return unmeasured, t_sums, first, next_stack(rest, n_components, layout.dim, layout.width)[0]
