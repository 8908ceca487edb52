"""The grey matter that goes with each network's loading (Haufe et al. 2014)."""

import numpy as np
import torch

from bidsapp.cohort.adjust import Rows
from bidsapp.isn.factors import Factors
from bidsapp.isn.store import blocks
from bidsapp.isn.subspace import principal_components

_CHANCE_ERRORS = 2.0


def grey_matter_patterns(maps: Rows, loadings: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """Shape (networks, voxels): the maps regressed on all the loadings and the nuisance together.

    A strong factor of the maps would print itself on a pattern through a chance correlation, so each factor's
    part is shrunk by Breiman's garrote: to nothing within two standard errors, and hardly at all far beyond.
    """
    model = np.column_stack([loadings, nuisance])
    inverse = np.linalg.pinv(model, rcond=1e-8)
    own = inverse[: loadings.shape[1]]
    patterns = np.sum(
        [own[:, block].astype(np.float32) @ maps[block] for block in blocks(*maps.shape)], axis=0
    )

    subspace = principal_components(maps)
    factors = Factors.fit(subspace)
    scores = (torch.from_numpy(subspace.scores[:, : len(factors.axes)]) @ factors.to_scores).numpy()
    effects = own @ scores
    variances = own**2 @ (scores - model @ (inverse @ scores)) ** 2
    by_chance = np.minimum(_CHANCE_ERRORS**2 * variances / np.maximum(effects**2, 1e-12), 1)
    return patterns - (effects * by_chance).astype(np.float32) @ factors.patterns().numpy()
