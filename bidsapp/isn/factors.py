"""The spatially compact ways in which a cohort's grey matter varies, found without the target."""

import numpy as np
import torch
from torch import Tensor, nn

from bidsapp.isn.subspace import Subspace

_FEW_FACTORS, _MAX_FACTORS = 24, 128
_MAX_VOXELS = 5000
_N_ITERATIONS = 30
_THRESHOLD = 0.7


class Factors(nn.Module):
    """From centred maps (people, voxels) to factor scores (people, factors), of about unit variance."""

    axes: Tensor
    """Shape (factors, voxels): the leading principal axes."""
    to_scores: Tensor
    to_patterns: Tensor

    def __init__(self, n_factors: int, n_voxels: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(n_factors, n_voxels))
        self.register_buffer("to_scores", torch.zeros(n_factors, n_factors))
        self.register_buffer("to_patterns", torch.zeros(n_factors, n_factors))

    @classmethod
    def fit(cls, subspace: Subspace) -> "Factors":
        """Probabilistic PCA, whose noise is the first eigenvalue left out, rotated to sparse patterns."""
        values = torch.from_numpy(subspace.eigenvalues)
        count = max(1, min(_MAX_FACTORS, len(values) // 3), min(_FEW_FACTORS, 2 * len(values) // 3))
        factors = cls(count, subspace.maps.shape[1])
        factors.axes.copy_(torch.from_numpy(subspace.back_project(np.eye(count))))
        signal = (values[:count] - values[count:][:1].sum())[:, None]
        sampled = factors.axes[:, :: -(-factors.axes.shape[1] // _MAX_VOXELS)]
        rotation = _sparsest(signal.sqrt() * sampled, _varimax(signal / values[:count, None] * sampled))
        factors.to_scores.copy_(signal.sqrt() / values[:count, None] * rotation)
        factors.to_patterns.copy_((signal.sqrt() * rotation).T)
        return factors

    def forward(self, centred: Tensor) -> Tensor:
        return centred @ self.axes.T @ self.to_scores

    def patterns(self) -> Tensor:
        """Shape (factors, voxels): the change in grey matter for each unit of a score."""
        return self.to_patterns @ self.axes


def _varimax(maps: Tensor) -> Tensor:
    """The rotation (k, k) of `maps` (k, voxels) with the most variance in their squares (Kaiser 1958)."""
    rotation = torch.eye(len(maps))
    for _ in range(_N_ITERATIONS):
        turned = rotation.T @ maps
        squares = turned.square()
        rotation = _nearest_rotation(maps, turned * (squares - squares.mean(dim=1, keepdim=True)))
    return rotation


def _sparsest(maps: Tensor, rotation: Tensor) -> Tensor:
    """Turn the maps towards their soft-thresholded selves. Unlike varimax, this parts maps that overlap."""
    for _ in range(_N_ITERATIONS):
        turned = rotation.T @ maps
        threshold = _THRESHOLD * turned.square().mean(dim=1, keepdim=True).sqrt()
        rotation = _nearest_rotation(maps, turned - turned.clamp(-threshold, threshold))
    return rotation


def _nearest_rotation(maps: Tensor, targets: Tensor) -> Tensor:
    left, _, right = torch.linalg.svd(maps @ targets.T)
    return left @ right
