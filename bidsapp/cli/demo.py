"""The ``neurolatent-demo`` command."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bidsapp.cli.main import exit_code_of
from bidsapp.cli.parser import Parser
from bidsapp.errors import NeurolatentError, UsageError

_PEOPLE = 100
_VOXEL_SIZE = 3


def main(arguments: Sequence[str] | None = None) -> int:
    return exit_code_of(lambda: _run(arguments))


def _run(arguments: Sequence[str] | None) -> None:
    parser = Parser(
        prog="neurolatent-demo",
        description="Simulates a T1w cohort with planted atrophy and a score, and runs both levels on it.",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="receives bids/ and derivatives/")
    folder = parser.parse_args(arguments).folder
    bids_dir, output_dir = folder / "bids", folder / "derivatives"

    from bidsapp.simulate.demo import is_demo, write_cohort

    if any(path.exists() for path in (bids_dir, output_dir)) and not is_demo(bids_dir):
        raise UsageError(f"{folder} holds data that the demo did not make. Choose another folder.")
    write_cohort(bids_dir, _PEOPLE, _VOXEL_SIZE)
    for options in (["participant"], ["group", "--target", "mmse", "--clinical", "diagnosis", "mmse", "age"]):
        command = [str(bids_dir), str(output_dir), *options]
        print("$ neurolatent", *command, flush=True)
        # A process of its own, as a user would start: thread limits are read when libraries load.
        if code := subprocess.run([sys.executable, "-P", "-m", "bidsapp", *command], check=False).returncode:
            raise NeurolatentError(f"The {options[0]} level ended with exit code {code}.")
