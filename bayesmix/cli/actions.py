"""What each command does."""

import re
import sys
import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesmix as bm

from ..analysis.stages import POINT_METHODS, Families, Request, stages
from ..arrays import Array
from ..comparison.matching import classes_of
from ..data.bundled import DATASETS
from ..data.checks import check_table
from ..display import stage
from ..em.methods import METHODS
from ..errors import DataError, listing, one_of, settle_seed, whole_number
from ..families.base import Family
from ..io.sheet import Sheet
from ..io.writing import check_fit_name, check_target
from ..model.mixture import MAX_COMPONENTS, Mixture, checked_table
from ..report.findings import Finding
from ..report.order import DOES_ORDER_MATTER
from ..report.reading import WHAT_THEY_ARE
from ..report.spreadsheet import as_csv, beside, delimiter_for, write_csv
from ..results.base import Fit
from ..selection.choosing import CRITERIA
from ..selection.result import Selection
from ..selection.words import model_name
from . import inputs
from .inputs import LoadedRows
from .options import Choice, Plan, Source
from .output import Output, say
from .refusal import Checks, accepted, command_line


def _rows_and_families(
    source: Source, choice: Choice, k: int | None = None, truth: str | None = None, checks: Checks = ()
) -> tuple[LoadedRows, list[Family]]:
    """The checked rows and the families. All faults in the file and in the options are refused together."""

    def attempt(source: Source, choice: Choice) -> tuple[LoadedRows, list[Family]]:
        if k is not None and len(names := inputs.split(choice.family)) > 1:
            raise DataError(
                "Name one family. To rank several, leave out -k, or use bayesmix select.", family=names[0]
            )
        sheet = inputs.open_sheet(source)
        rows = inputs.load(source, sheet, inputs.chosen_columns(source, sheet, truth))
        families = inputs.chosen_families(choice, rows.table)
        inputs.check_kind(rows, families[0].kind)
        if k is None or not 1 <= k <= MAX_COMPONENTS:
            return replace(rows, table=check_table(rows.table, families[0].kind)), families
        return replace(rows, table=checked_table(Mixture(families[0], k), rows.table)), families

    if k is not None:
        checks = [*checks, partial(whole_number, "-k", k, 1, MAX_COMPONENTS)]
    return accepted(attempt, source, choice, checks)


def _selected(
    rows: LoadedRows, choice: Choice, families: list[Family], sizes: list[int] | None, **options: Any
) -> Selection:
    options |= {"kind": families[0].kind, "transitions": choice.transitions}
    return bm.select(rows.table, None if choice.open else families, sizes, **options)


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
        record["modes"] = result.modes
    if result.table.recipe.order:
        record |= {
            "transitions": result.transitions,
            "persistence": result.persistence,
            "zones": result.zones(),
        }
    return record | {"component_names": result.component_names, "labels": result.labels}


def _reading(result: Fit) -> str:
    """A sentence on each cluster, and one on the rows that fit none."""
    odd = result.table.index[result._odd_rows]
    oddities = f"Rows that fit no cluster: {listing(odd, 20) or 'none'}."
    return "\n".join(textwrap.fill(line, 100) for line in [*result.profiles().sentences, oddities])


def _reading_record(result: Fit) -> dict[str, object]:
    odd = result.table.index[result._odd_rows]
    profiles = result.profiles()
    return {
        "markers": profiles.markers(),
        "ratios": profiles.ratios,
        "typicality": result.typicality(),
        "odd_rows": odd.tolist(),
    }


def _about(rows: LoadedRows, seed: int) -> dict[str, object]:
    notes = [*rows.notes, *rows.table.notes]
    return {"columns": rows.table.columns, "n_rows": len(rows.table), "notes": notes, "seed": seed}


def demo(plan: Plan) -> Output:
    """`compare`, on the Arctic lake."""
    lake, parts = bm.load_dataset("arctic_lake"), ["sand", "silt", "clay"]
    rows = inputs.load(Source(plan.out, ",".join(parts)), Sheet(lake.set_axis(lake.index + 1), parts), parts)
    _check_plan(plan)
    # Advice must be a command that works, and `demo` takes none of the options that it may add.
    arguments = ["compare", str(DATASETS / "arctic_lake.csv"), "--exclude", "depth", "--out", str(plan.out)]
    return _analysed(rows, _request(plan, None, None, None, None), plan, "Arctic lake sediments", arguments)


def compare(source: Source, choice: Choice, k: int | None, truth: str | None, plan: Plan) -> Output:
    """The fits and their report."""
    checks = [
        partial(inputs.refuse_overwriting, plan.out / "assignments.csv", source.file),
        partial(_check_plan, plan),
    ]
    rows, families = _rows_and_families(source, choice, k, truth, checks)
    classes = None
    if truth:
        classes = classes_of(inputs.known_classes(rows.sheet, truth), rows.table).to_numpy()
    request = _request(plan, families[0].kind, None if choice.open else families, k, classes)
    request = replace(request, transitions=choice.transitions)
    return _analysed(rows, request, plan, source.file.name, sys.argv[1:])


def _request(plan: Plan, kind: str | None, families: Families, k: int | None, truth: Array | None) -> Request:
    return Request(
        kind, families, k, truth, "laplace" if plan.approximate else plan.posterior, plan.workers, plan.seed
    )


def _methods(plan: Plan) -> list[str]:
    return [*POINT_METHODS, "posterior"] if plan.posterior else [*POINT_METHODS]


def _check_plan(plan: Plan) -> None:
    """Once, before any work, since each later write replaces what an earlier one left."""
    from ..report.page import check_folder  # it brings in Matplotlib, which the other commands do without

    settle_seed(plan.seed)
    if plan.workers is not None:
        whole_number("--workers", plan.workers)
    if plan.approximate and not plan.posterior:
        raise DataError("--approximate asks for a posterior, and --no-posterior for none. Leave out one.")
    check_folder(plan.out.expanduser(), _methods(plan), plan.force)


def _again(arguments: list[str], changes: dict[str, object]) -> str:
    """The command with these `arguments`, and some options of `analyse` changed."""
    flags = {
        "n_components": "-k",
        "family": "--family",
        "kind": "--kind",
        "transitions": "--transitions",
        "random_seed": "--seed",
    }
    for name, value in changes.items():
        if name == "posterior":
            arguments = [word for word in arguments if word not in ("--no-posterior", "--approximate")]
            continue
        for flag in [flags[name], *(["--matrix", "--rank"] if name == "family" else [])]:
            arguments = _without(arguments, flag)
        if value is not None:
            arguments = [*arguments, flags[name], str(value)]
    return command_line(arguments)


def _without(arguments: list[str], flag: str) -> list[str]:
    """The arguments, less an option and its value."""
    return [
        word
        for before, word in zip(["", *arguments], arguments)
        if flag not in (before, word) and not word.startswith(f"{flag}=")
    ]


def _analysed(rows: LoadedRows, request: Request, plan: Plan, title: str, arguments: list[str]) -> Output:
    """Run the analysis, write what it finds, and sum it up. Its advice adds options to these `arguments`."""
    from ..report.page import Source as PageSource
    from ..report.page import for_saved_fits, prepared_folder, write_page, write_results

    out, written = prepared_folder(plan.out, _methods(plan), plan.force), None
    for analysis in stages(rows.table, request):
        if len(analysis.fits) == 1 and written is None and len(analysis.selection.table) > 1:
            say(analysis.selection.verdict)
        # What follows the point fits is long, and may be interrupted.
        if len(analysis.fits) > 1 and written is not analysis.fits["em"]:
            write_results(analysis.comparison, out, rows.whole, overwrite=True)
            say(f"Wrote the point fits and their assignments into {out}.")
            written = analysis.fits["em"]
            say(
                "Sampling the posterior, and then writing the report."
                if plan.posterior
                else "Writing the report."
            )
    for note in analysis.notes:
        rows.note(note)
    comparison, best, again = analysis.comparison, analysis.best, partial(_again, arguments)
    source = PageSource(title, rows.whole, rows.notes, command_line(sys.argv[1:]), again)
    page = write_page(comparison, analysis.background, source, out, overwrite=True)
    findings = for_saved_fits(analysis._answers, comparison, out)
    record = _about(replace(rows, table=best.table), plan.seed) | {
        "verdict": comparison.verdict,
        "findings": analysis.findings.assign(explanation=[found.explanation(again) for found in findings]),
        "table": comparison.table.rename_axis("fit"),
        "agreement": comparison.agreement.to_dict(),
        "estimates": comparison.estimates,
        "labels": comparison.labels.to_dict("list"),
        "diagnostics": _record(best).get("diagnostics"),
        "remarks": comparison.remarks,
        "doubted_labels": best.doubted_labels.rename_axis("row"),
        "selection": analysis.selection.verdict if len(analysis.selection.table) > 1 else None,
        "zones": best.zones() if best.table.recipe.order else None,
        "report": str(page),
    }
    closing = f"\nWrote {page}, with the figures, assignments and fits beside it."
    return Output(_one_screen(best, findings, again), record | _reading_record(best), closing)


def _one_screen(best: Fit, findings: list[Finding], again: Callable[[dict[str, object]], str]) -> str:
    """Each answer, with the clusters' descriptions, and what to do about any bad news."""
    lines = [f"The model is {model_name(best.model.family.label)}."]
    for found in findings:
        lines.append(f"{found.question} {found.answer}.")
        whole = found.question in (WHAT_THEY_ARE, DOES_ORDER_MATTER)
        shown = found.sentences if whole else found.sentences[: int(found.caution)]
        lines += [f"  {sentence}" for sentence in shown]
        if found.advice:
            lines.append(f"  {found.advice.words}: {found.advice.call(again)}")
    return "\n".join(lines)


def fit(
    source: Source,
    choice: Choice,
    k: int | None,
    method: str,
    approximate: bool,
    out: Path | None,
    force: bool,
    seed: int,
) -> Output:
    """One fit, saved if asked."""

    def check_method() -> None:
        one_of("--method", method, [*METHODS, "posterior"])
        if approximate and method != "posterior":
            raise DataError("--approximate is for the posterior. Add --method posterior, or leave it out.")

    def check_out() -> None:
        if out is not None:
            inputs.refuse_overwriting(out, source.file)
            check_fit_name(out)
            check_target(out, force)

    rows, families = _rows_and_families(source, choice, k, checks=[check_method, check_out])
    selection, by_em = None, None
    if k is None or choice.open or len(families) > 1:
        with stage("Choosing the model"):
            selection = _selected(rows, choice, families, None if k is None else [k], random_seed=seed)
        say(selection.verdict)
        by_em = selection.best
    model = by_em.model if by_em else Mixture(families[0], k or 1, transitions=choice.transitions)
    if method == "posterior":
        sampler = "laplace" if approximate else "nuts"
        result: Fit = bm.sample(model, rows.table, method=sampler, init=by_em, random_seed=seed)
    else:
        result = (
            by_em if by_em and method == "em" else bm.fit(model, rows.table, method=method, random_seed=seed)
        )
    if out is not None:
        result.save(out, overwrite=force)
    record = (
        _about(rows, seed)
        | {"method": method, "selection": selection.verdict if selection else None}
        | _record(result)
        | _reading_record(result)
    )
    zones = (
        [result.zones().to_string(max_rows=30, float_format="{:.2f}".format)]
        if result.table.recipe.order
        else []
    )
    return Output(
        "\n\n".join([repr(result), _reading(result), *zones]),
        record,
        f"Saved the fit as {out}." if out else "",
    )


def predict(saved: Path, source: Source, out: Path | None, force: bool) -> Output:
    """The file's rows with their clusters."""
    if out is not None:
        inputs.refuse_overwriting(out, source.file, saved)
        delimiter_for(out)
        check_target(out, force)
    result = bm.load(saved)

    def attempt(source: Source, _: Choice) -> LoadedRows:
        return inputs.new_rows(source, inputs.open_sheet(source, chosen=True), result.table)

    rows = accepted(attempt, source, Choice(None, None, None, None))
    labels, names = result.predict(rows.table), result.component_names
    ours = pd.DataFrame(result.predict_proba(rows.table), columns=names).add_prefix("probability_")
    ours.insert(0, "cluster", np.array(names)[labels] if result._named else labels)
    ours.insert(0, "typicality", result.typicality(rows.table))
    table = beside(rows.whole, ours)
    if isinstance(result, bm.PointFit):
        for sentence in result._overconfidence():
            say(sentence)
    if out is None:
        return Output(as_csv(table).rstrip(), {"rows": table})
    write_csv(table, out, force)
    return Output("", {"rows": table}, f"Wrote {out}.")


def _sizes(k: str) -> list[int]:
    k = k.replace(" ", "")
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", k):
        raise DataError(f"-k must be numbers or ranges, such as 1-5 or 2,4,8, not {k!r}.")
    spans = [
        [whole_number("-k", int(end), 1, MAX_COMPONENTS) for end in item.split("-")] for item in k.split(",")
    ]
    return [size for span in spans for size in range(min(span), max(span) + 1)]


def select(source: Source, choice: Choice, k: str | None, criterion: str, seed: int) -> Output:
    """The ranked grid."""
    checks: Checks = [partial(one_of, "--criterion", criterion, CRITERIA), partial(_sizes, k or "1")]
    rows, families = _rows_and_families(source, choice, checks=checks)
    sizes = None if k is None else _sizes(k)
    result = _selected(rows, choice, families, sizes, criterion=criterion, random_seed=seed)
    return Output(result, _about(rows, seed) | {"verdict": result.verdict, "table": result.table})


def starts(source: Source, choice: Choice, k: int, methods: str, n_init: int, seed: int) -> Output:
    """The map of optima."""
    rows, families = _rows_and_families(source, choice, k)
    model = Mixture(families[0], k, transitions=choice.transitions)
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
