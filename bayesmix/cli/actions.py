"""What each command does."""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmix as bm

from ..arrays import Array
from ..data.sheet import Sheet
from ..em.methods import METHODS
from ..errors import DataError, FitError, one_of, settle_seed, whole_number
from ..families.base import Family
from ..fits.base import Fit
from ..mixture import MAX_COMPONENTS, Mixture, checked_table
from ..outputs import check_fit_name, check_target
from ..report.spreadsheet import as_csv, beside, delimiter_for, write_csv
from ..studies.comparison import classes_of
from . import inputs
from .inputs import Rows
from .options import Choice, Source
from .output import Output, say

_COMPARED = ("em", "cem", "dynamic", "posterior")


def _rows_and_families(source: Source, choice: Choice, truth: str | None = None) -> tuple[Rows, list[Family]]:
    sheet = inputs.open_sheet(source)
    rows = inputs.load(source, sheet, inputs.chosen_columns(source, sheet, truth))
    families = inputs.chosen_families(choice, rows.table)
    inputs.check_kind(source, rows, families[0].kind)
    return rows, families


def _rows_and_model(source: Source, choice: Choice, k: int, truth: str | None = None) -> tuple[Rows, Mixture]:
    whole_number("-k", k, 1, MAX_COMPONENTS)
    if len(inputs.split(choice.family)) > 1:
        raise DataError("Name one family. To rank several, use bayesmix select.")
    rows, families = _rows_and_families(source, choice, truth)
    model = Mixture(families[0], k)
    return replace(rows, table=checked_table(model, rows.table)), model


def _fitted(model: Mixture, rows: Rows, method: str, seed: int, searched: Fit | None = None) -> Fit:
    if method != "posterior":
        return bm.fit(model, rows.table, method=method, random_seed=seed)
    say("Sampling the posterior. The first model of each family is compiled first, which can take a minute.")
    return bm.sample(
        model, rows.table, init=searched if isinstance(searched, bm.PointFit) else None, random_seed=seed
    )


def _record(result: Fit) -> dict[str, object]:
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
    return record | {"component_names": result.component_names, "labels": result.labels}


def _about(rows: Rows, seed: int) -> dict[str, object]:
    notes = [*rows.notes, *rows.table.notes]
    return {"columns": rows.table.columns, "n_rows": len(rows.table), "notes": notes, "seed": seed}


def demo(out: Path, force: bool, seed: int) -> Output:
    """`compare`, on the Arctic lake."""
    lake, parts = bm.load_dataset("arctic_lake"), ["sand", "silt", "clay"]
    rows = inputs.load(Source(out, ",".join(parts)), Sheet(lake.set_axis(lake.index + 1), parts), parts)
    return _compared(rows, Mixture("dirichlet", 2), None, out, force, seed, "Arctic lake sediments")


def compare(
    source: Source, choice: Choice, k: int, truth: str | None, out: Path, force: bool, seed: int
) -> Output:
    """Four fits and their report."""
    inputs.refuse_overwriting(out / "assignments.csv", source.file)
    rows, model = _rows_and_model(source, choice, k, truth)
    classes = None
    if truth:
        classes = classes_of(inputs.known_classes(rows.sheet, truth), rows.table).to_numpy()
    return _compared(rows, model, classes, out, force, seed, source.file.name)


def _compared(
    rows: Rows, model: Mixture, truth: Array | None, out: Path, force: bool, seed: int, title: str
) -> Output:
    from ..report.page import check_folder  # it brings in Matplotlib, which the other commands do without

    settle_seed(seed)
    out = out.expanduser()
    check_folder(out, _COMPARED, force)
    out.mkdir(parents=True, exist_ok=True)
    fits: dict[str, Fit] = {}
    for method in _COMPARED:
        try:
            fits[method] = _fitted(model, rows, method, seed, fits.get("em"))
        except FitError as error:
            if method == "posterior" and not fits:
                raise
            rows.note(f"There is no fit by {method}. {error}")
    comparison = bm.compare(fits, truth)
    say("Trying other starts and other models, and drawing the report.")
    command = shlex.join(["bayesmix", *sys.argv[1:]])
    page = bm.write_report(
        comparison, out, title=title, rows=rows.whole, notes=rows.notes, command=command, overwrite=force
    )
    record = _about(rows, seed) | {
        "verdict": comparison.verdict,
        "table": comparison.table.rename_axis("fit"),
        "agreement": comparison.agreement.to_dict(),
        "estimates": comparison.estimates,
        "labels": comparison.labels.to_dict("list"),
        "diagnostics": _record(fits["posterior"])["diagnostics"] if "posterior" in fits else None,
        "report": str(page),
    }
    return Output(comparison, record, f"\nWrote {page}, with the figures, assignments and fits beside it.")


def fit(
    source: Source, choice: Choice, k: int, method: str, out: Path | None, force: bool, seed: int
) -> Output:
    """One fit, saved if asked."""
    one_of("--method", method, [*METHODS, "posterior"])
    if out is not None:
        inputs.refuse_overwriting(out, source.file)
        check_fit_name(out)
        check_target(out, force)
    rows, model = _rows_and_model(source, choice, k)
    result = _fitted(model, rows, method, seed)
    if out is not None:
        result.save(out, overwrite=force)
    record = _about(rows, seed) | {"method": method} | _record(result)
    return Output(result, record, f"Saved the fit as {out}." if out else "")


def predict(saved: Path, source: Source, out: Path | None, force: bool) -> Output:
    """The file's rows with their clusters."""
    if out is not None:
        inputs.refuse_overwriting(out, source.file, saved)
        delimiter_for(out)
        check_target(out, force)
    result, sheet = bm.load(saved), inputs.open_sheet(source, chosen=True)
    rows = inputs.new_rows(source, sheet, result.table)
    labels, names = result.predict(rows.table), result.component_names
    ours = pd.DataFrame(result.predict_proba(rows.table), columns=names).add_prefix("probability_")
    ours.insert(0, "cluster", np.array(names)[labels] if result.table.recipe.classes else labels)
    table = beside(rows.whole, ours)
    if out is None:
        return Output(as_csv(table).rstrip(), {"rows": table})
    write_csv(table, out, force)
    return Output("", {"rows": table}, f"Wrote {out}.")


def select(source: Source, choice: Choice, k: str, criterion: str, seed: int) -> Output:
    """The ranked grid."""
    k = k.replace(" ", "")
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", k):
        raise DataError(f"-k must be numbers or ranges, such as 1-5 or 2,4,8, not {k!r}.")
    spans = [
        [whole_number("-k", int(end), 1, MAX_COMPONENTS) for end in own.split("-")] for own in k.split(",")
    ]
    sizes = [size for span in spans for size in range(min(span), max(span) + 1)]
    rows, families = _rows_and_families(source, choice)
    result = bm.select(rows.table, families, sizes, criterion=criterion, random_seed=seed)
    return Output(result, _about(rows, seed) | {"verdict": result.verdict, "table": result.table})


def starts(source: Source, choice: Choice, k: int, methods: str, n_init: int, seed: int) -> Output:
    """The map of optima."""
    rows, model = _rows_and_model(source, choice, k)
    result = bm.start_sensitivity(model, rows.table, inputs.split(methods), n_init, random_seed=seed)
    tables = {name: getattr(result, name) for name in ("verdict", "by_method", "optima", "table")}
    return Output(result, _about(rows, seed) | tables)


def kl(dim: int, nu_max: int) -> Output:
    """Neighbouring divergences."""
    nu = np.arange(1, whole_number("--nu-max", nu_max, 2, 10_000) + 1)
    below = np.append(np.nan, bm.kl_student_t(nu[1:], nu[:-1], dim))
    table = pd.DataFrame({"nu": nu, "to_previous": below, "to_next": bm.kl_student_t(nu, nu + 1, dim)})
    heading = f"KL from the t with nu degrees of freedom to those with nu - 1 and nu + 1, in dimension {dim}:"
    text = table.to_string(index=False, float_format="{:.6e}".format, na_rep="")
    return Output(f"{heading}\n\n{text}", {"dim": dim, "table": table})


def reproduce(replicates: int, posterior: bool, seed: int) -> Output:
    """The paper's figures beside ours."""
    result = bm.reproduce(replicates, posterior=posterior, random_seed=seed)
    record = {
        "one_sample": result.one_sample.rename_axis(["method", "source"]),
        "table": result.table,
        "start_effect": result.start_effect.rename_axis("method"),
        "ceiling": 100 * result.study.ceiling,
        "caveats": result.study.caveats,
        "seed": seed,
    }
    return Output(result, record)
