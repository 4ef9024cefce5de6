"""Dirichlet components for compositions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import psi, zeta

from ...arrays import Array, Params, mean_of_copies
from ...data.compositions import closed, clr, from_logs, ilr, ilr_basis, log_closed
from ...data.observations import Observations
from ...errors import Collapse, DataError
from ...maximising import Held, Loan
from ...numerics.flat import flatten
from ...parameters import Declared, Parameter, Shapes
from ..absence import gap_shapes
from ..base import Gaps, Margins, Stated, Support
from ..by_component import ByName, check_length, frozen, in_component_order, spread_out, stated_composition
from ..compiled import CompiledFamily
from ..interface import Evaluator
from ..margins import dirichlet_margins
from ..priors import location_optimism, log_ratio_prior
from . import kernels
from .newton import NO_SPREAD
from .outlying import dirichlet_tail

# Of the default prior on a precision. Less pulls the components together, and more lets small ones spike.
PRECISION_LOG_SD = 2.5
# The options that state priors, and the most axes that each can have.
_PRIOR_AXES = {
    "mean_concentration": 2,
    "precision_median": 1,
    "precision_log_sd": 1,
    "typical": 2,
    "within": 1,
}
_WITHIN = 0.05


def _about(shares: Array, sd: float) -> Array:
    """The concentrations (n_parts,) of a Dirichlet with these mean `shares`, the largest of which has this `sd`."""
    return (shares.max() * (1 - shares.max()) / sd**2 - 1) * shares


def _concentrations_in_one_unit(typical: tuple, within: float | tuple) -> tuple | None:
    """What `typical` states if the parts share one unit. None if only a table could tell."""
    if any(isinstance(each, ByName) for each in (typical, within, *typical)):
        return None
    sds = spread_out("within", within, np.array(_WITHIN))
    if sds.ndim:
        check_length("within", sds.tolist(), len(typical))
    rows = [
        parts and tuple(_about(closed(np.array(parts, float)), sd).tolist())
        for parts, sd in zip(typical, np.broadcast_to(sds, len(typical)))
    ]
    return tuple(rows) if all(np.min(row) > 0 for row in rows if row) else None


@dataclass(frozen=True, repr=False, kw_only=True)
class AlphaFamily(CompiledFamily):
    """A family whose components are described by a Dirichlet's `alpha`, and the priors on it."""

    mean_concentration: float | tuple | ByName | None = None
    precision_median: float | tuple | None = None
    precision_log_sd: float | tuple | None = None
    typical: tuple | None = None
    within: float | tuple = _WITHIN

    def __post_init__(self) -> None:
        for name, most_axes in _PRIOR_AXES.items():
            object.__setattr__(self, name, frozen(name, getattr(self, name), most_axes))
        if self.typical is None:
            return
        rows = self.typical.values() if isinstance(self.typical, ByName) else self.typical
        if not np.iterable(rows) or any(isinstance(row, float) for row in rows):
            raise DataError("typical must have a composition, or None, for each component.")
        implied = _concentrations_in_one_unit(self.typical, self.within)
        if self.mean_concentration not in (None, implied):
            raise DataError("typical and mean_concentration state the same prior. Give only one of them.")
        object.__setattr__(self, "mean_concentration", implied)

    @classmethod
    def around(cls, typical: Iterable[ArrayLike | None], within: ArrayLike = _WITHIN, **options: Any) -> Self:
        """The family, with a prior that expects each component near a typical composition.

        Parameters
        ----------
        typical : sequence, mapping or DataFrame of shape (n_components, n_parts)
            Each part is in its column's unit, and a composition may have any total. Parts and components that have
            names go by them, and otherwise by their order. None leaves a component's composition open.
        within : float or sequence of shape (n_components,)
            How sure you are: the prior standard deviation of the largest part's share, such as 0.05.
        **options
            The family's other options.

        Returns
        -------
        Family
            If no names are given, its ``mean_concentration`` shows the prior for parts that are all in one unit.
        """
        return cls(typical=typical, within=within, **options)  # type: ignore[arg-type]

    def for_components(self, names: tuple[str, ...] | None) -> Self:
        ordered = {
            name: in_component_order(name, getattr(self, name), names, name == "mean_concentration")
            for name in _PRIOR_AXES
            if isinstance(getattr(self, name), ByName)
        }
        return replace(self, **ordered) if ordered else self

    def component_options(self) -> dict[str, tuple]:
        return {name: getattr(self, name) for name in _PRIOR_AXES if isinstance(getattr(self, name), tuple)}

    def check(self, table: Observations) -> None:
        self.concentrations(table)

    def reference(self, table: Observations, n_rows: float) -> Params:
        return super().reference(table, n_rows) | {"mean_concentration": self.concentrations(table)}

    def concentrations(self, table: Observations) -> Array:
        """Those of the prior on the mean shares: (n_parts,), or (K, n_parts) if the components differ."""
        uniform = np.ones(len(table.columns))
        if self.typical is None:
            return spread_out("mean_concentration", self.mean_concentration, uniform, table.columns)
        concentrations = np.tile(uniform, (len(self.typical), 1))
        sds = spread_out("within", self.within, np.array(_WITHIN))
        for k, (parts, sd) in enumerate(zip(self.typical, np.broadcast_to(sds, len(self.typical)))):
            if parts is None:
                continue
            concentrations[k] = _about(shares := stated_composition("typical", parts, table), sd)
            if concentrations[k].min() <= 0:
                most = np.sqrt(shares.max() * (1 - shares.max()))
                raise DataError(f"within is a share, and must be under {most:.2g} for {parts}, not {sd:g}.")
        return concentrations

    def precision_prior(self, reference: Params) -> Array:
        """The centre and the scale of the log precision: (2,), or (2, K) if the components differ."""
        median = spread_out("precision_median", self.precision_median, np.array(3 * reference["alpha"].sum()))
        scale = spread_out("precision_log_sd", self.precision_log_sd, np.array(PRECISION_LOG_SD))
        return np.array(np.broadcast_arrays(np.log(median), scale))

    def stated(self, params: Params, columns: tuple[str, ...]) -> Stated:
        precision = params["alpha"].sum(axis=-1)
        mean = params["alpha"] / precision[..., None]
        return {"mean": ({"part": list(columns)}, mean), "precision": ({}, precision)}

    def prior_deviances(self, params: Params, reference: Params) -> dict[str, tuple[Array, Array]]:
        alpha, options = params["alpha"], self.component_options()
        concentrations = np.broadcast_to(reference["mean_concentration"], alpha.shape)
        at_mode = (concentrations * log_closed(concentrations)).sum(axis=1, keepdims=True)
        centre, scale = self.precision_prior(reference).reshape(2, -1, 1)
        scores = np.broadcast_to((np.log(alpha.sum(axis=1)) - centre) / scale, (len(alpha), len(alpha)))

        def stated(name: str) -> Array:
            return np.array([entry is not None for entry in options.get(name, [None] * len(alpha))], int)

        return {
            "composition": (
                2 * (at_mode - concentrations @ log_closed(alpha).T),
                (stated("mean_concentration") | stated("typical")) * (alpha.shape[1] - 1),
            ),
            "precision": (scores**2, stated("precision_median")),
        }

    @cached_property
    def parameters(self) -> Declared:
        return {"alpha": Parameter(("part",))}


@dataclass(frozen=True, repr=False, kw_only=True)
class Dirichlet(AlphaFamily):
    """Dirichlet components, f(x) proportional to prod(x_j ** (alpha_j - 1)) on the simplex.

    The parameter is ``alpha`` (n_components, n_parts) = precision times mean. The options are the
    priors that `sample` uses. Each also takes an entry for each component, where None is the default. A mapping,
    Series or DataFrame goes by the names of the components and the columns.

    Parameters
    ----------
    mean_concentration : float, or sequence of shape (n_components,) or (n_components, n_parts), optional
        The mean has a Dirichlet prior with this concentration. The default, 1, is uniform. See also `around`.
    precision_median, precision_log_sd : float, optional
        Given either, the precision is log-normal with this median and this standard deviation in logs. They
        default to three times the precision of the pooled data, and 2.5. Given neither, the log precision
        has a t with 3 degrees of freedom and that centre and scale, which lets a small group be tight.
    typical, within : optional
        Another way to state the prior on the mean, as in `around`.
    """

    name = "dirichlet"
    kind = "compositional"
    maximise_kernel, gradient_kernel = kernels.maximise, kernels.gradient

    def prepare(self, values: Array) -> Array:
        return np.ascontiguousarray(log_closed(values).T)

    def guess(self, values: Array) -> Params:
        return {"alpha": match_moments(closed(values))}

    def evaluator(self, rows: Array) -> Evaluator:
        return Evaluator(kernels.log_density, kernels.accumulate, flatten(rows), rows.shape[1], saves=False)

    def averages_copies(self, with_gaps: bool) -> bool:
        return not with_gaps

    def averaged_evaluator(self, values: Array, n_copies: int) -> Evaluator:
        return self.evaluator(
            mean_of_copies(self.prepare(values), n_copies)
        )  # the log density is linear in them

    def statistic_shapes(self, n_columns: int) -> Shapes:
        return gap_shapes(n_columns) | {"log_parts": (n_columns,)}

    def simulate(self, params: Params, labels: Array, rng: np.random.Generator, totals: Array) -> Array:
        return draw_dirichlet(params["alpha"][labels], rng)

    def tail_probability(self, values: Array, params: Params, k: int, support: Support) -> Array:
        return dirichlet_tail(values, params["alpha"][k], k, support)

    def margins(self, params: Params, total: float) -> Margins:
        return dirichlet_margins(params["alpha"])

    def embed(self, values: Array) -> Array:
        return clr(values)

    def rows_needed(self, n_columns: int) -> int:
        return 2  # one precision is no harder to estimate from many parts

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        # A Dirichlet's whole shape is its precision, which is set by the shortfall, so that is what is lent.
        if held.absent.any():
            statistics = _with_absent_parts(statistics, params["alpha"], held.absent)
        sizes, shortfall = statistics["size"], _shortfall(statistics)
        has_spread = shortfall > NO_SPREAD
        if not has_spread.any():
            raise Collapse("every component's rows are all the same")
        borrows = (held.loans > 0) | ~has_spread
        lenders = has_spread if borrows.all() else ~borrows
        lent = np.exp(np.average(np.log(shortfall[lenders]), weights=sizes[lenders]))
        log_parts = statistics["log_parts"] + (borrows * sizes * (shortfall - lent))[:, None]
        as_if_measured = {"log_parts": log_parts, "unmeasured": np.zeros(log_parts.shape)}
        return self.maximise(statistics | as_if_measured, params), borrows * Loan.ALL

    def gaps(self, values: Array, limits: Array, filled: Array) -> Gaps:
        from .gaps import DirichletGaps  # its quadrature rules take a second to make

        return DirichletGaps(self, values, limits, filled, parts=True)

    def optimism(self, statistics: Params, params: Params, k: int, reference: Params) -> float:
        # Laplace's approximation in the log-ratios of the mean and the log precision.
        alpha, sizes = params["alpha"], statistics["size"]
        alpha_k, basis, others = alpha[k], ilr_basis(alpha.shape[1]), np.arange(len(alpha)) != k
        within = (basis * np.average(zeta(2, alpha[others]), axis=0, weights=sizes[others])) @ basis.T
        precisions = np.log(alpha.sum(axis=1))
        log_ratio = (np.average(precisions[others], weights=sizes[others]) - precisions[k]) / 2
        log_prior = log_ratio_prior(log_ratio) - np.log(2) - location_optimism(ilr(alpha), sizes, within, k)
        coupling = max(1 - zeta(2, alpha_k.sum()) * (1 / zeta(2, alpha_k)).sum(), 0.1 / (1 + alpha_k.sum()))
        log_information = np.log(sizes[k] * alpha_k**2 * zeta(2, alpha_k)).sum() + np.log(coupling)
        return float(
            (log_information - len(alpha_k) * np.log(2 * np.pi) + np.log(len(alpha_k))) / 2 - log_prior
        )


def _with_absent_parts(statistics: Params, alpha: Array, absent: Array) -> Params:
    """Statistics in which each `absent` part has the mean log-ratio to the others that the pooled rows give it.

    The others are taken as they stand under the present `alpha`, so that only their own rows move them.
    """
    sizes = statistics["size"][:, None]
    mean_log = statistics["log_parts"] / sizes
    rough = statistics["rough"] / statistics["unmeasured"].max(axis=1, keepdims=True).clip(1e-300)
    n_present = (~absent).sum(axis=1, keepdims=True).clip(1)
    level = ((mean_log - rough) * ~absent).sum(axis=1, keepdims=True) / n_present
    of_total = psi(alpha.sum(axis=1, keepdims=True))
    wanted = rough + level - statistics["censored"] / sizes + of_total
    lent = np.where(absent, _inverse_psi(np.where(absent, wanted, 0)), alpha)
    mean_log = np.where(absent, wanted, mean_log + of_total) - psi(lent.sum(axis=1, keepdims=True))
    return statistics | {"log_parts": sizes * mean_log}


def _inverse_psi(y: Array) -> Array:
    """By Newton's method, from Minka's start."""
    x = np.where(y > -2.22, np.exp(np.minimum(y, 700)) + 0.5, -1 / np.minimum(y + np.euler_gamma, -1))
    for _ in range(5):
        x = x - (psi(x) - y) / zeta(2, x)
    return x


def _shortfall(statistics: Params) -> Array:
    """How far each component's geometric means (K,) fall short of summing to one, in logs."""
    return -np.log(np.exp(statistics["log_parts"] / statistics["size"][:, None]).sum(axis=1))


def match_moments(shares: Array) -> Array:
    """The alpha (1, n_parts) with the mean and total variance of `shares` (n_rows, n_parts)."""
    mean = shares.mean(axis=0)
    precision = (mean * (1 - mean)).sum() / max(shares.var(axis=0).sum(), 1e-300) - 1
    return np.maximum(mean * np.clip(precision, 1e-2, 1e11), 1e-3)[None]


def draw_dirichlet(alpha: Array, rng: np.random.Generator) -> Array:
    """A draw for each row of `alpha`, taken in logs because NumPy's gives exact zeros at small alpha."""
    return from_logs(np.log(rng.gamma(alpha + 1)) - rng.exponential(size=alpha.shape) / alpha)
