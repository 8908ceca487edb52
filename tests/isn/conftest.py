import nibabel as nib
import pytest

from bidsapp.simulate.networks import plant_networks


@pytest.fixture(scope="session")
def cohort():
    """Two strong networks in 160 people, on a coarse grid."""
    return plant_networks(160, 2, "linear", seed=21, voxel_size=9, n_irrelevant=4, ceiling=0.95)


@pytest.fixture(scope="session")
def images(cohort):
    return [nib.Nifti1Image(data, cohort.grey.affine) for data in cohort.smoothed()]
