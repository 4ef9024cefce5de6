"""How results print, and how long work shows its progress."""

import html
import multiprocessing
import shutil
import sys
import textwrap
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import pandas as pd
from tqdm import tqdm

type Section = str | pd.DataFrame

MOST_ROWS = 40  # of a printed table
_QUIET_SECONDS, _REDRAW_SECONDS = 1.0, 0.2  # before progress is first shown, and between its updates


def number(value: float) -> str:
    """Four significant digits, but never fewer than two decimals: log-likelihoods differ there."""
    return f"{value:.2f}" if 100 <= abs(value) < 1e12 else f"{value:.4g}"


def short(value: float) -> str:
    """As `number`, but two digits are enough for a small one."""
    return f"{value:.2g}" if abs(value) < 0.01 else number(value)


def count(n: int, noun: str) -> str:
    """``1 row``, ``2 rows``."""
    return f"{n:,} {noun}" + ("" if n == 1 else "s")


def changed_options(instance: Any) -> dict[str, object]:
    """Return the fields of a dataclass that differ from their defaults, among those that count in comparing it."""
    return {
        option.name: getattr(instance, option.name)
        for option in fields(instance)
        if option.compare and getattr(instance, option.name) != option.default
    }


def table_html(table: pd.DataFrame, max_rows: int | None = MOST_ROWS) -> str:
    """A table as HTML, with all text escaped."""
    return table.to_html(float_format=number, max_rows=max_rows, na_rep="", border=0, escape=True)


class Printable(ABC):
    """A result that prints as a few sentences and short tables, in a terminal or a notebook."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""

    def __repr__(self) -> str:
        return "\n\n".join(
            textwrap.fill(part, 100)
            if isinstance(part, str)
            else part.to_string(float_format=number, max_rows=MOST_ROWS, na_rep="")
            for part in self.sections()
        )

    def _repr_html_(self) -> str:
        body = "".join(
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else table_html(part)
            for part in self.sections()
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class _Terminal:
    """The last line of standard error."""

    def __init__(self) -> None:
        self.width = 0

    def show(self, text: str) -> None:
        text = text[: shutil.get_terminal_size().columns - 1]  # a line that wraps cannot be written over
        print(f"\r{text:{self.width}}", end="", file=sys.stderr, flush=True)
        self.width = len(text)

    def erase(self) -> None:
        if self.width:
            print(f"\r{'':{self.width}}\r", end="", file=sys.stderr, flush=True)
        self.width = 0

    def finish(self, text: str) -> None:
        self.erase()


class _Cell:
    """One output of a notebook's cell. It is updated in place, so that an export holds only its last state."""

    def __init__(self) -> None:
        self.name, self.shown = uuid.uuid4().hex, False

    def show(self, text: str) -> None:
        from IPython.display import display

        display({"text/plain": text}, raw=True, display_id=self.name, update=self.shown)
        self.shown = True

    def finish(self, text: str) -> None:
        if self.shown:
            self.show(text)


_terminal = _Terminal()


@lru_cache(maxsize=1)
def _cell(execution_count: int) -> _Cell:
    """All the jobs of one cell share its line."""
    return _Cell()


def _watched_line() -> _Terminal | _Cell | None:
    """Where progress is seen. Workers show none, since the stage that gave them their tasks counts those."""
    if threading.current_thread() is not threading.main_thread() or multiprocessing.parent_process():
        return None
    if "ipykernel" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        return _cell(shell.execution_count)
    return _terminal if sys.stderr is not None and sys.stderr.isatty() else None


class _Job:
    """The stages that are running, outermost first, and the one line that shows them."""

    def __init__(self, line: _Terminal | _Cell) -> None:
        self.line, self.began = line, time.monotonic()
        self.due = self.began + _QUIET_SECONDS
        self.stages: list[_Stage] = []

    def timed(self, text: str) -> str:
        return f"[{tqdm.format_interval(time.monotonic() - self.began)}] {text}"

    def draw(self, at_once: bool) -> None:
        now = time.monotonic()
        if now >= (self.began + _QUIET_SECONDS if at_once else self.due):
            self.line.show(self.timed(" > ".join(stage.text for stage in self.stages)))
            self.due = now + _REDRAW_SECONDS


@dataclass
class _Stage:
    """The file that a stage's bar writes to, which is its part of the job's line."""

    job: _Job
    counted: bool
    text: str = ""

    def write(self, text: str) -> None:
        if text.strip():
            self.text = text.strip()
            self.job.draw(at_once=not self.counted)  # without a count, it will not write again

    def flush(self) -> None:
        """Nothing is held back."""


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


@contextmanager
def progress(label: str, total: int) -> Iterator[tqdm]:
    """Count a stage's `total` steps, on the line that it shares with the stages around it.

    The line appears once the outermost stage has lasted a second. ``TQDM_DISABLE=1`` silences it.
    """
    line = _watched_line()
    if line is None:
        yield tqdm(total=total, disable=True)
        return
    job = _job.get() or _Job(line)
    part, token, ending = _Stage(job, total > 0), _job.set(job), "stopped"
    job.stages.append(part)
    layout = "{desc} {n_fmt}/{total_fmt}{postfix}" if total else "{desc}"
    try:
        # Without a position, tqdm would move the cursor to give each nested bar a line.
        with tqdm(
            total=total, desc=label, file=part, bar_format=layout, position=0, miniters=0, leave=False
        ) as bar:
            yield bar
        ending = "done"
    finally:
        job.stages.pop()
        _job.reset(token)
        if not job.stages:
            line.finish(job.timed(f"{label}: {ending}"))


def stage(label: str) -> AbstractContextManager[object]:
    """Name a stage whose steps are not counted."""
    return progress(label, 0)


def erase_progress() -> None:
    """Clear the terminal's line for a message. It comes back at the next step."""
    _terminal.erase()
