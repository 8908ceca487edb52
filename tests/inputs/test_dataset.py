"""Which raw images are found."""

import json
import logging

import pytest

from bidsapp.errors import InvalidDatasetError, UsageError
from bidsapp.inputs.dataset import index, link_view, list_participants
from bidsapp.inputs.validation import validate
from bidsapp.settings import InputSettings
from bidsapp.visits import Visit


def touch(folder, *names, content=""):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.fixture
def found(bids_dir, tmp_path_factory):
    def find(**settings):
        view = tmp_path_factory.mktemp(".work é") / "func/sub-9/ses-9/a_run-9/view"
        return index(
            bids_dir, link_view(bids_dir, list_participants(bids_dir), view), InputSettings(**settings)
        )

    return find


def test_clutter_and_linked_folders_change_nothing(bids_dir, tmp_path, found):
    touch(
        bids_dir,
        ".DS_Store",
        "sub-01/anat/._sub-01_T1w.nii.gz",
        "sub-01/anat/sub-01_T1w.nii.gz",
        "sub-01/.DS_Store",
    )
    touch(tmp_path, "données ailleurs/anat/sub-02_T1w.nii")
    (bids_dir / "sub-02").symlink_to(tmp_path / "données ailleurs")
    assert {str(visit): raw.t1w for visit, raw in found().items()} == {
        "sub-01": bids_dir / "sub-01/anat/sub-01_T1w.nii.gz",
        "sub-02": bids_dir / "sub-02/anat/sub-02_T1w.nii",
    }


def test_an_unfetched_link_is_found_so_that_its_step_can_name_it(bids_dir, found):
    (bids_dir / "sub-01/anat").mkdir(parents=True)
    (bids_dir / "sub-01/anat/sub-01_T1w.nii.gz").symlink_to("../../.git/annex/absent")
    assert found()[Visit("sub-01")].t1w.name == "sub-01_T1w.nii.gz"


def test_the_first_run_is_taken_unless_a_filter_says_otherwise(bids_dir, tmp_path, found):
    touch(bids_dir, *(f"sub-01/anat/sub-01_run-{run}_T1w.nii.gz" for run in ("10", "02")))
    assert found()[Visit("sub-01")].t1w.name == "sub-01_run-02_T1w.nii.gz"
    touch(tmp_path, "filter.json", content='{"t1w": {"run": 10, "acquisition": null}, "flair": {}}')
    assert (
        found(bids_filter_file=tmp_path / "filter.json")[Visit("sub-01")].t1w.name
        == "sub-01_run-10_T1w.nii.gz"
    )
    touch(tmp_path, "filter.json", content='{"t1w": {"aquisition": "x"}}')
    with pytest.raises(UsageError, match="Nearest: acquisition"):
        found(bids_filter_file=tmp_path / "filter.json")


def test_sessions_tasks_and_inherited_sidecars(bids_dir, found):
    for session in ("a", "b"):
        stem = f"sub-01/ses-{session}/func/sub-01_ses-{session}"
        touch(bids_dir, f"{stem}_task-restingstate_bold.nii.gz", f"{stem}_task-nback_bold.nii.gz")
    touch(
        bids_dir, "task-restingstate_bold.json", content=json.dumps({"RepetitionTime": 2, "EchoTime": 0.03})
    )
    touch(
        bids_dir,
        "sub-01/ses-b/func/sub-01_ses-b_task-restingstate_bold.json",
        content='{"RepetitionTime": 3}',
    )
    metadata = [run.metadata for raw in found().values() for run in raw.bold]
    assert metadata == [{"RepetitionTime": 2, "EchoTime": 0.03}, {"RepetitionTime": 3, "EchoTime": 0.03}]
    [(visit, raw)] = found(session_label=["ses-b"], task_id="nback").items()
    assert (visit.session_id, [run.entities["task"] for run in raw.bold]) == ("ses-b", ["nback"])
    assert found(anat_only=True) == {}


def test_a_broken_sidecar_is_that_visits_fault_alone(bids_dir, found):
    touch(
        bids_dir,
        *(f"sub-{i}/func/sub-{i}_task-rest_bold.nii.gz" for i in (1, 2)),
        "sub-1/func/sub-1_task-rest_bold.json",
    )
    first, second = found().values()
    assert "sub-1_task-rest_bold.json" in str(first.bold_fault)
    assert len(second.bold) == 1


def test_the_validator_refuses_a_dataset_and_only_warns_of_a_participant(bids_dir, tmp_path, caplog):
    touch(
        bids_dir, "sub-01/anat/sub-01_T1w.nii.gz", "sub-02/anat/other.txt", "participants.tsv", "scores.csv"
    )
    with caplog.at_level(logging.WARNING):
        validate(link_view(bids_dir, ["sub-01"], tmp_path / "first"), tmp_path)
    assert "sub-01_T1w" in caplog.text
    assert "sub-02" not in caplog.text
    (bids_dir / "dataset_description.json").unlink()
    with pytest.raises(InvalidDatasetError, match="DATASET_DESCRIPTION"):
        validate(link_view(bids_dir, ["sub-01"], tmp_path / "second"), tmp_path)
