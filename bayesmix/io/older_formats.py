"""Bringing a fit that was saved in an older format up to date."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.observations import Observations
from ..data.totals import with_sizes
from ..data.units import stated_units
from ..families.base import Family
from ..families.elliptical.family import Elliptical
from ..mixing.logit import Logit
from ..model.mixture import Mixture, bound_to, component_keys, labels_of

if TYPE_CHECKING:
    import xarray as xr

type Record = dict[str, Any]

_FORMAT_2_REMARKS = {
    "loan": r"Component (?P<components>\d+) borrows its (?P<detail>.*) from the others, .*",
    "loans": r"Components (?P<components>[\d, ]+)(and \d+ more )?borrow their (?P<detail>.*) from the others, .*",
    "absent": r"No row of component (?P<components>\d+) has (?P<detail>.*) measured, so it borrows .*",
    "copies apart": r"Component (?P<components>\d+) is (?P<detail>.*)\.",
    "copies among others": r"There are (?P<detail>.*), which lie among the others of component (?P<components>\d+)\.",
    "rejections": r"This fit is the best that survived: (?P<detail>.*)\.",
}


def update_record(saved: int, record: Record, tree: "xr.DataTree") -> None:
    """Give the `record` of a file in the format `saved` all that its model and its rows are rebuilt from."""
    # Format 1 lists every prior option that it had, so it keeps its priors.
    if saved == 1 and record["model"]["family"] == "dirichlet_multinomial":
        record["model"]["options"]["shrinkage"] = False
    if saved <= 2:
        _from_format_2(record)
    if saved <= 3:
        _from_format_3(record, tree)


def updated_fit(
    saved: int, model: Mixture, table: Observations, tree: "xr.DataTree", record: Record
) -> tuple[Mixture, Observations]:
    """The model and the rows of a file in a format up to 3. Its `tree` and `record` are changed in place."""
    if saved == 1 and record["type"] == "point":
        _complete_point_fit(model, tree, record)
    if not table.recipe.least:
        table = table._with(recipe=with_sizes(table.recipe, table))
    model = bound_to(model, table)  # the spans of the columns with powers were not kept
    _move_intercepts(tree, Logit(table.recipe.covariates))
    _name_components(tree, model, table)
    return replace(model, family=_with_centres_in_own_units(model.family, table)), table


def _complete_point_fit(model: Mixture, tree: "xr.DataTree", record: Record) -> None:
    """Format 1 had no loans, and did not count the parameters."""
    import xarray as xr

    estimate = tree["estimate"]
    estimate["loans"] = xr.DataArray(np.zeros(model.n_components, int), dims="component")
    params = {name: np.asarray(estimate[name]) for name in model.family.dims}
    record["n_parameters"] = model.family.n_parameters(params) + model.n_components - 1
    record["all_rows"] = record["n_rows"] == tree["bayesmix_rows"].sizes["row"]


def _from_format_2(record: Record) -> None:
    """It allowed for no rounding, kept only the best optimum, and held its remarks as sentences."""
    record |= {"rounded_columns": [], "rounding_gain": 0.0, "rounded_at_optima": []}
    record["remarks"] = [_remark_of(sentence) for sentence in record.get("remarks", ())]


def _from_format_3(record: Record, tree: "xr.DataTree") -> None:
    """It did not say whose the draws were, and it could take a letter of a column's name into its unit.

    Names are read again, and the fit's conversions are kept.
    """
    if record["type"] == "posterior":  # only `sample` gave both of these, and PyMC's samplers give more
        stats = set(tree["sample_stats"].data_vars)
        is_ours = (
            "log_prior" in tree.children
            and "lp" in stats
            and not stats & {"acceptance_rate", "step_size_bar"}
        )
        record["foreign"] = not is_ours
    about = record["table"]
    units = about.get("units", {})
    read_again = [name for name in about["columns"] if units.get(name, "") in name]
    about["units"] = units | stated_units(read_again, {})


def _with_centres_in_own_units(family: Family, table: Observations) -> Family:
    """Up to format 3 a prior's centre was of the transformed columns, or in the parts' common unit."""
    if not isinstance(family, Elliptical) or family.centre is None:
        return family

    def restated(centre: Any) -> Any:
        if centre is not None and family.transform:
            return family.transform.backward(np.array(centre) + family.transform.offsets)
        return table._in_own_units(np.array(centre)) if np.shape(centre) == (len(table.columns),) else centre

    by_component = family.component_options().get("centre")
    return replace(
        family, centre=tuple(map(restated, by_component)) if by_component else restated(family.centre)
    )


def _move_intercepts(tree: "xr.DataTree", mixing: Logit) -> None:
    """Up to format 3 an intercept stood at the covariates' means, and not at zero."""
    for node in tree.subtree if mixing.covariates else ():
        if "coefficients" in node.data_vars and node.name != "log_prior":
            coefficients = node["coefficients"].variable
            node["coefficients"] = coefficients.copy(data=mixing.scaling.centred(coefficients.values, -1))


def _name_components(tree: "xr.DataTree", model: Mixture, table: Observations) -> None:
    """Up to format 3 the coordinates numbered the components, whatever their names."""
    labels = labels_of(model, table) | {"component": component_keys(model, table)}
    for node in tree.leaves:
        dims = {"component", "next"} & set(node.coords)
        node.dataset = node.to_dataset().assign_coords({dim: labels[dim] for dim in dims})


def _remark_of(sentence: str) -> Record:
    for kind, pattern in _FORMAT_2_REMARKS.items():
        if found := re.fullmatch(pattern, sentence, re.DOTALL):
            components = re.findall(r"\d+", found.groupdict().get("components", ""))
            return {"kind": kind, "components": list(map(int, components)), "detail": found["detail"]}
    raise ValueError(f"the remark {sentence!r} is unknown")
