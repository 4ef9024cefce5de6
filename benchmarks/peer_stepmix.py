"""Single starts of StepMix, in the peers' own environment. Prints each one's seconds and log-likelihood."""

import sys
import time
import warnings

import numpy as np
from stepmix import StepMix

measurement, n_components, n_starts, x = (
    sys.argv[1],
    int(sys.argv[2]),
    int(sys.argv[3]),
    np.loadtxt(sys.argv[4]),
)
warnings.simplefilter("ignore")
for seed in range(n_starts):
    peer = StepMix(n_components, measurement=measurement, random_state=seed, verbose=0, progress_bar=0)
    began = time.perf_counter()
    peer.fit(x)
    print(time.perf_counter() - began, peer.score(x) * len(x))
