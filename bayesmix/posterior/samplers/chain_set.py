"""Running NUTS until its draws pass their checks: adding, dropping, repeating and lengthening chains."""

import math
import timeit
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import xarray as xr

from ...arrays import Array, spread_evenly
from ...draws.diagnostics import LEAST_ESS, MOST_R_HAT, Diagnostics
from ...draws.empty import empty_components
from ...draws.modes import MATTERS, Weighing, could_exceed, in_proportion, judged_by_mode
from ...draws.relabelled import relabelled
from ...effort import ROUNDING_DRAWS
from ...em.problem import Problem
from ...errors import warn
from ...model.estimate import Estimate
from ...parameters import take
from ...results.posterior import PosteriorFit, posterior_fit
from ..modes.basins import ModeDensities
from ..modes.bridge import weigh
from ..modes.peaks import NEGLIGIBLE_MASS, Peak, log_copies
from ..modes.rough import rough_log_mass
from ..target import Target, drawn_at, groups_at
from .nuts import Chain, Draws, Nuts
from .starting import Starts

_VERY_LONG = 900  # seconds
# Seconds of a gradient for each chain that runs at once. Quicker ones only queue for the GIL between draws.
_TURN = 5e-6
# How many times as long chains are made at once. Less spends the time on checks, and more overshoots.
_LEAST_GROWTH, _MOST_GROWTH = 1.5, 3.0


@dataclass
class ChainSet:
    """The chains of one call, as they are started, added to, dropped and lengthened."""

    target: Target
    nuts: Nuts
    starts: Starts
    n_chains: int  # in the result
    seed: int
    rng: np.random.Generator
    chains: list[Chain] = field(init=False)
    found: Draws = field(init=False)

    def warm_up(self, n_draws: int, label: str) -> None:
        """Start the chains and tune them. It warns if `n_draws` more of each will take very long."""
        seconds = min(timeit.repeat(partial(self.target, self.starts.points[0]), number=1, repeat=5))
        self.nuts = replace(self.nuts, workers=min(self.nuts.workers, 1 + int(seconds / _TURN)))
        self._suggest_laplace(n_draws, seconds)
        points = np.array([*self.starts.points, *(peak.point for peak in self.starts.reserves)])
        self.chains = self.nuts.started(points, self.rng)
        self.nuts.disperse(self.chains)
        self.visited = self.nuts.warm_up(self.chains, label)
        if len(self.starts.peaks) + len(self.starts.reserves) > 1:
            self._keep_only(self._worth_keeping())

    def _worth_keeping(self) -> Array:
        """The warmed-up chains whose modes may matter, the largest first. Reserves count only if no other does."""
        log_masses, errors = np.transpose([rough_log_mass(self.target.many, each) for each in self.visited])
        n_regular = len(self.starts.points)
        if not np.isfinite(log_masses + errors).all():  # a chain has not moved, and the checks must see that
            return np.arange(n_regular)
        order = np.argsort(-log_masses)
        kept = order[could_exceed(math.exp(-NEGLIGIBLE_MASS), log_masses, errors)[order]]
        return kept[kept < n_regular] if could_exceed(MATTERS, log_masses, errors)[:n_regular].any() else kept

    def _keep_only(self, kept: Array) -> None:
        """End the other chains and, if too few are left, start more from the draws of these."""
        self.chains, self.visited = [self.chains[c] for c in kept], self.visited[kept]
        if len(kept) < self.n_chains:
            starts = [self.rng.choice(self.visited[c % len(kept)]) for c in range(self.n_chains - len(kept))]
            self.chains += self.nuts.started(np.array(starts), self.rng)
            self.visited = self.nuts.warm_up(self.chains, "Warming up more chains, for the largest modes")

    def pilot(self) -> list[Estimate]:
        """Some draws from late in the warm-up."""
        return self._estimates(self.visited, self.rng)

    def share_with_empty(self, problem: Problem) -> float:
        """Return the share of the late warm-up draws, of all the chains, in which some component is empty."""
        draws = self._estimates(self.visited, np.random.default_rng(self.seed))
        found = (problem.block.e_step(draw)[0] for draw in draws)
        return float(np.mean([empty_components(problem.block.total(each), each).any() for each in found]))

    def _estimates(self, chains: Array, rng: np.random.Generator) -> list[Estimate]:
        points = np.concatenate(chains)
        chosen = points[spread_evenly(len(points), ROUNDING_DRAWS)]
        draws, family = drawn_at(self.target, chosen, rng).params, self.target.definition.model.family
        return [Estimate.of(family, take(draws, t)) for t in range(len(chosen))]

    def finished(self, first_draws: int, most_draws: int, later_targets: list[float]) -> PosteriorFit:
        """The result, after repeating chains that only diverge and lengthening those that are only short."""
        self.found, self.filled_up = self.nuts.draw(self.chains, first_draws, "Sampling"), False
        while True:
            weighed = self._weighed()
            (checks, result), so_far = self._judged(weighed), self.found.points.shape[1]
            kinds = set(checks.trouble)
            if kinds - {"draws", "masses"} == {"divergences"} and later_targets:
                self.nuts = replace(self.nuts, target_accept=later_targets.pop(0))
                self.nuts.warm_up(self.chains, "Warming up for smaller steps, since NUTS diverged")
                self.found = self.nuts.draw(self.chains, so_far, "Sampling again, since NUTS diverged")
                self.filled_up = False
            elif not (kinds and kinds <= {"draws", "masses"} and so_far < most_draws):
                return result()
            elif so_far >= _MOST_GROWTH * first_draws and checks.ess * most_draws / so_far < LEAST_ESS:
                return replace(result(), diagnostics=_given_up(checks, so_far, most_draws))
            else:
                self._drop_negligible(weighed)
                reason = (
                    f"R-hat is {checks.r_hat:.3f} and ESS {checks.ess:,.0f}"
                    if "draws" in kinds
                    else "the modes' masses are uncertain"
                )
                n_more = min(_draws_wanted(checks, so_far), most_draws) - so_far
                self.found = self.found.then(
                    self.nuts.draw(self.chains, n_more, f"Sampling more, since {reason}")
                )

    def _drop_negligible(self, weighed: tuple[Weighing, Array] | None) -> None:
        """End the chains that have seen only modes of negligible mass, while enough others are left."""
        if weighed is None:
            return
        weighing, modes = weighed
        kept = np.flatnonzero(weighing.could_exceed(math.exp(-NEGLIGIBLE_MASS))[modes].any(axis=1))
        if len(kept) >= self.n_chains:
            self.chains, self.found = [self.chains[c] for c in kept], self.found.only(kept)

    def _suggest_laplace(self, n_draws: int, seconds: float) -> None:
        # 20 steps to a draw.
        seconds *= 20 * (n_draws + self.nuts.tune) * len(self.starts.points) / self.nuts.workers
        if seconds > _VERY_LONG and len(self.target.definition.table) > 100 * self.target.n_dim:
            warn(
                f"NUTS will take about {seconds / 60:,.0f} minutes. With this many rows, method='laplace' "
                "(--approximate) is far quicker, and says whether it is good enough.",
                UserWarning,
            )

    def _weighed(self) -> tuple[Weighing, Array] | None:
        """The masses, after each mode that may matter has been given the chains that its mass calls for."""
        weighed = weigh(self.target, self.found.points, self.found.stats["lp"], self.rng)
        if weighed is None or self.filled_up:
            return weighed
        weighing, modes = weighed
        self.filled_up, starts = True, []
        for mode in np.flatnonzero(weighing.could_exceed(MATTERS)) if len(weighing.masses) > 1 else ():
            mode_points = self.found.points[modes == mode]
            chains_wanted = max(2, math.ceil(weighing.masses[mode] * self.n_chains - 0.1))
            chains_present = round(len(mode_points) / modes.shape[1])
            starts += list(self.rng.choice(mode_points, max(chains_wanted - chains_present, 0)))
        lost = self._lost_peaks(weighing, modes)
        starts += [lost[chain % len(lost)].point for chain in range(self.n_chains if lost else 0)]
        if not starts:
            return weighed
        added = self.nuts.started(np.array(starts), self.rng)
        self.nuts.warm_up(added, "Warming up more chains, for modes with too few draws")
        more = self.nuts.draw(added, modes.shape[1], "Sampling the modes with too few draws")
        self.chains, self.found = self.chains + added, self.found.beside(more)
        return weigh(self.target, self.found.points, self.found.stats["lp"], self.rng)

    def _lost_peaks(self, weighing: Weighing, modes: Array) -> list[Peak]:
        """The peaks that may matter but lie in no mode, since their chains left them during warm-up."""
        # Under a sparse prior chains leave their peaks by emptying spare components, and so would new ones.
        if len(self.starts.peaks) < 2 or self.target.definition.mixing.sparse:
            return []
        # Where Laplace's approximation falls far short of the mass that was found, it says nothing of a peak's.
        least = weighing.evidence().log_evidence - log_copies(self.target) + math.log(MATTERS)
        peaks = [peak for peak in self.starts.peaks if peak.log_mass > least]
        if not peaks:
            return []
        points = np.concatenate(self.found.points)
        densities = ModeDensities(
            self.target, modes.ravel(), lambda chosen: self.target.expand(points[chosen]).params
        )
        estimates = self.target.expand(np.array([peak.point for peak in peaks])).params
        return [peak for i, peak in enumerate(peaks) if densities.mode_of(take(estimates, i)) < 0]

    def _judged(
        self, weighed: tuple[Weighing, Array] | None
    ) -> tuple[Diagnostics, Callable[[], PosteriorFit]]:
        """The verdict on the draws so far, and a function that makes the result of them."""
        model, table = self.target.definition.model, self.target.definition.table
        stats = self.found.stats | ({"mode": weighed[1]} if weighed else {})
        groups = groups_at(self.target, self.found.points.reshape(-1, self.target.n_dim), stats, self.rng)
        if weighed is None or (len(weighed[0].masses) == 1 and len(self.found.points) == self.n_chains):
            found, only = relabelled(model, table, groups), weighed[0] if weighed else None
            return found.diagnostics, lambda: replace(
                posterior_fit(model, table, found, self.seed), weighing=only
            )
        weighing, verdict = weighed[0], judged_by_mode(model, table, groups, weighed[0])

        def result() -> PosteriorFit:
            whole = relabelled(
                model, table, in_proportion(groups, weighing.masses, self.n_chains), judge=False
            )
            fit = posterior_fit(model, table, replace(whole, diagnostics=verdict), self.seed)
            return replace(fit, weighing=weighing, sampled=xr.DataTree.from_dict(groups))

        return verdict, result


def _draws_wanted(checks: Diagnostics, so_far: int) -> int:
    """The length at which the checks should pass: ESS grows with it, and R-hat's excess falls with it."""
    shortfall = np.fmax(LEAST_ESS / checks.ess, (checks.r_hat - 1) / (MOST_R_HAT - 1))
    growth = np.clip(_LEAST_GROWTH * shortfall, _LEAST_GROWTH, _MOST_GROWTH)
    return 100 * math.ceil(growth * so_far / 100)


def _given_up(checks: Diagnostics, so_far: int, most_draws: int) -> Diagnostics:
    """The verdict on chains that would still be too short at their longest."""
    needed = 1000 * math.ceil(so_far * LEAST_ESS / checks.ess / 1000)
    words = (
        f"The chains mix too slowly: {so_far:,} draws of each gave an ESS of {checks.ess:,.0f}, so sampling "
        f"stopped, since {most_draws:,} would not give {LEAST_ESS}. Use fewer components or a simpler matrix "
        f"structure, or ask for more draws: at least {needed:,}."
    )
    return replace(checks, trouble=checks.trouble | {"draws": words})
