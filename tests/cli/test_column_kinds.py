"""Files of answers, of counts of events and of mixed columns, through the command."""

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from tests.studies import ANSWERS, BODY, EVENTS, study

TABLE, GROUPS = study()


def python_fit(family, columns):
    return bm.fit(bm.Mixture(family, 2), TABLE[columns], random_seed=0)


def test_a_file_of_words_needs_no_option_and_its_fit_predicts(run):
    words = TABLE[ANSWERS[:3]].assign(**{name: np.where(TABLE[name], "y", "n") for name in ANSWERS[4:]})
    words.insert(0, "id", [f"P{i}" for i in range(len(words))])
    words.to_csv("words.csv", index=False)
    status, output, _ = run("fit words.csv -k 2 --out fit.nc")
    assert (status, "answer" in output) == (0, True)
    expected = python_fit("categorical", [*ANSWERS[:3], *ANSWERS[4:]])
    assert bm.load("fit.nc").log_likelihood == pytest.approx(expected.log_likelihood)
    words[:5].to_csv("new.csv", index=False)
    assert run("predict fit.nc new.csv --out new-clusters.csv")[0] == 0
    assert pd.read_csv("new-clusters.csv")["cluster"].tolist() == GROUPS[:5].tolist()
    words[:5].assign(pain="agony").to_csv("new.csv", index=False)
    refusal = run("predict fit.nc new.csv")[0]
    assert "'agony'" in refusal
    assert "'pain'" in refusal


def test_the_options_make_a_product(run):
    columns = [*BODY, "smoker", "rating", *EVENTS]
    TABLE[columns].to_csv("mixed.csv", index=False)
    options = f"--family gaussian --categorical smoker,rating --events {','.join(EVENTS)}"
    assert run(f"fit mixed.csv -k 2 {options} --out fit.nc")[0] == 0
    fit = bm.load("fit.nc")
    assert dict(fit.model.family.kind) == {
        "continuous": tuple(BODY),
        "categorical": ("smoker", "rating"),
        "events": tuple(EVENTS),
    }
    assert fit.log_likelihood == pytest.approx(python_fit(fit.model.family, columns).log_likelihood)


def test_a_refusal_of_zeros_and_ones_offers_the_option(run):
    TABLE[[*BODY, "q0", "q1"]].to_csv("mixed.csv", index=False)
    command = "fit mixed.csv -k 2 --family gaussian --out fit.nc"
    assert "--categorical q0,q1" in run(command)[0]
    assert run(f"{command} --categorical q0,q1")[0] == 0
    assert list(bm.load("fit.nc").table.recipe.levels) == ["q0", "q1"]


def test_a_column_under_both_options_is_refused(run):
    TABLE[[*BODY, "visits"]].to_csv("mixed.csv", index=False)
    refusal = run("select mixed.csv --kind continuous --categorical visits --events visits")[0]
    assert "'visits' is named more than once" in refusal


def test_the_search_of_counts_names_their_family(run):
    TABLE[[f"wide_{name}" for name in EVENTS]].to_csv("counts.csv", index=False)
    status, output, _ = run("select counts.csv --kind events")
    assert (status, "best model is negative_binomial with 2 components" in output) == (0, True)


def test_an_empty_column_is_the_one_fault_of_a_file_of_words(run, offered):
    TABLE[ANSWERS[:3]].assign(notes="").to_csv("words.csv", index=False)
    assert offered(run("fit words.csv -k 2")[0]) == "fit words.csv -k 2 --exclude notes"
