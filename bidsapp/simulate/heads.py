"""Whole-head T1w phantoms, made from the packaged template, with known anatomy."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from torch import Tensor
from torch.nn import functional

from bidsapp.anat.regions import grey_regions
from bidsapp.errors import UsageError, nearest
from bidsapp.spatial.grids import SPM_GRID, Grid
from bidsapp.spatial.images import Volume
from bidsapp.spatial.sampling import blur, grid_points, regrid, tensor, transformed
from bidsapp.spatial.template import TISSUES, Tissue, template
from bidsapp.spatial.warps import Warp

T1W_CONTRAST = (0.62, 1.0, 0.2)
"""The brightness of grey matter, white matter and CSF."""

_VIEW = Grid((181, 221, 191), from_matvec(np.eye(3), [-90, -126, -90]))
_MODEL = SPM_GRID.cropped(np.s_[-3:124, -3:148, -4:124])
"""The grid of the head from which all others are made."""
_ODDS = (1.0, 1.2, 1.5)
"""Averaging spreads grey matter over its neighbours; these give them back their room."""
_BONE = 0.1
_SHARPNESS = 6
"""The template averages many people; this power of its probabilities is nearer to one person's tissues."""


class Head(NamedTuple):
    """A scan, and the truth about it on the same grid."""

    t1w: Volume
    tissues: dict[Tissue, Volume]
    """The share of each voxel that is GM, WM and CSF."""
    from_template: Warp
    """Its `apply` brings anything in template space, such as an atlas, onto this head."""


def simulate_head(
    seed: int,
    voxel_size: float = 3.0,
    atrophy: Mapping[str, float] | None = None,
    *,
    session: int = 0,
    individuality: float = 1.0,
    pose: float = 1.0,
    bias: float = 0.1,
    noise: float = 0.02,
    contrast: tuple[float, float, float] = T1W_CONTRAST,
) -> Head:
    """One person's head. `seed` sets the anatomy; with `session`, it sets the pose, bias and noise.

    `atrophy` is the share of grey matter that turns to CSF, from the outside in, in each named
    Desikan-Killiany region.
    `individuality` scales the differences in size and shape (3% and 1.5 mm), and `pose` those in position
    (4 degrees and 3 mm); all are standard deviations, as are `bias` and `noise`, in shares of white matter.
    """
    person, scan = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, session])
    grid = _VIEW.respaced(voxel_size)
    rigid = from_matvec(euler2mat(*np.radians(scan.normal(0, 4 * pose, 3))), scan.normal(0, 3 * pose, 3))
    warp = Warp.from_points(_individual(grid_points(grid.moved(rigid)), person, individuality), grid)

    layers = _layers().clone()
    if atrophy:
        lost = layers[0] * _thinning(atrophy)
        layers[0] -= lost
        layers[2] += lost
    if (variance := voxel_size**2 / 12 - _MODEL.spacing[0] ** 2 / 4) > 0:  # Interpolating blurs too.
        layers = blur(layers, np.sqrt(variance) / _MODEL.spacing)
    seen = warp.apply(Volume(layers.movedim(0, -1).numpy(), _MODEL.affine)).data

    clean = seen @ np.array([*contrast, 1], np.float32) * np.exp(bias * _smooth_noise(scan, grid.shape, 3))
    real, imaginary = noise * scan.standard_normal((2, *grid.shape), np.float32)
    tissues = {name: Volume(seen[..., i], grid.affine) for i, name in enumerate(TISSUES)}
    return Head(Volume(1000 * np.hypot(clean + real, imaginary), grid.affine), tissues, warp)


def atrophy_map(atrophy: Mapping[str, float]) -> Volume:
    """The share of grey matter lost at each voxel of `SPM_GRID`: where a planted effect should be found."""
    atlas = grey_regions()
    label_of = {name: label for label, name in atlas.regions.items()}
    shares = np.zeros(max(atlas.regions) + 1, np.float32)
    for name, share in atrophy.items():
        if name not in label_of:
            raise UsageError(f"There is no grey-matter region {name!r}. {nearest(name, label_of)}")
        if not 0 <= share <= 1:
            raise UsageError(f"The atrophy of {name} must be from 0 to 1, got {share}.")
        shares[label_of[name]] = share
    return Volume(shares[atlas.labels.data], atlas.labels.affine)


@cache
def _layers() -> Tensor:
    """GM, WM, CSF and the brightness of all else, shape (4, x, y, z), on `_MODEL`."""
    inside, head, *tissues = (
        tensor(regrid(template(part), _MODEL).data) for part in ("mask", "head", *TISSUES)
    )
    shares = (torch.stack(tissues) * torch.tensor(_ODDS)[:, None, None, None]) ** _SHARPNESS
    shares[2] += 1e-6
    shares *= inside / shares.sum(0)
    nearness = blur(inside, 2.5)
    cavity, skull = (torch.maximum(inside, ((nearness - level) / 0.1).clamp(0, 1)) for level in (0.35, 0.08))
    shares[2] += cavity - inside
    rest = head / head[tissues[1] > 0.9].median() * (1 - skull) + _BONE * (skull - cavity)
    return torch.cat([shares, rest[None]])


def _thinning(atrophy: Mapping[str, float]) -> Tensor:
    """The share of each voxel's grey matter that goes, the outermost first."""
    wanted = tensor(regrid(atrophy_map(atrophy), _MODEL).data)
    margin = torch.minimum(wanted, 1 - wanted).clamp(1e-6, 0.1)
    return (0.5 + (wanted - _depth()) / (2 * margin)).clamp(0, 1) * (wanted > 0)


@cache
def _depth() -> Tensor:
    """For each voxel, the share of its region's grey matter that lies nearer to the CSF."""
    grey, white, fluid, _ = _layers()
    inward = blur(white - fluid, 1.5).flatten().numpy()
    labels = regrid(grey_regions().labels, _MODEL).data.ravel()
    depth, labelled = np.ones(len(labels), np.float32), np.flatnonzero(labels)
    ordered = labelled[np.lexsort((inward[labelled], labels[labelled]))]
    for region in np.split(ordered, 1 + np.flatnonzero(np.diff(labels[ordered]))):
        running = grey.flatten().numpy()[region].cumsum()
        depth[region] = running / max(running[-1], 1e-6)
    return tensor(depth.reshape(_MODEL.shape))


def _individual(points: Tensor, person: np.random.Generator, amount: float) -> Tensor:
    """The template's point for each of this person's: a stretch, then a few smooth waves."""
    stretch = 1.06 * np.exp(amount * (person.normal(0, 0.025) + person.normal(0, 0.015, 3)))
    points = transformed(from_matvec(np.diag(stretch if amount else np.ones(3))), points)
    waves = 16
    frequencies, phases = person.normal(0, 0.05, (3, waves)), person.uniform(0, 2 * np.pi, waves)
    amplitudes = person.normal(0, 1.5 * amount * np.sqrt(2 / waves), (waves, 3))
    return points + (points @ tensor(frequencies)).add_(tensor(phases)).sin_() @ tensor(amplitudes)


def _smooth_noise(generator: np.random.Generator, shape: tuple[int, ...], knots: int) -> np.ndarray:
    """A field with unit variance that bends at most `knots` times along an axis."""
    coarse = tensor(generator.normal(size=(1, 1, knots, knots, knots)))
    field = blur(functional.interpolate(coarse, shape, mode="trilinear")[0, 0], np.array(shape) / 10)
    return ((field - field.mean()) / field.std()).numpy()
