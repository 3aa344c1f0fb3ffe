"""Signals that a plain greedy search misses, and that would then bias the estimates."""

import pickle

import numpy as np
import pytest

import tlgee
from helpers import shifted

SIGNALS = {
    "no main effect": (5, lambda X: 2.0 * (X[:, 1] * X[:, 2] > 0)),
    "no two-way effect": (5, lambda X: 5 * X[:, 0] * X[:, 1] * X[:, 2]),
    "narrow peak": (5, lambda X: 3.0 * (np.abs(X[:, 0] - 0.3) < 0.1)),
    "oblique edge": (5, lambda X: 3.0 * (X[:, 0] + 0.6 * X[:, 1] > 0.3)),
    "smooth bump": (4, lambda X: 5 * np.exp(-2 * np.square(X[:, :3]).sum(axis=1))),
    "many weak lines": (40, lambda X: 0.15 * X.sum(axis=1)),
    "many weak bends": (20, lambda X: 0.4 * np.square(X).sum(axis=1)),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_the_mean_finds_the_signal(name):
    columns, signal = SIGNALS[name]
    rng = np.random.default_rng(0)
    source, target = rng.uniform(-1, 1, (2, 2000, columns))
    transfer = tlgee.Transfer().fit(source, signal(source) + rng.normal(size=2000), target)
    # A target row's score for the mean at 0 is its fitted mean over τ.
    fitted = transfer.scores(tlgee.Mean(), 0)[2000:, 0] / 2
    assert np.polyfit(signal(target), fitted, 1)[0] > 0.88  # shrinkage is what causes bias
    assert np.mean((fitted - signal(target)) ** 2) < 0.35 * signal(target).var()
    copy = pickle.loads(pickle.dumps(transfer))
    np.testing.assert_array_equal(
        copy.retarget(source).impute(1), transfer.retarget(source).impute(1)
    )


@pytest.mark.parametrize("seed", range(10))
def test_rounding_does_not_steer_the_search(seed):
    source, y, target = shifted(400, 400, seed=seed)
    y += np.sin(2 * source["a"].to_numpy()) * source["b"].to_numpy()
    nudge, clusters = 1e-7 * np.random.default_rng(0).normal(size=400), np.arange(400) % 12
    plain, nudged = (
        tlgee.Transfer()
        .fit(source, each, target, clusters=(clusters, clusters + 12))
        .estimate(tlgee.Mean())
        for each in (y, y + nudge)
    )
    assert abs(plain.params[0] - nudged.params[0]) < 0.01 * plain.bse[0]


def test_the_ratio_does_not_depend_on_the_outcome():
    source, y, target = tlgee.designs.wavy(500, 500).draw(0)
    ratios = [tlgee.Transfer().fit(source, each, target).ratio_ for each in (y, y[::-1])]
    np.testing.assert_array_equal(*ratios)
