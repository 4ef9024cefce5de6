"""Components with priors of their own, against sums over every labelling."""

import itertools
import re

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

import bayesmix as bm
from bayesmix.model.exchangeability import exchangeable_sets

SHARES = np.array([0.12, 0.2, 0.16, 0.25, 0.3, 0.22, 0.7, 0.62, 0.8, 0.74, 0.55, 0.68])
ROWS = np.column_stack([SHARES, 1 - SHARES])
CONCENTRATIONS, MEDIANS, WEIGHTS = [[2.0, 3.0], [3.0, 2.5]], [15.0, 25.0], np.array([3.0, 5.0])
SANDY = bm.Mixture(bm.Dirichlet.around([None, [65, 30, 5]], within=0.1), 2, names=["muddy", "sandy"])


def enumerated():
    """The log evidence, and each row's chance of the first component. Each component is integrated on a grid."""
    mean, score = (grid.ravel() for grid in np.meshgrid((np.arange(100) + 0.5) / 100, np.linspace(-5, 5, 31)))
    labels = np.array(list(itertools.product([1, 0], repeat=len(ROWS))))
    sizes = np.column_stack([labels.sum(axis=1), (1 - labels).sum(axis=1)])
    terms = (gammaln(WEIGHTS + sizes) - gammaln(WEIGHTS)).sum(axis=1)
    terms += gammaln(WEIGHTS.sum()) - gammaln(WEIGHTS.sum() + len(ROWS))
    for inside, concentration, median in zip((labels, 1 - labels), CONCENTRATIONS, MEDIANS):
        precision, mass = (
            median * np.exp(0.5 * score),
            stats.beta(*concentration).pdf(mean) * stats.norm.pdf(score),
        )
        log_density = stats.beta.logpdf(SHARES[:, None], precision * mean, precision * (1 - mean))
        terms += logsumexp(inside @ log_density, b=mass / mass.sum(), axis=1)
    return logsumexp(terms), softmax(terms) @ labels


def test_the_evidence_and_the_memberships_are_those_of_enumeration():
    family = bm.Dirichlet(mean_concentration=CONCENTRATIONS, precision_median=MEDIANS, precision_log_sd=0.5)
    posterior = bm.sample(bm.Mixture(family, 2, WEIGHTS), ROWS, random_seed=0)
    log_evidence, memberships = enumerated()
    assert 0.6 < memberships[0] < 0.95  # so both ways to name the clusters matter
    # Mirror copies would add 0.69. The error of 4,000 draws is about 0.01 in each.
    assert posterior.evidence().log_evidence == pytest.approx(log_evidence, abs=0.06)
    np.testing.assert_allclose(posterior.memberships[:, 0], memberships, atol=0.04)


def test_names_follow_the_priors_through_a_save_predict_and_the_report(lake, tmp_path):
    fit = bm.fit(SANDY, lake, random_seed=0)
    posterior = bm.sample(SANDY, lake, init=fit, draws=300, random_seed=0)
    posterior.save(tmp_path / "fit.nc")
    loaded, sandiest = bm.load(tmp_path / "fit.nc"), lake.nlargest(1, "sand")
    assert (loaded.model, loaded.component_names) == (SANDY, ["muddy", "sandy"])
    assert [result.predict(sandiest)[0] for result in (fit, loaded)] == [1, 1]
    assert "contradict" not in repr(posterior)
    selection = bm.select(lake, "dirichlet", [2], random_seed=0)
    page = bm.write_report({"posterior": posterior}, tmp_path / "out", selection=selection)
    assert "sandy (" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_gaussian_component_goes_where_its_centre_is(order):
    rows = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 0], [8, 8]], [45, 15], axis=0)
    centres = np.array([[0.0, 0], [8, 8]])[order]
    model = bm.Mixture(bm.Gaussian("tied", centre=centres, mean_sd=[0.5, 0.4]), 2)
    for result in (bm.fit(model, rows, random_seed=0), bm.sample(model, rows, draws=200, random_seed=0)):
        np.testing.assert_allclose(result.params["mean"], centres, atol=1)


def test_a_prior_that_the_rows_contradict_is_named(lake):
    model = bm.Mixture(bm.Dirichlet.around([[5, 5, 90]], within=0.05), 1, names=["clay"])
    for result in (bm.fit(model, lake), bm.sample(model, lake, draws=200, random_seed=0)):
        assert re.search(r"contradict[^.]* composition [^.]*'clay'", " ".join(repr(result).split()))


def test_around_gives_the_stated_mean_and_sd(lake):
    prior = stats.dirichlet(bm.build_model(SANDY, lake)["mean_concentration"].get_value()[1])
    np.testing.assert_allclose(prior.mean(), [0.65, 0.3, 0.05])
    assert prior.var()[0] == pytest.approx(0.1**2)


def test_components_with_one_prior_stay_exchangeable(lake):
    model = bm.Mixture(bm.Dirichlet(precision_median=[5, 50, 5]), 3)
    assert exchangeable_sets(model, bm.Observations(lake)).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: bm.Mixture("dirichlet", 2, names=["a", "a"]), "both named 'a'"),
        (lambda: bm.Mixture("dirichlet", 2, names="ab"), "list of words"),
        (lambda: bm.Mixture("dirichlet", 2, [1, 2, 3]), "3 entries for 2 components"),
        (lambda: bm.Mixture(bm.Dirichlet(precision_median=[1, 2, 3]), 2), "3 entries for 2 components"),
        (lambda: bm.Mixture(bm.Dirichlet(mean_concentration=[[1, 2], [2, 1]]), 2), "each of 3 coordinates"),
        (lambda: bm.Mixture(bm.LogisticNormal(centre=[[1, 2, 3, 4], None]), 2), "each of 2 coordinates"),
        (lambda: bm.Mixture(bm.Dirichlet.around([[1, 1, 1]], within=5), 1), "within is a share"),
    ],
)
def test_bad_names_and_priors_are_refused(lake, make, words):
    with pytest.raises(bm.DataError, match=words):
        bm.fit(make(), lake, n_init=1)
