"""From a modality's table to clean features and their principal components, learnt from training people."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bidsapp.cohort.adjust import Adjustment
from bidsapp.cohort.design import Design
from bidsapp.cohort.storage import nest, unnest
from bidsapp.demc import features as names
from bidsapp.demc.cleaning import fences, find_codes
from bidsapp.demc.components import Components
from bidsapp.demc.features import HEAD_SIZE, MIN_OBSERVED, Modalities
from bidsapp.errors import DataError, nearest, some
from bidsapp.settings.demc import DemcSettings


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
        self.arrays.update(
            nest("components", Components.fit(np.nan_to_num(self._standardised(learnt)), most)._asdict())
        )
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
    def components(self) -> Components:
        return Components(**unnest("components", self.arrays))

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
        features = self._standardised(values)
        features[~present] = 0
        missing = np.isnan(features)
        holed = np.flatnonzero(missing.any(axis=1))
        features[holed] = self.components.filled(features[holed])
        components = np.where(present[:, None], self.components.scores(features), np.nan)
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
    def deviation(self) -> np.ndarray:
        """The root mean square of each person's standardised features, in their most unusual modality."""
        return np.sqrt(np.max([np.square(view.features).mean(axis=1) for view in self.views], axis=0))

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
    complete = np.all([names.has_modality(table) for table in modalities.values()], axis=0)
    unrelated = max(len(np.unique(design.family[complete])), complete.sum() / 4)
    # Beyond this many dimensions, chance divisions of so few people outscore real ones.
    in_all = min(unrelated / 3.5, 2.8 * unrelated**0.5)
    most = int(np.clip(in_all / len(modalities), 1, settings.max_components))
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
