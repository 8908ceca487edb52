"""What the clustering is compared with."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from benchmarks.harness import peer_python


def concatenated(views: Iterable[ArrayLike]) -> np.ndarray:
    """The peers' input: standardised features side by side, with missing values at the mean."""
    return np.nan_to_num(scale(np.hstack([np.asarray(view) for view in views]))).astype(np.float32)


def pca_kmeans(features: np.ndarray, n_clusters: int) -> np.ndarray:
    return KMeans(n_clusters, n_init=20, random_state=0).fit_predict(PCA(0.99).fit_transform(features))


def clustpy_dec(features: np.ndarray, n_clusters: int, scratch: Path) -> tuple[np.ndarray, float]:
    """The labels, and the seconds that the fit alone took."""
    python = peer_python(scratch / "clustpy", "torch==2.14.1", "torchvision==0.29.1", "clustpy==0.0.3")
    given, result = scratch / "peer-features.npy", scratch / "peer-result.npz"
    np.save(given, features)
    script = Path(__file__).with_name("clustpy_dec.py")
    subprocess.run([python, script, given, str(n_clusters), result], check=True, capture_output=True)
    with np.load(result) as found:
        return found["labels"], float(found["seconds"])
