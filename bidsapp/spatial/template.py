"""The packaged template and atlases, all in one space."""

import csv
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from bidsapp.spatial.images import Volume, load_volume

SPACE = "MNI152NLin2009cAsym"
REGIONAL_ATLAS = "DesikanKilliany"
"""The atlas of the regional measures."""
PACKAGED_ATLASES = ("DesikanKilliany", "HarvardOxford", "Schaefer100")
Tissue = Literal["GM", "WM", "CSF"]
TISSUES: tuple[Tissue, ...] = ("GM", "WM", "CSF")

_FILES = {
    "brain": "res-01_desc-brain_T1w",
    "head": "res-02_T1w",
    "mask": "res-02_desc-brain_mask",
} | {tissue: f"res-02_label-{tissue}_probseg" for tissue in TISSUES}


class Atlas(NamedTuple):
    """Integer labels, and the name of each label in the atlas's order."""

    name: str
    labels: Volume
    regions: dict[int, str]


def _resource(name: str) -> Path:
    return Path(__file__).parents[1] / "resources" / f"tpl-{SPACE}_{name}"


@cache
def template(part: Literal["brain", "head", "mask"] | Tissue) -> Volume:
    """The brain at 1 mm, or another part at 2 mm. The array is shared between callers: do not change it."""
    return load_volume(_resource(f"{_FILES[part]}.nii.gz"))


@cache
def packaged_atlas(name: str) -> Atlas:
    """One of `PACKAGED_ATLASES`, at 1 mm. The array is shared between callers: do not change it."""
    labels = load_volume(_resource(f"res-01_atlas-{name}_dseg.nii.gz"))
    with _resource(f"atlas-{name}_dseg.tsv").open(encoding="utf-8") as stream:
        regions = {int(row["index"]): row["name"] for row in csv.DictReader(stream, delimiter="\t")}
    return Atlas(name, Volume(labels.data.astype(np.int32), labels.affine), regions)
