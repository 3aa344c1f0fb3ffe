"""Shifts that follow the same fine structure as the outcome."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from helpers import factors, shifted
from tlgee import OLS, ClassifierRatio, Mean, ModelImputer, Quantile, Transfer

POOL = 100_000


def by_day(rng):
    month, day = rng.integers(0, [[12], [28]], (2, POOL))
    return {"month": month, "day": day}, rng.normal(size=(12, 28))[month, day]


def by_shop(rng):
    shop = rng.integers(0, 1200, POOL)
    return {"shop": pd.Categorical(shop)}, rng.normal(size=1200)[shop]


def by_place(rng):
    east, north = rng.random((2, POOL))
    return {"east": east, "north": north}, 1.3 * np.sin(19 * east + 9 * np.sin(11 * north))


def by_many_columns(rng):
    values = rng.normal(size=(POOL, 10))
    effect = np.abs(values @ rng.normal(size=(10, 12))) @ rng.normal(size=12)
    return {f"v{j}": values[:, j] for j in range(10)}, (effect - effect.mean()) / effect.std()


def population(structure, tilt=0.9):
    rng = np.random.default_rng(0)
    columns, effect = structure(rng)
    table = pd.DataFrame({**columns, "x": rng.normal(size=POOL), "side": np.arange(POOL) % 2})
    return table, effect + table["x"].to_numpy() + rng.normal(size=POOL), expit(tilt * effect)


def draw(table, y, chance, seed, rows=2000):
    rng = np.random.default_rng(seed)
    source, target = (rng.choice(POOL, rows, p=p / p.sum()) for p in (1 - chance, chance))
    return table.iloc[source], y[source], table.iloc[target]


def shift_of(result, position=0):
    found = result.corrections[result.names[position]]
    return sum(each.shift for each in found if each.rule == "leftover structure")


@pytest.mark.parametrize(
    ("structure", "columns"),
    [
        (by_day, {"month", "day"}),
        (by_shop, {"shop"}),
        (by_place, {"east", "north"}),
        (by_many_columns, {"v0", "v9"}),
    ],
)
def test_the_bias_is_taken_out_and_its_columns_are_named(structure, columns):
    table, y, chance = population(structure)
    truth, errors, shifts, widths, held = np.average(y, weights=chance), [], [], [], 0
    for seed in range(6):
        transfer = Transfer().fit(*draw(table, y, chance, seed))
        result = transfer.estimate(Mean())
        (low, high), shift = result.conf_int()[0], shift_of(result)
        held += low <= truth <= high
        errors.append(result.params[0] - truth)
        shifts.append(shift)
        widths.append(high - low)
    assert held >= 5
    bias = abs(np.mean(errors) - np.mean(shifts))
    assert abs(np.mean(errors)) < 0.6 * bias
    assert np.mean(widths) < 2 * bias  # narrower than merely stretching the plain one
    assert columns <= set(transfer.diagnostics().shared_structure)
    assert "Both learners miss" in transfer.diagnostics().summary()
    assert "Both learners missed" in result.summary()


LINEAR = {
    "ratio": ClassifierRatio(LogisticRegression()),
    "imputer": ModelImputer(LinearRegression()),
}
CLUSTERS = np.arange(2000) // 4


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        (LINEAR, {}),
        ({"n_repeats": 2, "kappa": 30}, {"weights": (np.arange(2000) % 4, np.arange(2000) % 3)}),
        ({}, {"clusters": (CLUSTERS, CLUSTERS)}),
    ],
    ids=["default", "plugged in", "weights and repeats", "clusters"],
)
def test_every_estimand_and_subgroup_is_corrected(settings, options):
    table, y, chance = population(by_day)
    transfer = Transfer(**settings).fit(*draw(table, y, chance, 1), **options)
    mean, odd, order = np.average(y, weights=chance), table["side"] == 1, np.argsort(y)
    median = y[order][np.searchsorted(np.cumsum(chance[order]), chance.sum() / 2)]
    for estimand, by, position, truth in [
        (Quantile(0.5), None, 0, median),
        (OLS(["x"]), None, 0, mean),
        (Mean(of=lambda X, y: y > X["x"]), None, 0, np.average(y > table["x"], weights=chance)),
        (Mean(), "side", 1, np.average(y[odd], weights=chance[odd])),
    ]:
        result = transfer.estimate(estimand, by=by)
        (low, high), shift = result.conf_int()[position], shift_of(result, position)
        assert low < truth < high
        error = result.params[position] - truth
        assert abs(error) < 0.5 * abs(error - shift)


def test_structure_in_the_outcome_alone_costs_nothing():
    data = population(by_day, tilt=0)
    widths = [
        factors(Transfer().fit(*draw(*data, seed)).estimate(Mean())).get("leftover structure", 1)
        for seed in range(9)
    ]
    assert np.median(widths) <= 1


def test_an_easy_problem_has_nothing_left():
    fits = [Transfer().fit(*shifted(1000, 1000, seed=seed)) for seed in range(20)]
    assert sum(bool(each.diagnostics().shared_structure) for each in fits) <= 1


def test_hundreds_of_weak_columns():
    rng, errors = np.random.default_rng(0), []
    for _ in range(4):
        source, target = rng.normal(size=(400, 160)), rng.normal(0.09, 1, (400, 160))
        y = rng.normal(0.15 * source.sum(axis=1))
        result = Transfer().fit(source, y, target).estimate(Mean())
        errors.append((result.params[0] - 0.15 * 0.09 * 160) / result.bse[0])
        assert shift_of(result) > 0
    assert np.abs(errors).max() < 2


def test_scores_tilts_and_pickles_keep_the_correction():
    transfer = Transfer().fit(*draw(*population(by_day), 2))
    result = transfer.estimate(Mean())
    assert transfer.scores(Mean(), result.params).mean() == pytest.approx(0, abs=1e-9)
    assert transfer.sensitivity(Mean(), [1e-6]).params[0] == pytest.approx(result.params, abs=1e-4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).conf_int(), result.conf_int())
    plain = Transfer(corrections=False).fit(*draw(*population(by_day), 2))
    assert plain.estimate(Mean()).params[0] < result.params[0] - 0.2


def test_a_dates_hour_weekday_and_season_are_learned():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 40_000, 4000), "h")
    season = np.cos(2 * np.pi * times.day_of_year / 365)
    signal = np.asarray(2 * (times.day_of_week > 4) + np.sin(times.hour / 3.8) + season)
    source, target = (pd.DataFrame({"at": half}) for half in (times[:2000], times[2000:]))
    transfer = Transfer().fit(source, rng.normal(signal[:2000], 0.5), target)
    assert np.std(transfer.impute(100).mean(axis=1) - signal[2000:]) < 0.25


def test_nearly_noiseless_outcome_with_heavy_tails_is_estimated_within_half_an_error():
    rng = np.random.default_rng(0)
    source, target = rng.lognormal(0, 0.6, (2, 3000, 3))
    truth = (target[:, 0] ** 2 - target[:, 1] * target[:, 2] ** 2).mean()
    y = rng.normal(source[:, 0] ** 2 - source[:, 1] * source[:, 2] ** 2, 0.3)
    result = Transfer().fit(source, y, target).estimate(Mean())
    assert abs(result.params[0] - truth) < result.bse[0] / 2


@pytest.mark.parametrize("imputer", [None, ModelImputer(LinearRegression())], ids=repr)
def test_residual_model_improves_imputation(imputer):
    table, y, probability = population(by_shop)
    data, truth = draw(table, y, probability, 0), np.average(y, weights=probability)
    errors = []
    for corrections in (["leftover structure"], False):
        transfer = Transfer(imputer=imputer, corrections=corrections).fit(*data)
        estimates = transfer.estimate(Mean(), "mi").params[0], transfer.impute(20).mean()
        errors.append(np.abs(np.subtract(estimates, truth)))
    assert np.all(errors[0] < 0.85 * errors[1])


def test_nuisance_variance_needs_a_learned_ratio_with_structured_errors():
    data = draw(*population(by_shop), 0)
    assert factors(Transfer().fit(*data).estimate(Mean()))["learners' error"] > 1.04
    unshifted = draw(*population(by_shop, tilt=0), 0)
    assert factors(Transfer().fit(*unshifted).estimate(Mean())).get("learners' error", 1) < 1.02
