"""Gaussian components."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Params
from ..base import Margins, Support
from .family import Elliptical
from .margins import elliptical_margins
from .outlying import elliptical_distances


@dataclass(frozen=True, repr=False)
class Gaussian(Elliptical):
    """Gaussian components for continuous rows.

    The parameters are ``mean`` (n_components, n_columns) and ``covariance`` (n_components, n_columns,
    n_columns), or (n_components, n_columns) when diagonal. The options from `centre` to `lkj_eta` are priors.
    In those, a mapping, Series or DataFrame goes by the names of the components and the columns.

    Parameters
    ----------
    matrix : str
        What the components' matrices share: ``"full"``, ``"tied"``, ``"diagonal"``, one of mclust's 14 codes
        such as ``"VVE"``, ``"factor"``, ``"tied_factor"`` or ``"spherical_factor"``.
    rank : int, optional
        The number of factors in a factor matrix; 1 by default.
    powers : sequence of shape (n_columns,), optional
        A Box-Cox power for each skewed column: 0 is the log, and None leaves a column as it is. ``mean``
        is then a median, in the data's units. The matrices and `spread` are of the transformed columns.
    origins, ceilings : sequence of shape (n_columns,), optional
        A power acts on a value's distance from zero or, where these are not None, from an origin under the column's
        least value or a ceiling over its greatest. A ceiling suits a column that is skewed to the left.
    centre, spread : float or sequence of shape (n_columns,), optional
        The origin and unit of the priors. They default to a robust mean and standard deviation of each
        column, so that the priors do not depend on the data's units. `centre` may also be (n_components, n_columns),
        and is in each column's own unit.
    mean_sd : float, or sequence of shape (n_components,) or (n_components, n_columns), optional
        Make the means normal about `centre`, with this standard deviation in units of `spread`. By default
        they have a t with 3 degrees of freedom and scale 5, which lets a small group lie far away.
    sd_log_sd : float, optional
        Make the standard deviations log-normal about half of `spread`, with this standard deviation in logs.
        By default their logs have a t with 3 degrees of freedom and scale 1.5, which lets a group be tight.
    lkj_eta : float
        Correlation matrices are LKJ with this shape; 1 is uniform.
    """

    name = "gaussian"
    kind = "continuous"
    matrix_name = "covariance"

    def tail_probability(self, values: Array, params: Params, k: int, support: Support) -> Array:
        tail = np.ones(len(values))
        for rows, squared, dim, error in elliptical_distances(self, values, params, k, support):
            tail[rows] = error.tail(squared, dim)
        return tail

    def margins(self, params: Params, total: float) -> Margins:
        return elliptical_margins(self, params, np.ones(len(params["mean"])))
