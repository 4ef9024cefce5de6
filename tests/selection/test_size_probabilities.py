"""The resampled probability of each size, against a bootstrap that is written out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bayesmix as bm
from bayesmix.selection.size_probabilities import supported

# Ours averages 1,000 weightings, so its standard error is under 0.016.
ERROR = 0.06


def written_out(selection, weights):
    """The mean probability under `weights` (n_weightings, n_rows) that add up to the number of rows."""
    fits = [selection.fits["gaussian", k] for k in selection.by_size.index]
    by_row = np.array([fit.score_samples(fit.table) for fit in fits])
    charges = [fit.n_parameters * np.log(fit.n_rows) / 2 + 3 * fit.model.n_components for fit in fits]
    return softmax(weights @ by_row.T - charges, axis=1).mean(axis=0)


@pytest.fixture(scope="module")
def skewed():
    return np.random.default_rng(0).gamma(3, size=(200, 1))


def test_independent_rows_are_weighted_one_by_one(skewed):
    found = bm.select(skewed, "gaussian", [1, 2, 3], random_seed=0)
    expected = written_out(found, 200 * np.random.default_rng(1).dirichlet(np.ones(200), 20_000))
    np.testing.assert_allclose(found.by_size["probability"], expected, atol=ERROR)
    assert abs(softmax(-found.by_size["score"] / 2) - expected).max() > 2 * ERROR


def test_frequencies_count_as_repeated_rows(skewed):
    times = np.tile([0, 1, 3], 40)
    short, long = (
        bm.select(data, "gaussian", [1, 2], random_seed=0).by_size["probability"]
        for data in (bm.Observations(skewed[:120], frequencies=times), skewed[:120].repeat(times, axis=0))
    )
    np.testing.assert_allclose(short, long, atol=ERROR * np.sqrt(2))


def test_short_sequences_are_weighted_whole():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(40, 1, 1)) * (np.arange(40) < 4)[:, None, None] * 3 + rng.normal(size=(40, 8, 1))
    table = bm.Observations(
        rows.reshape(-1, 1), order=np.tile(np.arange(8), 40), sequences=np.arange(320) // 8
    )
    found = bm.select(table, "gaussian", [1, 2], transitions="persistent", random_seed=0)
    by_sequence = written_out(found, 40 * rng.dirichlet(np.ones(40), 20_000).repeat(8, axis=1))
    np.testing.assert_allclose(found.by_size["probability"], by_sequence, atol=ERROR)
    assert abs(written_out(found, 320 * rng.dirichlet(np.ones(320), 20_000)) - by_sequence).max() > ERROR


def test_the_supported_sizes_hold_95_per_cent():
    assert supported(pd.Series({1: 0.01, 2: 0.3, 3: 0.6, 4: 0.06, 5: 0.03})) == [3, 2, 4]
    assert supported(pd.Series({1: 0.96, 2: 0.04})) == [1]
