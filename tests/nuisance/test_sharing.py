"""Models apart from their rows, one ratio for several outcomes, and blends of learners."""

import pickle

import numpy as np
import pytest
from scipy import optimize
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from nuisance.known import shifted, true_ratio
from tlgee import ClassifierRatio, Mean, ModelImputer, Network, Sieve, Transfer
from tlgee.data.outcomes import Outcome
from tlgee.estimands.scorer import METHODS, Scorer
from tlgee.estimands.summaries import plain_mean
from tlgee.nuisance.blend import best_shares, least_squares_shares
from tlgee.nuisance.task import Scale, Task


@pytest.mark.parametrize("imputer", [None, ModelImputer([LinearRegression(), Network(8, 1)])])
def test_a_fitted_mean_holds_no_rows(imputer):
    nuisances = Transfer(imputer=imputer).fit(*shifted(10_000))._nuisances
    [law] = nuisances.laws
    assert len(pickle.dumps(law.models.mean.base)) < 8 * 10_000
    pickled = pickle.dumps(law.models.mean)
    assert len(pickled) < 3 * 8 * 10_000  # the residual model adds residuals and their weights
    np.testing.assert_array_equal(pickle.loads(pickled).mean(law.split), law.mean)


def mean_of(nuisances):
    system = plain_mean(Scorer(nuisances, METHODS["drw-mi"]))
    return system.to_user(system.search.start)[0]


def test_one_ratio_serves_another_outcome():
    source, y, target = shifted(500)
    first = Transfer().fit(source, y, target)._nuisances
    second = first.about(Outcome(None, y**2))
    assert second.ratio is first.ratio
    assert mean_of(second) == Transfer().fit(source, y**2, target).estimate(Mean()).params[0]


def test_rows_without_a_label_leave_the_source_wherever_they_stand():
    source, y, target = shifted(4000)
    skipped = np.random.default_rng(1).random(4000) < 0.8 * (source[:, 0] > 0)
    nuisances = (
        Transfer()
        .fit(source, y, target)
        ._nuisances.about(Outcome(None, np.where(skipped, np.nan, y)))
    )
    scorer = Scorer(nuisances, METHODS["drw-mi"])
    assert not scorer.outcome()[:4000][skipped].any()
    assert scorer.using("drw").outcome().sum() / 8000 == pytest.approx(0.6, abs=0.1)
    assert mean_of(nuisances) == pytest.approx(0.6, abs=0.06)


def on_simplex(loss, count):
    total = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    start, options = np.full(count, 1 / count), {"ftol": 1e-13}
    return optimize.minimize(
        loss, start, bounds=[(0, 1)] * count, constraints=total, options=options
    ).x


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_shares_are_those_of_a_general_solver(count):
    rng = np.random.default_rng(count)
    signal, weights = rng.normal(size=500), rng.uniform(0.5, 1.5, 500)
    fits = rng.uniform(-0.5, 1.5, (count, 1)) * signal + rng.normal(0, 0.5, (count, 500))
    expected = on_simplex(lambda s: np.mean(weights * (s @ fits - signal) ** 2), count)
    np.testing.assert_allclose(least_squares_shares(fits, signal, weights), expected, atol=1e-4)
    y = rng.logistic(signal) > 0
    expected = on_simplex(
        lambda s: np.mean(weights * (np.logaddexp(0, s @ fits) - y * (s @ fits))), count
    )
    task = Task(Scale("bernoulli"), y, weights, np.empty(0, np.int64), (-15, 15))
    np.testing.assert_allclose(best_shares(fits, task), expected, atol=2e-3)


def test_a_blend_finds_the_learner_that_suits():
    source, y, target = shifted(2000)
    transfer = Transfer(
        ratio=ClassifierRatio([DummyClassifier(), LogisticRegression(), Sieve(0)]),
        imputer=ModelImputer([DummyRegressor(), LinearRegression(), Sieve("test")]),
    ).fit(source, y + source[:, 1] ** 2, target)
    assert np.mean(np.abs(transfer.ratio_ - true_ratio(source))) < 0.12
    errors = transfer._nuisances.laws[0].mean[2000:] - target[:, 0] - target[:, 1] ** 2
    assert np.abs(errors).mean() < 0.15
