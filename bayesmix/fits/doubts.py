"""Labelled rows that the model would put elsewhere."""

from contextlib import suppress

import numpy as np

from ..arrays import Array, Params
from ..blocks import Block
from ..data.observations import Observations
from ..em.problem import Problem
from ..errors import Collapse
from ..mixture import Mixture

_ROWS_FOR_EACH_COLUMN = 20  # in a class with more, one row has next to no pull


def without_own_label(model: Mixture, table: Observations, estimate: Params) -> Array:
    """Each row's memberships (n_rows, K) with its label left out, and its own pull on its class too."""
    assert table.labels is not None
    problem, blind = Problem(model, table), table._with(labels=None)
    memberships = Block(model.family, blind).e_step(estimate)[0].T
    sums = problem.block.statistics(problem.block.e_step(estimate)[0], estimate)
    small = np.flatnonzero(sums["size"] < _ROWS_FOR_EACH_COLUMN * len(table.columns))
    for i in np.flatnonzero(np.isin(table.labels, small) & (table.counted > 0))[:5000]:
        row = Block(
            model.family, blind.take(slice(i, i + 1))._with(weights=np.minimum(table.counted[[i]], 1))
        )
        own = row.statistics(np.eye(model.n_components)[:, table.labels[[i]]], estimate)
        with suppress(Collapse, np.linalg.LinAlgError), np.errstate(all="ignore"):
            rest = {name: value - own.get(name, 0) for name, value in sums.items()}
            memberships[i] = row.e_step(next(problem.m_steps(rest, estimate)))[0][:, 0]
    return memberships
