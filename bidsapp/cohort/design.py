"""What is known of each person besides their features."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bidsapp.errors import DataError, some

MIN_PEOPLE = 30


@dataclass(frozen=True)
class Design:
    """One row for each row of the features. In the frames, a column that is not numeric is a category."""

    covariates: pd.DataFrame
    """Regressed from the features; no missing values."""
    preserved: pd.DataFrame
    """Kept, like the covariates, when sites are harmonised: age and sex, unless one is the target."""
    site: np.ndarray
    """Names; all empty if there are no sites."""
    family: np.ndarray
    """Integer codes; someone without relatives has a code of their own."""
    reference: np.ndarray
    """True for the people whom sites and covariates are fitted on."""

    @classmethod
    def of(
        cls,
        n_people: int,
        *,
        covariates: Any = None,
        preserved: Any = None,
        site: ArrayLike | None = None,
        family: ArrayLike | None = None,
        reference: ArrayLike | None = None,
    ) -> "Design":
        """Build a design from frames, arrays or lists, any of which may be left out."""
        given = {
            "covariates": covariates,
            "preserved": preserved,
            "site": site,
            "family": family,
            "reference": reference,
        }
        for name, values in given.items():
            if values is not None and len(pd.DataFrame(values)) != n_people:
                raise DataError(f"{name} has {len(pd.DataFrame(values))} rows for {n_people} people.")
        design = cls(
            _frame(covariates, n_people),
            _frame(preserved, n_people),
            np.full(n_people, "") if site is None else pd.Series(site).astype(str).fillna("").to_numpy(str),
            np.arange(n_people) if family is None else _family_codes(family),
            np.ones(n_people, bool) if reference is None else np.asarray(reference, bool),
        )
        if incomplete := list(design.covariates.columns[design.covariates.isna().any()]):
            raise DataError(f"The covariates have missing values in {some(incomplete)}.")
        return design

    def __len__(self) -> int:
        return len(self.site)

    def take(self, rows: np.ndarray) -> "Design":
        """The design of some rows, given by position or by a boolean mask."""
        parts = (getattr(self, field.name) for field in fields(self))
        taken: list[Any] = [
            p.iloc[rows].reset_index(drop=True) if isinstance(p, pd.DataFrame) else p[rows] for p in parts
        ]
        return Design(*taken)

    def followed_by(self, other: "Design") -> "Design":
        """These rows and then those of `other`, whose people are taken to be unrelated to these."""
        if not len(other):
            return self
        return Design(
            pd.concat([self.covariates, other.covariates], ignore_index=True),
            pd.concat([self.preserved, other.preserved], ignore_index=True),
            np.concatenate([self.site, other.site]),
            np.concatenate([self.family, other.family + self.family.max() + 1]),
            np.concatenate([self.reference, other.reference]),
        )

    def nuisance(self) -> np.ndarray:
        """Shape (people, columns): a constant, the covariates and the sites, to be partialled out."""
        frames = (self.covariates, pd.DataFrame({"site": self.site}))
        return np.column_stack([np.ones(len(self)), *(encode(f, learn_coding(f)) for f in frames)])


Coding = Mapping[str, dict[str, Any]]


def looks_coded(column: pd.Series) -> bool:
    """Whether numbers may be codes for categories: three to five small whole numbers, each used often."""
    levels = column.dropna().unique()
    return 3 <= len(levels) <= min(5, len(column) / 4) and set(levels) <= set(range(-1, 10))


def is_quantity(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not looks_coded(column)


def learn_coding(frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """How each column becomes centred numbers: its mean and spread, or the share of each of its levels."""
    return {
        name: {"mean": float(column.mean()), "scale": float(column.std(ddof=0)) or 1.0}
        if is_quantity(column)
        else {"levels": level_names(column).value_counts(normalize=True).sort_index().to_dict()}
        for name, column in frame.items()
        if column.notna().any()
    }


def encode(frame: pd.DataFrame, coding: Coding) -> np.ndarray:
    """Centred columns, shape (people, columns). A missing value or an unseen level sits at the average."""
    columns: list[np.ndarray] = []
    for name, code in coding.items():
        if name not in frame:
            raise DataError(f"The model was fitted with the column {name}, which these people lack.")
        if "levels" in code:
            values = level_names(frame[name])
            known = values.isin(code["levels"]).to_numpy()
            levels = list(code["levels"].items())[1:]
            columns += [((values == level).to_numpy() - share) * known for level, share in levels]
        elif pd.api.types.is_numeric_dtype(frame[name]):
            columns.append(np.nan_to_num((frame[name].to_numpy(float) - code["mean"]) / code["scale"]))
        else:
            raise DataError(f"The model was fitted with numbers in {name}, but these people have categories.")
    return np.column_stack(columns) if columns else np.empty((len(frame), 0))


def level_names(column: pd.Series) -> pd.Series:
    """Values as text, in which the code 1 is the same whether it was read as a number or not."""
    return column.astype(str).str.removesuffix(".0")


def _frame(values: Any, n_people: int) -> pd.DataFrame:
    if values is None:
        return pd.DataFrame(index=pd.RangeIndex(n_people))
    return pd.DataFrame(values).reset_index(drop=True).rename(columns=str).infer_objects()


def _family_codes(family: ArrayLike) -> np.ndarray:
    codes, names = pd.factorize(pd.Series(family))
    alone = codes < 0
    codes[alone] = len(names) + np.arange(alone.sum())
    return codes
