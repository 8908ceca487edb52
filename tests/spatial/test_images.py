"""One reading of a header, whatever wrote it."""

import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from bidsapp.errors import DataError, MissingInputError
from bidsapp.spatial.images import Volume, as_nifti, load_volume, open_image, reading

DATA = np.random.default_rng(0).uniform(0, 100, (9, 10, 11)).astype(np.float32)
AFFINE = from_matvec(euler2mat(0.1, 0.2, 0.3) * [-1, 2, 3], [5, -6, 7])
OTHER = from_matvec(np.diag([1, 2, 3]), [50, 0, 0])


def saved(image, folder, name="scan.nii.gz"):
    image.to_filename(folder / name)
    return folder / name


def with_forms(sform, qform):
    image = nib.Nifti1Image(DATA, None)
    image.header.set_sform(OTHER if sform is None else sform, code=0 if sform is None else 1)
    image.header.set_qform(OTHER if qform is None else qform, code=0 if qform is None else 1)
    return image


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nib.Nifti1Image, "scan.nii"),
        (nib.Nifti1Image, "scan.nii.gz"),
        (nib.Nifti2Image, "scan.nii.gz"),
        (nib.Nifti1Pair, "scan.img"),
        (nib.Spm2AnalyzeImage, "scan.hdr"),
        (nib.MGHImage, "scan.mgz"),
    ],
)
def test_every_format_gives_the_same_volume(tmp_path, kind, name):
    volume = load_volume(saved(kind(DATA, AFFINE), tmp_path, name))
    np.testing.assert_array_equal(volume.data, DATA)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-5)


@pytest.mark.parametrize(
    ("sform", "qform"), [(AFFINE, OTHER), (AFFINE, None), (None, AFFINE), (np.diag([0, 0, 0, 1]), AFFINE)]
)
def test_a_usable_sform_comes_before_the_qform(tmp_path, sform, qform):
    np.testing.assert_allclose(
        load_volume(saved(with_forms(sform, qform), tmp_path)).affine, AFFINE, atol=1e-5
    )


def test_forms_that_mirror_each_other_are_reported(tmp_path, caplog):
    load_volume(saved(with_forms(AFFINE, OTHER), tmp_path))
    assert "disagree on left and right" in caplog.text


def test_shear_is_kept(tmp_path):
    sheared = AFFINE + 0.02 * np.eye(4, k=1)
    np.testing.assert_allclose(
        load_volume(saved(with_forms(sheared, AFFINE), tmp_path)).affine, sheared, atol=1e-5
    )


def test_no_orientation_is_refused(tmp_path):
    with pytest.raises(DataError, match="left cannot be told from right"):
        load_volume(saved(with_forms(None, None), tmp_path))


@pytest.mark.parametrize(("unit", "mm"), [("meter", 1000), ("micron", 0.001), ("mm", 1), ("unknown", 1)])
def test_lengths_become_millimetres(tmp_path, unit, mm):
    image = nib.Nifti1Image(DATA, np.diag([1 / mm] * 3 + [1]) @ AFFINE)
    image.header.set_xyzt_units(unit)
    np.testing.assert_allclose(load_volume(saved(image, tmp_path)).affine, AFFINE, atol=1e-5)


def test_integers_with_a_slope(tmp_path):
    image = nib.Nifti1Image(DATA, AFFINE, dtype=np.int16)
    np.testing.assert_allclose(load_volume(saved(image, tmp_path)).data, DATA, atol=0.01)


def test_a_fourth_axis_of_one_and_values_that_are_not_finite(tmp_path):
    data, expected = DATA.copy(), DATA.copy()
    data[1, 2, :3], expected[1, 2, :3] = [np.nan, np.inf, -np.inf], 0
    path = saved(nib.Nifti1Image(data[..., None], AFFINE), tmp_path, "scan.nii")
    before = path.read_bytes()
    np.testing.assert_array_equal(load_volume(path).data, expected)
    assert path.read_bytes() == before


def test_a_series_opens_lazily_with_its_timing(tmp_path):
    image = nib.Nifti1Image(np.stack([DATA, 2 * DATA], axis=-1), AFFINE)
    image.header.set_zooms((1, 2, 3, 800))
    image.header.set_xyzt_units("mm", "msec")
    path = saved(image, tmp_path)
    series = open_image(path)
    assert not series.in_memory
    assert (series.header.get_zooms()[3], series.header.get_xyzt_units()) == (800, ("mm", "msec"))
    with reading(path):
        np.testing.assert_array_equal(series.dataobj[..., 1], 2 * DATA)
    with pytest.raises(DataError, match="one 3D volume"):
        load_volume(path)


@pytest.mark.parametrize("data", [DATA[0], DATA[:1], DATA.astype(np.complex64)])
def test_what_is_no_volume_is_refused(tmp_path, data):
    with pytest.raises(DataError, match=r"scan\.nii\.gz"):
        load_volume(saved(nib.Nifti1Image(data, AFFINE), tmp_path))


@given(st.floats(0, 0.95))
def test_a_file_cut_anywhere_is_named(tmp_path, kept):
    path = saved(nib.Nifti1Image(DATA, AFFINE), tmp_path)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(DataError, match=r"scan\.nii\.gz is damaged"):
        load_volume(path)


def test_a_changed_byte_that_still_unzips_is_noticed(tmp_path):
    content = bytearray(gzip.compress(nib.Nifti1Image(np.ones((9, 9, 9)), np.eye(4)).to_bytes(), 0))
    content[-100] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(content)
    with pytest.raises(DataError, match="damaged"):
        load_volume(tmp_path / "scan.nii.gz")


def test_another_compression_is_refused(tmp_path):
    with pytest.raises(DataError, match="plain or gzipped"):
        load_volume(saved(nib.Nifti1Image(np.ones((9, 9, 9)), np.eye(4)), tmp_path, "scan.nii.bz2"))


def test_a_link_that_was_not_fetched(tmp_path):
    (tmp_path / "scan.nii.gz").symlink_to(tmp_path / "annex")
    with pytest.raises(MissingInputError, match="not been fetched"):
        load_volume(tmp_path / "scan.nii.gz")


@pytest.mark.parametrize("shape", [(30000, 30000, 30000), (513, 512, 512), (256, 256, 256, 300)])
def test_too_many_voxels_are_refused_before_any_are_allocated(tmp_path, shape):
    header = nib.Nifti1Image(DATA, AFFINE).header
    header.set_data_shape(shape)
    (tmp_path / "scan.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    tracemalloc.start()
    with pytest.raises(DataError, match="the limit is"):
        load_volume(tmp_path / "scan.nii.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_eight_bits_lose_half_a_step_at_most(tmp_path):
    path = saved(as_nifti(Volume(DATA, AFFINE), step=0.5), tmp_path)
    assert nib.load(path).get_data_dtype() == np.uint8
    np.testing.assert_allclose(load_volume(path).data, DATA, atol=0.2501)
