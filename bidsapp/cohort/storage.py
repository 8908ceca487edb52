"""Fitted models on disk: a format version, JSON and safetensors, and nothing that runs code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from bidsapp import __version__
from bidsapp.errors import DataError, MissingInputError
from bidsapp.files import atomic, read_json, write_json

FORMAT_VERSION = 1
_DESCRIPTION, _ARRAYS = "model.json", "arrays.safetensors"


def save_model(
    folder: Path, kind: str, description: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    with atomic(folder / _ARRAYS) as temporary:
        temporary.write_bytes(save({name: np.asarray(array, order="C") for name, array in arrays.items()}))
    header = {"format_version": FORMAT_VERSION, "kind": kind, "neurolatent_version": __version__}
    write_json(folder / _DESCRIPTION, header | description)


def describe_model(folder: Path) -> dict[str, Any]:
    """A saved model's description; its ``kind`` is ``isn`` or ``demc``."""
    if not (folder / _DESCRIPTION).is_file():
        raise MissingInputError(f"{folder} holds no saved model: {_DESCRIPTION} is missing.")
    description = read_json(folder / _DESCRIPTION)
    if description.get("format_version") != FORMAT_VERSION:
        raise DataError(
            f"The model in {folder} has format {description.get('format_version')}, and this release reads "
            f"format {FORMAT_VERSION}. Use neurolatent {description.get('neurolatent_version')} or later."
        )
    return description


def load_model(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    description = describe_model(folder)
    if description["kind"] != kind:
        raise DataError(f"The model in {folder} is of kind {description['kind']}, not {kind}.")
    try:
        return description, load_file(folder / _ARRAYS)
    except (OSError, SafetensorError) as error:
        raise DataError(f"{folder / _ARRAYS} cannot be read: {error}.") from error


def nest(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Name the arrays of one part of a model after that part."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of one part of a model, under their own names."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
