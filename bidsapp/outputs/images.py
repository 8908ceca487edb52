"""Writing images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bidsapp.files import atomic, sidecar, write_json
from bidsapp.spatial.images import Volume, as_nifti


def write_volume(
    path: Path, volume: Volume, metadata: Mapping[str, Any] | None = None, step: float | None = None
) -> None:
    """Write a volume, then its sidecar if there is any `metadata`. With `step`, as multiples in 8 bits."""
    with atomic(path) as temporary:
        as_nifti(volume, step).to_filename(temporary)
    if metadata:
        write_json(sidecar(path), dict(metadata))
