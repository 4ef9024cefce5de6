"""Rows of means, totals and limits are not samples, and samples are not taken for them."""

import re

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

LAKE = bm.load_dataset("arctic_lake").head(12).rename(index="S{}".format)
TOWNS = LAKE.set_axis(
    ["Oslo", "Lund", "Bern", "Graz", "Metz", "Gent", "Pisa", "Brno", "Cork", "Riga", "Linz", "Bonn"]
)
ROWS = {
    "Avg": LAKE.mean().round(3),
    "Mean (n=12)": LAKE.mean().round(2),
    "среднее": LAKE.mean(),
    "SD": LAKE.std().round(3),
    "Yhteensä": LAKE.sum(),
    "n": LAKE.count(),
    "MDL": LAKE.min() / 10,
}


@pytest.fixture
def read(tmp_path):
    def from_table(table, index=True, **options):
        table.to_csv(tmp_path / "table.csv", index=index, index_label="sample")
        return bm.read_table(tmp_path / "table.csv", **options)

    return from_table


@pytest.mark.parametrize("samples", [LAKE, TOWNS], ids=["numbered", "named"])
@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize("label", ROWS)
def test_a_summary_at_the_edge_is_skipped_and_named(read, samples, on_top, label):
    row = ROWS[label].to_frame(label).T
    found = read(pd.concat([row, samples] if on_top else [samples, row]))
    assert found.index.tolist() == samples.index.tolist()
    assert f"line {2 if on_top else 14} ({label!r})" in found.attrs["notes"][0]


@pytest.mark.parametrize("samples", [LAKE, TOWNS, LAKE.reset_index(drop=True)], ids=["S1", "Oslo", "1"])
def test_a_block_of_summaries_is_skipped(read, samples):
    block = samples.agg(["min", "max", "median", "mean", "std", "count"]).round(3)
    assert len(read(pd.concat([samples, block]))) == 12


def test_the_label_may_be_in_the_second_column(read):
    table = LAKE.assign(rock="basalt")[["rock", *LAKE]]
    table.loc[""] = ["Mittel", *LAKE.mean().round(3)]
    assert read(table).index.tolist() == LAKE.index.tolist()


@pytest.mark.parametrize("labelled", [True, False])
def test_numbers_alone_keep_a_row_and_name_it(read, labelled):
    found = read(pd.concat([LAKE, LAKE.mean().round(3).to_frame("S12").T]), index=labelled)
    assert len(found) == 13
    assert re.search(r"Kept.*line 14", found.attrs["notes"][0])


def test_samples_of_small_whole_numbers_stay(read):
    rng = np.random.default_rng(0)
    for _ in range(150):
        counts = pd.DataFrame(rng.poisson(rng.uniform(0.3, 5), (12, rng.integers(2, 7))), TOWNS.index)
        assert len(read(counts.add_prefix("taxon "))) == 12


def test_a_company_called_total_is_fitted_when_the_columns_are_named(read):
    firms = TOWNS.rename(index={"Bonn": "Total"})
    with pytest.raises(bm.DataError, match="--columns"):
        read(firms)
    assert read(firms, columns=["sand", "silt"]).index[-1] == "Total"
