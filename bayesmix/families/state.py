"""What one M-step hands to the next beside the parameters, such as the loadings of a factor matrix.

In an estimate these arrays stand among the components' parameters. Kernels take them as one matrix (K, n).
"""

import math

import numpy as np

from ..arrays import Array, Params
from ..parameters import Shapes, size_of


def state_matrix(params: Params, shapes: Shapes, n_components: int) -> Array:
    """Gather the arrays of these `shapes` from `params`. The result is NaN until there has been an M-step."""
    if not shapes:
        return np.empty((n_components, 0))
    if shapes.keys() <= params.keys():
        return np.concatenate([params[name].reshape(n_components, -1) for name in shapes], axis=1)
    return np.full((n_components, size_of(shapes)), np.nan)


def named_state(state: Array, shapes: Shapes) -> Params:
    """Cut a `state_matrix` into its arrays, or into none if it is not yet known."""
    arrays, start = {}, 0
    for name, shape in shapes.items() if shapes and not np.isnan(state).any() else ():
        stop = start + math.prod(shape)
        arrays[name], start = state[:, start:stop].reshape(len(state), *shape), stop
    return arrays
