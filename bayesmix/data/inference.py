"""The kind of a table that came with no family, where the table shows it."""

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from .categories import in_levels
from .codes import FEW_VALUES
from .conversion import in_one_unit
from .kinds import CATEGORICAL, COMPOSITIONAL, CONTINUOUS, COUNTS
from .observations import Observations
from .strays import has_constant_sum, refuse_strays, survey
from .study_columns import refuse_study_columns, study_columns
from .totals import shared_total
from .units import is_unit


def infer_kind(table: Observations) -> str:
    """Name the table's kind, or refuse to guess. Only levels, its file's format or a constant sum show it."""
    if table.recipe.levels and all(
        name in table.recipe.levels or np.isnan(column).all()
        for name, column in zip(table.columns, table.values.T)
    ):
        return CATEGORICAL.name
    table = in_levels(table, {})
    if table.format_kind and not (table.values < 0).any():  # pandas keeps attrs when counts become shares
        return COMPOSITIONAL.name if (table.values % 1 > 0).any() else table.format_kind
    table = in_one_unit(table, COMPOSITIONAL)
    if not (table.values < 0).any():
        refuse_strays(table, COMPOSITIONAL)
    parts = ~np.isin(table.columns, list(study_columns(table, COMPOSITIONAL)))
    if not parts.all() and has_constant_sum(table.values[:, parts]):
        refuse_study_columns(table, COMPOSITIONAL)
    if not has_constant_sum(table.values) and shared_total(table) is None:
        raise DataError(
            f"The rows of {listing(table.columns)} have no constant sum, so the numbers do not say what they "
            "are. Name a family (--family) or the kind of data (--kind): compositional for parts of a whole "
            "in any unit, counts for reads whose total means nothing, events for counts whose size matters, "
            "categorical for answers, ratings or codes, or continuous for plain measurements. Columns can differ "
            "in kind (--categorical a,b and --events c, or kind={kind: columns}).",
            kind=_likeliest_kind(table),
        )
    return COMPOSITIONAL.name


def _likeliest_kind(table: Observations) -> str:
    """Guess the kind that a refusal should suggest. Nothing is fitted on this guess."""
    values = table.values
    if (pd.DataFrame(survey(values)).nunique() <= min(FEW_VALUES, len(values) / 5)).all():
        return CATEGORICAL.name
    if len(table.columns) < 2:
        return CONTINUOUS.name
    if all(is_unit(table.column_units.get(name, "")) for name in table.columns):
        return COMPOSITIONAL.name
    whole = ((values >= 0) & (values == np.round(values))).all()
    return COUNTS.name if whole and not values.all() and values.any(axis=1).all() else CONTINUOUS.name
