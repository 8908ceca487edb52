"""The thesis's tests before clustering: Hopkins' statistic, and the bend of BIC and of the distortion."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors


def hopkins(points: np.ndarray, rng: np.random.Generator) -> float:
    """Equation 4-2. It is 0.5 for uniform points, and well above that for one Gaussian too."""
    count = max(5, len(points) // 10)
    uniform = rng.uniform(points.min(axis=0), points.max(axis=0), (count, points.shape[1]))
    index = NearestNeighbors().fit(points)
    to_uniform = index.kneighbors(uniform, 1)[0].sum()
    to_real = index.kneighbors(rng.permutation(points)[:count], 2)[0][:, 1].sum()
    return float(to_uniform / (to_uniform + to_real))


def k_means(points: np.ndarray, n_clusters: int, seed: int) -> KMeans:
    return KMeans(n_clusters, n_init=20, random_state=seed).fit(points)


def bends(points: np.ndarray, allowed: range, seed: int) -> pd.DataFrame:
    """n_clusters, bic, distortion and bend: the summed curvature of the two curves, each scaled to 0-1."""
    (n_people, n_dimensions), rows = points.shape, []
    for k in range(1, allowed[-1] + 2):
        fitted = k_means(points, k, seed)
        distortion, sizes = max(fitted.inertia_ / n_people, 1e-12), np.unique_counts(fitted.labels_).counts
        spread = n_people * n_dimensions / 2 * (np.log(2 * np.pi * distortion / n_dimensions) + 1)
        likelihood = sizes @ np.log(sizes / n_people) - spread
        rows.append((k, k * (n_dimensions + 1) * np.log(n_people) - 2 * likelihood, distortion))
    table = pd.DataFrame(rows, columns=["n_clusters", "bic", "distortion"])
    curves = table[["bic", "distortion"]] / (np.ptp(table[["bic", "distortion"]].to_numpy(), axis=0) + 1e-12)
    return table.assign(bend=curves.diff().diff().shift(-1).sum(axis=1, min_count=2))
