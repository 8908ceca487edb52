"""Rigid alignment of a BOLD volume to the T1w: by the brain's outline, then by the tissues inside it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from torch import Tensor

from bidsapp.func.motion import head_mask
from bidsapp.spatial.grids import Grid
from bidsapp.spatial.images import Volume
from bidsapp.spatial.linear import Alignment, centre_of_mass, register_linear
from bidsapp.spatial.sampling import blur, coarsened, grid_points, regrid, tensor, transformed

MIN_OUTLINE_MATCH = 0.75
"""Asked of an image that shows too little contrast between tissues to be aligned by them."""

_BOLD_CONTRAST = {"WM": 0.6, "GM": 0.8, "CSF": 1.0}
"""Only the order matters: the registration fits the brightness of each tissue."""
_ENOUGH_CONTRAST = 0.15
_SHADING_MM = 8.0
_LEAST_IN_VIEW = 0.1


class Coregistration(NamedTuple):
    matrix: np.ndarray
    """Shape (4, 4): from a point of the T1w to the same tissue in the BOLD volume."""
    inside: float
    """The share of the BOLD volume's variance inside the brain that the T1w's tissues explain."""
    outline: float
    """The same in and around the brain."""

    def fault(self, least: float) -> str | None:
        """Why the run cannot be used, if its match inside the brain must be at least `least`."""
        if self.inside >= least or self.outline >= MIN_OUTLINE_MATCH:
            return None
        return f"does not match the brain in the T1w ({self.inside:.2f}, where {least:g} is needed)"


def coregister(reference: Volume, tissues: Mapping[str, Volume]) -> Coregistration:
    """Align a BOLD volume to a picture of the person's tissues in the contrast of BOLD.

    The search starts both from the headers and from the centres of mass, and keeps the better end.
    """
    brightness = sum(weight * tissues[name].data for name, weight in _BOLD_CONTRAST.items())
    fixed = coarsened(Volume(np.asarray(brightness), tissues["GM"].affine), 2.0)
    head = Volume(head_mask(reference.data), reference.affine)
    starts = [np.eye(4), from_matvec(np.eye(3), centre_of_mass(head) - centre_of_mass(fixed))]
    moving = _without_shading(reference, head.data)
    found = [_from_start(fixed, moving, start) for start in starts]
    return max(found, key=lambda one: (one.inside if one.inside >= _ENOUGH_CONTRAST else 0, one.outline))


def in_view(grid: Grid, points: Tensor) -> np.ndarray:
    """Which points (..., 3) lie between the outermost voxels of a grid."""
    index = transformed(np.linalg.inv(grid.affine), points).numpy()
    return np.all((index >= 0) & (index <= np.array(grid.shape) - 1), axis=-1)


def _from_start(fixed: Volume, moving: Volume, start: np.ndarray) -> Coregistration:
    grid = Grid.of(fixed)
    brain = blur(tensor(fixed.data > 0.3), 4.0 / grid.spacing).numpy()
    outline = Alignment(start, 0.0)
    for spacings in ((12,), (12, 6), (4,)):
        outline = _refine(fixed, moving, brain > 0.05, outline.matrix, spacings)
    signal = regrid(moving, grid.moved(outline.matrix), "border").data
    deep = (brain > 0.9) & (blur(tensor(signal > 0.5), 3.0 / grid.spacing).numpy() > 0.9)
    inside = _refine(_without_shading(fixed, fixed.data > 0.3), moving, deep, outline.matrix, (6, 3))
    best = inside if inside.match >= _ENOUGH_CONTRAST else outline
    return Coregistration(best.matrix, inside.match, outline.match)


def _refine(
    fixed: Volume, moving: Volume, region: np.ndarray, start: np.ndarray, spacings: tuple[float, ...]
) -> Alignment:
    """Register on the part of a region of `fixed` that is in the BOLD volume's view."""
    seen = region & in_view(Grid.of(moving), transformed(start, grid_points(Grid.of(fixed))))
    if seen.sum() <= _LEAST_IN_VIEW * np.count_nonzero(fixed.data > 0.3):
        return Alignment(start, 0.0)
    return register_linear(fixed, moving, mask=Volume(seen, fixed.affine), starts=[start], spacings=spacings)


def _without_shading(volume: Volume, mask: np.ndarray) -> Volume:
    """Divided by the local mean inside `mask`, which takes out the receive coils' uneven gain."""
    sigma = _SHADING_MM / Grid.of(volume).spacing
    total, weight = (blur(tensor(values), sigma).numpy() for values in (volume.data * mask, mask))
    trace = 1e-3
    return Volume(volume.data * (weight + trace) / (total + trace * volume.data[mask].mean()), volume.affine)
