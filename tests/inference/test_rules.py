"""Each rule can be switched on or off alone, and intervals stay sensible at any inflation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

from helpers import oracle, shifted
from tlgee import OLS, Mean, Quantile, Transfer
from tlgee._rules import Rule
from tlgee.inference.likelihood import LikelihoodInference
from tlgee.inference.reference import Reference

RULES = ["carried column", "row order", "leverage", "unsupported part", "few units", "few events"]


def list_applied_rules(corrections, method):
    """Return the rules that have an effect on a problem that calls for every one of RULES."""
    rng = np.random.default_rng(0)
    source, target = (
        pd.DataFrame({"x": rng.normal(size=800), "level": "old", "group": rng.random(800) < 0.1})
        for _ in range(2)
    )
    target.loc[rng.random(800) < 0.04, "level"] = "new"
    noise = signal.lfilter([1], [1, -0.8], rng.normal(size=800))
    outcomes = pd.DataFrame({"serial": source["x"] + noise, "rare": rng.random(800) < 0.02})
    transfer = Transfer(corrections=corrections)
    transfer.fit(source, outcomes, target, covariates=["x", "level"])
    result = transfer.estimate(Mean(), method, by="group", n_boot=4)
    return {item.rule for items in result.corrections.values() for item in items} - {"range"}


@pytest.mark.parametrize("method", ["drw-mi", "mi"])
@pytest.mark.parametrize("rule", RULES)
def test_a_rule_applies_alone(rule, method):
    assert list_applied_rules([rule], method) == {rule}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_disabled_alone(rule):
    applied = list_applied_rules([other for other in Rule if other != rule], "drw-mi")
    assert applied & set(RULES) == set(RULES) - {rule}


def test_a_rule_prints_as_its_released_string():
    correction = oracle().fit(*shifted(40)).estimate(Mean()).corrections["mean"][0]
    assert correction.rule == str(correction.rule) == "leverage"
    assert "rule='leverage'" in repr(correction)


@pytest.mark.parametrize("df", [1, 4.5, 30, 97, 400, 1e6])
@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-8])
def test_critical_values_are_students(df, alpha):
    assert Reference(df).critical(alpha) == pytest.approx(stats.t.isf(alpha / 2, df) ** 2, rel=1e-7)


@pytest.mark.parametrize("inflation", [1.2, 1.3, 4, 100])
@pytest.mark.parametrize("estimand", [Mean(), OLS(["a"]), Quantile(0.9)], ids=repr)
def test_intervals_are_finite_and_near_walds_at_any_inflation(monkeypatch, estimand, inflation):
    calibrate = LikelihoodInference.calibrations
    monkeypatch.setattr(
        LikelihoodInference,
        "calibrations",
        lambda self, contrasts: [
            replace(item, total=inflation * item.total) for item in calibrate(self, contrasts)
        ],
    )
    result = oracle().fit(*shifted(200, 200)).estimate(estimand)
    bounds = result.conf_int()
    assert_allclose(np.diff(bounds), np.diff(result.conf_int(method="wald")), rtol=0.35)
    for side, step in enumerate([-1e-4, 1e-4]):
        inside, outside = (result.test({0: bounds[0, side] + sign * step}) for sign in (-1, 1))
        assert outside.pvalue < 0.05 < inside.pvalue


def test_the_summary_says_if_an_interval_is_walds():
    clusters = np.arange(400) % 5, 5 + np.arange(300) % 5
    result = oracle().fit(*shifted(), clusters=clusters).estimate(Mean(), "source")
    assert_array_equal(result.conf_int(), result.conf_int(method="wald"))
    assert "intervals by Wald's method" in result.summary()
    assert (
        "intervals by empirical likelihood" in oracle().fit(*shifted()).estimate(Mean()).summary()
    )
