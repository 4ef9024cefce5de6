"""The package's one form of a data set: the rows, and all else that is known of them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Array, any_in_row, frozen, spread_evenly
from ..display import count
from ..effort import TYPICAL_ROWS
from ..errors import DataError, listing, positive
from .censoring import (
    Limits,
    roughly_filled,
    with_commonest,
)
from .choosing import chosen_fields
from .frames import is_partitioned
from .kinds import ColumnKinds, KindName, kind_of
from .order import Links, Order, links_of
from .recipe import Recipe, Side, only
from .remainders import adding_up, missing_cells, remainders
from .units import shifted

_BY_ROW = (
    "values",
    "index",
    "limits",
    "labels",
    "weights",
    "design",
    "units",
    "inferred",
    "positions",
    "sequences",
)
_CACHED = ("_filled", "_links", "_worked_out")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Observations:
    """The rows, and all else that is known of them. Wherever data is taken, a table means its observations.

    NaN is a missing cell. Text such as ``"<0.5"`` is a value under that limit, and ``"<LOD"`` or ``"bdl"``
    one under its column's limit. Labels, weights, covariates and the order are names of the table's columns, which
    are then not fitted, or have a value for each row. A column's unit is in its name, as in ``Cu_ppm``, or in the
    table's ``attrs["units"]``, a mapping from column to unit. Text, booleans and pandas categories keep their levels.

    Parameters
    ----------
    table : DataFrame, array or Dask collection of shape (n_rows, n_columns)
    columns : sequence of str, optional
        The columns to fit; all others by default. Naming them says that they are measurements, so none is
        taken for an ID, a code, a total or a covariate.
    detection_limits : optional
        Makes zeros and ``"n.d."`` values under a limit, in the table's unit. It is a number, a mapping from
        column to number, or an array of shape (n_columns,) or (n_rows, n_columns). In place of a number,
        ``"smallest"`` or True takes a column's smallest positive value.
    known_labels : str or array of shape (n_rows,), optional
        The class of any of the rows. A blank is unknown.
    frequencies : str or array of shape (n_rows,), optional
        How many identical rows each stands for.
    sampling_weights : str or array of shape (n_rows,), optional
        A survey's weights, in any unit. They are scaled to add up to Kish's effective number of rows.
    covariates : str, sequence of str, or table of shape (n_rows, n_covariates), optional
        Numbers or categories that set each row's weights, by a multinomial logit.
    order : str, array of shape (n_rows,) or True, optional
        Each row's position, such as a depth, a time or a date; or True for the table's own order, with equal steps.
        Neighbouring rows may then share their cluster. The rows need not be sorted, and results keep their order.
    sequences : str or array of shape (n_rows,), optional
        Which rows form one core, site or subject. Without an `order`, each is in the table's own.
    total : float, optional
        What a complete row adds up to, such as 100. It gives the unit of new rows that do not show theirs.
    """

    values: Array  # NaN where a cell is missing or censored; a level is its position among the recipe's
    columns: tuple[str, ...]
    index: pd.Index
    limits: Array | None = None  # of the censored cells, and NaN elsewhere
    labels: Array | None = None  # each row's position among the classes, or -1
    weights: Array | None = None  # how many rows each counts for
    design: Array | None = None
    positions: Array | None = None
    sequences: Array | None = None  # the name of each row's
    # Of new rows of a closed table: each one's total over the recipe's. A mixed table has that for each cell.
    units: Array | None = None
    inferred: Array | None = None  # the cells whose limits were taken from other rows
    column_units: dict[str, str] = field(default_factory=dict)  # of the columns that state one
    scales: dict[str, float] | None = None  # by which columns were multiplied, to convert them from those
    total: float | None = None  # as the user stated it
    recipe: Recipe = Recipe()  # noqa: RUF009
    named: bool = True  # whether the columns came with names
    chosen: bool = False  # whether the user named the columns
    kind: KindName | None = None  # the kind of data whose checks the rows have passed
    format_kind: str | None = None  # the kind that their file's format implies
    notes: tuple[str, ...] = ()  # what those checks have to tell the user
    detection_limit: dict[str, float] | None = None  # what `replace_zeros` used, for new rows
    given: tuple[object, dict] | None = None  # the table and the options, while they are only a promise

    def __init__(
        self,
        table: object,
        *,
        columns: Sequence[Hashable] | None = None,
        detection_limits: Limits = None,
        known_labels: Side = None,
        frequencies: Side = None,
        sampling_weights: Side = None,
        covariates: Side = None,
        order: Side = None,
        sequences: Side = None,
        total: float | None = None,
    ) -> None:
        if total is not None:
            positive("total", total)
        sides = {"known_labels": known_labels, "frequencies": frequencies}
        sides |= {"sampling_weights": sampling_weights, "covariates": covariates}
        sides |= {"order": order, "sequences": sequences}
        if is_partitioned(table):
            vars(self)["given"] = (
                table,
                {"columns": columns, "detection_limits": detection_limits, "sides": sides},
            )
        else:
            vars(self).update(vars(observed(table, columns, detection_limits, sides)))
        vars(self)["total"] = total

    def __repr__(self) -> str:
        if self.given:
            return "Observations of a Dask collection."
        return " ".join([f"{count(len(self), 'row')} of {listing(self.columns, 20)}.", *self._described()])

    @classmethod
    def _of(cls, **fields: object) -> "Observations":
        made = cls.__new__(cls)
        vars(made).update({"column_units": {}} | fields)
        return made

    def _with(self, **changes: object) -> "Observations":
        return self._of(
            **{name: value for name, value in vars(self).items() if name not in _CACHED} | changes
        )

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_worked_out"}

    def _once[T](self, key: Hashable, work: Callable[[], T]) -> T:
        """What `work` finds of these rows, which is kept under the `key` for all the models that ask again."""
        found = vars(self).setdefault("_worked_out", {})
        if key not in found:
            found[key] = work()
        return found[key]

    def _linked_by(self, transitions: str) -> "Observations":
        """The same rows, under this kind of transitions."""
        if transitions == self.recipe.transitions:
            return self
        return self._once(
            ("linked", transitions), lambda: self._with(recipe=replace(self.recipe, transitions=transitions))
        )

    @cached_property
    def _links(self) -> Links:
        """Which row follows which, and by how many typical steps."""
        assert self.positions is not None
        assert self.recipe.order
        return links_of(self.positions, self.sequences, self.recipe.order.step)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> "Observations":
        """The rows at these positions."""
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        return self._with(**{name: value[rows] for name, value in by_row.items() if value is not None})

    def _positions(self, columns: Sequence[str]) -> list[int]:
        """Where each of these columns stands."""
        places = {name: j for j, name in enumerate(self.columns)}
        return [places[name] for name in columns]

    def _part(self, columns: tuple[str, ...], kind: str) -> "Observations":
        """Some columns of a mixed table, as a table of their one `kind`. Any other table is its own part."""
        if columns == self.columns and not isinstance(self.kind, ColumnKinds):
            return self
        return self._once(("part", columns, kind), lambda: self._cut_to(columns, kind))

    def _cut_to(self, columns: tuple[str, ...], kind: KindName | None) -> "Observations":
        at = self._positions(columns)
        by_cell = {name: vars(self).get(name) for name in ("values", "limits", "inferred")}
        if "_filled" in vars(self):  # moved copies of rounded rows are given theirs
            by_cell["_filled"] = self._filled
        return self._with(
            **{name: None if cells is None else cells.take(at, axis=1) for name, cells in by_cell.items()},
            columns=columns,
            kind=kind,
            recipe=self.recipe.of_part(columns),
            units=None
            if self.units is None
            else self.units.reshape(len(self), -1)[:, at[0] * (self.units.ndim - 1)],
            column_units=only(columns, self.column_units),
            scales=None if self.scales is None else only(columns, self.scales),
        )

    @property
    def _parts(self) -> list["Observations"]:
        """A table for each group of columns of one kind."""
        if not isinstance(self.kind, ColumnKinds):
            return [self]
        return [self._part(columns, kind) for kind, columns in self.kind]

    def _by_parts(self, of_part: Callable[["Observations"], Array]) -> Array:
        """Put in their places (n_rows, n_columns) the cells that a function makes of each of the `_parts`."""
        if not isinstance(self.kind, ColumnKinds):
            return of_part(self)
        cells = np.empty(self.values.shape)
        for part in self._parts:
            cells[:, self._positions(part.columns)] = of_part(part)
        return cells

    @property
    def _totals(self) -> Array:
        """The sums that simulated counts keep: each row's (n_rows,) or, in a mixed table, that of each cell's part."""
        shape = (-1, 1) if isinstance(self.kind, ColumnKinds) else -1
        return self._once(
            "totals", lambda: self._by_parts(lambda part: np.nansum(part.values, axis=1).reshape(shape))
        )

    @property
    def counted(self) -> Array:
        """How many rows each counts for, of shape (n_rows,)."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def incomplete(self) -> Array:
        """Which rows have a missing or a censored cell, of shape (n_rows,)."""
        return self._once("incomplete", lambda: frozen(any_in_row(np.isnan(self.values))))

    @property
    def _plain(self) -> bool:
        """Whether all of the rows' values are known, and nothing else."""
        known = (self.weights, self.design, self.labels)
        return (
            all(side is None for side in known)
            and self.recipe.transitions == "none"
            and not self.incomplete.any()
        )

    @cached_property
    def _filled(self) -> Array:
        """The values, with rough numbers in their gaps."""
        if not self.incomplete.any():
            return self.values
        if isinstance(self.kind, ColumnKinds):
            return self._by_parts(lambda part: part._filled)
        if kind_of(self).has_levels:
            return with_commonest(self.values)
        if kind_of(self).is_discrete:
            guesses = roughly_filled(np.sqrt(self.values), None, False).clip(0) ** 2
            return np.where(np.isnan(self.values), guesses.round(), self.values)
        is_closed = kind_of(self).is_closed
        filled = roughly_filled(self.values, self.limits, is_closed)
        if not is_closed:
            return filled
        missing, (left, scatter) = missing_cells(self.values, self.limits), self._remainders.T
        sums = (filled * missing).sum(axis=1).clip(left - scatter, np.maximum(left, 0) + scatter)
        filled = adding_up(filled, missing, np.where(scatter > 0, sums, np.nan))
        blank = np.isnan(self.values).all(axis=1, keepdims=True) & missing
        return np.where(blank, self._unit[:, None] * self.recipe.usual_sum / len(self.columns), filled)

    @property
    def _unit(self) -> Array:
        """Each row's unit over the recipe's, of shape (n_rows,)."""
        return np.ones(len(self)) if self.units is None else self.units

    @property
    def _factors(self) -> Array:
        """The `scales`, of shape (n_columns,)."""
        return np.array([(self.scales or {}).get(name, 1.0) for name in self.columns])

    def _in_own_units(self, values: Array) -> Array:
        """Numbers (..., n_columns) that are in the unit of `values`, in each column's own."""
        return shifted(values, 1 / self._factors)

    @property
    def _remainders(self) -> Array:
        """What each row's gaps add up to, and the scatter of that, (n_rows, 2); zeros where it is unknown."""
        recipe, unit = self.recipe, self._unit[:, None]
        if recipe.total is None or not self.incomplete.any():
            return np.zeros((len(self), 2))
        least = np.nan_to_num(recipe.least_of(self.columns))
        return remainders(self.values, self.limits, unit * [recipe.total, recipe.wobble], unit * least)

    def _typical_rows(self, most: int = TYPICAL_ROWS) -> Array:
        """Positions that stand for the table without weights: each row as often as it counts, up to `most`."""
        if self.weights is None:
            return spread_evenly(len(self), most)
        ends = self.weights.cumsum()
        n_rows = min(max(round(ends[-1]), int(np.count_nonzero(self.weights))), most)
        return ends.searchsorted((np.arange(n_rows) + 0.5) * ends[-1] / n_rows)

    def _typical(self) -> Array:
        """Complete values that stand for the table."""
        rows = self._typical_rows()
        if np.array_equal(rows, np.arange(len(self))):
            return self._filled
        return self._once("typical", lambda: self.take(rows)._filled)

    def _described(self) -> list[str]:
        """Sentences on the gaps, the labels, the weights and the order."""
        said, recipe = [], self.recipe
        under = np.zeros(self.values.shape, bool) if self.limits is None else ~np.isnan(self.limits)
        for what, cells in (("missing", np.isnan(self.values) & ~under), ("under a detection limit", under)):
            if cells.any():
                verb = "is" if cells.sum() == 1 else "are"
                said.append(f"{count(int(cells.sum()), 'cell')} {verb} {what}, in {self.name_cells(cells)}.")
        if self.labels is not None:
            said.append(f"The class of {count(int((self.labels >= 0).sum()), 'row')} is known.")
        if recipe.weighting == "frequencies":
            said.append(f"By their frequencies, {len(self):,} rows count as {self.counted.sum():,.0f}.")
        elif recipe.weighting:
            said.append(f"By their sampling weights, {len(self):,} rows count as {self.counted.sum():,.1f}.")
        if recipe.covariates:
            names = listing(covariate.name for covariate in recipe.covariates)
            said.append(f"The weights depend on {names}.")
        if recipe.order and self.positions is not None:
            said.append(recipe.order.words(int((self._links.distances == 0).sum())))
        return said

    def frame(self) -> pd.DataFrame:
        """The values as a DataFrame of shape (n_rows, n_columns), in their own units or levels, with NaN in gaps."""
        return self._framed(self.values, self.index)

    def _framed(self, values: Array, index: pd.Index | None) -> pd.DataFrame:
        """Rows that are in the unit of `values`, as a table in the columns' own units."""
        frame = pd.DataFrame(self._in_own_units(values), index, list(self.columns))
        for j, levels in zip(self._positions(list(self.recipe.levels)), self.recipe.levels.values()):
            frame.isetitem(j, levels.decoded(values[:, j]))
        frame.attrs = {"units": dict(self.column_units)} if self.column_units else {}
        return frame

    def name_rows(self, mask: Array) -> str:
        """``row 3`` or ``rows 3, 7``, by the user's own row names."""
        return ("row " if mask.sum() == 1 else "rows ") + listing(self.index[mask])

    def _columns_of(self, mask: Array) -> list[str]:
        """The columns in which `mask` (n_rows, n_columns) is set."""
        return [name for name, hit in zip(self.columns, mask.any(axis=0)) if hit]

    def name_cells(self, mask: Array) -> str:
        """The rows and columns in which `mask` (n_rows, n_columns) is set."""
        names = self._columns_of(mask)
        return f"{self.name_rows(mask.any(axis=1))} (column{'s' * (len(names) > 1)} {listing(names)})"


def observed(
    table: object,
    columns: Sequence[Hashable] | None,
    detection_limits: Limits,
    sides: Mapping[str, Side],
    recipe: Recipe | None = None,
) -> Observations:
    """Read the observations in a table, by a `recipe` that is learnt from it unless it is given."""
    made = Observations._of(**chosen_fields(table, columns, detection_limits, sides, recipe))
    infinite = np.isinf(made.values)
    if infinite.any():
        raise DataError(
            f"Infinite values in {made.name_cells(infinite)}. Correct them, or make them NaN.",
            exclude=made._columns_of(infinite),
        )
    return made


def evenly_spaced(n_rows: int) -> Observations:
    """One sequence with equal steps and no columns, along which labels can be drawn."""
    recipe = Recipe(order=Order(None, None))
    return Observations._of(values=np.empty((n_rows, 0)), positions=np.arange(float(n_rows)), recipe=recipe)


def as_observations(data: object, kind: KindName | None = None) -> Observations:
    """`data` itself, or a plain table's observations. Either way the rows must be in memory.

    Of a DataFrame, only the columns that a mixed `kind` names are read.
    """
    if isinstance(kind, ColumnKinds) and isinstance(data, pd.DataFrame):
        is_named = data.columns.map(str).isin(kind.columns)
        data = data.loc[:, is_named] if is_named.sum() == len(kind.columns) else data
    table = data if isinstance(data, Observations) else Observations(data)
    if table.given:
        raise DataError(
            "Only fit, predict and sample(method='laplace') take Dask collections. Pass rows that fit in memory."
        )
    return table


def is_lazy(data: object) -> bool:
    """Whether `data` is a Dask collection, or the observations in one."""
    return is_partitioned(data) or (isinstance(data, Observations) and data.given is not None)


def joined(tables: Sequence[Observations]) -> Observations:
    """The rows of tables that are otherwise alike, one after another."""
    tables = [table._with(inferred=None) for table in tables]
    first = tables[0]
    if any(table.limits is not None for table in tables):
        tables = [
            table if table.limits is not None else table._with(limits=table.values * np.nan)
            for table in tables
        ]
    names = [name for name in _BY_ROW if name != "index" and getattr(tables[0], name) is not None]
    arrays = {name: np.concatenate([getattr(table, name) for table in tables]) for name in names}
    return first._with(index=first.index.append([table.index for table in tables[1:]]), **arrays)
