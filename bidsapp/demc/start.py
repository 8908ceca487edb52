"""The linear part of the method: prepared components, and the mixture that starts the clustering."""

from dataclasses import dataclass

import numpy as np

from bidsapp.cohort.splits import one_per_family
from bidsapp.demc.components import NARROW
from bidsapp.demc.mixture import Mixture, draw_in
from bidsapp.demc.preparation import Preparation, Prepared, fit_preparations, prepare
from bidsapp.demc.sample import Sample
from bidsapp.demc.search import Candidate, Search, too_small
from bidsapp.errors import DataError
from bidsapp.settings.demc import PEOPLE_PER_CLUSTER, DemcSettings

_OVERSHOOT = 2


@dataclass(frozen=True)
class Start:
    preparations: list[Preparation]
    mixture: Mixture
    trained: Prepared

    def unseen(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The components of people who took no part in the fit, on the training people's scale.

        Also gives who among them may count as evidence: those with every modality, from a harmonised site.
        In a narrow table a filled-in value makes a peak of its own, so there all values must be known.
        """
        prepared = prepare(self.preparations, sample)
        shrinkage = np.concatenate([each.components.shrinkage for each in self.preparations])
        sound = prepared.present.all(axis=1) & prepared.harmonised
        for view in prepared.views:
            sound &= ~view.filled.any(axis=1) | (view.filled.shape[1] > NARROW)
        return prepared.components / shrinkage, sound


def fit_start(sample: Sample, settings: DemcSettings, rng: np.random.Generator) -> Start:
    preparations, prepared = fit_preparations(sample, settings)
    membership, _ = find_clusters(
        preparations, prepared.take(prepared.usable), sample.design.family[prepared.usable], settings, rng
    )
    mixture = Mixture.fit(draw_in(prepared.components[prepared.usable]), membership)
    return Start(preparations, mixture, prepared)


def cluster_range(n_people: int, settings: DemcSettings) -> range:
    """The numbers of clusters to choose from."""
    room = n_people // PEOPLE_PER_CLUSTER
    least = 2 if settings.n_clusters == "auto" else settings.n_clusters
    if least > room:
        raise DataError(
            f"{n_people} people with every modality are too few for {least} clusters: "
            f"at least {PEOPLE_PER_CLUSTER * least} are needed."
        )
    return range(least, (min(settings.max_clusters, room) if settings.n_clusters == "auto" else least) + 1)


def find_clusters(
    preparations: list[Preparation],
    people: Prepared,
    family: np.ndarray,
    settings: DemcSettings,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[int, Candidate]]:
    """The membership (clusters, people) of usable people, and the best candidate of each size tried.

    The search sees one member of each family, where that leaves enough: twins would vouch for each other.
    """
    points = draw_in(people.components)
    allowed = cluster_range(len(points), settings)
    spreads, rows = [each.components.spread for each in preparations], one_per_family(family, rng)
    if len(rows) < max(len(points) / 4, PEOPLE_PER_CLUSTER * allowed[-1]):
        rows = np.arange(len(points))
    for _ in range(2):
        search = Search(points, rows, spreads, settings.min_cluster_share, rng)
        candidates = search.run(allowed[-1] + (0 if settings.n_clusters == "auto" else _OVERSHOOT))
        chosen = max((candidates[k] for k in allowed), key=lambda each: each.rank)
        membership = search.for_everyone(chosen)
        # A few failed scans can take a cluster in every candidate; the second search is without them.
        small = too_small(membership.sum(axis=1), settings.min_cluster_share)
        if not small.any():
            break
        rows = rows[~small[membership.argmax(axis=0)[rows]]]
    return membership, candidates
