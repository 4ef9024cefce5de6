"""The parts that a point fit and a posterior print alike."""

import pandas as pd

from ..display import Section, count
from ..families.product import TIMES
from ..model.mixture import declared
from .base import Fit, scalars
from .known import n_doubted


def headline(fit: Fit, how: str, n_rows: int) -> str:
    """Say `how` the fit was made, of which model and how many rows, and what was done to those."""
    model = fit.model
    name = TIMES.join(member.family.name for member in model.family._members(fit.table.columns))
    rows, components = count(n_rows, "row"), count(model.n_components, f"{name} component")
    return " ".join([f"{how}: {components}, {rows}.", *fit.table.notes])


def estimates_by_component(fit: Fit, of_draws: bool) -> pd.DataFrame:
    """Lay out a row for each scalar and a column for each component. Among posterior means, a median says so."""
    declarations, rows = declared(fit.model, fit.table), {}
    for name, where, at in scalars(fit):
        label, parameter = f"{name}[{', '.join(where)}]" if at else name, declarations[name]
        if of_draws and parameter.estimated and parameter.centre != "mean":
            label += f" ({parameter.centre})"
        rows[label] = fit.estimate[name][:, *at]
    table = pd.DataFrame(rows).T
    if fit._named:
        table.columns = fit.component_names
    return table.rename_axis(columns="component")


def closing_remarks(fit: Fit) -> list[Section]:
    """Describe any transform and any chain, and list the known labels that the fit doubts."""
    notes: list[Section] = [*fit.model.family.notes(fit.table.columns), *fit._on_the_chain()]
    if fit.table.labels is None or not fit.all_rows or fit.doubted_labels.empty:
        return notes
    doubted = count(n_doubted(fit.doubted_labels), "labelled row")
    return [
        *notes,
        f"Without its own label, each of {doubted} would be put elsewhere:",
        fit.doubted_labels.head(10),
    ]
