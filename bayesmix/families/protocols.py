"""What a family may define beyond `Family`. Each is found by the names of its methods, and needs no base class."""

from typing import Protocol, runtime_checkable

from ..arrays import Array, Params
from ..maximising import Held
from .base import Margins, Prepared, Support


@runtime_checkable
class Leaps(Protocol):
    """For a family whose EM crawls."""

    def leap(self, statistics: Params, params: Params) -> Params | None:
        """A bolder step than `maximise`. The loop undoes it if the objective falls."""


@runtime_checkable
class Shrinks(Protocol):
    """For a family whose point estimates have a prior or a bound, which depends on the table."""

    def with_prior(self, statistics: Params, params: Params, reference: Params) -> Params:
        """The statistics, with what `maximise` and `leap` need of that prior."""


@runtime_checkable
class Regularises(Protocol):
    """The simplest way to let a component borrow a shape. A borrower then moves only between climbs."""

    def regularised(
        self, statistics: Params, params: Params, loans: Array, reference: Params
    ) -> tuple[Params, Array]:
        """Statistics that give each borrower the others' shape, and the `loans`, raised for any that lacks one."""


@runtime_checkable
class Borrows(Protocol):
    """The full way to let a component borrow a shape, or a column that its rows lack."""

    def rows_needed(self, n_columns: int) -> int:
        """The fewest rows that give a component a shape; 0 if it has none of its own."""

    def loans_needed(self, statistics: Params, params: Params, reference: Params) -> Array:
        """The least loans (n_components,) under which the M-step is bounded."""

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        """An M-step in which the borrowers get what the others have now; and the loans that were made."""

    def maximise_held(self, statistics: Params, params: Params, held: Held, reference: Params) -> Params:
        """An M-step that leaves whatever is borrowed as it is."""


@runtime_checkable
class HasOptimism(Protocol):
    """For a family with a marginal likelihood. Without one, each row of a small component is left out in turn."""

    def optimism(self, statistics: Params, params: Params, k: int, reference: Params) -> float:
        """How far the log-likelihood of component k's rows exceeds their marginal likelihood."""


@runtime_checkable
class HasMoveScores(Protocol):
    """For a family in which one row can pull its component so far that EM never lets it leave."""

    def move_scores(self, rows: Prepared, memberships: Array, params: Params) -> Array | None:
        """Log densities that allow for that pull, or None where it is negligible."""


@runtime_checkable
class HasTails(Protocol):
    """For exact typicality. Without it, or if it gives None, the tails are simulated."""

    def tail_probability(self, values: Array, params: Params, k: int, support: Support) -> Array | None:
        """The chance (n_rows,) that a new row of component k lies further out than each of `values`.

        `values` (n_rows, n_columns) is NaN where a cell is missing.
        """


@runtime_checkable
class HasMargins(Protocol):
    """For exact profiles. Without it, or if it gives None, they are simulated."""

    def margins(self, params: Params, total: float) -> Margins | None:
        """Each column's centre and spread; for counts, in a row of this `total`."""


@runtime_checkable
class Amalgamates(Protocol):
    """For a family of counts in which a sum of parts is a part again. Its checks then simulate only what they read."""

    def amalgamated(self, params: Params, kept: Array) -> Params:
        """The parameters (..., n_components, ...) of the `kept` columns, followed by the sum of the others."""


@runtime_checkable
class StatesPriors(Protocol):
    """For a family with `component_options`: it lets an estimate be matched to the components' priors."""

    def prior_deviances(self, params: Params, reference: Params) -> dict[str, tuple[Array, Array]]:
        """For each quantity: its deviance (K, K) in each component (columns) under each prior (rows).

        Beside it are the degrees of freedom (K,) of that deviance, which are 0 where the user stated no prior.
        """


@runtime_checkable
class Loosens(Protocol):
    """For a family whose M-step can put a parameter at a bound that EM never leaves."""

    def loosened(self, params: Params, reference: Params) -> Params:
        """The parameters of a start, moved off that bound."""

    def is_at_bound(self, params: Params, reference: Params) -> bool:
        """Whether an estimate has such a parameter. Its search then goes on, even if the first starts agree."""
