"""The kinds of data, and the facts about each on which checks, starts, summaries and figures depend.

Users, families and saved files name a kind by a string, and a mixed table's by `ColumnKinds`. Other modules ask for a
fact, and never compare the name.
"""

import shlex
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..arrays import Array
from ..errors import DataError, listing, one_of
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
    # The values are positions among a column's levels, and their sizes mean nothing.
    has_levels: bool = False
    # Its families take the columns as independent within a cluster, so any association there is a misfit.
    is_independent: bool = False
    allows_negatives: bool
    allows_gaps: bool  # whether a cell may be missing or, unless it is discrete, censored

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
CATEGORICAL = Kind(
    name="categorical",
    has_parts=False,
    is_closed=False,
    is_discrete=True,
    is_sparse=True,
    has_levels=True,
    is_independent=True,
    allows_negatives=True,
    allows_gaps=True,
    cell_noun="a category",
    column_noun="categorical column",
    column_dim="item",
    embed=np.asarray,
    embedded_noun="value",
)
EVENTS = Kind(
    name="events",
    has_parts=False,
    is_closed=False,
    is_discrete=True,
    is_sparse=True,
    is_independent=True,
    allows_negatives=False,
    allows_gaps=True,
    cell_noun="an event count",
    column_noun="event count",
    column_dim="event",
    embed=np.asarray,
    embedded_noun="value",
)
KINDS = {kind.name: kind for kind in (COMPOSITIONAL, CONTINUOUS, COUNTS, CATEGORICAL, EVENTS)}
_MIXED = replace(CONTINUOUS, name="mixed", column_dim="column")

type Group = tuple[str, tuple[str, ...]]  # the name of a kind, and some columns of it


class ColumnKinds(tuple[Group, ...]):
    """The kind of a mixed table: one group of columns for each kind, but for parts one for each whole.

    It prints as the ``kind`` that a user would give. The order of the groups and of their columns does not count.
    """

    __slots__ = ()

    @classmethod
    def of(cls, given: Iterable[tuple[str, object]]) -> "ColumnKinds":
        """Check and gather pairs of a kind's name and its columns."""
        groups: dict[object, Group] = {}
        for number, (name, columns) in enumerate(given):
            key = number if kind_named(name).has_parts else name
            groups[key] = name, (*groups.get(key, ("", ()))[1], *column_names(name, columns))
        if not groups:
            raise DataError("No columns are named. Give some, as in kind={'categorical': ['smoker']}.")
        made = cls(groups.values())
        if twice := [name for name in dict.fromkeys(made.columns) if made.columns.count(name) > 1]:
            raise DataError(
                f"Column {listing(twice)} is named more than once, and would count twice. Name each column once."
            )
        return made

    @property
    def columns(self) -> list[str]:
        """The columns of all the groups."""
        return [name for _, columns in self for name in columns]

    def __hash__(self) -> int:
        return hash(frozenset((name, frozenset(columns)) for name, columns in self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ColumnKinds) and hash(self) == hash(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        pairs = [(name, list(columns)) for name, columns in self]
        return repr(dict(pairs) if len(dict(pairs)) == len(pairs) else pairs)


type KindName = str | ColumnKinds
type GivenKind = str | Mapping[str, Sequence[Hashable] | str] | Sequence[tuple[str, Sequence[Hashable]]]


def column_names(owner: str, columns: object) -> tuple[str, ...]:
    """The names of one column or of several, as text. The refusal of none names their `owner`."""
    names = tuple(map(str, columns if np.iterable(columns) and not isinstance(columns, str) else [columns]))  # type: ignore[arg-type]
    if not names or columns is None:
        raise DataError(f"{owner} has no columns. Name some, or leave it out.")
    return names


def checked_kind(given: GivenKind) -> KindName:
    """A user's `kind`: the name of one, or a mapping from such names to columns."""
    if isinstance(given, Mapping):
        return ColumnKinds.of(given.items())
    if isinstance(given, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in given
    ):
        return ColumnKinds.of(given)
    return kind_named(given).name  # type: ignore[arg-type]


def kind_named(name: KindName) -> Kind:
    """The kind of data that has this name, and any other is refused. A mixed one has only a whole row's facts."""
    if isinstance(name, ColumnKinds):
        kinds = [KINDS[each] for each, _ in name]
        return replace(
            _MIXED,
            is_discrete=all(kind.is_discrete for kind in kinds),
            is_sparse=all(kind.is_sparse for kind in kinds),
        )
    one_of("kind", name, KINDS)
    return KINDS[name]


def groups_of(name: KindName, columns: Sequence[str]) -> Sequence[Group]:
    """The groups of a table that has these `columns`. One of a single kind is one group."""
    return name if isinstance(name, ColumnKinds) else [(name, tuple(columns))]


def columns_with_levels(name: KindName, columns: Sequence[str]) -> list[str]:
    """Those of a table's `columns` that are categorical under this kind."""
    return [column for kind, own in groups_of(name, columns) if KINDS[kind].has_levels for column in own]


def how_to_declare(columns: Sequence[str]) -> str:
    """The end of a refusal's sentence, which says how to fit these `columns` as categories."""
    names = list(map(str, columns))
    return (
        f"say so with --categorical {shlex.quote(','.join(names))}, or kind={{'categorical': {names}, ...}}"
    )


class _NamesKind(Protocol):
    @property
    def kind(self) -> KindName | None: ...


def kind_of(owner: _NamesKind) -> Kind:
    """The kind of data that a family fits, or that a table was checked as. Unchecked rows are plain numbers."""
    return CONTINUOUS if owner.kind is None else kind_named(owner.kind)
