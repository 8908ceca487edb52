"""Voxel grids, and moving a volume from one to another."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from scipy import ndimage

from bidsapp.spatial.images import Volume


class Grid(NamedTuple):
    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, volume: Volume) -> "Grid":
        return cls(volume.data.shape[:3], volume.affine)

    @property
    def spacing(self) -> np.ndarray:
        """The size of a voxel along each axis, in mm."""
        return voxel_sizes(self.affine)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000


SPM_GRID = Grid((121, 145, 121), from_matvec(np.diag([-1.5, 1.5, 1.5]), [90, -126, -72]))


def resample(volume: Volume, grid: Grid, order: int = 1) -> Volume:
    """Interpolate a 3D volume on a grid of the same space; `order` 0 keeps labels. Zero outside."""
    to_source = np.linalg.solve(volume.affine, grid.affine)
    data = ndimage.affine_transform(
        volume.data, to_source, output_shape=grid.shape, order=order, mode="grid-constant"
    )
    return Volume(data, grid.affine)
