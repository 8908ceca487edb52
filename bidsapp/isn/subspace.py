"""Principal components of far more voxels than people, from the people's inner products."""

from dataclasses import dataclass

import numpy as np
import torch

from bidsapp.cohort.adjust import Rows
from bidsapp.isn.store import blocks, mean_map

MAX_BASIS = 2048
_SMALLEST_EIGENVALUE = 1e-6


@dataclass(frozen=True)
class Subspace:
    """Every principal component, strongest first. The axes stay implicit until they are asked for."""

    maps: Rows
    mean: np.ndarray
    scores: np.ndarray
    """Shape (people, components): equation 5, the maps projected on the axes."""
    basis: np.ndarray
    """The people whose maps span the axes: everyone, or `MAX_BASIS` of them."""
    weights: np.ndarray
    """Shape (basis, components): each axis as a sum of those maps."""

    @property
    def eigenvalues(self) -> np.ndarray:
        return np.mean(self.scores**2, axis=0)

    def back_project(self, coefficients: np.ndarray) -> np.ndarray:
        """Equation 7: from (maps, leading components) to (maps, voxels)."""
        mixture = torch.tensor(coefficients, dtype=torch.float32)
        mixture = mixture @ torch.from_numpy(self.weights[:, : mixture.shape[1]]).T
        total = torch.zeros(len(mixture), self.maps.shape[1])
        for block in blocks(len(self.basis), self.maps.shape[1]):
            total.addmm_(mixture[:, block], _centred(self.maps, self.basis[block], self.mean))
        return total.numpy()


def principal_components(maps: Rows, centre: bool = True) -> Subspace:
    """Equations 2 and 3 when not `centre`; else a PCA. It is exact for up to `MAX_BASIS` people."""
    n_people, n_voxels = maps.shape
    mean = mean_map(maps) if centre else np.zeros(n_voxels, np.float32)
    basis = np.linspace(0, n_people - 1, min(n_people, MAX_BASIS)).round().astype(int)
    products = _inner_products(maps, basis, mean)
    values, vectors = spectrum(products[basis])
    weights, scores = vectors / values.sqrt(), vectors * values.sqrt()
    if len(basis) < n_people:
        scores = products @ weights
        rotation = spectrum(scores.T @ scores)[1]
        weights, scores = weights @ rotation, scores @ rotation
    return Subspace(maps, mean, scores.numpy(), basis, weights.numpy())


def spectrum(products: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The eigenvalues that float32 resolves, in falling order, and their eigenvectors as columns."""
    values, vectors = torch.linalg.eigh(products)
    kept = values > _SMALLEST_EIGENVALUE * values[-1:]
    return values[kept].flip(0), vectors[:, kept].flip(1)


def _centred(maps: Rows, rows: np.ndarray, mean: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(maps[rows]).sub_(torch.from_numpy(mean))


def _inner_products(maps: Rows, basis: np.ndarray, mean: np.ndarray) -> torch.Tensor:
    """Shape (people, basis), with two blocks of maps in memory at a time."""
    products = torch.empty(maps.shape[0], len(basis))
    parts = blocks(len(basis), maps.shape[1])
    others = np.setdiff1d(np.arange(maps.shape[0]), basis)
    for index, part in enumerate(parts):
        columns = _centred(maps, basis[part], mean)
        products[np.ix_(basis[part], part)] = columns @ columns.T
        for earlier in parts[:index]:
            product = _centred(maps, basis[earlier], mean) @ columns.T
            products[np.ix_(basis[earlier], part)] = product
            products[np.ix_(basis[part], earlier)] = product.T
        for block in blocks(len(others), maps.shape[1]) if others.size else []:
            products[np.ix_(others[block], part)] = _centred(maps, others[block], mean) @ columns.T
    return products
