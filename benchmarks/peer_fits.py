"""One fit by a Python peer, in the peers' own environment. Prints its seconds and log-likelihood."""

import sys
import time

import numpy as np
from fmvmm.mixtures.DMM_Soft import DMM_Soft
from studenttmixture import EMStudentMixture

name, x = sys.argv[1], np.loadtxt(sys.argv[2])
peer = {
    "fmvmm": DMM_Soft(2, verbose=False),
    "fmvmm converged": DMM_Soft(2, tol=1e-8, max_iter=100_000, verbose=False),
    "studenttmixture": EMStudentMixture(4, fixed_df=False),
}[name]
began = time.perf_counter()
peer.fit(x)
seconds = time.perf_counter() - began
print(seconds, peer.score_samples(x).sum() if name == "studenttmixture" else peer.log_likelihood_new)
