"""Formats are known by their whole signatures, and a rank is taken only where it is certain."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

RNG = np.random.default_rng(0)
SAMPLES = [f"S{i}" for i in range(1, 9)]
READS = pd.DataFrame(RNG.poisson(RNG.uniform(5, 90, (6, 1)), (6, 8)), [f"ASV_{j}" for j in range(6)], SAMPLES)
SHARES = (100 * READS / READS.sum()).round(5)
PHYLA = ["Bacillota", "Bacillota", "Bacillota", "Bacillota", "Bacteroidota", "Bacteroidota"]
GENERA = ["Blautia", "Blautia", "Dorea", "Dorea", "Alistipes", "Rikenella"]


@pytest.fixture
def both(run):
    """Read a file's text by `read_table` and by the command, and give the table on which they agree."""

    def table_of(text, **options):
        Path("taxa.tsv").write_text(text)
        found = bm.read_table("taxa.tsv", **options)
        flags = (
            f"--{name.replace('_', '-')} {'' if value is True else value}" for name, value in options.items()
        )
        kind = "compositional" if np.allclose(found.sum(axis=1), 100) else "continuous"
        kind = "counts" if (found.dtypes == "int64").all() else kind
        status, _, _ = run(f"fit taxa.tsv {' '.join(flags)} --kind {kind} -k 1 --out fit.nc")
        assert not status, status
        pd.testing.assert_frame_equal(
            bm.load("fit.nc").data, found, check_dtype=False, check_index_type=False
        )
        return found

    return table_of


def tsv(table, corner):
    return table.to_csv(sep="\t", index_label=corner)


def all_ranks(separator):
    lineages = [
        f"d__Bacteria;p__{p};c__C;o__O;f__;g__{g};s__{g} sp{j}" for j, (p, g) in enumerate(zip(PHYLA, GENERA))
    ]
    steps = [lineage.split(";") for lineage in lineages]
    ranks = [
        SHARES.groupby([separator.join(s[:end]) for s in steps], sort=False).sum() for end in range(1, 8)
    ]
    return pd.concat(ranks).round(5)


@pytest.mark.parametrize(("corner", "options"), [("clade_name", {}), ("taxon", {"transpose": True})])
@pytest.mark.parametrize("separator", [";", "|"])
def test_one_of_gtdbs_ranks_is_taken(both, separator, corner, options):
    text = "#mpa_vJun23_CHOCOPhlAnSGB_202403\n" + tsv(all_ranks(separator), corner)
    np.testing.assert_allclose(both(text, **options), SHARES.T)
    for rank, groups in [("genus", GENERA), ("phylum", PHYLA)]:
        expected = SHARES.groupby(groups, sort=False).sum().T
        np.testing.assert_allclose(both(text, taxon_rank=rank, **options), expected)


def with_taxonomy(pattern):
    taxonomy = [pattern.format(p=p, g=g) for p, g in zip(PHYLA, GENERA)]
    return tsv(READS.assign(taxonomy=taxonomy), "#OTU ID")


@pytest.mark.parametrize(
    "pattern",
    [
        "Bacteria;{p};Class;Oscillospirales;Lachnospiraceae;{g}",
        "Root;Bacteria;{p};Class;Order;Family;{g};",
        "Root(100);Bacteria(100);{p}(99);Class(99);Order(90);Family(90);{g}(80);",
        "Root; k__Bacteria; p__{p}; c__; o__; f__; g__{g}",
        "d__Bacteria;k__Bacillati;p__{p};c__C;o__O;f__F;g__{g};s__",
        "D_0__Bacteria;D_1__{p};D_2__C;D_3__O;D_4__F;D_5__{g}",
        "d:Bacteria,p:{p},c:C,g:{g}",
    ],
)
@pytest.mark.parametrize(("rank", "groups"), [("phylum", PHYLA), ("genus", GENERA)])
def test_taxa_are_added_up_at_the_rank_that_was_asked_for(both, pattern, rank, groups):
    found, expected = both(with_taxonomy(pattern), taxon_rank=rank), READS.groupby(groups, sort=False).sum().T
    np.testing.assert_array_equal(found, expected)
    assert all(name.endswith(group) for name, group in zip(found, expected))


def test_a_domain_is_not_a_kingdom_where_there_are_both(read):
    text = with_taxonomy("d__Bacteria;k__{p};p__P;g__{g}")
    assert (read(text, taxon_rank="domain").shape, read(text, taxon_rank="kingdom").shape) == ((8, 1), (8, 2))


@pytest.mark.parametrize(
    ("pattern", "place"),
    [
        ("Eukaryota;TSAR;Alveolata;{p};Class;Order;Family;{g};Species", 8),
        ("Eukaryota;TSAR;{p};Class;Order;Family;{g}", 7),
        ("Bacteria;{p};Class;Subclass;Actinomycetales;Family;{g}", 7),
        ("k:Eukaryota,d:TSAR,p:{p},g:{g}", 4),
    ],
)
def test_a_rank_that_is_not_certain_is_refused_and_can_be_given_by_its_place(run, both, pattern, place):
    found = both(with_taxonomy(pattern), taxon_rank=place)
    np.testing.assert_array_equal(found, READS.groupby(GENERA, sort=False).sum().T)
    with pytest.raises(bm.DataError, match="do not show which of their names is the genus"):
        bm.read_table("taxa.tsv", taxon_rank="genus")
    assert "command works" not in run("fit taxa.tsv --taxon-rank genus -k 1")[0]


@pytest.mark.parametrize(("corner", "options"), [("#OTU ID", {}), ("", {"transpose": True})])
def test_ranks_in_columns_go_by_their_headers(both, corner, options):
    text = tsv(READS.assign(Genus=GENERA, Supergroup="TSAR", Division=PHYLA), corner)
    expected = READS.groupby(PHYLA, sort=False).sum().T
    np.testing.assert_array_equal(both(text, taxon_rank="division", **options), expected)


@pytest.mark.parametrize(
    "header", ["ID\t{}\n#SampleID" + "\tMetaphlan2_Analysis" * 8, "#SampleID\t{}", "ID\t{}"]
)
def test_metaphlans_bare_species(both, header):
    rows = SHARES.rename(index=lambda name: f"s__Blautia_{name}").to_csv(sep="\t", header=False)
    found = both(header.format("\t".join(SAMPLES)) + "\n" + rows)
    assert (list(found.index), found.attrs["kind"]) == (SAMPLES, "compositional")
    np.testing.assert_array_equal(found, SHARES.T)


@pytest.mark.parametrize("label", ["0.03", "ASV"])
def test_a_shared_file_with_no_header(both, label):
    found = both(
        "".join(f"{label}\t{name}\t6\t" + "\t".join(map(str, READS[name])) + "\t\n" for name in SAMPLES)
    )
    assert (list(found.index), found.attrs["kind"]) == (SAMPLES, "counts")
    np.testing.assert_array_equal(found, READS.T)


@pytest.mark.parametrize(
    ("corner", "options"), [("#OTU ID", {}), ("OTU_ID", {}), ("ASV", {"transpose": True})]
)
def test_bookkeeping_is_no_sample(both, corner, options):
    table = READS.assign(length=250 + np.arange(6), taxonomy="k__B;p__F", bootstrap=95)
    found = both(tsv(table[["length", "taxonomy", *SAMPLES, "bootstrap"]], corner), **options)
    assert list(found.index) == SAMPLES
    np.testing.assert_array_equal(found, READS.T)


@pytest.mark.parametrize("corner", ["clade_name", "OTU_ID"])
@pytest.mark.parametrize("names", ["OTU_{}", "clade {}", "s__Blautia_{}"])
def test_one_header_does_not_make_a_format(both, corner, names):
    traits = pd.DataFrame(np.random.default_rng(1).normal([4, 50, 2], [1, 5, 0.2], (30, 3)).round(2))
    traits = traits.set_axis(["size", "gc", "growth"], axis=1).rename(index=names.format).rename_axis(corner)
    pd.testing.assert_frame_equal(both(tsv(traits, corner)), traits)


@pytest.mark.parametrize("corner", ["clade_name", "OTU_ID"])
def test_counts_under_such_a_header_stand_as_they_are(read, corner):
    table = READS.T.set_axis(list("abcdef"), axis=1).rename_axis(corner)
    pd.testing.assert_frame_equal(read(tsv(table, corner)), table)


@pytest.mark.parametrize("table", [READS, SHARES, READS * 1.37], ids=["reads", "shares", "normalised"])
@pytest.mark.parametrize(
    "names",
    [
        [f"Otu{j:04}" for j in range(6)],
        [f"{j:x}" * 32 for j in range(10, 16)],
        [f"g__{genus}{j}" for j, genus in enumerate(GENERA)],
        [f"Bacteria;{phylum};{j}" for j, phylum in enumerate(PHYLA)],
        ["Escherichia coli", "Dorea longicatena", "Blautia sp.", "Prevotella copri", "Alnus", "Other"],
    ],
    ids=lambda names: names[0][:8],
)
def test_rows_that_are_named_as_taxa_get_a_question(read, table, names):
    text = tsv(table.set_axis(names), "name")
    with pytest.raises(bm.DataError, match="named as taxa") as error:
        read(text)
    np.testing.assert_allclose(read(text, **error.value.options), table.T)
    np.testing.assert_allclose(read(text, transpose=False), table)


BRACKEN = "name\ttaxonomy_id\ttaxonomy_lvl\t"


def test_brackens_file_of_one_sample(read):
    text = BRACKEN + "kraken_assigned_reads\tadded_reads\tnew_est_reads\tfraction_total_reads\n"
    found = read(text + "Dorea\t1\tG\t10\t5\t15\t0.6\nDorea\t2\tG\t8\t2\t10\t0.4\n", "gut.bracken")
    assert found.loc["gut"].to_dict() == {"Dorea 1": 15, "Dorea 2": 10}


def test_brackens_ranks_are_not_mixed(read):
    text = BRACKEN + "a_num\ta_frac\tb_num\tb_frac\nP\t1\tP\t9\t1.0\t7\t1.0\nX\t2\tG\t6\t0.67\t3\t0.43\n"
    text += "Y\t3\tG\t3\t0.33\t4\t0.57\n"
    with pytest.raises(bm.DataError, match="'phylum', 'genus'"):
        read(text)
    assert read(text, taxon_rank="genus").to_dict("index") == {"a": {"X": 6, "Y": 3}, "b": {"X": 3, "Y": 4}}


def test_brackens_table_without_its_ids_or_with_its_headers_retyped(read):
    path = Path(__file__).parents[1] / "data" / "studies" / "reads_and_shares.tsv"
    table, expected = pd.read_csv(path, sep="\t"), bm.read_table(path)
    for changed in (
        table.filter(regex="^name|bracken"),
        table.rename(columns=lambda n: n.replace("_", " ").title()),
    ):
        pd.testing.assert_frame_equal(read(changed.to_csv(index=False)), expected)


@pytest.mark.parametrize("retyped", ["0.030", "", "n/a"])
def test_a_retyped_label_does_not_hide_a_shared_file_with_no_header(read, retyped):
    text = "".join(f"0.03\t{name}\t6\t" + "\t".join(map(str, READS[name])) + "\n" for name in SAMPLES)
    np.testing.assert_array_equal(read(text.replace("0.03", retyped, 1)), READS.T)


def test_a_table_that_was_exported_by_rank_keeps_its_other_columns(read):
    table = READS.T.set_axis([f"k__B;p__{p};g__{j}" for j, p in enumerate(PHYLA)], axis=1).assign(dosage=7.5)
    found = read(tsv(table, "index"), taxon_rank="phylum")
    assert list(found) == ["k__B;p__Bacillota", "k__B;p__Bacteroidota", "dosage"]


def test_the_names_of_a_table_to_be_turned_may_stand_last(read):
    found = read(READS.assign(taxon=list("abcdef")).to_csv(index=False), transpose=True)
    pd.testing.assert_frame_equal(found, READS.T.set_axis(list("abcdef"), axis=1), check_names=False)
