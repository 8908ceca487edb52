"""The group level: the quality table, then each analysis in its own folder, then the report."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from bidsapp.cohort.storage import describe_model
from bidsapp.errors import MissingInputError, NoMatchError, Problems, UsageError, some
from bidsapp.files import read_json, sidecar, write_json, write_text
from bidsapp.inputs.features import assign_sessions, read_features
from bidsapp.inputs.phenotypes import Phenotypes
from bidsapp.outputs import records
from bidsapp.outputs.dataset import read_failures
from bidsapp.outputs.names import dataset as names
from bidsapp.outputs.products import ANATOMICAL, FUNCTIONAL, list_visits, read_products, usable_files
from bidsapp.outputs.quality import tabulate_quality, write_quality
from bidsapp.outputs.tables import Column, write_table
from bidsapp.settings import Settings
from bidsapp.visits import Visit
from bidsapp.workflows.demc import plan_demc, plan_demc_apply
from bidsapp.workflows.group_ica import plan_group_ica
from bidsapp.workflows.isn import plan_isn, plan_isn_apply
from bidsapp.workflows.reports import draw_group_page
from bidsapp.workflows.scheduler import Scheduler
from bidsapp.workflows.study import Plan, Study

log = logging.getLogger(__name__)


def run_group(bids_dir: Path, output_dir: Path, settings: Settings, scheduler: Scheduler) -> None:
    if settings.run.reports_only:
        draw_group_page(output_dir, scheduler, afresh=True)
        return
    problems = Problems()
    study = _gather(bids_dir, output_dir, settings, problems)
    plans: list[tuple[Plan, Settings]] = []
    for planner, own_settings in _planners(study):
        with problems.noting():
            plans.append((planner(), own_settings))
    problems.raise_any()
    if settings.run.dry_run:
        for plan, _ in plans:
            _print_plan(plan)
        return

    steps = [*study.needs, *(step for plan, _ in plans for step in plan.steps)]
    if settings.run.array_task:
        steps = list(settings.run.share([step for step in steps if step.shared]))
    for plan, own_settings in plans:
        _prepare_folder(plan, own_settings, study)
    scheduler.run_noting(steps, "Group analyses", problems)
    if not settings.run.array_task:
        with problems.noting():
            draw_group_page(output_dir, scheduler)
        for plan, _ in plans:
            if (summary := plan.folder / names.SUMMARY).exists():
                print(f"{plan.folder.name}: {read_json(summary).get('verdict', 'done')}")
    problems.raise_any()
    if not settings.run.array_task:
        print(f"Report: {output_dir / names.GROUP_PAGE}")


def _gather(bids_dir: Path, output_dir: Path, settings: Settings, problems: Problems) -> Study:
    """Read everything that the analyses choose from, and write quality.tsv."""
    inputs = settings.inputs
    kinds = ANATOMICAL if inputs.anat_only else ANATOMICAL + FUNCTIONAL
    imaged, failures = list_visits(output_dir), read_failures(output_dir)
    products = {visit: read_products(output_dir, visit, kinds) for visit in filter(inputs.selects, imaged)}
    quality = tabulate_quality(products, {v: reasons for v, reasons in failures.items() if inputs.selects(v)})
    if not settings.run.dry_run:
        write_quality(output_dir, quality, products)
    if not (imaged or failures or inputs.features):
        raise MissingInputError(
            f"{output_dir} holds no results yet. Run the participant level first, or give --features."
        )
    phenotypes = Phenotypes(
        bids_dir, inputs.phenotypes, [*imaged, *failures], inputs.missing_values, problems
    )
    features = {}
    for name, path in inputs.features.items():
        with problems.noting():
            features[name] = read_features(path, phenotypes)
    if len(features) < len(inputs.features):
        _note_column_faults(Study(output_dir, settings, phenotypes, {}, quality, {}), problems)
        problems.raise_any()
    features = {name: _selected(frame, settings) for name, frame in assign_sessions(features, imaged).items()}
    phenotypes.listed = [p for p in phenotypes.listed if inputs.selects_participant(p)]
    asked = {f"sub-{label}" for label in inputs.participant_label}
    if absent := sorted(asked - phenotypes.people.known):
        raise NoMatchError(f"There are no results or features of {some(absent)}.")
    if not (len(quality) or any(map(len, features.values()))):
        raise NoMatchError(
            "No participant's results or features pass --participant-label and --session-label."
        )
    usable: dict[str, dict[Visit, Path]] = {kind: {} for kind in ANATOMICAL + FUNCTIONAL}
    for kind in kinds:
        with problems.noting():
            usable[kind] = usable_files(products, kind)
    if any(kind in own for own in products.values() for kind in kinds if not usable[kind]):
        problems.raise_any()
    study = Study(output_dir, settings, phenotypes, usable, quality, features)
    if settings.func.connectome != "ica":
        return study
    steps, connectomes = plan_group_ica(output_dir, usable["clean_bold"], settings)
    return replace(study, products=usable | {"connectome": connectomes}, needs=tuple(steps))


def _selected(features: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    return features[[settings.inputs.selects(Visit(*ids)) for ids in features.index]]


def _note_column_faults(study: Study, problems: Problems) -> None:
    """With a feature table unreadable, the other tables can still be checked for everyone listed."""
    for target in study.settings.people.target or [None] if study.phenotypes.listed else []:
        with problems.noting():
            study.people(map(Visit, study.phenotypes.listed), target)


def _planners(study: Study) -> Iterator[tuple[Callable[[], Plan], Settings]]:
    """For each result folder, what plans it and the settings that would repeat it alone."""
    settings, people = study.settings, study.settings.people
    if source := settings.apply:
        folder = names.result_dir(study.output_dir, "apply", source.resolve().name, settings.run_label)
        planner = {"isn": plan_isn_apply, "demc": plan_demc_apply}[
            describe_model(source / names.MODEL)["kind"]
        ]
        yield partial(planner, study, source, folder), settings
        return
    if "isn" in settings.analysis and not people.target:
        raise UsageError("--analysis isn needs --target, the column to find networks for.")
    if "isn" in (settings.analysis or ["isn"]):
        for target in dict.fromkeys(people.target):
            changes = {"analysis": ("isn",), "people": people.model_copy(update={"target": (target,)})}
            yield partial(plan_isn, study, target), settings.model_copy(update=changes)
    has_modality = study.features or study.products["morphometry"] or study.products["connectome"]
    if not (settings.analysis or has_modality) and people.target:
        log.warning("Nobody has regional measures or a connectome, so there is nothing to cluster.")
    elif "demc" in (settings.analysis or ["demc"]):
        changes = {"analysis": ("demc",), "people": people.model_copy(update={"target": ()})}
        yield partial(plan_demc, study), settings.model_copy(update=changes)


def _prepare_folder(plan: Plan, settings: Settings, study: Study) -> None:
    """Remove the results of other settings before these are written, so that the folder never mixes two."""
    planned = {step.record for step in plan.steps}
    for step in reversed(plan.steps):
        step.discard_outdated()
    for path in (plan.folder / names.STEPS).glob("[!.]*.json"):
        if path not in planned and records.is_record(path):
            records.discard(path)
    write_text(plan.folder / names.SETTINGS, tomli_w.dumps(settings.to_repeat()))
    write_json(plan.folder / names.COHORT, _describe_cohort(plan, study))
    reason = {"reason": Column("Why the visit was not analysed")}
    write_table(plan.folder / names.LEFT_OUT, plan.people.left_out, reason)


def _describe_cohort(plan: Plan, study: Study) -> dict[str, Any]:
    """What the methods paragraph needs besides the settings."""
    design = plan.people.design.take(plan.people.first)
    examples = {kind: next(iter(study.products[kind].values())) for kind in study.read_by(plan)}
    return {
        "pipelines": {kind: read_json(sidecar(path))["Pipeline"] for kind, path in examples.items()},
        "n_sites": len(set(design.site) - {""}),
        "preserved": list(dict.fromkeys([*design.preserved, *design.covariates])),
        "has_relatives": len(set(design.family)) < len(design),
    }


def _print_plan(plan: Plan) -> None:
    people = plan.people
    due = sum(not step.is_current() for step in plan.steps)
    print(f"{plan.folder.name}: {people.first.sum()} people; {due} of {len(plan.steps)} steps to do")
    print(f"  covariates: {', '.join(people.design.covariates) or 'none'}")
    print(f"  sites: {some(sorted(set(people.design.site) - {''}), 30) or 'none'}")
    print(f"  people or families kept apart: {len(set(people.design.family))}")
    for ids, first in zip(people.visits.itertuples(index=False), people.first, strict=True):
        print(f"  {Visit(*ids)}: {'used' if first else 'a later visit, scored only'}")
    for *ids, reason in people.left_out.itertuples(index=False):
        print(f"  {Visit(*ids)}: left out. {reason}")
