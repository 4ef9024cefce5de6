import pytest

import bayesmix as bm
from bayesmix.comparison.onward import fit_after_em
from bayesmix.effort import STARTS_BESIDE_EM
from bayesmix.em.optima import SAME_OBJECTIVE


@pytest.mark.parametrize("method", ["cem", "dynamic"])
def test_a_hard_method_does_as_well_as_from_em_or_from_its_fresh_starts(lake, method):
    model = bm.Mixture("dirichlet", 3)
    by_em = bm.fit(model, lake, workers=1, random_seed=0)
    found = fit_after_em(by_em, method, 1, 0)
    rivals = [
        bm.fit(model, lake, method=method, init=by_em),
        bm.fit(model, lake, method=method, n_init=STARTS_BESIDE_EM, workers=1, random_seed=0),
    ]
    assert (found.method, found.converged, len(found.starts)) == (method, True, STARTS_BESIDE_EM + 1)
    assert found.trace[-1] >= max(rival.trace[-1] for rival in rivals) - SAME_OBJECTIVE
