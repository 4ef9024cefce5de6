"""The way from a command's file and options to checked rows and families."""

from dataclasses import replace
from functools import partial

from ..data.checks import check_table
from ..data.kinds import kind_of
from ..errors import DataError, whole_number
from ..families.base import Family
from ..model.mixture import MAX_COMPONENTS, Mixture, checked_table
from . import inputs
from .families import chosen_families
from .inputs import LoadedRows
from .options import Choice, Source
from .refusal import Checks, accepted


def rows_and_families(
    source: Source, choice: Choice, k: int | None = None, truth: str | None = None, checks: Checks = ()
) -> tuple[LoadedRows, list[Family]]:
    """The checked rows and the families. All faults in the file and in the options are refused together."""

    def attempt(source: Source, choice: Choice) -> tuple[LoadedRows, list[Family]]:
        if k is not None and len(inputs.split(choice.family)) > 1 + bool(source.categorical) + bool(
            source.events
        ):
            raise DataError("Name one family. To rank several, leave out -k, or use bayesmix select.")
        sheet = inputs.open_sheet(source, choice)
        columns = inputs.chosen_columns(source, sheet, truth, choice)
        rows = inputs.load(source, sheet, columns, inputs.level_columns(source, choice, sheet, columns))
        families = chosen_families(source, choice, rows)
        inputs.check_kind(rows, kind_of(families[0]))
        if k is None or not 1 <= k <= MAX_COMPONENTS:
            return replace(rows, table=check_table(rows.table, families[0].kind)), families
        return replace(rows, table=checked_table(Mixture(families[0], k), rows.table)), families

    if k is not None:
        checks = [*checks, partial(whole_number, "-k", k, 1, MAX_COMPONENTS)]
    return accepted(attempt, source, choice, checks)
