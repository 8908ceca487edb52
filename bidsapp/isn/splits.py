"""Who trains each model, and whom it scores."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bidsapp.cohort.design import Design
from bidsapp.cohort.splits import assign_folds
from bidsapp.errors import DataError, UsageError
from bidsapp.settings.isn import IsnSettings

_MIN_TRAINING_FAMILIES = 10


@dataclass(frozen=True)
class Sample:
    """One row for each map."""

    design: Design
    y: np.ndarray
    """Numbers, or 0 and 1 for two classes. A later visit's may be missing."""
    first: np.ndarray
    """True for the maps that models are fitted on: one for each person."""
    classes: tuple[str, ...] = ()
    """The two classes' names; empty for a numeric target."""
    controls: Design = field(default_factory=lambda: Design.of(0))
    """Reference people who only help to fit sites and covariates. Their maps follow the others."""


@dataclass(frozen=True)
class Split:
    kind: Literal["fold", "half"]
    repeat: int
    number: int
    training: np.ndarray
    scored: np.ndarray
    """The held-out rows: first visits, then the later visits of the same people."""
    seed: int

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.repeat}-{self.number}"


def make_splits(sample: Sample, settings: IsnSettings, seed: int) -> list[Split]:
    """The folds of each repetition, then each pair of disjoint halves, stratified by target and site."""
    first = np.flatnonzero(sample.first)
    design, y = sample.design.take(first), sample.y[first]
    _check_order(settings, len(first))
    strata = y if sample.classes else np.searchsorted(np.quantile(y, [0.2, 0.4, 0.6, 0.8]), y)
    splits = []
    plans: dict[Literal["fold", "half"], tuple[int, int]] = {
        "fold": (settings.n_repeats, settings.n_folds),
        "half": (settings.n_halvings, 2),
    }
    for index, (kind, (n_repeats, n_parts)) in enumerate(plans.items()):
        for repeat in range(1, n_repeats + 1):
            rng = np.random.default_rng([seed, index, repeat])
            by_site = kind == "fold" and settings.leave_site_out
            parts = (
                _site_folds(design)
                if by_site
                else assign_folds(design.family, n_parts, rng, strata, design.site, y)
            )
            for number in np.unique(parts):
                held_out = first[parts == number]
                related = np.isin(sample.design.family, sample.design.family[held_out])
                training = np.flatnonzero(sample.first & ~related)
                later = np.flatnonzero(~sample.first & _follows(sample, first[parts < number], related))
                scored = np.concatenate([held_out, later]) if kind == "fold" else held_out
                splits.append(
                    Split(kind, repeat, int(number) + 1, training, scored, int(rng.integers(2**31)))
                )
                _check_training(sample, splits[-1])
    return splits


def _follows(sample: Sample, earlier: np.ndarray, related: np.ndarray) -> np.ndarray:
    """The rows of `related` whose family no earlier fold holds: a family can span sites."""
    return related & ~np.isin(sample.design.family, sample.design.family[earlier])


def _site_folds(design: Design) -> np.ndarray:
    sites, folds = np.unique(design.site, return_inverse=True)
    if len(sites) < 2:
        raise UsageError(f"leave_site_out needs two sites or more, and there is {len(sites)}; name a --site.")
    return folds


def _check_order(settings: IsnSettings, n_people: int) -> None:
    if settings.n_networks != "auto" and settings.n_networks > n_people // 2 - 2:
        raise UsageError(
            f"{settings.n_networks} networks cannot be found in each half of {n_people} people; "
            f"the most is {n_people // 2 - 2}."
        )


def _check_training(sample: Sample, split: Split) -> None:
    n_families = len(np.unique(sample.design.family[split.training]))
    if n_families < _MIN_TRAINING_FAMILIES:
        raise DataError(
            f"The model of {split.name} would have {n_families} unrelated people or families to learn from, "
            f"and needs {_MIN_TRAINING_FAMILIES}."
        )
    if np.ptp(sample.y[split.training]) == 0:
        raise DataError(f"The target is the same in all who would train the model of {split.name}.")
