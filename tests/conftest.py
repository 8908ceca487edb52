import os

# Before numpy is imported, as the command does for its own process.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NIPYPE_NO_ET="1")
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import json

import pytest
from hypothesis import HealthCheck, settings

from bidsapp.cli.main import main

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def neurolatent():
    """Runs the command in this process on one core, and returns its exit code."""
    return lambda *arguments: main([*map(str, arguments), "--nprocs", "1"])


@pytest.fixture
def bids_dir(tmp_path):
    """A dataset with a description and nothing else."""
    folder = tmp_path / "bids"
    folder.mkdir()
    (folder / "dataset_description.json").write_text(json.dumps({"Name": "Test", "BIDSVersion": "1.10.0"}))
    return folder
