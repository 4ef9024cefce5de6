"""What a fit says of the known labels and the covariates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..arrays import Array, Params
from ..data.frames import as_frame
from ..data.observations import Observations
from ..mixing import mixing_for
from ..mixture import Mixture
from .doubts import without_own_label


def weights_at(table: Observations, estimates: list[Params], covariates: object) -> Array:
    """The weights (n_estimates, n_rows, n_components), under each of the `estimates` of a fit to `table`."""
    names = [own.name for own in table.recipe.covariates]
    if isinstance(covariates, Mapping):
        columns = np.broadcast_arrays(*map(np.atleast_1d, covariates.values()))
        covariates = pd.DataFrame(dict(zip(covariates, columns)))
    frame = as_frame(covariates).rename(columns=str)
    if not isinstance(covariates, pd.DataFrame) and frame.shape[1] == len(names):
        frame.columns = names
    design, mixing = table.recipe.design(frame), mixing_for(table)
    weights = np.exp([mixing.log_weights(design, own) for own in estimates]).mT
    return np.broadcast_to(weights, (len(weights), len(frame), weights.shape[2]))


def doubted_labels(model: Mixture, table: Observations, estimate: Params, names: list[str]) -> pd.DataFrame:
    """The labelled rows that belong elsewhere without their own label, surest first."""
    given, classes = table.labels, np.array(names)
    if given is None:
        return pd.DataFrame(columns=["label", "likelier", "probability"])
    memberships = without_own_label(model, table, estimate)
    likeliest = memberships.argmax(axis=1)
    columns = {
        "label": classes[given],
        "likelier": classes[likeliest],
        "probability": memberships.max(axis=1),
    }
    doubted = pd.DataFrame(columns, table.index)[(given >= 0) & (likeliest != given)]
    return doubted.sort_values("probability", ascending=False)
