"""What each kind of data must satisfy before anything is fitted."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..arrays import Array, spread_evenly
from ..errors import DataError, DataWarning, listing, warn
from .table import Table

KINDS = ("compositional", "continuous", "counts")
_CONSTANT = 0.025  # rounding leaves the totals of published tables this far apart
_ID_NAME = re.compile(r"(?i)(.*[ _.])?(id|index)|(sample|row|obs|case)[ _.]?(id|no\.?|number)?|unnamed: 0")
_CODE_NAME = re.compile(  # whole numbers under these names are codes, even where they repeat
    r"(?i)(.*[ _.])?(id|code|label)|(site|station|plot|batch|group|class|cluster|replicate)[ _.]?(id|no\.?)?"
)
_SURVEYED_ROWS = 20_000
_LARGEST = 1e150  # squares must not overflow


def check_rows(table: Table, kind: str) -> None:
    """Refuse rows at which densities of this kind are not defined. Each row is judged alone."""
    values = table.values
    if max(values.max(), -values.min()) > _LARGEST:
        raise DataError(f"Values beyond 1e150 in {table.name_cells(abs(values) > _LARGEST)}. Rescale them.")
    if kind == "continuous":
        return
    refuse_negative_or_empty(table)
    if kind == "counts" and (fractional := values != np.round(values)).any():
        raise DataError(
            f"Counts must be whole numbers, unlike those in {table.name_cells(fractional)}. "
            "Give the raw counts, or use a compositional family for proportions."
        )
    if kind == "compositional" and not values.all():
        raise DataError(
            f"Zero parts in {table.name_cells(values == 0)}: a composition with a zero has no density. "
            "If they mean 'below the detection limit', use replace_zeros (--replace-zeros). "
            "If the data are counts, use the dirichlet_multinomial family."
        )


def refuse_negative_or_empty(table: Table) -> None:
    """Refuse rows that cannot be parts of a whole."""
    if table.values.min() < 0:
        raise DataError(
            f"Negative values in {table.name_cells(table.values < 0)}: parts and counts cannot be negative. "
            "Correct them, leave out a column that is not a part, or use a continuous family."
        )
    if (empty := ~table.values.any(axis=1)).any():
        raise DataError(f"Every value is zero in {table.name_rows(empty)}. Remove such rows.")


def check_table(table: Table, kind: str) -> Table:
    """Check a table that is to be fitted, warn once about odd rows, and return it with its notes."""
    if table.kind == kind:
        return table
    if kind != "continuous" and len(table.columns) < 2:
        raise DataError(
            f"One column ({table.columns[0]!r}) cannot be parts of a whole. "
            "Add the remainder as a second column, or use a continuous family."
        )
    refuse_strays(table, kind)
    check_rows(table, kind)
    notes, doubts = [], []
    if kind == "compositional":
        totals = table.values.sum(axis=1)
        _refuse_one_composition(table, totals)
        if abs(totals - 1).max() > 1e-6:
            low, high = f"{totals.min():.5g}", f"{totals.max():.5g}"
            span = low if low == high else f"between {low} and {high}"
            notes.append(f"Rows summed to {span} and were closed to sum to 1.")
        doubts = _odd_totals(table, totals) + _tiny_parts(table, totals)
    for doubt in doubts:
        warn(doubt, DataWarning)
    return replace(table, kind=kind, notes=(*notes, *doubts))


def _survey(values: Array) -> Array:
    return values if len(values) <= _SURVEYED_ROWS else values[spread_evenly(len(values), _SURVEYED_ROWS)]


def _spread(values: Array) -> Array:
    """The distance from the median that holds four rows in five, so that a few typos do not count."""
    ordered = np.sort(values, axis=0)
    return np.sort(abs(ordered - ordered[len(values) // 2]), axis=0)[int(0.8 * len(values))]


def has_constant_sum(values: Array) -> bool:
    """Whether the rows look like parts of one whole: their totals agree because the parts trade off."""
    values = _survey(values)
    if values.shape[1] < 2 or values.min() < 0:
        return False
    totals = values.sum(axis=1)
    wobble, total, parts = _spread(totals), totals.mean(), _spread(values).max()
    trades_off = wobble <= 0.25 * parts and parts >= 1e-4 * total
    return bool(wobble <= 1e-12 * total or (wobble <= _CONSTANT * total and trades_off))


def infer_kind(table: Table) -> str:
    """The kind of a table that came with no family. Only a near-constant sum shows it."""
    if table.values.min() >= 0:
        refuse_strays(table, "compositional")
    if not has_constant_sum(table.values):
        raise DataError(
            f"The rows of {listing(table.columns)} have no constant sum, so the numbers do not say what they "
            "are. Name a family (--family) or the kind of data (--kind): compositional for parts of a whole "
            "in any unit, counts for reads or tallies, or continuous for plain measurements."
        )
    return "compositional"


def refuse_strays(table: Table, kind: str) -> None:
    """Refuse columns that are not measurements of this kind: row numbers, IDs, totals and covariates."""
    values = table.values
    head = values[:50]
    for j in np.flatnonzero((head == np.round(head)).all(axis=0)):
        column, name = values[:, j], table.columns[j]
        counts_rows = len(column) >= 8 and np.ptp(column) == len(column) - 1
        is_code = _CODE_NAME.fullmatch(name) or (kind != "continuous" and name.lower() == "year")
        is_id = (counts_rows or _ID_NAME.fullmatch(name)) and len(np.unique(column)) == len(column) > 1
        if is_code or is_id:
            raise DataError(
                f"Column {name!r} counts or identifies the rows, and is no measurement. "
                "Leave it out (--exclude), or rename it if it is one."
            )
    if kind != "continuous" and (strays := _beside_the_whole(_survey(values), kind)):
        raise DataError(
            f"{listing(table.columns[j] for j in strays)} cannot be among the parts: the other columns "
            "already make up the whole in every row. Leave it out (--exclude)."
        )


def _beside_the_whole(values: Array, kind: str) -> tuple[int, ...]:
    """One or two columns without which the rest have a constant sum, or one that is their total."""
    n_rows, n_columns = values.shape
    if n_columns < 3 or n_rows < 5:
        return ()
    totals = values.sum(axis=1)
    is_total = (abs(2 * values - totals[:, None]) <= 1e-3 * totals[:, None]).all(axis=0)
    # A part that is always one half of a closed row is just a constant part.
    if is_total.any() and not (abs(totals - 1) < 1e-6).all():
        return (int(is_total.argmax()),)
    wobble = _spread(totals)
    if kind == "counts" or wobble <= 1e-6 * abs(totals.mean()):
        return ()
    suspects = np.argsort(-_spread(values))[:12].tolist()
    pairs = combinations(suspects, 2) if n_columns > 3 else ()
    for strays in [*((j,) for j in suspects), *pairs]:
        steadied = _spread(totals - values[:, strays].sum(axis=1)) < 0.2 * wobble
        if steadied and has_constant_sum(np.delete(values, strays, axis=1)):
            return strays
    return ()


def _refuse_one_composition(table: Table, totals: Array) -> None:
    first = table.values[0] / totals[0]
    if all((abs(column / totals - part) <= 1e-9 * part).all() for column, part in zip(table.values.T, first)):
        raise DataError(
            "Every row is the same composition, so no maximum of the likelihood exists: it grows without "
            "limit as a component narrows. Give rows that differ."
        )


def _odd_totals(table: Table, totals: Array) -> list[str]:
    usual = np.median(totals)
    odd = abs(totals - usual) > 2 * _CONSTANT * usual
    if not odd.any() or not has_constant_sum(table.values):
        return []
    sums = listing(float(f"{total:.4g}") for total in totals[odd])
    return [f"Most rows sum to about {usual:.4g}, but not {table.name_rows(odd)} ({sums}). Check for a typo."]


def _tiny_parts(table: Table, totals: Array) -> list[str]:
    logs = np.sort(np.log(_survey(table.values)) - np.log(_survey(totals))[:, None], axis=0)
    low, high = logs[int(0.05 * (len(logs) - 1) + 0.95)], logs[int(0.95 * (len(logs) - 1))]
    tiny = table.values < np.exp(low - 10 * (high - low) - 10) * totals[:, None]
    if not tiny.any():
        return []
    return [
        f"A part in {table.name_cells(tiny)} is many orders of magnitude below the rest of its column, and "
        "will distort the fit. If it stands for zero, make it 0 and use replace_zeros."
    ]


def refuse_degenerate_columns(table: Table, correlated: bool) -> None:
    """Refuse continuous columns with no density: constant, parts of a whole or, if `correlated`, tied."""
    values, names = table.values, np.array(table.columns)
    if (constant := np.ptp(values, axis=0) == 0).any():
        raise DataError(f"{listing(names[constant])} is constant, so no maximum exists. Leave it out.")
    advice = "Leave one of them out."
    if has_constant_sum(values):
        advice = "Use logistic_normal or logistic_t, which model compositions through their log-ratios."
        decades = np.log10(np.median(_survey(values).sum(axis=1)))
        if abs(decades - round(decades)) < 0.02:
            raise DataError(f"The rows of {listing(names)} have a constant sum. {advice}")
    if correlated and (tied := dependent_columns(values)).any():
        raise DataError(f"Columns {listing(names[tied])} are linearly dependent. {advice}")


def dependent_columns(values: Array) -> Array:
    """Mask (n_columns,) of the columns in an exact linear relation, to within float32 rounding."""
    if len(values) <= values.shape[1]:
        return np.zeros(values.shape[1], bool)
    centred = values - values.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    spectrum, directions = np.linalg.eigh(centred.T @ centred)
    return (abs(directions[:, spectrum < 1e-12]) > 1e-4).any(axis=1)
