"""The files of sequencing pipelines, and other awkward ones, from `read_table` and from the commands."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesmix as bm

FILES = Path(__file__).parents[1] / "data" / "files"
COUNTS = pd.read_csv(FILES / "mothur.shared", sep="\t", index_col="Group").iloc[:, 2:]
CLADES = pd.read_csv(FILES / "ranks.txt", sep="\t", skiprows=1, index_col=0).T
PROFILE = """#mpa_vJan21_CHOCOPhlAnSGB_202103
#metaphlan reads.fastq --input_type fastq --unclassified_estimation
#SampleID\tgut7
#clade_name\tNCBI_tax_id\trelative_abundance\tadditional_species
UNCLASSIFIED\t-1\t20.0\t
k__B\t2\t80.0\t
k__B|s__X\t2|5\t50.125\t
k__B|s__Y\t2|6\t29.875\t
k__B|s__X|t__SGB1\t2|5|\t40.125\tk__B|s__Z,k__B|s__W
k__B|s__X|t__SGB2\t2|5|\t10.0\t
k__B|s__Y|t__SGB3\t2|6|\t29.875\t
"""
TAXONOMY = """#OTU ID\t1\t2\ttaxonomy
11\t1.0\t2.0\tk__B; p__F; g__
12\t3.0\t0.0\tk__B; p__F; g__L
13\t5.0\t7.0\tk__B; p__G; g__M
14\t1.0\t4.0\tUnassigned
"""


@pytest.fixture
def fitted(run):
    def saved(line):
        status, _, messages = run(f"fit {line} --out fit.nc")
        assert status == 0, messages
        return bm.load("fit.nc")

    shutil.copytree(FILES, ".", dirs_exist_ok=True)
    return saved


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("name", ["mothur.shared", "mothur_asv.shared", "biom_plain.tsv"])
def test_counts_have_a_row_for_each_sample(name, transpose):
    found = bm.read_table(FILES / name, transpose=transpose)
    np.testing.assert_array_equal(found, COUNTS)
    assert (list(found.index), found.attrs["kind"]) == (list(COUNTS.index), "counts")


@pytest.mark.parametrize("name", ["ranks.txt", "ranks_taxid.txt"])
@pytest.mark.parametrize(("rank", "last"), [(None, r"s__\w+$"), ("phylum", r"p__\w+$")])
def test_one_rank_of_clades_is_taken(name, rank, last):
    found = bm.read_table(FILES / name, taxon_rank=rank)
    pd.testing.assert_frame_equal(found, CLADES.filter(regex=last), check_names=False)


@pytest.mark.parametrize(
    ("line", "log_likelihood"),
    [
        ("mothur.shared", -468.31),
        ("mothur_asv.shared --kind counts", -468.31),
        ("biom_plain.tsv", -468.31),
        ("biom_plain.tsv --transpose --kind counts", -468.31),
        ("ranks.txt", 270.77),
        ("ranks_taxid.txt --family dirichlet", 270.77),
        ("blank_zeros.tsv --transpose --kind counts --blanks-are-zeros", -475.51),
    ],
)
def test_the_commands_fit_and_predict(run, fitted, line, log_likelihood):
    fit = fitted(f"{line} -k 2")
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=0.01)
    reading = line.replace("--kind counts", "").replace("--family dirichlet", "")
    assert run(f"predict fit.nc {reading} --out new.csv")[0] == 0
    clusters = pd.read_csv("new.csv")["cluster"]
    assert clusters.tolist() == [clusters[0]] * 12 + [1 - clusters[0]] * 12


def test_select_takes_the_kind_from_the_format():
    table = bm.read_table(FILES / "mothur.shared")
    assert bm.select(table, None, [1], random_seed=0).best.model.family.kind == "counts"


def test_a_taxon_that_a_new_file_does_not_list_is_zero(run, fitted):
    fit = fitted("biom_plain.tsv -k 2")
    Path("fewer.tsv").write_text("\n".join(Path("biom_plain.tsv").read_text().splitlines()[:-1]))
    status, _, messages = run("predict fit.nc fewer.tsv --out new.csv")
    assert (status, "does not list 'asv5'" in messages) == (0, True)
    expected = fit.predict(bm.read_table("biom_plain.tsv").assign(asv5=0))
    np.testing.assert_array_equal(pd.read_csv("new.csv")["cluster"], expected)


def test_a_taxonomy_names_the_taxa_and_adds_them_up(read):
    found = read(TAXONOMY)
    assert list(found) == ["11 p__F", "12 g__L", "13 g__M", "14 Unassigned"]
    assert found.index.tolist() == [1, 2]
    phyla = read(TAXONOMY, taxon_rank="phylum").to_dict("list")
    assert phyla == {"k__B;p__F": [4, 2], "k__B;p__G": [5, 7], "Unassigned": [1, 4]}
    with pytest.raises(bm.DataError, match="only 'kingdom', 'phylum', 'genus'"):
        read(TAXONOMY, taxon_rank="species")


def test_a_collapsed_table_of_shares(read):
    text = "# Constructed from biom file\n#OTU ID\ta\tb\nd__B;p__F;__\t0.25\t0.5\nd__B;p__F;c__C\t0.75\t0.5\n"
    assert (list(read(text)), read(text).attrs["kind"]) == (
        ["d__B;p__F;__", "d__B;p__F;c__C"],
        "compositional",
    )
    assert read(text, taxon_rank="p").to_dict("list") == {"d__B;p__F": [1, 1]}


@pytest.mark.parametrize("again", ["", "label\tGroup\tnumOtus\tA\tB\n"])
def test_one_of_several_labels_is_taken(read, again):
    text = "label\tGroup\tnumOtus\tA\tB\tC\nunique\tx\t3\t1\t2\t3\t\nunique\ty\t3\t4\t5\t6\t\n"
    text += f"{again}0.03\tx\t2\t3\t3\t\n0.03\ty\t2\t9\t6\t\n"
    assert read(text).to_dict("list") == {"A": [1, 4], "B": [2, 5], "C": [3, 6]}
    assert read(text, taxon_rank="0.03").to_dict("list") == {"A": [3, 9], "B": [3, 6]}


def test_a_profile_of_one_sample(read):
    assert read(PROFILE).loc["gut7"].tolist() == [20, 40.125, 10, 29.875]
    species = read(PROFILE, taxon_rank="species").loc["gut7"].to_dict()
    assert species == {"UNCLASSIFIED": 20, "k__B|s__X": 50.125, "k__B|s__Y": 29.875}


@pytest.mark.parametrize(
    ("header", "sample"),
    [("ID\tgut\n#SampleID\tMetaphlan2_Analysis\n", "gut"), ("#SampleID\tMetaphlan2_Analysis\n", "table")],
)
def test_an_undivided_clade_keeps_its_share(read, header, sample):
    found = read(header + "k__B\t100.0\nk__B|s__X\t70.0\nk__B|s__X|t__G\t70.0\nk__B|s__unclassified\t30.0\n")
    assert found.loc[sample].to_dict() == {"k__B|s__X|t__G": 70, "k__B|s__unclassified": 30}
    assert found.attrs["kind"] == "compositional"


def test_a_rank_is_refused_where_there_is_none(read):
    with pytest.raises(bm.DataError, match="Leave out --taxon-rank"):
        read("a,b\n1,2\n3,4\n", taxon_rank="genus")


def lineages(n_taxa, separator):
    names = "k__Bacteria;p__Firmicutes;c__Clostridia;o__Clostridiales;f__Lachnospiraceae;g__Blautia;s__sp"
    counts = np.random.default_rng(0).poisson(20, (8, n_taxa))
    columns = [names.replace(";", separator) + str(j) for j in range(n_taxa)]
    return pd.DataFrame(counts, [f"S{i}" for i in range(8)], columns)


@pytest.mark.parametrize(("corner", "separator"), [("#OTU ID", "; "), ("clade_name", "|"), ("Group", ";")])
def test_two_thousand_lineages(read, corner, separator):
    table = lineages(2000, separator)
    saved = table.T.rename_axis(corner).reset_index()
    if corner == "Group":
        saved = pd.concat(
            [pd.DataFrame({"label": 1, "Group": table.index, "numOtus": 2000}, table.index), table], axis=1
        )
    pd.testing.assert_frame_equal(read(saved.to_csv(sep="\t", index=False)), table)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_long_header_of_lineages(fitted, delimiter):
    table = lineages(620, ";")
    table.to_csv("wide.txt", sep=delimiter)
    pd.testing.assert_frame_equal(bm.read_table("wide.txt"), table)
    np.testing.assert_array_equal(fitted("wide.txt -k 1 --kind counts").table.values, table)


def test_blanks_are_zeros_only_when_the_user_says_so():
    filled = bm.read_table(FILES / "blank_zeros_filled.tsv", transpose=True)
    found = bm.read_table(FILES / "blank_zeros.tsv", transpose=True, blanks_are_zeros=True)
    pd.testing.assert_frame_equal(found, filled)
    gaps = bm.read_table(FILES / "blank_zeros.tsv", transpose=True)
    assert gaps["taxon6"].isna().sum() == 23
    with pytest.raises(bm.DataError) as error:
        bm.fit(bm.Mixture("dirichlet_multinomial", 1), gaps)
    assert error.value.options == {"blanks_are_zeros": True}


def test_one_column_keeps_its_missing_rows(fitted, read):
    expected = pd.read_csv("one_column.csv")
    assert (len(expected), expected["x"].isna().sum()) == (120, 12)
    pd.testing.assert_frame_equal(bm.read_table("one_column.csv"), expected)
    pd.testing.assert_frame_equal(read(Path("one_column.csv").read_text().replace('""', "")), expected)
    np.testing.assert_array_equal(fitted("one_column.csv -k 2 --kind continuous").table.values, expected)


def test_a_zip_made_on_a_mac(fitted):
    with zipfile.ZipFile("counts.zip", "w") as archive:
        archive.write("mothur.shared")
        archive.writestr("__MACOSX/._mothur.shared", b"\0\5\26\7")
    np.testing.assert_array_equal(bm.read_table("counts.zip"), COUNTS)
    np.testing.assert_array_equal(fitted("counts.zip -k 1").table.values, COUNTS)


def test_formulas_with_no_stored_value_are_named(run):
    book = openpyxl.Workbook()
    for row in [
        ["a", "b", "c"],
        [1, 2, "=A2*B2"],
        [3, "=A3+1", "=A3*B3"],
        [5, 1, "=A4*B4"],
        [2, 7, "=A5*B5"],
    ]:
        book.active.append(row)
    book.save("book.xlsx")
    with pytest.raises(bm.DataError, match=r"'c' has '#FORMULA_NOT_CALCULATED!' in cell C2, and 3 more"):
        bm.read_table("book.xlsx", exclude=["b"])
    assert "in cell B3" in run("fit book.xlsx -k 1 --kind continuous")[0]


@pytest.mark.parametrize("name", ["mothur.shared", "biom_plain.tsv", "ranks_taxid.txt"])
def test_a_spreadsheet_may_reorder_the_columns(read, name):
    lines = [line.split("\t")[::-1] for line in (FILES / name).read_text().splitlines()]
    found, expected = read("\n".join(map(";".join, lines))), bm.read_table(FILES / name)
    pd.testing.assert_frame_equal(found, expected, check_like=True)


def test_a_row_of_totals_is_no_taxon_and_a_damaged_label_loses_no_sample(read):
    assert read(TAXONOMY + "Total\t10\t13\t\n").shape == (2, 4)
    np.testing.assert_array_equal(read((FILES / "mothur.shared").read_text().replace("0.03", "", 1)), COUNTS)
