import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bidsapp.demc.gaps import crossings, gap_p_value, neighbours
from bidsapp.demc.mixture import Mixture, affinities, improve, one_hot, whiten

counts = st.integers(0, 300)


@given(counts, counts, counts)
def test_p_value_is_the_mid_p_of_the_weaker_sign_test(first, between, second):
    peak = min(first, second)
    law = stats.binom(peak + between, 0.5)
    expected = law.cdf(between) - law.pmf(between) / 2 if peak else 1
    assert gap_p_value(np.array([first, between, second])) == pytest.approx(expected)


def test_p_value_holds_its_level_on_a_flat_density():
    draws = np.random.default_rng(0).poisson(20, (4000, 3))
    assert np.mean([gap_p_value(each) <= 0.05 for each in draws]) < 0.05


@pytest.mark.parametrize("k", [3, 4, 6])
def test_slices_of_one_gaussian_show_no_gap_however_many_people(k):
    points = np.random.default_rng(k).standard_normal((100_000, 2))
    sectors = (np.arctan2(*points.T) / (2 * np.pi) % 1 * k).astype(int)
    mixture = Mixture.fit(points, one_hot(sectors, k))
    assert min(each.p_value for each in crossings(mixture, points, neighbours(mixture))) > 0.5


def test_the_shadow_of_a_ring_is_a_bend_and_not_a_gap():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, np.pi, 2000)
    points = np.column_stack([np.cos(angle), np.sin(angle)]) + 0.05 * rng.standard_normal((2000, 2))
    (crossing,) = crossings(Mixture.fit(points, one_hot((angle > np.pi / 2) * 1, 2)), points, [(0, 1)])
    assert gap_p_value(crossing.counts()) < 0.01
    assert crossing.bent
    assert crossing.p_value == 1


def test_neighbours_on_a_line_are_adjacent():
    mixture = Mixture(np.array([[0.0], [10], [4], [20]]), np.eye(1), np.full(4, 0.25))
    assert sorted(neighbours(mixture)) == [(0, 2), (1, 2), (1, 3)]


def test_leaving_out_equals_refitting_without_the_person():
    rng = np.random.default_rng(0)
    white, membership = whiten(rng.standard_normal((40, 5))), one_hot(rng.integers(3, size=40), 3)
    wanted = (membership / membership.mean(axis=1, keepdims=True) - 1).T
    model = np.column_stack([np.ones(40), white])
    refitted = [
        model[i] @ np.linalg.lstsq(np.delete(model, i, 0), np.delete(wanted, i, 0))[0] for i in range(40)
    ]
    np.testing.assert_allclose(affinities(white, membership)[1].T, refitted, atol=2e-3)


@given(st.integers(0, 1000))
def test_the_mixture_ignores_any_linear_mixing_of_the_dimensions(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=80)
    points = rng.standard_normal((80, 4)) + 5 * labels[:, None] * np.eye(4)[0]
    mixing = np.linalg.qr(rng.standard_normal((4, 4)))[0] * [1, 3, 10, 30]
    plain, mixed = (improve(whiten(each), one_hot(labels, 2)[None], 3) for each in (points, points @ mixing))
    np.testing.assert_allclose(plain.membership, mixed.membership, atol=0.02)


def test_posterior_without_some_dimensions_is_the_marginal_one():
    covariance = np.array([[1, 0.6], [0.6, 2]])
    mixture = Mixture(np.array([[0.0, 0], [2, 5]]), covariance, np.array([0.7, 0.3]))
    probabilities, completed = mixture.posterior(np.array([[1.5, np.nan], [np.nan, np.nan]]))
    densities = mixture.shares * stats.norm.pdf(1.5, [0, 2])
    np.testing.assert_allclose(probabilities, [densities / densities.sum(), mixture.shares])
    assert completed[0, 1] == pytest.approx(probabilities[0] @ [0.6 * 1.5, 5 - 0.6 * 0.5])
