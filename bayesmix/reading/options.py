"""How the user has said that a file is to be read."""

from collections.abc import Sequence
from dataclasses import dataclass

type Key = str | Sequence[str]  # one column, or several that together name a sample or an analyte


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of `read_table`, which the commands have too."""

    exclude: Sequence[str] = ()
    exclude_rows: Sequence[str] = ()
    long: Sequence[Key] | None = None
    transpose: bool | None = None
    sheet: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()
    taxon_rank: str | None = None
    blanks_are_zeros: bool = False
    negatives_are_limits: bool = False
    chosen: bool = False  # whether the columns to keep were named, which answers some questions
    with_others: bool = True  # whether a long table brings the columns that describe whole samples
    first_row: int = 0  # the number of the first row, if the rows have no names
    is_wide: bool = False  # columns of text are answers, so none names the analytes of a long table
