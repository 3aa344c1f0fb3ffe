"""Users' functions and objects: what they may do, and what later changes to them cannot."""

import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge

import tlgee
from helpers import nodes, oracle, shifted, true_ratio
from tlgee import OLS, InputError, Mean, Moment, Quantile, Transfer, Variance

DATA = shifted()

ACROSS_ROWS = {
    "median of y": lambda X, y: y < 0.6 * np.median(y),
    "mean of x": lambda X, y: X["a"] > X["a"].mean(),
    "extreme": lambda X, y: X["a"] == X["a"].max(),
    "high quantile": lambda X, y: X["b"] > X["b"].quantile(0.98),
    "rank": lambda X, y: X["b"].rank(pct=True) > 0.5,
    "group mean": lambda X, y: y > pd.Series(y).groupby(X["group"]).transform("mean"),
    "lag": lambda X, y: X["a"] > X["a"].shift(),
    "position": lambda X, y: np.arange(len(y)) < 100,
    "random": lambda X, y: np.random.default_rng().random(len(y)) < 0.5,
}


@pytest.mark.parametrize("function", ACROSS_ROWS.values(), ids=ACROSS_ROWS)
def test_a_function_that_looks_across_rows_is_refused(function):
    transfer = oracle().fit(*DATA)
    # The moment's use of it vanishes at the start.
    moment = Moment(lambda X, y, theta: y - theta[0] * (1 + function(X, y)), 0)
    for estimand in (Mean(of=function), Mean(where=function), moment):
        with pytest.raises(InputError, match="that row alone"):
            transfer.estimate(estimand)


def test_so_is_a_tilt_that_does():
    with pytest.raises(InputError, match="that row alone"):
        oracle().fit(*DATA).sensitivity(Mean(), [0.1], s=lambda y: y / y.std())


def test_a_models_rounding_is_not_taken_for_it():
    def of(X, y):
        return y * (1 + 1e-7 * np.sin(len(y)))

    assert oracle().fit(*DATA).estimate(Mean(of=of)).params[0] == pytest.approx(1.4, abs=0.3)


@pytest.mark.parametrize("kappa", [None, 50])
def test_a_polynomial_in_y_has_the_built_in_answer(kappa):
    transfer = Transfer(kappa=kappa, n_repeats=2).fit(*shifted(outcome="positive"))
    expected = transfer.estimate([Mean(), Variance()])
    assert_allclose(transfer.estimate(Mean(of=lambda X, y: y)).conf_int(), expected.conf_int()[:1])

    def g(X, y, t):
        return np.column_stack([y - t[0], (y - t[0]) ** 2 - t[1], np.tanh(y - t[2])])

    assert_allclose(transfer.estimate(Moment(g, [0, 1, 0])).params[:2], expected.params, rtol=0.01)
    scores = transfer.scores(Moment(lambda X, y, t: y - t[0], 0), 1.5)
    assert_allclose(scores, transfer.scores(Mean(), 1.5), atol=1e-10)


def test_a_narrow_band_is_not_taken_for_a_polynomial():
    transfer = oracle().fit(*DATA)
    band = Mean(of=lambda X, y: y + 9 * ((y > 1.05) & (y <= 1.1)))
    low, high, mean = transfer.estimate([tlgee.Cdf([1.05, 1.1]), Mean()]).params
    assert transfer.estimate(band).params[0] == pytest.approx(mean + 9 * (high - low))


LATER = {
    "interval": lambda result: result.conf_int(0.2),
    "test": lambda result: result.test(1),
    "contrast": lambda result: result.contrast([2]).conf_int(),
    "pickle": cloudpickle.dumps,
}


@pytest.mark.parametrize("use", LATER.values(), ids=LATER)
@pytest.mark.parametrize("method", ["drw-mi", "drw"])
def test_a_result_notices_that_its_function_has_changed(use, method):
    factor = 1
    moment = Moment(lambda X, y, theta: y - factor * theta[0], 0)
    result = oracle().fit(*DATA).estimate(moment, method, n_boot=5)
    factor = 2
    with pytest.raises(InputError, match="g no longer gives"):
        use(result)
    factor = 1
    assert np.isfinite(result.conf_int()).all()


SETTINGS = {"cut": 1.0}


def above_cut(X, y):
    return y > SETTINGS["cut"]


def test_a_pickled_result_notices_too(monkeypatch):
    estimand = Mean(of=above_cut)
    saved = cloudpickle.dumps(Transfer().fit(*DATA).estimate(estimand))
    assert pickle.loads(saved).params[0] == pytest.approx(0.6, abs=0.1)
    monkeypatch.setitem(SETTINGS, "cut", 2.0)
    with pytest.raises(InputError, match="of no longer gives"):
        pickle.loads(saved)


def test_a_result_keeps_its_estimands_as_they_were():
    levels, terms = [0.3], ["a"]
    estimands, transfer = [Quantile(levels), OLS(terms)], Transfer().fit(*DATA)
    expected = transfer.estimate(estimands).conf_int()
    result = transfer.estimate(estimands)
    levels[0], terms[0] = 0.8, "b"
    assert_array_equal(pickle.loads(pickle.dumps(result)).conf_int(), expected)


def test_a_fit_keeps_its_learners_and_settings_as_they_were():
    def make():
        ratio = tlgee.ClassifierRatio(LogisticRegression())
        return Transfer(ratio=ratio, imputer=tlgee.ModelImputer(Ridge())).fit(*DATA)

    def answers(transfer):
        retargeted = transfer.retarget(DATA.target[:200]).estimate(Mean()).params
        return [*retargeted, *transfer.estimate(Mean(), "drw", n_boot=3).bse]

    expected, transfer = answers(make()), make()
    transfer.ratio.classifier.set_params(C=1e-4), transfer.imputer.model.set_params(alpha=1e4)
    transfer.kappa, transfer.overlap, transfer.corrections = 1, "extrapolate", False
    assert answers(transfer) == expected
    with pytest.raises(tlgee.OverlapError):
        transfer.retarget(DATA.target.assign(a=50.0))


def test_so_it_does_a_built_in_learner():
    imputer = tlgee.DensityRatioImputer(tlgee.Sieve(3))
    expected = Transfer(imputer=imputer).fit(*DATA).estimate(Mean()).params
    transfer = Transfer(imputer=imputer).fit(*DATA)
    imputer.learner.set_params(size=0)
    assert_array_equal(transfer.estimate(Mean()).params, expected)


def test_known_nuisances_that_change_after_the_fit_are_noticed():
    factor = 1
    ratio = tlgee.KnownRatio(lambda X: true_ratio(X) ** factor)
    imputer = tlgee.SamplerImputer(lambda X, size, rng: factor * nodes(X, size=size))
    transfer = Transfer(ratio=ratio, imputer=imputer).fit(*DATA)
    expected = transfer.estimate(Mean(), "drw", n_boot=3).bse
    factor = 2
    assert_array_equal(transfer.estimate(Mean(), "drw", n_boot=3).bse, expected)
    with pytest.raises(InputError, match="SamplerImputer's function no longer gives"):
        transfer.estimate(Mean())
    with pytest.raises(InputError, match="KnownRatio's function no longer gives"):
        transfer.retarget(DATA.target)


def test_a_function_that_writes_to_its_table_changes_nothing():
    def where(X, y):
        chosen = X["a"] > 0
        X.loc[:, "a"] *= -1
        X.iloc[0, 1], y[:] = 99.0, 0
        return chosen

    transfer, clean = oracle().fit(*DATA), Mean(lambda X, y: y * X["a"], lambda X, y: X["a"] > 0)
    expected = transfer.estimate(clean).conf_int()
    assert_array_equal(transfer.estimate(Mean(clean.of, where)).conf_int(), expected)
    assert_array_equal(
        transfer.estimate(Mean(where=where)).params,
        transfer.estimate(Mean(where=clean.where)).params,
    )
    assert_array_equal(transfer.estimate(clean).conf_int(), expected)
