"""Measures of one scan's quality, and the limits past which its maps cannot be trusted.

The limits are wide enough for any living brain, however atrophied: they catch failures, not disease.
"""

import math
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from bidsapp.anat.brain import largest_piece
from bidsapp.anat.mixture import GM, WM
from bidsapp.anat.segmentation import Segmentation
from bidsapp.errors import DataError
from bidsapp.spatial.grids import SPM_GRID, Grid, millilitres
from bidsapp.spatial.images import Volume
from bidsapp.spatial.sampling import regrid, sample, tensor, transformed
from bidsapp.spatial.template import TISSUES, Tissue, template
from bidsapp.spatial.warps import Warp


class Limit(NamedTuple):
    least: float
    most: float
    meaning: str


LIMITS = {
    "coverage": Limit(0.95, math.inf, "Part of the brain is missing from the image"),
    "cut_area": Limit(0, 7, "The edge of the image cuts through the brain"),
    "template_match": Limit(0.7, math.inf, "The warped scan does not match the template"),
    "contrast": Limit(0.08, math.inf, "Grey and white matter are too alike for a T1w image"),
    "cnr": Limit(1.5, math.inf, "The noise hides the difference between grey and white matter"),
    "head_size": Limit(700, 2600, "The intracranial volume is not plausible"),
    "gm_fraction": Limit(0.2, 0.7, "The share of grey matter is not plausible"),
    "wm_fraction": Limit(0.15, 0.55, "The share of white matter is not plausible"),
    "background": Limit(0, 0.3, "The air is bright, as in an MP2RAGE image that has not been denoised"),
    "elongation": Limit(1, 1.5, "The brain's proportions are not plausible"),
}
_BRAIN_STEM = (0, -28, -40), (28, 35, 50)
"""An ellipsoid of the template, in mm. White matter is bare there in any skull-stripped image."""


def require_t1_contrast(brain: Volume, to_scan: np.ndarray) -> None:
    """Refuse a brain that is no brighter where the template has white matter than where it has grey."""
    grey, white = (_median_where(template(name), brain, to_scan) for name in ("GM", "WM"))
    if white <= grey:
        raise DataError(
            f"It does not look like a T1-weighted brain: white matter is {white / max(grey, 1e-6):.2f} times "
            "as bright as grey matter, where it should be brighter. It may be a T2w or FLAIR image, only "
            "part of a brain, or no head at all."
        )


def measure(
    corrected: Volume,
    to_scan: np.ndarray,
    segmentation: Segmentation,
    shares: dict[Tissue, Volume],
    to_spm: Warp,
    warped: Volume,
) -> dict[str, float]:
    """Volumes in mL, and every measure in `LIMITS`. `corrected` is on the grid of `shares`."""
    grey, white, fluid = (millilitres(shares[name]) for name in TISSUES)
    head_size = grey + white + fluid
    brain = regrid(template("brain"), SPM_GRID).data
    inside = brain > 0
    seen = _seen(corrected)
    gap = segmentation.means[WM] - segmentation.means[GM]
    bright = (corrected.data > 1 - gap / 2) & (shares["GM"].data + shares["WM"].data > 0.5)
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
        "cut_area": _cut_area(bright, seen, to_scan),
        "background": _background(warped),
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


def _median_where(probability: Volume, brain: Volume, to_scan: np.ndarray) -> float:
    voxels = tensor(np.argwhere(probability.data > 0.9))
    return sample(brain, transformed(to_scan @ probability.affine, voxels)).median().item()


def _seen(scan: Volume) -> Volume:
    """False in the blank space that reaches the image's edge: padding, defacing or skull stripping."""
    blank = np.pad(scan.data < 1e-4, 1, constant_values=True)
    return Volume(~largest_piece(blank)[1:-1, 1:-1, 1:-1], scan.affine)


def _cut_area(bright: np.ndarray, seen: Volume, to_scan: np.ndarray) -> float:
    """The cm2 of tissue as bright as white matter that border on nothing, the brain stem's aside."""
    face = Grid.of(seen).voxel_ml ** (2 / 3)
    patches, _ = ndimage.label(bright & seen.data & ~ndimage.binary_erosion(seen.data), np.ones((3, 3, 3)))
    bare = np.argwhere(patches)
    own = patches[tuple(bare.T)]
    bare = bare[np.bincount(own)[own] * face >= 1]  # Smaller patches are vessels.
    points = apply_affine(np.linalg.solve(to_scan, seen.affine), bare)
    centre, radii = _BRAIN_STEM
    apart = np.linalg.norm((points - centre) / radii, axis=1) > 1
    return float(apart.sum()) * face


def _background(warped: Volume) -> float:
    """The median intensity of the air above the ears, of which a skull-stripped image has none."""
    head = regrid(template("head"), SPM_GRID).data
    air = warped.data[:, :, 60:][head[:, :, 60:] < 0.03 * head.max()]
    measured = air[air > 0]
    return float(np.median(measured)) if measured.size > 0.05 * air.size else 0.0
