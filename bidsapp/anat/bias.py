"""The bias field: the smooth gain of the coil, as a sum of broad Gaussians in the logarithm."""

import numpy as np
import torch
from torch import Tensor

from bidsapp.spatial.grids import Grid
from bidsapp.spatial.sampling import separable, tensor

WIDTH = 30.0
"""The sigma of each Gaussian, and the distance between two, in mm."""

_RIDGE = 1e-4


def fit_log_bias(log_ratio: Tensor, weights: Tensor, grid: Grid) -> Tensor:
    """The smooth field nearest to `log_ratio` by weighted ridge regression; all have the grid's shape."""
    bases = [_gaussians(size, spacing) for size, spacing in zip(grid.shape, grid.spacing, strict=True)]
    a, b, c = (len(basis) for basis in bases)
    weights = weights / weights.sum()
    level = (weights * log_ratio).sum()
    pairs = [(basis[:, None] * basis).flatten(0, 1) for basis in bases]
    gram = (
        separable(weights, pairs).reshape(a, a, b, b, c, c).permute(0, 2, 4, 1, 3, 5).reshape(a * b * c, -1)
    )
    moments = separable(weights * (log_ratio - level), bases).flatten()
    coefficients = torch.linalg.solve(gram.double() + _RIDGE * torch.eye(len(gram)), moments.double())
    return level + separable(coefficients.float().reshape(a, b, c), [basis.T for basis in bases])


def _gaussians(size: int, spacing: float) -> Tensor:
    """Shape (k, size): centred on the axis, and reaching to both its ends."""
    positions = (np.arange(size) - (size - 1) / 2) * spacing / WIDTH
    reach = np.ceil(positions[-1])
    return tensor(np.exp(-0.5 * (positions - np.arange(-reach, reach + 1)[:, None]) ** 2))
