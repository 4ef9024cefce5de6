"""The stages through which a table passes on its way to a fit. Each runs once.

1. Choose the columns, and the censored cells. `Observations` does so when it is made, since no kind is needed.
2. Convert parts to one unit, and numbers to levels or levels to numbers.
3. Check the cells and the columns, as they were measured.
4. Complete the parts: learn the total that the rows share, and fill in what it settles.
5. Freeze the table, with its kind and its notes. It is then never checked as that kind again.

The groups of a mixed table go through stages 2 to 4 one by one.
"""

from ..errors import DataWarning, warn
from .categories import as_categories, check_levels, in_levels
from .conversion import check_units, in_one_unit, on_conversion
from .kinds import ColumnKinds, Kind, KindName, checked_kind, kind_of
from .mixed import apart, together, with_columns_of
from .notes import on_closure, on_many_limits, on_odd_compositions, on_uninformative
from .observations import Observations
from .refusals import (
    check_codes,
    check_few_valued,
    refuse_impossible_cells,
    refuse_one_composition,
    refuse_too_little,
)
from .strays import doubtful_columns, refuse_strays
from .study_columns import refuse_study_columns
from .totals import on_remainders, refuse_wrong_total, with_remainders, with_total


def check_table(table: Observations, kind_name: KindName) -> Observations:
    """Check a table that is to be fitted, warn once about odd rows, and return it with its notes."""
    if table.kind == kind_name:
        return table
    table, parts, notes, doubts = with_columns_of(table, checked_kind(kind_name)), [], [], []
    for part, kind in apart(table, kind_name):
        part = in_one_unit(_coded(part, kind), kind)
        notes_on_cells, doubts_on_cells = _check(part, kind, are_named=isinstance(kind_name, ColumnKinds))
        part, notes_on_gaps = _complete(part, kind)
        own_notes, own_doubts = _remarks(part, kind, notes_on_cells + notes_on_gaps, doubts_on_cells)
        parts.append(part)
        notes.extend(own_notes)
        doubts.extend(own_doubts)
    return _freeze(together(table, kind_name, parts), notes, doubts)


def checked_rows(table: Observations, kind_name: KindName) -> Observations:
    """Take new rows, or one partition's, through the same stages. Each row is judged alone, and no total is learnt."""
    table, parts = with_columns_of(table, kind_name), []
    for part, kind in apart(table, kind_name):
        part = _coded(part, kind)
        if part.scales is None:  # or else they are in the fitted units already
            part = in_one_unit(part, kind)
        refuse_impossible_cells(part, kind)
        parts.append(with_remainders(part) if kind.is_closed else part)
    return together(table, kind_name, parts)


def _coded(table: Observations, kind: Kind) -> Observations:
    return as_categories(table) if kind.has_levels else in_levels(table, {})


def _check(table: Observations, kind: Kind, are_named: bool) -> tuple[list[str], list[str]]:
    """Refuse the first fault that is found. If there is none, return the notes and the doubts.

    Columns that `are_named` for their kind may have few values.
    """
    refuse_too_little(table, kind)
    if kind.has_levels:
        refuse_impossible_cells(table, kind)
        return [], check_levels(table)
    doubts = check_codes(table, kind)
    refuse_strays(table, kind)
    refuse_study_columns(table, kind)
    refuse_impossible_cells(table, kind)
    notes = check_few_valued(table, kind, are_named or table.chosen)
    if are_named and not table.chosen:
        notes, doubts = [], doubts + notes
    if kind.is_closed:
        doubts += check_units(table)
    return notes, doubts


def _complete(table: Observations, kind: Kind) -> tuple[Observations, list[str]]:
    """Learn any total of the rows, and fill in the parts that it settles. Return the table, and notes on those."""
    notes = []
    if kind.is_closed:
        table = with_total(table)
        notes = on_remainders(table)
        table = with_remainders(table)
        refuse_one_composition(table)
    refuse_wrong_total(table)
    return table, notes


def _remarks(
    table: Observations, kind: Kind, notes: list[str], doubts: list[str]
) -> tuple[list[str], list[str]]:
    """The `notes` and the `doubts` on columns of one kind, with those that their completed rows add."""
    if kind.is_closed:
        complete = table.take(~table.incomplete) if table.incomplete.any() else table  # spares a copy
        notes = on_conversion(table) + on_closure(complete) + notes + on_many_limits(table)
        doubts = on_odd_compositions(complete) + doubts
    return notes, doubts if kind.has_levels else doubts + doubtful_columns(table, kind)


def _freeze(table: Observations, notes: list[str], doubts: list[str]) -> Observations:
    """Give the table all that is to be said of it. Each doubt is also a warning."""
    notes = notes + table._described() + on_uninformative(table, kind_of(table))
    for doubt in doubts:
        warn(doubt, DataWarning)
    return table._with(notes=(*notes, *doubts))
