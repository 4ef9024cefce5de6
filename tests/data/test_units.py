"""A unit is read only where that is certain, and parts whose units may differ are refused."""

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.data.checks import check_table
from bayesmix.data.units import size, split_name

MODEL = bm.Mixture("dirichlet", 1)
VALUES = np.random.default_rng(0).gamma([20, 9, 200], size=(30, 3)).round(2)
ELEMENTS = """H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr
Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au
Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Mt Sg Rg Og""".split()  # noqa: SIM905
WORDS = """total organic leaf soil dry mass weight fraction per mean max fine coarse molt pig mug milk meal content
vitamin d c k m n p u mc""".split()  # noqa: SIM905


def named(*names):
    return pd.DataFrame(VALUES, columns=names)


def checked(*names):
    return check_table(bm.Observations(named(*names)), "compositional")


@pytest.mark.parametrize("seed", range(40))
def test_ordinary_words_and_element_symbols_in_names_change_no_fit(seed):
    rng = np.random.default_rng(seed)
    units = [
        [],
        ["g/kg"] * 3,
        ["g/kg", "%", "mg/kg"],
        ["g/L", "ug/L", "mg/L"],
        ["ppm", "ppb", "%"],
    ][seed % 5]
    form = rng.choice(["{} ({})", "{} [{}]", "{} {}", "{}_{}", "{}, {}"])

    def worded(stem):
        words = rng.choice([*ELEMENTS, *WORDS, *WORDS], 3)
        if units or rng.random() < 0.5:
            return rng.choice([" ", "_"]).join([words[0], stem, *words[1 : rng.integers(1, 4)]])
        return f"{stem} ({words[0]})"

    def log_likelihood(stems):
        names = [form.format(stem, unit) for stem, unit in zip(stems, units)] or stems
        names = [name.replace("/", "_") if form == "{}_{}" else name for name in names]
        return bm.fit(MODEL, named(*names), random_seed=0).log_likelihood

    plain = ["first", "second", "third"]
    expected = log_likelihood(plain)
    assert [log_likelihood(list(map(worded, plain))) for _ in range(5)] == [expected] * 5


@pytest.mark.parametrize(
    "names",
    [
        ("Total N (g/kg)", "Total P (g/kg)", "Organic C (g/kg)"),
        ("leaf_N_g_kg", "leaf_P_g_kg", "leaf_C_g_kg"),
        ("leaf_n_g_kg", "leaf_p_g_kg", "leaf_k_g_kg"),
        ("Magnesium (Mg)", "Calcium (Ca)", "Potassium (K)"),
        ("Clay (<2 µm)", "Silt (2-63 µm)", "Sand (0.063-2 mm)"),
        ("soil_mg", "soil_fe", "soil_cl"),
        ("part_g", "part_l", "part_m"),
        ("a (Bq/kg)", "b (Bq/kg)", "c (Bq/kg)"),
    ],
)
def test_names_that_leave_the_parts_as_they_are(names):
    np.testing.assert_array_equal(checked(*names).values, VALUES)


@pytest.mark.parametrize(
    ("large", "small"),
    [
        (" (mM)", " (µM)"),
        ("_mM", "_uM"),
        (" (mmol/L)", " (µM)"),
        (" (mg dm-3)", " (ug dm-3)"),
        (" (mg L⁻¹)", " (µ g/l)"),
        ("_mgL", "_ugL"),
        (" (ppmv)", " (ppbv)"),
        (" (g)", " (mg)"),
        (" (ppm) total", " [ppb] leached"),
    ],
)
def test_parts_in_units_a_thousand_apart_are_converted(large, small):
    np.testing.assert_allclose(
        checked("Ca" + large, "Mg" + large, "Fe" + small).values, VALUES * [1, 1, 1e-3]
    )


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (" (Bq/kg)", " (mBq/kg)"),
        (" (cells/mL)", " (cells/L)"),
        (" (mg N/L)", " (ug N/L)"),
        (" (h)", " (min)"),
        (" (ha)", " (km2)"),
        (" (M)", " (mM)"),
        (" (Mg/ha)", " (kg/ha)"),
        (" (mg/kg)", " (Mg/kg)"),
        ("_MG_L", "_UG_L"),
        ("_g", "_mg"),
        ("_mgC_L", "_ugC_L"),
        (" kcps", " cps"),
    ],
)
def test_suffixes_that_differ_and_are_not_understood_are_refused(usual, odd):
    with pytest.raises(bm.DataError, match="cannot be brought to"):
        checked("Ca" + usual, "K" + usual, "Fe" + odd)


def test_a_row_of_units_that_are_not_understood_is_not_skipped(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Ca,K,Fe\nMG/L,MG/L,UG/L\n" + named(*"abc").to_csv(index=False, header=False)
    )
    with pytest.raises(bm.DataError, match=r"'Fe' \(UG/L\).* to MG/L") as error:
        bm.fit(MODEL, bm.read_table(tmp_path / "a.csv"))
    assert error.value.options == {"exclude": ["Fe"]}


def test_the_letter_case_of_a_unit_counts():
    assert size(split_name("Fe (mM)")[1]) == ("mol by volume", -3)
    assert [split_name(name)[1] for name in ("Fe (mm)", "Fe (MM)", "Fe (Mg)", "Fe (Mg/kg)")] == [""] * 4


@pytest.mark.parametrize(
    ("lacking", "other"),
    [("Total N (g/kg)", "Total K (g/kg)"), ("Co_ppm", "CO_ppb"), ("body mass %", "body weight %")],
)
def test_no_other_column_is_taken_for_a_missing_one(lacking, other):
    fit = bm.fit(MODEL, named(lacking, "Total P (g/kg)", "Fe (g/kg)"))
    with pytest.raises(bm.DataError, match="lack the fitted column"):
        fit.predict(named(other, "Total P (g/kg)", "Fe (g/kg)"))


def test_full_width_brackets_hold_a_unit():
    assert split_name("Total N \uff08g/kg\uff09") == ("Total N", "g/kg")


def test_the_predictive_check_is_the_same_whatever_units_the_parts_are_in():
    common = pd.DataFrame(VALUES, columns=["N (%)", "P (%)", "C (%)"])
    mixed = (common * [10, 1e4, 1]).set_axis(["N (g/kg)", "P (mg/kg)", "C (%)"], axis=1)
    found, expected = (bm.predictive_check(bm.sample(MODEL, rows, random_seed=0)) for rows in (mixed, common))
    np.testing.assert_allclose(found.quantiles["observed"], expected.quantiles["observed"])
    assert found.ok
