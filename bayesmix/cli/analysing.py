"""What `compare` and `demo` do: run a whole analysis, write its report, and sum it up."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import bayesmix as bm

from ..analysis.result import Analysis
from ..analysis.stages import POINT_METHODS, Request, stages
from ..arrays import Array
from ..comparison.matching import classes_of
from ..comparison.result import Comparison
from ..data.bundled import DATASETS
from ..data.kinds import ColumnKinds, KindName
from ..errors import DataError, settle_seed, whole_number
from ..reading.sheet import Sheet
from ..report.findings import Finding
from ..report.folder import check_folder, for_saved_fits, prepared_folder, write_results
from ..report.order import DOES_ORDER_MATTER
from ..report.reading import WHAT_THEY_ARE
from ..results.base import Fit
from ..second_process import SecondProcess
from ..selection.families import Families
from ..selection.words import model_name
from . import inputs
from .inputs import LoadedRows
from .options import Choice, Plan, Source
from .output import Output, say
from .preparing import rows_and_families
from .records import fit_record, reading_record, run_record
from .refusal import command_line


def demo(plan: Plan, helper: SecondProcess) -> Output:
    """Run `compare` on the Arctic lake."""
    lake, parts = bm.load_dataset("arctic_lake"), ["sand", "silt", "clay"]
    rows = inputs.load(Source(plan.out, ",".join(parts)), Sheet(lake.set_axis(lake.index + 1), parts), parts)
    _check_plan(plan)
    # Advice must be a command that works, and `demo` takes none of the options that it may add.
    arguments = ["compare", str(DATASETS / "arctic_lake.csv"), "--exclude", "depth", "--out", str(plan.out)]
    return _analysed(
        rows, _request(plan, None, None, None, None), plan, "Arctic lake sediments", arguments, helper
    )


def compare(
    source: Source, choice: Choice, k: int | None, truth: str | None, plan: Plan, helper: SecondProcess
) -> Output:
    """Fit a file's rows by every method, and write their report."""
    checks = [
        partial(inputs.refuse_overwriting, plan.out / "assignments.csv", source.file),
        partial(_check_plan, plan),
    ]
    rows, families = rows_and_families(source, choice, k, truth, checks)
    classes = None
    if truth:
        classes = classes_of(inputs.known_classes(rows.sheet, truth), rows.table).to_numpy()
    request = _request(plan, families[0].kind, None if choice.open else families, k, classes)
    request = replace(request, transitions=choice.transitions)
    return _analysed(rows, request, plan, source.file.name, sys.argv[1:], helper)


def _request(
    plan: Plan, kind: KindName | None, families: Families, k: int | None, truth: Array | None
) -> Request:
    return Request(
        kind, families, k, truth, "laplace" if plan.approximate else plan.posterior, plan.workers, plan.seed
    )


def _methods(plan: Plan) -> list[str]:
    return [*POINT_METHODS, "posterior"] if plan.posterior else [*POINT_METHODS]


def _check_plan(plan: Plan) -> None:
    """Refuse a bad plan or folder before any work, since each later write replaces what an earlier one left."""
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
        if name == "kind":  # --kind is for the columns that --categorical and --events do not name
            value = _kind_of_the_rest(value, arguments)
        for flag in [flags[name], *(["--matrix", "--rank"] if name == "family" else [])]:
            arguments = _without(arguments, flag)
        if value is not None:
            arguments = [*arguments, flags[name], str(value)]
    return command_line(arguments)


def _kind_of_the_rest(kind: object, arguments: list[str]) -> object:
    if not isinstance(kind, ColumnKinds):
        return kind
    is_declared = [_without(arguments, f"--{name}") != arguments for name, _ in kind]
    return kind[is_declared.index(False) if False in is_declared else 0][0]


def _without(arguments: list[str], flag: str) -> list[str]:
    """The arguments, less an option and its value."""
    return [
        word
        for before, word in zip(["", *arguments], arguments)
        if flag not in (before, word) and not word.startswith(f"{flag}=")
    ]


def _analysed(
    rows: LoadedRows, request: Request, plan: Plan, title: str, arguments: list[str], helper: SecondProcess
) -> Output:
    """Run the analysis, write what it finds, and sum it up. Its advice adds options to these `arguments`."""
    out = prepared_folder(plan.out, _methods(plan), plan.force)
    analysis, kept = _run_and_keep(rows, request, out, helper)
    for note in analysis.notes:
        rows.note(note)
    comparison, best, again = analysis.comparison, analysis.best, partial(_again, arguments)
    from ..report import page  # it brings in Matplotlib, for which the first answer need not wait

    source = page.Source(title, rows.whole, rows.notes, command_line(sys.argv[1:]), again)
    report = page.write_page(comparison, analysis.background, source, out, True, helper, earlier=kept)
    findings = for_saved_fits(analysis._answers, comparison, out)
    record = run_record(replace(rows, table=best.table), plan.seed) | {
        "verdict": comparison.verdict,
        "findings": analysis.findings.assign(explanation=[found.explanation(again) for found in findings]),
        "table": comparison.table.rename_axis("fit"),
        "agreement": comparison.agreement.to_dict(),
        "estimates": comparison.estimates,
        "labels": comparison.labels.to_dict("list"),
        "diagnostics": fit_record(best).get("diagnostics"),
        "remarks": comparison.remarks,
        "doubted_labels": best.doubted_labels.rename_axis("row"),
        "selection": analysis.selection.verdict if len(analysis.selection.table) > 1 else None,
        "zones": best.zones() if best.table.recipe.order else None,
        "report": str(report),
    }
    closing = f"\nWrote {report}, with the figures, assignments and fits beside it."
    return Output(
        _one_screen(best, findings, again), record | reading_record(best, comparison.profiles), closing
    )


def _run_and_keep(
    rows: LoadedRows, request: Request, out: Path, helper: SecondProcess
) -> tuple[Analysis, Comparison | None]:
    """Run the stages. The fits are saved on the way, since what follows them is long and may be interrupted.

    Returns the analysis, and the comparison that was saved.
    """
    saved, saving = None, None
    try:
        for analysis in stages(rows.table, request, helper):
            if len(analysis.fits) == 1 and saved is None and len(analysis.selection.table) > 1:
                say(analysis.selection.verdict)
            if len(analysis.fits) > 1 and not (saved and saved.fits["em"] is analysis.fits["em"]):
                say(f"Saving the point fits and their assignments in {out}.")
                saved, alone = analysis.comparison, SecondProcess(1, [])
                saving = helper.begin(write_results, saved, out, rows.whole, True, alone)
                sampling = "Sampling the posterior, and then writing" if request.posterior else "Writing"
                say(f"{sampling} the report.")
            elif saving and "posterior" in analysis.fits and not analysis.finished:
                saving.result  # noqa: B018
                write_results(analysis.comparison, out, rows.whole, True, helper, earlier=saved)
                saved = analysis.comparison
    finally:
        if saving:
            saving.result  # noqa: B018
    return analysis, saved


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
