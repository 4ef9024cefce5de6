"""Dirichlet-multinomial components for counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, psi

from ..arrays import Array, Params
from ..data.compositions import closed
from ..errors import DataError
from .base import split_like
from .dirichlet import AlphaFamily, draw_dirichlet, match_moments

# The likelihood can peak at either edge: a part absent from a component, or plain multinomial rows.
_SMALLEST_ALPHA, _LARGEST_PRECISION = 1e-12, 1e8


class Cells(NamedTuple):
    """A block of counts, by its distinct non-zero (column, count) pairs.

    The row totals are one more column, with sign -1. Each pair costs one special function, however
    often it occurs and however deep the counts are.
    """

    column: Array  # (n_cells,), sorted
    reads: Array  # (n_cells,)
    incidence: sparse.csr_array  # (n_rows, n_cells)
    transposed: sparse.csc_array
    constant: Array  # (n_rows,) log multinomial coefficients


@dataclass(frozen=True, repr=False, kw_only=True)
class DirichletMultinomial(AlphaFamily):
    """Components for counts: multinomial rows whose shares are Dirichlet(alpha), given each row's total.

    The parameter is ``alpha`` (n_components, n_parts). Zeros need no treatment.

    Parameters
    ----------
    mean_concentration, precision_median, precision_log_sd : float
        The priors, as for `Dirichlet`.
    """

    name = "dirichlet_multinomial"
    kind = "counts"

    def prepare(self, values: Array) -> Cells:
        totals = values.sum(axis=1)
        extended = np.column_stack([values, totals])
        row, column = np.nonzero(extended)
        pairs, cell = np.unique(column + 1j * extended[row, column], return_inverse=True)
        incidence = sparse.csr_array((np.where(column == values.shape[1], -1.0, 1.0), (row, cell)))
        constant = -(incidence @ gammaln(pairs.imag + 1))
        return Cells(pairs.real.astype(int), pairs.imag.copy(), incidence, incidence.T, constant)

    def guess(self, values: Array) -> Params:
        return {"alpha": _bounded(match_moments(closed(values)))}

    def log_density(self, rows: Cells, params: Params) -> Array:
        alpha = _with_total(params["alpha"])
        rising = gammaln(alpha[:, rows.column] + rows.reads) - gammaln(alpha)[:, rows.column]
        return np.ascontiguousarray((rows.incidence @ rising.T).T + rows.constant)

    def statistics(self, rows: Cells, memberships: Array, params: Params) -> Params:
        alpha = _with_total(params["alpha"])
        weight = abs(rows.transposed @ memberships.T).T
        present, first = np.unique(rows.column, return_index=True)

        def slope(at: Array) -> Array:
            result = np.zeros_like(at)
            terms = weight * (psi(at[:, rows.column] + rows.reads) - psi(at)[:, rows.column])
            result[:, present] = np.add.reduceat(terms, first, axis=1)
            return result

        # The second slope gives `leap` its curvature at a fifth of the cost of trigamma.
        return {"slope": slope(alpha), "slope_above": slope(alpha * 1.001)}

    def maximise(self, statistics: Params, params: Params) -> Params:
        slope = statistics["slope"]  # Minka's fixed point, which maximises a lower bound
        return {"alpha": _bounded(params["alpha"] * slope[:, :-1] / slope[:, -1:])}

    def leap(self, statistics: Params, params: Params) -> Params:
        # Newton's step in log alpha, with the curvature of each part bounded away from zero.
        alpha, slope = params["alpha"], np.maximum(statistics["slope"], 1e-300)
        decay = np.log(slope / np.maximum(statistics["slope_above"], 1e-300)) / np.log(1.001)
        own, shared = np.clip(decay[:, :-1], 1e-6, 1), decay[:, -1:]
        own[slope[:, :-1] <= 1e-300] = 1
        gap = np.maximum(np.log(slope[:, :-1] / slope[:, -1:]), -30)
        share = alpha / alpha.sum(axis=1, keepdims=True)
        stiffness = np.maximum(1 - shared * (share / own).sum(axis=1, keepdims=True), 1e-9)
        growth = (share * gap / own).sum(axis=1, keepdims=True) / stiffness
        growth = np.clip(growth, -1, np.minimum(1, np.log(_LARGEST_PRECISION / alpha.sum(axis=1)))[:, None])
        return {"alpha": _bounded(alpha * np.exp(np.clip((gap + shared * growth) / own, -30, 5)))}

    def unpack(self, vector: Array, like: Params, reference: Params) -> Params:
        return {"alpha": _bounded(split_like(np.exp(vector), like)["alpha"])}

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        if np.isnan(totals).any():
            raise DataError("Counts need their row totals: pass totals, as one number or one for each row.")
        return rng.multinomial(totals.astype(np.int64), draw_dirichlet(params["alpha"][labels], rng))

    def embed(self, values: Array) -> Array:
        return np.sqrt(closed(values))


def _with_total(alpha: Array) -> Array:
    return np.concatenate([alpha, alpha.sum(axis=1, keepdims=True)], axis=1)


def _bounded(alpha: Array) -> Array:
    shrink = np.minimum(1, _LARGEST_PRECISION / alpha.sum(axis=1, keepdims=True))
    return np.maximum(alpha * shrink, _SMALLEST_ALPHA)
