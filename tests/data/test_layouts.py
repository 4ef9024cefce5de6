"""One table, in every combination of layout, delimiter, comments, blanks and orientation, reads back as itself."""

import csv
from itertools import product

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesmix as bm

LAYOUTS = ["wide", "long", "biom", "bracken", "metaphlan", "mothur"]
DELIMITERS = [",", ";", "\t", "|", " ", "workbook", "parquet"]
REMARKS = ["rinsed, dried; weighed", 'a 6" pipe', 'see, "notes', "1 2 3", "depth\t4,5", "", "Site: 12, 3"]


def table_of(rng, blanks):
    """Counts (n_samples, n_taxa), with NaN for the zeros that are left blank."""
    n_samples, n_taxa = rng.integers(6, 14), rng.integers(4, 8)
    counts = rng.poisson(rng.uniform(20, 400, n_taxa), (n_samples, n_taxa)).astype(float)
    counts[rng.integers(n_samples, size=3), rng.integers(n_taxa, size=3)] = np.nan if blanks else 0
    return pd.DataFrame(
        counts, [f"K{i:02}" for i in range(n_samples)], [f"g__{c}" for c in "ABCDEFG"[:n_taxa]]
    )


def laid_out(table, layout):
    """The rows of a file, and the options that it needs."""
    cells = table.astype("Int64").astype(object).where(table.notna(), None)
    by_sample, by_taxon = cells.to_numpy().tolist(), cells.T.to_numpy().tolist()
    if layout == "wide":
        return [["sample", *table], *([name, *row] for name, row in zip(table.index, by_sample))], {}
    if layout == "long":
        lines = [[name, taxon, cells.loc[name, taxon], "reads"] for name in table.index for taxon in table]
        return [["sample", "taxon", "count", "unit"], *lines], {"long": ("sample", "taxon", "count")}
    if layout == "mothur":
        rows = ([0.03, name, len(row), *row] for name, row in zip(table.index, by_sample))
        return [["label", "Group", "numOtus", *table], *rows], {}
    if layout == "bracken":
        header = [f"{name}.bracken_{end}" for name in table.index for end in ("num", "frac")]
        rows = ([cell for reads in row for cell in (reads, (reads or 0) / 4096)] for row in by_taxon)
        rows = ([taxon, 500 + j, "G", *row] for j, (taxon, row) in enumerate(zip(table, rows)))
        return [["name", "taxonomy_id", "taxonomy_lvl", *header], *rows], {}
    corner = "#OTU ID" if layout == "biom" else "clade_name"
    return [[corner, *table.index], *([taxon, *row] for taxon, row in zip(table, by_taxon))], {}


def saved(folder, rows, delimiter, comments):
    if delimiter == "parquet":
        columns = {name: pd.Series(cells) for name, *cells in zip(*rows)}
        columns = {name: c.map(str, "ignore") if c.dtype == object else c for name, c in columns.items()}
        pd.DataFrame(columns).rename(columns=str).to_parquet(folder / "table.parquet")
        return folder / "table.parquet"
    if delimiter == "workbook":
        book = openpyxl.Workbook()
        for row in [*([comment] for comment in comments), *rows]:
            book.active.append(row)
        book.save(folder / "table.xlsx")
        return folder / "table.xlsx"
    with (folder / "table.txt").open("w", newline="") as file:
        file.writelines(f"{comment}\n" for comment in comments)
        blank = '""' if delimiter == " " else ""  # between spaces, a blank must be quoted
        rows = [["\0" if cell is None else cell for cell in row] for row in rows]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    (folder / "table.txt").write_text((folder / "table.txt").read_text().replace("\0", blank))
    return folder / "table.txt"


@pytest.mark.parametrize("delimiter", DELIMITERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_combination_reads_back(tmp_path, layout, delimiter):
    rng = np.random.default_rng([LAYOUTS.index(layout), DELIMITERS.index(delimiter)])
    for n_comments, blanks, turned in product([0, 3, 130], [None, "missing", "zeros"], [False, True]):
        if turned and (layout, delimiter) in [("long", "parquet"), ("mothur", "parquet")]:
            continue  # Parquet's columns cannot share a name
        table = table_of(rng, blanks)
        rows, options = laid_out(table, layout)
        if turned:
            rows, options = [list(row) for row in zip(*rows)], options | {"transpose": True}
        comments = [f"# {remark}".strip() for remark in rng.choice(REMARKS, n_comments)]
        file = saved(tmp_path, rows, delimiter, comments)
        case = f"{n_comments} comments, blanks {blanks}, turned {turned}"
        found = bm.read_table(file, blanks_are_zeros=blanks == "zeros", **options)
        assert (list(found.index), list(found)) == (list(table.index), list(table)), case
        np.testing.assert_array_equal(found, table.fillna(0) if blanks == "zeros" else table, case)


@pytest.mark.parametrize("seed", range(12))
def test_wrong_options_and_damage_never_give_a_raw_error(tmp_path, seed):
    rng = np.random.default_rng(seed)
    choices = {
        "transpose": [True, False],
        "header": [True, False],
        "blanks_are_zeros": [True],
        "negatives_are_limits": [True],
        "taxon_rank": ["genus", 1],
        "missing": [["0"], ["K01"]],
        "decimal": [","],
        "exclude_rows": [["K01"], ["g__A>100"], ["sample=K02"]],
        "long": [("sample", "taxon", "count"), ("sample", "g__A", "g__B"), ("x0", "x1", "x2")],
    }
    outcomes = set()
    for _ in range(25):
        rows, options = laid_out(table_of(rng, True), rng.choice(LAYOUTS))
        rows = rows[: rng.choice([1, 2, 3, 99, 99, 99])]
        for _ in range(rng.integers(3)):
            row = rows[rng.integers(len(rows))]
            row[rng.integers(len(row))] = [None, "<", "U", "#", "<3", "n.d.", -7, "# note", "LOD"][
                rng.integers(9)
            ]
        for name in rng.choice(list(choices), rng.integers(4), replace=False):
            options[str(name)] = choices[name][rng.integers(len(choices[name]))]
        file = saved(tmp_path, rows, rng.choice(DELIMITERS), ["# note"] * rng.integers(2))
        try:
            outcomes.add(type(bm.read_table(file, **options)))
        except bm.DataError:
            outcomes.add(bm.DataError)
    assert outcomes == {pd.DataFrame, bm.DataError}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("# made today\n# a b c\n1.5 2 3\n4 5.5 6\n7 8 2\n", ["a", "b", "c"]),
        ("# one, two, three\na,b,c\n1.5,2,3\n# x, y, z\n4,5.5,6\n7,8,2\n# end", ["a", "b", "c"]),
        ("#\n#\tsite\t12\n#\na\tb\tc\n5s\t14n\t10n\n1.5\t2\t3\n4\t5.5\t6\n7\t8\t2\n", ["a", "b", "c"]),
        ("# made today\n# a,b,c\n1.5,2,3\n4,5.5,6\n7,8,2\n", ["a", "b", "c"]),
        ("% Free to all, and to be cited\n" * 130 + "a;b;c\n1.5;2;3\n4;5.5;6\n7;8;2\n", ["a", "b", "c"]),
        (
            "/* ABOUT:\n"
            + "\tA grain size, by sieve; x\n" * 130
            + "*/\na\tb\tc\n1.5\t2\t3\n4\t5.5\t6\n7\t8\t2\n",
            ["a", "b", "c"],
        ),
        ("#,a,b,c\n#1,1.5,2,3\n#2,4,5.5,6\n# 3,7,8,2\n", ["a", "b", "c"]),
        ("// from the ship, 3, 4\n#a,b,c\n1.5,2,3\n4,5.5,6\n7,8,2\n", ["#a", "b", "c"]),
        ('# a remark,,\n"# one, two",,\na,b,c\n1.5,2,3\n4,5.5,6\n7,8,2\n', ["a", "b", "c"]),
        ("#remark, of, many, more, words, 5\n" * 120 + "a,b,c\n1.5,2,3\n4,5.5,6\n7,8,2\n", ["a", "b", "c"]),
    ],
)
def test_comments_are_told_from_a_tables_own_lines(read, text, names):
    found = read(text, "table.txt")
    assert (list(found), found.to_numpy().tolist()) == (names, [[1.5, 2, 3], [4, 5.5, 6], [7, 8, 2]])
