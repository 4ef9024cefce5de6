"""What a long table says beside each value: its unit, its qualifiers and its detection limit."""

import re
from itertools import takewhile
from operator import eq
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Array
from ...data.cells import BELOW, BLANK, MISSING, NO_LIMIT, NOT_DETECTED, Cells
from ...data.names import words_of
from ...data.units import factor, shifted
from ...effort import HEAD_ROWS
from ...errors import DataError, listing
from ..laboratory import count_units
from ..layout import LIMITS, QUANTIFICATION
from ..qualifiers import (
    ABOVE,
    LONGEST_MARK,
    UNDER,
    is_called_qualifier,
    is_qualifier,
    matching,
    means_undetected,
)
from ..sheet import Sheet
from .lines import Coded, Lines, Pivot

_UNIT = r"units?|uom|einheit|unités?|unidad(es)?|eenheid|enhet"
_OF_SOMETHING_ELSE = {"depth", "height", "elevation", "time", "temperature", "weight", "effort"}
_LIMIT = r"[mi]?dl|m?rl|lo[dqr]|pql|(detect|report|quant).*\blimit|limit\b.*(detect|report|quant)"
# Columns that say yes or no, and their marks for a non-detect.
_YES_OR_NO = {
    r"(is )?detect(ed)?( flag)?": r"(?i)n|no|f|false|0",
    r"(is )?(cen|censored|non ?detect)( flag)?": r"(?i)y|yes|t|true|1",
}


class Conventions(NamedTuple):
    """The columns of a long table that say how to read its values."""

    units: list[str]
    qualifiers: dict[str, Coded]
    limits: list[str]  # those of quantification first, since a value under any limit is under those


def conventions_among(names: list[str], lines: Lines, samples: Coded) -> Conventions:
    """Find them among these columns."""
    limits = sorted(filter(_is_limit, names), key=lambda name: not re.match(QUANTIFICATION, name))
    units = [name for name in names if name not in limits and _holds_units(lines, name, samples)]
    return Conventions(units, {name: marks for name in names if (marks := _marks(lines, name))}, limits)


def follow(conventions: Conventions, sheet: Sheet, pivot: Pivot, value: str) -> None:
    """Give the wide sheet of the column `value` its qualifiers, its limits and its units."""
    assert sheet.cells
    undetected = _add_qualifiers(sheet, pivot, conventions.qualifiers)
    filled = {limit: _fill_limits(sheet.cells, pivot, limit, undetected) for limit in conventions.limits}
    if (unit := _unit_of(value, conventions.units, pivot.lines)) is None:
        return
    codes, words = pivot.lines.coded(unit)
    codes, known = codes[pivot.cells], words.tolist()
    for limit, cells in filled.items():  # a limit may have a unit of its own
        own = pivot.lines.coded(_unit_of(limit, conventions.units, pivot.lines) or unit)
        known += [word for word in own.words if word not in known]
        codes[cells] = pd.Index(known).get_indexer(own.words)[own.codes[pivot.cells[cells]]]
    _add_units(sheet, sheet.cells, codes, known)
    sheet.notes.append(f"The units were read from {unit!r}.")


def _is_limit(name: str) -> bool:
    words = words_of(name)
    if {"unit", "units", "type", "name", "url", "upper", "code"} & set(words):
        return False
    return bool(re.fullmatch(LIMITS, name, re.I) or re.search(rf"\b({_LIMIT})\b", " ".join(words)))


def _holds_units(lines: Lines, name: str, samples: Coded) -> bool:
    """Whether a column gives the values' units. One called Unit may also be a rock's, or a ward."""
    words, head = words_of(name), lines.head(name)
    if _OF_SOMETHING_ELSE & set(words):
        return False
    if not any(re.fullmatch(_UNIT, word) for word in words):
        return len(head) > 0 and 2 * count_units(head[:HEAD_ROWS]) > len(head[:HEAD_ROWS])
    stated = lines.coded(name).words
    if count_units(stated[:HEAD_ROWS]):
        return True
    return (stated != "").any() and not lines.settled_by(samples, [name])


def _unit_of(name: str, units: list[str], lines: Lines) -> str | None:
    """The column of units for a column of values: the one that is named most like it, or else the next."""

    def closeness(unit: str) -> tuple[int, bool, bool, int]:
        shared = len(list(takewhile(bool, map(eq, words_of(name), words_of(unit)))))
        step = lines.columns[unit] - lines.columns[name]
        return shared, "limit" not in words_of(unit), step == 1, -abs(step)

    return max(units, key=closeness, default=None)


def _marks(lines: Lines, name: str) -> Coded | None:
    """A column's qualifiers, with any that surely marks a non-detect as ``<``; or None if it holds none."""
    for header, undetected in _YES_OR_NO.items():
        if re.fullmatch(header, " ".join(words_of(name))):
            marks = lines.coded(name)
            return marks._replace(words=marks.words.mask(matching(marks.words, undetected), "<"))
    head = lines.head(name)
    if not is_called_qualifier(name) and (head.str.len() > LONGEST_MARK).any():
        return None
    marks = lines.coded(name)
    distinct = marks.words[marks.words != ""]
    are_marks = is_called_qualifier(name) and (distinct.str.len() <= LONGEST_MARK).all()
    if distinct.empty or not (are_marks or is_qualifier(name, distinct)):
        return None
    if means_undetected(name, distinct):
        return marks._replace(words=marks.words.mask(matching(marks.words, UNDER), "<"))
    return marks


def _add_qualifiers(sheet: Sheet, pivot: Pivot, flags: dict[str, Coded]) -> Array:
    """Give each analyte that has any a column of its qualifiers. Returns a mask of the non-detects, like the cells."""
    undetected, added = np.zeros(pivot.cells.shape, bool), {}
    names, numeric = list(sheet.frame)[: pivot.cells.shape[1]], set(sheet.numeric)
    for flag, marks in flags.items():
        codes = np.append(marks.codes, -1)[pivot.cells]
        under, above = (np.append(matching(marks.words, sign), False)[codes] for sign in (UNDER, ABOVE))
        typed = pd.Categorical(marks.words.mask(marks.words == ""))
        for j in np.flatnonzero((under | above).any(axis=0)):
            added[f"{names[j]} {flag}"] = typed.take(codes[:, j], allow_fill=True)
            sheet.qualifiers[f"{names[j]} {flag}"] = [names[j]]
            numeric.add(names[j])
        undetected |= under
        if under.any():
            sheet.notes.append(f"{flag!r} marks the non-detects.")
        if len(unread := marks.words[~matching(marks.words, f"{UNDER}|{ABOVE}|=|-|")]):
            sheet.notes.append(
                f"The marks {listing(unread)} in {flag!r} change no value. To leave out such lines, give "
                f"--exclude-rows {f'{flag}={unread.iloc[0]}'!r}."
            )
    sheet.numeric = [name for name in sheet.frame if name in numeric]
    sheet.frame = pd.concat([sheet.frame, pd.DataFrame(added, sheet.frame.index)], axis=1)
    sheet.aside |= set(added)
    return undetected


def _fill_limits(wide: Cells, pivot: Pivot, limit: str, undetected: Array) -> Array:
    """Give the non-detects that state no limit the one in their line. Returns a mask of those, like the cells."""
    at = wide.page.grid[:, : pivot.cells.shape[1]]
    kind = wide.kind[at]
    no_value = (kind == BLANK) | (kind == MISSING) | (wide.point[at] == 0)
    lacking = (undetected & no_value) | (kind == NO_LIMIT) | (kind == NOT_DETECTED)
    if lacking.any():
        limits = Cells(pivot.lines.page.part(pivot.positions(limit)[lacking][:, None], np.zeros((1, 1))))
        stated = np.fmin(limits.point, limits.comma) > 0
        lacking[lacking] = stated[:-1]  # the last is the page's blank
        wide.kind[at[lacking]] = BELOW
        wide.point[at[lacking]], wide.comma[at[lacking]] = limits.point[stated], limits.comma[stated]
    return lacking


def _add_units(sheet: Sheet, wide: Cells, units: Array, words: list[str]) -> None:
    """Give each analyte its commonest unit, and convert its other values. `units` has each cell's among the `words`."""
    for name, codes in zip(list(sheet.frame), units.T):
        at = sheet.positions[name]
        has_value = wide.kind[at] >= BELOW
        counts = np.bincount(codes[has_value], minlength=len(words))
        used = [words[code] for code in np.argsort(-counts, kind="stable") if counts[code]]
        given = [word for word in used if word]
        if not given:
            continue
        sheet.units[name] = unit = given[0]
        factors = {word: factor(word, unit) for word in given}
        if set(factors.values()) == {1}:
            continue
        if None in factors.values() or given != used:
            sheet.faults[name] = DataError(
                f"{name!r} is given in {listing(word or 'no unit' for word in used)}, which cannot be brought to "
                "one. Leave out the lines in the other units (--exclude-rows), or the analyte (--exclude). Or name "
                "the analytes by their units too, as in --long sample,analyte+unit,value."
            )
            continue
        times = np.array([factors.get(word, 1.0) for word in words])[codes]
        wide.point[at], wide.comma[at] = shifted(wide.point[at], times), shifted(wide.comma[at], times)
        typed = sheet.frame[name]
        sheet.frame[name] = typed.mask(times != 1, typed + " " + np.array(words)[codes])
        sheet.notes.append(f"The values of {name!r} in {listing(given[1:])} were converted to {unit}.")
