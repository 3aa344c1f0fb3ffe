"""How covariates are encoded for the learners."""

import pickle

import numpy as np
import pytest

from learn.frames import frame_of, plan
from tlgee import _core


def normal(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns))


def test_numbers_are_standardised():
    x = np.random.default_rng(0).uniform(3, 50, (2000, 2))
    np.testing.assert_allclose(frame_of(x).dense(), (x - x.mean(0)) / x.std(0), atol=0.08)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e200)])
def test_the_unit_and_origin_do_not_matter(shift, scale):
    x = normal(500, 2)
    np.testing.assert_allclose(frame_of(x * scale + shift).dense(), frame_of(x).dense(), atol=1e-4)


def test_far_values_are_tamed_and_keep_their_order():
    far = np.array([[-1e300], [-1e6], [-50], [0], [50], [1e6], [1e300]])
    encoded = _core.BinnedFeatures(far, plan(normal(500, 1))).dense()[:, 0]
    assert np.all(np.diff(encoded) > 0)
    assert np.abs(encoded[1:-1]).max() < 30
    assert np.isfinite(encoded).all()


def test_missing_values_get_an_indicator():
    x = normal(200, 1)
    x[::4] = np.nan
    dense, missing = frame_of(x).dense(), np.isnan(x[:, 0])
    assert dense.shape == (200, 2)
    np.testing.assert_array_equal(dense[:, 1] > 0, missing)
    np.testing.assert_allclose(dense[missing, 0], np.median(dense[~missing, 0]), atol=0.05)


def test_columns_without_information_are_dropped():
    x = np.column_stack([np.full(50, 3.0), np.full(50, np.nan), np.zeros(50)])
    frame = frame_of(x, [0, 0, 1])
    assert frame.width == 0
    np.testing.assert_array_equal(frame.dense(), np.zeros((50, 1)))


def test_a_rare_value_keeps_its_column():
    x = np.zeros((50_000, 1))
    x[[7, 30_001]] = 1
    dense = frame_of(x).dense()[:, 0]
    np.testing.assert_array_equal(np.flatnonzero(dense > dense.min()), [7, 30_001])


def test_levels_become_indicators_by_frequency_and_rare_or_new_ones_are_pooled():
    codes = np.repeat([0, 1, 2, np.nan], [10, 30, 1, 20])[:, None]
    dense = _core.BinnedFeatures(np.array([[1], [np.nan], [0], [2], [3]]), plan(codes, [3])).dense()
    np.testing.assert_array_equal(dense, np.eye(5, 3))


def test_take_join_and_pickled_encodings():
    x, rows = normal(300, 3), np.array([5, 5, 299, 0])
    x[:, 2] = np.arange(300) % 4
    frame = frame_of(x, [0, 0, 4])
    dense = frame.dense()
    np.testing.assert_array_equal(frame.take(rows).dense(), dense[rows])
    np.testing.assert_array_equal(frame.join(frame).dense(), np.hstack([dense, dense]))
    encodings = pickle.loads(pickle.dumps(plan(x, [0, 0, 4])))
    np.testing.assert_array_equal(_core.BinnedFeatures(x[rows], encodings).dense(), dense[rows])
