"""The one reading of an image file and its header, which every library is then handed."""

import zlib
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np

from bidsapp.errors import DataError, MissingInputError

MAX_VOXELS = 512**3


class Volume(NamedTuple):
    """Voxel values, shape (x, y, z) or (x, y, z, t), and the (4, 4) affine from voxels to RAS mm."""

    data: np.ndarray
    affine: np.ndarray


def load_volume(path: Path) -> Volume:
    """Read a 3D image as float32, with zero in place of values that are not finite."""
    if not path.exists():
        hint = " It is a link whose content has not been fetched." if path.is_symlink() else ""
        raise MissingInputError(f"{path.name} does not exist.{hint}")
    try:
        image = nib.load(path)
        assert isinstance(image, nib.spatialimages.SpatialImage)
        if np.prod(image.shape, dtype=float) > MAX_VOXELS:
            raise DataError(f"{path.name} has shape {image.shape}; the limit is {MAX_VOXELS} voxels.")
        data = np.squeeze(image.get_fdata(dtype=np.float32))
    except (OSError, EOFError, zlib.error, nib.filebasedimages.ImageFileError) as error:
        raise DataError(f"{path.name} cannot be read as an image: {error}") from error
    if data.ndim != 3:
        raise DataError(f"{path.name} has shape {image.shape}, where one 3D volume is needed.")
    return Volume(np.nan_to_num(data, nan=0, posinf=0, neginf=0), image.affine)
