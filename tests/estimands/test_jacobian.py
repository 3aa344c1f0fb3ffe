import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tlgee
from tlgee import GLM, IV, OLS, Mean, Moment, Quantile


@pytest.fixture(scope="module")
def transfer():
    source, y, target = tlgee.designs.linear(2000, 1500).draw(0)
    return tlgee.Transfer().fit(source, 1 / (1 + np.exp(-y)), target)


@pytest.mark.parametrize(
    ("estimand", "theta"),
    [
        (OLS([0, 1]), [0.5, 0.1, 0.2]),
        (IV([0], [0, 1]), [0.5, 0.1]),
        *[(GLM([0], family), [-0.5, 0.2]) for family in ("binomial", "poisson", "gamma")],
        ([Mean(), Moment(lambda X, y, theta: np.sin(y * theta[0]), [1])], [0.4, 0.7]),
    ],
)
def test_it_is_the_slope_of_the_mean_score(transfer, estimand, theta):
    slopes = [
        (transfer.scores(estimand, theta + move) - transfer.scores(estimand, theta - move)).mean(0)
        for move in 1e-5 * np.eye(len(theta))
    ]
    assert_allclose(transfer.jacobian(estimand, theta), np.transpose(slopes) / 2e-5, atol=1e-5)


def test_a_quantiles_is_the_targets_density():
    design = tlgee.designs.linear(20_000, 20_000)
    transfer = tlgee.Transfer().fit(*design.draw(0))
    density = 0.04 / np.ptp(design.quantile([0.48, 0.52]))
    assert_allclose(transfer.jacobian(Quantile(0.5), design.quantile(0.5)), [[density]], rtol=0.15)


def test_a_changed_estimand_is_not_answered_from_memory(transfer):
    terms = [0]
    estimand = OLS(terms)
    before = transfer.scores(estimand, [0, 1])
    terms[0] = 1
    after = transfer.scores(estimand, [0, 1])
    assert not np.allclose(before, after)
    assert_allclose(after, pickle.loads(pickle.dumps(transfer)).scores(OLS([1]), [0, 1]))
