"""Tissue shares and the bias field, fitted together by expectation-maximisation."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bidsapp.anat.bias import fit_log_bias
from bidsapp.anat.mixture import CSF, GM, WM, Intensities, class_posteriors, tissue_shares
from bidsapp.anat.priors import tissue_priors
from bidsapp.spatial.grids import Grid
from bidsapp.spatial.images import Volume
from bidsapp.spatial.sampling import blur, grid_points, regrid, sample, tensor
from bidsapp.spatial.warps import Warp

_FIT_SPACING = 2.0
"""The model is fitted on voxels about this far apart, in mm."""
_ITERATIONS = 8
_FLOOR = 0.02
"""Added to each prior, so that a clear intensity overrules the template and the neighbours."""
_NEIGHBOURHOOD = 1.5
"""A Gaussian's sigma, in mm."""
_PEAK_WIDTH = 0.15
"""Grey matter's intensity is the peak of its histogram, smoothed by this share of white matter less CSF."""
_DARKEST, _DARKEST_Z = 0.05, 1.6
"""A low quantile, and how many standard deviations under its mean a Gaussian has it."""


class Segmentation(NamedTuple):
    shares: np.ndarray
    """Shape (3, x, y, z): how much of each voxel is GM, WM and CSF; zero outside the mask."""
    log_bias: Volume
    """Dividing the scan by its exponential leaves white matter at 1."""
    means: np.ndarray
    """Of GM, WM and CSF after that correction, shape (3,); `deviations` likewise."""
    deviations: np.ndarray


class _Voxels:
    """The voxels in a mask, as flat tensors."""

    def __init__(self, t1w: Volume, mask: np.ndarray, from_template: Warp) -> None:
        self.grid, self.indices = Grid.of(t1w), torch.from_numpy(np.flatnonzero(mask))
        self.values = self.take(tensor(t1w.data))
        points = from_template.map(grid_points(self.grid).reshape(-1, 3)[self.indices])
        known = sample(tissue_priors(), points, "border").T
        self.tissues, self.structures = known[:3] + _FLOOR, known[3:]

    def take(self, volume: Tensor) -> Tensor:
        return volume.flatten(-3).index_select(-1, self.indices)

    def spread(self, values: Tensor) -> Tensor:
        flat = torch.zeros(*values.shape[:-1], math.prod(self.grid.shape))
        return flat.index_copy_(-1, self.indices, values).unflatten(-1, self.grid.shape)

    def around(self, values: Tensor, sigma: float) -> Tensor:
        return self.take(blur(self.spread(values), sigma / self.grid.spacing))

    def log_bias(self, expected: Tensor, weights: Tensor) -> Tensor:
        log_ratio = (self.values / expected).clamp(min=0.01).log()
        return fit_log_bias(self.spread(log_ratio), self.spread(weights * (self.values > 0)), self.grid)

    def corrected(self, log_bias: Tensor) -> Tensor:
        return self.values / self.take(log_bias).exp()


class _Fit(NamedTuple):
    means: Tensor
    deviations: Tensor
    structures: Tensor
    """How much brighter than the cerebral cortex each of the priors' structures is."""

    def at(self, voxels: _Voxels) -> Intensities:
        means = self.means[:, None].repeat(1, len(voxels.values))
        means[GM] += self.structures @ voxels.structures
        return Intensities(means, self.deviations, voxels.structures.sum(0))


def segment(t1w: Volume, mask: np.ndarray, from_template: Warp) -> Segmentation:
    """Segment a scan within a boolean mask on its grid; its brain's intensities should be of order 1."""
    strides = np.maximum(np.floor(_FIT_SPACING / Grid.of(t1w).spacing + 0.25), 1).astype(int)
    every = tuple(slice(None, None, stride) for stride in strides)
    sparse = _Voxels(Volume(t1w.data[every], t1w.affine @ np.diag([*strides, 1])), mask[every], from_template)
    fit, field = _fit(sparse)
    log_bias = Volume(field.numpy(), sparse.grid.affine)

    voxels = sparse if strides.max() == 1 else _Voxels(t1w, mask, from_template)
    values = voxels.corrected(tensor(regrid(log_bias, voxels.grid, "border").data))
    shares = voxels.spread(_classify(values, voxels, fit.at(voxels)))
    return Segmentation(shares.numpy(), log_bias, fit.means.numpy(), fit.deviations.numpy())


def _fit(voxels: _Voxels) -> tuple[_Fit, Tensor]:
    """Start from the voxels that the template is sure of, then alternate classes, bias and intensities."""
    typical = _typical(voxels)
    sure = voxels.tissues**8
    field = voxels.log_bias(torch.ones(1), sure[WM])
    values = voxels.corrected(field)
    fluid = typical[CSF] * voxels.tissues[CSF].square()
    fit = _estimate(values, sure, typical, fluid)
    for _ in range(_ITERATIONS):
        model = fit.at(voxels)
        pure = class_posteriors(values, voxels.tissues, model)[:3]
        precision = pure[:CSF] * (model.means[:CSF] / model.deviations[:CSF, None]).square() + 1e-12
        field = voxels.log_bias(_weighted_mean(model.means[:CSF], precision, 0), precision.sum(0))
        field += _weighted_mean(voxels.corrected(field), pure[WM]).log()
        values = voxels.corrected(field)
        pure[GM] = voxels.tissues[GM] ** 4 * _near_peak(values, fit.means)
        fit = _estimate(values, pure, typical, fluid)
    return fit, field


def _near_peak(values: Tensor, means: Tensor) -> Tensor:
    """Weights for a mean shift: among so many mixed voxels, the likelihood's estimate drifts with noise."""
    width = (_PEAK_WIDTH * (means[WM] - means[CSF])).clamp(min=0.01)
    return ((values - means[GM]) / width).square_().mul_(-0.5).clamp_(min=-30).exp_()


def _typical(voxels: _Voxels) -> Tensor:
    """Shape (8, n): how far each voxel may stand for cortex, white matter, deep CSF and each structure."""
    measured = (voxels.values > 0).float()
    cortex = (1 - 2 * voxels.structures.sum(0)).clamp(min=0)
    deep = voxels.around(measured, 3) ** 16
    cores = (voxels.structures * voxels.tissues[GM]) ** 4
    return measured * torch.stack([cortex, measured, deep, *cores])


def _estimate(values: Tensor, pure: Tensor, typical: Tensor, fluid: Tensor) -> _Fit:
    """The tissues' intensities, from each voxel's weight as a pure tissue (3, n) and as deep `fluid` (n,)."""
    weights = pure * typical[:3]
    means = _weighted_mean(values, weights)
    deviations = _weighted_mean((values - means[:, None]).abs(), weights) * math.sqrt(math.pi / 2)
    means[CSF] = _dark_end(values, fluid, deviations[WM])
    structures = _weighted_mean(values, typical[3:]).clamp(max=means[WM]) - means[GM]
    return _Fit(means, deviations.clamp(min=0.01), structures.clamp(min=0))


def _dark_end(values: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
    """Pure CSF's intensity. A mean would rise in small ventricles, where most voxels hold tissue too."""
    darkest = np.quantile(values.numpy(), _DARKEST, weights=weights.numpy() + 1e-12, method="inverted_cdf")
    return float(darkest) + _DARKEST_Z * noise


def _classify(values: Tensor, voxels: _Voxels, model: Intensities) -> Tensor:
    """Shares (3, n) under the template's priors, then under those of the neighbours too (a mean field)."""
    shares = tissue_shares(values, voxels.tissues, model)
    for _ in range(2):
        solid = voxels.around(shares[:CSF], _NEIGHBOURHOOD)
        neighbours = torch.cat([solid, 1 - solid.sum(0, keepdim=True)]).clamp_(min=0).add_(_FLOOR)
        shares = tissue_shares(values, neighbours.sqrt_().mul_(voxels.tissues), model)
    return shares


def _weighted_mean(values: Tensor, weights: Tensor, axis: int = -1) -> Tensor:
    return (values * weights).sum(axis) / weights.sum(axis).clamp(min=1e-12)
