"""Long tables are pivoted with their units and qualifiers, and are asked about without the option."""

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from benchmarks.common import DATA

LONG = ("sample", "analyte", "value")
WIDE = pd.DataFrame(
    np.random.default_rng(0).lognormal([1, 3, 5], 0.3, (12, 3)).round(2), columns=["Cu", "Ni", "Zn"]
)
WIDE = WIDE.rename(index=lambda i: f"W{20 - i}").rename_axis("sample")
LINES = WIDE.rename_axis(columns="analyte").stack().rename("value").reset_index()


def csv(table):
    return table.to_csv(index=False)


def test_the_order_of_the_lines_does_not_matter_and_absent_ones_are_missing(read):
    lines = LINES.sample(frac=0.9, random_state=0)
    expected = lines.pivot(index="sample", columns="analyte", values="value")
    found = read(csv(lines), long=LONG)
    pd.testing.assert_frame_equal(found, expected, check_like=True, check_names=False)
    assert list(found.index) == list(lines["sample"].unique())


@pytest.mark.parametrize("sample", [["site", "date"], "site+date"])
def test_several_columns_may_name_a_sample(read, sample):
    lines = LINES.assign(site=np.repeat(list("ABC"), 12), date=np.tile(np.repeat(["May", "June"] * 2, 3), 3))
    lines["date"] += np.tile(np.repeat([" 2020", " 2021"], 6), 3)
    text = csv(lines.drop(columns="sample"))
    found = read(text, long=(sample, "analyte", "value"))
    assert (found.index[1], found.to_numpy().tolist()) == ("A June 2020", WIDE.to_numpy().tolist())
    with pytest.raises(bm.DataError) as error:
        read(text)
    assert error.value.options == {"long": ["site+date", "analyte", "value"]}


def test_repeats_are_refused_by_name_unless_their_analyte_is_left_out(read):
    lines = LINES.assign(fraction="total")
    text = csv(pd.concat([lines, lines[4:5].assign(fraction="dissolved", value=1.5)]))
    with pytest.raises(bm.DataError, match=r"'W19' has 'Ni' more than once, in lines 6 and 38.*'fraction'"):
        read(text, long=LONG)
    pd.testing.assert_frame_equal(read(text, long=LONG, exclude=["Ni"]), WIDE[["Cu", "Zn"]])
    pd.testing.assert_frame_equal(read(text, long=LONG, exclude_rows=["fraction!=total"]), WIDE)
    assert read(text, long=("sample", "analyte+fraction", "value")).loc["W19", "Ni dissolved"] == 1.5


def test_units_come_along_and_are_converted_within_an_analyte(read):
    lines = LINES.assign(unit=np.where(LINES["analyte"] == "Zn", "ug/L", "mg/L"))
    lines.loc[3, ["value", "unit"]] = round(1000 * lines["value"][3]), "µg/l"
    found = read(csv(lines), long=LONG)
    pd.testing.assert_frame_equal(found, WIDE, check_exact=True)
    assert found.attrs["units"] == {"Cu": "mg/L", "Ni": "mg/L", "Zn": "ug/L"}
    lines.loc[3, "unit"] = "mg/kg"
    with pytest.raises(bm.DataError, match="'Cu' is given in 'mg/L', 'mg/kg'"):
        read(csv(lines), long=LONG)


def test_spaces_and_the_two_ways_to_write_an_accent_make_no_new_name(read):
    names = LINES["analyte"].replace("Cu", "cuivr\u00e9")
    names[[0, 1]] = "cuivre\u0301", " Ni "
    np.testing.assert_array_equal(read(csv(LINES.assign(analyte=names)), long=LONG), WIDE)


def test_a_rocks_unit_is_not_a_values(read):
    text = csv(LINES.assign(Unit=np.repeat(["Upper", "Lower"], 18)))
    assert "units" not in read(text, long=LONG).attrs
    assert read(text, long=LONG, columns=["Cu", "Unit"])["Unit"].tolist() == ["Upper"] * 6 + ["Lower"] * 6


LOW = (LINES["value"] < 2.5).to_numpy()


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        (2.5, {"remark_cd": ("<", "")}),
        (2.5, {"lab_qualifier": ("U", "J")}),
        (2.5, {"resultQualifier.notation": ("<", "")}),
        (2.5, {"detect_flag": ("N", "Y")}),
        ("<2.5", {}),
        ("ND", {"MDL": (0.5, 0.5), "RL": (2.5, 2.5)}),
        ("", {"flag": ("U", ""), "Reporting limit": ("2.5", "")}),
    ],
)
def test_non_detects_in_each_convention(read, value, columns):
    lines = LINES.assign(value=LINES["value"].astype(object).mask(LOW, value))
    lines = lines.assign(**{name: np.where(LOW, *marks) for name, marks in columns.items()})
    assert LOW.sum() > 2
    assert (
        read(csv(lines), long=LONG).to_numpy().tolist()
        == WIDE.mask(WIDE < 2.5, np.nan).astype(object).fillna("<2.5").to_numpy().tolist()
    )


def test_the_water_portals_layout(read):
    lines = pd.DataFrame(
        {
            "OrganizationIdentifier": "USGS-AZ",
            "ActivityIdentifier": LINES["sample"],
            "ActivityDepthHeightMeasure/MeasureValue": np.repeat(np.arange(12) / 2, 3),
            "ActivityDepthHeightMeasure/MeasureUnitCode": "m",
            "ResultIdentifier": [f"NWIS-{i}" for i in range(36)],
            "ResultDetectionConditionText": np.where(LOW, "Not Detected", ""),
            "CharacteristicName": LINES["analyte"],
            "ResultMeasureValue": LINES["value"].mask(LOW),
            "ResultMeasure/MeasureUnitCode": np.where(LOW, "", "mg/l"),
            "MeasureQualifierCode": "",
            "ResultValueTypeName": "Actual",
            "USGSPCode": LINES["analyte"].map({"Cu": "01040", "Ni": "01065", "Zn": "01090"}),
            "DetectionQuantitationLimitTypeName": "Laboratory Reporting Level",
            "DetectionQuantitationLimitMeasure/MeasureValue": 2500,
            "DetectionQuantitationLimitMeasure/MeasureUnitCode": "ug/l",
        }
    )
    with pytest.raises(bm.DataError, match="long table") as error:
        read(csv(lines))
    assert error.value.options["long"] == ["ActivityIdentifier", "CharacteristicName", "ResultMeasureValue"]
    found = read(csv(lines), **error.value.options)
    assert found.attrs["units"] == dict.fromkeys(WIDE, "mg/l")
    assert found["Cu"].tolist() == [value if value >= 2.5 else "<2.5" for value in WIDE["Cu"]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(sample=t["sample"].mask(t.index == 4)), r"no 'sample'.*line 6"),
        (
            lambda t: t.assign(value=t["value"].astype(object).mask(t.index == 4, "lost")),
            "'Ni' has 'lost' in line 6",
        ),
        (lambda t: t.assign(analyte=t["analyte"].mask(t.index == 4, "NI")), "'Ni' and 'NI' may be one"),
        (lambda t: t.assign(flag=np.where(t.index == 4, ">", "")), "'Ni' as over its range in row 'W19'"),
        (lambda t: t.rename(columns={"value": "result"}), "no column 'value' for --long"),
        (lambda t: t.assign(analyte=t["analyte"].mask(t.index == 4, "Ni.")), "'Ni' and 'Ni.' may be one"),
        (lambda t: t.assign(sample=t["sample"].mask(t.index == 4, "w19")), "'W19' and 'w19' may be one"),
        (lambda t: t[:0], "No line of results"),
    ],
)
def test_what_cannot_be_pivoted_is_named(read, spoil, message):
    with pytest.raises(bm.DataError, match=message):
        read(csv(spoil(LINES)), long=LONG)


@pytest.mark.parametrize("long", ["sample", LONG[:2], ("sample", "sample", "value")])
def test_the_option_needs_three_columns(read, long):
    with pytest.raises(bm.DataError, match="--long"):
        read(csv(LINES), long=long)


@pytest.mark.parametrize("by", ["sample", "analyte"])
@pytest.mark.parametrize("names", [LONG, ("Probe", "Stoff", "Gehalt"), ("id", "taxon", "reads")])
def test_a_long_table_is_asked_about_whatever_its_headers(read, names, by):
    text = csv(LINES.sort_values(by).set_axis(names, axis=1))
    with pytest.raises(bm.DataError, match="long table") as error:
        read(text)
    assert error.value.options == {"long": list(names)}
    assert len(read(text, columns=names[2:])) == len(LINES)


@pytest.mark.parametrize("subjects", [list("ABC"), ["S1", "S2", "S3"]])
def test_a_series_for_each_subject_is_not_asked_about(read, subjects):
    panel = pd.DataFrame(
        {"core": np.repeat(subjects, 12), "depth": np.tile(np.arange(12), 3), "x": LINES["value"]}
    )
    pd.testing.assert_frame_equal(read(csv(panel)), panel)


def test_no_real_wide_table_is_asked_about():
    files = [
        file for file in DATA.rglob("*.csv") if file.stem not in ("index", "best_known", "mclust_models")
    ]
    assert len(files) > 40
    for file in files:
        assert len(bm.read_table(file)) == len(pd.read_csv(file)), file.name


def test_the_geological_surveys_layout(read):
    lines = pd.DataFrame(
        {
            "site_no": "01646500",
            "sample_dt": np.repeat(pd.date_range("2020-01-03", periods=12, freq="9D"), 3),
            "parm_cd": LINES["analyte"].map({"Cu": "01040", "Ni": "01065", "Zn": "01090"}),
            "remark_cd": np.where(LOW, "<", ""),
            "result_va": LINES["value"].clip(2.5),
        }
    )
    header, _, rows = lines.to_csv(sep="\t", index=False).partition("\n")
    text = "# Provisional data\n#\n" * 70 + f"{header}\n15s\t10d\t5s\t1s\t12s\n{rows}"
    with pytest.raises(bm.DataError, match="long table") as error:
        read(text, "qw.txt")
    found = read(text, "qw.txt", **error.value.options)
    assert found["01040"].tolist() == [value if value >= 2.5 else "<2.5" for value in WIDE["Cu"]]


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(Einheit=np.tile(["mg/L", "mg/L", "µg/L"], 12), Fehler=t["Gehalt"] / 10),
        lambda t: t.rename(columns={"Stoff": "species"}).sample(frac=0.6, random_state=0),
        lambda t: t.rename(columns={"Stoff": "Parameter"}).assign(Probe=np.repeat(np.arange(12), 3)),
    ],
    ids=["units and errors", "sparse", "numbered samples"],
)
def test_one_sign_of_a_long_table_is_enough(read, change):
    with pytest.raises(bm.DataError, match="long table") as error:
        read(csv(change(LINES.set_axis(["Probe", "Stoff", "Gehalt"], axis=1))))
    assert error.value.options["long"][::2] == ["Probe", "Gehalt"]
