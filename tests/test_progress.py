import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partialmethod

import nbformat
import pytest
from nbclient import NotebookClient
from tqdm import tqdm

from bayesmix import display
from bayesmix.cli.output import say
from bayesmix.display import aside, progress, stage
from tests.cases import ROOT


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """The lines that are seen, after each carriage return has written over what was there."""
        lines = []
        for written in self.getvalue().split("\n"):
            seen = ""
            for piece in written.split("\r"):
                seen = piece + seen[len(piece) :]
            lines.append(seen.rstrip())
        return lines


@pytest.fixture
def no_delay(monkeypatch):
    monkeypatch.setattr(display, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(display, "_REDRAW_SECONDS", 0)


def test_nested_and_successive_stages_share_one_line_of_a_terminal(no_delay, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with stage("Fitting"):
        for label in ("Replicates", "Starts"):
            with progress(label, 3) as bar:
                bar.update(2)
                bar.refresh()
                (line,) = terminal.screen()
                assert line.endswith(f"] Fitting > {label} 2/3")
        say("Hello.")
        with stage("Drawing"):
            assert terminal.screen()[1].endswith("] Fitting > Drawing")
    assert terminal.screen() == ["Hello.", ""]


def test_workers_and_pipes_show_nothing(no_delay, monkeypatch):
    def work():
        with progress("Starts", 3) as bar:
            bar.update()

    monkeypatch.setattr(sys, "stderr", pipe := io.StringIO())
    work()
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with ThreadPoolExecutor(1) as thread:
        thread.submit(work).result()
    assert pipe.getvalue() == terminal.getvalue() == ""


def test_an_aside_from_any_thread_ends_the_line_while_it_is_open(no_delay, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(display, "_REDRAW_SECONDS", 60)  # so that only opening and closing draw
    with stage("Fitting"), ThreadPoolExecutor(1) as thread, ExitStack() as opened:
        thread.submit(opened.enter_context, aside("compiling")).result()
        with aside("compiling"), stage("Drawing"):
            assert terminal.screen()[0].endswith("] Fitting > Drawing > compiling")
        assert terminal.screen()[0].endswith("] Fitting > compiling")
        thread.submit(opened.close).result()
        assert terminal.screen()[0].endswith("] Fitting")
    assert terminal.screen() == [""]


def test_an_aside_appears_after_the_quiet_time_although_no_step_is_taken(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("COLUMNS", "31")
    with stage("Fitting a model with a long name"), aside("compiling"):
        assert terminal.getvalue() == ""
        deadline = time.monotonic() + 30
        while not terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert terminal.screen()[0].partition("] ")[2] == "Fitting a  > compiling"
    assert terminal.screen() == [""]


def test_an_aside_that_outlasts_its_job_draws_no_more(no_delay, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with ExitStack() as opened:
        with stage("Fitting"):
            opened.enter_context(aside("compiling"))
        written = terminal.getvalue()
        time.sleep(0.05)
    assert "compiling" in written
    assert (terminal.getvalue(), terminal.screen()) == (written, [""])


@pytest.mark.parametrize("why", ["no job", "a pipe", "disabled"])
def test_an_aside_that_nobody_would_see_writes_nothing(why, no_delay, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO() if why == "a pipe" else Terminal())
    if why == "disabled":  # as by TQDM_DISABLE, which tqdm reads only when it is imported
        monkeypatch.setattr(tqdm, "__init__", partialmethod(tqdm.__init__, disable=True))
    with nullcontext() if why == "no job" else stage("Fitting"), aside("compiling"):
        time.sleep(0.05)
    assert stream.getvalue() == ""


def test_each_cell_of_a_notebook_keeps_one_line(monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    setup = "from bayesmix import display as d\nd._QUIET_SECONDS = d._REDRAW_SECONDS = 0"
    work = """
for label in ("Models", "Sampling"):
    with d.progress(label, 20) as bar:
        for _ in range(20):
            with d.progress("Starts", 8), d.aside("compiling"):
                bar.update()
"""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, [setup, work, work])))
    NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    for cell in notebook.cells[1:]:
        (output,) = cell.outputs
        assert output.data["text/plain"].partition("] ")[2] == "Sampling: done"
