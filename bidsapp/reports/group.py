"""group.html: the findings first, and then the evidence for each."""

from pathlib import Path
from typing import Any

from bidsapp.errors import MissingInputError
from bidsapp.outputs.names import dataset as names
from bidsapp.reports.citation import write_citation
from bidsapp.reports.figures import journal_style
from bidsapp.reports.networks import networks_section
from bidsapp.reports.pages import write_page
from bidsapp.reports.quality import quality_section
from bidsapp.reports.results import Result, list_results
from bidsapp.reports.subtypes import subtypes_section

_SECTIONS = {"isn": networks_section, "demc": subtypes_section}


def draw_group_page(output_dir: Path) -> None:
    if not (output_dir / names.QUALITY).exists():
        raise MissingInputError(f"{output_dir} holds no group results to draw. Run the group level first.")
    results = list_results(output_dir)
    finished = [result for result in results if result.finished]
    with journal_style():
        quality = quality_section(output_dir)
        sections = [(result, _section(result)) for result in finished]
    write_page(
        output_dir / names.GROUP_PAGE,
        "group.html",
        title="Group report",
        quality=quality,
        sections=sections,
        unfinished=[result.folder.name for result in results if not result.finished],
        pages={path.stem for path in output_dir.glob("sub-*.html")},
        methods=write_citation(output_dir, finished),
    )


def _section(result: Result) -> dict[str, Any]:
    left_out = result.left_out()
    return _SECTIONS[result.kind](result) | {
        "left_out": left_out,
        "reasons": left_out["reason"].value_counts(),
    }
