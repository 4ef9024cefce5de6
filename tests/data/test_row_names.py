import datetime

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

N = 39
NAMES = {
    "nullable integers": pd.Index([*range(N - 1), None], dtype="Int64"),
    "periods": pd.period_range("2020-01", periods=N, freq="M"),
    "categories": pd.CategoricalIndex(list("abc") * 13, categories=list("cbad"), ordered=True),
    "zoned times": pd.date_range("2020-03-01", periods=N, tz="Europe/Oslo"),
    "times in 1500": pd.date_range("1500-01-01", periods=N, unit="s"),
    "dates": pd.Index([datetime.date(1500 + i, 1, 1) for i in range(N)]),
    "durations": pd.to_timedelta(np.arange(N), "h"),
    "intervals": pd.interval_range(0, N),
    "text with a gap": pd.Index([*map(str, range(N - 1)), None]),
    "numbers and text": pd.Index([*range(N - 1), "x"]),
    "two levels": pd.MultiIndex.from_product([list("abc"), pd.period_range("2020", periods=13, freq="Y")]),
}


@pytest.mark.parametrize("kind", NAMES)
def test_row_names_survive_a_save(tmp_path, lake, kind):
    index = NAMES[kind].set_names(["site", "when"][: NAMES[kind].nlevels])
    bm.fit(bm.Mixture("dirichlet", 1), lake.set_axis(index)).save(tmp_path / "fit.nc")
    pd.testing.assert_index_equal(bm.load(tmp_path / "fit.nc").data.index, index)
