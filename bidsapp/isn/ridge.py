"""Ridge regression: the baseline, and the compact network's linear path."""

from typing import NamedTuple

import numpy as np
import torch

from bidsapp.cohort.splits import assign_folds
from bidsapp.isn.subspace import spectrum

_PENALTIES = np.logspace(-5, 2, 22)
_PEOPLE_LEFT_OUT = 8


class Ridge(NamedTuple):
    coefficients: np.ndarray
    validation: np.ndarray
    """Each person's prediction by the fit that leaves them and their relatives out."""


def fit_ridge(
    features: np.ndarray, y: np.ndarray, nuisance: np.ndarray, family: np.ndarray, rng: np.random.Generator
) -> Ridge:
    """The ridge with the least error in small groups of families left out in turn, found without refitting.

    `nuisance` has orthonormal columns, a constant among them, which go unpenalised; `y` is orthogonal to it.
    """
    free, target, design = (torch.tensor(part, dtype=torch.float32) for part in (nuisance, y, features))
    design = design - free @ (free.T @ design)
    values, vectors = spectrum(design.T @ design)
    left = design @ vectors / values.sqrt()
    projected = left.T @ target
    shrinkage = values / (values + torch.tensor(_PENALTIES[:, None], dtype=torch.float32) * values[:1].sum())
    errors = target - (shrinkage * projected) @ left.T

    n_groups = min(len(np.unique(family)), max(40, len(y) // _PEOPLE_LEFT_OUT))
    group_of = assign_folds(family, n_groups, rng)
    for group in range(n_groups):
        rows = np.flatnonzero(group_of == group)
        hat = (left[rows] * shrinkage[:, None]) @ left[rows].T + free[rows] @ free[rows].T
        errors[:, rows] = torch.linalg.solve(1.00001 * torch.eye(len(rows)) - hat, errors[:, rows, None])[
            ..., 0
        ]
    best = errors.square().sum(dim=1).argmin()
    coefficients = vectors @ (shrinkage[best] * projected / values.sqrt())
    return Ridge(coefficients.numpy(), (target - errors[best]).numpy())
