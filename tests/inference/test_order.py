"""Rows that are dependent in their order, and rows that are merely sorted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from helpers import factors, held
from tlgee import OLS, Mean, Quantile, Transfer

ROWS = 1500


def autoregression(rng, persistence=0.85):
    noise = rng.normal(size=ROWS + 200)
    return signal.lfilter([(1 - persistence**2) ** 0.5], [1, -persistence], noise)[200:]


def independent(rng):
    return rng.normal(size=ROWS)


def in_groups(rng):
    return 0.6 * rng.normal(size=ROWS // 30).repeat(30) + 0.8 * independent(rng)


def fitted(rng, x=independent, noise=independent, target=independent, **settings):
    source, time = x(rng), np.arange(ROWS)
    data = np.column_stack([source, time]), source + noise(rng)
    return Transfer(**settings).fit(*data, np.column_stack([target(rng) + 0.3, time]))


@pytest.mark.parametrize(
    ("series", "samples"),
    [
        ({"noise": in_groups}, ["source"]),
        ({"target": autoregression}, ["target"]),
        (dict.fromkeys(["x", "noise", "target"], autoregression), ["source", "target"]),
    ],
)
def test_dependent_rows_are_covered_and_the_summary_says_where(series, samples):
    assert held(lambda rng: fitted(rng, **series).estimate(Mean()), 0.3, 30)[0] >= 26
    summary = fitted(np.random.default_rng(0), **series).estimate(Mean()).summary()
    assert f"long-run variance (in the {' and the '.join(samples)})" in summary
    assert "Clusters" not in summary


@pytest.mark.parametrize("method", ["drw-mi", "drw", "mi", "source"])
@pytest.mark.parametrize("estimand", [Quantile(0.5), OLS([0])], ids=repr)
def test_every_route_notices(method, estimand):
    result = fitted(np.random.default_rng(0), noise=autoregression).estimate(
        estimand, method, n_boot=2
    )
    assert "row order" in factors(result)


def test_long_run_variance_reaches_a_pickle_and_a_sensitivity_analysis():
    transfer = fitted(np.random.default_rng(0), noise=autoregression)
    result = transfer.estimate(Mean())
    assert factors(result)["row order"] > 1.5
    assert_array_equal(pickle.loads(pickle.dumps(result)).conf_int(), result.conf_int())
    assert_array_equal(transfer.sensitivity(Mean(), [0, 0.1]).conf_int()[0], result.conf_int())


def test_the_papers_estimator_takes_rows_as_independent():
    transfer = fitted(np.random.default_rng(0), noise=autoregression, corrections=False)
    assert transfer.estimate(Mean()).bse[0] < 0.05


@pytest.mark.parametrize(
    "keys", ["x", "y", "rounded", "town", "town x", "town y", "age x", "score", "stratum x"]
)
@pytest.mark.parametrize("ascending", [True, False])
def test_sorted_rows_do_not_pay(keys, ascending):
    rng = np.random.default_rng(0)
    effects, tables = rng.normal(size=40), []
    for shift in (0, 0.3):
        x, town, age = (
            rng.normal(shift, 1, ROWS),
            rng.integers(40, size=ROWS),
            rng.integers(18, 80, ROWS),
        )
        y = np.sin(3 * x) + x + effects[town] + (age > 50) + independent(rng)
        table = pd.DataFrame({"x": x, "town": [f"t{k}" for k in town], "age": age, "y": y})
        table = table.assign(
            score=x + 0.3 * independent(rng), stratum=np.round(x + independent(rng))
        )
        tables.append(table.assign(rounded=y.round()))
    source = tables[0].sort_values(keys.split(), ascending=ascending)
    target = tables[1].sort_values(keys.replace("rounded", "x").replace("y", "x").split())
    outcome = source["rounded" if keys == "rounded" else "y"].to_numpy()
    transfer = Transfer().fit(
        source, outcome, target.drop(columns=["y", "rounded"]), covariates=["x", "town", "age"]
    )
    assert "row order" not in factors(transfer.estimate([Mean(), Quantile(0.5), OLS(["x"])]))


def test_independent_rows_keep_their_intervals_exactly():
    for seed in range(5):
        with_rule, without_rule = (
            fitted(np.random.default_rng(seed), corrections=rules).estimate([Mean(), OLS([0])])
            for rules in (["row order", "few units"], ["few units"])
        )
        assert_array_equal(with_rule.conf_int(), without_rule.conf_int())


@pytest.mark.parametrize("keys", [["latitude"], ["year", "town"], ["town", "year", "latitude"]])
def test_a_rough_function_of_the_sort_keys_is_not_dependence(keys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "latitude": rng.random(2 * ROWS),
            "year": rng.integers(60, size=2 * ROWS),
            "town": rng.choice(list("abcdefghijkl"), 2 * ROWS),
        }
    )
    table["x"] = np.sin(150 * table["latitude"]) + np.sin(table["year"]) + (table["town"] < "e")
    source, target = table[:ROWS].sort_values(keys), table[ROWS:].sort_values(keys)
    transfer = Transfer().fit(source, source["x"] + independent(rng), target, covariates=["x"])
    for method in ("drw-mi", "source"):
        assert "row order" not in factors(transfer.estimate(Mean(), method))


def test_rows_sorted_by_an_absent_column_keep_their_width():
    rng = np.random.default_rng(0)
    x, target = independent(rng), independent(rng)
    target = target[np.argsort(target + 0.5 * independent(rng))]
    result = Transfer().fit(x, x + independent(rng), target).estimate(Mean())
    assert "row order" not in factors(result)


@pytest.mark.parametrize("time", ["dates", "days", "site"])
def test_time_columns_and_sort_keys_do_not_hide_dependence(time):
    rng = np.random.default_rng(0)
    column = {
        "dates": pd.Timestamp("2020") + pd.to_timedelta(rng.exponential(size=ROWS).cumsum(), "h"),
        "days": np.arange(ROWS) // 24,
        "site": np.repeat(["west", "east", "north"], ROWS // 3),
    }[time]
    table = pd.DataFrame({"x": independent(rng), time: column})
    transfer = Transfer().fit(table, autoregression(rng), table, covariates=["x"])
    assert 2.4 < factors(transfer.estimate(Mean(), "source"))["row order"] < 5


@pytest.mark.parametrize("strata", [np.arange(ROWS) // 500, np.arange(ROWS) % 3])
def test_dependent_rows_are_covered_under_strata(strata):
    def estimate_mean(rng):
        x, noise, target = (autoregression(rng) for _ in range(3))
        transfer = Transfer().fit(x, x + noise, target + 0.3, strata=(strata, strata))
        return transfer.estimate(Mean())

    assert held(estimate_mean, 0.3, 20)[0] >= 17


def test_the_sample_scope_gives_the_targets_noise_the_sources_design_effect():
    result = fitted(np.random.default_rng(0), noise=autoregression).estimate(Mean(), scope="sample")
    assert result.bse[0] == pytest.approx((2 * 1.85 / 0.15 / ROWS) ** 0.5, rel=0.3)


def test_an_outcome_does_not_depend_on_a_serially_correlated_one():
    rng = np.random.default_rng(0)
    x = independent(rng)
    outcomes = pd.DataFrame({"plain": x + independent(rng), "serial": autoregression(rng)})
    transfer = Transfer().fit(x, outcomes, independent(rng))
    joint = transfer.estimate(Mean())
    assert_array_equal(
        joint.conf_int()[0], transfer.estimate(Mean(), outcome="plain").conf_int()[0]
    )
    assert "row order" in factors(joint, 1)
    assert_allclose(np.diag(joint.cov_params()), joint.bse**2)
    assert joint.test({1: joint.conf_int()[1, 0]}).pvalue == pytest.approx(0.05, abs=1e-4)
