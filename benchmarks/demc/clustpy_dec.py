"""ClustPy's DEC with its defaults, for the peer's own interpreter: FEATURES.npy K RESULT.npz."""

import sys
import time

import numpy as np
from clustpy.deep import DEC

features, n_clusters = np.load(sys.argv[1]), int(sys.argv[2])
start = time.perf_counter()
labels = DEC(n_clusters, random_state=0).fit(features).labels_
np.savez(sys.argv[3], labels=labels, seconds=time.perf_counter() - start)
