"""The total of a closed table, and what it tells of a row's missing parts and its unit."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, frozen
from ..errors import DataError
from .censoring import smallest_positive
from .observations import Observations
from .recipe import Recipe, by_column
from .remainders import CLEAR, missing_cells
from .strays import CONSTANT_SUM_SPREAD, has_constant_sum, survey

# A remainder of so many times its doubt counts as measured. Lower ignores real doubt; higher spends needless integrals.
_EXACT = 1000
# The share by which a total may miss a round one. Less refuses rounded rows; more confuses different totals.
_SLACK = 0.05


def _at_half_their_limits(table: Observations) -> Array:
    return (
        table.values
        if table.limits is None
        else np.where(np.isnan(table.limits), table.values, table.limits / 2)
    )


def shared_total(table: Observations) -> tuple[float, float] | None:
    """Find the total that the rows share, and the scatter of their sums about it. It is None if they share none."""
    values = survey(_at_half_their_limits(table))
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < 3 or not has_constant_sum(values):  # two totals may agree by chance
        return None
    totals = values.sum(axis=1)
    total = float(np.median(totals))
    offsets = (totals - total)[abs(totals - total) <= 2 * CONSTANT_SUM_SPREAD * total]  # typos are left out
    return total, max(float(np.sqrt(np.mean(offsets**2))), 1e-9 * total)


def with_total(table: Observations) -> Observations:
    """Put in the table's recipe any total that its rows share, and the sizes of its values."""
    recipe = table.recipe
    if shared := shared_total(table):
        total, scatter = shared
        recipe = replace(recipe, total=total, wobble=scatter)
    return table._with(recipe=with_sizes(recipe, table))


def with_sizes(recipe: Recipe, table: Observations) -> Recipe:
    """Put in the recipe the sizes of the table's values: the least of each column, and the usual sum."""
    sums = np.nansum(survey(table.values), axis=1)
    least = recipe.least or by_column(table.columns, smallest_positive(table._in_own_units(table.values)))
    usual_sum = float(np.median(sums[sums > 0])) if (sums > 0).any() else 1.0
    return replace(recipe, least=least, usual_sum=recipe.total or usual_sum)


def refuse_wrong_total(table: Observations) -> None:
    """Refuse a total that the user has stated, unless the complete rows bear it out."""
    if table.total is not None and abs((table.recipe.total or 0) / table.total - 1) > _SLACK:
        raise DataError(
            f"A fit learns its total from complete rows of parts, and these show no total of {table.total:g}. "
            "Leave total out: it is for new rows."
        )


def missing_sums(table: Observations, times: float) -> Array:
    """What each row's missing parts add up to (n_rows,) where that is so many `times` its doubt, or else NaN."""
    left, scatter = table._remainders.T
    hidden = 0 if table.limits is None else np.nansum(table.limits, axis=1) / 2
    sums, doubt = left - hidden, scatter + hidden
    return np.where((scatter > 0) & (sums > times * doubt), sums, np.nan)


def told_by_total(table: Observations, times: float = CLEAR) -> Array:
    """The lone missing parts (n_rows, n_columns) whose remainder is so many `times` its doubt."""
    missing = missing_cells(table.values, table.limits)
    sum_known, lone = ~np.isnan(missing_sums(table, times)), missing.sum(axis=1) == 1
    return missing & (sum_known & lone)[:, None]


def with_remainders(table: Observations) -> Observations:
    """The table with each lone missing part filled in, if its remainder is as good as a measurement."""
    if not table.incomplete.any():
        return table
    sums = missing_sums(table, _EXACT)[:, None]
    return table._with(values=frozen(np.where(told_by_total(table, _EXACT), sums, table.values)))


def on_remainders(table: Observations) -> list[str]:
    """Sentences on what the total has told of the missing parts."""
    if table.recipe.total is None or not table.incomplete.any():
        return []
    missing = missing_cells(table.values, table.limits) & ~np.isnan(table.values).all(axis=1, keepdims=True)
    told = table._remainders[:, 1:] > 0
    total, said = f"the total of {table.recipe.total:.5g} that the other rows share", []
    if (missing & told).any():
        said.append(f"What is missing in {table.name_cells(missing & told)} is the remainder of {total}.")
    if (missing & ~told).any():
        said.append(
            f"What is missing in {table.name_cells(missing & ~told)} has no room in {total}, so only the ratios "
            "of the measured parts are used there. If it is under a detection limit, give that."
        )
    return said


def units_of(table: Observations, fitted: Observations) -> Array:
    """Each new row's unit (n_rows,) over that of the closed, `fitted` rows, whatever the other new rows are.

    A row with no missing part shows its unit by its sum. Any other may be in the fitted unit, in fractions or
    in per cent: in whichever its parts neither exceed the total nor lie far under those of every fitted row.
    """
    recipe = fitted.recipe
    assert recipe.total is not None
    if total := table.total or (table.kind and table.recipe.total):  # stated, or known from an earlier check
        ratios = table._unit * total / recipe.total
        return np.where(abs(ratios / _decade(ratios) - 1) < _SLACK, _decade(ratios), ratios)
    sums = np.nansum(table.values, axis=1)
    units = _decade(np.where(sums > 0, sums / recipe.total, 1))
    partial = missing_cells(table.values, table.limits).any(axis=1) & (sums > 0)
    candidates = np.unique([1, *_decade(np.array([1, 100]) / recipe.total)])
    floor = recipe.total * _least_shares(fitted, table.values[partial] > 0) / 2
    in_each = sums[partial, None] / candidates
    possible = in_each <= (1 + _SLACK) * recipe.total + CLEAR * recipe.wobble
    plausible = possible & (in_each >= floor[:, None])
    # A row that is odd in every unit stays in the fitted one, unless another would bring it nearer.
    stays = ~plausible.any(axis=1) & (units[partial] <= 1) & ~possible[:, candidates < 1].any(axis=1)
    unclear = partial.copy()
    unclear[partial] = (plausible.sum(axis=1) != 1) & ~stays
    if unclear.any():
        raise DataError(
            f"The unit of {table.name_rows(unclear)} cannot be told, since parts are missing and the others could "
            f"be of more than one total. Say what a complete row adds up to: Observations(table, total="
            f"{recipe.total:.3g}) or --total {recipe.total:.3g} for the unit of the fitted rows.",
            total=f"{recipe.total:.3g}",
        )
    units[partial] = np.where(stays, 1, candidates[plausible.argmax(axis=1)])
    return units


def _least_shares(fitted: Observations, measured: Array) -> Array:
    """The least share (n_rows,) that any fitted row gives to each set of `measured` columns (n_rows, n_columns)."""
    if not len(measured):
        return np.empty(0)
    rows, (patterns, which) = fitted._filled, np.unique(measured, axis=0, return_inverse=True)
    sums = rows.sum(axis=1)
    return np.array([(rows @ columns / sums).min() for columns in patterns])[which]


def _decade(ratio: Array) -> Array:
    """The nearest power of ten."""
    return 10 ** np.round(np.log10(ratio))
