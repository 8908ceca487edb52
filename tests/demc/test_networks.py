import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs

from bidsapp.demc import networks
from bidsapp.demc.tendency import bends, hopkins


@given(st.integers(0, 1000))
def test_gradients_are_equations_3_10_and_3_11(seed):
    rng = np.random.default_rng(seed)
    points, centroids = (torch.tensor(rng.standard_normal((n, 3)), requires_grad=True) for n in (12, 4))
    assignment = networks.soft_assignment(points, centroids, torch.ones(4))
    target = networks.target_distribution(assignment).detach()
    (len(points) * networks.clustering_loss(target, assignment)).backward()
    apart = points[:, None] - centroids
    terms = (2 * (target - assignment) / (1 + apart.square().sum(dim=2)))[..., None] * apart
    torch.testing.assert_close(points.grad, terms.sum(dim=1))
    torch.testing.assert_close(centroids.grad, -terms.sum(dim=0))


def test_sparsity_penalty_vanishes_only_at_its_target():
    assert networks.sparsity_penalty(torch.full((5, 3), 0.5), 0.5) == 0
    assert networks.sparsity_penalty(torch.full((5, 3), 0.1), 0.5) == pytest.approx(3 * np.log(5 / 3))


def test_the_thesis_has_its_published_layers():
    def sizes(encoder):
        return [layer[0].out_features for layer in encoder]

    assert networks.is_stacked([694, 2500]) == [False, True]
    assert networks.is_stacked([86]) == [False]
    assert sizes(networks.thesis_encoder(694, False)) == [128, 6]
    assert sizes(networks.thesis_encoder(2500, True)) == [500, 500, 2000, 6]


def test_hopkins_and_the_bend_find_blobs():
    rng = np.random.default_rng(0)
    blobs, _ = make_blobs(400, centers=20 * np.eye(4), random_state=0)
    assert hopkins(blobs, rng) > 0.8
    assert hopkins(rng.random((2000, 3)), rng) == pytest.approx(0.5, abs=0.05)
    assert bends(blobs, range(2, 9), 0).set_index("n_clusters")["bend"].idxmax() == 4
