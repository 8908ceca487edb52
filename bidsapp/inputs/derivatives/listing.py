"""Finding files in another tool's folder, and telling whose they are."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bidsapp.files import read_json
from bidsapp.settings import InputSettings
from bidsapp.visits import Visit, natural_order

ACQUISITION = ("task", "acq", "ce", "rec", "dir", "run")
"""The entities that tell one BOLD run of a visit from another."""

_FILTERED = {
    "session": "ses",
    "task": "task",
    "acquisition": "acq",
    "ceagent": "ce",
    "reconstruction": "rec",
    "direction": "dir",
    "run": "run",
}
_NOT_RESULTS = re.compile(r"\..*|sourcedata|code|logs?|figures|work|err|fsaverage.*|[lr]h\.EC_average")


def entities(name: str) -> dict[str, str]:
    """The ``key-value`` pairs of a BIDS file name."""
    return dict(part.split("-", 1) for part in name.split("_")[:-1] if "-" in part)


def acquisition(name: str) -> dict[str, str]:
    return {key: value for key, value in entities(name).items() if key in ACQUISITION}


def matching(files: Iterable[Path], pattern: str) -> list[Path]:
    """The files whose whole name matches a regular expression."""
    return [path for path in files if re.fullmatch(pattern, path.name)]


def plain_label(name: str) -> str:
    """A name as a BIDS label: its letters and digits."""
    return re.sub(r"[^A-Za-z0-9]", "", name)


def stated_label(kind: str, *names: str) -> str | None:
    """The label after the first ``sub-`` or ``ses-`` among these names."""
    found = re.search(rf"(?:^|[/_.-]){kind}-([A-Za-z0-9]+)", "/".join(names))
    return found[1] if found else None


def walk(root: Path, labels: Collection[str], depth: int) -> Iterator[tuple[tuple[str, ...], str]]:
    """The folders below `root` and the name of each file, down to `depth` folders.

    With `labels`, other people's folders are not opened.
    """
    folders = []
    with os.scandir(root) as listing:
        for entry in listing:
            if entry.is_dir():
                folders.append(entry.name)
            else:
                yield (), entry.name
    for name in people_folders(folders, labels) if depth else ():
        for parents, file in walk(root / name, labels, depth - 1):
            yield (name, *parents), file


def folder_label(name: str) -> str:
    """The participant that a folder would belong to."""
    return stated_label("sub", name) or plain_label(name.partition("_ses-")[0].partition(".long.")[0])


def bids_files(root: Path, labels: Collection[str], datatype: str) -> dict[Visit, list[Path]]:
    """Each visit's files in ``sub-*/[ses-*/]<datatype>``, in natural order."""
    people = [root / f"sub-{label}" for label in labels] or root.glob("sub-*/")
    found = {}
    for person in people:
        for folder in (person / datatype, *person.glob(f"ses-*/{datatype}")):
            if files := sorted(folder.glob("sub-*"), key=lambda path: natural_order(path.name)):
                found[Visit(*folder.parent.relative_to(root).parts)] = files
    return found


def functional_files(root: Path, settings: InputSettings) -> dict[Visit, list[Path]]:
    """Each visit's files of the runs that pass ``--task-id`` and the filter file's entry for bold."""
    content = read_json(settings.bids_filter_file) if settings.bids_filter_file else {}
    filters = {key: value for key, value in content.get("bold", {}).items() if key in _FILTERED}
    task = "*" if "task" in filters else settings.task_id.removeprefix("task-").lower()

    def passes(path: Path) -> bool:
        own = entities(path.name)
        fits = all(_fits(own.get(_FILTERED[key]), value) for key, value in filters.items())
        return fits and fnmatchcase(own.get("task", "").lower(), task)

    found = bids_files(root, settings.participant_label, "func")
    return {visit: kept for visit, files in found.items() if (kept := list(filter(passes, files)))}


def _fits(label: str | None, wanted: Any) -> bool:
    """As in pybids: null means absent, ``*`` present, a list any of its items; ``1`` matches ``01``."""
    if isinstance(wanted, list):
        return any(_fits(label, item) for item in wanted)
    if label is None or wanted is None:
        return label is wanted
    return wanted == "*" or natural_order(label) == natural_order(wanted)


def people_folders(folders: list[str], labels: Collection[str]) -> list[str]:
    """The folders that may hold results of `labels`, or of anyone if there are none."""
    folders = [name for name in folders if not _NOT_RESULTS.fullmatch(name)]
    if not labels:
        return folders
    own = {name: label for name in folders if (label := folder_label(name)) in labels}
    if set(own.values()) == set(labels):
        return list(own)
    return [name for name in folders if not name.startswith("sub-") or name in own]
