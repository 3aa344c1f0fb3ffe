"""Strata, clusters in one sample, totals and the Gini coefficient, against the textbook's sums."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from people import COVARIATES, assert_near, everyone, samples
from tlgee import OLS, Gini, InputError, Mean, Quantile, Total, Transfer


def stratified(strata=30, per=2, seed=0):
    """Strata differ widely, and clusters are numbered afresh in each."""
    rng = np.random.default_rng(seed)
    cluster = rng.integers(strata * per, size=40 * strata * per)
    x = 0.1 * (cluster // per) + 0.3 * rng.normal(size=strata * per)[cluster]
    table = pd.DataFrame(
        {"x": x + rng.normal(size=len(x)), "h": cluster // per, "c": cluster % per}
    )
    table["w"], table["g"] = rng.uniform(1, 3, len(x)), rng.integers(2, size=len(x))
    return table, 5 + table["x"] + rng.normal(size=len(x))


def textbook(table, scores, units=("h", "c")):
    sums = pd.DataFrame(scores).groupby([table[each] for each in units]).sum()
    return sum(len(own) * np.cov(own.T) for _, own in sums.groupby(level=0))


def own_sample(table, y, corrections=False, **design):
    design = {"weights": "w", "strata": "h", "clusters": "c"} | design
    return Transfer(corrections=corrections).fit(table, y, table, covariates=["x", "g"], **design)


@pytest.mark.parametrize("clusters", ["c", None])
@pytest.mark.parametrize(("corrections", "tolerance"), [(False, 1e-9), (True, 0.02)])
def test_the_covariance_is_the_textbooks(clusters, corrections, tolerance):
    table, y = stratified()
    w, columns = table["w"].to_numpy(), []
    for own in (w * (table["g"] == 0), w * (table["g"] == 1)):
        columns += [own * (y - np.average(y, weights=own)) / own.sum(), own * y]
    units = ("h", "c" if clusters else "x")
    expected = textbook(table, np.column_stack(columns), units)
    fit = own_sample(table, y, corrections, clusters=clusters)
    result = fit.estimate([Mean(), Total()], "source", by="g")
    assert result.params[1] + result.params[3] == pytest.approx(w @ y)
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(result.cov_params() / scale, expected / scale, atol=tolerance)
    assert_allclose(result.bse**2, np.diag(result.cov_params()))


def test_strata_narrow_the_intervals_and_the_tests_agree():
    table, y = stratified()
    estimands = [Mean(), Quantile(0.5), OLS(["g"])]
    narrow = own_sample(table, y, True).estimate(estimands)
    labels = 2 * table["h"] + table["c"]
    wide = own_sample(table, y, True, strata=None, clusters=(labels, labels)).estimate(estimands)
    assert np.all(
        np.ptp(narrow.conf_int(), axis=1)[:2] < 0.55 * np.ptp(wide.conf_int(), axis=1)[:2]
    )
    for end in narrow.conf_int()[0]:
        assert narrow.test({"mean": end}).pvalue == pytest.approx(0.05, abs=1e-4)
    assert "Clusters: 60   Strata: 30" in narrow.summary()
    both = {"mean": narrow.params[0] + 4 * narrow.bse[0], "g": narrow.params[3]}
    assert narrow.test(both).pvalue < 0.01 < wide.test(both).pvalue


def test_the_bootstrap_keeps_to_the_strata():
    table, y = stratified()
    fit = own_sample(table, y, True)
    plain, resampled = (
        fit.estimate([Mean(), Total()], m, n_boot=100).bse for m in ("source", "mi")
    )
    assert_allclose(resampled, plain, rtol=0.25)


def test_labels_that_start_afresh_are_different_clusters():
    table, y = stratified()
    labels = 2 * table["h"] + table["c"]
    afresh, unique = (
        own_sample(table, y, clusters=c).estimate(Mean()) for c in ("c", (labels,) * 2)
    )
    assert_allclose(afresh.conf_int(), unique.conf_int(), rtol=1e-3)


@pytest.mark.parametrize("lonely", [[4], [0], [4, 5, 9]])
def test_a_stratum_with_one_cluster_is_merged(lonely):
    table, y = stratified()
    table["c"] = table["c"].where(~table["h"].isin(lonely), 0)
    result = own_sample(table, y).estimate(Total(), "source")
    into = {(4,): 3, (0,): 1}.get(tuple(lonely), 4)
    merged = table.assign(
        c=2 * table["h"] + table["c"], h=table["h"].replace(lonely, [into] * len(lonely))
    )
    assert result.bse[0] ** 2 == pytest.approx(textbook(merged, table["w"] * y))
    assert f"single cluster or row ({len(lonely)})" in result.summary()


@pytest.mark.parametrize("side", [0, 1])
def test_clusters_in_one_sample_alone(side):
    tables = [each[COVARIATES].copy() for each in samples(1000)]
    y, labels = samples(1000)[0]["income"], np.arange(1000) % 50
    filled = (labels, 100 + np.arange(1000)) if side == 0 else (-1000 + np.arange(1000), labels)
    expected = Transfer().fit(tables[0], y, tables[1], clusters=filled).estimate(Mean())
    tables[side]["area"] = labels
    for clusters in ("area", (labels, None)[:: 1 - 2 * side]):
        fit = Transfer().fit(tables[0], y, tables[1], covariates=COVARIATES, clusters=clusters)
        assert_array_equal(fit.estimate(Mean()).conf_int(), expected.conf_int())
    assert f"Clusters in the {['source', 'target'][side]}: 50" in fit.estimate(Mean()).summary()
    tables[1 - side]["Area "] = 1
    with pytest.raises(InputError, match="Did you mean"):
        Transfer().fit(tables[0], y, tables[1], covariates=COVARIATES, clusters="area")


def test_the_sample_without_clusters_is_still_tested_for_order():
    source, target = samples()
    y = source["income"] + np.random.default_rng(0).normal(size=40).repeat(50)
    design = {"clusters": (None, np.arange(2000) % 100), "strata": (None, np.arange(2000) % 10)}
    result = Transfer().fit(source[COVARIATES], y, target, **design).estimate([Mean(), Total()])
    assert "long-run variance (in the source)" in result.summary()
    assert result.bse[0] > 0.1
    assert result.bse[1] == pytest.approx(2000 * result.bse[0], rel=0.1)


def test_labels_in_both_samples_are_pointed_out():
    source, target = samples(1000)
    labels = np.arange(1000) % 50, np.arange(1000) % 30
    fit = Transfer().fit(source[COVARIATES], source["income"], target, clusters=labels)
    assert "30 cluster labels are in both samples" in fit.estimate(Mean()).summary()
    assert any("in both samples" in each for each in fit.diagnostics().warnings)


def test_a_total_is_the_mean_times_the_weight():
    source, target = samples()
    fit = Transfer().fit(source[COVARIATES], source["income"], target.assign(w=100), weights="w")
    mean, total = fit.estimate(Mean()), fit.estimate(Total())
    assert_allclose(total.params, 200_000 * mean.params)
    assert_allclose(total.conf_int(), 200_000 * mean.conf_int(), rtol=1e-4)
    means, totals = fit.estimate(Mean(), by="sex"), fit.estimate(Total(), by="sex")
    sizes = 100 * target.groupby("sex").size().to_numpy()
    assert_allclose(totals.params, sizes * means.params)
    assert np.all(totals.bse > 1.3 * sizes * means.bse)  # each subgroup's size is estimated too
    assert totals.contrast([1, 1]).bse[0] == pytest.approx(total.bse[0], rel=0.05)


def test_a_total_of_ones_has_the_error_of_the_weights():
    table, _ = stratified()
    result = own_sample(table, np.ones(len(table))).estimate(Total(), "source")
    assert result.params[0] == pytest.approx(table["w"].sum())
    assert result.bse[0] ** 2 == pytest.approx(textbook(table, table["w"]))
    assert np.ptp(result.conf_int()) == pytest.approx(3.92 * result.bse[0], rel=1e-3)


def gini(y, weights):
    shares = weights / weights.sum()
    return shares @ np.abs(y[:, None] - y) @ shares / (2 * shares @ y)


def test_gini_follows_its_definition_and_the_jackknife():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(300, 2)), rng.gamma(2, size=300).round(1), rng.uniform(1, 2, 300)
    result = Transfer(corrections=False).fit(X, y, X, weights=(w, w)).estimate(Gini(), "source")
    assert result.params[0] == pytest.approx(gini(y, w))
    without = [gini(y, w * (np.arange(300) != k)) for k in range(300)]
    assert result.bse[0] == pytest.approx(299**0.5 * np.std(without), rel=0.02)


@pytest.mark.parametrize("spread", [0.5, 3])
def test_gini_of_many_distinct_values_follows_its_definition(spread):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=30_000), rng.lognormal(0, spread, 30_000)
    result = Transfer(corrections=False).fit(X, y, X).estimate(Gini(), "source")
    exact = 2 * (np.arange(len(y)) + 0.5) @ np.sort(y) / (len(y) * y.sum()) - 1
    assert result.params[0] == pytest.approx(exact, abs=3e-6)


@pytest.mark.parametrize("method", ["drw-mi", "drw", "mi"])
def test_gini_transfers(method):
    source, target = samples(4000)
    fit = Transfer().fit(source[COVARIATES], source["income"], target)
    income = np.sort(everyone()["income"])
    truth = 2 * np.mean((np.arange(len(income)) + 0.5) / len(income) * income) / income.mean() - 1
    assert_near(fit.estimate(Gini(), method, n_boot=20), truth)
