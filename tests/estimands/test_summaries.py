"""Means of functions, variances, quantiles and shares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tlgee
from helpers import covers, nodes, oracle, shifted
from tlgee import Cdf, InputError, Mean, Quantile, Variance


@pytest.fixture(scope="module")
def transfer():
    return tlgee.Transfer().fit(*shifted(2000, 2000))


def test_each_summary_finds_the_targets_value(transfer):
    law = stats.norm(1.4, 1.5)
    above = Mean(where=lambda X, y: y > 1.4)
    result = transfer.estimate([Mean(), Variance(), Quantile([0.1, 0.5]), Cdf(0), above])
    assert result.names == ["mean", "variance", "q0.1", "q0.5", "cdf(0)", "mean (2)"]
    truth = [1.4, 2.25, law.ppf(0.1), 1.4, law.cdf(0), 1.4 + 1.5 * np.sqrt(2 / np.pi)]
    assert covers(result, truth)
    assert not covers(transfer.estimate(Mean(), "source"), 1.4)
    assert_allclose(np.diff(result.conf_int())[:, 0], 2 * 1.96 * result.bse, rtol=0.3)


@pytest.mark.parametrize("outcome", ["normal", "rounded", "binary", "zero-heavy"])
def test_without_transfer_they_are_the_sample_statistics(outcome):
    data, levels = shifted(outcome=outcome), [0.1, 0.25, 0.5, 0.9]
    result = oracle(outcome).fit(*data).estimate([Variance(), Cdf(0), Quantile(levels)], "source")
    quantiles = np.quantile(data.y, levels, method="inverted_cdf")
    assert_allclose(result.params, [data.y.var(), np.mean(data.y <= 0), *quantiles])


def test_the_imputation_baselines_quantile_is_that_of_the_imputations():
    data = shifted()
    result = oracle().fit(*data).estimate(Quantile(0.3), "mi")
    assert result.params[0] == pytest.approx(np.quantile(nodes(data.target), 0.3), abs=2e-3)


def test_a_quantile_at_an_atom_has_closed_ends_and_no_standard_error():
    transfer = oracle("rounded").fit(*shifted(2000, 2000, "rounded"))
    border = stats.norm(1.4, 1.5).cdf(1.5)  # the quantile is 1 at this level, and 2 above it
    result = transfer.estimate(Quantile([0.4, border]))
    assert_array_equal(result.conf_int(0.001), [[1, 1], [1, 2]])
    assert np.isnan(result.bse).all()
    assert "no standard error" in result.summary()
    assert result.test([1, 1]).pvalue > 0.001
    assert result.test({0: 1}).pvalue == 1
    assert result.test([1, 3]).pvalue < 1e-6
    assert_array_equal(result.conf_int(0.001, simultaneous=True), [[1, 1], [1, 2]])
    gap = result.contrast([-1, 1])
    assert_array_equal(gap.conf_int(0.002), [[0, 1]])
    assert_array_equal(gap.conf_int(0.002, simultaneous=True), [[0, 1]])
    assert min(gap.test(0).pvalue, gap.test(1).pvalue) > 0.002 > gap.test(2).pvalue
    assert "no standard error" in gap.summary()


def test_a_wald_interval_is_missing_only_at_the_atom():
    transfer = oracle("zero-heavy").fit(*shifted(outcome="zero-heavy"))
    ends = transfer.estimate(Quantile([0.2, 0.9])).conf_int(method="wald")
    assert np.isnan(ends).tolist() == [[True, True], [False, False]]


def test_a_quantile_beyond_the_data_has_an_open_interval():
    result = oracle().fit(*shifted(100, 100)).estimate(Quantile([0.001, 0.999]))
    assert np.isinf(result.conf_int()).tolist() == [[True, False], [False, True]]
    assert result.test({1: 1e6}).pvalue > 0.05


def test_curves_rise_whatever_the_order_of_their_points():
    transfer = tlgee.Transfer().fit(*shifted(100, 100))
    grid = np.random.default_rng(0).permutation(np.linspace(0.02, 0.98, 60))
    for result in (transfer.estimate(Quantile(grid)), transfer.estimate(Cdf(12 * grid - 5))):
        curves = np.column_stack([result.conf_int(), result.params])[np.argsort(grid)]
        assert (curves[1:] >= curves[:-1]).all()
        assert ((curves[:, 0] <= curves[:, 2]) & (curves[:, 2] <= curves[:, 1])).all()
    assert (curves.min(), curves.max()) == (0, 1)


@pytest.mark.parametrize("method", ["drw-mi", "drw", "mi", "source"])
def test_no_events_give_an_interval_of_positive_width(method):
    source, y, target = shifted()
    for transfer, estimand, value in [
        (tlgee.Transfer().fit(source, 0 * y, target), Mean(), 0),
        (tlgee.Transfer().fit(source, 0 * y + 1, target), Mean(), 1),
        (oracle().fit(source, y, target), Cdf(-100), 0),
        (oracle().fit(source, y, target), Mean(of=lambda X, y: y < 100), 1),
    ]:
        result = transfer.estimate(estimand, method, n_boot=30)
        near, far = sorted(result.conf_int()[0], key=lambda end: abs(end - value))
        assert (result.params[0], near) == pytest.approx((value, value))
        assert 3.6 / 400 < abs(far - value) < 0.03
        assert result.test(far).pvalue == pytest.approx(0.05, rel=1e-4)


def test_no_events_in_two_groups_do_not_prove_them_equal():
    result = oracle().fit(*shifted()).estimate(Cdf(-100), by="group")
    low, high = result.contrast([1, -1, 0]).conf_int()[0]
    assert low < -0.02 < 0.02 < high
    assert result.test(0.005).pvalue > 0.05 > result.test(0.2).pvalue


def test_a_count_that_is_binary_only_in_the_source_is_not_clipped():
    source, y, target = shifted()
    source["k"], target["k"] = np.arange(400) % 2, np.arange(300) % 4
    transfer = oracle().fit(source, y, target, covariates=["a", "b"])
    assert transfer.estimate(Mean(of=lambda X, y: X["k"])).params[0] == pytest.approx(1.5)


def test_a_constant_outcome_has_its_own_value():
    source, y, target = shifted()
    result = tlgee.Transfer().fit(source, 0 * y + 3.7, target)
    result = result.estimate([Mean(), Quantile(0.5), Variance()])
    assert_allclose(result.conf_int(), [[3.7, 3.7], [3.7, 3.7], [0, 0]], atol=1e-12)


def test_of_may_be_undefined_where_rows_are_left_out(transfer):
    logarithm = Mean(of=lambda X, y: np.log(y), where=lambda X, y: y > 0)
    truth = stats.norm(1.4, 1.5).expect(np.log, lb=0, conditional=True)
    assert covers(transfer.estimate(logarithm), truth)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mean(of="a"), "of must be a function"),
        (lambda: Mean(of=lambda X, y: y.mean()), "of returned shape"),
        (lambda: Mean(of=lambda X, y: np.log(y)), "of returned NaN"),
        (lambda: Mean(where=lambda X, y: y), "True or False"),
        (lambda: Mean(where=lambda X, y: y > 100), "0 source rows"),
        (lambda: Quantile(50), "between 0 and 1"),
        (lambda: Quantile([]), "q must"),
        (lambda: Cdf(np.nan), "t must"),
        (lambda: Mean, r"write Mean\(\)"),
        (lambda: [], "estimand must"),
        (lambda: "mean", "estimand must"),
    ],
)
def test_bad_estimands_are_named(transfer, make, message):
    with pytest.raises(InputError, match=message):
        transfer.estimate(make())
