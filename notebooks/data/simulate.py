"""Write the simulated laboratory file of lesson 10, and the truth behind it. Nothing here was measured."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

N_ROWS, N_MISSING, N_REFERENCES = 150, 12, 12
METALS = ["Zn", "Cu", "Pb", "Ni", "Co"]
ALPHA = {"bedrock": [24, 10, 6, 12, 5], "mine": [34, 9, 14, 4, 1.5], "third": [18, 26, 5, 7, 2.5]}
COBALT_LIMIT = 8  # mg/kg

rng = np.random.default_rng(1)
km = np.sort(rng.uniform(0, 30, N_ROWS)).round(1)
weights = softmax(np.column_stack([0 * km, 2 - 0.2 * km, -3 + 0.11 * km]), axis=1)
sources = rng.multinomial(1, weights).argmax(axis=1)
amounts = np.array([rng.dirichlet(alpha) for alpha in np.array(list(ALPHA.values()))[sources]])
amounts *= rng.lognormal(np.log(250), 0.3, (N_ROWS, 1))

names = pd.Index([f"S{i + 1:03}" for i in range(N_ROWS)], name="sample")
truth = pd.DataFrame(amounts.round(1), names, METALS).assign(source=np.array(list(ALPHA))[sources])

report = truth.astype(str).assign(source="", km=km)
report.loc[truth["Co"] < COBALT_LIMIT, "Co"] = f"<{COBALT_LIMIT}"
report.loc[rng.choice(names, N_MISSING, replace=False), "Ni"] = ""
for source in ("bedrock", "mine"):
    references = rng.choice(names[truth["source"] == source], N_REFERENCES, replace=False)
    report.loc[references, "source"] = source
report.loc[references[0], "source"] = "bedrock"  # one slip of the pen

here = Path(__file__).parent
report.to_csv(here / "simulated-sediments.csv")
truth.to_csv(here / "simulated-sediments-truth.csv")
