"""The rows of one bootstrap replicate."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..data.observations import Observations
from ..data.tally import copies
from ..effort import PATH_REDRAWS
from ..mixing.choosing import mixing_for
from ..results.point import PointFit

_MOST_TRIALS = 2**53  # the whole numbers that a float holds exactly
# Of a cluster's rows, which a new path must give it. More would narrow the intervals of long sequences, and with
# less a short core's replicates would lack its zones.
_LEAST_SHARE = 0.25


class Resample(NamedTuple):
    """A new `table`, the fitted row behind each of its `rows`, and how many `times` each fitted row was drawn."""

    table: Observations
    rows: Array
    times: Array


def resampled(fit: PointFit, seed: int, number: int) -> Resample:
    """The replicate of this `number`."""
    # A spawned stream: [seed, 0] is the stream of the seed itself, from which the rows may have been simulated.
    rng, table = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,))), fit.table
    if not mixing_for(table).independent:
        rows = _along_a_new_path(fit, rng)
        in_place = table.take(rows)._with(positions=table.positions, sequences=table.sequences)
        return Resample(in_place, rows, np.bincount(rows, minlength=len(table)))
    times, cases = np.zeros(len(table)), copies(table) * (table.counted > 0)
    strata = np.zeros(len(table), int) if table.labels is None else table.labels
    for stratum in np.unique(strata[cases > 0]):
        times[strata == stratum] = _multinomial(cases[strata == stratum], rng)
    weights = times if table.recipe.weighting == "frequencies" else times * table.counted
    return Resample(table._with(weights=weights).take(times > 0), np.flatnonzero(times), times)


def _multinomial(cases: Array, rng: np.random.Generator) -> Array:
    """A draw (n_rows,) with these expected counts."""
    if cases.sum() <= _MOST_TRIALS:
        return rng.multinomial(round(cases.sum()), cases / cases.sum())
    # Of so many trials the counts are independent Poissons, and a Poisson of a vast mean is a normal.
    vast = cases > np.sqrt(_MOST_TRIALS)
    return np.where(vast, rng.normal(cases, np.sqrt(cases)).round(), rng.poisson(cases * ~vast))


def _along_a_new_path(fit: PointFit, rng: np.random.Generator) -> Array:
    """A fitted row for each position: labels are simulated from the chain, and rows drawn by their memberships."""
    blind, memberships = fit.table._with(labels=None), fit.memberships.T
    mixing, sizes = mixing_for(blind), memberships.sum(axis=1)
    path, least = np.empty(0, int), -1.0
    for _ in range(PATH_REDRAWS):
        labels = mixing.drawn_labels(np.zeros(memberships.shape), blind, fit._estimate.mixing, rng)
        share = (np.bincount(labels, minlength=len(sizes)) / sizes).min()
        if share > least:
            path, least = labels, share
        if least >= _LEAST_SHARE:
            break
    rows = np.empty(len(path), int)
    for k, chances in enumerate(memberships):
        rows[path == k] = rng.choice(len(path), (path == k).sum(), p=chances / sizes[k])
    return rows
