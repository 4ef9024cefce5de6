"""Random tables, saved in random ways, give their own numbers or a named ambiguity."""

import csv
import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import bayesmix as bm
from bayesmix.reading.delimited import text_page

NOTES = ["1,2", "wet, dark", "see 3.5", "a;b", 'a "core"', "fine", "coarse", "two\nlines"]


def random_numbers(rng):
    """Values (n_rows, n_columns), and each column's number of decimals."""
    n_rows, n_columns = rng.integers(6, 30), rng.integers(2, 7)
    decimals = rng.choice([0, 1, 2, 3, 3, 5], n_columns)
    raw = rng.normal(3, 2, (n_rows, n_columns)) * 10.0 ** rng.integers(0, 4, n_columns)
    values = np.array([[float(f"{value:.{d}f}") for value, d in zip(row, decimals)] for row in raw])
    if rng.random() < 0.3:
        values[rng.integers(n_rows), rng.integers(n_columns)] = np.nan
    return values, decimals


def typed(value, decimals, mark, grouping):
    if np.isnan(value):
        return ""
    text = f"{value:{grouping}.{decimals}f}"
    return text.translate(str.maketrans(".,", ",.")) if mark == "," else text


def laid_out(rng, names, rows):
    rows = [list(names), *rows]
    if rng.random() < 0.5:
        rows = [[f"S{i}" if i else "sample", *row] for i, row in enumerate(rows)]
    if rng.random() < 0.5:
        notes = ["note", *NOTES[:6], *rng.choice(NOTES, len(rows)).tolist()]
        rows = [[*row, note] for row, note in zip(rows, notes)]
    if rng.random() < 0.3:
        rows.insert(rng.integers(1, len(rows)), [])
    if rng.random() < 0.3:
        rows = [["Survey of 2019, second visit"], [], *rows]
    if rng.random() < 0.3:
        rows += [[], ["Source: our own survey"]]
    return rows


@pytest.mark.parametrize("seed", range(300))
def test_a_text_file_gives_its_numbers(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values, decimals = random_numbers(rng)
    names = [f"Größe {letter}" for letter in "abcdef"[: values.shape[1]]]
    delimiter, mark, grouping = (
        str(rng.choice(choices)) for choices in (list(",;\t|"), list(".,"), ["", "", ","])
    )
    if (delimiter, mark) == (",", ",") and not decimals.any():
        grouping = ""  # such a file is, byte for byte, an ordinary one of other numbers
    rows = [[typed(value, d, mark, grouping) for value, d in zip(row, decimals)] for row in values]
    file = tmp_path / "table.csv"
    with file.open(
        "w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    ) as opened:
        csv.writer(opened, delimiter=delimiter).writerows(laid_out(rng, names, rows))
    try:
        found = bm.read_table(file, columns=names)
    except bm.DataError as error:
        assert "thousands or decimals?" in str(error)
        found = bm.read_table(file, columns=names, decimal=mark)
    np.testing.assert_array_equal(found, values)


@pytest.mark.parametrize("seed", range(40))
def test_a_workbook_gives_its_numbers(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values, _ = random_numbers(rng)
    names, book = list("abcdef"[: values.shape[1]]), openpyxl.Workbook()
    for row in laid_out(rng, names, np.where(np.isnan(values), None, values).tolist()):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    np.testing.assert_array_equal(bm.read_table(tmp_path / "book.xlsx", columns=names), values)


@pytest.mark.parametrize("seed", range(30))
def test_ragged_rows_keep_their_cells_and_line_numbers(seed):
    rng, text = np.random.default_rng(seed), io.StringIO()
    rows = [rng.choice([*NOTES, "", "1.5"], rng.integers(0, 5)).tolist() for _ in range(20)] + [["end"]]
    csv.writer(text, lineterminator="\n").writerows(rows)
    page = text_page("sep=,\n" + text.getvalue(), Path("table.csv"))
    found = [page.at(row[row >= 0]).to_pylist() for row in page.grid]
    assert [row for row in found if any(row)] == [row for row in rows if any(row)]
    assert page.lines[-1] == text.getvalue().count("\n") + 1
