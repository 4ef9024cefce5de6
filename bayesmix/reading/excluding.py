"""Leaving rows out, by their names or by a condition such as ``valid=0``."""

import operator
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.cells import are_codes
from ..display import count
from ..errors import DataError, listing
from .numbers import read_numbers
from .sheet import Sheet, called

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    """A column, a sign such as ``=`` or ``>``, and what the column is compared with."""

    column: str
    sign: str
    value: str

    @property
    def is_equality(self) -> bool:
        """Whether the sign is ``=`` or ``!=``, which text can meet too."""
        return self.sign not in _COMPARISONS

    def met_by(self, cells: pd.Series) -> Array:
        """Mask (n,) of the cells that meet an equality, as text or as numbers. An empty value is a blank."""
        codes, distinct = pd.factorize(cells)
        typed = pd.Series([*map(str, distinct), "", self.value])
        numbers = pd.to_numeric(
            typed.mask(are_codes(typed)).str.replace(",", "."), errors="coerce"
        ).to_numpy()
        equal = ((typed == self.value).to_numpy() | (numbers == numbers[-1]))[:-1]
        return equal[codes] == (self.sign == "=")


def condition_in(rule: str, columns: Collection[str]) -> Condition | None:
    """The condition that a rule states on one of these columns, if it does."""
    for sign in re.finditer(r"!=|[<>]=?|==?", rule):
        if len(names := called(rule[: sign.start()].strip(), columns)) == 1:
            return Condition(names[0], sign[0].replace("==", "="), rule[sign.end() :].strip())
    return None


def without_rows(sheet: Sheet) -> tuple[Sheet, Array]:
    """The sheet without the rows that the user has left out, and a mask (n_rows,) of those that stay."""
    kept = np.ones(len(sheet.frame), bool)
    if not sheet.how.exclude_rows:
        return sheet, kept
    labels = sheet.frame.index.astype("str")
    named = set(labels[labels.isin(sheet.how.exclude_rows)])
    kept &= ~labels.isin(named)
    conditions = [_condition(sheet, rule) for rule in sheet.how.exclude_rows if rule not in named]
    # Equalities come first, since the rows that they leave out may hold no numbers to compare.
    for condition in sorted(conditions, key=lambda condition: not condition.is_equality):
        if condition.is_equality:
            kept &= ~condition.met_by(sheet.column(condition.column))
        elif kept.any():
            kept[kept] = ~_compared(sheet.with_rows(kept), condition)
    if not kept.any():
        raise DataError(
            f"No row is left, once {listing(sheet.how.exclude_rows)} is left out. Change --exclude-rows."
        )
    names = f": {listing(sheet.frame.index[~kept], 20)}" if not kept.all() else ""
    sheet.notes.append(f"Left out {count(int((~kept).sum()), 'row')}, as asked{names}.")
    return sheet.with_rows(kept), kept


def _condition(sheet: Sheet, rule: str) -> Condition:
    if condition := condition_in(rule, sheet.names):
        return condition
    raise DataError(
        f"{rule!r} in --exclude-rows is neither a row's name, such as {listing(sheet.frame.index[:1])}, nor a "
        f"condition such as valid=0 or depth>30 on one of the columns {listing(sheet.names, 20)}."
    )


def _compared(sheet: Sheet, condition: Condition) -> Array:
    """Mask (n_rows,) of the rows that meet an inequality. A blank meets none."""
    name = condition.column
    column = read_numbers(sheet, [name])[name] if name in sheet.numeric else sheet.column(name)
    bound = pd.to_numeric(condition.value, errors="coerce")
    if column.dtype.kind not in "fiu" or np.isnan(bound):
        raise DataError(
            f"{''.join(condition)!r} in --exclude-rows needs a number, and a column of nothing but numbers and "
            "blanks. For text, write = or !=."
        )
    return _COMPARISONS[condition.sign](column.to_numpy(float, na_value=np.nan), bound)
