"""What the readers of ready-made connectomes share: choosing among them, and the table format."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsapp.errors import DataError, UsageError, some
from bidsapp.inputs.derivatives.listing import ACQUISITION, acquisition, entities, plain_label
from bidsapp.visits import Visit


class Matrix(NamedTuple):
    """A connectome's file, and the files that say how much motion and data went into it."""

    path: Path
    companions: tuple[Path, ...]


def variant(path: Path) -> str:
    """The entities that name a connectome's space, atlas and denoising."""
    others = ("sub", "ses", "stat", "meas", "measure", "part", *ACQUISITION)
    return "_".join(f"{key}-{value}" for key, value in entities(path.name).items() if key not in others)


def atlas_name(path: Path) -> str:
    named = entities(path.name)
    return plain_label(named.get("seg") or named.get("atlas", "unnamed"))


def choose_variant(
    found: Mapping[Visit, list[Matrix]], atlas: str, denoise: str, any_atlas: bool
) -> dict[Visit, list[Matrix]]:
    """Keep the connectomes of one variant. With `any_atlas`, a folder's only atlas will do for `atlas`."""
    offered = {variant(matrix.path): matrix.path for matrices in found.values() for matrix in matrices}
    fitting = [
        name for name, path in offered.items() if atlas.lower() in (name.lower(), atlas_name(path).lower())
    ]
    fitting = fitting or (list(offered) if any_atlas else [])
    fitting = [name for name in fitting if name.lower().endswith(denoise.lower())] or fitting
    if offered and len(fitting) != 1:
        raise UsageError(
            f"--atlas {atlas} does not pick one kind of connectome. "
            f"Give it one of: {some(sorted(fitting or offered), 30)}."
        )
    chosen = {visit: [m for m in matrices if variant(m.path) in fitting] for visit, matrices in found.items()}
    return {visit: _without_parts(matrices) for visit, matrices in chosen.items() if matrices}


def of_same_runs(matrix: Path, files: Iterable[Path]) -> list[Path]:
    """The files of a connectome's own run; failing that, those of the runs that were joined for it."""
    own = acquisition(matrix.name).items()
    parts = [path for path in files if own <= acquisition(path.name).items()]
    return [path for path in parts if acquisition(path.name).items() == own] or parts


def read_matrix(path: Path) -> pd.DataFrame:
    """Correlations with a column for each region, and NaN for a region without signal."""
    table = read_tsv(path)
    if table.shape[1] == len(table) + 1:
        table = table.iloc[:, 1:]
    if table.shape[1] != len(table) or not all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        raise DataError(f"{path.name} is not a square table of numbers: its shape is {table.shape}.")
    values = table.to_numpy(float, copy=True)
    np.fill_diagonal(values, np.nan)
    if (np.abs(values) > 1.0001).any() or not np.allclose(values, values.T, atol=1e-4, equal_nan=True):
        raise DataError(f"{path.name} does not hold correlations: it is asymmetric, or has values beyond 1.")
    absent = ~np.nan_to_num(values).any(axis=0)
    np.fill_diagonal(values, 1)
    values[absent] = values[:, absent] = np.nan
    return pd.DataFrame(values, columns=table.columns)


def read_tsv(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path, sep="," if path.suffix == ".csv" else "\t")
    except (OSError, ValueError) as error:
        raise DataError(f"{path.name} cannot be read as a table: {error}") from error


def _without_parts(matrices: list[Matrix]) -> list[Matrix]:
    """Leave out the runs that another of the connectomes already joins."""
    runs = [acquisition(matrix.path.name).items() for matrix in matrices]
    return [
        matrix for matrix, own in zip(matrices, runs, strict=True) if not any(other < own for other in runs)
    ]
