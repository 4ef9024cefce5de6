"""What a table must satisfy before a kind of data is fitted to it.

A `refuse_` function raises or passes. A `check_` function may also let a doubt pass, and returns sentences on it.
"""

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from .codes import FEW_VALUES, FILL, LARGEST_SURE, coded_cells, negative_limits, refuse_codes, slipped_cells
from .kinds import Kind, how_to_declare
from .observations import Observations
from .strays import survey
from .units import is_unit


def refuse_too_little(table: Observations, kind: Kind) -> None:
    """Refuse a lone part, sequences of one row each, and a column in which nothing was measured."""
    if kind.has_parts and len(table.columns) < 2:
        raise DataError(
            f"One column ({table.columns[0]!r}) cannot be parts of a whole. "
            "Add the remainder as a second column, or use a continuous family.",
        )
    if table.positions is not None and not table._links.distances.any():
        raise DataError(
            "Every sequence has only one row, so no row follows another. Leave out order and sequences, or name a "
            "column of sequences that rows share.",
        )
    counted = table.counted > 0
    unmeasured = np.isnan(table.values[counted.argmax()])  # only a gap in the first row can be one in all
    unmeasured[unmeasured] = np.isnan(table.values[:, unmeasured][counted]).all(axis=0)
    if unmeasured.any():
        raise DataError(
            f"Nothing was measured in {listing(np.array(table.columns)[unmeasured])}. Leave it out.",
            exclude=table._columns_of(unmeasured[None]),
        )


def refuse_impossible_cells(table: Observations, kind: Kind) -> None:
    """Refuse cells at which no density of this kind is defined. Each row is judged alone."""
    if kind.is_discrete and kind.allows_gaps and table.limits is not None:
        _refuse_limits(table, kind)
    if kind.has_levels:
        return
    values = table.values
    largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    if largest > 1e150:  # squares must not overflow
        raise DataError(f"Values beyond 1e150 in {table.name_cells(abs(values) > 1e150)}. Rescale them.")
    if not kind.allows_gaps:
        _refuse_gaps(table)
    if not kind.allows_negatives:
        refuse_negatives(table, kind)
    if kind.has_parts:
        refuse_empty_rows(table)
    if kind.is_discrete:
        _refuse_fractions(table, kind)
    if kind.is_closed:
        _refuse_zeros(table)


def _refuse_limits(table: Observations, kind: Kind) -> None:
    assert table.limits is not None
    censored = ~np.isnan(table.limits)
    if censored.any():
        raise DataError(
            f"There is a value under a limit in {table.name_cells(censored)}, and {kind.cell_noun} cannot be "
            "censored. Give detection limits only to measurements. For a level such as '<5', write 'under 5'."
        )


def _refuse_gaps(table: Observations) -> None:
    if table.incomplete.any():
        raise DataError(
            f"There is no count in {table.name_cells(np.isnan(table.values))}. If a blank means that none was "
            "seen, put 0 there (--blanks-are-zeros, or fillna(0)). If it is unknown, remove those rows or that "
            "column.",
            blanks_are_zeros=True,
        )


def refuse_negatives(table: Observations, kind: Kind) -> None:
    """Refuse negative cells. Where cells may be censored, say that they could stand for detection limits."""
    is_negative = table.values < 0
    if not is_negative.any():
        return
    negative, columns = table.values[is_negative], table._columns_of(is_negative)
    if not kind.has_parts:
        raise DataError(
            f"Negative values in {table.name_cells(is_negative)}: {kind.cell_noun} cannot be negative. Correct them, "
            "take them as missing (--missing, or NaN) if they are codes for that, or fit the column as continuous."
        )
    # Limits recur, where measurements of either sign do not.
    are_limits = kind.allows_gaps and len(np.unique(negative)) <= 3 * len(columns)
    raise DataError(
        f"Negative values in {table.name_cells(is_negative)}: parts and counts cannot be negative. "
        "Correct them, leave out a column that is not a part, or use a continuous family."
        + (f" {_convention(negative[0])}" if kind.allows_gaps else ""),
        **({"negatives_are_limits": True} if are_limits else _without(table, columns)),
    )


def refuse_empty_rows(table: Observations) -> None:
    """Refuse rows of nothing but zeros, which have no shares."""
    empty = ~table.values.any(axis=1)
    if empty.any():
        raise DataError(
            f"Every value is zero in {table.name_rows(empty)}. Remove such rows, or leave them out (--exclude-rows).",
            **({"exclude_rows": list(map(str, table.index[empty]))} if table.index.is_unique else {}),
        )


def _refuse_fractions(table: Observations, kind: Kind) -> None:
    fractional = abs(table.values - np.round(table.values)) > 0
    if fractional.any() and not kind.has_parts:
        raise DataError(
            f"Event counts must be whole numbers, unlike those in {table.name_cells(fractional)}. Give the counts "
            "themselves, or fit a rate or an average as continuous."
        )
    if fractional.any():
        raise DataError(
            f"Counts must be whole numbers, unlike those in {table.name_cells(fractional)}. "
            "Leave out any column that is not a count (--exclude). For proportions, give the raw counts or use a "
            "compositional family.",
            **_without(table, table._columns_of(fractional)),
        )


def _refuse_zeros(table: Observations) -> None:
    """Refuse parts and detection limits that have no logarithm."""
    if not table.values.all():
        raise DataError(
            f"Zero parts in {table.name_cells(table.values == 0)}: a composition with a zero has no density. "
            "If they mean 'below the detection limit', censor them with Observations(table, "
            "detection_limits='smallest') or your own limits (--detection-limits). "
            "If the data are counts, use the dirichlet_multinomial family.",
            detection_limits="smallest",
        )
    if table.limits is not None and (table.limits <= 0).any():
        raise DataError(
            f"The detection limit in {table.name_cells(table.limits <= 0)} must be above zero.",
            exclude=table._columns_of(table.limits <= 0),
        )


def _without(table: Observations, names: list[str]) -> dict[str, list[str]]:
    """Give the option that leaves these columns out, unless they are most of the table."""
    return {"exclude": names} if 2 * len(names) < len(table.columns) else {}


def _convention(example: float) -> str:
    return (
        f"Laboratories write {example:g} for a non-detect under a limit of {-example:g}. If that is meant, give "
        "--negatives-are-limits, or negatives_are_limits=True in read_table."
    )


def check_codes(table: Observations, kind: Kind) -> list[str]:
    """Refuse numbers that stand for something else, and name the cells that are only doubtful."""
    values = table._in_own_units(table.values)
    coded = coded_cells(values, values)
    if not kind.allows_negatives:  # a count or a part may be 99 or far above the rest, and -9 is a limit
        coded &= (values <= LARGEST_SURE) | (values >= (FILL if kind.has_depth else 999))
    refuse_codes(values, coded & ((values < 0) | (values >= FILL) | (not table.chosen)), table.columns)
    if kind.is_discrete:  # there is no decimal point to slip
        return []
    if kind.allows_negatives and not table.chosen:
        has_unit = [is_unit(table.column_units.get(name, "")) for name in table.columns]
        limits = negative_limits(values) & has_unit
        if limits.any():
            raise DataError(
                f"One negative number recurs in {table.name_cells(limits)}. {_convention(values[limits][0])} "
                "If it is a measurement, name the columns to fit (--columns, or Observations(columns=)).",
                negatives_are_limits=True,
            )
    rows, columns = np.nonzero(slipped_cells(values) | coded)
    cells = [
        f"{values[i, j]:g} in row {listing(table.index[i : i + 1])}, column {table.columns[j]!r}"
        for i, j in zip(rows[:10], columns[:10])
    ]
    more = f"; and {len(rows) - 10} more" if len(rows) > 10 else ""
    advice = "Check for a slipped decimal point, another unit, or a code for a missing value."
    return [f"Many times the rest of its column: {'; '.join(cells)}{more}. {advice}"] if cells else []


def check_few_valued(table: Observations, kind: Kind, are_named: bool) -> list[str]:
    """Refuse flags and codes among measurements or, if they `are_named`, say what they may do."""
    if kind.has_parts or kind.is_discrete:
        return []
    n_values = pd.DataFrame(survey(table.values)).nunique().to_numpy()
    values_recur = (~np.isnan(table.values)).sum(axis=0) >= 5 * n_values
    few = (n_values > 1) & (n_values <= FEW_VALUES) & values_recur
    if not few.any():
        return []
    names = listing(np.array(table.columns)[few])
    subject = names if few.sum() == 1 else f"Each of {names}"
    what = f"{subject} takes only {n_values[few].max()} values, and is no continuous measurement"
    declare = how_to_declare(table._columns_of(few[None]))
    if are_named:
        return [
            f"{what}. It was fitted as asked, and may decide the clusters. If it holds categories, {declare}."
        ]
    raise DataError(
        f"{what}: it would decide the clusters by itself. If it holds categories, {declare}. Otherwise leave it out "
        "(--exclude), or name the columns to fit it all the same (--columns, or Observations(columns=)).",
        exclude=table._columns_of(few[None]),
    )


def refuse_one_composition(table: Observations) -> None:
    """Refuse a table whose rows all have the same shares."""
    totals = table.values.sum(axis=1)
    first = table.values[0] / totals[0]
    if all((abs(column / totals - part) <= 1e-9 * part).all() for column, part in zip(table.values.T, first)):
        raise DataError(
            "Every row is the same composition, so no maximum of the likelihood exists: it grows without "
            "limit as a component narrows. Give rows that differ."
        )
