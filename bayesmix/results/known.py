"""What a fit says of the known labels and the covariates."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..arrays import Array
from ..data.frames import as_frame
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.tally import copies, uninformative
from ..em.problem import Problem
from ..em.support import stepped
from ..errors import Collapse
from ..mixing.base import IndependentRows
from ..mixing.choosing import mixing_for
from ..model.blocks import Block
from ..model.estimate import Estimate
from ..model.mixture import Mixture

_ROWS_FOR_EACH_COLUMN = 20  # in a class with more, one row has next to no pull


def weights_at(table: Observations, estimates: list[Estimate], covariates: object) -> Array:
    """The weights (n_estimates, n_rows, n_components), under each of the `estimates` of a fit to `table`."""
    names = [covariate.name for covariate in table.recipe.covariates]
    if isinstance(covariates, Mapping):
        columns = np.broadcast_arrays(*map(np.atleast_1d, covariates.values()))
        covariates = pd.DataFrame(dict(zip(covariates, columns)))
    frame = as_frame(covariates).rename(columns=str)
    if not isinstance(covariates, pd.DataFrame) and frame.shape[1] == len(names):
        frame.columns = names
    design, mixing = table.recipe.design(frame), mixing_for(table._linked_by("none"))
    assert isinstance(mixing, IndependentRows)
    weights = np.exp([mixing.log_weights(design, estimate.mixing) for estimate in estimates]).mT
    return np.broadcast_to(weights, (len(weights), len(frame), weights.shape[2]))


def doubted_labels(model: Mixture, table: Observations, estimate: Estimate, names: list[str]) -> pd.DataFrame:
    """The labelled rows that belong elsewhere without their own label, surest first."""
    given, classes = table.labels, np.array(names)
    if given is None:
        return pd.DataFrame(columns=["label", "likelier", "probability"])
    memberships = _without_own_label(model, table, estimate)
    likeliest = memberships.argmax(axis=1)
    columns = {
        "label": classes[given],
        "likelier": classes[likeliest],
        "probability": memberships.max(axis=1),
    }
    if table.recipe.weighting == "frequencies":
        columns["frequency"] = table.counted
    tested = (given >= 0) & (copies(table) > 0) & ~uninformative(table, kind_of(table))
    doubted = pd.DataFrame(columns, table.index)[tested & (likeliest != given)]
    return doubted.sort_values("probability", ascending=False)


def n_doubted(doubted: pd.DataFrame) -> int:
    """How many rows a table of `doubted_labels` stands for."""
    return int(doubted["frequency"].sum()) if "frequency" in doubted else len(doubted)


def _without_own_label(model: Mixture, table: Observations, estimate: Estimate) -> Array:
    """Each row's memberships (n_rows, K) with its label left out, and its own pull on its class too."""
    assert table.labels is not None
    problem = Problem(model, table)
    log_density = problem.block.log_density(estimate)
    joint = log_density + problem.mixing.log_weights_given_others(log_density, table, estimate.mixing)
    sums = problem.block.statistics(problem.block.e_step(estimate)[0], estimate)
    small = np.flatnonzero(sums.sizes < _ROWS_FOR_EACH_COLUMN * len(table.columns))
    for i in np.flatnonzero(np.isin(table.labels, small) & (table.counted > 0))[:5000]:
        row = Block(
            model.family, table.take(slice(i, i + 1))._with(weights=np.minimum(table.counted[[i]], 1))
        )
        of_row = row.statistics(np.eye(model.n_components)[:, table.labels[[i]]], estimate)
        with suppress(Collapse, np.linalg.LinAlgError), np.errstate(all="ignore"):
            rest = sums.minus(of_row)
            refitted = row.log_density(stepped(problem, estimate, rest))[:, 0]
            joint[:, i] += refitted - log_density[:, i] + np.log(rest.sizes / sums.sizes)
    return softmax(joint, axis=0).T
