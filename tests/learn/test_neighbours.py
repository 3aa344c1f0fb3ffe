"""The neighbour search against all the distances, and against SciPy's tree."""

import pickle

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from tlgee import _core


def points(rows, columns, seed, decimals=6):
    return np.random.default_rng(seed).normal(size=(rows, columns)).round(decimals).astype("f4")


@pytest.mark.parametrize(("rows", "count"), [(1, 1), (70, 70), (129, 1), (3001, 16), (3001, 300)])
@pytest.mark.parametrize(("columns", "decimals"), [(1, 6), (2, 0), (5, 6), (40, 6)])
def test_finds_the_nearest(rows, count, columns, decimals):
    known, queries = points(rows, columns, 0, decimals), 2 * points(150, columns, 1, decimals)
    distances, found = _core.NeighbourTree(known).query(queries, count)
    every = cdist(queries, known)
    np.testing.assert_allclose(distances, np.take_along_axis(every, found, 1), 1e-5, 1e-6)
    np.testing.assert_allclose(np.sort(distances), np.sort(every)[:, :count], 1e-5, 1e-6)
    np.testing.assert_array_equal(distances[:, -1], distances.max(axis=1))
    assert np.all(np.diff(np.sort(found)) > 0)


def test_a_pickled_tree_finds_scipys_rows():
    known, queries = points(5000, 3, 0), points(200, 3, 1)
    found = pickle.loads(pickle.dumps(_core.NeighbourTree(known))).query(queries, 10)[1]
    np.testing.assert_array_equal(np.sort(found), np.sort(KDTree(known).query(queries, 10)[1]))


def test_equal_points_are_all_at_one_distance():
    distances, found = _core.NeighbourTree(np.ones((1000, 2), "f4")).query(np.zeros((1, 2)), 200)
    np.testing.assert_allclose(distances, np.sqrt(2))
    assert len(np.unique(found)) == 200
