"""Finding the brain, and its affine alignment to the template.

deepbet (Fisch et al. 2024) has two networks. The first, meant to place a box round the brain, is used
here twice: on the whole view, then on the head set upright, so that the mask does not depend on the pose.
"""

import warnings
from functools import cache
from typing import NamedTuple

import nibabel as nib
import numpy as np
import torch
from deepbet.utils import DATA_PATH, load_model, normalize
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage

from bidsapp.errors import DataError
from bidsapp.spatial.grids import Grid, bounding_box, crop
from bidsapp.spatial.images import Volume
from bidsapp.spatial.linear import centre_of_mass, register_linear
from bidsapp.spatial.sampling import blur, coarsened, regrid, tensor
from bidsapp.spatial.template import template

BRAIN_ML = (300, 3500)
"""Outside this range, what was found is no human brain."""

_UPRIGHT = Grid((128, 128, 128), from_matvec(np.diag([1.5, 1.85, 1.7]), [-95.25, -135, -105]))
_BROAD = 20.0
"""The sigma, in mm, of the local mean that stands in for the bias field until there is a segmentation."""
_PITCHES = np.radians([0, -35, 35])
_HALF_TURNS = [np.diag(signs) for signs in ([1.0, -1, -1], [-1.0, 1, -1], [-1.0, -1, 1])]
"""Tried so that a wrong header is noticed: a warp can make even a reversed brain look like the template."""
_MOST_DEGREES = 110


class Brain(NamedTuple):
    mask: Volume
    """The probability of being inside the skull, on a grid of its own."""
    to_scan: np.ndarray
    """Shape (4, 4): from a point of the template to the matching point of the scan."""


def find_brain(t1w: Volume) -> Brain:
    head = coarsened(t1w, 1.5)
    rough = _predict(head, _whole_view(Grid.of(head), 96))
    fixed, region = _target()
    moving = strip(head, rough)
    first = register_linear(fixed, moving, "rigid", mask=region, starts=_starts(rough), spacings=(10,))
    _require_stated_orientation(first.matrix)
    mask = _predict(head, _UPRIGHT.moved(first.matrix))
    final = register_linear(fixed, strip(head, mask), "affine", mask=region, starts=[first.matrix])
    return Brain(mask, final.matrix)


def strip(t1w: Volume, mask: Volume) -> Volume:
    """The scan within the mask, cropped to it, and divided by its broad local mean to level any bias."""
    inside = regrid(mask, Grid.of(t1w))
    box = bounding_box(Volume(inside.data > 0.5, t1w.affine), 12)
    weight, brain = crop(inside, box), crop(t1w, box)
    sums = blur(tensor(np.stack([brain.data * weight.data, weight.data])), _BROAD / Grid.of(brain).spacing)
    gain = (sums[1] / sums[0].clamp(min=1e-3 * sums[0].max().item())).numpy()
    return Volume(brain.data * weight.data * gain, brain.affine)


@cache
def template_brain() -> Volume:
    """The template as `strip` leaves a scan, so that the two can be compared."""
    brain = template("brain")
    return strip(brain, Volume(brain.data > 0, brain.affine))


def _require_stated_orientation(to_scan: np.ndarray) -> None:
    turn = to_scan[:3, :3] / np.cbrt(np.linalg.det(to_scan[:3, :3]))
    if (degrees := np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1)))) > _MOST_DEGREES:
        raise DataError(
            f"What it holds fits the template best when turned by {degrees:.0f} degrees. Either it is not a "
            "whole T1-weighted brain, or its header's orientation is wrong, and with it left and right."
        )


@cache
def _network() -> torch.nn.Module:
    with warnings.catch_warnings(action="ignore"):  # torch.jit.load is deprecated
        return load_model(f"{DATA_PATH}/models/bbox_model.pt", no_gpu=True)


@cache
def _target() -> tuple[Volume, Volume]:
    """The template's brain, and the region in which it is compared."""
    mask = template("mask")
    return coarsened(template_brain(), 2), Volume(blur(tensor(mask.data), 2.5).numpy() > 0.1, mask.affine)


def _predict(head: Volume, grid: Grid) -> Volume:
    """The network's probabilities on `grid`, as one piece without holes."""
    values = tensor(regrid(head, grid).data)
    low, high = np.quantile(values[::3, ::3, ::3].numpy(), [0.005, 0.995])
    if high <= low:
        raise DataError("No brain was found: the image is nearly uniform.")
    with torch.no_grad(), torch.jit.optimized_execution(False):
        probability = _network()(normalize(values, low, high)[None, None])[0, 1].numpy()
    piece = largest_piece(probability > 0.5)
    if not BRAIN_ML[0] <= (size := piece.sum() * grid.voxel_ml) <= BRAIN_ML[1]:
        raise DataError(
            f"No brain was found: the likeliest one measures {size:.0f} mL, "
            f"outside {BRAIN_ML[0]} to {BRAIN_ML[1]} mL."
        )
    solid = ~largest_piece(np.pad(~piece, 1, constant_values=True))[1:-1, 1:-1, 1:-1]
    near = blur(tensor(solid), 1).numpy() > 0.1
    return Volume(np.where(solid & ~piece, 1, probability * near), grid.affine)


def largest_piece(mask: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask)
    return labels == 1 + np.bincount(labels.ravel())[1:].argmax() if count else mask


def _whole_view(grid: Grid, size: int) -> Grid:
    """A cube of voxels over the field of view, with its axes in the order nearest to RAS."""
    orientation = nib.io_orientation(grid.affine)
    step = np.array(grid.shape)[np.argsort(orientation[:, 0])] / size
    canonical = grid.affine @ nib.orientations.inv_ornt_aff(orientation, grid.shape)
    return Grid((size,) * 3, canonical @ from_matvec(np.diag(step), (step - 1) / 2))


def _starts(mask: Volume) -> list[np.ndarray]:
    """The template with the mask's centre and size, along the scanner's axes, or the voxels' and nodding."""
    left, _, right = np.linalg.svd(mask.affine[:3, :3])
    turns = [np.eye(3), *(left @ right @ euler2mat(x=pitch) for pitch in _PITCHES), *_HALF_TURNS]
    standard = template("mask")
    sizes = [volume.data.sum() * Grid.of(volume).voxel_ml for volume in (mask, standard)]
    scale, here, there = np.cbrt(sizes[0] / sizes[1]), centre_of_mass(mask), centre_of_mass(standard)
    return [from_matvec(scale * turn, here - scale * turn @ there) for turn in turns]
