"""Cohorts of two modalities, with planted subtypes or with none."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special
from scipy.spatial.distance import pdist

from bidsapp.files import write_json

VIEWS = ("first", "second")
Layout = Literal["grid", "spread", "blocks"]
Nuisance = Literal["factors", "spectrum", "skewed"]


class Cohort(NamedTuple):
    views: dict[str, np.ndarray]
    """Each of shape (people, features)."""
    subtype: np.ndarray
    site: np.ndarray | None = None
    family: np.ndarray | None = None


def planted(
    n_subtypes: int,
    seed: int,
    *,
    n_people: int = 400,
    n_features: int = 100,
    separation: float = 8.0,
    imbalance: float = 1.0,
    layout: Layout = "grid",
    nuisance: Nuisance = "factors",
) -> Cohort:
    """Subtypes that neither view tells apart alone, behind correlated variation that is stronger than they.

    `separation` is the Mahalanobis distance between the two closest subtypes, over all features, and
    `imbalance` the size of the largest over that of the smallest. In a ``grid`` each view shows one factor
    of a two-way design, ``blocks`` does so in a tenth of the features for each level, and ``spread`` gives
    each subtype a random pattern over both views. Two subtypes differ equally in both views.
    """
    rng = np.random.default_rng(seed)
    shares = np.geomspace(imbalance, 1, n_subtypes)
    subtype = rng.permutation(
        np.searchsorted(shares.cumsum() / shares.sum(), np.arange(0.5, n_people) / n_people)
    )
    loadings = _loadings(n_features, rng, nuisance == "spectrum")
    factors = rng.standard_normal((n_people, len(loadings)))
    noise = rng.standard_normal((n_people, 2 * n_features))
    if nuisance == "skewed":
        factors, noise = (
            (rng.gamma(2, size=factors.shape) - 2) / 2**0.5,
            rng.standard_t(5, noise.shape) * 0.6**0.5,
        )
    centres = _centres(n_subtypes, n_features, layout, rng)
    precision = np.linalg.inv(loadings.T @ loadings + np.eye(2 * n_features))
    centres *= separation / pdist(centres, "mahalanobis", VI=precision).min()
    return Cohort(_views(centres[subtype] + factors @ loadings + noise), subtype)


def continuum(kind: str, seed: int, *, n_people: int = 200, n_features: int = 100) -> Cohort:
    """A cohort without subtypes, of one of the kinds in `CONTINUA`."""
    rng = np.random.default_rng(seed)
    loadings = _loadings(n_features, rng, spectrum=bool(seed % 2))

    def draw(n_rows: int) -> np.ndarray:
        factors = rng.standard_normal((n_rows, len(loadings)))
        values = factors @ loadings + rng.standard_normal((n_rows, 2 * n_features))
        return values / np.sqrt(1 + (loadings**2).sum(axis=0))

    values, site, family = draw(n_people), None, None
    if kind == "twins":
        family = np.arange(n_people) // 2
        values = 0.9 * draw(n_people)[family] + 0.44 * values
    elif kind in ("sites", "small_sites"):
        n_sites = 4 if kind == "sites" else n_people // 7
        codes = rng.choice(n_sites, n_people, p=rng.dirichlet(np.full(n_sites, 5)))
        values = values * rng.lognormal(0, 0.2, (n_sites, 2 * n_features))[codes] + 1.5 * draw(n_sites)[codes]
        site = np.array([f"site{code}" for code in codes])
    else:
        values = _DISTORTIONS[kind](values, rng)
    return Cohort(_views(values), np.zeros(n_people, int), site, family)


def write_cohort(cohort: Cohort, folder: Path, **columns: np.ndarray) -> list[str]:
    """Write a BIDS dataset of tables, with `columns` as phenotypes. Returns the values of --features."""
    ids = pd.Index([f"sub-{number:05}" for number in range(len(cohort.subtype))], name="participant_id")
    known = {"site": cohort.site, "family_id": cohort.family, "subtype": cohort.subtype + 1} | columns
    write_json(folder / "dataset_description.json", {"Name": "Simulated subtypes", "BIDSVersion": "1.10.0"})
    phenotypes = pd.DataFrame({name: values for name, values in known.items() if values is not None}, ids)
    phenotypes.to_csv(folder / "participants.tsv", sep="\t", na_rep="n/a")
    (tables := folder / "derivatives").mkdir(exist_ok=True)
    for name, values in cohort.views.items():
        table = pd.DataFrame(values, ids).add_prefix(name).dropna(how="all")
        table.to_csv(tables / f"{name}.tsv", sep="\t", na_rep="n/a", float_format="%.5g")
    return [f"{name}={tables / name}.tsv" for name in cohort.views]


def _views(values: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(VIEWS, np.hsplit(values, 2), strict=True))


def _loadings(n_features: int, rng: np.random.Generator, spectrum: bool) -> np.ndarray:
    """Shape (factors, features of both views): four strong factors a view or a power law, and one shared."""
    strengths = np.arange(1, 31) ** -0.75 if spectrum else np.linspace(0.9, 0.6, 4)
    own = [strengths[:, None] * rng.standard_normal((len(strengths), n_features)) for _ in VIEWS]
    return np.vstack([linalg.block_diag(*own), 0.6 * rng.standard_normal(2 * n_features)])


def _centres(n_subtypes: int, n_features: int, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    subtypes = np.arange(n_subtypes)
    levels = (subtypes, subtypes) if layout == "spread" or n_subtypes == 2 else (subtypes // 2, subtypes % 2)
    if layout == "blocks":
        patterns = -1.0 * (np.arange(n_features) * 10 // n_features == subtypes[:, None])
        return np.hstack([patterns[level] for level in levels])
    return np.hstack([rng.standard_normal((n_subtypes, n_features))[level] for level in levels])


def _along(values: np.ndarray, severity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values - np.outer(severity / severity.std(), rng.uniform(0.5, 1.5, values.shape[1]))


def _curved(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each feature declines at its own stage of one even progression."""
    stage, onset = rng.random((len(values), 1)), rng.uniform(-0.2, 1.2, values.shape[1])
    return values - 5 * special.expit(12 * (stage - onset))


def _failed_scans(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values[: len(values) // 40] += rng.normal(-5, 2, values.shape[1])
    return values


def _discrete(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ratings, yes-or-no answers, and a block of features that are zero together in a third of people."""
    tenth = values.shape[1] // 10
    values[:, :tenth] = np.where(rng.random((len(values), 1)) < 0.3, 0, values[:, :tenth] + 6)
    values[:, -3 * tenth : -tenth] = np.round(values[:, -3 * tenth : -tenth])
    values[:, -tenth:] = values[:, -tenth:] > 0
    return values


def _incomplete(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A quarter of people lack the second view, and a third the same block of the first."""
    values += 10
    values[rng.random(len(values)) < 0.25, values.shape[1] // 2 :] = np.nan
    values[rng.random(len(values)) < 0.33, : values.shape[1] // 6] = np.nan
    return np.where(rng.random(values.shape) < 0.02, np.nan, values)


_DISTORTIONS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "gaussian": lambda values, _: values,
    "skewed_features": lambda values, _: np.exp(0.8 * values),
    "heavy_tails": lambda values, rng: values / np.sqrt(rng.chisquare(3, (len(values), 1)) / 3),
    "skewed_severity": lambda values, rng: _along(values, rng.gamma(1, size=len(values)), rng),
    "even_severity": lambda values, rng: _along(values, rng.random(len(values)), rng),
    "curved": _curved,
    "failed_scans": _failed_scans,
    "discrete": _discrete,
    "incomplete": _incomplete,
}
CONTINUA = (*_DISTORTIONS, "sites", "small_sites", "twins")
