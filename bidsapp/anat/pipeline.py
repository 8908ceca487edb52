"""The whole way from one T1w image to its tissues, warps and quality measures."""

from typing import NamedTuple

import numpy as np

from bidsapp.anat import quality
from bidsapp.anat.brain import find_brain, strip
from bidsapp.anat.modulation import modulate
from bidsapp.anat.normalisation import normalise
from bidsapp.anat.segmentation import segment
from bidsapp.errors import DataError
from bidsapp.spatial.grids import SPM_GRID, Grid, bounding_box, crop
from bidsapp.spatial.images import Volume
from bidsapp.spatial.sampling import blur, coarsened, regrid, tensor
from bidsapp.spatial.template import TISSUES, Tissue
from bidsapp.spatial.warps import Warp

FINEST = 1.0
"""Scans with voxels well under this size, in mm, are averaged to it before they are segmented."""
VOXEL_MM = (0.1, 6.0)
VIEW_MM = (60, 600)


class Anatomy(NamedTuple):
    corrected: Volume
    """The scan without its bias field, with white matter at 1. On the scan's grid, as are the next two."""
    mask: Volume
    tissues: dict[Tissue, Volume]
    """The share of each voxel that is GM, WM and CSF; they add up to the mask."""
    to_template: Warp
    from_template: Warp
    warped: Volume
    """`corrected` on `SPM_GRID`."""
    modulated: Volume
    measures: dict[str, float]
    """See `quality.why_unusable`."""


def process_t1w(t1w: Volume) -> Anatomy:
    """Raises `DataError` if the image holds no T1-weighted brain. Nothing in it is random."""
    native = Grid.of(t1w)
    _check_grid(native)
    scan = _standardised(t1w)
    head = coarsened(scan, FINEST)
    found = find_brain(head)
    brain = strip(head, found.mask)
    quality.require_t1_contrast(brain, found.to_scan)
    warps = normalise(brain, found.to_scan, native)

    widened = _widened(found.mask, Grid.of(head))
    mask = Volume(widened.data > 0.5, head.affine)
    box = bounding_box(mask, 4)
    inside = crop(head, box)
    segmentation = segment(inside, mask.data[box], warps.from_template)
    shares = {
        name: Volume(own, inside.affine) for name, own in zip(TISSUES, segmentation.shares, strict=True)
    }
    corrected = _corrected(head, segmentation.log_bias)
    to_spm = warps.to_template.on(SPM_GRID)
    warped, modulated = to_spm.apply(corrected), modulate(shares["GM"], to_spm)
    measures = quality.measure(crop(corrected, box), found.to_scan, segmentation, shares, to_spm, warped)

    if head.data.shape != native.shape:
        mask = Volume(regrid(widened, native, "border").data > 0.5, native.affine)
        corrected = _corrected(scan, segmentation.log_bias)
    return Anatomy(corrected, mask, _on_native_grid(shares, mask), *warps, warped, modulated, measures)


def _check_grid(grid: Grid) -> None:
    for name, sizes, (least, most) in (
        ("voxels measure", grid.spacing, VOXEL_MM),
        ("field of view measures", grid.spacing * grid.shape, VIEW_MM),
    ):
        if sizes.min() < least or sizes.max() > most * 1.001:
            stated = " x ".join(f"{size:.3g}" for size in sizes)
            raise DataError(f"Its {name} {stated} mm, where each side must be from {least} to {most} mm.")


def _standardised(t1w: Volume) -> Volume:
    """Free of the scanner's scale, of a negative background and of spikes. Zero stays zero: not measured."""
    sparse = t1w.data[::3, ::3, ::3]
    if (measured := sparse[sparse != 0].astype(float)).size < 100 or np.ptp(measured) == 0:
        raise DataError("No brain was found: the image is empty or uniform.")
    low, high = np.quantile(measured, [0.005, 0.995])
    low = min(low, 0)
    data = np.ascontiguousarray(t1w.data, np.float32).clip(np.float32(low), np.float32(3 * high - 2 * low))
    if low < 0:
        data[data != 0] -= np.float32(low)
    data /= np.float32(high - low or 1)
    return Volume(data, t1w.affine)


def _widened(probability: Volume, grid: Grid) -> Volume:
    """Over 0.5 in the network's mask and for about 0.7 mm round it, which takes in the voxels at the pia."""
    return regrid(Volume(blur(tensor(probability.data), 1).numpy() * (0.5 / 0.35), probability.affine), grid)


def _corrected(scan: Volume, log_bias: Volume) -> Volume:
    gain = regrid(Volume(np.exp(-log_bias.data), log_bias.affine), Grid.of(scan), "border").data
    return Volume(np.multiply(gain, scan.data, out=gain), scan.affine)


def _on_native_grid(shares: dict[Tissue, Volume], mask: Volume) -> dict[Tissue, Volume]:
    box = bounding_box(mask)
    inside = crop(mask, box)
    grey, white = (regrid(shares[name], Grid.of(inside)).data for name in ("GM", "WM"))
    tissues = {}
    for name, share in zip(TISSUES, (grey, white, 1 - grey - white), strict=True):
        tissues[name] = Volume(np.zeros(mask.data.shape, np.float32), mask.affine)
        tissues[name].data[box] = share.clip(0, 1) * inside.data
    return tissues
