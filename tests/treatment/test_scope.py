"""Intervals for the values that the target's own rows have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import tlgee
from tlgee import OLS, Effect, InputError, Margins, Mean, Quantile, Total, Transfer
from trials import study

N, M = 3000, 500


def draw(seed, n=N, m=M):
    """The covariates explain most of y, and the ratio is 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + m, 2))
    y = 3 * X[:, 0] + rng.normal(size=n + m)
    return X[:n], y[:n], X[n:], y[n:]


X, Y, TARGET, _ = draw(0)


def true_law(X, size, rng):
    return rng.normal(3 * X[:, :1], 1, (len(X), size))


def error(estimand=None, target=TARGET, y=Y, corrections=True, **design):
    transfer = Transfer(corrections=corrections).fit(X, y, target, **design)
    return transfer.estimate(estimand or Mean(), scope="sample").bse


@pytest.mark.parametrize("corrections", [True, False])
def test_the_targets_noise_takes_the_place_of_its_sampling_error(corrections):
    plain = (1 / N + 1 / M) ** 0.5
    assert_allclose(error(corrections=corrections), plain, rtol=0.05)
    assert_allclose(error(Total(), corrections=corrections), M * plain, rtol=0.05)
    assert_allclose(error(OLS([0]), corrections=corrections), plain, rtol=0.1)


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({"imputer": tlgee.SamplerImputer(true_law), "ratio": tlgee.KnownRatio(lambda X: 1)}, 1),
        ({"imputer": tlgee.SamplerImputer(true_law), "kappa": 1}, 2),
        ({"imputer": tlgee.ModelImputer(LinearRegression()), "n_repeats": 2}, 1),
        ({"imputer": tlgee.KernelImputer(), "overlap": "trim"}, 1.1),
    ],
)
def test_it_holds_for_any_imputer(options, variance):
    result = Transfer(**options).fit(X, Y, TARGET).estimate(Mean(), scope="sample")
    assert_allclose(result.bse, (variance * (1 / N + 1 / M)) ** 0.5, rtol=0.1)


def test_the_summary_says_which_scope_it_is():
    transfer = Transfer(corrections=["ratio calibration"]).fit(X, Y, TARGET)
    whole, own = (transfer.estimate(Mean(), scope=each) for each in ("population", "sample"))
    assert whole.params == own.params
    assert "Scope: the population" in whole.summary()
    assert "Scope: the sample" in own.summary()
    [factor] = [each.factor for each in own.corrections["mean"] if each.rule == "scope"]
    assert_allclose(factor, own.bse / whole.bse, rtol=0.02)
    assert_allclose(own.test(own.conf_int()[0, 0]).pvalue, 0.05, atol=1e-3)


def test_weights_and_counts_set_the_noise():
    weights = np.random.default_rng(1).lognormal(size=M)
    squares = np.sum(weights**2) / weights.sum() ** 2
    assert_allclose(error(weights=(None, weights)), (1 / N + squares) ** 0.5, rtol=0.1)
    cells, y = [[0], [1]], Y - 3 * X[:, 0]
    for people in (M, 10**6):
        transfer = Transfer().fit(X[:, 0] > 0, y, cells, counts=[people / 2] * 2)
        result = transfer.estimate(Mean(), scope="sample")
        assert_allclose(result.bse, (1 / N + 1 / people) ** 0.5, rtol=0.05)


def test_margins_leave_what_they_do_not_explain():
    assert_allclose(error(target=Margins({0: 0.1}, M)), (1 / N + 1 / M) ** 0.5, rtol=0.05)
    assert_allclose(error(target=Margins({1: 0.1}, M)), (10 / N + 10 / M) ** 0.5, rtol=0.05)


def test_a_clusters_outcomes_go_together_as_the_sources_do():
    source, target = np.arange(N) // 10, N + np.arange(M) // 25
    y = Y + np.random.default_rng(1).normal(size=N)[source]
    assert_allclose(error(y=y, clusters=(source, target)), (11 / N + 26 / M) ** 0.5, rtol=0.1)
    # A source without clusters cannot show that they do not go together wholly.
    assert_allclose(error(clusters=(None, target)), (1 / N + 25 / M) ** 0.5, rtol=0.1)


def test_noisy_rows_in_hand_widen_the_interval():
    y = 3 * X[:, 0] + np.exp(X[:, 0] / 2) * np.random.default_rng(1).normal(size=N)
    quiet, noisy = (TARGET[:30] * [0, 1] + [centre, 0] for centre in (-1, 1))
    quiet[:, 0] += TARGET[:30, 0] / 2
    noisy[:, 0] += TARGET[:30, 0] / 2
    assert 2 < error(target=noisy, y=y) / error(target=quiet, y=y) < 3.6


def test_what_is_seen_of_each_arm_narrows_it_but_not_the_effect():
    source, y, _ = study(4000, confounding=0)
    transfer = Transfer().fit(source, y, "all", treatment="z")
    assert_allclose(transfer.estimate(Mean(), scope="sample").bse, 4000**-0.5, rtol=0.06)
    assert_allclose(transfer.estimate(Effect(), scope="sample").bse, 2 * 4000**-0.5, rtol=0.06)


def test_a_rare_event_may_yet_occur_in_the_target():
    result = Transfer().fit(X, np.arange(N) < 3, TARGET[:100]).estimate(Mean(), scope="sample")
    assert result.conf_int()[0, 1] > 0.02


def test_effect_is_covered_with_treated_rows_beyond_the_controls_range():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 2, 1000), np.full(25, 3.5))
    z, steep = np.append(rng.random(1000) < expit(x[:1000] - 1), np.full(25, True)), x**4
    noise = 0.3 * rng.normal(size=len(x))
    transfer = Transfer().fit(x, np.where(z, 0, steep) + noise, "treated", treatment=z)
    low, high = transfer.estimate(Effect(), scope="sample").conf_int()[0]
    assert low < -steep[z].mean() < high


def test_coverage():
    held = []
    for seed in range(150):
        X, y, target, hidden = draw(seed, 600, 100)
        result = Transfer().fit(X, y, target).estimate([Mean(), Quantile(0.5)], scope="sample")
        low, high = result.conf_int(0.3).T
        truth = hidden.mean(), np.quantile(hidden, 0.5, method="inverted_cdf")
        held.append((low <= truth) & (truth <= high))
    assert_allclose(np.mean(held, axis=0), 0.7, atol=0.11)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scope": "rows"}, "scope must be"), ({"scope": "sample", "method": "mi"}, "drw-mi")],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Transfer().fit(X, Y, TARGET).estimate(Mean(), **options)
