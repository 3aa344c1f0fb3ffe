"""The baselines' bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tlgee
from helpers import nodes, oracle, shifted, true_ratio
from tlgee import OLS, ConvergenceError, InputError, Mean
from tlgee.inference.bootstrap import BootstrapInference
from tlgee.inference.contrasts import themselves

DATA = shifted()


def test_refits_run_once_and_only_when_they_are_needed():
    calls = []

    class CountedRatio:
        def fit(self, X_source, X_target):
            calls.append(1)

        def predict(self, X):
            return true_ratio(X)

    transfer = tlgee.Transfer(ratio=CountedRatio()).fit(*DATA)
    calls.clear()
    result = transfer.estimate(Mean(), "drw", n_boot=7)
    repr(result.contrast([2]))
    assert not calls
    result.conf_int()
    count = len(calls)
    assert count >= 7
    result.summary(0.2), result.test(1), result.cov_params(), result.contrast([2]).conf_int()
    assert len(calls) == count


def test_with_known_nuisances_the_errors_are_those_of_a_weighted_mean():
    transfer, ratio = oracle().fit(*DATA), true_ratio(DATA.source)
    drw, mi = (transfer.estimate(Mean(), method, n_boot=300) for method in ("drw", "mi"))
    expected = np.linalg.norm(ratio * (DATA.y - drw.params[0])) / ratio.sum()
    assert drw.bse[0] == pytest.approx(expected, rel=0.15)
    assert mi.bse[0] == pytest.approx(nodes(DATA.target).mean(axis=1).std() / 300**0.5, rel=0.15)
    assert_allclose(drw.conf_int(), drw.conf_int(method="wald"), atol=0.4 * expected)
    assert drw.test(drw.conf_int()[0, 1]).pvalue == pytest.approx(0.05, abs=0.01)


def test_refitting_carries_the_imputers_error():
    source, y, target = shifted(200, 5000)
    result = tlgee.Transfer().fit(source, y, target).estimate(Mean(), "mi", n_boot=30)
    assert result.bse[0] > 0.6 / 200**0.5  # the target's own error is only 0.016


def test_clusters_are_resampled_whole():
    source, y, target = DATA
    rows = np.arange(100).repeat(9)
    data, clusters = (source.iloc[rows], y[rows], target), (rows, 100 + np.arange(300))
    plain, clustered = (
        oracle(corrections=False).fit(*data, clusters=each).estimate(Mean(), "drw")
        for each in (None, clusters)
    )
    assert clustered.bse[0] / plain.bse[0] == pytest.approx(3, rel=0.25)


def test_joint_questions():
    result = oracle().fit(*DATA).estimate(OLS(["a", "b"]), "drw")
    assert (np.diff(result.conf_int(simultaneous=True)) > np.diff(result.conf_int())).all()
    assert result.test([1, 1, -0.5]).pvalue > 0.01 > result.test([1, 1, 0]).pvalue
    assert_allclose(np.diag(result.cov_params()), result.bse**2)
    with pytest.raises(InputError, match="drw-mi"):
        result.overid_test()
    with pytest.raises(InputError, match="bootstrap"):
        result.conf_int(method="el")


def inference(failing_share=0.0, n_boot=100):
    errors = np.random.default_rng(0).standard_normal((n_boot, 1))
    errors[: int(failing_share * n_boot)] = np.nan
    bootstrap = BootstrapInference([], 1, errors.__getitem__, n_boot)
    bootstrap.params[:] = 0
    return bootstrap


def reach(inference, alpha=0.05):
    return inference.intervals(themselves([0]), alpha, False, False)[0, 1]


def test_failed_replicates_count_as_infinitely_far():
    assert reach(inference()) < reach(inference(0.04)) < reach(inference(0.1)) == np.inf
    with pytest.raises(ConvergenceError, match="most bootstrap"):
        reach(inference(0.6))


def test_few_replicates_do_not_cap_the_level():
    few = inference(n_boot=20)
    assert reach(few, 1e-6) > 4.8 * few.standard_errors(themselves([0]))[0]


def test_few_clusters_widen_the_interval_and_the_test_agrees():
    clusters = np.arange(400) % 5, 5 + np.arange(300) % 5
    results = [
        oracle(corrections=each).fit(*DATA, clusters=clusters).estimate(Mean(), "drw", n_boot=400)
        for each in (True, False)
    ]
    wide, narrow = (np.ptp(result.conf_int()) for result in results)
    # With 4 degrees of freedom, √(6 / 4) for the variance and 2.78 / 1.96 for Student's t.
    assert wide / narrow == pytest.approx(1.74, rel=0.15)
    assert results[0].test(results[0].conf_int()[0, 0]).pvalue == pytest.approx(0.05, abs=0.01)
