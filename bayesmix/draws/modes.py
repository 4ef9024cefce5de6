"""A posterior of several modes: their masses, and draws from them in those proportions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp, softmax

from ..arrays import Array
from ..data.observations import Observations
from ..display import Printable, Section
from ..errors import FitError
from ..model.mixture import Mixture
from ..partitions.relabelling import match_components
from .diagnostics import Diagnostics, too_few_draws
from .relabelled import Posterior, relabelled
from .tree import SAMPLE_DIMS

# The mass from which a mode must be well sampled. Less wastes draws, and more biases summaries.
MATTERS = 0.01
# Of a membership, within the masses' error. Less fails sound runs, and more passes unsure ones.
_MOST_SHIFT = 0.05
# Beyond these there is no evidence. Stricter limits would refuse usable chains, and looser ones pass a wrong figure.
TRUSTED_R_HAT, _TRUSTED_DIVERGENCES, _TRUSTED_ERROR = 1.05, 0.01, 0.5
# Of an importance estimate. Beyond that Pareto k its error cannot be told (Vehtari et al., 2024), and that error
# in a log evidence moves a probability by up to 0.025.
_SOUND_PARETO_K, _SMALL_ERROR = 0.7, 0.1

type Groups = dict[str, xr.Dataset]


@dataclass(frozen=True, repr=False)
class Evidence(Printable):
    """The marginal likelihood of a model: the mass of all the modes that were found.

    Attributes
    ----------
    log_evidence, standard_error : float
    under_wider_prior, under_narrower_prior : float
        The log evidence if the components' priors were about twice and half as wide; NaN if the draws cannot tell.
    """

    log_evidence: float
    standard_error: float
    under_wider_prior: float
    under_narrower_prior: float

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        return [
            f"The log evidence is {self.log_evidence:,.2f}, with standard error {self.standard_error:.2g}."
        ]


@dataclass(frozen=True)
class Weighing:
    """Each mode's log mass with its standard error, largest first; and what other priors add to their sum."""

    log_masses: list[float]
    errors: list[float]
    wider: float
    narrower: float
    pareto_k: float | None = None  # of the importance ratios, if the masses come from those

    @property
    def has_sound_ratios(self) -> bool:
        """Whether importance ratios give the evidence closely, as they can even where the approximation is poor."""
        if self.pareto_k is None:
            return False
        return self.pareto_k < _SOUND_PARETO_K and self.evidence().standard_error < _SMALL_ERROR

    @property
    def masses(self) -> Array:
        """Their shares, (n_modes,)."""
        return softmax(self.log_masses)

    def possible_masses(self) -> Array:
        """Shares (n, n_modes) that the errors allow."""
        return _possible_shares(self.log_masses, self.errors)

    def could_exceed(self, share: float) -> Array:
        """Which modes (n_modes,) may have more than this share."""
        return could_exceed(share, self.log_masses, self.errors)

    def evidence(self) -> Evidence:
        """Their sum."""
        total, error = float(logsumexp(self.log_masses)), float(np.linalg.norm(self.masses * self.errors))
        return Evidence(total, error, total + self.wider, total + self.narrower)


def _possible_shares(log_masses: Array | list[float], errors: Array | list[float]) -> Array:
    noise = np.random.default_rng(0).standard_normal((400, len(errors)))
    return softmax(log_masses + noise * errors, axis=1)


def could_exceed(share: float, log_masses: Array | list[float], errors: Array | list[float]) -> Array:
    """Which of the masses (n,) may be more than this share of their sum, given their standard errors."""
    return np.quantile(_possible_shares(log_masses, errors), 0.95, axis=0) > share


def trusted_evidence(weighing: Weighing | None, checks: Diagnostics, stats: xr.Dataset) -> Evidence:
    """The evidence, or a FitError that says why the chains with these `stats` cannot give it."""
    if weighing is None:
        raise FitError(
            "There is no evidence for this posterior. It needs the result of sample, with up to 600 free "
            "parameters, several times as many draws, and dims on every variable of a Half. Use loo or BIC."
        )
    found = weighing.evidence()
    reasons = [checks.trouble[kind] for kind in ("spike", "modes") if kind in checks.trouble]
    if "approximation" in checks.trouble and not weighing.has_sound_ratios:
        reasons.append(checks.trouble["approximation"])
    if checks.r_hat > TRUSTED_R_HAT or checks.divergences > _TRUSTED_DIVERGENCES * stats["lp"].size:
        reasons += checks.problems
    if not found.standard_error < _TRUSTED_ERROR:
        reasons.append(f"Its standard error is {found.standard_error:.2g}: ask for more draws.")
    if reasons:
        raise FitError(" ".join(["The evidence cannot be trusted.", *dict.fromkeys(reasons)]))
    return found


def picked(groups: Groups, chosen: Array) -> Groups:
    """The draws at these positions (n_chains, n_draws) among all the draws, chain after chain."""
    places = np.divmod(chosen, groups["posterior"].sizes["draw"])
    at = {dim: xr.Variable(SAMPLE_DIMS, place) for dim, place in zip(SAMPLE_DIMS, places)}
    coords = {dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, chosen.shape)}
    return groups | {
        name: group.drop_vars(SAMPLE_DIMS).isel(at).assign_coords(coords)
        for name, group in groups.items()
        if "draw" in group.dims
    }


def of_mode(groups: Groups, mode: int) -> Groups:
    """One mode's draws, in the order sampled, cut into chains of one length."""
    modes = groups["sample_stats"]["mode"].values
    positions = np.flatnonzero(modes == mode)
    n_chains = max(round(len(positions) / modes.shape[1]), 2)
    return picked(groups, positions[: len(positions) // n_chains * n_chains].reshape(n_chains, -1))


def in_proportion(groups: Groups, masses: Array, n_chains: int) -> Groups:
    """Chains that each hold every mode by its mass, spread evenly along them."""
    modes = groups["sample_stats"]["mode"].values
    n_draws = modes.shape[1]
    counts = np.diff(np.round(np.append(0, masses.cumsum()) * n_draws)).astype(int)
    times = np.concatenate([(np.arange(n) + 0.5) / max(n, 1) for n in counts])
    pieces = []
    for mode, n in enumerate(counts):
        positions = np.flatnonzero(modes == mode)
        evenly = np.arange(n_chains * n) * len(positions) // max(n_chains * n, 1)
        pieces.append(positions[evenly].reshape(n_chains, n))
    return picked(groups, np.hstack(pieces)[:, np.argsort(times, kind="stable")])


def judged_by_mode(model: Mixture, table: Observations, groups: Groups, weighing: Weighing) -> Diagnostics:
    """The verdict on chains in several modes. Convergence is judged within each that matters."""
    masses, stats = weighing.masses, groups["sample_stats"]
    could_matter = np.flatnonzero(weighing.could_exceed(MATTERS))
    parts = {
        mode: relabelled(model, table, of_mode(groups, mode), judge=masses[mode] > MATTERS)
        for mode in could_matter.tolist()
    }
    verdicts = {mode: part.diagnostics for mode, part in parts.items() if masses[mode] > MATTERS}
    trouble: dict[str, str] = {}
    notes = dict(verdicts[0].notes)
    for mode, verdict in reversed(verdicts.items()):
        # A spare component in a lesser mode is part of the answer, and no fault in the sampling.
        kinds = [kind for kind in verdict.trouble if mode == 0 or kind not in ("empty", "indistinct")]
        # Brief visits differ by chance. Their R-hat still counts, and calls for more draws.
        if np.count_nonzero(stats["mode"] == mode) < stats.sizes["draw"]:
            kinds = [kind for kind in kinds if kind != "modes"]
        where = f"In mode {mode}: " if len(verdicts) > 1 else ""
        trouble |= {kind: where + verdict.trouble[kind] for kind in kinds if kind != "draws"}
    # The modes are strata, so an error within one counts by its mass.
    shares = masses[list(verdicts)] / masses[list(verdicts)].sum()
    r_hat = float(shares @ [verdict.r_hat for verdict in verdicts.values()])
    ess = float(1 / (shares**2 / [verdict.ess for verdict in verdicts.values()]).sum())
    trouble |= too_few_draws(r_hat, ess, trouble)
    shift = _shift(weighing, parts)
    if shift > _MOST_SHIFT:
        trouble["masses"] = (
            f"The modes' masses are too uncertain: their error could move a membership by {shift:.2f}. Ask for "
            "more draws, or read each mode by itself with mode()."
        )
    if len(verdicts) > 1:
        listed = ", ".join(f"{masses[mode]:.2f}" for mode in verdicts)
        notes["modes"] = (
            f"It has {len(verdicts)} modes that matter, with masses {listed}, and its draws are in those proportions."
        )
    return Diagnostics(
        trouble,
        notes,
        r_hat,
        ess,
        sum(verdict.divergences for verdict in verdicts.values()),
        stats["lp"].values.mean(axis=1).tolist(),
        [int(np.bincount(chain).argmax()) for chain in stats["mode"].values],
        sum(verdict.irreversible for verdict in verdicts.values()),
        sum(verdict.at_max_treedepth for verdict in verdicts.values()),
        min(verdict.bfmi for verdict in verdicts.values()),
    )


def _shift(weighing: Weighing, parts: dict[int, Posterior]) -> float:
    """How far the masses' error could move a membership, 19 times in 20."""
    by_mode = [part.memberships for part in parts.values()]
    aligned = np.array([found[:, np.argsort(match_components(found, by_mode[0]))] for found in by_mode])
    contrasts = (aligned - np.average(aligned, axis=0, weights=weighing.masses[list(parts)])).reshape(
        len(parts), -1
    )
    largest_first = np.argsort(-abs(contrasts).max(axis=0))
    contrasts = contrasts[:, largest_first[:5000]]  # the rest would only cost memory
    changes = (weighing.possible_masses() - weighing.masses)[:, list(parts)]
    return float(np.quantile(abs(changes @ contrasts).max(axis=1), 0.95))


def modes_table(stats: xr.Dataset, weighing: Weighing | None, chain_mode: list[int]) -> pd.DataFrame:
    """A row for each mode, from the statistics of the chains as they were sampled."""
    level = stats["lp" if "lp" in stats else "total_log_likelihood"].values
    modes = (
        stats["mode"].values
        if "mode" in stats
        else np.broadcast_to(np.array(chain_mode)[:, None], level.shape)
    )
    numbers = range(len(weighing.masses) if weighing else modes.max() + 1)
    unknown = 1.0 if len(numbers) == 1 else np.nan
    columns = {
        "mass": weighing.masses if weighing else unknown,
        "standard_error": weighing.possible_masses().std(axis=0) if weighing else np.nan,
        "log_density": [level[modes == mode].mean() if (modes == mode).any() else np.nan for mode in numbers],
        "draws": [np.count_nonzero(modes == mode) for mode in numbers],
        "chains": [np.flatnonzero((modes == mode).any(axis=1)).tolist() for mode in numbers],
    }
    return pd.DataFrame(columns, pd.Index(numbers, name="mode"))
