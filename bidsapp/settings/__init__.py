"""Every setting, with its default. The tables mirror those of the settings file."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from bidsapp.settings.anat import AnatSettings
from bidsapp.settings.base import Section
from bidsapp.settings.demc import DemcSettings
from bidsapp.settings.func import FuncSettings
from bidsapp.settings.isn import IsnSettings


class InputSettings(Section):
    """Which data are read."""

    participant_label: tuple[str, ...] = Field((), description="Participants to use; all if empty")
    session_label: tuple[str, ...] = Field((), description="Sessions to use; all if empty")
    task_id: str = Field("rest*", description="The task of the BOLD runs; may hold wildcards")
    bids_filter_file: Path | None = Field(None, description="JSON with pybids filters for t1w and bold")
    anat_only: bool = Field(False, description="Leave BOLD data out")
    derivatives: tuple[str, ...] = Field((), description="Other tools' results, as [PACKAGE=]DIR")
    phenotypes: tuple[Path, ...] = Field((), description="More tables with a row per person or visit")
    features: dict[str, Path] = Field(default_factory=dict, description="Ready-made modalities, by name")


class PeopleSettings(Section):
    """Who is analysed, and what is known of them."""

    target: tuple[str, ...] = Field((), description="Columns to find salient networks for")
    include: tuple[str, ...] = Field((), description="Tests that a person must pass to be analysed")
    reference: tuple[str, ...] = Field((), description="Tests for whom covariates and sites are fitted on")
    covariates: tuple[str, ...] = Field((), description="Columns to regress from the features")
    site: str = Field("auto", description="The column of sites, none, or auto for one named site")
    family: str = Field("auto", description="The column of families, none, or auto for family_id")
    clinical: tuple[str, ...] = Field((), description="Columns to compare with clusters and loadings")


class RunSettings(Section):
    """How the work is carried out; none of it belongs to a result."""

    work_dir: Path | None = Field(None, description="Where scratch folders are made")
    nprocs: PositiveInt | None = Field(None, description="Cores in all; by default, those of the job")
    omp_nthreads: PositiveInt = Field(1, description="Threads of one step")
    mem_mb: PositiveInt | None = Field(None, description="Memory in all; by default, that of the job")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where networks are trained")
    use_plugin: Path | None = Field(None, description="A nipype plugin file, in YAML")
    array_task: str | None = Field(
        None, pattern=r"^[0-9]+/[0-9]+$", description="I/N: do the I-th of N shares of the work"
    )
    skip_bids_validation: bool = Field(False, description="Do not run the BIDS validator")
    reports_only: bool = Field(False, description="Only redraw the reports")
    dry_run: bool = Field(False, description="List what would be used, and stop")
    verbose: int = Field(0, description="1 adds each step to the log, 2 adds tracebacks")


class Settings(Section):
    preset: Literal["default", "paper"] = Field("default", description="paper: each recipe as published")
    random_seed: int = Field(0, ge=0, lt=2**31, description="The seed of every random choice")
    analysis: tuple[Literal["isn", "demc"], ...] = Field((), description="The group analyses to run")
    apply: Path | None = Field(None, description="An earlier result folder, whose model scores this cohort")
    run_label: str | None = Field(
        None, pattern=r"^[A-Za-z0-9][\w.-]*$", description="Appended to the result folders' names"
    )
    inputs: InputSettings = InputSettings()
    anat: AnatSettings = AnatSettings()
    func: FuncSettings = FuncSettings()
    people: PeopleSettings = PeopleSettings()
    isn: IsnSettings = IsnSettings()
    demc: DemcSettings = DemcSettings()
    run: RunSettings = RunSettings()

    def to_repeat(self, **changes: Any) -> dict[str, Any]:
        """The content of a settings file that repeats this run's group level, with `changes` applied."""
        changed = self.model_copy(update=changes)
        return changed.model_dump(mode="json", exclude_none=True, exclude={"run", "anat"})
