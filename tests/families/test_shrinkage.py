"""A count fit must predict samples that it has not seen."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.families.counts import shrinkage
from benchmarks.common import real_table
from benchmarks.reliability import wide_counts

RAVEL = real_table("ravel")
TAXA = RAVEL.iloc[:, 5:]


def counts(k, family="dirichlet_multinomial"):
    return bm.Mixture(family, k)


def test_half_of_the_microbiomes_predict_the_other_half():
    seen, groups = TAXA.loc[:, TAXA[::2].any()], RAVEL["Community_group"]
    fit = bm.fit(counts(5), seen[::2], n_init=8, random_seed=0)
    assert seen.shape[1] == 471
    assert fit.score_samples(seen[1::2]).mean() >= -127
    fitted = adjusted_rand_score(groups[::2], fit.labels)
    new = adjusted_rand_score(groups[1::2], fit.predict(seen[1::2]))
    assert new == pytest.approx(fitted, abs=0.1)


def test_a_taxon_not_yet_seen_vetoes_no_row():
    one, five = (bm.fit(counts(k), TAXA[::2], n_init=4, random_seed=0) for k in (1, 5))
    assert five.params["alpha"].min() > 1e-5
    assert five.score_samples(TAXA[1::2]).mean() > one.score_samples(TAXA[1::2]).mean() + 10


def test_the_fit_maximises_the_likelihood_under_its_prior():
    rows = wide_counts(2, 0, n_rows=60, n_parts=6)[0]
    fit = bm.fit(counts(2), rows, random_seed=0)
    reference = fit.model.family.reference(fit.table, len(rows))

    def objective(log_alpha):
        alpha = np.exp(log_alpha).reshape(2, 6)
        densities = [
            stats.dirichlet_multinomial(component, rows.sum(axis=1)).pmf(rows) for component in alpha
        ]
        return np.log(fit.weights @ densities).sum() + fit.model.family.log_prior({"alpha": alpha}, reference)

    start = np.log(fit.params["alpha"]).ravel()
    assert objective(start) == pytest.approx(fit.trace[-1], abs=1e-7)
    assert -optimize.minimize(lambda x: -objective(x), start).fun == pytest.approx(fit.trace[-1], abs=1e-4)


@pytest.mark.parametrize("tau", [0.4, 1.2])
def test_the_amount_of_shrinkage_follows_the_data(tau):
    rows, labels = wide_counts(4, 0, tau=tau)
    fit = bm.fit(counts(4), rows, init=labels)
    found = shrinkage.strength(fit.params["alpha"], fit.model.family.reference(fit.table, len(rows)))
    assert found == pytest.approx(tau, rel=0.25)
    assert (
        fit.n_parameters
        < bm.fit(counts(4, bm.DirichletMultinomial(shrinkage=False)), rows, init=labels).n_parameters
    )


@pytest.mark.parametrize("k", [1, 3])
def test_select_recovers_k_on_a_wide_table(k):
    found = bm.select(wide_counts(k, 0)[0], "dirichlet_multinomial", range(1, 5), n_init=4, random_seed=0)
    assert found.best.model.n_components == k
