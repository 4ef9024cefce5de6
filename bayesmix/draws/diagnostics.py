"""Whether a posterior can be trusted and, if not, what is wrong and what to do."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse.csgraph import connected_components

from ..arrays import Array, Params
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..display import Printable, Section, count
from ..em.methods import Settings
from ..em.problem import Problem
from ..em.runs import run
from ..em.starts import from_memberships
from ..errors import Collapse, listing
from ..families.absence import absent_and_measured
from ..model.estimate import Estimate
from ..model.exchangeability import prior_conflicts
from ..model.mixture import Mixture, declared
from ..parameters import centres
from .centres import Centre, same_mode
from .convergence import r_hat_and_ess
from .empty import FEWEST_ROWS, SURE_MEMBERSHIP, empty_components
from .trajectories import Trajectories

# The limits of Vehtari et al. (2021).
MOST_R_HAT, LEAST_ESS = 1.01, 400
# The log-likelihood that a pair must gain over its merger. Less passes twins, and more merges real clusters.
_DISTINCT = 3.0


@dataclass(frozen=True, repr=False)
class Diagnostics(Printable):
    """The verdict on a posterior.

    Attributes
    ----------
    trouble : dict from kind to sentence
        The kinds are ``"spike"``, ``"empty"``, ``"indistinct"``, ``"modes"``, ``"masses"``,
        ``"divergences"``, ``"energy"``, ``"tree_depth"``, ``"draws"`` and ``"approximation"``.
    notes : dict from kind to sentence
        What is worth knowing but is no problem: ``"switching"``, ``"modes"`` that have been weighed,
        ``"approximate"``, a ``"prior"`` that the rows contradict, a ``"lone"`` row with a component to itself,
        and ``"empty"`` under a sparse prior.
    r_hat, ess : float
        The largest R-hat and the least bulk or tail ESS, over relabelled and label-free quantities. With several
        modes they are taken within each, and combined by the masses.
    divergences : int
    chain_log_density, chain_mode : list of shape (n_chains,)
        Each chain's mean log density, and the number of its mode.
    irreversible, at_max_treedepth : int
        The draws whose trajectories ended at a step that could not be retraced, and at the limit of their length.
    bfmi : float
        The least E-BFMI of the chains, which says how freely they move between energies. NaN if it is unknown.
    """

    trouble: dict[str, str]
    notes: dict[str, str]
    r_hat: float
    ess: float
    divergences: int
    chain_log_density: list[float]
    chain_mode: list[int]
    irreversible: int = 0
    at_max_treedepth: int = 0
    bfmi: float = np.nan

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.trouble

    @property
    def problems(self) -> list[str]:
        """A sentence for each problem, with what to do about it."""
        return list(self.trouble.values())

    @property
    def chains(self) -> pd.DataFrame:
        """A row for each chain: its mean log density, its gap to the best chain, and its mode."""
        level = np.array(self.chain_log_density)
        return pd.DataFrame(
            {"log_density": level, "gap": level.max() - level, "mode": self.chain_mode}
        ).rename_axis("chain")

    @property
    def _on_trajectories(self) -> str:
        steps = f", {count(self.irreversible, 'irreversible step')}" if self.irreversible else ""
        return "" if np.isnan(self.bfmi) else f"{steps} and an E-BFMI of at least {self.bfmi:.2f}"

    @property
    def verdict(self) -> str:
        """The figures and the problems, in plain words."""
        figures = (
            f"R-hat is at most {self.r_hat:.3f}, ESS at least {self.ess:,.0f}, with "
            f"{count(self.divergences, 'divergence')}{self._on_trajectories}; the chains' mean log densities "
            f"are within {np.ptp(self.chain_log_density):,.1f}."
        )
        opening = (
            "The posterior passed its checks." if self.ok else "The posterior should not be trusted as it is."
        )
        if "approximate" in self.notes:  # it has no chains
            return " ".join([opening, *self.problems, *self.notes.values()])
        return " ".join([opening, *self.problems, figures, *self.notes.values()])

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        return [self.verdict, self.chains]

    def as_dict(self) -> dict[str, object]:
        """The fields, as plain values."""
        return asdict(self)


@dataclass(frozen=True)
class Relabelled:
    """What the verdict rests on. All of it is already relabelled."""

    model: Mixture
    table: Observations
    draws: Params  # (n_samples, n_components, ...)
    memberships: Array  # (n_components, n_rows)
    sizes: Array  # (n_chains, n_draws, n_components), the expected number of rows
    probes: Array  # (n_chains, n_draws, n_probes), the log density at a few rows
    stats: xr.Dataset


def diagnose(found: Relabelled) -> Diagnostics:
    """Look for each kind of trouble."""
    stats, problem = found.stats, Problem(found.model, found.table)
    totals = stats["total_log_likelihood"].values
    level = (stats["lp"].values if "lp" in stats else totals).mean(axis=1)
    sizes = np.median(found.sizes, axis=(0, 1))
    empty = empty_components(sizes, found.memberships)
    lone = (sizes < FEWEST_ROWS) & ~empty
    sparse = found.model.sparse
    quantities = _quantities(found, totals, ~empty)
    r_hat, ess = _convergence(quantities)
    modes = _modes(quantities, level)
    sampler = Trajectories.of(stats)
    trouble, notes = {}, {}

    spike = _spike(found, problem, ~empty)
    if spike:
        trouble["spike"] = spike
    if empty.any():
        subject = "Component" if empty.sum() == 1 else "Each of components"
        which = f"{subject} {listing(np.flatnonzero(empty))} is empty"
        if sparse:
            notes["empty"] = f"{which}, as the sparse prior intends."
        else:
            trouble["empty"] = (
                f"{which} (under {FEWEST_ROWS} rows), and only repeats its prior: use fewer components."
            )
    if lone.any():
        rows = found.table.name_rows(found.memberships[lone].max(axis=0) > SURE_MEMBERSHIP)
        notes["lone"] = (
            f"Component {listing(np.flatnonzero(lone))} is an outlier rather than a cluster: it holds only {rows}."
        )
    pair = None if spike or modes.max() > 0 else _indistinct(found, problem, ~empty, totals.mean())
    if pair:
        trouble["indistinct"] = (
            f"Components {pair[0]} and {pair[1]} are not distinct, since one in their place fits as well: "
            "use fewer components."
        )
    if modes.max() > 0:
        places = [
            f"chain {listing(np.flatnonzero(modes == m))} at {level[modes == m].mean():,.1f}"
            for m in np.unique(modes)
        ]
        trouble["modes"] = (
            f"The chains sit in different modes (mean log density: {'; '.join(places)}), so their pooled "
            "draws weight the modes arbitrarily: read each mode by itself with only_chains, or try another "
            "number of components."
        )
    trouble |= sampler.trouble()
    trouble |= too_few_draws(r_hat, ess, trouble)
    orders = stats["original_label"].values.reshape(totals.size, -1)
    switched = totals.size - int(np.unique(orders, axis=0, return_counts=True)[1].max())
    if switched:
        notes["switching"] = f"Labels were switched in {count(switched, 'draw')}, and have been repaired."
    if "switched" in stats and stats["switched"].any():
        kind = trouble if trouble.keys() & {"modes", "draws"} else notes
        kind["switching"] = (
            f"The named components swapped places in {count(int(stats['switched'].sum()), 'draw')}, and were left so. "
            "If the priors should tell them apart, tighten those; if not, leave out the names to have them relabelled."
        )
    centre = Estimate.of(found.model.family, centres(declared(found.model, found.table), found.draws))
    if conflicts := prior_conflicts(found.model, found.table, centre):
        notes["prior"] = " ".join(conflicts)
    return Diagnostics(
        trouble,
        notes,
        r_hat,
        ess,
        sampler.divergences,
        level.tolist(),
        modes.tolist(),
        sampler.irreversible,
        sampler.at_max_treedepth,
        sampler.bfmi,
    )


def too_few_draws(r_hat: float, ess: float, trouble: dict[str, str]) -> dict[str, str]:
    """That kind of trouble, if these figures show it and no disagreement among the chains explains them."""
    if (r_hat < MOST_R_HAT and ess > LEAST_ESS) or "modes" in trouble:
        return {}
    advice = "settle the other problem first" if trouble.keys() - {"divergences"} else "ask for more draws"
    return {
        "draws": f"There are too few draws for R-hat under {MOST_R_HAT} and ESS over {LEAST_ESS}: {advice}."
    }


def _quantities(found: Relabelled, totals: Array, occupied: Array) -> Array:
    """Every scalar that should have converged, (n_chains, n_draws, n_quantities). Constants are left out."""
    table, parameters = found.table, declared(found.model, found.table)
    shares = found.memberships * table.counted
    of_columns = {}  # the positions of the columns along each member's dimension of them
    for member in found.model.family._members(table.columns):
        dim = next(iter(member.prefixed(member.family.coords(member.columns))))
        of_columns[dim,] = table._positions(member.columns)
    # In a column that none of its rows measures, a component only repeats the tail of its prior.
    absent = absent_and_measured(shares.sum(axis=1), shares @ np.isnan(table.values))[0]
    pieces = [totals.reshape(-1, 1), found.probes.reshape(totals.size, -1)]
    for name, value in found.draws.items():
        at = of_columns.get(parameters[name].dims)  # type: ignore[arg-type]
        wanted = occupied if at is None else occupied[:, None] & ~absent[:, at]
        pieces.append((value if wanted.all() else value[:, wanted]).reshape(totals.size, -1))
    stacked = np.concatenate(pieces, axis=1)
    sums = np.minimum(stacked, 1e100, out=stacked).sum(axis=0)
    first = np.sort(np.unique(sums, return_index=True)[1])  # symmetric and tied entries repeat
    kept = first[(first == 0) | (np.ptp(stacked, axis=0)[first] > 0)]
    return (stacked if len(kept) == len(sums) else stacked.take(kept, axis=1)).reshape(*totals.shape, -1)


def _convergence(quantities: Array) -> tuple[float, float]:
    if len(quantities) == 1:  # R-hat needs two chains: use the halves
        half = quantities.shape[1] // 2
        quantities = quantities[0, : 2 * half].reshape(2, half, -1)
    r_hat, ess = r_hat_and_ess(quantities.transpose(2, 0, 1))
    return float(np.nanmax(r_hat, initial=1.0)), float(np.fmin.reduce(ess))


def _modes(quantities: Array, level: Array) -> Array:
    """Each chain's mode, 0 for the highest. Two chains differ if each is settled, but far from the other."""
    centres = [Centre.of(chain) for chain in quantities]
    _, modes = connected_components(np.array([[same_mode(a, b) for b in centres] for a in centres]))
    best = np.array([level[modes == mode].max() for mode in range(modes.max() + 1)])
    return np.argsort(np.argsort(-best))[modes]


def _spike(found: Relabelled, problem: Problem, occupied: Array) -> str:
    """A component that holds little but copies of one row."""
    if kind_of(found.model.family).is_discrete:  # a repeated count has a bounded probability
        return ""
    group = problem.copy_of
    repeated = np.bincount(group, found.table.counted) > 1
    for k in np.flatnonzero(occupied):
        row_weights = found.memberships[k] * found.table.counted
        held = np.bincount(group, row_weights * ~found.table.incomplete) * repeated
        if held.max() > 0.8 * row_weights.sum():
            return (
                f"Component {k} is a spike on the identical {found.table.name_rows(group == held.argmax())}: "
                "remove the copies, or use fewer components."
            )
    return ""


def _indistinct(
    found: Relabelled, problem: Problem, occupied: Array, mean_log_likelihood: float
) -> tuple[int, int] | None:
    """A pair of components whose merger fits as well, looked for among the three that overlap most."""
    memberships = found.memberships
    unit = memberships / np.maximum(np.linalg.norm(memberships, axis=1, keepdims=True), 1e-300)
    overlap, n_named = unit @ unit.T, len(found.table.recipe.classes)
    pairs = sorted(combinations(np.flatnonzero(occupied).tolist(), 2), key=lambda pair: -overlap[pair])
    for a, b in (pair for pair in pairs[:3] if overlap[pair] > 0.05 and pair[1] >= n_named):
        merged = memberships.copy()
        merged[a] += merged[b]
        with suppress(Collapse), np.errstate(all="ignore"):
            start = from_memberships(problem, merged[occupied & (np.arange(len(merged)) != b)])
            end = run(problem, Settings(max_iter=20), start)
            if end.collapsed:
                continue
            # A posterior's mean log-likelihood lies half the number of parameters below its maximum.
            expected = end.log_likelihood - problem.n_parameters(end.estimate) / 2
            if expected > mean_log_likelihood - _DISTINCT:
                return a, b
    return None
