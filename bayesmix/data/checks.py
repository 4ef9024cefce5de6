"""The stages through which a table passes on its way to a fit. Each runs once.

1. Choose the columns, and the censored cells. `Observations` does so when it is made, since no kind is needed.
2. Convert parts to one unit.
3. Check the cells and the columns, as they were measured.
4. Complete the parts: learn the total that the rows share, and fill in what it settles.
5. Freeze the table, with its kind and its notes. It is then never checked as that kind again.
"""

from ..errors import DataWarning, warn
from .conversion import check_units, in_one_unit, on_conversion
from .kinds import Kind, kind_named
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


def check_table(table: Observations, kind_name: str) -> Observations:
    """Check a table that is to be fitted, warn once about odd rows, and return it with its notes."""
    if table.kind == kind_name:
        return table
    kind = kind_named(kind_name)
    table = in_one_unit(table, kind)
    notes, doubts = _check(table, kind)
    table, notes_on_gaps = _complete(table, kind)
    return _freeze(table, kind, notes + notes_on_gaps, doubts)


def checked_rows(table: Observations, kind_name: str) -> Observations:
    """Take new rows, or one partition's, through the same stages. Each row is judged alone, and nothing is learnt."""
    kind = kind_named(kind_name)
    if table.scales is None:  # or else they are in the fitted units already
        table = in_one_unit(table, kind)
    refuse_impossible_cells(table, kind)
    if kind.is_closed:
        table = with_remainders(table)
    return table._with(kind=kind.name)


def _check(table: Observations, kind: Kind) -> tuple[list[str], list[str]]:
    """Refuse the first fault that is found. If there is none, return the notes and the doubts."""
    refuse_too_little(table, kind)
    doubts = check_codes(table, kind)
    refuse_strays(table, kind)
    refuse_study_columns(table, kind)
    refuse_impossible_cells(table, kind)
    notes = check_few_valued(table, kind)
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


def _freeze(table: Observations, kind: Kind, notes: list[str], doubts: list[str]) -> Observations:
    """Mark the table as checked, with all that is to be said of it. Each doubt is also a warning."""
    if kind.is_closed:
        complete = table.take(~table.incomplete) if table.incomplete.any() else table  # spares a copy
        notes = on_conversion(table) + on_closure(complete) + notes + on_many_limits(table)
        doubts = on_odd_compositions(complete) + doubts
    notes = notes + table._described() + on_uninformative(table, kind)
    doubts = doubts + doubtful_columns(table, kind)
    for doubt in doubts:
        warn(doubt, DataWarning)
    return table._with(kind=kind.name, notes=(*notes, *doubts))
