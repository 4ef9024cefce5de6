"""A laboratory's qualifiers: columns of marks such as ``<`` and ``U``, which say that a value is only a limit."""

import re

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.cells import BELOW, MISSING, NO_LIMIT, NUMBER
from ..data.units import namesakes_in_any_case
from ..errors import DataError, listing
from .sheet import Sheet

LONGEST_MARK = 4  # in letters, of a qualifier that is not written out
_LIMIT = r".*(?:detection|reporting|quanti|operating).*"
_SAID_UNDER = (
    r"<=?|≤|(?i:n\.?d\.?|bdl|b[qr]l|bl[dq]|lt|< ?(?:lo[dqr]|m?dl|m?rl)|no[nt][ -]?detect(?:ed)?|less than"
    rf"|(?:present )?below {_LIMIT})"
)
# The letter U, alone or beside others. It has other meanings too, such as "unverified".
_LETTER = r"(?i:u(?:[ ,;/]*[jbdhlq*+-]){0,3}|[jbh*][ ,;/]*u)"
UNDER = f"{_SAID_UNDER}|{_LETTER}"
ABOVE = rf">=?|≥|(?i:greater than|(?:present )?above {_LIMIT})"
_OF_A_LABORATORY = rf"{UNDER}|{ABOVE}|=|-|(?i:(?:[jbdehqr*+-][ ,;/]*)+)"
_NAME = re.compile(
    r"(?i)(^|[ _.(-]+)(flags?|q|qual(ifier)?s?|remarks?|rmk|cens(ored)?|sign|prefix|mod(ifier)?)([ _]cd)?(\)|[ _.-]+|$)"
)


def is_qualifier(name: str, marks: pd.Series) -> bool:
    """Whether a column of this name, which holds these distinct `marks`, qualifies values."""
    if (matching(marks, r"[<>]=?|[≤≥]").any()) and (marks.str.len() <= LONGEST_MARK).all():
        return True
    return is_called_qualifier(name) and (marks.empty or bool(matching(marks, f"{UNDER}|{ABOVE}|J|=").any()))


def is_called_qualifier(name: str) -> bool:
    """Whether a column's name is one that laboratories give their qualifiers."""
    return bool(_NAME.search(name) or re.search(r"(?i)qualifier|remark|flag|detection.?condition", name))


def means_undetected(name: str, marks: pd.Series) -> bool:
    """Whether a U is surely a non-detect, in a column of this name that holds these distinct `marks`."""
    known = "qual" in name.lower() or matching(marks, "(?i)u?j").any()
    return bool(known and matching(marks, _OF_A_LABORATORY).all())


def find_qualifiers(sheet: Sheet) -> dict[str, list[str]]:
    """Each column of qualifiers, and the columns to which it could belong: one, if that is clear."""
    names, numeric = list(sheet.frame), set(sheet.numeric)
    flags = [
        name
        for name in names
        if (name not in numeric or is_called_qualifier(name))
        and sheet.frame[name].dtype == "str"
        and is_qualifier(name, _distinct(sheet.frame[name]))
    ]
    measured = [name for name in sheet.numeric if name not in flags]
    left, right = [None, *names], [*names[1:], None]
    beside = {flag: (left[names.index(flag)], right[names.index(flag)]) for flag in flags}
    sides = [side for side in (0, 1) if all(pair[side] in measured for pair in beside.values())]
    found = {}
    for flag in flags:
        stem, is_named = _NAME.subn("", sheet.headers.get(flag, flag))
        owners = [stem] if stem in measured else namesakes_in_any_case(stem, measured)
        if len(owners) != 1:
            owners = [name for name in (beside[flag][side] for side in sides or (0, 1)) if name in measured]
            if is_named and stem.lower() not in ("", "lab", "result", "value"):  # it names an analyte
                owners = [name for name in owners if name.lower().startswith(stem.lower())]
        if len(owners) > 1:
            owners = [name for name in owners if _marks_the_lowest(sheet, flag, name)] or owners
        found[flag] = owners
        if not owners and matching(sheet.frame[flag], UNDER).any():
            sheet.notes.append(
                f"{flag!r} marks the non-detects of no column that is here. Name it after its column, as in 'As_flag'."
            )
    return found


def censor_flagged(sheet: Sheet, flag: str, name: str, values: Array, kind: Array) -> None:
    """Change the `values` and the `kind` (n_rows,) of the column `name`, as its column of qualifiers says."""
    marks, owners = sheet.frame[flag], sheet.qualifiers[flag]
    under, above, by_letter = (matching(marks, sign) for sign in (UNDER, ABOVE, _LETTER))
    if len(owners) > 1 and (under | above).any():
        raise DataError(
            f"The qualifiers in {flag!r} could belong to either of {listing(owners)}. "
            f"Name that column after its own, as in '{owners[0]}_flag'."
        )
    if above.any() and (signs := [sign for sign in marks[above].unique() if sign not in sheet.how.missing]):
        raise DataError(
            f"{flag!r} marks {name!r} as over its range in row {listing(marks.index[above])}, and only lower "
            f"limits can be fitted. Leave the column out (--exclude). To take those cells as missing (--missing "
            f"{signs[0]!r}) biases the column low, since they are its largest."
        )
    values[above], kind[above] = np.nan, MISSING
    doubted = by_letter & (kind == NUMBER)
    if (
        doubted.any()
        and not means_undetected(flag, _distinct(marks))
        and not _look_like_limits(values[doubted], values[~under & (kind == NUMBER)])
    ):
        if any(sheet.called(other) == [flag] for other in sheet.how.exclude):
            return
        raise DataError(
            f"{flag!r} has {marks[doubted].iloc[0]!r} in row {listing(marks.index[doubted])}, which often marks a "
            f"non-detect, but those values of {name!r} are not its lowest. If they are detection limits, write '<' "
            f"there. If they are measurements, leave out {flag!r} (--exclude)."
        )
    kind[under] = np.where(np.isnan(values[under]), NO_LIMIT, BELOW)
    if under.any() and sheet.how.long is None:  # a long table has one note for all its analytes
        sheet.notes.append(f"{flag!r} marks the non-detects of {name!r}.")


def _look_like_limits(marked: Array, others: Array) -> bool:
    """Whether the `marked` values are low among the `others`, or repeat one number as a limit does."""
    repeated = len(marked) > 1 and not np.ptp(marked)
    return not len(others) or repeated or bool(np.median(marked) <= np.quantile(others, 0.25))


def _distinct(marks: pd.Series) -> pd.Series:
    return pd.Series(marks.unique()).dropna()


def matching(marks: pd.Series, pattern: str) -> Array:
    """Mask (n,) of the marks that match the pattern. Each distinct one is tried once."""
    marks = marks.astype("category")
    codes, distinct = marks.array.codes, marks.array.categories
    return np.array([*(bool(re.fullmatch(pattern, mark)) for mark in distinct), False]).take(codes)


def _marks_the_lowest(sheet: Sheet, flag: str, name: str) -> bool:
    """Whether no measurement of this column is under a cell that the `flag` marks."""
    values = pd.to_numeric(sheet.frame[name].astype("str").str.replace(",", "."), errors="coerce")
    marked = matching(sheet.frame[flag], UNDER)
    return not values[marked].max() > values[~marked].min()
