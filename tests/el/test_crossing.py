"""The signed root of one equation against a plain likelihood."""

import numpy as np
import pytest

from helpers import plain_statistic
from tlgee import _core


@pytest.mark.parametrize("errors", [-3, -1e-3, 1e-3, 0.5])
def test_the_signed_root_rises_through_the_estimate(errors):
    y, ones = np.random.default_rng(0).exponential(size=900), np.ones((900, 1))
    equation = _core.MeanEquation("gaussian", y, ones[:, 0], ones, np.empty((0, 0)))
    problem = _core.Problem(equation, np.empty(0, np.int64), 0)
    t = y.mean() + errors * y.std() / 30
    expected = np.sign(errors) * np.sqrt(plain_statistic((y - t)[:, None]))
    roots = _core.Crossing(problem, 0.0, 0.1, np.empty(0)).roots_around(t)
    assert roots == pytest.approx((expected, expected), abs=1e-6)
