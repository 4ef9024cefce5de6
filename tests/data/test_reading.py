"""Files as people save them must give the clean file's numbers, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

LAKE = bm.load_dataset("arctic_lake")[["sand", "silt", "clay"]]
COUNTS = bm.load_dataset("twins").iloc[:40, 2:].pipe(lambda t: t[t.sum().nlargest(12).index])
both_tables = pytest.mark.parametrize("table", [LAKE, COUNTS], ids=["lake", "counts"])


def csv(table, **options):
    return table.to_csv(**{"index": False} | options)


def lines(table, change):
    return "\n".join(change(csv(table).splitlines()))


def sample_names(table):
    return table.set_axis([f"S{i}" for i in range(len(table))])


SAVED_AS = {
    "clean": csv,
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "tabs": lambda t: csv(t, sep="\t"),
    "all quoted": lambda t: csv(t, quoting=1),
    "sep line": lambda t: "sep=;\r\n" + csv(t, sep=";"),
    "Windows line ends": lambda t: csv(t, lineterminator="\r\n"),
    "old Mac line ends": lambda t: csv(t, lineterminator="\r"),
    "byte-order mark": lambda t: csv(t).encode("utf-8-sig"),
    "UTF-16": lambda t: csv(t, sep="\t").encode("utf-16"),
    "title": lambda t: "Survey of 2019, second visit\n\n" + csv(t),
    "title and semicolons": lambda t: "Tabelle 1, Proben;;\n;;\n" + csv(t, sep=";", decimal=","),
    "export details": lambda t: "Exported,2019-03-04\nRows,39\n\n" + csv(t),
    "footnote": lambda t: csv(t) + "\nSource: our own survey\n",
    "units row": lambda t: lines(t, lambda own: [own[0], ",".join(["(g/g)"] * t.shape[1]), *own[1:]]),
    "dashes for units": lambda t: lines(t, lambda own: [own[0], ",".join("-" * t.shape[1]), *own[1:]]),
    "repeated header": lambda t: lines(t, lambda own: own[:9] + own[:1] + own[9:]),
    "blank rows": lambda t: lines(t, lambda own: [*own[:5], "", "  ", ",,", *own[5:], ",,"]),
    "stray spaces": lambda t: csv(t).replace(",", " , "),
    "trailing delimiter": lambda t: csv(t, lineterminator=",\n"),
    "unnamed first column": lambda t: csv(t.set_axis(t.index + 1), index=True),
    "short header": lambda t: csv(sample_names(t), index=True, index_label=False),
    "row names": lambda t: csv(sample_names(t), index=True, index_label="sample"),
    "padded identifiers": lambda t: csv(
        t.set_axis([f"{i:03}" for i in t.index]), index=True, index_label="code"
    ),
    "row of totals": lambda t: csv(pd.concat([sample_names(t), t.sum().to_frame("Total").T]), index=True),
}


@pytest.fixture
def read(tmp_path):
    def from_text(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return bm.read_table(tmp_path / name, **options)

    return from_text


def assert_same(found, table):
    pd.testing.assert_frame_equal(found.reset_index(drop=True), table, check_exact=True)


@both_tables
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_file_gives_the_clean_table(read, table, form):
    assert_same(read(SAVED_AS[form](table)), table)


@both_tables
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Sédiment grossier", "Teneur en limon séché", "Argile prélevée"]),
        ("gbk", ["砂粒含量", "粉砂含量", "黏土含量"]),
        ("utf-8", ["砂", "Schluff µm", "argile é"]),
        ("utf-16", ["砂", "粉砂", "黏土"]),
    ],
)
def test_headers_in_other_encodings(read, table, encoding, names):
    renamed = table.rename(columns=dict(zip(table, names)))
    assert_same(read(csv(renamed).encode(encoding)), renamed)


@both_tables
def test_no_header(read, table):
    np.testing.assert_array_equal(read(csv(table, header=False)), table)


@both_tables
def test_percent_signs(read, table):
    np.testing.assert_allclose(read(csv((100 * table).map("{:g}%".format))), table, rtol=1e-12)


@both_tables
def test_workbooks_and_parquet(tmp_path, table):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["Collected in May"]}).to_excel(book, sheet_name="About", index=False)
        table.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Table 1"
    table.to_parquet(tmp_path / "table.parquet")
    for name in ("book.xlsx", "table.parquet"):
        assert_same(bm.read_table(tmp_path / name), table)


def test_several_sheets_of_numbers_need_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        LAKE.to_excel(book, sheet_name="Lake", index=False)
        COUNTS.to_excel(book, sheet_name="Gut", index=False)
    with pytest.raises(bm.DataError, match="'Lake', 'Gut'"):
        bm.read_table(tmp_path / "book.xlsx")
    assert_same(bm.read_table(tmp_path / "book.xlsx", sheet="Gut"), COUNTS)


@both_tables
@pytest.mark.parametrize("title", ["", "# Constructed from biom file\n"])
def test_taxa_in_rows(read, table, title):
    labelled = sample_names(table).assign(group="obese")[["group", *table]]
    found = read(title + csv(labelled.T, index=True, index_label="taxon", sep="\t"), transpose=True)
    assert_same(found.drop(columns="group"), table)
    assert (found.index[1], found["group"].iloc[0]) == ("S1", "obese")


def test_text_columns_are_carried_along(read):
    found = read("site,rock,a,b\nNA,007,1.5,2\nLund,basalt,2.5,1\nOslo,basalt,3,4\n", exclude=["B"])
    assert found.index.tolist() == ["NA", "Lund", "Oslo"]
    assert found.to_dict("list") == {"rock": ["007", "basalt", "basalt"], "a": [1.5, 2.5, 3]}


@both_tables
@pytest.mark.parametrize("row", [0, 7, -1])
@pytest.mark.parametrize("cell", ["n.d.", "<0.01", "#DIV/0!", "0.3 mg", "about 3", "未检出"])
def test_a_word_among_numbers_is_named(read, table, row, cell):
    spoilt = table.astype(object)
    spoilt.iloc[row, 1] = cell
    with pytest.raises(bm.DataError) as error:
        read(csv(spoilt))
    assert f"{table.columns[1]!r} has {cell!r} in line {row % len(table) + 2}" in str(error.value)
    assert_same(read(csv(spoilt), exclude=[table.columns[1]]), table.drop(columns=table.columns[1]))


def test_a_column_that_is_mostly_below_detection_is_still_named(read):
    with pytest.raises(bm.DataError, match=r"'gold' has '<0\.01'"):
        read(csv(LAKE.assign(gold=["0.2"] + ["<0.01"] * 38)))


def test_a_mark_that_could_be_either_is_asked_about(read):
    text = "a;b\n1.234;12\n567;2.345\n"
    with pytest.raises(bm.DataError, match=r"'1\.234' in line 2.*--decimal"):
        read(text)
    assert read(text, decimal=",")["a"].tolist() == [1234, 567]
    assert read(text, decimal=".")["a"].tolist() == [1.234, 567]
    assert read(text + "1.000,5;3\n")["a"].tolist() == [1234, 567, 1000.5]


@both_tables
def test_numbered_column_names_are_asked_about(read, table):
    text = csv(table.set_axis(2001 + np.arange(table.shape[1]), axis=1))
    with pytest.raises(bm.DataError, match="--header"):
        read(text)
    np.testing.assert_array_equal(read(text, header=True), table)
    assert len(read(text, header=False)) == len(table) + 1


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("a,b,c\n", "a.csv", "only a header"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "a.csv", "Line 3 has 3 fields"),
        ("a,a\n1,2\n3,4\n", "a.csv", "More than one column"),
        ("id,a,b\nx,1,2\ny,3,4\nMean,2,3\n", "a.csv", "Line 4.*summarises"),
        ("a,b\n10%,90%\n0.2,80%\n", "a.csv", "percent sign"),
        ("x\n1,5\n2,5\n3,25\n", "a.csv", "decimal commas"),
        ('id,a,b\nx,1,2\n"y,3,4\nz,5,6\n"w,1,1\n', "a.csv", "stray quote"),
        ("id,a,b\nLOD,0.1,0.1\nx,1,2\ny,3,4\n", "a.csv", "'LOD'"),
        ("a,b\n1,2\n", "a.xlsx", "not a workbook"),
        ("a,b\n1,2\n", "a.parquet", "not Parquet"),
        (bytes(range(256)) * 20, "a.csv", "not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_explained(read, content, name, message):
    with pytest.raises(bm.DataError, match=message):
        read(content, name)


def test_an_empty_column_and_a_stray_null_do_no_harm(read):
    assert_same(read(csv(LAKE.assign(spare="", note="a\0b"))).select_dtypes("number"), LAKE)


def test_elements_are_names_and_a_first_row_with_gaps_is_a_row(read):
    assert list(read("Na,Nd\n1.5,2\n2.5,3\n")) == ["Na", "Nd"]
    assert read("1.5,,\n1.2,2,3\n4,5,7.5\n")["x0"].tolist() == [1.5, 1.2, 4]


def test_what_is_skipped_is_noted(read):
    assert "'My survey'" in read("My survey\n" + csv(LAKE)).attrs["notes"][0]
