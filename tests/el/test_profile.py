"""The profile's quick searches against a plain likelihood that SciPy minimises."""

import numpy as np
import pytest
from scipy.special import expit

from helpers import oracle, plain_profile, plain_statistic, shifted
from tlgee import QuantileRegression, _core

NO_CLUSTERS = np.empty(0, np.int64)
RESIDUALS = {
    "gaussian": lambda y, mass, index: y - mass * index,
    "binomial": lambda y, mass, index: y - mass * expit(index),
    "poisson": lambda y, mass, index: y - mass * np.exp(index),
    "gamma": lambda y, mass, index: y * np.exp(-index) - mass,
}


def regression(family, rows, terms, extra_instruments, clustered):
    """Return a profile and its plain scores. As in a transfer, the first rows have no mass."""
    rng = np.random.default_rng(0)
    z = np.column_stack([np.ones(rows), rng.normal(size=(rows, terms + extra_instruments - 1))])
    x, mass = z[:, :terms], np.arange(rows) >= rows // 3
    y = np.where(mass, rng.uniform(0.1, 0.9, rows), rng.normal(0, 0.3, rows))
    clusters = rng.permutation(rows) // 3 if clustered else np.arange(rows)

    def scores(theta):
        own = z * RESIDUALS[family](y, mass, x @ theta)[:, None]
        return np.column_stack([np.bincount(clusters, column) for column in own.T])

    equation = _core.MeanEquation(family, y, mass, x, z if extra_instruments else np.empty((0, 0)))
    problem = _core.Problem(equation, clusters if clustered else NO_CLUSTERS, clusters.max() + 1)
    return _core.Profile(problem, np.zeros(terms)), scores


@pytest.mark.parametrize(
    "case",
    [
        ("gaussian", 2311, 13, 0, False),  # more ends than one batch holds
        ("gaussian", 2311, 2, 3, False),
        ("gaussian", 2311, 1, 0, True),
        ("binomial", 4500, 3, 0, True),
        ("poisson", 701, 4, 1, False),
        ("gamma", 701, 3, 0, False),
        ("poisson", 45, 3, 0, False),  # too far from quadratic for chords
    ],
    ids=str,
)
def test_each_end_has_the_critical_statistic(case):
    profile, scores = regression(*case)
    errors = np.linalg.norm(profile.axes, axis=1)
    normals, count = profile.axes.T / errors, len(errors)
    directions, critical = np.hstack([-normals, normals]), np.linspace(2, 6, 2 * count)
    reach = profile.distances_to(directions, critical)
    assert profile.minimum == pytest.approx(plain_statistic(scores(profile.estimate)), abs=1e-4)
    for k in {0, count, 2 * count - 1}:
        start = profile.estimate + profile.axes @ directions[:, k] * reach[k]
        statistic = plain_profile(scores, start, [k % count])[0] - profile.minimum
        assert statistic == pytest.approx(critical[k], abs=1e-4)
        assert profile.distances_to(directions[:, [k]], critical[[k]]) == pytest.approx(
            reach[k], 1e-6
        )


def test_many_scores_that_jump_have_the_plain_statistic():
    transfer = oracle().fit(*shifted(3000, 3000))
    estimand = QuantileRegression("a * b * z + group")
    result = transfer.estimate(estimand)
    theta = result.params + 0.5 * result.bse
    expected = plain_statistic(transfer.scores(estimand, theta))
    assert result.test(theta).statistic == pytest.approx(expected, abs=2e-3)
