import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlgee.data import assign_folds, read_samples
from tlgee.errors import InputError


def folds_of(n, m, n_folds=5, seed=0, **options):
    samples = read_samples(np.zeros(n), np.ones(n), np.zeros(m), **options)
    return assign_folds(samples, n_folds, np.random.default_rng(seed))


def test_folds_are_balanced_in_each_sample_and_follow_the_seed():
    folds = folds_of(103, 17)
    assert np.ptp(np.bincount(folds[:103])) == np.ptp(np.bincount(folds[103:])) == 1
    assert np.array_equal(folds, folds_of(103, 17))
    assert not np.array_equal(folds, folds_of(103, 17, seed=1))


def test_a_very_long_sample_is_balanced_and_follows_no_period():
    folds = folds_of(100, 2**20 + 3)[100:]
    assert np.ptp(np.bincount(folds)) == 1
    np.testing.assert_allclose(np.bincount(folds[::5]) / len(folds[::5]), 0.2, atol=0.005)


def test_one_fold_is_all_zeros():
    assert not folds_of(10, 5, 1).any()
    assert not folds_of(200, 200, 1, clusters=(np.arange(200), np.arange(200) + 90)).any()


def test_every_fold_has_rows_of_positive_weight():
    folds = folds_of(100, 100, weights=(np.arange(100) < 10, np.arange(100) < 5))
    assert np.bincount(folds[:10]).tolist() == [2] * 5
    assert sorted(folds[100:105]) == [0, 1, 2, 3, 4]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 6), st.integers(0, 100), st.integers(0, 100), st.integers(0, 10**6))
def test_clusters_stay_whole_and_reach_every_fold(n_folds, extra, offset, seed):
    rng, count = np.random.default_rng(seed), n_folds + extra
    source = np.arange(count).repeat(5 + rng.geometric(0.05, count))
    target = (offset % (count + 1) + np.arange(n_folds)).repeat(3 + rng.geometric(0.05, n_folds))
    folds = folds_of(len(source), len(target), n_folds, seed, clusters=(source, target))
    labels = np.concatenate([source, target])
    assert len(set(zip(labels, folds, strict=True))) == len(set(labels))
    assert set(folds[: len(source)]) == set(folds[len(source) :]) == set(range(n_folds))


def test_unequal_clusters_give_near_equal_folds():
    rng = np.random.default_rng(0)
    source, target = rng.geometric(0.01, 20_000), 100 + rng.geometric(0.01, 5_000)
    folds = folds_of(20_000, 5_000, clusters=(source, target))
    for half in (folds[:20_000], folds[20_000:]):
        assert np.ptp(np.bincount(half)) < 0.03 * len(half)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 9, "m": 50, "n_folds": 2}, "X_source has too few rows"),
        ({"n": 12, "m": 50, "n_folds": 7}, "n_folds=6"),
        ({"n": 50, "m": 4, "n_folds": 1}, "X_target has too few rows"),
        ({"n": 50, "m": 9, "weights": (None, np.arange(9) < 4)}, "positive weight"),
        ({"n": 10, "m": 6, "clusters": (range(10), [1, 2] * 3)}, "X_target has too few clusters"),
        ({"n": 50, "m": 50, "n_folds": 2.5}, "whole number"),
    ],
)
def test_too_little_data_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        folds_of(**arguments)
