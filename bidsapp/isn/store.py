"""Maps that are read a few rows at a time, so that a cohort need not fit in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsapp.cohort.adjust import Rows
from bidsapp.files import atomic

_BLOCK_BYTES = 2**28


@dataclass(frozen=True)
class LazyRows:
    """Rows that are read or computed each time they are asked for."""

    shape: tuple[int, int]
    read: Callable[[np.ndarray], np.ndarray]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.read(rows)


def blocks(n_rows: int, n_voxels: int, most: int | None = None) -> list[np.ndarray]:
    """Consecutive positions, in blocks of at most 256 MB and at most `most` rows."""
    size = min(_BLOCK_BYTES // (4 * n_voxels), most or n_rows)
    return np.array_split(np.arange(n_rows), -(-n_rows // size))


def held_if_small(maps: Rows) -> Rows:
    """The maps as an array if they make one block, and otherwise as they are."""
    first, *others = blocks(*maps.shape)
    return maps if others else maps[first]


def mean_map(maps: Rows) -> np.ndarray:
    total = np.sum([maps[block].sum(axis=0, dtype=float) for block in blocks(*maps.shape)], axis=0)
    return (total / maps.shape[0]).astype(np.float32)


def write_rows(path: Path, shape: tuple[int, int], parts: Iterable[np.ndarray]) -> None:
    """Write a float32 .npy file from consecutive rows or blocks of rows."""
    with atomic(path) as temporary, temporary.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for part in parts:
            stream.write(np.ascontiguousarray(part, "<f4").data)


def open_rows(paths: Sequence[Path]) -> Rows:
    """The rows of several .npy files, end to end. No file stays mapped, so memory does not build up."""
    shapes = np.array([np.load(path, mmap_mode="r").shape for path in paths])
    starts, n_voxels = np.cumsum([0, *shapes[:, 0]]), int(shapes[0, 1])

    def read(rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), n_voxels), np.float32)
        file_of = np.searchsorted(starts, rows, side="right") - 1
        for file in np.unique(file_of):
            values[file_of == file] = np.load(paths[file], mmap_mode="r")[
                rows[file_of == file] - starts[file]
            ]
        return values

    return LazyRows((int(starts[-1]), n_voxels), read)
