"""What each step of a clustering loads, calls and saves."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bidsapp.cohort.design import Design
from bidsapp.cohort.storage import load_model, save_model
from bidsapp.demc.features import Modalities
from bidsapp.errors import some
from bidsapp.files import read_json
from bidsapp.inputs.modalities import Source, read_modality
from bidsapp.inputs.people import People
from bidsapp.outputs.names import dataset as names
from bidsapp.outputs.names.demc import TABLES, table_file
from bidsapp.outputs.tables import write_table
from bidsapp.settings.demc import DemcSettings

if TYPE_CHECKING:
    from bidsapp.demc.model import Assignment, Model
    from bidsapp.demc.preparation import Prepared

_MODALITIES, _UNJUDGED, _TRAINING = "modalities", "unjudged", "training"
_MOST_COMPARED = 2000
_UNLIKE = 2.5


def collect(
    work: Path,
    visits: pd.DataFrame,
    head_size: pd.Series | None,
    digests: dict[str, str],
    sources: Mapping[str, Source],
) -> None:
    tables = {name: read_modality(name, sources[name], visits, head_size) for name in digests}
    columns = {name: table.columns.tolist() for name, table in tables.items()}
    save_model(
        work / _MODALITIES, _MODALITIES, {"columns": columns}, {n: t.to_numpy() for n, t in tables.items()}
    )


def fit_clusters(work: Path, first: np.ndarray, design: Design, settings: DemcSettings, seed: int) -> None:
    from bidsapp.demc.fitting import fit_model
    from bidsapp.demc.gaps import neighbours

    fit = fit_model(_modalities(work, first), design.take(first), settings, seed)
    fit.model.save(work / _UNJUDGED)
    tables = {"selection": fit.selection.to_dict("list"), "training": fit.history.to_dict("list")}
    arrays = {"labels": fit.model.assign(fit.people).labels, "codes": fit.codes}
    save_model(
        work / _TRAINING, _TRAINING, {"tables": tables, "pairs": neighbours(fit.model.mixture)}, arrays
    )


def try_split(
    work: Path, first: np.ndarray, design: Design, settings: DemcSettings, seed: int, split: int
) -> dict[str, Any]:
    from bidsapp.demc.evidence import halve

    return {"trials": halve(_modalities(work, first), design.take(first), settings, seed, split)}


def try_round(
    work: Path, first: np.ndarray, design: Design, settings: DemcSettings, seed: int, round_number: int
) -> dict[str, Any]:
    from bidsapp.demc.evidence import resample

    fitted, arrays = load_model(work / _TRAINING, _TRAINING)
    modalities, design = _modalities(work, first), design.take(first)
    return {
        "trials": resample(
            modalities, design, settings, arrays["labels"], fitted["pairs"], seed, round_number
        )
    }


def conclude(
    folder: Path,
    people: People,
    settings: DemcSettings,
    notes: list[str],
    splits: list[Path],
    rounds: list[Path],
) -> dict[str, Any]:
    from bidsapp.demc import description
    from bidsapp.demc.model import Model
    from bidsapp.demc.tendency import hopkins
    from bidsapp.demc.verdict import judge

    work, first, design = folder / names.STEPS, people.first, people.design.take(people.first)
    model, (fitted, arrays) = Model.load(work / _UNJUDGED), load_model(work / _TRAINING, _TRAINING)
    visits = model.prepare(_modalities(work), people.design)
    assignment, cohort, rng = model.assign(visits), visits.take(first), np.random.default_rng(model.seed)
    labels, usable, k = assignment.labels[first], np.flatnonzero(cohort.usable), len(model.mixture.shares)
    halves, resamples = (
        [t for path in paths for t in read_json(path)["trials"]] for paths in (splits, rounds)
    )
    confounds = description.confound_table(people.confounds[first], cohort, labels, design, model.seed)
    evidence = judge(
        halves,
        resamples,
        assignment.probabilities[first],
        cohort.usable,
        confounds,
        settings.min_cluster_share,
    )
    model = replace(model, settings=settings, evidence=evidence.summary())

    sample = np.sort(rng.permutation(len(usable))[:_MOST_COMPARED])
    rows, codes = usable[sample], arrays["codes"][sample]
    compared = (cohort.take(rows).concatenated(), codes, assignment.embedding[first][rows], labels[rows])
    tables = {name: pd.DataFrame(columns) for name, columns in fitted["tables"].items()} | evidence.tables
    tables["baselines"], tables["clinical_silhouettes"] = description.baseline_tables(
        *compared, k, people.clinical[first].iloc[rows], model.seed
    )
    tables["severity"] = description.severity_table(model.names, cohort.take(usable), labels[usable])
    tables["profiles"] = description.profile_table(model, cohort, labels)
    clusters = _cluster_table(model, people, visits, assignment)
    clusters["fitted"] = clusters.index.isin(np.flatnonzero(first)[usable])
    clusters.loc[first, "recurrence"] = evidence.recurrence
    if settings.recipe == "thesis":
        clusters[["tsne_x", "tsne_y"]] = description.t_sne(assignment.embedding, model.seed)
    _write(folder, tables | {"clusters": clusters}, model, people, labels)
    model.save(folder / names.MODEL)
    return _summary(model, people, visits, labels, notes) | {
        "n_fitted": len(usable),
        "severity_share": tables["severity"]["share_of_split"].max(),
        "hopkins": hopkins(codes, rng),
        "confounds": dict(zip(confounds["confound"], confounds["strength"], strict=True)),
    }


def apply_model(folder: Path, source: Path, people: People) -> dict[str, Any]:
    from bidsapp.demc.model import Model

    model = Model.load(source)
    visits = model.prepare(_modalities(folder / names.STEPS), people.design)
    assignment = model.assign(visits)
    labels, clusters = assignment.labels[people.first], _cluster_table(model, people, visits, assignment)
    _write(folder, {"clusters": clusters.assign(fitted=False)}, model, people, labels)
    summary = _summary(model, people, visits, labels, [])
    earlier = model.evidence.get(
        "verdict", "The model's clusters were never tested, so they are not a finding."
    )
    verdict = f"{earlier} That is of the model's own cohort; {summary['n']} people were assigned here."
    return summary | {"verdict": " ".join([verdict, *summary["notes"]])}


def _modalities(work: Path, rows: np.ndarray | slice = slice(None)) -> Modalities:
    description, arrays = load_model(work / _MODALITIES, _MODALITIES)
    return {
        name: pd.DataFrame(arrays[name][rows], columns=columns)
        for name, columns in description["columns"].items()
    }


def _cluster_table(
    model: "Model", people: People, visits: "Prepared", assignment: "Assignment"
) -> pd.DataFrame:
    def numbered(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{prefix}_{number}": column for number, column in enumerate(values.T, 1)}

    return people.visits.assign(
        cluster=assignment.labels + 1,
        supported=model.evidence.get("supported", False),
        **numbered("probability", assignment.probabilities),
        **numbered("embedding", assignment.embedding),
        plot_x=assignment.plane[:, 0],
        plot_y=assignment.plane[:, 1],
        modalities=[",".join(np.array(model.names)[present]) or None for present in visits.present],
        harmonised=visits.harmonised,
        deviation=visits.deviation,
    )


def _write(
    folder: Path, tables: dict[str, pd.DataFrame], model: "Model", people: People, labels: np.ndarray
) -> None:
    """Write these tables and the clinical ones, each with the verdict in its sidecar."""
    from bidsapp.demc.description import clinical_by_cluster, clinical_table

    clinical = people.clinical[people.first]
    tables = tables | {
        "associations": clinical_table(clinical, labels, people.design.take(people.first), model.seed),
        "clinical": clinical_by_cluster(clinical, labels),
    }
    for name, table in tables.items():
        write_table(table_file(folder, name), table, TABLES[name], {"Verdict": model.evidence.get("verdict")})


def _summary(
    model: "Model", people: People, visits: "Prepared", labels: np.ndarray, notes: list[str]
) -> dict[str, Any]:
    from bidsapp.demc.description import modality_summary

    cohort, k = visits.take(people.first), len(model.mixture.shares)
    modalities = modality_summary(model, cohort)
    if lacking := int((~cohort.present.all(axis=1)).sum()):
        notes = [*notes, f"{lacking} people lack a modality, and were assigned from those they have."]
    if strange := int((cohort.deviation > _UNLIKE).sum()):
        notes = [
            *notes,
            f"{strange} people are unlike the training people in most features: check their scans and units.",
        ]
    if sites := sorted(set(people.design.site[~visits.harmonised])):
        named = some(site or "unknown" for site in sites)
        notes = [
            *notes,
            f"These sites were too small or unseen, so their offsets may set the cluster: {named}.",
        ]
    return (
        {"supported": False}
        | model.evidence
        | {
            "n": len(labels),
            "n_clusters": k,
            "sizes": np.bincount(labels, minlength=k),
            "recipe": model.settings.recipe,
            "modalities": modalities,
            "notes": notes,
        }
    )
