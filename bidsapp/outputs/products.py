"""Reading back what the participant level wrote, and judging which of it the group level may use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from bidsapp.errors import DataError, some
from bidsapp.files import read_json, sidecar
from bidsapp.outputs.names.participant import FILES, any_name
from bidsapp.outputs.tables import Columns
from bidsapp.visits import Visit, natural_order

KINDS = {
    "smoothed": "grey-matter maps",
    "morphometry": "regional measures",
    "connectome": "connectomes",
    "clean_bold": "clean BOLD series",
}
"""The results that the group level reads, and what to call them."""


class Product(NamedTuple):
    path: Path
    metadata: dict[str, Any]
    """Its sidecar: Pipeline, Measures, MeasureColumns, and under Exclude the reason not to use it."""


def product_metadata(
    pipeline: str, measures: Mapping[str, float], columns: Columns, exclude: str | None
) -> dict[str, Any]:
    """What the group level reads from a product's sidecar."""
    described = {
        name: {"Description": columns[name].description, "Units": columns[name].units} for name in measures
    }
    return {"Pipeline": pipeline, "Measures": measures, "MeasureColumns": described, "Exclude": exclude}


def list_visits(output_dir: Path, participant_id: str = "sub-*") -> list[Visit]:
    people = [path for path in output_dir.glob(participant_id) if path.is_dir()]
    visits = [Visit(path.name) for path in people if (path / "anat").is_dir() or (path / "func").is_dir()]
    visits += [Visit(path.name, session.name) for path in people for session in path.glob("ses-*")]
    return sorted(visits, key=natural_order)


def find_files(output_dir: Path, visit: Visit, kinds: Iterable[str]) -> dict[str, Path]:
    """Those of the kinds of file that a visit has, in whatever space, task or atlas."""
    found, listings, own = {}, {}, str(visit)
    for kind in kinds:
        folder = output_dir.joinpath(*visit.parts, FILES[kind][0])
        if folder not in listings:
            listings[folder] = sorted(path.name for path in folder.glob("sub-*"))
        pattern = any_name(visit, kind).removeprefix(own)  # The same for everyone, so compiled once.
        if names := [name for name in listings[folder] if fnmatchcase(name.removeprefix(own), pattern)]:
            found[kind] = folder / names[-1]
    return found


def read_products(output_dir: Path, visit: Visit) -> dict[str, Product]:
    """A file without its sidecar is unfinished, and does not count."""
    files = find_files(output_dir, visit, KINDS)
    return {k: Product(path, read_json(sidecar(path))) for k, path in files.items() if sidecar(path).exists()}


def usable_files(products: Mapping[Visit, Mapping[str, Product]], kind: str) -> dict[Visit, Path]:
    """The files of one kind that passed their checks. A cohort that mixes pipelines is refused."""
    usable = {
        v: own[kind] for v, own in products.items() if kind in own and not own[kind].metadata.get("Exclude")
    }
    by_pipeline = defaultdict(list)
    for visit, product in usable.items():
        by_pipeline[product.metadata.get("Pipeline")].append(visit)
    if len(by_pipeline) > 1:
        groups = "; ".join(f"{name} for {some(visits)}" for name, visits in by_pipeline.items())
        raise DataError(
            f"The {KINDS[kind]} were not all made alike: {groups}. "
            "Rerun the participant level with the same options, or choose one group with --participant-label."
        )
    return {visit: product.path for visit, product in usable.items()}
