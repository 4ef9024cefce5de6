"""Zeros among parts, replaced by a share of their detection limits."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import DataError, listing
from .categories import in_levels
from .censoring import SUBSTITUTE
from .kinds import COMPOSITIONAL
from .observations import as_observations
from .refusals import refuse_empty_rows, refuse_negatives
from .strays import refuse_strays


def replace_zeros(
    data: object, detection_limit: Mapping[str, float] | ArrayLike | None = None
) -> pd.DataFrame | Array:
    """Fill in zeros that mean "below the detection limit", multiplicatively, for a table or a figure.

    To fit such rows, censor the zeros with `Observations` instead: filled rows can form a false cluster.

    Each zero becomes 0.65 of its column's limit. The other parts of that row shrink by one common
    factor, so the row's total and their ratios are unchanged.

    Parameters
    ----------
    data : DataFrame or array of shape (n_rows, n_parts)
        Parts only, in any unit.
    detection_limit : float, array of shape (n_parts,) or mapping from column to float, optional
        In the data's unit. Defaults to each column's smallest positive value.

    Returns
    -------
    DataFrame or array of shape (n_rows, n_parts)
        A copy, of the same type as `data`. A DataFrame has the limits in ``attrs["detection_limit"]``: pass
        them when you replace the zeros of new rows.
    """
    table = in_levels(as_observations(data), {})
    refuse_negatives(table, COMPOSITIONAL)
    refuse_empty_rows(table)
    if table.incomplete.any():
        cells = table.name_cells(np.isnan(table.values))
        raise DataError(f"Missing (NaN) values in {cells}. Fit the table as it is, and use the fit's impute.")
    if detection_limit is None:
        refuse_strays(table, COMPOSITIONAL)
    values, zero = table.values, table.values == 0
    limits = np.where(zero, np.inf, values).min(axis=0)
    if isinstance(detection_limit, Mapping | pd.Series):
        given = {str(name): limit for name, limit in detection_limit.items()}
        if unknown := [name for name in given if name not in table.columns]:
            raise DataError(f"detection_limit names {listing(unknown)}, which the data do not have.")
        limits = np.array([given.get(name, limit) for name, limit in zip(table.columns, limits)], float)
    elif detection_limit is not None:
        if np.shape(detection_limit) not in ((), limits.shape):
            raise DataError(f"detection_limit must be one number, or one for each of {len(limits)} columns.")
        limits = np.broadcast_to(np.asarray(detection_limit, float), limits.shape)
    if (unusable := zero.any(axis=0) & ~((limits > 0) & np.isfinite(limits))).any():
        raise DataError(
            f"No positive detection limit for {listing(np.array(table.columns)[unusable])}. "
            "Give one with detection_limit, or leave out a column that is zero throughout."
        )
    filled = np.where(zero, SUBSTITUTE * limits, 0.0)
    shrink = 1 - filled.sum(axis=1) / values.sum(axis=1)
    if (shrink <= 0).any():
        raise DataError(
            f"The replacements would exceed the total of {table.name_rows(shrink <= 0)}. "
            "Give a smaller detection_limit, or use the dirichlet_multinomial family for counts."
        )
    result = filled + values * shrink[:, None]
    if not isinstance(data, pd.DataFrame):
        return result
    frame = pd.DataFrame(result, data.index, data.columns)
    frame.attrs["detection_limit"] = dict(zip(table.columns, limits.tolist()))
    return frame
