"""Finding the raw images of the selected participants, with pybids."""

import fnmatch
import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsapp.errors import DataError, NeurolatentError, OutputError, UsageError, nearest
from bidsapp.files import read_json
from bidsapp.settings import InputSettings
from bidsapp.visits import Visit, natural_order

log = logging.getLogger(__name__)

_IMAGE = {"extension": [".nii", ".nii.gz"]}
_QUERIES = {"t1w": {"datatype": "anat", "suffix": "T1w"}, "bold": {"datatype": "func", "suffix": "bold"}}


@dataclass(frozen=True)
class Scan:
    path: Path
    entities: dict[str, Any]
    metadata: dict[str, Any]
    """Its sidecars, merged by the inheritance principle."""


@dataclass(frozen=True)
class RawVisit:
    t1w: Path | None
    """Of several, the first by name, with run-2 before run-10."""
    bold: Sequence[Scan]
    bold_fault: NeurolatentError | None = None

    @property
    def has_bold(self) -> bool:
        return bool(self.bold or self.bold_fault)


def list_participants(folder: Path) -> list[str]:
    """The ids of the participants' folders."""
    return sorted(
        entry.name for entry in os.scandir(folder) if entry.name.startswith("sub-") and entry.is_dir()
    )


def list_sessions(folder: Path, participants: Iterable[str]) -> list[Visit]:
    return [Visit(person, path.name) for person in participants for path in (folder / person).glob("ses-*")]


def link_view(bids_dir: Path, participants: Collection[str], view: Path) -> Path:
    """A dataset of links to these participants alone, so that start-up does not grow with the cohort.

    The top-level tables stay out: the group level's table reader judges those.
    """
    try:
        view.mkdir(parents=True)
        for entry in os.scandir(bids_dir):
            skipped = entry.name.startswith(("participants.", "sub-", ".")) and entry.name != ".bidsignore"
            if entry.name in participants or (not skipped and entry.is_file()):
                (view / entry.name).symlink_to(entry.path)
    except OSError as error:
        raise OutputError(
            f"Cannot make links in {view}: {error.strerror}. Choose another with -w."
        ) from error
    return view


def index(bids_dir: Path, view: Path, settings: InputSettings) -> dict[Visit, RawVisit]:
    """The images in a `link_view` that pass the filters, under their paths in `bids_dir`."""
    from bids.layout import BIDSLayout, BIDSLayoutIndexer

    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False, ignore=[re.compile(r"/\.[^/]*$")])
    layout = BIDSLayout(view, validate=False, config=[_entities_inside(view)], indexer=indexer)
    filters = _read_filters(settings.bids_filter_file, layout.get_entities())

    def find(kind: str) -> dict[Visit, list[tuple[Path, dict[str, Any]]]]:
        found = defaultdict(list)
        for file in sorted(layout.get(**_QUERIES[kind] | _IMAGE | filters.get(kind, {})), key=_by_name):
            entities = dict(file.entities)
            if "subject" in entities and entities.get("part", "mag") == "mag":
                visit = Visit.from_labels(entities["subject"], entities.get("session"))
                if settings.selects(visit):
                    found[visit].append((bids_dir / file.relpath, entities))
        return found

    t1w, bold = find("t1w"), {} if settings.anat_only else find("bold")
    task = "*" if "task" in filters.get("bold", {}) else settings.task_id.removeprefix("task-")
    visits = {}
    for visit in sorted({*t1w, *bold}, key=natural_order):
        runs = [
            run
            for run in bold.get(visit, [])
            if fnmatch.fnmatch(run[1].get("task", "").lower(), task.lower())
        ]
        anatomy = t1w[visit][0][0] if visit in t1w else None
        try:
            scans = [Scan(path, entities, _inherited(bids_dir, path)) for path, entities in runs]
            if anatomy or scans:
                visits[visit] = RawVisit(anatomy, scans)
        except NeurolatentError as fault:
            visits[visit] = RawVisit(anatomy, [], fault)
    if bold and not any(raw.has_bold for raw in visits.values()):
        tasks = sorted({entities.get("task", "") for runs in bold.values() for _, entities in runs})
        log.warning("No BOLD run has the task %s. Choose one of %s with --task-id.", task, ", ".join(tasks))
    return visits


def _entities_inside(root: Path) -> dict[str, Any]:
    """pybids' own entities, kept from matching the folders above `root`, such as a work folder ``sub-01``."""
    from bids.config import get_option

    config = read_json(Path(get_option("config_paths")["bids"]))
    for entity in config["entities"]:
        entity["pattern"] = f"^{re.escape(str(root))}.*?(?:{entity['pattern']})"
    return config


def _by_name(file: Any) -> list[str | int]:
    return natural_order(file.filename)


def _read_filters(path: Path | None, entities: Collection[str]) -> dict[str, dict[str, Any]]:
    """fMRIPrep's format: null means that an entity is absent, and "*" that it is present."""
    from bids.layout import Query

    content = read_json(path) if path else {}
    if not isinstance(content, dict) or not all(isinstance(entry, dict) for entry in content.values()):
        raise UsageError(f'{path} must hold a JSON object such as {{"t1w": {{"run": 1}}}}.')
    filters = {kind.lower(): entry for kind, entry in content.items() if kind.lower() in _QUERIES}
    if unknown := [name for entry in filters.values() for name in entry if name not in entities]:
        raise UsageError(f"{path}: {unknown[0]} is not a BIDS entity. {nearest(unknown[0], entities)}")
    return {
        kind: {k: Query.NONE if v is None else Query.ANY if v == "*" else v for k, v in entry.items()}
        for kind, entry in filters.items()
    }


def _inherited(bids_dir: Path, image: Path) -> dict[str, Any]:
    """Read here and not by pybids, whose whole index fails on one participant's broken sidecar."""
    parts = set(image.name.partition(".")[0].split("_"))
    metadata: dict[str, Any] = {}
    for folder in reversed(image.relative_to(bids_dir).parents):
        for path in sorted((bids_dir / folder).glob("*bold.json"), key=lambda p: len(p.name)):
            if set(path.stem.split("_")) <= parts:
                if not isinstance(content := read_json(path), dict):
                    raise DataError(f"{path.name} must hold a JSON object.")
                metadata |= content
    return metadata
