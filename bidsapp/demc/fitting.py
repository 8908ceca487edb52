"""Fitting the clustering: pre-train once, start the clusters, refine them, calibrate the probabilities."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import optimize, special
from scipy.spatial.distance import cdist

from bidsapp.demc import networks, training
from bidsapp.demc.mixture import Mixture, draw_in, improve, one_hot, whiten
from bidsapp.demc.model import Model, network_inputs
from bidsapp.demc.networks import Network
from bidsapp.demc.preparation import Preparation, Prepared, fit_preparations
from bidsapp.demc.sample import Sample
from bidsapp.demc.start import cluster_range, find_clusters
from bidsapp.demc.tendency import bends, k_means
from bidsapp.settings.demc import DemcSettings


class Fit(NamedTuple):
    model: Model
    people: Prepared
    selection: pd.DataFrame
    """A row for each number of clusters that was tried."""
    history: pd.DataFrame
    codes: np.ndarray
    """What the autoencoders made of the usable people before any clustering."""


class _Begun(NamedTuple):
    network: Network
    optimiser: torch.optim.Optimizer
    codes: np.ndarray
    selection: pd.DataFrame


def fit_model(sample: Sample, settings: DemcSettings, seed: int) -> Fit:
    preparations, everyone = fit_preparations(sample, settings)
    people = everyone.take(everyone.usable)
    allowed, points = cluster_range(len(people.components), settings), draw_in(people.components)
    inputs, history = network_inputs(people, points, settings), training.History()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if settings.recipe == "thesis":
            begun = _begin_as_thesis(list(sample.modalities), inputs, allowed, settings, seed, history)
        else:
            begun = _begin_mended(
                preparations, people, sample.design.family[everyone.usable], inputs, settings, seed, history
            )
        network = begun.network
        before = _distances(network, inputs)
        history += training.refine(network, inputs, begun.optimiser, settings)
    distances = _distances(network, inputs)
    variance = max(each.min(axis=1).mean() for each in (before, distances)) / network.centroids.shape[1]
    labels = (2 * variance * network.shares.log().numpy() - distances).argmax(axis=1)
    order = np.argsort(-np.bincount(labels, minlength=distances.shape[1]), kind="stable")
    network.centroids.data, network.shares.data = network.centroids.data[order], network.shares.data[order]
    distances, membership = distances[:, order], one_hot(labels, len(order))[order]

    # Probabilities are matched to what a mixture believes of each person when fitted without them.
    beliefs = improve(whiten(points), membership[None], 3).membership[0]
    mixture = Mixture.fit(points, membership if settings.recipe == "thesis" else beliefs)
    temperature = _temperature(distances, network.shares.log().numpy(), beliefs.T, variance + 1e-12)
    arrays = {"temperature": temperature, "plane": _plane(mixture)}
    selection = begun.selection.assign(chosen=begun.selection["n_clusters"] == len(order))
    model = Model(settings, seed, preparations, network, mixture, arrays)
    return Fit(model, everyone, selection, pd.DataFrame(history), begun.codes)


def _begin_mended(
    preparations: list[Preparation],
    people: Prepared,
    family: np.ndarray,
    inputs: list[torch.Tensor],
    settings: DemcSettings,
    seed: int,
    history: training.History,
) -> _Begun:
    """The searched mixture starts the clusters, and its discriminant axes align and weigh the modalities."""
    bodies = [
        training.pretrain_residual(components, settings, preparation.description["name"], history)
        for preparation, components in zip(preparations, inputs, strict=True)
    ]
    with torch.no_grad():
        codes = torch.hstack([body(part) for body, part in zip(bodies, inputs, strict=True)]).numpy()
    membership, candidates = find_clusters(
        preparations, people, family, settings, np.random.default_rng(seed)
    )
    mixture = Mixture.fit(codes, membership)
    axes = torch.from_numpy(mixture.axes()).float()
    encoders = [networks.aligned_encoder(body, axes.shape[1]) for body in bodies]
    for encoder, own_axes in zip(encoders, axes.split(people.widths), strict=True):
        encoder[1].load_state_dict({"weight": own_axes.T})
    network = Network(
        encoders, torch.from_numpy(mixture.means).float() @ axes, torch.from_numpy(mixture.shares).float()
    )
    selection = pd.DataFrame(
        [
            (k, each.score, max(each.gaps.values()), each.rank[1], each.large_enough)
            for k, each in candidates.items()
        ],
        columns=["n_clusters", "score", "weakest_gap", "has_gaps", "large_enough"],
    )
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, foreach=True)
    return _Begun(
        network,
        optimiser,
        codes * np.concatenate([each.components.spread for each in preparations]),
        selection,
    )


def _begin_as_thesis(
    names: list[str],
    inputs: list[torch.Tensor],
    allowed: range,
    settings: DemcSettings,
    seed: int,
    history: training.History,
) -> _Begun:
    """Steps 3 to 6 of the thesis's algorithm 1, with the number of clusters at the sharpest bend."""
    stacked = networks.is_stacked([features.shape[1] for features in inputs])
    encoders = [
        training.pretrain_thesis(features, deep, settings, name, history)
        for name, features, deep in zip(names, inputs, stacked, strict=True)
    ]
    with torch.no_grad():
        codes = networks.fuse(encoders, inputs).numpy()
    selection = bends(codes, allowed, seed)
    k = int(selection.set_index("n_clusters")["bend"][list(allowed)].idxmax())
    network = Network(encoders, torch.from_numpy(k_means(codes, k, seed).cluster_centers_), torch.ones(k))
    return _Begun(network, training.momentum_descent(network.parameters(), 0.01), codes, selection)


def _distances(network: Network, inputs: list[torch.Tensor]) -> np.ndarray:
    with torch.no_grad():
        return cdist(network(inputs).numpy(), network.centroids.detach().numpy(), "sqeuclidean")


def _temperature(
    distances: np.ndarray, log_prior: np.ndarray, beliefs: np.ndarray, least: float
) -> np.ndarray:
    """The variance, from `least` up, at which distances (people, clusters) best predict the beliefs."""

    def surprise(log_factor: float) -> float:
        logits = log_prior - distances / (2 * least * np.exp(log_factor))
        return float(-np.sum(beliefs * special.log_softmax(logits, axis=1)))

    return np.array([least * np.exp(optimize.minimize_scalar(surprise, bounds=(0, 5)).x)])


def _plane(mixture: Mixture) -> np.ndarray:
    """The two best discriminant axes. Two clusters have but one, and the leading component joins it."""
    axes = mixture.axes()
    if axes.shape[1] > 1:
        return axes[:, :2]
    others = np.eye(len(axes)) - axes @ axes.T @ mixture.covariance
    spreads = np.sqrt(np.maximum(np.diag(others.T @ mixture.covariance @ others), 0))
    first = int(np.argmax(spreads > 0.5))
    return np.column_stack([axes, others[:, first] / max(spreads[first], 0.5)])
