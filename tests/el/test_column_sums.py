"""The sums that inference judges each parameter's rows by."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tlgee import _core


def columns(rows, scale=1.0):
    values = np.random.default_rng(rows).standard_t(3, (rows, 3))
    return np.asfortranarray(scale * np.column_stack([values[:, :2], np.cumsum(values[:, 2])]))


@pytest.mark.parametrize("rows", [1, 7, 1024, 70_001])
@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
def test_power_sums(rows, scale):
    values = columns(rows, scale)
    largest = np.abs(values).max(axis=0)
    above, below = np.maximum(values / largest, 0), np.maximum(-values / largest, 0)
    sums = [each.sum(axis=0) for each in (above, below, above**2, below**2, (above + below) ** 4)]
    assert_allclose(_core.power_sums(values), [largest, *sums], rtol=1e-12)


def compute_detrended_variance(values):
    positions = np.arange(len(values))
    residuals = values - np.polyval(np.polyfit(positions, values, 1), positions)
    return np.square(residuals).sum() / (len(values) - 2)


@pytest.mark.parametrize("row_count", [83, 670, 5000])
@pytest.mark.parametrize("column", [0, 2])
def test_variance_ratios_match_numpy(row_count, column):
    series = columns(row_count)[:, column]
    ratios = _core.compute_variance_ratios(series, 10)
    segments = series[: row_count // 10 * 10].reshape(10, -1)
    assert ratios.shape == (int(np.log2(row_count // 40)), 10)
    for level, index in np.ndindex(ratios.shape):
        length, segment = 2 ** (level + 1), segments[index]
        sums = segment[: len(segment) // length * length].reshape(-1, length).sum(axis=1)
        expected = compute_detrended_variance(sums) / compute_detrended_variance(segment) / length
        assert ratios[level, index] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("row_count", "batch_length"), [(9, 2), (101, 1), (5000, 17)])
@pytest.mark.parametrize("column", [0, 2])
def test_long_run_variance_matches_numpy(row_count, batch_length, column):
    series = columns(row_count)[:, column]
    series -= series.mean()
    count = row_count // batch_length
    sums = np.bincount(np.arange(row_count) * count // row_count, series)
    products = np.correlate(sums, sums, "full")[count - 1 :]
    max_lag = 0
    for lag in range(1, count, 2):
        if 2 * lag + 1 > count / 4 or products[lag - 1] + products[lag] <= 0:
            break
        max_lag = lag
    expected = products[0] + 2 * products[1 : max_lag + 1].sum(), (2 * max_lag + 1) / count
    assert_allclose(_core.estimate_long_run_variance(series, batch_length, 0.25), expected)


def test_columns_of_zeros():
    assert not _core.power_sums(np.zeros((5, 1)))[1:].any()
    assert np.all(_core.compute_variance_ratios(np.zeros(80), 10) == 1)
    assert _core.compute_variance_ratios(np.zeros(0), 10).shape == (0, 10)
    assert _core.estimate_long_run_variance(np.zeros(80), 4, 0.25)[0] == 0
