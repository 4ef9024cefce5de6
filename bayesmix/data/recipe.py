"""How a table becomes observations. A fit keeps its recipe, so that new rows are read alike."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import DataError, listing
from .known import Covariate, categories_of, coded, covariate_of, row_weights
from .levels import Levels
from .order import Order, placed, step_counts, steps_of
from .row_names import in_order_of

OF_A_WHOLE = ("total", "wobble", "usual_sum")  # the fields of a recipe that each composition has for itself

type Side = str | Sequence[Hashable] | ArrayLike | pd.Series | pd.DataFrame | None


@dataclass(frozen=True)
class Recipe:
    """All that had to be learnt from the whole table."""

    limits: dict[str, float] = field(default_factory=dict)  # of the columns whose zeros are non-detects
    fallback_limits: dict[str, float] = field(default_factory=dict)  # the largest that a column's cells state
    total: float | None = None  # that the rows of a closed table share
    wobble: float = 0.0  # the root mean square deviation of their sums from it
    least: dict[str, float] = field(default_factory=dict)  # each column's smallest positive value
    usual_sum: float = 1.0  # of the parts, for a row that has none measured
    classes: tuple[str, ...] = ()
    weighting: str = ""  # "frequencies" or "sampling_weights"
    weight_scale: float = 1.0
    covariates: tuple[Covariate, ...] = ()
    scales: dict[str, float] = field(default_factory=dict)  # from each column's unit to the common one
    order: Order | None = None
    transitions: str = "none"  # how the model to which the rows are bound links them
    levels: dict[str, Levels] = field(default_factory=dict)  # of the columns whose values are codes
    # In a mixed table: each composition's fields `OF_A_WHOLE`, by the first of its parts in the alphabet.
    wholes: dict[str, dict[str, float | None]] = field(default_factory=dict)

    @property
    def beside(self) -> list[str]:
        """The names of the columns that new rows bring beside their values."""
        of_order = [self.order.column, self.order.sequences] if self.order else []
        return [*(covariate.name for covariate in self.covariates), *filter(None, of_order)]

    def scales_of(self, columns: Sequence[str]) -> Array:
        """What brings each of these columns, and its limits and least value above, to the common unit."""
        return np.array([self.scales.get(name, 1.0) for name in columns])

    def least_of(self, columns: Sequence[str]) -> Array:
        """The smallest positive value of each of these columns, or NaN."""
        return np.array([self.least.get(name, np.nan) for name in columns]) * self.scales_of(columns)

    def limits_of(self, columns: Sequence[str]) -> Array:
        """The limit of a non-detect that states none, in each of these columns, or NaN."""
        limits = self.least | self.fallback_limits | self.limits
        return np.array([limits.get(name, np.nan) for name in columns]) * self.scales_of(columns)

    @classmethod
    def from_record(cls, record: dict) -> "Recipe":
        """Rebuild a recipe from its fields, as a saved fit holds them in JSON."""
        covariates = tuple(
            Covariate(saved["name"], tuple(saved["categories"]), tuple(saved["centres"]), saved["unit"])
            for saved in record.get("covariates", ())
        )
        order = Order(**record["order"]) if record.get("order") else None
        levels = {
            name: Levels(tuple(saved["values"]), saved["ordered"], saved["declared"])
            for name, saved in record.get("levels", {}).items()
        }
        classes = tuple(record.get("classes", ()))
        return replace(cls(**record), classes=classes, covariates=covariates, order=order, levels=levels)

    def of_part(self, columns: Sequence[str]) -> "Recipe":
        """That of some columns of one kind in a mixed table."""
        scales, levels = (only(columns, each) for each in (self.scales, self.levels))
        whole = self.wholes.get(min(columns), {name: getattr(Recipe, name) for name in OF_A_WHOLE})
        return replace(self, scales=scales, levels=levels, wholes={}, **whole)  # type: ignore[arg-type]

    def design(self, covariates: pd.DataFrame) -> Array | None:
        """A column of ones and each covariate's centred terms, (n_rows, 1 + n_terms)."""
        if not self.covariates:
            return None
        lacking = [covariate.name for covariate in self.covariates if covariate.name not in covariates]
        if lacking:
            raise DataError(
                f"The rows lack the covariate {listing(lacking)}, on which the fit's weights depend. Add that "
                "column, or give it in Observations(table, covariates=...)."
            )
        terms = [covariate.columns(covariates[covariate.name]) for covariate in self.covariates]
        return np.hstack([np.ones((len(covariates), 1)), *terms])


def only[T](columns: Sequence[str], entries: Mapping[str, T]) -> dict[str, T]:
    """The `entries` that these `columns` have."""
    return {name: entries[name] for name in columns if name in entries}


def by_column(names: Sequence[str], values: Array) -> dict[str, float]:
    """The numbers among the `values` (n_columns,), by name."""
    return {name: float(value) for name, value in zip(names, values) if not np.isnan(value)}


@dataclass(frozen=True)
class Sides:
    """The columns beside the values, each with the table's index."""

    labels: pd.Series | None
    weights: pd.Series | None
    weighting: str
    covariates: pd.DataFrame
    taken: list[str]  # the table's own columns among them
    ordered: bool = False
    order: pd.Series | None = None  # None for the table's own
    sequences: pd.Series | None = None

    @cached_property
    def placed(self) -> tuple[Array, Array | None, Order]:
        """The rows' positions and sequences, if they are `ordered`."""
        return placed(self.order, self.sequences, self.covariates.index)

    def learnt(self, counts: Array | None = None) -> dict[str, object]:
        """Their fields of the recipe. Each row may stand for `counts` rows that are just like it."""
        counts = np.ones(len(self.covariates)) if counts is None else counts
        fields: dict[str, object] = {"weighting": self.weighting}
        if self.labels is not None:
            fields["classes"] = categories_of(self.labels, f"The known label {self.labels.name!r}")
        if self.weights is not None:
            weights = row_weights(self.weights, self.weighting == "frequencies")
            if not weights.any():
                raise DataError(f"Every weight in {self.weights.name!r} is zero. Give some row a weight.")
            if self.weighting == "sampling_weights":  # they then add up to Kish's effective number of rows
                relative = weights / weights.max()
                fields["weight_scale"] = float(counts @ relative / (counts @ relative**2) / weights.max())
            counts = counts * weights
        covariates = tuple(covariate_of(name, column, counts) for name, column in self.covariates.items())
        if self.ordered:
            positions, names, order = self.placed
            fields["order"] = replace(order, **steps_of(step_counts(positions, names)))  # type: ignore[arg-type]
        return fields | {"covariates": covariates}

    def arrays(self, recipe: Recipe) -> dict[str, Array | None]:
        """The labels, the weights, the design, and any positions and sequences."""
        labels = weights = None
        if self.labels is not None and recipe.classes:
            labels = coded(self.labels, recipe.classes, f"The known label {self.labels.name!r}")
        if self.weights is not None:
            weights = row_weights(self.weights, self.weighting == "frequencies") * recipe.weight_scale
        arrays = {"labels": labels, "weights": weights, "design": recipe.design(self.covariates)}
        if self.ordered and recipe.order:
            found = placed(self.order, self.sequences, self.covariates.index, not recipe.order.unit)
            arrays["positions"], arrays["sequences"], order = found
            recipe.order.require_like(order)
        return arrays


def sides_of(frame: pd.DataFrame, given: Mapping[str, Side], by_name: bool = True) -> Sides:
    """Find each option of `Observations` among the table's columns, or line it up with the rows.

    A Series goes by its index if the table has row names of its own (`by_name`).
    """
    if given.get("frequencies") is not None and given.get("sampling_weights") is not None:
        raise DataError("Give frequencies or sampling_weights, not both.")
    weighting = next(
        (name for name in ("frequencies", "sampling_weights") if given.get(name) is not None), ""
    )
    if given.get("order") is False:
        given = {**given, "order": None}
    ordered, found, taken = given.get("order") is not None or given.get("sequences") is not None, {}, []
    if ordered:
        _refuse_beside_order(weighting, given.get("covariates"))
    for option, value in given.items():
        if value is True and option == "order":
            continue
        names = names_in(option, value)
        if names is not None:
            found[option] = _picked(frame, option, names)
            taken += names
        elif value is not None:
            found[option] = _lined_up(frame, option, value, by_name)
        if option != "covariates" and option in found and found[option].shape[1] != 1:
            raise DataError(f"{option} must be one column, not {found[option].shape[1]}.")
    labels, weights, order, sequences = (
        found[name].iloc[:, 0] if name in found else None
        for name in ("known_labels", weighting, "order", "sequences")
    )
    covariates = found.get("covariates", frame.iloc[:, :0])
    return Sides(labels, weights, weighting, covariates, taken, ordered, order, sequences)


def _refuse_beside_order(weighting: str, covariates: Side) -> None:
    if weighting:
        raise DataError(
            f"Rows in sequence cannot have {weighting}: each stands at one position, and counts once. Leave out "
            f"{weighting}, or the order.",
        )
    if covariates is not None:
        raise DataError(
            "covariates cannot be used together with an order: a row's weights come either from its covariates or "
            "from the row before it. Leave out one or the other.",
        )


def names_in(option: str, value: Side) -> list[str] | None:
    """The names of columns, if that is what the option holds."""
    if isinstance(value, str):
        return [value]
    listed = option == "covariates" and isinstance(value, list | tuple)
    return list(value) if listed and all(isinstance(name, str) for name in value) else None  # type: ignore


def _picked(frame: pd.DataFrame, option: str, names: list[str]) -> pd.DataFrame:
    whole = (
        frame if set(names) <= set(frame) else frame.reset_index(allow_duplicates=True).set_axis(frame.index)
    )
    unknown = [name for name in names if name not in whole]
    if unknown:
        raise DataError(f"{option} names {listing(unknown)}, but the table has {listing(frame.columns, 20)}.")
    return whole[list(dict.fromkeys(names))]


def _lined_up(frame: pd.DataFrame, option: str, value: Side, by_name: bool) -> pd.DataFrame:
    if np.ndim(value) not in (1, 2):  # type: ignore[arg-type]
        raise DataError(f"{option} must name a column, or have a value for each row; not {value!r}.")
    side = pd.DataFrame(value)
    if by_name and isinstance(value, pd.Series | pd.DataFrame):
        side = in_order_of(frame.index, side, option)
    if len(side) != len(frame):
        raise DataError(f"{option} has {len(side):,} rows, and the table {len(frame):,}. Give one for each.")
    if side.columns.equals(pd.RangeIndex(side.shape[1])):
        side.columns = (
            [f"covariate {j}" for j in side.columns] if option == "covariates" else [option] * side.shape[1]
        )
    return side.rename(columns=str).set_axis(frame.index)
