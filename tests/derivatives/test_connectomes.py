import numpy as np
import pytest

from bidsapp.errors import DataError, UsageError
from bidsapp.outputs.tables import read_back
from bidsapp.simulate.derivatives import write_giga_run, write_xcpd_run
from bidsapp.visits import Visit

VISIT, NAMES = Visit("sub-01", "ses-a"), ["L1", "L2", "NA", "R2"]
SIGNALS = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)


def connectome(products):
    path, metadata = products[str(VISIT)]["connectome"]
    return read_back(path), metadata


def test_xcpd_keeps_its_names_gaps_and_motion(tmp_path, read_in):
    signals = SIGNALS * [1, np.nan, 1, 1]
    write_xcpd_run(tmp_path / "in", VISIT, signals, NAMES, fd=0.2)
    matrix, metadata = connectome(read_in(tmp_path / "in"))
    assert list(matrix) == NAMES
    np.testing.assert_allclose(matrix, np.corrcoef(signals.T), atol=1e-6)
    measures = {name: metadata["Measures"][name] for name in ("mean_fd", "bold_seconds", "missing_regions")}
    assert measures == pytest.approx({"mean_fd": 0.2, "bold_seconds": 600, "missing_regions": 1})
    assert metadata["Pipeline"] == "XCP-D, task rest, space-fsLR_seg-Gordon, 36P"


def test_xcpd_runs_are_averaged_unless_it_joined_them(tmp_path, read_in):
    parts = {"1": (SIGNALS[:100], 0.1), "2": (SIGNALS[100:], 0.1), "3": (SIGNALS[:, ::-1], 0.9)}
    for run, (signals, fd) in parts.items():
        write_xcpd_run(tmp_path / "in", VISIT, signals, NAMES, f"task-rest_run-{run}", fd=fd)
    z = [np.arctanh(np.corrcoef(parts[run][0].T)[0, 1]) for run in "12"]
    assert connectome(read_in(tmp_path / "in"))[0].iloc[0, 1] == pytest.approx(np.tanh((z[0] + 2 * z[1]) / 3))
    write_xcpd_run(tmp_path / "in", VISIT, SIGNALS[:200], NAMES)
    matrix, metadata = connectome(read_in(tmp_path / "in"))
    np.testing.assert_allclose(matrix, np.corrcoef(SIGNALS[:200].T), atol=1e-6)
    assert metadata["Measures"]["bold_seconds"] == 400


def test_xcpds_summary_stands_in_for_its_motion_tables(tmp_path, read_in):
    write_xcpd_run(tmp_path / "in", VISIT, SIGNALS, NAMES)
    folder = tmp_path / "in/sub-01/ses-a/func"
    for suffix in ("motion", "outliers"):
        (folder / f"{VISIT}_task-rest_{suffix}.tsv").unlink()
    summary = "mean_fd\tnum_retained_volumes\tnum_censored_volumes\n0.3\t50\t250\n"
    (folder / f"{VISIT}_task-rest_space-fsLR_desc-linc_qc.tsv").write_text(summary)
    assert "Only 100 s" in connectome(read_in(tmp_path / "in"))[1]["Exclude"]


def test_a_matrix_alone_is_enough(tmp_path, read_in):
    write_xcpd_run(tmp_path / "in", VISIT, SIGNALS, NAMES)
    for path in (tmp_path / "in").rglob("*.*"):
        if "relmat" not in path.name:
            path.unlink()
    assert connectome(read_in(tmp_path / "in"))[1]["Exclude"] is None


def test_one_of_several_atlases_must_be_chosen(tmp_path, read_in):
    for atlas in ("Gordon", "Glasser"):
        write_xcpd_run(tmp_path / "in", VISIT, SIGNALS, NAMES, atlas=atlas)
    for atlas in ("Schaefer100", "Tian"):
        with pytest.raises(UsageError, match="seg-Glasser, space-fsLR_seg-Gordon"):
            read_in(tmp_path / "in", func={"atlas": atlas})
    for atlas in ("gordon", "space-fsLR_seg-Glasser"):
        read_in(tmp_path / "in", func={"atlas": atlas})
    assert [path.name.split("_")[3] for path in (tmp_path / "out").rglob("*.tsv")] == ["atlas-Glasser"]


@pytest.mark.parametrize(
    "text", ["a\tb\n1\t1.7\n1.7\t1\n", "a\tb\n1\t0.2\n0.5\t1\n", "a\tb\n1\tx\n0\t1\n", "a\tb\n", ""]
)
def test_what_is_no_correlation_matrix_is_refused(tmp_path, read_in, text):
    write_xcpd_run(tmp_path / "in", VISIT, SIGNALS, NAMES)
    next((tmp_path / "in").rglob("*relmat.tsv")).write_text(text)
    with pytest.raises(DataError, match="relmat"):
        read_in(tmp_path / "in")


def test_giga_connectome_is_chosen_by_its_denoising(tmp_path, read_in):
    write_giga_run(tmp_path / "in", VISIT, SIGNALS, "Schaefer20184Parcels7Networks", "Simple")
    write_giga_run(tmp_path / "in", VISIT, SIGNALS[:150], "Schaefer20184Parcels7Networks", "Scrubbing")
    matrix, metadata = connectome(read_in(tmp_path / "in", func={"denoise": "simple"}))
    np.testing.assert_allclose(matrix, np.corrcoef(SIGNALS.T), atol=1e-6)
    assert (metadata["Measures"]["bold_seconds"], metadata["Measures"]["mean_fd"]) == (
        600,
        pytest.approx(0.12),
    )


def test_numbered_columns_with_a_region_dropped_are_refused(tmp_path, read_in):
    write_giga_run(tmp_path / "in", VISIT, SIGNALS, "Schaefer2018100Parcels7Networks")
    with pytest.raises(DataError, match="4 of the atlas's 100 regions"):
        read_in(tmp_path / "in")
