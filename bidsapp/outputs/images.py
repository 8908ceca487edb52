"""Writing images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bidsapp.files import sidecar, write_json
from bidsapp.spatial.images import Volume, as_nifti, writing


def write_volume(
    path: Path, volume: Volume, metadata: Mapping[str, Any] | None = None, step: float | None = None
) -> None:
    """Write a volume, then its sidecar if there is any `metadata`. With `step`, as multiples in 8 bits."""
    with writing(path) as stream:
        as_nifti(volume, step).to_stream(stream)
    if metadata:
        write_json(sidecar(path), dict(metadata))
