"""Writing images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from bidsapp.files import atomic, sidecar, write_json
from bidsapp.spatial.images import Volume


def write_volume(path: Path, volume: Volume, metadata: Mapping[str, Any] | None = None) -> None:
    """Write a volume in its array's data type, then its sidecar if there is any `metadata`."""
    data = volume.data.astype(np.uint8) if volume.data.dtype == bool else volume.data
    image = nib.Nifti1Image(data, volume.affine)
    image.set_qform(volume.affine, code="aligned")
    image.header.set_xyzt_units("mm", "sec")
    with atomic(path) as temporary:
        image.to_filename(temporary)
    if metadata:
        write_json(sidecar(path), dict(metadata))
