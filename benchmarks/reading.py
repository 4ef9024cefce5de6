"""Reading a million rows of ten columns, beside pandas: ``python -m benchmarks.reading``."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmix as bm

from .common import timed


def main():
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 10, (1_000_000, 10))).add_prefix("part_")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_parquet(folder / "table.parquet")
        table.to_csv(folder / "all digits.csv", index=False)
        table.round(3).to_csv(folder / "three decimals.csv", index=False)
        for file in sorted(folder.iterdir()):
            peer = pd.read_parquet if file.suffix == ".parquet" else pd.read_csv
            theirs, _ = timed(partial(peer, file), repeats=3)
            ours, found = timed(partial(bm.read_table, file), repeats=3)
            np.testing.assert_allclose(found, table, atol=1e-3)
            print(f"{file.name:20} pandas {theirs:.2f} s, read_table {ours:.2f} s, ratio {ours / theirs:.1f}")


if __name__ == "__main__":
    main()
