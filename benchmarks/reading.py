"""Reading a million lines, wide and long, beside pandas: ``python -m benchmarks.reading``."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmix as bm

from .common import timed

LONG = ("sample", "analyte", "value")


def wide_files(folder, rng):
    """Each file, the table in it, and how pandas and bayesmix read it."""
    table = pd.DataFrame(rng.normal(50, 10, (1_000_000, 10))).add_prefix("part_")
    table.to_parquet(folder / "wide.parquet")
    yield folder / "wide.parquet", table, pd.read_parquet, bm.read_table
    for name, saved in [("wide, all digits", table), ("wide, three decimals", table.round(3))]:
        saved.to_csv(folder / f"{name}.csv", index=False)
        yield folder / f"{name}.csv", saved, pd.read_csv, bm.read_table


def long_files(folder, rng):
    """The same for 50,000 samples of 20 analytes."""
    table = pd.DataFrame(rng.lognormal(1, 1, (50_000, 20))).rename(
        index="W-{:05}".format, columns="ion {:02}".format
    )
    lines = table.rename_axis(index="sample", columns="analyte").stack().rename("value").reset_index()
    rounded = lines.round(2)
    limited = rounded.assign(value=rounded["value"].clip(0.5), flag=np.where(rounded["value"] < 0.5, "<", ""))
    for name, saved in [
        ("long, two decimals", rounded),
        ("long, all digits", lines),
        ("long, with units", rounded.assign(unit="µg/L")),
        ("long, shuffled, with gaps", rounded.sample(frac=0.98, random_state=0)),
        ("long, units, flags and sites", limited.assign(unit="mg/L", site=lines["sample"].str[:5])),
    ]:
        saved.to_csv(folder / f"{name}.csv", index=False)
        yield folder / f"{name}.csv", pivoted(saved), read_and_pivot, partial(bm.read_table, long=LONG)


def pivoted(lines):
    return lines.pivot(index="sample", columns="analyte", values="value")


def read_and_pivot(file):
    return pivoted(pd.read_csv(file))


def main():
    with tempfile.TemporaryDirectory() as name:
        for files in (wide_files, long_files):
            for file, table, peer, reader in files(Path(name), np.random.default_rng(0)):
                theirs, _ = timed(partial(peer, file), repeats=9)
                ours, found = timed(partial(reader, file), repeats=9)
                np.testing.assert_allclose(
                    found.reindex_like(table).replace("<0.5", 0.5).astype(float), table
                )
                print(
                    f"{file.stem:30} pandas {theirs:.2f} s, read_table {ours:.2f} s, ratio {ours / theirs:.1f}"
                )


if __name__ == "__main__":
    main()
