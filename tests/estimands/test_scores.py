"""Each score kernel against the formula, and its Jacobian against differences."""

import ctypes

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy.special import expit

import tlgee
from helpers import design, nodes, oracle, plain_scores, shifted, true_ratio
from tlgee.estimands.scorer import METHODS, Scorer
from tlgee.inference.blocks import pilot_root
from tlgee.inference.evaluator import Evaluator

TERMS, THETA = ["a", "b"], np.array([0.3, 0.2, -0.1])


def regression(residual, instruments=TERMS):
    def g(X, y, theta):
        return design(X, *instruments) * residual(y, design(X, *TERMS) @ theta)[:, None]

    return g


def curved(X, y, theta):
    return np.column_stack([y - theta[0] ** 3, X["a"] * np.sin(y * theta[1]), y * theta.prod()])


def curved_jacobian(X, y, theta):
    slopes = np.zeros((len(y), 3, 2))
    slopes[:, 0, 0] = -3 * theta[0] ** 2
    slopes[:, 1, 1] = X["a"] * y * np.cos(y * theta[1])
    slopes[:, 2] = np.outer(y, theta[::-1])
    return slopes


# Each is an estimand, its g, a θ and a kind of outcome.
SMOOTH = {
    "mean": (tlgee.Mean(), lambda X, y, t: y - t, [0.7], "normal"),
    "mean of, where": (
        tlgee.Mean(of=lambda X, y: y * X["b"], where=lambda X, y: y > X["a"]),
        lambda X, y, t: (y > X["a"]) * (y * X["b"] - t[0]),
        [0.7],
        "normal",
    ),
    "cdf": (tlgee.Cdf(1), lambda X, y, t: (y <= 1) - t, [0.4], "rounded"),
    "ols": (tlgee.OLS(TERMS), regression(np.subtract), THETA, "normal"),
    "iv": (
        tlgee.IV(TERMS, ["a", "b", "z"]),
        regression(np.subtract, ["a", "b", "z"]),
        THETA,
        "normal",
    ),
    "gaussian": (tlgee.GLM(TERMS, "gaussian"), regression(np.subtract), THETA, "normal"),
    "binomial": (
        tlgee.GLM(TERMS, "binomial"),
        regression(lambda y, index: y - expit(index)),
        THETA,
        "binary",
    ),
    "poisson": (
        tlgee.GLM(TERMS, "poisson"),
        regression(lambda y, index: y - np.exp(index)),
        THETA,
        "count",
    ),
    "gamma": (
        tlgee.GLM(TERMS, "gamma"),
        regression(lambda y, index: y / np.exp(index) - 1),
        THETA,
        "positive",
    ),
    "custom": (tlgee.Moment(curved, [1, 1], jacobian=curved_jacobian), curved, [1, 0.5], "normal"),
}
KERNELS = {
    **SMOOTH,
    "quantiles": (
        tlgee.Quantile([0.3, 0.6]),
        lambda X, y, t: (y[:, None] <= t) - np.array([0.3, 0.6]),
        [1.0, 1.5],
        "rounded",
    ),
    "quantile regression": (
        tlgee.QuantileRegression(TERMS, 0.3),
        regression(lambda y, index: (y <= index) - 0.3),
        THETA,
        "normal",
    ),
}


def system_of(transfer, estimand, method="drw-mi"):
    nuisances = transfer._nuisances
    return estimand.bind(nuisances.samples).systems(Scorer(nuisances, METHODS[method]), pilot_root)[
        0
    ]


@pytest.mark.parametrize("name", KERNELS)
def test_scores_follow_the_formula(name):
    estimand, g, theta, outcome = KERNELS[name]
    data = shifted(2300, 2100, outcome)  # more than one of the core's blocks
    scores = oracle(outcome).fit(*data).scores(estimand, theta)
    assert_allclose(scores, plain_scores(g, theta, data, outcome), atol=1e-10)


def test_variance_scores_are_centred_on_the_estimated_mean():
    data = shifted()
    transfer = oracle().fit(*data)
    mean = transfer.estimate(tlgee.Mean()).params[0]
    expected = plain_scores(lambda X, y, t: (y - mean) ** 2 - t, [2], data)
    assert_allclose(transfer.scores(tlgee.Variance(), 2), expected, atol=1e-10)


def test_a_large_sample_reaches_g_in_blocks_of_the_right_rows():
    data, sizes = shifted(34_000, 300), []

    def g(X, y, theta):
        sizes.append(len(y))
        return y * X["b"] - theta[0]

    estimand = tlgee.Mean(of=lambda X, y: g(X, y, [0]))
    scores = oracle().fit(*data).scores(estimand, 0.2)
    assert max(sizes) <= 34_000
    assert_allclose(scores, plain_scores(g, [0.2], data), atol=1e-9)


def differences(equation, theta, weights, step):
    moves = step * np.eye(len(theta))
    changes = [equation.scores(theta + move) - equation.scores(theta - move) for move in moves]
    return np.column_stack([weights @ change / (2 * step) for change in changes])


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("weighted", [False, True])
def test_jacobian_matches_differences(name, weighted):
    estimand, _, theta, outcome = SMOOTH[name]
    system = system_of(oracle(outcome).fit(*shifted(outcome=outcome)), estimand)
    theta = system.to_working(np.array(theta, dtype=float))
    weights = np.random.default_rng(0).uniform(0.5, 2, 700) if weighted else np.ones(700)
    jacobian = system.equation.jacobian(theta, weights if weighted else np.empty(0))
    assert_allclose(jacobian, differences(system.equation, theta, weights, 1e-5), atol=1e-4)


def test_quantile_regression_jacobian_is_near_the_true_one():
    transfer = oracle(kappa=64).fit(*shifted(20_000, 20_000))
    system = system_of(transfer, tlgee.QuantileRegression(TERMS))
    jacobian = system.equation.jacobian(system.to_working(np.array([1, 1, -0.5])), np.empty(0))
    # The working terms are orthonormal, and the errors' density at their median is 0.399.
    assert_allclose(jacobian / 40_000, 0.399 * np.eye(3), atol=0.025)


def test_a_compiled_g_gets_the_row_and_its_data_pointer():
    numba = pytest.importorskip("numba")
    double, pointer = numba.types.float64, numba.types.CPointer(numba.types.float64)

    @numba.cfunc(numba.types.void(pointer, double, pointer, pointer, numba.types.voidptr))
    def g(x, y, theta, out, data):
        out[0] = y - theta[0] - numba.carray(data, 1, np.float64)[0]
        out[1] = x[1] * (y - theta[1] * x[1])

    def plain(X, y, theta):
        return np.column_stack([y - theta[0] - 0.25, X["b"] * (y - theta[1] * X["b"])])

    offset = ctypes.c_double(0.25)
    compiled = scipy.LowLevelCallable(g.ctypes, ctypes.c_void_p(ctypes.addressof(offset)))
    data, estimand = shifted(), tlgee.Moment(compiled, [0, 0])
    transfer = oracle().fit(*data)
    assert_allclose(
        transfer.scores(estimand, [1, 2]), plain_scores(plain, [1, 2], data), atol=1e-12
    )
    for by in (None, "group"):
        expected = transfer.estimate(tlgee.Moment(plain, [0, 0]), by=by).conf_int()
        assert_allclose(transfer.estimate(estimand, by=by).conf_int(), expected, atol=1e-6)


def test_weights_are_scaled_in_each_sample_and_multiply_the_scores():
    data, rng = shifted(), np.random.default_rng(1)
    weights = rng.uniform(1, 9, 400), rng.uniform(100, 500, 300)
    scaled = np.concatenate([each / each.mean() for each in weights])[:, None]
    transfer = oracle().fit(*data, weights=weights)
    for name in ("mean", "ols", "quantile regression", "custom"):
        estimand, g, theta, _ = KERNELS[name]
        expected = scaled * plain_scores(g, theta, data)
        assert_allclose(transfer.scores(estimand, theta), expected, atol=1e-10)


@pytest.mark.parametrize("name", ["mean", "mean of, where", "quantile regression", "custom"])
def test_repeats_average_each_rows_score(name):
    estimand, _, theta, _ = KERNELS[name]
    transfer = tlgee.Transfer(n_repeats=3, corrections=False).fit(*shifted())
    averaged, nuisances = transfer.scores(estimand, theta), transfer._nuisances
    singles = []
    for split in nuisances.splits:
        alone = nuisances.learning.on_splits([split])
        singles.append(Evaluator(alone).scores([estimand], np.array(theta, float)))
    assert not np.allclose(singles[0], singles[1])
    assert_allclose(averaged, np.mean(singles, axis=0), atol=1e-10)


def test_the_baselines_use_one_nuisance_each():
    data = shifted()
    transfer = oracle().fit(*data)
    expected = {
        "drw": np.average(data.y, weights=true_ratio(data.source)),
        "mi": nodes(data.target).mean(),
        "source": data.y.mean(),
    }
    for method, value in expected.items():
        for estimand in (tlgee.Mean(), tlgee.Moment(lambda X, y, t: y - t, 0)):
            assert transfer.estimate(estimand, method).params[0] == pytest.approx(value)
