"""From a command's options to the rows and the model that they mean."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.cells import MISSING_WORDS
from ..data.checks import KINDS, infer_kind
from ..data.compositions import replace_zeros
from ..data.observations import Observations
from ..data.reading import read_sheet
from ..data.sheet import Sheet
from ..data.strays import has_constant_sum
from ..errors import DataError, listing, one_of
from ..families.base import Family, names_for
from ..mixture import as_family
from .options import Choice, Source
from .output import say


def split(names: str | None) -> list[str]:
    """The items of ``a,b,"c, d"``."""
    return [name.strip() for name in next(csv.reader([names or ""], skipinitialspace=True)) if name.strip()]


def chosen_families(choice: Choice, table: Observations) -> list[Family]:
    """Those named, or else all for this kind of data, the simplest first."""
    if choice.kind is not None:
        one_of("--kind", choice.kind, KINDS)
    names = split(choice.family) or names_for(choice.kind or infer_kind(table))
    families = [as_family(name) for name in names]
    other = [family for family in families if family.kind != choice.kind]
    if choice.kind and other:
        raise DataError(f"{other[0].name} is for {other[0].kind} data, not {choice.kind}.")
    if choice.matrix is None:
        return families
    options: dict[str, str] = {"matrix": choice.matrix}
    shaped = [replace(own, **options) for own in families if hasattr(own, "matrix")]
    if not shaped:
        raise DataError(f"--matrix does not apply to {families[0].name}, which has no matrix.")
    return shaped + [own for own in families if not hasattr(own, "matrix")]


@dataclass(frozen=True)
class Rows:
    """A file's table, the part of it that is fitted, and what the user has been told about it."""

    sheet: Sheet
    table: Observations
    notes: list[str]
    whole: pd.DataFrame  # the fitted columns as numbers, and all others as typed

    def note(self, message: str) -> None:
        """Tell the user, now and in the report."""
        say(message)
        self.notes.append(message)


def open_sheet(source: Source, chosen: bool = False) -> Sheet:
    """The file. Rows without names are numbered from 1, as their user would count them."""
    sheet = read_sheet(
        source.file,
        source.transpose,
        source.sheet,
        source.header,
        source.decimal,
        source.encoding,
        split(source.missing),
        chosen or bool(split(source.columns)),
    )
    if isinstance(sheet.frame.index, pd.RangeIndex) and sheet.frame.index.name is None:
        sheet.frame.index = pd.RangeIndex(1, len(sheet.frame) + 1)
    return sheet


def chosen_columns(source: Source, sheet: Sheet, truth: str | None = None) -> list[str]:
    """The columns of numbers, as far as the options allow."""
    left_out = sheet.find(split(source.exclude)) + sheet.find([truth] if truth else [])
    wanted = sheet.find(split(source.columns)) or sheet.numeric
    return [name for name in dict.fromkeys(wanted) if name not in left_out]


def matched_columns(source: Source, sheet: Sheet, fitted: Observations) -> list[str]:
    """The file's column for each of a fit's, in the fit's order: by name where both have names."""
    if sheet.named and fitted.named and not source.columns:
        try:
            return sheet.find(fitted.columns)
        except DataError as error:
            order = listing(fitted.columns, 20)
            raise DataError(f"{error} Name those that stand for {order}, in order (--columns).") from None
    given = chosen_columns(source, sheet)
    folded = {name.lower(): name for name in given}
    by_name = [name if name in given else folded.get(name.lower(), "") for name in fitted.columns]
    if all(by_name) and len(set(by_name)) == len(by_name):
        return by_name
    if len(given) != len(fitted.columns):
        raise DataError(f"The fit has {len(fitted.columns)} columns, not {len(given)}. Use --columns.")
    misplaced = [match for match, name in zip(by_name, given) if match and match != name]
    if misplaced and sheet.named:
        raise DataError(
            f"Only some of the columns have the fit's names, and {listing(misplaced)} would stand for "
            f"another. Give --columns in the order of {listing(fitted.columns, 20)}."
        )
    sheet.notes.append(f"By position, {listing(given, 20)} stand for {listing(fitted.columns, 20)}.")
    return given


def known_classes(sheet: Sheet, truth: str) -> Array:
    """The column `truth`, of shape (n_rows,). Among numbered classes, NA is an unknown one."""
    name = sheet.find(truth)[0]
    column = sheet.frame.reset_index(allow_duplicates=True)[name]
    if name in sheet.numeric and column.dtype == "str":
        column = column.mask(column.str.fullmatch(MISSING_WORDS))
        if column.dropna().str.fullmatch(r"0|-?[1-9]\d{0,14}").all():
            column = pd.to_numeric(column)
    return column.to_numpy()


def load(sheet: Sheet, columns: list[str], chosen: bool) -> Rows:
    """These columns as numbers. Says which they are. If the user has `chosen` them, none is doubted."""
    if not columns:
        raise DataError(f"No column of numbers is left to fit. The file has {listing(sheet.frame, 20)}.")
    for name in columns:
        if name not in sheet.frame:
            raise DataError(f"Column {name!r} holds the rows' names. Leave it out of --columns.")
    numbers, used = sheet.numbers(columns), set(columns)
    others = [name for name in sheet.frame if name not in used]
    whole = pd.concat([numbers, sheet.frame[others]], axis=1)[list(sheet.frame)]
    rows = Rows(sheet, Observations(numbers, columns=columns if chosen else None), [], whole)
    for note in sheet.notes:
        rows.note(note)
    say(f"Using {len(rows.table):,} rows of the columns {listing(columns, 20)}.")
    if others:
        rows.note(f"Not fitted: {listing(others, 20)}.")
    return rows


def for_kind(source: Source, rows: Rows, kind: str, fitted: Observations | None = None) -> Rows:
    """The rows, with their zeros replaced if that was asked for, or was done to the `fitted` rows."""
    table, percent = rows.table, rows.sheet.percent(rows.table.columns)
    if kind != "continuous" and 0 < len(percent) < len(table.columns):
        raise DataError(
            f"{listing(percent)} are in per cent, but "
            f"{listing(c for c in table.columns if c not in percent)} "
            "are not. Give all parts in one unit, or leave the others out (--exclude)."
        )
    if source.replace_zeros and kind != "compositional":
        raise DataError(f"--replace-zeros is for compositions. The zeros of {kind} data need no replacing.")
    if table.values.all() or not (source.replace_zeros or (fitted and fitted.detection_limit)):
        return rows
    limits = None
    if fitted is not None:
        limits = pd.Series(fitted.detection_limit or dict(zip(fitted.columns, fitted.values.min(axis=0))))
        if has_constant_sum(fitted.values):  # one table may be in per cent and the other in fractions
            ratio = np.median(table.values.sum(axis=1)) / np.median(fitted.values.sum(axis=1))
            limits *= 10 ** np.log10(max(ratio, 1e-300)).round()
    elif table.chosen:  # the default limits, stated so that the columns are not doubted again
        limits = table.frame().where(table.values > 0).min()
    filled = Observations(
        replace_zeros(table.frame(), limits), columns=table.columns if table.chosen else None
    )
    replaced = replace(rows, table=filled)
    limit = "its column's smallest value" if fitted is None else "the fitted rows' detection limit"
    rows.note(f"Each zero ({np.count_nonzero(table.values == 0):,} in all) was replaced by 0.65 of {limit}.")
    return replaced


def refuse_overwriting(target: Path, *inputs: Path) -> None:
    """Refuse an output that would destroy an input, even with --force."""
    if target.exists() and any(given.exists() and target.samefile(given) for given in inputs):
        raise DataError(f"Writing {target} would destroy the file that is being read. Choose another --out.")
