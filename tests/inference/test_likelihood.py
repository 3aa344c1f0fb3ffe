"""Estimates, tests and intervals against a plain empirical likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.emplike.descriptive import DescStat

from helpers import design, oracle, plain_profile, plain_statistic, shifted
from tlgee import GLM, IV, OLS, Cdf, InputError, Mean, Moment, Quantile


def symmetric(X, y, theta):
    error = y - theta[0]
    return np.column_stack([error, error**2 - theta[1], error**3])


# Each is an estimand, a kind of outcome and r − p.
CASES = {
    "mean": (Mean(), "positive", 0),
    "ols": (OLS(["a", "z"]), "normal", 0),
    "logistic": (GLM(["a", "b"], "binomial"), "binary", 0),
    "gamma": (GLM(["a"], "gamma"), "positive", 0),
    "iv": (IV(["a", "b"], "a + b + z + I(a * b)"), "normal", 2),
    "custom": (Moment(symmetric, [0, 1]), "normal", 1),
}


class Case:
    def __init__(self, name):
        self.estimand, outcome, self.overid_df = CASES[name]
        transfer = oracle(outcome).fit(*shifted(outcome=outcome))
        self.result = transfer.estimate(self.estimand)
        self.plain = (
            oracle(outcome, corrections=False)
            .fit(*shifted(outcome=outcome))
            .estimate(self.estimand)
        )
        self.scores = lambda theta: transfer.scores(self.estimand, theta)
        self.minimum, self.estimate = plain_profile(self.scores, self.result.params + 0.01)

    def statistic(self, fixed):
        start = self.estimate.copy()
        start[list(fixed)] = list(fixed.values())
        return plain_profile(self.scores, start, list(fixed))[0] - self.minimum


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(request.param)


def test_the_estimate_minimises_the_likelihood(case):
    assert np.abs((case.result.params - case.estimate) / case.result.bse).max() < 2e-3


def test_the_covariance_is_the_sandwich(case):
    theta, scores = case.result.params, case.scores(case.result.params)
    moves = 1e-5 * np.eye(len(theta))
    slope = np.column_stack(
        [(case.scores(theta + move) - case.scores(theta - move)).sum(0) / 2e-5 for move in moves]
    )
    expected = np.linalg.inv(slope.T @ np.linalg.solve(scores.T @ scores, slope))
    errors = np.sqrt(np.diag(expected))
    difference = (case.plain.cov_params() - expected) / np.outer(errors, errors)
    assert np.abs(difference).max() < (0.02 if case.overid_df else 1e-6)


def test_any_subset_is_tested_with_the_rest_profiled(case):
    result, count = case.result, len(case.result.params)
    for subset in {(0,), (count - 1,), tuple(range(count))[-2:], tuple(range(count))}:
        fixed = {k: result.params[k] + (-1) ** k * 1.5 * result.bse[k] for k in subset}
        test = result.test(fixed)
        assert test.df == len(subset)
        assert test.statistic == pytest.approx(case.statistic(fixed), abs=1e-4)


def test_intervals_end_where_the_p_value_is_alpha(case):
    for k, ends in enumerate(case.result.conf_int(0.1)):
        assert ends[0] < case.result.params[k] < ends[1]
        for end in ends:
            test = case.result.test({k: end})
            assert test.pvalue == pytest.approx(0.1, abs=1e-5)
            assert test.statistic == pytest.approx(case.statistic({k: end}), abs=1e-4)


def test_a_distant_value_is_rejected(case):
    for errors in (-1e8, -30, 10, 1000):
        value = case.result.params[-1] + errors * case.result.bse[-1]
        assert case.result.test({len(case.result.params) - 1: value}).pvalue < 1e-3


def test_over_identification(case):
    if not case.overid_df:
        with pytest.raises(InputError, match="r equals p"):
            case.result.overid_test()
        return
    test = case.result.overid_test()
    assert (test.statistic, test.df) == (pytest.approx(case.minimum, abs=1e-5), case.overid_df)
    assert test.normalized == pytest.approx((test.statistic - test.df) / np.sqrt(2 * test.df))


def test_over_identification_rejects_an_invalid_instrument():
    transfer = oracle().fit(*shifted(2000, 2000))
    assert transfer.estimate(IV(["a", "b"], ["a", "b", "z"])).overid_test().pvalue > 0.01
    assert transfer.estimate(IV(["b"], ["a", "z"])).overid_test().pvalue < 1e-10


def test_over_identification_adds_up_only_over_independent_parts():
    transfer, iv = oracle().fit(*shifted()), CASES["iv"][0]
    assert transfer.estimate(iv, by="group").overid_test().df == 6
    with pytest.raises(InputError, match="result of its own"):
        transfer.estimate([iv, iv]).overid_test()


def test_an_irrelevant_instrument_leaves_the_interval_open():
    source, y, target = shifted()
    noise = np.random.default_rng(3).standard_normal(700)
    transfer = oracle().fit(source.assign(w=noise[:400]), y, target.assign(w=noise[400:]))
    assert np.isinf(transfer.estimate(IV(["b"], ["w"])).conf_int(0.001)[1]).all()


def test_in_large_samples_the_reference_is_chi_squared():
    data = shifted(20_000, 100)
    result = oracle().fit(*data).estimate(Mean(), "source")
    assert_allclose(result.conf_int()[0], DescStat(data.y).ci_mean(), atol=2e-5)
    for end in DescStat(data.y).ci_mean(0.2):
        assert result.test(end).pvalue == pytest.approx(0.2, rel=2e-3)
    joint = oracle().fit(*data).estimate(OLS(["a", "b"]), "source").test([1, 1, -0.5])
    assert joint.pvalue == pytest.approx(stats.chi2.sf(joint.statistic, 3), rel=5e-3)


def test_a_quantiles_interval_is_the_hull_of_what_its_test_accepts():
    transfer, median = oracle().fit(*shifted()), Quantile(0.5)
    result = transfer.estimate(median)
    low, high = result.conf_int()[0]
    grid = np.linspace(low - 0.3, high + 0.3, 120)
    accepted = [t for t in grid if result.test(t).pvalue >= 0.05]
    assert_allclose([min(accepted), max(accepted)], [low, high], atol=0.015)
    for t in grid[::20]:
        expected = plain_statistic(transfer.scores(median, t))
        assert result.test(t).statistic == pytest.approx(expected)


def test_a_list_is_tested_by_its_stacked_scores():
    transfer, estimands = oracle().fit(*shifted()), [Mean(), Quantile(0.3), OLS(["b"])]
    result = transfer.estimate(estimands)
    value = result.params + result.bse
    test = result.test(value)
    assert test.df == 4
    assert test.statistic == pytest.approx(plain_statistic(transfer.scores(estimands, value)))


def test_a_list_has_the_covariance_of_one_system():
    # Leverage is that of a whole system, so it differs between the two.
    transfer = oracle("binary", corrections=False).fit(*shifted(3000, 3000, "binary"))

    def both(X, y, theta):
        x = design(X, "a")
        return np.column_stack([y - theta[0], x * (y - expit(x @ theta[1:]))[:, None]])

    listed = transfer.estimate([Mean(), GLM(["a"], "binomial")])
    system = transfer.estimate(Moment(both, [0, 0, 0]))
    assert_allclose(listed.cov_params(), system.cov_params(), rtol=1e-5)
    across, within = listed.contrast([1, 0, -1]), system.contrast([1, 0, -1])
    assert_allclose(across.conf_int(), within.conf_int(), atol=0.3 * within.bse[0])
    fixed = {k: system.params[k] + 1.5 * system.bse[k] for k in (0, 2)}
    assert listed.test(fixed).statistic == pytest.approx(system.test(fixed).statistic, rel=0.2)
    for end in across.conf_int()[0]:
        assert across.test(end).pvalue == pytest.approx(0.05, abs=2e-3)


def test_a_quantile_and_its_share_vary_in_opposite_directions():
    covariance = oracle().fit(*shifted()).estimate([Quantile(0.5), Cdf(1.4)]).cov_params()
    assert covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]) < -0.8


def test_a_contrast_is_the_coefficient_of_another_parametrisation():
    transfer = oracle().fit(*shifted())
    contrast = transfer.estimate(OLS(["a", "b"])).contrast({"a": 1, "b": -1})
    expected = transfer.estimate(OLS("a + I(a + b)"))
    assert contrast.names == ["[a] - [b]"]
    assert_allclose(contrast.conf_int()[0], expected.conf_int()[1], rtol=1e-6)
    assert_allclose(contrast.bse, expected.bse[1])
    assert_allclose(contrast.contrast([-2]).conf_int(), -2 * contrast.conf_int()[:, ::-1], 1e-6)


def test_dependent_contrasts_lose_a_degree_of_freedom():
    result = oracle().fit(*shifted()).estimate(Mean(), by="group")
    pairs = [[1, -1, 0], [0, 1, -1], [1, 0, -1]]
    three, two = result.contrast(pairs).test(0), result.contrast(pairs[:2]).test(0)
    assert (three.df, three.statistic) == (2, pytest.approx(two.statistic))


def test_simultaneous_intervals_allow_for_correlation():
    transfer = oracle().fit(*shifted())
    copies = transfer.estimate([Mean()] * 3)
    assert_allclose(copies.conf_int(simultaneous=True), copies.conf_int(), atol=2e-3)
    apart = transfer.estimate(Mean(), by="group")
    assert_allclose(apart.conf_int(simultaneous=True), apart.conf_int(1 - 0.95 ** (1 / 3)), 2e-3)
