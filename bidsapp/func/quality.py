"""Which runs are used, and whether what is left of a visit is enough."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bidsapp.settings.func import FuncSettings

MAX_MISSING_REGIONS = 0.5


class RunQuality(NamedTuple):
    """What is known of one run; NaN for what is not."""

    mean_fd: float
    n_volumes: float
    """Without those before the steady state."""
    n_kept: float
    repetition_time: float
    fault: str | None = None
    """Why the run cannot be used, whatever the limits on motion."""


class Limits(NamedTuple):
    max_mean_fd: float
    min_seconds: float

    @classmethod
    def of(cls, settings: FuncSettings) -> "Limits":
        return cls(settings.max_mean_fd, settings.min_seconds)


class Verdict(NamedTuple):
    unused: dict[str, str]
    """Why each run that is left out is left out."""
    measures: dict[str, float]
    exclude: str | None


def judge(runs: Mapping[str, RunQuality], limits: Limits) -> Verdict:
    """Motion is measured over the runs that are used, or over all of them if none is."""
    unused = {name: reason for name, run in runs.items() if (reason := _why_unused(run, limits))}
    used = [run for name, run in runs.items() if name not in unused]
    measured = used or [run for run in runs.values() if np.isfinite(run.mean_fd)] or list(runs.values())
    seconds = sum(run.n_kept * run.repetition_time for run in used)
    measures = {
        "mean_fd": _mean([run.mean_fd for run in measured], [run.n_volumes for run in measured]),
        "censored_fraction": 1 - sum(run.n_kept for run in measured) / sum(run.n_volumes for run in measured),
        "bold_seconds": seconds,
        "bold_runs": len(used),
    }
    exclude = None
    if not used:
        exclude = "No BOLD run can be used: " + "; ".join(f"{name} {why}" for name, why in unused.items())
    elif seconds < limits.min_seconds:
        exclude = (
            f"Only {seconds:.0f} s of BOLD are left after censoring; {limits.min_seconds:g} s are needed"
        )
    return Verdict(unused, {name: value for name, value in measures.items() if np.isfinite(value)}, exclude)


def too_few_regions(matrix: np.ndarray) -> str | None:
    """The reason to exclude a connectome that is largely missing."""
    missing = int(np.isnan(np.diag(matrix)).sum())
    if missing <= MAX_MISSING_REGIONS * len(matrix):
        return None
    return f"{missing} of {len(matrix)} regions have no BOLD signal, or lie outside the field of view"


def _why_unused(run: RunQuality, limits: Limits) -> str | None:
    if not run.fault and run.mean_fd > limits.max_mean_fd:
        return f"has too much motion (mean displacement {run.mean_fd:.2f} mm, limit {limits.max_mean_fd:g})"
    return run.fault


def _mean(values: Sequence[float], weights: Sequence[float]) -> float:
    return float(np.average(values, weights=weights if np.isfinite(weights).all() else None))
