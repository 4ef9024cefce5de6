"""Which mixing a table calls for."""

from ..data.observations import Observations
from .base import ConstantWeights, Mixing
from .logit import Logit
from .markov import Full, Markov, Persistent

CHAINS: dict[str, type[Markov]] = {"persistent": Persistent, "full": Full}
TRANSITIONS = (*CHAINS, "none")


def mixing_for(table: Observations) -> Mixing:
    """The mixing of these observations, once they are bound to a model."""
    recipe = table.recipe
    if recipe.order and recipe.transitions in CHAINS:
        return CHAINS[recipe.transitions](
            min(recipe.order.least_step / recipe.order.step, 1), tuple(recipe.order.time_scales)
        )
    return Logit(recipe.covariates) if recipe.covariates else ConstantWeights()
