"""Dirichlet components for compositions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, psi, zeta

from ..arrays import Array, Params
from ..data.compositions import closed, clr, from_logs, log_closed
from ..errors import Collapse, positive
from .base import Family


@dataclass(frozen=True, repr=False, kw_only=True)
class AlphaFamily(Family):
    """A family whose components are described by a Dirichlet's `alpha`, and the priors on it."""

    mean_concentration: float = 1.0
    precision_median: float | None = None
    precision_log_sd: float = 2.5

    def __post_init__(self) -> None:
        positive("mean_concentration", self.mean_concentration)
        positive("precision_log_sd", self.precision_log_sd)
        if self.precision_median is not None:
            positive("precision_median", self.precision_median)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"alpha": ("part",)}


@dataclass(frozen=True, repr=False, kw_only=True)
class Dirichlet(AlphaFamily):
    """Dirichlet components, f(x) proportional to prod(x_j ** (alpha_j - 1)) on the simplex.

    The parameter is ``alpha`` (n_components, n_parts) = precision times mean. The options are the
    priors that `sample` uses.

    Parameters
    ----------
    mean_concentration : float
        The mean has a symmetric Dirichlet prior with this concentration; 1 is uniform.
    precision_median : float, optional
        Median of the precision's log-normal prior. Defaults to three times the precision of the
        pooled data, so that the prior is weak whatever their scale.
    precision_log_sd : float
        Standard deviation of the log precision.
    """

    name = "dirichlet"
    kind = "compositional"

    def prepare(self, values: Array) -> Array:
        return np.ascontiguousarray(log_closed(values).T)

    def guess(self, values: Array) -> Params:
        return {"alpha": match_moments(closed(values))}

    def log_density(self, rows: Array, params: Params) -> Array:
        alpha = params["alpha"]
        result = (alpha - 1) @ rows
        result += (gammaln(alpha.sum(axis=1)) - gammaln(alpha).sum(axis=1))[:, None]
        return result

    def statistics(self, rows: Array, memberships: Array, params: Params) -> Params:
        return {"log_parts": memberships @ rows.T}

    def maximise(self, statistics: Params, params: Params) -> Params:
        mean_log = statistics["log_parts"] / statistics["size"][:, None]
        alpha = params["alpha"]
        for _ in range(200):
            # The Hessian is diagonal plus rank one, so a Newton step is O(parts).
            total = alpha.sum(axis=1, keepdims=True)
            inverse = 1 / zeta(2, alpha)
            direct = (mean_log + psi(total) - psi(alpha)) * inverse
            shared = direct.sum(axis=1, keepdims=True) / (
                1 / zeta(2, total) - inverse.sum(axis=1, keepdims=True)
            )
            change = (direct + shared * inverse) / alpha
            largest = abs(change).max()
            if largest < 1e-3:  # convergence is quadratic, so this last step leaves about 1e-6
                return {"alpha": alpha * (1 + change)}
            if largest > 0.5:
                if total.max() > 1e12:
                    break
                change /= np.maximum(1, -1.25 * change.min(axis=1, keepdims=True))
            alpha = alpha * (1 + change)
        raise Collapse("a component's rows are all the same")

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        return draw_dirichlet(params["alpha"][labels], rng)

    def embed(self, values: Array) -> Array:
        return clr(values)

    def min_size(self, n_columns: int) -> float:
        return n_columns + 1

    def spreads(self, params: Params, reference: Params) -> Array:
        return (reference["alpha"].sum() + 1) / (params["alpha"].sum(axis=1) + 1)


def match_moments(shares: Array) -> Array:
    """The alpha (1, n_parts) with the mean and total variance of `shares` (n_rows, n_parts)."""
    mean = shares.mean(axis=0)
    precision = (mean * (1 - mean)).sum() / max(shares.var(axis=0).sum(), 1e-300) - 1
    return np.maximum(mean * np.clip(precision, 1e-2, 1e11), 1e-3)[None]


def draw_dirichlet(alpha: Array, rng: np.random.Generator) -> Array:
    """A draw for each row of `alpha`, taken in logs because NumPy's gives exact zeros at small alpha."""
    return from_logs(np.log(rng.gamma(alpha + 1)) - rng.exponential(size=alpha.shape) / alpha)
