"""Rows in sequence, against sums over every path of labels."""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesmix as bm
from bayesmix.em.problem import Problem
from bayesmix.families.base import FAMILIES
from bayesmix.mixing.choosing import mixing_for
from tests.cases import EVERY_FAMILY, ROOT, TRUTH, WEIGHTS, scipy_log_density, with_gaps
from tests.test_docs import examples

FIRST_PARTS = np.array([0.2, 0.35, 0.7, 0.55, 0.8])
PUBLISHED = {"weights": [0.3, 0.7], "alpha": [[2, 3], [7, 4]]}


def at(model, table, params, method="em"):
    """The fit that stands at these parameters."""
    return bm.fit(model, table, init=params, max_iter=0, method=method)


def in_sequence(name, n_rows=200, persistence=0.8, seed=0):
    params = TRUTH[name] | {"weights": WEIGHTS, "persistence": persistence}
    data, labels = bm.Mixture(name, 2).simulate(
        params, n_rows, totals=80, return_labels=True, random_seed=seed
    )
    return data.set_axis(list("abc")[: data.shape[1]], axis=1), labels


class Enumerated:
    """Three Gaussian components, and seven shuffled rows in two sequences with uneven steps."""

    def __init__(self, transitions, seed):
        rng = np.random.default_rng(seed)
        self.x, self.site = rng.normal(size=(7, 1)), rng.permutation(list("aaaabbb"))
        self.depth, self.known = rng.uniform(0, 10, 7), [None] * 7
        if seed % 2:
            self.known[3] = "first"
        self.table = bm.Observations(self.x, order=self.depth, sequences=self.site, known_labels=self.known)
        self.params = {"mean": np.array([[-1.0], [0], [1]]), "covariance": rng.uniform(0.5, 1, (3, 1, 1))}
        self.params["weights"] = initial = np.sort(rng.dirichlet([3, 3, 3]))[::-1]
        if transitions == "full":
            initial, matrix = rng.dirichlet([2, 2, 2]), rng.dirichlet([2, 2, 2], 3)
            self.params |= {"initial": initial, "transitions": matrix}
        else:
            self.params["persistence"] = rho = rng.uniform(0.2, 0.9)
        fit = at(bm.Mixture("gaussian", 3, transitions=transitions), self.table, self.params)
        # So few rows would have to borrow their shapes, and the fit would then move.
        params = {name: np.broadcast_to(self.params[name], value.shape) for name, value in fit.params.items()}
        self.fit = replace(fit, weights=self.params["weights"], params=params)
        self.paths = np.array(list(itertools.product(range(3), repeat=7)))
        self.log_prior, self.before = np.zeros(len(self.paths)), {}
        chains = [np.flatnonzero(self.site == s)[np.argsort(self.depth[self.site == s])] for s in "ab"]
        step = np.sort(np.concatenate([np.diff(self.depth[rows]) for rows in chains]))[2]
        for rows in chains:
            self.log_prior += np.log(initial[self.paths[:, rows[0]]])
            for i, j in itertools.pairwise(rows):
                if transitions != "full":
                    kept = rho ** ((self.depth[j] - self.depth[i]) / step)
                    matrix = kept * np.eye(3) + (1 - kept) * initial
                self.log_prior += np.log(matrix[self.paths[:, i], self.paths[:, j]])
                self.before[j] = i
        log_density = scipy_log_density("gaussian", self.x, self.params)
        log_density[1:, 3] -= np.inf if seed % 2 else 0
        self.terms = log_density[self.paths, np.arange(7)]
        self.posterior = softmax(self.joint(slice(None)))

    def joint(self, seen):
        return self.log_prior + self.terms[:, seen].sum(axis=1)

    def shares(self, probabilities):
        return np.einsum("p,pik->ik", probabilities, np.eye(3)[self.paths])


@pytest.mark.parametrize("transitions", ["persistent", "full"])
@pytest.mark.parametrize("seed", range(4))
def test_inference_matches_enumeration(transitions, seed):
    case = Enumerated(transitions, seed)
    fit, total = case.fit, logsumexp(case.joint(slice(None)))
    # Steps are rounded to six digits.
    assert fit.score_samples(case.table).sum() == pytest.approx(total, abs=1e-4)
    np.testing.assert_allclose(fit.memberships, case.shares(case.posterior), atol=1e-5)
    np.testing.assert_array_equal(fit.path(), case.paths[case.posterior.argmax()])
    mixing, log_density = mixing_for(fit.table), scipy_log_density("gaussian", case.x, case.params)
    held_out = mixing.held_out(log_density.copy(), fit.table, fit.estimate)
    stays = mixing.stays(log_density.copy(), fit.table, fit.estimate).sum(axis=0)
    for i in range(7):
        past = (case.site == case.site[i]) & (case.depth <= case.depth[i])
        np.testing.assert_allclose(fit.filtered()[i], case.shares(softmax(case.joint(past)))[i], atol=1e-5)
        assert held_out[i] == pytest.approx(total - logsumexp(case.joint(np.arange(7) != i)), abs=1e-4)
        same = case.paths[:, i] == case.paths[:, case.before[i]] if i in case.before else case.paths[:, i] < 0
        assert stays[i] == pytest.approx(case.posterior @ same, abs=1e-5)


@pytest.mark.parametrize("transitions", ["persistent", "full"])
def test_drawn_paths_have_the_exact_distribution_and_statistics(transitions):
    case, rng, n_draws = Enumerated(transitions, 1), np.random.default_rng(0), 20_000
    fit, log_density = (
        case.fit,
        scipy_log_density("gaussian", case.x, case.params),
    )
    mixing, draws = (
        mixing_for(fit.table),
        {name: np.repeat([v], n_draws, axis=0) for name, v in fit.estimate.items()},
    )
    paths = mixing.drawn_labels(np.repeat([log_density], n_draws, axis=0), fit.table, draws, rng)
    together = np.einsum("p,pij->ij", case.posterior, case.paths[:, :, None] == case.paths[:, None])
    # Five standard errors of a share.
    np.testing.assert_allclose(
        (paths[:, :, None] == paths[:, None]).mean(axis=0), together, atol=2.5 / n_draws**0.5
    )
    shares, drawn = mixing.drawn_shares(log_density.copy(), fit.table, fit.estimate, 10**6, rng)
    exact = Problem(fit.model, fit.table).sums(fit._estimate).of_mixing[: len(drawn)]
    np.testing.assert_allclose(shares, mixing.e_step(log_density, fit.table, fit.estimate)[0], atol=0.003)
    np.testing.assert_allclose(drawn, exact, atol=0.02)


@pytest.mark.parametrize(
    ("positions", "log_likelihood", "memberships", "shared", "given_the_rest"),
    [
        (
            [0, 1, 2, 3, 4],
            0.54542788,
            [0.959510, 0.826251, 0.309642, 0.186243, 0.117787],
            0.857762,
            0.40300762,
        ),
        (
            [0, 1, 4, 4.5, 10],
            1.01562963,
            [0.977491, 0.909383, 0.199132, 0.181362, 0.078381],
            0.958617,
            0.57350563,
        ),
    ],
)
def test_a_worked_example(positions, log_likelihood, memberships, shared, given_the_rest):
    x = np.column_stack([FIRST_PARTS, 1 - FIRST_PARTS])
    fit = at(
        bm.Mixture("dirichlet", 2), bm.Observations(x, order=positions), PUBLISHED | {"persistence": 0.8}
    )
    mixing, log_density = mixing_for(fit.table), scipy_log_density("dirichlet", x, fit.params)
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-8)
    np.testing.assert_allclose(fit.memberships[:, 1], memberships, atol=1e-6)  # the lighter component
    assert mixing.stays(log_density.copy(), fit.table, fit.estimate)[:, 3].sum() == pytest.approx(
        shared, abs=1e-6
    )
    assert mixing.held_out(log_density, fit.table, fit.estimate)[2] == pytest.approx(given_the_rest, abs=1e-8)


def test_zones_and_forecasts_match_enumeration():
    case = Enumerated("full", 0)
    fit = case.fit
    zones, after = fit.zones(), {i: j for j, i in case.before.items()}
    assert zones["rows"].sum() == 7
    for zone in zones.itertuples():
        for depth, beyond, sure in (
            (zone.first, case.before, zone.first_sure),
            (zone.last, after, zone.last_sure),
        ):
            (i,) = np.flatnonzero(case.depth == depth)
            inside = case.paths == zone.cluster
            expected = case.posterior @ (inside[:, i] & (~inside[:, beyond[i]] if i in beyond else True))
            assert (zone.sequence, sure) == (case.site[i], pytest.approx(expected))
    last = np.where(case.site == "b", case.depth, -1).argmax()
    expected = case.shares(case.posterior)[last] @ np.linalg.matrix_power(case.params["transitions"], 3)
    np.testing.assert_allclose(fit.forecast(3).loc["b"].iloc[-1], expected)


@pytest.mark.parametrize("transitions", ["persistent", "full"])
@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_every_family_climbs_alike_with_and_without_its_kernel(name, transitions, monkeypatch):
    data = in_sequence(name)[0]
    table = bm.Observations(data, order=np.random.default_rng(0).exponential(size=200).cumsum())
    model, options = bm.Mixture(name, 2, transitions=transitions), {"n_init": 1, "random_seed": 0}
    quick = bm.fit(model, table, **options)
    monkeypatch.setattr("bayesmix.em.stepping.is_compiled", lambda *_: False)
    plain = bm.fit(model, table, accelerate=False, **options)
    assert quick.converged
    assert np.diff(plain.trace).min() > -1e-9
    assert plain.log_likelihood == pytest.approx(quick.log_likelihood, abs=2e-3)
    np.testing.assert_allclose(plain.transitions, quick.transitions, atol=2e-3)
    assert quick.score_samples(table).sum() == pytest.approx(quick.log_likelihood)


@pytest.mark.parametrize("name", ["dirichlet", "gaussian"])
def test_without_persistence_rows_with_gaps_are_independent(name):
    table, truth = with_gaps(name, 60)
    ordered = bm.Observations(
        table.frame().mask(~np.isnan(table.limits), 0),
        order=np.arange(60)[::-1],
        detection_limits=table.recipe.limits,
    )
    model, params = bm.Mixture(name, 2), truth | {"weights": WEIGHTS}
    chain, plain = at(model, ordered, params | {"persistence": 0}), at(model, table, params)
    assert chain.log_likelihood == pytest.approx(plain.log_likelihood)
    np.testing.assert_allclose(chain.impute(), plain.impute())
    fitted = bm.fit(model, ordered, n_init=1, random_seed=0)
    assert fitted.score_samples(ordered).sum() == pytest.approx(fitted.log_likelihood)


@pytest.mark.parametrize("method", ["em", "cem", "dynamic", "sem", "mcem"])
def test_each_method_recovers_the_chain(method):
    data, labels = in_sequence("gaussian", 1000)
    fit = bm.fit(
        bm.Mixture("gaussian", 2), bm.Observations(data, order=True), method=method, n_init=1, random_seed=0
    )
    # The clusters lie far apart, so the labels are as good as known.
    changes = np.mean(labels[1:] != labels[:-1])
    assert fit.weights @ (1 - fit.transitions.diagonal()) == pytest.approx(changes, abs=0.005)
    assert bm.compare([fit], labels).accuracy.iloc[0] > 0.995


def test_order_lifts_the_published_design():
    model = bm.Mixture("dirichlet", 2)
    data, labels = model.simulate(
        PUBLISHED | {"persistence": 0.95}, 10_000, return_labels=True, random_seed=0
    )
    fits = [bm.fit(model, rows, random_seed=0) for rows in (bm.Observations(data, order=True), data)]
    with_order, without = bm.compare(fits, labels).accuracy
    assert (with_order > 0.95, without < 0.86) == (True, True)


def test_the_order_of_the_rows_and_the_unit_of_the_positions_change_nothing():
    data, model = in_sequence("dirichlet")[0], bm.Mixture("dirichlet", 2)
    days = np.random.default_rng(0).integers(1, 9, 200).cumsum()
    fit = bm.fit(model, bm.Observations(data, order=days), random_seed=0)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    for column in (
        days / 1000,
        dates,
        dates.tz_localize("UTC"),
        dates.strftime("%d/%m/%Y"),
        dates.strftime("%d-%b-%Y"),
        dates.strftime("%B %d, %Y"),
        dates.astype(str),
    ):
        shuffled = data.assign(when=column).sample(frac=1, random_state=0)
        other = bm.fit(model, bm.Observations(shuffled, order="when"), random_seed=0)
        np.testing.assert_allclose(other.memberships, fit.memberships[shuffled.index], atol=1e-3)
        np.testing.assert_allclose(other.predict_proba(shuffled), other.memberships)
    np.testing.assert_allclose(other.run_lengths, fit.run_lengths, rtol=1e-2)
    assert other.zones()["first"].iloc[0] == dates[0]
    assert other.forecast(1).index[0] == dates[-1] + pd.Timedelta(days=other.table.recipe.order.step)


def test_full_transitions_reach_the_optima_of_hmmlearn():
    """The best of 16 starts of hmmlearn 0.3.3's GaussianHMM, with full covariances."""
    returns = bm.load_dataset("eustock_returns")
    for k, best in ((2, -7824.454), (3, -7739.070)):
        fit = bm.fit(
            bm.Mixture("gaussian", k, transitions="full"), bm.Observations(returns, order=True), random_seed=0
        )
        assert best - 0.05 < fit.log_likelihood < best + 0.01


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ({"persistence": 0}, "none"),
        ({"persistence": 0.8}, "persistent"),
        ({"transitions": [[0.1, 0.9], [0.8, 0.2]]}, "full"),
    ],
)
def test_select_finds_the_kind_of_transitions(chain, expected):
    data = bm.Mixture("dirichlet", 2).simulate(TRUTH["dirichlet"] | chain, 400, random_seed=0)
    for families in ("dirichlet", None):
        found = bm.select(bm.Observations(data, order=True), families, [1, 2], random_seed=0)
        assert (found.best.model.n_components, found.best.model.transitions) == (2, expected)
        assert set(found.table["transitions"]) == {"persistent", "full", "none"}


def test_renumbering_moves_both_axes_of_the_matrix():
    fit, order = Enumerated("full", 0).fit, np.array([2, 0, 1])
    np.testing.assert_allclose(fit._renumbered(order).memberships, fit.memberships[:, order])


def test_the_bootstrap_gives_the_spread_over_new_sequences():
    model = bm.Mixture("gaussian", 2)
    tables = [bm.Observations(in_sequence("gaussian", 500, seed=seed)[0], order=True) for seed in range(60)]
    fits = [at(model, table, TRUTH["gaussian"]) for table in tables]
    fits = [bm.fit(model, fit.table, init=fit) for fit in fits]
    errors = bm.bootstrap(fits[0], 100, random_seed=0).standard_errors
    for name in ("persistence", "weights"):  # independent rows would make the weights' a third of this
        first = [fit.estimate[name][fit.params["mean"][:, 0].argmin()] for fit in fits]
        assert errors[name][0] == pytest.approx(np.std(first), rel=0.45)


def test_dask_gives_the_fit_in_memory_and_refuses_a_cut_sequence():
    import dask.dataframe as dd

    data = in_sequence("dirichlet", 400)[0].assign(site=np.arange(400) // 50, day=np.arange(400) % 50 * 2)
    model, options = bm.Mixture("dirichlet", 2), {"order": "day", "sequences": "site"}
    fit = bm.fit(model, bm.Observations(data, **options), random_seed=0)
    whole, cut = dd.from_pandas(data, npartitions=4), dd.from_pandas(data, npartitions=3)
    lazy = bm.fit(model, bm.Observations(whole, **options), random_seed=0)
    assert lazy.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-4)
    np.testing.assert_allclose(fit.predict_proba(whole).compute(), fit.memberships)
    for work in (lambda: bm.fit(model, bm.Observations(cut, **options)), lambda: fit.predict(cut)):
        with pytest.raises(bm.DataError, match="cut sequence '2', '5' in two"):
            work()


def test_a_long_table_is_cut_only_between_sequences():
    data = in_sequence("gaussian", 45_000)[0]
    table = bm.Observations(data, sequences=np.arange(45_000) // 3000)
    fit = bm.fit(bm.Mixture("gaussian", 2), table, random_seed=0)
    pieces = [bm.Observations(data[start : start + 3000], order=True) for start in range(0, 45_000, 3000)]
    assert fit.log_likelihood == pytest.approx(sum(fit.score_samples(piece).sum() for piece in pieces))
    assert fit.persistence == pytest.approx(0.8, abs=0.015)


ROWS = pd.DataFrame(stats.norm.rvs(size=(6, 2), random_state=0), columns=["a", "b"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"order": [1, 2, np.nan, 4, 5, 6]}, "position 'order' .*missing.* row 2"),
        ({"order": [1, 2, 2, 4, 5, 6]}, "Rows 1, 2 .*one position.* order 2"),
        ({"order": [1, 1, 2, 2, 3, 2], "sequences": list("ababab")}, "Rows 3, 5 .*one position.* 'b'"),
        ({"order": True, "frequencies": [1] * 6}, "cannot have frequencies"),
        ({"order": True, "sampling_weights": [1] * 6}, "cannot have sampling_weights"),
        ({"order": True, "covariates": "a"}, "covariates cannot .* order"),
        ({"sequences": ["a", "a", None, "b", "b", "b"]}, "sequence 'sequences' .*missing.* row 2"),
        ({"sequences": list("abcdef")}, "only one row"),
        ({"order": ["1", "2", "3 cm", "4", "5", "6"]}, "'3 cm'.* no number"),
        ({"order": [f"0{day}/03/2020" for day in range(1, 7)]}, "either way round"),
        ({}, "transitions='full' needs rows in sequence"),
    ],
)
def test_refusals_name_their_cause(options, words):
    with pytest.raises(bm.DataError, match=words):
        bm.fit(bm.Mixture("gaussian", 2, transitions="full"), bm.Observations(ROWS, **options))


def test_new_rows_need_their_order_and_plain_fits_have_none():
    data = in_sequence("gaussian")[0]
    fit = bm.fit(
        bm.Mixture("gaussian", 2), bm.Observations(data.assign(depth=range(200)), order="depth"), n_init=1
    )
    with pytest.raises(bm.DataError, match="lack 'depth'"):
        fit.predict(data)
    with pytest.raises(bm.DataError, match="are numbers"):
        fit.predict(data.assign(depth=pd.date_range("2020", periods=200)))
    with pytest.raises(bm.DataError, match="have no order"):
        bm.fit(fit.model, data, n_init=1).zones()


@pytest.mark.filterwarnings("error:PyTensor must compile")
def test_a_family_of_ones_own_has_a_chain_in_em_and_in_the_posterior():
    with mock.patch.dict(FAMILIES):
        exec(examples(ROOT / "docs/extending.md")[0], {"__name__": "example"})
        model, truth = bm.Mixture("multinomial", 2), {"shares": [[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]]}
        data, labels = model.simulate(
            truth | {"persistence": 0.9}, 200, totals=5, return_labels=True, random_seed=0
        )
        fit = bm.fit(model, bm.Observations(data, order=True), random_seed=0)
        posterior = bm.sample(model, fit.table, init=fit, draws=400, random_seed=0)
    spread = posterior.summary().loc["persistence[0]", "sd"]
    assert posterior.persistence == pytest.approx(fit.persistence, abs=spread)
    assert spread < 0.06  # the prior's is 0.29
    assert bm.compare([fit, posterior], labels).accuracy.min() > 0.9


def test_the_studies_take_ordered_rows():
    table = bm.Observations(in_sequence("student_t", 80)[0], order=True)
    model = bm.Mixture(bm.StudentT(shared_nu=True), 2)
    priors = [bm.nu_priors.Gamma(), bm.nu_priors.LossBased(10)]
    fits = bm.nu_sensitivity(model, table, priors, draws=300, random_seed=0).fits
    first, second = fits.values()
    # The groups lie far apart, so the prior on nu cannot move the chain.
    assert first.persistence == pytest.approx(second.persistence, abs=0.02)
    starts = bm.start_sensitivity(model, table, n_init=6, posterior=first, random_seed=0)
    assert starts.optima.loc["em"]["mass"].iloc[0] > 0.99


def test_known_labels_reach_their_neighbours_and_a_wrong_one_is_doubted():
    data, labels = bm.Mixture("dirichlet", 2).simulate(
        PUBLISHED | {"persistence": 0.98}, 400, return_labels=True, random_seed=0
    )
    known = np.where(np.arange(400) % 10 == 0, np.array(["a", "b"])[labels], None)
    inside = next(i for i in range(15, 400, 10) if len(set(labels[i - 12 : i + 12])) == 1)
    known[inside] = "ba"[labels[inside]]
    fit = bm.fit(
        bm.Mixture("dirichlet", 2), bm.Observations(data, order=True, known_labels=known), random_seed=0
    )
    assert np.mean(fit.labels == labels) > 0.95
    assert fit.doubted_labels.index[0] == inside
