"""From a command's options to the rows and the model that they mean."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.checks import KINDS, infer_kind
from ..data.compositions import replace_zeros
from ..data.observations import Observations, as_observations
from ..data.reading import Sheet, read_sheet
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
    if choice.kind and (other := [family for family in families if family.kind != choice.kind]):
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

    def note(self, message: str) -> None:
        """Tell the user, now and in the report."""
        say(message)
        self.notes.append(message)


def open_sheet(source: Source) -> Sheet:
    """The file. Rows without names are numbered from 1, as their user would count them."""
    sheet = read_sheet(
        source.file, source.transpose, source.sheet, source.header, source.decimal, source.encoding
    )
    if isinstance(sheet.frame.index, pd.RangeIndex) and sheet.frame.index.name is None:
        sheet.frame.index = pd.RangeIndex(1, len(sheet.frame) + 1)
    return sheet


def chosen_columns(source: Source, sheet: Sheet, truth: str | None = None) -> list[str]:
    """The columns of numbers, as far as the options allow."""
    left_out = sheet.find(split(source.exclude)) + sheet.find([truth] if truth else [])
    wanted = sheet.find(split(source.columns)) or sheet.numeric
    return [name for name in wanted if name not in left_out]


def load(sheet: Sheet, columns: list[str]) -> Rows:
    """These columns as numbers. Says which they are."""
    numeric, used = set(sheet.numeric), set(columns)
    for name in columns:
        if name not in numeric:
            raise DataError(f"Column {name!r} holds text, and cannot be fitted.")
        if name in sheet.gaps:
            raise DataError(sheet.gaps[name])
    rows = Rows(sheet, as_observations(sheet.pick(columns)), [])
    for note in sheet.notes:
        rows.note(note)
    say(f"Using {len(rows.table):,} rows of the columns {listing(columns, 20)}.")
    if others := [name for name in sheet.frame if name not in used]:
        rows.note(f"Not fitted: {listing(others, 20)}.")
    return rows


def for_kind(source: Source, rows: Rows, kind: str, fitted: Observations | None = None) -> Rows:
    """The rows, with their zeros replaced if that was asked for, or was done to the `fitted` rows."""
    table, percent = rows.table, [name for name in rows.sheet.percent if name in rows.table.columns]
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
    replaced = replace(rows, table=as_observations(replace_zeros(table.frame(), limits)))
    limit = "its column's smallest value" if fitted is None else "the fitted rows' detection limit"
    rows.note(f"Each zero ({np.count_nonzero(table.values == 0):,} in all) was replaced by 0.65 of {limit}.")
    return replaced


def refuse_overwriting(target: Path | None, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    if target is None:
        return
    if target.is_dir() or not target.parent.is_dir():
        raise DataError(f"Cannot write {target}: give a file's name, in a folder that exists.")
    if target.exists() and any(given.exists() and target.samefile(given) for given in inputs):
        raise DataError(f"Writing {target} would destroy the file that is being read. Choose another --out.")
