"""Regressions on skewed and steep terms, and searches that have no root to find."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import tlgee
from helpers import held, shifted
from tlgee import GLM, OLS, ConvergenceError, Moment, QuantileRegression, Transfer


def line(X, y, theta):
    residual = y - theta[0] - theta[1] * X[:, 0]
    return np.column_stack([residual, residual * X[:, 0]])


@pytest.mark.parametrize(
    ("imputer", "estimand", "slope"),
    [
        (None, OLS([0]), 2),
        (None, OLS([0]), -2),
        (None, Moment(line, [0, 0]), 2),
        (tlgee.ModelImputer(LinearRegression()), OLS([0]), 2),
    ],
)
def test_a_line_in_a_skewed_term_is_covered_narrowly(imputer, estimand, slope):
    def ask(rng):
        x, target = rng.lognormal(0, 1.3, (2, 800))
        y = slope * x + rng.normal(size=800)
        return Transfer(imputer=imputer).fit(x, y, 1.1 * target).estimate(estimand)

    count, width = held(ask, slope, 30)
    assert count >= 26
    assert width < 0.3


@pytest.mark.parametrize("imputer", [None, tlgee.ModelImputer(LinearRegression())], ids=repr)
def test_the_imputed_mean_follows_a_long_tail_only_if_the_outcome_does(imputer):
    rng = np.random.default_rng(0)
    x, target = rng.lognormal(0, 1.5, (2, 2000))
    target[0] = 2 * x.max()

    def imputed(y):
        scores = Transfer(imputer=imputer).fit(x, y, target).scores(tlgee.Mean(), 0)
        return scores[2000, 0] / 2

    assert imputed(x + rng.normal(size=2000)) == pytest.approx(target[0], rel=0.05)
    assert imputed(np.minimum(x + rng.normal(size=2000), 10)) <= 10


def test_poisson_slope_in_a_skewed_term_is_covered():
    def estimate_slope(rng):
        x, target = rng.lognormal([[0], [0.15]], 0.6, (2, 1000))
        y = rng.poisson(np.exp(0.2 + 0.4 * x))
        return Transfer().fit(x, y, target).estimate(GLM([0], "poisson"))

    count, width = held(estimate_slope, 0.4, 40)
    assert count >= 36
    assert width < 0.25


@pytest.mark.parametrize("imputer", [None, tlgee.ModelImputer(LinearRegression())], ids=repr)
def test_outlying_target_value_without_a_trend_changes_little(imputer):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(2, 1500, 3))
    y = source[:, 0] * source[:, 1] * np.abs(source[:, 2]) + rng.normal(size=1500)
    clean = Transfer(imputer=imputer).fit(source, y, target).estimate(tlgee.Mean())
    target[0] = 1e5
    result = Transfer(imputer=imputer).fit(source, y, target).estimate(tlgee.Mean())
    assert abs(result.params[0] - clean.params[0]) < clean.bse[0]
    assert result.bse[0] < 1.5 * clean.bse[0]


def test_far_target_row_along_a_steep_covariate_widens_the_interval():
    rng = np.random.default_rng(0)
    source, target = rng.uniform(0, 2, (2, 1000))
    target[0] = 3.5
    transfer = Transfer().fit(source, rng.normal(source**4, 0.3), target)
    result = transfer.estimate(tlgee.Mean(), scope="sample")
    assert "far out in" in result.summary()
    assert result.bse[0] > 1.2 * 0.3 * (2 / 1000) ** 0.5


@pytest.mark.parametrize("slope", [10, -16])
def test_a_steep_logit_is_answered_with_room_on_both_sides(slope):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, target = rng.normal(size=(2, 1500))
        transfer = Transfer().fit(x, rng.random(1500) < expit(slope * x), target + 0.2)
        result = transfer.estimate(GLM([0], "binomial"))
        nearer, further = np.sort(result.conf_int()[1] / result.params[1])
        assert 0.6 < nearer < 0.95 < 1.05 < further < 3


@pytest.mark.parametrize("level", [0.03, 0.97])
def test_a_tail_quantile_regression_converges_where_the_spread_grows(level):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, target = rng.lognormal(0, 0.7, (2, 700))
        transfer = Transfer().fit(x, x**2 * rng.lognormal(0, 0.3, 700), target)
        estimand = QuantileRegression([0], level)
        scores = transfer.scores(estimand, transfer.estimate(estimand).params)
        assert np.abs(scores.sum(axis=0) / np.linalg.norm(scores, axis=0)).max() < 1


@pytest.mark.parametrize(
    ("g", "start"),
    [
        (lambda X, y, t: y - 1 - np.exp(-t[0]), 0),
        (lambda X, y, t: np.column_stack([X["a"] * y - t[0], y - 1 - expit(t[1])]), [0, 0]),
        (lambda X, y, t: y * (2 + np.sin(t[0])) / (t[0] - 3), 0),
    ],
    ids=["asymptote", "asymptote in a system", "pole"],
)
def test_a_sum_that_never_reaches_zero_has_no_root(g, start):
    source, _, target = shifted()
    y = np.resize([0.5, 1.5 - 1e-9], 400)[np.random.default_rng(0).permutation(400)]
    with pytest.raises(ConvergenceError):
        Transfer().fit(source, y, target).estimate(Moment(g, start), "source")


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 0.01), (-1e6, 1e-4), (0, 1e-9)])
def test_a_custom_quantiles_error_moves_with_the_units(origin, unit):
    source, y, target = shifted(1000, 1000)
    moment = Moment(lambda X, y, theta: (y <= theta[0]) - 0.3, 0)
    plain, moved = (
        Transfer().fit(source, each, target).estimate(moment) for each in (y, origin + unit * y)
    )
    assert moved.bse[0] / unit == pytest.approx(plain.bse[0], rel=0.1)
