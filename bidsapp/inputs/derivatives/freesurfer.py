"""FreeSurfer: regional volumes, thickness and area from each subject's ``stats`` folder."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bidsapp.errors import DataError, MissingInputError
from bidsapp.inputs.derivatives.listing import folder_label, people_folders, stated_label
from bidsapp.visits import Visit, natural_order

STATS = ("aseg.stats", "lh.aparc.stats", "rh.aparc.stats")

_CORTEX_COLUMNS = {"StructName": "name", "GrayVol": "volume", "ThickAvg": "thickness", "SurfArea": "area"}
_WHITE_MATTER = {
    "Left-Cerebral-White-Matter": "lhCerebralWhiteMatter",
    "Right-Cerebral-White-Matter": "rhCerebralWhiteMatter",
}
# Version 7 dropped the last word, which the packaged atlas has.
_THALAMI = {"Left-Thalamus": "Left-Thalamus-Proper", "Right-Thalamus": "Right-Thalamus-Proper"}


class Morphometry(NamedTuple):
    regions: pd.DataFrame
    """Indexed by name, with the columns volume, thickness and area."""
    measures: dict[str, float]
    """The whole-brain measures in the header of aseg.stats, by their first name."""
    version: str
    """The major release."""


def find_subjects(root: Path, labels: Collection[str]) -> dict[Visit, Path]:
    """Each visit's ``stats`` folder: the cross-sectional one if there is one, and of the first run."""
    found: dict[Visit, Path] = {}
    for parts in sorted(_subjects(root, labels, 3), key=lambda p: (".long." in p[-1], natural_order(p))):
        subject = stated_label("sub", *parts) or folder_label(parts[-1])
        if not labels or subject in labels:
            visit, stats = (
                Visit.from_labels(subject, stated_label("ses", *parts)),
                root.joinpath(*parts, "stats"),
            )
            if found.setdefault(visit, stats) != stats and not re.search(r"sub-|\.long\.", "/".join(parts)):
                raise DataError(
                    f"{found[visit].parent} and {stats.parent} would both be {visit}. Rename one."
                )
    return found


def read_morphometry(stats: Path) -> Morphometry:
    header, aseg = _read_stats(stats / STATS[0], {"StructName": "name", "Volume_mm3": "volume"})
    pairs = re.findall(r"^# Measure ([\w-]+),.*, *([\d.]+), *\S+\s*$", header, re.MULTILINE)
    measures = {name: float(value) for name, value in pairs}
    white = pd.DataFrame(
        {"volume": {name: measures.get(key) for name, key in _WHITE_MATTER.items()}}, dtype=float
    )
    cortex = [
        _read_stats(stats / name, _CORTEX_COLUMNS)[1].add_prefix(f"ctx-{name[:2]}-", axis=0)
        for name in STATS[1:]
    ]
    return Morphometry(pd.concat([aseg.rename(index=_THALAMI), white, *cortex]), measures, _version(header))


def _subjects(folder: Path, labels: Collection[str], depth: int) -> Iterator[tuple[str, ...]]:
    """The subject folders below `folder`, without the templates of longitudinal runs."""
    with os.scandir(folder) as listing:
        names = people_folders([entry.name for entry in listing if entry.is_dir()], labels)
    for name in names:
        if (folder / name / "stats").is_dir():
            if not (folder / name / "base-tps").exists():
                yield (name,)
        elif depth > 1:
            yield from ((name, *parts) for parts in _subjects(folder / name, labels, depth - 1))


def _read_stats(path: Path, columns: dict[str, str]) -> tuple[str, pd.DataFrame]:
    """The commented header, and the table's `columns` under new names, indexed by the first."""
    if not path.is_file():
        raise MissingInputError(f"{path} does not exist: recon-all has not finished for this participant.")
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    header = "\n".join(line for line in lines if line.startswith("#"))
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    named = re.search(r"^# ColHeaders(.*)", header, re.MULTILINE)
    names = named[1].split() if named else []
    count = re.search(r"^# NRows +(\d+)", header, re.MULTILINE)
    complete = (
        rows and all(len(row) == len(names) for row in rows) and (not count or int(count[1]) == len(rows))
    )
    if not complete or not set(columns) <= set(names):
        raise DataError(f"{path} is cut short, or is not a table with the columns {', '.join(columns)}.")
    table = pd.DataFrame(rows, columns=names)[list(columns)].rename(columns=columns).set_index("name")
    try:
        return header, table.astype(float)
    except ValueError as error:
        raise DataError(f"{path} holds something other than numbers: {error}.") from error


def _version(header: str) -> str:
    """Releases from 7 state their number. Before that, only 6 measured ``CerebralWhiteMatter``."""
    if stated := re.search(r"^# cvs_version +v?(\d+)\.", header, re.MULTILINE):
        return stated[1]
    return "6" if "CerebralWhiteMatter" in header else "5"
