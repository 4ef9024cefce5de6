"""The posterior mode that each of EM's optima drains into."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..arrays import Params, spread_evenly
from ..blocks import Block
from ..draws.batches import in_batches
from ..draws.tree import flat_draws
from ..fits.posterior import PosteriorFit
from ..parameters import take
from .model import Definition
from .peaks import log_copies, peaks_from
from .target import Target

_PROBE_ROWS = 200
_WITHIN = 4.0  # standard deviations of a row's log density over a mode's draws


def drained(posterior: PosteriorFit, optima: Sequence[Params]) -> pd.DataFrame:
    """For each optimum, the ``mode`` that it climbs to and that mode's ``mass``.

    A peak that was not worth sampling has mode -1, and Laplace's estimate of its mass.
    """
    model, table, chains = posterior.model, posterior.table, posterior._chains
    assert posterior.weighing is not None
    target = Target(Definition(model, table, near=optima[0]))
    with np.errstate(all="ignore"):
        peaks, homes = peaks_from(target, target.many, optima)
    # Densities at the rows do not depend on the labels or on the sampler's coordinates.
    probe = Block(model.family, table.take(spread_evenly(len(table), _PROBE_ROWS)))
    modes = np.ravel(chains["sample_stats/mode"])
    draws = flat_draws(model, table, chains["posterior"])
    bands = {}
    for mode in np.unique(modes).tolist():
        own = np.flatnonzero(modes == mode)
        densities = np.concatenate(
            [rows for _, rows in in_batches(probe, take(draws, own[spread_evenly(len(own), 400)]))]
        )
        bands[mode] = densities.mean(axis=0), densities.std(axis=0) + 1e-9
    rows, log_evidence = [], posterior.weighing.evidence().log_evidence
    for peak in peaks:
        estimate = take(target.expand(peak.point[None])[0], 0)
        if target.definition.discrete:
            name = target.definition.discrete.name
            estimate[name] = posterior.params[name]
        density = probe.e_step(estimate)[1]
        distances = {mode: abs((density - mean) / sd).max() for mode, (mean, sd) in bands.items()}
        mode = min(distances, key=distances.__getitem__)
        if distances[mode] < _WITHIN:
            rows.append((mode, posterior.weighing.masses[mode]))
        else:
            rows.append((-1, np.exp(min(peak.log_mass + log_copies(target) - log_evidence, 0))))
    return pd.DataFrame(
        [rows[home] if home >= 0 else (-1, np.nan) for home in homes], columns=["mode", "mass"]
    )
