"""Image files: the one reading of a header, which every library is then handed, and the one writing."""

import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import nibabel as nib
import numpy as np
from isal import igzip, igzip_lib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, SpatialImage

from bidsapp.errors import DataError, MissingInputError, NeurolatentError
from bidsapp.files import atomic

MAX_VOXELS = 512**3
"""In one volume."""
MAX_VALUES = 2**32
"""In all the volumes of a series."""

_MM_CODE = 2
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_UNREADABLE: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, OverflowError),
    *(zlib.error, igzip_lib.IsalError, ImageFileError, HeaderDataError),
)

logger = logging.getLogger(__name__)


class Volume(NamedTuple):
    """Voxel values, shape (x, y, z) or (x, y, z, t), and the (4, 4) affine from voxels to RAS mm."""

    data: np.ndarray
    affine: np.ndarray


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what a damaged file raises in the block into an error that names the file."""
    try:
        yield
    except NeurolatentError:
        raise
    except _UNREADABLE as error:
        cause = " ".join(str(error).split())
        raise DataError(f"{path.name} is damaged, cut short or not an image: {cause}") from error


@contextmanager
def unzipped(path: Path) -> Iterator[IO[bytes]]:
    """A stream from an image's file, through ISA-L, which is several times as fast as nibabel's gzip."""
    zipped = path.suffix.lower() in (".gz", ".mgz")
    with reading(path), igzip.open(path) if zipped else path.open("rb") as stream:
        yield stream
        stream.read(1)  # At its end, gzip checks the whole file's sum.


@contextmanager
def writing(path: Path) -> Iterator[Any]:
    """A stream to an image's file, through ISA-L likewise."""
    with (
        atomic(path) as temporary,
        temporary.open("wb") as file,
        igzip.IGzipFile("", "wb", 1, file, mtime=0) if path.suffix == ".gz" else file as stream,
    ):
        yield stream


def open_image(path: Path) -> nib.Nifti2Image:
    """An image of three or more axes with its voxels still on disk; `read_voxels` reads them.

    Its affine is in mm. Of the file's header it keeps the step and the unit of the fourth axis.
    """
    if not path.exists():
        hint = " It is a link whose content has not been fetched (datalad get)." if path.is_symlink() else ""
        raise MissingInputError(f"{path.name} does not exist.{hint}")
    with reading(path):
        stored = nib.load(path, mmap=False)
        if not isinstance(stored, nib.AnalyzeImage | nib.MGHImage) or path.suffix in (".bz2", ".zst"):
            raise DataError(f"{path.name} is not a NIfTI, Analyze or MGH volume, plain or gzipped.")
        if stored.get_data_dtype().kind not in "iuf":
            raise DataError(f"{path.name} does not hold one real number for each voxel.")
        _check_shape(path, stored.shape)
        image = nib.Nifti2Image(stored.dataobj, _affine_in_mm(path, stored))
        image.header.set_zooms(image.header.get_zooms()[:3] + tuple(np.abs(stored.header.get_zooms()[3:])))
        image.header["xyzt_units"] = _MM_CODE | _unit_codes(stored) & 0b111000
    return image


def read_voxels(image: nib.Nifti2Image, scaled: bool = True) -> np.ndarray:
    """All that an image from `open_image` holds, as float32; or else the numbers as they are stored."""
    proxy: Any = image.dataobj.copy()  # type: ignore[attr-defined]
    with unzipped(Path(proxy.file_like)) as proxy.file_like:
        return np.asarray(proxy, np.float32) if scaled else proxy.get_unscaled()


def load_volume(path: Path) -> Volume:
    """Read a 3D image as float32, with zero in place of values that are not finite."""
    image = open_image(path)
    if math.prod(image.shape[3:]) != 1:
        raise DataError(f"{path.name} has shape {image.shape}, where one 3D volume is needed.")
    data = read_voxels(image).reshape(image.shape[:3])
    data[~np.isfinite(data)] = 0
    return Volume(data, image.affine)


def as_nifti(volume: Volume, step: float | None = None) -> nib.Nifti1Image:
    """A volume whose two headers agree. With `step`, it is stored as multiples of that, in 8 bits."""
    data = volume.data
    if step:
        stored = data * np.float32(1 / step)
        data = stored.round(out=stored).clip(0, 255, out=stored).astype(np.uint8)
    image = nib.Nifti1Image(data.astype(np.uint8) if data.dtype == bool else data, volume.affine)
    image.set_qform(volume.affine, code="aligned")
    image.header.set_xyzt_units("mm", "sec")
    if step:
        image.header.set_slope_inter(step, 0)
    return image


def _check_shape(path: Path, shape: tuple[int, ...]) -> None:
    sizes = tuple(map(int, shape))
    if len(sizes) < 3 or min(sizes[:3]) < 2 or min(sizes) < 1:
        raise DataError(f"{path.name} has shape {sizes}, which is not that of a volume.")
    if math.prod(sizes[:3]) > MAX_VOXELS or math.prod(sizes) > MAX_VALUES:
        raise DataError(
            f"{path.name} has shape {sizes}; the limit is {MAX_VOXELS:,} voxels in a volume "
            f"and {MAX_VALUES:,} in a series."
        )


def _unit_codes(stored: SpatialImage) -> int:
    return int(stored.header["xyzt_units"]) if isinstance(stored, nib.Nifti1Pair) else 0


def _affine_in_mm(path: Path, stored: SpatialImage) -> np.ndarray:
    """NIfTI's sform if it is set and usable, else its qform; for other formats, nibabel's reading."""
    forms = _coded_forms(stored.header) if isinstance(stored, nib.Nifti1Pair) else [stored.affine]
    usable = [form for form in forms if np.isfinite(form).all() and np.linalg.matrix_rank(form[:3, :3]) == 3]
    if not usable:
        raise DataError(
            f"{path.name} has neither a usable sform nor a usable qform, so left cannot be told from right."
        )
    if np.linalg.det(usable[0]) * np.linalg.det(usable[-1]) < 0:
        logger.warning("%s: the sform and the qform disagree on left and right; using the sform.", path.name)
    scale = _MM_PER_UNIT_CODE.get(_unit_codes(stored) & 0b111, 1.0)
    return np.diag([scale, scale, scale, 1]) @ usable[0]


def _coded_forms(header: nib.Nifti1Header) -> list[np.ndarray]:
    forms = [header.get_sform()] if header["sform_code"] > 0 else []
    if header["qform_code"] > 0 and np.linalg.norm([header[f"quatern_{q}"] for q in "bcd"]) < 1 + 1e-6:
        forms.append(header.get_qform())
    return forms
