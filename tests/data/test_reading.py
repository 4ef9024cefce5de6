"""Files as people save them must give the clean file's numbers, or a message that names the cause."""

import re
from decimal import Decimal

import numpy as np
import openpyxl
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
    "units row": lambda t: lines(t, lambda rows: [rows[0], ",".join(["(g/g)"] * t.shape[1]), *rows[1:]]),
    "dashes for units": lambda t: lines(t, lambda rows: [rows[0], ",".join("-" * t.shape[1]), *rows[1:]]),
    "repeated header": lambda t: lines(t, lambda rows: rows[:9] + rows[:1] + rows[9:]),
    "blank rows": lambda t: lines(t, lambda rows: [*rows[:5], "", "  ", ",,", *rows[5:], ",,"]),
    "stray spaces": lambda t: csv(t).replace(",", " , "),
    "trailing delimiter": lambda t: lines(t, lambda rows: [f"{row}," for row in rows]),
    "unnamed first column": lambda t: csv(t.set_axis(t.index + 1), index=True),
    "short header": lambda t: csv(sample_names(t), index=True, index_label=False),
    "row names": lambda t: csv(sample_names(t), index=True, index_label="sample"),
    "padded identifiers": lambda t: csv(
        t.set_axis([f"{i:03}" for i in t.index]), index=True, index_label="code"
    ),
    "row of totals": lambda t: csv(pd.concat([sample_names(t), t.sum().to_frame("Total").T]), index=True),
}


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
        ("cp1252", ["Cu µg/g", "Größe", "°C"]),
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
@pytest.mark.parametrize("cell", [">10000", "inf", "-", "#DIV/0!", "0.3 mg", "about 3", "未检出"])
def test_a_word_among_numbers_is_named(read, table, row, cell):
    spoilt = table.astype(object)
    spoilt.iloc[row, 1] = cell
    with pytest.raises(bm.DataError) as error:
        read(csv(spoilt))
    assert f"{table.columns[1]!r} has {cell!r} in line {row % len(table) + 2}" in str(error.value)
    assert_same(read(csv(spoilt), exclude=[table.columns[1]]), table.drop(columns=table.columns[1]))
    gaps = read(csv(spoilt), missing=[cell]).isna().to_numpy()
    assert np.argwhere(gaps).tolist() == [[row % len(table), 1]]


@pytest.mark.parametrize(
    ("cell", "normal"),
    [
        *((cell, "<0.5") for cell in ("<0,5", "< 0,5", "≤0,5", "<=0,50", "<50%")),
        *((cell, "<LOD") for cell in ("bdl", "BDL", "b.d.l.", "<LOD", "< DL", "<LOQ", "<MDL")),
        *((cell, "n.d.") for cell in ("n.d.", "nd", "ND", "N.D.")),
    ],
)
def test_non_detects_are_written_one_way(read, cell, normal):
    number = "150%" if "%" in cell else "1,5"
    found = read(f"a;b\n{cell};1\n{number};2\n;3\nNA;4\n")
    pd.testing.assert_series_equal(
        found["a"], pd.Series([normal, 1.5, np.nan, np.nan], dtype=object, name="a")
    )


def test_a_first_sample_of_non_detects_is_a_sample(read):
    found = read(",Cu,Zn,Pb\ns1,<0.1,<0.2,<0.5\ns2,1.5,2.5,<0.5\ns3,2,3,<0.5\n")
    assert found.loc["s1"].to_dict() == {"Cu": "<0.1", "Zn": "<0.2", "Pb": "<0.5"}


def test_a_code_for_missing_is_matched_as_a_number(read):
    assert read("a,b\n-999.0,1\n2.5,3\n", missing=["-999"])["a"].isna().tolist() == [True, False]


@pytest.mark.parametrize("others", ["fine", ""])
def test_a_note_does_not_change_the_decimal_mark(read, others):
    found = read(f'a,b,note\n5.831,1.250,"1,2"\n6.002,2.125,{others}\n7.113,3.500,{others}\n')
    assert found["a"].tolist() == [5.831, 6.002, 7.113]


def test_only_the_chosen_columns_settle_the_decimal_mark(read):
    text = "a;b\n5.831;1,2\n6.002;3,5\n"
    found = read(text)
    assert found["a"].tolist() == [5831, 6002]
    assert re.search(r"'5\.831' in line 2.* 1 more.*thousands", found.attrs["notes"][0])
    with pytest.raises(bm.DataError, match="--decimal"):
        read(text, columns=["a"])


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "gbk"])
def test_another_encoding_is_named_in_a_note_and_can_be_given(read, encoding):
    name = {"cp1250": "Żółć", "cp1251": "Медь", "gbk": "砂粒"}[encoding]
    content = f"{name},b\n1,2\n3,4\n".encode(encoding)
    assert re.search(r"Windows-1252.*--encoding", read(content).attrs["notes"][0])
    assert list(read(content, encoding=encoding)) == [name, "b"]


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zip"])
def test_compressed_files(tmp_path, extension):
    LAKE.to_csv(tmp_path / f"lake.csv.{extension}", index=False)
    assert_same(bm.read_table(tmp_path / f"lake.csv.{extension}"), LAKE)


def test_parquet_keeps_its_types(tmp_path):
    table = pd.DataFrame(
        {"a": [Decimal("1.50"), Decimal("2.25")], "code": ["5.831", "1,2"], "tags": [[1, 2], []], "n": [1, 2]}
    )
    table.to_parquet(tmp_path / "table.parquet")
    found = bm.read_table(tmp_path / "table.parquet")
    assert_same(found.drop(columns="tags"), table.drop(columns="tags").astype({"a": float}))
    assert found["tags"].map(list).tolist() == [[1, 2], []]


@pytest.fixture
def workbook(tmp_path):
    def saved(rows, merged=()):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        hidden = book.create_sheet("Workings")
        hidden.sheet_state = "hidden"
        for row in range(5):
            hidden.append([row, row])
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return saved


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], [3, 5], [4, 1], ["#DIV/0!"] * 2], "'a' has '#DIV/0!' in cell A5"),
        ([[1, "#REF!"], [3, "#REF!"], [4, "#REF!"]], "'b' has '#REF!' in cell B2, and 2 more"),
    ],
)
def test_error_cells_are_named(workbook, rows, message):
    with pytest.raises(bm.DataError, match=message):
        bm.read_table(workbook([["a", "b"], *rows]))


def test_merged_labels_and_headers(workbook):
    rows = [["habitat", "Grain", None, "pH"], [None, "sand", "silt"], ["bog", 1.125, 2, 7], [None, 3, 4, 6]]
    found = bm.read_table(workbook([*rows, ["fen", 5, 1, 8]], ["A1:A2", "B1:C1", "D1:D2", "A3:A4"]))
    assert list(found) == ["habitat", "sand", "silt", "pH"]
    assert found["habitat"].tolist() == ["bog", "bog", "fen"]
    assert found["sand"].tolist() == [1.125, 3, 5]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("habitat,Grain,,,pH\n,sand,silt,clay,", ["habitat", "sand", "silt", "clay", "pH"]),
        ("habitat,Grain,,depth,pH\n,sand,silt,,", ["habitat", "sand", "silt", "depth", "pH"]),
        ("habitat,Cu,,Zn,\n,low,high,low,high", ["habitat", "Cu low", "Cu high", "Zn low", "Zn high"]),
        ("habitat,a,b,c,d\n,%,mg,g,m", ["habitat", "a", "b", "c", "d"]),
        ("Lab,ALS,Job,12,Page\nhabitat,a,b,c,d", ["habitat", "a", "b", "c", "d"]),
        ("habitat,2 mm,1 mm,63 µm,2 µm", ["habitat", "2 mm", "1 mm", "63 µm", "2 µm"]),
        ("Survey,,,,\nhabitat,a,b,c,d", ["habitat", "a", "b", "c", "d"]),
    ],
)
def test_headers_of_two_rows(read, header, names):
    found = read(header + "\nbog,1.5,2,3,7\nbog,2.5,1,4,6\nfen,3,5,1,8\n")
    assert (list(found), len(found)) == (names, 3)


@pytest.mark.parametrize("header", ["sample,2,0.5,0.063", "sample,<2,2-63,>63", "sample,pH,2019,2020"])
def test_a_header_of_sizes_or_years_is_asked_about(read, header):
    text = header + "\nS1,50.5,30.5,19\nS2,20.5,70,9.5\nS3,60,30.5,9.5\n"
    with pytest.raises(bm.DataError, match="--header"):
        read(text)
    assert list(read(text, header=True)) == header.split(",")[1:]


def test_row_names_and_codes_stay_as_typed(read):
    found = read(",code,barcode,a\n1.1,007,123456789012345678,1\n1.10,007,123456789012345679,2\n")
    assert found.index.tolist() == ["1.1", "1.10"]
    assert found.iloc[1].tolist() == ["007", "123456789012345679", 2]


def test_samples_with_nothing_measured_stay_without_a_note(read):
    found = read("id,a,b\ns1,,\ns2,1,2\ns3,4,1\ns4,,\n")
    assert (found.index.tolist(), found.attrs["notes"]) == (["s1", "s2", "s3", "s4"], [])


def test_a_short_line_is_named(read):
    found = read("a,b,c\n1,2,3\n4,5\n6,7,9\n")
    np.testing.assert_array_equal(found.iloc[1], [4, 5, np.nan])
    assert re.search(r"few fields.*line 3", found.attrs["notes"][0])


@pytest.mark.parametrize(
    ("limit", "message"), [("reading.delimited.MAX_BYTES", "1 GB"), ("data.page.MAX_CELLS", "50 cells")]
)
def test_a_file_past_a_limit_is_refused(read, monkeypatch, limit, message):
    monkeypatch.setattr(f"bayesmix.{limit}", 50)
    with pytest.raises(bm.DataError, match=f"{message}.*Parquet"):
        read(csv(LAKE))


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
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "a.csv", "expected 2 fields in line 3"),
        ("a,a\n1,2\n3,4\n", "a.csv", "More than one column"),
        ("id,a,b\nx,1,2\nMean,1,2\ny,3,4\nz,5,1\n", "a.csv", "line 3.*summary.*--columns"),
        ("a,b\n10%,90%\n0.2,80%\n", "a.csv", "percent sign"),
        ("x\n1,5\n2,5\n3,25\n", "a.csv", "decimal commas"),
        ('id,a,b\nx,1,2\n"y,3,4\nz,5,6\n"w,1,1\n', "a.csv", "stray quote"),
        ("a,b,c\n1,5,2,5,3,1\n2,5,1,5,4,2\n3,1,2,2,1,1\n", "a.csv", "expected 3 fields in line 2"),
        ("a,b\n1,2\n", "a.csv.gz", "cannot be opened"),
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


@pytest.mark.parametrize(
    "last", ["S0,2.125,3", "S0,<0.5,3", "S0,,3", "S0,1.5,007", " S0 ,1e3,+3", "S0,nan,3"]
)
def test_a_long_file_is_read_as_a_short_one_is(read, monkeypatch, last):
    text = "name,a,b\n" + "".join(f"S{i},{i**2 / 8},{i % 7}\n" for i in range(1, 200)) + last
    short = read(text)
    monkeypatch.setattr("bayesmix.reading.clean.MOST_ROWS", 150)
    pd.testing.assert_frame_equal(read(text), short)
