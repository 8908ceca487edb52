"""giga_connectome: Pearson connectomes, whose columns are only numbered."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.errors import DataError
from bidsapp.files import read_json
from bidsapp.func.quality import RunQuality
from bidsapp.inputs.derivatives.listing import entities, matching
from bidsapp.inputs.derivatives.matrices import Matrix, of_same_runs, read_tsv, variant


def find_matrices(files: list[Path]) -> list[Matrix]:
    """The connectomes among a visit's functional files, each with its time series and their sidecar."""
    found = []
    for path in matching(files, r".*_meas-PearsonCorrelation_.*relmat\.tsv"):
        own, desc = of_same_runs(path, files), entities(path.name).get("desc")
        series = [p for p in matching(own, r".*_timeseries\.tsv") if variant(p) == variant(path)]
        sidecars = [
            p for p in matching(own, r".*_timeseries\.json") if entities(p.name).get("desc", desc) == desc
        ]
        found.append(Matrix(path, (*series, *sidecars)))
    return found


def read_quality(matrix: Matrix) -> RunQuality:
    """The time series has a row for each volume that was kept."""
    kept = next((len(read_tsv(path)) for path in matching(matrix.companions, r".*\.tsv")), np.nan)
    stated: dict[str, Any] = next((read_json(path) for path in matching(matrix.companions, r".*\.json")), {})
    volumes = kept + stated.get("NumberOfVolumesDiscardedByMotionScrubbing", np.nan)
    repetition_time = 1 / (stated.get("SamplingFrequency") or np.nan)
    return RunQuality(stated.get("MeanFramewiseDisplacement", np.nan), volumes, kept, repetition_time)


def describe(matrix: Matrix, table: pd.DataFrame) -> str:
    """The number of regions, since numbered columns shift when a region outside the mask is dropped."""
    if list(table.columns) != [str(i) for i in range(len(table))]:
        return ""
    stated = re.search(r"(?:2018)?(\d+)(?:Parcels|dimensions)", variant(matrix.path))
    if stated and int(stated[1]) != len(table):
        raise DataError(
            f"{matrix.path.name} has {len(table)} of the atlas's {stated[1]} regions, "
            "and its numbered columns do not say which."
        )
    return f"{len(table)} regions"
