"""The confounds of a raw run, defined and named as fMRIPrep's are."""

import numpy as np
import pandas as pd
from scipy import linalg

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
TISSUE_SIGNALS = ("csf", "white_matter")
GLOBAL_SIGNAL = "global_signal"
DISPLACEMENT = "framewise_displacement"
DVARS = "std_dvars"
NON_STEADY = "non_steady_state_outlier"
COMPCOR = "a_comp_cor_"
COSINE = "cosine"
EXPANSIONS = ("", "_derivative1", "_power2", "_derivative1_power2")

HIGH_PASS_SECONDS = 128.0
_HEAD_RADIUS = 50.0
_OUTLIER_Z = 3.5
_MAD_TO_SD, _IQR_TO_SD = 1.4826, 1 / 1.349


def count_non_steady(means: np.ndarray) -> int:
    """How many of the first volumes are outliers in their mean, as magnetisation settles."""
    deviation = np.abs(means - np.median(means))
    limit = max(_OUTLIER_Z * _MAD_TO_SD * np.median(deviation), 1e-3 * abs(np.median(means)))
    return int(np.argmax(deviation <= limit))


def framewise_displacement(parameters: np.ndarray) -> np.ndarray:
    """Power et al. 2012, from (t, 6) shifts in mm and rotations in radians. The first value is NaN."""
    return np.abs(np.diff(parameters, axis=0, prepend=np.nan)) @ np.repeat([1, _HEAD_RADIUS], 3)


def standardised_dvars(voxels: np.ndarray) -> np.ndarray:
    """Nichols 2017: the RMS change of (t, n) voxels, over that expected from their spread and memory."""
    low, high = np.percentile(voxels, [25, 75], axis=0, method="lower")
    varying = high > low
    centred = voxels[:, varying] - voxels[:, varying].mean(axis=0)
    lag_one = np.einsum("tn,tn->n", centred[1:], centred[:-1]) / np.einsum("tn,tn->n", centred, centred)
    expected = np.sqrt(2 * (1 - lag_one)) * _IQR_TO_SD * (high - low)[varying]
    change = np.sqrt(np.square(np.diff(centred, axis=0)).mean(axis=1))
    return np.concatenate([[np.nan], change / expected.mean()])


def cosines(count: int, repetition_time: float) -> np.ndarray:
    """Shape (count, k): the discrete cosines that are slower than the high-pass filter."""
    order = max(int(2 * count * repetition_time / HIGH_PASS_SECONDS), 1)
    return np.sqrt(2 / count) * np.cos(np.pi / count * np.outer(np.arange(count) + 0.5, np.arange(1, order)))


def compcor(voxels: np.ndarray, repetition_time: float) -> np.ndarray:
    """Behzadi et al. 2007: the components (t, k) with half the variance of filtered noise voxels (t, n)."""
    drifts = cosines(len(voxels), repetition_time)
    filtered = voxels - voxels.mean(axis=0, dtype=float)
    filtered -= drifts @ (drifts.T @ filtered)
    filtered /= np.maximum(filtered.std(axis=0), 1e-12)
    variances, components = linalg.eigh(filtered @ filtered.T)
    count = np.searchsorted(np.cumsum(variances[::-1]), variances.sum() / 2) + 1
    return components[:, ::-1][:, :count]


def measure(
    parameters: np.ndarray, voxels: np.ndarray, tissues: dict[str, np.ndarray], unsteady: int, step: float
) -> pd.DataFrame:
    """A row for each volume, from motion (t, 6), brain voxels (t, n) and masks (n,) of `TISSUE_SIGNALS`."""
    table = pd.DataFrame(parameters, columns=list(MOTION))
    table[DISPLACEMENT] = framewise_displacement(parameters)
    table[DVARS] = standardised_dvars(voxels)
    table[NON_STEADY] = (table.index < unsteady).astype(int)
    table[GLOBAL_SIGNAL] = voxels.mean(axis=1, dtype=float)
    for name, mask in tissues.items():
        table[name] = voxels[:, mask].mean(axis=1, dtype=float)
    noise = voxels[unsteady:, np.any(list(tissues.values()), axis=0)]
    return table.join(_after(unsteady, compcor(noise, step), COMPCOR))


def complete(table: pd.DataFrame, repetition_time: float) -> pd.DataFrame:
    """Add the derivatives, squares and cosines that follow from what `measure` gives."""
    base = table[[*MOTION, *TISSUE_SIGNALS]]
    forms = (base.diff(), base**2, base.diff() ** 2)
    unsteady = int(table[NON_STEADY].sum())
    drifts = _after(unsteady, cosines(len(table) - unsteady, repetition_time), COSINE)
    expanded = [form.add_suffix(suffix) for form, suffix in zip(forms, EXPANSIONS[1:], strict=True)]
    return pd.concat([table, *expanded, drifts], axis=1)


def _after(unsteady: int, columns: np.ndarray, prefix: str) -> pd.DataFrame:
    """Numbered columns of the steady volumes, with zeros for those before."""
    names = [f"{prefix}{i:02d}" for i in range(columns.shape[1])]
    return pd.DataFrame(np.pad(columns, ((unsteady, 0), (0, 0))), columns=names)
