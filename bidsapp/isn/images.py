"""The forms in which the Python API takes maps."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from bidsapp.errors import DataError
from bidsapp.spatial.grids import SPM_GRID
from bidsapp.spatial.images import Volume, load_volume, open_image


def volumes_of(maps: Any, mask: Any) -> tuple[int, Callable[[int], Volume]]:
    """How many maps there are, and what reads one: from a 4D image, or from paths, images or arrays."""
    if isinstance(maps, str | os.PathLike):
        maps = open_image(Path(maps))
    if isinstance(maps, SpatialImage):
        if len(maps.shape) == 3:
            return volumes_of([maps], mask)
        return maps.shape[3], lambda index: _finite(maps.dataobj[..., index], maps.affine)
    items = list(maps.to_numpy() if hasattr(maps, "to_numpy") else maps)
    if not items:
        raise DataError("There are no maps.")
    place = None if mask is None else _volume(mask, None)
    return len(items), lambda index: _volume(items[index], place)


def _volume(item: Any, mask: Volume | None) -> Volume:
    if isinstance(item, str | os.PathLike):
        return load_volume(Path(item))
    if isinstance(item, SpatialImage):
        return _finite(item.dataobj, item.affine)
    shape, affine = SPM_GRID if mask is None else (mask.data.shape, mask.affine)
    if np.shape(item) == shape:
        return _finite(item, affine)
    if mask is None or np.shape(item) != (np.count_nonzero(mask.data),):
        wanted = (
            "give a mask image that says where it lies"
            if mask is None
            else f"the mask has shape {shape} and {np.count_nonzero(mask.data)} voxels"
        )
        raise DataError(f"A map is an array of shape {np.shape(item)}; {wanted}.")
    data = np.zeros(shape, np.float32)
    data[mask.data != 0] = item
    return _finite(data, affine)


def _finite(values: Any, affine: np.ndarray) -> Volume:
    data = np.squeeze(np.asarray(values, np.float32))
    if data.ndim != 3:
        raise DataError(f"A map has shape {data.shape}, where one 3D volume is needed.")
    return Volume(np.nan_to_num(data, nan=0, posinf=0, neginf=0), affine)
