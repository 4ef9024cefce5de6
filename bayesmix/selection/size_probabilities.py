"""The probability of each number of clusters, by resampling the rows.

exp(-score / 2) takes the family for true, and is far too sure when it is only roughly right. So the rows'
log-likelihoods under each model get the random weights of a Bayesian bootstrap, with no refit, and the probabilities
are averaged over those. That is the RELL bootstrap of phylogenetics, and approximates a bagged posterior.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..arrays import Array
from ..data.observations import Observations
from ..data.tally import copies
from ..effort import BATCH_VALUES, WEIGHTINGS
from ..results.base import Fit

SUPPORTED = 0.95  # the probability of the numbers of clusters that are named as possible


def resampled_probabilities(fits: Sequence[Fit], log_odds: Array) -> Array:
    """The probability (n_fits,) of each fit of one table, given its `log_odds` (n_fits,) by the criterion."""
    if len(fits) == 1:
        return np.ones(1)
    table, rng = fits[0].table, np.random.default_rng(0)
    by_row = np.array([fit._assess(fit.table)[2] for fit in fits]).T
    unit_of, repeats = _units(table)
    # A fit of a Dask collection holds a sample, each of whose rows stands for several.
    repeats = repeats * getattr(fits[0], "n_rows", table.counted.sum()) / table.counted.sum()
    each_copy = np.divide(table.counted, copies(table), out=np.zeros(len(table)), where=table.counted > 0)
    # Only the differences between the fits matter. The last column counts the rows.
    terms = np.column_stack([by_row - by_row.mean(axis=1, keepdims=True), np.ones(len(table))])
    by_unit = np.zeros((len(repeats), terms.shape[1]))
    np.add.at(by_unit, unit_of, np.where(each_copy[:, None] > 0, terms * each_copy[:, None], 0))
    batch = max(BATCH_VALUES // WEIGHTINGS, 1)
    resampled = np.zeros((WEIGHTINGS, terms.shape[1]))
    for first in range(0, len(repeats), batch):
        shapes = repeats[first : first + batch]
        resampled += rng.standard_gamma(shapes, (WEIGHTINGS, len(shapes))) @ by_unit[first : first + batch]
    observed = repeats @ by_unit
    changes = resampled[:, :-1] * observed[-1] / resampled[:, -1:] - observed[:-1]
    return softmax(log_odds + changes, axis=1).mean(axis=0)


def supported(probabilities: pd.Series) -> list[int]:
    """The likeliest of the sizes that index these `probabilities`, until they hold 95% between them."""
    falling = probabilities.sort_values(ascending=False, kind="stable")
    return falling.index[falling.cumsum() - falling < SUPPORTED].tolist()


def _units(table: Observations) -> tuple[Array, Array]:
    """The unit (n_rows,) with which each row is resampled, and how many times each unit was observed.

    Neighbouring rows are alike, so ordered ones go in stretches of about the root of their number.
    """
    if table.positions is None:
        return np.arange(len(table)), copies(table).astype(float)
    rows, distances = table._links
    sequence = np.cumsum(distances == 0) - 1
    place = np.arange(len(rows)) - np.flatnonzero(distances == 0)[sequence]
    unit_of = np.empty(len(rows), int)
    unit_of[rows] = np.cumsum(place % round(np.sqrt(len(rows))) == 0) - 1
    return unit_of, np.ones(unit_of.max() + 1)
