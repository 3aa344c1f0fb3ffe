"""Custom moments as users write them."""

import ctypes
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy.special import digamma, expit

import tlgee
from helpers import covers, design, oracle, shifted
from tlgee import ConvergenceError, InputError, Moment


@cache
def fitted(outcome="normal", centre=0.0, scale=1.0, raw_units=False):
    """On arrays. With raw units, the regressors are a year and an income that rises with it."""
    source, y, target = shifted(300, 200, outcome)
    tables = [
        np.column_stack([2000 + 10 * X["a"], 5e4 + 1e4 * X["a"] + 2e3 * X["b"]])
        if raw_units
        else X[["a", "b"]].to_numpy()
        for X in (source, target)
    ]
    return tlgee.Transfer().fit(tables[0], centre + scale * y, tables[1])


def columns(*moments):
    return np.column_stack(moments)


def regression(residual):
    def g(X, y, theta):
        x = columns(np.ones(len(y)), X)
        return x * residual(y, x @ theta)[:, None]

    return g


def assert_agree(result, expected, errors=0.01, width=0.01):
    assert np.abs((result.params - expected.params) / expected.bse).max() < errors
    assert_allclose(np.diff(result.conf_int()), np.diff(expected.conf_int()), rtol=width)


# Each is a g, a careless start, and a good start from y's centre and scale.
SMOOTH = {
    "mean": (lambda X, y, t: y - t[0], 0, lambda c, s: c + s),
    "mean and variance": (
        lambda X, y, t: columns(y - t[0], (y - t[0]) ** 2 - t[1]),
        [0, 1],
        lambda c, s: [c + s, 2 * s**2],
    ),
    "moments in another order": (
        lambda X, y, t: columns((y - t[0]) ** 2 - t[1], y - t[0]),
        [0, 1],
        lambda c, s: [c + s, 2 * s**2],
    ),
    "location and scale": (
        lambda X, y, t: columns(y - t[0], ((y - t[0]) / t[1]) ** 2 - 1),
        [0, 1],
        lambda c, s: [c + s, s],
    ),
    "symmetric": (lambda X, y, t: columns(y - t[0], (y - t[0]) ** 3), 0, lambda c, s: c + s),
}
JUMPING = {
    "median": (lambda X, y, t: (y <= t[0]) - 0.5, 0, lambda c, s: c + s),
    "mean and median": (
        lambda X, y, t: columns(y - t[0], (y <= t[1]) - 0.5),
        [0, 0],
        lambda c, s: [c + s, c + s],
    ),
    "mean that is the median": (
        lambda X, y, t: columns(y - t[0], (y <= t[0]) - 0.5),
        0,
        lambda c, s: c + s,
    ),
    "median and its absolute deviation": (
        lambda X, y, t: columns((y <= t[0]) - 0.5, (abs(y - t[0]) <= t[1]) - 0.5),
        [0, 1],
        lambda c, s: [c + s, s],
    ),
    "expected shortfall": (
        lambda X, y, t: columns((y <= t[0]) - 0.8, t[0] + np.maximum(y - t[0], 0) / 0.2 - t[1]),
        [0, 0],
        lambda c, s: [c + 2 * s, c + 3 * s],
    ),
}


@pytest.mark.parametrize("name", SMOOTH | JUMPING)
@pytest.mark.parametrize(("centre", "scale"), [(5000, 300), (1e9, 1), (0, 1e-8)])
def test_a_careless_start_gives_the_answer_of_a_good_one(name, centre, scale):
    (g, careless, good), transfer = (SMOOTH | JUMPING)[name], fitted("normal", centre, scale)
    result = transfer.estimate(Moment(g, careless))
    expected = transfer.estimate(Moment(g, good(centre, scale)))
    assert_agree(result, expected, *([0.5, 0.2] if name in JUMPING else []))
    assert abs(result.params[0] - (centre + 1.4 * scale)) < 2 * scale


@pytest.mark.parametrize("raw_units", [False, True])
def test_logistic_regression_from_zeros(raw_units):
    transfer = fitted("binary", raw_units=raw_units)
    result = transfer.estimate(Moment(regression(lambda y, index: y - expit(index)), np.zeros(3)))
    assert_agree(result, transfer.estimate(tlgee.GLM([0, 1], "binomial")), 0.2, 0.1)


@pytest.mark.parametrize("raw_units", [False, True])
def test_poisson_regression_from_zeros(raw_units):
    transfer = fitted("count", scale=500, raw_units=raw_units)
    moment = Moment(regression(lambda y, index: y - np.exp(index)), np.zeros(3))
    expected = transfer.estimate(tlgee.GLM([0, 1], "poisson"), "source")
    assert_agree(transfer.estimate(moment, "source"), expected)


@pytest.mark.parametrize(("centre", "raw_units"), [(0, False), (5000, False), (5000, True)])
def test_quantile_regression_from_zeros(centre, raw_units):
    transfer = fitted("normal", centre, raw_units=raw_units)
    result = transfer.estimate(Moment(regression(lambda y, index: (y <= index) - 0.6), np.zeros(3)))
    expected = transfer.estimate(tlgee.QuantileRegression([0, 1], 0.6))
    assert_agree(result, expected, 0.6, 0.3)
    assert_allclose(result.bse, expected.bse, rtol=0.5)


@pytest.mark.parametrize("scale", [1e-4, 5000])
def test_moments_that_are_undefined_outside_a_domain(scale):
    transfer = fitted("positive", scale=scale)
    mean = transfer.estimate(tlgee.Mean(of=lambda X, y: y))
    for g, to_mean in [
        (lambda X, y, t: 1 / t[0] - y, np.reciprocal),
        (lambda X, y, t: np.sqrt(t[0]) - y, np.sqrt),
        (lambda X, y, t: np.log(t[0]) - y / scale, lambda t: scale * np.log(t)),
    ]:
        # Empirical likelihood's interval is the same in any parametrisation.
        ends = to_mean(transfer.estimate(Moment(g, 1)).conf_int())
        assert_allclose(np.sort(ends), mean.conf_int(), rtol=1e-6)

    def gamma(X, y, t):
        return columns(np.log(y / t[1]) - digamma(t[0]), y / t[1] - t[0])

    assert transfer.estimate(Moment(gamma, [1, 1])).params.prod() == pytest.approx(mean.params[0])


def test_a_kink_is_not_a_jump():
    transfer = oracle().fit(*shifted())

    def huber(X, y, theta):
        return np.clip(y - theta[0], -1, 1)

    def slope(X, y, theta):
        return -1.0 * (abs(y - theta[0]) < 1)

    plain = transfer.estimate(Moment(huber, 5000))
    given = transfer.estimate(Moment(huber, 5000, jacobian=slope))
    assert_agree(plain, given, 1e-6, 1e-5)
    assert_allclose(plain.bse, given.bse, rtol=0.02)
    assert covers(plain, 1.4)


@pytest.mark.parametrize("seed", range(12))
def test_a_jump_is_seen_though_few_source_rows_lie_near_it(seed):
    """A narrow difference would make the slope of the second moment 0, or huge."""
    moments = Moment(lambda X, y, theta: np.column_stack([y - theta[0], y <= theta[0]]), [0])
    transfer = oracle(kappa=64).fit(*shifted(25, 200, seed=seed))
    assert 0.02 < abs(transfer.jacobian(moments, 3.0)[1, 0]) < 0.7


def test_a_jacobian_changes_nothing_and_a_wrong_one_is_refused():
    transfer, g = oracle().fit(*shifted()), SMOOTH["mean and variance"][0]

    def jacobian(X, y, t):
        return columns(-(y**0), 0 * y, -2 * (y - t[0]), -(y**0)).reshape(-1, 2, 2)

    given = transfer.estimate(Moment(g, [0, 1], jacobian=jacobian))
    plain = transfer.estimate(Moment(g, [0, 1]))
    assert_agree(given, plain, 1e-6, 1e-5)
    assert_allclose(given.cov_params(), plain.cov_params(), rtol=1e-5)
    for factor in (2, -1):
        wrong = Moment(g, [0, 1], jacobian=lambda X, y, t, k=factor: k * jacobian(X, y, t))
        with pytest.raises(tlgee.TlgeeError, match="jacobian is"):
            transfer.estimate(wrong)


@pytest.mark.parametrize("outcome", ["normal", "rounded", "binary", "zero-heavy"])
@pytest.mark.parametrize("start", [-50, 0, 0.5, 5000])
def test_a_custom_median_is_the_median(outcome, start):
    transfer = oracle(outcome).fit(*shifted(outcome=outcome))
    expected = transfer.estimate(tlgee.Quantile(0.5))
    for g in (lambda X, y, t: (y <= t) - 0.5, lambda X, y, t: 0.5 - (y < t)):
        result = transfer.estimate(Moment(g, start))
        slack = 0.03 * (outcome == "normal")
        assert_allclose(result.params, expected.params, atol=slack)
        assert_allclose(result.conf_int(), expected.conf_int(), atol=slack)


def test_a_system_that_jumps_past_zero_at_a_tie_is_refused():
    with pytest.raises(ConvergenceError, match="tied outcomes"):
        fitted("zero-heavy").estimate(Moment(JUMPING["mean and median"][0], [0, 0]))


def test_results_may_be_pandas_polars_lists_or_booleans():
    data = shifted()
    transfer = oracle().fit(*data)
    expected = transfer.estimate(tlgee.Mean(of=lambda X, y: y * X["a"])).conf_int()
    for wrap in (pd.Series, pd.DataFrame, pl.Series, list):
        moment = Moment(lambda X, y, t, wrap=wrap: wrap(X["a"] * y - t[0]), 0)
        assert_allclose(transfer.estimate(moment).conf_int(), expected, rtol=1e-6)
    share = tlgee.Mean(of=lambda X, y: pd.Series(y <= 1))
    assert_allclose(transfer.estimate(share).conf_int(), transfer.estimate(tlgee.Cdf(1)).conf_int())
    scores = transfer.scores(Moment(lambda X, y, t: y <= t[0], 0), 1)
    assert_allclose(scores, transfer.scores(tlgee.Cdf(1), 0), atol=1e-12)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_g_sees_the_users_own_columns(container):
    source, y, target = shifted()
    transfer = oracle().fit(container(source), y, container(target), covariates=["a", "b"])

    def g(X, y, theta):
        assert isinstance(X, type(container(source[:1])))
        return np.asarray(X["group"] == "east") * (y - theta[0])

    expected = transfer.estimate(tlgee.Mean(), by="group").params[0]
    assert transfer.estimate(Moment(g, 0)).params[0] == pytest.approx(expected)


def test_a_g_that_writes_to_its_arguments_does_no_harm():
    def g(X, y, theta):
        y -= theta[0]
        theta[0] = np.nan
        return y

    transfer = oracle().fit(*shifted())
    assert_agree(transfer.estimate(Moment(g, 0)), transfer.estimate(tlgee.Mean()))


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda a: a.repeat(2, axis=1)[:, ::2], lambda a: a[::-1].copy()[::-1]],
    ids=["by columns", "strided", "reversed"],
)
def test_the_layout_of_a_result_does_not_matter(layout):
    def g(X, y, theta):
        return np.column_stack([y - theta[0], X["a"] * y - theta[1]])

    transfer = oracle().fit(*shifted())
    laid_out = Moment(lambda *arguments: layout(g(*arguments)), [0, 0])
    expected = transfer.scores(Moment(g, [0, 0]), [1, 2])
    np.testing.assert_array_equal(transfer.scores(laid_out, [1, 2]), expected)


@pytest.mark.parametrize("outcome", ["normal", "binary"])
def test_kept_nodes_are_those_that_a_mean_draws_afresh(outcome):
    transfer = tlgee.Transfer(n_repeats=2).fit(*shifted(outcome=outcome))
    kept = transfer.scores(Moment(lambda X, y, theta: np.cos(y) - theta[0], [0]), 0.3)
    assert_allclose(kept, transfer.scores(tlgee.Mean(lambda X, y: np.cos(y)), 0.3), atol=1e-6)


def test_names_and_bounds():
    moment = Moment(lambda X, y, t: y - t[0], 0, names="level", bounds=(None, 1.0))
    result = oracle().fit(*shifted()).estimate(moment)
    assert (result.names, result.params[0], result.conf_int()[0, 1]) == (["level"], 1, 1)


def test_an_error_in_g_reaches_the_caller():
    with pytest.raises(KeyError, match="absent"):
        oracle().fit(*shifted()).estimate(Moment(lambda X, y, t: X["absent"], 0))


@pytest.mark.parametrize(
    ("g", "start", "message"),
    [
        (lambda X, y, t: np.mean(y - t[0]), 0, r"shape \(\)"),
        (lambda X, y, t: [y - t[0], y**2 - t[1]], [0, 0], r"shape \(2, 400\)"),
        (lambda X, y, t: None, 0, "shape"),
        (lambda X, y, t: X["group"], 0, "real numbers"),
        (lambda X, y, t: y - t[0] + 1j, 0, "complex"),
        (lambda X, y, t: np.tile(y - t[0], (1 + (len(y) > 400), 1)).T, 0, "changed the shape"),
        (lambda X, y, t: y - t.sum(), [0, 0], "1 moments for 2 parameters"),
        (lambda X, y, t: np.log(y) - t[0], 0, "moment 0 at source row"),
        (lambda X, y, t: columns(y - t[0], y / t[0] - 1), 0, "moment 1 at source row"),
        (lambda X, y, t: columns(y - t[0], 2 * y - 2 * t[0]), 0, "redundant: moment 1"),
        (lambda X, y, t: columns(y - t[0], 0 * y), 0, "redundant: moment 1"),
        (lambda X, y, t: design(X, "a") * (y - t[0])[:, None], [0, 0], "parameter 1"),
        (lambda X, y, t: design(X, "z", "z") * (y - t.sum())[:, None], [0, 0], "redundant"),
    ],
)
def test_a_bad_g_is_named(g, start, message):
    with pytest.raises(InputError, match=message):
        oracle().fit(*shifted()).estimate(Moment(g, start))


def test_a_g_that_is_nan_only_in_the_target_says_so():
    source, y, target = shifted()
    target.loc[7, "z"] = np.nan
    with pytest.raises(InputError, match="target row 7"):
        oracle().fit(source, y, target).estimate(Moment(lambda X, y, t: y * X["z"] - t[0], 0))


@pytest.mark.parametrize(
    ("g", "start"),
    [
        (lambda X, y, t: y**2 + t[0] ** 2, 1),
        (lambda X, y, t: y**2 + np.exp(t[0]), 0),
        (lambda X, y, t: y**2 / t[0], 1),
        (lambda X, y, t: y <= t[0], 0),
        (lambda X, y, t: columns(y - t[0], y**2 + t[1] ** 2), [0, 1]),
    ],
)
def test_equations_with_no_solution_give_no_number(g, start):
    with pytest.raises(ConvergenceError, match="has a solution"):
        fitted().estimate(Moment(g, start))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"g": "mean"}, "g must be a function"),
        ({"g": scipy.LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_double)(float))}, "compiled g"),
        ({"start": [0, np.nan]}, "start"),
        ({"start": []}, "start"),
        ({"names": ["a", "b"]}, "names has 2"),
        ({"bounds": (1, 0)}, "bounds"),
        ({"jacobian": 3}, "jacobian"),
        ({"jacobian": lambda X, y, t: np.ones((len(y), 2))}, "jacobian returned shape"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fitted().estimate(Moment(**{"g": lambda X, y, t: y - t[0], "start": 0, **arguments}))
