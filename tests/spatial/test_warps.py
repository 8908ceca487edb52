"""Displacement fields, their files, and the registrations that find them."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from nitransforms.nonlinear import DenseFieldTransform

from bidsapp.errors import DataError
from bidsapp.spatial.grids import Grid, resample
from bidsapp.spatial.images import Volume
from bidsapp.spatial.linear import register_linear
from bidsapp.spatial.nonlinear import Level, invert, register_nonlinear
from bidsapp.spatial.sampling import coarsened, grid_points, transformed
from bidsapp.spatial.template import template
from bidsapp.spatial.warps import Warp, read_warp, write_warp

GRID = Grid((12, 13, 14), from_matvec(np.diag([-2.0, 3, 2.5]), [10, -20, -15]))


def wavy(grid, amplitude=3.0):
    return Warp(amplitude * np.sin(grid_points(grid).numpy()[..., [1, 2, 0]] / 20), grid.affine)


@pytest.fixture(scope="module")
def brain():
    return coarsened(template("brain"), 3)


@given(st.integers(0, 2**31))
def test_an_affine_warp_resamples_and_scales_as_its_matrix(seed):
    generator = np.random.default_rng(seed)
    matrix = from_matvec(np.eye(3) + generator.normal(0, 0.1, (3, 3)), generator.normal(0, 2, 3))
    warp = Warp.from_points(transformed(matrix, grid_points(GRID)), GRID)
    source = Volume(generator.random(GRID.shape, np.float32), GRID.affine)
    np.testing.assert_allclose(warp.jacobian(), np.linalg.det(matrix), rtol=1e-4)
    np.testing.assert_allclose(warp.apply(source).data, resample(source, GRID.moved(matrix)).data, atol=1e-4)


def test_the_jacobian_keeps_volume(brain):
    warp = wavy(Grid.of(brain), 6)
    assert (warp.apply(brain).data * warp.jacobian()).sum() == pytest.approx(brain.data.sum(), rel=2e-3)


def test_nitransforms_maps_points_as_we_do(tmp_path):
    warp, path = wavy(GRID), tmp_path / "xfm.nii.gz"
    write_warp(path, warp)
    points = grid_points(GRID).numpy().reshape(-1, 3)
    theirs = DenseFieldTransform.from_filename(path, fmt="itk").map(points)
    np.testing.assert_allclose(theirs, warp.points().reshape(-1, 3), atol=0.01)
    np.testing.assert_allclose(read_warp(path).displacement, warp.displacement, atol=0.01)


def test_an_image_is_not_read_as_a_warp(tmp_path):
    nib.Nifti1Image(np.zeros((4, 4, 4, 3), np.float32), np.eye(4)).to_filename(tmp_path / "series.nii")
    with pytest.raises(DataError, match="displacement field"):
        read_warp(tmp_path / "series.nii")


def test_the_inverse_undoes_a_strong_warp(brain):
    warp = wavy(Grid.of(brain), 10)
    points = grid_points(warp.grid)[brain.data > 0]
    assert (invert(warp).map(warp.map(points)) - points).norm(dim=1).quantile(0.99) < 0.2


@pytest.mark.parametrize(("model", "stretch"), [("rigid", [1, 1, 1]), ("affine", [1.08, 0.95, 1.03])])
@pytest.mark.parametrize("other_contrast", [False, True])
def test_linear_registration_finds_a_known_matrix(brain, model, stretch, other_contrast):
    truth = from_matvec(euler2mat(0.15, -0.1, 0.12) * stretch, [100, -8, 6])
    values = brain.data / brain.data.max()
    ramp = np.linspace(0.8, 1.2, len(values))[:, None, None]
    moving = Volume(values * (1.3 - values) * ramp if other_contrast else values, truth @ brain.affine)
    found = register_linear(brain, moving, model)
    points = grid_points(Grid.of(brain)).numpy()[brain.data > 0]
    errors = np.linalg.norm(apply_affine(found.matrix, points) - apply_affine(truth, points), axis=1)
    assert errors.mean() < (0.7 if other_contrast else 0.2)
    assert found.match > 0.8


def test_nonlinear_registration_finds_a_known_warp_through_a_bias_field(brain):
    truth = wavy(Grid.of(brain))
    moving = brain._replace(data=brain.data * np.linspace(0.7, 1.3, len(brain.data))[:, None, None])
    found = register_nonlinear(truth.apply(brain), moving, np.eye(4), [Level(8, 20, 1), Level(4, 25, 0.7)])
    errors = np.linalg.norm(found.on(truth.grid).displacement - truth.displacement, axis=-1)
    assert errors[brain.data > brain.data.mean()].mean() < 0.6


def test_images_with_nothing_in_common_still_give_no_fold(brain):
    noise = brain._replace(data=np.random.default_rng(0).random(brain.data.shape, np.float32) ** 4)
    found = register_nonlinear(brain, noise, np.eye(4), [Level(6, 60, 0.1)])
    assert min(found.jacobian().min(), invert(found).jacobian().min()) > 0
