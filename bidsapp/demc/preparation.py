"""From a modality's table to clean features and their principal components, learnt from training people."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from bidsapp.cohort.adjust import Adjustment
from bidsapp.cohort.design import Design
from bidsapp.cohort.storage import nest, unnest
from bidsapp.demc import features as names
from bidsapp.demc.cleaning import fences, find_codes
from bidsapp.demc.features import HEAD_SIZE, MIN_OBSERVED, Modalities
from bidsapp.errors import DataError, nearest, some
from bidsapp.settings.demc import DemcSettings

NARROW = 12
"""A modality with no more features than this keeps all its components."""

_PEOPLE_PER_COMPONENT = 3.5
_FILLING_PASSES = 5


class View(NamedTuple):
    """One modality of some people. Those who lack it have zeros for features and NaN for components."""

    features: np.ndarray
    """Shape (people, features): adjusted, standardised, and with missing values filled in."""
    components: np.ndarray
    """Shape (people, components), each of unit variance in the training people."""
    harmonised: np.ndarray
    filled: np.ndarray
    """Shape (people, features): True where a value was missing."""


@dataclass(frozen=True)
class Preparation:
    """Extreme values are drawn in; sites, covariates and head size are removed; features are standardised."""

    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(
        cls, name: str, table: pd.DataFrame, design: Design, settings: DemcSettings, most: int
    ) -> tuple["Preparation", View]:
        """Learn from these people, and keep `most` components at most. Also gives these people's view."""
        regional = names.grows_with_head(table.columns)
        head_size = names.choose_head_size(table) if settings.adjust_head_size and regional.any() else None
        candidate = ~table.columns.isin(names.head_size_columns(table.columns) if head_size else [])
        values = _values(table)
        measured = values[names.has_modality(table)]
        if not len(measured):
            raise DataError(f"None of these {len(table)} people has values of {name}.")
        # A thickness of zero is FreeSurfer's mark for a region that it did not find.
        codes = np.where(names.is_thickness(table.columns), np.float32(0), find_codes(measured))
        measured[measured == codes] = np.nan
        low, high = fences(measured)
        kept = candidate & (high > low)
        if not kept.any():
            raise DataError(f"None of the {table.shape[1]} features of {name} varies between people.")
        description = {
            "name": name,
            "columns": table.columns.tolist(),
            "features": table.columns[kept].tolist(),
            "dropped": list(table.columns[candidate & ~kept]),
            "head_size": head_size,
            "adjustments": {},
        }
        arrays = {"low": low[kept], "high": high[kept], "codes": codes[kept]}
        self = cls(description, arrays | {"sized": regional[kept] & (head_size is not None)})
        values, present = self._bounded(values[:, kept])
        for group, (columns, own_design) in self._groups(table, design).items():
            adjustment = Adjustment.fit(values[:, columns], own_design, np.flatnonzero(present))
            self.description["adjustments"][group] = adjustment.description
            self.arrays.update(nest(group, adjustment.arrays))
        harmonised = self._adjust(values, table, design)
        learnt = values[prefer(present, harmonised)]
        self.arrays.update(_moments(learnt, (high - low)[kept]))
        self.arrays.update(_principal_axes(np.nan_to_num(self._standardised(learnt)), most))
        return self, self._view(values, present, harmonised)

    def apply(self, table: pd.DataFrame, design: Design) -> View:
        wanted, head_size = self.description["features"], self.description["head_size"]
        if absent := [name for name in [*wanted, head_size] if name and name not in table.columns]:
            raise DataError(
                f"The model was fitted with {some(absent)} in {self.description['name']}, which these people "
                f"lack. {nearest(absent[0], table.columns)}"
            )
        values, present = self._bounded(_values(table[wanted]))
        return self._view(values, present, self._adjust(values, table, design))

    @property
    def spread(self) -> np.ndarray:
        """The SD of each component, when the modality's total variance is one."""
        return self.arrays["spread"] / len(self.arrays["mean"]) ** 0.5

    @property
    def harmonises(self) -> bool:
        return any(description["sites"] for description in self.description["adjustments"].values())

    def require_known_levels(self, design: Design) -> None:
        for description in self.description["adjustments"].values():
            Adjustment(description, {}).require_known_levels(design)

    def _bounded(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        present = np.isfinite(values).mean(axis=1) >= MIN_OBSERVED
        values[values == self.arrays["codes"]] = np.nan
        return np.clip(values, self.arrays["low"], self.arrays["high"], order="C"), present

    def _groups(self, table: pd.DataFrame, design: Design) -> dict[str, tuple[Any, Design]]:
        """The columns that share a design: head size is a covariate of volumes and areas alone."""
        sized, column = self.arrays["sized"], self.description["head_size"]
        if not sized.any():
            return {"plain": (slice(None), design)}
        head_size = table[column].where(table[column] > 0).to_numpy(float)
        with_head = replace(design, covariates=design.covariates.assign(**{HEAD_SIZE: head_size}))
        return {"sized": (sized, with_head)} | ({} if sized.all() else {"plain": (~sized, design)})

    def _adjust(self, values: np.ndarray, table: pd.DataFrame, design: Design) -> np.ndarray:
        """Adjust `values` in place. Returns whose site was harmonised, or had no need to be."""
        for group, (columns, own_design) in self._groups(table, design).items():
            adjustment = Adjustment(self.description["adjustments"][group], unnest(group, self.arrays))
            values[:, columns] = adjustment.apply(values[:, columns], own_design)
        return ~adjustment.unharmonised(design)

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.arrays["mean"]) / self.arrays["scale"]

    def _view(self, values: np.ndarray, present: np.ndarray, harmonised: np.ndarray) -> View:
        features, axes = self._standardised(values), self.arrays["axes"]
        features[~present] = 0
        missing = np.isnan(features)
        holed = np.flatnonzero(missing.any(axis=1))
        features[holed] = _filled(features[holed], axes, self.arrays["shrinkage"])
        components = np.where(present[:, None], features @ axes.T / self.arrays["spread"], np.nan)
        return View(features, components, harmonised | ~present, missing)


class Prepared(NamedTuple):
    """Every modality of some people."""

    views: list[View]

    @property
    def components(self) -> np.ndarray:
        return np.hstack([view.components for view in self.views])

    @property
    def widths(self) -> list[int]:
        return [view.components.shape[1] for view in self.views]

    @property
    def present(self) -> np.ndarray:
        """Shape (people, modalities)."""
        return np.column_stack([np.isfinite(view.components[:, 0]) for view in self.views])

    @property
    def harmonised(self) -> np.ndarray:
        return np.all([view.harmonised for view in self.views], axis=0)

    @property
    def usable(self) -> np.ndarray:
        """Who may shape the clusters: a filled-in modality or a site's own offset would pass for a subtype."""
        return prefer(self.present.all(axis=1), self.harmonised)

    def take(self, rows: np.ndarray) -> "Prepared":
        return Prepared([View(*(part[rows] for part in view)) for view in self.views])

    def concatenated(self) -> np.ndarray:
        """All features, with each modality scaled to a total variance of one."""
        return np.hstack([view.features / view.features.shape[1] ** 0.5 for view in self.views])


def fit_preparations(
    modalities: Modalities, design: Design, settings: DemcSettings
) -> tuple[list[Preparation], Prepared]:
    complete = np.all([names.has_modality(table) for table in modalities.values()], axis=0).sum()
    most = int(np.clip(complete / _PEOPLE_PER_COMPONENT / len(modalities), 1, settings.max_components))
    fitted = [Preparation.fit(name, table, design, settings, most) for name, table in modalities.items()]
    return [preparation for preparation, _ in fitted], Prepared([view for _, view in fitted])


def prepare(preparations: list[Preparation], modalities: Modalities, design: Design) -> Prepared:
    return Prepared([each.apply(modalities[each.description["name"]], design) for each in preparations])


def prefer(people: np.ndarray, better: np.ndarray) -> np.ndarray:
    """Those of `people` who are also `better`, unless that is under a third of them."""
    return people & better if 3 * (people & better).sum() >= people.sum() else people


def _values(table: pd.DataFrame) -> np.ndarray:
    values = table.to_numpy(np.float32, copy=True)
    values[np.isinf(values)] = np.nan
    return values


def _moments(values: np.ndarray, raw_range: np.ndarray) -> dict[str, np.ndarray]:
    """A feature that the covariates explain wholly leaves rounding errors, which must not be scaled up."""
    counts = np.maximum(np.isfinite(values).sum(axis=0), 1)
    mean = np.nansum(values, axis=0, dtype=float) / counts
    scale = np.sqrt(np.nansum((values - mean.astype(np.float32)) ** 2, axis=0, dtype=float) / counts)
    return {"mean": mean.astype(np.float32), "scale": np.maximum(scale, 1e-3 * raw_range).astype(np.float32)}


def _principal_axes(features: np.ndarray, most: int) -> dict[str, np.ndarray]:
    """The axes that stand out from the noise, and two more; a narrow table keeps all that it has.

    The noise ends at the Marchenko-Pastur edge. Each training person helped to set the axes, so that
    other people's scores are smaller than theirs, by the factor `shrinkage`.
    """
    n_people, n_features = features.shape
    _, strengths, axes = randomized_svd(
        features, min(most, n_people - 2, n_features), n_iter=5, random_state=0
    )
    power, total = strengths.astype(float) ** 2, float(np.square(features).sum(dtype=float))
    before = np.arange(len(power))
    noise = (total - power.cumsum() + power) / ((n_people - 1 - before) * (n_features - before))
    standing = np.cumprod(power > noise * (np.sqrt(n_people) + np.sqrt(n_features)) ** 2).sum()
    count = min(len(power) if n_features <= NARROW else standing + 2, max(1, np.sum(power > 1e-5 * power[0])))
    own_share = max(total - power[:count].sum(), 0) / (n_people - count) / np.maximum(power[:count], 1e-12)
    return {
        "axes": axes[:count],
        "spread": np.maximum(strengths[:count] / n_people**0.5, 1e-6),
        "shrinkage": np.clip(1 - own_share, 0.2, 1).astype(np.float32),
    }


def _filled(features: np.ndarray, axes: np.ndarray, shrinkage: np.ndarray) -> np.ndarray:
    """Missing values become what the person's other values predict through the principal axes."""
    missing, filled = np.isnan(features), np.nan_to_num(features)
    for _ in range(_FILLING_PASSES):
        np.copyto(filled, (filled @ axes.T * shrinkage) @ axes, where=missing)
    return filled
