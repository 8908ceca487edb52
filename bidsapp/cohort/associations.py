"""How strongly two variables go together, whether each is a number or a category."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, stats

from bidsapp.cohort.design import Design, encode, is_quantity, learn_coding
from bidsapp.cohort.splits import permutations

_DRAWS_AT_ONCE = 250


class Association(NamedTuple):
    n: int
    measure: str
    """``r`` for two numbers, ``eta_squared`` for a number and a category, else ``cramers_v``."""
    effect: float
    p_value: float


def associate(
    first: pd.Series, second: pd.Series, design: Design, *, partial: bool, seed: int, n_draws: int = 5000
) -> Association:
    """The effect size, and a p-value from permuting families, in the people who have both values.

    All three measures follow from Pillai's trace. With `partial`, sites and covariates are first removed
    from both variables. With no draws, or nothing left to vary, the p-value is NaN.
    """
    rows = np.flatnonzero(first.notna().to_numpy() & second.notna().to_numpy())
    n_numeric = sum(is_quantity(values.iloc[rows]) for values in (first, second))
    measure = ("cramers_v", "eta_squared", "r")[n_numeric]
    if len(rows) < 4:
        return Association(len(rows), measure, np.nan, np.nan)
    design = design.take(rows)
    nuisance = linalg.orth(design.nuisance() if partial else np.ones((len(rows), 1)))
    a, b = (_basis(values.iloc[rows].to_frame("value"), nuisance) for values in (first, second))
    if not (a.size and b.size):
        return Association(len(rows), measure, np.nan, np.nan)
    trace = float(np.sum((a.T @ b) ** 2))
    effects = (np.sqrt(trace / min(a.shape[1], b.shape[1])), trace, (a.T @ b)[0, 0])
    # Residuals span fewer dimensions than their permutations, which would otherwise align too seldom.
    shrinkage = (len(rows) - nuisance.shape[1]) / (len(rows) - 1)
    p_value = _p_value(a, b, trace * shrinkage, design.family, n_draws, seed) if n_draws else np.nan
    return Association(len(rows), measure, float(effects[n_numeric]), p_value)


def false_discovery_rate(p_values: np.ndarray | pd.Series) -> np.ndarray:
    """Benjamini and Hochberg's corrected p-values; NaN stays NaN and is not counted."""
    corrected = np.array(p_values, dtype=float)
    if (tested := np.isfinite(corrected)).any():
        corrected[tested] = stats.false_discovery_control(corrected[tested])
    return corrected


def _basis(frame: pd.DataFrame, nuisance: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what the nuisance leaves of a variable; one column keeps its sign."""
    columns = encode(frame, learn_coding(frame))
    columns = columns - nuisance @ (nuisance.T @ columns)
    basis, strengths, rotation = np.linalg.svd(columns, full_matrices=False)
    return (basis * np.copysign(1, rotation.diagonal()))[:, strengths > 1e-6]


def _p_value(
    a: np.ndarray, b: np.ndarray, trace: float, family: np.ndarray, n_draws: int, seed: int
) -> float:
    narrow, wide = sorted((a, b), key=lambda basis: basis.shape[1])
    rng, reached = np.random.default_rng(seed), 0
    for start in range(0, n_draws, _DRAWS_AT_ONCE):
        orders = permutations(family, min(_DRAWS_AT_ONCE, n_draws - start), rng)
        reached += int(np.sum(((wide.T @ narrow[orders]) ** 2).sum(axis=(1, 2)) >= trace - 1e-12))
    return (reached + 1) / (n_draws + 1)
