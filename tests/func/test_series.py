import nibabel as nib
import numpy as np
import pytest

from bidsapp.errors import DataError, MissingInputError
from bidsapp.func.series import layout, read_volumes, repetition_time, write_series
from bidsapp.spatial.grids import Grid

DATA = np.random.default_rng(0).uniform(100, 900, (6, 7, 8, 9)).astype(np.float32)


def saved(path, data=DATA, step=2.0, unit="sec", kind=nib.Nifti1Image, dtype=None, header=None):
    image = kind(data, np.diag([3, 3, 3, 1]), header, dtype=dtype)
    image.header.set_zooms((3, 3, 3, step))
    image.header.set_xyzt_units("mm", unit)
    image.to_filename(path)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.nii.gz", {}),
        ("a.nii", {}),
        ("a.nii.gz", {"kind": nib.Nifti2Image}),
        ("a.nii.gz", {"dtype": np.int16}),
        ("a.nii", {"dtype": np.float64, "header": nib.Nifti1Header(endianness=">")}),
    ],
)
def test_any_storage_reads_the_same(tmp_path, name, options):
    volumes = list(read_volumes(saved(tmp_path / name, **options)))
    np.testing.assert_allclose(np.stack(volumes, -1), DATA, atol=0.02)


def test_a_value_that_is_not_finite_makes_no_spike(tmp_path):
    data = DATA.copy()
    data[1, 1, 1, 4], data[2, 2, 2] = np.inf, np.nan
    read = np.stack(list(read_volumes(saved(tmp_path / "a.nii", data))), -1)
    assert read[1, 1, 1, 4] == DATA[1, 1, 1, 3]
    assert not read[2, 2, 2].any()


def test_what_is_written_is_what_nibabel_reads(tmp_path):
    grid = Grid(DATA.shape[:3], np.diag([-2.0, 2, 2, 1]))
    write_series(tmp_path / "a.nii.gz", grid, 9, 0.8, np.moveaxis(DATA, -1, 0))
    image = nib.load(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(image.get_fdata(), DATA)
    np.testing.assert_allclose(image.affine, grid.affine)
    assert repetition_time(tmp_path / "a.nii.gz", None) == 0.8


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_file_cut_short_is_named(tmp_path, name):
    path = saved(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(DataError, match=name):
        list(read_volumes(path))


@pytest.mark.parametrize("at", [5000, 9000, -6])
def test_damage_inside_a_gzip_is_noticed(tmp_path, at):
    path = saved(tmp_path / "a.nii.gz")
    content = bytearray(path.read_bytes())
    content[at] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(DataError, match=r"a\.nii\.gz"):
        list(read_volumes(path))


def test_a_link_that_is_not_fetched_is_named(tmp_path):
    (tmp_path / "a.nii.gz").symlink_to(tmp_path / "annex")
    with pytest.raises(MissingInputError, match="not been fetched"):
        layout(tmp_path / "a.nii.gz")


def test_a_header_past_the_limit_is_refused_unread(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((500, 500, 500, 30_000))
    with (tmp_path / "a.nii").open("wb") as stream:
        header.write_to(stream)
    with pytest.raises(DataError, match="limit"):
        next(read_volumes(tmp_path / "a.nii"))


@pytest.mark.parametrize(
    ("step", "unit", "stated", "seconds"),
    [(2500, "msec", None, 2.5), (0.72, "sec", None, 0.72), (1, "sec", 3, 3)],
)
def test_repetition_time(tmp_path, step, unit, stated, seconds):
    assert repetition_time(saved(tmp_path / "a.nii", step=step, unit=unit), stated) == seconds


@pytest.mark.parametrize(
    ("step", "unit", "stated"),
    [(1, "unknown", None), (2000, "sec", None), (2, "sec", 2000), (2, "sec", "2 s")],
)
def test_a_doubtful_repetition_time_names_the_file_and_the_key(tmp_path, step, unit, stated):
    with pytest.raises(DataError, match=r"a\.nii needs a RepetitionTime"):
        repetition_time(saved(tmp_path / "a.nii", step=step, unit=unit), stated)
