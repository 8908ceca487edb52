"""A fitted clustering: how it assigns people, and how it is kept on disk."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import special
from scipy.spatial.distance import cdist

from bidsapp.cohort.storage import load_model, nest, save_model, unnest
from bidsapp.demc import networks
from bidsapp.demc.mixture import Mixture
from bidsapp.demc.networks import Network
from bidsapp.demc.preparation import Preparation, Prepared, prepare
from bidsapp.demc.sample import Sample
from bidsapp.settings.demc import DemcSettings

KIND = "demc"


class Assignment(NamedTuple):
    probabilities: np.ndarray
    """Shape (people, clusters)."""
    embedding: np.ndarray
    plane: np.ndarray
    """Shape (people, 2): a linear view of the features, which cannot open a gap where there is none."""

    @property
    def labels(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)


@dataclass(frozen=True)
class Model:
    settings: DemcSettings
    seed: int
    preparations: list[Preparation]
    network: Network
    mixture: Mixture
    """The clusters in terms of the components, for those who lack a modality."""
    arrays: dict[str, np.ndarray]
    """The `temperature` that turns distances into probabilities, and the axes of the `plane`."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """The verdict, once it is known."""

    @property
    def names(self) -> list[str]:
        return [preparation.description["name"] for preparation in self.preparations]

    @property
    def n_clusters(self) -> int:
        return len(self.mixture.shares)

    def prepare(self, sample: Sample) -> Prepared:
        """A modality may be left out, if nobody has it."""
        modalities, rows = dict(sample.modalities), range(len(sample.design))
        for name, preparation in zip(self.names, self.preparations, strict=True):
            preparation.require_known_levels(sample.design)
            if name not in modalities or modalities[name].columns.empty:
                modalities[name] = pd.DataFrame(np.nan, rows, preparation.description["columns"], np.float32)
        return prepare(self.preparations, Sample(modalities, sample.design))

    def head_size(self, sample: Sample) -> np.ndarray:
        """Each person's head size as the model takes it, or NaN."""
        for name, preparation in zip(self.names, self.preparations, strict=True):
            if (column := preparation.description["head_size"]) in sample.modalities.get(name, ()):
                return sample.modalities[name][column].to_numpy(float)
        return np.full(len(sample.design), np.nan)

    def assign(self, people: Prepared) -> Assignment:
        """Someone who lacks a modality is judged on the others alone, and so less surely."""
        from_known, completed = self.mixture.posterior(people.components)
        with torch.no_grad():
            embedding = self.network(network_inputs(people, completed, self.settings)).numpy().astype(float)
        distances = cdist(embedding, self.network.centroids.detach().numpy(), "sqeuclidean")
        logits = self.network.shares.log().numpy() - distances / (2 * self.arrays["temperature"])
        complete = people.present.all(axis=1, keepdims=True)
        probabilities = np.where(complete, special.softmax(logits, axis=1), from_known)
        return Assignment(probabilities, embedding, completed @ self.arrays["plane"])

    def save(self, folder: Path) -> None:
        arrays = nest("head", self.arrays) | nest("mixture", self.mixture._asdict())
        arrays |= nest("network", {name: value.numpy() for name, value in self.network.state_dict().items()})
        for index, preparation in enumerate(self.preparations):
            arrays |= nest(f"modality{index}", preparation.arrays)
        description = {
            "settings": self.settings.model_dump(),
            "random_seed": self.seed,
            "evidence": self.evidence,
            "modalities": [preparation.description for preparation in self.preparations],
        }
        save_model(folder, KIND, description, arrays)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        description, arrays = load_model(folder, KIND)
        settings = DemcSettings(**description["settings"])
        preparations = [
            Preparation(own, unnest(f"modality{index}", arrays))
            for index, own in enumerate(description["modalities"])
        ]
        state = {name: torch.from_numpy(value) for name, value in unnest("network", arrays).items()}
        with torch.random.fork_rng(devices=[]):
            encoders = _encoders(preparations, settings, state["centroids"].shape[1])
        network = Network(encoders, state["centroids"], state["shares"])
        network.load_state_dict(state)
        mixture, head = Mixture(**unnest("mixture", arrays)), unnest("head", arrays)
        return cls(
            settings,
            description["random_seed"],
            preparations,
            network,
            mixture,
            head,
            description["evidence"],
        )


def network_inputs(people: Prepared, components: np.ndarray, settings: DemcSettings) -> list[torch.Tensor]:
    """The thesis's encoders read the features, and the mended ones each modality's part of `components`."""
    if settings.recipe == "thesis":
        return [torch.from_numpy(view.features) for view in people.views]
    return list(torch.from_numpy(components).float().split(people.widths, dim=1))


def _encoders(
    preparations: list[Preparation], settings: DemcSettings, n_axes: int
) -> list[torch.nn.Sequential]:
    n_components, widths = zip(
        *(preparation.components.axes.shape for preparation in preparations), strict=True
    )
    if settings.recipe == "thesis":
        return list(map(networks.thesis_encoder, widths, networks.is_stacked(widths)))
    return [networks.aligned_encoder(networks.Residual(count), n_axes) for count in n_components]
