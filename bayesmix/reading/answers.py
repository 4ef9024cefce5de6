"""From a sheet's columns as typed to their levels."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..data.cells import BLANK, MISSING, NUMBER, numbers_among
from ..data.known import MAY_BE_A_LEVEL
from .numbers import read_numbers
from .sheet import Sheet


def read_words(sheet: Sheet, name: str) -> pd.Series:
    """A column as it was typed, with NaN where it says that nothing is known. "None" is an answer."""
    column, missing = sheet.column(name), sheet.how.missing
    if sheet.cells is not None and name in sheet.positions:  # which covers the cells of `missing`
        is_answer = column.isin(set(MAY_BE_A_LEVEL) - set(missing))
        return column.mask((sheet.cells.kind[sheet.positions[name]] == MISSING) & ~is_answer)
    return column.mask(column.isin([*missing, *numbers_among(missing)])) if missing else column


def read_columns(sheet: Sheet, names: Sequence[str], categorical: Collection[str]) -> pd.DataFrame:
    """These columns as numbers, but for those of the `categorical` ones that hold anything else."""
    worded = {
        name: read_words(sheet, name) for name in names if name in categorical and not _is_plain(sheet, name)
    }
    for name in worded.keys() & sheet.faults.keys():
        raise sheet.faults[name]
    numbers = read_numbers(sheet, [name for name in names if name not in worded])
    if not worded:
        return numbers
    frame = numbers.assign(**{name: column.array for name, column in worded.items()})[list(names)]
    frame.attrs = numbers.attrs
    return frame


def _is_plain(sheet: Sheet, name: str) -> bool:
    """Whether a column holds nothing but numbers and gaps, unlike one of 1, 2 and 3+."""
    if name not in sheet.numeric or sheet.cells is None or name not in sheet.positions:
        return name in sheet.numeric
    kind = sheet.cells.kind[sheet.positions[name]]
    return bool(((kind == NUMBER) | (kind == BLANK) | np.asarray(read_words(sheet, name).isna())).all())
