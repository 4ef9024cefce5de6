import arviz as az
import numpy as np
import pytest

import bayesmix as bm
from bayesmix.tails.nu_priors import Gamma, Jeffreys, LossBased, Uniform
from tests.cases import simulated

ONE = bm.Mixture("student_t", 1)


@pytest.mark.xdist_group("one t")
def test_thirty_heavy_tailed_rows_are_sensitive():
    found = bm.nu_sensitivity(ONE, np.random.default_rng(0).standard_t(3, 30), random_seed=0)
    medians = found.table["posterior_50"]
    assert "is sensitive" in found.verdict
    np.testing.assert_allclose(found.table["tail_kl"], bm.kl_student_t(medians["Gamma"], medians, 1))
    assert len(bm.plot.nu_sensitivity(found).axes) == 4


# In one dimension the mass is by quadrature of the density in Fonseca, Ferreira and Migon (2008).
@pytest.mark.parametrize(("n_columns", "mass"), [(1, 0.614), (2, 0.447)])
def test_the_bars_of_a_prior_have_the_mass_that_their_labels_say(n_columns, mass):
    rows = np.random.default_rng(0).standard_t(3, (30, n_columns))
    found = bm.nu_sensitivity(ONE, rows, [Jeffreys(), Gamma()], random_seed=0)
    axes = bm.plot.nu_sensitivity(found).axes[0]
    assert axes.get_xticklabels()[0].get_text() == "≤1"
    assert axes.patches[0].get_height() == pytest.approx(mass, abs=1e-3)
    assert sum(bar.get_height() for bar in axes.patches) == pytest.approx(1)


def test_the_stock_returns_are_not():
    found = bm.nu_sensitivity(
        ONE, bm.load_dataset("eustock_returns"), [Gamma(), Jeffreys(), Uniform()], random_seed=0
    )
    assert "is not sensitive" in found.verdict


@pytest.mark.xdist_group("one t")
def test_gamma_against_jeffreys_on_gaussian_rows_agrees_with_a_direct_fit():
    x = np.random.default_rng(0).normal(size=200)
    table = bm.nu_sensitivity(ONE, x, [Gamma(), Jeffreys()], random_seed=0).table
    for name, prior in (("Gamma", Gamma()), ("Jeffreys", Jeffreys())):
        nu = (
            bm.sample(bm.Mixture(bm.StudentT(nu_prior=prior), 1), x, random_seed=1)
            .idata["posterior/nu"]
            .values[:, :, 0]
        )
        for level in (5, 50, 95):
            below = (nu <= table.loc[name, f"posterior_{level}"]).astype(float)
            assert below.mean() == pytest.approx(level / 100, abs=4 * 2**0.5 * az.mcse(below))
    assert table["posterior_95"]["Jeffreys"] > 2 * table["posterior_95"]["Gamma"]


@pytest.mark.xdist_group("student_t")
def test_every_row_uses_the_same_model():
    data, model = simulated("student_t")[0], bm.Mixture("student_t", 2)
    with pytest.raises(bm.DataError, match="shared_nu"):
        bm.nu_sensitivity(model, data, [Gamma(), LossBased()])
    found = bm.nu_sensitivity(model, data, [Gamma(), Uniform()], random_seed=0)
    first, second = found.fits.values()
    row = found.table.loc["Uniform"]
    assert row["weight_shift"] == pytest.approx(abs(first.weights - second.weights).max())
    assert row["rows_changed"] == (first.labels != second.labels).sum()
    assert found.quantiles.shape[0] == 4
