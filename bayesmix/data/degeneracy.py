"""Columns on which an elliptical density does not exist: constant ones, and those tied to others."""

import numpy as np

from ..arrays import Array
from ..errors import DataError, listing
from .observations import Observations
from .strays import has_constant_sum, survey


def refuse_degenerate_columns(table: Observations, correlated: bool) -> None:
    """Refuse continuous columns with no density: constant, parts of a whole or, if `correlated`, tied."""
    values, names = table.values[~table.incomplete], np.array(table.columns)
    constant = np.nanmax(table.values, axis=0) == np.nanmin(table.values, axis=0)
    if table.limits is not None:
        constant &= np.isnan(table.limits).all(axis=0)
    if constant.any():
        raise DataError(
            f"{listing(names[constant])} is constant, so no maximum exists. Leave it out.",
            exclude=names[constant].tolist(),
        )
    advice = "Leave one of them out."
    if has_constant_sum(values):
        advice = "Use logistic_normal or logistic_t, which model compositions through their log-ratios."
        decades = np.log10(np.median(survey(values).sum(axis=1)))
        if abs(decades - round(decades)) < 0.02:
            raise DataError(
                f"The rows of {listing(names)} have a constant sum. {advice}",
            )
    tied = dependent_columns(values) if correlated else np.zeros(len(names), bool)
    if tied.sum() > 1:
        raise DataError(
            f"Columns {listing(names[tied])} are linearly dependent. {advice}",
            exclude=names[tied][-1:].tolist(),
        )


def dependent_columns(values: Array) -> Array:
    """Mask (n_columns,) of the columns in an exact linear relation, to within float32 rounding."""
    if len(np.unique(values[: 100 * values.shape[1]], axis=0)) <= values.shape[1]:
        return np.zeros(values.shape[1], bool)
    centred = values - values.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    spectrum, directions = np.linalg.eigh(centred.T @ centred)
    return (abs(directions[:, spectrum < 1e-12]) > 1e-4).any(axis=1)
