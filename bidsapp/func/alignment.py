"""A raw run's way to template space: motion, alignment to the T1w, and one resampling through both."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage
from torch import Tensor

from bidsapp.errors import DataError
from bidsapp.func import confounds
from bidsapp.func.coregistration import in_view
from bidsapp.func.motion import head_mask, rigid_parameters, track, typical_volume
from bidsapp.func.series import Series, read_upright
from bidsapp.spatial.grids import Grid, bounding_box, resample
from bidsapp.spatial.images import Volume
from bidsapp.spatial.linear import centre_of_mass
from bidsapp.spatial.sampling import blur, coarsened, regrid, sample, tensor, transformed
from bidsapp.spatial.template import packaged_atlas, template
from bidsapp.spatial.warps import Warp

_REFERENCE_VOLUMES = 40
_LATERAL_VENTRICLES = (4, 43)
_MIN_SIGNAL = 0.25
"""Of the brain's median. Below it a voxel has lost its signal to a nearby sinus."""
_PURITY, _FEWEST_VOXELS = 0.95, {"csf": 20, "white_matter": 200}


class Anatomy(NamedTuple):
    tissues: Mapping[str, Volume]
    """GM, WM and CSF in the T1w's own space."""
    to_template: Warp


def template_grid(bold: Grid) -> Grid:
    """The template's brain at 3 mm, or at 2 mm for voxels under 2.5 mm."""
    whole = Grid.of(template("mask"))
    return whole.cropped(bounding_box(template("mask"), 8)).respaced(2.0 if bold.voxel_ml < 0.0156 else 3.0)


def choose_reference(path: Path) -> tuple[Volume, int]:
    """A typical volume from the start of a run, and the number of volumes before the steady state."""
    grid, volumes = read_upright(path)
    first = np.stack(list(islice(volumes, _REFERENCE_VOLUMES)))
    unsteady = confounds.count_non_steady(first.mean(axis=(1, 2, 3), dtype=float))
    typical = typical_volume(first[unsteady:]).copy()
    if not head_mask(typical).any() or not np.ptp(first, axis=0).any():
        raise DataError(f"{path.name} is empty, or all its first volumes are the same.")
    return Volume(typical, grid.affine), unsteady


def align_run(
    path: Path, reference: Volume, unsteady: int, to_bold: np.ndarray, anatomy: Anatomy, step: float
) -> tuple[np.ndarray, pd.DataFrame]:
    """Track the head through a run whose `reference` is aligned to the T1w, and measure its confounds.

    The matrices (t, 4, 4) take a point of the T1w to the same tissue in each volume.
    """
    grid, volumes = read_upright(path)
    # Motion is measured along the image's own axes, so that a tilted header changes no regressor.
    level = Volume(reference.data, np.diag([*grid.spacing, 1]))
    moves, to_scanner = np.stack(list(track(level, volumes))), grid.affine @ np.linalg.inv(level.affine)
    matrices = to_scanner @ moves @ np.linalg.solve(to_scanner, to_bold)
    warp = anatomy.to_template.on(template_grid(grid).respaced(3.0))
    series = resample_run(path, matrices, warp)
    voxels = np.fromiter(series.frames, (np.float32, int(series.mask.data.sum())), len(matrices))
    centre = centre_of_mass(Volume(head_mask(level.data), level.affine))
    masks = _noise_masks(anatomy.tissues, warp, series.mask.data, grid.spacing.mean())
    return matrices, confounds.measure(rigid_parameters(moves, centre), voxels, masks, unsteady, step)


def in_template(reference: Volume, to_bold: np.ndarray, to_template: Warp) -> Volume:
    """A run's reference on the template's 2 mm grid."""
    moved = Volume(reference.data, np.linalg.solve(to_bold, reference.affine))
    return to_template.on(Grid.of(template("mask"))).apply(moved)


def resample_run(path: Path, matrices: np.ndarray, warp: Warp) -> Series:
    """A raw run on the grid of `warp`. Motion, alignment and warp are joined, so it is interpolated once."""
    grid, volumes = read_upright(path)
    first, everywhere = next(volumes), warp.points()
    inside = regrid(template("mask"), warp.grid).data > 0.5
    inside &= in_view(grid, transformed(np.median(matrices, axis=0), everywhere))
    signal = sample(Volume(first, grid.affine), transformed(matrices[0], everywhere), "border").numpy()
    inside &= signal >= _MIN_SIGNAL * np.median(signal[inside])
    frames = _sampled(chain([first], volumes), grid, matrices, tensor(everywhere.numpy()[inside]))
    return Series(Volume(inside, warp.affine), iter(frames))


def _sampled(
    volumes: Iterable[np.ndarray], grid: Grid, matrices: np.ndarray, points: Tensor
) -> Iterable[np.ndarray]:
    for volume, matrix in zip(volumes, matrices, strict=True):
        yield sample(Volume(volume, np.linalg.solve(matrix, grid.affine)), points, "border").numpy()


def _noise_masks(
    tissues: Mapping[str, Volume], warp: Warp, inside: np.ndarray, voxel_size: float
) -> dict[str, np.ndarray]:
    """Among the voxels `inside`, those whose BOLD voxel is all white matter, or all ventricle.

    Where too few are, as in small ventricles, the purest are taken.
    """
    labels = resample(packaged_atlas("DesikanKilliany").labels, warp.grid, order=0).data
    ventricles = ndimage.binary_dilation(np.isin(labels, _LATERAL_VENTRICLES))[inside]
    masks = {}
    for name, tissue, allowed in (("csf", "CSF", ventricles), ("white_matter", "WM", True)):
        share = coarsened(tissues[tissue], 2.0)
        spread = blur(tensor(share.data), 0.6 * voxel_size / Grid.of(share).spacing).numpy()
        purity = warp.apply(Volume(spread, share.affine)).data[inside] * allowed
        masks[name] = purity >= min(_PURITY, np.sort(purity)[-_FEWEST_VOXELS[name] :][0])
    return masks
