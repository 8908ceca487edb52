"""Whether held-out people show gaps, and whether the clusters come back in resamples.

Both refit everything that is linear, from the harmonisation to the mixture, and neither uses a network:
a network can map a continuum to two points, in held-out people too.
"""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from bidsapp.cohort.adjust import MIN_SITE_SIZE
from bidsapp.cohort.design import Design
from bidsapp.cohort.splits import assign_folds, one_per_family
from bidsapp.demc.cleaning import dithered
from bidsapp.demc.features import Modalities
from bidsapp.demc.gaps import Crossing, crossings, neighbours
from bidsapp.demc.mixture import one_hot
from bidsapp.demc.start import Start, fit_start
from bidsapp.errors import DataError
from bidsapp.settings.demc import DemcSettings

N_FOLDS = 5
_HALVES, _RESAMPLES = 1, 2


class Trial(TypedDict):
    """One refit, as plain lists. It has no crossings if its people were too few to fit."""

    n_clusters: int
    crossings: list[dict[str, Any]]
    """The fields of a `Crossing` for each pair of neighbouring clusters, in the held-out people."""
    labels: list[int]
    """In a resample, everyone's cluster, numbered as in the whole cohort."""
    fault: str


def halve(
    modalities: Modalities, design: Design, settings: DemcSettings, seed: int, split: int
) -> list[Trial]:
    """Find clusters in each half of the people, of whatever number, and look for their gaps in the other."""
    rng = np.random.default_rng([seed, _HALVES, split])
    modalities = {name: dithered(table, rng) for name, table in modalities.items()}
    units, settings = _inseparable(design), settings.for_gap_test()

    def trial(held_out: np.ndarray) -> Trial:
        start, _ = fit_start(_take(modalities, ~held_out), design.take(~held_out), settings, rng)
        points, sound = start.unseen(_take(modalities, held_out), design.take(held_out))
        points = points[sound][one_per_family(units[held_out][sound], rng)]
        return _trial(start, crossings(start.mixture, points, neighbours(start.mixture)), [])

    return _each_fold(trial, units, 2, design, rng)


def resample(
    modalities: Modalities,
    design: Design,
    settings: DemcSettings,
    labels: np.ndarray,
    pairs: list[tuple[int, int]],
    seed: int,
    round_number: int,
) -> list[Trial]:
    """Find as many clusters without each fifth of the people, and lay that fifth between the given pairs."""
    rng = np.random.default_rng([seed, _RESAMPLES, round_number])
    modalities = {name: dithered(table, rng) for name, table in modalities.items()}
    n_clusters = len(pairs) + 1
    settings = settings.model_copy(update={"n_clusters": n_clusters})

    def trial(held_out: np.ndarray) -> Trial:
        start, trained = fit_start(_take(modalities, ~held_out), design.take(~held_out), settings, rng)
        points = np.empty((len(design), sum(trained.widths)))
        points[~held_out] = trained.components
        points[held_out], sound = start.unseen(_take(modalities, held_out), design.take(held_out))
        found = start.mixture.posterior(points)[0].argmax(axis=1)
        match = optimize.linear_sum_assignment(jaccard(labels, found, n_clusters), maximize=True)[1]
        points = points[held_out][sound][one_per_family(design.family[held_out][sound], rng)]
        crossed = crossings(start.mixture, points, [(match[first], match[second]) for first, second in pairs])
        renamed = [crossing._replace(pair=pair) for crossing, pair in zip(crossed, pairs, strict=True)]
        return _trial(start, renamed, np.argsort(match)[found].tolist())

    return _each_fold(trial, design.family, N_FOLDS, design, rng)


def jaccard(labels: np.ndarray, others: np.ndarray, n_clusters: int) -> np.ndarray:
    """Shape (clusters, clusters): the people in both over the people in either."""
    first, second = one_hot(labels, n_clusters), one_hot(others, n_clusters)
    both = first @ second.T
    return both / np.maximum(first.sum(axis=1)[:, None] + second.sum(axis=1) - both, 1)


def crossings_of(trial: Trial) -> list[Crossing]:
    return [Crossing(tuple(c["pair"]), c["boundary"], np.array(c["positions"])) for c in trial["crossings"]]


def _trial(start: Start, crossed: list[Crossing], labels: list[int]) -> Trial:
    plain = [each._asdict() | {"positions": each.positions.round(4).tolist()} for each in crossed]
    return Trial(n_clusters=len(start.mixture.shares), crossings=plain, labels=labels, fault="")


def _each_fold(
    trial: Callable[[np.ndarray], Trial],
    units: np.ndarray,
    n_folds: int,
    design: Design,
    rng: np.random.Generator,
) -> list[Trial]:
    """A fit that a small cohort cannot bear counts against the clusters."""

    def attempt(fold: int) -> Trial:
        try:
            return trial(
                assign_folds(units, n_folds, np.random.default_rng(deal), design.site, design.reference)
                == fold
            )
        except DataError as error:
            return Trial(n_clusters=0, crossings=[], labels=[], fault=str(error))

    deal = rng.integers(2**31)
    return [attempt(fold) for fold in range(n_folds)]


def _take(modalities: Modalities, rows: np.ndarray) -> Modalities:
    return {name: table[rows] for name, table in modalities.items()}


def _inseparable(design: Design) -> np.ndarray:
    """Codes for families, joined with the sites that half their people could not harmonise.

    Such a site keeps its offset, which its people in the other half would confirm as a cluster.
    """
    site, names = pd.factorize(design.site)
    small = (np.bincount(site, design.reference) < 2 * MIN_SITE_SIZE) & (names != "") & (len(names) > 1)
    family, people = pd.factorize(design.family)[0], np.flatnonzero(small[site])
    n_nodes = len(family) + len(names)
    links = sparse.coo_array(
        (np.ones(len(people)), (family[people], len(family) + site[people])), (n_nodes,) * 2
    )
    return sparse.csgraph.connected_components(links, directed=False)[1][family]
