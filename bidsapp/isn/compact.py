"""The default network: a small CNN, with a path through the cohort's factors and a linear one beside it."""

import math
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn
from torch.nn import functional

from bidsapp.cohort.adjust import Rows
from bidsapp.isn.factors import Factors
from bidsapp.isn.ridge import Ridge
from bidsapp.isn.subspace import Subspace
from bidsapp.isn.training import Regressor, Task, Trained, search
from bidsapp.settings.isn import IsnSettings

N_MEMBERS = 5
PATHS = ("linear", "factors", "convolution")
_CHANNELS = 4
_LASSO = 0.26


class _Head(nn.Module):
    """For each member, a hidden layer of SiLU units and their weighted sum."""

    def __init__(self, n_features: int, n_hidden: int, spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(spread * torch.randn(n_features, N_MEMBERS, n_hidden))
        self.bias = nn.Parameter(torch.zeros(N_MEMBERS, n_hidden))
        self.readout = nn.Parameter(torch.tensor([0.3, -0.3]).repeat(N_MEMBERS, n_hidden // 2))
        self.offset = nn.Parameter(torch.zeros(N_MEMBERS))

    def forward(self, features: Tensor, gate: Tensor | float = 1.0) -> Tensor:
        hidden = (features @ (self.weight * gate).flatten(1)).unflatten(1, self.bias.shape) + self.bias
        return (functional.silu(2 * hidden) * self.readout).sum(dim=2) / 2 + self.offset


class ConvolutionPath(Regressor):
    """A 3x3x3 convolution of stride 2, then a head. Decay on each place's gate makes it use few places."""

    inside: Tensor
    places: Tensor
    running_mean: Tensor

    def __init__(self, mask: np.ndarray) -> None:
        super().__init__()
        self.shape = mask.shape
        self.register_buffer("inside", torch.from_numpy(np.flatnonzero(mask)), persistent=False)
        self.register_buffer(
            "places", torch.from_numpy(np.flatnonzero(mask[::2, ::2, ::2])), persistent=False
        )
        self.register_buffer("running_mean", torch.zeros(len(self.places) * _CHANNELS))
        self.convolution = nn.Conv3d(1, _CHANNELS, 3, stride=2, padding=1)
        local_means = torch.tensor([1.5, -1.5]).repeat(_CHANNELS // 2).view(-1, 1, 1, 1, 1) / 27
        self.convolution.weight.data.mul_(0.2).add_(local_means)
        self.gate = nn.Parameter(torch.full((len(self.places), N_MEMBERS, 1), 0.1))
        self.head = _Head(len(self.running_mean), 4, 0.005)

    def forward(self, maps: Tensor) -> Tensor:
        volumes = maps.new_zeros(len(maps), math.prod(self.shape)).index_copy_(1, self.inside, maps)
        features = self.convolution(volumes.view(-1, 1, *self.shape)).flatten(2).index_select(2, self.places)
        features = functional.silu(features).flatten(1).float()
        mean = features.mean(dim=0) if self.training else self.running_mean
        self.running_mean.data.lerp_(mean.detach(), 0.5)
        return self.head(features - mean, self.gate.repeat(_CHANNELS, 1, 1))

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        sparse = [self.gate, self.head.weight]
        others = [part for part in self.parameters() if all(part is not other for other in sparse)]
        return [
            {"params": sparse, "lr": learning_rate, "weight_decay": 0.02},
            {"params": others, "lr": learning_rate},
        ]


class FactorPath(Regressor):
    """A head on factor scores, with a lasso penalty, so that each hidden unit takes up few factors."""

    def __init__(self, n_factors: int, lasso: float = 0.0) -> None:
        super().__init__()
        self.lasso = lasso
        self.head = _Head(n_factors, 16, 0.05)

    def forward(self, scores: Tensor) -> Tensor:
        return self.head(scores)

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return super().parameter_groups(2 * learning_rate)

    def penalty(self) -> Tensor:
        return self.lasso * (self.head.weight.abs().sum() + self.head.readout.square().sum())


class CompactNet(nn.Module):
    """The weighted sum of the three `PATHS`: from maps (people, voxels) to predictions (people, 1)."""

    mean: Tensor
    spread: Tensor
    linear: Tensor
    shares: Tensor

    def __init__(self, mask: np.ndarray, n_factors: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(mask.sum()))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("linear", torch.zeros(mask.sum()))
        self.register_buffer("shares", torch.zeros(len(PATHS)))
        self.factors = Factors(n_factors, mask.sum())
        self.factor_path: Regressor = FactorPath(n_factors)
        self.convolution: Regressor = ConvolutionPath(mask)

    def forward(self, maps: Tensor) -> Tensor:
        centred = maps - self.mean
        with torch.autocast(maps.device.type, enabled=False):  # These sums cancel large terms.
            linear, scores = centred @ self.linear, self.factors(centred)
        members = (self.factor_path(scores), self.convolution(centred / self.spread))
        paths = torch.stack([linear, *(part.float().mean(dim=1) for part in members)], dim=1)
        return (paths * self.shares).sum(dim=1, keepdim=True)


def fit_compact(
    maps: Rows,
    y: Tensor,
    held: np.ndarray,
    mask: np.ndarray,
    subspace: Subspace,
    ridge: Ridge,
    settings: IsnSettings,
    seed: int,
) -> tuple[CompactNet, np.ndarray, dict[str, Trained]]:
    """Train each path alone and weigh them in validation. Also gives the validation predictions and paths."""
    factors = Factors.fit(subspace)
    n_factors = len(factors.axes)
    scores = (torch.from_numpy(subspace.scores[:, :n_factors]) @ factors.to_scores).to(y.device)
    spread = float(np.sqrt(subspace.eigenvalues.sum() / maps.shape[1]))

    def standardised(rows: np.ndarray) -> tuple[Tensor]:
        return (torch.from_numpy((maps[rows] - subspace.mean) / spread).to(y.device),)

    def n_epochs(usual: int) -> int:
        return usual if settings.max_epochs == "auto" else settings.max_epochs

    lasso = _LASSO / np.sqrt(len(y))
    on_scores, on_maps = Task(lambda rows: (scores[rows],), y, held), Task(standardised, y, held)
    paths = {
        "factors": search(lambda: FactorPath(n_factors, lasso), on_scores, settings, n_epochs(30), seed),
        "convolution": search(lambda: ConvolutionPath(mask), on_maps, settings, n_epochs(8), seed),
    }
    validation = np.column_stack([ridge.validation, *(path.validation for path in paths.values())])
    shares = _convex_weights(validation, y.cpu().numpy())

    linear = subspace.back_project(ridge.coefficients[None])[0]
    network = CompactNet(mask, n_factors)
    network.factors = factors
    network.factor_path, network.convolution = (path.network for path in paths.values())
    fitted = {"mean": subspace.mean, "spread": spread, "linear": linear, "shares": shares}
    for name, value in fitted.items():
        network.get_buffer(name).copy_(torch.as_tensor(value))
    return network, validation @ shares, paths


def _convex_weights(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The least-squares weights that are not negative and sum to one."""
    errors = (predictions - y[:, None]) / np.sqrt(len(y))
    weights = nnls(np.vstack([errors, np.ones(errors.shape[1])]), np.append(np.zeros(len(y)), 1))[0]
    return weights / weights.sum()
