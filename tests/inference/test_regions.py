"""The support measure's row passes agree with plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlgee import InputError, Mean, Quantile, Transfer, _core
from tlgee.inference import regions
from tlgee.inference.overlap import compute_unrepresented_share

RNG = np.random.default_rng(0)
SOURCE = np.sort(RNG.choice(300, 100, replace=False))
TARGET = np.sort(300 + RNG.choice(300, 200, replace=False))
SHARES = RNG.dirichlet(np.ones(200))


def test_compare_ranges_matches_numpy():
    rng = np.random.default_rng(1)
    values = np.asfortranarray(rng.normal(size=(600, 4)))
    values[300:] *= 2
    values[rng.random(values.shape) < 0.1] = np.nan
    source = values[SOURCE]
    target = values[TARGET]
    low, high = np.nanmin(source, axis=0), np.nanmax(source, axis=0)
    missing = [np.isnan(source).mean(axis=0), SHARES @ np.isnan(target)]
    expected = [low, high, SHARES @ (target < low), SHARES @ (target > high), *missing]
    assert_allclose(_core.compare_ranges(values, SOURCE, TARGET, SHARES), expected)


@pytest.mark.parametrize("level_count", [0, 50])
def test_count_levels_matches_numpy(level_count):
    column = np.random.default_rng(1).integers(-1, 50, 600).astype(float)
    codes = (column + 1 if level_count else column >= 0).astype(int)
    column[column < 0] = np.nan
    counts, shares = _core.count_levels(column, level_count, SOURCE, TARGET, SHARES)
    size = max(level_count, 1) + 1
    assert_array_equal(counts, np.bincount(codes[SOURCE], minlength=size))
    assert_allclose(shares, np.bincount(codes[TARGET], SHARES, size))


def test_row_passes_reject_indices_out_of_range():
    with pytest.raises(InputError, match="row index"):
        _core.compare_ranges(np.zeros((10, 1)), SOURCE, TARGET, SHARES)
    with pytest.raises(InputError, match="level"):
        _core.count_levels(np.full(600, 5.0), 5, SOURCE, TARGET, SHARES)


@pytest.mark.parametrize("shift", [0, 2, 10])
def test_unrepresented_share_matches_its_definition_with_ties(shift):
    rng = np.random.default_rng(1)
    source = np.sort(rng.normal(size=150).round(1))[::-1]
    target = rng.normal(shift, size=200).round(1)
    limit = np.hypot(1 / 150, regions.MAX_ROW_SHARE)
    expected = max(SHARES[target > value].sum() - k * limit for k, value in enumerate(source))
    assert compute_unrepresented_share(source, target, SHARES) == pytest.approx(expected)


def test_support_is_measured_once_per_fit(monkeypatch):
    calls = []
    compare_ranges = _core.compare_ranges
    monkeypatch.setattr(_core, "compare_ranges", lambda *a: calls.append(a) or compare_ranges(*a))
    source, y, target = np.random.default_rng(1).normal(size=(3, 300))
    Transfer().fit(source, y, target).estimate([Mean(), Quantile(0.5)])
    assert len(calls) == 1


def test_column_that_only_the_source_lacks_is_outside():
    source, target = np.random.default_rng(1).normal(size=(2, 300, 2))
    source[:, 1] = np.nan
    transfer = Transfer(overlap="extrapolate").fit(source, source[:, 0] ** 2, target)
    assert transfer.diagnostics().overlap.outside[1] == pytest.approx(1)
    assert 1 in transfer.diagnostics().overlap.failures
