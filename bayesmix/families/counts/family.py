"""Dirichlet-multinomial components for counts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ...arrays import Array, Params
from ...data.compositions import closed
from ...data.observations import Observations
from ...errors import DataError
from ...maximising import Held
from ...numerics.flat import flatten
from ...parameters import Shapes
from ..base import Margins
from ..dirichlet.family import AlphaFamily, match_moments
from ..interface import Evaluator
from ..margins import count_margins
from . import kernels, m_step, shrinkage
from .kernels import CountPairs
from .m_step import LEAST_DECAY, bounded

_WIDE = 30  # parts; with fewer, no row has much pull on its component
_PRIOR_ROWS = 0.5  # in which every part counts as seen, when the pooled profile is fitted
_NEVER_COUNTED = -50.0  # the log of a share


@dataclass(frozen=True, repr=False, kw_only=True)
class DirichletMultinomial(AlphaFamily):
    """Components for counts: multinomial rows whose shares are Dirichlet(alpha), given each row's total.

    The parameter is ``alpha`` (n_components, n_parts). Zeros need no treatment.

    Parameters
    ----------
    shrinkage : bool
        Shrink each component's shares towards the pooled ones, by an amount that is estimated from the
        data, so that a part which a cluster happens to lack does not veto it for a new row. False gives
        plain maximum likelihood, and a uniform prior on the shares.
    mean_concentration : float, optional
        Give the shares a symmetric Dirichlet prior in `sample`, in place of the shrinkage.
    precision_median, precision_log_sd, typical, within : optional
        As for `Dirichlet`.
    """

    name = "dirichlet_multinomial"
    kind = "counts"
    maximise_kernel = m_step.maximise
    gradient_kernel = kernels.gradient
    log_prior_kernel = shrinkage.log_prior

    shrinkage: bool = True

    def prepare(self, values: Array) -> CountPairs:
        extended = np.column_stack([values, values.sum(axis=1)])
        cells = np.flatnonzero(extended != 0)
        row, column = np.divmod(cells, extended.shape[1])
        levels, level = np.unique(extended.take(cells), return_inverse=True)
        distinct, pair = np.unique(level * extended.shape[1] + column, return_inverse=True)
        signs = np.where(column == values.shape[1], 1, -1)
        constant = np.bincount(row, signs * gammaln(levels + 1)[level], len(values)).astype(float)
        starts = np.searchsorted(row, np.arange(len(values) + 1))
        of_pair, columns = np.divmod(distinct, extended.shape[1])
        columns, counts = columns.astype(np.uint32), levels[of_pair].astype(float)
        return CountPairs(columns, counts, pair.astype(np.uint32), starts.astype(np.uint32), constant)

    def evaluator(self, rows: CountPairs) -> Evaluator:
        n_rows = len(rows.constant)  # each call evaluates all the pairs, so it takes all the rows
        return Evaluator(kernels.log_density, kernels.accumulate, flatten(*rows), n_rows, least_tile=n_rows)

    def statistic_shapes(self, n_columns: int) -> Shapes:
        return dict.fromkeys(("score", "curvature"), (n_columns + 1,))

    def kernel_options(
        self, reference: Params, n_components: int, n_columns: int, with_absent: bool
    ) -> Array:
        if "information" not in reference:
            return flatten((), ())
        return flatten(np.log(reference["alpha"][0]), reference["information"])

    def guess(self, values: Array) -> Params:
        return {"alpha": bounded(match_moments(closed(values)))}

    def reference(self, table: Observations, n_rows: float) -> Params:
        values = table._typical()
        params, of_prior = self.guess(values), {"mean_concentration": self.concentrations(table)}
        if not self.shrinkage:
            return params | of_prior
        evaluator, everyone = self.evaluator(self.prepare(values)), np.ones((1, len(values)))
        for _ in range(200):
            sums, alpha = self.evaluate(evaluator, params)[1](everyone), params["alpha"]
            seen = alpha * sums["score"][:, :-1] + _PRIOR_ROWS
            # The prior moves the shares, and leaves the precision to the rows.
            sums["size"], nothing = everyone.sum(axis=1), Held.nothing(*alpha.shape)
            precision = self.maximise_under(sums, params, nothing, {}, bold=True)["alpha"].sum()
            params = {"alpha": precision * seen / seen.sum()}
            if abs(params["alpha"] / alpha - 1).max() < 1e-6:
                break
        return params | of_prior | {"information": _information(sums, alpha)[0] * n_rows / len(values)}

    def effective_parameters(self, statistics: Params, params: Params, reference: Params) -> float:
        alpha = params["alpha"]
        if not self.shrinkage:
            return alpha.size
        tau = shrinkage.strength(alpha, reference)
        shrunk = shrinkage.effective_parameters(_information(statistics, alpha), tau)
        return min(shrunk + len(alpha) - 1, alpha.size)  # each precision is free

    def move_scores(self, rows: CountPairs, memberships: Array, params: Params) -> Array | None:
        alpha = params["alpha"]
        if self.shrinkage or alpha.shape[1] < _WIDE:
            return None
        alpha, memberships = np.array(alpha, float, order="C"), np.ascontiguousarray(memberships, float)
        return kernels.move_scores(rows, memberships, alpha)

    def conformed(self, params: Params, weights: Array, reference: Params) -> Params:
        return {"alpha": bounded(np.array(params["alpha"], float, order="C"))}

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        if np.isnan(totals).any():
            raise DataError("Counts need their row totals: pass totals, as one number or one for each row.")
        return rng.multinomial(totals.astype(np.int64), _drawn_shares(params["alpha"][labels], rng))

    def amalgamated(self, params: Params, kept: Array) -> Params:
        alpha = params["alpha"]
        rest = np.delete(alpha, kept, axis=-1).sum(axis=-1, keepdims=True)
        return {"alpha": np.concatenate([alpha[..., kept], rest], axis=-1)}

    def margins(self, params: Params, total: float) -> Margins:
        return count_margins(params["alpha"], total)

    def embed(self, values: Array) -> Array:
        return np.sqrt(closed(values))


def _drawn_shares(alpha: Array, rng: np.random.Generator) -> Array:
    """A Dirichlet draw for each row of `alpha`, in which a share that is too small ever to get a count is zero.

    A gamma variable of shape a is one of shape a + 1 times exp(-E / a). Most taxa are ruled out by that factor alone.
    """
    logs = rng.standard_exponential(alpha.shape) / -alpha
    logs -= logs.max(axis=1, keepdims=True)
    possible, gammas = np.flatnonzero(logs > _NEVER_COUNTED), np.zeros(alpha.shape)
    gammas.put(possible, rng.standard_gamma(alpha.take(possible) + 1) * np.exp(logs.take(possible)))
    return closed(gammas)


def _information(statistics: Params, alpha: Array) -> Array:
    """The curvature of the log-likelihood in each log alpha, near an optimum."""
    seen = alpha * statistics["score"][:, :-1]
    return np.clip(alpha**2 * statistics["curvature"][:, :-1], LEAST_DECAY * seen, seen)
