"""One refusal that names all that is wrong with a file and its options, and ends with a command that works.

That command gives the analysis that was asked for. So a remedy may add an option or mend a spelling, but none takes an
option away, changes the kind of data, or drops values that say something of their size.
"""

import io
import os
import re
import shlex
import sys
import textwrap
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from ..errors import DataError
from .inputs import listed, split
from .options import Choice, Source

type Checks = Sequence[Callable[[], object]]  # each raises a DataError, or does nothing
type Changes = dict[str, bool | str]


def accepted[T](
    attempt: Callable[[Source, Choice], T],
    source: Source,
    choice: Choice,
    checks: Checks = (),
) -> T:
    """The result of `attempt`, if neither it nor any of the other options' `checks` is refused."""
    faults = [fault for check in checks if (fault := _fault_of(check))]
    try:
        result = attempt(source, choice)
    except DataError as error:
        found, changes = _all_faults(attempt, source, choice, error)
        raise DataError(_worded([*faults, *found], changes, needs_more=bool(faults))) from None
    if faults:
        raise DataError(_worded(faults, None, needs_more=True))
    return result


def _fault_of(check: Callable[[], object]) -> DataError | None:
    try:
        with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            check()
    except DataError as error:
        return error
    return None


def _all_faults(
    attempt: Callable[[Source, Choice], object], source: Source, choice: Choice, first: DataError
) -> tuple[list[DataError], Changes | None]:
    """Each fault that shows once the earlier ones' remedies are taken; and those remedies, if they are enough."""
    faults, changes = [first], {}
    tried: list[tuple[Source, Choice]] = []
    while (source, choice) not in tried:
        tried.append((source, choice))
        given = asdict(source) | asdict(choice)
        for name, value in faults[-1].options.items():
            if isinstance(value, list):
                value = listed(value if name == "long" else [*split(given[name]), *value])
            changes[name] = value
        if set(split(source.columns)) & set(split(str(changes.get("exclude", "")))) - set(
            split(source.exclude)
        ):
            break  # without a column that was asked for by name, it would be another analysis
        source, choice = _with_changes(source, changes), _with_changes(choice, changes)
        fault = _fault_of(partial(attempt, source, choice))
        if fault is None:
            return faults, changes
        if str(fault) not in map(str, faults):
            faults.append(fault)
    return faults, None


def _with_changes[T: (Source, Choice)](options: T, changes: dict[str, Any]) -> T:
    return replace(options, **{name: value for name, value in changes.items() if name in vars(options)})


def _worded(faults: list[DataError], changes: Changes | None, needs_more: bool) -> str:
    lines = [str(faults[0])]
    if len(faults) > 1:
        lines = [f"There are {len(faults)} things to settle."]
        for number, fault in enumerate(faults, 1):
            lines.append(textwrap.indent(f"{number}. {fault}", "  "))
    if changes:
        condition = "Once the other options are right, this" if needs_more else "This"
        kind = f" if the data are {changes['kind']}" if "kind" in changes else ""
        lines.append(f"{condition} command works{kind}. Check that its choices are the ones that you mean:")
        lines.append(f"  {command_line(_changed(sys.argv[1:], changes))}")
    return "\n".join(lines)


def _changed(arguments: list[str], changes: Changes) -> list[str]:
    """The command's arguments, with these options in place of any that were given."""
    for name, value in changes.items():
        flag, negated = (f"--{prefix}{name.replace('_', '-')}" for prefix in ("", "no-"))
        kept, rest = [], iter(arguments)
        for argument in rest:
            if argument == flag and not isinstance(value, bool):
                next(rest)
            elif argument.partition("=")[0] not in (flag, negated):
                kept.append(argument)
        added = [flag, value] if isinstance(value, str) else [flag if value else negated]
        arguments = kept + added
    return arguments


def command_line(arguments: Sequence[str], windows: bool = os.name == "nt") -> str:
    """The bayesmix command with these arguments, quoted for the user's shell."""
    if not windows:
        return shlex.join(["bayesmix", *arguments])
    # Double quotes mean the same in cmd and in PowerShell, where even a comma needs them.
    quoted = (
        word if re.fullmatch(r"[\w.:/\\-]+", word) else '"' + word.replace('"', '""') + '"'
        for word in arguments
    )
    return " ".join(["bayesmix", *quoted])
