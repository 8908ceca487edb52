"""The steps that draw the pages."""

from collections.abc import Sequence
from pathlib import Path

from bidsapp.workflows.scheduler import Scheduler


def draw_participant_pages(
    output_dir: Path, participants: Sequence[str], scheduler: Scheduler, afresh: bool = False
) -> None:
    pass


def draw_group_page(output_dir: Path, scheduler: Scheduler, afresh: bool = False) -> None:
    pass
