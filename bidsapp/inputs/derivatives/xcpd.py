"""XCP-D: Pearson connectomes, with the motion and censoring of their runs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.files import read_json
from bidsapp.func.quality import RunQuality
from bidsapp.inputs.derivatives.listing import matching
from bidsapp.inputs.derivatives.matrices import Matrix, of_same_runs, read_tsv

# Matrices with desc-<N>volumes come from a random subset of the volumes.
_MATRIX = r".*_(stat|measure)-pearsoncorrelation_(relmat|conmat)\.tsv"
_SUMMARY = r".*_desc-linc_qc\.[tc]sv"
_MOTION = r".*_motion\.tsv"
_OUTLIERS = r".*_outliers\.tsv"
_SIDECAR = r".*_desc-denoised_bold(\.dtseries)?\.json"


def find_matrices(files: list[Path]) -> list[Matrix]:
    """The connectomes among a visit's functional files."""
    kinds = [matching(files, kind) for kind in (_SUMMARY, _MOTION, _OUTLIERS, _SIDECAR)]
    return [
        Matrix(path, tuple(found for kind in kinds for found in of_same_runs(path, kind)))
        for path in matching(files, _MATRIX)
    ]


def read_quality(matrix: Matrix) -> RunQuality:
    """From the tables of motion and outliers, or else from the summary of each run."""
    displacement = _column(matrix, _MOTION, "framewise_displacement")
    outliers = _column(matrix, _OUTLIERS, "framewise_displacement")
    if not displacement.size:
        displacement = _column(matrix, _SUMMARY, "mean_fd", "meanFD")
    kept, censored = (outliers == 0).sum(), (outliers != 0).sum()
    if not outliers.size:
        kept = _column(matrix, _SUMMARY, "num_retained_volumes").sum() or np.nan
        censored = _column(matrix, _SUMMARY, "num_censored_volumes").sum()
    mean_fd = pd.Series(displacement).mean()
    return RunQuality(mean_fd, kept + censored, kept, _sidecar(matrix).get("RepetitionTime", np.nan))


def describe(matrix: Matrix, _: pd.DataFrame) -> str:
    """The nuisance regressors' name, where XCP-D's sidecar is at hand."""
    regressors = _sidecar(matrix).get("NuisanceParameters")
    return regressors if isinstance(regressors, str) else ""


def _sidecar(matrix: Matrix) -> dict[str, Any]:
    return next((read_json(path) for path in matching(matrix.companions, _SIDECAR)), {})


def _column(matrix: Matrix, kind: str, *names: str) -> np.ndarray:
    """One column of the companions of a kind, end to end. It may go by any of `names`."""
    tables = map(read_tsv, matching(matrix.companions, kind))
    return np.concatenate(
        [[], *(table[name].to_numpy(float) for table in tables for name in names if name in table)]
    )
