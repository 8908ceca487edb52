"""What every benchmark shares: its command line, resuming, and the timing of whole commands."""

import argparse
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from bidsapp.files import read_json, write_json

Target = Callable[[Path, Path], Mapping[str, Any]]
"""Takes the data folder and the topic's scratch folder, and returns its figures."""


class Usage(NamedTuple):
    seconds: float
    peak_gb: float
    """The most memory that the command and its children held together."""


def measure(*command: object) -> Usage:
    """Run a command to its end; raises if it fails."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([str(part) for part in command]) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.perf_counter() - start, peak / 2**30)


def neurolatent(*arguments: object) -> Usage:
    """Run the installed command, as a user would."""
    return measure(Path(sys.executable).with_name("neurolatent"), *arguments)


def peer_python(folder: Path, *requirements: str) -> Path:
    """The interpreter of a peer's own environment, which is made on first use."""
    python, ready = folder / "bin" / "python", folder / "installed"
    if not ready.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        ready.touch()
    return python


def run_targets(topic: str, *targets: Target) -> None:
    """Run the targets named on the command line, or all. One whose figures are on disk is skipped."""
    by_name = {target.__name__: target for target in targets}
    parser = argparse.ArgumentParser(
        prog=f"python -m benchmarks.{topic}",
        epilog="\n".join(
            f"{name}: {(target.__doc__ or '').splitlines()[0]}" for name, target in by_name.items()
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the public validation data")
    parser.add_argument("--out", type=Path, default=Path("validation"), help="for figures and scratch")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(by_name):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    folder = arguments.out.resolve() / topic
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.targets or by_name:
        result = folder / f"{name}.json"
        if not result.exists():
            write_json(result, dict(by_name[name](arguments.data.resolve(), folder)))
        print(f"{topic} {name}: {read_json(result)}")
