"""Units, detection limits, qualifiers and codes, as laboratories write them."""

import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.data.checks import check_table
from bayesmix.data.units import size, split_name

FILES = Path(__file__).parent / "laboratory"
MODEL = bm.Mixture("dirichlet", 2)
OXIDES = ["SiO2", "Al2O3", "Fe2O3", "CaO"]


def sample(name, **options):
    return bm.read_table(FILES / f"{name}.csv", **options)


def checked(table, kind="compositional", **options):
    return check_table(bm.Observations(table, **options), kind)


@pytest.fixture(scope="module")
def mixed():
    return bm.fit(MODEL, sample("mixed_units"), random_seed=0)


def test_a_certificate_has_its_samples_its_units_and_its_limits():
    table = sample("certificate", columns=OXIDES)
    assert (table.index.name, table.index.tolist()) == ("Sample", [f"S{i:02}" for i in range(1, 25)])
    assert table.attrs["units"] == dict.fromkeys(OXIDES, "%")
    assert table.attrs["detection_limits"] == dict.fromkeys(OXIDES, 0.01)
    assert bm.fit(MODEL, table, random_seed=0).log_likelihood == pytest.approx(222.85, abs=0.01)


@pytest.mark.parametrize("label", ["LOD,,", ",LOD,", ",,MDL", "Detection limit,,", ",,Lower detection limit"])
@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_row_of_limits_serves_the_non_detects(read, label, place, transpose):
    rows = ["S1,a,rock,1.5,<LOD", "S2,b,rock,bdl,4.5", "S3,c,soil,2.5,7.25"]
    rows.insert(place, f"{label},0.1,0.2")
    cells = np.array([row.split(",") for row in ["id,site,type,Cu,Zn", *rows]])
    table = read("\n".join(map(",".join, cells.T if transpose else cells)), transpose=transpose)
    assert table[["Cu", "Zn"]].to_numpy().tolist() == [[1.5, "<0.2"], ["<0.1", 4.5], [2.5, 7.25]]


def test_each_non_detect_takes_the_limit_that_it_names(read):
    table = read("id;Cu;Zn\nLOD;0,1;1\nLOQ;0,3;3\nS1;<LOD;5\nS2;<LOQ;6\nS3;2,5;7\n")
    assert table["Cu"].tolist() == ["<0.1", "<0.3", 2.5]


@pytest.mark.parametrize(
    ("power", "names"),
    [
        (-2, ["Cu %", "Cu%", "Cu (wt%)", "Cu wt.%", "Cu_pct", "Cu [wt. %]", "% Cu", "Cu (g/100g)"]),
        (-6, ["Cu_ppm", "Cu.ppm.", "Cu (mg/kg)", "Cu_mg_kg", "Cu µg/g", "Cu (mg kg⁻¹)", "Cu g/t", "Cu, PPM"]),
        (-9, ["Cu-ppb", "Cu (ug/kg dw)", "Cu ng/g"]),
    ],
)
def test_units_in_names(power, names):
    found = [(stem, size(unit)) for stem, unit in map(split_name, names)]
    assert found == [("Cu", ("g by mass", power))] * len(names)


@pytest.mark.parametrize("name", ["Ca_Mg", "Ca/Mg", "clay fraction", "part_g", "%", "ppm"])
def test_names_with_no_unit(name):
    assert split_name(name) == (name, "")


def test_parts_are_brought_to_one_unit(mixed):
    converted = bm.fit(MODEL, sample("mixed_units_converted"), random_seed=0)
    np.testing.assert_array_equal(mixed.table.values, converted.table.values)
    assert mixed.log_likelihood == pytest.approx(converted.log_likelihood)
    assert mixed.table.scales == pytest.approx({"Cu": 1e-4, "Zn": 1e-4})
    assert re.search(r"'Cu' \(ppm\), 'Zn' \(ppm\).* to %", repr(mixed))
    pd.testing.assert_frame_equal(mixed.data, sample("mixed_units").astype(float))


def test_results_are_in_each_columns_own_unit(mixed):
    table = sample("mixed_units")
    means = table.groupby(mixed.labels).mean().T
    np.testing.assert_allclose(
        mixed.profiles().table["observed"].unstack(0).loc[means.index], means, rtol=0.15
    )
    simulated, centres = mixed.simulate(2000, random_seed=0), mixed.profiles().centres @ mixed.weights
    assert (abs(simulated.mean() - centres) < 5 * simulated.sem()).all()
    gappy = table.astype(object)
    gappy.loc["S01", "Cu"] = "<50"
    filled = mixed.impute(gappy)
    assert 5 < filled.loc["S01", "Cu"] < 50
    np.testing.assert_array_equal(filled[1:], table[1:])


def test_a_saved_fit_reads_new_rows_in_any_unit(mixed, tmp_path):
    mixed.save(tmp_path / "fit.nc")
    saved, table = bm.load(tmp_path / "fit.nc"), sample("mixed_units")
    other = (table * [1, 1, 1, 1e4, 1e-4, 1e3]).rename(
        columns={"CaO": "CaO_ppm", "Cu": "Cu %", "Zn": "Zn_ppb"}
    )
    other.attrs = {}
    expected = mixed.score_samples(table)
    for rows in (table, table.to_numpy(), other, bm.Observations(other), saved.table, saved.data):
        np.testing.assert_allclose(saved.score_samples(rows), expected)
    with pytest.raises(bm.DataError, match=r"'Zn' \(mg/L\) cannot be converted"):
        saved.predict(other.rename(columns={"Zn_ppb": "Zn (mg/L)"}))


def test_limits_are_converted_with_their_columns_in_memory_and_in_dask():
    table = (
        sample("mixed_units")
        .astype(float)
        .rename(columns=lambda name: name + ("_ppm" if len(name) == 2 else "%"))
    )
    table.attrs = {}
    table.iloc[0, 4] = 0
    for rows in (table, dd.from_pandas(table, 2)):
        fit = bm.fit(bm.Mixture("dirichlet", 1), bm.Observations(rows, detection_limits={"Cu_ppm": 20}))
        assert np.nanmax(fit.table.limits) == pytest.approx(0.002)
        assert np.nanmax(fit._rows_or(table).limits) == pytest.approx(0.002)


def test_continuous_columns_keep_their_units(mixed):
    for table in (bm.Observations(sample("mixed_units")), mixed.table):
        np.testing.assert_array_equal(check_table(table, "continuous").values, sample("mixed_units"))


def test_units_that_cannot_be_converted_are_named():
    table = sample("mixed_units")
    table.attrs["units"] |= {"Cu": "mg/L", "Zn": ""}
    with pytest.raises(bm.DataError, match=r"'Cu' \(mg/L\), 'Zn' \(no unit\)") as error:
        checked(table)
    assert error.value.options == {"exclude": ["Cu", "Zn"]}


def test_flags_and_negative_limits_are_non_detects():
    expected = sample("negative_limits_as_less_than")
    pd.testing.assert_frame_equal(sample("flag_column"), expected)
    pd.testing.assert_frame_equal(sample("negative_limits", negatives_are_limits=True), expected)
    assert bm.fit(MODEL, sample("flag_column"), random_seed=0).log_likelihood == pytest.approx(
        101.35, abs=0.01
    )


@pytest.mark.parametrize("kind", ["compositional", "continuous"])
def test_negative_limits_are_refused_by_name(kind):
    with pytest.raises(bm.DataError, match=r"-7 .*limit of 7") as error:
        checked(sample("negative_limits"), kind)
    assert error.value.options == {"negatives_are_limits": True}


@pytest.mark.parametrize(
    "text",
    [
        "id,Cu,q,Zn\nS1,5,<,1\nS2,3,,2.5\nS3,4,,3.5",
        "id,Cu,Zn,Zn Qual\nS1,5,1,U\nS2,3,2.5,J\nS3,4,3.5,",
        "id,flag,Cu,flag,Zn\nS1,,5,<,1\nS2,,3,,2.5\nS3,,4,=,3.5",
        "id,Cu,,Zn,\nS1,5,=,1,<\nS2,3,=,2.5,=\nS3,4,=,3.5,=",
    ],
)
def test_a_qualifier_finds_its_column(read, text):
    assert read(text)[["Cu", "Zn"]].to_numpy().tolist() == [[5, "<1"], [3, 2.5], [4, 3.5]]


def test_a_note_says_whose_non_detects_a_qualifier_marks(read):
    found = read("id,Cu,q,Zn\nS1,5,<,1\nS2,3,,2.5\nS3,4,,3.5")
    assert found.attrs["notes"] == ["'q' marks the non-detects of 'Zn'."]


def test_the_qualifier_of_an_absent_column_censors_no_other(read):
    assert read("id,Ni,As_flag\nS1,1,<\nS2,3,\nS3,4,")["Ni"].tolist() == [1, 3, 4]


def test_unclear_qualifiers_are_refused(read):
    with pytest.raises(bm.DataError, match="either of 'Cu', 'Zn'"):
        read("id,Cu,q,Zn\nS1,1,<,1\nS2,3,,2.5\nS3,4,,3.5")
    over = "id,Cu,Cu_flag,Zn\nS1,100,>,1\nS2,3,,2.5\nS3,4,,3.5"
    with pytest.raises(bm.DataError, match="over its range") as error:
        read(over)
    assert ("biases" in str(error.value), error.value.options) == (True, {})
    as_asked = read(over, missing=[">"])
    np.testing.assert_array_equal(as_asked["Cu"], [np.nan, 3, 4])
    assert "biased low" in as_asked.attrs["notes"][-1]


def test_a_code_is_refused_with_the_option_that_reads_it():
    with pytest.raises(bm.DataError, match="--missing -999") as error:
        checked(sample("code_999"), "continuous")
    table = sample("code_999", **error.value.options)
    np.testing.assert_array_equal(
        checked(table, "continuous").values, sample("code_999").replace(-999, np.nan)
    )
    with pytest.raises(bm.DataError, match="--missing -999"):
        sample("code_999", negatives_are_limits=True)
    with pytest.raises(bm.DataError, match="--missing -999"):
        bm.fit(bm.Mixture("gaussian", 1), table.dropna()).predict(sample("code_999"))


def test_a_code_among_its_neighbours_is_a_measurement():
    values = np.column_stack([np.linspace(-1100, 1200, 30), np.sqrt(np.arange(30))])
    values[[3, 7], 0] = -999, 999
    assert checked(values, "continuous").notes == ()


@pytest.mark.parametrize("kind", ["compositional", "continuous"])
def test_a_slipped_point_is_named(kind):
    with pytest.warns(bm.DataWarning, match="15037 in row 'S04', column 'Al2O3'"):
        checked(sample("slipped_point"), kind)


def test_a_refusal_names_all_its_columns(read):
    with pytest.raises(bm.DataError) as error:
        read("a,b\n1.5,2\nlost,3\n2.5,#DIV/0!\n3.5,4")
    assert error.value.options == {"missing": ["lost", "#DIV/0!"]}
    with pytest.raises(bm.DataError) as error:
        checked(sample("mixed_units").assign(id=range(24), site=[1, 2] * 12))
    assert error.value.options == {"exclude": ["id", "site"]}
