import shlex
import sys

import pytest

import bayesmix as bm
from bayesmix import cli


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, lake):
    """Run a command in a folder that holds lake.csv. Gives its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONWARNINGS", "")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    bm.load_dataset("arctic_lake").to_csv("depths.csv", index=False)
    lake.to_csv("lake.csv", index=False)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["bayesmix", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def offered():
    """The command that ends a refusal, as `run` takes it."""

    def last_line(refusal):
        assert "command works" in refusal, refusal
        return refusal.splitlines()[-1].strip().removeprefix("bayesmix ")

    return last_line
