"""From a command's options to the rows and the model that they mean."""

import csv
import io
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from ..arrays import Array
from ..data.cells import MISSING_WORDS
from ..data.censoring import SMALLEST, Limits
from ..data.kinds import CATEGORICAL, Kind, kind_of
from ..data.known import coded
from ..data.new_rows import like
from ..data.observations import Observations
from ..data.recipe import Side
from ..data.totals import units_of, with_total
from ..data.zeros import replace_zeros
from ..errors import DataError, listing
from ..reading.answers import read_columns, read_words
from ..reading.long.question import ask_if_long
from ..reading.numbers import read_numbers
from ..reading.options import Reading
from ..reading.sheet import Sheet
from ..reading.tables import read_sheet
from ..reading.taxa.pipelines import add_absent_taxa
from .options import Choice, Source
from .output import say

_LISTING_COLUMNS = ("columns", "exclude", "covariates", "categorical", "events")
_NAMING_COLUMNS = (*_LISTING_COLUMNS, "known_labels", "frequencies", "sampling_weights", "order", "sequences")


def listed(items: list[str]) -> str:
    """The inverse of `split`."""
    line = io.StringIO()
    csv.writer(line).writerow(dict.fromkeys(items))
    return line.getvalue().rstrip("\r\n")


def split(names: str | None) -> list[str]:
    """The items of ``a,b,"c, d"``."""
    return [name.strip() for name in next(csv.reader([names or ""], skipinitialspace=True)) if name.strip()]


def check_names(source: Source, sheet: Sheet) -> None:
    """Refuse an option that names a column which the file lacks, with the nearest names as the remedy."""
    known, source = sheet.names, replace(source, exclude=listed(list(sheet.how.exclude)))
    for option in _NAMING_COLUMNS:
        given = getattr(source, option)
        if not given:
            continue
        names = split(given) if option in _LISTING_COLUMNS else [given]
        if unknown := [name for name in names if len(sheet.called(name)) != 1]:
            mended = [
                match
                for name in names
                for match in (get_close_matches(name, known, 1) if name in unknown else [name])
            ]
            remedy = listed(mended) if option in _LISTING_COLUMNS else "".join(mended)
            raise DataError(
                f"There is no column {listing(unknown)} for --{option.replace('_', '-')}. The file has "
                f"{listing(known, 20)}.",
                **({option: remedy} if len(mended) == len(names) else {}),
            )


@dataclass(frozen=True)
class LoadedRows:
    """A file's table, the part of it that is fitted, and what the user has been told about it."""

    sheet: Sheet
    table: Observations
    notes: list[str]
    whole: pd.DataFrame  # the fitted columns as numbers, and all others as typed

    def note(self, message: str) -> None:
        """Tell the user, now and in the report."""
        say(message)
        self.notes.append(message)


def open_sheet(source: Source, choice: Choice | None = None) -> Sheet:
    """The file, for a `choice` of model or else for a saved fit. Rows without names are numbered from 1."""
    how = Reading(
        exclude=split(source.exclude),
        exclude_rows=split(source.exclude_rows),
        long=None if source.long is None else split(source.long),
        transpose=source.transpose,
        sheet=source.sheet,
        header=source.header,
        decimal=source.decimal,
        encoding=source.encoding,
        missing=split(source.missing),
        taxon_rank=source.taxon_rank,
        blanks_are_zeros=source.blanks_are_zeros,
        negatives_are_limits=source.negatives_are_limits,
        chosen=choice is None or bool(split(source.columns)),
        is_wide=bool(
            source.categorical or source.frequencies or (choice and _takes_all_as_levels(source, choice))
        ),
        first_row=1,
    )
    return read_sheet(source.file, how)


def _takes_all_as_levels(source: Source, choice: Choice) -> bool:
    """Whether the columns that no option names are categorical."""
    is_implied = split(choice.family) == [CATEGORICAL.name] and not source.categorical
    return choice.kind == CATEGORICAL.name or (choice.kind is None and is_implied)


def level_columns(source: Source, choice: Choice, sheet: Sheet, columns: list[str]) -> list[str]:
    """Those of the `columns` that are read as levels. With no kind that is all of them, if none is numbers."""
    is_open = not (choice.kind or choice.family or source.categorical or source.events)
    numbers = (name for name in set(columns) & set(sheet.numeric) if not _is_blank(sheet, name))
    if _takes_all_as_levels(source, choice) or (is_open and next(numbers, None) is None):
        return [name for name in columns if name not in sheet.find(split(source.events))]
    return sheet.find(split(source.categorical))


def _is_blank(sheet: Sheet, name: str) -> bool:
    return bool(read_words(sheet, name).isna().all())


def chosen_columns(
    source: Source, sheet: Sheet, truth: str | None = None, choice: Choice | None = None
) -> list[str]:
    """The columns to fit, as far as the options allow: the numbers, and any text that the `choice` takes as levels."""
    check_names(source, sheet)
    beside = (
        truth,
        source.known_labels,
        source.frequencies,
        source.sampling_weights,
        source.order,
        source.sequences,
    )
    left_out = sheet.find([*sheet.how.exclude, *split(source.covariates), *filter(None, beside)])
    declared = sheet.find([*split(source.categorical), *split(source.events)])
    every = [name for name in sheet.frame if name not in sheet.aside and name not in left_out]
    numbers = [name for name in sheet.numeric if name not in sheet.aside and name not in left_out]
    if choice and (words := level_columns(source, choice, sheet, every)):
        numbers = [name for name in sheet.frame if name in {*numbers, *words, *declared}]
    wanted = [*(sheet.find(split(source.columns)) or numbers), *declared]
    return [name for name in dict.fromkeys(wanted) if name not in left_out]


def matched_columns(source: Source, sheet: Sheet, fitted: Observations) -> list[str]:
    """The file's column for each of a fit's, in the fit's order: by name where both have names."""
    if sheet.named and fitted.named and not source.columns:
        add_absent_taxa(sheet, fitted.columns)
        try:
            found = sheet.find(fitted.columns)
            if shared := [name for name in found if found.count(name) > 1]:
                raise DataError(f"The column {shared[0]!r} could stand for more than one of the fit's.")
            return found
        except DataError as error:
            ask_if_long(sheet)
            order = listing(fitted.columns, 20)
            raise DataError(f"{error} Name those that stand for {order}, in order (--columns).") from None
    beside = [name.lower() for name in fitted.recipe.beside]
    as_fitted = Choice(None, CATEGORICAL.name, None, None) if fitted.recipe.levels else None
    given = [name for name in chosen_columns(source, sheet, None, as_fitted) if name.lower() not in beside]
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
    column = read_words(sheet, name)
    if name in sheet.numeric and column.dtype == "str":
        column = column.mask(column.str.fullmatch(MISSING_WORDS))
        if column.dropna().str.fullmatch(r"0|-?[1-9]\d{0,14}").all():
            column = pd.to_numeric(column)
    return column.to_numpy()


def numbers_of(
    sheet: Sheet, columns: list[str], levels: Collection[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """These columns as numbers or as `levels`, and the whole table with them so and all others as typed."""
    if not columns:
        raise DataError(
            f"No column of numbers is left to fit. The file has {listing(sheet.frame, 20)}. "
            "For answers or other categories, give --kind categorical."
        )
    for name in columns:
        if name not in sheet.frame:
            raise DataError(f"Column {name!r} holds the rows' names. Leave it out of --columns.")
    numbers = read_columns(sheet, columns, levels)
    numbers.attrs["kind"] = sheet.kind
    return numbers, pd.concat([numbers, sheet.frame.drop(columns=columns)], axis=1)[list(sheet.frame)]


def side_column(sheet: Sheet, name: str, as_numbers: bool = True) -> pd.Series:
    """A column that is not fitted: as numbers if it is meant as such, and otherwise as text."""
    name = sheet.find(name)[0]
    if as_numbers and name in sheet.numeric and name in sheet.frame:
        return read_numbers(sheet, [name])[name]
    return pd.Series(known_classes(sheet, name), sheet.frame.index, name=name)


def order_of(source: Source, sheet: Sheet) -> dict[str, Side]:
    """What ``--order``, ``--in-order`` and ``--sequences`` say, as the options of `Observations`."""
    if source.order and source.in_order:
        raise DataError("--order names a column, and --in-order takes the file's order. Give one.")
    return {
        "order": side_column(sheet, source.order) if source.order else source.in_order or None,
        "sequences": side_column(sheet, source.sequences, as_numbers=False) if source.sequences else None,
    }


def limits_of(source: Source, sheet: Sheet) -> Limits:
    """What ``--detection-limits`` says."""
    items = [item.rpartition("=") for item in split(source.detection_limits)]
    if not items:
        return None
    try:
        limits = [SMALLEST if limit.strip() == SMALLEST else float(limit) for _, _, limit in items]
    except ValueError:
        limits = []
    if not limits or (len(items) > 1 and not all(name for name, _, _ in items)):
        raise DataError(
            f"--detection-limits takes one number, {SMALLEST!r}, or a list such as Ni=2,Cu=0.5 with decimal "
            f"points; not {source.detection_limits!r}.",
        )
    return dict(zip(sheet.find([name for name, _, _ in items]), limits)) if items[0][0] else limits[0]


def load(source: Source, sheet: Sheet, columns: list[str], levels: Collection[str] = ()) -> LoadedRows:
    """These columns and what else is known of the rows. Says which they are."""
    numbers, whole = numbers_of(sheet, columns, levels)
    weights = {"frequencies": source.frequencies, "sampling_weights": source.sampling_weights}
    covariates = [side_column(sheet, name) for name in split(source.covariates)]
    limits = limits_of(source, sheet)
    labels = side_column(sheet, source.known_labels, as_numbers=False) if source.known_labels else None
    table = Observations(
        numbers,
        columns=columns if source.columns else None,
        detection_limits=limits,
        known_labels=labels,
        covariates=pd.concat(covariates, axis=1) if covariates else None,
        total=source.total,
        **order_of(source, sheet),
        **{option: side_column(sheet, name) for option, name in weights.items() if name},
    )
    return told(LoadedRows(sheet, table, [], whole))


def told(rows: LoadedRows) -> LoadedRows:
    """The rows, once the user has been told how the file was read."""
    for note in rows.sheet.notes:
        rows.note(note)
    say(f"Using {len(rows.table):,} rows of the columns {listing(rows.table.columns, 20)}.")
    used = {*rows.table.columns, *rows.sheet.qualifiers}
    others = [name for name in rows.sheet.frame if name not in used]
    if others:
        rows.note(f"Not fitted: {listing(others, 20)}.")
    return rows


def check_kind(rows: LoadedRows, kind: Kind) -> None:
    """Refuse units that do not suit this kind of data."""
    table, percent = rows.table, rows.sheet.percent(rows.table.columns)
    if kind.has_parts and percent and len(rows.sheet.units_of(table.columns)) < len(table.columns):
        raise DataError(
            f"{listing(percent)} are in per cent, but "
            f"{listing(c for c in table.columns if c not in percent)} "
            "are not. Give all parts in one unit, or leave the others out (--exclude)."
        )


def new_rows(source: Source, sheet: Sheet, fitted: Observations) -> LoadedRows:
    """A file's rows, read as the `fitted` ones were."""
    columns = matched_columns(source, sheet, fitted)
    levels = [name for name, old in zip(columns, fitted.columns) if old in fitted.recipe.levels]
    numbers, whole = numbers_of(sheet, columns, levels)
    numbers, limits = numbers.set_axis(list(fitted.columns), axis=1), limits_of(source, sheet)
    if isinstance(limits, dict):
        limits = {
            fitted.columns[columns.index(name)]: limit for name, limit in limits.items() if name in columns
        }
    elif limits is not None:
        limits = dict.fromkeys(fitted.columns, limits)  # type: ignore[arg-type]
    # The fitted zeros were filled in, so these are too.
    if fitted.detection_limit and (numbers == 0).any(axis=None):
        numbers = _with_zeros_replaced(numbers, fitted)
        sheet.notes.append("Each zero was replaced by 0.65 of its limit, as in the fitted rows.")
    for covariate in fitted.recipe.covariates:
        with suppress(DataError):  # its absence is explained below
            numbers[covariate.name] = side_column(sheet, covariate.name, as_numbers=not covariate.categories)
    units = sheet.units_of(columns)
    numbers.attrs["units"] = {new: units[old] for old, new in zip(columns, fitted.columns) if old in units}
    if (order := fitted.recipe.order) and fitted.recipe.transitions != "none":
        column = None if source.in_order else source.order or order.column
        source = replace(
            source, order=column, in_order=not column, sequences=source.sequences or order.sequences
        )
        if order.sequences and not sheet.called(source.sequences or ""):
            sheet.notes.append(
                f"There is no column {order.sequences!r}, so the rows are taken as one sequence."
            )
            source = replace(source, sequences=None)
        check_names(source, sheet)
    table = like(fitted, numbers, limits, source.total, order_of(source, sheet))
    sheet.notes += table.notes
    if source.known_labels:
        labels = side_column(sheet, source.known_labels, as_numbers=False)
        table = table._with(labels=coded(labels, fitted.recipe.classes, f"The known label {labels.name!r}"))
    rows = told(LoadedRows(sheet, table._with(columns=tuple(columns)), [], whole))
    check_kind(rows, kind_of(fitted))
    return replace(rows, table=table)


def _with_zeros_replaced(numbers: pd.DataFrame, fitted: Observations) -> pd.DataFrame:
    """By the limits that filled the `fitted` rows, in each new row's unit."""
    table, closed = Observations(numbers), with_total(fitted)
    units = table._unit if closed.recipe.total is None else units_of(table, closed)
    replaced = replace_zeros(table.frame().div(units, axis=0), fitted.detection_limit)
    return pd.DataFrame(replaced).mul(units, axis=0)


def refuse_overwriting(target: Path, *inputs: Path) -> None:
    """Refuse an output that would destroy an input, even with --force."""
    if target.exists() and any(given.exists() and target.samefile(given) for given in inputs):
        raise DataError(f"Writing {target} would destroy the file that is being read. Choose another --out.")
