import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import mixed_study, run, tables


@pytest.fixture(scope="session")
def public_dir():
    """A folder that every user can reach, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp(prefix="neurolatent-"))
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def study(public_dir):
    """The dataset, and each level's options."""
    bids_dir = public_dir / "bids"
    return bids_dir, dict(zip(("participant", "group"), mixed_study(bids_dir), strict=True))


@pytest.fixture(scope="session")
def local_tables(study, public_dir):
    """From a clean environment, as in a container: a variable can choose other BLAS kernels."""
    bids_dir, options = study
    for level in options:
        run(bids_dir, public_dir / "local", level, *options[level], env={})
    return tables(public_dir / "local")
