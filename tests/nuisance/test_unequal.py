"""One sample that dwarfs the other is thinned for the ratio's fit, and held only once."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers import covers
from tlgee import Mean, Transfer
from tlgee.data import read_samples
from tlgee.nuisance.split import draw_splits

FEW, MANY, SHIFT = 3000, 300_000, 0.5


def draw(n, m):
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(n, 2)), rng.normal([SHIFT, 0], 1, (m, 2))
    return X, 2 * X[:, 0] + rng.normal(size=n), Z


def split_of(*data, **design):
    return draw_splits(read_samples(*data, **design), 5, [0])[0]


@pytest.mark.parametrize("sizes", [(FEW, MANY), (MANY, FEW)])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_ratio_and_the_mean_are_right_after_thinning(sizes, clustered):
    X, y, Z = draw(*sizes)
    assert len(split_of(X, y, Z).enough_rows[0]) == pytest.approx(FEW + 2**17, rel=0.01)
    clusters = (np.arange(len(X)) // 3, len(X) + np.arange(len(Z)) // 3) if clustered else None
    transfer = Transfer().fit(X, y, Z, clusters=clusters)
    assert np.std(np.log(transfer.ratio_) - SHIFT * X[:, 0]) < 0.1
    result = transfer.estimate(Mean())
    assert covers(result, 2 * SHIFT)
    assert_allclose(result.bse, np.sqrt(np.exp(SHIFT**2) / len(X) + 4 / len(Z)), rtol=0.1)


def test_thinning_keeps_heavy_rows_and_the_total_weight():
    weights = np.where(np.arange(MANY) % 1000 == 0, 2000.0, 1.0)
    split = split_of(*draw(FEW, MANY), weights=(None, weights))
    rows, factors = split.enough_rows
    assert np.isin(np.append(np.arange(FEW), FEW + np.flatnonzero(weights > 1)), rows).all()
    assert split.samples.weights[rows] @ factors == pytest.approx(FEW + MANY, rel=0.01)


def test_samples_of_like_size_are_not_thinned():
    assert split_of(*draw(10_000, MANY)).enough_rows is None


def test_a_large_target_is_held_once_and_apart_from_the_users_array():
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(100, 50)), rng.normal(size=(100_000, 50))
    tracemalloc.start()
    try:
        samples = read_samples(X, rng.normal(size=100), Z)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 1.2 * Z.nbytes
    assert np.array_equal(samples.target.native, Z)
    assert not np.shares_memory(samples.target.native, Z)
