"""The warps between a scan and the template."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bidsapp.anat.brain import template_brain
from bidsapp.spatial.grids import SPM_GRID, Grid, bounding_box, crop
from bidsapp.spatial.images import Volume
from bidsapp.spatial.nonlinear import Level, invert, register_nonlinear
from bidsapp.spatial.sampling import grid_points, transformed
from bidsapp.spatial.warps import Warp

LEVELS = (Level(8, 20, 1.0), Level(4, 25, 0.7), Level(2, 20, 0.5))

_TEMPLATE_VIEW = Grid((123, 149, 129), SPM_GRID.cropped(np.s_[-1:0, -2:0, -4:0]).affine)
"""`SPM_GRID` with a margin, most of it under the cerebellum."""


class Normalisation(NamedTuple):
    """Each warp includes the affine part, and is named for the way that it moves images."""

    to_template: Warp
    from_template: Warp


def normalise(brain: Volume, to_scan: np.ndarray, view: Grid) -> Normalisation:
    """Warp a brain, as `strip` leaves it, from the affine start `to_scan`; the inverse covers `view`."""
    spacing = max(LEVELS[-1].spacing, round(float(np.cbrt(1000 * Grid.of(brain).voxel_ml)), 1))
    levels = [level._replace(spacing=max(level.spacing, spacing)) for level in LEVELS]
    residual = register_nonlinear(_target(), brain, to_scan, levels)
    there, here = _TEMPLATE_VIEW.respaced(spacing), _along_ras(view, spacing)
    forward = transformed(to_scan, residual.on(there).points())
    backward = invert(residual).map(grid_points(here.moved(np.linalg.inv(to_scan))))
    return Normalisation(Warp.from_points(forward, there), Warp.from_points(backward, here))


@cache
def _target() -> Volume:
    brain = template_brain()
    return crop(brain, bounding_box(Volume(brain.data > 0, brain.affine), 6))


def _along_ras(view: Grid, spacing: float) -> Grid:
    """A grid over `view` without shear, which ITK does not accept."""
    corners = grid_points(Grid((2, 2, 2), view.affine @ np.diag([*np.array(view.shape) - 1, 1]))).numpy()
    low, high = corners.min(axis=(0, 1, 2)), corners.max(axis=(0, 1, 2))
    affine = np.diag([*(high - low), 1.0])
    affine[:3, 3] = low
    return Grid((2, 2, 2), affine).respaced(spacing)
