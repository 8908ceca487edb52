"""The best linear autoencoder of a modality: principal components, with noisy features weighed down."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

NARROW = 12
"""A modality with no more features than this keeps all its components."""

_LEAST_NOISE = 0.1
_FILLING_PASSES = 5
_MOST_EMPHASIS, _MOST_EMPHASISED, _KINSHIP = 2.0, 500, 0.5


class Components(NamedTuple):
    weights: np.ndarray
    """Shape (features,): the inverse of each feature's noise, with a sum of squares of one."""
    axes: np.ndarray
    """Shape (components, features), orthonormal."""
    spread: np.ndarray
    """The SD of each component."""
    shrinkage: np.ndarray
    """Each training person helped to set the axes, so other people's scores are smaller by this factor."""

    @classmethod
    def fit(cls, features: np.ndarray, most: int) -> "Components":
        """From standardised features (people, features), with `most` components at most.

        As in factor analysis, a second pass weighs each feature by what the first left unexplained.
        """
        if features.shape[1] <= NARROW:
            return cls._weighted(features, np.ones(features.shape[1], np.float32), most, n_iter=2)
        emphasis = _emphasis(features)
        first = cls._weighted(features, emphasis, most, n_iter=2)
        left = features.var(axis=0) - first.spread**2 @ first.axes**2 / first.weights**2
        noise = left / np.maximum(1 - np.square(first.axes).sum(axis=0), 0.1)
        floor = max(_LEAST_NOISE * float(np.median(noise)), 1e-4)
        return cls._weighted(features, emphasis / np.sqrt(np.maximum(noise, floor)), most, n_iter=5)

    @classmethod
    def _weighted(cls, features: np.ndarray, weights: np.ndarray, most: int, n_iter: int) -> "Components":
        """Keeps the axes beyond the Marchenko-Pastur edge of the noise, and two more."""
        (n_people, n_features), weights = features.shape, weights / np.linalg.norm(weights)
        features = features * weights
        most = min(
            most,
            max(1, n_people - 2),
            n_features if n_features <= NARROW else max(NARROW, n_features * 2 // 3),
        )
        _, strengths, axes = randomized_svd(features, most, n_iter=n_iter, random_state=0)
        power, total = strengths.astype(float) ** 2, float(np.square(features).sum(dtype=float))
        before = np.arange(len(power))
        noise = (total - power.cumsum() + power) / ((n_people - 1 - before) * (n_features - before))
        standing = np.cumprod(power > noise * (np.sqrt(n_people) + np.sqrt(n_features)) ** 2).sum()
        count = min(most if n_features <= NARROW else standing + 2, max(1, np.sum(power > 1e-5 * power[0])))
        own = max(total - power[:count].sum(), 0) / (n_people - count) / np.maximum(power[:count], 1e-12)
        spread = np.maximum(strengths[:count] / n_people**0.5, 1e-6)
        return cls(weights, axes[:count], spread, np.clip(1 - own, 0.2, 1).astype(np.float32))

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Shape (people, components), each of unit variance in the training people."""
        return features @ (self.axes * self.weights).T / self.spread

    def filled(self, features: np.ndarray) -> np.ndarray:
        """Missing values become what the person's other values predict through the components."""
        missing, filled = np.isnan(features), np.nan_to_num(features)
        patterns = self.axes / self.weights * (self.spread * self.shrinkage)[:, None]
        for _ in range(_FILLING_PASSES):
            np.copyto(filled, self.scores(filled) @ patterns, where=missing)
        return filled


def _emphasis(features: np.ndarray) -> np.ndarray:
    """A weight above one for features that look two-peaked together, as under focal atrophy.

    A few regions hold too little variance to make a component by themselves. Kurtosis less squared skewness
    less one is 2 for a Gaussian and 0 for two points, and skew alone does not lower it. A feature without a
    correlated fellow is passed over: one measure with two peaks is more often a fault than a subtype.
    """
    n_people, squares = len(features), np.square(features)
    third, fourth = (np.einsum("ij,ij->j", squares, each) / n_people for each in (features, squares))
    variance = np.maximum(squares.mean(axis=0), 1e-6)
    shape = np.where(variance > 0.1, np.maximum(fourth / variance**2 - third**2 / variance**3 - 1, 1e-3), 2)
    wanted = np.clip(np.log(np.median(shape) / shape) * np.sqrt(n_people / 6) - 0.5, 1, _MOST_EMPHASIS)
    chosen = np.argsort(shape)[: min(np.sum(wanted > 1), _MOST_EMPHASISED)]
    n_alike = np.sum(np.abs(features[:, chosen].T @ features[:, chosen]) > _KINSHIP * n_people, axis=1)
    emphasis = np.ones(len(shape), np.float32)
    emphasis[chosen[n_alike > 1]] = wanted[chosen[n_alike > 1]]
    return emphasis
