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
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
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


def joined_with_and(items: Iterable[object]) -> str:
    """Write the items as a sentence lists them: "a, b and c"."""
    *others, last = [*map(str, items)] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def changed_options(instance: Any) -> dict[str, object]:
    """Return the fields of a dataclass that differ from their defaults, among those that count in comparing it."""
    return {
        option.name: getattr(instance, option.name)
        for option in fields(instance)
        if option.compare and getattr(instance, option.name) != option.default
    }


def table_html(table: pd.DataFrame, max_rows: int | None = None) -> str:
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
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else table_html(part, MOST_ROWS)
            for part in self.sections()
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class _Terminal:
    """The last line of standard error."""

    def __init__(self) -> None:
        self.width = 0

    def show(self, text: str, ending: str = "") -> None:
        """Write over the line. The `text` is cut short to leave room for the `ending`."""
        room = shutil.get_terminal_size().columns - 1  # a line that wraps cannot be written over
        text = (text[: max(room - len(ending), 0)] + ending)[:room]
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

    def show(self, text: str, ending: str = "") -> None:
        from IPython.display import display

        display({"text/plain": text + ending}, raw=True, display_id=self.name, update=self.shown)
        self.shown = True

    def finish(self, text: str) -> None:
        if self.shown:
            self.show(text)


_terminal = _Terminal()
_drawing = threading.RLock()  # an aside draws the line from other threads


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
        self.asides: list[str] = []

    def timed(self, text: str) -> str:
        return f"[{tqdm.format_interval(time.monotonic() - self.began)}] {text}"

    def draw(self, at_once: bool) -> None:
        """Show the line if it is due or, `at_once`, if the quiet second has passed."""
        with _drawing:
            now = time.monotonic()
            texts = [stage.text for stage in self.stages if stage.text]  # a disabled bar writes none
            if texts and now >= (self.began + _QUIET_SECONDS if at_once else self.due):
                self.line.show(self.timed(" > ".join(texts)), f" > {self.asides[-1]}" if self.asides else "")
                self.due = now + _REDRAW_SECONDS

    def redraw_until(self, stop: threading.Event) -> None:
        """Keep the line up to date while no stage takes a step."""
        while not stop.wait(_REDRAW_SECONDS) and self.stages:
            self.draw(at_once=False)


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


_job: _Job | None = None  # only the main thread starts one, and every thread sees it


@contextmanager
def progress(label: str, total: int) -> Iterator[tqdm]:
    """Count a stage's `total` steps, on the line that it shares with the stages around it.

    The line appears once the outermost stage has lasted a second. ``TQDM_DISABLE=1`` silences it.
    """
    global _job
    line = _watched_line()
    if line is None:
        yield tqdm(total=total, disable=True)
        return
    job = _job = _job or _Job(line)
    part, ending = _Stage(job, total > 0), "stopped"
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
        with _drawing:
            job.stages.pop()
            if not job.stages:
                _job = None
                line.finish(job.timed(f"{label}: {ending}"))


def stage(label: str) -> AbstractContextManager[object]:
    """Name a stage whose steps are not counted."""
    return progress(label, 0)


@contextmanager
def aside(text: str) -> Iterator[None]:
    """End the running job's line with `text`, and go on drawing it even if the main thread is busy.

    Any thread of the main process may open one, and the latest that is open is shown. It does nothing if no job is
    running or nobody watches.
    """
    job, closed = _job, threading.Event()
    if job is None or multiprocessing.parent_process():  # a forked process inherits the job
        yield
        return
    with _drawing:
        job.asides.append(text)
    try:
        job.draw(at_once=True)
        threading.Thread(target=job.redraw_until, args=(closed,), daemon=True).start()
        yield
    finally:
        closed.set()
        with _drawing:
            job.asides.remove(text)
            job.draw(at_once=True)


@contextmanager
def progress_erased() -> Iterator[None]:
    """Keep the terminal's line clear while a message is printed. It comes back at the next step."""
    with _drawing:
        _terminal.erase()
        yield
