"""Whether fewer people lie between two clusters than at either of them."""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from bidsapp.demc.mixture import Mixture

WINDOW = 0.36
"""The width of the three windows, as a share of the distance between the two centres."""


class Crossing(NamedTuple):
    """People on the line from one cluster's centre, at 0, to another's, at 1."""

    pair: tuple[int, int]
    boundary: float
    """Where the two clusters are equally likely: the centre of the middle window."""
    positions: np.ndarray

    def counts(self) -> np.ndarray:
        """The people in the windows at the first centre, at the boundary, and at the second centre."""
        return (np.abs(self.positions - np.array([[0], [self.boundary], [1]])) < WINDOW / 2).sum(axis=1)


def gap_p_value(counts: np.ndarray) -> float:
    """The mid-p-value of the hypothesis that the middle window is no emptier than one of the outer two.

    That holds for any three windows of one width under any density with one peak, however skewed or
    heavy-tailed. Each comparison is a sign test, and the one with the emptier outer window decides.
    """
    between, peak = counts[1], min(counts[0], counts[2])
    at_most = special.betainc(peak, between + 1, 0.5) if peak else 1.0
    fewer = special.betainc(peak + 1, between, 0.5) if between else 0.0
    return float(max((at_most + fewer) / 2, 1e-300)) if peak else 1.0


def neighbours(mixture: Mixture) -> list[tuple[int, int]]:
    """The pairs that join all clusters by the shortest way. The ends of a bent continuum are no such pair."""
    centres = mixture.means @ mixture.axes()
    tree = minimum_spanning_tree(np.triu(cdist(centres, centres) + 1e-3, 1))
    return [(int(first), int(second)) for first, second in zip(*tree.nonzero(), strict=True)]


def crossings(mixture: Mixture, points: np.ndarray, pairs: list[tuple[int, int]]) -> list[Crossing]:
    """For each pair, the positions of those of `points` that lie in a tube around the line through it.

    Taking the two clusters' own members would carve a notch out of any continuum. Instead someone is in the
    tube if, slid along the line to either centre, they would be nearer to it than to any other cluster.
    """
    axes = mixture.axes()
    centres, points = mixture.means @ axes, points @ axes
    found = []
    for pair in pairs:
        start, line = centres[pair[0]], centres[pair[1]] - centres[pair[0]]
        length2 = max(line @ line, 1e-12)
        positions = (points - start) @ line / length2
        aside = points - start - np.outer(positions, line)
        inside = np.all([cdist(aside + centres[end], centres).argmin(axis=1) == end for end in pair], axis=0)
        boundary = 0.5 + np.log(mixture.shares[pair[0]] / mixture.shares[pair[1]]) / length2
        found.append(Crossing(pair, float(np.clip(boundary, WINDOW, 1 - WINDOW)), positions[inside]))
    return found
