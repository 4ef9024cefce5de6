"""The parts of ``--json`` that several commands share."""

import bayesmix as bm

from ..results.base import Fit
from ..results.profiles import Profiles
from .inputs import LoadedRows


def run_record(rows: LoadedRows, seed: int) -> dict[str, object]:
    """Record which rows a command read, what was done to them, and its seed."""
    notes = [*rows.notes, *rows.table.notes]
    return {"columns": rows.table.columns, "n_rows": len(rows.table), "notes": notes, "seed": seed}


def fit_record(result: Fit) -> dict[str, object]:
    """Record a fit's estimates and labels, with its criteria or its diagnostics."""
    record: dict[str, object] = {
        "family": result.model.family.label,
        "weights": result.weights,
        "params": result.params,
    }
    if isinstance(result, bm.PointFit):
        record |= {
            name: getattr(result, name) for name in ("log_likelihood", "aic", "bic", "icl", "converged")
        }
        record["remarks"] = result.remarks
    elif isinstance(result, bm.PosteriorFit):
        record["diagnostics"] = result.diagnostics.as_dict() | {"ok": result.diagnostics.ok}
        record["modes"] = result.modes
    if result.table.recipe.order:
        record |= {
            "transitions": result.transitions,
            "persistence": result.persistence,
            "zones": result.zones(),
        }
    return record | {"component_names": result.component_names, "labels": result.labels}


def reading_record(result: Fit, profiles: Profiles) -> dict[str, object]:
    """Record what sets the clusters apart, and which rows fit none of them."""
    odd = result.table.index[result._odd_rows]
    return {
        "markers": profiles.markers(),
        "ratios": profiles.ratios,
        "typicality": result.typicality(),
        "odd_rows": odd.tolist(),
    }
