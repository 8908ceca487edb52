"""Interpolation and filtering on torch, for the inner loops: ten times as quick as scipy's."""

from functools import lru_cache
from typing import Literal

import numpy as np
import torch
from nibabel.affines import from_matvec
from torch import Tensor
from torch.nn import functional

from bidsapp.spatial.grids import Grid
from bidsapp.spatial.images import Volume

Outside = Literal["zeros", "border"]


def tensor(array: np.ndarray) -> Tensor:
    """As float32, sharing memory where the array allows it."""
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))


def transformed(matrix: np.ndarray, points: Tensor) -> Tensor:
    """Points (..., 3) mapped by a (4, 4) matrix."""
    rows = torch.addmm(tensor(matrix[:3, 3]), points.reshape(-1, 3), tensor(matrix[:3, :3].T))
    return rows.reshape(points.shape)


def grid_points(grid: Grid) -> Tensor:
    """The centre of every voxel in mm, shape (x, y, z, 3)."""
    x, y, z = (tensor(np.outer(np.arange(n), grid.affine[:3, axis])) for axis, n in enumerate(grid.shape))
    return (x[:, None] + y + tensor(grid.affine[:3, 3]))[:, :, None] + z


def to_unit_cube(grid: Grid) -> np.ndarray:
    """The matrix from mm to the coordinates of torch's `grid_sample`: -1 to 1, last axis first."""
    size = np.array(grid.shape)
    return from_matvec(np.diag(2 / size)[::-1], (1 / size - 1)[::-1]) @ np.linalg.inv(grid.affine)


def sample_unit(channels: Tensor, where: Tensor, outside: Outside = "zeros", order: int = 1) -> Tensor:
    """Channels (c, x, y, z) at points (..., 3) of the unit cube, shape (c, ...)."""
    values = functional.grid_sample(
        channels[None], where.reshape(1, 1, 1, -1, 3), "bilinear" if order else "nearest", outside, False
    )
    return values.reshape(len(channels), *where.shape[:-1])


def sample(volume: Volume, points: Tensor, outside: Outside = "zeros", order: int = 1) -> Tensor:
    """A volume at points (..., 3) in mm: shape (...), or (..., c) for a volume with c channels."""
    where = transformed(to_unit_cube(Grid.of(volume)), points)
    return _sample_volume(volume, where, outside, order)


def regrid(volume: Volume, grid: Grid, outside: Outside = "zeros") -> Volume:
    """Interpolate finite values linearly on another grid of the same space, as float32."""
    to_source = np.linalg.solve(volume.affine, grid.affine)
    steps = np.diag(to_source)[:3]
    if not np.allclose(to_source[:3, :3], np.diag(steps), atol=1e-6):
        where = grid_points(grid.moved(to_unit_cube(Grid.of(volume))))
        return Volume(_sample_volume(volume, where, outside, 1).numpy(), grid.affine)
    # Grids with the same axes need no point for each voxel, which saves most of the time and memory.
    matrices = [
        _linear_matrix(size, start + step * np.arange(count), outside)
        for size, start, step, count in zip(
            volume.data.shape, to_source[:3, 3], steps, grid.shape, strict=False
        )
    ]
    if volume.data.ndim == 3:
        return Volume(separable(tensor(volume.data), matrices).numpy(), grid.affine)
    return Volume(
        separable(tensor(np.moveaxis(volume.data, -1, 0)), matrices).movedim(0, -1).numpy(), grid.affine
    )


def _linear_matrix(size: int, positions: np.ndarray, outside: Outside) -> Tensor:
    """Weights (positions, size) that interpolate one axis."""
    positions = positions.clip(0, size - 1) if outside == "border" else positions
    return tensor((1 - np.abs(positions.round(6)[:, None] - np.arange(size))).clip(min=0))


def _sample_volume(volume: Volume, where: Tensor, outside: Outside, order: int) -> Tensor:
    if volume.data.ndim == 3:
        return sample_unit(tensor(volume.data)[None], where, outside, order)[0]
    return sample_unit(tensor(np.moveaxis(volume.data, -1, 0)), where, outside, order).movedim(0, -1)


@lru_cache(maxsize=256)
def gaussian_matrix(size: int, sigma: float, step: float = 1.0, count: int | None = None) -> Tensor:
    """Weights (count, size) that average an axis round `count` centred positions, `step` voxels apart."""
    count = count or size
    centres = (np.arange(count) - (count - 1) / 2) * step + (size - 1) / 2
    squares = (centres[:, None] - np.arange(size)) ** 2
    weights = np.exp((squares.min(axis=1, keepdims=True) - squares) / (2 * max(sigma, 1e-3) ** 2))
    weights[weights < 1e-4] = 0
    return tensor(weights / weights.sum(axis=1, keepdims=True))


def separable(channels: Tensor, matrices: list[Tensor]) -> Tensor:
    """Multiply each of the last three axes by its own matrix."""
    along_x, along_y, along_z = matrices
    planes = along_y @ (channels @ along_z.T)
    return (along_x @ planes.flatten(-2)).unflatten(-1, planes.shape[-2:])


def blur(channels: Tensor, sigma: float | np.ndarray) -> Tensor:
    """Gaussian averaging over the last three axes, `sigma` in voxels; a constant stays as it is."""
    sigmas = np.broadcast_to(sigma, 3).tolist()
    return separable(channels, list(map(gaussian_matrix, channels.shape[-3:], sigmas)))


def coarsened(volume: Volume, spacing: float) -> Volume:
    """A 3D volume averaged into voxels of `spacing` mm, along those axes on which its own are finer."""
    fine = Grid.of(volume)
    coarse = fine.respaced(np.where(fine.spacing < 0.9 * spacing, spacing, fine.spacing))
    steps = (coarse.spacing / fine.spacing).round(6).tolist()
    if max(steps) == 1:
        return Volume(tensor(volume.data).numpy(), volume.affine)
    matrices = [
        gaussian_matrix(size, 0.38 * step, step, count) if step > 1 else torch.eye(size)
        for size, step, count in zip(fine.shape, steps, coarse.shape, strict=True)
    ]
    return Volume(separable(tensor(volume.data), matrices).numpy(), coarse.affine)
