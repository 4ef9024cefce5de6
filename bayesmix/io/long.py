"""Long tables, which have a line for each sample and analyte, pivoted with their units and qualifiers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, takewhile
from operator import eq
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.cells import BELOW, BLANK, MISSING, NO_LIMIT, NOT_DETECTED, Cells
from ..data.names import words_of
from ..data.page import Page, check_size
from ..data.units import factor, shifted
from ..effort import HEAD_ROWS
from ..errors import DataError, listing
from .laboratory import count_units
from .layout import LIMITS, QUANTIFICATION
from .long_lines import Coded, Lines, coded, lines_of
from .options import Reading
from .qualifiers import ABOVE, UNDER, is_called_qualifier, is_qualifier, means_undetected
from .sheet import Sheet, called, row_names, sheet_of

_UNIT = r"units?|uom|einheit|unités?|unidad(es)?|eenheid|enhet"
_OF_SOMETHING_ELSE = {"depth", "height", "elevation", "time", "temperature", "weight", "effort"}
_LIMIT = r"[mi]?dl|m?rl|lo[dqr]|pql|(detect|report|quant).*\blimit|limit\b.*(detect|report|quant)"
# Columns that say yes or no, and their marks for a non-detect.
_YES_OR_NO = {
    r"(is )?detect(ed)?( flag)?": r"(?i)n|no|f|false|0",
    r"(is )?(cen|censored|non ?detect)( flag)?": r"(?i)y|yes|t|true|1",
}


class _Pivot(NamedTuple):
    """A long table's lines, and the one that gives each cell of the wide table."""

    lines: Lines
    cells: Array  # (n_samples, n_analytes), and -1 where there is none

    def positions(self, column: str) -> Array:
        """Where each cell's line has this column, (n_samples, n_analytes)."""
        return np.append(self.lines.positions(column), -1)[self.cells]


def pivoted(page: Page, how: Reading) -> Sheet:
    """The wide sheet of a long table. Columns that describe a whole sample come along, and are set aside."""
    lines, (sample, analyte, (value,)), how = lines_of(page, how)
    samples, analytes = lines.key(sample), lines.key(analyte)
    check_size(len(samples.words) * len(analytes.words))
    cells, repeats = _pivot(samples, analytes)
    pivot, names = _Pivot(lines, np.asfortranarray(cells)), analytes.words.tolist()
    others = [name for name in lines.columns if name not in (*analyte, value) and [name] != sample]
    limits = sorted(filter(_is_limit, others), key=lambda name: not re.match(QUANTIFICATION, name))
    units = [name for name in others if name not in limits and _holds_units(lines, name, samples, analytes)]
    flags = {name: marks for name in others if (marks := _marks(lines, name))}
    firsts = samples.firsts() if how.with_others else np.empty(0, int)
    others = [name for name in others if name not in (*limits, *units, *flags, *names)]
    carried = [name for name in others if how.with_others and lines.is_settled(name, samples, firsts)]

    body = np.vstack([pivot.positions(value).T, *(lines.positions(name)[firsts] for name in carried)]).T
    origins = np.vstack([pivot.cells.T, *[firsts] * len(carried)]).T
    wide = Cells(lines.page.part(body, lines.numbers[origins]), how.missing)
    sheet = sheet_of(wide, [*names, *carried], wide.page.grid, how)
    sheet.frame.index = _index(samples.words, sample[0] if len(sample) == 1 else None)
    sheet.aside |= set(carried)
    sheet.notes += [
        *lines.notes,
        f"Read as a long table of {len(samples.words):,} samples and {len(names):,} analytes.",
    ]
    unit = _unit_of(value, units, lines)
    stated = None if unit is None else pivot.positions(unit)
    undetected = _add_qualifiers(sheet, pivot, flags)
    for limit in limits:
        filled = _fill_limits(wide, pivot, limit, undetected)
        if stated is not None and (own := _unit_of(limit, units, lines)):
            stated[filled] = pivot.positions(own)[filled]
    if stated is not None:
        _add_units(sheet, wide, lines.page, stated)
        sheet.notes.append(f"The units were read from {unit!r}.")
    _refuse_repeats(sheet, pivot, samples, analytes, repeats, [*others, *units])
    for first, second in _respelt(analytes.words, cells.T >= 0):
        sheet.faults[second] = DataError(f"{first!r} and {second!r} may be one analyte. Write them alike.")
    for first, second in _respelt(samples.words, cells >= 0):
        raise DataError(
            f"{first!r} and {second!r} may be one sample. Write them alike, or name them further apart."
        )
    # The long table's own columns are gone, so to leave one out is no mistake.
    sheet.how = replace(
        how, exclude=[n for n in how.exclude if sheet.called(n) or not called(n, lines.columns)]
    )
    return sheet


def _pivot(samples: Coded, analytes: Coded) -> tuple[Array, Array]:
    """The first line (n_samples, n_analytes) of each sample and analyte, and the lines (n,) that repeat one."""
    levels = [np.arange(len(key.words)) for key in (samples, analytes)]
    index = pd.MultiIndex(levels, [samples.codes, analytes.codes], verify_integrity=False)
    lines, repeats = pd.Series(np.arange(len(index)), index), np.empty(0, int)
    try:
        return lines.unstack(fill_value=-1).to_numpy(), repeats
    except ValueError:
        again = index.duplicated()
        return lines[~again].unstack(fill_value=-1).to_numpy(), np.flatnonzero(again)


def _index(typed: pd.Series, name: str | None) -> pd.Index:
    """The samples' names. Depths and times stay numbers, so that they can give the order."""
    index = row_names(typed).rename(name)
    if index.dtype == "str" and typed[:HEAD_ROWS].str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all():
        numbers = pd.Index(pd.to_numeric(typed, errors="coerce"), name=name)
        return numbers if numbers.is_unique and numbers.dtype.kind == "f" and not numbers.hasnans else index
    return index


def _is_limit(name: str) -> bool:
    words = words_of(name)
    if {"unit", "units", "type", "name", "url", "upper", "code"} & set(words):
        return False
    return bool(re.fullmatch(LIMITS, name, re.I) or re.search(rf"\b({_LIMIT})\b", " ".join(words)))


def _holds_units(lines: Lines, name: str, samples: Coded, analytes: Coded) -> bool:
    """Whether a column gives the values' units. One called Unit may also be a rock's, or a ward."""
    words, head = words_of(name), lines.head(name)
    if _OF_SOMETHING_ELSE & set(words):
        return False
    if not any(re.fullmatch(_UNIT, word) for word in words):
        return len(head) > 0 and 2 * count_units(head[:HEAD_ROWS]) > len(head[:HEAD_ROWS])
    stated = lines.coded(name).words
    if count_units(stated[:HEAD_ROWS]):
        return True
    return (stated != "").any() and not lines.is_settled(name, samples, samples.firsts())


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
            return marks._replace(words=marks.words.mask(marks.words.str.fullmatch(undetected), "<"))
    head = lines.head(name)
    if not is_called_qualifier(name) and (head.str.len() > 4).any():
        return None
    marks = lines.coded(name)
    distinct = marks.words[marks.words != ""]
    if distinct.empty or not is_qualifier(name, distinct):
        return None
    if means_undetected(name, distinct):
        return marks._replace(words=marks.words.mask(marks.words.str.fullmatch(UNDER), "<"))
    return marks


def _add_qualifiers(sheet: Sheet, pivot: _Pivot, flags: dict[str, Coded]) -> Array:
    """Give each analyte that has any a column of its qualifiers. Returns a mask of the non-detects, like the cells."""
    undetected, added = np.zeros(pivot.cells.shape, bool), {}
    names, numeric = list(sheet.frame)[: pivot.cells.shape[1]], set(sheet.numeric)
    for flag, marks in flags.items():
        codes = np.append(marks.codes, -1)[pivot.cells]
        under, above = (np.append(marks.words.str.fullmatch(sign), False)[codes] for sign in (UNDER, ABOVE))
        typed = pd.Categorical(marks.words.mask(marks.words == ""))
        for j in np.flatnonzero((under | above).any(axis=0)):
            added[f"{names[j]} {flag}"] = typed.take(codes[:, j], allow_fill=True)
            sheet.qualifiers[f"{names[j]} {flag}"] = [names[j]]
            numeric.add(names[j])
        undetected |= under
        if under.any():
            sheet.notes.append(f"{flag!r} marks the non-detects.")
        if len(unread := marks.words[~marks.words.str.fullmatch(f"{UNDER}|{ABOVE}|=|-|")]):
            sheet.notes.append(
                f"The marks {listing(unread)} in {flag!r} change no value. To leave out such lines, give "
                f"--exclude-rows {f'{flag}={unread.iloc[0]}'!r}."
            )
    sheet.numeric = [name for name in sheet.frame if name in numeric]
    sheet.frame = pd.concat([sheet.frame, pd.DataFrame(added, sheet.frame.index)], axis=1)
    sheet.aside |= set(added)
    return undetected


def _fill_limits(wide: Cells, pivot: _Pivot, limit: str, undetected: Array) -> Array:
    """Give the non-detects that state no limit the one in their line. Returns a mask of those, like the cells."""
    at = wide.page.grid[:, : pivot.cells.shape[1]]
    kind = wide.kind[at]
    no_value = (kind == BLANK) | (kind == MISSING) | (wide.point[at] == 0)
    lacking = (undetected & no_value) | (kind == NO_LIMIT) | (kind == NOT_DETECTED)
    if lacking.any():
        limits = Cells(pivot.lines.page.part(pivot.positions(limit)[lacking][:, None], np.zeros((1, 1))))
        stated = np.flatnonzero(np.fmin(limits.point, limits.comma) > 0)
        lacking[lacking] = np.isin(np.arange(lacking.sum()), stated)
        wide.kind[at[lacking]] = BELOW
        wide.point[at[lacking]], wide.comma[at[lacking]] = limits.point[stated], limits.comma[stated]
    return lacking


def _add_units(sheet: Sheet, wide: Cells, page: Page, stated: Array) -> None:
    """Give each analyte its commonest unit, from those at the positions `stated`, and convert its other values."""
    units = coded(page, stated.ravel("F"))
    words = units.words.tolist()
    for name, codes in zip(list(sheet.frame), units.codes.reshape(stated.shape[::-1])):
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
        sheet.frame[name] = typed.mask(times != 1, typed + " " + units.words.array.take(codes))
        sheet.notes.append(f"The values of {name!r} in {listing(given[1:])} were converted to {unit}.")


def _refuse_repeats(
    sheet: Sheet, pivot: _Pivot, samples: Coded, analytes: Coded, repeats: Array, others: Sequence[str]
) -> None:
    """Refuse each analyte that a sample has twice, if it is asked for, and name what tells the two lines apart."""
    lines, names = pivot.lines, list(sheet.frame)
    for j, again in pd.Series(repeats).groupby(analytes.codes[repeats]):
        rows = samples.codes[again]
        pair = np.array([pivot.cells[rows[0], j], again.iloc[0]])
        differing = [name for name in others if lines.page.column(lines.positions(name)[pair]).is_unique]
        numbers = lines.numbers[pair]
        sheet.faults[names[j]] = DataError(
            f"Sample {samples.words[rows[0]]!r} has {names[j]!r} more than once, in lines {numbers[0]} and "
            f"{numbers[1]}{f', and {len(rows) - 1:,} more lines repeat it' if len(rows) > 1 else ''}. "
            + (
                f"Those two differ in {listing(differing)}. Join such a column to the sample's or the analyte's, as "
                f"in --long 'sample+{differing[0]},analyte,value', or leave out some lines (--exclude-rows)."
                if differing
                else "Remove or average the repeats, or leave out the analyte (--exclude)."
            )
        )
        sheet.frame.iloc[np.unique(rows), j] = "repeated"


def _respelt(names: pd.Series, present: Array) -> Iterator[tuple[str, str]]:
    """Pairs of names that differ only as typing does, and are never `present` (n_names, n_others) together."""
    partial = np.flatnonzero(~present.all(axis=1))
    plain = (
        names.iloc[partial].str.normalize("NFKC").str.lower().str.replace(r"[\s\x00]|[.,;]$", "", regex=True)
    )
    again = plain.duplicated(keep=False).to_numpy()
    for _, alike in pd.Series(partial[again]).groupby(plain[again].to_numpy()):
        for first, second in combinations(alike, 2):
            if not (present[first] & present[second]).any():
                yield names[first], names[second]
