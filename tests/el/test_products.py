"""The products of tall matrices against NumPy, at sizes that leave every kind of remainder."""

import numpy as np
import pytest

from tlgee import _core


@pytest.mark.parametrize("rows", [1, 3, 8, 15, 33, 513, 9001])
@pytest.mark.parametrize(("left", "right"), [(1, 1), (2, 7), (5, 3), (13, 12), (21, 1)])
def test_products(rows, left, right):
    rng = np.random.default_rng(0)
    a, b, small = (rng.normal(size=size) for size in [(rows, left), (rows, right), (left, right)])
    np.testing.assert_allclose(_core.cross(a, b), a.T @ b, atol=1e-10)
    np.testing.assert_allclose(_core.multiply(a, small), a @ small, atol=1e-12)
