"""Time whole analyses by `bayesmix compare`, report included, perhaps beside another checkout.

python -m benchmarks.analysis [--against CHECKOUT] [--warm-up] [--repeats N] [TABLE ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from .common import real_table, timed

HERE = Path(__file__).parents[1]
# Each table's options.
ANALYSES = {
    "wine": "--kind continuous",
    "olive_oil": "--kind compositional --detection-limits smallest",
    "kommos": "--kind compositional",
    "penguins": "--kind continuous --exclude year",
    "arctic_lake": "--exclude depth",
    "lapaloma": "--kind compositional --detection-limits smallest",
    "ravel": "--kind counts --exclude pH,Nugent_score -k 5",
    "aber": "--order depth --detection-limits smallest",
}


def analyse(checkout, name, folder):
    """What one checkout's `compare` prints as JSON, from a new process."""
    file = folder / f"{name}.csv"
    command = [sys.executable, "-m", "bayesmix", "compare", file, *ANALYSES[name].split(), "--json"]
    with tempfile.TemporaryDirectory() as out:
        done = subprocess.run(
            [*command, "--out", out],
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{name} failed in {checkout}:\n{done.stderr}")
    return json.loads(done.stdout)


def outcome(record):
    """The model, each point method's log-likelihood, and the posterior's verdict."""
    points = [row for row in record["table"] if row["fit"] != "posterior"]
    heights = ", ".join(f"{row['fit']} {row['log_likelihood']:.1f}" for row in points)
    posterior = "passes" if record["diagnostics"] and record["diagnostics"]["ok"] else "fails"
    first = record["table"][0]
    return f"{first['family']}, K = {first['sizes'].count('/') + 1}; {heights}; the posterior {posterior}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"Of {', '.join(ANALYSES)}; all by default.")
    parser.add_argument("--against", type=Path, help="Another checkout, to time in the same run.")
    parser.add_argument("--repeats", type=int, default=1, help="Timed runs, of which the median is given.")
    parser.add_argument("--warm-up", action="store_true", help="Run each analysis first, to compile kernels.")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(ANALYSES):
        parser.error(f"No such table: {', '.join(sorted(unknown))}.")
    checkouts = {"here": HERE}
    if options.against:
        if not (options.against / "bayesmix").is_dir():  # or the installed package would be timed
            parser.error(f"{options.against} is no checkout of bayesmix.")
        checkouts["there"] = options.against.resolve()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.tables or ANALYSES:
            real_table(name).to_csv(Path(folder, f"{name}.csv"), index=False)
            seconds = {}
            for where, checkout in checkouts.items():
                work = partial(analyse, checkout, name, Path(folder))
                if options.warm_up:
                    work()
                seconds[where], record = timed(work, options.repeats)
                print(f"{name:12} {where:6} {seconds[where]:7.1f} s  {outcome(record)}", flush=True)
            if options.against:
                print(
                    f"{name:12} {'ratio':6} {seconds['there'] / seconds['here']:7.2f} times as fast here",
                    flush=True,
                )


if __name__ == "__main__":
    main()
