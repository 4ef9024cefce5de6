"""How many latent classes the patterns of some categorical columns can identify."""

import math

import numpy as np

from ..data.observations import Observations
from ..display import count
from ..errors import DataError
from ..families.base import Family
from ..families.discrete.categorical import Categorical

_MOST_PATTERNS = 2000  # beyond which a model that passes the count is all but sure to be identified


def _numbers_of_levels(family: Family, table: Observations, transitions: str) -> list[int]:
    """Of each column, if the patterns are all that there is to go by.

    Any column of another kind identifies more classes than these are, and so do the neighbours in a Markov chain.
    """
    members = family._members(table.columns)
    if transitions != "none" or not all(isinstance(member.family, Categorical) for member in members):
        return []
    return [len(table.recipe.levels[name].values) for name in table.columns]


def refuse_unidentified(family: Family, n_components: int, table: Observations, transitions: str) -> None:
    """Refuse more parameters than the table of patterns has free cells. Many estimates would then fit equally."""
    n_levels = _numbers_of_levels(family, table, transitions)
    if not n_levels:
        return
    n_patterns, of_a_class = math.prod(n_levels), sum(n_levels) - len(n_levels)
    n_terms = 1 if table.design is None else table.design.shape[1]

    def n_parameters(k: int) -> int:
        return k * of_a_class + (k - 1) * n_terms

    if n_parameters(n_components) < n_patterns:
        return
    # Each value of the covariates has a table of its own. A known class has its own rows, and needs no more.
    n_tables = 1 if table.design is None else len(np.unique(table.design, axis=0))
    most = (n_tables * (n_patterns - 1) + n_terms) // (of_a_class + n_terms)
    if table.labels is not None:
        most = len(table.recipe.classes) + most * bool((table.labels < 0).any())
    if n_components > most:
        raise DataError(
            f"{n_components} classes have {n_parameters(n_components):,} parameters, more than the {n_patterns:,} "
            f"patterns of {count(len(n_levels), 'categorical column')} can identify, so many different estimates would "
            f"fit equally well. The largest K that they can identify is {most}. Use that or fewer, or add columns."
        )


def n_undetermined(family: Family, n_components: int, table: Observations) -> int:
    """The directions in which the parameters can move without changing any pattern's probability.

    Some models have these though they pass the count, such as three classes of four binary columns (Goodman 1974).
    """
    n_levels = _numbers_of_levels(family, table, table.recipe.transitions)
    has_more_to_go_by = table.design is not None or table.labels is not None
    if not n_levels or has_more_to_go_by or math.prod(n_levels) > _MOST_PATTERNS:
        return 0
    patterns = np.indices(n_levels).reshape(len(n_levels), -1)
    # Each class's log probability of a pattern is linear in these. The Jacobian has one rank at almost any point.
    terms = np.vstack(
        [np.ones(patterns.shape[1]), *(np.eye(n)[1:, own] for n, own in zip(n_levels, patterns))]
    )
    chances = np.exp(np.random.default_rng(0).normal(0, 0.5, (n_components, len(terms))) @ terms)
    jacobian = (chances[:, None] / chances.sum(axis=0) * terms).reshape(-1, patterns.shape[1])
    return len(jacobian) - int(np.linalg.matrix_rank(jacobian))
