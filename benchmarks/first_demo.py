"""Time `make demo` in a fresh clone, with its installing and compiling, beside an earlier commit.

python -m benchmarks.first_demo COMMIT
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from .common import timed

HERE = Path(__file__).parents[1]


def seconds_at(commit):
    """The first `make demo` of a new clone at this commit, and then the second."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        run(["git", "clone", HERE, "."])
        run(["git", "checkout", commit])
        first = timed(partial(run, ["make", "demo"]))[0]
        run(["rm", "-r", "bayesmix-demo"])
        return first, timed(partial(run, ["make", "demo"]))[0]


if __name__ == "__main__":
    there, here = seconds_at(sys.argv[1]), seconds_at("HEAD")
    for which, ours, theirs in zip(("first", "second"), here, there):
        print(
            f"The {which} time: {ours:.0f} s here and {theirs:.0f} s there, which is {ours / theirs:.2f} times."
        )
