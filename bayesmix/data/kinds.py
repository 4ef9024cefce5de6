"""The kinds of data, and the facts about each on which checks, starts, summaries and figures depend.

Users, families and saved files name a kind by a string. Other modules ask for a fact, and never compare the name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Array
from ..errors import one_of
from .compositions import closed, clr


@dataclass(frozen=True, kw_only=True)
class Kind:
    """What the cells of a table are, whichever family is fitted to them."""

    name: str

    # The columns are parts of a whole. So a row is shown as shares, and the other shares settle the last.
    has_parts: bool
    # A row's total means nothing. So its parts are brought to one unit, closed, and modelled by their log-ratios.
    is_closed: bool
    # The values are whole numbers, which are exact. A row has a probability, so no component can spike on it.
    is_discrete: bool
    # Most columns are nearly all zero, so their spread is no scale to divide them by.
    is_sparse: bool
    allows_negatives: bool
    allows_gaps: bool  # whether a cell may be missing or censored

    cell_noun: str  # what a sentence calls one value, with its article
    column_noun: str  # what a sentence calls one column
    column_dim: str  # the name of the columns' dimension, in parameters and draws

    # It puts rows (n_rows, n_columns) on a scale on which they can be compared with no model, column by column.
    embed: Callable[[Array], Array]
    embedded_noun: str  # what a sentence calls one value on that scale

    @property
    def has_depth(self) -> bool:
        """Whether each row has a total of its own, such as a number of reads, on which the model conditions."""
        return self.has_parts and not self.is_closed

    def n_free_columns(self, n_columns: int) -> int:
        """How many of a row's `n_columns` values can vary, once any total is given."""
        return n_columns - 1 if self.has_parts else n_columns

    def shown(self, values: Array) -> Array:
        """The rows (..., n_columns) as summaries and figures show them: parts as shares, and others as they are."""
        return closed(values) if self.has_parts else values


def _root_shares(counts: Array) -> Array:
    return np.sqrt(closed(counts))


COMPOSITIONAL = Kind(
    name="compositional",
    has_parts=True,
    is_closed=True,
    is_discrete=False,
    is_sparse=False,
    allows_negatives=False,
    allows_gaps=True,
    cell_noun="a part",
    column_noun="part",
    column_dim="part",
    embed=clr,
    embedded_noun="centred log-ratio",
)
CONTINUOUS = Kind(
    name="continuous",
    has_parts=False,
    is_closed=False,
    is_discrete=False,
    is_sparse=False,
    allows_negatives=True,
    allows_gaps=True,
    cell_noun="a measurement",
    column_noun="column",
    column_dim="feature",
    embed=np.asarray,  # the values as they stand
    embedded_noun="value",
)
COUNTS = Kind(
    name="counts",
    has_parts=True,
    is_closed=False,
    is_discrete=True,
    is_sparse=True,
    allows_negatives=False,
    allows_gaps=False,
    cell_noun="a count",
    column_noun="column",
    column_dim="part",
    embed=_root_shares,
    embedded_noun="root share",
)
KINDS = {kind.name: kind for kind in (COMPOSITIONAL, CONTINUOUS, COUNTS)}


def kind_named(name: str) -> Kind:
    """The kind of data that has this name. Any other name is refused."""
    one_of("kind", name, KINDS)
    return KINDS[name]


class _NamesKind(Protocol):
    @property
    def kind(self) -> str | None: ...


def kind_of(owner: _NamesKind) -> Kind:
    """The kind of data that a family fits, or that a table was checked as. Unchecked rows are plain numbers."""
    return CONTINUOUS if owner.kind is None else kind_named(owner.kind)
