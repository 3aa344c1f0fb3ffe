"""The exponential tilt of a law's nodes against NumPy."""

import numpy as np
import pytest
from scipy.special import logsumexp

from tlgee import _core


@pytest.mark.parametrize("strength", [-0.7, 2, 1e4])
@pytest.mark.parametrize(("outcome_rows", "chance_rows"), [(1500, 1), (1, 1500)])
def test_the_tilted_law(strength, outcome_rows, chance_rows):
    rng = np.random.default_rng(0)
    outcomes = 1e6 + np.sort(rng.normal(size=(outcome_rows, 11)))
    chances = rng.random((chance_rows, 11)) * (np.arange(11) != 10)
    chances /= chances.sum(axis=1, keepdims=True)
    s, edge = np.tanh(outcomes - 1e6), 0.3 * abs(strength)
    log_normaliser, shift, beyond, cumulative = _core.tilt(
        outcomes, chances, s, strength, edge, True
    )

    with np.errstate(divide="ignore"):
        logs = np.log(chances) + strength * s
    tilted = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    np.testing.assert_allclose(log_normaliser, logsumexp(logs, axis=1), atol=1e-10)
    np.testing.assert_allclose(shift, np.sum((tilted - chances) * (outcomes - 1e6), 1), atol=1e-9)
    for found, law in zip(beyond.T, [chances, tilted], strict=True):
        np.testing.assert_allclose(found, np.sum(law * (strength * s > edge), axis=1), atol=1e-10)
    np.testing.assert_allclose(cumulative, tilted.cumsum(axis=1), atol=1e-6)
