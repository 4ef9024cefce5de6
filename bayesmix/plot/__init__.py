"""Pictures of results. Each function returns a Matplotlib figure, and none fits anything."""

from .animation import animate
from .answers import answers, patterns
from .chains import predictive, relabelling, similarity
from .clustering import clusters, pairs
from .covariates import weights
from .estimates import density, forest
from .heat_map import profiles
from .optima import hit_rates, start_traces, traces, unstable_rows
from .sequences import sequences, stratigraphy
from .studies import iterations, nu_sensitivity, selection
from .trees import merge_tree, splits

__all__ = [
    "animate",
    "answers",
    "clusters",
    "density",
    "forest",
    "hit_rates",
    "iterations",
    "merge_tree",
    "nu_sensitivity",
    "pairs",
    "patterns",
    "predictive",
    "profiles",
    "relabelling",
    "selection",
    "sequences",
    "similarity",
    "splits",
    "start_traces",
    "stratigraphy",
    "traces",
    "unstable_rows",
    "weights",
]
