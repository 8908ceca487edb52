"""Measures of one scan's quality, and the limits past which its maps cannot be trusted.

The limits are wide enough for any living brain, however atrophied: they catch failures, not disease.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bidsapp.anat.brain import largest_piece
from bidsapp.anat.mixture import GM, WM
from bidsapp.anat.segmentation import Segmentation
from bidsapp.errors import DataError
from bidsapp.spatial.grids import SPM_GRID, Grid
from bidsapp.spatial.images import Volume
from bidsapp.spatial.sampling import regrid, sample, tensor, transformed
from bidsapp.spatial.template import TISSUES, template
from bidsapp.spatial.warps import Warp


class Limit(NamedTuple):
    least: float
    most: float
    meaning: str


LIMITS = {
    "coverage": Limit(0.95, math.inf, "Part of the brain is missing from the image"),
    "cut_area": Limit(0, 8, "The edge of the image cuts through the brain"),
    "template_match": Limit(0.6, math.inf, "The warped scan does not match the template"),
    "contrast": Limit(0.08, math.inf, "Grey and white matter are too alike for a T1w image"),
    "cnr": Limit(1.5, math.inf, "The noise hides the difference between grey and white matter"),
    "head_size": Limit(700, 2600, "The intracranial volume is not plausible"),
    "gm_fraction": Limit(0.2, 0.7, "The share of grey matter is not plausible"),
    "wm_fraction": Limit(0.15, 0.55, "The share of white matter is not plausible"),
    "elongation": Limit(1, 1.5, "The brain's proportions are not plausible"),
}


def require_t1_contrast(brain: Volume, to_scan: np.ndarray) -> None:
    """Refuse a brain that is no brighter where the template has white matter than where it has grey."""
    grey, white = (_median_where(template(name), brain, to_scan) for name in ("GM", "WM"))
    if white <= grey:
        raise DataError(
            f"It does not look T1-weighted: white matter is {white / max(grey, 1e-6):.2f} times as bright as "
            "grey matter, where it should be brighter. It may be a T2w or FLAIR image, or no head at all."
        )


def measure(
    head: Volume,
    to_scan: np.ndarray,
    segmentation: Segmentation,
    shares: dict[str, Volume],
    to_spm: Warp,
    warped: Volume,
) -> dict[str, float]:
    """Volumes in mL, and every measure in `LIMITS`."""
    grey, white, fluid = (millilitres(shares[name]) for name in TISSUES)
    head_size = grey + white + fluid
    brain = regrid(template("brain"), SPM_GRID).data
    inside = brain > 0
    seen = _seen(head, Grid.of(shares["WM"]))
    gap = segmentation.means[WM] - segmentation.means[GM]
    stretches = np.linalg.svd(to_scan[:3, :3], compute_uv=False)
    measures = {
        "head_size": head_size,
        "gm_volume": grey,
        "wm_volume": white,
        "csf_volume": fluid,
        "gm_fraction": grey / head_size,
        "wm_fraction": white / head_size,
        "template_match": np.corrcoef(warped.data[inside], brain[inside])[0, 1],
        "contrast": gap / segmentation.means[WM],
        "cnr": gap / np.sqrt(np.mean(segmentation.deviations[[GM, WM]] ** 2)),
        "coverage": to_spm.apply(seen, order=0).data[inside].mean(),
        "cut_area": _cut_area(shares["WM"], seen),
        "elongation": stretches[0] / stretches[-1],
    }
    return {name: float(value) for name, value in measures.items()}


def why_unusable(measures: dict[str, float]) -> str | None:
    """Each limit that a scan breaks, in plain words, or None."""
    reasons = []
    for name, (least, most, meaning) in LIMITS.items():
        if not least <= (value := measures[name]) <= most:
            bound = f"over {most:g}" if value > most else f"under {least:g}"
            reasons.append(f"{meaning} ({name} {value:.3g}, {bound})")
    return ". ".join(reasons) or None


def millilitres(share: Volume) -> float:
    return float(share.data.sum(dtype=float)) * Grid.of(share).voxel_ml


def _median_where(probability: Volume, brain: Volume, to_scan: np.ndarray) -> float:
    voxels = tensor(np.argwhere(probability.data > 0.9))
    return sample(brain, transformed(to_scan @ probability.affine, voxels)).median().item()


def _seen(head: Volume, grid: Grid) -> Volume:
    """False in the blank space that reaches the image's edge: padding, defacing or skull stripping."""
    blank = np.pad(regrid(Volume(head.data > 1e-4, head.affine), grid).data < 0.5, 1, constant_values=True)
    return Volume(~largest_piece(blank)[1:-1, 1:-1, 1:-1], grid.affine)


def _cut_area(white: Volume, seen: Volume) -> float:
    """The cm2 of white matter that border on nothing. In a whole brain only the brain stem does."""
    rim = seen.data & ~ndimage.binary_erosion(seen.data)
    return float(white.data[rim].sum()) * Grid.of(white).voxel_ml ** (2 / 3)
