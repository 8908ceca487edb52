"""Removing site and covariate effects from features, with everything learnt from training people alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bidsapp.cohort.combat import site_effects
from bidsapp.cohort.design import Design, encode, learn_coding, level_names
from bidsapp.errors import DataError, some

MIN_SITE_SIZE = 5
_BLOCK_VALUES = 2**22
_IMPUTATION_PASSES = 4


class Rows(Protocol):
    """Features of shape (people, features) that need not be in memory: an array, or a reader of rows."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Adjustment:
    """ComBat for sites, then a regression on the covariates. Features keep their mean and their NaNs.

    A site with fewer than `MIN_SITE_SIZE` reference people, like one never seen in training, is left as
    it is: an estimate from so few would remove those people's own differences.
    """

    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def fit(cls, features: Rows, design: Design, rows: np.ndarray | None = None) -> "Adjustment":
        """Learn from the reference people among `rows`, which are positions in `features` and `design`."""
        rows = np.arange(len(design)) if rows is None else np.asarray(rows)
        rows = rows[design.reference[rows]]
        sizes = pd.Series(design.site[rows]).value_counts().drop("", errors="ignore")
        sites = sorted(sizes.index[sizes >= MIN_SITE_SIZE])
        description: dict[str, Any] = {"sites": [], "kept": {}, "covariates": {}}
        arrays: dict[str, np.ndarray] = {}
        if len(sites) > 1:
            members = rows[np.isin(design.site[rows], sites)]
            description |= {"sites": sites, "kept": learn_coding(_kept(design).iloc[members])}
            arrays |= _fit_sites(features, design, members, description)
        harmonisation = cls(description, arrays)
        if design.covariates.columns.empty:
            return harmonisation

        def harmonised(block: np.ndarray) -> np.ndarray:
            return harmonisation.apply(features[block], design.take(block))

        coding = learn_coding(design.covariates.iloc[rows])
        model = np.column_stack([np.ones(len(design)), encode(design.covariates, coding)])
        effects = _regress(harmonised, model, rows, features.shape[1])[1:]
        return cls(description | {"covariates": coding}, arrays | {"covariate_effects": effects})

    def apply(self, features: np.ndarray, design: Design) -> np.ndarray:
        """Adjusted float32 features, shape (people, features)."""
        adjusted = np.array(features, dtype=np.float32)
        if np.isin(design.site, sites := self.description["sites"]).any():
            kept = encode(_kept(design), self.description["kept"]).astype(np.float32)
            for index, site in enumerate(sites):
                at = np.flatnonzero(design.site == site)
                expected = self.arrays["grand_mean"] + kept[at] @ self.arrays["kept_effects"]
                residual = adjusted[at] - expected - self.arrays["site_shift"][index]
                adjusted[at] = expected + residual / self.arrays["site_scale"][index]
        if coding := self.description["covariates"]:
            covariates = encode(design.covariates, coding).astype(np.float32)
            adjusted -= covariates @ self.arrays["covariate_effects"]
        return adjusted

    def require_known_levels(self, design: Design) -> None:
        """Refuse a new cohort that spells a category otherwise than the training people did."""
        known = _kept(design)
        for name, code in (self.description["kept"] | self.description["covariates"]).items():
            found = set(level_names(known[name]).dropna()) if "levels" in code and name in known else set()
            if unseen := sorted(found.difference(code.get("levels", ()))):
                raise DataError(
                    f"The column {name} holds {some(unseen)}, but the model was fitted on "
                    f"{some(code['levels'], 10)}."
                )

    def unharmonised(self, design: Design) -> np.ndarray:
        """True for the people whose site was left as it is although others were harmonised."""
        sites = self.description["sites"]
        return ~np.isin(design.site, sites) if sites else np.zeros(len(design), bool)


def _kept(design: Design) -> pd.DataFrame:
    return design.preserved.assign(**dict(design.covariates.items()))


def _blocks(rows: np.ndarray, n_features: int) -> Iterator[np.ndarray]:
    yield from np.array_split(
        np.arange(len(rows)), min(len(rows), 1 + len(rows) * n_features // _BLOCK_VALUES)
    )


def _regress(
    read: Callable[[np.ndarray], np.ndarray], model: np.ndarray, rows: np.ndarray, n_features: int
) -> np.ndarray:
    """Least-squares effects, shape (model columns, features); missing values take their fitted values."""
    if len(rows) < model.shape[1] + 2:
        raise DataError(f"{len(rows)} people are too few to fit {model.shape[1]} site and covariate effects.")
    inverse = np.linalg.pinv(model[rows], rcond=1e-8)
    effects = np.zeros((model.shape[1], n_features))
    present, total = np.zeros(n_features), np.zeros(n_features)
    for block in _blocks(rows, n_features):
        values = read(rows[block])
        effects += inverse[:, block] @ np.nan_to_num(values)
        present += np.isfinite(values).sum(axis=0)
        total += np.nansum(values, axis=0, dtype=float)
    gaps = np.flatnonzero(present < len(rows))
    if gaps.size:
        values = np.vstack([read(rows[block])[:, gaps] for block in _blocks(rows, n_features)])
        missing, fitted = np.isnan(values), total[gaps] / np.maximum(present[gaps], 1)
        for _ in range(_IMPUTATION_PASSES):
            effects[:, gaps] = inverse @ np.where(missing, fitted, values)
            fitted = model[rows] @ effects[:, gaps]
    return effects.astype(np.float32)


def _fit_sites(
    features: Rows, design: Design, rows: np.ndarray, description: dict[str, Any]
) -> dict[str, np.ndarray]:
    membership = (design.site[:, None] == np.array(description["sites"])).astype(float)
    model = np.column_stack([membership, encode(_kept(design), description["kept"])])
    n_sites, n_features = membership.shape[1], features.shape[1]
    effects = _regress(features.__getitem__, model, rows, n_features)
    counts, squares = np.zeros((2, n_sites, n_features))
    for block in _blocks(rows, n_features):
        residual = features[rows[block]] - model[rows[block]] @ effects
        counts += membership[rows[block]].T @ np.isfinite(residual)
        squares += membership[rows[block]].T @ np.nan_to_num(residual) ** 2
    grand_mean, shift, scale = site_effects(effects[:n_sites].astype(float), squares, counts)
    fitted = {"grand_mean": grand_mean, "site_shift": shift, "site_scale": scale}
    return {name: array.astype(np.float32) for name, array in fitted.items()} | {
        "kept_effects": effects[n_sites:]
    }
