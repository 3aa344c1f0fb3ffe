"""The kernel law and its bandwidth against NumPy."""

import numpy as np
import pytest

from tlgee import _core


def neighbours(rows=150, count=40):
    rng = np.random.default_rng(0)
    distances = np.sort(rng.uniform(0, 2, (rows, count)))
    return distances, rng.normal(2 * distances), rng.uniform(0.1, 2, (rows, count))


def plain_chances(distances, weights, bandwidth):
    kernel = weights * np.exp(-((distances / bandwidth) ** 2) / 2)
    return kernel / kernel.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("bandwidth", [0.1, 1, 1e200])
@pytest.mark.parametrize("count", [1, 40])
def test_the_law(bandwidth, count):
    distances, outcomes, weights = neighbours(count=count)
    values, cumulative = _core.kernel_law(distances, outcomes, weights, bandwidth)
    chances = np.take_along_axis(
        plain_chances(distances, weights, bandwidth), outcomes.argsort(), 1
    )
    np.testing.assert_array_equal(values, np.sort(outcomes))
    np.testing.assert_allclose(cumulative, chances.cumsum(axis=1), atol=1e-6)


@pytest.mark.parametrize("bandwidth", [1e-6, 1e-200])
def test_a_tiny_bandwidth_picks_the_nearest_neighbour(bandwidth):
    distances, outcomes, weights = neighbours()
    values, cumulative = _core.kernel_law(distances + 100, outcomes, weights, bandwidth)
    np.testing.assert_array_equal(cumulative, values >= outcomes[:, :1])


def test_the_bandwidth_has_the_least_ranked_probability_score():
    distances, outcomes, weights = neighbours()
    held_out = np.random.default_rng(1).normal(0.5, 1, len(outcomes))

    def score(bandwidth):  # E|Y − y| − E|Y − Y′| / 2
        chances = plain_chances(distances, weights, bandwidth)
        gaps = np.abs(outcomes[:, :, None] - outcomes[:, None, :])
        spread = np.einsum("ij,ijk,ik", chances, gaps, chances)
        return np.sum(chances * np.abs(outcomes - held_out[:, None])) - spread / 2

    chosen = _core.choose_bandwidth(distances, outcomes, weights, held_out)
    assert score(chosen) < 1.005 * min(map(score, np.geomspace(0.03, 5, 60)))
    assert score(chosen) < 0.95 * min(score(0.03), score(5))
