"""The levels of a categorical column. Among the values of a table, each cell is its level's position."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from .known import coded, word_of

type Level = str | bool | int | float


@dataclass(frozen=True)
class Levels:
    """A column's different values, in their order. `declared` says that it was a pandas category."""

    values: tuple[Level, ...]
    ordered: bool = False
    declared: bool = False

    @classmethod
    def of(cls, column: pd.Series) -> "Levels":
        """Those that occur in a column: in the order of its categories if it has any, and otherwise sorted."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            used = column.cat.remove_unused_categories().cat.categories
            return cls(_different(used), bool(column.dtype.ordered), declared=True)
        return cls.among(pd.factorize(column)[1])

    @classmethod
    def among(cls, values: Iterable[object]) -> "Levels":
        """The different ones of some `values`. Numbers come first, by their size, whether or not they are text."""
        return cls(tuple(sorted(_different(values), key=_place)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The levels as text, by which new rows are matched."""
        return tuple(str(word_of(value)) for value in self.values)

    @property
    def are_numbers(self) -> bool:
        """Whether the column held plain numbers."""
        return not self.declared and not any(isinstance(value, str | bool) for value in self.values)

    def codes(self, column: pd.Series) -> Array:
        """Each cell's position among the levels (n_rows,), or NaN for a blank. Any other level is refused."""
        codes = coded(column, self.names, f"Column {column.name!r}")
        return np.where(codes < 0, np.nan, codes)

    def decoded(self, codes: Array) -> Any:
        """The column (n_rows,) that these `codes` stand for: numbers, booleans, or else pandas categories."""
        positions = np.nan_to_num(codes, nan=-1).astype(int)
        column = pd.Categorical.from_codes(positions, pd.Index(self.values), self.ordered)  # type: ignore[arg-type]
        if self.are_numbers:
            return np.asarray(column)
        if self.declared or not all(isinstance(value, bool) for value in self.values):
            return column
        return column.astype("boolean" if (positions < 0).any() else "bool")


def _different(values: Iterable[object]) -> tuple[Level, ...]:
    """The first value for each word, in a type that a saved fit can hold."""
    firsts: dict[str | None, Level] = {None: ""}
    for value in values:
        plain = value.item() if isinstance(value, np.number | np.bool_) else value
        word = word_of(value)
        if isinstance(plain, float):  # as it is written, so that 2.0 is 2, and 0.1 in single precision is 0.1
            plain = int(plain) if plain.is_integer() else float(str(word))
        firsts.setdefault(word, plain if isinstance(plain, bool | int | float) else str(word))
    return tuple(firsts.values())[1:]


def _place(value: Level) -> tuple[float, str]:
    is_number = isinstance(value, Real) or str(value).removeprefix("-").replace(".", "", 1).isdecimal()
    return (float(value), "") if is_number else (np.inf, str(value).casefold())
