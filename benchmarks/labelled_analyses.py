"""`analyse` with its defaults on the labelled tables: whether the posterior passes, and how long it takes.

python -m benchmarks.labelled_analyses [TABLE ...]
"""

import sys
import warnings
from functools import partial

import bayesmix as bm

from .common import timed
from .labelled import index_of, load

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    index = index_of("labelled")
    for name in sys.argv[1:] or (index["rows"] * index["columns"] ** 2).sort_values().index:
        seconds, analysis = timed(partial(bm.analyse, load(name)[0], kind=index["kind"][name], random_seed=0))
        trouble = (
            list(analysis.best.diagnostics.trouble) if "posterior" in analysis.fits else ["no posterior"]
        )
        outcome = f"fails: {', '.join(trouble)}" if trouble else "passes"
        steps = f", {len(analysis.notes)} notes" if analysis.notes else ""
        print(
            f"{name:20} {seconds:6.1f} s  K = {analysis.best.model.n_components}{steps}; {outcome}",
            flush=True,
        )
