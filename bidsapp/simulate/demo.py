"""A small BIDS dataset of T1w phantoms, in which one planted atrophy sets a cognitive score."""

from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from bidsapp.files import read_json, write_json
from bidsapp.outputs.images import write_volume
from bidsapp.outputs.names.dataset import DESCRIPTION
from bidsapp.outputs.tables import Column, write_table
from bidsapp.simulate.heads import simulate_head

NAME = "Simulated cohort of neurolatent-demo"
PLANTED = (
    *("Left-Hippocampus", "Left-Amygdala", "ctx-lh-entorhinal", "ctx-lh-parahippocampal"),
    *("ctx-lh-fusiform", "ctx-lh-inferiortemporal"),
)
_COLUMNS = {
    "age": Column("Age; it has no effect on the images", "years"),
    "sex": Column("Sex; it has no effect on the images"),
    "diagnosis": Column("Whether the person was given marked atrophy"),
    "mmse": Column("A cognitive score that falls with the planted atrophy"),
    "atrophy": Column("The share of grey matter removed from the left medial and inferior temporal lobe"),
}


def is_demo(folder: Path) -> bool:
    return (folder / DESCRIPTION).exists() and read_json(folder / DESCRIPTION).get("Name") == NAME


def write_cohort(folder: Path, n_people: int, voxel_size: float, seed: int = 0) -> None:
    """Every second person is a patient, who has lost about half of the grey matter in `PLANTED`."""
    rng = np.random.default_rng(seed)
    patient = np.arange(n_people) % 2 == 1
    atrophy = np.where(patient, rng.normal(0.5, 0.04, n_people), rng.uniform(0, 0.06, n_people))
    people = pd.DataFrame(
        {
            "participant_id": [f"sub-{i + 1:03}" for i in range(n_people)],
            "age": rng.integers(60, 86, n_people),
            "sex": rng.choice(["F", "M"], n_people),
            "diagnosis": np.where(patient, "patient", "control"),
            "mmse": np.minimum(30, np.round(30 - 20 * atrophy + rng.normal(0, 1, n_people))),
            "atrophy": atrophy.round(3),
        }
    )
    write_json(folder / DESCRIPTION, {"Name": NAME, "BIDSVersion": "1.10.0"})
    write_table(folder / "participants.tsv", people, _COLUMNS)
    for i, person in enumerate(tqdm(people["participant_id"], "Simulating", unit="scan", delay=2)):
        head = simulate_head(1000 * seed + i, voxel_size, dict.fromkeys(PLANTED, atrophy[i]))
        scan = head.t1w._replace(data=head.t1w.data.round().astype(np.int16))
        write_volume(folder / person / "anat" / f"{person}_T1w.nii.gz", scan)
