"""How many latent classes the patterns of some categorical columns can identify."""

import math

import numpy as np

from ..data.observations import Observations
from ..display import count
from ..errors import DataError
from ..families.base import Family
from ..families.discrete.categorical import Categorical


def refuse_unidentified(family: Family, n_components: int, table: Observations, transitions: str) -> None:
    """Refuse more parameters than the table of patterns has free cells. Many estimates would then fit equally.

    Any column of another kind identifies more classes than these are, and so do the neighbours in a Markov chain.
    """
    members = family._members(table.columns)
    if transitions != "none" or not all(isinstance(member.family, Categorical) for member in members):
        return
    n_levels = [len(table.recipe.levels[name].values) for name in table.columns]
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
